//! Joins the network to dfdx's tape as one operation, and builds the loss on its outputs.

use std::sync::{Arc, Mutex};

use dfdx::prelude::{
    Axis, Backward, Cpu, MeanTo, NoneTape, OwnedTape, PutTape, Rank0, Tape, Tensor, TensorFromVec,
};

use super::model::select;
use super::optimizer::Update;
use super::stack::Stack;
use super::{Head, Loss, Rows};
use crate::learn::posterior::{Plane, negative_log_density};
use crate::numerics::matmul::Selection;
use crate::numerics::panels::{PANEL, Panels};

/// Keeps the slope of a row's root-mean-square error finite when that error is zero.
const LEAST_MEAN_SQUARE: f32 = 1e-12;

/// The head of a network, on one dfdx device.
pub struct Objective {
    pub head: Head,
    /// The largest norm of the gradient at the outputs, or zero.
    pub clip: f64,
    pub device: Cpu,
}

impl Objective {
    /// Trains on the first `count` rows in `order`, and returns their loss before the update.
    pub fn step(
        &self,
        shared: &Arc<Mutex<Stack>>,
        rows: &Arc<Rows>,
        order: &[usize],
        count: usize,
        update: Update,
        threaded: bool,
    ) -> f64 {
        let planes = {
            let Stack { network, values, deltas, .. } =
                &mut *shared.lock().expect("no step panics");
            let targets = select(rows.targets.view(), &order[..count]);
            targets.prefetch();
            let examples = select(rows.inputs.view(), order);
            let outputs = network.forward(examples, count, values, Some(deltas), threaded);
            self.planes(outputs, targets)
        };
        let ghosts: Vec<_> = planes.iter().map(Tensor::ghost).collect();
        let (shared, clip) = (shared.clone(), self.clip);
        let (held, chosen) = (rows.clone(), order[..count].to_vec());
        let mut tape = OwnedTape::<f32, Cpu>::default();
        tape.add_backward_op(move |gradients| {
            let mut stack = shared.lock().expect("no step panics");
            let deltas = stack.deltas.last_mut().expect("there is an output layer");
            let mut planes = Vec::new();
            for ghost in &ghosts {
                planes.push(std::mem::take(&mut **gradients.get_or_alloc_mut(ghost)?));
            }
            let mut joined = join(planes, count);
            if clip > 0.0 {
                limit_norm(&mut joined, clip);
            }
            for (row, values) in joined.chunks(deltas.columns()).enumerate() {
                deltas.set_row(row, values);
            }
            stack.backward(select(held.inputs.view(), &chosen), count, update, threaded);
            Ok(())
        });
        let loss = self.loss(planes, rows.targets.ncols(), tape);
        let value = loss.as_vec()[0];
        loss.backward();
        value.into()
    }

    /// The loss of the outputs for the chosen rows.
    pub fn score(&self, outputs: &Panels, targets: Selection) -> f64 {
        let planes = self.planes(outputs, targets);
        self.loss(planes, targets.columns, NoneTape).as_vec()[0].into()
    }

    /// The outputs as tensors, less the target from each that estimates one.
    ///
    /// dfdx is quick only on whole contiguous tensors, so each quantity of a mixture gets its own.
    fn planes(&self, outputs: &Panels, targets: Selection) -> Vec<Plane> {
        let (rows, columns) = (targets.chosen.len(), outputs.columns());

        let Head::Mixture { components } = self.head else {
            let mut errors = Vec::with_capacity(rows * columns);
            for row in 0..rows {
                for (panel, targets) in targets.row(row).chunks(PANEL).enumerate() {
                    let estimates = outputs.panel(panel)[row].0.iter();
                    errors.extend(estimates.zip(targets).map(|(x, target)| x - target));
                }
            }
            return vec![self.device.tensor_from_vec(errors, (rows, columns))];
        };
        let plane = |group: usize| {
            let mut plane = Vec::with_capacity(components * rows);
            for column in group * components..(group + 1) * components {
                let lines = outputs.panel(column / PANEL)[..rows].iter();
                let values = lines.map(|line| line.0[column % PANEL]);
                if group < targets.columns {
                    plane.extend(values.enumerate().map(|(row, x)| x - targets.row(row)[group]));
                } else {
                    plane.extend(values);
                }
            }
            self.device.tensor_from_vec(plane, (components, rows))
        };
        (0..columns / components).map(plane).collect()
    }

    fn loss<T: Tape<f32, Cpu>>(
        &self,
        mut planes: Vec<Plane>,
        targets: usize,
        tape: T,
    ) -> Tensor<Rank0, f32, Cpu, T> {
        let Head::Point(loss) = self.head else {
            return negative_log_density(&planes, targets, tape);
        };
        let squares = planes.remove(0).put_tape(tape).square();
        match loss {
            Loss::MeanSquared => squares.mean(),
            Loss::RowRms => (squares.mean::<(usize,), Axis<1>>() + LEAST_MEAN_SQUARE).sqrt().mean(),
        }
    }
}

/// Undoes the cutting of [`Objective::planes`]: a point head's one plane, or a mixture's many.
fn join(mut planes: Vec<Vec<f32>>, rows: usize) -> Vec<f32> {
    if planes.len() == 1 {
        return planes.remove(0);
    }
    let columns = planes.len() * planes[0].len() / rows;
    let mut values = vec![0.0; rows * columns];
    for (column, source) in planes.iter().flat_map(|plane| plane.chunks(rows)).enumerate() {
        for (row, value) in values.chunks_exact_mut(columns).zip(source) {
            row[column] = *value;
        }
    }
    values
}

fn limit_norm(values: &mut [f32], limit: f64) {
    let wide: Vec<f64> = values.iter().map(|&value| value.into()).collect();
    let norm = crate::numerics::math::dot(&wide, &wide).sqrt();
    if norm > limit {
        let scale = (limit / norm) as f32;
        values.iter_mut().for_each(|value| *value *= scale);
    }
}
