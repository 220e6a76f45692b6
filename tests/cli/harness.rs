//! Runs the real binary in a folder of its own.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ndarray::Array2;
use serde_json::Value;

/// A whole experiment that runs in a few hundredths of a second.
pub const SMALL: &str = r#"version = 1
seed = 3

[parameters]
J_z0 = [9.27, 27.81]
X_z0 = [4.34, 13.02]
T_z0 = [4.89, 14.65]
J_dz = 3.31
T_dz = 2.82
X_dz = 2.83
a0 = [2.97, 3.64]
a1 = -2.42

[sampler]
method = "random"
samples = 300

[axis]
unit = "MHz"
from = 40
to = 200
channels = 24

[signal]
model = "tanh"

[corruptions.foreground]
model = "log-polynomial"

[corruptions.noise]
model = "radiometer"
duration = "1000 h"

[models.main]
layers = [{ width = 16, activation = "elu" }]
training = { epochs = 8, learning_rate = 0.01 }
"#;

/// A path within the repository.
pub fn repository(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// A path among the data that others published, for tests that are ignored by default.
pub fn third_party(path: &str) -> String {
    format!(
        "{}/{path}",
        std::env::var("SPINFLIP_TEST_DATA")
            .expect("SPINFLIP_TEST_DATA names the folder of published data")
    )
}

/// A row of a CSV file, by header.
pub type Row = BTreeMap<String, String>;

pub fn parse_csv(text: &str) -> Vec<Row> {
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

pub fn number(row: &Row, column: &str) -> f64 {
    row[column].parse().unwrap_or_else(|_| panic!("{column} is no number in {row:?}"))
}

/// A temporary working folder.
pub struct Project(tempfile::TempDir);

impl Project {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A project whose `spec.toml` holds this text.
    pub fn with(spec: &str) -> Self {
        let project = Self::new();
        project.write("spec.toml", spec);
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Replaces text that `spec.toml` must hold.
    pub fn edit(&self, old: &str, new: &str) {
        let spec = self.read("spec.toml");
        assert!(spec.contains(old), "the spec lacks {old:?}");
        self.write("spec.toml", spec.replacen(old, new, 1));
    }

    pub fn table(&self, name: &str) -> Vec<Row> {
        parse_csv(&self.read(name))
    }

    pub fn array(&self, name: &str) -> Array2<f64> {
        spinflip::files::npy::read(self.path(name)).unwrap().into_dimensionality().unwrap()
    }

    pub fn write_array(&self, name: &str, array: &Array2<f64>) {
        let values = array.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.write(name, [spinflip::files::npy::header(array.shape()), values].concat());
    }

    /// Every file below a folder, by its path within it.
    pub fn files(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        let root = self.path(folder);
        let files = walkdir::WalkDir::new(&root)
            .into_iter()
            .map(Result::unwrap)
            .filter(|entry| entry.file_type().is_file());
        files
            .map(|file| {
                (
                    file.path().strip_prefix(&root).unwrap().display().to_string(),
                    fs::read(file.path()).unwrap(),
                )
            })
            .collect()
    }

    /// The binary with these arguments, clear of the caller's settings.
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.command_of(Path::new(env!("CARGO_BIN_EXE_spinflip")), arguments)
    }

    /// Any program, run as [`Self::command`] runs the binary.
    pub fn command_of(&self, program: &Path, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.0.path());
        for variable in [
            "SPINFLIP_CACHE",
            "SPINFLIP_CACHE_BUDGET",
            "SPINFLIP_MEMORY",
            "SPINFLIP_PROFILE",
            "SPINFLIP_SIMD",
        ] {
            command.env_remove(variable);
        }
        command
    }

    pub fn call(&self, arguments: &[&str]) -> Output {
        Output::of(&mut self.command(arguments))
    }

    /// Runs `spec.toml` with further arguments, which must succeed, and gives the labels of the stages that ran.
    pub fn run(&self, more: &[&str]) -> Vec<String> {
        self.call(&[&["run", "spec.toml", "--json", "--quiet"], more].concat())
            .success()
            .labels("ran")
    }
}

/// Fails with the names of the files that differ.
#[track_caller]
pub fn assert_same_files(a: &BTreeMap<String, Vec<u8>>, b: &BTreeMap<String, Vec<u8>>) {
    assert!(!a.is_empty(), "there are no files to compare");
    let differing: Vec<_> =
        a.keys().chain(b.keys()).filter(|name| a.get(*name) != b.get(*name)).collect();
    assert!(differing.is_empty(), "these differ: {differing:?}");
}

/// What a call gave.
#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!stderr.contains("panicked"), "{stderr}");
        Self { code: output.status.code(), stdout, stderr }
    }
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap_or_else(|error| panic!("{command:?}: {error}")).into()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    /// Checks that stderr holds each of these.
    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Self {
        parts.iter().for_each(|part| {
            assert!(self.stderr.contains(part), "stderr lacks {part:?}:\n{}", self.stderr)
        });
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// The sorted labels of the stages that `--json` gave this status.
    pub fn labels(&self, status: &str) -> Vec<String> {
        let json = self.json();
        let stages =
            json["stages"].as_array().unwrap().iter().filter(|stage| stage["status"] == status);
        let mut labels: Vec<_> =
            stages.map(|stage| stage["label"].as_str().unwrap().to_owned()).collect();
        labels.sort();
        labels
    }
}
