//! The power spectrum of a foreground whose C_ℓ is a power law in angle and frequency (Santos, Cooray & Knox 2005).

use std::f64::consts::{PI, TAU};

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::numerics::math::{cube, dot, exp, sin_cos_turns, square};
use crate::numerics::quadrature::gauss_legendre;
use crate::numerics::simd::vectorised;
use crate::numerics::units::{Distance, Frequency, Quantity};
use crate::physics::axis::Axis;
use crate::physics::cosmology::{Cosmology, LINE_FREQUENCY};
use crate::physics::parameter::{Declared, Domain};

/// The band's response is a smooth function of alpha, which is tabulated at this many points up to the largest.
const ALPHA_NODES: usize = 7;
const LARGEST_ALPHA: f64 = 6.0;
/// The terms kept of the series in ln ν₁ ln ν₂ / ξ², which separates the two frequencies.
const COHERENCE_TERMS: usize = 4;
/// The most radians that a mode may turn across the band, which bounds the quadrature.
const LARGEST_PHASE: f64 = 1000.0;

/// How frequencies are weighted across the band.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Window {
    /// The limit in which all power lies at k∥ = 0: Δ² = ℓ² C_ℓ / 2π.
    Coherent,
    /// The integral over the band, under a Blackman–Harris window.
    BlackmanHarris,
    /// The integral over the band, with equal weights.
    TopHat,
}

/// The settings of a power-law foreground.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AngularPowerLaw {
    /// C_ℓ at ℓ = 1000 and the pivot frequency, in mK².
    #[schemars(range(min = 0))]
    pub amplitude: f64,
    /// The frequency at which the amplitude is given.
    pub pivot: Quantity<Frequency>,
    /// How frequencies are weighted across the band.
    pub window: Window,
    /// The width of the band, unless the window is `coherent`.
    pub bandwidth: Quantity<Frequency>,
    /// ξ: the span in ln ν over which the sky decorrelates, unless the window is `coherent`.
    #[schemars(range(min = 0.5))]
    pub coherence: f64,
    /// The widest scale on the sky, unless the window is `coherent`. Without it the mean over directions diverges.
    pub largest_scale: Quantity<Distance>,
}

impl Default for AngularPowerLaw {
    fn default() -> Self {
        let (pivot, bandwidth, largest_scale) =
            (Quantity::new(130.0), Quantity::new(8.0), Quantity::new(215.0));
        Self {
            amplitude: 700.0,
            pivot,
            window: Window::Coherent,
            bandwidth,
            coherence: 4.0,
            largest_scale,
        }
    }
}

pub(super) fn parameters() -> Vec<Declared> {
    vec![
        Declared::new("alpha", "", Domain::Within(0.0, LARGEST_ALPHA)),
        Declared::new("beta", "", Domain::Any),
    ]
}

fn alpha_nodes() -> [f64; ALPHA_NODES] {
    std::array::from_fn(|node| {
        LARGEST_ALPHA / 2.0 * (1.0 - libm::cos(PI * (node as f64 + 0.5) / ALPHA_NODES as f64))
    })
}

/// One direction of one channel: Δ² sums `weight(alpha) · (1000/ℓ)^beta` over them.
struct Directions {
    /// ln(1000/ℓ).
    ln_angle: Vec<f64>,
    /// The weights at each node in alpha.
    weights: [Vec<f64>; ALPHA_NODES],
}

enum Segment {
    /// A weight and ln(1000/ℓ) for each channel.
    Coherent(Vec<f64>, Vec<f64>),
    Windowed(Vec<Directions>),
}

/// For each redshift, 2 ln(pivot/ν) and the channels.
pub(super) struct Prepared {
    segments: Vec<(f64, Segment)>,
    alpha_nodes: [f64; ALPHA_NODES],
}

impl AngularPowerLaw {
    /// Why the windowed integral cannot be taken on this axis, with the key to change.
    pub fn objection(&self, axis: &Axis, cosmology: &Cosmology) -> Option<(&'static str, String)> {
        let ((lowest, highest), band) = (axis.span(), self.bandwidth.value());
        if self.window == Window::Coherent {
            None
        } else if lowest <= TAU / self.largest_scale.value() {
            Some((
                "largest_scale",
                format!(
                    "the axis starts at {lowest}/Mpc, which needs a scale above {:.0} Mpc",
                    TAU / lowest
                ),
            ))
        } else {
            let widest = |&z: &f64| {
                (LINE_FREQUENCY / (1.0 + z) / 4.0)
                    .min(LARGEST_PHASE / (highest * cosmology.depth_per_frequency(z)))
            };
            let widest = axis.redshifts.iter().map(widest).fold(f64::INFINITY, f64::min);
            (band > widest).then(|| {
                (
                    "bandwidth",
                    format!("at these redshifts and wavenumbers it can be at most {widest:.1} MHz"),
                )
            })
        }
    }

