//! Divides the rows into those that train, validate and test.

use std::collections::HashMap;

use serde::Serialize;

use crate::engine::{Context, Error, Outputs, Profile, Result, Task, Work};
use crate::sampling::{Holdout, Share, split};
use crate::study::values::{Column, Named, Seed, row};

pub const TRAIN: &str = "train";
pub const VALIDATION: &str = "validation";
pub const TEST: &str = "test";

#[derive(Serialize)]
pub struct Split {
    pub rows: usize,
    pub test: Holdout,
    pub validation: Share,
    #[serde(flatten)]
    pub seed: Seed,
    /// Rows that agree in all of these stay on one side.
    pub twins: Named<Column>,
}

impl Task for Split {
    fn profile(&self) -> Profile {
        Profile {
            memory: (16 << 20) + 128 * self.rows as u64,
            disk: 4 * self.rows as u64,
            ..Profile::light("split", 1)
        }
    }

    fn start<'a>(&'a self, context: Context<'a>) -> Result<Work<'a>> {
        let (values, mut first_with) = (self.twins.read(context, self.rows)?, HashMap::new());
        let group = |index| match row(&values, index) {
            [] => index,
            // Adding zero makes −0 the same as 0.
            values => *first_with
                .entry(values.iter().map(|value| (value + 0.0).to_bits()).collect::<Vec<_>>())
                .or_insert(index),
        };
        let groups: Vec<_> = (0..self.rows).map(group).collect();
        let advise = |cause| {
            Error::Failed(format!(
                "{cause}, since rows with the same targets stay together; change `split`"
            ))
        };
        let sides = split(&groups, self.test, self.validation, self.seed.stream("split"))
            .map_err(advise)?;
        let add = |outputs: Outputs, (name, rows): (&str, Vec<usize>)| {
            outputs.numbers(name, &rows.into_iter().map(|index| index as u32).collect::<Vec<_>>())
        };
        [(TRAIN, sides.train), (VALIDATION, sides.validation), (TEST, sides.test)]
            .into_iter()
            .fold(Outputs::default(), add)
            .done()
    }
}
