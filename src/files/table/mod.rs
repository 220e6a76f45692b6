//! The one reader for the tables that users bring, as text or `.npy`.

mod dialect;
mod layout;
mod shape;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::error::{FileError, listed, quoted};
use super::header::{Conversion, Header};
use super::npy;
use crate::numerics::units::readable_size;

pub(super) use self::dialect::number;

/// The size of the largest table that is read whole.
pub const MAX_TABLE_BYTES: u64 = 1 << 30;
const MAX_CELLS: usize = 1 << 28;
const MAX_LINES: usize = 12_000_000;
const MAX_COLUMNS: usize = 1 << 20;

/// Columns of numbers, with or without headers. A cell is judged only when its column is asked for.
#[derive(Clone, Debug)]
pub struct Table {
    path: PathBuf,
    /// One for each column; empty where there is none.
    headers: Vec<String>,
    header_line: Option<usize>,
    /// The line of each row; none for `.npy`.
    lines: Vec<usize>,
    /// Row after row, with NaN for what is not a number.
    values: Vec<f64>,
    /// The cells that hold text, by their place in `values`.
    texts: BTreeMap<usize, String>,
}

impl Table {
    /// Reads a table whose cells are parted by commas, tabs, semicolons or spaces, or a `.npy` file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let path = path.as_ref();
        let failed = |cause: std::io::Error| FileError::new(path, cause);
        let check_size = |bytes: u64| match bytes {
            0..=MAX_TABLE_BYTES => Ok(()),
            _ => Err(FileError::new(
                path,
                format!(
                    "the file holds {}, and the limit for a table is {}",
                    readable_size(bytes),
                    readable_size(MAX_TABLE_BYTES)
                ),
            )),
        };
        let file = File::open(path).map_err(failed)?;
        check_size(file.metadata().map_err(failed)?.len())?;
        if npy::is_npy(path) {
            return Self::read_npy(path);
        }
        let mut bytes = Vec::new();
        file.take(MAX_TABLE_BYTES + 1).read_to_end(&mut bytes).map_err(failed)?;
        check_size(bytes.len() as u64)?;
        layout::parse(path, &String::from_utf8_lossy(&bytes))
    }

    fn read_npy(path: &Path) -> Result<Self, FileError> {
        let array = npy::read(path)?;
        let width = match *array.shape() {
            [_] => 1,
            [_, width] if width <= MAX_COLUMNS => width,
            ref shape => {
                return Err(FileError::new(
                    path,
                    format!(
                        "expected rows of up to {MAX_COLUMNS} columns, not the shape {shape:?}"
                    ),
                ));
            }
        };
        Ok(Self {
            path: path.to_owned(),
            headers: vec![String::new(); width],
            header_line: None,
            lines: Vec::new(),
            values: array.into_raw_vec_and_offset().0,
            texts: BTreeMap::new(),
        })
    }

    /// The number of rows below the header; at least one.
    pub fn rows(&self) -> usize {
        self.values.len() / self.headers.len()
    }

    /// Each column's header as written, or an empty string.
    pub fn headers(&self) -> &[String] {
        &self.headers
    }

    /// Whether a column has this name, in any letter case and with or without a unit.
    pub fn has(&self, name: &str) -> bool {
        !self.matches(name).is_empty()
    }

    /// The finite numbers of the named column in `unit`, or as plain numbers for `None`.
    ///
    /// A column whose header gives no unit is taken to be in `unit`.
    pub fn column(&self, name: &str, unit: Option<&str>) -> Result<Vec<f64>, FileError> {
        let column =
            self.only(&self.matches(name), &quoted(name))?.ok_or_else(|| self.missing(name))?;
        // The `m` of a name that was asked for whole, such as `Omega_m`, is no unit.
        let header = self.header(column);
        let stated =
            if loose(header.name) == loose(name) { header.bracketed() } else { header.stated() };
        let conversion = self.conversion(column, stated, unit.unwrap_or(""), None)?;
        self.numbers(column, 0..self.rows(), conversion)
    }

    /// Whether the column at this position holds numbers that never fall.
    pub fn ascends(&self, column: usize) -> bool {
        self.numbers(column, 0..self.rows(), Conversion::NONE)
            .is_ok_and(|values| values.is_sorted())
    }

    /// The columns that answer to `name` by the strictest rule that any meets.
    fn matches(&self, name: &str) -> Vec<usize> {
        let wanted = loose(name);
        let rules: [&dyn Fn(Header) -> bool; 3] =
            [&|header| header.name == name, &|header| loose(header.name) == wanted, &|header| {
                loose(header.stem) == wanted
            }];
        let mut found = rules.iter().map(|rule| self.columns_where(rule));
        found.find(|columns| !columns.is_empty()).unwrap_or_default()
    }

    fn missing(&self, name: &str) -> FileError {
        if !self.has_headers() {
            return self.error(format!(
                "the column {} is needed, but no row names each column",
                quoted(name)
            ));
        }
        let names = (0..self.headers.len()).map(|column| self.header(column).name);
        let likeness =
            |other: &str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
        let closest =
            names.map(|other| (likeness(other), other)).max_by(|a, b| a.0.total_cmp(&b.0));
        let hint = closest.filter(|(likeness, _)| *likeness > 0.8);
        let hint = hint.map_or(String::new(), |(_, other)| format!(" (is it {}?)", quoted(other)));
        self.header_error(
            None,
            format!(
                "there is no column {}{hint}; the columns are {}",
                quoted(name),
                listed(&self.headers)
            ),
        )
    }

    pub(super) fn is_npy(&self) -> bool {
        self.lines.is_empty()
    }

    pub(super) fn has_headers(&self) -> bool {
        self.header_line.is_some()
    }

    pub(super) fn header(&self, column: usize) -> Header<'_> {
        Header::new(&self.headers[column])
    }

    pub(super) fn columns_where(&self, rule: impl Fn(Header) -> bool) -> Vec<usize> {
        (0..self.headers.len()).filter(|&column| rule(self.header(column))).collect()
    }

    pub(super) fn has_numbers(&self, column: usize) -> bool {
        self.values[column..].iter().step_by(self.headers.len()).any(|x| !x.is_nan())
    }

    /// The columns that hold any number, less an unnamed index among named columns.
    pub(super) fn numeric_columns(&self) -> Vec<usize> {
        let index = |column: usize| self.has_headers() && self.headers[column].is_empty();
        (0..self.headers.len())
            .filter(|&column| self.has_numbers(column) && !index(column))
            .collect()
    }

    /// Some rows of a text table, with the column that picked them emptied.
    pub(super) fn part(&self, rows: &[usize], picked_by: usize) -> Self {
        let width = self.headers.len();
        let places = || rows.iter().flat_map(|row| row * width..(row + 1) * width);
        let value = |place| if place % width == picked_by { f64::NAN } else { self.values[place] };
        let text = |(new, old)| Some((new, self.texts.get(&old)?.clone()));
        Self {
            path: self.path.clone(),
            headers: self.headers.clone(),
            header_line: self.header_line,
            lines: rows.iter().map(|&row| self.lines[row]).collect(),
            values: places().map(value).collect(),
            texts: places().enumerate().filter_map(text).collect(),
        }
    }

    /// The one of `columns`, if there is any; it is an error if several could be `what`.
    pub(super) fn only(&self, columns: &[usize], what: &str) -> Result<Option<usize>, FileError> {
        let Some(&second) = columns.get(1) else { return Ok(columns.first().copied()) };
        let headers = listed(columns.iter().map(|&column| &self.headers[column]));
        Err(self.header_error(Some(second), format!("several columns could be {what}: {headers}")))
    }

    pub(super) fn conversion(
        &self,
        column: usize,
        stated: Option<&str>,
        wanted: &str,
        h: Option<f64>,
    ) -> Result<Conversion, FileError> {
        let Some(stated) = stated else { return Ok(Conversion::NONE) };
        Conversion::between(stated, wanted, h)
            .map_err(|cause| self.header_error(Some(column), cause))
    }

    pub(super) fn numbers(
        &self,
        column: usize,
        rows: impl IntoIterator<Item = usize>,
        conversion: Conversion,
    ) -> Result<Vec<f64>, FileError> {
        rows.into_iter().map(|row| self.number(row, column, conversion)).collect()
    }

    pub(super) fn number(
        &self,
        row: usize,
        column: usize,
        conversion: Conversion,
    ) -> Result<f64, FileError> {
        let value = conversion.apply(self.values[row * self.headers.len() + column]);
        if value.is_finite() {
            return Ok(value);
        }
        let cause = match self.text(row, column) {
            Some(text) if dialect::is_grouped(text) => format!(
                "{} is ambiguous: a comma or point may mark decimals or thousands; write numbers \
                 with a decimal point and no other mark",
                quoted(text)
            ),
            Some(text) => format!("{} is not a finite number", quoted(text)),
            None if value.is_nan() && !self.is_npy() => "the cell is empty".into(),
            None => format!("{value} is not a finite number"),
        };
        Err(self.cell_error(row, column, cause))
    }

    pub(super) fn text(&self, row: usize, column: usize) -> Option<&str> {
        self.texts.get(&(row * self.headers.len() + column)).map(String::as_str)
    }

    pub(super) fn error(&self, cause: impl Display) -> FileError {
        FileError::new(&self.path, cause)
    }

    pub(super) fn header_error(&self, column: Option<usize>, cause: impl Display) -> FileError {
        FileError {
            line: self.header_line,
            column: column.map(|column| column + 1),
            ..self.error(cause)
        }
    }

    pub(super) fn cell_error(&self, row: usize, column: usize, cause: impl Display) -> FileError {
        let cause = match self.headers[column].as_str() {
            _ if self.is_npy() => format!("at index [{row}, {column}], {cause}"),
            "" => cause.to_string(),
            header => format!("under {}, {cause}", quoted(header)),
        };
        let line = self.lines.get(row).copied();
        FileError { line, column: line.map(|_| column + 1), ..self.error(cause) }
    }
}

/// A name without the differences of case and word separator.
fn loose(name: &str) -> String {
    name.to_lowercase().replace([' ', '-'], "_")
}
