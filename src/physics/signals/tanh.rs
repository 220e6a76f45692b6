//! The tanh model of Mirocha, Harker & Burns (2015): Lyman-α flux, heating and ionisation each rise in one step.

use super::Signal;
use super::gas::{Gas, LYMAN_ALPHA_ENERGY, Sources};
use crate::numerics::math::exp;
use crate::physics::parameter::{Declared, Domain};

pub fn parameters() -> Vec<Declared> {
    let middles = ["J_z0", "X_z0", "T_z0"].map(|name| Declared::new(name, "", Domain::Any));
    let widths = ["J_dz", "T_dz", "X_dz"].map(|name| Declared::new(name, "", Domain::Positive));
    let heights = [
        Declared::new("J_ref", "", Domain::NOT_NEGATIVE).or(11.69),
        Declared::new("T_ref", "K", Domain::NOT_NEGATIVE).or(1000.0),
    ];
    [&middles[..], &widths, &heights].concat()
}

pub struct Tanh(pub Gas);

impl Signal for Tanh {
    fn fill(&self, parameters: &[f64], spectrum: &mut [f64]) {
        let [j_z0, x_z0, t_z0, j_dz, t_dz, x_dz, j_ref, t_ref] =
            parameters.try_into().expect("tanh has eight parameters");
        let (photons, [j_rate, t_rate, x_rate]) =
            (j_ref * 1e-21 / LYMAN_ALPHA_ENERGY, [j_dz, t_dz, x_dz].map(|width| 2.0 / width));
        // ½ (1 + tanh x) is 1 / (1 + exp(−2x)).
        self.0.brightness(
            spectrum,
            #[inline(always)]
            move |gas, _, lane| {
                let z = gas.redshift[lane];
                Sources {
                    heating: t_ref / (1.0 + exp((z - t_z0) * t_rate)),
                    lyman_alpha: photons / (1.0 + exp((z - j_z0) * j_rate)),
                    neutral: 1.0 / (1.0 + exp((x_z0 - z) * x_rate)),
                }
            },
        );
    }
}
