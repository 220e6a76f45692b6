//! Random numbers that depend on what they are for, never on schedule or thread.

use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::math::{ln, sin_cos_turns};
use super::simd::vectorised;

/// The generator behind every stream. ChaCha's output is the same on every platform.
pub type Generator = ChaCha8Rng;

/// A named family of generators, one per row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream([u8; 32]);

impl Stream {
    /// The stream for one purpose within one trial.
    pub fn new(seed: u64, trial: u64, purpose: &str) -> Self {
        Self([0; 32]).numbered(seed).numbered(trial).named(purpose)
    }

    /// An independent stream below this one.
    pub fn named(&self, name: &str) -> Self {
        self.child(b'a', name.as_bytes())
    }

    /// An independent stream below this one, such as that of a redraw.
    pub fn numbered(&self, number: u64) -> Self {
        self.child(b'0', &number.to_le_bytes())
    }

    fn child(&self, tag: u8, name: &[u8]) -> Self {
        Self(blake3::Hasher::new_keyed(&self.0).update(&[tag]).update(name).finalize().into())
    }

    /// The generator of one row (or plane, or epoch).
    pub fn row(&self, row: u64) -> Generator {
        let mut generator = Generator::from_seed(self.0);
        generator.set_stream(row);
        generator
    }
}

/// A uniform number in [0, 1).
pub fn uniform(generator: &mut Generator) -> f64 {
    generator.random()
}

/// A uniform whole number below `bound`.
///
/// Written here because rand's own ranges and shuffles may change between its versions and features.
pub fn below(generator: &mut Generator, bound: usize) -> usize {
    ((u128::from(generator.next_u64()) * bound as u128) >> 64) as usize
}

/// The numbers below `count` in random order.
pub fn permutation(generator: &mut Generator, count: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..count).collect();
    for last in (1..count).rev() {
        order.swap(last, below(generator, last + 1));
    }
    order
}

/// Fills `out` with standard normal numbers, by Box and Muller's method.
pub fn fill_normal(generator: &mut Generator, out: &mut [f64]) {
    const PAIRS: usize = 32;
    let fraction = |mantissa: u64| f64::from_bits(1f64.to_bits() | mantissa) - 1.0;
    vectorised(
        #[inline(always)]
        || {
            for chunk in out.chunks_mut(2 * PAIRS) {
                let mut words = [[0u8; 8]; PAIRS];
                generator.fill_bytes(words.as_flattened_mut());
                let mut normals = [[0.0; PAIRS]; 2];
                for (pair, word) in words.iter().enumerate() {
                    // Forty bits for the radius reach 7.4 standard deviations; the rest give the angle.
                    let word = u64::from_le_bytes(*word);
                    let radius = (-2.0 * ln(1.0 - fraction((word >> 24) << 12))).sqrt();
                    let (sin, cos) = sin_cos_turns(fraction((word & 0xff_ffff) << 28));
                    (normals[0][pair], normals[1][pair]) = (radius * cos, radius * sin);
                }
                chunk.copy_from_slice(&normals.as_flattened()[..chunk.len()]);
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normal_numbers_follow_the_normal_distribution() {
        let mut values = vec![0.0; 200_001];
        fill_normal(&mut Stream::new(1, 0, "test").row(0), &mut values);
        let count = values.len() as f64;
        let paired = values.iter().zip(&values[32..]).map(|(a, b)| a * b).sum::<f64>() / count;
        assert!(paired.abs() < 0.01, "{paired}");
        values.sort_by(f64::total_cmp);
        let distance = (values.iter().enumerate())
            .map(|(rank, x)| (0.5 * libm::erfc(-x / 2f64.sqrt()) - rank as f64 / count).abs())
            .fold(0.0, f64::max);
        assert!(distance < 1.63 / count.sqrt(), "Kolmogorov distance {distance}");
    }

    #[test]
    fn every_part_of_the_name_matters() {
        let first =
            |seed, trial, purpose, row| Stream::new(seed, trial, purpose).row(row).next_u64();
        let base = first(1, 2, "noise", 3);
        assert_eq!(base, first(1, 2, "noise", 3));
        for other in [
            first(2, 1, "noise", 3),
            first(1, 0, "noise", 3),
            first(1, 2, "split", 3),
            first(1, 2, "noise", 4),
        ] {
            assert_ne!(base, other);
        }
    }
}
