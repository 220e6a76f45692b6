//! Cloud-in-cell gridding and interpolation in a periodic cube.
//!
//! Positions are shares of the side, from 0 to 1. Nodes sit at whole multiples of a cell.

use std::ops::Range;

use ndarray::Array3;
use rayon::prelude::*;

use crate::numerics::fft::contiguous_mut;
use crate::numerics::simd::vectorised;

/// Points are sorted in about this many runs, whatever the number of threads.
const RUNS: usize = 256;
/// The points that one task handles.
pub const TASK: usize = 4096;

/// Brings a position back into the cube.
#[inline(always)]
pub fn wrap(position: f32) -> f32 {
    position - position.floor()
}

/// The nodes on either side of a position, and their weights.
#[inline(always)]
pub fn neighbours(position: f32, cells: usize) -> ([usize; 2], [f32; 2]) {
    let place = position * cells as i32 as f32;
    let below = (place as i32 as u32).min(cells as u32 - 1);
    let (along, below) = (place - below as i32 as f32, below as usize);
    ([below, if below + 1 == cells { 0 } else { below + 1 }], [1.0 - along, along])
}

/// The value of a field at a position.
#[inline(always)]
fn interpolate(field: &[f32], cells: usize, [x, y, z]: [f32; 3]) -> f32 {
    let ((xs, wx), (ys, wy), (zs, wz)) =
        (neighbours(x, cells), neighbours(y, cells), neighbours(z, cells));
    let mut sum = 0.0;
    for i in 0..2 {
        for j in 0..2 {
            let start = (xs[i] * cells + ys[j]) * cells;
            sum += wx[i] * wy[j] * (wz[0] * field[start + zs[0]] + wz[1] * field[start + zs[1]]);
        }
    }
    sum
}

/// Points filed by the layer of cells in x that holds them, so that each plane of a grid can be made
/// by one thread, in a fixed order. A point is its position, then whatever else it carries.
pub struct Layers<const N: usize> {
    cells: usize,
    points: Vec<[f32; N]>,
    /// For each run of points, where each layer starts and the last one ends.
    starts: Vec<Vec<usize>>,
}

impl<const N: usize> Layers<N> {
    /// Files `point(0)` to `point(count − 1)`.
    pub fn new(cells: usize, count: usize, point: impl Fn(usize) -> [f32; N] + Sync) -> Self {
        let mut layers = Self { cells, points: vec![[0.0; N]; count], starts: Vec::new() };
        layers.refile(point);
        layers
    }

    /// Replaces the points by as many others.
    pub fn refile(&mut self, point: impl Fn(usize) -> [f32; N] + Sync) {
        let (cells, run_length) = (self.cells, self.points.len().div_ceil(RUNS).max(RUNS));
        let sort_run = |(run, sorted): (usize, &mut [[f32; N]])| {
            let first = run * run_length;
            let layer = |i: usize| neighbours(point(first + i)[0], cells).0[0];
            let mut starts = counting_sort(sorted, cells, layer, |i| point(first + i));
            starts.iter_mut().for_each(|start| *start += first);
            starts
        };
        self.starts = self.points.par_chunks_mut(run_length).enumerate().map(sort_run).collect();
    }

    /// The points, in the order that their indices refer to.
    pub fn points(&self) -> &[[f32; N]] {
        &self.points
    }

    /// The indices of the points between the planes `x` and `x + 1`.
    pub fn layer(&self, x: usize) -> impl Iterator<Item = Range<usize>> {
        self.starts.iter().map(move |starts| starts[x]..starts[x + 1])
    }

    /// Writes the mass on the plane `x`. `parcel` gives the z and the mass of the point with an index.
    pub fn deposit(
        &self,
        x: usize,
        plane: &mut [f32],
        parcel: impl Fn(usize, &[f32; N]) -> (f32, f32),
    ) {
        let cells = self.cells;
        plane.fill(0.0);
        for (side, layer) in [x, (x + cells - 1) % cells].into_iter().enumerate() {
            let (far_plane, parcel, plane) = ((layer + 1 - side) as f32, &parcel, &mut *plane);
            vectorised(
                #[inline(always)]
                move || {
                    for run in self.layer(layer) {
                        for (index, point) in run.clone().zip(&self.points[run]) {
                            let (z, mass) = parcel(index, point);
                            let mass = mass * (point[0] * cells as i32 as f32 - far_plane).abs();
                            let ((ys, wy), (zs, wz)) =
                                (neighbours(point[1], cells), neighbours(z, cells));
                            for j in 0..2 {
                                for k in 0..2 {
                                    plane[ys[j] * cells + zs[k]] += mass * wy[j] * wz[k];
                                }
                            }
                        }
                    }
                },
            );
        }
    }

    /// Writes the value of a field at each point.
    pub fn sample(&self, field: &[f32], values: &mut [f32]) {
        let cells = self.cells;
        values.par_chunks_mut(TASK).zip(self.points.par_chunks(TASK)).for_each(
            |(values, points)| {
                vectorised(
                    #[inline(always)]
                    move || {
                        for (value, point) in values.iter_mut().zip(points) {
                            *value = interpolate(field, cells, [point[0], point[1], point[2]]);
                        }
                    },
                );
            },
        );
    }

    /// The whole grid of points with these masses.
    pub fn grid(&self, mass: impl Fn(&[f32; N]) -> f32 + Sync) -> Array3<f32> {
        let mut grid = Array3::zeros([self.cells; 3]);
        grid.outer_iter_mut().into_par_iter().enumerate().for_each(|(x, plane)| {
            self.deposit(x, contiguous_mut(plane), |_, point| (point[2], mass(point)));
        });
        grid
    }
}

/// Fills `sorted` with `item(0)`, `item(1)`, … in stable order of `bin`, and says where each bin starts
/// and the last one ends.
#[inline(always)]
pub fn counting_sort<T>(
    sorted: &mut [T],
    bins: usize,
    bin: impl Fn(usize) -> usize,
    item: impl Fn(usize) -> T,
) -> Vec<usize> {
    let homes: Vec<usize> = (0..sorted.len()).map(bin).collect();
    let mut starts = vec![0; bins + 1];
    homes.iter().for_each(|&home| starts[home] += 1);
    let mut end = 0;
    for start in &mut starts {
        end += *start;
        *start = end;
    }
    for (i, &home) in homes.iter().enumerate().rev() {
        starts[home] -= 1;
        sorted[starts[home]] = item(i);
    }
    starts
}
