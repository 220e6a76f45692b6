//! Reproducibility, resuming, stopping and saving.

use std::process::Command;
use std::sync::Mutex;

use ndarray::{ArrayD, s};

use super::super::checkpoint::{self, Progress};
use super::super::loss::Objective;
use super::super::optimizer::Update;
use super::super::stack::Stack;
use super::Activation::*;
use super::*;
use crate::numerics::simd::{CAP_VARIABLE, CAPS};

/// Parts that record each request, and may fail from some request on.
struct Parts {
    rows: usize,
    asked: Mutex<Vec<usize>>,
    fails_after: usize,
}

fn parts(rows: usize) -> Parts {
    Parts { rows, asked: Mutex::default(), fails_after: usize::MAX }
}

impl Source for Parts {
    fn parts(&self) -> usize {
        3
    }

    fn rows_per_part(&self) -> usize {
        self.rows
    }

    fn part(&self, index: usize) -> Option<Arc<Rows>> {
        let mut asked = self.asked.lock().unwrap();
        asked.push(index);
        (asked.len() <= self.fails_after).then(|| examples(index as u64, self.rows, 5, 2))
    }
}

#[test]
#[ignore = "run by every_instruction_set_gives_the_same_bits"]
fn print_digest() {
    let layers =
        [plain(70, Relu), block(19, Silu), plain(33, Elu), plain(9, Tanh), plain(40, Sigmoid)];
    let (source, mut digest) = (parts(29), blake3::Hasher::new());
    for (optimizer, head) in [
        (Optimizer::Adam, Head::Mixture { components: 3 }),
        (Optimizer::Adagrad, Head::Point(Loss::RowRms)),
        (Optimizer::Sgd, Head::Point(Loss::MeanSquared)),
        (Optimizer::Soap, Head::Point(Loss::RowRms)),
    ] {
        let training =
            Training { optimizer, l2: 1e-4, weight_decay: 0.1, clip: 0.1, ..adam(17, 3) };
        let (network, history) = fit(&Job { head, ..job(&layers, &training, &source) });
        digest.update(format!("{network:?} {history:?}").as_bytes());
    }
    println!("digest={}", digest.finalize());
}

#[test]
fn every_instruction_set_gives_the_same_bits() {
    let digests = CAPS.map(|cap| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["training::print_digest", "--ignored", "--nocapture"]).env(CAP_VARIABLE, cap);
        let output = String::from_utf8(command.output().unwrap().stdout).unwrap();
        output.split_once("digest=").unwrap().1[..64].to_owned()
    });
    assert!(digests.iter().all(|digest| blake3::Hash::from_hex(digest).is_ok()), "{digests:?}");
    assert!(digests.iter().all(|digest| *digest == digests[0]), "{digests:?}");
}

#[test]
fn any_number_of_threads_gives_the_same_bits() {
    let layers = [plain(300, Elu), block(200, Silu)];
    let (rows, validation) = (examples(1, 400, 130, 3), examples(2, 200, 130, 3));
    for (threads, optimizer) in [(2, Optimizer::Adam), (3, Optimizer::Adam), (2, Optimizer::Soap)] {
        let training = Training { optimizer, ..adam(150, 2) };
        let job = Job { validation: Some(&validation), ..job(&layers, &training, &rows) };
        assert!(train(&job, &mut Watcher { threads, ..Default::default() }).unwrap() == fit(&job));
    }
}

#[test]
fn resuming_at_any_poll_ends_with_the_same_bits() {
    let training = Training { schedule: Schedule::Cosine, warmup: 0.2, patience: 2, ..adam(16, 4) };
    let (layers, source, validation) = ([block(20, Silu)], parts(50), examples(9, 30, 5, 2));
    for (stop_at, optimizer) in
        (0..16).flat_map(|at| [(at, Optimizer::Adam), (at, Optimizer::Soap)])
    {
        let training = Training { optimizer, ..training.clone() };
        let job = Job { validation: Some(&validation), ..job(&layers, &training, &source) };
        let unbroken = fit(&job);
        let mut first = Watcher { stop_at: Some(stop_at), ..Default::default() };
        assert_eq!(train(&job, &mut first).err(), Some(TrainError::Stopped));
        let mut second = Watcher::default();
        let resumed = train(&Job { checkpoint: first.checkpoint.as_deref(), ..job }, &mut second);
        assert!(resumed.unwrap() == unbroken, "stopped at poll {stop_at}");
        assert_eq!(first.epochs + second.epochs, 4);
    }
}

