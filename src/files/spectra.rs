//! Reads spectra: one in columns, or many as the rows of a wide table or `.npy` file.

use std::path::Path;

use ndarray::Array2;

use super::error::{listed, quoted};
use super::header::{Conversion, Header};
use super::table::number;
use super::{FileError, Table};

const FREQUENCY_NAMES: [&str; 7] = ["frequency", "frequencies", "freq", "freqs", "nu", "ν", "f"];
const WAVENUMBER_NAMES: [&str; 4] = ["k", "ks", "wavenumber", "wavenumbers"];
const WEIGHT_NAMES: [&str; 5] = ["weight", "weights", "w", "wt", "wgt"];
const REDSHIFT_NAMES: [&str; 2] = ["redshift", "z"];
/// Files give redshifts to two decimals or more.
const REDSHIFT_TOLERANCE: f64 = 0.005;

/// What the caller wants of a file of spectra.
#[derive(Clone, Copy, Debug)]
pub struct Wanted<'a> {
    /// The unit to give the axis in: `MHz` or `1/Mpc`.
    pub axis_unit: &'a str,
    /// The unit to give the values in: `K` or `mK2`.
    pub value_unit: &'a str,
    /// The Hubble constant over 100 km/s/Mpc, for an axis in h/Mpc.
    pub h: f64,
    /// A part of the header of the spectrum's column, where several could be it.
    pub column: Option<&'a str>,
    /// The unit of values whose header gives none, if it is not `value_unit`.
    pub assumed_value_unit: Option<&'a str>,
    /// The unit of an axis whose header gives none, if it is not `axis_unit`.
    pub assumed_axis_unit: Option<&'a str>,
}

impl Wanted<'_> {
    fn axis_conversion(
        &self,
        table: &Table,
        column: usize,
        stated: Option<&str>,
    ) -> Result<Conversion, FileError> {
        table.conversion(column, stated.or(self.assumed_axis_unit), self.axis_unit, Some(self.h))
    }

    fn value_conversion(
        &self,
        table: &Table,
        column: usize,
        stated: Option<&str>,
    ) -> Result<Conversion, FileError> {
        table.conversion(column, stated.or(self.assumed_value_unit), self.value_unit, None)
    }
}

/// Spectra on one axis, in the wanted units.
#[derive(Clone, Debug, PartialEq)]
pub struct Spectra {
    /// The channels, ascending; `None` if the file gives only values.
    pub axis: Option<Vec<f64>>,
    /// One spectrum a row.
    pub values: Array2<f64>,
    /// Each spectrum's header, its text in a wide table's first column, or its row from zero.
    pub names: Vec<String>,
}

/// Reads the spectra in a file. Channels of weight zero are left out.
pub fn read(path: impl AsRef<Path>, wanted: &Wanted) -> Result<Spectra, FileError> {
    from_table(&Table::read(path)?, wanted)
}

/// Reads the usable channels of a file of spectra, or a single column of channels.
pub fn read_axis(path: impl AsRef<Path>, wanted: &Wanted) -> Result<Vec<f64>, FileError> {
    let table = Table::read(path)?;
    let channels = match (arrangement(&table, wanted)?, table.numeric_columns().as_slice()) {
        (Arrangement::Columns { axis }, _) | (Arrangement::OnlyValues, &[axis]) => {
            usable_rows(&table, axis, wanted)?
        }
        (Arrangement::Wide { channels, .. }, _) => channels,
        (Arrangement::OnlyValues, _) => {
            return Err(table.error("the file holds values, but no axis"));
        }
    };
    Ok(channels.iter().map(|channel| channel.place).collect())
}

