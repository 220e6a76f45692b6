//! Observes every signal once.

use serde::Serialize;

use super::{array_profile, fill_block};
use crate::engine::{BLOCK_ROWS, Context, Port, Profile, Result, Task, Work, block_range};
use crate::physics::corruptions::Corruptor;
use crate::study::observing::Observing;
use crate::study::values::{Column, Named, Seed, row};

#[derive(Serialize)]
pub struct Corrupt {
    pub signal: Port,
    pub rows: usize,
    #[serde(flatten)]
    pub observing: Observing,
    pub parameters: Named<Column>,
    /// Nothing, where no noise is drawn.
    #[serde(flatten)]
    pub seed: Option<Seed>,
    pub purpose: &'static str,
}

impl Task for Corrupt {
    fn profile(&self) -> Profile {
        array_profile("corrupt", 1, self.rows, self.observing.axis.width())
    }

    fn start<'a>(&'a self, context: Context<'a>) -> Result<Work<'a>> {
        let (signals, parameters) =
            (context.rows(&self.signal)?, self.parameters.read(context, self.rows)?);
        let corruptor = Corruptor::new(&self.observing.setup(context)?);
        let stream =
            self.seed.unwrap_or(Seed { seed: 0, trial: 0 }).stream(self.purpose).named("noise");
        let make = move |block| {
            let signals = signals.block(block)?;
            let observe = |index, spectrum: &mut [f64]| {
                corruptor.observe(
                    row(&parameters, index),
                    row(&signals, index % BLOCK_ROWS),
                    &mut stream.row(index as u64),
                    spectrum,
                )
            };
            let fault = |index| {
                format!(
                    "it has {}, so narrow the ranges in `parameters` or change `corruptions`",
                    self.parameters.describe(row(&parameters, index))
                )
            };
            fill_block(block_range(block, self.rows), signals.ncols(), observe, fault)
        };
        Ok(Work::Blocks { rows: self.rows, make: Box::new(make) })
    }
}
