//! The flattened Gaussian trough that Bowman et al. (2018) fitted to the EDGES spectrum.

use super::Signal;
use crate::numerics::math::{exp, square};
use crate::numerics::simd::vectorised;
use crate::physics::parameter::{Declared, Domain};

pub fn parameters() -> Vec<Declared> {
    vec![
        Declared::new("amplitude", "K", Domain::Any),
        Declared::new("centre", "MHz", Domain::Positive),
        Declared::new("width", "MHz", Domain::Positive),
        Declared::new("flatness", "", Domain::Within(1e-6, f64::INFINITY)),
    ]
}

/// Holds the frequencies.
pub struct FlattenedGaussian(pub Vec<f64>);

impl Signal for FlattenedGaussian {
    fn fill(&self, parameters: &[f64], spectrum: &mut [f64]) {
        let [amplitude, centre, width, flatness] =
            parameters.try_into().expect("the profile has four parameters");
        let curvature =
            4.0 / square(width) * libm::log(-libm::log1p(libm::expm1(-flatness) / 2.0) / flatness);
        let depth = amplitude / libm::expm1(-flatness);
        vectorised(
            #[inline(always)]
            || {
                for (value, frequency) in spectrum.iter_mut().zip(&self.0) {
                    *value = depth
                        * (1.0 - exp(-flatness * exp(curvature * square(frequency - centre))));
                }
            },
        );
    }
}
