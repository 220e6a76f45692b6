//! Reads the file given to `predict`, and holds its channels against the model's.

use std::ops::Range;
use std::path::Path;

use ndarray::{Array2, s};

use super::Predictor;
use crate::files::npy::{self, RowReader};
use crate::files::spectra::{self, Wanted};
use crate::files::{FileError, Table};
use crate::physics::axis::Axis;
use crate::study::values::Variable;

/// Channels count as the same within this share of their spacing, since files round them.
const CHANNEL_TOLERANCE: f64 = 0.01;
const ADVICE: &str = "train on this file's channels, with `axis.file` in the spec";

/// Spectra on a model's axis, or rows of its parameters.
pub struct Input {
    names: Vec<String>,
    rows: Stored,
}

enum Stored {
    Loaded(Array2<f64>),
    OnDisk(RowReader),
}

impl Input {
    /// Reads what the `chosen` models take. `column` picks a spectrum by a part of its header.
    pub fn read(
        predictor: &Predictor,
        chosen: &[String],
        path: &Path,
        column: Option<&str>,
    ) -> Result<Self, FileError> {
        let description = &predictor.first(&chosen[0]).description;
        let (axis, width) = (&description.axis, description.inputs.width(&description.axis));
        if npy::is_npy(path) {
            let reader = RowReader::open(path)?;
            return match reader.shape() {
                [found] | [_, found] if *found == width => {
                    Ok(Self { names: Vec::new(), rows: Stored::OnDisk(reader) })
                }
                shape if description.inputs.is_spectrum() => Err(FileError::new(
                    path,
                    format!(
                        "has shape {shape:?}, but the model takes rows of {width} channels; {ADVICE}"
                    ),
                )),
                shape => Err(FileError::new(
                    path,
                    format!("has shape {shape:?}, but the model takes rows of {width} parameters"),
                )),
            };
        }
        match description.inputs.variables() {
            [] => Self::spectra(axis, path, column),
            variables => Self::parameters(variables, path),
        }
    }

    fn parameters(variables: &[Variable], path: &Path) -> Result<Self, FileError> {
        let table = Table::read(path)?;
        let columns = variables
            .iter()
            .map(|variable| table.column(&variable.name, None))
            .collect::<Result<Vec<_>, _>>()?;
        Ok(Self {
            names: Vec::new(),
            rows: Stored::Loaded(Array2::from_shape_fn(
                (table.rows(), columns.len()),
                |(row, column)| columns[column][row],
            )),
        })
    }

    fn spectra(axis: &Axis, path: &Path, column: Option<&str>) -> Result<Self, FileError> {
        let unit = axis.unit;
        let wanted = Wanted {
            axis_unit: unit.base().name(),
            value_unit: unit.value_unit(),
            h: axis.h,
            column,
            assumed_value_unit: None,
            assumed_axis_unit: Some(unit.name()),
        };
        let read = spectra::read(path, &wanted)?;
        let describe = |channels: &[f64]| {
            format!(
                "{} channels from {} to {} {}",
                channels.len(),
                channels[0],
                channels[channels.len() - 1],
                unit.base().name()
            )
        };
        let cause = match &read.axis {
            Some(_) if axis.segments() > 1 => Some(format!(
                "lists channels, but the model joins {} redshifts; give rows of {} values as .npy",
                axis.segments(),
                axis.width()
            )),
            Some(channels) if channels.len() != axis.values.len() => Some(format!(
                "has {}, but the model has {}; {ADVICE}",
                describe(channels),
                describe(&axis.values)
            )),
            Some(channels) => {
                let differs = |((given, known), width): &((&f64, &f64), f64)| {
                    (*given - *known).abs() > CHANNEL_TOLERANCE * width
                };
                let first =
                    channels.iter().zip(&axis.values).zip(axis.channel_widths()).find(differs);
                first.map(|((given, known), _)| {
                    format!(
                        "has a channel at {given} {} where the model has one at {known}; {ADVICE}",
                        unit.base().name()
                    )
                })
            }
            None => (read.values.ncols() != axis.width()).then(|| {
                format!(
                    "has {} values a spectrum, but the model has {} channels; {ADVICE}",
                    read.values.ncols(),
                    axis.width()
                )
            }),
        };
        cause.map_or(Ok(Self { names: read.names, rows: Stored::Loaded(read.values) }), |cause| {
            Err(FileError::new(path, cause))
        })
    }

    /// The number of spectra, or of rows of parameters.
    pub fn count(&self) -> usize {
        match &self.rows {
            Stored::Loaded(rows) => rows.nrows(),
            Stored::OnDisk(reader) => reader.shape().iter().rev().nth(1).copied().unwrap_or(1),
        }
    }

    /// What a row is called in the output.
    pub fn name(&self, index: usize) -> String {
        self.names.get(index).cloned().unwrap_or_else(|| index.to_string())
    }

    /// Some of the rows.
    pub fn rows(&self, range: Range<usize>) -> Result<Array2<f64>, FileError> {
        match &self.rows {
            Stored::Loaded(rows) => Ok(rows.slice(s![range, ..]).as_standard_layout().into_owned()),
            Stored::OnDisk(reader) => reader.rows(range),
        }
    }
}
