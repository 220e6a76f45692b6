//! How evenly a design fills the unit cube (Hickernell 1998), in SciPy's conventions.

mod boxes;
mod pairs;

use serde::{Deserialize, Serialize};

/// The most terms (pairs of points times dimensions) that are summed exactly.
const EXACT_TERMS: usize = 40_000_000;

/// A design's discrepancies; smaller is more even.
///
/// The exact sums cost the square of the number of points. Past 2,800 points in ten dimensions
/// the same quantities are estimated, still from every point, by counting the points in random boxes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Discrepancy {
    /// The square of the centred L2 discrepancy.
    pub centered_squared: f64,
    /// The square of the wrap-around L2 discrepancy.
    pub wrap_around_squared: f64,
    /// The L2 star discrepancy. It has no estimate in so many dimensions that most boxes are empty.
    pub l2_star: Option<f64>,
    /// The distance between the two closest points. It has no estimate.
    pub min_distance: Option<f64>,
    /// The number of points behind these figures: all of them.
    pub points_used: usize,
    /// For estimates, the largest of their relative standard errors; `None` for exact figures.
    pub relative_error: Option<f64>,
    /// The mean of `centered_squared` over random designs of this size, for comparison.
    pub random_centered_squared: f64,
}

/// Measures a design given as one column per dimension, with values in [0, 1].
pub fn discrepancy(columns: &[Vec<f64>]) -> Discrepancy {
    let points = columns.first().map_or(0, Vec::len);
    if points.saturating_mul(points).saturating_mul(columns.len()) / 2 <= EXACT_TERMS {
        pairs::exact(columns, points)
    } else {
        boxes::estimate(columns, points)
    }
}

fn power(base: f64, columns: &[Vec<f64>]) -> f64 {
    libm::pow(base, columns.len() as f64)
}

fn random_centered_squared(columns: &[Vec<f64>], points: usize) -> f64 {
    (power(1.25, columns) - power(13.0 / 12.0, columns)) / points.max(1) as f64
}

/// The mean over the points of the product of `factor` over their coordinates.
fn mean_product(columns: &[Vec<f64>], points: usize, factor: impl Fn(f64) -> f64) -> f64 {
    let product =
        |point: usize| columns.iter().map(|column| factor(column[point])).product::<f64>();
    (0..points).map(product).sum::<f64>() / points.max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sampling::Method;
    use crate::sampling::tests::points;

    #[test]
    fn estimates_agree_with_exact_sums() {
        for (method, dimensions) in
            [(Method::Random, 3), (Method::Hammersley, 10), (Method::Sobol, 6), (Method::Sobol, 40)]
        {
            let columns = points(method, 2000, dimensions, false, 1);
            let (exact, estimate) = (pairs::exact(&columns, 2000), boxes::estimate(&columns, 2000));
            let error = estimate.relative_error.unwrap();
            assert_eq!(estimate.l2_star.is_none(), dimensions == 40);
            for ratio in [
                estimate.centered_squared / exact.centered_squared,
                estimate.wrap_around_squared / exact.wrap_around_squared,
                estimate.l2_star.map_or(1.0, |star| star / exact.l2_star.unwrap()),
            ] {
                assert!((ratio - 1.0).abs() < 3.0 * error, "{estimate:?} {exact:?}");
                assert!(error < 0.15, "{estimate:?}");
            }
        }
    }

    #[test]
    fn a_large_even_design_stands_apart_from_a_random_one() {
        let ratio = |method| {
            let figures = discrepancy(&points(method, 200_000, 10, false, 1));
            figures.centered_squared / figures.random_centered_squared
        };
        assert!(ratio(Method::Hammersley) < 0.1);
        assert!((0.6..1.6).contains(&ratio(Method::Random)));
    }
}
