//! The Gaussian initial conditions of both routes, and the displacements that a density implies.

use ndarray::Array3;
use rayon::prelude::*;

use super::Volume;
use crate::numerics::fft::{
    Complex32, Fft, Modes, contiguous_mut, frequency, length_squared, mode,
};
use crate::numerics::math::cube;
use crate::numerics::random::{Stream, fill_normal};
use crate::physics::cosmology::Transfer;

/// A function of the wavenumber, at every squared length that a wave vector of this grid can have.
/// It is zero for the mean.
fn by_length_squared(volume: &Volume, size: usize, of: impl Fn(f64) -> f64 + Sync) -> Vec<f32> {
    let at = |m2: usize| of(volume.fundamental() * (m2 as f64).sqrt()) as f32;
    let longest = 3 * (size / 2).pow(2);
    (0..longest + 1).into_par_iter().map(|m2| if m2 == 0 { 0.0 } else { at(m2) }).collect()
}

/// Draws the modes of today's linear density on a grid with `size` points a side.
///
/// Nyquist modes stay empty, since their gradients have no sign.
pub fn linear_modes(volume: &Volume, transfer: Transfer, size: usize, stream: &Stream) -> Modes {
    let power = volume.cosmology.linear_power(transfer);
    let spread =
        by_length_squared(volume, size, |k| (0.5 * power.at(k) / cube(volume.side)).sqrt());
    let mut modes = Fft::new(size).zeros();
    modes.outer_iter_mut().into_par_iter().enumerate().for_each(|(x, mut plane)| {
        let mut generator = stream.row(x as u64);
        let mut normals = vec![[0.0; 2]; size];
        for (z, line) in plane.outer_iter_mut().enumerate() {
            if 2 * x == size || 2 * z == size {
                continue;
            }
            fill_normal(&mut generator, normals.as_flattened_mut());
            // At kz = 0 the inverse transform averages each mode with its independent mirror image.
            let gain = if z == 0 { std::f32::consts::SQRT_2 } else { 1.0 };
            for (y, (mode, [re, im])) in contiguous_mut(line).iter_mut().zip(&normals).enumerate() {
                let m = [frequency(x, size), frequency(y, size), z as isize];
                if 2 * y != size {
                    *mode =
                        Complex32::new(*re as f32, *im as f32) * gain * spread[length_squared(m)];
                }
            }
        }
    });
    modes
}

/// The three components of Ψ(k) = i k δ(k) window(k)/k², in Mpc, at every `stride`-th point.
///
/// The modes that those points cannot tell apart are summed first, so only small grids are transformed.
pub fn displacements(
    volume: &Volume,
    density: &Modes,
    stride: usize,
    window: impl Fn(f64) -> f64 + Sync,
) -> [Array3<f32>; 3] {
    let fine = density.dim().0;
    let coarse = fine / stride;
    let kernel = by_length_squared(volume, fine, |k| volume.fundamental() * window(k) / (k * k));
    let aliases = |index: usize| (index..fine).step_by(coarse).map(|index| frequency(index, fine));
    let fft = Fft::new(coarse);
    let mut components = [(); 3].map(|()| fft.zeros());
    let [along_x, along_y, along_z] = components.each_mut().map(|modes| modes.outer_iter_mut());
    (along_x, along_y, along_z).into_par_iter().enumerate().for_each(|(x, planes)| {
        let mut planes = <[_; 3]>::from(planes).map(contiguous_mut);
        for (mx, z) in aliases(x).flat_map(|mx| (0..=coarse / 2).map(move |z| (mx, z))) {
            for mz in aliases(z) {
                for (y, target) in (0..fine).zip((z * coarse..(z + 1) * coarse).cycle()) {
                    let m = [mx, frequency(y, fine), mz];
                    let potential = mode(density, m) * kernel[length_squared(m)];
                    for (plane, m) in planes.iter_mut().zip(m) {
                        plane[target] += Complex32::new(-potential.im, potential.re) * m as f32;
                    }
                }
            }
        }
    });
    components.map(|modes| fft.inverse(modes))
}
