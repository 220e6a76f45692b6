//! NumPy's `.npy` format, for arrays of floats.
//!
//! The header is read here, not by a Python-literal parser, so that its cost is linear and its
//! shape is checked against the file's length before anything is allocated.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use ndarray::{Array2, ArrayD, IxDyn, ShapeBuilder};

use super::error::{FileError, quoted};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER_BYTES: u64 = 10_000;
const MAX_RANK: usize = 32;
/// The most values that one call reads into memory (16 GiB).
pub const MAX_VALUES: usize = 1 << 31;

/// Reads a whole array of 32- or 64-bit floats, in standard layout.
pub fn read(path: impl AsRef<Path>) -> Result<ArrayD<f64>, FileError> {
    RowReader::open(path)?.read_all()
}

/// The start of a file of little-endian 64-bit floats in C order; the values follow it.
pub fn header(shape: &[usize]) -> Vec<u8> {
    let lengths: Vec<_> = shape.iter().map(usize::to_string).collect();
    let tuple = lengths.join(", ") + if shape.len() == 1 { "," } else { "" };
    let text = format!("{{'descr': '<f8', 'fortran_order': False, 'shape': ({tuple}), }}");
    let width = (text.len() + 11).next_multiple_of(64) - 11;
    let text = format!("{text:width$}\n");
    [MAGIC, &[1, 0], &(text.len() as u16).to_le_bytes(), text.as_bytes()].concat()
}

/// Whether the file at `path` is a regular file that starts as `.npy` files do.
pub fn is_npy(path: impl AsRef<Path>) -> bool {
    let mut start = [0; MAGIC.len()];
    path.as_ref().is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == MAGIC
}

#[derive(Debug)]
struct Layout {
    shape: Vec<usize>,
    fortran: bool,
    big_endian: bool,
    item_bytes: usize,
    data_start: u64,
}

impl Layout {
    fn parse(start: &[u8], file_bytes: u64) -> Result<Self, String> {
        let (length, text_start) = match start.strip_prefix(MAGIC) {
            Some([1, _, a, b, ..]) => (u32::from_le_bytes([*a, *b, 0, 0]), 10),
            Some([2 | 3, _, a, b, c, d, ..]) => (u32::from_le_bytes([*a, *b, *c, *d]), 12),
            Some([version @ 4..=u8::MAX, ..]) => {
                return Err(format!(".npy version {version} is not known"));
            }
            _ => return Err("this is not a .npy file; write one with numpy.save".into()),
        };
        let damaged = || "the .npy header is damaged".to_owned();
        let text = start[text_start..].get(..length as usize).ok_or_else(damaged)?;
        let text = String::from_utf8_lossy(text).replace('"', "'").replace(' ', "");
        let after = |key: &str| Some(text.split_once(&format!("'{key}':"))?.1);

        let kind = after("descr").and_then(|rest| rest.split(',').next()).ok_or_else(damaged)?;
        let (big_endian, item_bytes) = match kind.trim_end_matches(['}', '\n']).trim_matches('\'') {
            "<f8" => (false, 8),
            "<f4" => (false, 4),
            ">f8" => (true, 8),
            ">f4" => (true, 4),
            other => {
                return Err(format!(
                    "the array's type is {}; save it as float64 or float32",
                    quoted(other)
                ));
            }
        };
        let fortran = match after("fortran_order") {
            Some(rest) if rest.starts_with("True") => true,
            Some(rest) if rest.starts_with("False") => false,
            _ => return Err(damaged()),
        };
        let tuple = after("shape").and_then(|rest| rest.strip_prefix('(')?.split_once(')'));
        let lengths = tuple.ok_or_else(damaged)?.0.split_terminator(',').map(str::parse);
        let shape: Vec<usize> = lengths.collect::<Result<_, _>>().map_err(|_| damaged())?;
        if shape.len() > MAX_RANK {
            return Err(damaged());
        }
        if shape.contains(&0) {
            return Err(format!("the array is empty: its shape is {shape:?}"));
        }
        let data_start = text_start as u64 + u64::from(length);
        let present = file_bytes.saturating_sub(data_start);
        let needed =
            shape.iter().try_fold(item_bytes, |bytes: usize, length| bytes.checked_mul(*length));
        if needed.map(|bytes| bytes as u64) != Some(present) {
            return Err(format!(
                "the shape {shape:?} of {item_bytes}-byte values does not match the {present} bytes \
                 of data; the file is cut short or damaged"
            ));
        }
        Ok(Self { shape, fortran, big_endian, item_bytes, data_start })
    }

