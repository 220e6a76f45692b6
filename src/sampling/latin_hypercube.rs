//! Latin hypercubes (McKay, Beckman and Conover 1979).

use super::random;
use crate::numerics::random::{Generator, below};

/// One random point in each of `samples` equal slices, in ascending order.
pub(super) fn strata(samples: usize, generator: &mut Generator) -> Vec<f64> {
    let mut values = random::column(samples, generator);
    for (slice, value) in (0u32..).zip(&mut values) {
        *value = (f64::from(slice) + *value) / samples as f64;
    }
    values
}

/// The strata in random order.
pub(super) fn column(samples: usize, generator: &mut Generator) -> Vec<f64> {
    let mut values = strata(samples, generator);
    for last in 1..samples {
        values.swap(last, below(generator, last + 1));
    }
    values
}
