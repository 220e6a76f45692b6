//! Keeps whichever of several trainings did best on the validation rows.

use serde::Serialize;

use super::train::{LOSS_FILE, TRAINING, VALIDATION_LOSS};
use crate::engine::{Context, Outputs, Port, Profile, Result, StageId, Task, Work};
use crate::study::model::{DESCRIPTION_FILE, TENSOR_FILE};

/// What is passed on from a training, its loss first.
const OUTPUTS: [&str; 5] = [VALIDATION_LOSS, DESCRIPTION_FILE, TENSOR_FILE, LOSS_FILE, TRAINING];

#[derive(Serialize)]
pub struct Choose {
    candidates: Vec<[Port; 5]>,
}

impl Choose {
    /// Of equals, the earlier is kept.
    pub fn among(trainings: &[StageId]) -> Self {
        Self {
            candidates: trainings
                .iter()
                .map(|stage| OUTPUTS.map(|name| stage.output(name)))
                .collect(),
        }
    }
}

impl Task for Choose {
    fn profile(&self) -> Profile {
        Profile::light("choose", 1)
    }

    fn start<'a>(&'a self, context: Context<'a>) -> Result<Work<'a>> {
        let losses = self
            .candidates
            .iter()
            .map(|ports| Ok(context.json::<Option<f64>>(&ports[0])?.unwrap_or(f64::INFINITY)))
            .collect::<Result<Vec<_>>>()?;
        let (_, best) = losses
            .iter()
            .zip(&self.candidates)
            .min_by(|a, b| a.0.total_cmp(b.0))
            .expect("there are candidates");
        best.iter()
            .try_fold(Outputs::default(), |outputs, port| {
                Ok(outputs.bytes(&port.name, context.bytes(port)?.as_slice()))
            })?
            .done()
    }
}
