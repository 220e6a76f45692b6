//! Signals and what corrupts them, as pure functions.

pub mod axis;
pub mod corruptions;
pub mod cosmology;
pub mod parameter;
pub mod reionisation;
pub mod signals;

/// The rows of a table in `data/`, below its line of credit and its header.
fn data_rows<const COLUMNS: usize>(table: &str) -> Vec<[f64; COLUMNS]> {
    let row = |line: &str| {
        let mut numbers = line.split(',').map(|number| number.parse().ok());
        std::array::from_fn(|_| numbers.next().flatten().expect("built-in tables are whole"))
    };
    table.lines().skip(2).map(row).collect()
}