/// Takes the spectra from a table that is already read.
pub fn from_table(table: &Table, wanted: &Wanted) -> Result<Spectra, FileError> {
    let places =
        |channels: &[Channel]| Some(channels.iter().map(|channel| channel.place).collect());
    let in_column = |column: usize, rows: Vec<usize>, axis| {
        let header = table.header(column);
        let conversion = wanted.value_conversion(table, column, header.unit(wanted.value_unit))?;
        let values = ndarray::Array1::from(table.numbers(column, rows, conversion)?);
        let name = if header.name.is_empty() { "0" } else { header.name };
        Ok(Spectra { axis, values: values.insert_axis(ndarray::Axis(0)), names: vec![name.into()] })
    };
    match arrangement(table, wanted)? {
        Arrangement::Columns { axis } => {
            let channels = usable_rows(table, axis, wanted)?;
            let rows = channels.iter().map(|channel| channel.index).collect();
            in_column(value_column(table, axis, wanted)?, rows, places(&channels))
        }
        Arrangement::Wide { channels, first_row } => {
            let columns: Vec<_> = channels.iter().map(|channel| channel.index).collect();
            Ok(Spectra { axis: places(&channels), ..in_rows(table, &columns, first_row, wanted)? })
        }
        Arrangement::OnlyValues => match table.numeric_columns()[..] {
            [column] if !table.is_npy() || table.headers().len() == 1 => {
                in_column(column, (0..table.rows()).collect(), None)
            }
            _ => in_rows(table, &Vec::from_iter(0..table.headers().len()), 0, wanted),
        },
    }
}

/// A table's rows at each of `redshifts`, if there are any and it has a column of redshifts.
pub fn by_redshift(table: &Table, redshifts: &[f64]) -> Result<Option<Vec<Table>>, FileError> {
    let named =
        table.columns_where(|header| REDSHIFT_NAMES.contains(&&*header.name.to_lowercase()));
    let Some(column) = table.only(&named, "the redshift")?.filter(|_| !redshifts.is_empty()) else {
        return Ok(None);
    };
    let found = table.numbers(column, 0..table.rows(), Conversion::NONE)?;
    let part = |redshift: &f64| {
        let is_near = |row: &usize| (found[*row] - redshift).abs() <= REDSHIFT_TOLERANCE;
        let rows: Vec<_> = (0..found.len()).filter(is_near).collect();
        if rows.is_empty() {
            let cause = format!("no row is at redshift {redshift}, which the model takes");
            return Err(table.header_error(Some(column), cause));
        }
        Ok(table.part(&rows, column))
    };
    redshifts.iter().map(part).collect::<Result<_, _>>().map(Some)
}

/// A place on the axis, and the row or column that holds it.
struct Channel {
    place: f64,
    index: usize,
}

enum Arrangement {
    /// A channel a row, with its place in this column.
    Columns { axis: usize },
    /// A spectrum a row, from this row on.
    Wide { channels: Vec<Channel>, first_row: usize },
    /// A single column, or a `.npy` file's rows.
    OnlyValues,
}

