//! Simulates a box: its density, then the spectra of a whole design in it, then those on the axis.

use ndarray::{ArrayView3, Axis};
use serde::Serialize;

use super::{array_profile, fill_block};
use crate::engine::{Context, Error, Outputs, Port, Profile, Result, Task, Work, block_range};
use crate::numerics::interpolate::resample_power;
use crate::numerics::math::cube;
use crate::physics::reionisation::spectrum::Shells;
use crate::physics::reionisation::{Sources, Space, Volume, lagrangian, subgrid};
use crate::report::data::{MAX_SLICE_SIDE, Slice, spread_indices};
use crate::study::observing::KeyedAxis;
use crate::study::values::{Column, Named, Seed};

pub const DENSITY: &str = "density";
pub const NEUTRAL_FRACTION: &str = "x_HI";
pub const SLICE: &str = "slice";
pub const WAVENUMBERS: &str = "k";
pub const POWER: &str = "power";

#[derive(Serialize)]
pub struct Density {
    pub signal: Volume,
    #[serde(flatten)]
    pub seed: Seed,
    pub purpose: &'static str,
}

impl Task for Density {
    fn profile(&self) -> Profile {
        let cells = cube(self.signal.cells as f64);
        Profile {
            memory: lagrangian::memory(self.signal.cells),
            disk: (4.0 * cells) as u64,
            seconds: 1.5e-6 * cells,
            portable: false,
            smaller: "lower `signal.cells`",
            ..Profile::light("density", 1)
        }
    }

    fn start<'a>(&'a self, context: Context<'a>) -> Result<Work<'a>> {
        let density = lagrangian::density(
            &self.signal,
            &self.seed.stream(self.purpose).named("density"),
            &|done, total| context.progress(done, total, ""),
        );
        Outputs::default()
            .numbers(
                DENSITY,
                density.as_standard_layout().as_slice().expect("the layout is standard"),
            )
            .done()
    }
}

/// The spectra of a design, in the box's own shells.
#[derive(Serialize)]
pub struct Ionise {
    pub signal: Volume,
    pub space: Space,
    pub density: Port,
    /// The ends of the axis.
    pub span: [f64; 2],
    pub rows: usize,
    pub parameters: Named<Column>,
    /// The largest mean free path, for the estimate of memory.
    #[serde(skip)]
    pub longest_path: f64,
}

impl Task for Ionise {
    fn profile(&self) -> Profile {
        let seconds = 5e-9 * cube(self.signal.cells as f64) * self.rows as f64;
        Profile {
            memory: subgrid::memory(&self.signal, self.longest_path),
            disk: 400 * self.rows as u64 + 200_000,
            seconds,
            portable: false,
            smaller: "lower `signal.cells`",
            ..Profile::light("signal", 1)
        }
    }

    fn start<'a>(&'a self, context: Context<'a>) -> Result<Work<'a>> {
        let (volume, failed) = (&self.signal, |error: crate::physics::reionisation::Error| {
            Error::Failed(error.to_string())
        });
        let (density, parameters) =
            (context.numbers::<f32>(&self.density)?, self.parameters.read(context, self.rows)?);
        let density = ArrayView3::from_shape([volume.cells; 3], &density)
            .expect("the density is of this box");
        let design: Vec<_> = parameters
            .rows()
            .into_iter()
            .map(|row| Sources { zeta: row[0], m_min: row[1], r_mfp: row[2] })
            .collect();
        let shells = Shells::covering(volume, self.span).map_err(failed)?;
        let spectra =
            subgrid::spectra(volume, density, self.space, &shells, &design, &|done, total| {
                context.progress(done, total, "")
            })
            .map_err(failed)?;

        let from_half = |row: &usize| (spectra.neutral_fraction[*row] - 0.5).abs();
        let shown = (0..self.rows)
            .min_by(|a, b| from_half(a).total_cmp(&from_half(b)))
            .expect("a design has rows");
        let field = subgrid::neutral_field(volume, density, design[shown]).map_err(failed)?;
        let (plane, kept) =
            (field.index_axis(Axis(2), 0), spread_indices(volume.cells, MAX_SLICE_SIDE));
        let Sources { zeta, m_min, .. } = design[shown];
        let slice = Slice {
            box_size: volume.side,
            neutral_fraction: kept
                .iter()
                .map(|&x| {
                    kept.iter()
                        .map(|&y| (f64::from(plane[[x, y]]) * 100.0).round() / 100.0)
                        .collect()
                })
                .collect(),
            caption: format!(
                "z = {}, ζ = {zeta:.1}, M_min = {m_min:.2e} M☉; the mean x_HI is {:.2}",
                volume.redshift, spectra.neutral_fraction[shown]
            ),
        };
        let outputs = Outputs::default()
            .numbers(WAVENUMBERS, &spectra.k)
            .numbers(POWER, &spectra.power.iter().copied().collect::<Vec<_>>());
        outputs.numbers(NEUTRAL_FRACTION, &spectra.neutral_fraction).json(SLICE, &slice).done()
    }
}

/// Interpolates shells onto the axis, and joins the redshifts.
#[derive(Serialize)]
pub struct ShellSignal {
    /// The wavenumbers and the power at each redshift.
    pub shells: Vec<[Port; 2]>,
    pub axis: KeyedAxis,
    pub rows: usize,
}

impl Task for ShellSignal {
    fn profile(&self) -> Profile {
        array_profile("signal", 1, self.rows, self.axis.width())
    }

    fn start<'a>(&'a self, context: Context<'a>) -> Result<Work<'a>> {
        let shells = self
            .shells
            .iter()
            .map(|[k, power]| Ok((context.numbers(k)?, context.numbers(power)?)))
            .collect::<Result<Vec<(Vec<f64>, Vec<f64>)>>>()?;
        let make = move |block| {
            let fill = |index: usize, spectrum: &mut [f64]| {
                for ((k, power), segment) in
                    shells.iter().zip(spectrum.chunks_mut(self.axis.values.len()))
                {
                    segment.copy_from_slice(&resample_power(
                        k,
                        &power[index * k.len()..][..k.len()],
                        &self.axis.values,
                    ));
                }
            };
            fill_block(block_range(block, self.rows), self.axis.width(), fill, |_| {
                "narrow the ranges in `parameters`".to_owned()
            })
        };
        Ok(Work::Blocks { rows: self.rows, make: Box::new(make) })
    }
}
