//! Connects a training to its run: progress, stopping, checkpoints and spare cores.

use std::time::{Duration, Instant};

use crate::engine::{Context, Error};
use crate::learn::network::Monitor;

/// The most training that a kill loses, unless saving is so slow that it would take over 1% of the time.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(5);

pub struct Watch<'a> {
    context: Context<'a>,
    next_checkpoint: Instant,
    failure: Option<Error>,
}

impl<'a> Watch<'a> {
    pub fn new(context: Context<'a>) -> Self {
        Self { context, next_checkpoint: Instant::now() + CHECKPOINT_INTERVAL, failure: None }
    }

    /// Why a checkpoint could not be saved.
    pub fn failure(&self) -> Option<Error> {
        self.failure.clone()
    }
}

impl Monitor for Watch<'_> {
    fn epoch(&mut self, done: usize, of: usize, loss: f64, validation_loss: Option<f64>) {
        let validation =
            validation_loss.map(|loss| format!(", validation {loss:.3e}")).unwrap_or_default();
        self.context.progress(done, of, &format!("epoch {done}/{of}, loss {loss:.3e}{validation}"));
    }

    fn stop_requested(&self) -> bool {
        self.failure.is_some() || self.context.proceed().is_err()
    }

    fn checkpoint_due(&self) -> bool {
        Instant::now() >= self.next_checkpoint
    }

    fn save_checkpoint(&mut self, state: Vec<u8>) {
        let began = Instant::now();
        self.failure = self.failure.take().or(self.context.save_checkpoint(&state).err());
        self.next_checkpoint = Instant::now() + CHECKPOINT_INTERVAL.max(100 * began.elapsed());
    }

    fn threads(&self) -> usize {
        self.context.threads()
    }
}