fn arrangement(table: &Table, wanted: &Wanted) -> Result<Arrangement, FileError> {
    let wide = |channels: Vec<Channel>, first_row| {
        let repeated = |column| table.header_error(Some(column), "this channel appears twice");
        Ok(Arrangement::Wide { channels: ascending(channels).map_err(repeated)?, first_row })
    };
    let mut channels = Vec::new();
    for index in 0..table.headers().len() {
        let header = table.header(index);
        if let Some(place) = number(header.stem) {
            if !place.is_finite() {
                return Err(table.header_error(Some(index), "a channel must be a finite number"));
            }
            let stated =
                header.unit(wanted.axis_unit).filter(|_| !header.measures(wanted.value_unit));
            let stated = Header::new(header.name).unit(wanted.axis_unit).or(stated);
            channels.push(Channel {
                place: wanted.axis_conversion(table, index, stated)?.apply(place),
                index,
            });
        }
    }
    if channels.len() > 1 {
        check_no_channel_is_lost(table, &channels)?;
        return wide(channels, 0);
    }

    let names: &[&str] =
        if wanted.axis_unit == "MHz" { &FREQUENCY_NAMES } else { &WAVENUMBER_NAMES };
    let mut axes = table.columns_where(|header| {
        let stem = header.stem.to_lowercase();
        stem == "axis" || names.contains(&stem.as_str())
    });
    if axes.is_empty() {
        axes = table.columns_where(|header| header.measures(wanted.axis_unit));
    }
    if let Some(axis) = table.only(&axes, "the axis")? {
        return Ok(Arrangement::Columns { axis });
    }
    let numeric = table.numeric_columns();
    let is_axis = |values: &[f64]| {
        values.iter().all(|x| *x > 0.0)
            && (values.is_sorted_by(|a, b| a < b) || values.is_sorted_by(|a, b| a > b))
    };
    let first_column = |column| table.numbers(column, 0..table.rows(), Conversion::NONE);
    match numeric[..] {
        [axis, _]
            if table.headers().len() == 2
                && table.is_npy()
                && table.rows() > 2
                && is_axis(&first_column(axis)?) =>
        {
            Ok(Arrangement::Columns { axis })
        }
        _ if table.is_npy() => Ok(Arrangement::OnlyValues),
        [_] => Ok(Arrangement::OnlyValues),
        [axis, _] if !table.has_headers() || is_axis(&first_column(axis)?) => {
            Ok(Arrangement::Columns { axis })
        }
        _ if table.has_headers() => Err(table.header_error(
            None,
            format!(
                "no column is headed `{}` or by a channel's number; the columns are {}",
                names[0],
                listed(table.headers())
            ),
        )),
        _ => {
            // A header of nothing but channels looks like a row of numbers.
            let place = |&index: &usize| {
                table.number(0, index, wanted.axis_conversion(table, index, None)?)
            };
            let places = numeric.iter().map(place).collect::<Result<Vec<_>, _>>()?;
            if numeric.len() < 4 || table.rows() < 2 || !is_axis(&places) {
                return Err(table.error(format!(
                    "the {} columns have no header; name them, with `{}` for the axis",
                    numeric.len(),
                    names[0]
                )));
            }
            wide(
                places
                    .into_iter()
                    .zip(numeric)
                    .map(|(place, index)| Channel { place, index })
                    .collect(),
                1,
            )
        }
    }
}

/// Refuses a column of numbers that would pass for a parameter, but is a channel with a mistyped header.
fn check_no_channel_is_lost(table: &Table, channels: &[Channel]) -> Result<(), FileError> {
    let (first, last) = (channels[0].index, channels[channels.len() - 1].index);
    let is_nearly_a_number = |name: &str| {
        let others = name.chars().filter(|c| !c.is_numeric() && !".,".contains(*c)).count();
        others <= 1 && (name.starts_with(char::is_numeric) || name.contains(['.', ',']))
    };
    // Such as `about 50` before 51 and 52.
    let continues = |name: &str, [end, inner]: [usize; 2]| {
        let place = |index: usize| number(table.header(channels[index].index).stem);
        let steps = |word| Some((number(word)? - place(end)?) / (place(end)? - place(inner)?));
        name.split_whitespace().filter_map(steps).any(|steps| (0.5..1.5).contains(&steps))
    };
    let is_lost = |&column: &usize| {
        let stem = table.header(column).stem;
        let is_placed_as_one = (first..last).contains(&column)
            || (column > 0 && (stem.is_empty() || stem.starts_with('#')))
            || (column + 1 == first && continues(stem, [0, 1]))
            || (column == last + 1 && continues(stem, [channels.len() - 1, channels.len() - 2]));
        number(stem).is_none() && (is_placed_as_one || is_nearly_a_number(stem))
    };
    match (0..table.headers().len()).filter(is_lost).find(|&column| table.has_numbers(column)) {
        Some(column) => Err(table.header_error(
            Some(column),
            format!(
                "{} looks like a channel, but is no number; mend it, or give a parameter a name and put it before the channels",
                quoted(&table.headers()[column])
            ),
        )),
        None => Ok(()),
    }
}

/// Sorts channels, or gives the index of one that repeats another.
fn ascending(mut channels: Vec<Channel>) -> Result<Vec<Channel>, usize> {
    channels.sort_by(|a, b| a.place.total_cmp(&b.place));
    match channels.windows(2).find(|pair| pair[0].place == pair[1].place) {
        Some(pair) => Err(pair[1].index),
        None => Ok(channels),
    }
}

