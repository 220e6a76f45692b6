//! What the tests of killed, damaged and shared runs have in common.

use std::collections::BTreeMap;
use std::fs;

use crate::harness::{Output, Project, SMALL, assert_same_files};

pub type Files = BTreeMap<String, Vec<u8>>;

pub const RUN: [&str; 2] = ["run", "spec.toml"];
/// A file that the user keeps among the results, by its path below `results`.
pub const NOTES: &str = "spec/trial-0/notes.txt";

/// The small spec, with a model for each of these learning rates.
pub fn sweep(rates: &str) -> String {
    format!("{SMALL}\n[sweep]\n\"models.main.training.learning_rate\" = [{rates}]\n")
}

/// All that is below `results` after a run that nothing disturbed.
pub fn undisturbed(spec: &str) -> Files {
    let project = Project::with(spec);
    project.run(&[]);
    project.files("results")
}

/// The same, with the user's [`NOTES`].
pub fn with_notes(mut files: Files) -> Files {
    files.insert(NOTES.to_owned(), b"mine".to_vec());
    files
}

impl Project {
    /// Makes a folder hold these files and no other.
    pub fn restore(&self, folder: &str, files: &Files) {
        self.remove(folder);
        files.iter().for_each(|(name, bytes)| self.write(&format!("{folder}/{name}"), bytes));
    }

    /// Removes a folder, if it is there.
    pub fn remove(&self, folder: &str) {
        if self.path(folder).exists() {
            fs::remove_dir_all(self.path(folder)).unwrap();
        }
    }

    /// The paths of the files in one area of the default cache.
    pub fn cached(&self, area: &str) -> Vec<String> {
        let folder = format!(".spinflip/{area}");
        let files = if self.path(&folder).exists() { self.files(&folder) } else { Files::new() };
        files.into_keys().map(|name| format!("{folder}/{name}")).collect()
    }

    /// The path of the record of a stage that is cached.
    pub fn record_of(&self, label: &str) -> String {
        let plan = self.call(&["plan", "spec.toml", "--json"]).success().json();
        let stage = plan["stages"].as_array().unwrap().iter().find(|stage| stage["label"] == label);
        let key = stage.unwrap()["key"].as_str().unwrap();
        self.cached("records").into_iter().find(|path| path.contains(key)).unwrap()
    }

    /// Runs `spec.toml` with no flags, which must leave exactly these files below `results`.
    #[track_caller]
    pub fn recovers(&self, expected: &Files) -> Output {
        let output = self.call(&RUN).success();
        assert_same_files(&self.files("results"), expected);
        output
    }

    /// Runs `spec.toml` on one thread while strace makes system calls fail in these ways.
    pub fn run_with_faults(&self, faults: &[&str]) -> Output {
        let mut strace = self.command_of("strace".as_ref(), &["-o", "/dev/null"]);
        strace.args(faults.iter().map(|fault| format!("--inject={fault}")));
        Output::of(strace.arg(env!("CARGO_BIN_EXE_spinflip")).args(RUN).args(["--jobs", "1"]))
    }
}

impl Output {
    /// The labels of the stages that its progress lines say ran.
    pub fn ran(&self) -> Vec<&str> {
        let label = |line| Some(str::strip_prefix(line, "ran ")?.split_once(" in ")?.0);
        self.stderr.lines().filter_map(label).collect()
    }
}

/// A way in which a file goes bad.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Damage {
    Flip,
    Truncate,
    Delete,
}

impl Damage {
    pub const ALL: [Self; 3] = [Self::Flip, Self::Truncate, Self::Delete];

    /// Damages a file and keeps its time of modification, as a failing disk would.
    pub fn apply(self, project: &Project, name: &str) {
        let path = project.path(name);
        let (mut bytes, modified) =
            (fs::read(&path).unwrap(), path.metadata().unwrap().modified().unwrap());
        let middle = bytes.len() / 2;
        match self {
            Self::Flip => bytes[middle] ^= 1,
            Self::Truncate => bytes.truncate(middle),
            Self::Delete => return fs::remove_file(path).unwrap(),
        }
        fs::write(&path, bytes).unwrap();
        fs::File::open(path).unwrap().set_modified(modified).unwrap();
    }
}
