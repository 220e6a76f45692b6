//! Tests of whether posteriors are calibrated, on rows whose true parameters are known.
//!
//! Each verdict allows for the number of rows and of comparisons: exact posteriors fail any one of
//! the three checks, over all its dimensions, at most once in a hundred times.

use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Mixture, to_unit};
use crate::numerics::math::{linspace, square};
use crate::numerics::random::{Stream, uniform};

const FALSE_ALARMS: f64 = 0.01;
/// The samples drawn from each posterior for [`tarp`]. With the truth they make a round number.
const TARP_SAMPLES: usize = 199;
const TARP_POINTS: usize = 51;

/// How often one dimension's central interval held the truth.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    /// The dimension.
    pub dimension: usize,
    /// The probability that the interval claims.
    pub level: f64,
    /// The share of rows whose truth it held.
    pub covered: f64,
    /// The least and greatest shares that chance explains.
    pub allowed: (f64, f64),
    /// Whether `covered` is allowed.
    pub passed: bool,
}

/// The ranks of one dimension in equal bins, which calibrated posteriors fill evenly.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RankHistogram {
    /// The rows in each bin.
    pub counts: Vec<usize>,
    /// The least and greatest counts that chance explains.
    pub allowed: (usize, usize),
    /// Whether every count is allowed.
    pub passed: bool,
}

/// The joint coverage curve, which for calibrated posteriors is the diagonal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tarp {
    /// Credibility levels from 0 to 1.
    pub levels: Vec<f64>,
    /// The share of rows covered at each level.
    pub covered: Vec<f64>,
    /// The curve's greatest distance from the diagonal.
    pub distance: f64,
    /// The greatest distance that chance explains.
    pub allowed: f64,
    /// Whether `distance` is allowed.
    pub passed: bool,
}

/// The posterior probability below the truth, for each row and dimension.
pub fn ranks(posteriors: &[Mixture], truths: ArrayView2<f64>) -> Array2<f64> {
    Array2::from_shape_fn(truths.dim(), |(row, i)| posteriors[row].cdf(i, truths[[row, i]]))
}

/// The coverage of central intervals from [`ranks`], for each dimension and then each level.
pub fn coverage(ranks: ArrayView2<f64>, levels: &[f64]) -> Vec<Coverage> {
    let (rows, dimensions) = ranks.dim();
    let share = |count: usize| count as f64 / rows.max(1) as f64;
    let check = |dimension: usize, level: f64| {
        let count =
            ranks.column(dimension).iter().filter(|r| (*r - 0.5).abs() <= 0.5 * level).count();
        let (least, most) = binomial_range(rows, level, dimensions * levels.len());
        let (allowed, passed) = ((share(least), share(most)), (least..=most).contains(&count));
        Coverage { dimension, level, covered: share(count), allowed, passed }
    };
    (0..dimensions).flat_map(|i| levels.iter().map(move |&level| check(i, level))).collect()
}

/// A histogram of [`ranks`] for each dimension (Talts et al. 2018), with at least one bin.
pub fn rank_histograms(ranks: ArrayView2<f64>, bins: usize) -> Vec<RankHistogram> {
    let bins = bins.max(1);
    let (least, most) = binomial_range(ranks.nrows(), 1.0 / bins as f64, bins * ranks.ncols());
    let histogram = |dimension: usize| {
        let mut counts = vec![0; bins];
        for rank in ranks.column(dimension) {
            counts[((rank * bins as f64) as usize).min(bins - 1)] += 1;
        }
        let passed = counts.iter().all(|count| (least..=most).contains(count));
        RankHistogram { counts, allowed: (least, most), passed }
    };
    (0..ranks.ncols()).map(histogram).collect()
}

/// Tests of accuracy with random points (Lemos et al. 2023), in the prior's unit cube.
///
/// A row's credibility is the share of its posterior that is nearer than the truth to a random point.
pub fn tarp(posteriors: &[Mixture], truths: ArrayView2<f64>, stream: Stream) -> Tarp {
    let rows = truths.nrows();
    let credibility = |row: usize| {
        let mut generator = stream.row(row as u64);
        let point: Vec<f64> = (0..truths.ncols()).map(|_| uniform(&mut generator)).collect();
        let distance = |z: ndarray::ArrayView1<f64>| {
            z.iter().zip(&point).map(|(&z, unit)| square(to_unit(z) - unit)).sum::<f64>()
        };
        let radius = distance(truths.row(row));
        let samples = posteriors[row].sample(&mut generator, TARP_SAMPLES);
        let nearer = samples.outer_iter().filter(|&sample| distance(sample) < radius).count();
        // The jitter makes a uniform whole rank exactly uniform between 0 and 1.
        (nearer as f64 + uniform(&mut generator)) / (TARP_SAMPLES + 1) as f64
    };
    let credibilities: Vec<f64> = (0..rows).into_par_iter().map(credibility).collect();
    let levels = linspace(0.0, 1.0, TARP_POINTS);
    let count = rows.max(1) as f64;
    let below = |level: &f64| credibilities.iter().filter(|c| *c < level).count() as f64 / count;
    let covered: Vec<f64> = levels.iter().map(below).collect();
    let distance = levels.iter().zip(&covered).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
    // The Dvoretzky–Kiefer–Wolfowitz bound.
    let allowed = (libm::log(2.0 / FALSE_ALARMS) / (2.0 * count)).sqrt();
    Tarp { levels, covered, distance, allowed, passed: distance <= allowed }
}

/// The counts of successes that chance explains, when this is one of so many comparisons.
fn binomial_range(trials: usize, chance: f64, comparisons: usize) -> (usize, usize) {
    let tail = 0.5 * FALSE_ALARMS / comparisons as f64;
    let log_factorial = |n: usize| libm::lgamma(n as f64 + 1.0);
    let log_power = |base: f64, n: usize| if n == 0 { 0.0 } else { n as f64 * libm::log(base) };
    let least = |chance: f64| {
        let mut sum = 0.0;
        let passes_tail = |&k: &usize| {
            let ways = log_factorial(trials) - log_factorial(k) - log_factorial(trials - k);
            sum += libm::exp(ways + log_power(chance, k) + log_power(1.0 - chance, trials - k));
            sum > tail
        };
        (0..=trials).find(passes_tail).unwrap_or(trials)
    };
    (least(chance), trials - least(1.0 - chance))
}
