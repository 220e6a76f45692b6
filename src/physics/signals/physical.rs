//! Stars in Press–Schechter haloes heat, couple and ionise the gas, after Furlanetto (2006) and Chatterjee et al. (2019).
//!
//! Each effect is a fixed curve in redshift times a product of parameters, so three curves serve every row.

use std::f64::consts::{PI, SQRT_2};

use libm::{cbrt, erfc, exp, log, pow};

use super::Signal;
use super::gas::{self, Gas, HELIUM_SHARE, Lanes, Sources};
use crate::numerics::interpolate::Spline;
use crate::numerics::math::{cube, linspace};
use crate::physics::cosmology::{Cosmology, Transfer};
use crate::physics::parameter::{Declared, Domain};

const SOLAR_MASS: f64 = 1.988_92e33;
const YEAR: f64 = 3.155_76e7;
/// The redshift at which sources turn on.
const FIRST_LIGHT: f64 = 60.0;
/// X-ray energy per mass of stars formed, in erg/g.
const X_RAY_YIELD: f64 = 3.4e40 * YEAR / SOLAR_MASS;
const IONISING_PHOTONS_PER_BARYON: f64 = 4000.0;
/// The case-B recombination coefficient, in cm³/s.
const RECOMBINATION: f64 = 2.59e-13;

pub fn parameters() -> Vec<Declared> {
    let share = Domain::Within(0.0, 1.0);
    let domains = [
        ("fx_fxh", Domain::NOT_NEGATIVE),
        ("f_star", share),
        ("f_esc", share),
        ("N_alpha", Domain::NOT_NEGATIVE),
    ];
    domains.map(|(name, domain)| Declared::new(name, "", domain)).into()
}

pub struct Physical {
    gas: Gas,
    /// Heating, Lyman-α intensity and ionised fraction when every parameter is 1.
    curves: Vec<[Lanes; 3]>,
}

impl Physical {
    pub fn new(cosmology: &Cosmology, frequencies: &[f64]) -> Self {
        let collapsed = collapsed_fraction(cosmology);
        let collapse_rate = |z: f64| (collapsed(z - 1e-3) - collapsed(z + 1e-3)) / 2e-3;
        let baryons = cosmology.omega_b * gas::critical_density(cosmology);
        let atoms_per_hydrogen = 1.0 + HELIUM_SHARE / (4.0 * (1.0 - HELIUM_SHARE));

        let heat_capacity =
            1.5 * gas::BOLTZMANN * gas::hydrogen_density(cosmology, 0.0) * atoms_per_hydrogen;
        let heating = since_first_light(|z| {
            (2.0 / (1.0 + z), X_RAY_YIELD * baryons * collapse_rate(z) / heat_capacity)
        });
        let ionised = since_first_light(|z| {
            let clumping = 2.9 * pow((1.0 + z) / 6.0, -1.1);
            let recombinations =
                RECOMBINATION * clumping * atoms_per_hydrogen * gas::hydrogen_density(cosmology, z);
            (
                recombinations / (gas::hubble_rate(cosmology, z) * (1.0 + z)),
                IONISING_PHOTONS_PER_BARYON * collapse_rate(z) / (1.0 - HELIUM_SHARE),
            )
        });
        let lyman_alpha = |z: f64| {
            // Photons are spread evenly from Lyman-α to the Lyman limit, which sets how far back one can come from.
            let (band, horizon) = (
                gas::LYMAN_ALPHA_ENERGY / (3.0 * gas::PLANCK),
                FIRST_LIGHT.min((1.0 + z) * 4.0 / 3.0 - 1.0),
            );
            gas::LIGHT_SPEED * cube(1.0 + z) / (4.0 * PI) * baryons / (gas::HYDROGEN_MASS * band)
                * (collapsed(z) - collapsed(horizon))
        };

        let gas = Gas::new(cosmology, frequencies);
        let effects: [&dyn Fn(f64) -> f64; 3] =
            [&|z| heating.at(z), &lyman_alpha, &|z| ionised.at(z)];
        let curves = gas
            .0
            .iter()
            .map(|group| {
                effects.map(|effect| {
                    group.redshift.map(|z| if z < FIRST_LIGHT { effect(z) } else { 0.0 })
                })
            })
            .collect();
        Self { gas, curves }
    }
}

/// The share of matter in haloes above a virial temperature of 10⁴ K, against redshift.
fn collapsed_fraction(cosmology: &Cosmology) -> impl Fn(f64) -> f64 {
    let power = cosmology.linear_power(Transfer::NoWiggle);
    let density =
        cosmology.omega_m * gas::critical_density(cosmology) * cube(gas::MPC) / SOLAR_MASS;
    let ln_sigma = |ln_scale: f64| {
        let lightest = 1e8 / (cosmology.h * cosmology.omega_m.sqrt())
            * pow((1.0 / 1.98) * (0.6 / 1.22) * 10.0 / exp(ln_scale), 1.5);
        log(power.sigma_of_radius(cbrt(3.0 * lightest / (4.0 * PI * density)))
            * cosmology.growth(exp(ln_scale) - 1.0))
    };
    // The knots reach past both ends, where a natural spline is least accurate.
    let knots = linspace(-0.5, 4.7, 36);
    let spline = Spline::new(knots.clone(), knots.into_iter().map(ln_sigma).collect());
    move |z| erfc(1.686 / (SQRT_2 * exp(spline.at(log(1.0 + z)))))
}

/// Solves dy/dz = loss · y − source down from first light, by Runge–Kutta. `rates` gives loss and source.
fn since_first_light(rates: impl Fn(f64) -> (f64, f64)) -> Spline {
    let redshifts = linspace(0.0, FIRST_LIGHT, 601);
    let mut values = vec![0.0; redshifts.len()];
    for upper in (1..redshifts.len()).rev() {
        let (z, step, y) =
            (redshifts[upper], redshifts[upper - 1] - redshifts[upper], values[upper]);
        let [start, middle, end] = [z, z + step / 2.0, z + step].map(&rates);
        let slope = |(loss, source): (f64, f64), y: f64| loss * y - source;
        let k1 = slope(start, y);
        let k2 = slope(middle, y + step / 2.0 * k1);
        let k3 = slope(middle, y + step / 2.0 * k2);
        values[upper - 1] = y + step / 6.0 * (k1 + 2.0 * (k2 + k3) + slope(end, y + step * k3));
    }
    Spline::new(redshifts, values)
}

impl Signal for Physical {
    fn fill(&self, parameters: &[f64], spectrum: &mut [f64]) {
        let [fx_fxh, f_star, f_esc, n_alpha] =
            parameters.try_into().expect("the physical model has four parameters");
        self.gas.brightness(
            spectrum,
            #[inline(always)]
            move |_, group, lane| {
                let [heating, lyman_alpha, ionised] = &self.curves[group];
                Sources {
                    heating: f_star * fx_fxh * heating[lane],
                    lyman_alpha: f_star * n_alpha * lyman_alpha[lane],
                    neutral: 1.0 - (f_star * f_esc * ionised[lane]).min(1.0),
                }
            },
        );
    }
}
