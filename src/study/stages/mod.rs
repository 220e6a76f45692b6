//! One file for each kind of stage. A stage's fields are its key: raise its version whenever the same fields give other bytes.

pub mod calibrate;
pub mod choose;
pub mod command;
pub mod corrupt;
pub mod evaluate;
pub mod excursion;
pub mod export;
pub mod fisher;
pub mod gallery;
pub mod instrument;
pub mod nbody;
pub mod report;
pub mod sample;
pub mod scale;
pub mod scores;
pub mod signal;
pub mod split;
pub mod table;
pub mod train;

use std::ops::Range;

use ndarray::Array2;

use crate::engine::{Error, Profile, Result};
use crate::numerics::simd::vectorised;

/// The profile of a stage that makes an unstored array of this size.
fn array_profile(kind: &'static str, version: u32, rows: usize, width: usize) -> Profile {
    let memory = (64 << 20) + 256 * rows as u64 + (8 << 12) * width as u64;
    Profile {
        memory,
        disk: rows as u64 / 2 + 4096,
        seconds: rows as f64 * width as f64 * 4e-9,
        ..Profile::light(kind, version)
    }
}

/// A block made row by row. `fault` words the error for a row and channel that are not finite.
fn fill_block(
    rows: Range<usize>,
    width: usize,
    mut fill: impl FnMut(usize, &mut [f64]),
    fault: impl Fn(usize) -> String,
) -> Result<Array2<f64>> {
    let mut values = vec![0.0; rows.len() * width];
    for (index, spectrum) in rows.clone().zip(values.chunks_mut(width)) {
        fill(index, spectrum);
        if !all_finite(spectrum) {
            let channel = spectrum.iter().position(|value| !value.is_finite()).unwrap_or(0);
            return Err(Error::Failed(format!(
                "row {index} holds {} in channel {channel}; {}",
                spectrum[channel],
                fault(index)
            )));
        }
    }
    Ok(Array2::from_shape_vec((rows.len(), width), values).expect("the rows are whole"))
}

fn all_finite(values: &[f64]) -> bool {
    vectorised(
        #[inline(always)]
        || values.iter().fold(true, |finite, value| finite & value.is_finite()),
    )
}
