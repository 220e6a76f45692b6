//! Applies one model to the rows of one test.

use ndarray::{Array1, Array2, Axis};
use rayon::prelude::*;
use serde::Serialize;

use super::scale::advise;
use super::scores::{self, Answers};
use crate::engine::{Context, Error, Port, Profile, Result, Task, Work};
use crate::study::examples::{Examples, Piece, pieces};
use crate::study::model::ModelPorts;
use crate::study::observing::KeyedAxis;

pub const SCORES: &str = "scores";
pub const DETAILS: &str = "details";
pub const TABLE_FILE: &str = "predictions.csv";
pub const SPECTRA_FILE: &str = "predictions.npy";
pub const MEAN: &str = "mean";

#[derive(Serialize)]
pub struct Evaluate {
    /// What the first model of each chain is given, and the truth.
    #[serde(flatten)]
    pub examples: Examples,
    /// Their predictions are pooled.
    pub folds: Vec<Fold>,
    pub axis: KeyedAxis,
    /// Whether every row is the same point, so that there is no prior to check coverage over.
    pub forecast: bool,
    /// The expected number of test rows, for the profile.
    #[serde(skip)]
    pub size: usize,
    /// The model's key in the spec, for messages.
    #[serde(skip)]
    pub key: String,
}

#[derive(Serialize)]
pub struct Fold {
    /// The model, after those that feed it.
    pub chain: Vec<ModelPorts>,
    /// The rows to test, if not all.
    pub rows: Option<Port>,
    /// For a model that predicts spectra, the mean of its training targets.
    pub baseline: Option<Port>,
}

impl Task for Evaluate {
    fn profile(&self) -> Profile {
        let variables = self.examples.sides[1].variables().len() as u64;
        let per_row = if variables == 0 { 8 * self.axis.width() as u64 } else { 100 * variables };
        let (bytes, reading) = (
            per_row * self.size as u64,
            128 * self.examples.rows as u64 + (8 << 12) * self.axis.width() as u64,
        );
        Profile {
            memory: (32 << 20) + 6 * bytes + reading,
            disk: bytes + 100_000,
            seconds: 1e-5 * self.examples.rows as f64,
            ..Profile::light("evaluate", 2)
        }
    }

    fn spec_key(&self, setting: &str) -> Option<String> {
        self.examples.spec_key(setting)
    }

    fn start<'a>(&'a self, context: Context<'a>) -> Result<Work<'a>> {
        let (reader, mut parts) = (self.examples.open(context)?, Vec::new());
        for fold in &self.folds {
            let chain =
                fold.chain.iter().map(|ports| ports.load(context)).collect::<Result<Vec<_>>>()?;
            let rows = fold.rows.as_ref().map_or_else(
                || Ok((0..self.examples.rows as u32).collect()),
                |port| context.numbers(port),
            )?;
            let baseline: Vec<f64> =
                fold.baseline.as_ref().map_or(Ok(Vec::new()), |port| context.numbers(port))?;
            let answer = |piece: Piece| {
                let [inputs, truth] =
                    reader.read(piece, false)?.try_into().expect("a test has two sides");
                let refused = |error| advise(&error, &format!("{}.input_scaling", self.key));
                let (predicted, posteriors) =
                    chain.iter().try_fold((inputs, Vec::new()), |(inputs, _), model| {
                        model.answer(inputs.view()).map_err(refused)
                    })?;
                if let Some(((row, _), value)) =
                    predicted.indexed_iter().find(|(_, value)| !value.is_finite())
                {
                    let row = piece.rows[row];
                    return Err(Error::Failed(format!(
                        "the prediction for row {row} is {value}, since that row lies far outside the training rows; change the test or `{}`",
                        self.key
                    )));
                }
                Ok(Answers::new(piece.rows, truth, predicted, posteriors, &baseline))
            };
            parts.extend(pieces(&rows, 0..1).into_par_iter().map(answer).collect::<Vec<_>>());
        }
        let answers = Answers::join(parts.into_iter().collect::<Result<_>>()?);
        match self.examples.sides[1].variables() {
            [] => scores::of_spectra(&answers, &self.axis),
            variables => scores::of_parameters(&answers, variables, self.forecast),
        }
        .done()
    }
}

/// The mean spectrum of the training rows, which a model must beat to have learnt anything.
#[derive(Serialize)]
pub struct Baseline {
    #[serde(flatten)]
    pub examples: Examples,
    pub train: Port,
}

impl Task for Baseline {
    fn profile(&self) -> Profile {
        Profile { memory: 128 << 20, ..Profile::light("baseline", 1) }
    }

    fn start<'a>(&'a self, context: Context<'a>) -> Result<Work<'a>> {
        let (reader, train) = (self.examples.open(context)?, context.numbers(&self.train)?);
        let sum = |rows: Array2<f64>| rows.fold_axis(Axis(0), 0.0, |sum, value| sum + value);
        let sums = pieces(&train, 0..1)
            .into_par_iter()
            .map(|piece| Ok(sum(reader.read(piece, false)?.remove(0))))
            .collect::<Result<Vec<Array1<f64>>>>()?;
        let total = sums.into_iter().reduce(|a, b| a + b).expect("there are training rows");
        crate::engine::Outputs::default()
            .numbers(MEAN, &(total / train.len() as f64).to_vec())
            .done()
    }
}
