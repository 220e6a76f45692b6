//! Posteriors against exact answers, and the checks against posteriors known to be wrong.

use std::sync::Arc;

use dfdx::prelude::{Backward, Cpu, NoneTape, OwnedTape, TensorFromVec};
use ndarray::{Array2, Axis, array};

use super::*;
use crate::learn::network::tests::{adam, fit, job, normal, plain};
use crate::learn::network::{Activation, Head, Job, Rows, Schedule, Training};
use crate::numerics::math::{linspace, square};
use crate::numerics::random::Stream;

fn stream() -> Stream {
    Stream::new(5, 0, "posterior")
}

/// Arbitrary mixtures of three Gaussians in three dimensions, and a truth drawn from each.
fn cases(rows: usize) -> (Array2<f32>, Array2<f64>) {
    let mut outputs = normal(1, rows, outputs(3, 3)) * 0.3;
    outputs.slice_mut(ndarray::s![.., 9..18]).mapv_inplace(|log_scale| log_scale + 1.0);
    let mut truths = Array2::zeros((rows, 3));
    for (row, mixture) in mixtures(&outputs, &[1.0; 3]).iter().enumerate() {
        truths.row_mut(row).assign(&mixture.sample(&mut stream().row(row as u64), 1).row(0));
    }
    (outputs, truths)
}

fn mixtures(outputs: &Array2<f32>, widening: &[f64]) -> Vec<Mixture> {
    outputs.outer_iter().map(|row| Mixture::new(&row.to_vec(), widening.len(), widening)).collect()
}

/// The verdicts of the coverage, rank and joint checks.
fn verdicts(posteriors: &[Mixture], truths: &Array2<f64>) -> [bool; 3] {
    let ranks = ranks(posteriors, truths.view());
    [
        coverage(ranks.view(), &[0.68, 0.95]).iter().all(|check| check.passed),
        rank_histograms(ranks.view(), 20).iter().all(|check| check.passed),
        tarp(posteriors, truths.view(), stream().named("tarp")).passed,
    ]
}

#[test]
fn the_normal_quantile_matches_tables_and_is_safe_at_the_ends() {
    for (unit, z) in [(0.5, 0.0), (0.975, 1.959_963_984_540_054), (1e-6, -4.753_424_308_822_899)] {
        assert!((to_normal(unit) - z).abs() < 1e-13, "{unit}");
    }
    for unit in linspace(1e-6, 1.0 - 1e-6, 1001) {
        assert!((to_unit(to_normal(unit)) - unit).abs() < 1e-15);
    }
    assert!((to_normal(0.0) + 5.2).abs() < 0.01 && (to_normal(1.0) - 5.2).abs() < 0.01);
}

#[test]
fn closed_forms_agree_with_samples() {
    let mixture = Mixture::new(&normal(2, 1, outputs(3, 4)).row(0).to_vec(), 3, &[1.0, 0.5, 2.0]);
    let samples = mixture.sample(&mut stream().row(0), 100_000);
    for (dimension, values) in samples.columns().into_iter().enumerate() {
        assert!(
            (values.mapv(to_unit).mean().unwrap() - mixture.unit_mean(dimension)).abs() < 0.005
        );
        for probability in [1e-4, 0.025, 0.5, 0.84] {
            let z = mixture.quantile(dimension, probability);
            assert!((mixture.cdf(dimension, z) - probability).abs() < 1e-10);
            let below = values.mapv(|value| f64::from(value < z)).mean().unwrap();
            assert!((below - probability).abs() < 0.005);
        }
    }
}

fn planes(values: &[f32]) -> Vec<Plane> {
    values.chunks(2).map(|pair| Cpu::default().tensor_from_vec(pair.to_vec(), (2, 1))).collect()
}

#[test]
fn the_loss_is_the_density_of_the_mixture() {
    // Integrating the loss's density over the first dimension must give the second's marginal.
    let row = (normal(3, 1, outputs(2, 2)) * 0.5).row(0).to_vec();
    let density = |first: f64| {
        let mut offsets = row.clone();
        for (mean, target) in offsets.iter_mut().zip([first as f32, first as f32, 0.3, 0.3]) {
            *mean -= target;
        }
        libm::exp(-f64::from(negative_log_density(&planes(&offsets), 2, NoneTape).as_vec()[0]))
    };
    let integral = 0.05 * linspace(-15.0, 15.0, 601).into_iter().map(density).sum::<f64>();
    assert!((integral / Mixture::new(&row, 2, &[1.0; 2]).density(1, 0.3) - 1.0).abs() < 1e-5);
}

#[test]
fn the_gradient_of_the_loss_matches_finite_differences() {
    let row = (normal(4, 1, outputs(3, 2)) * 0.5).row(0).to_vec();
    let leaves = planes(&row);
    let gradients = negative_log_density(&leaves, 3, OwnedTape::default()).backward();
    for (index, slope) in leaves.iter().flat_map(|leaf| gradients.get(leaf).as_vec()).enumerate() {
        let moved = |step: f32| {
            let mut row = row.clone();
            row[index] += step;
            negative_log_density(&planes(&row), 3, NoneTape).as_vec()[0]
        };
        assert!((slope - (moved(0.005) - moved(-0.005)) / 0.01).abs() < 1e-3, "output {index}");
    }
}

