//! Which files of a results folder are spinflip's, and whether they are as it wrote them.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::engine::Hash;

/// The file that lists a results folder.
pub const MANIFEST: &str = "spinflip-manifest.json";
const FORMAT: u32 = 1;

/// The files that spinflip wrote to a folder.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    /// The hash of each file, or for an array that of what made it, by path within the folder.
    pub files: BTreeMap<String, Hash>,
    /// The hash of the two fields above, so that damage cannot pass for another list or format.
    seal: Hash,
}

impl Manifest {
    pub(super) fn new(files: BTreeMap<String, Hash>) -> Self {
        Self { format: FORMAT, seal: Hash::of_json(&(FORMAT, &files)), files }
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = serde_json::to_vec_pretty(self).expect("a manifest is plain data");
        bytes.push(b'\n');
        bytes
    }

    /// The manifest of a folder, unless it is missing or damaged. One of a newer format is an error.
    pub fn read(folder: &Path) -> Result<Option<Self>, String> {
        let path = folder.join(MANIFEST);
        let bytes = fs::read(&path).unwrap_or_default();
        match serde_json::from_slice::<Self>(&bytes)
            .ok()
            .filter(|read| read.seal == Hash::of_json(&(read.format, &read.files)))
        {
            Some(Self { format, .. }) if format != FORMAT => Err(format!(
                "{} has results format {format}, but this spinflip reads format {FORMAT}; upgrade it",
                path.display()
            )),
            manifest => Ok(manifest.filter(|manifest| manifest.to_bytes() == bytes)),
        }
    }
}

/// What the cache remembers of a results folder, to spare a rerun from reading it all.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Stamps {
    /// The spec that wrote it.
    pub spec: PathBuf,
    pub files: BTreeMap<String, Stamp>,
}

impl Stamps {
    /// The files that are still in `folder` as they were written. The user may have made it anew since.
    pub fn survivors(&self, folder: &Path) -> BTreeMap<String, Hash> {
        let survives = |(path, stamp): &(&String, &Stamp)| {
            let path = folder.join(path);
            Stamp::of(&path, stamp.hash).is_ok_and(|now| now == **stamp)
                || Stamp::if_intact(&path, stamp.hash, None).is_some()
        };
        self.files.iter().filter(survives).map(|(path, stamp)| (path.clone(), stamp.hash)).collect()
    }
}

/// A file's state when its content was last known.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    hash: Hash,
    bytes: u64,
    inode: u64,
    modified: SystemTime,
    /// The time of the last change of any kind, which no program can set back.
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(path: &Path, hash: Hash) -> io::Result<Self> {
        let file = fs::symlink_metadata(path)?;
        Ok(Self {
            hash,
            bytes: file.len(),
            inode: file.ino(),
            modified: file.modified()?,
            changed: (file.ctime(), file.ctime_nsec()),
        })
    }

    /// The stamp at `path`, if that is the same file. Making or dropping a link to it counts as a change.
    pub fn at(&self, path: &Path) -> Option<Self> {
        Self::of(path, self.hash)
            .ok()
            .filter(|now| Self { changed: self.changed, ..now.clone() } == *self)
    }

    /// The stamp of a file whose content has this hash. `known` is an earlier stamp and when it was saved.
    pub fn if_intact(path: &Path, hash: Hash, known: Option<(&Self, SystemTime)>) -> Option<Self> {
        let stamp = Self::of(path, hash).ok()?;
        // As in git, a stamp from the same clock tick as its file proves nothing.
        let vouched = known.is_some_and(|(known, saved)| *known == stamp && stamp.modified < saved);
        (vouched || Hash::of_file(path).ok()? == hash).then_some(stamp)
    }
}
