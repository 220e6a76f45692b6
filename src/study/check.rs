//! Decides whether the simulations can explain a spectrum, since a network answers anything.

use serde::{Deserialize, Serialize};

use super::forward::{Expected, Forward, Physics, Weighting};
use crate::numerics::math::{dot, square};
use crate::numerics::random::{Stream, uniform};

pub const CHECK_FILE: &str = "check.json";
/// The folder, beside that file, of the emulator that stands in for a signal without a formula.
pub const EMULATOR_FOLDER: &str = "check.emulator";
pub const FORMAT: u32 = 1;
/// A spectrum is refused only after fits from more starts have failed too: this number over that of its channels,
/// within the range below, so that a refusal takes about as long on any axis.
const RESTART_CHANNELS: usize = 10_000;
const RESTARTS: [usize; 2] = [8, 48];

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

/// A [`Check`] ready to run.
pub struct Checker {
    pub forward: Forward,
    pub tolerance: Tolerance,
    pub limit: Misfit,
}

impl Checker {
    fn fit_from(&self, data: &[f64], point: Vec<f64>) -> Verdict {
        let (forward, tolerance) = (&self.forward, self.tolerance);
        let weigh = |expected: &Expected| tolerance.weighting(forward, &expected.signal, data);
        let start = forward.expected(&forward.values(&point));
        let mut weighting = weigh(&start);
        let (mut point, mut expected) = forward.fit(data, &weighting, point, start);
        // Errors that follow the signal are taken again at the fitted one.
        if tolerance.relative > 0.0 || self.has_binned_noise() {
            (point, expected) = forward.fit(data, &weigh(&expected), point, expected);
            weighting = weigh(&expected);
        }
        let residual = weighting.residual(data, &expected.observed);
        Verdict { misfit: Misfit::of(&residual), point, expected, weighting, residual }
    }

    fn has_binned_noise(&self) -> bool {
        let noise = self.forward.corruptor.noise();
        noise.is_some_and(|noise| noise.is_random() && !noise.is_independent())
    }

    /// Fits `data` from `start` and, while the misfit is beyond the limit, from other points of the prior.
    pub fn judge(&self, data: &[f64], start: Vec<f64>) -> Verdict {
        self.search(data, start, (RESTART_CHANNELS / data.len()).clamp(RESTARTS[0], RESTARTS[1]))
    }

    fn search(&self, data: &[f64], start: Vec<f64>, restarts: usize) -> Verdict {
        let mut best = self.fit_from(data, start);
        for restart in 0..restarts as u64 {
            if best.misfit.is_within(self.limit) {
                break;
            }
            let mut generator = Stream::new(0, 0, "restart").row(restart);
            let start = best.point.iter().map(|_| uniform(&mut generator)).collect();
            let other = self.fit_from(data, start);
            if other.misfit.chi2 < best.misfit.chi2 || best.misfit.chi2.is_nan() {
                best = other;
            }
        }
        best
    }

    /// The degrees of freedom of a fit's χ², where the noise of each channel is drawn on its own.
    pub fn freedom(&self, fit: &Verdict) -> Option<usize> {
        let noise = self.forward.corruptor.noise().filter(|noise| noise.is_independent());
        noise.map(|_| fit.weighting.freedom().saturating_sub(fit.point.len()))
    }

    /// Whether a spectrum that is far from any fit would be explained if its values were in mK.
    fn fits_as_millikelvin(&self, data: &[f64], fit: &Verdict) -> bool {
        let is_global = !self.forward.physics.setup.axis.unit.is_wavenumber();
        is_global && fit.misfit.chi2 > 1e4 * self.limit.chi2 && {
            let kelvin: Vec<_> = data.iter().map(|value| value / 1e3).collect();
            let fit = self.search(&kelvin, vec![0.5; fit.point.len()], 4);
            // Under a marginalised foreground anything small enough fits, but shows too little noise.
            let least = self.freedom(&fit).unwrap_or(0) as f64 / 4.0;
            fit.misfit.is_within(self.limit) && fit.misfit.chi2 >= least
        }
    }

    /// Why the best fit to `data` is too bad, if it is.
    pub fn objection(&self, data: &[f64], fit: &Verdict) -> Option<String> {
        let (Misfit { chi2, peak }, limit) = (fit.misfit, self.limit);
        if fit.misfit.is_within(limit) {
            return None;
        } else if !chi2.is_finite() {
            return Some("no point of the prior gives a finite χ²".to_owned());
        }
        let size =
            |value: f64| if value < 1e5 { format!("{value:.1}") } else { format!("{value:.1e}") };
        let axis = &self.forward.physics.setup.axis;
        let worst = fit.residual.iter().position(|value| value.abs() == peak).unwrap_or(0);
        let channel = axis.shown()[worst % axis.values.len()];
        let mut text = format!(
            "its best fit within the prior has χ² = {}, where simulated spectra stay below {}\n  \
             the largest residual is {}σ, at {} {}, where they stay below {}σ",
            size(chi2),
            size(limit.chi2),
            size(peak),
            (channel * 1e3).round() / 1e3,
            axis.unit.name(),
            size(limit.peak),
        );
        let pressed: Vec<_> = (self.forward.varying().zip(&fit.point))
            .filter(|(_, position)| !(1e-6..1.0 - 1e-6).contains(*position))
            .map(|((name, prior), position)| format!("{name} = {}", prior.at(position.round())))
            .collect();
        if self.fits_as_millikelvin(data, fit) {
            text += "\n  it would fit if its values were in mK; if they are, put `[mK]` in their header";
        } else if !pressed.is_empty() {
            text += &format!("\n  the fit stops at the end of a range: {}", pressed.join(", "));
        }
        Some(text)
    }
}
