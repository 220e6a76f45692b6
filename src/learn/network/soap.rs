//! SOAP (Vyas et al. 2024): Adam, along the principal axes of a weight matrix's recent gradients.
//!
//! The weights of a small regression network have strongly correlated gradients. Adam scales each
//! weight alone and so crawls along the valleys between them, which these axes line up with.

use super::crew::share;
use super::optimizer::Update;
use crate::numerics::linalg::orthonormal_rows;
use crate::numerics::matmul::{Left, Product};
use crate::numerics::panels::{Line, Panels, Place};

/// A longer side of a matrix is not turned, since its axes cost the cube of its length.
const LONGEST_TURNED: usize = 512;
/// The steps from one gradient that joins the covariances to the next.
const SAMPLE_INTERVAL: u64 = 4;
/// The steps from one improvement of the axes to the next.
const TURN_INTERVAL: u64 = 40;
/// The share of a covariance that outlasts each improvement.
const MEMORY: f32 = 0.5;
/// This share of the trace is added to each eigenvalue, so that rounding makes none negative.
const SHIFT: f64 = 1e-6;

/// Writes `left × right`, or `leftᵀ × right`.
pub fn multiply(
    left: Left,
    transposed: bool,
    right: (&Panels, usize),
    out: &mut Panels,
    threaded: bool,
) {
    let ((right, terms), rows) = (right, out.rows());
    let work = rows * terms * right.columns();
    share(threaded, work, out.pieces(rows), |(Place { panel, row, width }, out)| {
        let right = &right.panel(panel)[..terms];
        Product { left, transposed, row, right, width, start: &Line::ZERO }.write(out);
    });
}

fn transpose(matrix: &Panels) -> Panels {
    let mut out = Panels::zeros(matrix.columns(), matrix.rows());
    out.pieces(matrix.columns()).for_each(|(place, lines)| matrix.transpose_into(place, lines));
    out
}

fn whole(matrix: &Panels) -> (&Panels, usize) {
    (matrix, matrix.rows())
}

/// Replaces each value of `matrix` by a function of it and its partner in `other`.
fn combine(matrix: &mut Panels, other: &Panels, function: impl Fn(f32, f32) -> f32) {
    crate::numerics::simd::vectorised(
        #[inline(always)]
        || {
            for (line, other) in matrix.lines_mut().iter_mut().zip(other.lines()) {
                line.0.iter_mut().zip(&other.0).for_each(|(x, y)| *x = function(*x, *y));
            }
        },
    );
}

/// The axes along one side of a matrix.
struct Side {
    covariance: Panels,
    /// The axes as rows, and as columns.
    axes: [Panels; 2],
}

impl Side {
    fn new(length: usize) -> Option<Self> {
        (length <= LONGEST_TURNED).then(|| {
            let identity = Panels::from_array(ndarray::Array2::eye(length).view());
            Self { covariance: Panels::zeros(length, length), axes: [identity.clone(), identity] }
        })
    }

    /// Adds the products of the columns of `gradient`.
    fn observe(&mut self, gradient: &Panels, threaded: bool) {
        let mut products = Panels::zeros(gradient.columns(), gradient.columns());
        multiply(Left::Panels(gradient), true, whole(gradient), &mut products, threaded);
        combine(&mut self.covariance, &products, |sum, product| sum + product);
    }

    /// Takes one step of orthogonal iteration towards the covariance's eigenvectors.
    fn improve(&mut self, threaded: bool) {
        let mut images = self.covariance.clone();
        multiply(
            Left::Panels(&self.axes[0]),
            false,
            whole(&self.covariance),
            &mut images,
            threaded,
        );
        let covariance = self.covariance.to_array();
        let trace: f64 = covariance.diag().iter().map(|&value| f64::from(value)).sum();
        let [images, axes] = [&images, &self.axes[0]].map(|rows| rows.to_array().mapv(f64::from));
        let improved = orthonormal_rows((images + axes * (SHIFT * trace)).view());
        // Gradients that are all zero have no axes.
        if improved.is_square() {
            let rows = Panels::from_array(improved.mapv(|value| value as f32).view());
            self.axes = [rows.clone(), transpose(&rows)];
        }
        self.covariance = Panels::from_array((covariance * MEMORY).view());
    }
}

