//! A particle-mesh N-body simulation (Hockney & Eastwood 1988; Bharadwaj & Srikant 2004).
//!
//! There is one particle to every second node of the mesh. Positions are shares of the side, and the
//! momentum is p = a² ẋ/H₀ in the same unit.

use ndarray::Array3;
use rayon::prelude::*;

use super::cloud::{Layers, TASK, neighbours, wrap};
use super::gaussian::{displacements, linear_modes};
use super::{Error, Progress, Volume, grid_bytes};
use crate::numerics::fft::{Fft, Modes, contiguous, contiguous_mut};
use crate::numerics::math::{cube, sin_cos_turns, square};
use crate::numerics::random::Stream;
use crate::numerics::simd::vectorised;
use crate::physics::cosmology::Transfer;

/// The nodes of the mesh between one particle and the next.
const NODES_PER_PARTICLE: usize = 2;
/// ReionYuga's distance between nodes, in Mpc, at which ten particles weigh 1.09e9 M☉.
const NODE_SPACING: f64 = 0.07;
/// The most nodes along a side.
pub const LARGEST_MESH: usize = 65_536;
/// The scale factor at which the particles start. Much earlier, the first step would lose power.
const START: f64 = 0.008;
/// The step in the scale factor.
const STEP: f64 = 0.004;

/// Particles of equal mass that together make up the matter of a volume.
#[derive(Clone, Debug, PartialEq)]
pub struct Particles {
    /// Shares of the side, from 0 to 1.
    pub positions: Vec<[f32; 3]>,
    /// The peculiar velocity of each along the line of sight, in km/s.
    pub velocities: Vec<f32>,
}

/// Refuses a mesh on which particles cannot be laid out.
pub fn check_mesh(mesh: usize) -> Result<(), Error> {
    if mesh >= 8 && mesh.is_multiple_of(NODES_PER_PARTICLE) {
        Ok(())
    } else {
        Err(Error::Mesh(mesh))
    }
}

/// The smallest mesh that is as fine as ReionYuga's and quick to Fourier-transform.
pub fn default_mesh(side: f64) -> usize {
    let is_smooth = |nodes: &usize| {
        let without = |mut rest: usize, factor: usize| {
            while rest.is_multiple_of(factor) {
                rest /= factor;
            }
            rest
        };
        [2, 3, 5].into_iter().fold(*nodes, without) == 1
    };
    let least = ((side / NODE_SPACING - 1e-6).ceil() as usize).clamp(16, LARGEST_MESH);
    (least.next_multiple_of(8)..).step_by(8).find(is_smooth).expect("powers of two are smooth")
}

/// How many particles a mesh with this many nodes a side moves.
pub fn particle_count(mesh: usize) -> u64 {
    ((mesh / NODES_PER_PARTICLE) as u64).saturating_pow(3)
}

/// The mass of each of `count` particles.
pub fn particle_mass(volume: &Volume, count: u64) -> f64 {
    volume.cosmology.matter_density() * cube(volume.side) / count as f64
}

/// The most bytes that [`simulate`] holds at once. Finding the haloes takes fewer.
pub fn memory(mesh: usize) -> u64 {
    // The potential and its modes; per particle a position, a momentum, a sorted copy, and as much to spare.
    grid_bytes(mesh.saturating_add(2), 2.0).saturating_add(particle_count(mesh).saturating_mul(48))
}

/// Draws a universe and evolves it to the volume's redshift. The volume's cells play no part.
pub fn simulate(
    volume: &Volume,
    mesh: usize,
    stream: &Stream,
    progress: Progress,
) -> Result<Particles, Error> {
    check_mesh(mesh)?;
    let cosmology = volume.cosmology;
    let expansion = |a: f64| cosmology.expansion(a.recip() - 1.0);
    let end = (1.0 + volume.redshift).recip();
    let mut times: Vec<f64> =
        (0..).map(|step| START + STEP * f64::from(step)).take_while(|&a| a < end).collect();
    times.push(end);
    let mut positions = zeldovich(volume, mesh, stream, times[0]);
    let mut momenta = vec![[0.0; 3]; positions.len()];
    let mut gravity = Gravity::new(mesh);
    let mut layers = Layers::new(mesh, positions.len(), |i| positions[i]);
    for (step, &a) in times.iter().enumerate() {
        let (before, after) = (times[step.saturating_sub(1)], *times.get(step + 1).unwrap_or(&a));
        let middle = 0.5 * (a + after);
        let mut kick =
            -1.5 * cosmology.omega_m * 0.5 * (after - before) / (square(a) * expansion(a));
        let drift = (after - a) / (cube(middle) * expansion(middle));
        if step == 0 {
            // In the growing mode the momentum is proportional to the force.
            kick -= square(a) * expansion(a) * cosmology.growth_rate(a.recip() - 1.0);
        } else {
            layers.refile(|i| positions[i]);
        }
        let potential = gravity.potential(&layers);
        positions.par_chunks_mut(TASK).zip(momenta.par_chunks_mut(TASK)).for_each(
            |(at, momenta)| {
                leap(potential, mesh, [kick as f32, drift as f32], at, momenta);
            },
        );
        progress(step + 1, times.len());
    }
    let to_velocity = (cosmology.hubble(0.0) * volume.side / end) as f32;
    let velocities = momenta.par_iter().map(|momentum| momentum[2] * to_velocity).collect();
    Ok(Particles { positions, velocities })
}

