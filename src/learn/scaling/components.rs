//! Principal components, and how many of them stand above the noise.
//!
//! They come from a randomised singular value decomposition (Halko, Martinsson and Tropp 2011) of
//! the rows themselves: a covariance matrix would square a condition number that reaches 1e10.

use ndarray::{Array1, Array2, ArrayD, Axis, s};

use super::moments::Moments;
use super::step::{Operation, Step};
use super::{Components, ScaleError};
use crate::numerics::linalg::{Factor, orthonormal_rows, product, singular_rows};
use crate::numerics::math::{dot, exp, ln};
use crate::numerics::random::{Stream, fill_normal};

/// The most components kept of rows without noise.
pub(super) const MOST_WITHOUT_NOISE: usize = 48;
/// The least default damping, which suits ten thousand rows without noise.
const LEAST_DAMPING: f64 = 1e-4;
/// Without noise, a component that damping shrinks to less than this is not worth keeping.
const NEGLIGIBLE: f64 = 1e-3;
/// Components computed beyond those wanted, for accuracy and to see the noise floor.
const SPARE: usize = 48;
/// How far above the noise floor a component must stand.
const MARGIN: f64 = 1.15;

/// What becomes of the components' sizes.
#[derive(Clone, Copy)]
pub(super) enum Sizes {
    /// Each gets unit variance, but for the damping.
    Equal { damping: Option<f64> },
    /// All are divided by the largest.
    Kept,
}

/// The step that projects on the components of `rows`, with its tensors. An automatic count stops at `most`.
pub(super) fn fit(
    rows: &Array2<f64>,
    count: Components,
    most: Option<usize>,
    sizes: Sizes,
) -> Result<(Step, Vec<ArrayD<f64>>), ScaleError> {
    let available = rows.ncols().min(rows.nrows() - 1).max(1);
    let wanted = match count {
        Components::Count(asked) if asked > available => {
            return Err(ScaleError::TooManyComponents { asked, available });
        }
        Components::Count(asked) => asked,
        Components::Auto => MOST_WITHOUT_NOISE,
    };
    let mean = Moments::of(rows).ok_or(ScaleError::NoRows)?.mean;
    let (mut values, vectors) = decompose(&(rows - &mean), available.min(wanted + SPARE));
    let largest = values.first().copied().unwrap_or(0.0);
    let level = mean.as_slice().map_or(0.0, |mean| dot(mean, mean).sqrt());
    if !(largest + level).is_finite() {
        return Err(ScaleError::Overflow);
    }
    values.retain(|value| *value > (1e-12 * largest).max(1e-14 * level));

    let (kept, default_damping) = match (count, above_noise(&values)) {
        (Components::Count(asked), _) => (asked.min(values.len()), 0.0),
        (Components::Auto, Some(count)) => (count, 0.0),
        (Components::Auto, None) => {
            let damping = match sizes {
                Sizes::Equal { damping: Some(damping) } => damping,
                Sizes::Equal { damping: None } => damping_for(rows.nrows()),
                Sizes::Kept => LEAST_DAMPING,
            };
            let useful = values.iter().take_while(|value| **value > NEGLIGIBLE * damping * largest);
            (useful.count().min(wanted), damping)
        }
    };
    let kept = most.filter(|_| count == Components::Auto).map_or(kept, |most| kept.min(most));
    let damping = match sizes {
        Sizes::Equal { damping } => Some(damping.unwrap_or(default_damping)),
        Sizes::Kept => None,
    };
    let divisor =
        |value: &f64| damping.map_or(largest, |share| libm::hypot(*value, share * largest));
    let divisors = Array1::from_iter(values[..kept].iter().map(divisor)).insert_axis(Axis(1));
    let vectors = vectors.slice(s![..kept, ..]);
    // Constant rows have no component, but a model needs some input.
    let (matrix, inverse) = match kept {
        0 => (Array2::zeros((rows.ncols(), 1)), Array2::zeros((1, rows.ncols()))),
        _ => ((&vectors / &divisors).reversed_axes(), &vectors * &divisors),
    };
    let (inputs, outputs) = matrix.dim();
    let step = Step { operation: Operation::Components, inputs, outputs, damping };
    Ok((step, vec![mean.into_dyn(), matrix.into_dyn(), inverse.into_dyn()]))
}

/// The default damping without noise. Few rows are told apart by their smallest components, and learnt by heart.
fn damping_for(rows: usize) -> f64 {
    let share = 8.0 / rows as f64;
    (share * share.sqrt()).clamp(LEAST_DAMPING, 0.1)
}

/// The standard deviations along up to `count` leading components, and their directions.
fn decompose(centred: &Array2<f64>, count: usize) -> (Vec<f64>, Array2<f64>) {
    let mut probes = Array2::zeros((count, centred.nrows()));
    let generator = &mut Stream::new(0, 0, "principal components").row(0);
    fill_normal(generator, probes.as_slice_mut().expect("standard layout"));
    // One power iteration. Each product is orthonormalised, or the small components would be lost.
    let rows = Factor::new(centred.view());
    let directions = orthonormal_rows(rows.after(probes.view()).view());
    let mixtures = orthonormal_rows(product(centred.view(), directions.t()).t());
    let (values, vectors) = singular_rows(rows.after(mixtures.view()).view());
    let root_count = (centred.nrows() as f64).sqrt();
    (values.iter().map(|value| value / root_count).collect(), vectors)
}

/// The number of `values` above a noise floor, if they end in one.
///
/// The components of smooth spectra fall off faster than one over their rank, and those of noise
/// more slowly. The floor is a line through the tail, since noise varies between channels.
fn above_noise(values: &[f64]) -> Option<usize> {
    if values.len() < 16 {
        return None;
    }
    let (near, far) = (values.len() * 11 / 20, values.len() * 4 / 5);
    let fall = values[near] / values[far];
    let floor =
        |rank: usize| values[near] * exp(ln(fall) * (near - rank) as f64 / (far - near) as f64);
    let count = (0..near).take_while(|&rank| values[rank] > MARGIN * floor(rank)).count();
    (fall < far as f64 / near as f64 && count > 0).then_some(count)
}
