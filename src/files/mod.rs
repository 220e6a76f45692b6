//! Reads and writes the files that users bring and take away.

pub mod antennas;
mod csv_writer;
mod error;
mod header;
pub mod npy;
pub mod spectra;
mod table;
#[cfg(test)]
mod tests;

pub use self::csv_writer::CsvWriter;
pub use self::error::{FileError, quoted};
pub use self::table::{MAX_TABLE_BYTES, Table};
pub mod reionyuga;
