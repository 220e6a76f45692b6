//! The matrix product.
//!
//! Each element is one chain of fused multiply-adds in order of the summed index, so its bits depend
//! neither on the vector width nor on how the work is divided. No library promises that.

use pulp::{Simd, WithSimd};

use super::panels::{Line, PANEL, Panels};
use super::simd::dispatch;

/// The rows that are summed at once, in registers.
pub const TILE: usize = 6;

/// Some rows of one panel of `start + left × right`.
#[derive(Clone, Copy)]
pub struct Product<'a> {
    /// The left factor.
    pub left: &'a Panels,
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
        dispatch(Kernel { product: self, out });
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
        if self.transposed {
            let column = row % PANEL;
            assert!(column + ROWS <= PANEL);
            for (left, right) in self.left.panel(row / PANEL).iter().zip(self.right) {
                let right = load::<S, VECTORS>(right, first);
                for (row, sums) in sums.iter_mut().enumerate() {
                    accumulate(simd, sums, left.0[column + row], right);
                }
            }
        } else {
            for (panel, right) in self.right.chunks(PANEL).enumerate() {
                let left = &self.left.panel(panel)[row..][..ROWS];
                for (term, right) in (0..PANEL).zip(right) {
                    let right = load::<S, VECTORS>(right, first);
                    for (row, sums) in sums.iter_mut().enumerate() {
                        accumulate(simd, sums, left[row].0[term], right);
                    }
                }
            }
        }
        for (out, sums) in out.iter_mut().zip(sums) {
            S::as_mut_simd_f32s(&mut out.0).0[first..][..VECTORS].copy_from_slice(&sums);
        }
    }
}

#[inline(always)]
fn load<S: Simd, const VECTORS: usize>(line: &Line, first: usize) -> [S::f32s; VECTORS] {
    *S::as_simd_f32s(&line.0).0[first..].first_chunk().expect("a tile lies within its panel")
}

#[inline(always)]
fn accumulate<S: Simd, const VECTORS: usize>(
    simd: S,
    sums: &mut [S::f32s; VECTORS],
    left: f32,
    right: [S::f32s; VECTORS],
) {
    let left = simd.splat_f32s(left);
    for vector in 0..VECTORS {
        sums[vector] = simd.mul_add_f32s(left, right[vector], sums[vector]);
    }
}

struct Kernel<'a> {
    product: &'a Product<'a>,
    out: &'a mut [Line],
}

impl WithSimd for Kernel<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { product, out } = self;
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
