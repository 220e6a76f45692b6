//! Ionisation by resolved haloes, as in ReionYuga (Choudhury, Haehnelt & Regan 2009; Majumdar et al. 2014).
//!
//! The rows of a design that keep the same haloes share one pass over the smoothing spheres.

use std::collections::BTreeMap;

use ndarray::{Array3, ArrayView3, Zip};
use rayon::prelude::*;

use super::cloud::{Layers, wrap};
use super::friends::{FEWEST_PARTICLES, Haloes};
use super::nbody::{Particles, particle_mass};
use super::spectrum::{self, Measurement, Shells, Spectra, total};
use super::spheres::{Ratios, Smoother, spheres};
use super::{Error, Progress, Sources, Space, Volume, check_positive, grid_bytes};
use crate::numerics::fft::{contiguous, contiguous_mut};
use crate::numerics::math::cube;

/// The most halo populations that share one smoothing of the matter.
const LARGEST_BATCH: u64 = 16;
/// The room that those populations may take.
const BATCH_BYTES: u64 = 1 << 29;

/// Where the matter and the haloes are.
#[derive(Clone, Copy)]
pub enum Structure<'a> {
    /// An N-body snapshot and its haloes. M_min is rounded to a whole number of particles.
    Particles(&'a Particles, &'a Haloes),
    /// Masses per cell, both in any one unit. Every halo shines, so M_min is not read.
    Grids {
        /// All matter.
        matter: ArrayView3<'a, f32>,
        /// The matter in haloes.
        halo: ArrayView3<'a, f32>,
    },
}

/// Refuses an M_min below the lightest halo that `particles` particles resolve.
pub fn check_m_min(volume: &Volume, particles: u64, m_min: f64) -> Result<(), Error> {
    check_positive("M_min", m_min)?;
    let lightest = f64::from(FEWEST_PARTICLES) * particle_mass(volume, particles);
    // The slack lets the floor pass as the message rounds it.
    if m_min >= 0.999 * lightest { Ok(()) } else { Err(Error::TooFewParticles { m_min, lightest }) }
}

/// The most bytes that [`spectra`] holds at once, its inputs included. Grids have no particles.
pub fn memory(cells: usize, particles: u64) -> u64 {
    grid_bytes(cells.saturating_add(1), (10 + 3 * batch(cells)) as f64)
        .saturating_add(spectrum::memory(cells))
        .saturating_add(particles.saturating_mul(36))
}

fn batch(cells: usize) -> usize {
    (BATCH_BYTES / grid_bytes(cells, 3.0).max(1)).clamp(1, LARGEST_BATCH) as usize
}

/// The spectrum and mean x_HI of every row of a design. No row's result depends on the others.
pub fn spectra(
    volume: &Volume,
    structure: Structure,
    space: Space,
    shells: &Shells,
    design: &[Sources],
    progress: Progress,
) -> Result<Spectra, Error> {
    let universe = Universe::new(volume, structure, design)?;
    let mean = volume.cosmology.neutral_brightness(volume.redshift) as f32;
    let mut spectra = Spectra::zeros(shells, design.len());
    match (space, &universe.particles) {
        (Space::Real, _) => {
            let matter = contiguous(universe.matter.view());
            let brightness: Vec<f32> = matter.par_iter().map(|matter| mean * matter).collect();
            universe.ionise(design, progress, |ratios, rows| {
                for batch in rows.chunks(shells.batch()) {
                    let measured = shells.measure(batch.len(), &brightness, |x| {
                        let mut rows = batch.iter().map(|&row| design[row].zeta);
                        move |plane| ratios.paint(rows.next().expect("one call per row"), x, plane)
                    });
                    batch.iter().zip(measured).for_each(|(&row, result)| spectra.set(row, result));
                }
            });
        }
        (Space::Redshift, Some(particles)) => {
            let mut neutral = Array3::zeros(universe.matter.dim());
            let mut masses = vec![0.0; particles.points().len()];
            let each = mean * universe.particle_weight();
            universe.ionise(design, progress, |ratios, rows| {
                for &row in rows {
                    let neutral_fraction = paint(ratios, design[row].zeta, &mut neutral);
                    particles.sample(contiguous(neutral.view()), &mut masses);
                    let power = shells.power(|x, plane| {
                        particles
                            .deposit(x, plane, |i, &[.., seen_at]| (seen_at, each * masses[i]));
                    });
                    spectra.set(row, Measurement { power, neutral_fraction });
                }
            });
        }
        (Space::Redshift, None) => return Err(Error::NoVelocities),
    }
    Ok(spectra)
}

/// x_HI in every cell, for one row.
pub fn neutral_field(
    volume: &Volume,
    structure: Structure,
    sources: Sources,
) -> Result<Array3<f32>, Error> {
    let universe = Universe::new(volume, structure, &[sources])?;
    let mut field = Array3::zeros(universe.matter.dim());
    universe.ionise(&[sources], &|_, _| {}, |ratios, _| {
        paint(ratios, sources.zeta, &mut field);
    });
    Ok(field)
}

/// Writes x_HI in every cell, and gives its mean.
fn paint(ratios: &Ratios, zeta: f64, field: &mut Array3<f32>) -> f64 {
    let paint_plane = |(x, plane)| {
        let plane = contiguous_mut(plane);
        ratios.paint(zeta, x, plane);
        total(plane)
    };
    let sums: Vec<f64> =
        field.outer_iter_mut().into_par_iter().enumerate().map(paint_plane).collect();
    sums.iter().sum::<f64>() / field.len() as f64
}

