//! Noise: independent in each channel for a radiometer, and in each of its own bins for an interferometer.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::numerics::interpolate::{bracket, linear};
use crate::numerics::math::{exp, ln, square};
use crate::numerics::random::{Generator, fill_normal};
use crate::numerics::simd::vectorised;
use crate::numerics::units::{Quantity, Temperature, Time};
use crate::physics::axis::Axis;

/// The settings of the radiometer equation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Radiometer {
    /// The integration time.
    pub duration: Quantity<Time>,
    /// The receiver's temperature, which is added to the sky's.
    #[serde(default = "no_receiver")]
    pub receiver: Quantity<Temperature>,
}

fn no_receiver() -> Quantity<Temperature> {
    Quantity::new(0.0)
}

/// How a noise level enters a spectrum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Apply {
    /// As a random error of that size.
    #[default]
    Draw,
    /// As a fixed offset, as Choudhury et al. (2022) add it.
    Offset,
}

/// One of an instrument's own bins in k.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bin {
    /// Its wavenumber, in 1/Mpc.
    pub k: f64,
    /// Its 1σ thermal error, in mK².
    pub thermal: f64,
    /// Its error with sample variance, at each of [`signal_levels`]; empty if that is unknown.
    pub with_signal: Vec<f64>,
}

/// ln Δ² of the signals at which [`Bin::with_signal`] is tabulated.
pub fn signal_levels() -> [f64; 64] {
    std::array::from_fn(|level| level as f64 / 3.0 - 9.0)
}

/// How large the noise is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NoiseLevel {
    /// It follows the temperature in each channel.
    Radiometer(Radiometer),
    /// It is given for each channel.
    Channels {
        /// The standard deviations.
        sigma: Vec<f64>,
        /// How they are applied.
        apply: Apply,
    },
    /// It is given in an instrument's bins.
    Bins {
        /// At least two ascending bins for each redshift.
        bins: Vec<Vec<Bin>>,
        /// How they are applied.
        apply: Apply,
        /// A further error, as a share of the signal.
        model_error: f64,
    },
}

impl NoiseLevel {
    /// How many of an instrument's bins lie on the axis, if noise is drawn in them: at least one a redshift.
    pub fn drawn_bins(&self, axis: &Axis) -> Option<usize> {
        let Self::Bins { bins, apply: Apply::Draw, .. } = self else { return None };
        let (from, to) = axis.span();
        let within =
            |bins: &Vec<Bin>| bins.iter().filter(|bin| (from..=to).contains(&bin.k)).count();
        Some(bins.iter().map(|bins| within(bins).max(1)).sum())
    }
}

/// Noise, ready for one axis.
pub struct Noise {
    /// The 1σ thermal noise in each channel; for a radiometer, per kelvin of system temperature.
    level: Vec<f64>,
    kind: Kind,
}

enum Kind {
    Offset,
    Independent,
    Radiometer { receiver: f64 },
    Binned { segments: Vec<Binned>, channels: Vec<f64>, model_error: f64 },
}

/// One redshift's bins, and for each channel the bin below it and the share of the one above.
struct Binned {
    bins: Vec<Bin>,
    between: Vec<(usize, f64)>,
}

impl Binned {
    /// The error of each bin.
    fn errors(&self, channels: &[f64], signal: &[f64], model_error: f64) -> Vec<f64> {
        let levels = signal_levels();
        let error = |bin: &Bin| {
            let power = linear(channels, signal, bin.k).max(f64::MIN_POSITIVE);
            let (below, along) = bracket(&levels, ln(power));
            let measured = match bin.with_signal.get(below..below + 2) {
                Some(&[low, high]) if along >= 0.0 => low * exp(along * ln(high / low)),
                _ => bin.thermal,
            };
            (square(measured) + square(model_error * power)).sqrt()
        };
        self.bins.iter().map(error).collect()
    }
}

