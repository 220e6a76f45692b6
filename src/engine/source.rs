//! Files whose hashes are in keys, and which must not change while stages still read them.

use std::io;
use std::path::{Path, PathBuf};

use super::Hash;
use super::publish::Stamp;

/// A file as it was when a graph was built.
pub struct Source {
    /// Where it is.
    pub path: PathBuf,
    /// The hash of its content.
    pub hash: Hash,
    stamp: Stamp,
}

impl Source {
    /// Hashes a file.
    pub fn read(path: &Path) -> io::Result<Self> {
        // Stamped first, so that an edit during the hashing shows later.
        let stamp = Self::stamp(path)?;
        Ok(Self { path: path.to_owned(), hash: Hash::of_file(path)?, stamp })
    }

    fn stamp(path: &Path) -> io::Result<Stamp> {
        Stamp::of(&path.canonicalize()?, Hash::of(&[]))
    }

    pub(super) fn is_unchanged(&self) -> bool {
        Self::stamp(&self.path).is_ok_and(|stamp| stamp == self.stamp)
            || Hash::of_file(&self.path).is_ok_and(|hash| hash == self.hash)
    }
}
