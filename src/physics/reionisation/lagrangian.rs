//! The density field of the sub-grid route, by second-order Lagrangian perturbation theory.
//!
//! Scoccimarro (1998), as 21cmFAST applies it (Mesinger, Furlanetto & Cen 2011).

use bytemuck::{cast_slice, cast_slice_mut};
use ndarray::Array3;
use rayon::prelude::*;

use super::gaussian::{displacements, linear_modes};
use super::subgrid::cell_radius;
use super::{Progress, Volume, grid_bytes};
use crate::numerics::fft::{Fft, Modes, contiguous, contiguous_mut, frequency, length_squared};
use crate::numerics::math::{cube, square};
use crate::numerics::random::Stream;
use crate::numerics::simd::vectorised;
use crate::physics::cosmology::{Transfer, top_hat};

/// The fine cells of the initial conditions along the side of one cell.
const REFINEMENT: usize = 3;
/// When the fine cells are given their masses and start to move.
const INITIAL_REDSHIFT: f64 = 300.0;

/// The most bytes that [`density`] holds at once.
pub fn memory(cells: usize) -> u64 {
    grid_bytes(cells.saturating_mul(REFINEMENT).saturating_add(2), 3.1)
}

/// Draws a universe and gives its overdensity δ at the volume's redshift.
pub fn density(volume: &Volume, stream: &Stream, progress: Progress) -> Array3<f32> {
    let fine = REFINEMENT * volume.cells;
    let [initial, last] =
        [INITIAL_REDSHIFT, volume.redshift].map(|z| volume.cosmology.fitted_growth(z));
    let linear = linear_modes(volume, Transfer::Eh99, fine, stream);
    progress(1, 4);
    let orders = [last - initial, 3.0 / 7.0 * (square(last) - square(initial))];
    let (source, linear) = displacement_source(linear, orders);
    progress(2, 4);
    let scale = 1.0 / (cube(fine as f64) * volume.cell_size());
    let shifts =
        displacements(volume, &source, REFINEMENT, |k| scale * top_hat(k * cell_radius(volume)));
    drop(source);
    progress(3, 4);
    let density = move_fine_cells(&linear, initial as f32, &shifts);
    progress(4, 4);
    density
}

/// The unnormalised modes of `first δ + second Σ (φii φjj − φij²)`, and δ in real space.
///
/// The six φij differ in kx only by its power, so three transforms along x serve them all. The rest is
/// done a plane at a time, and δ takes the place of spent modes: each plane starts with its values.
fn displacement_source(mut potential: Modes, [first, second]: [f64; 2]) -> (Modes, Modes) {
    let size = potential.dim().0;
    let fft = Fft::new(size);
    let (mut once, mut twice) = (fft.zeros(), fft.zeros());
    let planes = (potential.outer_iter_mut(), once.outer_iter_mut(), twice.outer_iter_mut());
    planes.into_par_iter().enumerate().for_each(|(x, planes)| {
        let [potential, once, twice] = <[_; 3]>::from(planes).map(contiguous_mut);
        let x = frequency(x, size);
        for (z, y) in (0..=size / 2).flat_map(|z| (0..size).map(move |y| (z, y))) {
            let i = z * size + y;
            potential[i] *= 1.0 / length_squared([x, frequency(y, size), z as isize]).max(1) as f32;
            once[i] = potential[i] * x as f32;
            twice[i] = once[i] * x as f32;
        }
    });
    for modes in [&mut potential, &mut once, &mut twice] {
        fft.inverse_along_x(modes);
    }
    let ky: Vec<f32> = (0..size).map(|y| frequency(y, size) as f32).collect();
    let planes = (potential.outer_iter_mut(), once.outer_iter_mut(), twice.outer_iter_mut());
    planes.into_par_iter().for_each_init(
        || {
            let modes = vec![Default::default(); size * (size / 2 + 1)];
            (fft.workspace(), modes, [(); 3].map(|()| vec![0.0; size * size]))
        },
        |(room, modes, [tide, trace, squares]), planes| {
            let by_power = <[_; 3]>::from(planes).map(contiguous_mut);
            trace.fill(0.0);
            squares.fill(0.0);
            for powers in [[2, 0, 0], [0, 2, 0], [0, 0, 2], [1, 1, 0], [1, 0, 1], [0, 1, 1]] {
                let raise = |k: f32, power: usize| [1.0, k, k * k][power];
                let along_y: Vec<f32> = ky.iter().map(|&k| raise(k, powers[1])).collect();
                let lines = modes.chunks_mut(size).zip(by_power[powers[0]].chunks(size));
                for (z, (to, from)) in lines.enumerate() {
                    let along_z = raise(z as f32, powers[2]);
                    for ((to, from), along_y) in to.iter_mut().zip(from).zip(&along_y) {
                        *to = from * (along_y * along_z);
                    }
                }
                fft.inverse_plane(modes, tide, room);
                let (diagonal, copies) = if powers.contains(&2) { (1.0, 1.0) } else { (0.0, 2.0) };
                vectorised(
                    #[inline(always)]
                    || {
                        for ((trace, sum), tide) in trace.iter_mut().zip(&mut *squares).zip(&*tide)
                        {
                            *trace += diagonal * tide;
                            *sum += copies * tide * tide;
                        }
                    },
                );
            }
            for ((source, delta), squares) in tide.iter_mut().zip(&*trace).zip(&*squares) {
                *source = first as f32 * delta + 0.5 * second as f32 * (delta * delta - squares);
            }
            let [source, linear, _] = by_power;
            fft.forward_plane(tide, source, room);
            cast_slice_mut(linear)[..size * size].copy_from_slice(trace);
        },
    );
    fft.forward_along_x(&mut potential);
    (potential, once)
}

