//! Supplies the trainer with scaled rows. Only these become f32.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use ndarray::Array2;
use rayon::prelude::*;

use crate::engine::{Error, Result};
use crate::learn::network::{Rows, Source};
use crate::learn::scaling::Scaler;
use crate::study::examples::{Reader, pieces};
use crate::study::stages::scale::advise;
use crate::study::values::Variable;

/// Scaled redraws are all held while they fit in this many bytes. Beyond it each is made again in every epoch.
const HELD_BYTES: u64 = 512 << 20;

fn fits(rows: usize, draws: usize, width: usize) -> bool {
    draws == 1 || 4 * rows as u64 * draws as u64 * width as u64 <= HELD_BYTES
}

/// The most memory that scaled rows of this width take.
pub fn held_bytes(rows: usize, draws: usize, width: usize) -> u64 {
    let one_draw = 4 * rows as u64 * width as u64;
    if fits(rows, draws, width) { one_draw * draws as u64 } else { one_draw.max(HELD_BYTES) }
}

/// Examples behind their scalers.
pub struct Scaled<'a> {
    pub reader: Reader<'a>,
    pub inputs: &'a Scaler,
    /// Nothing for a posterior, whose `variables` are mapped out of their ranges instead.
    pub targets: Option<&'a Scaler>,
    pub variables: &'a [Variable],
    pub key: &'a str,
}

impl Scaled<'_> {
    fn widths(&self) -> [usize; 2] {
        [
            self.inputs.output_width(),
            self.targets.map_or(self.variables.len(), Scaler::output_width),
        ]
    }

    /// Some draws of some rows.
    pub fn rows(&self, rows: &[u32], draws: Range<usize>, may_emulate: bool) -> Result<Rows> {
        let (count, widths) = (rows.len() * draws.len(), self.widths());
        let [mut inputs, mut targets] = widths.map(|width| vec![0f32; count * width]);
        let mut rest = [inputs.as_mut_slice(), targets.as_mut_slice()];
        let mut place = |rows: usize| {
            [0, 1].map(|side| {
                rest[side].split_off_mut(..rows * widths[side]).expect("the pieces fill the arrays")
            })
        };
        let work: Vec<_> =
            pieces(rows, draws).into_iter().map(|piece| (piece, place(piece.rows.len()))).collect();
        let fill = |(piece, places): (_, [&mut [f32]; 2])| {
            let sides = self.reader.read(piece, may_emulate)?;
            let scale = |scaler: &Scaler, side: usize| {
                scaler.transform(sides[side].view()).map_err(|error| {
                    advise(
                        &error,
                        &format!("{}.{}", self.key, ["input_scaling", "target_scaling"][side]),
                    )
                })
            };
            let unbounded = || {
                Ok(Array2::from_shape_fn(sides[1].dim(), |(row, index)| {
                    self.variables[index].to_normal(sides[1][[row, index]])
                }))
            };
            for (place, scaled) in places.into_iter().zip([
                scale(self.inputs, 0)?,
                self.targets.map_or_else(unbounded, |scaler| scale(scaler, 1))?,
            ]) {
                place
                    .iter_mut()
                    .zip(scaled.as_slice().expect("the layout is standard"))
                    .for_each(|(single, &double)| *single = double as f32);
            }
            Ok(())
        };
        work.into_par_iter()
            .map(fill)
            .collect::<Vec<Result<()>>>()
            .into_iter()
            .collect::<Result<()>>()?;
        let array = |values, width| {
            Array2::from_shape_vec((count, width), values).expect("the rows are whole")
        };
        Ok(Rows { inputs: array(inputs, widths[0]), targets: array(targets, widths[1]) })
    }

    /// The training rows in `draws` draws.
    pub fn source<'a>(&'a self, rows: &'a [u32], draws: usize) -> Result<Draws<'a>> {
        let held = fits(rows.len(), draws, self.widths().iter().sum())
            .then(|| self.rows(rows, 0..draws, true).map(Arc::new))
            .transpose()?;
        Ok(Draws { scaled: self, rows, draws, held, failure: OnceLock::new() })
    }
}

/// Training rows, held whole or streamed one draw at a time.
pub struct Draws<'a> {
    scaled: &'a Scaled<'a>,
    rows: &'a [u32],
    draws: usize,
    held: Option<Arc<Rows>>,
    failure: OnceLock<Error>,
}

impl Draws<'_> {
    /// Why a draw could not be made.
    pub fn failure(&self) -> Option<Error> {
        self.failure.get().cloned()
    }
}

impl Source for Draws<'_> {
    fn parts(&self) -> usize {
        if self.held.is_some() { 1 } else { self.draws }
    }

    fn rows_per_part(&self) -> usize {
        self.rows.len() * self.draws / self.parts()
    }

    fn part(&self, index: usize) -> Option<Arc<Rows>> {
        self.held.clone().or_else(|| {
            self.scaled
                .rows(self.rows, index..index + 1, true)
                .map(Arc::new)
                .map_err(|error| self.failure.set(error))
                .ok()
        })
    }
}
