//! Fits a chain of scalings, reading the training rows as seldom as it can.

use ndarray::{Array1, Array2, ArrayD, Axis, concatenate};
use rayon::prelude::*;

use super::components::{self, Sizes};
use super::moments::Moments;
use super::step::{Fitted, Operation, Step};
use super::{Blocks, Components, Context, ScaleError, Scaling, apply};
use crate::numerics::linalg::orthonormal_rows;
use crate::numerics::math::ln;
use crate::numerics::random::{Stream, below, permutation};

const SAMPLE_ROWS: usize = 4096;
const SAMPLE_BLOCKS: usize = 64;
/// Blocks whose moments are held at once.
const BLOCKS_AT_A_TIME: usize = 64;
/// Beside zeros, values this far below a channel's largest are rounding errors of zero.
const DUST: f64 = 1e-12;

pub(super) fn chain(
    scalings: &[Scaling],
    context: &Context,
    source: &dyn Blocks,
) -> Result<Vec<Fitted>, ScaleError> {
    let mut fitter = Fitter { source, steps: Vec::new(), sample: None };
    if let Some(terms) = context.project_out {
        fitter.push(
            Operation::ProjectOut,
            terms.ncols(),
            vec![orthonormal_rows(terms).into_dyn()],
        )?;
    }
    for scaling in scalings {
        fitter.fit(*scaling, context)?;
    }
    if fitter.steps.is_empty() {
        fitter.push(Operation::Identity, fitter.width()?, Vec::new())?;
    }
    Ok(fitter.steps)
}

/// Some training rows, held in memory.
struct Sample {
    rows: Array2<f64>,
    /// Whether these are all the training rows.
    complete: bool,
    /// The number of steps that they have passed through.
    steps: usize,
}

struct Fitter<'a> {
    source: &'a dyn Blocks,
    steps: Vec<Fitted>,
    sample: Option<Sample>,
}

impl Fitter<'_> {
    fn fit(&mut self, scaling: Scaling, context: &Context) -> Result<(), ScaleError> {
        let most = context.measurements;
        match scaling {
            Scaling::Log => {
                let floor = floor(self.sample()?);
                self.push(Operation::Log, floor.len(), vec![floor.into_dyn()])
            }
            Scaling::Asinh => {
                let softening = softening(self.sample()?);
                self.push(Operation::Asinh, softening.len(), vec![softening.into_dyn()])
            }
            Scaling::RemovePowerLaw => {
                let floor = floor(self.sample()?);
                let basis = power_laws(context, floor.len()).ok_or(ScaleError::NoAxis)?;
                self.push(
                    Operation::RemovePowerLaw,
                    floor.len(),
                    vec![floor.into_dyn(), basis.into_dyn()],
                )
            }
            Scaling::MinMax | Scaling::Standard => {
                let moments = self.moments()?;
                let (offset, spread) = match scaling {
                    Scaling::MinMax => (moments.low.clone(), &moments.high - &moments.low),
                    _ => (moments.mean.clone(), moments.deviation()),
                };
                let scale = moments.scale(&spread);
                self.push(Operation::Affine, scale.len(), vec![offset.into_dyn(), scale.into_dyn()])
            }
            Scaling::MinMaxPerSpectrum => {
                self.push(Operation::MinMaxPerSpectrum, self.width()?, Vec::new())
            }
            Scaling::StandardPerSpectrum => {
                self.push(Operation::StandardPerSpectrum, self.width()?, Vec::new())
            }
            Scaling::Whiten => self.project(Components::Auto, most, Sizes::Equal { damping: None }),
            Scaling::WhitenWith(with) => {
                self.project(with.whiten, most, Sizes::Equal { damping: with.damping })
            }
            Scaling::PrincipalComponents => self.project(Components::Auto, most, Sizes::Kept),
            Scaling::PrincipalComponentsWith(with) => {
                self.project(with.principal_components, most, Sizes::Kept)
            }
        }
    }

    fn project(
        &mut self,
        count: Components,
        most: Option<usize>,
        sizes: Sizes,
    ) -> Result<(), ScaleError> {
        let (step, tensors) = components::fit(self.sample()?, count, most, sizes)?;
        self.push_step(step, tensors)
    }

    fn push(
        &mut self,
        operation: Operation,
        width: usize,
        tensors: Vec<ArrayD<f64>>,
    ) -> Result<(), ScaleError> {
        self.push_step(Step { operation, inputs: width, outputs: width, damping: None }, tensors)
    }

    fn push_step(&mut self, step: Step, tensors: Vec<ArrayD<f64>>) -> Result<(), ScaleError> {
        let mut tensors = tensors.into_iter();
        // The shapes are right by construction, so only a value can be refused.
        self.steps.push(Fitted::new(step, |_| tensors.next()).map_err(|_| ScaleError::Overflow)?);
        Ok(())
    }

    fn block(&self, index: usize) -> Result<Array2<f64>, ScaleError> {
        self.source.block(index).ok_or(ScaleError::Source)
    }

    fn width(&self) -> Result<usize, ScaleError> {
        if let Some(last) = self.steps.last() {
            return Ok(last.step.outputs);
        }
        let mut blocks = (0..self.source.count()).map(|index| self.block(index));
        let filled = blocks.find(|block| !block.as_ref().is_ok_and(|rows| rows.is_empty()));
        Ok(filled.ok_or(ScaleError::NoRows)??.ncols())
    }

    /// The moments of all training rows after the steps so far.
    fn moments(&mut self) -> Result<Moments, ScaleError> {
        if self.sample.as_ref().is_some_and(|sample| sample.complete) {
            return Moments::of(self.sample()?).ok_or(ScaleError::NoRows);
        }
        let of_block = |index: &usize| match self.block(*index)? {
            rows if rows.is_empty() => Ok(None),
            rows => Ok(Moments::of(&apply(&self.steps, rows.view())?)),
        };
        let mut total: Option<Moments> = None;
        for batch in Vec::from_iter(0..self.source.count()).chunks(BLOCKS_AT_A_TIME) {
            // Merged in order, so that neither the sums nor the first error depend on the threads.
            for moments in batch.par_iter().map(of_block).collect::<Vec<Result<_, ScaleError>>>() {
                match (&mut total, moments?) {
                    (Some(total), Some(moments)) => total.merge(&moments),
                    (None, moments) => total = moments,
                    (_, None) => {}
                }
            }
        }
        total.ok_or(ScaleError::NoRows)
    }

    /// The sample after the steps so far.
    fn sample(&mut self) -> Result<&Array2<f64>, ScaleError> {
        let mut sample = match self.sample.take() {
            Some(sample) => sample,
            None => self.draw_sample()?,
        };
        if sample.steps < self.steps.len() {
            sample.rows = apply(&self.steps[sample.steps..], sample.rows.view())?;
            sample.steps = self.steps.len();
        }
        Ok(&self.sample.insert(sample).rows)
    }

    /// Takes random rows from a random block in each stretch of blocks.
    ///
    /// A fixed stride would not do: every second point of a Halton design lies in one half of it.
    fn draw_sample(&self) -> Result<Sample, ScaleError> {
        let (count, stream) = (self.source.count(), Stream::new(0, 0, "scaler sample"));
        let mut stretches = count.min(SAMPLE_BLOCKS);
        loop {
            let quota = SAMPLE_ROWS.div_ceil(stretches.max(1));
            let from_stretch = |stretch: usize| {
                let generator = &mut stream.row(stretch as u64);
                let (start, end) = (stretch * count / stretches, (stretch + 1) * count / stretches);
                let block = self.block(start + below(generator, end - start))?;
                let mut chosen = permutation(generator, block.nrows());
                chosen.truncate(quota);
                let whole = chosen.len() == block.nrows();
                let rows = block.select(Axis(0), &chosen);
                Ok((if rows.is_empty() { rows } else { apply(&self.steps, rows.view())? }, whole))
            };
            let parts: Vec<Result<_, ScaleError>> =
                (0..stretches).into_par_iter().map(from_stretch).collect();
            let parts = parts.into_iter().collect::<Result<Vec<_>, _>>()?;
            let filled: Vec<_> =
                parts.iter().map(|(rows, _)| rows.view()).filter(|rows| !rows.is_empty()).collect();
            if stretches < count
                && filled.iter().map(|rows| rows.nrows()).sum::<usize>() < SAMPLE_ROWS / 4
            {
                stretches = count;
                continue;
            }
            return Ok(Sample {
                rows: concatenate(Axis(0), &filled).map_err(|_| ScaleError::NoRows)?,
                complete: stretches == count && parts.iter().all(|(_, whole)| *whole),
                steps: self.steps.len(),
            });
        }
    }
}

