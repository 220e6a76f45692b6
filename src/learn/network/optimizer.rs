//! The optimisers' updates, applied to a tile of weights as soon as its gradient is known.

use pulp::Simd;

use super::{Optimizer, Training};
use crate::numerics::lanewise::Lanewise;

const BETA1: f64 = 0.9;
const EPSILON: f64 = 1e-7;
const ADAGRAD_START: f32 = 0.1;
/// Anything smaller is set to zero before it can decay into the slow subnormal numbers.
const TINY: f32 = 1e-25;

/// The constants of one step.
#[derive(Clone, Copy)]
pub struct Update {
    optimizer: Optimizer,
    step: f32,
    beta2: f32,
    epsilon: f32,
    /// The penalty's gradient over the weight.
    penalty: f32,
    /// The share of each weight that decay leaves.
    kept: f32,
}

impl Update {
    /// The update of the weights at a step, counted from zero.
    pub fn new(training: &Training, step: u64, steps: u64) -> Self {
        let rate = training.rate(step, steps);
        // Adam's moments are stored as plain decaying sums; their factors 1 − β are applied here.
        let total = |beta: f64| (1.0 - libm::pow(beta, step as f64 + 1.0)) / (1.0 - beta);
        let scale = match training.optimizer {
            Optimizer::Adam => total(training.beta2).sqrt() / total(BETA1),
            Optimizer::Adagrad | Optimizer::Sgd => 1.0,
        };
        Self {
            optimizer: training.optimizer,
            step: (-rate * scale) as f32,
            beta2: training.beta2 as f32,
            epsilon: (EPSILON / (1.0 - training.beta2).sqrt()) as f32,
            penalty: (2.0 * training.l2) as f32,
            kept: (1.0 - rate * training.weight_decay) as f32,
        }
    }

    /// The same update without penalty or decay.
    pub fn for_biases(self) -> Self {
        Self { penalty: 0.0, kept: 1.0, ..self }
    }
}

/// Reads gradients; changes weights, sums of gradients and sums of their squares.
impl Lanewise<1, 3> for Update {
    #[inline(always)]
    fn lanes<S: Simd>(self, simd: S, [gradient]: [S::f32s; 1], state: &mut [S::f32s; 3]) {
        let [weight, sum, squares] = state;
        let gradient = simd.mul_add_f32s(simd.splat_f32s(self.penalty), *weight, gradient);
        let direction = match self.optimizer {
            Optimizer::Adam => {
                *sum =
                    flush(simd, simd.mul_add_f32s(simd.splat_f32s(BETA1 as f32), *sum, gradient));
                let (beta2, floor) = (simd.splat_f32s(self.beta2), simd.splat_f32s(TINY));
                *squares = simd.mul_add_f32s(
                    gradient,
                    gradient,
                    simd.mul_add_f32s(beta2, *squares, floor),
                );
                let size = simd.add_f32s(simd.sqrt_f32s(*squares), simd.splat_f32s(self.epsilon));
                simd.div_f32s(*sum, size)
            }
            Optimizer::Adagrad => {
                *squares = flush(simd, simd.mul_add_f32s(gradient, gradient, *squares));
                let start = simd.splat_f32s(ADAGRAD_START + EPSILON as f32);
                simd.div_f32s(gradient, simd.sqrt_f32s(simd.add_f32s(*squares, start)))
            }
            Optimizer::Sgd => gradient,
        };
        let kept = simd.mul_f32s(*weight, simd.splat_f32s(self.kept));
        *weight = flush(simd, simd.mul_add_f32s(simd.splat_f32s(self.step), direction, kept));
    }
}

#[inline(always)]
fn flush<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let tiny = simd.less_than_f32s(simd.abs_f32s(x), simd.splat_f32s(TINY));
    simd.select_f32s(tiny, simd.splat_f32s(0.0), x)
}
