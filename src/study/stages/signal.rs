//! Evaluates a global signal's formula for every row.

use serde::Serialize;

use super::{array_profile, fill_block};
use crate::engine::{Context, Profile, Result, Task, Work, block_range};
use crate::physics::signals::Formula;
use crate::study::observing::KeyedAxis;
use crate::study::values::{Column, Named, row};

#[derive(Serialize)]
pub struct FormulaSignal {
    pub signal: Formula,
    pub axis: KeyedAxis,
    pub rows: usize,
    pub parameters: Named<Column>,
}

impl Task for FormulaSignal {
    fn profile(&self) -> Profile {
        array_profile("signal", 1, self.rows, self.axis.width())
    }

    fn start<'a>(&'a self, context: Context<'a>) -> Result<Work<'a>> {
        let (model, parameters) =
            (self.signal.prepare(&self.axis.values), self.parameters.read(context, self.rows)?);
        let make = move |block| {
            let fault = |index| {
                format!(
                    "it has {}, so narrow the ranges in `parameters`",
                    self.parameters.describe(row(&parameters, index))
                )
            };
            fill_block(
                block_range(block, self.rows),
                self.axis.width(),
                |index, spectrum| model.fill(row(&parameters, index), spectrum),
                fault,
            )
        };
        Ok(Work::Blocks { rows: self.rows, make: Box::new(make) })
    }
}
