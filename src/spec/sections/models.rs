//! The `[models.NAME]` sections.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::learn::network::{Init, Layer, Loss, Optimizer, Schedule};
use crate::learn::regressors::RegressorSettings;
use crate::learn::scaling::Scaling;

/// A map from `inputs` to `targets`. With no keys it is the best recipe known for the spec's kind of data.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Model {
    /// The method.
    #[serde(default)]
    pub kind: Kind,
    /// What it trains on. The default is `"observed"`. A model trained on `"signal"` is still tested on observed spectra.
    pub inputs: Option<Side>,
    /// What it predicts. The default is every sampled parameter; for a posterior, the signal's; for a model whose
    /// inputs are parameters, `"signal"`.
    pub targets: Option<Side>,
    /// Another model, whose prediction this one is given in tests and by `predict`.
    pub after: Option<String>,
    /// How inputs are prepared, in order.
    #[schemars(length(max = 16))]
    pub input_scaling: Option<Vec<Scaling>>,
    /// How targets are prepared, in order. A posterior has its own way.
    #[schemars(length(max = 16))]
    pub target_scaling: Option<Vec<Scaling>>,
    /// A network's hidden layers; a linear output layer follows. Listing them makes `training` default to plain
    /// Keras-like values: Adam at 1e-3, constant, batch 32, 100 epochs, no redraws.
    #[schemars(length(max = 64))]
    pub layers: Option<Vec<Layer>>,
    /// How a network is trained.
    pub training: Option<TrainingSettings>,
    /// The number of Gaussians in a posterior.
    #[schemars(range(min = 1, max = 64))]
    pub components: Option<usize>,
    /// The settings of a model that is no network.
    pub regressor: Option<RegressorSettings>,
}

/// A method of learning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// A dense network that gives one value for each target.
    #[default]
    Network,
    /// A dense network that gives a distribution over parameters, and so error bars.
    Posterior,
    /// Trees on resampled rows.
    RandomForest,
    /// Trees with random splits.
    ExtraTrees,
    /// Gradient-boosted trees.
    BoostedTrees,
    /// The weighted mean of the nearest training rows.
    NearestNeighbours,
    /// Linear regression with a penalty.
    Ridge,
    /// Support-vector regression with a Gaussian kernel.
    SupportVector,
}

impl Kind {
    /// Whether it has `layers` and `training`.
    pub fn is_network(self) -> bool {
        matches!(self, Self::Network | Self::Posterior)
    }
}

/// The inputs or targets of a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Side {
    /// The spectrum after every corruption.
    Observed,
    /// The 21-cm signal alone.
    Signal,
    /// A list of parameters.
    #[serde(untagged)]
    Parameters(#[schemars(length(min = 1, max = 256))] Vec<String>),
}

impl Side {
    /// The parameters, if it is a list of them.
    pub fn parameters(&self) -> Option<&[String]> {
        if let Self::Parameters(names) = self { Some(names) } else { None }
    }
}

/// A setting that may be left to depend on the data.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
pub enum Auto<T> {
    /// Chosen from the training rows. The model's JSON holds the choice.
    Auto,
    /// This value.
    #[serde(untagged)]
    Given(T),
}

impl<T> Auto<T> {
    /// The value, if one was given.
    pub fn given(self) -> Option<T> {
        if let Self::Given(value) = self { Some(value) } else { None }
    }
}

/// How a network is trained. Defaults come from the recipe for the spec's kind of data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TrainingSettings {
    /// The update rule.
    pub optimizer: Option<Optimizer>,
    /// The step size, or its peak under a schedule.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub learning_rate: Option<f64>,
    /// How the step size changes.
    pub schedule: Option<Schedule>,
    /// The share of steps over which the step size rises from zero.
    #[schemars(range(min = 0, max = 0.9))]
    pub warmup: Option<f64>,
    /// The decay of Adam's mean squared gradient.
    #[schemars(range(min = 0, max = 0.999_999))]
    pub beta2: Option<f64>,
    /// The rows in one step: from 1 to 1,000,000.
    pub batch: Option<Auto<usize>>,
    /// The passes over the training rows and all their redraws: from 1 to 1,000,000.
    pub epochs: Option<Auto<usize>>,
    /// Adds this times the sum of squared weights to the loss, as Keras does.
    #[schemars(range(min = 0))]
    pub l2: Option<f64>,
    /// Shrinks weights at each step by this times the step size, as AdamW does.
    #[schemars(range(min = 0))]
    pub weight_decay: Option<f64>,
    /// How weights start.
    pub init: Option<Init>,
    /// Stop after this many epochs without a lower validation loss, and keep the best weights; 0 never stops early.
    pub patience: Option<usize>,
    /// The largest gradient norm; 0 for no limit.
    #[schemars(range(min = 0))]
    pub clip: Option<f64>,
    /// What a `network` minimises.
    pub loss: Option<Loss>,
    /// How many more times each training signal is used, with fresh corruptions: up to 10,000.
    pub redraws: Option<Auto<usize>>,
    /// Whether redraws also take fresh signals from an emulator of the training rows. `"auto"` trains both ways where
    /// signals are sparse and noisy, and keeps the model that does better on validation rows.
    pub emulated: Option<Auto<bool>>,
}
