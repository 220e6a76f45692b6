//! The optimisers' updates, applied to a tile of weights as soon as its gradient is known.

use pulp::Simd;

use super::{Optimizer, Training};
use crate::numerics::lanewise::Lanewise;
use crate::numerics::panels::Line;

const BETA1: f64 = 0.9;
const EPSILON: f64 = 1e-7;
const ADAGRAD_START: f32 = 0.1;
/// Anything smaller is set to zero before it can decay into the slow subnormal numbers.
const TINY: f32 = 1e-25;
/// The steps between such flushes, in which Adam's sums decay a thousandfold at most.
const FLUSH_INTERVAL: u64 = 64;

/// What one step does to weights, given their gradients.
#[derive(Clone, Copy)]
pub struct Update {
    optimizer: Optimizer,
    constants: Constants,
    /// The step, counted from zero.
    pub index: u64,
}

#[derive(Clone, Copy)]
struct Constants {
    step: f32,
    beta2: f32,
    epsilon: f32,
    /// The penalty's gradient over the weight.
    penalty: f32,
    /// The share of each weight that decay leaves.
    kept: f32,
}

impl Constants {
    #[inline(always)]
    fn penalised<S: Simd>(self, simd: S, gradient: S::f32s, weight: S::f32s) -> S::f32s {
        simd.mul_add_f32s(simd.splat_f32s(self.penalty), weight, gradient)
    }

    #[inline(always)]
    fn advance<S: Simd>(self, simd: S, weight: &mut S::f32s, direction: S::f32s) {
        let kept = simd.mul_f32s(*weight, simd.splat_f32s(self.kept));
        *weight = simd.mul_add_f32s(simd.splat_f32s(self.step), direction, kept);
    }
}

impl Update {
    /// The update of the weights at a step, counted from zero.
    pub fn new(training: &Training, step: u64, steps: u64) -> Self {
        let rate = training.rate(step, steps);
        // Adam's moments are stored as plain decaying sums; their factors 1 − β are applied here.
        let total = |beta: f64| (1.0 - libm::pow(beta, step as f64 + 1.0)) / (1.0 - beta);
        let scale = match training.optimizer {
            Optimizer::Adam | Optimizer::Soap => total(training.beta2).sqrt() / total(BETA1),
            Optimizer::Adagrad | Optimizer::Sgd => 1.0,
        };
        let constants = Constants {
            step: (-rate * scale) as f32,
            beta2: training.beta2 as f32,
            epsilon: (EPSILON / (1.0 - training.beta2).sqrt()) as f32,
            penalty: (2.0 * training.l2) as f32,
            kept: (1.0 - rate * training.weight_decay) as f32,
        };
        Self { optimizer: training.optimizer, constants, index: step }
    }

    /// The penalty's gradient over the weight, and the share of each weight that decay leaves.
    pub fn shrinking(self) -> [f32; 2] {
        [self.constants.penalty, self.constants.kept]
    }

    /// The same update without penalty or decay.
    pub fn for_biases(self) -> Self {
        Self { constants: Constants { penalty: 0.0, kept: 1.0, ..self.constants }, ..self }
    }

    /// Changes some weights, and the sums of their gradients and of those gradients' squares.
    #[inline(always)]
    pub fn apply(&self, width: usize, gradients: &[Line], state: [&mut [Line]; 3]) {
        let [weights, sums, squares] = state;
        match self.optimizer {
            Optimizer::Adam | Optimizer::Soap => {
                Adam(self.constants).apply(width, [gradients], [weights, sums, squares])
            }
            Optimizer::Adagrad => {
                Adagrad(self.constants).apply(width, [gradients], [weights, squares])
            }
            Optimizer::Sgd => Sgd(self.constants).apply(width, [gradients], [weights]),
        }
        if self.index.is_multiple_of(FLUSH_INTERVAL) {
            Flush.apply(width, [], [weights]);
            Flush.apply(width, [], [sums]);
        }
    }
}

/// Sums of gradients and of their squares follow the weights.
#[derive(Clone, Copy)]
struct Adam(Constants);

impl Lanewise<1, 3> for Adam {
    #[inline(always)]
    fn lanes<S: Simd>(self, simd: S, [gradient]: [S::f32s; 1], state: &mut [S::f32s; 3]) {
        let (Self(constants), [weight, sum, squares]) = (self, state);
        let gradient = constants.penalised(simd, gradient, *weight);
        *sum = simd.mul_add_f32s(simd.splat_f32s(BETA1 as f32), *sum, gradient);
        let (beta2, floor) = (simd.splat_f32s(constants.beta2), simd.splat_f32s(TINY));
        *squares = simd.mul_add_f32s(gradient, gradient, simd.mul_add_f32s(beta2, *squares, floor));
        let size = simd.add_f32s(simd.sqrt_f32s(*squares), simd.splat_f32s(constants.epsilon));
        constants.advance(simd, weight, simd.div_f32s(*sum, size));
    }
}

/// Sums of squared gradients follow the weights.
#[derive(Clone, Copy)]
struct Adagrad(Constants);

impl Lanewise<1, 2> for Adagrad {
    #[inline(always)]
    fn lanes<S: Simd>(self, simd: S, [gradient]: [S::f32s; 1], state: &mut [S::f32s; 2]) {
        let (Self(constants), [weight, squares]) = (self, state);
        let gradient = constants.penalised(simd, gradient, *weight);
        *squares = simd.mul_add_f32s(gradient, gradient, *squares);
        let total = simd.add_f32s(*squares, simd.splat_f32s(ADAGRAD_START + EPSILON as f32));
        constants.advance(simd, weight, simd.div_f32s(gradient, simd.sqrt_f32s(total)));
    }
}

#[derive(Clone, Copy)]
struct Sgd(Constants);

impl Lanewise<1, 1> for Sgd {
    #[inline(always)]
    fn lanes<S: Simd>(self, simd: S, [gradient]: [S::f32s; 1], [weight]: &mut [S::f32s; 1]) {
        self.0.advance(simd, weight, self.0.penalised(simd, gradient, *weight));
    }
}

#[derive(Clone, Copy)]
struct Flush;

impl Lanewise<0, 1> for Flush {
    #[inline(always)]
    fn lanes<S: Simd>(self, simd: S, _: [S::f32s; 0], [x]: &mut [S::f32s; 1]) {
        let tiny = simd.less_than_f32s(simd.abs_f32s(*x), simd.splat_f32s(TINY));
        *x = simd.select_f32s(tiny, simd.splat_f32s(0.0), *x);
    }
}
