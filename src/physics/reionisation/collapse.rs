//! The collapsed fraction of a region, given its overdensity (Bond et al. 1991; Barkana & Loeb 2004).
//!
//! It rises with δ, so "ζ f > 1" is "δ is above a barrier", and no cell needs an error function.

use std::f64::consts::FRAC_2_SQRT_PI;

use libm::{erfc, exp, log};

use crate::numerics::math::square;
use crate::numerics::simd::vectorised;
use crate::physics::cosmology::COLLAPSE_THRESHOLD;

/// The bins of a [`Distribution`].
const BINS: usize = 256;
/// The points of a [`Table`].
const KNOTS: usize = 2048;
/// The points of a [`Table`] per unit of δ. They run from −1 to δc.
const KNOTS_PER_DELTA: f64 = (KNOTS - 1) as f64 / (1.0 + COLLAPSE_THRESHOLD);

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

    /// Tabulates f for single cells. One with `f (1 + δ)` below `least` holds no source.
    pub fn table(&self, least: f64) -> Table {
        let values: Vec<f64> =
            (0..=KNOTS).map(|knot| self.at(knot as f64 / KNOTS_PER_DELTA - 1.0)).collect();
        Table {
            values: Box::new(std::array::from_fn(|i| values[i] as f32)),
            slopes: Box::new(std::array::from_fn(|i| (values[i + 1] - values[i]) as f32)),
            least: least as f32,
        }
    }
}

/// f(δ) of single cells, by linear interpolation.
pub struct Table {
    values: Box<[f32; KNOTS]>,
    slopes: Box<[f32; KNOTS]>,
    least: f32,
}

impl Table {
    /// Writes the collapsed fraction of cells whose overdensities are at least −1.
    pub fn fill(&self, density: &[f32], fractions: &mut [f32]) {
        // Adding this rounds a small number and leaves it in the low bits; unlike a cast, it vectorises.
        const ROUNDER: f32 = 12_582_912.0;
        let (values, slopes, least) = (&*self.values, &*self.slopes, self.least);
        vectorised(
            #[inline(always)]
            || {
                for (fraction, delta) in fractions.iter_mut().zip(density) {
                    let place = ((1.0 + delta) * KNOTS_PER_DELTA as f32).min(KNOTS as f32 - 0.75);
                    let shifted = (place - 0.5) + ROUNDER;
                    let knot = shifted.to_bits() as usize % KNOTS;
                    let value = values[knot] + (place - (shifted - ROUNDER)) * slopes[knot];
                    *fraction = if value * (1.0 + delta) < least { 0.0 } else { value };
                }
            },
        );
    }
}
