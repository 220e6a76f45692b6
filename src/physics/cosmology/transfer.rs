//! Eisenstein & Hu's fits to the matter transfer function (1998, 1999).

use std::f64::consts::E;

use libm::{exp, log, pow, sin};

use super::{Cosmology, Transfer};
use crate::numerics::math::{cube, square};

/// The constants of a transfer function that do not depend on k.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    form: Form,
    sound_horizon: f64,
    q_per_k: f64,
    baryon_share: f64,
}

#[derive(Clone, Copy, Debug)]
enum Form {
    Eh98(Wiggles),
    NoWiggle { suppression: f64 },
    Eh99 { suppression: f64 },
}

/// The constants of the full 1998 fit, by the paper's names.
#[derive(Clone, Copy, Debug)]
struct Wiggles {
    k_silk: f64,
    alpha_c: f64,
    beta_c: f64,
    alpha_b: f64,
    beta_b: f64,
    beta_node: f64,
}

impl Shape {
    pub fn new(cosmology: &Cosmology, transfer: Transfer) -> Self {
        let (matter, baryons) =
            (cosmology.omega_m * square(cosmology.h), cosmology.omega_b * square(cosmology.h));
        let (f, theta2) = (baryons / matter, square(cosmology.t_cmb.value() / 2.7));
        // 21cmFAST writes 1 + z in two places where the 1998 paper writes z.
        let one = f64::from(transfer == Transfer::Eh99);
        let z_equality = 25_000.0 * matter / square(theta2) - one;
        let k_equality = 0.0746 * matter / theta2;
        let b1 = 0.313 * pow(matter, -0.419) * (1.0 + 0.607 * pow(matter, 0.674));
        let z_drag = 1291.0 * pow(matter, 0.251) / (1.0 + 0.659 * pow(matter, 0.828))
            * (1.0 + b1 * pow(baryons, 0.238 * pow(matter, 0.223)));
        let [r_equality, r_drag] =
            [z_equality, z_drag].map(|z| 31_500.0 * baryons / (square(theta2) * (one + z)));
        let ratio =
            ((1.0 + r_drag).sqrt() + (r_drag + r_equality).sqrt()) / (1.0 + r_equality.sqrt());
        let horizon = 2.0 / (3.0 * k_equality) * (6.0 / r_equality).sqrt() * log(ratio);
        let y = (1.0 + z_equality) / (1.0 + z_drag);
        let (sound_horizon, form) = match transfer {
            Transfer::Eh98 => {
                let acoustic = 2.07 * k_equality * horizon * pow(1.0 + r_drag, -0.75);
                (horizon, Form::Eh98(Wiggles::new(matter, f, y, acoustic)))
            }
            Transfer::NoWiggle => {
                let suppression =
                    1.0 - 0.328 * f * log(431.0 * matter) + 0.38 * f * f * log(22.3 * matter);
                let horizon = 44.5 * log(9.83 / matter) / (1.0 + 10.0 * pow(baryons, 0.75)).sqrt();
                (horizon, Form::NoWiggle { suppression })
            }
            Transfer::Eh99 => {
                let p = (5.0 - (1.0 + 24.0 * (1.0 - f)).sqrt()) / 4.0;
                let alpha = (1.0 - f)
                    * (1.0 - 0.4 * p)
                    * (1.0 - 0.553 * f + 0.126 * cube(f))
                    * pow(1.0 + y, -p)
                    * (1.0 + p / 2.0 * (1.0 + 1.0 / (7.0 * (3.0 - 4.0 * p))) / (1.0 + y));
                (horizon, Form::Eh99 { suppression: alpha.sqrt() })
            }
        };
        Self { form, sound_horizon, q_per_k: theta2 / matter, baryon_share: f }
    }

    /// T(k).
    pub fn at(&self, k: f64) -> f64 {
        let step = 1.0 + square(square(0.43 * k * self.sound_horizon));
        let q_for =
            |suppression: f64| k * self.q_per_k / (suppression + (1.0 - suppression) / step);
        match self.form {
            Form::Eh98(wiggles) => self.with_wiggles(k, &wiggles),
            Form::NoWiggle { suppression } => {
                let q = q_for(suppression);
                damping(q, log(2.0 * E + 1.8 * q), 14.2 + 731.0 / (1.0 + 62.5 * q))
            }
            Form::Eh99 { suppression } => {
                let q = q_for(suppression);
                let l = log(E + 1.84 * suppression * q / (1.0 - 0.949 * self.baryon_share));
                damping(q, l, 14.4 + 325.0 / (1.0 + 60.5 * pow(q, 1.11)))
            }
        }
    }

    /// Equations 16 to 22 of the 1998 paper.
    fn with_wiggles(&self, k: f64, wiggles: &Wiggles) -> f64 {
        let (q, ks) = (k * self.q_per_k / (13.41 * 0.0746), k * self.sound_horizon);
        let tail = 386.0 / (1.0 + 69.9 * pow(q, 1.08));
        let pressureless =
            |alpha: f64, beta: f64| damping(q, log(E + 1.8 * beta * q), 14.2 / alpha + tail);
        let blend = 1.0 / (1.0 + square(square(ks / 5.4)));
        let dark = blend * pressureless(1.0, wiggles.beta_c)
            + (1.0 - blend) * pressureless(wiggles.alpha_c, wiggles.beta_c);
        let phase = ks / libm::cbrt(1.0 + cube(wiggles.beta_node / ks));
        let silk = wiggles.alpha_b / (1.0 + cube(wiggles.beta_b / ks))
            * exp(-pow(k / wiggles.k_silk, 1.4));
        let baryons =
            (pressureless(1.0, 1.0) / (1.0 + square(ks / 5.2)) + silk) * sin(phase) / phase;
        self.baryon_share * baryons + (1.0 - self.baryon_share) * dark
    }
}

/// The form that all three fits share.
fn damping(q: f64, l: f64, c: f64) -> f64 {
    l / (l + c * q * q)
}

impl Wiggles {
    /// From Ωm h², Ωb/Ωm, the expansion from equality to the drag epoch, and αb over G(y).
    fn new(matter: f64, f: f64, y: f64, acoustic: f64) -> Self {
        let a1 = pow(46.9 * matter, 0.670) * (1.0 + pow(32.1 * matter, -0.532));
        let a2 = pow(12.0 * matter, 0.424) * (1.0 + pow(45.0 * matter, -0.582));
        let (b1, b2) = (0.944 / (1.0 + pow(458.0 * matter, -0.708)), pow(0.395 * matter, -0.0266));
        let root = (1.0 + y).sqrt();
        Self {
            k_silk: 1.6
                * pow(f * matter, 0.52)
                * pow(matter, 0.73)
                * (1.0 + pow(10.4 * matter, -0.95)),
            alpha_c: pow(a1, -f) * pow(a2, -cube(f)),
            beta_c: 1.0 / (1.0 + b1 * (pow(1.0 - f, b2) - 1.0)),
            alpha_b: acoustic
                * y
                * (-6.0 * root + (2.0 + 3.0 * y) * log((root + 1.0) / (root - 1.0))),
            beta_b: 0.5 + f + (3.0 - 2.0 * f) * (square(17.2 * matter) + 1.0).sqrt(),
            beta_node: 8.41 * pow(matter, 0.435),
        }
    }
}
