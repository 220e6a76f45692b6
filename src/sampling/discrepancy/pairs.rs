//! Exact discrepancies, as sums over all pairs of points.

use super::{Discrepancy, mean_product, power, random_centered_squared};
use crate::numerics::math::{dot, square};
use crate::numerics::simd::vectorised;

/// Partners are taken this many at a time, so that their running products stay in the cache.
const TILE: usize = 256;

pub(super) fn exact(columns: &[Vec<f64>], points: usize) -> Discrepancy {
    let ([centered, wrapped, star], closest) = vectorised(
        #[inline(always)]
        || sums_over_pairs(columns, points),
    );
    let count = points.max(1) as f64;
    let mean = |factor: fn(f64) -> f64| mean_product(columns, points, factor);
    let with_diagonal = |pairs: f64, diagonal: f64| (2.0 * pairs / count + diagonal) / count;
    let star_squared = power(1.0 / 3.0, columns) - 2.0 * mean(|x| 0.5 * (1.0 - x * x))
        + with_diagonal(star, mean(|x| 1.0 - x));
    Discrepancy {
        centered_squared: power(13.0 / 12.0, columns)
            - 2.0 * mean(|x| 1.0 + 0.5 * ((x - 0.5).abs() - square(x - 0.5)))
            + with_diagonal(centered, mean(|x| 1.0 + (x - 0.5).abs())),
        wrap_around_squared: with_diagonal(wrapped, power(1.5, columns))
            - power(4.0 / 3.0, columns),
        l2_star: Some(star_squared.max(0.0).sqrt()),
        min_distance: (points > 1).then(|| closest.sqrt()),
        points_used: points,
        relative_error: None,
        random_centered_squared: random_centered_squared(columns, points),
    }
}

/// The three kernels summed over distinct pairs, and the least squared distance.
#[inline(always)]
fn sums_over_pairs(columns: &[Vec<f64>], points: usize) -> ([f64; 3], f64) {
    let (mut totals, mut closest) = ([0.0; 3], [f64::INFINITY; TILE]);
    for point in 0..points {
        let mut sums = [0.0; 3];
        for start in (0..point).step_by(TILE) {
            let length = TILE.min(point - start);
            let (mut products, mut distances) = ([[1.0; TILE]; 3], [0.0; TILE]);
            for column in columns {
                let x = column[point];
                for (i, &y) in column[start..start + length].iter().enumerate() {
                    let gap = (x - y).abs();
                    products[0][i] *= 1.0 + 0.5 * ((x - 0.5).abs() + (y - 0.5).abs() - gap);
                    products[1][i] *= 1.5 - gap * (1.0 - gap);
                    products[2][i] *= 1.0 - if x > y { x } else { y };
                    distances[i] += gap * gap;
                }
            }
            for (sum, products) in sums.iter_mut().zip(&products) {
                *sum += dot(&products[..length], &[1.0; TILE][..length]);
            }
            for (least, &distance) in closest.iter_mut().zip(&distances[..length]) {
                *least = if distance < *least { distance } else { *least };
            }
        }
        totals = std::array::from_fn(|kernel| totals[kernel] + sums[kernel]);
    }
    (totals, closest.into_iter().fold(f64::INFINITY, f64::min))
}
