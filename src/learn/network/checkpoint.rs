//! The state of a training as bytes: a checksum, a line of JSON, then every number.

use serde::{Deserialize, Serialize};

use super::model::Network;
use super::soap::Soap;
use super::stack::Stack;
use super::{Epoch, Job};
use crate::numerics::panels::Panels;

/// How far a training has come.
#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    /// The epochs that have ended.
    pub history: Vec<Epoch>,
    /// The parts of this epoch that are done.
    pub parts: usize,
    /// The rows of this part that are done.
    pub rows: usize,
    /// The steps of all epochs that are done.
    pub steps: u64,
    /// The sum of this epoch's losses, row by row.
    pub loss_sum: f64,
    /// The loss of the very first batch.
    pub first_loss: f64,
    /// The index of the epoch whose weights would be kept.
    pub best_epoch: usize,
}

/// A checksum that also covers the settings, so that another job's state fails it.
fn checksum(job: &Job, network: &Network, state: &[u8]) -> blake3::Hash {
    let shapes: Vec<_> = network.dense.iter().map(|dense| dense.shape).collect();
    let rows = (job.source.parts(), job.source.rows_per_part(), job.validation.is_some());
    let settings = (env!("CARGO_PKG_VERSION"), shapes, job.training, job.head, job.stream, rows);
    blake3::Hasher::new().update(format!("{settings:?}").as_bytes()).update(state).finalize()
}

/// Every number of the state, always in the same order.
fn numbers<'a>(stack: &'a mut Stack, best: Option<&'a mut Network>) -> Vec<&'a mut [u8]> {
    let best = best.into_iter().flat_map(|network| &mut network.dense);
    (stack.network.dense.iter_mut().chain(stack.moments.as_flattened_mut()).chain(best))
        .flat_map(|dense| [&mut dense.weights, &mut dense.bias])
        .chain(stack.soap.iter_mut().flat_map(Soap::state))
        .flat_map(Panels::lines_mut)
        .map(|line| bytemuck::cast_slice_mut(&mut line.0))
        .collect()
}

pub fn save(
    job: &Job,
    progress: &Progress,
    stack: &mut Stack,
    best: Option<&mut Network>,
) -> Vec<u8> {
    let mut bytes = vec![0; blake3::OUT_LEN];
    serde_json::to_writer(&mut bytes, progress).expect("plain numbers serialise");
    bytes.push(b'\n');
    let numbers = numbers(stack, best);
    bytes.reserve_exact(numbers.iter().map(|line| line.len()).sum());
    numbers.into_iter().for_each(|line| bytes.extend_from_slice(line));
    let (sum, state) = bytes.split_at_mut(blake3::OUT_LEN);
    sum.copy_from_slice(checksum(job, &stack.network, state).as_bytes());
    bytes
}

/// Loads the job's checkpoint. If there is none or it is unusable, nothing is changed.
pub fn restore(job: &Job, stack: &mut Stack, best: Option<&mut Network>) -> Option<Progress> {
    let (sum, state) = job.checkpoint?.split_first_chunk::<{ blake3::OUT_LEN }>()?;
    if checksum(job, &stack.network, state) != *sum {
        return None;
    }
    let (json, saved) = state.split_at(state.iter().position(|&byte| byte == b'\n')? + 1);
    let progress = serde_json::from_slice(json).ok()?;
    let lines = numbers(stack, best);
    let length = lines.first()?.len();
    if saved.len() != lines.len() * length {
        return None;
    }
    lines
        .into_iter()
        .zip(saved.chunks(length))
        .for_each(|(line, saved)| line.copy_from_slice(saved));
    Some(progress)
}
