//! The cache on disk: small records (key to output hashes) and objects (hash to bytes).
//!
//! Caches live on NFS, so nothing here takes a lock or makes a link. Every file appears by one
//! rename and is checked against a hash when read, and any file may vanish at any time.

mod care;
mod evict;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;
use std::{fs, mem};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use care::Usage;

use super::{Error, Hash, Result, machine};

/// The format of everything in a cache.
const FORMAT: u32 = 1;
/// Ends the name of every file in a cache, so that cleaning can tell them from a user's own.
const EXTENSION: &str = "spinflip";

/// A folder of the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Area {
    /// Outputs, named by their hash.
    Objects,
    /// [`Record`]s, named by key.
    Records,
    /// The state of unfinished stages, named by key.
    Checkpoints,
    /// Each spec's history.
    Specs,
    /// Marks of runs that have not finished.
    Holds,
    /// What was last written to each results folder.
    Stamps,
    /// What was last sent to a cluster, for each spec and results folder.
    Submissions,
    /// Files being written.
    Partial,
}

impl Area {
    const ALL: [Self; 8] = [
        Self::Objects,
        Self::Records,
        Self::Checkpoints,
        Self::Specs,
        Self::Holds,
        Self::Stamps,
        Self::Submissions,
        Self::Partial,
    ];

    /// The folder's name.
    pub fn name(self) -> &'static str {
        ["objects", "records", "checkpoints", "specs", "holds", "stamps", "submissions", "partial"]
            [self as usize]
    }
}

/// What a stage gave for one key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// The hash of each output.
    pub outputs: BTreeMap<String, Hash>,
    /// For an array that is not stored, the hash of each block.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocks: Vec<Hash>,
    /// How long it took, which is what evicting its outputs would cost.
    pub seconds: f64,
}

impl Record {
    /// Whether its output is an array in blocks.
    pub fn is_array(&self) -> bool {
        !self.blocks.is_empty()
    }
}

/// A cache folder. It is made when first written to.
pub struct Cache {
    root: PathBuf,
    budget: u64,
    /// What this process may store before it measures the cache again, once it has written to it.
    allowance: Mutex<Option<u64>>,
    notices: Mutex<Vec<String>>,
}

impl Cache {
    /// The cache in `root`, to be kept within `budget` bytes.
    pub fn new(root: PathBuf, budget: u64) -> Self {
        Self { root, budget, allowance: Mutex::new(None), notices: Mutex::default() }
    }

    /// The folder.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The size that it is kept within, in bytes.
    pub fn budget(&self) -> u64 {
        self.budget
    }

    /// The damage found since the last call, one sentence each.
    pub fn take_notices(&self) -> Vec<String> {
        mem::take(&mut self.notices.lock().expect("no holder panics"))
    }

    pub(super) fn notice(&self, text: String) {
        self.notices.lock().expect("no holder panics").push(text);
    }

    /// `path` as seen from the cache, which stays the same when a project is moved whole.
    pub fn relative(&self, path: &Path) -> PathBuf {
        pathdiff::diff_paths(resolve(path), resolve(&self.root)).expect("both paths are absolute")
    }

    /// Where a file of the cache is.
    pub fn path(&self, area: Area, name: Hash) -> PathBuf {
        let name = name.to_string();
        let shard = if matches!(area, Area::Objects | Area::Records) { &name[..2] } else { "" };
        self.root.join(area.name()).join(shard).join(format!("{name}.{EXTENSION}"))
    }

    /// An output's bytes, unless they are missing or damaged.
    pub fn object(&self, hash: Hash) -> Result<Option<Vec<u8>>> {
        let bytes = self.read(Area::Objects, hash)?;
        if bytes.is_some() {
            // Eviction goes by last use. A cache that is another user's cannot be marked, and need not be.
            let _ = fs::File::open(self.path(Area::Objects, hash))
                .and_then(|file| file.set_modified(SystemTime::now()));
        }
        Ok(bytes)
    }

    /// Stores an output, unless it is larger than the budget, and returns its hash.
    pub fn store(&self, bytes: &[u8]) -> Result<Hash> {
        let hash = Hash::of(bytes);
        if bytes.len() as u64 <= self.budget {
            self.write(Area::Objects, hash, &[bytes])?;
        }
        Ok(hash)
    }

    /// A small JSON file, unless it is missing or damaged.
    pub fn read_sealed<T: DeserializeOwned>(&self, area: Area, name: Hash) -> Result<Option<T>> {
        Ok(self.read(area, name)?.and_then(|body| serde_json::from_slice(&body).ok()))
    }

    /// Writes a small JSON file.
    pub fn write_sealed(&self, area: Area, name: Hash, value: &impl Serialize) -> Result<()> {
        let body = serde_json::to_vec(value).map_err(|error| self.unwritable(&error.into()))?;
        self.seal(area, name, &body)
    }

    /// Protects what is stored from now on against cleaning, while the hold and the file `owner` exist.
    pub(super) fn hold(&self, name: Hash, owner: &Path) -> Result<()> {
        match self.read_sealed::<PathBuf>(Area::Holds, name)? {
            Some(_) => Ok(()),
            None => self.write_sealed(Area::Holds, name, &owner),
        }
    }

