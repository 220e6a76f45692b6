//! Spherically averaged power spectra of brightness cubes, from only the modes that are wanted.

use std::f64::consts::PI;

use ndarray::Array2;
use rayon::prelude::*;

use super::{Error, Volume, grid_bytes};
use crate::numerics::fft::{Fft, Modes, contiguous_mut, frequency, length_squared};
use crate::numerics::math::{cube, square};
use crate::numerics::simd::vectorised;

/// The most rows that pass over a plane while it is in the cache: one to each bit of a mask.
const LARGEST_BATCH: usize = u32::BITS as usize;
/// The modes of a batch take no more room than this many whole transforms.
const BATCH_GRIDS: usize = 4;

/// The results of a design.
#[derive(Clone, Debug, PartialEq)]
pub struct Spectra {
    /// The mean wavenumber of each shell, in 1/Mpc.
    pub k: Vec<f64>,
    /// Δ² in mK², by row of the design and by shell. A fully ionised row is exactly zero.
    pub power: Array2<f64>,
    /// The volume mean of x_HI, by row.
    pub neutral_fraction: Vec<f64>,
}

impl Spectra {
    pub(super) fn zeros(shells: &Shells, rows: usize) -> Self {
        let power = Array2::zeros((rows, shells.k.len()));
        Self { k: shells.k.clone(), power, neutral_fraction: vec![0.0; rows] }
    }

    pub(super) fn set(&mut self, row: usize, measured: Measurement) {
        self.power.row_mut(row).assign(&ndarray::aview1(&measured.power));
        self.neutral_fraction[row] = measured.neutral_fraction;
    }
}

/// The result of one row.
pub(super) struct Measurement {
    pub power: Vec<f64>,
    pub neutral_fraction: f64,
}

/// The mean length of the wave vectors with `shell − ½ ≤ |m| < shell + ½`.
fn mean_length(shell: usize) -> f64 {
    let (least, most) = (shell * shell - shell + 1, shell * shell + shell);
    let (mut sum, mut count) = (0.0, 0.0);
    // Quarter turns about z take these wave vectors to all the others off that axis.
    for across in (1..=shell).flat_map(|x| (0..=shell).map(move |y| x * x + y * y)) {
        let lengths = (least.saturating_sub(across).isqrt()..).map(|z| (z, across + z * z));
        for (z, m2) in lengths.take_while(|&(_, m2)| m2 <= most).filter(|&(_, m2)| m2 >= least) {
            let copies = if z == 0 { 4.0 } else { 8.0 };
            (sum, count) = (sum + copies * (m2 as f64).sqrt(), count + copies);
        }
    }
    (sum + 2.0 * shell as f64) / (count + 2.0)
}

/// The last shell that the grid holds whole.
fn last_shell(volume: &Volume) -> usize {
    (volume.cells - 1) / 2
}

/// The lowest and highest k at which the volume measures a spectrum.
pub fn resolved_range(volume: &Volume) -> [f64; 2] {
    [1, last_shell(volume)].map(|shell| volume.fundamental() * mean_length(shell))
}

/// Refuses a range of k that reaches beyond [`resolved_range`].
pub fn check_range(volume: &Volume, wanted: [f64; 2]) -> Result<(), Error> {
    let resolved = resolved_range(volume);
    if resolved[0] <= wanted[0] && wanted[0] <= wanted[1] && wanted[1] <= resolved[1] {
        return Ok(());
    }
    Err(Error::Unresolved { wanted, resolved })
}

/// The first and last shell that hold modes of this range of k.
fn shells_holding(volume: &Volume, range: [f64; 2]) -> [usize; 2] {
    range.map(|k| ((k / volume.fundamental()).round() as usize).clamp(1, last_shell(volume)))
}

/// How many shells hold the modes of a resolved range of k. A spectrum has no more independent values.
pub fn independent_shells(volume: &Volume, range: [f64; 2]) -> usize {
    let [first, last] = shells_holding(volume, range);
    (last + 1).saturating_sub(first)
}

/// The most bytes that measuring a batch of rows holds at once.
pub(super) fn memory(cells: usize) -> u64 {
    grid_bytes(cells.saturating_add(2), BATCH_GRIDS as f64)
}

/// The bins in which a spectrum is measured.
pub struct Shells {
    fft: Fft,
    /// The shell of each squared length of a wave vector, as far as the longest that has one.
    by_length: Vec<Option<usize>>,
    k: Vec<f64>,
    /// What turns the summed squares of a shell's modes into Δ².
    scale: Vec<f64>,
}

impl Shells {
    /// Shells one fundamental wide that span a range of k, with one more at each end to steady a spline.
    pub fn covering(volume: &Volume, range: [f64; 2]) -> Result<Self, Error> {
        check_range(volume, range)?;
        let [first, last] = shells_holding(volume, range);
        let (first, last) = ((first - 1).max(1), (last + 1).min(last_shell(volume)));
        let edges: Vec<f64> = (first..=last + 1).map(|shell| shell as f64 - 0.5).collect();
        Ok(Self::between(volume, &edges))
    }

