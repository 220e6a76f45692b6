//! Gradients and optimiser steps, against the same network built from stock dfdx operations.
#![allow(clippy::disallowed_methods, reason = "the oracle must not share our arithmetic")]

use dfdx::prelude::{
    AdamConfig, Axis, Backward, BroadcastTo, ChooseFrom, Cpu, HasShape, MeanTo, OwnedTape, PutTape,
    Rank0, ReshapeTo, SgdConfig, SplitTape, Storage, SumTo, Tensor, TensorFromVec, TryGt,
    TryMatMul, WeightDecay, WithEmptyTape, mse_loss,
};

use super::Activation::*;
use super::*;

type Tape = OwnedTape<f64, Cpu>;
type Matrix<T = dfdx::prelude::NoneTape> = Tensor<(usize, usize), f64, Cpu, T>;

fn matrix<'a>(values: impl IntoIterator<Item = &'a f32>, columns: usize) -> Matrix {
    let values: Vec<f64> = values.into_iter().map(|&value| value.into()).collect();
    let shape = (values.len() / columns, columns);
    Cpu::default().tensor_from_vec(values, shape)
}

fn parameters(network: &Network) -> Vec<Matrix> {
    network.tensors().iter().map(|(_, t)| matrix(t, t.shape()[t.ndim() - 1])).collect()
}

fn activate(x: Matrix<Tape>, activation: Activation) -> Matrix<Tape> {
    match activation {
        Relu => x.relu(),
        Elu => x.gt(0.0).choose(x.with_empty_tape(), x.exp() - 1.0),
        Tanh => x.tanh(),
        Sigmoid => x.sigmoid(),
        Silu => x.with_empty_tape().sigmoid() * x,
        Linear => x,
    }
}

fn loss(job: &Job, parameters: &[Matrix], rows: &Rows) -> Tensor<Rank0, f64, Cpu, Tape> {
    let mut pairs = parameters.chunks(2);
    let mut dense = |x: Matrix<Tape>| {
        let pair = pairs.next().unwrap();
        let sums = x.matmul(pair[0].clone());
        let bias = pair[1].clone().put_tape(Tape::default()).reshape_like(&(sums.shape().1,));
        bias.broadcast_like::<_, Axis<0>>(sums.shape()) + sums
    };
    let mut x = matrix(&rows.inputs, rows.inputs.ncols()).put_tape(Tape::default());
    for layer in job.layers {
        let (input, tape) = x.split_tape();
        x = activate(dense(input.clone().put_tape(tape)), layer.activation);
        if layer.residual {
            x = dense(x) + input;
        }
    }
    let (outputs, targets) = (dense(x), matrix(&rows.targets, rows.targets.ncols()));
    match job.head {
        Head::Point(Loss::RowRms) => ((outputs - targets).square().sum::<(usize,), Axis<1>>()
            / rows.targets.ncols() as f64)
            .sqrt()
            .mean(),
        _ => mse_loss(outputs, targets),
    }
}

/// Trains on whole batches with dfdx's optimisers. Adagrad, which it lacks, follows Keras's formula.
fn train_stock(job: &Job, mut parameters: Vec<Matrix>) -> (Vec<Matrix>, Vec<f64>) {
    let (rows, training) = (job.source.part(0).unwrap(), job.training);
    let zeros = |p: &Matrix| Storage::<f64>::try_alloc_len(p.device(), p.as_vec().len()).unwrap();
    let mut moments: Vec<_> = parameters.iter().map(|p| (zeros(p), zeros(p))).collect();
    let (lr, mut losses) = (training.learning_rate, Vec::new());
    for step in 1..=training.epochs as i32 {
        let mut total = loss(job, &parameters, &rows);
        losses.push(total.as_vec()[0]);
        for weights in parameters.iter().step_by(2) {
            total = total + weights.clone().put_tape(Tape::default()).square().sum() * training.l2;
        }
        let mut gradients = total.backward();
        for (index, (p, (first, second))) in parameters.iter_mut().zip(&mut moments).enumerate() {
            let gradient = gradients.get_or_alloc_mut(p).unwrap();
            let decay = if index % 2 == 0 { training.weight_decay } else { 0.0 };
            let weight_decay = Some(WeightDecay::Decoupled(decay));
            // Keras adds ε before the bias correction, and dfdx after.
            let eps = 1e-7 / (1.0 - training.beta2.powi(step)).sqrt();
            if training.optimizer == Optimizer::Adagrad {
                for (gradient, sum) in gradient.iter_mut().zip(second.iter_mut()) {
                    *sum += *gradient * *gradient;
                    *gradient /= (0.1 + *sum + 1e-7).sqrt();
                }
            }
            let adam = AdamConfig { lr, betas: [0.9, training.beta2], eps, weight_decay };
            match training.optimizer {
                Optimizer::Adam => adam.try_update(step, p, first, second, gradient),
                _ => SgdConfig { lr, momentum: None, weight_decay }.try_update(p, first, gradient),
            }
            .unwrap();
        }
    }
    (parameters, losses)
}

