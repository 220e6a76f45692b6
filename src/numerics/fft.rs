//! Fourier transforms of real periodic cubes, whole or pruned to their longest waves.
//!
//! A field is indexed `[x][y][z]`. Its modes are indexed `[kx][kz][ky]`, with kz ≥ 0, which saves a
//! transposition. Neither direction is normalised. The last bits may depend on the CPU, but never on
//! the number of threads.

use std::sync::Arc;

use ndarray::parallel::prelude::*;
use ndarray::{Array3, ArrayView2, ArrayView3, ArrayViewMut2, Axis, s};
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::FftPlanner;
pub use rustfft::num_complex::Complex32;

/// The modes of a cube, indexed `[kx][kz][ky]`.
pub type Modes = Array3<Complex32>;

/// The lines that are transposed together: one cache line of complex numbers.
const TILE: usize = 8;
/// The columns that one task transforms along x.
const COLUMNS: usize = 32;

/// The signed frequency that stands at `index` of an axis with `count` modes.
#[inline(always)]
pub fn frequency(index: usize, count: usize) -> isize {
    if 2 * index <= count { index as isize } else { index as isize - count as isize }
}

/// The mode with this wave vector, from an unpruned transform.
#[inline(always)]
pub fn mode(modes: &Modes, [x, y, z]: [isize; 3]) -> Complex32 {
    let index = |m: isize| (if m < 0 { m + modes.dim().0 as isize } else { m }) as usize;
    if z < 0 {
        modes[[index(-x), index(-z), index(-y)]].conj()
    } else {
        modes[[index(x), index(z), index(y)]]
    }
}

/// The squared length of a wave vector.
#[inline(always)]
pub fn length_squared([x, y, z]: [isize; 3]) -> usize {
    (x * x + y * y + z * z) as usize
}

/// The transforms of one size of cube.
pub struct Fft {
    size: usize,
    /// How many values of kz are kept.
    depth: usize,
    /// How many values of ky are kept.
    width: usize,
    real_forward: Arc<dyn RealToComplex<f32>>,
    real_inverse: Arc<dyn ComplexToReal<f32>>,
    forward: Arc<dyn rustfft::Fft<f32>>,
    inverse: Arc<dyn rustfft::Fft<f32>>,
}

/// Room for one thread to transform planes in.
pub struct Workspace {
    lines: Vec<Complex32>,
    columns: Vec<Complex32>,
    scratch: Vec<Complex32>,
}

impl Fft {
    /// Transforms that keep every mode.
    pub fn new(size: usize) -> Self {
        Self::pruned(size, size)
    }

    /// Transforms that leave out the modes with |ky| or |kz| beyond `reach`.
    pub fn pruned(size: usize, reach: usize) -> Self {
        let (mut real, mut complex) = (RealFftPlanner::new(), FftPlanner::new());
        Self {
            size,
            depth: reach.min(size / 2) + 1,
            width: size.min(2 * reach + 1),
            real_forward: real.plan_fft_forward(size),
            real_inverse: real.plan_fft_inverse(size),
            forward: complex.plan_fft_forward(size),
            inverse: complex.plan_fft_inverse(size),
        }
    }

    /// The shape of the modes.
    pub fn shape(&self) -> (usize, usize, usize) {
        (self.size, self.depth, self.width)
    }

    /// Modes that are all zero.
    pub fn zeros(&self) -> Modes {
        // Zeroed pages are first touched by the threads that fill them, not by this one.
        let values = bytemuck::zeroed_vec(self.size * self.depth * self.width);
        Modes::from_shape_vec(self.shape(), values).expect("as many values as modes")
    }

    /// Modes given by a function of the wave vector `[kx, ky, kz]`.
    pub fn modes_from(&self, value: impl Fn([isize; 3]) -> Complex32 + Sync) -> Modes {
        let mut modes = self.zeros();
        modes.outer_iter_mut().into_par_iter().enumerate().for_each(|(x, mut plane)| {
            let x = frequency(x, self.size);
            for (z, line) in plane.outer_iter_mut().enumerate() {
                for (y, mode) in contiguous_mut(line).iter_mut().enumerate() {
                    *mode = value([x, frequency(y, self.width), z as isize]);
                }
            }
        });
        modes
    }

    /// Room for [`Self::forward_plane`] and [`Self::inverse_plane`].
    pub fn workspace(&self) -> Workspace {
        let scratch = (self.real_forward.get_scratch_len())
            .max(self.real_inverse.get_scratch_len())
            .max(self.forward.get_inplace_scratch_len())
            .max(self.inverse.get_inplace_scratch_len());
        let zeros = |count| vec![Complex32::ZERO; count];
        Workspace {
            lines: zeros(TILE * (self.size / 2 + 1)),
            columns: zeros(self.size * self.depth.max(COLUMNS)),
            scratch: zeros(scratch),
        }
    }

