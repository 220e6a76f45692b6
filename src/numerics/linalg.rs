//! Dense f64 linear algebra whose sums run in one order on every CPU.

use ndarray::{Array2, ArrayView2, Axis};
use rayon::prelude::*;

use super::math::dot;
use super::simd::vectorised;

const TILE_ROWS: usize = 4;
const TILE_COLUMNS: usize = 8;
const ROWS_PER_TASK: usize = 32;

/// The right-hand side of matrix products, laid out once for repeated use.
#[derive(Clone, Debug)]
pub struct Factor {
    /// Strips of `TILE_COLUMNS` columns, one after another, padded with zeros.
    strips: Vec<[f64; TILE_COLUMNS]>,
    shape: (usize, usize),
}

impl Factor {
    /// Lays out `matrix`.
    pub fn new(matrix: ArrayView2<f64>) -> Self {
        let mut strips = Vec::with_capacity(matrix.nrows() * matrix.ncols().div_ceil(TILE_COLUMNS));
        for strip in matrix.axis_chunks_iter(Axis(1), TILE_COLUMNS) {
            let rows = strip.rows().into_iter();
            strips.extend(rows.map(|row| std::array::from_fn(|i| row.get(i).map_or(0.0, |x| *x))));
        }
        Self { strips, shape: matrix.dim() }
    }

    /// `left` times this matrix. Each row of the result depends on that row of `left` alone.
    pub fn after(&self, left: ArrayView2<f64>) -> Array2<f64> {
        let (depth, width) = self.shape;
        assert_eq!(left.ncols(), depth);
        let mut out = Array2::zeros((left.nrows(), width));
        if out.is_empty() || depth == 0 {
            return out;
        }
        let task = |(left, out): (ArrayView2<f64>, &mut [f64])| {
            let left = left.as_standard_layout();
            let left = left.as_slice().expect("standard layout");
            vectorised(
                #[inline(always)]
                || self.fill(left, out),
            );
        };
        let values = out.as_slice_mut().expect("standard layout");
        if left.nrows() <= ROWS_PER_TASK {
            task((left, values));
        } else {
            let parts = left.axis_chunks_iter(Axis(0), ROWS_PER_TASK).into_par_iter();
            parts.zip(values.par_chunks_mut(ROWS_PER_TASK * width)).for_each(task);
        }
        out
    }

    #[inline(always)]
    fn fill(&self, left: &[f64], out: &mut [f64]) {
        let (depth, width) = self.shape;
        for (strip, column) in self.strips.chunks(depth).zip((0..).step_by(TILE_COLUMNS)) {
            let kept = TILE_COLUMNS.min(width - column);
            for (left, out) in left.chunks(TILE_ROWS * depth).zip(out.chunks_mut(TILE_ROWS * width))
            {
                // A short last tile repeats its last row.
                let row = |index: usize| &left[(index * depth).min(left.len() - depth)..][..depth];
                let sums = tile([row(0), row(1), row(2), row(3)], strip);
                for (out, sums) in out.chunks_mut(width).zip(&sums) {
                    out[column..column + kept].copy_from_slice(&sums[..kept]);
                }
            }
        }
    }
}

#[inline(always)]
fn tile(
    rows: [&[f64]; TILE_ROWS],
    strip: &[[f64; TILE_COLUMNS]],
) -> [[f64; TILE_COLUMNS]; TILE_ROWS] {
    let mut sums = [[0.0; TILE_COLUMNS]; TILE_ROWS];
    let [a, b, c, d] = rows;
    for ((((right, a), b), c), d) in strip.iter().zip(a).zip(b).zip(c).zip(d) {
        for (sums, left) in sums.iter_mut().zip([a, b, c, d]) {
            for lane in 0..TILE_COLUMNS {
                sums[lane] += left * right[lane];
            }
        }
    }
    sums
}

/// The matrix product.
pub fn product(left: ArrayView2<f64>, right: ArrayView2<f64>) -> Array2<f64> {
    Factor::new(right).after(left)
}

/// Orthonormal rows that span the given ones: the Q of a QR factorisation, by Gram and Schmidt's
/// method applied twice. A row that depends on the earlier ones, up to rounding, is left out.
pub fn orthonormal_rows(rows: ArrayView2<f64>) -> Array2<f64> {
    let width = rows.ncols();
    let mut basis: Vec<f64> = Vec::new();
    vectorised(
        #[inline(always)]
        || {
            for row in rows.rows() {
                let mut row = row.to_vec();
                let original = dot(&row, &row).sqrt();
                for _ in 0..2 {
                    for earlier in basis.chunks(width.max(1)) {
                        let overlap = dot(&row, earlier);
                        row.iter_mut().zip(earlier).for_each(|(x, unit)| *x -= overlap * unit);
                    }
                }
                let norm = dot(&row, &row).sqrt();
                if norm > 1e-14 * original {
                    basis.extend(row.iter().map(|x| x / norm));
                }
            }
        },
    );
    Array2::from_shape_vec((basis.len() / width.max(1), width), basis).expect("whole rows")
}