#[test]
fn resuming_within_a_part_ends_with_the_same_bits() {
    let (layers, training, rows) = ([plain(8, Tanh)], adam(16, 2), examples(1, 50, 5, 2));
    let job = job(&layers, &training, &rows);
    // Polls within a part depend on the clock, so take the first step by hand.
    let stack = Stack::new(fit(&Job { training: &adam(16, 0), ..job }).0, 16, Optimizer::Adam);
    let stack = Arc::new(Mutex::new(stack));
    let mut generator = job.stream.named("rows").numbered(0).row(0);
    let order = crate::numerics::random::permutation(&mut generator, 50);
    let objective = Objective { head: job.head, clip: 0.0, device: Default::default() };
    let loss = objective.step(&stack, &rows, &order, 16, Update::new(&training, 0, 8), false);
    let progress = Progress {
        rows: 16,
        steps: 1,
        loss_sum: 16.0 * loss,
        first_loss: loss,
        ..Default::default()
    };
    let state = checkpoint::save(&job, &progress, &mut stack.lock().unwrap(), None);
    let resumed = Job { checkpoint: Some(&state), ..job };
    assert_eq!(checkpoint::restore(&resumed, &mut stack.lock().unwrap(), None).unwrap().rows, 16);
    assert!(fit(&resumed) == fit(&job));
}

#[test]
fn an_unusable_checkpoint_is_ignored() {
    let (layers, training, source) = ([plain(8, Tanh)], adam(16, 3), parts(40));
    let job = job(&layers, &training, &source);
    let state = |job: &Job| {
        let mut watcher = Watcher { stop_at: Some(4), ..Default::default() };
        train(job, &mut watcher).unwrap_err();
        watcher.checkpoint.unwrap()
    };
    let (good, foreign) = (state(&job), state(&Job { training: &adam(8, 3), ..job }));
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    for bad in [&[][..], &good[..good.len() - 1], &flipped, &foreign] {
        let mut watcher = Watcher::default();
        assert!(train(&Job { checkpoint: Some(bad), ..job }, &mut watcher).unwrap() == fit(&job));
        assert_eq!(watcher.epochs, 3);
    }
}

#[test]
fn each_epoch_visits_every_part_and_a_failed_part_stops_it() {
    let (training, source) = (adam(16, 1), parts(20));
    fit(&job(&[], &training, &source));
    let mut asked = source.asked.into_inner().unwrap();
    asked.sort();
    assert_eq!(asked, [0, 1, 2]);
    let failing = Parts { fails_after: 2, ..parts(20) };
    let result = train(&job(&[], &training, &failing), &mut Watcher::default());
    assert_eq!(result.err(), Some(TrainError::Stopped));
}

#[test]
fn soap_gets_much_further_than_adam_in_as_many_steps() {
    let inputs = examples(1, 512, 5, 2).inputs.clone();
    let smooth = |(row, i): (usize, usize)| libm::sinf(inputs[[row, i]] - inputs[[row, 4]] / 2.0);
    let rows = Arc::new(Rows { targets: ndarray::Array2::from_shape_fn((512, 2), smooth), inputs });
    // The second network is too wide for its middle to be turned.
    for (layers, gain) in [(vec![plain(24, Silu); 3], 2.0), (vec![plain(520, Silu)], 1.0)] {
        let [adam, soap] = [Optimizer::Adam, Optimizer::Soap].map(|optimizer| {
            let training = Training {
                optimizer,
                schedule: Schedule::Cosine,
                learning_rate: 0.01,
                ..adam(64, 60)
            };
            fit(&job(&layers, &training, &rows)).1[59].loss
        });
        assert!(gain * soap < adam, "{soap} against {adam}");
    }
}

#[test]
fn the_short_last_batch_counts() {
    let (rows, frozen) = (examples(1, 37, 5, 2), Training { learning_rate: 0.0, ..adam(16, 1) });
    let (_, history) =
        fit(&Job { validation: Some(&rows), ..job(&[plain(8, Elu)], &frozen, &rows) });
    assert!((history[0].loss / history[0].validation_loss.unwrap() - 1.0).abs() < 1e-5);
}

#[test]
fn early_stopping_restores_the_best_weights() {
    let (layers, training) = ([plain(64, Relu); 2], Training { patience: 5, ..adam(8, 500) });
    let (rows, validation) = (examples(1, 40, 5, 2), examples(2, 300, 5, 2));
    let (network, history) =
        fit(&Job { validation: Some(&validation), ..job(&layers, &training, &rows) });
    let losses: Vec<f64> = history.iter().map(|epoch| epoch.validation_loss.unwrap()).collect();
    let best = losses.len() - 6;
    assert!(losses.len() < 500 && losses.iter().all(|&loss| loss >= losses[best]));
    assert!(network == fit(&job(&layers, &adam(8, best + 1), &rows)).0);
    let errors = network.predict(validation.inputs.view()) - &validation.targets;
    assert!((f64::from((&errors * &errors).mean().unwrap()) / losses[best] - 1.0).abs() < 1e-5);
}