    fn decode(&self, bytes: &[u8], values: &mut Vec<f64>) {
        let (wide, narrow) = (bytes.as_chunks().0.iter(), bytes.as_chunks().0.iter());
        match (self.item_bytes, self.big_endian) {
            (8, false) => values.extend(wide.map(|item| f64::from_le_bytes(*item))),
            (8, true) => values.extend(wide.map(|item| f64::from_be_bytes(*item))),
            (_, false) => values.extend(narrow.map(|item| f64::from(f32::from_le_bytes(*item)))),
            (_, true) => values.extend(narrow.map(|item| f64::from(f32::from_be_bytes(*item)))),
        }
    }
}

/// An open `.npy` file whose rows are read on demand.
#[derive(Debug)]
pub struct RowReader {
    path: PathBuf,
    file: std::sync::Mutex<File>,
    layout: Layout,
}

impl RowReader {
    /// Opens the file and checks its header.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let path = path.as_ref();
        let open = || -> std::io::Result<_> {
            let (file, mut start) = (File::open(path)?, Vec::new());
            (&file).take(MAX_HEADER_BYTES).read_to_end(&mut start)?;
            Ok((Layout::parse(&start, file.metadata()?.len()), file))
        };
        let (layout, file) = open().map_err(|cause| FileError::new(path, cause))?;
        let layout = layout.map_err(|cause| FileError::new(path, cause))?;
        Ok(Self { path: path.to_owned(), file: file.into(), layout })
    }

    /// The array's shape. No length is zero.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// Reads some rows of a two-dimensional array; a one-dimensional array is a single row.
    pub fn rows(&self, range: Range<usize>) -> Result<Array2<f64>, FileError> {
        let (rows, width) = match *self.shape() {
            [width] => (1, width),
            [rows, width] => (rows, width),
            ref shape => {
                return Err(
                    self.error(format!("expected rows and columns, not the shape {shape:?}"))
                );
            }
        };
        if range.start > range.end || range.end > rows {
            return Err(self.error(format!("rows {range:?} were asked for, but there are {rows}")));
        }
        let count = range.len();
        let values = if self.layout.fortran {
            self.read_runs((0..width).map(|column| column * rows + range.start), count)?
        } else {
            self.read_runs([range.start * width].into_iter(), count * width)?
        };
        let array = Array2::from_shape_vec((count, width).set_f(self.layout.fortran), values);
        Ok(standard(array.expect("the runs fill the shape")))
    }

    /// Reads some values of an array of any shape, in the order in which they are stored.
    pub fn stored(&self, range: Range<usize>) -> Result<Vec<f64>, FileError> {
        self.read_runs([range.start].into_iter(), range.len())
    }

    fn read_all(&self) -> Result<ArrayD<f64>, FileError> {
        let values = self.read_runs([0].into_iter(), self.shape().iter().product())?;
        let array = ArrayD::from_shape_vec(IxDyn(self.shape()).set_f(self.layout.fortran), values);
        Ok(standard(array.expect("the run fills the shape")))
    }

    /// Reads `length` values from each of `starts`.
    fn read_runs(
        &self,
        starts: impl ExactSizeIterator<Item = usize>,
        length: usize,
    ) -> Result<Vec<f64>, FileError> {
        const VALUES_AT_A_TIME: usize = 1 << 14;
        let (total, item) = (starts.len() * length, self.layout.item_bytes);
        let mut values = Vec::new();
        if total > MAX_VALUES || values.try_reserve_exact(total).is_err() {
            return Err(self.error(format!(
                "{total} values do not fit in memory (the limit is {MAX_VALUES})"
            )));
        }
        let mut buffer = vec![0; length.min(VALUES_AT_A_TIME) * item];
        let mut file = self.file.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        for start in starts {
            let place = SeekFrom::Start(self.layout.data_start + (start * item) as u64);
            file.seek(place).map_err(|cause| self.error(cause))?;
            for done in (0..length).step_by(VALUES_AT_A_TIME) {
                let bytes = &mut buffer[..(length - done).min(VALUES_AT_A_TIME) * item];
                file.read_exact(bytes).map_err(|cause| self.error(cause))?;
                self.layout.decode(bytes, &mut values);
            }
        }
        Ok(values)
    }

    fn error(&self, cause: impl std::fmt::Display) -> FileError {
        FileError::new(&self.path, cause)
    }
}

fn standard<D: ndarray::Dimension>(array: ndarray::Array<f64, D>) -> ndarray::Array<f64, D> {
    if array.is_standard_layout() { array } else { array.as_standard_layout().into_owned() }
}