/// Moves the fine cells of each cell by its shift, in cells, and grids them by cloud-in-cell.
///
/// Those of one cell move together and touch three nodes an axis, so their weights factorise.
fn move_fine_cells(linear: &Modes, growth: f32, shifts: &[Array3<f32>; 3]) -> Array3<f32> {
    let (cells, fine) = (shifts[0].dim().0, linear.dim().0);
    let planes: Vec<&[f32]> =
        linear.outer_iter().map(|plane| cast_slice(contiguous(plane))).collect();
    let mut mass = Array3::<f32>::zeros([cells; 3]);
    let nodes = contiguous_mut(mass.view_mut());
    let shifts = shifts.each_ref().map(|shifts| contiguous(shifts.view()));
    for (cell, (x, y, z)) in ndarray::indices((cells, cells, cells)).into_iter().enumerate() {
        let (xs, wx) = spread(x, shifts[0][cell], cells);
        let (ys, wy) = spread(y, shifts[1][cell], cells);
        let (zs, wz) = spread(z, shifts[2][cell], cells);
        let mut block = [[[0.0; 3]; 3]; 3];
        for (i, wx) in wx.into_iter().enumerate() {
            let mut sheet = [[0.0; 3]; 3];
            for (j, wy) in wy.into_iter().enumerate() {
                let mut line = [0.0; 3];
                let first = (3 * y + j) * fine + 3 * z;
                for (delta, wz) in planes[3 * x + i][first..first + 3].iter().zip(wz) {
                    share_out(&mut line, &[1.0 + growth * delta], wz);
                }
                share_out(sheet.as_flattened_mut(), &line, wy);
            }
            share_out(block.as_flattened_mut().as_flattened_mut(), sheet.as_flattened(), wx);
        }
        for (sheet, x) in block.iter().zip(xs) {
            for (line, y) in sheet.iter().zip(ys) {
                for (part, z) in line.iter().zip(zs) {
                    nodes[(x * cells + y) * cells + z] += part;
                }
            }
        }
    }
    mass.mapv_into(|mass| mass / REFINEMENT.pow(3) as f32 - 1.0)
}

/// Adds `part` to each third of `whole`, times that third's weight.
#[inline(always)]
fn share_out(whole: &mut [f32], part: &[f32], weights: [f32; 3]) {
    for (third, weight) in weights.into_iter().enumerate() {
        for (i, value) in part.iter().enumerate() {
            whole[third * part.len() + i] += weight * value;
        }
    }
}

/// The three nodes nearest to a moved cell, and what each of its three layers of fine cells gives them.
#[inline(always)]
fn spread(cell: usize, shift: f32, cells: usize) -> ([usize; 3], [[f32; 3]; 3]) {
    let whole = (shift + 0.5f32.copysign(shift)) as i32;
    let first = (cell as i32 - 1).wrapping_add(whole).rem_euclid(cells as i32) as usize;
    let wrapped = |node: usize| if node < cells { node } else { node - cells };
    let weights = |at: f32| [(-at).max(0.0), 1.0 - at.abs(), at.max(0.0)];
    let middle = shift - whole as f32;
    (
        [first, wrapped(first + 1), wrapped(first + 2)],
        [weights(middle - 1.0 / 3.0), weights(middle), weights(middle + 1.0 / 3.0)],
    )
}