/// The singular values, descending, and the right singular vectors as rows, of a matrix with no
/// more rows than columns. The vector of a zero singular value is zero.
///
/// One-sided Jacobi rotations find even the smallest values to high relative accuracy.
pub fn singular_rows(matrix: ArrayView2<f64>) -> (Vec<f64>, Array2<f64>) {
    const MOST_SWEEPS: usize = 40;
    let mut rows: Vec<Vec<f64>> = matrix.rows().into_iter().map(|row| row.to_vec()).collect();
    vectorised(
        #[inline(always)]
        || {
            for _ in 0..MOST_SWEEPS {
                let mut rotated = false;
                for later in 1..rows.len() {
                    let (earlier, later) = rows.split_at_mut(later);
                    for row in earlier {
                        rotated |= make_orthogonal(row, &mut later[0]);
                    }
                }
                if !rotated {
                    break;
                }
            }
        },
    );
    let mut found: Vec<_> = rows.iter().map(|row| (dot(row, row).sqrt(), row)).collect();
    found.sort_by(|a, b| b.0.total_cmp(&a.0));
    let vectors = Array2::from_shape_fn(matrix.dim(), |(index, column)| match found[index] {
        (0.0, _) => 0.0,
        (norm, row) => row[column] / norm,
    });
    (found.iter().map(|(norm, _)| *norm).collect(), vectors)
}

/// Rotates two rows in their plane until they are orthogonal; false if they already were.
#[inline(always)]
fn make_orthogonal(a: &mut [f64], b: &mut [f64]) -> bool {
    let (aa, bb, ab) = (dot(a, a), dot(b, b), dot(a, b));
    if ab.abs() <= 1e-14 * aa.sqrt() * bb.sqrt() {
        return false;
    }
    let cotangent = (bb - aa) / (2.0 * ab);
    let tangent = cotangent.signum() / (cotangent.abs() + libm::hypot(1.0, cotangent));
    let cos = 1.0 / (1.0 + tangent * tangent).sqrt();
    let sin = cos * tangent;
    for (a, b) in a.iter_mut().zip(b) {
        (*a, *b) = (cos * *a - sin * *b, sin * *a + cos * *b);
    }
    true
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;
    use crate::numerics::random::{Stream, fill_normal};

    fn normal(rows: usize, columns: usize) -> Array2<f64> {
        let mut matrix = Array2::zeros((rows, columns));
        fill_normal(
            &mut Stream::new(1, 0, "test").row(columns as u64),
            matrix.as_slice_mut().unwrap(),
        );
        matrix
    }

    #[test]
    fn the_product_has_the_bits_of_the_plain_loop() {
        for (rows, depth, width) in [(1, 1, 1), (7, 33, 9), (70, 5, 16), (3, 0, 2)] {
            let (left, right) = (normal(depth, rows).reversed_axes(), normal(depth, width));
            let plain = Array2::from_shape_fn((rows, width), |(i, j)| {
                (0..depth).fold(0.0, |sum, k| sum + left[[i, k]] * right[[k, j]])
            });
            assert_eq!(product(left.view(), right.view()), plain);
        }
    }

    #[test]
    fn singular_values_are_found_over_eleven_orders_of_magnitude() {
        let values: Vec<_> = (0..12).map(|order| libm::exp10(-f64::from(order))).collect();
        let left = orthonormal_rows(normal(12, 12).view()) * ndarray::aview1(&values);
        let right = orthonormal_rows(normal(12, 50).view());
        let (found, vectors) = singular_rows(product(left.view(), right.view()).view());
        let overlaps = product(vectors.view(), right.t());
        for (index, (found, value)) in found.iter().zip(values).enumerate() {
            assert!((found / value - 1.0).abs() < 1e-4, "{found} {value}");
            assert!((overlaps[[index, index]].abs() - 1.0).abs() < 1e-6);
        }
    }

    #[test]
    fn dependent_rows_are_left_out_of_a_basis() {
        let rows = array![[3.0, 4.0, 0.0], [0.3, 0.4, 0.0], [0.0, 0.0, 0.0], [3.0, 4.0, 1e-9]];
        let basis = orthonormal_rows(rows.view());
        assert!((basis - array![[0.6, 0.8, 0.0], [0.0, 0.0, 1.0]]).iter().all(|x| x.abs() < 1e-6));
    }
}
