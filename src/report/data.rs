//! The plain data that a report is drawn from.
//!
//! Whatever comes from one stage can be cached as JSON. The `MAX_` constants say how much of each kind is worth
//! passing: the report draws no more.

use std::collections::BTreeMap;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

/// Cells whose first trial has its details drawn.
pub const MAX_DETAILED_CELLS: usize = 9;
/// Points in a scatter plot or a design's projection.
pub const MAX_POINTS: usize = 300;
/// Spectra of each kind in a gallery.
pub const MAX_GALLERY_SPECTRA: usize = 60;
/// Points along a spectrum (all its segments together) or a loss curve.
pub const MAX_CHANNELS: usize = 128;
/// Pairs of true and recovered spectra.
pub const MAX_RECOVERED_SPECTRA: usize = 6;
/// Posterior samples behind a corner plot.
pub const MAX_POSTERIOR_SAMPLES: usize = 4000;
/// Cells along each side of a slice.
pub const MAX_SLICE_SIDE: usize = 128;

/// At most `most` evenly spread indices below `count`, the first and last included.
pub fn spread_indices(count: usize, most: usize) -> Vec<usize> {
    if count <= most {
        return (0..count).collect();
    }
    (0..most).map(|i| i * (count - 1) / (most - 1).max(1)).collect()
}

/// A list of numbers that survives JSON: one that is not finite comes back as NaN, and is never drawn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<Option<f64>>")]
pub struct Numbers(pub Vec<f64>);

impl From<Vec<Option<f64>>> for Numbers {
    fn from(values: Vec<Option<f64>>) -> Self {
        values.into_iter().map(|value| value.unwrap_or(f64::NAN)).collect()
    }
}

impl FromIterator<f64> for Numbers {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}

impl Deref for Numbers {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        &self.0
    }
}

/// Everything that a report shows.
#[derive(Clone, Debug, Default)]
pub struct Study {
    /// The spec's name.
    pub name: String,
    /// The spec's description.
    pub description: String,
    /// The resolved spec.
    pub spec: String,
    /// Sentences that a reader must see before trusting the scores.
    pub notes: Vec<String>,
    /// The swept keys, such as `sampler.samples`.
    pub keys: Vec<String>,
    /// Each combination of swept values. Without a sweep there is one, with no values.
    pub cells: Vec<Cell>,
    /// How often each cell was repeated.
    pub trials: usize,
    /// What each cell and trial gave, by cell and then by trial.
    pub runs: Vec<Run>,
    /// What did not finish.
    pub failures: Vec<Failure>,
}

/// One combination of swept values.
#[derive(Clone, Debug, Default)]
pub struct Cell {
    /// One value for each of [`Study::keys`].
    pub values: Vec<SweptValue>,
}

/// The value of one swept key.
#[derive(Clone, Debug, Default)]
pub struct SweptValue {
    /// As the spec has it, without quotes: `hammersley`, `10000`, `1000 h`.
    pub text: String,
    /// Its size, if it has one, in one unit for all the values of its key.
    pub number: Option<f64>,
}

/// Work that did not finish.
#[derive(Clone, Debug, Default)]
pub struct Failure {
    /// Which work.
    pub label: String,
    /// Why it failed.
    pub message: String,
}

/// The results of one trial of one cell. All but the scores may be left empty.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// An index into [`Study::cells`].
    pub cell: usize,
    /// The trial, from 0.
    pub trial: usize,
    /// Every score, those of test `holdout` first.
    pub scores: Vec<Score>,
    /// Forecasts, which belong in every cell, since they are drawn against the swept keys.
    pub forecasts: Vec<Forecast>,
    /// The training design.
    pub design: Option<Design>,
    /// Some of the spectra.
    pub gallery: Option<Gallery>,
    /// How each model was trained.
    pub models: Vec<Training>,
    /// What each model answered in each test.
    pub evaluations: Vec<Evaluation>,
    /// A slice through the ionisation field.
    pub slice: Option<Slice>,
}

/// How well one model predicts one target in one test.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// The test's name.
    pub test: String,
    /// The model's name, or `combined`.
    pub model: String,
    /// A parameter's name, `mean` or `signal`.
    pub target: String,
    /// Finite values by their column in `metrics.csv`. Coverages and relative errors are shares, not percentages.
    pub metrics: BTreeMap<String, f64>,
}

/// What an axis of a figure shows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Label {
    /// A name such as `J_z0` or `log10 M_min`. What follows an underscore in a symbol becomes a subscript.
    pub name: String,
    /// Its unit, or nothing.
    pub unit: String,
}

impl Label {
    /// The label with this name and unit.
    pub fn new(name: impl Into<String>, unit: impl Into<String>) -> Self {
        Self { name: name.into(), unit: unit.into() }
    }
}

/// The points at which the parameter space was sampled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Design {
    /// The sampler's name.
    pub sampler: String,
    /// The number of points in the whole design.
    pub size: usize,
    /// The name of each dimension.
    pub parameters: Vec<String>,
    /// As [`projections`](super::projections) gives them.
    pub projections: Vec<Projection>,
    /// The whole design's centred L2 discrepancy.
    pub discrepancy: Option<f64>,
    /// Whether the discrepancy is an estimate.
    pub estimated: bool,
}

/// Every point of a design that lies in one corner of the unit square of two dimensions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Projection {
    /// Two indices into [`Design::parameters`].
    pub dimensions: [usize; 2],
    /// The corner reaches from 0 to this in both.
    pub side: f64,
    /// Up to [`MAX_POINTS`] positions in the first dimension.
    pub x: Numbers,
    /// Their positions in the second.
    pub y: Numbers,
}

