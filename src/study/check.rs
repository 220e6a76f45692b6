//! Decides whether the simulations can explain a spectrum, since a network answers anything.

use serde::{Deserialize, Serialize};

use super::forward::{Expected, Forward, Physics, Weighting};
use crate::numerics::math::{dot, square};
use crate::numerics::random::{Stream, uniform};

pub const CHECK_FILE: &str = "check.json";
/// The folder, beside that file, of the emulator that stands in for a signal without a formula.
pub const EMULATOR_FOLDER: &str = "check.emulator";
pub const FORMAT: u32 = 1;
/// A spectrum is refused only after fits from this many more starts have failed too.
const RESTARTS: u64 = 12;

/// The contents of [`CHECK_FILE`].
#[derive(Serialize, Deserialize)]
pub struct Check {
    pub format: u32,
    pub tolerance: Tolerance,
    /// The largest misfit that held-out rows make credible.
    pub limit: Misfit,
    #[serde(flatten)]
    pub physics: Physics,
}

/// The error of the expected spectrum itself, which adds to the noise.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tolerance {
    pub absolute: f64,
    /// As a share of the signal in each channel.
    pub relative: f64,
}

impl Tolerance {
    /// The weighting of `data`, if it holds this signal.
    pub fn weighting(self, forward: &Forward, signal: &[f64], data: &[f64]) -> Weighting {
        let noise = forward
            .corruptor
            .noise()
            .filter(|noise| noise.is_random())
            .map_or_else(|| vec![0.0; data.len()], |noise| noise.size(signal, data));
        let error = |(noise, signal): (f64, &f64)| {
            (square(noise) + square(self.absolute) + square(self.relative * signal))
                .sqrt()
                .max(1e-100)
        };
        forward.weighting(noise.into_iter().zip(signal).map(error).collect())
    }
}

/// How far a spectrum is from a model.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Misfit {
    /// The sum of squared residuals, each in units of its error.
    pub chi2: f64,
    /// The largest residual, which shows a spike that χ² would dilute.
    pub peak: f64,
}

impl Misfit {
    pub fn of(residual: &[f64]) -> Self {
        Self {
            chi2: dot(residual, residual),
            peak: residual.iter().fold(0.0, |peak, value| value.abs().max(peak)),
        }
    }

    /// The test is one-sided: real spectra are often smoother than simulated ones.
    pub fn is_within(self, limit: Self) -> bool {
        self.chi2 <= limit.chi2 && self.peak <= limit.peak
    }
}

/// The best fit to a spectrum.
pub struct Verdict {
    pub point: Vec<f64>,
    pub expected: Expected,
    pub weighting: Weighting,
    pub residual: Vec<f64>,
    pub misfit: Misfit,
}

/// Fits `data` from `start` and, while the misfit is beyond `limit`, from other points of the prior.
pub fn judge(
    forward: &Forward,
    tolerance: Tolerance,
    limit: Misfit,
    data: &[f64],
    start: Vec<f64>,
) -> Verdict {
    let fit_from = |start: Vec<f64>| {
        let weigh = |point: &[f64]| {
            let expected = forward.expected(&forward.values(point));
            (tolerance.weighting(forward, &expected.signal, data), expected)
        };
        let point = forward.fit(data, &weigh(&start).0, start);
        // Errors that follow the signal are taken again at the fitted one.
        let follows_signal = tolerance.relative > 0.0
            || forward
                .corruptor
                .noise()
                .is_some_and(|noise| noise.is_random() && !noise.is_independent());
        let point = if follows_signal { forward.fit(data, &weigh(&point).0, point) } else { point };
        let (weighting, expected) = weigh(&point);
        let residual = weighting.residual(data, &expected.observed);
        Verdict { misfit: Misfit::of(&residual), point, expected, weighting, residual }
    };
    let mut best = fit_from(start);
    for restart in 0..RESTARTS {
        if best.misfit.is_within(limit) {
            break;
        }
        let mut generator = Stream::new(0, 0, "restart").row(restart);
        let other = fit_from(best.point.iter().map(|_| uniform(&mut generator)).collect());
        if other.misfit.chi2 < best.misfit.chi2 || best.misfit.chi2.is_nan() {
            best = other;
        }
    }
    best
}
