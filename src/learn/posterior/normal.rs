//! The standard normal distribution, which maps a prior's range to the whole line and back.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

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

/// The normal quantile of a probability strictly between 0 and 1.
pub(super) fn quantile(probability: f64) -> f64 {
    let tail = probability.min(1.0 - probability);
    // Abramowitz & Stegun 26.2.23 is good to 5e-4, and each of Halley's steps triples the digits.
    let t = (-2.0 * libm::log(tail)).sqrt();
    let mut z = (2.515517 + t * (0.802853 + t * 0.010328))
        / (1.0 + t * (1.432788 + t * (0.189269 + t * 0.001308)))
        - t;
    for _ in 0..2 {
        let newton = (to_unit(z) - tail) * TAU.sqrt() * libm::exp(0.5 * z * z);
        z -= newton / (1.0 + 0.5 * z * newton);
    }
    if probability > 0.5 { -z } else { z }
}