/// What all rows of a design share.
struct Universe<'a> {
    volume: &'a Volume,
    structure: Structure<'a>,
    /// The mean mass of a cell, in the structure's unit.
    mean_mass: f64,
    /// The density over its mean.
    matter: Array3<f32>,
    /// Each particle's position, and the z at which it is seen.
    particles: Option<Layers<4>>,
}

impl<'a> Universe<'a> {
    fn new<'b: 'a>(
        volume: &'a Volume,
        structure: Structure<'b>,
        design: &[Sources],
    ) -> Result<Self, Error> {
        design.iter().try_for_each(Sources::check)?;
        match structure {
            Structure::Particles(all @ Particles { positions, velocities }, haloes) => {
                let count = positions.len();
                if velocities.len() != count || haloes.sizes.len() != haloes.positions.len() {
                    return Err(Error::Ragged);
                }
                design.iter().try_for_each(|row| check_m_min(volume, count as u64, row.m_min))?;
                let Volume { cosmology, redshift, side, cells } = *volume;
                let per_velocity = ((1.0 + redshift) / (cosmology.hubble(redshift) * side)) as f32;
                let particles = Layers::new(cells, count, |i| {
                    let [x, y, z] = positions[i];
                    [x, y, z, wrap(z + per_velocity * velocities[i])]
                });
                let mean_mass = count as f64 / cube(cells as f64);
                let matter = particles.grid(|_| mean_mass.recip() as f32);
                let structure = Structure::Particles(all, haloes);
                Ok(Self { volume, structure, mean_mass, matter, particles: Some(particles) })
            }
            Structure::Grids { matter, halo } => {
                for (name, grid) in [("matter", matter), ("halo", halo)] {
                    volume.check_grid(name, grid, 0.0)?;
                }
                let mean_mass =
                    matter.iter().map(|&mass| f64::from(mass)).sum::<f64>() / matter.len() as f64;
                check_positive("the mean of the matter grid", mean_mass)?;
                let structure =
                    Structure::Grids { matter: matter.reborrow(), halo: halo.reborrow() };
                let matter = in_units_of(mean_mass, matter);
                Ok(Self { volume, structure, mean_mass, matter, particles: None })
            }
        }
    }

    /// What one particle adds to the density over its mean.
    fn particle_weight(&self) -> f32 {
        self.mean_mass.recip() as f32
    }

    /// The size of the lightest halo that shines. Rows that agree on it keep the same haloes.
    fn cut(&self, m_min: f64) -> u32 {
        let Structure::Particles(particles, haloes) = self.structure else { return 0 };
        let each = particle_mass(self.volume, particles.positions.len() as u64);
        let fewest = (m_min / each).round() as u32;
        haloes.sizes.iter().copied().filter(|&size| size >= fewest).min().unwrap_or(u32::MAX)
    }

    /// The density of the haloes that pass a cut, over the mean density of matter.
    fn haloes(&self, cut: u32) -> Array3<f32> {
        match self.structure {
            Structure::Grids { halo, .. } => in_units_of(self.mean_mass, halo),
            Structure::Particles(_, Haloes { sizes, positions }) => {
                let kept: Vec<[f32; 4]> = (sizes.iter().zip(positions))
                    .filter(|&(&size, _)| size >= cut)
                    .map(|(&size, &[x, y, z])| [x, y, z, size as f32 * self.particle_weight()])
                    .collect();
                Layers::new(self.volume.cells, kept.len(), |i| kept[i]).grid(|halo| halo[3])
            }
        }
    }

    /// Hands each set of rows with the same haloes and spheres to `visit`, with their ratios.
    fn ionise(
        &self,
        design: &[Sources],
        progress: Progress,
        mut visit: impl FnMut(&Ratios, &[usize]),
    ) {
        let mut by_cut: BTreeMap<u32, Vec<Vec<usize>>> = BTreeMap::new();
        for (row, sources) in design.iter().enumerate() {
            let by_spheres = by_cut.entry(self.cut(sources.m_min)).or_default();
            let count = spheres(self.volume, sources.r_mfp).len();
            by_spheres.resize(by_spheres.len().max(count + 1), Vec::new());
            by_spheres[count].push(row);
        }
        let (cuts, spheres) = (Vec::from_iter(by_cut), spheres(self.volume, f64::INFINITY));
        let steps = design.len() + cuts.iter().map(|(_, passes)| passes.len()).sum::<usize>();
        let (mut smoother, mut done) = (Smoother::new(&self.matter), 0);
        for batch in cuts.chunks(batch(self.volume.cells)) {
            let mut open: Vec<_> = batch
                .iter()
                .map(|(cut, rows)| (smoother.start(&self.haloes(*cut)), rows))
                .collect();
            for count in 0..=spheres.len() {
                open.retain(|(_, by_spheres)| count < by_spheres.len());
                if count > 0 && !open.is_empty() {
                    smoother.set_sphere(spheres[count - 1]);
                    open.iter_mut().for_each(|(ratios, _)| smoother.include(ratios));
                }
                for (ratios, by_spheres) in &open {
                    visit(ratios, &by_spheres[count]);
                    done += 1 + by_spheres[count].len();
                    progress(done, steps);
                }
            }
        }
    }
}

/// A copy in C order, divided by `unit`.
fn in_units_of(unit: f64, grid: ArrayView3<f32>) -> Array3<f32> {
    let mut copy = Array3::zeros(grid.dim());
    Zip::from(&mut copy).and(grid).par_for_each(|to, &from| *to = (f64::from(from) / unit) as f32);
    copy
}