fn weight_column(table: &Table) -> Result<Option<usize>, FileError> {
    let named =
        table.columns_where(|header| WEIGHT_NAMES.contains(&header.name.to_lowercase().as_str()));
    table.only(&named, "the weights")
}

/// The rows whose weight is not zero, by ascending axis.
fn usable_rows(table: &Table, axis: usize, wanted: &Wanted) -> Result<Vec<Channel>, FileError> {
    let conversion =
        wanted.axis_conversion(table, axis, table.header(axis).unit(wanted.axis_unit))?;
    let weights = weight_column(table)?;
    let mut channels = Vec::new();
    for index in 0..table.rows() {
        if let Some(column) = weights {
            match table.number(index, column, Conversion::NONE)? {
                0.0 => continue,
                ..0.0 => {
                    return Err(table.cell_error(index, column, "a weight cannot be negative"));
                }
                _ => {}
            }
        }
        channels.push(Channel { place: table.number(index, axis, conversion)?, index });
    }
    if channels.is_empty() {
        return Err(table.header_error(weights, "every weight is zero"));
    }
    ascending(channels).map_err(|row| table.cell_error(row, axis, "this channel appears twice"))
}

fn value_column(table: &Table, axis: usize, wanted: &Wanted) -> Result<usize, FileError> {
    let (weights, headers) = (weight_column(table)?, table.headers());
    let mut candidates = table.numeric_columns();
    if candidates.iter().all(|&column| column == axis || Some(column) == weights)
        || wanted.column.is_some()
    {
        // A column without one sound number is then the spectrum, and its fault will be named.
        candidates = (0..headers.len()).collect();
    }
    candidates.retain(|&column| column != axis && Some(column) != weights);
    let list = |columns: &[usize]| listed(columns.iter().map(|&column| &headers[column]));
    if let Some(part) = wanted.column {
        let (all, lower) = (list(&candidates), part.trim().to_lowercase());
        candidates.retain(|&column| headers[column].to_lowercase().contains(&lower));
        let whole = |&column: &usize| table.header(column).name.to_lowercase() == lower;
        if candidates.iter().any(whole) {
            candidates.retain(whole);
        }
        if candidates.is_empty() {
            let found = if all.is_empty() {
                "the columns have no names".into()
            } else {
                format!("the spectrum could be {all}")
            };
            return Err(
                table.header_error(None, format!("no header contains {}; {found}", quoted(part)))
            );
        }
    }
    match candidates[..] {
        [column] => Ok(column),
        [] => Err(table.header_error(None, "the file holds an axis, but no spectrum")),
        _ => Err(table.header_error(
            None,
            format!(
                "several columns could be the spectrum: {}; give a part of its header with --column, or with `column` in a spec",
                list(&candidates)
            ),
        )),
    }
}

fn in_rows(
    table: &Table,
    columns: &[usize],
    first_row: usize,
    wanted: &Wanted,
) -> Result<Spectra, FileError> {
    let conversion = |&column: &usize| {
        let header = table.header(column);
        let stated = header.unit(wanted.value_unit).filter(|_| !header.measures(wanted.axis_unit));
        wanted.value_conversion(table, column, stated)
    };
    let conversions = columns.iter().map(conversion).collect::<Result<Vec<_>, _>>()?;
    let rows = first_row..table.rows();
    let mut values = Array2::zeros((rows.len(), columns.len()));
    for (row, mut spectrum) in rows.clone().zip(values.rows_mut()) {
        for ((value, &column), &conversion) in spectrum.iter_mut().zip(columns).zip(&conversions) {
            *value = table.number(row, column, conversion)?;
        }
    }
    let name = |row| table.text(row, 0).map_or_else(|| (row - first_row).to_string(), String::from);
    Ok(Spectra { axis: None, values, names: rows.map(name).collect() })
}
