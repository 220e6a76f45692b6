//! The sections that say which rows are simulated, on which channels, and which are held out.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::FilePath;
use crate::numerics::units::{Quantity, Temperature};
use crate::physics::axis::AxisUnit;
use crate::physics::cosmology::Cosmology;
use crate::sampling::{Holdout, Method, Share};

/// The most rows in a design.
pub const MOST_SAMPLES: usize = 10_000_000;
/// The most channels on an axis.
pub const MOST_CHANNELS: usize = 65_536;

/// A flat ΛCDM cosmology.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CosmologySettings {
    /// The Hubble constant over 100 km/s/Mpc.
    #[schemars(range(min = 0.3, max = 1.2))]
    pub h: Option<f64>,
    /// The density of matter today, over the critical density.
    #[schemars(range(min = 0.11, max = 1))]
    pub omega_m: Option<f64>,
    /// The density of baryons today, over the critical density.
    #[schemars(range(min = 0.005, max = 0.1))]
    pub omega_b: Option<f64>,
    /// The rms of today's linear density in spheres of 8 Mpc/h.
    #[schemars(range(min = 0.1, max = 2))]
    pub sigma_8: Option<f64>,
    /// The slope of the primordial spectrum.
    #[schemars(range(min = 0.5, max = 1.5))]
    pub n_s: Option<f64>,
    /// The temperature of the microwave background today.
    pub t_cmb: Option<Quantity<Temperature>>,
}

impl super::Spec {
    /// The cosmology, with the defaults for this kind of spectrum.
    pub fn background(&self) -> Cosmology {
        let (given, default) = (
            &self.cosmology,
            if self.axis.unit.is_wavenumber() {
                Cosmology::PLANCK_2013
            } else {
                Cosmology::PLANCK_2015
            },
        );
        Cosmology {
            h: given.h.unwrap_or(default.h),
            omega_m: given.omega_m.unwrap_or(default.omega_m),
            omega_b: given.omega_b.unwrap_or(default.omega_b),
            sigma_8: given.sigma_8.unwrap_or(default.sigma_8),
            n_s: given.n_s.unwrap_or(default.n_s),
            t_cmb: given.t_cmb.unwrap_or(default.t_cmb),
        }
    }
}

/// How a parameter gets its values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Parameter {
    /// A fixed value.
    Fixed(f64),
    /// `[low, high]`: uniform between the two.
    Range([f64; 2]),
    /// A range with a scale, a product of other parameters, or a column of a table.
    Detailed(ParameterDetails),
}

/// A parameter in full. `{}` takes a column of a `table` signal as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ParameterDetails {
    /// `[low, high]`. A table's column must lie within it, and without one spans its own values.
    pub range: Option<[f64; 2]>,
    /// The scale on which it is sampled and, unless `score` is given, scored.
    pub scale: Option<Scale>,
    /// The scale on which it is learnt and scored.
    pub score: Option<Scale>,
    /// Makes it the product of these parameters. It spans the product of their bounds.
    #[schemars(length(min = 2, max = 16))]
    pub product: Option<Vec<String>>,
    /// For a `table` or `command` signal, the unit shown in figures and expected in a table's header.
    pub unit: Option<String>,
}

/// Whether equal steps are differences or ratios.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Scale {
    /// The value itself.
    Linear,
    /// Its logarithm to base 10.
    Log,
}

impl Parameter {
    /// The long form. A fixed value has none of its keys.
    pub fn details(&self) -> ParameterDetails {
        match self {
            Self::Fixed(_) => ParameterDetails::default(),
            Self::Range(range) => {
                ParameterDetails { range: Some(*range), ..ParameterDetails::default() }
            }
            Self::Detailed(details) => details.clone(),
        }
    }

    /// Whether it takes its own value in every row, from a sampler or a table.
    pub fn varies(&self) -> bool {
        !matches!(self, Self::Fixed(_)) && self.details().product.is_none()
    }

    /// Whether it is sampled evenly in its logarithm.
    pub fn samples_log(&self) -> bool {
        self.details().scale == Some(Scale::Log)
    }

    /// Whether it is learnt and scored as its logarithm.
    pub fn scores_log(&self) -> bool {
        self.details().score.or(self.details().scale) == Some(Scale::Log)
    }
}

/// A design: the points at which signals are simulated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sampler {
    /// How the points are placed.
    pub method: Method,
    /// The number of points. A grid without `points` is the largest even one within this number.
    #[schemars(range(min = 1, max = MOST_SAMPLES))]
    pub samples: Option<usize>,
    /// For a grid, the points along each parameter; those not listed are drawn at random. Other methods take the
    /// product as their number of points.
    pub points: Option<BTreeMap<String, usize>>,
    /// Scramble a fixed sequence, or shift a grid, differently in each trial.
    #[serde(default)]
    pub randomize: bool,
}

/// The channels: give `from`, `to` and `channels`, or `values`, or `file`. A `table` signal may give none and keep its own.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AxisSettings {
    /// The unit of the channels, which also says whether spectra are global signals or power spectra.
    pub unit: AxisUnit,
    /// The first channel.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub from: Option<f64>,
    /// The last channel.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub to: Option<f64>,
    /// The number of evenly spaced channels, both ends included.
    #[schemars(range(min = 2, max = MOST_CHANNELS))]
    pub channels: Option<usize>,
    /// Every channel.
    #[schemars(length(min = 2, max = MOST_CHANNELS))]
    pub values: Option<Vec<f64>>,
    /// An observed spectrum, whose usable channels are taken.
    pub file: Option<FilePath>,
}

/// A part of the rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Portion {
    /// A whole number is a count.
    Count(usize),
    /// Anything up to 1 is a share.
    Share(#[schemars(range(min = 0))] f64),
}

impl Portion {
    /// The same, with one spelling for each meaning.
    pub fn normalised(self) -> Self {
        match self {
            Self::Share(number) if number.fract() == 0.0 && number != 1.0 => {
                Self::Count(number as usize)
            }
            portion => portion,
        }
    }

    /// As the splitter takes it.
    pub fn share(self) -> Share {
        match self {
            Self::Count(count) => Share::Count(count),
            Self::Share(fraction) => Share::Fraction(fraction),
        }
    }
}

/// How rows are divided, after a seeded shuffle.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SplitSettings {
    /// The rows of the test `holdout`. The default is 0.1.
    pub test: Option<Portion>,
    /// The part of the remaining rows that guides training; 0 for none. The default is 0.1.
    pub validation: Option<Portion>,
    /// In place of `test`: train this many times, so that every row is tested once, and pool the predictions.
    #[schemars(range(min = 2, max = 100))]
    pub folds: Option<usize>,
}

impl SplitSettings {
    /// The share of `test` and `validation` when they are left out.
    pub const DEFAULT: Portion = Portion::Share(0.1);

    /// The test rows of each training.
    pub fn holdouts(&self) -> Vec<Holdout> {
        match self.folds {
            Some(of) => (0..of).map(|index| Holdout::Fold { index, of }).collect(),
            None => vec![Holdout::Share(self.test.unwrap_or(Self::DEFAULT).share())],
        }
    }

    /// The validation rows.
    pub fn validation(&self) -> Share {
        self.validation.unwrap_or(Self::DEFAULT).share()
    }
}
