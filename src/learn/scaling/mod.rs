//! Scalers: chains of simple maps, fitted on training rows, that condition inputs and targets.

mod components;
mod fit;
mod moments;
mod settings;
mod step;
#[cfg(test)]
mod tests;

use ndarray::{Array2, ArrayD, ArrayView2, Axis};

pub use self::settings::{Components, Projection, Scaling, Whitening};
use self::step::Fitted;
pub use self::step::{Operation, Step};

/// Rows pass through the whole chain this many at a time, so that they stay in the cache.
const ROWS_AT_A_TIME: usize = 32;

/// Training rows, in blocks that may be recomputed on each call.
pub trait Blocks: Sync {
    /// The number of blocks.
    fn count(&self) -> usize;
    /// One block, possibly empty; `None` if the source failed.
    fn block(&self, index: usize) -> Option<Array2<f64>>;
}

/// What a scaler knows about its rows besides their values.
#[derive(Clone, Copy, Debug, Default)]
pub struct Context<'a> {
    /// The axis of one segment, or of all of them end to end, if the rows are spectra.
    pub coordinates: Option<&'a [f64]>,
    /// The number of spectra of equal length that are joined in a row.
    pub segments: usize,
    /// Terms, one a row, whose span is removed before the first step.
    pub project_out: Option<ArrayView2<'a, f64>>,
    /// The number of bins in which noise is drawn, if the channels only interpolate those draws.
    /// Further components would be free of noise, as no real measurement is, so "auto" omits them.
    pub measurements: Option<usize>,
}

/// Why rows cannot be scaled. Rows count from zero within the block given.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ScaleError {
    /// A logarithm met a negative value.
    #[error("channel {channel} holds {value:.3e}, and a negative value has no logarithm")]
    Negative {
        /// The row.
        row: usize,
        /// The channel.
        channel: usize,
        /// The value.
        value: f64,
    },
    /// A value is infinite or not a number.
    #[error("channel {channel} holds {value}, which is not a finite number")]
    NotFinite {
        /// The row.
        row: usize,
        /// The channel.
        channel: usize,
        /// The value.
        value: f64,
    },
    /// More components were asked for than there are channels or independent rows.
    #[error("{asked} components were asked for, but the training rows have only {available}")]
    TooManyComponents {
        /// The number in the settings.
        asked: usize,
        /// The most that could be given.
        available: usize,
    },
    /// The rows have another width than the scaler.
    #[error("the rows have {found} values each, where {expected} are expected")]
    Width {
        /// The scaler's width.
        expected: usize,
        /// That of the rows.
        found: usize,
    },
    /// A power law was to be fitted to something other than a spectrum.
    #[error("`remove-power-law` needs whole spectra on a positive axis")]
    NoAxis,
    /// The values are too large for their statistics to be finite.
    #[error("the training values are too large to scale")]
    Overflow,
    /// There is nothing to fit on.
    #[error("there are no training rows")]
    NoRows,
    /// [`Blocks::block`] failed; the source knows why.
    #[error("the training rows could not be computed")]
    Source,
}

/// A fitted chain of scalings.
#[derive(Clone, Debug)]
pub struct Scaler {
    /// Never empty: a chain of no scalings holds [`Operation::Identity`], to record its width.
    steps: Vec<Fitted>,
}

impl Scaler {
    /// Fits each step on the output of those before it.
    ///
    /// `min-max` and `standard` each read every row once. Floors and principal components share
    /// one evenly spread sample of about 4,000 rows.
    pub fn fit(
        steps: &[Scaling],
        context: &Context,
        rows: &dyn Blocks,
    ) -> Result<Self, ScaleError> {
        fit::chain(steps, context, rows).map(|steps| Self { steps })
    }

    /// Scales rows. Each result depends on its own row alone.
    pub fn transform(&self, rows: ArrayView2<f64>) -> Result<Array2<f64>, ScaleError> {
        apply(&self.steps, rows)
    }

    /// Turns scaled rows back, passing over steps that have no inverse.
    pub fn invert(&self, rows: ArrayView2<f64>) -> Array2<f64> {
        assert_eq!(rows.ncols(), self.output_width());
        let rows = rows.as_standard_layout().into_owned();
        self.steps.iter().rev().fold(rows, |rows, step| step.backward(rows))
    }

    /// The number of values in a row before scaling.
    pub fn input_width(&self) -> usize {
        self.steps[0].step.inputs
    }

    /// The number of values in a row after scaling.
    pub fn output_width(&self) -> usize {
        self.steps[self.steps.len() - 1].step.outputs
    }

    /// The steps, for a model's description.
    pub fn describe(&self) -> Vec<Step> {
        self.steps.iter().map(|fitted| fitted.step).collect()
    }

    /// The steps' arrays, named by position, such as `0.offset`. [`Operation`] gives the formulae.
    pub fn tensors(&self) -> Vec<(String, ArrayD<f64>)> {
        let mut named = Vec::new();
        for (index, step) in self.steps.iter().enumerate() {
            named.extend(step.tensors().map(|(name, array)| (format!("{index}.{name}"), array)));
        }
        named
    }

    /// Rebuilds a scaler from [`Self::describe`] and [`Self::tensors`], checking that they agree.
    pub fn from_parts(
        steps: &[Step],
        tensor: &dyn Fn(&str) -> Option<ArrayD<f64>>,
    ) -> Result<Self, String> {
        if steps.is_empty() || steps.windows(2).any(|pair| pair[0].outputs != pair[1].inputs) {
            return Err("the scaler's steps are missing or their widths do not join".into());
        }
        let load = |(index, step): (usize, &Step)| {
            Fitted::new(*step, |name| tensor(&format!("{index}.{name}")))
                .map_err(|cause| format!("step {index} of the scaler: {cause}"))
        };
        Ok(Self { steps: steps.iter().enumerate().map(load).collect::<Result<_, _>>()? })
    }
}

/// Checks rows and passes them through `steps`, which may be none.
fn apply(steps: &[Fitted], rows: ArrayView2<f64>) -> Result<Array2<f64>, ScaleError> {
    let found = rows.ncols();
    if let Some(first) = steps.first().filter(|first| first.step.inputs != found) {
        return Err(ScaleError::Width { expected: first.step.inputs, found });
    }
    let width = steps.last().map_or(found, |last| last.step.outputs);
    let mut values = Vec::with_capacity(rows.nrows() * width);
    for (index, part) in rows.axis_chunks_iter(Axis(0), ROWS_AT_A_TIME).enumerate() {
        let first_row = index * ROWS_AT_A_TIME;
        let mut part = part.as_standard_layout().into_owned();
        if let Some((row, channel, value)) = step::find(&part, |x| !x.is_finite()) {
            return Err(ScaleError::NotFinite { row: first_row + row, channel, value });
        }
        for step in steps {
            part = step.forward(part, first_row)?;
        }
        values.extend_from_slice(part.as_slice().expect("standard layout"));
    }
    Ok(Array2::from_shape_vec((rows.nrows(), width), values).expect("whole rows"))
}