    /// Shells between ascending edges, in fundamentals, that end at or below the Nyquist frequency.
    /// A mode on an edge belongs to the outer shell, and every shell must hold a mode.
    pub fn between(volume: &Volume, edges: &[f64]) -> Self {
        let count = edges.len() - 1;
        let shell_of = |m2: usize| edges.partition_point(|&edge| square(edge) <= m2 as f64);
        let by_length: Vec<_> = ((0..).map(shell_of).take_while(|&shell| shell <= count))
            .map(|shell| shell.checked_sub(1))
            .collect();
        let fft = Fft::pruned(volume.cells, (by_length.len() - 1).isqrt());
        let mut shells = Self { fft, by_length, k: vec![0.0; count], scale: Vec::new() };
        let modes = shells.sum(|_, _| 1.0);
        let lengths = shells.sum(|_, m2| (m2 as f64).sqrt());
        let per_square = cube(volume.side / square(volume.cells as f64)) / (2.0 * PI * PI);
        shells.k = lengths.iter().zip(&modes).map(|(m, n)| volume.fundamental() * m / n).collect();
        shells.scale =
            shells.k.iter().zip(&modes).map(|(&k, n)| per_square * cube(k) / n).collect();
        shells
    }

    /// The mean wavenumber of each shell.
    pub fn k(&self) -> &[f64] {
        &self.k
    }

    /// Δ² in each shell, of the field whose plane at each x is written by `fill`.
    pub fn power(&self, fill: impl Fn(usize, &mut [f32]) + Sync) -> Vec<f64> {
        let mut modes = self.fft.zeros();
        self.fft.forward_into(&mut modes, fill);
        self.power_of_modes(&modes)
    }

    /// Sums a function of a mode's index and squared length over each shell, mirror images included.
    fn sum(&self, term: impl Fn([usize; 3], usize) -> f64 + Sync) -> Vec<f64> {
        let (size, depth, width) = self.fft.shape();
        let on_plane = |x: usize| {
            let mut sums = vec![0.0; self.k.len()];
            for z in 0..depth {
                let copies = if z == 0 { 1.0 } else { 2.0 };
                for y in 0..width {
                    let m2 = length_squared([frequency(x, size), frequency(y, width), z as isize]);
                    if let Some(&Some(shell)) = self.by_length.get(m2) {
                        sums[shell] += term([x, z, y], m2) * copies;
                    }
                }
            }
            sums
        };
        let within = |&x: &usize| frequency(x, size).unsigned_abs() < depth;
        let planes: Vec<_> = (0..size).into_par_iter().filter(within).map(on_plane).collect();
        (0..self.k.len()).map(|shell| planes.iter().map(|sums| sums[shell]).sum()).collect()
    }

    fn power_of_modes(&self, modes: &Modes) -> Vec<f64> {
        let squares = self.sum(|i, _| square(modes[i].re.into()) + square(modes[i].im.into()));
        squares.iter().zip(&self.scale).map(|(sum, scale)| sum * scale).collect()
    }

    /// How many rows to give [`Self::measure`] at once.
    pub(super) fn batch(&self) -> usize {
        let (size, depth, width) = self.fft.shape();
        (BATCH_GRIDS * size * (size / 2 + 1) / (depth * width)).min(LARGEST_BATCH)
    }

    /// Measures `x_HI × brightness` for several rows, without ever holding a cube of it.
    ///
    /// `at_plane(x)` gives a function that writes x_HI on that plane, and is called for each row in turn.
    pub(super) fn measure<Fill: FnMut(&mut [f32])>(
        &self,
        rows: usize,
        brightness: &[f32],
        at_plane: impl Fn(usize) -> Fill + Sync,
    ) -> Vec<Measurement> {
        let size = self.fft.shape().0;
        let mut modes: Vec<Modes> = (0..rows).into_par_iter().map(|_| self.fft.zeros()).collect();
        let mut by_plane: Vec<Vec<_>> = (0..size).map(|_| Vec::with_capacity(rows)).collect();
        for modes in &mut modes {
            by_plane.iter_mut().zip(modes.outer_iter_mut()).for_each(|(all, one)| all.push(one));
        }
        let planes = by_plane.into_par_iter().zip(brightness.par_chunks(size * size)).enumerate();
        let neutral: Vec<Vec<f64>> = (planes.map_init(
            || (self.fft.workspace(), vec![0.0; size * size]),
            |(room, plane), (x, (targets, brightness))| {
                let mut fill = at_plane(x);
                let measure_row = |target| {
                    fill(plane);
                    let neutral = total(plane);
                    vectorised(
                        #[inline(always)]
                        || plane.iter_mut().zip(brightness).for_each(|(x, t)| *x *= t),
                    );
                    self.fft.forward_plane(plane, contiguous_mut(target), room);
                    neutral
                };
                targets.into_iter().map(measure_row).collect()
            },
        ))
        .collect();
        let finish = |(row, mut modes): (usize, Modes)| {
            self.fft.forward_along_x(&mut modes);
            let neutral: f64 = neutral.iter().map(|plane| plane[row]).sum();
            let power = self.power_of_modes(&modes);
            Measurement { power, neutral_fraction: neutral / cube(size as f64) }
        };
        modes.into_par_iter().enumerate().map(finish).collect()
    }
}

/// The sum of the values, in the same order whatever the vector width.
pub(super) fn total(values: &[f32]) -> f64 {
    const LANES: usize = 32;
    let (whole, rest) = values.as_chunks::<LANES>();
    let sums = vectorised(
        #[inline(always)]
        || {
            let mut sums = [0.0; LANES];
            for chunk in whole {
                for lane in 0..LANES {
                    sums[lane] += f64::from(chunk[lane]);
                }
            }
            sums
        },
    );
    sums.into_iter().chain(rest.iter().map(|&value| value.into())).sum()
}
