//! Picks the few points of a large design that show how even it is.
//!
//! A subset of an even design looks random, so a projection keeps every point in a corner of the square instead.

use ndarray::ArrayView2;

use super::data::{MAX_POINTS, Projection, spread_indices};

/// A grid's points coincide in projection, so this many are looked at to find enough distinct ones.
const CANDIDATES: usize = 30 * MAX_POINTS;

/// The first, middle and last pair of dimensions of a design in the unit cube, given as one row per point.
///
/// A sequence clusters soonest in the last pair. A design of one dimension has no projection.
pub fn projections(design: ArrayView2<f64>) -> Vec<Projection> {
    let project = |first: usize| {
        let mut points =
            Vec::from_iter(design.rows().into_iter().map(|row| (row[first], row[first + 1])));
        let reach = |point: &(f64, f64)| point.0.max(point.1);
        let nearest_first = |a: &(f64, f64), b: &(f64, f64)| {
            reach(a).total_cmp(&reach(b)).then(a.0.total_cmp(&b.0)).then(a.1.total_cmp(&b.1))
        };
        let mut first_left_out = None;
        if points.len() > CANDIDATES {
            first_left_out =
                Some(reach(points.select_nth_unstable_by(CANDIDATES, nearest_first).1));
            points.truncate(CANDIDATES);
        }
        points.sort_unstable_by(nearest_first);
        points.dedup();
        let first_left_out = points.get(MAX_POINTS).map(reach).or(first_left_out);
        points.retain(|point| first_left_out.is_none_or(|side| reach(point) < side));
        let (x, y) = (
            points.iter().map(|point| point.0).collect(),
            points.iter().map(|point| point.1).collect(),
        );
        Projection { dimensions: [first, first + 1], side: first_left_out.unwrap_or(1.0), x, y }
    };
    spread_indices(design.ncols().saturating_sub(1), 3).into_iter().map(project).collect()
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;

    #[test]
    fn a_corner_of_a_grid_is_complete() {
        let digit =
            |(row, dimension): (usize, usize)| (row / [1, 40, 1600][dimension] % 40) as f64 / 40.0;
        let projected = projections(Array2::from_shape_fn((16_000, 3), digit).view());
        assert_eq!(Vec::from_iter(projected.iter().map(|p| p.dimensions)), [[0, 1], [1, 2]]);
        assert_eq!((projected[0].side, projected[0].x.len()), (17.0 / 40.0, 17 * 17));
    }
}
