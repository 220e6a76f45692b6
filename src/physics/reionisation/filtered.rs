//! The overdensity on one scale, laid out so that many barriers can be tried against it at once.

use std::ops::Range;

use super::collapse::Distribution;
use crate::numerics::fft::{Fft, Modes, length_squared, mode};
use crate::numerics::math::cube;
use crate::numerics::simd::vectorised;

/// The cells that are held in registers while barriers are tried.
const BLOCK: usize = 64;

/// Barriers for one field in ascending order, each with the bit that it sets where it is crossed.
pub type Barriers = Vec<(f32, u32)>;

/// An overdensity field.
pub struct Field {
    /// In C order, and padded to whole blocks.
    values: Vec<f32>,
    /// No value of a block is above its peak. Most blocks reach few barriers.
    peaks: Vec<f32>,
    pub distribution: Distribution,
}

impl Field {
    /// Takes the values of a grid, and lifts those that would leave a cell without mass.
    pub fn new(mut values: Vec<f32>) -> Self {
        let count = values.len();
        values.resize(count.next_multiple_of(BLOCK), 0.0);
        let mut peaks = vec![0.0; values.len() / BLOCK];
        let range = vectorised(
            #[inline(always)]
            || {
                let mut range = [f32::INFINITY, -1.0];
                for (block, peak) in values.as_chunks_mut::<BLOCK>().0.iter_mut().zip(&mut peaks) {
                    // Positive numbers are ordered as their bits are, and integer extremes vectorise.
                    let (mut least, mut most) = (u32::MAX, 0);
                    for delta in block {
                        *delta = delta.max(-1.0 + 1e-7);
                        let bits = (1.0 + *delta).to_bits();
                        (least, most) = (least.min(bits), most.max(bits));
                    }
                    *peak = (f32::from_bits(most + 1) - 1.0).next_up();
                    range = [range[0].min(f32::from_bits(least) - 1.0), range[1].max(*peak)];
                }
                range
            },
        );
        Self { distribution: Distribution::new(&values[..count], range), values, peaks }
    }

    /// The field of the modes whose wave vectors have a squared length of at most `cutoff`.
    pub fn filtered(modes: &Modes, cutoff: usize) -> Self {
        let cells = modes.dim().0;
        let (fft, scale) = (Fft::pruned(cells, cutoff.isqrt()), cube(cells as f64).recip() as f32);
        let kept = fft.modes_from(|m| {
            if length_squared(m) <= cutoff { mode(modes, m) * scale } else { Default::default() }
        });
        Self::new(fft.inverse(kept).into_raw_vec_and_offset().0)
    }

    /// The values of a range of cells.
    pub fn values(&self, cells: Range<usize>) -> &[f32] {
        &self.values[cells]
    }
}

/// For each of a range of cells, the bits of the barriers that any of the fields crosses there.
pub fn crossings(fields: &[(&Field, Barriers)], cells: Range<usize>) -> Vec<u32> {
    let first = cells.start / BLOCK;
    let mut crossed = vec![[0; BLOCK]; cells.end.div_ceil(BLOCK) - first];
    vectorised(
        #[inline(always)]
        || {
            for (field, barriers) in fields {
                let blocks = field.values.as_chunks::<BLOCK>().0[first..].iter();
                for ((crossed, block), &peak) in
                    crossed.iter_mut().zip(blocks).zip(&field.peaks[first..])
                {
                    if barriers.first().is_some_and(|&(lowest, _)| lowest < peak) {
                        let mut bits = *crossed;
                        for &(barrier, bit) in
                            barriers.iter().take_while(|&&(barrier, _)| barrier < peak)
                        {
                            for cell in 0..BLOCK {
                                bits[cell] |= if block[cell] > barrier { bit } else { 0 };
                            }
                        }
                        *crossed = bits;
                    }
                }
            }
        },
    );
    let mut crossed = crossed.into_flattened();
    crossed.drain(..cells.start % BLOCK);
    crossed.truncate(cells.len());
    crossed
}
