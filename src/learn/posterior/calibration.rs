//! Widens or narrows posteriors until their intervals cover as often as they claim.

use ndarray::ArrayView2;
use rayon::prelude::*;

use super::Mixture;
use crate::numerics::math::square;

/// The central intervals whose coverage is matched.
const LEVELS: [f64; 2] = [0.68, 0.95];
/// Widenings are tried in steps of 0.5%, this many each way: from a quarter to four times.
const STEPS: i32 = 277;

/// For each dimension, the widening for [`Mixture::new`] that brings the coverage of the central
/// 68% and 95% intervals closest to nominal, each miss counted in its own standard errors.
///
/// `outputs` are a network's for validation rows, and `truths` those rows' mapped parameters.
pub fn calibrate(outputs: ArrayView2<f32>, truths: ArrayView2<f64>) -> Vec<f64> {
    let (rows, dimensions) = truths.dim();
    let unchanged = vec![1.0; dimensions];
    let mixtures: Vec<Mixture> = (0..rows)
        .into_par_iter()
        .map(|row| Mixture::new(&outputs.row(row).to_vec(), dimensions, &unchanged))
        .collect();
    let best = |dimension: usize| {
        // The truth and the intervals' ends, measured from the mean about which widening stretches.
        let offsets = |(row, mixture): (usize, &Mixture)| {
            let mean = mixture.mean(dimension);
            let end = |probability| mixture.quantile(dimension, probability) - mean;
            let ends = LEVELS.map(|level| (end(0.5 - 0.5 * level), end(0.5 + 0.5 * level)));
            (truths[[row, dimension]] - mean, ends)
        };
        let cases: Vec<_> = mixtures.par_iter().enumerate().map(offsets).collect();
        let miss = |widening: f64, index: usize| {
            let covered = cases.iter().filter(|(truth, ends)| {
                (widening * ends[index].0..=widening * ends[index].1).contains(truth)
            });
            let level = LEVELS[index];
            square(covered.count() as f64 / rows.max(1) as f64 - level) / (level * (1.0 - level))
        };
        // Of equally good widenings the first is taken, which is the nearest to 1.
        (0..=STEPS)
            .flat_map(|step| [step, -step])
            .map(|step| libm::exp(0.005 * f64::from(step)))
            .map(|widening| (widening, miss(widening, 0) + miss(widening, 1)))
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .map_or(1.0, |(widening, _)| widening)
    };
    (0..dimensions).map(best).collect()
}
