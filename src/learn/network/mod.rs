//! Dense networks: one fused operation on dfdx's tape, under a loss that dfdx differentiates.
//!
//! Trained weights have the same bits on every instruction set and with any number of threads.

mod activation;
mod checkpoint;
mod crew;
mod job;
mod loss;
mod model;
mod optimizer;
mod settings;
mod soap;
mod stack;
mod train;

pub use activation::Activation;
pub use job::{Epoch, Job, Monitor, Rows, Source, TrainError};
pub use model::Network;
pub use settings::{Head, Init, Layer, Loss, Optimizer, Schedule, Training};
pub use stack::training_memory;
pub use train::train;

#[cfg(test)]
pub(super) mod tests;