#[test]
fn a_wildly_wrong_row_has_a_modest_loss_and_gradient() {
    // Both components are certain, and far from the truth.
    let leaves = planes(&[40.0, -30.0, 100.0, 90.0, 0.0, 0.0]);
    let loss = negative_log_density(&leaves, 1, OwnedTape::default());
    assert!((33.0..2000.0).contains(&loss.as_vec()[0]), "{:?}", loss.as_vec());
    let gradients = loss.backward();
    let log_scales = gradients.get(&leaves[1]).as_vec();
    assert!((1.0..100.0).contains(&log_scales[1]), "{log_scales:?}");
}

#[test]
fn training_recovers_the_exact_posterior_of_a_linear_gaussian_problem() {
    // With a standard normal prior and x = (a + b, b) + noise of 0.5, the precision is
    // [[5, 4], [4, 9]], and the mean is the covariance times 4 (x₀, x₀ + x₁).
    let covariance = array![[9.0, -4.0], [-4.0, 5.0]] / 29.0;
    let simulate = |seed, rows| {
        let targets = normal(seed, rows, 2);
        let mut inputs = normal(seed + 1, rows, 2) * 0.5 + &targets;
        inputs.column_mut(0).scaled_add(1.0, &targets.column(1));
        Arc::new(Rows { inputs, targets })
    };
    let (rows, tests) = (simulate(10, 40_000), simulate(20, 2_000));
    let training =
        Training { schedule: Schedule::Cosine, learning_rate: 0.01, clip: 5.0, ..adam(256, 15) };
    let (layers, head) = ([plain(16, Activation::Silu)], Head::Mixture { components: 2 });
    let (network, _) = fit(&Job { head, ..job(&layers, &training, &rows) });
    let posteriors = mixtures(&network.predict(tests.inputs.view()), &[1.0; 2]);
    let mut squared_errors = 0.0;
    for (posterior, x) in posteriors.iter().zip(tests.inputs.mapv(f64::from).outer_iter()) {
        for i in 0..2 {
            let mean = 4.0 * (covariance[[i, 0]] * x[0] + covariance[[i, 1]] * (x[0] + x[1]));
            for z in [-1.0, 0.0, 2.0] {
                let error =
                    (posterior.quantile(i, to_unit(z)) - mean) / f64::sqrt(covariance[[i, i]]);
                squared_errors += square(error - z);
            }
        }
    }
    let error = (squared_errors / 12_000.0).sqrt();
    assert!(error < 0.05, "quantiles are off by {error} standard deviations");
    let samples = posteriors[0].sample(&mut stream().row(0), 50_000);
    let centred = &samples - &samples.mean_axis(Axis(0)).unwrap();
    let cross = (&centred.column(0) * &centred.column(1)).mean().unwrap();
    assert!((cross / covariance[[0, 1]] - 1.0).abs() < 0.1, "{cross}");
    assert_eq!(verdicts(&posteriors, &tests.targets.mapv(f64::from)), [true; 3]);
}

#[test]
fn checks_accept_the_right_posterior_and_reject_wrong_widths() {
    let (outputs, truths) = cases(3_000);
    assert_eq!(verdicts(&mixtures(&outputs, &[1.0; 3]), &truths), [true; 3]);
    assert_eq!(verdicts(&mixtures(&outputs, &[0.75; 3]), &truths), [false; 3]);
    assert_eq!(verdicts(&mixtures(&outputs, &[1.4; 3]), &truths), [false; 3]);
}

#[test]
fn verdicts_allow_for_the_number_of_rows_and_of_comparisons() {
    // SciPy's binom.interval(1 - 0.01 / comparisons, rows, 0.68).
    for (rows, dimensions, allowed) in
        [(100, 1, (56.0, 80.0)), (100, 10, (52.0, 83.0)), (6000, 10, (3961.0, 4198.0))]
    {
        let (least, most) = coverage(Array2::zeros((rows, dimensions)).view(), &[0.68])[0].allowed;
        assert_eq!(((least * rows as f64).round(), (most * rows as f64).round()), allowed);
    }
}

#[test]
fn calibration_finds_the_widening_that_made_the_truths() {
    let (outputs, _) = cases(4_000);
    let (widening, mut truths) = ([1.5, 1.0, 0.7], Array2::zeros((4_000, 3)));
    for (row, mixture) in mixtures(&outputs, &widening).iter().enumerate() {
        truths.row_mut(row).assign(&mixture.sample(&mut stream().row(row as u64), 1).row(0));
    }
    for (found, expected) in calibrate(outputs.view(), truths.view()).into_iter().zip(widening) {
        assert!((found / expected - 1.0).abs() < 0.04, "{found} against {expected}");
    }
}
