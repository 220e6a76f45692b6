//! Trains one model.

mod source;
mod watch;

use serde::Serialize;

use self::source::Scaled;
pub use self::source::held_bytes;
use self::watch::Watch;
use super::scale::ScalerPorts;
use crate::engine::{Context, Error, Outputs, Port, Profile, Result, Task, Work};
use crate::files::CsvWriter;
use crate::learn::network::{self, Epoch, Head, Job, Optimizer, Rows, TrainError};
use crate::learn::posterior;
use crate::report::data;
use crate::spec::sections::Kind;
use crate::spec::{plain_text, without_nulls};
use crate::study::examples::Examples;
use crate::study::model::{
    self, DESCRIPTION_FILE, Description, Learner, Model, TENSOR_FILE, Weights,
};
use crate::study::observing::KeyedAxis;
use crate::study::values::Seed;

pub const LOSS_FILE: &str = "loss.csv";
/// The loss curves and the recipe, for the report.
pub const TRAINING: &str = "training";
/// The validation loss of the weights that were kept, if there is one.
pub const VALIDATION_LOSS: &str = "validation loss";
/// Validation rows are redrawn until there are about this many, which a posterior's calibration needs.
const VALIDATION_ROWS: usize = 8000;

#[derive(Serialize)]
pub struct Train {
    pub kind: Kind,
    #[serde(flatten)]
    pub learner: Learner,
    /// The inputs and the targets.
    #[serde(flatten)]
    pub examples: Examples,
    pub train: Port,
    pub validation: Port,
    /// Whether observing the validation rows again gives other inputs.
    pub redraws_validation: bool,
    pub input_scaler: ScalerPorts,
    pub target_scaler: Option<ScalerPorts>,
    pub axis: KeyedAxis,
    #[serde(flatten)]
    pub seed: Seed,
    /// The expected number of training rows and the widths of scaled inputs and targets, for the profile.
    #[serde(skip)]
    pub size: [usize; 3],
    /// The model's key in the spec, for messages.
    #[serde(skip)]
    pub key: String,
}

impl Task for Train {
    fn profile(&self) -> Profile {
        let [rows, inputs, targets] = self.size;
        let (draws, own, weights, seconds) = match &self.learner {
            Learner::Network { layers, training, redraws, .. } => {
                let own = network::training_memory(
                    inputs,
                    layers,
                    targets,
                    training.batch.min(rows * (redraws + 1)),
                    training.optimizer,
                );
                let weights =
                    network::training_memory(inputs, layers, targets, 1, Optimizer::Adam) / 4;
                (
                    redraws + 1,
                    own,
                    weights,
                    weights as f64 * (rows * (redraws + 1)) as f64 * training.epochs as f64 * 6e-12,
                )
            }
            Learner::Regressor(regressor) => {
                let own = regressor.memory(rows, inputs, targets);
                (1, own, own / 8, 1e-4 * (rows * targets) as f64)
            }
        };
        let data = held_bytes(self.examples.rows, draws, inputs + targets)
            + 128 * self.examples.rows as u64
            + (8 << 12) * self.axis.width() as u64;
        let memory = own.saturating_add(data + (32 << 20));
        Profile {
            memory,
            disk: weights + 400 * self.axis.width() as u64,
            seconds,
            portable: self.kind.is_network(),
            ..Profile::light("train", 3)
        }
    }

    fn spec_key(&self, setting: &str) -> Option<String> {
        let own = setting.strip_prefix("network.").map(|field| format!("{}.{field}", self.key));
        own.or_else(|| self.examples.spec_key(setting))
    }