/// Checks that each tensor's change agrees with dfdx's, to a small share of that change.
fn assert_agrees(job: &Job) {
    let start = parameters(&fit(&Job { training: &adam(1, 0), ..*job }).0);
    let (network, history) = fit(job);
    let (expected, losses) = train_stock(job, start.clone());
    for (epoch, loss) in history.iter().zip(losses) {
        assert!((epoch.loss / loss - 1.0).abs() < 1e-4, "loss {} against {loss}", epoch.loss);
    }
    let distance = |a: &Matrix, b: &Matrix| {
        (a.clone() - b.clone()).square().sum::<Rank0, _>().sqrt().as_vec()[0]
    };
    for (index, ours) in parameters(&network).iter().enumerate() {
        let error = distance(ours, &expected[index]) / distance(&start[index], &expected[index]);
        assert!(
            error < 1e-4,
            "tensor {index} is off by {error}: {:?} {:?}",
            job.layers,
            job.training
        );
    }
}

const ACTIVATIONS: [Activation; 6] = [Relu, Elu, Tanh, Sigmoid, Silu, Linear];

#[test]
fn gradients_agree_for_every_activation_and_loss() {
    // One plain step at a rate of 1 changes each weight by its gradient.
    let training = Training { optimizer: Optimizer::Sgd, learning_rate: 1.0, ..adam(71, 1) };
    let rows = examples(1, 71, 67, 3);
    for activation in ACTIVATIONS {
        let layers = [
            block(9, activation),
            plain(131, activation),
            block(45, activation),
            block(18, activation),
        ];
        for loss in [Loss::MeanSquared, Loss::RowRms] {
            assert_agrees(&Job { head: Head::Point(loss), ..job(&layers, &training, &rows) });
        }
    }
}

#[test]
fn ten_steps_agree_for_every_activation_and_optimizer() {
    let rows = examples(2, 23, 11, 2);
    for activation in ACTIVATIONS {
        let layers = [plain(27, activation), block(7, activation), plain(5, activation)];
        for optimizer in [Optimizer::Adam, Optimizer::Adagrad, Optimizer::Sgd] {
            for (l2, weight_decay, beta2) in [(0.0, 0.0, 0.999), (0.01, 0.0, 0.99), (0.0, 0.2, 0.9)]
            {
                let learning_rate = if optimizer == Optimizer::Adam { 3e-3 } else { 0.05 };
                let training =
                    Training { optimizer, learning_rate, l2, weight_decay, beta2, ..adam(23, 10) };
                assert_agrees(&job(&layers, &training, &rows));
            }
        }
    }
}

#[test]
fn gradients_agree_at_awkward_sizes() {
    for (rows, inputs, width, targets) in
        [(1, 1, 1, 1), (50, 777, 65, 7), (129, 64, 128, 70), (5, 3, 33, 17)]
    {
        let training = Training { optimizer: Optimizer::Sgd, learning_rate: 1.0, ..adam(200, 1) };
        let rows = examples(3, rows, inputs, targets);
        assert_agrees(&job(&[plain(width, Tanh)], &training, &rows));
        assert_agrees(&job(&[], &training, &rows));
    }
}
