//! The spec language. The documentation here is also the schema's and the reference's.

mod corruptions;
mod data;
mod models;
mod signal;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize, Serializer};

pub use self::corruptions::*;
pub use self::data::*;
pub use self::models::*;
pub use self::signal::*;

/// The newest spec format that this version reads.
pub const VERSION: u64 = 1;

/// A spinflip experiment: what to simulate, how to corrupt it, what to train and how to test it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// The format of this file.
    #[serde(default = "version")]
    #[schemars(range(min = 1, max = VERSION))]
    pub version: u64,
    /// Another spec to start from, or several, each laid over the last. Tables merge and other values replace; a table that names another `model`,
    /// `method` or `kind` replaces the old one. A plain value pins an inherited sweep key.
    pub extends: Option<OneOrMore<FilePath>>,
    /// Inherited parts to drop, such as `"models.main"` or `"sweep"`.
    pub remove: Option<Vec<String>>,
    /// The title of the report. Nothing else reads it.
    #[serde(default)]
    pub description: String,
    /// The source of every random number.
    #[serde(default)]
    pub seed: u64,
    /// How often each cell is repeated, each time with other random numbers.
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = 10_000))]
    pub trials: usize,
    /// The background cosmology. It defaults to Planck 2015 for global signals and Planck 2013 for power spectra.
    #[serde(default)]
    pub cosmology: CosmologySettings,
    /// The parameters of the signal and the corruptions, by name.
    #[serde(default)]
    pub parameters: BTreeMap<String, Parameter>,
    /// How points in parameter space are chosen. A `table` signal has none.
    pub sampler: Option<Sampler>,
    /// The channels of every spectrum.
    pub axis: AxisSettings,
    /// The 21-cm signal.
    pub signal: Signal,
    /// What is added to the signal. The slots are applied in physical order, whatever the file's.
    #[serde(default)]
    pub corruptions: Corruptions,
    /// Which rows are held out of training.
    #[serde(default)]
    pub split: SplitSettings,
    /// The models to train, by name.
    #[serde(default)]
    pub models: BTreeMap<String, Model>,
    /// Tests besides `holdout`, by name.
    #[serde(default)]
    pub tests: BTreeMap<String, Test>,
    /// Dotted keys, each with a list of values. Every combination is a cell.
    #[serde(default)]
    pub sweep: BTreeMap<String, Vec<serde_json::Value>>,
    /// In a results folder, the BLAKE3 hash of each file that the run read. It is a record and changes nothing.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
}

fn version() -> u64 {
    VERSION
}

fn one() -> usize {
    1
}

/// A further set of spectra on which every model is scored.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Test {
    /// The test's own design, which is always randomised and the same in all cells and trials. Without one the
    /// test reuses the holdout's signals.
    pub sampler: Option<Sampler>,
    /// One point to observe many times, which makes a forecast. Parameters left out take the middle of their range.
    pub parameters: Option<BTreeMap<String, f64>>,
    /// How often a forecast's point is observed. The default is 200.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub repeats: Option<usize>,
    /// For an `excursion-set` signal, simulate the test in another universe than the training rows.
    #[serde(default)]
    pub own_density: bool,
    /// Slots of the spec's corruptions to leave out, such as `"noise"`.
    pub without: Option<Vec<String>>,
    /// Corruptions, merged over the spec's.
    #[serde(default)]
    pub corruptions: Corruptions,
}

/// A path, relative to the file that names it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct FilePath {
    /// How results and keys name the file.
    pub written: String,
    /// Where it is, seen from the working folder.
    pub location: PathBuf,
}

impl FilePath {
    /// The path as written or, if that is absolute, its last part: results hold nothing of one machine.
    pub fn portable(&self) -> Cow<'_, str> {
        let path = Path::new(&self.written);
        path.file_name()
            .filter(|_| path.is_absolute())
            .map_or(self.written.as_str().into(), |name| name.to_string_lossy())
    }
}

impl Serialize for FilePath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.portable())
    }
}

impl JsonSchema for FilePath {
    fn schema_name() -> Cow<'static, str> {
        "path".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "format": "path" })
    }
}

/// One value, or a list of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum OneOrMore<T> {
    /// One value.
    One(T),
    /// A list.
    More(#[schemars(length(min = 1, max = 64))] Vec<T>),
}

impl<T> OneOrMore<T> {
    /// The values.
    pub fn all(&self) -> &[T] {
        match self {
            Self::One(value) => std::slice::from_ref(value),
            Self::More(values) => values,
        }
    }
}
