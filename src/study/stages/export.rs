//! Writes a design and its axis as tables.

use ndarray::{Array2, ArrayView2};
use serde::Serialize;

use crate::engine::{Context, Outputs, Profile, Result, Task, Work};
use crate::files::CsvWriter;
use crate::physics::axis::Axis;
use crate::study::files::{AXIS_FILE, PARAMETERS_FILE};
use crate::study::observing::KeyedAxis;
use crate::study::values::{Column, Named, Variable};

/// Rows of numbers under their headers, as CSV.
pub fn number_table(
    headers: impl IntoIterator<Item = impl AsRef<str>>,
    rows: ArrayView2<f64>,
) -> Vec<u8> {
    let mut table = CsvWriter::new(headers);
    for row in rows.rows() {
        row.iter().fold(&mut table, |table, &value| table.number(value)).end_row();
    }
    table.finish()
}

/// A row for each value of a spectrum: its channel and, where there are several, its redshift.
pub fn axis_table(axis: &Axis) -> Vec<u8> {
    channel_table(axis, &[])
}

/// [`axis_table`] with a column for each of these named spectra.
pub fn channel_table(axis: &Axis, spectra: &[(&str, &[f64])]) -> Vec<u8> {
    let (channels, is_joined) = (axis.shown(), axis.segments() > 1);
    let mut headers = vec![format!("{} [{}]", axis.unit.quantity(), axis.unit.name())];
    headers.extend(is_joined.then(|| "redshift".to_owned()));
    headers.extend(spectra.iter().map(|(name, _)| format!("{name} [{}]", axis.unit.value_unit())));
    let mut table = CsvWriter::new(headers);
    for index in 0..axis.width() {
        table.number(channels[index % channels.len()]);
        if is_joined {
            table.number(axis.redshifts[index / channels.len()]);
        }
        spectra.iter().fold(&mut table, |table, (_, values)| table.number(values[index])).end_row();
    }
    table.finish()
}

#[derive(Serialize)]
pub struct Export {
    pub rows: usize,
    pub variables: Vec<Variable>,
    pub parameters: Named<Column>,
    pub axis: KeyedAxis,
}

impl Task for Export {
    fn profile(&self) -> Profile {
        let bytes = 20 * (self.rows * self.variables.len()) as u64;
        Profile { memory: (16 << 20) + 3 * bytes, disk: bytes, ..Profile::light("export", 1) }
    }

    fn start<'a>(&'a self, context: Context<'a>) -> Result<Work<'a>> {
        let columns = self.parameters.read(context, self.rows)?;
        let places = |variable: &Variable| {
            variable
                .factors
                .iter()
                .filter_map(|name| self.parameters.position(name))
                .collect::<Vec<_>>()
        };
        let places: Vec<_> = self.variables.iter().map(places).collect();
        let values = Array2::from_shape_fn((self.rows, places.len()), |(row, variable)| {
            places[variable].iter().map(|&place| columns[[row, place]]).product()
        });
        let table =
            number_table(self.variables.iter().map(|variable| &variable.name), values.view());
        Outputs::default()
            .bytes(PARAMETERS_FILE, table)
            .bytes(AXIS_FILE, axis_table(&self.axis))
            .done()
    }
}
