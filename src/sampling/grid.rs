//! Regular grids, whose last dimension changes fastest.

use crate::numerics::math::linspace;
use crate::numerics::random::{Generator, uniform};

/// One coordinate of every node, or `None` if this dimension is not on the grid.
///
/// A scrambled grid has its values at one random place within equal slices.
pub(super) fn column(
    samples: usize,
    points: &[Option<usize>],
    dimension: usize,
    scramble: Option<Generator>,
) -> Option<Vec<f64>> {
    let count = (*points.get(dimension)?)?;
    let values = match scramble {
        Some(mut generator) => {
            let shift = uniform(&mut generator);
            (0..count).map(|slice| (slice as f64 + shift) / count as f64).collect()
        }
        None if count == 1 => vec![0.5],
        None => linspace(0.0, 1.0, count),
    };
    let repeats: usize = points[dimension + 1..].iter().flatten().product();
    Some((0..samples).map(|node| values[node / repeats % count]).collect())
}
