//! Single-precision matrices, stored in the order in which the product kernel reads them.

use ndarray::{Array2, ArrayView2};
use pulp::{Simd, WithSimd};

use super::simd::dispatch;

/// The number of columns in a panel.
pub const PANEL: usize = 64;
/// Kernels work on a multiple of this many columns, whatever the vector width.
const STRIP: usize = 16;

/// One row of one panel.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(align(64))]
pub struct Line(pub [f32; PANEL]);

impl Line {
    /// A line of zeros.
    pub const ZERO: Self = Self([0.0; PANEL]);
}

/// A matrix cut into panels of [`PANEL`] columns, each contiguous and padded with zeros.
///
/// It can be either factor of a product without packing, and its strides do not depend on its width.
#[derive(Clone, Debug, PartialEq)]
pub struct Panels {
    rows: usize,
    columns: usize,
    lines: Vec<Line>,
}

/// Where a piece of a matrix lies: up to [`PANEL`] rows of one panel.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// The panel's index.
    pub panel: usize,
    /// The first row.
    pub row: usize,
    /// The panel's [`Panels::width`].
    pub width: usize,
}

impl Panels {
    /// A matrix of zeros.
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self { rows, columns, lines: vec![Line::ZERO; rows * columns.div_ceil(PANEL)] }
    }

    /// The memory that a matrix takes.
    pub fn bytes(rows: usize, columns: usize) -> u64 {
        (rows as u64).saturating_mul((columns.div_ceil(PANEL) * size_of::<Line>()) as u64)
    }

    /// A copy of an array.
    pub fn from_array(array: ArrayView2<f32>) -> Self {
        let mut matrix = Self::zeros(array.nrows(), array.ncols());
        for (row, values) in array.outer_iter().enumerate() {
            matrix.set_row(row, &values.to_vec());
        }
        matrix
    }

    /// A copy without the padding.
    pub fn to_array(&self) -> Array2<f32> {
        let mut values = vec![0.0; self.rows * self.columns];
        for (row, values) in values.chunks_mut(self.columns.max(1)).enumerate() {
            self.copy_row(row, values);
        }
        Array2::from_shape_vec((self.rows, self.columns), values).expect("the sizes agree")
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns, without padding.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The number of columns of a panel that kernels work on, with some padding.
    pub fn width(&self, panel: usize) -> usize {
        (self.columns - panel * PANEL).min(PANEL).next_multiple_of(STRIP)
    }

    /// Every row of one panel.
    #[inline(always)]
    pub fn panel(&self, panel: usize) -> &[Line] {
        &self.lines[panel * self.rows..][..self.rows]
    }

    /// Every panel, one after the other.
    pub fn lines(&self) -> &[Line] {
        &self.lines
    }

    /// Every panel, one after the other.
    pub fn lines_mut(&mut self) -> &mut [Line] {
        &mut self.lines
    }

    /// The first `rows` rows, in pieces that can go to different threads.
    pub fn pieces(&mut self, rows: usize) -> impl Iterator<Item = (Place, &mut [Line])> {
        let columns = self.columns;
        self.lines.chunks_mut(self.rows.max(1)).enumerate().flat_map(move |(panel, lines)| {
            let width = (columns - panel * PANEL).min(PANEL).next_multiple_of(STRIP);
            let pieces = lines[..rows].chunks_mut(PANEL).enumerate();
            pieces.map(move |(index, lines)| (Place { panel, row: index * PANEL, width }, lines))
        })
    }

    /// Overwrites one row.
    #[inline]
    pub fn set_row(&mut self, row: usize, values: &[f32]) {
        assert_eq!(values.len(), self.columns, "a row of the wrong width");
        for (panel, values) in values.chunks(PANEL).enumerate() {
            self.lines[panel * self.rows + row].0[..values.len()].copy_from_slice(values);
        }
    }

    /// Copies one row out.
    #[inline]
    pub fn copy_row(&self, row: usize, out: &mut [f32]) {
        for (panel, out) in out.chunks_mut(PANEL).enumerate() {
            out.copy_from_slice(&self.panel(panel)[row].0[..out.len()]);
        }
    }

    /// Writes one piece of this matrix's transpose.
    pub fn transpose_into(&self, place: Place, out: &mut [Line]) {
        let lines = &self.panel(place.row / PANEL)[place.panel * PANEL..];
        dispatch(Transpose { lines: &lines[..lines.len().min(PANEL)], out });
    }
}

struct Transpose<'a> {
    lines: &'a [Line],
    out: &'a mut [Line],
}

impl WithSimd for Transpose<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let (rows, columns) = transpose_squares::<S>(self.lines, self.out);
        for (column, out) in self.out.iter_mut().enumerate() {
            let done = if column < columns { rows } else { 0 };
            for (out, line) in out.0[done..].iter_mut().zip(&self.lines[done..]) {
                *out = line.0[column];
            }
        }
    }
}

/// Transposes whole squares of 8 by 8 with shuffles, and returns the rows and columns covered.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn transpose_squares<S: Simd>(lines: &[Line], out: &mut [Line]) -> (usize, usize) {
    use std::arch::x86_64::__m256;

    let Some(pulp::x86::V3 { avx, .. }) = pulp::x86::V3::try_new().filter(|_| !S::IS_SCALAR) else {
        return (0, 0);
    };
    let (lines, out) = (lines.as_chunks::<8>().0, out.as_chunks_mut::<8>().0);
    for (across, out) in out.iter_mut().enumerate().take(PANEL / 8) {
        for (down, lines) in lines.iter().enumerate().take(PANEL / 8) {
            for half in 0..2 {
                let mut quads = [avx._mm256_setzero_ps(); 4];
                for (row, quad) in quads.iter_mut().enumerate() {
                    let [low, high] = [&lines[row], &lines[row + 4]];
                    let at = 2 * across + half;
                    *quad = pulp::cast([low.0.as_chunks::<4>().0[at], high.0.as_chunks().0[at]]);
                }
                let [a, b, c, d] = quads;
                let (ab_low, ab_high) =
                    (avx._mm256_unpacklo_ps(a, b), avx._mm256_unpackhi_ps(a, b));
                let (cd_low, cd_high) =
                    (avx._mm256_unpacklo_ps(c, d), avx._mm256_unpackhi_ps(c, d));
                let columns: [__m256; 4] = [
                    avx._mm256_shuffle_ps::<0x44>(ab_low, cd_low),
                    avx._mm256_shuffle_ps::<0xee>(ab_low, cd_low),
                    avx._mm256_shuffle_ps::<0x44>(ab_high, cd_high),
                    avx._mm256_shuffle_ps::<0xee>(ab_high, cd_high),
                ];
                for (out, column) in out[4 * half..].iter_mut().zip(columns) {
                    out.0.as_chunks_mut::<8>().0[down] = pulp::cast(column);
                }
            }
        }
    }
    (8 * lines.len(), 8 * out.len())
}

#[cfg(not(target_arch = "x86_64"))]
fn transpose_squares<S: Simd>(_: &[Line], _: &mut [Line]) -> (usize, usize) {
    (0, 0)
}
