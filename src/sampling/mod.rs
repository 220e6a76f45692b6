//! Designs: where in parameter space to simulate.

mod discrepancy;
mod grid;
mod halton;
mod hammersley;
mod latin_hypercube;
mod random;
mod sobol;
mod split;
#[cfg(test)]
mod tests;

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::discrepancy::{Discrepancy, discrepancy};
pub use self::split::{Holdout, Share, Split, split, split_sizes};
use crate::numerics::random::Stream;

/// The most parameters that a design can vary.
pub const MAX_DIMENSIONS: usize = 64;
/// The most points in a design.
pub const MAX_SAMPLES: usize = 10_000_000;

/// How points are placed in parameter space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// Independent uniform draws.
    Random,
    /// One point in each of `samples` equal slices of every parameter, paired at random.
    LatinHypercube,
    /// Point i of n has i/n as its first coordinate, then those of Halton's sequence.
    Hammersley,
    /// Radical inverses in the prime bases 2, 3, 5, …, starting at the origin.
    Halton,
    /// Sobol's sequence with Joe and Kuo's direction numbers, starting at the origin.
    Sobol,
    /// Every combination of evenly spaced values, both ends included.
    Grid,
}

impl Method {
    /// Whether the points ignore the seed unless they are randomised.
    pub fn is_fixed_sequence(self) -> bool {
        !matches!(self, Self::Random | Self::LatinHypercube)
    }
}

/// Everything that decides a design's points.
#[derive(Clone, Copy, Debug)]
pub struct Design<'a> {
    /// How the points are placed.
    pub method: Method,
    /// The number of points, at most [`MAX_SAMPLES`]; for a grid, the product of `grid_points`.
    pub samples: usize,
    /// Whether a fixed sequence is scrambled.
    pub randomize: bool,
    /// The names of the dimensions, at most [`MAX_DIMENSIONS`].
    pub dimensions: &'a [String],
    /// For a grid, the number of values in each dimension; `None` is drawn at random.
    pub grid_points: &'a [Option<usize>],
    /// The source of all randomness. Each dimension draws under its own name.
    pub stream: Stream,
}

/// The design's points in the unit cube, one column per dimension.
///
/// # Panics
/// If the design is past [`MAX_DIMENSIONS`] or [`MAX_SAMPLES`].
pub fn unit_points(design: &Design) -> Vec<Vec<f64>> {
    let samples = design.samples;
    assert!(design.dimensions.len() <= MAX_DIMENSIONS && samples <= MAX_SAMPLES);
    let column = |(dimension, name): (usize, &String)| {
        let mut generator = design.stream.named(name).row(0);
        let scramble = design.randomize.then(|| design.stream.named(name).row(1));
        match design.method {
            Method::Random => random::column(samples, &mut generator),
            Method::LatinHypercube => latin_hypercube::column(samples, &mut generator),
            Method::Hammersley => hammersley::column(samples, dimension, scramble),
            Method::Halton => halton::column(samples, dimension, scramble),
            Method::Sobol => sobol::column(samples, dimension, scramble),
            Method::Grid => grid::column(samples, design.grid_points, dimension, scramble)
                .unwrap_or_else(|| random::column(samples, &mut generator)),
        }
    };
    design.dimensions.par_iter().enumerate().map(column).collect()
}
