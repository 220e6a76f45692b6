//! Reads the file given to `predict`, and holds its channels against the model's.

use std::ops::Range;
use std::path::Path;

use ndarray::{Array2, s};

use super::Predictor;
use crate::files::npy::{self, RowReader};
use crate::files::spectra::{self, Spectra, Wanted};
use crate::files::{FileError, Table};
use crate::physics::axis::Axis;
use crate::study::files::wanted_on;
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
        let variables = description.inputs.variables();
        if npy::is_npy(path) {
            let reader = RowReader::open(path)?;
            let wanted = match *reader.shape() {
                [found] | [_, found] if found == width => {
                    return Ok(Self { names: Vec::new(), rows: Stored::OnDisk(reader) });
                }
                // One spectrum in a column, perhaps beside its axis.
                [rows, 1 | 2] if rows == width && variables.is_empty() => None,
                _ if variables.is_empty() => Some(format!("{width} channels; {ADVICE}")),
                _ => Some(variables.iter().map(|v| v.name.as_str()).collect::<Vec<_>>().join(", ")),
            };
            if let Some(wanted) = wanted {
                let cause =
                    format!("has shape {:?}, but the model takes rows of {wanted}", reader.shape());
                return Err(FileError::new(path, cause));
            }
        }
        let table = Table::read(path)?;
        let (names, rows) = if variables.is_empty() {
            read_spectra(&table, axis, path, column)?
        } else {
            let read = |Variable { name, .. }: &Variable| {
                table.column(name, predictor.units.get(name).map(String::as_str))
            };
            let columns = variables.iter().map(read).collect::<Result<Vec<_>, _>>()?;
            let shape = (table.rows(), columns.len());
            (Vec::new(), Array2::from_shape_fn(shape, |(row, column)| columns[column][row]))
        };
        Ok(Self { names, rows: Stored::Loaded(rows) })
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

/// The names and values of a table's spectra.
fn read_spectra(
    table: &Table,
    axis: &Axis,
    path: &Path,
    column: Option<&str>,
) -> Result<(Vec<String>, Array2<f64>), FileError> {
    let wanted = Wanted { column, ..wanted_on(axis.unit, axis.h) };
    let read = |table: &Table, segments: usize| {
        let read = spectra::from_table(table, &wanted)?;
        match mismatch(&read, axis, segments) {
            Some(cause) => Err(FileError::new(path, cause)),
            None => Ok((read.names, read.values)),
        }
    };
    let Some(parts) = spectra::by_redshift(table, &axis.redshifts)? else {
        return read(table, axis.segments());
    };
    let mut parts = parts.iter().map(|part| read(part, 1));
    let (names, mut joined) = parts.next().expect("there is a redshift")?;
    for part in parts {
        joined
            .append(ndarray::Axis(1), part?.1.view())
            .map_err(|_| FileError::new(path, "every redshift needs the same number of spectra"))?;
    }
    Ok((names, joined))
}

/// How spectra differ from this many of a model's, joined end to end.
fn mismatch(read: &Spectra, axis: &Axis, segments: usize) -> Option<String> {
    let (unit, known) = (axis.unit.base().name(), &axis.values);
    let Some(channels) = &read.axis else {
        let (found, width) = (read.values.ncols(), segments * known.len());
        return (found != width).then(|| {
            format!("has {found} values a spectrum, but the model has {width} channels; {ADVICE}")
        });
    };
    if segments > 1 {
        return Some(format!(
            "needs a column `redshift`, since the model joins {segments} redshifts"
        ));
    } else if channels.len() != known.len() {
        let [found, known] = [channels, known].map(|channels| {
            let (first, last) = (channels[0], channels[channels.len() - 1]);
            format!("{} channels from {first} to {last} {unit}", channels.len())
        });
        return Some(format!("has {found}, but the model has {known}; {ADVICE}"));
    }
    let mut pairs = channels.iter().zip(known).zip(axis.channel_widths());
    let ((found, known), _) = pairs
        .find(|((found, known), width)| (*found - *known).abs() > CHANNEL_TOLERANCE * width)?;
    Some(format!("has a channel at {found} {unit} where the model has one at {known}; {ADVICE}"))
}
