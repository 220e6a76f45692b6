//! Ionisation by haloes too small for the grid, as in 21cmFAST (Mesinger, Furlanetto & Cen 2011).
//!
//! The density is filtered once per radius. A row of the design then sets one barrier per radius, and a
//! cell is ionised where any filtered field crosses its barrier.

use ndarray::{Array3, ArrayView3};
use rayon::prelude::*;

use super::collapse::{Collapse, Distribution, Table};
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
            let sources: Vec<Sources> = batch.iter().map(|&row| design[row]).collect();
            let populations: Vec<Population> = sources
                .par_chunk_by(|a, b| (a.m_min, a.r_mfp) == (b.m_min, b.r_mfp))
                .map(|alike| universe.population(&top, alike))
                .collect();
            let measured = shells.measure(batch.len(), &brightness, |x| painter(&populations, x));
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
    let populations = [universe.population(&top, &[sources])];
    let mut field = Array3::zeros(density.dim());
    (field.outer_iter_mut().into_par_iter().enumerate())
        .for_each(|(x, plane)| painter(&populations, x)(contiguous_mut(plane)));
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

/// The overdensity on one scale.
struct Field {
    cells: usize,
    values: Vec<f32>,
    /// The highest value on each line of sight. Most lines never reach a barrier, and are not read.
    peaks: Vec<f32>,
    distribution: Distribution,
}

impl Field {
    fn new(cells: usize, mut values: Vec<f32>) -> Self {
        let mut range = [f32::INFINITY, -1.0];
        let floor_and_find_peak = |line: &mut [f32]| {
            // Positive numbers are ordered as their bits are, and integer extremes vectorise.
            let (least, most) = vectorised(
                #[inline(always)]
                || {
                    line.iter_mut().fold((u32::MAX, 0), |(least, most), delta| {
                        *delta = delta.max(-1.0 + 1e-7);
                        let bits = (1.0 + *delta).to_bits();
                        (least.min(bits), most.max(bits))
                    })
                },
            );
            let peak = (f32::from_bits(most).next_up() - 1.0).next_up();
            range = [range[0].min(f32::from_bits(least) - 1.0), range[1].max(peak)];
            peak
        };
        let peaks = values.chunks_mut(cells).map(floor_and_find_peak).collect();
        Self { cells, distribution: Distribution::new(&values, range), values, peaks }
    }

    fn filtered(modes: &Modes, cutoff: usize) -> Self {
        let cells = modes.dim().0;
        let (fft, scale) = (Fft::pruned(cells, cutoff.isqrt()), cube(cells as f64).recip() as f32);
        let kept = fft.modes_from(|m| {
            if length_squared(m) <= cutoff { mode(modes, m) * scale } else { Default::default() }
        });
        Self::new(cells, fft.inverse(kept).into_raw_vec_and_offset().0)
    }
}

/// What all rows of a design share.
struct Universe<'a> {
    volume: &'a Volume,
    power: LinearPower,
    modes: Modes,
    unfiltered: Field,
    /// Each radius of the ladder with its field and σ.
    rungs: Vec<(f64, Field, f64)>,
}

/// The rows that share M_min and R_mfp.
struct Population<'a> {
    /// The unfiltered field first.
    fields: Vec<&'a Field>,
    table: Table,
    /// ζ, and the barrier of each field.
    rows: Vec<(f32, Vec<f32>)>,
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
        let radii: Vec<f64> = ladder(volume, farthest).collect();
        let rung = |radius: f64| {
            (radius, Field::filtered(&modes, cutoff(volume, radius)), power.sigma_of_radius(radius))
        };
        let rungs = radii.into_par_iter().map(rung).collect();
        let unfiltered = Field::new(volume.cells, density.iter().copied().collect());
        Ok(Self { volume, power, modes, unfiltered, rungs })
    }

    /// The brightness that each cell would have if it were neutral, in mK.
    fn brightness(&self, space: Space) -> Vec<f32> {
        let Volume { cosmology, redshift, cells, .. } = *self.volume;
        let mean = cosmology.neutral_brightness(redshift) as f32;
        let real = self.unfiltered.values.iter().map(|delta| mean * (1.0 + delta));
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

    /// `top` is the field at the largest radius of these rows.
    fn population<'b>(&'b self, top: &'b Field, alike: &[Sources]) -> Population<'b> {
        let (volume, Sources { m_min, r_mfp, .. }) = (self.volume, alike[0]);
        let (smallest, largest) = (cell_radius(volume), top_radius(volume, r_mfp));
        let mut scales = vec![(&self.unfiltered, self.power.sigma_of_radius(smallest))];
        let rungs = self.rungs.iter().take_while(|(radius, ..)| *radius < largest);
        scales.extend(rungs.map(|(_, field, sigma)| (field, *sigma)));
        if largest > smallest {
            scales.push((top, self.power.sigma_of_radius(largest)));
        }
        let growth = volume.cosmology.fitted_growth(volume.redshift);
        let lightest = growth * self.power.sigma_of_mass(m_min);
        let mean = collapsed_fraction(lightest);
        let collapse = |&(field, sigma): &(&Field, f64)| {
            Collapse::new(square(lightest) - square(growth * sigma), &field.distribution, mean)
        };
        let collapses: Vec<Collapse> = scales.iter().map(collapse).collect();
        let row = |&Sources { zeta, .. }: &Sources| {
            let barriers = collapses.iter().map(|collapse| collapse.barrier(zeta)).collect();
            ((zeta as f32).min(f32::MAX), barriers)
        };
        Population {
            fields: scales.iter().map(|&(field, _)| field).collect(),
            table: collapses[0].table(LEAST_SOURCE * m_min / volume.cell_mass()),
            rows: alike.iter().map(row).collect(),
        }
    }
}

/// A function that writes x_HI on the plane `x`, for one row of the populations after another.
fn painter(populations: &[Population], x: usize) -> impl FnMut(&mut [f32]) {
    let cells = populations[0].fields[0].cells;
    let (lines, plane) = (x * cells..(x + 1) * cells, x * cells * cells..(x + 1) * cells * cells);
    let mut fractions = vec![0.0; plane.len()];
    let mut rows =
        populations.iter().flat_map(|all| all.rows.iter().enumerate().map(move |row| (all, row)));
    move |neutral| {
        let (population, (place, (zeta, barriers))) = rows.next().expect("one call per row");
        if place == 0 {
            population.table.fill(&population.fields[0].values[plane.clone()], &mut fractions);
        }
        let zeta = *zeta;
        vectorised(
            #[inline(always)]
            || {
                for (neutral, fraction) in neutral.iter_mut().zip(&fractions) {
                    *neutral = (1.0 - zeta * fraction).max(0.0);
                }
                for (field, &barrier) in population.fields.iter().zip(barriers) {
                    let density = field.values[plane.clone()].chunks_exact(cells);
                    let sights = neutral.chunks_exact_mut(cells).zip(density);
                    for ((neutral, density), &peak) in sights.zip(&field.peaks[lines.clone()]) {
                        if peak > barrier {
                            for (neutral, &delta) in neutral.iter_mut().zip(density) {
                                *neutral *= f32::from(delta <= barrier);
                            }
                        }
                    }
                }
            },
        );
    }
}
