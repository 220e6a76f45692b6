//! Ionisation by haloes too small for the grid, as in 21cmFAST (Mesinger, Furlanetto & Cen 2011).
//!
//! The density is filtered once per radius. A row of the design then sets one barrier per radius, and a
//! cell is ionised where any filtered field crosses its barrier.

use ndarray::{Array3, ArrayView3};
use rayon::prelude::*;

use super::collapse::Collapse;
use super::filtered::{Barriers, Field, crossings};
use super::spectrum::{self, Shells, Spectra};
use super::{Error, Progress, Sources, Space, Volume, check_positive, grid_bytes};
use crate::numerics::fft::{Fft, Modes, contiguous_mut, length_squared, mode};
use crate::numerics::math::{cube, square};
use crate::numerics::simd::vectorised;
use crate::physics::cosmology::{LinearPower, Transfer, collapsed_fraction};

/// The radius of a sphere of unit volume.
const UNIT_RADIUS: f64 = 0.620_350_491;
/// The sharp filter of radius R keeps the modes with kR below this, and so has the volume of the sphere.
const SHARP_EDGE: f64 = 1.0 / 0.413_566_994;
/// The ratio of successive radii.
const RADIUS_STEP: f64 = 1.1;
/// A cell whose collapsed mass is below this share of M_min holds no source.
const LEAST_SOURCE: f64 = 0.2;
/// The limit on the velocity gradient over H, which keeps the brightness finite.
const STEEPEST_GRADIENT: f32 = 0.2;

/// The radius of the sphere with a cell's volume.
pub(super) fn cell_radius(volume: &Volume) -> f64 {
    UNIT_RADIUS * volume.cell_size()
}

/// Refuses an M_min that is not below the mass of a cell.
pub fn check_m_min(volume: &Volume, m_min: f64) -> Result<(), Error> {
    check_positive("M_min", m_min)?;
    let cell_mass = volume.cell_mass();
    if m_min < cell_mass { Ok(()) } else { Err(Error::HeavierThanCell { m_min, cell_mass }) }
}

/// The most bytes that [`spectra`] holds at once, its input included, for R_mfp up to `r_mfp`.
pub fn memory(volume: &Volume, r_mfp: f64) -> u64 {
    let fields = ladder(volume, r_mfp).count() + 7;
    grid_bytes(volume.cells.saturating_add(1), fields as f64)
        .saturating_add(spectrum::memory(volume.cells))
}

/// The spectrum and mean x_HI of every row of a design. No row's result depends on the others.
pub fn spectra(
    volume: &Volume,
    density: ArrayView3<f32>,
    space: Space,
    shells: &Shells,
    design: &[Sources],
    progress: Progress,
) -> Result<Spectra, Error> {
    let universe = Universe::new(volume, density, design)?;
    let brightness = universe.brightness(space);
    let top_cutoff = |row: usize| cutoff(volume, top_radius(volume, design[row].r_mfp));
    let mut order: Vec<usize> = (0..design.len()).collect();
    order.sort_by_key(|&row| (top_cutoff(row), design[row].m_min.to_bits()));
    let (mut spectra, mut done) = (Spectra::zeros(shells, design.len()), 0);
    for group in order.chunk_by(|&a, &b| top_cutoff(a) == top_cutoff(b)) {
        let top = Field::filtered(&universe.modes, top_cutoff(group[0]));
        for batch in group.chunks(shells.batch()) {
            let rows = universe.batch(&top, &Vec::from_iter(batch.iter().map(|&row| design[row])));
            let measured = shells.measure(batch.len(), &brightness, |x| rows.painter(x));
            batch.iter().zip(measured).for_each(|(&row, measured)| spectra.set(row, measured));
            done += batch.len();
            progress(done, design.len());
        }
    }
    Ok(spectra)
}

