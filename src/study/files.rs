//! Reads the files that a spec names, each once however many cells use it.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ndarray::{Array2, s};

use crate::engine::{Hash, Hashed, Source};
use crate::files::npy::RowReader;
use crate::files::spectra::{self, Wanted};
use crate::files::{FileError, Table};
use crate::physics::axis::AxisUnit;
use crate::spec::sections::{FilePath, Spec, ValueUnit};

/// The names within a folder that `simulate` writes.
pub const PARAMETERS_FILE: &str = "parameters.csv";
pub const AXIS_FILE: &str = "axis.csv";
pub const SIGNAL_FILE: &str = "signal.npy";

/// How to read spectra for this spec.
pub fn wanted(spec: &Spec) -> Wanted<'static> {
    wanted_on(spec.axis.unit, spec.background().h)
}

/// How to read spectra on an axis in this unit.
pub fn wanted_on(unit: AxisUnit, h: f64) -> Wanted<'static> {
    Wanted {
        axis_unit: unit.base().name(),
        value_unit: unit.value_unit(),
        h,
        column: None,
        assumed_value_unit: None,
        assumed_axis_unit: Some(unit.name()),
    }
}

/// A library's spectra at one redshift.
pub struct Spectra {
    pub channels: Vec<f64>,
    rows: Stored,
}

enum Stored {
    Loaded(Array2<f64>),
    /// A file too large to hold, and what its values are divided by.
    OnDisk(RowReader, f64),
}

impl Spectra {
    pub fn rows(&self, range: Range<usize>) -> Result<Array2<f64>, FileError> {
        match &self.rows {
            Stored::Loaded(values) => Ok(values.slice(s![range, ..]).to_owned()),
            Stored::OnDisk(reader, divisor) => Ok(reader.rows(range)? / *divisor),
        }
    }
}

/// A library of simulations at one redshift.
#[derive(Clone)]
pub struct Library {
    pub parameters: Arc<Table>,
    pub spectra: Hashed<Spectra>,
}

/// What has been read so far.
#[derive(Default)]
pub struct Files {
    hashes: HashMap<PathBuf, Hash>,
    pub sources: Vec<Source>,
    libraries: HashMap<(PathBuf, String), Library>,
    /// The sum of each grid of masses that was found sound.
    pub grid_sums: HashMap<Hash, f64>,
    /// The hash of each file by its name in the spec, for the results.
    pub listed: BTreeMap<String, String>,
}

impl Files {
    /// The hash of a file's content, which is also noted for the results.
    pub fn hash(&mut self, path: &FilePath) -> Result<Hash, FileError> {
        if let Some(hash) = self.hashes.get(&path.location) {
            return Ok(*hash);
        }
        let unreadable = |error: std::io::Error| {
            FileError::new(&path.location, format!("cannot be read: {error}"))
        };
        if !std::fs::metadata(&path.location).map_err(unreadable)?.is_file() {
            return Err(FileError::new(&path.location, "is not a regular file"));
        }
        let source = Source::read(&path.location).map_err(unreadable)?;
        let hash = source.hash;
        self.sources.push(source);
        self.hashes.insert(path.location.clone(), hash);
        let names = (1..).map(|number| {
            if number == 1 {
                path.portable().into_owned()
            } else {
                format!("{} ({number})", path.portable())
            }
        });
        let name = names
            .into_iter()
            .find(|name| !self.listed.contains_key(name))
            .expect("the names never end");
        self.listed.insert(name, hash.to_string());
        Ok(hash)
    }

    /// A wide table, or a folder as `simulate` writes it.
    pub fn library(
        &mut self,
        path: &FilePath,
        unit: Option<ValueUnit>,
        wanted: Wanted,
    ) -> Result<Library, FileError> {
        let wanted = Wanted { assumed_value_unit: unit.map(ValueUnit::name), ..wanted };
        let key = (path.location.clone(), format!("{wanted:?}"));
        if !self.libraries.contains_key(&key) {
            let library = if path.location.is_dir() {
                self.folder(path, unit, &wanted)?
            } else {
                self.wide_table(path, unit, &wanted)?
            };
            self.libraries.insert(key.clone(), library);
        }
        Ok(self.libraries[&key].clone())
    }

