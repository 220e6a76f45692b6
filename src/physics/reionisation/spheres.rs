//! The ratio of halo mass to all mass in growing spheres of cells, as ReionYuga smooths them.
//!
//! A cell is ionised if ζ times the largest such ratio reaches one, so one pass serves every ζ.

use ndarray::Array3;
use rayon::prelude::*;

use super::Volume;
use crate::numerics::fft::{Fft, Modes, contiguous, contiguous_mut, frequency, length_squared};
use crate::numerics::simd::vectorised;

/// The spheres that a mean free path allows, as the largest squared offset in cells that each holds.
///
/// Radii that hold the same cells count once. A shorter path gives a beginning of the same list.
pub fn spheres(volume: &Volume, r_mfp: f64) -> Vec<usize> {
    let whole_box = 3 * (volume.cells / 2).pow(2);
    let (mut spheres, mut radius) = (Vec::new(), 1.0f64);
    while radius < r_mfp / volume.cell_size() && spheres.last() != Some(&whole_box) {
        spheres.push(((radius * radius) as usize).min(whole_box));
        radius += (0.1 * radius).min(2.0);
    }
    spheres.dedup();
    spheres
}

/// What one population of haloes has ionised so far.
pub struct Ratios {
    modes: Modes,
    /// Halo mass over all mass, in each cell alone. An empty cell has nothing to ionise, and is infinite.
    local: Vec<f32>,
    /// The largest ratio in the cell and the spheres around it.
    largest: Vec<f32>,
}

impl Ratios {
    /// Writes x_HI on the plane `x`.
    pub fn paint(&self, zeta: f64, x: usize, neutral: &mut [f32]) {
        let (zeta, first) = ((zeta as f32).clamp(f32::MIN_POSITIVE, f32::MAX), x * neutral.len());
        let ratios = self.local[first..].iter().zip(&self.largest[first..]);
        vectorised(
            #[inline(always)]
            || {
                for (neutral, (local, largest)) in neutral.iter_mut().zip(ratios) {
                    *neutral = (1.0 - zeta * local).max(0.0) * f32::from(zeta * largest < 1.0);
                }
            },
        );
    }
}

/// Sums the matter over one sphere at a time, and sets haloes against it.
pub struct Smoother<'a> {
    fft: Fft,
    matter: &'a Array3<f32>,
    matter_modes: Modes,
    sphere: Modes,
    product: Modes,
    /// The matter within the present sphere of each cell.
    enclosed: Array3<f32>,
}

impl<'a> Smoother<'a> {
    /// Starts from a grid of matter.
    pub fn new(matter: &'a Array3<f32>) -> Self {
        let fft = Fft::new(matter.dim().0);
        let (matter_modes, sphere, product) =
            (fft.forward(matter.view()), fft.zeros(), fft.zeros());
        Self { fft, matter, matter_modes, sphere, product, enclosed: Array3::zeros(matter.dim()) }
    }

    /// The ratios before any sphere, for a grid of haloes in the matter's unit.
    pub fn start(&self, haloes: &Array3<f32>) -> Ratios {
        let cells = contiguous(haloes.view()).par_iter().zip(contiguous(self.matter.view()));
        let local: Vec<f32> =
            cells.map(|(halo, &all)| if all > 0.0 { halo / all } else { f32::INFINITY }).collect();
        let largest = local.par_iter().copied().collect();
        Ratios { modes: self.fft.forward(haloes.view()), local, largest }
    }

    /// Makes one of [`spheres`] the present sphere.
    pub fn set_sphere(&mut self, longest: usize) {
        let cells = self.matter.dim().0;
        self.fft.forward_into(&mut self.sphere, |x, plane| {
            plane.fill(0.0);
            for (y, line) in plane.chunks_mut(cells).enumerate() {
                let across = length_squared([frequency(x, cells), frequency(y, cells), 0]);
                if let Some(room) = longest.checked_sub(across) {
                    let half_chord = room.isqrt().min(cells / 2);
                    line[..=half_chord].fill(1.0);
                    line[cells - half_chord..].fill(1.0);
                }
            }
        });
        multiply(&self.matter_modes, &self.sphere, &mut self.product);
        self.fft.inverse_into(&mut self.product, &mut self.enclosed);
    }

    /// Takes the present sphere into account.
    pub fn include(&mut self, ratios: &mut Ratios) {
        let area = self.matter.dim().0.pow(2);
        multiply(&ratios.modes, &self.sphere, &mut self.product);
        self.fft.inverse_along_x(&mut self.product);
        let planes = (
            ratios.largest.par_chunks_mut(area),
            self.product.outer_iter(),
            self.enclosed.outer_iter(),
        );
        planes.into_par_iter().for_each_init(
            || (self.fft.workspace(), vec![0.0; area]),
            |(room, haloes), (largest, modes, matter)| {
                self.fft.inverse_plane(contiguous(modes), haloes, room);
                let sums = haloes.iter().zip(contiguous(matter));
                vectorised(
                    #[inline(always)]
                    || {
                        for (largest, (haloes, matter)) in largest.iter_mut().zip(sums) {
                            *largest = largest.max(haloes / matter);
                        }
                    },
                );
            },
        );
    }
}

/// Convolves with a sphere, whose modes are real.
fn multiply(modes: &Modes, sphere: &Modes, product: &mut Modes) {
    let planes = (product.outer_iter_mut(), modes.outer_iter(), sphere.outer_iter());
    planes.into_par_iter().for_each(|(product, modes, sphere)| {
        let factors = contiguous(modes).iter().zip(contiguous(sphere));
        let product = contiguous_mut(product);
        vectorised(
            #[inline(always)]
            || {
                product
                    .iter_mut()
                    .zip(factors)
                    .for_each(|(to, (mode, sphere))| *to = mode * sphere.re)
            },
        );
    });
}
