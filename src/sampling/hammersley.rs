//! Hammersley's point set (1960): an evenly spaced first coordinate, then Halton's sequence.

use super::{halton, latin_hypercube};
use crate::numerics::random::Generator;

/// One coordinate of every point. Scrambling moves the first at random within its slice.
pub(super) fn column(samples: usize, dimension: usize, scramble: Option<Generator>) -> Vec<f64> {
    match (dimension, scramble) {
        (0, None) => (0..samples as u32).map(|i| f64::from(i) / samples as f64).collect(),
        (0, Some(mut generator)) => latin_hypercube::strata(samples, &mut generator),
        (_, scramble) => halton::column(samples, dimension - 1, scramble),
    }
}
