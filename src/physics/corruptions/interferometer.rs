//! An interferometer's sensitivity to the power spectrum, from its uv coverage (Pober et al. 2013, 2014; 21cmSense).

use std::f64::consts::{PI, TAU};

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::noise::{Bin, signal_levels};
use crate::numerics::math::{cube, exp, square};
use crate::numerics::simd::vectorised;
use crate::physics::cosmology::{Cosmology, LIGHT_SPEED, LINE_FREQUENCY};
use crate::physics::data_rows;

/// The time between samples of a baseline, in seconds.
const SAMPLE_TIME: f64 = 60.0;
const SIDEREAL_DAY: f64 = 86_164.09;
/// The width of 21cmSense's default channels, 82 to 8 MHz, which sets the highest k∥.
const CHANNEL_MHZ: f64 = 8.0 / 82.0;
/// What the moderate wedge adds to the horizon line, in h/Mpc.
const HORIZON_BUFFER: f64 = 0.1;
/// The most antennas in an array.
pub const MOST_ANTENNAS: usize = 4096;
/// The most dish diameters between two antennas, which bounds the uv grid.
pub const LONGEST_BASELINE: f64 = 4096.0;

/// Antennas on the ground.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Layout {
    /// East, north and up, in metres.
    pub antennas: Vec<[f64; 3]>,
    /// The diameter of a dish or station, in metres.
    pub dish: f64,
    /// The latitude, in degrees.
    pub latitude: f64,
}

/// An array that is built in.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    /// A hexagon of 331 dishes of 14 m, 14.6 m apart, at HERA's site (DeBoer et al. 2017, as 21cmSense 3.0.0 lays it out).
    Hera,
    /// The 224 core stations of SKA1-Low, 35 m across (from 21cmSense 3.0.0).
    SkaLow,
}

impl Preset {
    /// Its antennas.
    pub fn layout(self) -> Layout {
        match self {
            Self::Hera => {
                let steps = (-10..=10)
                    .flat_map(|row: i32| (-10..=10).map(move |column: i32| (row, column)));
                let place = |(row, column): (i32, i32)| {
                    [
                        14.6 * (f64::from(column) + f64::from(row) / 2.0),
                        14.6 * 0.75f64.sqrt() * f64::from(row),
                        0.0,
                    ]
                };
                Layout {
                    antennas: steps
                        .filter(|(row, column)| (row + column).abs() <= 10)
                        .map(place)
                        .collect(),
                    dish: 14.0,
                    latitude: -30.721_366_7,
                }
            }
            Self::SkaLow => Layout {
                antennas: data_rows(include_str!("../data/ska-low-core.csv")),
                dish: 35.0,
                latitude: -26.824_846_9,
            },
        }
    }
}

impl Layout {
    /// A bound on the longest baseline, in dish diameters.
    pub fn extent(&self) -> f64 {
        let span = |axis: usize| {
            let along = || self.antennas.iter().map(|antenna| antenna[axis]);
            along().fold(f64::MIN, f64::max) - along().fold(f64::MAX, f64::min)
        };
        (square(span(0)) + square(span(1)) + square(span(2))).sqrt() / self.dish
    }

