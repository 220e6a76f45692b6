//! Gathers each score over trials, and knows how each metric is named, written and compared.

use std::collections::{BTreeMap, HashMap};

use super::data::Study;
use super::plot::drawable;
use super::text;
use crate::numerics::math::square;

/// A kind of score.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Metric {
    /// Its column in `metrics.csv`.
    pub name: &'static str,
    /// What tables and figures call it.
    pub title: &'static str,
}

pub(super) const R2: Metric = Metric { name: "r2", title: "R²" };
pub(super) const RMSE: Metric = Metric { name: "rmse", title: "RMSE" };
pub(super) const SCALED_RMSE: Metric = Metric { name: "rmse_scaled", title: "scaled RMSE" };
pub(super) const COVERAGE_68: Metric = Metric { name: "coverage68", title: "68% coverage" };
pub(super) const COVERAGE_95: Metric = Metric { name: "coverage95", title: "95% coverage" };
pub(super) const WIDTH_68: Metric = Metric { name: "width68", title: "68% width" };
pub(super) const RELATIVE: Metric = Metric { name: "relative_rmse", title: "relative RMSE" };
pub(super) const PEAK: Metric = Metric { name: "peak_relative_rmse", title: "RMSE / peak" };
pub(super) const RELATIVE_BASELINE: Metric =
    Metric { name: "baseline_relative_rmse", title: "baseline" };
pub(super) const PEAK_BASELINE: Metric =
    Metric { name: "baseline_peak_relative_rmse", title: "baseline" };

pub(super) const PARAMETER_METRICS: [Metric; 6] =
    [R2, SCALED_RMSE, RMSE, COVERAGE_68, COVERAGE_95, WIDTH_68];
pub(super) const SPECTRUM_METRICS: [Metric; 4] = [RELATIVE, RELATIVE_BASELINE, PEAK, PEAK_BASELINE];

impl Metric {
    /// A value that is lower for a better score.
    pub(super) fn loss(self, score: f64) -> f64 {
        if self == R2 { -score } else { score }
    }

    /// The mean, with the spread where there were several trials.
    pub(super) fn write(self, score: Estimate) -> String {
        let decimals = match (self, text::exponent(score.mean)) {
            (R2, ..=1) | (SCALED_RMSE, -2..=0) => 4,
            (COVERAGE_68 | COVERAGE_95, ..=1) => 3,
            (_, power @ -4..=4) => (2 - power).max(0) as usize,
            (_, power) => {
                let digits = |value: f64| text::fixed(value / libm::exp10(power.into()), 2);
                let Some(spread) = score.spread else { return text::number(score.mean) };
                return format!(
                    "({} ± {})×{}",
                    digits(score.mean),
                    digits(spread),
                    text::power_of_ten(power)
                );
            }
        };
        let spread = score.spread.map(|spread| format!(" ± {}", text::fixed(spread, decimals)));
        text::fixed(score.mean, decimals) + &spread.unwrap_or_default()
    }
}

/// A score over trials.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The mean.
    pub mean: f64,
    /// The sample standard deviation, given at least two trials.
    pub spread: Option<f64>,
    /// The trials that gave a score.
    pub trials: usize,
}

impl Estimate {
    pub(super) fn of(values: &[f64]) -> Option<Self> {
        let trials = values.len();
        let mean = values.iter().sum::<f64>() / trials as f64;
        let squares: f64 = values.iter().map(|value| square(value - mean)).sum();
        (trials > 0).then(|| Self {
            mean,
            spread: (trials > 1).then(|| (squares / (trials - 1) as f64).sqrt()),
            trials,
        })
    }
}

/// The scores of one test, model and target.
pub(super) struct Row<'a> {
    pub test: &'a str,
    pub model: &'a str,
    pub target: &'a str,
    /// Each trial's value, by cell and metric.
    pub cells: BTreeMap<usize, BTreeMap<&'a str, Vec<f64>>>,
}

impl Row<'_> {
    pub fn values(&self, cell: usize, metric: Metric) -> &[f64] {
        self.cells
            .get(&cell)
            .and_then(|metrics| metrics.get(metric.name))
            .map_or(&[], Vec::as_slice)
    }

    pub fn estimate(&self, cell: usize, metric: Metric) -> Option<Estimate> {
        Estimate::of(self.values(cell, metric))
    }

    pub fn has(&self, metric: Metric) -> bool {
        self.cells.values().any(|metrics| metrics.contains_key(metric.name))
    }

    /// The score as a table shows it.
    pub fn entry(&self, cell: usize, metric: Metric) -> String {
        self.estimate(cell, metric).map_or("–".into(), |score| metric.write(score))
    }
}

/// A study's scores, in the order in which they first appear, with each model's together.
pub(super) struct Scores<'a> {
    pub study: &'a Study,
    pub tests: Vec<&'a str>,
    pub rows: Vec<Row<'a>>,
}

impl<'a> Scores<'a> {
    pub fn new(study: &'a Study) -> Self {
        let (mut tests, mut rows) = (Vec::new(), Vec::new());
        let (mut places, mut models) = (HashMap::new(), HashMap::new());
        for run in &study.runs {
            for score in &run.scores {
                let (test, model, target) =
                    (score.test.as_str(), score.model.as_str(), score.target.as_str());
                let place = *places.entry((test, model, target)).or_insert_with(|| {
                    if !tests.contains(&test) {
                        tests.push(test);
                    }
                    models.entry((test, model)).or_insert(rows.len());
                    rows.push(Row { test, model, target, cells: BTreeMap::new() });
                    rows.len() - 1
                });
                for (name, &value) in score.metrics.iter().filter(|(_, value)| drawable(**value)) {
                    rows[place]
                        .cells
                        .entry(run.cell)
                        .or_default()
                        .entry(name)
                        .or_default()
                        .push(value);
                }
            }
        }
        rows.sort_by_key(|row| (models[&(row.test, row.model)], row.target == "mean"));
        Self { study, tests, rows }
    }

    pub fn of_test(&self, test: &str) -> Vec<&Row<'a>> {
        self.rows.iter().filter(|row| row.test == test).collect()
    }

    pub fn row(&self, test: &str, model: &str, target: &str) -> Option<&Row<'a>> {
        self.rows.iter().find(|row| (row.test, row.model, row.target) == (test, model, target))
    }
}
