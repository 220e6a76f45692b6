//! What describes a network and its training.

use std::f64::consts::PI;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Activation;
use crate::learn::posterior;

/// A hidden layer. A linear output layer always follows the last one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Layer {
    /// The number of units.
    #[schemars(range(min = 1, max = 16384))]
    pub width: usize,
    /// The function that each unit applies.
    pub activation: Activation,
    /// Makes this a block `x + activation(x W₁ + b₁) W₂ + b₂`, whose output is as wide as its input.
    #[serde(default)]
    pub residual: bool,
}

/// The rule that turns gradients into steps, with the constants of Keras.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Optimizer {
    /// Adam (Kingma & Ba 2015), with β₁ = 0.9 and ε = 1e-7.
    Adam,
    /// Adagrad (Duchi et al. 2011), with sums of squares that start at 0.1.
    Adagrad,
    /// Plain gradient descent, without momentum.
    Sgd,
    /// SOAP (Vyas et al. 2024): Adam along the principal axes of each layer's gradients. A step costs
    /// more, and far fewer are needed.
    Soap,
}

/// How the learning rate changes after the warm-up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Schedule {
    /// It stays the same.
    Constant,
    /// It falls to zero along half a cosine.
    Cosine,
}

/// How the first weights are drawn. Biases start at zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Init {
    /// Uniform within ±√(6 / (inputs + outputs)).
    Glorot,
    /// Normal, with a standard deviation of 0.05.
    Normal,
    /// As `glorot`, but zero in the output layer and in the second product of each residual block,
    /// so that a network of any depth starts calm.
    ZeroEnds,
}

/// What a point estimate minimises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Loss {
    /// The mean squared error.
    MeanSquared,
    /// The mean over rows of each row's root-mean-square error.
    RowRms,
}

/// What the outputs mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Head {
    /// One estimate of each target.
    Point(Loss),
    /// A [`posterior::Mixture`] over the targets, trained on their negative log density.
    Mixture {
        /// The number of Gaussians.
        components: usize,
    },
}

impl Head {
    /// The number of outputs for so many targets.
    pub fn outputs(self, targets: usize) -> usize {
        match self {
            Self::Point(_) => targets,
            Self::Mixture { components } => posterior::outputs(targets, components),
        }
    }
}

/// Every setting of a training.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Training {
    /// The rule that turns gradients into steps.
    pub optimizer: Optimizer,
    /// The highest learning rate.
    pub learning_rate: f64,
    /// How the learning rate changes after the warm-up.
    pub schedule: Schedule,
    /// The share of all steps over which the learning rate first rises from zero.
    pub warmup: f64,
    /// Adam's decay of its mean squared gradients; below 1.
    pub beta2: f64,
    /// The rows in each step.
    pub batch: usize,
    /// The most passes over the rows.
    pub epochs: usize,
    /// Adds `l2 × Σ w²` to what is minimised. Biases are exempt.
    pub l2: f64,
    /// Shrinks weights by this times the learning rate at each step, as in AdamW. Biases are exempt.
    pub weight_decay: f64,
    /// How the first weights are drawn.
    pub init: Init,
    /// Stops after this many epochs without a lower loss (on the validation rows, if any) and
    /// restores the best weights. Zero never stops early, and keeps the last weights.
    pub patience: usize,
    /// The largest norm of a batch's gradient with respect to the network's outputs, or zero for no
    /// limit. The norm over the weights cannot be used: they are updated as their gradients appear.
    pub clip: f64,
}

impl Training {
    /// The learning rate of a step, counted from zero.
    pub(super) fn rate(&self, step: u64, steps: u64) -> f64 {
        let (step, rising) = (step as f64, (self.warmup * steps as f64).floor());
        let share = match self.schedule {
            _ if step < rising => (step + 1.0) / rising,
            Schedule::Constant => 1.0,
            Schedule::Cosine => {
                0.5 + 0.5 * libm::cos(PI * (step - rising) / (steps as f64 - rising))
            }
        };
        self.learning_rate * share
    }
}
