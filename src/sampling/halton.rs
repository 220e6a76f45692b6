//! Halton's sequence (1960), scrambled by a random permutation of each digit (Owen 2017).

use super::MAX_SAMPLES;
use crate::numerics::random::{Generator, permutation, uniform};

/// The radical inverses of `0..samples` in the prime base of this dimension.
pub(super) fn column(
    samples: usize,
    dimension: usize,
    mut scramble: Option<Generator>,
) -> Vec<f64> {
    let mut primes = (2usize..).filter(|n| (2..*n).all(|factor| n % factor != 0));
    let base = primes.nth(dimension).expect("primes never run out");
    let digits = MAX_SAMPLES.ilog(base) + 1;
    let cells = (base as u64).pow(digits) as f64;

    // Numerators are whole numbers, so that the one division at the end is the only rounding.
    let mut numerators = Vec::with_capacity(samples);
    numerators.push(0.0);
    let (mut place, mut shared) = (cells, 0.0);
    for _ in 0..digits {
        place /= base as f64;
        let order = match &mut scramble {
            Some(generator) => permutation(generator, base),
            None => (0..base).collect(),
        };
        shared += order[0] as f64 * place;
        let period = numerators.len();
        for &digit in &order[1..] {
            let start = numerators.len();
            numerators.extend_from_within(..period.min(samples.saturating_sub(start)));
            let step = (digit as f64 - order[0] as f64) * place;
            numerators[start..].iter_mut().for_each(|numerator| *numerator += step);
        }
    }
    shared += scramble.as_mut().map_or(0.0, uniform);
    numerators.truncate(samples);
    numerators.iter_mut().for_each(|numerator| *numerator = (*numerator + shared) / cells);
    numerators
}
