//! The layout of a results folder, and reading one back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::model::{DESCRIPTION_FILE, Model, TENSOR_FILE, versioned};
use crate::engine::Hash;
use crate::engine::publish::{MANIFEST, Manifest};

/// The format of [`Index`].
pub const FORMAT: u32 = 1;
/// The file that holds the [`Index`].
pub const INDEX_FILE: &str = "index.json";
/// The file that holds every score.
pub const METRICS_FILE: &str = "metrics.csv";
/// The file that holds the resolved spec.
pub const SPEC_FILE: &str = "spec.toml";

/// What a results folder holds.
#[derive(Debug, Serialize, Deserialize)]
pub struct Index {
    /// The format of the folder.
    pub format: u32,
    /// The unit of each parameter that has one.
    pub units: BTreeMap<String, String>,
    /// Each trial of each cell that finished.
    pub runs: Vec<IndexedRun>,
}

/// One trial of one cell.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IndexedRun {
    /// The value of each swept key, as `metrics.csv` has it.
    pub cell: BTreeMap<String, String>,
    /// The trial, from 0.
    pub trial: usize,
    /// Where its files are.
    pub folder: String,
    /// The number of times that each model was trained.
    pub folds: usize,
    /// Its models, each with the one that it comes after.
    pub models: BTreeMap<String, Option<String>>,
}

impl IndexedRun {
    /// The folder of a model's predictions.
    pub fn model_folder(&self, model: &str) -> String {
        format!("{}/{model}", self.folder)
    }

    /// The folder of a model's weights.
    pub fn fold_folder(&self, model: &str, fold: usize) -> String {
        if self.folds > 1 {
            format!("{}/fold-{fold}", self.model_folder(model))
        } else {
            self.model_folder(model)
        }
    }
}

/// A results folder, whose files are checked as they are read.
pub struct Results {
    folder: PathBuf,
    manifest: Manifest,
}

impl Results {
    /// Opens a folder that `run` wrote.
    pub fn open(folder: &Path) -> Result<Self, String> {
        let missing = || {
            format!(
                "{} is no results folder: its {MANIFEST} is missing or damaged; `spinflip run` writes one",
                folder.display()
            )
        };
        Ok(Self {
            folder: folder.to_owned(),
            manifest: Manifest::read(folder)?.ok_or_else(missing)?,
        })
    }

    /// Whether the folder should hold this file.
    pub fn lists(&self, name: &str) -> bool {
        self.manifest.files.contains_key(name)
    }

    /// A file's content.
    pub fn read(&self, name: &str) -> Result<Vec<u8>, String> {
        let path = self.folder.join(name);
        let hash = self
            .manifest
            .files
            .get(name)
            .ok_or_else(|| format!("{} is not among the results", path.display()))?;
        match std::fs::read(&path) {
            Ok(bytes) if Hash::of(&bytes) == *hash => Ok(bytes),
            Ok(_) => Err(format!(
                "{} is damaged or was edited; `spinflip run` writes it again",
                path.display()
            )),
            Err(error) => Err(format!(
                "cannot read {}: {error}; `spinflip run` writes it again",
                path.display()
            )),
        }
    }

    /// What the folder holds.
    pub fn index(&self) -> Result<Index, String> {
        versioned(INDEX_FILE, &self.read(INDEX_FILE)?, FORMAT)
    }

    /// The model in a folder within the results.
    pub fn model(&self, folder: &str) -> Result<Model, String> {
        let [description, tensors] =
            [DESCRIPTION_FILE, TENSOR_FILE].map(|file| self.read(&format!("{folder}/{file}")));
        Model::load(&description?, &tensors?)
            .map_err(|cause| format!("{}: {cause}", self.folder.join(folder).display()))
    }
}
