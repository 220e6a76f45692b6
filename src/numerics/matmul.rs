//! The matrix product.
//!
//! Each element is one chain of fused multiply-adds in order of the summed index, so its bits depend
//! neither on the vector width nor on how the work is divided. No library promises that.

use std::array::from_fn;

use pulp::{Simd, WithSimd};

use super::panels::{Line, PANEL, Panels};
use super::simd::dispatch;

/// The values in a cache line.
const CACHE_LINE: usize = 16;
/// The rows that are summed at once, in registers.
pub const TILE: usize = 6;

/// Some rows of an array that is stored by rows, read where they lie.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    /// The whole array.
    pub values: &'a [f32],
    /// The length of its rows.
    pub columns: usize,
    /// The indices of the rows. A product prefetches those that follow the ones it uses.
    pub chosen: &'a [usize],
}

impl<'a> Selection<'a> {
    /// One of the chosen rows.
    #[inline(always)]
    pub fn row(&self, row: usize) -> &'a [f32] {
        &self.values[self.chosen[row] * self.columns..][..self.columns]
    }

    /// The address of a row of the whole array.
    #[inline(always)]
    fn address(&self, index: usize) -> *const f32 {
        self.values.as_ptr().wrapping_add(index * self.columns)
    }

    /// Starts loading the beginning of each chosen row.
    pub fn prefetch(&self) {
        self.chosen.iter().for_each(|&index| prefetch(self.address(index)));
    }
}

/// Starts loading a cache line: the processor cannot foresee the addresses of shuffled rows.
#[inline(always)]
fn prefetch(_address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    if let Some(sse) = pulp::core_arch::x86::Sse::try_new() {
        sse._mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast());
    }
}

/// The left factor of a product.
#[derive(Clone, Copy)]
pub enum Left<'a> {
    /// A whole matrix.
    Panels(&'a Panels),
    /// Rows picked from an array.
    Rows(Selection<'a>),
}

/// Some rows of one panel of `start + left × right`.
#[derive(Clone, Copy)]
pub struct Product<'a> {
    /// The left factor.
    pub left: Left<'a>,
    /// Whether to use the transpose of `left`. The rows wanted must then lie in one of its panels.
    pub transposed: bool,
    /// The first row wanted.
    pub row: usize,
    /// One panel of the right factor. Its length is the number of terms in each sum.
    pub right: &'a [Line],
    /// The panel's [`Panels::width`].
    pub width: usize,
    /// What every row's sums start from.
    pub start: &'a Line,
}

impl Product<'_> {
    /// Computes as many rows as `out` has.
    pub fn write(&self, out: &mut [Line]) {
        dispatch(&mut Kernel { product: self, out });
    }

    #[inline(always)]
    fn rows<S: Simd, const ROWS: usize>(&self, simd: S, row: usize, out: &mut [Line; ROWS]) {
        let vectors = self.width / S::F32_LANES;
        if S::REGISTER_COUNT < 32 {
            for first in (0..vectors).step_by(2) {
                self.tile::<S, ROWS, 2>(simd, row, first, out);
            }
        } else if S::F32_LANES < 16 {
            for first in (0..vectors).step_by(4) {
                self.tile::<S, ROWS, 4>(simd, row, first, out);
            }
        } else {
            match vectors {
                1 => self.tile::<S, ROWS, 1>(simd, row, 0, out),
                2 => self.tile::<S, ROWS, 2>(simd, row, 0, out),
                3 => self.tile::<S, ROWS, 3>(simd, row, 0, out),
                _ => self.tile::<S, ROWS, 4>(simd, row, 0, out),
            }
        }
    }

    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        row: usize,
        first: usize,
        out: &mut [Line; ROWS],
    ) {
        let mut sums = [load::<S, VECTORS>(self.start, first); ROWS];
        match (self.left, self.transposed) {
            (Left::Panels(left), false) => {
                for (panel, right) in self.right.chunks(PANEL).enumerate() {
                    let left = &left.panel(panel)[row..][..ROWS];
                    for (term, right) in (0..PANEL).zip(right) {
                        accumulate(simd, &mut sums, |row| left[row].0[term], right, first);
                    }
                }
            }
            (Left::Panels(left), true) => {
                let column = row % PANEL;
                assert!(column + ROWS <= PANEL);
                for (left, right) in left.panel(row / PANEL).iter().zip(self.right) {
                    accumulate(simd, &mut sums, |row| left.0[column + row], right, first);
                }
            }
            (Left::Rows(left), false) => {
                let rows: [&[f32]; ROWS] = from_fn(|i| &left.row(row + i)[..self.right.len()]);
                // The next tile's rows take turns, so that each cache line of each is asked for.
                let next = |i: usize| (row + ROWS + i % TILE).min(left.chosen.len() - 1);
                let ahead: [_; 8] = from_fn(|i| left.address(left.chosen[next(i)]));
                for (term, right) in (0..rows[0].len()).zip(self.right) {
                    prefetch(ahead[term % ahead.len()].wrapping_add(term));
                    accumulate(simd, &mut sums, |row| rows[row][term], right, first);
                }
            }
            (Left::Rows(left), true) => {
                for (&index, right) in left.chosen.iter().zip(self.right) {
                    let left = &left.values[index * left.columns + row..][..ROWS];
                    prefetch(left.as_ptr().wrapping_add(CACHE_LINE));
                    accumulate(simd, &mut sums, |row| left[row], right, first);
                }
            }
        }
        for (out, sums) in out.iter_mut().zip(&sums) {
            for (vector, sum) in sums.iter().enumerate() {
                S::as_mut_simd_f32s(&mut out.0).0[first + vector] = *sum;
            }
        }
    }
}

