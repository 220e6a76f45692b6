//! Reads, merges, validates and expands specs.

mod document;
mod error;
mod layers;
pub mod recipe;
mod resolve;
pub mod schema;
pub mod sections;
mod sweep;
pub mod templates;
mod validate;
mod written;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use self::document::Node;
pub use self::document::read;
pub use self::error::{Fault, SpecError, suggestion};
pub use self::resolve::Roles;
use self::sections::Spec;
pub use self::written::{plain_text, without_nulls};

/// A spec with its sweep expanded.
pub struct Experiment {
    /// The spec's file.
    pub path: PathBuf,
    /// The values of each swept key.
    pub sweep: BTreeMap<String, Vec<Value>>,
    /// Every combination of swept values; the last key varies fastest.
    pub cells: Vec<Cell>,
    /// The merged files, without the sweep.
    base: Node,
}

/// One combination of swept values.
pub struct Cell {
    /// Its spec, with every default filled in.
    pub spec: Spec,
    /// What each parameter is used for.
    pub roles: Roles,
    /// Each swept key and its value here.
    pub values: Vec<(String, Value)>,
    document: Node,
}

impl Experiment {
    /// Reads the spec at `path` with all that it extends, applies each `KEY=VALUE` of `overrides`, and checks every cell.
    pub fn load(path: &Path, overrides: &[String]) -> Result<Self, SpecError> {
        Self::load_from(path, overrides, &|path| document::read(path))
    }

    /// Like [`Self::load`], but `read` gives the text of each file.
    pub fn load_from(
        path: &Path,
        overrides: &[String],
        read: layers::Reader,
    ) -> Result<Self, SpecError> {
        let (mut base, overrides) = layers::assemble(path, overrides, read)?;
        let axes = sweep::take(&mut base)?;
        let cells = sweep::expand(&base, &axes, &overrides)?;
        let column = |(index, (key, _)): (usize, &(String, _))| {
            let mut values: Vec<Value> = Vec::new();
            for (_, value) in cells.iter().map(|cell| &cell.values[index]) {
                if !values.contains(value) {
                    values.push(value.clone());
                }
            }
            (key.clone(), values)
        };
        let sweep = axes.iter().enumerate().map(column).collect();
        Ok(Self { path: path.to_owned(), sweep, cells, base })
    }

    /// The name of the spec's file, without its extension.
    pub fn name(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }
}

impl Cell {
    /// Places a fault in the file that holds its key.
    pub fn error(&self, fault: Fault) -> SpecError {
        sweep::in_cell(self.document.locate(fault), &self.values)
    }

    /// The folder of the file that gives this key.
    pub fn folder_of(&self, key: &str) -> PathBuf {
        self.document.nearest(key).0.origin.folder().to_owned()
    }
}