/// x_HI in every cell, for one row.
pub fn neutral_field(
    volume: &Volume,
    density: ArrayView3<f32>,
    sources: Sources,
) -> Result<Array3<f32>, Error> {
    let universe = Universe::new(volume, density, &[sources])?;
    let top = Field::filtered(&universe.modes, cutoff(volume, top_radius(volume, sources.r_mfp)));
    let row = universe.batch(&top, &[sources]);
    let mut field = Array3::zeros(density.dim());
    (field.outer_iter_mut().into_par_iter().enumerate())
        .for_each(|(x, plane)| row.painter(x)(contiguous_mut(plane)));
    Ok(field)
}

/// The largest radius that is tried: no sphere is larger than the box.
fn top_radius(volume: &Volume, r_mfp: f64) -> f64 {
    r_mfp.min(UNIT_RADIUS * volume.side)
}

/// The radii between a cell's and the largest.
fn ladder(volume: &Volume, r_mfp: f64) -> impl Iterator<Item = f64> {
    let top = top_radius(volume, r_mfp);
    std::iter::successors(Some(cell_radius(volume)), |radius| Some(radius * RADIUS_STEP))
        .skip(2)
        .take_while(move |&radius| radius < top)
}

/// The largest squared length of a wave vector that passes the filter of this radius.
fn cutoff(volume: &Volume, radius: f64) -> usize {
    square(SHARP_EDGE / (radius.max(cell_radius(volume)) * volume.fundamental())) as usize
}

/// What all rows of a design share.
struct Universe<'a> {
    volume: &'a Volume,
    power: LinearPower,
    modes: Modes,
    /// The radius, field and σ of the cell itself, and then of each radius of the ladder.
    scales: Vec<(f64, Field, f64)>,
}

impl<'a> Universe<'a> {
    fn new(
        volume: &'a Volume,
        density: ArrayView3<f32>,
        design: &[Sources],
    ) -> Result<Self, Error> {
        volume.check_grid("density", density, -1.0)?;
        for sources in design {
            sources.check()?;
            check_m_min(volume, sources.m_min)?;
        }
        let power = volume.cosmology.linear_power(Transfer::Eh99);
        let modes = Fft::new(volume.cells).forward(density);
        let farthest = design.iter().map(|sources| sources.r_mfp).fold(0.0, f64::max);
        let radii =
            Vec::from_iter([cell_radius(volume)].into_iter().chain(ladder(volume, farthest)));
        let scale = |(rung, radius): (usize, f64)| {
            let field = match rung {
                0 => Field::new(density.iter().copied().collect()),
                _ => Field::filtered(&modes, cutoff(volume, radius)),
            };
            (radius, field, power.sigma_of_radius(radius))
        };
        let scales = radii.into_par_iter().enumerate().map(scale).collect();
        Ok(Self { volume, power, modes, scales })
    }

    /// The brightness that each cell would have if it were neutral, in mK.
    fn brightness(&self, space: Space) -> Vec<f32> {
        let Volume { cosmology, redshift, cells, .. } = *self.volume;
        let mean = cosmology.neutral_brightness(redshift) as f32;
        let real =
            self.scales[0].1.values(0..cells.pow(3)).iter().map(|delta| mean * (1.0 + delta));
        if space == Space::Real {
            return real.collect();
        }
        let (fft, rate) = (Fft::new(cells), cosmology.growth_rate(redshift) / cube(cells as f64));
        let gradient = fft.inverse(fft.modes_from(|m| {
            let along_sight = (m[2] * m[2]) as f32 / length_squared(m).max(1) as f32;
            mode(&self.modes, m) * (-rate as f32 * along_sight)
        }));
        let stretch = |gradient: &f32| 1.0 + gradient.clamp(-STEEPEST_GRADIENT, STEEPEST_GRADIENT);
        real.zip(&gradient).map(|(real, gradient)| real / stretch(gradient)).collect()
    }

