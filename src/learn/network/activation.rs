//! Activation functions and their slopes.

use pulp::Simd;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::numerics::lanewise::{Lanewise, exponentials};

/// The function that each unit of a layer applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Activation {
    /// x above zero, otherwise zero.
    Relu,
    /// x above zero, otherwise eˣ − 1.
    Elu,
    /// The hyperbolic tangent.
    Tanh,
    /// 1 / (1 + e⁻ˣ).
    Sigmoid,
    /// x / (1 + e⁻ˣ), also called swish.
    Silu,
    /// x itself.
    Linear,
}

impl Activation {
    #[inline(always)]
    fn value_and_slope<S: Simd>(self, simd: S, x: S::f32s) -> [S::f32s; 2] {
        let (zero, one) = (simd.splat_f32s(0.0), simd.splat_f32s(1.0));
        match self {
            Self::Relu => {
                let off = simd.less_than_or_equal_f32s(x, zero);
                [simd.select_f32s(off, zero, x), simd.select_f32s(off, zero, one)]
            }
            Self::Elu => {
                let (on, (exp, exp_m1)) = (simd.less_than_f32s(zero, x), exponentials(simd, x));
                [simd.select_f32s(on, x, exp_m1), simd.select_f32s(on, one, exp)]
            }
            Self::Tanh => {
                let (_, exp_m1) = exponentials(simd, simd.add_f32s(x, x));
                let tanh = simd.div_f32s(exp_m1, simd.add_f32s(exp_m1, simd.splat_f32s(2.0)));
                [tanh, simd.mul_add_f32s(simd.neg_f32s(tanh), tanh, one)]
            }
            Self::Sigmoid | Self::Silu => {
                let (exp, _) = exponentials(simd, simd.neg_f32s(x));
                let gate = simd.div_f32s(one, simd.add_f32s(one, exp));
                let rest = simd.sub_f32s(one, gate);
                if self == Self::Sigmoid {
                    return [gate, simd.mul_f32s(gate, rest)];
                }
                let silu = simd.mul_f32s(x, gate);
                [silu, simd.mul_add_f32s(silu, rest, gate)]
            }
            Self::Linear => [x, one],
        }
    }
}

/// Replaces sums by values.
impl Lanewise<0, 1> for Activation {
    #[inline(always)]
    fn lanes<S: Simd>(self, simd: S, _: [S::f32s; 0], [x]: &mut [S::f32s; 1]) {
        *x = self.value_and_slope(simd, *x)[0];
    }
}

/// Replaces sums by values, and writes the slopes to a second panel.
impl Lanewise<0, 2> for Activation {
    #[inline(always)]
    fn lanes<S: Simd>(self, simd: S, _: [S::f32s; 0], write: &mut [S::f32s; 2]) {
        *write = self.value_and_slope(simd, write[0]);
    }
}