/// The axes of a matrix's inputs and of its outputs.
struct Frame {
    sides: [Option<Side>; 2],
    scratch: Panels,
}

impl Frame {
    /// Expresses a matrix along the axes, or turns it `back`.
    fn turn(&mut self, matrix: &mut Panels, back: bool, threaded: bool) {
        let Self { sides: [inputs, outputs], scratch } = self;
        if let Some(Side { axes, .. }) = inputs {
            multiply(
                Left::Panels(&axes[usize::from(back)]),
                false,
                whole(matrix),
                scratch,
                threaded,
            );
            std::mem::swap(matrix, scratch);
        }
        if let Some(Side { axes, .. }) = outputs {
            multiply(
                Left::Panels(matrix),
                false,
                whole(&axes[usize::from(!back)]),
                scratch,
                threaded,
            );
            std::mem::swap(matrix, scratch);
        }
    }
}

/// What one weight matrix needs beyond Adam's sums.
pub struct Soap {
    /// Where the caller puts the gradient before each step.
    pub gradient: Panels,
    change: Panels,
    frame: Frame,
}

impl Soap {
    pub fn new(inputs: usize, outputs: usize) -> Self {
        let zeros = || Panels::zeros(inputs, outputs);
        let frame = Frame { sides: [inputs, outputs].map(Side::new), scratch: zeros() };
        Self { gradient: zeros(), change: zeros(), frame }
    }

    /// The most bytes that it takes, with its copy in a checkpoint and its work in double precision.
    pub fn memory(inputs: usize, outputs: usize) -> u64 {
        let sides = [inputs, outputs].into_iter().filter(|&length| length <= LONGEST_TURNED);
        let sides: u64 = sides.map(|length| 16 * Panels::bytes(length, length)).sum();
        Panels::bytes(inputs, outputs).saturating_mul(4).saturating_add(sides)
    }

    /// The matrices that outlast a step.
    pub fn state(&mut self) -> impl Iterator<Item = &mut Panels> {
        let sides = self.frame.sides.iter_mut().flatten();
        sides.flat_map(|Side { covariance, axes: [rows, columns] }| [covariance, rows, columns])
    }

    /// Changes the weights. Adam's two sums are kept along the axes.
    pub fn step(&mut self, update: Update, state: [&mut Panels; 3], threaded: bool) {
        let (Self { gradient, change, frame }, [weights, sums, squares]) = (self, state);
        let (step, [penalty, kept]) = (update.index, update.shrinking());
        if penalty > 0.0 {
            combine(gradient, weights, |gradient, weight| gradient + penalty * weight);
        }
        if step.is_multiple_of(SAMPLE_INTERVAL) {
            let [inputs, outputs] = &mut frame.sides;
            inputs.iter_mut().for_each(|side| side.observe(&transpose(gradient), threaded));
            outputs.iter_mut().for_each(|side| side.observe(gradient, threaded));
            // The first axes are far off, and so are improved more often.
            if step < TURN_INTERVAL || step.is_multiple_of(TURN_INTERVAL) {
                frame.turn(sums, true, threaded);
                frame.sides.iter_mut().flatten().for_each(|side| side.improve(threaded));
                frame.turn(sums, false, threaded);
            }
        }
        frame.turn(gradient, false, threaded);
        change.lines_mut().fill(Line::ZERO);
        let (rows, plain) = (gradient.rows(), update.for_biases());
        let states = change.pieces(rows).zip(sums.pieces(rows)).zip(squares.pieces(rows));
        for ((place, gradient), ((change, sums), squares)) in gradient.pieces(rows).zip(states) {
            plain.apply(place.width, gradient, [change.1, sums.1, squares.1]);
        }
        frame.turn(change, true, threaded);
        combine(weights, change, |weight, change| kept * weight + change);
    }
}
