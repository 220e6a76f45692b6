//! The maps that fitted scalers are made of, and their saved form.

use std::f64::consts::{LN_10, LOG10_E};

use ndarray::{Array2, ArrayD, Ix2};
use serde::{Deserialize, Serialize};

use super::ScaleError;
use super::moments::ROUNDING;
use crate::numerics::linalg::Factor;
use crate::numerics::math::{dot, exp, ln};
use crate::numerics::simd::vectorised;

/// What a fitted step does to a row `x`, in NumPy's notation. Other names are its tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Operation {
    /// `x`
    Identity,
    /// `log10(maximum(x, floor))`
    Log,
    /// `arcsinh(x / softening)`
    Asinh,
    /// `(x - offset) * scale`. A constant channel has scale 0, and turns back into its offset.
    Affine,
    /// `(x - x.min()) / ptp(x)`, or zeros for a flat row.
    MinMaxPerSpectrum,
    /// `(x - x.mean()) / x.std()`, or zeros for a flat row.
    StandardPerSpectrum,
    /// `(x - offset) @ matrix`, turned back by `y @ inverse + offset`.
    Components,
    /// `x - x @ basis.T @ basis`
    ProjectOut,
    /// `(y - fit) * exp(fit)`, with `y = log(maximum(x, floor))` and `fit = y @ basis.T @ basis`.
    RemovePowerLaw,
}

impl Operation {
    fn tensor_names(self) -> &'static [&'static str] {
        match self {
            Self::Identity | Self::MinMaxPerSpectrum | Self::StandardPerSpectrum => &[],
            Self::Log => &["floor"],
            Self::Asinh => &["softening"],
            Self::Affine => &["offset", "scale"],
            Self::Components => &["offset", "matrix", "inverse"],
            Self::ProjectOut => &["basis"],
            Self::RemovePowerLaw => &["floor", "basis"],
        }
    }
}

/// The description of one fitted step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// What it does.
    pub operation: Operation,
    /// The width of the rows that it takes.
    pub inputs: usize,
    /// The width of those that it gives: for components, the number kept.
    pub outputs: usize,
    /// For whitening, the damping that its matrix includes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub damping: Option<f64>,
}

/// A step with its numbers.
#[derive(Clone, Debug)]
pub(super) struct Fitted {
    pub step: Step,
    /// In the order of [`Operation::tensor_names`], and in standard layout.
    tensors: Vec<ArrayD<f64>>,
    /// The products into and out of the components or the basis.
    factors: Vec<Factor>,
}

impl Fitted {
    /// Fetches the step's tensors in order, and checks them.
    pub fn new(
        step: Step,
        mut tensor: impl FnMut(&str) -> Option<ArrayD<f64>>,
    ) -> Result<Self, String> {
        let Step { operation, inputs, outputs, .. } = step;
        if inputs.min(outputs) == 0 || (inputs != outputs && operation != Operation::Components) {
            return Err(format!("it cannot turn {inputs} values into {outputs}"));
        }
        let (mut tensors, mut factors) = (Vec::new(), Vec::new());
        for &name in operation.tensor_names() {
            let array = tensor(name).ok_or_else(|| format!("its `{name}` is missing"))?;
            let expected = match name {
                "matrix" => vec![inputs, outputs],
                "inverse" => vec![outputs, inputs],
                "basis" => vec![array.len() / inputs, inputs],
                _ => vec![inputs],
            };
            if array.shape() != expected {
                return Err(format!(
                    "its `{name}` has shape {:?}, not {expected:?}",
                    array.shape()
                ));
            }
            let is_positive = matches!(name, "floor" | "softening");
            if array.iter().any(|x| !x.is_finite() || (is_positive && *x < f64::MIN_POSITIVE)) {
                return Err(format!("its `{name}` holds an impossible value"));
            }
            if let Ok(matrix) = array.view().into_dimensionality::<Ix2>() {
                factors.extend((name == "basis").then(|| Factor::new(matrix.t())));
                factors.push(Factor::new(matrix));
            }
            tensors.push(array.as_standard_layout().into_owned());
        }
        Ok(Self { step, tensors, factors })
    }

    pub fn tensors(&self) -> impl Iterator<Item = (&'static str, ArrayD<f64>)> {
        self.step.operation.tensor_names().iter().copied().zip(self.tensors.iter().cloned())
    }

    fn vector(&self, index: usize) -> &[f64] {
        self.tensors[index].as_slice().expect("standard layout")
    }

    /// The part of each row that lies in the span of the basis.
    fn projection(&self, rows: &Array2<f64>) -> Array2<f64> {
        self.factors[1].after(self.factors[0].after(rows.view()).view())
    }

