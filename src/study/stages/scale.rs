//! Fits the scaler of one side of a model, on training rows only.

use std::sync::OnceLock;

use ndarray::Array2;
use serde::Serialize;

use crate::engine::{Context, Error, Outputs, Port, Profile, Result, StageId, Task, Work};
use crate::learn::scaling::{self, Blocks, ScaleError, Scaler, Scaling, Step};
use crate::physics::corruptions::foreground::Foreground;
use crate::study::examples::{Examples, Piece, Reader, pieces};
use crate::study::model::Tensors;
use crate::study::observing::{KeyedAxis, Observing};

const STEPS: &str = "steps";
const TENSORS: &str = "tensors";

#[derive(Serialize)]
pub struct Scale {
    pub scaling: Vec<Scaling>,
    #[serde(flatten)]
    pub examples: Examples,
    pub train: Port,
    /// How many draws of the training rows it sees.
    pub draws: usize,
    /// The axis, if the side is a spectrum.
    pub axis: Option<KeyedAxis>,
    /// A foreground whose terms are projected out first.
    pub marginalise: Option<Foreground>,
    /// How the side is observed, if its noise may be drawn in an instrument's bins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binned: Option<Observing>,
    /// The key of the spec that gives `scaling`, for messages.
    #[serde(skip)]
    pub key: String,
}

/// A scaler's failure, with the key to change.
pub fn advise(error: &ScaleError, key: &str) -> Error {
    let remedy = match error {
        ScaleError::Negative { .. } => "take `log` out of",
        _ => "change",
    };
    Error::Failed(format!("{error}; {remedy} `{key}`"))
}

struct TrainingRows<'a> {
    reader: Reader<'a>,
    pieces: Vec<Piece<'a>>,
    failure: OnceLock<Error>,
}

impl Blocks for TrainingRows<'_> {
    fn count(&self) -> usize {
        self.pieces.len()
    }

    fn block(&self, index: usize) -> Option<Array2<f64>> {
        self.reader
            .read(self.pieces[index], false)
            .map_err(|error| self.failure.set(error))
            .ok()?
            .pop()
    }
}

impl Task for Scale {
    fn profile(&self) -> Profile {
        let width = self.axis.as_ref().map_or(16, |axis| axis.width()) as u64;
        let memory = (32 << 20)
            + 8 * width * 3 * (self.examples.rows * self.draws).min(6000) as u64
            + 128 * self.examples.rows as u64;
        Profile {
            memory,
            disk: 400 * width,
            seconds: (self.examples.rows as u64 * width) as f64 * 1e-8,
            ..Profile::light("scale", 3)
        }
    }

    fn spec_key(&self, setting: &str) -> Option<String> {
        let own = setting.strip_prefix("scaling").map(|step| format!("{}{step}", self.key));
        own.or_else(|| self.examples.spec_key(setting))
    }

    fn start<'a>(&'a self, context: Context<'a>) -> Result<Work<'a>> {
        let train = context.numbers(&self.train)?;
        let rows = TrainingRows {
            reader: self.examples.open(context)?,
            pieces: pieces(&train, 0..self.draws),
            failure: OnceLock::new(),
        };
        let coordinates = self.axis.as_ref().map(|axis| axis.values.as_slice());
        let terms = self
            .marginalise
            .as_ref()
            .zip(coordinates)
            .and_then(|(foreground, frequencies)| foreground.terms(frequencies));
        let setup = self.binned.as_ref().map(|observing| observing.setup(context)).transpose()?;
        let about = scaling::Context {
            coordinates,
            segments: self.axis.as_ref().map_or(1, |axis| axis.segments()),
            project_out: terms.as_ref().map(|array| array.view()),
            measurements: setup.and_then(|setup| setup.noise?.drawn_bins(&setup.axis)),
        };
        let scaler = Scaler::fit(&self.scaling, &about, &rows).map_err(|error| {
            rows.failure.get().cloned().unwrap_or_else(|| advise(&error, &self.key))
        })?;
        Outputs::default()
            .json(STEPS, &scaler.describe())
            .bytes(TENSORS, Tensors::write(&scaler.tensors(), &[]))
            .done()
    }
}

/// A fitted scaler, as a stage's input.
#[derive(Clone, Serialize)]
pub struct ScalerPorts([Port; 2]);

impl ScalerPorts {
    pub fn of(stage: StageId) -> Self {
        Self([STEPS, TENSORS].map(|name| stage.output(name)))
    }

    pub fn load(&self, context: Context) -> Result<Scaler> {
        let (steps, bytes): (Vec<Step>, _) =
            (context.json(&self.0[0])?, context.bytes(&self.0[1])?);
        Tensors::read(&bytes).and_then(|tensors| tensors.scaler("", &steps)).map_err(Error::Failed)
    }
}