/// What a spectrum's values are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SpectrumKind {
    /// Sky-averaged temperatures in K.
    #[default]
    Global,
    /// Δ² in mK².
    Power,
}

/// The channels of a spectrum.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SpectrumAxis {
    /// What the spectrum's values are.
    pub kind: SpectrumKind,
    /// Such as `Frequency` in `MHz`, or `k` in `1/Mpc`.
    pub label: Label,
    /// The channels of one segment.
    pub values: Numbers,
    /// Where a spectrum is several joined end to end, each over all of `values`, their titles (`z = 9`); else empty.
    pub segments: Vec<String>,
}

/// A spectrum with a name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NamedSpectrum {
    /// Its entry in a legend.
    pub name: String,
    /// Its value in each channel.
    pub values: Numbers,
}

/// Up to [`MAX_GALLERY_SPECTRA`] spectra of each kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gallery {
    /// Their channels.
    pub axis: SpectrumAxis,
    /// The 21-cm signal alone.
    pub signals: Vec<Numbers>,
    /// The same rows after every corruption; empty where there is none.
    pub observed: Vec<Numbers>,
    /// The foreground alone.
    pub foregrounds: Vec<Numbers>,
    /// The 1σ noise of each instrument or test.
    pub noise: Vec<NamedSpectrum>,
}

/// How one model was trained.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Training {
    /// The model's name.
    pub model: String,
    /// One line on what was chosen.
    pub recipe: String,
    /// The training loss of every epoch, if the model has epochs.
    pub train_loss: Numbers,
    /// The validation loss of every epoch, if there were validation rows.
    pub validation_loss: Numbers,
}

/// What one model answered in one test.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Evaluation {
    /// The test's name.
    pub test: String,
    /// The model's name.
    pub model: String,
    /// For each parameter among its targets.
    pub predictions: Vec<Predictions>,
    /// For a model that predicts spectra.
    pub recovery: Option<Recovery>,
    /// For a posterior model.
    pub calibration: Option<Calibration>,
    /// For a posterior model, its answer to one test spectrum.
    pub example: Option<Posterior>,
}

/// Up to [`MAX_POINTS`] predictions of one parameter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Predictions {
    /// The target as [`Score::target`] names it.
    pub target: String,
    /// What the values are.
    pub label: Label,
    /// The true values.
    pub truth: Numbers,
    /// The predicted values, in the same order.
    pub predicted: Numbers,
}

/// Spectra that a model recovered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recovery {
    /// Their channels.
    pub axis: SpectrumAxis,
    /// Up to [`MAX_RECOVERED_SPECTRA`] true spectra.
    pub truth: Vec<Numbers>,
    /// The model's answer for each.
    pub recovered: Vec<Numbers>,
    /// What `errors` are, such as `Relative RMSE`.
    pub error_label: Label,
    /// The error of each of up to [`MAX_POINTS`] test spectra.
    pub errors: Numbers,
    /// The error of the mean training spectrum on each of them.
    pub baseline_errors: Numbers,
}

/// Checks of whether a posterior's intervals can be trusted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    /// The number of test spectra behind the checks, which sets the scatter to expect.
    pub tests: usize,
    /// The checks of each parameter.
    pub parameters: Vec<ParameterCalibration>,
    /// The joint coverage (TARP).
    pub tarp: Coverage,
    /// The conclusions, as sentences.
    pub verdicts: Vec<String>,
}

/// Checks of one parameter's intervals.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ParameterCalibration {
    /// The parameter's name.
    pub name: String,
    /// How often the truth's rank among the samples fell in each of some equal bins.
    pub ranks: Vec<usize>,
    /// The coverage of its central intervals.
    pub coverage: Coverage,
}

/// How often regions hold the truth, against how often they claim to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    /// The claimed shares, ascending from 0 to 1.
    pub nominal: Numbers,
    /// The share found for each.
    pub actual: Numbers,
}

/// Up to [`MAX_POSTERIOR_SAMPLES`] samples of one posterior.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Posterior {
    /// One entry for each parameter.
    pub parameters: Vec<Marginal>,
}

/// One parameter's column of posterior samples.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Marginal {
    /// What the values are.
    pub label: Label,
    /// Its value in each sample.
    pub samples: Numbers,
    /// The true value, where it is known.
    pub truth: Option<f64>,
}

/// How tightly one parameter would be measured at a fixed point.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Forecast {
    /// The test's name.
    pub test: String,
    /// The model's name.
    pub model: String,
    /// The parameter.
    pub label: Label,
    /// The full width of the central 68% interval.
    pub width68: Option<f64>,
    /// The same width from the Fisher matrix: 2σ.
    pub fisher_width68: Option<f64>,
}

/// A square slice through the ionisation field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Slice {
    /// The side of the box in Mpc.
    pub box_size: f64,
    /// Up to [`MAX_SLICE_SIDE`] rows of as many neutral fractions.
    pub neutral_fraction: Vec<Numbers>,
    /// The redshift and parameters at which it was taken.
    pub caption: String,
}

/// A measured spectrum and the model that fits it best, all in K or mK².
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fit {
    /// The channels.
    pub axis: SpectrumAxis,
    /// The measurement.
    pub data: Numbers,
    /// The whole fitted model, foreground included.
    pub model: Numbers,
    /// The 21-cm part of the model.
    pub signal: Numbers,
    /// The 1σ noise in each channel; empty if unknown.
    pub noise: Numbers,
}
