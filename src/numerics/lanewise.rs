//! Single-precision functions applied to each element of a panel, with the same bits on any CPU.

use std::f32::consts::LOG2_E;

use pulp::{Simd, WithSimd};

use super::panels::{Line, PANEL};
use super::simd::dispatch;

/// A function that reads `READ` panels and changes `WRITE` others, element by element.
pub trait Lanewise<const READ: usize, const WRITE: usize>: Copy {
    /// The function on one vector from each panel. Mark it `#[inline(always)]`.
    fn lanes<S: Simd>(self, simd: S, read: [S::f32s; READ], write: &mut [S::f32s; WRITE]);

    /// Applies the function to the first `width` columns of as many lines as `write[0]` has.
    #[inline(always)]
    fn apply(&self, width: usize, read: [&[Line]; READ], write: [&mut [Line]; WRITE]) {
        // By reference: copying arguments that were only just stored would stall the processor.
        dispatch(&mut Kernel { function: self, width, read, write });
    }
}

struct Kernel<'a, F, const READ: usize, const WRITE: usize> {
    function: &'a F,
    width: usize,
    read: [&'a [Line]; READ],
    write: [&'a mut [Line]; WRITE],
}

impl<F: Lanewise<READ, WRITE>, const READ: usize, const WRITE: usize> WithSimd
    for &mut Kernel<'_, F, READ, WRITE>
{
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (function, width, count) = (*self.function, self.width, self.write[0].len());
        // Lengths that are plainly equal keep bounds checks out of the loop.
        let read = self.read.map(|lines| &lines[..count]);
        let mut write = self.write.each_mut().map(|lines| &mut lines[..count]);
        let zero = simd.splat_f32s(0.0);
        for line in 0..count {
            for vector in 0..width.min(PANEL) / S::F32_LANES {
                let (mut given, mut changed) = ([zero; READ], [zero; WRITE]);
                for (value, lines) in given.iter_mut().zip(&read) {
                    *value = S::as_simd_f32s(&lines[line].0).0[vector];
                }
                for (value, lines) in changed.iter_mut().zip(&write) {
                    *value = S::as_simd_f32s(&lines[line].0).0[vector];
                }
                function.lanes(simd, given, &mut changed);
                for (value, lines) in changed.iter().zip(&mut write) {
                    S::as_mut_simd_f32s(&mut lines[line].0).0[vector] = *value;
                }
            }
        }
    }
}

/// Adds the panel read to the panel written.
#[derive(Clone, Copy)]
pub struct Add;

impl Lanewise<1, 1> for Add {
    #[inline(always)]
    fn lanes<S: Simd>(self, simd: S, [term]: [S::f32s; 1], [sum]: &mut [S::f32s; 1]) {
        *sum = simd.add_f32s(*sum, term);
    }
}

/// Multiplies the panel written by the panel read.
#[derive(Clone, Copy)]
pub struct Multiply;

impl Lanewise<1, 1> for Multiply {
    #[inline(always)]
    fn lanes<S: Simd>(self, simd: S, [factor]: [S::f32s; 1], [product]: &mut [S::f32s; 1]) {
        *product = simd.mul_f32s(*product, factor);
    }
}

/// eˣ and eˣ − 1, each to a few units in the last place.
///
/// `x` is first held within ±40, which keeps products of the results clear of subnormal numbers.
#[inline(always)]
pub fn exponentials<S: Simd>(simd: S, x: S::f32s) -> (S::f32s, S::f32s) {
    /// Adding this rounds to an integer and leaves it, with the exponent's bias, in the low bits.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    const LN_2_PARTS: [f32; 2] = [0.693_359_4, -2.121_944_4e-4];
    // Selections keep a NaN on every instruction set; `min` and `max` do not.
    let (low, high) = (simd.splat_f32s(-40.0), simd.splat_f32s(40.0));
    let x = simd.select_f32s(simd.less_than_f32s(x, low), low, x);
    let mut rest = simd.select_f32s(simd.less_than_f32s(high, x), high, x);
    let shifted = simd.mul_add_f32s(rest, simd.splat_f32s(LOG2_E), simd.splat_f32s(ROUNDER));
    let twos = simd.sub_f32s(shifted, simd.splat_f32s(ROUNDER));
    for part in LN_2_PARTS {
        rest = simd.mul_add_f32s(twos, simd.splat_f32s(-part), rest);
    }
    let mut series = simd.splat_f32s(1.0 / 720.0);
    for term in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0] {
        series = simd.mul_add_f32s(series, rest, simd.splat_f32s(term));
    }
    let series = simd.mul_f32s(series, rest);
    let bits = simd.wrapping_dyn_shl_u32s(simd.transmute_u32s_f32s(shifted), simd.splat_u32s(23));
    let power = simd.transmute_f32s_u32s(bits);
    let power_less_one = simd.sub_f32s(power, simd.splat_f32s(1.0));
    (simd.mul_add_f32s(power, series, power), simd.mul_add_f32s(power, series, power_less_one))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numerics::math::linspace;

    #[test]
    fn exponentials_agree_with_libm() {
        for x in linspace(-40.0, 40.0, 20_011).into_iter().chain([1e-3, -1e-10, 1e-20]) {
            let x = f64::from(x as f32);
            let (exp, exp_m1) = exponentials(pulp::Scalar, x as f32);
            assert!((f64::from(exp) / libm::exp(x) - 1.0).abs() < 3e-7, "exp {x}");
            assert!(
                (f64::from(exp_m1) - libm::expm1(x)).abs() <= 8e-7 * libm::expm1(x).abs(),
                "{x}"
            );
        }
        assert_eq!(exponentials(pulp::Scalar, f32::NEG_INFINITY).1, -1.0);
        assert!(exponentials(pulp::Scalar, f32::NAN).0.is_nan());
    }
}
