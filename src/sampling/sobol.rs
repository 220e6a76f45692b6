//! Sobol's sequence (Joe and Kuo 2008), with Matoušek's (1998) linear scrambling and a digital shift.

use std::sync::LazyLock;

use rand::Rng;
use sobol::Sobol;
use sobol::params::JoeKuoD6;

use super::random::fraction;
use super::{MAX_DIMENSIONS, MAX_SAMPLES};
use crate::numerics::random::Generator;

const BITS: usize = MAX_SAMPLES.ilog2() as usize + 1;
const LEADING_BIT: u64 = 1 << 63;

static DIRECTIONS: LazyLock<Vec<Vec<u64>>> =
    LazyLock::new(|| Sobol::<u64>::init_direction_vals(MAX_DIMENSIONS, BITS, &JoeKuoD6::minimal()));

/// One coordinate of the first `samples` points, in Gray-code order.
pub(super) fn column(samples: usize, dimension: usize, scramble: Option<Generator>) -> Vec<f64> {
    let mut directions = DIRECTIONS[dimension].clone();
    let mut word = 0;
    if let Some(mut generator) = scramble {
        // Each digit also flips a random choice of the digits after it, which keeps the strata.
        let flips: [u64; BITS] =
            std::array::from_fn(|digit| (LEADING_BIT | generator.next_u64()) >> digit);
        for direction in &mut directions {
            let digits = (0..BITS).filter(|digit| *direction & (LEADING_BIT >> digit) != 0);
            *direction = digits.fold(0, |sum, digit| sum ^ flips[digit]);
        }
        word = generator.next_u64();
    }
    let point = |index: usize| {
        let value = fraction(word);
        word ^= directions[index.trailing_ones() as usize];
        value
    };
    (0..samples).map(point).collect()
}
