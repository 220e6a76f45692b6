//! Reads the positions of an array's antennas.

use std::path::Path;

use super::{FileError, Table};

const NAMES: [&[&str]; 3] =
    [&["east", "e", "easting", "x"], &["north", "n", "northing", "y"], &["up", "u", "height", "z"]];
/// Coordinates beyond this many metres are not relative to the array.
const FARTHEST: f64 = 1e6;

/// Each antenna's east, north and up in metres; up is zero where the file has none.
///
/// Columns are found by their headers, or else by their order if there are two or three.
pub fn read(path: impl AsRef<Path>) -> Result<Vec<[f64; 3]>, FileError> {
    let table = Table::read(path)?;
    let mut columns = [None; 3];
    for (column, names) in columns.iter_mut().zip(NAMES) {
        let named =
            table.columns_where(|header| names.contains(&header.stem.to_lowercase().as_str()));
        *column = table.only(&named, names[0])?;
    }
    let numeric = table.numeric_columns();
    if !table.has_headers() && matches!(numeric.len(), 2 | 3) {
        columns = std::array::from_fn(|index| numeric.get(index).copied());
    }
    if columns[..2].contains(&None) {
        let cause =
            "expected columns headed `east` and `north` (and `up`), or just those without a header";
        return Err(table.header_error(None, cause));
    }
    let mut positions = vec![[0.0; 3]; table.rows()];
    for (direction, column) in columns.into_iter().enumerate() {
        let Some(column) = column else { continue };
        let conversion = table.conversion(column, table.header(column).stated(), "m", None)?;
        for (row, position) in positions.iter_mut().enumerate() {
            position[direction] = table.number(row, column, conversion)?;
            if position[direction].abs() > FARTHEST {
                let cause =
                    "the antenna is over 1000 km away; give positions relative to the array";
                return Err(table.cell_error(row, column, cause));
            }
        }
    }
    Ok(positions)
}