    /// For each uv cell that is sampled while a field is observed, its distance from the origin in cells and its samples.
    fn coverage(&self, field_time: f64) -> Vec<(f64, f64)> {
        let reach = self.extent().ceil() as usize + 1;
        let (sin_latitude, cos_latitude) = libm::sincos(self.latitude.to_radians());
        let times = (0..)
            .map(|sample| f64::from(sample) * SAMPLE_TIME - field_time / 2.0)
            .take_while(|&time| time < field_time / 2.0);
        let (sines, cosines): (Vec<_>, Vec<_>) =
            times.map(|time| libm::sincos(TAU * time / SIDEREAL_DAY)).unzip();
        let (width, shares) = (2 * reach + 1, rayon::current_num_threads().min(4));
        let count_share = |share: usize| {
            let (mut counts, mut cells) =
                (vec![0u64; width * (reach + 1)], vec![0u32; sines.len()]);
            for (index, first) in self.antennas.iter().enumerate().skip(share).step_by(shares) {
                for second in &self.antennas[index + 1..] {
                    let [east, north, up] =
                        [0, 1, 2].map(|axis| (second[axis] - first[axis]) / self.dish);
                    let (x, w) = (
                        up * cos_latitude - north * sin_latitude,
                        north * cos_latitude + up * sin_latitude,
                    );
                    vectorised(
                        #[inline(always)]
                        || {
                            for ((cell, sin), cos) in cells.iter_mut().zip(&sines).zip(&cosines) {
                                let (u, v) = (
                                    east * cos + x * sin,
                                    (east * sin - x * cos) * sin_latitude + w * cos_latitude,
                                );
                                let u = if v < 0.0 { -u } else { u };
                                // Adding 2⁵² leaves a whole number in the low bits, without a scalar conversion.
                                let place = v.abs().round_ties_even() * width as f64
                                    + u.round_ties_even()
                                    + reach as f64;
                                *cell = (place + 4_503_599_627_370_496.0).to_bits() as u32;
                            }
                        },
                    );
                    cells
                        .chunk_by(|a, b| a == b)
                        .for_each(|run| counts[run[0] as usize] += run.len() as u64);
                }
            }
            counts
        };
        let add = |total: Vec<u64>, counts: Vec<u64>| {
            total.into_iter().zip(counts).map(|(a, b)| a + b).collect()
        };
        let counts =
            (0..shares).into_par_iter().map(count_share).reduce_with(add).unwrap_or_default();
        let radius = |cell: usize| {
            (square((cell % width) as f64 - reach as f64) + square((cell / width) as f64)).sqrt()
        };
        counts
            .iter()
            .enumerate()
            .filter(|&(_, &count)| count > 0)
            .map(|(cell, &count)| (radius(cell), count as f64))
            .collect()
    }
}

/// How the array is pointed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// At the zenith, while fields drift through the beam.
    Drift,
    /// At a field, which it follows.
    Track,
}

/// Which modes are given up to foregrounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Wedge {
    /// Those below the horizon line plus 0.1 h/Mpc.
    #[default]
    Moderate,
    /// Those within the main lobe of the beam.
    Optimistic,
    /// None.
    None,
}

/// How an array is used.
#[derive(Clone, Debug, Serialize)]
pub struct Campaign {
    /// How long each field is tracked, in seconds; nothing for a drift scan.
    pub track: Option<f64>,
    /// The number of days.
    pub days: f64,
    /// The seconds observed each day.
    pub per_day: f64,
    /// The modes left out.
    pub wedge: Wedge,
    /// The bandwidth, in MHz.
    pub bandwidth: f64,
    /// The receiver's temperature, in K.
    pub receiver: f64,
}

impl Campaign {
    /// The spacing of k∥, which is also a bin's width, and the number of its positive values.
    fn parallel_modes(&self, depth: f64) -> (f64, usize) {
        let channels = (self.bandwidth / CHANNEL_MHZ).round() as usize;
        (TAU / (depth * self.bandwidth), (channels / 2).saturating_sub(1))
    }

    /// Refuses at once an axis that no layout measures. [`Self::sensitivity`] has the narrower limits of one.
    pub fn check_reach(
        &self,
        cosmology: &Cosmology,
        z: f64,
        (lowest, highest): (f64, f64),
    ) -> Result<(), String> {
        let (step, modes) = self.parallel_modes(cosmology.depth_per_frequency(z));
        let least = if self.wedge == Wedge::Moderate { HORIZON_BUFFER * cosmology.h } else { 0.0 };
        let (from, to) =
            (((least / step).ceil().max(1.0) - 0.5) * step, (modes as f64 + 0.5) * step);
        if from <= lowest && highest <= to {
            return Ok(());
        }
        Err(format!(
            "at z = {z} the array measures at most k from {from:.3} to {to:.3}/Mpc, but the axis spans {lowest:.3} to {highest:.3}/Mpc"
        ))
    }

