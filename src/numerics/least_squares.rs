//! Damped linear least squares by QR. Under a foreground the normal equations would lose every digit.

use ndarray::{Array2, ArrayView2, s};

use super::linalg::orthonormal_rows;
use super::math::dot;
use super::simd::vectorised;

/// The problem of making `Σ xᵢ termᵢ` close to a target while `damping · |x|²` stays small.
pub struct Damped {
    /// An orthonormal basis of the terms with their damping appended.
    basis: Array2<f64>,
    /// Each term in that basis: term i has only the first i + 1 components.
    terms: Array2<f64>,
}

/// The dot product of `vector` with the start of each row.
pub fn components(rows: &Array2<f64>, vector: &[f64]) -> Vec<f64> {
    let mut components = Vec::with_capacity(rows.nrows());
    vectorised(
        #[inline(always)]
        || {
            for row in rows.rows() {
                components.push(dot(
                    &row.as_slice().expect("rows are contiguous")[..vector.len()],
                    vector,
                ));
            }
        },
    );
    components
}

impl Damped {
    /// Factorises the terms, one a row. Gives nothing if they are dependent even with the damping.
    pub fn new(terms: ArrayView2<f64>, damping: f64) -> Option<Self> {
        let (count, length) = terms.dim();
        let mut damped = Array2::zeros((count, length + count));
        damped.slice_mut(s![.., ..length]).assign(&terms);
        damped.slice_mut(s![.., length..]).diag_mut().fill(damping.sqrt());
        let basis = orthonormal_rows(damped.view());
        let terms = damped
            .rows()
            .into_iter()
            .flat_map(|term| components(&basis, term.as_slice().expect("rows are contiguous")))
            .collect();
        Some(Self { terms: Array2::from_shape_vec((count, count), terms).ok()?, basis })
    }

    /// The x whose sum of terms has these components.
    fn back_substitute(&self, mut x: Vec<f64>) -> Vec<f64> {
        for term in (0..x.len()).rev() {
            x[term] = (x[term]
                - (term + 1..x.len())
                    .map(|later| self.terms[[later, term]] * x[later])
                    .sum::<f64>())
                / self.terms[[term, term]];
        }
        x
    }

    /// The best x within `bounds`. One that would leave them is held at its bound, the worst first, and the rest adapt.
    pub fn solve_within(&self, target: &[f64], bounds: &[[f64; 2]]) -> Vec<f64> {
        let mut rest = components(&self.basis, target);
        let (mut x, mut free): (_, Vec<_>) =
            (self.back_substitute(rest.clone()), (0..bounds.len()).collect());
        loop {
            let excess = |&term: &usize| (bounds[term][0] - x[term]).max(x[term] - bounds[term][1]);
            let Some(worst) = free
                .iter()
                .copied()
                .filter(|term| excess(term) > 0.0)
                .max_by(|a, b| excess(a).total_cmp(&excess(b)))
            else {
                return x;
            };
            x[worst] = x[worst].clamp(bounds[worst][0], bounds[worst][1]);
            rest.iter_mut()
                .zip(self.terms.row(worst))
                .for_each(|(rest, term)| *rest -= x[worst] * term);
            free.retain(|&term| term != worst);
            if let Some(reduced) = (!free.is_empty())
                .then(|| Self::new(self.terms.select(ndarray::Axis(0), &free).view(), 0.0))
                .flatten()
            {
                free.iter()
                    .zip(reduced.back_substitute(components(&reduced.basis, &rest)))
                    .for_each(|(&term, value)| x[term] = value);
            }
        }
    }

    /// The variance of `Σ weightᵢ xᵢ`, if the target has unit noise and the damping is a prior's precision.
    pub fn variance(&self, weights: &[f64]) -> f64 {
        let mut spread: Vec<f64> = Vec::new();
        for (term, weight) in weights.iter().enumerate() {
            spread.push(
                (weight
                    - spread
                        .iter()
                        .zip(self.terms.row(term))
                        .map(|(earlier, part)| earlier * part)
                        .sum::<f64>())
                    / self.terms[[term, term]],
            );
        }
        dot(&spread, &spread)
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn a_straight_line_has_its_textbook_fit_and_errors() {
        let line = Damped::new(array![[1.0, 1.0, 1.0], [0.0, 1.0, 2.0]].view(), 0.0).unwrap();
        let close = |found: &[f64], expected: [f64; 2]| {
            assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-12), "{found:?}")
        };
        close(&line.solve_within(&[1.0, 3.0, 5.0], &[[-9.0, 9.0]; 2]), [1.0, 2.0]);
        close(&line.solve_within(&[1.0, 3.0, 5.0], &[[-9.0, 9.0], [0.0, 1.0]]), [2.0, 1.0]);
        close(&[line.variance(&[1.0, 0.0]), line.variance(&[0.0, 1.0])], [5.0 / 6.0, 0.5]);
    }
}