    /// f(δ) on each scale that these sources reach, by its index. One past the last is the largest radius.
    fn collapses(&self, top: &Field, sources: Sources) -> Vec<(usize, Collapse)> {
        let Volume { cosmology, redshift, .. } = *self.volume;
        let growth = cosmology.fitted_growth(redshift);
        let lightest = growth * self.power.sigma_of_mass(sources.m_min);
        let mean = collapsed_fraction(lightest);
        let collapse = |field: &Field, sigma: f64| {
            Collapse::new(square(lightest) - square(growth * sigma), &field.distribution, mean)
        };
        let largest = top_radius(self.volume, sources.r_mfp);
        let below = self.scales.partition_point(|&(radius, ..)| radius < largest);
        let scales = self.scales[..below.max(1)].iter();
        let mut collapses =
            Vec::from_iter(scales.map(|(_, field, sigma)| collapse(field, *sigma)).enumerate());
        if below > 0 {
            collapses.push((self.scales.len(), collapse(top, self.power.sigma_of_radius(largest))));
        }
        collapses
    }

    /// Prepares at most 32 rows. `top` is the field at their largest radius.
    fn batch<'b>(&'b self, top: &'b Field, rows: &[Sources]) -> Batch<'b> {
        let populations: Vec<_> = rows
            .par_chunk_by(|a, b| (a.m_min, a.r_mfp) == (b.m_min, b.r_mfp))
            .map(|alike| (alike, self.collapses(top, alike[0])))
            .collect();
        let fields = self.scales.iter().map(|(_, field, _)| field).chain([top]);
        let mut batch = Batch {
            area: self.volume.cells.pow(2),
            fields: fields.map(|field| (field, Barriers::new())).collect(),
            rows: Vec::new(),
        };
        for (alike, collapses) in populations {
            let least = (LEAST_SOURCE * alike[0].m_min / self.volume.cell_mass()) as f32;
            let mut new_haloes = Some((collapses[0].1, least));
            for &Sources { zeta, .. } in alike {
                let bit = 1 << batch.rows.len();
                for (scale, collapse) in &collapses {
                    batch.fields[*scale].1.push((collapse.barrier(zeta), bit));
                }
                batch.rows.push(Row {
                    zeta: (zeta as f32).min(f32::MAX),
                    bit,
                    new_haloes: new_haloes.take(),
                });
            }
        }
        for (_, barriers) in &mut batch.fields {
            barriers.sort_by(|a, b| a.0.total_cmp(&b.0));
        }
        batch
    }
}

/// Rows that are ionised together.
struct Batch<'a> {
    /// The cells of a plane.
    area: usize,
    /// The unfiltered field first.
    fields: Vec<(&'a Field, Barriers)>,
    rows: Vec<Row>,
}

struct Row {
    zeta: f32,
    /// What marks the cells that this row ionises fully.
    bit: u32,
    /// f(δ) of single cells and the least source, unless they are those of the row before.
    new_haloes: Option<(Collapse, f32)>,
}

impl Batch<'_> {
    /// A function that writes x_HI on the plane `x`, for one row after another.
    fn painter(&self, x: usize) -> impl FnMut(&mut [f32]) {
        let plane = x * self.area..(x + 1) * self.area;
        let (density, ionised) =
            (self.fields[0].0.values(plane.clone()), crossings(&self.fields, plane));
        let (mut fractions, mut rows) = (vec![0.0; self.area], self.rows.iter());
        move |neutral| {
            let &Row { zeta, bit, new_haloes } = rows.next().expect("one call per row");
            if let Some((collapse, least)) = new_haloes {
                collapse.fill(density, least, &mut fractions);
            }
            let cells = fractions.iter().zip(&ionised);
            vectorised(
                #[inline(always)]
                move || {
                    for (neutral, (fraction, ionised)) in neutral.iter_mut().zip(cells) {
                        let partly = (1.0 - zeta * fraction).max(0.0);
                        *neutral = if ionised & bit == 0 { partly } else { 0.0 };
                    }
                },
            );
        }
    }
}