impl Noise {
    pub(super) fn new(level: &NoiseLevel, axis: &Axis) -> Self {
        match level {
            NoiseLevel::Radiometer(radiometer) => {
                let per_kelvin =
                    |megahertz: f64| (megahertz * 1e6 * radiometer.duration.value()).sqrt().recip();
                Self {
                    level: axis.channel_widths().into_iter().map(per_kelvin).collect(),
                    kind: Kind::Radiometer { receiver: radiometer.receiver.value() },
                }
            }
            NoiseLevel::Channels { sigma, apply } => Self {
                level: sigma.clone(),
                kind: if *apply == Apply::Offset { Kind::Offset } else { Kind::Independent },
            },
            NoiseLevel::Bins { bins, apply, model_error } => {
                let (mut level, mut segments) = (Vec::new(), Vec::new());
                for bins in bins {
                    let (centres, ln_centres, ln_thermal): (Vec<_>, Vec<_>, Vec<_>) =
                        bins.iter().map(|bin| (bin.k, ln(bin.k), ln(bin.thermal))).collect();
                    level.extend(
                        axis.values.iter().map(|&k| exp(linear(&ln_centres, &ln_thermal, ln(k)))),
                    );
                    let between = axis
                        .values
                        .iter()
                        .map(|&k| bracket(&centres, k))
                        .map(|(below, along)| (below, along.clamp(0.0, 1.0)))
                        .collect();
                    segments.push(Binned { bins: bins.clone(), between });
                }
                let binned = Kind::Binned {
                    segments,
                    channels: axis.values.clone(),
                    model_error: *model_error,
                };
                Self { level, kind: if *apply == Apply::Offset { Kind::Offset } else { binned } }
            }
        }
    }

    pub(super) fn add_offset(&self, spectrum: &mut [f64]) {
        if matches!(self.kind, Kind::Offset) {
            spectrum.iter_mut().zip(&self.level).for_each(|(value, offset)| *value += offset);
        }
    }

    /// Whether it has a random part.
    pub fn is_random(&self) -> bool {
        !matches!(self.kind, Kind::Offset)
    }

    /// Whether its random part is independent from channel to channel.
    pub fn is_independent(&self) -> bool {
        matches!(self.kind, Kind::Independent | Kind::Radiometer { .. })
    }

    /// Its size in each channel: the standard deviation of a draw, or the offset.
    pub fn size(&self, signal: &[f64], expected: &[f64]) -> Vec<f64> {
        match &self.kind {
            Kind::Offset | Kind::Independent => self.level.clone(),
            Kind::Radiometer { receiver } => self
                .level
                .iter()
                .zip(expected)
                .map(|(level, sky)| level * (sky.abs() + receiver))
                .collect(),
            Kind::Binned { segments, channels, model_error } => {
                let sizes = segments.iter().zip(signal.chunks(channels.len())).flat_map(
                    |(segment, signal)| {
                        let errors = segment.errors(channels, signal, *model_error);
                        segment.between.iter().map(move |&(below, along)| {
                            (square((1.0 - along) * errors[below])
                                + square(along * errors[below + 1]))
                            .sqrt()
                        })
                    },
                );
                sizes.collect()
            }
        }
    }

    pub(super) fn add_draw(&self, signal: &[f64], generator: &mut Generator, spectrum: &mut [f64]) {
        const GROUP: usize = 256;
        match &self.kind {
            Kind::Offset => {}
            Kind::Independent | Kind::Radiometer { .. } => {
                let (follows_sky, receiver) = if let Kind::Radiometer { receiver } = self.kind {
                    (1.0, receiver)
                } else {
                    (0.0, 1.0)
                };
                let mut normals = [0.0; GROUP];
                for (values, levels) in spectrum.chunks_mut(GROUP).zip(self.level.chunks(GROUP)) {
                    fill_normal(generator, &mut normals[..values.len()]);
                    vectorised(
                        #[inline(always)]
                        || {
                            for ((value, level), normal) in
                                values.iter_mut().zip(levels).zip(&normals)
                            {
                                *value += level * (follows_sky * value.abs() + receiver) * normal;
                            }
                        },
                    );
                }
            }
            Kind::Binned { segments, channels, model_error } => {
                for ((segment, signal), spectrum) in segments
                    .iter()
                    .zip(signal.chunks(channels.len()))
                    .zip(spectrum.chunks_mut(channels.len()))
                {
                    let mut draws = vec![0.0; segment.bins.len()];
                    fill_normal(generator, &mut draws);
                    draws
                        .iter_mut()
                        .zip(segment.errors(channels, signal, *model_error))
                        .for_each(|(draw, error)| *draw *= error);
                    for (value, &(below, along)) in spectrum.iter_mut().zip(&segment.between) {
                        *value += (1.0 - along) * draws[below] + along * draws[below + 1];
                    }
                }
            }
        }
    }
}
