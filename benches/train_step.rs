//! Times the training step on the workloads of `train_peers.py`, and prints a JSON line for each.
//!
//! `cargo bench --bench train_step -- --threads 1 W1/32 W3/1148`

use std::sync::Arc;
use std::time::Instant;

use clap::Parser;
use ndarray::Array2;
use spinflip::learn::network::Activation::{Elu, Relu, Silu, Tanh};
use spinflip::learn::network::{
    Head, Init, Job, Layer, Loss, Monitor, Optimizer, Rows, Schedule, Training, train,
};
use spinflip::numerics::random::{Stream, fill_normal};

#[derive(Parser)]
struct Options {
    /// Cases as WORKLOAD/BATCH. The workloads are W1 to W4, odd, residual, emulator and posterior.
    #[arg(default_values = ["W1/32", "W1/256", "W2/32", "W2/256", "W3/1148", "W4/32", "W4/256"])]
    cases: Vec<String>,
    /// The cores that one training may use.
    #[arg(long, default_value_t = 1)]
    threads: usize,
    /// The epochs timed after the first. The fastest is reported.
    #[arg(long, default_value_t = 5)]
    epochs: usize,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

/// The inputs, hidden layers, targets and head of a workload.
fn workload(name: &str) -> Option<(usize, Vec<Layer>, usize, Head)> {
    let plain = |width, activation| Layer { width, activation, residual: false };
    let block = Layer { width: 128, activation: Silu, residual: true };
    let blocks = vec![plain(128, Silu), block, block];
    let point = Head::Point(Loss::MeanSquared);
    Some(match name {
        "W1" => (1024, vec![plain(64, Relu), plain(27, Tanh), plain(18, Tanh)], 6, point),
        "W2" => (1024, [256, 64, 32, 16].map(|width| plain(width, Elu)).into(), 8, point),
        "W3" => (128, [1024, 512, 216].map(|width| plain(width, Tanh)).into(), 128, point),
        "W4" => (32, vec![plain(128, Elu); 3], 10, point),
        "odd" => (777, vec![plain(100, Relu), plain(37, Tanh)], 7, point),
        "residual" => (32, blocks, 10, point),
        "emulator" => (6, blocks, 40, Head::Point(Loss::RowRms)),
        "posterior" => (20, blocks, 6, Head::Mixture { components: 5 }),
        _ => return None,
    })
}

/// Unit-variance inputs and smooth targets between 0 and 1.
fn examples(rows: usize, inputs: usize, targets: usize) -> Rows {
    let mut generator = Stream::new(0, 0, "examples").row(0);
    let mut normal = |rows, columns| {
        let mut values = Array2::zeros((rows, columns));
        fill_normal(&mut generator, values.as_slice_mut().expect("a new array is contiguous"));
        values
    };
    let (x, teacher) = (normal(rows, inputs), normal(targets, inputs) / (inputs as f64).sqrt());
    let target = |(row, i)| (0.5 + 0.5 * libm::tanh((&x.row(row) * &teacher.row(i)).sum())) as f32;
    Rows { targets: Array2::from_shape_fn((rows, targets), target), inputs: x.mapv(|x| x as f32) }
}

/// Notes the time at the end of each epoch.
struct Clock {
    threads: usize,
    marks: Vec<Instant>,
}

impl Monitor for Clock {
    fn epoch(&mut self, _: usize, _: usize, _: f64, _: Option<f64>) {
        self.marks.push(Instant::now());
    }

    fn stop_requested(&self) -> bool {
        false
    }

    fn checkpoint_due(&self) -> bool {
        false
    }

    fn save_checkpoint(&mut self, _: Vec<u8>) {}

    fn threads(&self) -> usize {
        self.threads
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let options = Options::parse();
    for case in &options.cases {
        let (name, batch) = case.split_once('/').ok_or("a case is WORKLOAD/BATCH")?;
        let (inputs, layers, targets, head) = workload(name).ok_or("no such workload")?;
        let rows = if name == "W3" { 1148 } else { 7000 };
        let batch = batch.parse::<usize>()?.clamp(1, rows);
        let steps = rows / batch;
        let training = Training {
            optimizer: Optimizer::Adam,
            learning_rate: 1e-3,
            schedule: Schedule::Constant,
            warmup: 0.0,
            beta2: 0.999,
            batch,
            epochs: 1 + options.epochs.max(1),
            l2: 1e-5,
            weight_decay: 0.0,
            init: Init::Glorot,
            patience: 0,
            clip: 0.0,
        };
        let job = Job {
            layers: &layers,
            training: &training,
            head,
            source: &Arc::new(examples(steps * batch, inputs, targets)),
            validation: None,
            stream: Stream::new(0, 0, "training"),
            checkpoint: None,
        };
        let mut clock = Clock { threads: options.threads, marks: Vec::new() };
        let (network, history) = train(&job, &mut clock)?;
        let fastest = clock.marks.windows(2).map(|pair| pair[1] - pair[0]).min();
        let micros = 1e6 * fastest.unwrap_or_default().as_secs_f64() / steps as f64;
        // Three products for each matrix of weights, but two for the first.
        let tensors = network.tensors();
        let weights = tensors.iter().filter(|(_, t)| t.ndim() == 2).map(|(_, t)| t.len());
        let operations = 2 * batch * (3 * weights.sum::<usize>() - tensors[0].1.len());
        let report = serde_json::json!({
            "workload": name,
            "batch": batch,
            "threads": options.threads,
            "wall_us_per_step": (10.0 * micros).round() / 10.0,
            "gflops": (1e-3 * operations as f64 / micros).round(),
            "final_loss": history.last().map(|epoch| epoch.loss as f32),
        });
        println!("{report}");
    }
    Ok(())
}
