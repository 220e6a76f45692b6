//! Support-vector regression: `weights @ exp(-gamma |points - x|²) + offset`.

use std::collections::BTreeMap;

use ndarray::{Array0, Array1, Array2, ArrayView1, ArrayView2, arr0};
use rayon::prelude::*;
use serde::Deserialize;
use smartcore::svm::Kernels;
use smartcore::svm::svr::{SVR, SVRParameters};

use super::neighbours::Points;
use super::{Predictor, Source, Tensors, dense, fetch, fields, narrow, require};
use crate::numerics::math::{dot, exp, square};
use crate::numerics::simd::vectorised;

/// smartcore keeps a kernel matrix of rows², and stops after 50,000 steps without saying so.
const MAX_ROWS: usize = 10_000;
/// The most rows² × inputs × outputs, which takes some minutes.
const MAX_WORK: f64 = 1e11;

pub(super) fn check_size(rows: usize, inputs: usize, outputs: usize) -> Result<(), String> {
    let work = square(rows as f64) * inputs as f64 * outputs as f64;
    if rows > MAX_ROWS {
        Err(format!(
            "support-vector compares every pair of its {rows} training rows, and the limit is \
             {MAX_ROWS} rows; use fewer samples or another kind"
        ))
    } else if work > MAX_WORK {
        Err(format!(
            "support-vector's work is rows² × inputs × targets = {rows}² × {inputs} × {outputs}, and \
             the limit is {MAX_WORK:.0e}; use fewer samples, or `whiten` the inputs"
        ))
    } else {
        Ok(())
    }
}

#[derive(Deserialize)]
struct Machine {
    instances: Vec<Vec<f64>>,
    w: Vec<f64>,
    b: f64,
}

/// The mean and the variance.
fn moments(column: ArrayView1<f32>) -> (f64, f64) {
    let (values, count) = (column.iter().map(|x| f64::from(*x)), column.len() as f64);
    let mean = values.clone().sum::<f64>() / count;
    (mean, values.map(|x| square(x - mean)).sum::<f64>() / count)
}

pub(super) fn fit(
    inputs: ArrayView2<f32>,
    targets: ArrayView2<f32>,
    penalty: f64,
    epsilon: f64,
    gamma: f64,
) -> Result<Tensors, String> {
    let variance: f64 = inputs.columns().into_iter().map(|column| moments(column).1).sum();
    // Rounded as it will be saved.
    let gamma = f64::from((if variance > 0.0 { gamma / variance } else { gamma }) as f32);
    let kernel = Kernels::rbf().with_gamma(gamma);
    let parameters =
        SVRParameters::default().with_c(1.0 / penalty).with_eps(epsilon).with_kernel(kernel);
    let x = dense(inputs);
    let fit_output = |output: usize| {
        let (mean, variance) = moments(targets.column(output));
        let spread = variance.sqrt().max(f64::MIN_POSITIVE);
        let y: Vec<f64> =
            targets.column(output).iter().map(|y| (f64::from(*y) - mean) / spread).collect();
        let Machine { instances, w, b } = fields(SVR::fit(&x, &y, &parameters))?;
        Ok(Machine { instances, w: w.iter().map(|w| w * spread).collect(), b: b * spread + mean })
    };
    let machines: Vec<Machine> =
        (0..targets.ncols()).into_par_iter().map(fit_output).collect::<Result<_, String>>()?;

    // The outputs share most of their support vectors. The origin keeps the list from being empty.
    let mut shared = BTreeMap::from([(vec![0; inputs.ncols()], vec![0.0; machines.len()])]);
    for (output, machine) in machines.iter().enumerate() {
        for (point, weight) in machine.instances.iter().zip(&machine.w) {
            let bits = point.iter().map(|x| (*x as f32).to_bits()).collect();
            shared.entry(bits).or_insert_with(|| vec![0.0; machines.len()])[output] += weight;
        }
    }
    let shared = Vec::from_iter(shared);
    let points = Array2::from_shape_fn((shared.len(), inputs.ncols()), |(i, j)| {
        f32::from_bits(shared[i].0[j])
    });
    let weights = Array2::from_shape_fn((machines.len(), shared.len()), |(i, j)| shared[j].1[i]);
    let offset = machines.iter().map(|machine| machine.b).collect();
    Ok(KernelSum { points: Points::new(points)?, weights, offset, gamma }.tensors())
}

#[derive(Debug)]
pub(super) struct KernelSum {
    points: Points,
    weights: Array2<f64>,
    offset: Array1<f64>,
    gamma: f64,
}

impl KernelSum {
    pub fn load(source: Source) -> Result<Self, String> {
        let model = Self {
            points: Points::new(fetch(source, "points")?)?,
            weights: fetch(source, "weights")?.mapv(f64::from),
            offset: fetch(source, "offset")?.mapv(f64::from),
            gamma: fetch(source, "gamma").map(Array0::into_scalar)?.into(),
        };
        let fits = model.weights.dim() == (model.offset.len(), model.points.shape.0);
        require(fits && model.gamma >= 0.0, "its arrays do not fit together")?;
        Ok(model)
    }
}

impl Predictor for KernelSum {
    fn widths(&self) -> (usize, usize) {
        (self.points.shape.1, self.offset.len())
    }

    fn predict(&self, inputs: ArrayView2<f64>) -> Array2<f64> {
        let mut outputs = Array2::zeros((inputs.nrows(), self.offset.len()));
        let (weights, gamma) = (self.weights.as_slice().expect("standard layout"), self.gamma);
        for (row, mut output) in inputs.rows().into_iter().zip(outputs.rows_mut()) {
            let mut kernel = self.points.squared_distances(row);
            vectorised(
                #[inline(always)]
                || {
                    for value in &mut kernel {
                        *value = exp(-gamma * *value);
                    }
                    for (sum, weights) in output.iter_mut().zip(weights.chunks(kernel.len())) {
                        *sum = dot(weights, &kernel);
                    }
                },
            );
        }
        outputs + &self.offset
    }

    fn tensors(&self) -> Tensors {
        vec![
            ("points", self.points.to_array().into_dyn()),
            ("weights", narrow(&self.weights)),
            ("offset", narrow(&self.offset)),
            ("gamma", narrow(&arr0(self.gamma))),
        ]
    }
}
