//! Measures, on held-out rows, how badly a spectrum that the simulations do explain can fit.

use rayon::prelude::*;
use serde::Serialize;

use crate::engine::{Context, Outputs, Port, Profile, Result, Task, Work};
use crate::numerics::math::{cube, dot, square};
use crate::physics::signals::Formula;
use crate::report::data::spread_indices;
use crate::study::check::{self, CHECK_FILE, Check, Misfit, Tolerance};
use crate::study::examples::{Piece, pieces, select};
use crate::study::forward::{Expected, Forward, Physics};
use crate::study::model::ModelPorts;
use crate::study::observing::Observing;
use crate::study::values::{Column, Named, Prior, row};

/// About this many held-out rows are looked at.
const ROWS: usize = 1000;
/// The share of true spectra that may lie beyond each limit.
const REFUSED: f64 = 0.002;
/// Without noise, a spectrum may still differ from a formula by this share of a typical signal.
const NOISELESS_TOLERANCE: f64 = 1e-3;

/// [`Physics`] as a stage holds it.
#[derive(Clone, Serialize)]
pub struct Simulator {
    pub formula: Option<Formula>,
    pub emulator: Option<ModelPorts>,
    pub priors: Named<Prior>,
    pub signal_parameters: usize,
    #[serde(flatten)]
    pub observing: Observing,
}

impl Simulator {
    pub fn open(&self, context: Context) -> Result<Forward> {
        let physics = Physics {
            formula: self.formula,
            parameters: self.priors.0.clone(),
            signal_parameters: self.signal_parameters,
            setup: self.observing.setup(context)?,
        };
        Ok(Forward::new(
            physics,
            self.emulator.as_ref().map(|ports| ports.load(context)).transpose()?,
        )
        .expect("a signal has a formula or an emulator"))
    }
}

#[derive(Serialize)]
pub struct Calibrate {
    #[serde(flatten)]
    pub simulator: Simulator,
    pub signal: Port,
    pub observed: Port,
    /// The true value of each of the simulator's parameters.
    pub parameters: Named<Column>,
    /// The validation and the test rows.
    pub held_out: [Port; 2],
}

impl Task for Calibrate {
    fn profile(&self) -> Profile {
        let width = self.simulator.observing.axis.width() as u64;
        Profile {
            memory: (64 << 20) + 48 * ROWS as u64 * width,
            disk: 60 * width + 4096,
            ..Profile::light("calibrate", 2)
        }
    }

