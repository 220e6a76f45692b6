//! The collapsed fraction of a region, given its overdensity (Bond et al. 1991; Barkana & Loeb 2004).
//!
//! It rises with δ, so "ζ f > 1" is "δ is above a barrier", and filtered cells need no error function.

use std::f64::consts::FRAC_2_SQRT_PI;

use libm::{erfc, exp, log};

use crate::numerics::math::square;
use crate::numerics::simd::vectorised;
use crate::physics::cosmology::COLLAPSE_THRESHOLD;

/// The bins of a [`Distribution`].
const BINS: usize = 256;

/// A few weighted overdensities that stand for a whole field when a smooth function is averaged.
pub struct Distribution(Vec<(f64, f64)>);

impl Distribution {
    /// Two points per bin keep its count, mean and variance. Values beyond δc count as δc.
    pub fn new(field: &[f32], [least, most]: [f32; 2]) -> Self {
        let [least, most] = [least, most].map(|delta| delta.min(COLLAPSE_THRESHOLD as f32));
        let per_delta = (BINS - 1) as f32 / (most - least).max(1e-6);
        let mut moments = [[0.0f64; 3]; BINS];
        for &delta in field {
            let delta = delta.min(most);
            let [count, sum, squares] =
                &mut moments[usize::from(((delta - least) * per_delta) as u8)];
            let delta = f64::from(delta);
            (*count, *sum, *squares) = (*count + 1.0, *sum + delta, *squares + delta * delta);
        }
        let pair = |[count, sum, squares]: [f64; 3]| {
            let mean = sum / count;
            let spread = (squares / count - square(mean)).max(0.0).sqrt();
            [mean - spread, mean + spread].map(|delta| (delta, 0.5 * count / field.len() as f64))
        };
        Self(moments.into_iter().filter(|bin| bin[0] > 0.0).flat_map(pair).collect())
    }
}

/// f(δ) on one scale, for one lightest halo.
#[derive(Clone, Copy)]
pub struct Collapse {
    steepness: f64,
    /// f at δc and beyond.
    ceiling: f64,
}

impl Collapse {
    /// Scales f so that its mean over the field is `mean`. `variance` is D² [σ²(M_min) − σ²(R)].
    pub fn new(variance: f64, field: &Distribution, mean: f64) -> Self {
        let plain = Self { steepness: (2.0 * variance.max(1e-12)).sqrt().recip(), ceiling: 1.0 };
        let plain_mean: f64 = field.0.iter().map(|&(delta, share)| share * plain.at(delta)).sum();
        Self { ceiling: mean / plain_mean.max(1e-7), ..plain }
    }

    fn at(&self, delta: f64) -> f64 {
        self.ceiling * erfc(self.steepness * (COLLAPSE_THRESHOLD - delta).max(0.0))
    }

    /// The overdensity above which ζ f > 1.
    pub fn barrier(&self, zeta: f64) -> f32 {
        // The cap keeps erfc from underflowing.
        let excess = log(zeta * self.ceiling).min(600.0);
        if excess <= 0.0 {
            return f32::INFINITY;
        }
        // ln erfc is concave and this start lies beyond the root, so Newton's steps never overshoot.
        let mut x = excess.sqrt();
        for _newton_step in 0..6 {
            let tail = erfc(x);
            x += (log(tail) + excess) * tail / (FRAC_2_SQRT_PI * exp(-x * x));
        }
        (COLLAPSE_THRESHOLD - x / self.steepness) as f32
    }

    /// Writes f for single cells. One with `f (1 + δ)` below `least` holds no source.
    pub fn fill(&self, density: &[f32], least: f32, fractions: &mut [f32]) {
        let (steepness, ceiling) = (self.steepness as f32, self.ceiling as f32);
        vectorised(
            #[inline(always)]
            move || {
                for (fraction, delta) in fractions.iter_mut().zip(density) {
                    let value =
                        ceiling * quick_erfc(steepness * (COLLAPSE_THRESHOLD as f32 - delta));
                    *fraction = if value * (1.0 + delta) < least { 0.0 } else { value };
                }
            },
        );
    }
}

/// erfc of `x` clamped to 0–6, to 2e-5 of its value and without a branch or a table.
#[inline(always)]
fn quick_erfc(x: f32) -> f32 {
    /// erfc^(1/32) in powers of x/3 − 1, interpolated at Chebyshev's nodes.
    const TERMS: [f32; 12] = [
        7.1533e-1,
        -4.227_435e-1,
        -6.770_035_6e-2,
        8.475_067e-2,
        1.041_783_3e-3,
        -1.149_685_4e-2,
        1.916_168_3e-3,
        3.01259e-4,
        1.766_691_6e-4,
        -1.679_276_3e-4,
        -6.148_634_6e-5,
        5.909_289e-5,
    ];
    let t = x.clamp(0.0, 6.0) * (1.0 / 3.0) - 1.0;
    let root = TERMS[..11].iter().rev().fold(TERMS[11], |sum, term| sum * t + term);
    (0..5).fold(root, |power, _| power * power)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numerics::math::linspace;

    #[test]
    fn the_quick_error_function_agrees_with_libm() {
        for x in linspace(-1.0, 6.0, 7001) {
            assert!((f64::from(quick_erfc(x as f32)) / erfc(x.max(0.0)) - 1.0).abs() < 2e-5, "{x}");
        }
    }

    #[test]
    fn the_barrier_is_where_the_sources_just_suffice() {
        let collapse = Collapse { steepness: 2.5, ceiling: 0.5 };
        for zeta in [2.001, 3.0, 200.0, 1e9] {
            assert!(
                (zeta * collapse.at(collapse.barrier(zeta).into()) - 1.0).abs() < 1e-5,
                "{zeta}"
            );
        }
        assert_eq!(collapse.barrier(2.0), f32::INFINITY);
    }
}