    /// The modes of a field.
    pub fn forward(&self, field: ArrayView3<f32>) -> Modes {
        let mut modes = self.zeros();
        self.forward_into(&mut modes, |x, plane| {
            plane.iter_mut().zip(field.index_axis(Axis(0), x)).for_each(|(to, from)| *to = *from);
        });
        modes
    }

    /// Transforms the field whose plane at each x is written by `fill`.
    pub fn forward_into(&self, modes: &mut Modes, fill: impl Fn(usize, &mut [f32]) + Sync) {
        modes.outer_iter_mut().into_par_iter().enumerate().for_each_init(
            || (self.workspace(), vec![0.0; self.size * self.size]),
            |(room, plane), (x, modes)| {
                fill(x, plane);
                self.forward_plane(plane, contiguous_mut(modes), room);
            },
        );
        self.forward_along_x(modes);
    }

    /// The field of these modes.
    pub fn inverse(&self, mut modes: Modes) -> Array3<f32> {
        let mut field = Array3::zeros([self.size; 3]);
        self.inverse_into(&mut modes, &mut field);
        field
    }

    /// Writes the field of these modes, and spoils them.
    pub fn inverse_into(&self, modes: &mut Modes, field: &mut Array3<f32>) {
        self.inverse_along_x(modes);
        field.outer_iter_mut().into_par_iter().zip(modes.outer_iter()).for_each_init(
            || self.workspace(),
            |room, (plane, modes)| {
                self.inverse_plane(contiguous(modes), contiguous_mut(plane), room);
            },
        );
    }

    /// Transforms one plane along z and y, and spoils it.
    pub fn forward_plane(&self, plane: &mut [f32], modes: &mut [Complex32], room: &mut Workspace) {
        let (size, half) = (self.size, self.size / 2 + 1);
        let columns = &mut room.columns[..self.depth * size];
        for (tile, rows) in plane.chunks_mut(TILE * size).enumerate() {
            let (first, count) = (tile * TILE, rows.len() / size);
            for (row, line) in rows.chunks_mut(size).zip(room.lines.chunks_mut(half)) {
                (self.real_forward.process_with_scratch(row, line, &mut room.scratch))
                    .expect("the lengths are the plan's");
            }
            let lines = matrix(&room.lines, half);
            let mut columns = matrix_mut(columns, size);
            transpose(
                lines.slice(s![..count, ..self.depth]),
                columns.slice_mut(s![.., first..first + count]),
            );
        }
        self.forward.process_with_scratch(columns, &mut room.scratch);
        let positive = self.width / 2 + 1;
        for (column, kept) in columns.chunks(size).zip(modes.chunks_mut(self.width)) {
            kept[..positive].copy_from_slice(&column[..positive]);
            kept[positive..].copy_from_slice(&column[size - self.width + positive..]);
        }
    }

    /// Undoes [`Self::forward_plane`]. Modes that no real field has are projected out.
    pub fn inverse_plane(&self, modes: &[Complex32], plane: &mut [f32], room: &mut Workspace) {
        let (size, half) = (self.size, self.size / 2 + 1);
        let columns = &mut room.columns[..self.depth * size];
        let (positive, negative) = (self.width / 2 + 1, size - (self.width - 1) / 2);
        for (column, kept) in columns.chunks_mut(size).zip(modes.chunks(self.width)) {
            column[..positive].copy_from_slice(&kept[..positive]);
            column[positive..negative].fill(Complex32::ZERO);
            column[negative..].copy_from_slice(&kept[positive..]);
        }
        self.inverse.process_with_scratch(columns, &mut room.scratch);
        for (tile, rows) in plane.chunks_mut(TILE * size).enumerate() {
            let (first, count) = (tile * TILE, rows.len() / size);
            transpose(
                matrix(columns, size).slice(s![.., first..first + count]),
                matrix_mut(&mut room.lines, half).slice_mut(s![..count, ..self.depth]),
            );
            for (row, line) in rows.chunks_mut(size).zip(room.lines.chunks_mut(half)) {
                line[self.depth..].fill(Complex32::ZERO);
                line[0].im = 0.0;
                if size.is_multiple_of(2) {
                    line[half - 1].im = 0.0;
                }
                (self.real_inverse.process_with_scratch(line, row, &mut room.scratch))
                    .expect("the lengths are the plan's, and the ends are real");
            }
        }
    }

    /// Finishes a transform whose planes went through [`Self::forward_plane`].
    pub fn forward_along_x(&self, modes: &mut Modes) {
        self.along_x(modes, &*self.forward);
    }

    /// Readies modes for [`Self::inverse_plane`].
    pub fn inverse_along_x(&self, modes: &mut Modes) {
        self.along_x(modes, &*self.inverse);
    }

