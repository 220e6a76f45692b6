//! What a training is given, whom it reports to, and what it returns.

use std::sync::Arc;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::{Head, Layer, Training};
use crate::numerics::random::Stream;

/// Scaled examples, one in each row.
#[derive(Clone, Debug)]
pub struct Rows {
    /// What the network is shown.
    pub inputs: Array2<f32>,
    /// What it should answer.
    pub targets: Array2<f32>,
}

/// The training rows, in parts that are made on demand and held one at a time.
///
/// An epoch visits every part once, in shuffled order, and shuffles the rows within each.
pub trait Source: Sync {
    /// The number of parts; at least one.
    fn parts(&self) -> usize;
    /// The number of rows in each part; at least one.
    fn rows_per_part(&self) -> usize;
    /// One part, or `None` if it could not be made, which stops the training.
    fn part(&self, index: usize) -> Option<Arc<Rows>>;
}

/// Rows that are all in memory are a source of one part.
impl Source for Arc<Rows> {
    fn parts(&self) -> usize {
        1
    }

    fn rows_per_part(&self) -> usize {
        self.inputs.nrows()
    }

    fn part(&self, _: usize) -> Option<Arc<Rows>> {
        Some(self.clone())
    }
}

/// Follows and steers a training. It is polled between steps, about every 10 ms.
pub trait Monitor {
    /// An epoch has ended.
    fn epoch(&mut self, done: usize, of: usize, loss: f64, validation_loss: Option<f64>);
    /// Whether to save a checkpoint and stop.
    fn stop_requested(&self) -> bool;
    /// Whether to save a checkpoint and go on.
    fn checkpoint_due(&self) -> bool;
    /// Keeps a state for [`Job::checkpoint`].
    fn save_checkpoint(&mut self, state: Vec<u8>);
    /// The cores that the training may use right now. This never changes the result.
    fn threads(&self) -> usize;
}

/// One network to train.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    /// The hidden layers.
    pub layers: &'a [Layer],
    /// The optimiser and its schedule.
    pub training: &'a Training,
    /// What the outputs mean.
    pub head: Head,
    /// The training rows.
    pub source: &'a dyn Source,
    /// Rows that are scored after each epoch, and never trained on.
    pub validation: Option<&'a Rows>,
    /// Decides the first weights and the order of the rows.
    pub stream: Stream,
    /// A state to resume from. One that is damaged or has other settings is ignored.
    pub checkpoint: Option<&'a [u8]>,
}

/// The losses of one epoch, without the L2 penalty.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    /// The mean over the training rows, each as it was when trained on.
    pub loss: f64,
    /// The mean over the validation rows, at the epoch's end.
    pub validation_loss: Option<f64>,
}

/// Why a training gave no network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TrainError {
    /// A loss or weight is not finite, or the loss stayed far above that of the untrained network.
    #[error("the loss diverged in epoch {epoch}")]
    Diverged {
        /// The epoch, counted from one.
        epoch: usize,
    },
    /// The monitor asked for a stop, or the source failed.
    #[error("the training was stopped")]
    Stopped,
}