    fn wide_table(
        &mut self,
        path: &FilePath,
        unit: Option<ValueUnit>,
        wanted: &Wanted,
    ) -> Result<Library, FileError> {
        self.hash(path)?;
        if unit.is_none() && wanted.value_unit == "K" {
            return Err(FileError::new(
                &path.location,
                "could be in K or in mK; say which with `signal.unit`",
            ));
        }
        let table = Table::read(&path.location)?;
        let read = spectra::from_table(&table, wanted)?;
        let channels =
            read.axis.filter(|channels| channels.len() > 1 && read.values.nrows() == table.rows());
        let channels = channels.ok_or_else(|| {
            FileError::new(
                &path.location,
                "needs a row for each simulation, and two or more columns headed by their channel",
            )
        })?;
        let hash = Hash::of_json(&(
            &channels,
            Hash::of(bytemuck::cast_slice(&read.values.iter().copied().collect::<Vec<_>>())),
        ));
        Ok(Library {
            parameters: Arc::new(table),
            spectra: Hashed::new(hash, Spectra { channels, rows: Stored::Loaded(read.values) }),
        })
    }

    fn folder(
        &mut self,
        path: &FilePath,
        unit: Option<ValueUnit>,
        wanted: &Wanted,
    ) -> Result<Library, FileError> {
        let within = |name: &str| FilePath {
            written: format!("{}/{name}", path.portable()),
            location: path.location.join(name),
        };
        let [parameters, axis, signal] = [PARAMETERS_FILE, AXIS_FILE, SIGNAL_FILE].map(within);
        let hashes = [self.hash(&parameters)?, self.hash(&axis)?, self.hash(&signal)?];
        let (table, channels, reader) = (
            Table::read(&parameters.location)?,
            spectra::read_axis(&axis.location, wanted)?,
            RowReader::open(&signal.location)?,
        );
        if reader.shape() != [table.rows(), channels.len()] || channels.len() < 2 {
            let cause = format!(
                "has shape {:?}, but the folder lists {} rows and {} channels",
                reader.shape(),
                table.rows(),
                channels.len()
            );
            return Err(FileError::new(&signal.location, cause));
        }
        if !lists_ascending(&axis.location) {
            return Err(FileError::new(
                &axis.location,
                "must list its channels in ascending order, as the columns of signal.npy are",
            ));
        }
        let divisor = unit.map_or(1.0, ValueUnit::per_base);
        let hash = Hash::of_json(&(&channels, hashes[2], divisor));
        Ok(Library {
            parameters: Arc::new(table),
            spectra: Hashed::new(hash, Spectra { channels, rows: Stored::OnDisk(reader, divisor) }),
        })
    }
}

/// Whether the first column of a table ascends. Reading an axis sorts it, which would hide that it does not.
fn lists_ascending(path: &Path) -> bool {
    Table::read(path).is_ok_and(|table| table.ascends(0))
}

/// Checks that tabulated `channels` span an axis, to within the digits that tables are written with.
pub fn check_span(
    channels: &[f64],
    (lowest, highest): (f64, f64),
    unit: &str,
) -> Result<(), String> {
    match channels {
        [first, .., last] if *first <= lowest * (1.0 + 1e-6) && *last >= highest * (1.0 - 1e-6) => {
            Ok(())
        }
        [first, .., last] => Err(format!(
            "it spans {first} to {last} {unit}, but the axis spans {lowest} to {highest} {unit}, and nothing is extrapolated"
        )),
        _ => Err("it needs at least two channels".to_owned()),
    }
}
