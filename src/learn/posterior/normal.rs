//! The standard normal distribution, which maps a prior's range to the whole line and back.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use crate::numerics::math::exp;

/// How close to either end of its range a parameter is taken to be, at most.
const EDGE: f64 = 1e-7;

/// The normal quantile of a position in a range. The ends, and anything beyond, give ±5.2.
pub fn to_normal(unit: f64) -> f64 {
    quantile(unit.clamp(EDGE, 1.0 - EDGE))
}

/// The normal distribution function: the inverse of [`to_normal`].
pub fn to_unit(z: f64) -> f64 {
    0.5 * libm::erfc(-z * FRAC_1_SQRT_2)
}

/// The normal distribution function to 1e-15, by Hart's (1968) rational form, and its density. Loops over it vectorise.
#[inline(always)]
pub(super) fn probability_and_density(z: f64) -> (f64, f64) {
    const ABOVE: [f64; 7] = [
        3.526_249_659_989_11e-2,
        0.700_383_064_443_688,
        6.373_962_203_531_65,
        33.912_866_078_383,
        112.079_291_497_871,
        221.213_596_169_931,
        220.206_867_912_376,
    ];
    const BELOW: [f64; 8] = [
        8.838_834_764_831_84e-2,
        1.755_667_163_182_64,
        16.064_177_579_207,
        86.780_732_202_946_1,
        296.564_248_779_674,
        637.333_633_378_831,
        793.826_512_519_948,
        440.413_735_824_752,
    ];
    let size = if z.abs() < 30.0 { z.abs() } else { 30.0 };
    let horner = |sum: f64, term: &f64| sum * size + term;
    let bell = exp(-0.5 * size * size);
    let tail = bell * ABOVE.iter().fold(0.0, horner) / BELOW.iter().fold(0.0, horner);
    (if z > 0.0 { 1.0 - tail } else { tail }, bell * (1.0 / TAU.sqrt()))
}

/// [`quantile`] to within 5e-4, by Abramowitz & Stegun 26.2.23.
pub(super) fn rough_quantile(probability: f64) -> f64 {
    let t = (-2.0 * libm::log(probability.min(1.0 - probability))).sqrt();
    let z = (2.515517 + t * (0.802853 + t * 0.010328))
        / (1.0 + t * (1.432788 + t * (0.189269 + t * 0.001308)))
        - t;
    if probability > 0.5 { -z } else { z }
}

/// The normal quantile of a probability strictly between 0 and 1.
pub(super) fn quantile(probability: f64) -> f64 {
    let tail = probability.min(1.0 - probability);
    // Each of Halley's steps triples the digits.
    let mut z = rough_quantile(tail);
    for _ in 0..2 {
        let newton = (to_unit(z) - tail) * TAU.sqrt() * libm::exp(0.5 * z * z);
        z -= newton / (1.0 + 0.5 * z * newton);
    }
    if probability > 0.5 { -z } else { z }
}