    fn start<'a>(&'a self, context: Context<'a>) -> Result<Work<'a>> {
        let (forward, signals, observed) = (
            self.simulator.open(context)?,
            context.rows(&self.signal)?,
            context.rows(&self.observed)?,
        );
        let (truth, mut held_out) = (
            self.parameters.read(context, signals.count())?,
            [context.numbers::<u32>(&self.held_out[0])?, context.numbers(&self.held_out[1])?]
                .concat(),
        );
        held_out.sort_unstable();
        let all = pieces(&held_out, 0..1);
        let read = |piece: Piece| {
            let (signals, observed) =
                (select(&signals, piece.rows)?, select(&observed, piece.rows)?);
            let one = |(index, &number): (usize, &u32)| {
                (
                    row(&signals, index).to_vec(),
                    row(&observed, index).to_vec(),
                    forward.expected(row(&truth, number as usize)),
                )
            };
            Ok(piece.rows.iter().enumerate().map(one).collect::<Vec<_>>())
        };
        let chosen = spread_indices(all.len(), (ROWS * all.len()).div_ceil(held_out.len()));
        let rows: Vec<_> = chosen
            .into_par_iter()
            .map(|index| read(all[index]))
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect();

        // The median keeps a few rows that an emulator misses from loosening the check for all.
        let typical = |size: &dyn Fn(&[f64], &[f64]) -> f64| {
            quantile(
                rows.iter().map(|(signal, _, expected)| size(signal, &expected.signal)).collect(),
                0.5,
            )
        };
        let rms = |values: Vec<f64>| (dot(&values, &values) / values.len() as f64).sqrt();
        let least = NOISELESS_TOLERANCE * typical(&|signal, _| rms(signal.to_vec()));
        let error = typical(&|signal, emulated| {
            rms(signal.iter().zip(emulated).map(|(a, b)| a - b).collect())
        });
        let tolerance = if self.simulator.observing.axis.unit.is_wavenumber() {
            Tolerance {
                absolute: least,
                relative: typical(&|signal, emulated| {
                    rms(signal
                        .iter()
                        .zip(emulated)
                        .map(|(a, b)| (a - b) / (b.abs() + least).max(1e-100))
                        .collect())
                }),
            }
        } else {
            Tolerance {
                absolute: if self.simulator.observing.corruptions.draws_noise() {
                    error
                } else {
                    error.max(least)
                },
                relative: 0.0,
            }
        };

        // The best fit is no worse than the truth, so limits taken at the truth refuse fewer still.
        let misfits = |stretch: f64| -> (Vec<_>, Vec<_>) {
            let misfit = |(signal, data, expected): &(Vec<f64>, Vec<f64>, Expected)| {
                let errors =
                    expected.signal.iter().zip(signal).map(|(a, b)| (stretch - 1.0) * (a - b));
                let model: Vec<_> =
                    expected.observed.iter().zip(errors).map(|(a, b)| a + b).collect();
                Misfit::of(
                    &tolerance.weighting(&forward, &expected.signal, data).residual(data, &model),
                )
            };
            rows.par_iter().map(misfit).map(|misfit| (misfit.chi2, misfit.peak)).unzip()
        };
        let freedom = tolerance.weighting(&forward, &rows[0].0, &rows[0].1).freedom().max(1) as f64;
        // An emulator's errors have a tail that few rows miss: the worst of n grows about as the cube root of n.
        let (chi2, peaks) = misfits(libm::cbrt(1.0 / (REFUSED * rows.len() as f64)).max(1.0));
        let seen = limit(misfits(1.0), freedom);
        let limit = Misfit {
            chi2: seen.chi2.max(quantile(chi2, 1.0 - REFUSED)),
            peak: seen.peak.max(quantile(peaks, 1.0 - REFUSED)),
        };
        let check = Check { format: check::FORMAT, tolerance, limit, physics: forward.physics };
        Outputs::default().json(CHECK_FILE, &check).done()
    }
}

/// The misfit that held-out rows with these χ² and peaks make credible.
fn limit((chi2, peaks): (Vec<f64>, Vec<f64>), freedom: f64) -> Misfit {
    // Wilson and Hilferty's quantile of a χ², as a multiple of its mean.
    let reach = |freedom: f64, sigmas: f64| {
        let variance = 2.0 / (9.0 * freedom);
        cube(1.0 - variance + sigmas * variance.sqrt())
    };
    let mean = chi2.iter().sum::<f64>() / chi2.len() as f64;
    let variance = chi2.iter().map(|chi2| square(chi2 - mean)).sum::<f64>() / chi2.len() as f64;
    // Few rows say little of a tail, so neither limit goes below what Gaussian errors reach once in 30,000 spectra.
    let seen = Misfit {
        chi2: quantile(chi2, 1.0 - REFUSED).max(freedom * reach(freedom, 4.0)),
        peak: quantile(peaks, 1.0 - REFUSED).max((square(4.2) + 2.0 * libm::log(freedom)).sqrt()),
    };
    // Errors that channels share, as an emulator's or a bin's, act as fewer degrees of freedom, with a longer tail.
    let tail = mean * reach((2.0 * square(mean) / variance).max(1.0), 3.0);
    let margin = if variance > 0.0 && tail.is_finite() { (tail / seen.chi2).max(1.0) } else { 1.0 };
    Misfit { chi2: margin * seen.chi2, peak: margin.sqrt() * seen.peak }
}

/// The least value that at least `share` of the values do not exceed.
fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((share * values.len() as f64) as usize).min(values.len() - 1)].min(f64::MAX)
}