    fn start<'a>(&'a self, context: Context<'a>) -> Result<Work<'a>> {
        let (input_scaler, target_scaler) = (
            self.input_scaler.load(context)?,
            self.target_scaler.as_ref().map(|ports| ports.load(context)).transpose()?,
        );
        let (train, validation): (Vec<u32>, Vec<u32>) =
            (context.numbers(&self.train)?, context.numbers(&self.validation)?);
        let scaled = Scaled {
            reader: self.examples.open(context)?,
            inputs: &input_scaler,
            targets: target_scaler.as_ref(),
            variables: self.examples.sides[1].variables(),
            key: &self.key,
        };
        let stream = self.seed.stream("train");
        let (weights, epochs, widening) = match &self.learner {
            Learner::Network { layers, head, training, redraws, .. } => {
                let draws = if self.redraws_validation { VALIDATION_ROWS } else { 1 };
                let validation = (!validation.is_empty())
                    .then(|| scaled.rows(&validation, 0..draws.div_ceil(validation.len()), false))
                    .transpose()?;
                let (source, checkpoint) =
                    (scaled.source(&train, redraws + 1)?, context.checkpoint()?);
                let job = Job {
                    layers,
                    training,
                    head: *head,
                    source: &source,
                    validation: validation.as_ref(),
                    stream,
                    checkpoint: checkpoint.as_deref(),
                };
                let mut watch = Watch::new(context);
                let (network, epochs) = network::train(&job, &mut watch).map_err(|error| match error {
                    TrainError::Diverged { epoch } => Error::Failed(format!(
                        "the loss diverged in epoch {epoch}; lower `{0}.training.learning_rate` from {1}, or scale the data with `{0}.input_scaling`",
                        self.key, training.learning_rate
                    )),
                    TrainError::Stopped => source.failure().or(watch.failure()).or(context.proceed().err()).unwrap_or(Error::Interrupted),
                })?;
                let widening = match (head, &validation) {
                    (Head::Point(_), _) => Vec::new(),
                    (_, Some(Rows { inputs, targets })) => posterior::calibrate(
                        network.predict(inputs.view()).view(),
                        targets.mapv(f64::from).view(),
                    ),
                    (_, None) => vec![1.0; scaled.variables.len()],
                };
                (Weights::Network(network), epochs, widening)
            }
            Learner::Regressor(regressor) => {
                let Rows { inputs, targets } = scaled.rows(&train, 0..1, false)?;
                let fitted = regressor
                    .fit(inputs.view(), targets.view(), stream)
                    .map_err(|cause| Error::Failed(format!("{cause}; change `{}`", self.key)))?;
                (Weights::Regressor(fitted), Vec::new(), Vec::new())
            }
        };
        drop(scaled);
        let description = Description {
            format: model::FORMAT,
            kind: self.kind,
            inputs: self.examples.sides[0].interface(),
            targets: self.examples.sides[1].interface(),
            input_scaler: input_scaler.describe(),
            target_scaler: target_scaler.iter().flat_map(|scaler| scaler.describe()).collect(),
            learner: self.learner.clone(),
            widening,
            axis: (*self.axis).clone(),
        };
        let training = data::Training {
            model: String::new(),
            recipe: recipe(&description, train.len(), epochs.len()),
            train_loss: epochs.iter().map(|epoch| epoch.loss).collect(),
            validation_loss: epochs.iter().filter_map(|epoch| epoch.validation_loss).collect(),
        };
        let kept_loss = match &self.learner {
            Learner::Network { training: settings, .. } if settings.patience > 0 => {
                training.validation_loss.iter().copied().reduce(f64::min)
            }
            _ => training.validation_loss.last().copied(),
        };
        let [json, tensors] = Model { description, input_scaler, target_scaler, weights }.save();
        let files = Outputs::default()
            .bytes(DESCRIPTION_FILE, json)
            .bytes(TENSOR_FILE, tensors)
            .bytes(LOSS_FILE, loss_table(&epochs));
        files.json(TRAINING, &training).json(VALIDATION_LOSS, &kept_loss).done()
    }
}

fn loss_table(epochs: &[Epoch]) -> Vec<u8> {
    let columns = if epochs.iter().any(|epoch| epoch.validation_loss.is_some()) { 3 } else { 2 };
    let mut table = CsvWriter::new(&["epoch", "loss", "validation_loss"][..columns]);
    for (index, epoch) in epochs.iter().enumerate() {
        epoch
            .validation_loss
            .into_iter()
            .fold(table.text((index + 1).to_string()).number(epoch.loss), CsvWriter::number)
            .end_row();
    }
    table.finish()
}

/// One line on what was chosen.
fn recipe(description: &Description, rows: usize, epochs: usize) -> String {
    fn word(value: &impl Serialize) -> String {
        plain_text(&without_nulls(value))
    }
    let step = |step: &crate::learn::scaling::Step| {
        if step.inputs == step.outputs {
            word(&step.operation)
        } else {
            format!("{} to {}", word(&step.operation), step.outputs)
        }
    };
    let inputs = description.input_scaler.iter().map(step).collect::<Vec<_>>().join(", ");
    let learner = match &description.learner {
        Learner::Network { layers, head, training, redraws, emulated } => {
            let layers: Vec<_> = layers
                .chunk_by(|a, b| a == b)
                .map(|alike| {
                    let layer = alike[0];
                    format!(
                        "{}{} {}{}",
                        if alike.len() > 1 {
                            format!("{} × ", alike.len())
                        } else {
                            String::new()
                        },
                        layer.width,
                        word(&layer.activation),
                        if layer.residual { " residual" } else { "" }
                    )
                })
                .collect();
            let head = if let Head::Mixture { components } = head {
                format!(", {components} Gaussians")
            } else {
                String::new()
            };
            let redraws = match (redraws, emulated) {
                (0, _) => String::new(),
                (count, false) => format!(", each redrawn {count} times"),
                (count, true) => format!(" and {count} times as many from an emulator"),
            };
            let (optimizer, rate, batch) =
                (word(&training.optimizer), training.learning_rate, training.batch);
            format!(
                "layers {}{head}; {optimizer} at {rate}, {epochs} epochs of batch {batch} on {rows} rows{redraws}",
                layers.join(", ")
            )
        }
        Learner::Regressor(regressor) => {
            format!("{} {} on {rows} rows", word(&description.kind), word(&regressor.settings()))
        }
    };
    format!("inputs: {inputs}; {learner}")
}
