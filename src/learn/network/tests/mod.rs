//! What the tests of networks share.

mod oracle;
mod training;

use std::cell::Cell;
use std::sync::Arc;

use ndarray::Array2;

use super::*;
use crate::numerics::random::{Stream, fill_normal};

/// A monitor that can stop the training at a given poll, and keeps the last checkpoint.
#[derive(Default)]
pub struct Watcher {
    threads: usize,
    stop_at: Option<usize>,
    polls: Cell<usize>,
    checkpoint: Option<Vec<u8>>,
    epochs: usize,
}

impl Monitor for Watcher {
    fn epoch(&mut self, _: usize, _: usize, _: f64, _: Option<f64>) {
        self.epochs += 1;
    }

    fn stop_requested(&self) -> bool {
        self.stop_at == Some(self.polls.replace(self.polls.get() + 1))
    }

    fn checkpoint_due(&self) -> bool {
        false
    }

    fn save_checkpoint(&mut self, state: Vec<u8>) {
        self.checkpoint = Some(state);
    }

    fn threads(&self) -> usize {
        self.threads
    }
}

pub fn normal(seed: u64, rows: usize, columns: usize) -> Array2<f32> {
    let mut values = Array2::zeros((rows, columns));
    fill_normal(&mut Stream::new(seed, 0, "test").row(0), values.as_slice_mut().unwrap());
    values.mapv(|value| value as f32)
}

/// Targets that depend smoothly on the inputs, with noise.
fn examples(seed: u64, rows: usize, inputs: usize, targets: usize) -> Arc<Rows> {
    let x = normal(seed, rows, inputs);
    let smooth = |(row, i): (usize, usize)| libm::tanhf(x[[row, i % inputs]] - x[[row, 0]] / 2.0);
    let noise = normal(seed + 1000, rows, targets) * 0.3;
    Arc::new(Rows { targets: Array2::from_shape_fn((rows, targets), smooth) + noise, inputs: x })
}

pub fn adam(batch: usize, epochs: usize) -> Training {
    Training {
        optimizer: Optimizer::Adam,
        learning_rate: 3e-3,
        schedule: Schedule::Constant,
        warmup: 0.0,
        beta2: 0.999,
        batch,
        epochs,
        l2: 0.0,
        weight_decay: 0.0,
        init: Init::Glorot,
        patience: 0,
        clip: 0.0,
    }
}

pub fn plain(width: usize, activation: Activation) -> Layer {
    Layer { width, activation, residual: false }
}

fn block(width: usize, activation: Activation) -> Layer {
    Layer { width, activation, residual: true }
}

pub fn job<'a>(layers: &'a [Layer], training: &'a Training, source: &'a dyn Source) -> Job<'a> {
    let (head, stream) = (Head::Point(Loss::MeanSquared), Stream::new(1, 0, "training"));
    Job { layers, training, head, source, validation: None, stream, checkpoint: None }
}

pub fn fit(job: &Job) -> (Network, Vec<Epoch>) {
    train(job, &mut Watcher::default()).unwrap()
}