    pub(super) fn prepare(&self, axis: &Axis, cosmology: &Cosmology) -> Prepared {
        let segment = |&z: &f64| {
            let (distance, centre) = (cosmology.comoving_distance(z), LINE_FREQUENCY / (1.0 + z));
            let segment = match self.window {
                Window::Coherent => {
                    let channel = |k: &f64| {
                        (
                            self.amplitude * square(k * distance) / TAU,
                            libm::log(1000.0 / (k * distance)),
                        )
                    };
                    let (weights, ln_angles) = axis.values.iter().map(channel).unzip();
                    Segment::Coherent(weights, ln_angles)
                }
                _ => Segment::Windowed(self.integrate(
                    axis,
                    distance,
                    cosmology.depth_per_frequency(z),
                    centre,
                )),
            };
            (2.0 * libm::log(self.pivot.value() / centre), segment)
        };
        Prepared {
            segments: axis.redshifts.iter().map(segment).collect(),
            alpha_nodes: alpha_nodes(),
        }
    }

    /// Fourier-transforms the band for every channel and direction.
    fn integrate(&self, axis: &Axis, distance: f64, depth: f64, centre: f64) -> Vec<Directions> {
        let band = self.bandwidth.value();
        let count = 128.max((axis.span().1 * depth * band / 2.0) as usize + 32);
        let (offsets, cosines) = (
            gauss_legendre(-band / 2.0, band / 2.0, count),
            gauss_legendre(0.0, 1.0, count.max(200)),
        );
        let window = |offset: f64| {
            let harmonic = |order: f64| libm::cos(order * TAU * offset / band);
            if self.window == Window::TopHat {
                1.0
            } else {
                0.35875
                    + 0.48829 * harmonic(1.0)
                    + 0.14128 * harmonic(2.0)
                    + 0.01168 * harmonic(3.0)
            }
        };
        let norm: f64 =
            offsets.iter().map(|&(offset, weight)| weight * square(window(offset))).sum();
        let term = |alpha: f64, order: usize| {
            let value = |&(offset, weight): &(f64, f64)| {
                let u = libm::log1p(offset / centre);
                let series: f64 =
                    (1..=order).map(|n| u / self.coherence / (n as f64).sqrt()).product();
                weight
                    * window(offset)
                    * exp(-alpha * u - square(u / self.coherence) / 2.0)
                    * series
            };
            offsets.iter().map(value).collect::<Vec<_>>()
        };
        let terms = alpha_nodes()
            .map(|alpha| std::array::from_fn::<_, COHERENCE_TERMS, _>(|order| term(alpha, order)));
        let channel = |&k: &f64| {
            let steepest = (1.0 - square(TAU / self.largest_scale.value() / k)).sqrt();
            let scale =
                self.amplitude * square(distance) * depth * cube(k) / (2.0 * PI * PI * norm);
            let mut directions = Directions { ln_angle: Vec::new(), weights: Default::default() };
            let (mut sines, mut cosines_of_phase) = (vec![0.0; count], vec![0.0; count]);
            for &(share, weight) in &cosines {
                let mu = share * steepest;
                directions
                    .ln_angle
                    .push(libm::log(1000.0 / (distance * k * (1.0 - mu * mu).sqrt())));
                vectorised(
                    #[inline(always)]
                    || {
                        for ((sin, cos), (offset, _)) in
                            sines.iter_mut().zip(&mut cosines_of_phase).zip(&offsets)
                        {
                            (*sin, *cos) = sin_cos_turns(k * mu * depth / TAU * offset);
                        }
                        for (weights, terms) in directions.weights.iter_mut().zip(&terms) {
                            let mut power = 0.0;
                            for term in terms {
                                power += square(dot(term, &sines))
                                    + square(dot(term, &cosines_of_phase));
                            }
                            weights.push(scale * weight * power);
                        }
                    },
                );
            }
            directions
        };
        axis.values.par_iter().map(channel).collect()
    }
}

impl Prepared {
    #[inline(always)]
    pub fn fill(&self, alpha: f64, beta: f64, spectrum: &mut [f64]) {
        let (nodes, channels) = (self.alpha_nodes, spectrum.len() / self.segments.len());
        for ((ln_frequency, segment), spectrum) in
            self.segments.iter().zip(spectrum.chunks_mut(channels))
        {
            match segment {
                Segment::Coherent(weights, ln_angles) => {
                    for ((value, weight), ln_angle) in
                        spectrum.iter_mut().zip(weights).zip(ln_angles)
                    {
                        *value = weight * exp(alpha * ln_frequency + beta * ln_angle);
                    }
                }
                Segment::Windowed(channels) => {
                    let lagrange = nodes.map(|node| {
                        nodes
                            .iter()
                            .filter(|&&other| other != node)
                            .map(|other| (alpha - other) / (node - other))
                            .product::<f64>()
                    });
                    let mut powers = vec![0.0; channels[0].ln_angle.len()];
                    for (value, directions) in spectrum.iter_mut().zip(channels) {
                        for (power, ln_angle) in powers.iter_mut().zip(&directions.ln_angle) {
                            *power = exp(alpha * ln_frequency + beta * ln_angle);
                        }
                        for (share, weights) in lagrange.iter().zip(&directions.weights) {
                            *value += share * dot(weights, &powers);
                        }
                    }
                }
            }
        }
    }
}