    /// Applies the step. `first_row` numbers the rows in errors.
    pub fn forward(
        &self,
        mut rows: Array2<f64>,
        first_row: usize,
    ) -> Result<Array2<f64>, ScaleError> {
        let operation = self.step.operation;
        if matches!(operation, Operation::Log | Operation::RemovePowerLaw) {
            if let Some((row, channel, value)) = find(&rows, |x| x < 0.0) {
                return Err(ScaleError::Negative { row: first_row + row, channel, value });
            }
            let unit = if operation == Operation::Log { LOG10_E } else { 1.0 };
            combine(
                &mut rows,
                self.vector(0),
                #[inline(always)]
                |x, floor| unit * ln(if x > floor { x } else { floor }),
            );
        }
        match operation {
            Operation::Identity | Operation::Log => {}
            Operation::Asinh => combine(
                &mut rows,
                self.vector(0),
                #[inline(always)]
                |x, softening| {
                    // The limit keeps the square finite.
                    let size = (x / softening).abs().min(1e150);
                    ln(size + (size * size + 1.0).sqrt()).copysign(x)
                },
            ),
            Operation::Affine => {
                combine(&mut rows, self.vector(0), |x, offset| x - offset);
                combine(&mut rows, self.vector(1), |x, scale| x * scale);
            }
            Operation::MinMaxPerSpectrum | Operation::StandardPerSpectrum => {
                scale_each_row(&mut rows, operation == Operation::StandardPerSpectrum);
            }
            Operation::Components => {
                combine(&mut rows, self.vector(0), |x, offset| x - offset);
                rows = self.factors[0].after(rows.view());
            }
            Operation::ProjectOut => rows -= &self.projection(&rows),
            Operation::RemovePowerLaw => {
                let fit = self.projection(&rows);
                combine(
                    &mut rows,
                    fit.as_slice().expect("standard layout"),
                    #[inline(always)]
                    |y, fit| (y - fit) * exp(fit),
                );
            }
        }
        Ok(rows)
    }

    /// Undoes the step, if it has an inverse.
    pub fn backward(&self, mut rows: Array2<f64>) -> Array2<f64> {
        match self.step.operation {
            Operation::Log => combine(
                &mut rows,
                self.vector(0),
                #[inline(always)]
                |y, _| exp(y * LN_10),
            ),
            Operation::Asinh => combine(
                &mut rows,
                self.vector(0),
                #[inline(always)]
                |y, softening| 0.5 * softening * (exp(y) - exp(-y)),
            ),
            Operation::Affine => {
                combine(
                    &mut rows,
                    self.vector(1),
                    |y, scale| if scale == 0.0 { 0.0 } else { y / scale },
                );
                combine(&mut rows, self.vector(0), |x, offset| x + offset);
            }
            Operation::Components => {
                rows = self.factors[1].after(rows.view());
                combine(&mut rows, self.vector(0), |x, offset| x + offset);
            }
            _ => {}
        }
        rows
    }
}

/// Replaces each value by a function of it and its partner in `others`, which repeat.
fn combine(rows: &mut Array2<f64>, others: &[f64], function: impl Fn(f64, f64) -> f64) {
    let values = rows.as_slice_mut().expect("standard layout");
    vectorised(
        #[inline(always)]
        move || {
            for row in values.chunks_mut(others.len().max(1)) {
                for (value, other) in row.iter_mut().zip(others) {
                    *value = function(*value, *other);
                }
            }
        },
    );
}

/// The row, channel and value of the first fault.
pub(super) fn find(
    rows: &Array2<f64>,
    faulty: impl Fn(f64) -> bool,
) -> Option<(usize, usize, f64)> {
    let values = rows.as_slice().expect("standard layout");
    // Counting has no early exit, and so vectorises.
    let faults = vectorised(
        #[inline(always)]
        || values.iter().map(|x| usize::from(faulty(*x))).sum::<usize>(),
    );
    let index = (faults > 0).then(|| values.iter().position(|x| faulty(*x)))??;
    Some((index / rows.ncols(), index % rows.ncols(), values[index]))
}

fn scale_each_row(rows: &mut Array2<f64>, standard: bool) {
    let width = rows.ncols();
    let ones = vec![1.0; width];
    let values = rows.as_slice_mut().expect("standard layout");
    vectorised(
        #[inline(always)]
        || {
            for row in values.chunks_mut(width) {
                let (low, high) = extremes(row);
                let offset = if standard { dot(row, &ones) / width as f64 } else { low };
                row.iter_mut().for_each(|x| *x -= offset);
                let spread =
                    if standard { (dot(row, row) / width as f64).sqrt() } else { high - low };
                let varies =
                    high - low > ROUNDING * high.abs().max(low.abs()) && spread.is_normal();
                let scale = if varies { 1.0 / spread } else { 0.0 };
                row.iter_mut().for_each(|x| *x *= scale);
            }
        },
    );
}

#[inline(always)]
fn extremes(row: &[f64]) -> (f64, f64) {
    // Whole numbers in the order of the floats: their extremes vectorise, as those of floats do not.
    let flip = |bits: i64| bits ^ ((bits >> 63) & i64::MAX);
    let (mut low, mut high) = (i64::MAX, i64::MIN);
    for x in row {
        let key = flip(x.to_bits() as i64);
        (low, high) = (low.min(key), high.max(key));
    }
    (f64::from_bits(flip(low) as u64), f64::from_bits(flip(high) as u64))
}