    /// Writes a file under a first line that holds the format and a hash of its name and content.
    pub(super) fn seal(&self, area: Area, name: Hash, body: &[u8]) -> Result<()> {
        self.write(
            area,
            name,
            &[format!("{FORMAT} {}\n", seal_of(FORMAT, name, body)).as_bytes(), body],
        )
    }

    /// A file's checked content. A damaged file is named in a notice and removed.
    pub(super) fn read(&self, area: Area, name: Hash) -> Result<Option<Vec<u8>>> {
        let path = self.path(area, name);
        let bytes = match fs::read(&path) {
            Ok(bytes) => bytes,
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle
                ) =>
            {
                return Ok(None);
            }
            Err(error) => {
                return Err(Error::Storage(format!(
                    "cannot read the cache file {}: {error}",
                    path.display()
                )));
            }
        };
        let content = if area == Area::Objects {
            (Hash::of(&bytes) == name).then_some((FORMAT, bytes))
        } else {
            unseal(name, bytes)
        };
        match content {
            Some((FORMAT, body)) => Ok(Some(body)),
            Some((format, _)) => Err(Error::Storage(format!(
                "{} has cache format {format}, but this spinflip reads format {FORMAT}; upgrade it or choose another --cache",
                path.display()
            ))),
            None => {
                self.notice(format!(
                    "the cache file {} is damaged; what it held is recomputed when needed",
                    path.display()
                ));
                self.remove(area, name);
                Ok(None)
            }
        }
    }

    /// Removes a file, if it is there and may be removed.
    pub fn remove(&self, area: Area, name: Hash) {
        let _ = fs::remove_file(self.path(area, name));
    }

    fn write(&self, area: Area, name: Hash, parts: &[&[u8]]) -> Result<()> {
        static WRITTEN: AtomicU64 = AtomicU64::new(0);
        self.make_room(parts.iter().map(|part| part.len() as u64).sum())?;
        let partial = format!(
            "{}-{}-{}.{EXTENSION}",
            machine::process_name(),
            WRITTEN.fetch_add(1, Ordering::Relaxed),
            name.short()
        );
        let (partial, path) =
            (self.root.join(Area::Partial.name()).join(partial), self.path(area, name));
        let written = in_folder(&partial, || fs::File::create(&partial))
            .and_then(|mut file| {
                parts.iter().try_for_each(|part| io::Write::write_all(&mut file, part))
            })
            .and_then(|()| in_folder(&path, || fs::rename(&partial, &path)));
        written.map_err(|error| {
            let _ = fs::remove_file(&partial);
            self.unwritable(&error)
        })
    }

    /// Makes the folder. Git is told to ignore it only if it holds nothing of the user's.
    fn create(&self) -> io::Result<()> {
        fs::create_dir_all(&self.root)?;
        if fs::read_dir(&self.root)?.next().is_none() {
            fs::write(self.root.join(".gitignore"), "*\n")?;
        }
        Ok(())
    }

    fn unwritable(&self, error: &io::Error) -> Error {
        let root = self.root.display();
        Error::Storage(format!(
            "cannot write to the cache {root}: {error}. Finished stages are kept; mend this or choose another --cache"
        ))
    }
}

/// Does something that needs the folder of `path`, making it if that fails.
pub(super) fn in_folder<T>(path: &Path, action: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match action() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| action())
        }
        result => result,
    }
}

/// The absolute form of a path that need not exist yet, with links followed.
pub fn resolve(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| Path::new("/").join(path));
    let step = |mut resolved: PathBuf, part| {
        if part == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part);
        }
        resolved.canonicalize().unwrap_or(resolved)
    };
    path.canonicalize().unwrap_or_else(|_| path.components().fold(PathBuf::new(), step))
}

fn seal_of(format: u32, name: Hash, body: &[u8]) -> Hash {
    Hash::of_json(&(format, name, Hash::of(body)))
}

fn unseal(name: Hash, mut bytes: Vec<u8>) -> Option<(u32, Vec<u8>)> {
    let body = bytes.split_off(bytes.iter().position(|&byte| byte == b'\n')? + 1);
    let (format, seal) = str::from_utf8(&bytes).ok()?.trim_end_matches('\n').split_once(' ')?;
    let format = format.parse().ok()?;
    (seal == seal_of(format, name, &body).to_string()).then_some((format, body))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_format_is_refused_by_name() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, name) = (Cache::new(folder.path().into(), 1 << 30), Hash::of(b"key"));
        cache
            .write(
                Area::Records,
                name,
                &[format!("7 {}\n", seal_of(7, name, b"{}")).as_bytes(), b"{}"],
            )
            .unwrap();
        let error = cache.read_sealed::<Record>(Area::Records, name).unwrap_err().to_string();
        assert!(error.contains("cache format 7"), "{error}");
    }

    #[test]
    fn a_record_under_another_key_is_damaged() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, first, second) =
            (Cache::new(folder.path().into(), 1 << 30), Hash::of(b"1"), Hash::of(b"2"));
        cache.write_sealed(Area::Specs, first, &1).unwrap();
        fs::copy(cache.path(Area::Specs, first), cache.path(Area::Specs, second)).unwrap();
        assert_eq!(cache.read_sealed(Area::Specs, first).unwrap(), Some(1));
        assert_eq!(cache.read_sealed::<u8>(Area::Specs, second).unwrap(), None);
        assert_eq!(cache.take_notices().len(), 1);
    }
}
