//! Ridge regression: `(x - centre) @ coefficients + offset`.

use ndarray::{Array1, Array2, ArrayView2, Axis};
use smartcore::linalg::basic::arrays::Array;
use smartcore::linalg::basic::matrix::DenseMatrix;
use smartcore::linalg::traits::cholesky::CholeskyDecomposable;

use super::{Predictor, Source, Tensors, dense, fetch, narrow, require, widen};
use crate::numerics::linalg::product;

pub(super) const ROWS_AT_A_TIME: usize = 256;
const MAX_INPUTS: usize = 4096;

pub(super) fn check_size(inputs: usize) -> Result<(), String> {
    match inputs {
        ..=MAX_INPUTS => Ok(()),
        _ => Err(format!(
            "the cost of ridge grows as the cube of its {inputs} inputs, and the limit is {MAX_INPUTS}; \
             `whiten` them first"
        )),
    }
}

/// Solves the normal equations once for all outputs; smartcore's own ridge forms them for each.
pub(super) fn fit(
    inputs: ArrayView2<f32>,
    targets: ArrayView2<f32>,
    penalty: f64,
) -> Result<Tensors, String> {
    let mean = |rows: ArrayView2<f32>| {
        rows.fold_axis(Axis(0), 0.0, |sum, x| sum + f64::from(*x)) / rows.nrows() as f64
    };
    let (centre, offset) = (mean(inputs), mean(targets));
    let mut normal = Array2::<f64>::eye(centre.len()) * penalty;
    let mut right = Array2::<f64>::zeros((centre.len(), offset.len()));
    let blocks = inputs.axis_chunks_iter(Axis(0), ROWS_AT_A_TIME);
    for (x, y) in blocks.zip(targets.axis_chunks_iter(Axis(0), ROWS_AT_A_TIME)) {
        let (x, y) = (widen(x) - &centre, widen(y) - &offset);
        normal += &product(x.t(), x.view());
        right += &product(x.t(), y.view());
    }
    // Cholesky's method walks along rows.
    let size = centre.len();
    let normal = DenseMatrix::new(size, size, normal.into_raw_vec_and_offset().0, false)
        .expect("the values fill the shape");
    let solved = normal.cholesky_solve_mut(dense(right.view())).map_err(|_| {
        format!("the inputs are too nearly dependent for a `penalty` of {penalty:e}; raise it")
    })?;
    let coefficients = Array2::from_shape_fn(right.dim(), |place| *solved.get(place));
    Ok(Linear { centre, coefficients, offset }.tensors())
}

#[derive(Debug)]
pub(super) struct Linear {
    centre: Array1<f64>,
    coefficients: Array2<f64>,
    offset: Array1<f64>,
}

impl Linear {
    pub fn load(source: Source) -> Result<Self, String> {
        let model = Self {
            centre: fetch(source, "centre")?.mapv(f64::from),
            coefficients: fetch(source, "coefficients")?.mapv(f64::from),
            offset: fetch(source, "offset")?.mapv(f64::from),
        };
        require(model.coefficients.dim() == model.widths(), "its arrays do not fit together")?;
        Ok(model)
    }
}

impl Predictor for Linear {
    fn widths(&self) -> (usize, usize) {
        (self.centre.len(), self.offset.len())
    }

    fn predict(&self, inputs: ArrayView2<f64>) -> Array2<f64> {
        product((&inputs - &self.centre).view(), self.coefficients.view()) + &self.offset
    }

    fn tensors(&self) -> Tensors {
        vec![
            ("centre", narrow(&self.centre)),
            ("coefficients", narrow(&self.coefficients)),
            ("offset", narrow(&self.offset)),
        ]
    }
}