/// The positions at the scale factor `a`, by Zel'dovich's approximation.
fn zeldovich(volume: &Volume, mesh: usize, stream: &Stream, a: f64) -> Vec<[f32; 3]> {
    let (row, scale) =
        (mesh / NODES_PER_PARTICLE, volume.cosmology.growth(a.recip() - 1.0) / volume.side);
    let density = linear_modes(volume, Transfer::Eh98, mesh, stream);
    let shifts = displacements(volume, &density, NODES_PER_PARTICLE, |_| scale);
    let shifts = shifts.each_ref().map(|shifts| contiguous(shifts.view()));
    let position = |i: usize| {
        let home = [i / (row * row), i / row % row, i % row];
        [0, 1, 2].map(|axis| wrap(home[axis] as f32 / row as f32 + shifts[axis][i]))
    };
    (0..row.pow(3)).into_par_iter().map(position).collect()
}

/// Solves Poisson's equation on the mesh.
struct Gravity {
    fft: Fft,
    modes: Modes,
    potential: Array3<f32>,
    /// The k² of a second difference along one axis, for a cube of unit side.
    k_squared: Vec<f32>,
}

impl Gravity {
    fn new(mesh: usize) -> Self {
        let (fft, nodes) = (Fft::new(mesh), mesh as f64);
        let k_squared = |i| square(2.0 * nodes * sin_cos_turns(0.5 * i as f64 / nodes).0) as f32;
        Self {
            modes: fft.zeros(),
            fft,
            potential: Array3::zeros([mesh; 3]),
            k_squared: (0..mesh).map(k_squared).collect(),
        }
    }

    /// φ, where ∇²φ = δ.
    fn potential(&mut self, particles: &Layers<3>) -> &[f32] {
        self.fft.forward_into(&mut self.modes, |x, plane| {
            particles.deposit(x, plane, |_, position| (position[2], 1.0));
        });
        let (k_squared, scale) = (&self.k_squared, -1.0 / particles.points().len() as f32);
        self.modes.outer_iter_mut().into_par_iter().zip(k_squared).for_each(|(plane, x)| {
            vectorised(
                #[inline(always)]
                || {
                    for (line, z) in
                        contiguous_mut(plane).chunks_mut(k_squared.len()).zip(k_squared)
                    {
                        for (mode, y) in line.iter_mut().zip(k_squared) {
                            *mode *= scale / (x + z + y);
                        }
                    }
                },
            );
        });
        self.modes[[0, 0, 0]] = Default::default();
        self.fft.inverse_into(&mut self.modes, &mut self.potential);
        contiguous(self.potential.view())
    }
}

/// Adds `kick` times ∇φ to each momentum, and then `drift` times the momentum to each position.
fn leap(
    potential: &[f32],
    mesh: usize,
    [kick, drift]: [f32; 2],
    positions: &mut [[f32; 3]],
    momenta: &mut [[f32; 3]],
) {
    vectorised(
        #[inline(always)]
        || {
            for (position, momentum) in positions.iter_mut().zip(momenta) {
                let gradient = gradient(potential, mesh, *position);
                for axis in 0..3 {
                    momentum[axis] += kick * gradient[axis];
                    position[axis] = wrap(position[axis] + drift * momentum[axis]);
                }
            }
        },
    );
}

/// Central differences of the potential at the eight nearest nodes, weighted by cloud-in-cell.
#[inline(always)]
fn gradient(potential: &[f32], mesh: usize, [x, y, z]: [f32; 3]) -> [f32; 3] {
    // Along each axis: four nodes, and the weights of the inner two.
    let stencil = |position: f32| {
        let ([below, above], weights) = neighbours(position, mesh);
        let before = if below == 0 { mesh - 1 } else { below - 1 };
        ([before, below, above, if above + 1 == mesh { 0 } else { above + 1 }], weights)
    };
    let ((xs, wx), (ys, wy), (zs, wz)) = (stencil(x), stencil(y), stencil(z));
    let start = |i: usize, j: usize| (xs[i] * mesh + ys[j]) * mesh;
    let sums = if zs[3] == zs[0] + 3 {
        let line = |i, j| *potential[start(i, j) + zs[0]..].first_chunk().expect("four nodes");
        across_lines(wx, wy, line)
    } else {
        across_lines(wx, wy, |i, j| wrapped_line(&potential[start(i, j)..], zs))
    };
    let [along_x, along_y, values] = sums;
    let (scale, [low, high]) = (0.5 * mesh as f32, wz);
    [
        scale * (low * along_x[1] + high * along_x[2]),
        scale * (low * along_y[1] + high * along_y[2]),
        scale * (low * (values[2] - values[0]) + high * (values[3] - values[1])),
    ]
}

#[cold]
fn wrapped_line(line: &[f32], nodes: [usize; 4]) -> [f32; 4] {
    nodes.map(|node| line[node])
}

/// The differences along x, those along y and the values, each interpolated in x and y at four nodes in z.
#[inline(always)]
fn across_lines(
    wx: [f32; 2],
    wy: [f32; 2],
    line: impl Fn(usize, usize) -> [f32; 4],
) -> [[f32; 4]; 3] {
    let mut sums = [[0.0; 4]; 3];
    for (i, j) in [(1, 1), (1, 2), (2, 1), (2, 2)] {
        let (weight, here) = (wx[i - 1] * wy[j - 1], line(i, j));
        let (left, right, down, up) =
            (line(i - 1, j), line(i + 1, j), line(i, j - 1), line(i, j + 1));
        for k in 0..4 {
            sums[0][k] += weight * (right[k] - left[k]);
            sums[1][k] += weight * (up[k] - down[k]);
            sums[2][k] += weight * here[k];
        }
    }
    sums
}