/// What each channel's values are raised to before a logarithm.
///
/// Where training rows hold zeros it is just below the other values, so that those rows are no
/// outliers. Elsewhere it is far below, so that it clips no row that the sample left out.
fn floor(rows: &Array2<f64>) -> Array1<f64> {
    let largest = rows.fold_axis(Axis(0), 0.0, |most: &f64, &x| if x > *most { x } else { *most });
    let mut least = largest.clone();
    let mut has_zero = Array1::from_elem(rows.ncols(), false);
    for row in rows.rows() {
        ndarray::azip!((&x in row, &largest in &largest, least in &mut least, zero in &mut has_zero) {
            *zero |= x == 0.0;
            *least = if x > DUST * largest && x < *least { x } else { *least };
        });
    }
    ndarray::Zip::from(&least)
        .and(&has_zero)
        .map_collect(|least, &zero| (least * if zero { 0.5 } else { 1e-6 }).max(f64::MIN_POSITIVE))
}

/// A share of the median size of each channel's values that are not zero, or 1 if all are.
///
/// Where values change sign, those near zero are noise and must not be spread out.
fn softening(rows: &Array2<f64>) -> Array1<f64> {
    rows.map_axis(Axis(0), |channel| {
        let share = if channel.iter().any(|x| *x < 0.0) { 0.1 } else { 1e-3 };
        let largest = channel.fold(0.0, |most: f64, x| most.max(x.abs()));
        let mut sizes: Vec<_> =
            channel.iter().map(|x| x.abs()).filter(|size| *size > DUST * largest).collect();
        match sizes.len() {
            0 => 1.0,
            count => (share * *sizes.select_nth_unstable_by(count / 2, f64::total_cmp).1)
                .max(f64::MIN_POSITIVE),
        }
    })
}

/// An orthonormal basis of `a + b ln k` in each segment.
fn power_laws(context: &Context, width: usize) -> Option<Array2<f64>> {
    let (axis, segments) = (context.coordinates?, context.segments.max(1));
    let length = width / segments;
    let fits = length * segments == width && [length, width].contains(&axis.len());
    let term = |(term, channel): (usize, usize)| match (channel / length == term / 2, term % 2) {
        (false, _) => 0.0,
        (true, 0) => 1.0,
        (true, _) => ln(axis[channel % axis.len()]),
    };
    (fits && axis.iter().all(|k| *k > 0.0))
        .then(|| orthonormal_rows(Array2::from_shape_fn((2 * segments, width), term).view()))
}
