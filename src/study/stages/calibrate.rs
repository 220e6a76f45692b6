//! Measures, on held-out rows, how badly a spectrum that the simulations do explain can fit.

use rayon::prelude::*;
use serde::Serialize;

use crate::engine::{Context, Outputs, Port, Profile, Result, Task, Work};
use crate::numerics::math::{dot, square};
use crate::physics::signals::Formula;
use crate::report::data::spread_indices;
use crate::study::check::{self, CHECK_FILE, Check, Misfit, Tolerance};
use crate::study::examples::{Piece, pieces, select};
use crate::study::forward::{Forward, Physics};
use crate::study::model::ModelPorts;
use crate::study::observing::Observing;
use crate::study::values::{Column, Named, Prior, row};

/// About this many held-out rows are looked at.
const ROWS: usize = 1000;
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
            ..Profile::light("calibrate", 1)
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
        let misfit = |(_, data, expected): &(_, Vec<f64>, crate::study::forward::Expected)| {
            Misfit::of(
                &tolerance
                    .weighting(&forward, &expected.signal, data)
                    .residual(data, &expected.observed),
            )
        };
        let (chi2, peaks) =
            rows.par_iter().map(misfit).map(|misfit| (misfit.chi2, misfit.peak)).unzip();
        let freedom = tolerance.weighting(&forward, &rows[0].0, &rows[0].1).freedom().max(1) as f64;
        // Few rows say little of a tail, so neither limit goes below what Gaussian errors reach once in 30,000 spectra.
        let gaussian = freedom
            * crate::numerics::math::cube(
                1.0 - 2.0 / (9.0 * freedom) + 4.0 * (2.0 / (9.0 * freedom)).sqrt(),
            );
        let limit = Misfit {
            chi2: quantile(chi2, 0.998).max(gaussian),
            peak: quantile(peaks, 0.998).max((square(4.2) + 2.0 * libm::log(freedom)).sqrt()),
        };
        let check = Check { format: check::FORMAT, tolerance, limit, physics: forward.physics };
        Outputs::default().json(CHECK_FILE, &check).done()
    }
}

/// The least value that at least `share` of the values do not exceed.
fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((share * values.len() as f64) as usize).min(values.len() - 1)].min(f64::MAX)
}
