//! Scores of predictions against the truth. Both slices must have the same length.

use smartcore::metrics;

use crate::numerics::math::square;

/// The coefficient of determination, or `None` if the truth is constant.
pub fn r2(truth: &[f64], predicted: &[f64]) -> Option<f64> {
    let varies = truth.iter().any(|value| *value != truth[0]);
    varies.then(|| metrics::r2(&truth.to_vec(), &predicted.to_vec()))
}

/// The root of the mean squared error.
pub fn rmse(truth: &[f64], predicted: &[f64]) -> f64 {
    metrics::mean_squared_error(&truth.to_vec(), &predicted.to_vec()).sqrt()
}

/// The rms of one spectrum's errors, each over its true value; `None` if one of those is zero.
pub fn relative_rmse(truth: &[f64], predicted: &[f64]) -> Option<f64> {
    assert_eq!(truth.len(), predicted.len());
    let squares = truth.iter().zip(predicted).map(|(truth, value)| square((value - truth) / truth));
    (!truth.is_empty() && !truth.contains(&0.0))
        .then(|| (squares.sum::<f64>() / truth.len() as f64).sqrt())
}

/// One spectrum's rms error over its largest absolute value; `None` if it is zero throughout.
pub fn peak_relative_rmse(truth: &[f64], predicted: &[f64]) -> Option<f64> {
    let peak = truth.iter().fold(0.0, |peak, value| value.abs().max(peak));
    (peak > 0.0).then(|| rmse(truth, predicted) / peak)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_equal_the_examples_in_scikit_learns_manual() {
        let (truth, predicted) = ([3.0, -0.5, 2.0, 7.0], [2.5, 0.0, 2.0, 8.0]);
        assert!((r2(&truth, &predicted).unwrap() - 0.948_608_137).abs() < 1e-9);
        assert_eq!(rmse(&truth, &predicted), 0.375f64.sqrt());
    }

    #[test]
    fn relative_scores_divide_by_the_truth() {
        assert_eq!(relative_rmse(&[2.0, -4.0], &[3.0, -2.0]), Some(0.5));
        assert_eq!(peak_relative_rmse(&[0.0, -4.0], &[1.0, -3.0]), Some(0.25));
    }

    #[test]
    fn undefined_scores_are_absent() {
        assert_eq!(r2(&[0.1; 3], &[0.0; 3]), None);
        assert_eq!(relative_rmse(&[1.0, 0.0], &[1.0; 2]), None);
        assert_eq!(peak_relative_rmse(&[0.0; 2], &[1.0; 2]), None);
    }
}
