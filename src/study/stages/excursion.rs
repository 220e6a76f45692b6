//! Simulates a box: its density, then the spectra of a whole design in it, then those on the axis.

use ndarray::{Array3, Axis};
use serde::Serialize;

use super::nbody::OTHER_ROUTES;
use super::{array_profile, fill_block};
use crate::engine::{Context, Error, Outputs, Port, Profile, Result, Task, Work, block_range};
use crate::numerics::interpolate::resample_power;
use crate::numerics::math::cube;
use crate::physics::reionisation::friends::Haloes;
use crate::physics::reionisation::nbody::Particles;
use crate::physics::reionisation::resolved::{self, Structure};
use crate::physics::reionisation::spectrum::{Shells, Spectra};
use crate::physics::reionisation::{Sources, Space, Volume, lagrangian, subgrid};
use crate::report::data::{MAX_SLICE_SIDE, Slice, spread_indices};
use crate::study::box_files::{KeyedFile, load_catalogue, load_grid, load_snapshot};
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

/// Where the matter and the haloes of a box come from. `count` is the number of particles.
#[derive(Clone, Serialize)]
#[serde(untagged)]
pub enum Matter {
    SubGrid {
        density: Port,
    },
    /// The particles' positions and velocities, and the haloes' sizes and positions.
    NBody {
        particles: [Port; 2],
        halos: [Port; 2],
        count: u64,
    },
    Grids {
        matter: KeyedFile,
        halo: KeyedFile,
    },
    ReionYuga {
        snapshot: KeyedFile,
        catalogue: KeyedFile,
        count: u64,
    },
}

impl Matter {
    /// The number of particles, if it has any.
    pub fn particles(&self) -> Option<u64> {
        match self {
            Self::NBody { count, .. } | Self::ReionYuga { count, .. } => Some(*count),
            Self::SubGrid { .. } | Self::Grids { .. } => None,
        }
    }
}

/// The spectra of a design, in the box's own shells.
#[derive(Serialize)]
pub struct Ionise {
    pub signal: Volume,
    pub space: Space,
    #[serde(flatten)]
    pub matter: Matter,
    /// The ends of the axis.
    pub span: [f64; 2],
    pub rows: usize,
    pub parameters: Named<Column>,
    /// The largest mean free path, for the estimate of memory.
    #[serde(skip)]
    pub longest_path: f64,
}

fn failed(error: impl ToString) -> Error {
    Error::Failed(error.to_string())
}

impl Ionise {
    /// The spectra of a design, and a slice through the row that is nearest to half ionised.
    fn ionise(&self, context: Context, design: &[Sources]) -> Result<(Spectra, Slice)> {
        let (volume, space) = (&self.signal, self.space);
        let shells = Shells::covering(volume, self.span).map_err(failed)?;
        let progress = |done, total| context.progress(done, total, "");
        let around_haloes = |structure: Structure| {
            let spectra = resolved::spectra(volume, structure, space, &shells, design, &progress)?;
            with_slice(volume, design, spectra, |row| {
                resolved::neutral_field(volume, structure, row)
            })
        };
        match &self.matter {
            Matter::SubGrid { density } => {
                let density = Array3::from_shape_vec([volume.cells; 3], context.numbers(density)?)
                    .expect("the density is of this box");
                let field = |row| subgrid::neutral_field(volume, density.view(), row);
                subgrid::spectra(volume, density.view(), space, &shells, design, &progress)
                    .and_then(|spectra| with_slice(volume, design, spectra, field))
            }
            Matter::NBody {
                particles: [positions, velocities], halos: [sizes, centres], ..
            } => {
                let (positions, velocities) =
                    (context.numbers(positions)?, context.numbers(velocities)?);
                let haloes =
                    Haloes { sizes: context.numbers(sizes)?, positions: context.numbers(centres)? };
                around_haloes(Structure::Particles(&Particles { positions, velocities }, &haloes))
            }
            Matter::Grids { matter, halo } => {
                let (matter, halo) =
                    (load_grid(matter).map_err(failed)?, load_grid(halo).map_err(failed)?);
                around_haloes(Structure::Grids { matter: matter.view(), halo: halo.view() })
            }
            Matter::ReionYuga { snapshot, catalogue, .. } => around_haloes(Structure::Particles(
                &load_snapshot(snapshot).map_err(failed)?,
                &load_catalogue(catalogue).map_err(failed)?,
            )),
        }
        .map_err(failed)
    }
}

fn with_slice<E>(
    volume: &Volume,
    design: &[Sources],
    spectra: Spectra,
    neutral_field: impl FnOnce(Sources) -> std::result::Result<Array3<f32>, E>,
) -> std::result::Result<(Spectra, Slice), E> {
    let from_half = |row: &usize| (spectra.neutral_fraction[*row] - 0.5).abs();
    let shown = (0..design.len())
        .min_by(|a, b| from_half(a).total_cmp(&from_half(b)))
        .expect("a design has rows");
    let field = neutral_field(design[shown])?;
    let (plane, kept) =
        (field.index_axis(Axis(2), 0), spread_indices(volume.cells, MAX_SLICE_SIDE));
    let line = |&y: &usize| {
        kept.iter().map(|&x| (f64::from(plane[[x, y]]) * 100.0).round() / 100.0).collect()
    };
    let Sources { zeta, m_min, .. } = design[shown];
    let mass = if m_min > 0.0 { format!(", M_min = {m_min:.2e} M☉") } else { String::new() };
    let caption = format!(
        "z = {}, ζ = {zeta:.1}{mass}; the mean x_HI is {:.2}",
        volume.redshift, spectra.neutral_fraction[shown]
    );
    let neutral_fraction = kept.iter().map(line).collect();
    Ok((spectra, Slice { box_size: volume.side, neutral_fraction, caption }))
}

impl Task for Ionise {
    fn profile(&self) -> Profile {
        let (cells, particles) = (self.signal.cells, self.matter.particles().unwrap_or(0));
        let around_haloes = resolved::memory(cells, particles);
        let (memory, smaller) = match self.matter {
            Matter::SubGrid { .. } => {
                (subgrid::memory(&self.signal, self.longest_path), "lower `signal.cells`")
            }
            // The stored particles are held beside their copy.
            Matter::NBody { .. } => (around_haloes.saturating_add(16 * particles), OTHER_ROUTES),
            Matter::Grids { .. } => (around_haloes, "use coarser grids"),
            Matter::ReionYuga { .. } => (
                around_haloes,
                "lower `signal.cells`, or grid the particles and give halos = { matter = \"…\", halo = \"…\" }",
            ),
        };
        Profile {
            memory,
            disk: 400 * self.rows as u64 + 200_000,
            seconds: 5e-9 * cube(cells as f64) * self.rows as f64,
            portable: false,
            smaller,
            ..Profile::light("signal", 2)
        }
    }

    fn start<'a>(&'a self, context: Context<'a>) -> Result<Work<'a>> {
        let parameters = self.parameters.read(context, self.rows)?;
        // Grids have no M_min: all their haloes shine.
        let columns = ["zeta", "M_min", "R_mfp"].map(|name| self.parameters.position(name));
        let sources = |row: usize| {
            let [zeta, m_min, r_mfp] =
                columns.map(|column| column.map_or(0.0, |column| parameters[[row, column]]));
            Sources { zeta, m_min, r_mfp }
        };
        let (spectra, slice) =
            self.ionise(context, &Vec::from_iter((0..self.rows).map(sources)))?;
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
