//! The `[corruptions]` section.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::FilePath;
use crate::numerics::units::{Angle, Frequency, Length, Quantity, Temperature, Time};
use crate::physics::corruptions::beam::{self, Ripple};
use crate::physics::corruptions::foreground::Foreground;
use crate::physics::corruptions::interferometer::{Campaign, Mode, Preset, Wedge};
use crate::physics::corruptions::ionosphere::Ionosphere;
use crate::physics::corruptions::noise::{Apply, Radiometer};
use crate::physics::parameter::Declared;

/// What lies between the signal and its observer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Corruptions {
    /// Emission that is added to the signal.
    pub foreground: Option<Foreground>,
    /// Absorption, emission and refraction above the antenna.
    pub ionosphere: Option<Ionosphere>,
    /// The antenna's changing view of the foreground, C(ν). The parameter `chromaticity` (default 1) scales C − 1.
    pub beam: Option<Beam>,
    /// The instrument's errors.
    pub noise: Option<Noise>,
}

impl Corruptions {
    /// The parameters of every slot, in order. `is_given` tells which names a spec has.
    pub fn parameters(&self, is_given: impl Fn(&str) -> bool) -> Vec<Declared> {
        let foreground =
            self.foreground.iter().flat_map(|foreground| foreground.parameters(&is_given));
        foreground
            .chain(self.ionosphere.iter().flat_map(Ionosphere::parameters))
            .chain(self.beam.iter().flat_map(|_| beam::parameters()))
            .collect()
    }

    /// Whether the observed spectrum differs from the signal. A marginalised foreground is never simulated.
    pub fn change_spectra(&self) -> bool {
        self.simulates_foreground() || self.ionosphere.is_some() || self.noise.is_some()
    }

    /// Whether a foreground is added.
    pub fn simulates_foreground(&self) -> bool {
        self.foreground.as_ref().is_some_and(|foreground| !foreground.is_marginalised())
    }

    /// Whether the noise has a random part.
    pub fn draws_noise(&self) -> bool {
        match &self.noise {
            Some(
                Noise::Table(NoiseTable { apply, .. })
                | Noise::Interferometer(Interferometer { apply, .. }),
            ) => *apply == Apply::Draw,
            noise => noise.is_some(),
        }
    }
}

/// The beam factor C(ν).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "model", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Beam {
    /// C = 1 + amplitude · sin(2πν/period + phase).
    Ripple(Ripple),
    /// C from a file, interpolated linearly.
    Table {
        /// A table of frequency and factor that spans the axis.
        path: FilePath,
    },
}

/// An instrument's errors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "model", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Noise {
    /// Gaussian noise of (sky + receiver temperature) / √(channel width × duration) in each channel.
    Radiometer(Radiometer),
    /// Gaussian noise of one size in every channel.
    White {
        /// The standard deviation.
        sigma: Quantity<Temperature>,
    },
    /// Errors from a file: per channel for a global signal, and per bin of the file for a power spectrum.
    Table(NoiseTable),
    /// The errors of a power spectrum, from an array's uv coverage, as 21cmSense computes them.
    Interferometer(Interferometer),
}

/// The settings of tabulated noise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoiseTable {
    /// A table of channel and 1σ error that spans the axis; for several redshifts, one each.
    pub path: super::OneOrMore<FilePath>,
    /// A part of the header of the errors' column, where there are several.
    pub column: Option<String>,
    /// How the errors enter the spectrum.
    #[serde(default)]
    pub apply: Apply,
    /// For power spectra, a further error in each draw as a share of the signal. The default is 0.1.
    #[schemars(range(min = 0, max = 10))]
    pub model_error: Option<f64>,
}

/// The share of the signal that stands for a simulator's own error and cosmic variance.
pub const MODEL_ERROR: f64 = 0.1;

/// The settings of an interferometer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Interferometer {
    /// The antennas.
    pub array: Array,
    /// How it is pointed. The default is `track` for `ska-low`, and otherwise `drift`.
    pub mode: Option<Mode>,
    /// The number of days observed.
    #[serde(default = "days")]
    #[schemars(range(max = 100_000), extend("exclusiveMinimum" = 0))]
    pub days: f64,
    /// The time observed each day.
    #[serde(default = "per_day")]
    pub per_day: Quantity<Time>,
    /// How long each field is tracked. The default is `per_day`.
    pub track: Option<Quantity<Time>>,
    /// Which modes are given up to foregrounds.
    #[serde(default)]
    pub wedge: Wedge,
    /// The bandwidth, which sets the width of the instrument's bins in k.
    #[serde(default = "bandwidth")]
    pub bandwidth: Quantity<Frequency>,
    /// The receiver's temperature. The sky's is 260 K (ν/150 MHz)^−2.6.
    #[serde(default = "receiver")]
    pub receiver: Quantity<Temperature>,
    /// How the errors enter the spectrum. A draw is made once per bin and includes sample variance.
    #[serde(default)]
    pub apply: Apply,
    /// A further error in each draw, as a share of the signal: the simulator's own error and cosmic variance.
    #[serde(default = "model_error")]
    #[schemars(range(min = 0, max = 10))]
    pub model_error: f64,
}

fn days() -> f64 {
    180.0
}

fn per_day() -> Quantity<Time> {
    Quantity::new(6.0 * 3600.0)
}

fn bandwidth() -> Quantity<Frequency> {
    Quantity::new(8.0)
}

fn receiver() -> Quantity<Temperature> {
    Quantity::new(100.0)
}

fn model_error() -> f64 {
    MODEL_ERROR
}

impl Interferometer {
    /// How the array is used.
    pub fn campaign(&self) -> Campaign {
        Campaign {
            track: (self.mode == Some(Mode::Track))
                .then(|| self.track.unwrap_or(self.per_day).value()),
            days: self.days,
            per_day: self.per_day.value(),
            wedge: self.wedge,
            bandwidth: self.bandwidth.value(),
            receiver: self.receiver.value(),
        }
    }
}

/// An interferometer's antennas.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
pub enum Array {
    /// An array that is built in.
    Preset(Preset),
    /// Your own layout.
    Own {
        /// A table of east, north and up, in metres.
        antennas: FilePath,
        /// The diameter of a dish or station.
        dish: Quantity<Length>,
        /// The latitude of the site.
        latitude: Quantity<Angle>,
    },
}