#[inline(always)]
fn load<S: Simd, const VECTORS: usize>(line: &Line, first: usize) -> [S::f32s; VECTORS] {
    *S::as_simd_f32s(&line.0).0[first..].first_chunk().expect("a tile lies within its panel")
}

/// Adds one term to each sum of a tile.
#[inline(always)]
fn accumulate<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    sums: &mut [[S::f32s; VECTORS]; ROWS],
    left: impl Fn(usize) -> f32,
    right: &Line,
    first: usize,
) {
    let right = load::<S, VECTORS>(right, first);
    for (row, sums) in sums.iter_mut().enumerate() {
        let left = simd.splat_f32s(left(row));
        for (sum, right) in sums.iter_mut().zip(&right) {
            *sum = simd.mul_add_f32s(left, *right, *sum);
        }
    }
}

struct Kernel<'a> {
    product: &'a Product<'a>,
    out: &'a mut [Line],
}

impl WithSimd for &mut Kernel<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Kernel { product, out } = self;
        let (row, out) = tiles::<S, TILE>(simd, product, product.row, out);
        let (row, out) = tiles::<S, 4>(simd, product, row, out);
        let (row, out) = tiles::<S, 2>(simd, product, row, out);
        tiles::<S, 1>(simd, product, row, out);
    }
}

/// Fills all the tiles of one height that fit, and returns the next row and what is left.
#[inline(always)]
fn tiles<'a, S: Simd, const ROWS: usize>(
    simd: S,
    product: &Product,
    mut row: usize,
    out: &'a mut [Line],
) -> (usize, &'a mut [Line]) {
    let (tiles, rest) = out.as_chunks_mut::<ROWS>();
    for tile in tiles {
        product.rows(simd, row, tile);
        row += ROWS;
    }
    (row, rest)
}

/// The sum of each column of a panel, in order of the rows.
pub fn column_sums(lines: &[Line]) -> Line {
    dispatch(ColumnSums(lines))
}

struct ColumnSums<'a>(&'a [Line]);

impl WithSimd for ColumnSums<'_> {
    type Output = Line;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Line {
        let mut total = Line::ZERO;
        for line in self.0 {
            let sums = S::as_mut_simd_f32s(&mut total.0).0;
            for (sum, term) in sums.iter_mut().zip(S::as_simd_f32s(&line.0).0) {
                *sum = simd.add_f32s(*sum, *term);
            }
        }
        total
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;
    use crate::numerics::random::{Stream, uniform};

    #[test]
    fn every_element_is_one_fused_chain() {
        let mut generator = Stream::new(1, 0, "test").row(0);
        let mut random =
            |shape| Array2::from_shape_fn(shape, |_| uniform(&mut generator) as f32 - 0.5);
        for (rows, terms, columns) in [(1, 1, 1), (13, 70, 17), (75, 9, 40), (130, 129, 129)] {
            let (a, b) = (random((rows, terms)), random((terms, columns)));
            let expected = Array2::from_shape_fn((rows, columns), |(i, j)| {
                (0..terms).fold(0.0, |sum, k| libm::fmaf(a[[i, k]], b[[k, j]], sum))
            });
            let right = Panels::from_array(b.view());
            for (stored, transposed) in [(a.view(), false), (a.t(), true)] {
                let values: Vec<f32> = stored.outer_iter().rev().flatten().copied().collect();
                let chosen: Vec<usize> = (0..stored.nrows()).rev().collect();
                let selection =
                    Selection { values: &values, columns: stored.ncols(), chosen: &chosen };
                for left in [Left::Panels(&Panels::from_array(stored)), Left::Rows(selection)] {
                    let mut product = Panels::zeros(rows, columns);
                    for (place, out) in product.pieces(rows) {
                        let (row, width, right) =
                            (place.row, place.width, right.panel(place.panel));
                        Product { left, transposed, row, right, width, start: &Line::ZERO }
                            .write(out);
                    }
                    assert_eq!(product.to_array(), expected);
                }
            }
        }
    }
}