    fn along_x(&self, modes: &mut Modes, plan: &dyn rustfft::Fft<f32>) {
        let mut modes = matrix_mut(contiguous_mut(modes.view_mut()), self.depth * self.width);
        modes.axis_chunks_iter_mut(Axis(1), COLUMNS).into_par_iter().for_each_init(
            || self.workspace(),
            |room, block| {
                let columns = &mut room.columns[..block.len()];
                transpose(block.view(), matrix_mut(columns, self.size));
                plan.process_with_scratch(columns, &mut room.scratch);
                transpose(matrix(columns, self.size), block);
            },
        );
    }
}

/// The elements of a view that is known to be in C order.
#[inline(always)]
pub fn contiguous<'a, T, D: ndarray::Dimension>(view: ndarray::ArrayView<'a, T, D>) -> &'a [T] {
    view.to_slice().expect("the array is in C order")
}

/// The elements of a mutable view that is known to be in C order.
#[inline(always)]
pub fn contiguous_mut<'a, T, D: ndarray::Dimension>(
    view: ndarray::ArrayViewMut<'a, T, D>,
) -> &'a mut [T] {
    view.into_slice().expect("the array is in C order")
}

fn matrix(values: &[Complex32], columns: usize) -> ArrayView2<'_, Complex32> {
    ArrayView2::from_shape((values.len() / columns, columns), values).expect("whole rows")
}

fn matrix_mut(values: &mut [Complex32], columns: usize) -> ArrayViewMut2<'_, Complex32> {
    ArrayViewMut2::from_shape((values.len() / columns, columns), values).expect("whole rows")
}

/// Copies in square tiles, since strides that are powers of two defeat the cache otherwise.
fn transpose(from: ArrayView2<Complex32>, mut to: ArrayViewMut2<Complex32>) {
    let (rows, columns) = from.dim();
    assert!(to.dim() == (columns, rows) && (columns < 2 || from.strides()[1] == 1));
    assert!(rows < 2 || to.strides()[1] == 1);
    let (tiled_rows, tiled_columns) = (rows - rows % TILE, columns - columns % TILE);
    let (from_stride, to_stride) = (from.strides()[0], to.strides()[0]);
    let (source, target) = (from.as_ptr(), to.as_mut_ptr());
    for row in (0..tiled_rows as isize).step_by(TILE) {
        for column in (0..tiled_columns as isize).step_by(TILE) {
            // SAFETY: the tile lies inside both views, whose shapes and strides were checked above.
            unsafe {
                let tile: [[Complex32; TILE]; TILE] = std::array::from_fn(|i| {
                    *source.offset((row + i as isize) * from_stride + column).cast()
                });
                for i in 0..TILE {
                    *target.offset((column + i as isize) * to_stride + row).cast() =
                        tile.map(|line| line[i]);
                }
            }
        }
    }
    for row in 0..rows {
        for column in (if row < tiled_rows { tiled_columns } else { 0 })..columns {
            to[[column, row]] = from[[row, column]];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numerics::math::sin_cos_turns;
    use crate::numerics::random::{Stream, uniform};

    fn noise(size: usize) -> Array3<f32> {
        let mut generator = Stream::new(1, 0, "test").row(0);
        Array3::from_shape_simple_fn([size; 3], || uniform(&mut generator) as f32 - 0.5)
    }

    #[test]
    fn modes_equal_the_defining_sum() {
        for size in [7, 12, 20] {
            let field = noise(size);
            let modes = Fft::new(size).forward(field.view());
            for m in [[0, 0, 0], [1, -2, 3], [-3, 1, -2], [2, 3, 0]] {
                let term = |((x, y, z), value): ((usize, usize, usize), &f32)| {
                    let phase = m[0] * x as isize + m[1] * y as isize + m[2] * z as isize;
                    let (sin, cos) = sin_cos_turns(-phase as f64 / size as f64);
                    Complex32::new(cos as f32, sin as f32) * value
                };
                let sum: Complex32 = field.indexed_iter().map(term).sum();
                assert!((sum - mode(&modes, m)).norm_sqr() < 1e-6, "{m:?} of {size}");
            }
        }
    }

    #[test]
    fn pruning_changes_no_mode_that_it_keeps() {
        for (size, reach) in [(9, 4), (20, 0), (20, 3), (20, 9), (20, 10)] {
            let (field, whole, pruned) = (noise(size), Fft::new(size), Fft::pruned(size, reach));
            let modes = whole.forward(field.view());
            let kept = pruned.modes_from(|m| mode(&modes, m));
            assert_eq!(pruned.forward(field.view()), kept);
            let inside = |m: [isize; 3]| m[1].unsigned_abs().max(m[2].unsigned_abs()) <= reach;
            let cut = whole.modes_from(|m| mode(&modes, m) * f32::from(inside(m)));
            assert_eq!(pruned.inverse(kept), whole.inverse(cut));
            let back = whole.inverse(modes) / size.pow(3) as f32;
            assert!((back - field).iter().all(|error| error.abs() < 1e-5));
        }
    }
}