#[test]
fn divergence_is_an_error() {
    let (layers, rows) = ([plain(32, Tanh)], examples(1, 64, 5, 2));
    let diverges = |training: &Training, rows: &Arc<Rows>| {
        let result = train(&job(&layers, training, rows), &mut Watcher::default());
        matches!(result, Err(TrainError::Diverged { .. }))
    };
    let overflowing = Training { optimizer: Optimizer::Sgd, learning_rate: 1e6, ..adam(8, 5) };
    assert!(diverges(&overflowing, &rows));
    // Adam's steps are bounded, so this loss is huge but finite.
    assert!(diverges(&Training { learning_rate: 1e3, ..adam(8, 3) }, &rows));
    assert!(!diverges(&Training { learning_rate: 0.1, ..adam(8, 30) }, &rows));
    let mut spoilt = Rows::clone(&rows);
    spoilt.inputs[[7, 3]] = f32::NAN;
    assert!(diverges(&adam(8, 1), &Arc::new(spoilt)));
}

#[test]
fn clipping_limits_the_gradient_at_the_outputs() {
    // With one row and no hidden layer, a plain step moves the biases by that gradient.
    let rows =
        Arc::new(Rows { inputs: Array2::zeros((1, 1)), targets: ndarray::array![[3.0, 4.0]] });
    for (clip, expected) in [(0.0, [3.0, 4.0]), (10.0, [3.0, 4.0]), (2.5, [1.5, 2.0])] {
        let training =
            Training { optimizer: Optimizer::Sgd, learning_rate: 1.0, clip, ..adam(1, 1) };
        assert_eq!(fit(&job(&[], &training, &rows)).0.tensors()[1].1.as_slice().unwrap(), expected);
    }
}

#[test]
fn the_rate_warms_up_and_then_follows_its_schedule() {
    let cosine =
        Training { learning_rate: 2.0, schedule: Schedule::Cosine, warmup: 0.2, ..adam(1, 1) };
    for (step, rate) in [(0, 0.1), (9, 1.0), (20, 2.0), (60, 1.0), (100, 0.0)] {
        assert!((cosine.rate(step, 100) - rate).abs() < 1e-12, "step {step}");
    }
    assert_eq!(Training { schedule: Schedule::Constant, ..cosine }.rate(99, 100), 2.0);
}

#[test]
fn first_weights_have_the_spread_that_keras_gives_them() {
    for (init, deviation) in [(Init::Glorot, 0.1), (Init::Normal, 0.05)] {
        let training = Training { init, ..adam(1, 0) };
        let tensors = fit(&job(&[], &training, &examples(1, 1, 120, 80))).0.tensors();
        assert!((tensors[0].1.std(0.0) / deviation - 1.0).abs() < 0.03);
    }
}

#[test]
fn a_prediction_does_not_depend_on_the_other_rows() {
    let rows = examples(1, 300, 70, 3);
    let (network, _) = fit(&job(&[plain(90, Elu), block(20, Silu)], &adam(64, 1), &rows));
    let all = network.predict(rows.inputs.view());
    for range in [0..0, 0..1, 127..130, 5..299] {
        let some = network.predict(rows.inputs.slice(s![range.clone(), ..]));
        assert_eq!(some, all.slice(s![range, ..]));
    }
    let by_columns = rows.inputs.t().as_standard_layout().into_owned();
    assert_eq!(network.predict(by_columns.t()), all);
    let rows = Arc::new(Rows { inputs: by_columns.reversed_axes(), targets: rows.targets.clone() });
    assert!(fit(&job(&[plain(90, Elu), block(20, Silu)], &adam(64, 1), &rows)).0 == network);
}

#[test]
fn tensors_give_the_network_back_and_are_checked() {
    let layers = [plain(70, Elu), block(9, Silu)];
    let (network, _) = fit(&job(&layers, &adam(8, 1), &examples(1, 20, 5, 2)));
    let tensors = network.tensors();
    let find = |name: &str| tensors.iter().find(|(n, _)| n == name).map(|(_, t)| t.clone());
    assert!(Network::from_tensors(&layers, &find).unwrap() == network);
    assert!(Network::from_tensors(&layers[..1], &find).is_err());
    let tall = |_: &str| Some(ArrayD::zeros(&[2_000_000, 1][..]));
    assert!(Network::from_tensors(&[], &tall).unwrap_err().contains("limit"));
    for (name, tensor) in &tensors {
        let shapes = [&[][..], &[0], &[3, 3], &[5, 70, 1]].map(|shape| Some(ArrayD::zeros(shape)));
        for wrong in shapes.into_iter().chain([None, Some(tensor * f32::NAN)]) {
            let replaced = |n: &str| if n == name { wrong.clone() } else { find(n) };
            assert!(Network::from_tensors(&layers, &replaced).unwrap_err().contains("`layers."));
        }
    }
}