    /// The bins that an axis from `lowest` to `highest` lies among, or what the array measures instead.
    pub fn sensitivity(
        &self,
        layout: &Layout,
        cosmology: &Cosmology,
        z: f64,
        (lowest, highest): (f64, f64),
    ) -> Result<Vec<Bin>, String> {
        let frequency = LINE_FREQUENCY / (1.0 + z);
        let (distance, depth, wavelength) = (
            cosmology.comoving_distance(z),
            cosmology.depth_per_frequency(z),
            LIGHT_SPEED / frequency / 1e3,
        );
        let beam_width = 2.35 * 0.45 * wavelength / layout.dish;
        let drift_time = 86_400.0 * beam_width / (TAU * libm::cos(layout.latitude.to_radians()));
        // A field cannot be watched for longer than the array observes.
        let field_time = self.track.unwrap_or(drift_time).min(self.per_day);
        let system_mk = 1e3 * (self.receiver + 260.0 * libm::pow(frequency / 150.0, -2.6));
        let per_sample =
            square(distance) * depth / 1e6 * 2.26 * square(beam_width) * square(system_mk)
                / (4.0 * PI * PI * SAMPLE_TIME * self.days);
        let (step, modes) = self.parallel_modes(depth);

        let mut noises = vec![Vec::new(); modes + 1];
        for (cells, samples) in layout.coverage(field_time) {
            let baseline = TAU * cells * layout.dish / wavelength;
            let horizon = baseline / (depth * frequency);
            let least = match self.wedge {
                Wedge::Moderate => horizon + HORIZON_BUFFER * cosmology.h,
                Wedge::Optimistic => {
                    horizon * libm::sin((0.61 * wavelength / layout.dish).min(PI / 2.0))
                }
                Wedge::None => 0.0,
            };
            for parallel in
                (1..=modes).map(|mode| mode as f64 * step).filter(|&parallel| parallel >= least)
            {
                let k = (square(parallel) + square(baseline / distance)).sqrt();
                noises
                    .get_mut((k / step).round() as usize)
                    .into_iter()
                    .for_each(|bin| bin.push(per_sample * cube(k) / samples));
            }
        }

        let measured: Vec<_> = noises
            .iter()
            .enumerate()
            .filter(|(_, modes)| !modes.is_empty())
            .map(|(bin, modes)| (bin as f64 * step, modes))
            .collect();
        let [(first, _), .., (last, _)] = measured[..] else {
            return Err(format!("at z = {z} the array measures fewer than two bins of k"));
        };
        if lowest < first - step / 2.0 || highest > last + step / 2.0 {
            let (from, to) = (first - step / 2.0, last + step / 2.0);
            return Err(format!(
                "at z = {z} the array measures k from {from:.3} to {to:.3}/Mpc, but the axis spans {lowest:.3} to {highest:.3}/Mpc"
            ));
        }
        let start = measured
            .partition_point(|(k, _)| *k <= lowest)
            .saturating_sub(1)
            .min(measured.len() - 2);
        let end =
            measured.partition_point(|(k, _)| *k < highest).clamp(start + 1, measured.len() - 1);
        // The factor two counts the modes of negative k∥.
        let error = |modes: &[f64], signal: f64| {
            (2.0 * self.per_day / field_time
                * modes.iter().map(|noise| square(noise + signal).recip()).sum::<f64>())
            .sqrt()
            .recip()
        };
        let bin = |&(k, modes): &(f64, &Vec<f64>)| Bin {
            k,
            thermal: error(modes, 0.0),
            with_signal: signal_levels().map(|level| error(modes, exp(level))).into(),
        };
        Ok(measured[start..=end].par_iter().map(bin).collect())
    }
}
