//! What a cache keeps of work that was sent to a cluster.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Bundle;
use crate::engine::cache::{Area, Cache, resolve};
use crate::engine::{Graph, Hash, Result};

/// One build of spinflip.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    version: String,
    /// Two builds of one version may differ.
    binary: Hash,
}

impl Program {
    /// The build that is running.
    pub fn current() -> io::Result<Self> {
        let binary = Hash::of_file(&std::env::current_exe()?)?;
        Ok(Self { version: env!("CARGO_PKG_VERSION").to_owned(), binary })
    }
}

impl std::fmt::Display for Program {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "spinflip {} (build {})", self.version, self.binary.short())
    }
}

/// All that a node needs to build the graph that was submitted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frozen {
    /// The build that submitted it.
    pub program: Program,
    /// The working folder, which the paths below are relative to.
    pub folder: PathBuf,
    /// The spec.
    pub spec: PathBuf,
    /// The text of the spec and of all that it extends.
    pub texts: BTreeMap<PathBuf, String>,
    /// Each `--set`.
    pub overrides: Vec<String>,
    /// The hash of each file that the spec names. These can be large, so they are not copied.
    pub files: BTreeMap<PathBuf, Hash>,
    /// Where the results go.
    pub out: PathBuf,
}

impl Frozen {
    /// A file of the graph that is not as it was when submitted.
    pub fn changed_file<'a>(&self, graph: &'a Graph) -> Option<&'a Path> {
        let mut sources = graph.sources.iter();
        sources
            .find(|source| self.files.get(&source.path) != Some(&source.hash))
            .map(|source| &*source.path)
    }
}

/// A frozen spec and its tasks. A cache keeps the latest for each spec and results folder.
#[derive(Debug, Serialize, Deserialize)]
pub struct Submission {
    /// What was submitted.
    pub frozen: Frozen,
    /// Its tasks, wave by wave.
    pub bundles: Vec<Bundle>,
    /// Its name in the cache.
    pub name: Hash,
    /// The name of all its jobs.
    pub job_name: String,
    /// The spec, as seen from the cache.
    owner: PathBuf,
}

impl Submission {
    /// Names a submission from this working folder.
    pub fn new(cache: &Cache, frozen: Frozen, bundles: Vec<Bundle>) -> Self {
        let owner = cache.relative(&frozen.spec);
        let places = [resolve(cache.root()), owner.clone(), cache.relative(&frozen.out)];
        let name =
            Hash::of_json(&places.map(|place| Hash::of(place.as_os_str().as_encoded_bytes())));
        let stem = frozen.spec.file_stem().unwrap_or_default().to_string_lossy();
        let stem: String = stem
            .chars()
            .take(32)
            .map(|c| if c.is_ascii_alphanumeric() { c } else { '-' })
            .collect();
        Self { job_name: format!("{stem}-{}", name.short()), frozen, bundles, name, owner }
    }

    /// The submission of this name, unless it is missing or damaged.
    pub fn read(cache: &Cache, name: Hash) -> Result<Option<Self>> {
        cache.read_sealed(Area::Submissions, name)
    }

    /// The latest submissions of a spec, one for each results folder.
    pub fn of_spec(cache: &Cache, spec: &Path) -> Result<Vec<Self>> {
        let (owner, mut found) = (cache.relative(spec), Vec::new());
        for name in cache.names(Area::Submissions) {
            found.extend(Self::read(cache, name)?.filter(|submission| submission.owner == owner));
        }
        found.sort_by(|a, b| a.frozen.out.cmp(&b.frozen.out));
        Ok(found)
    }

    /// The hash by which a job knows that this is the submission that it belongs to.
    pub fn digest(&self) -> Hash {
        Hash::of_json(self)
    }

    /// The folder of its jobs' output.
    pub fn logs(&self, cache: &Cache) -> PathBuf {
        cache.root().join("logs").join(&self.job_name)
    }

    /// Stores it, and protects what its tasks will store against cleaning.
    pub fn save(&self, cache: &Cache) -> Result<()> {
        cache.write_sealed(Area::Submissions, self.name, self)?;
        cache.hold(self.name, &cache.relative(&cache.path(Area::Submissions, self.name)))
    }

    /// Undoes [`Self::save`] when the cluster has refused it, and puts back the one that it replaced.
    pub fn withdraw(&self, cache: &Cache, earlier: Option<&Self>) {
        self.release(cache);
        cache.remove(Area::Submissions, self.name);
        // The refusal is the error worth showing.
        let _ = earlier.map(|earlier| cache.write_sealed(Area::Submissions, self.name, earlier));
    }

    /// Leaves the protection of its stages to the spec's own history.
    pub fn release(&self, cache: &Cache) {
        cache.remove(Area::Holds, self.name);
    }
}
