//! Absorption and emission in the D layer and refraction in the F layer (Vedantham et al. 2014; Shen et al. 2021),
//! for a uniform sky and a beam ∝ cos²θ. Units are SI.

use std::f64::consts::{FRAC_PI_2, TAU};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::numerics::math::{exp, square};
use crate::numerics::quadrature::gauss_legendre;
use crate::numerics::simd::vectorised;
use crate::physics::cosmology::LIGHT_SPEED;
use crate::physics::parameter::{Declared, Domain};

const EARTH_RADIUS: f64 = 6371e3;
/// The heights between which each layer lies.
const F_LAYER: [f64; 2] = [200e3, 400e3];
const D_LAYER: [f64; 2] = [60e3, 90e3];
/// The F layer's squared plasma frequency for one TEC unit, 10¹⁶ electrons per m².
const PLASMA_PER_TEC: f64 = 8.978_663 * 8.978_663 * 1e16 / (F_LAYER[1] - F_LAYER[0]);
/// The D layer's electron density over the F layer's.
const D_LAYER_SHARE: f64 = 5e-4;
const COLLISION_FREQUENCY: f64 = 10e6;
const ZENITH_ANGLES: usize = 12;

/// What the ionosphere does to the sky.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "model", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Ionosphere {
    /// Uniform D and F layers. The parameters are `TEC` (in 10¹⁶ m⁻²) and the electron temperature `T_e` (K, default 800).
    Layers {
        /// Integrate the refracted beam without renormalising it, as Shen et al. (2021) do. Otherwise refraction leaves a uniform sky unchanged.
        #[serde(default)]
        stretch_beam: bool,
    },
}

impl Ionosphere {
    /// Its parameters.
    pub fn parameters(&self) -> Vec<Declared> {
        vec![
            Declared::new("TEC", "TECU", Domain::NOT_NEGATIVE),
            Declared::new("T_e", "K", Domain::NOT_NEGATIVE).or(800.0),
        ]
    }

    pub(super) fn prepare(&self, megahertz: &[f64]) -> Layers {
        let Self::Layers { stretch_beam } = *self;
        let height = (D_LAYER[0] + D_LAYER[1]) / 2.0 / EARTH_RADIUS;
        let ray = |(angle, weight): (f64, f64)| {
            let (sin, cos) = libm::sincos(angle);
            Ray {
                sin,
                cos,
                beam: 3.0 * weight * cos * cos,
                path: (D_LAYER[1] - D_LAYER[0]) * (1.0 + height)
                    / (cos * cos + 2.0 * height).sqrt(),
            }
        };
        let squares = || megahertz.iter().map(|frequency| square(frequency * 1e6));
        let absorption =
            TAU * PLASMA_PER_TEC * D_LAYER_SHARE * COLLISION_FREQUENCY / (LIGHT_SPEED * 1e3);
        Layers {
            stretch_beam,
            rays: gauss_legendre(0.0, FRAC_PI_2, ZENITH_ANGLES).into_iter().map(ray).collect(),
            opacity: squares()
                .map(|nu2| absorption / (nu2 + square(COLLISION_FREQUENCY)))
                .collect(),
            refraction: squares().map(|nu2| PLASMA_PER_TEC / nu2).collect(),
        }
    }
}

/// One zenith angle.
#[derive(Clone, Copy)]
struct Ray {
    sin: f64,
    cos: f64,
    /// Its weight in the beam, without the factor sin θ.
    beam: f64,
    /// Its length within the D layer.
    path: f64,
}

impl Ray {
    /// sin θ′ dθ′/dθ, where θ′ is the zenith angle that the ray has above the F layer.
    #[inline(always)]
    fn stretched_solid_angle(&self, index: f64) -> f64 {
        let (mut sin, mut cos, mut stretch) = (self.sin, self.cos, 1.0);
        // θ′ adds and subtracts four arcsines; adding angles by rotation needs only square roots.
        for (sign, height, index) in [
            (1.0, F_LAYER[0], index),
            (-1.0, F_LAYER[0], 1.0),
            (-1.0, F_LAYER[1], index),
            (1.0, F_LAYER[1], 1.0),
        ] {
            let ratio = sign * EARTH_RADIUS / ((EARTH_RADIUS + height) * index);
            let (turn_sin, turn_cos) = (ratio * self.sin, (1.0 - square(ratio * self.sin)).sqrt());
            (sin, cos) = (sin * turn_cos + cos * turn_sin, cos * turn_cos - sin * turn_sin);
            stretch += ratio * self.cos / turn_cos;
        }
        sin * stretch
    }
}

/// The ionosphere, ready for one axis.
pub(super) struct Layers {
    stretch_beam: bool,
    rays: Vec<Ray>,
    /// The D layer's optical depth per metre and TEC unit.
    opacity: Vec<f64>,
    /// ν_p²/ν² of the F layer per TEC unit.
    refraction: Vec<f64>,
}

impl Layers {
    /// Turns a sky temperature into an antenna temperature.
    pub fn pass_through(&self, tec: f64, electron_temperature: f64, spectrum: &mut [f64]) {
        let (mut antenna, stretch_beam) = (vec![0.0; spectrum.len()], self.stretch_beam);
        let (sums, skies) = (&mut antenna[..], &*spectrum);
        vectorised(
            #[inline(always)]
            move || {
                for &ray in &self.rays {
                    let reflected_below =
                        square(ray.sin * EARTH_RADIUS / (EARTH_RADIUS + F_LAYER[0]));
                    for (((antenna, &sky), opacity), refraction) in
                        sums.iter_mut().zip(skies).zip(&self.opacity).zip(&self.refraction)
                    {
                        let (passed, index_squared) =
                            (exp(-tec * ray.path * opacity), 1.0 - tec * refraction);
                        let solid_angle = if stretch_beam {
                            ray.stretched_solid_angle(index_squared.sqrt())
                        } else {
                            ray.sin
                        };
                        let through = solid_angle * passed * sky;
                        let seen = if index_squared > reflected_below { through } else { 0.0 };
                        *antenna +=
                            ray.beam * (seen + ray.sin * (1.0 - passed) * electron_temperature);
                    }
                }
            },
        );
        spectrum.copy_from_slice(&antenna);
    }
}
