//! The loss that trains a mixture, written on dfdx's tape for dfdx to differentiate.

use dfdx::prelude::{Cpu, HasShape, PutTape, Rank0, SplitTape, SumTo, Tape, Tensor, TensorFromVec};

use crate::numerics::math::{exp, ln};
use crate::numerics::simd::vectorised;

/// One quantity for each component (the first axis) and each row of a batch.
pub type Plane<T = dfdx::prelude::NoneTape> = Tensor<(usize, usize), f32, Cpu, T>;

/// The mean negative log density of a batch's targets, [`tempered`] where it is far beyond chance.
///
/// The planes are in the order of [`super::Mixture`]'s outputs, with the target taken from each mean.
pub fn negative_log_density<T: Tape<f32, Cpu>>(
    planes: &[Plane],
    dimensions: usize,
    tape: T,
) -> Tensor<Rank0, f32, Cpu, T> {
    let (offsets, rest) = planes.split_at(dimensions);
    let (log_scales, rest) = rest.split_at(dimensions);
    let (logits, couplings) = rest.split_last().expect("a mixture has weights");
    let mut couplings = couplings.iter();
    // One tape passes from each operation to the next, and so records them all in order.
    let mut log_density = logits.clone().put_tape(tape);
    for (dimension, log_scale) in log_scales.iter().enumerate() {
        let (so_far, tape) = (log_density + log_scale.clone()).split_tape();
        let mut residual = offsets[dimension].clone().put_tape(tape);
        for (offset, coupling) in offsets[..dimension].iter().zip(&mut couplings) {
            let (sum, tape) = residual.split_tape();
            residual = coupling.clone().put_tape(tape) * offset.clone() + sum;
        }
        let (residual, tape) = residual.split_tape();
        let whitened = exponential(log_scale.clone().put_tape(tape)) * residual;
        log_density = whitened.square() * -0.5 + so_far;
    }
    let (total, tape) = log_sum_exp(log_density).split_tape();
    let losses = log_sum_exp(logits.clone().put_tape(tape)) - total;
    let losses = tempered(losses, 30.0 + 3.0 * dimensions as f32);
    let constant = 0.5 * dimensions as f64 * ln(std::f64::consts::TAU);
    losses.sum() / logits.shape().1 as f32 + constant as f32
}

/// Records an operation given its result and the slope of that result in each input.
///
/// dfdx's own `exp` and `ln` call the platform's library, whose last bits vary. The result may have
/// one row only, which then depends on every row of the input.
fn record<T: Tape<f32, Cpu>>(input: Plane<T>, values: Vec<f32>, slopes: Vec<f32>) -> Plane<T> {
    let (input, mut tape) = input.split_tape();
    let columns = input.shape().1;
    let shape = (values.len() / columns, columns);
    let output = input.device().tensor_from_vec(values, shape);
    let (from, to) = (input.ghost(), output.ghost());
    tape.add_backward_op(move |gradients| {
        let above = std::mem::take(&mut **gradients.get_or_alloc_mut(&to)?);
        let below = gradients.get_or_alloc_mut(&from)?;
        for (below, slopes) in below.chunks_mut(above.len()).zip(slopes.chunks(above.len())) {
            for ((below, slope), above) in below.iter_mut().zip(slopes).zip(&above) {
                *below += slope * above;
            }
        }
        Ok(())
    });
    output.put_tape(tape)
}

fn values<T>(plane: &Plane<T>) -> Vec<f32> {
    let mut values = vec![0.0; plane.shape().0 * plane.shape().1];
    plane.copy_into(&mut values);
    values
}

/// Lets losses above `limit` grow only as their logarithm.
///
/// A network that extrapolates to one outlying row can miss it by millions of standard deviations,
/// and that row would outweigh all others, in the gradient and in the validation loss.
fn tempered<T: Tape<f32, Cpu>>(losses: Plane<T>, limit: f32) -> Plane<T> {
    let temper = |loss: f32| match loss / limit {
        excess if excess > 1.0 => (limit * (1.0 + ln(excess.into()) as f32), 1.0 / excess),
        _ => (loss, 1.0),
    };
    let (values, slopes) = values(&losses).into_iter().map(temper).unzip();
    record(losses, values, slopes)
}

/// eˣ in place. Results stop short of the subnormal numbers, which are slow, and of squares that overflow.
fn exponentiate(values: &mut [f32]) {
    vectorised(
        #[inline(always)]
        || {
            for value in values {
                *value = if *value < -30.0 { 0.0 } else { exp(value.min(20.0).into()) as f32 };
            }
        },
    );
}

fn exponential<T: Tape<f32, Cpu>>(input: Plane<T>) -> Plane<T> {
    let mut values = values(&input);
    exponentiate(&mut values);
    record(input, values.clone(), values)
}

/// ln Σ eˣ over the components.
fn log_sum_exp<T: Tape<f32, Cpu>>(input: Plane<T>) -> Plane<T> {
    let (rows, mut shares) = (input.shape().1, values(&input));
    let (mut largest, mut sums) = (vec![f32::MIN; rows], vec![0.0; rows]);
    for component in shares.chunks(rows) {
        largest.iter_mut().zip(component).for_each(|(largest, x)| *largest = largest.max(*x));
    }
    for component in shares.chunks_mut(rows) {
        component.iter_mut().zip(&largest).for_each(|(x, largest)| *x -= largest);
    }
    exponentiate(&mut shares);
    for component in shares.chunks(rows) {
        sums.iter_mut().zip(component).for_each(|(sum, share)| *sum += share);
    }
    for component in shares.chunks_mut(rows) {
        component.iter_mut().zip(&sums).for_each(|(share, sum)| *share /= sum);
    }
    largest.iter_mut().zip(sums).for_each(|(total, sum)| *total += ln(sum.into()) as f32);
    record(input, largest, shares)
}
