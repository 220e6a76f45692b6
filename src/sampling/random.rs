//! Independent uniform draws.

use rand::Rng;

use crate::numerics::random::Generator;

/// `samples` numbers in [0, 1). A longer column starts with the shorter one.
pub(super) fn column(samples: usize, generator: &mut Generator) -> Vec<f64> {
    let mut values = Vec::with_capacity(samples);
    let mut buffer = [[0u8; 8]; 256];
    while values.len() < samples {
        generator.fill_bytes(buffer.as_flattened_mut());
        let words = buffer.iter().take(samples - values.len());
        values.extend(words.map(|word| fraction(u64::from_le_bytes(*word))));
    }
    values
}

/// The leading 52 bits of `word` as a binary fraction.
pub(super) fn fraction(word: u64) -> f64 {
    f64::from_bits(1f64.to_bits() | word >> 12) - 1.0
}
