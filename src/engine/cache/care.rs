//! Measures, checks and cleans a cache. Only files that spinflip wrote are ever touched.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rayon::prelude::*;
use serde::Serialize;

use super::{Area, Cache, EXTENSION, Record};
use crate::engine::history::Journal;
use crate::engine::{Error, Hash, Result, machine};

/// A count of files and their size.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Usage {
    /// The number of files.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
}

pub(super) struct File {
    pub path: PathBuf,
    /// The hash that names it; a partial file has none.
    pub name: Option<Hash>,
    pub bytes: u64,
    pub modified: SystemTime,
}

impl File {
    /// Whether this partial file has lost its writer.
    pub fn is_abandoned(&self) -> bool {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        machine::is_abandoned(&name, self.modified)
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

impl Cache {
    pub(super) fn files(&self, area: Area) -> Vec<File> {
        let is_shard = |entry: &fs::DirEntry| {
            entry.file_name().len() == 2 && entry.file_type().is_ok_and(|kind| kind.is_dir())
        };
        let listed = entries(&self.root.join(area.name())).flat_map(|entry| {
            if is_shard(&entry) { entries(&entry.path()).collect() } else { vec![entry] }
        });
        let ours = |entry: fs::DirEntry| {
            let (path, metadata) =
                (entry.path(), entry.metadata().ok().filter(fs::Metadata::is_file)?);
            let name = Hash::parse(path.file_stem()?.as_encoded_bytes());
            let named_by_us =
                path.extension()? == EXTENSION && (name.is_some() || area == Area::Partial);
            named_by_us.then_some(File {
                path,
                name,
                bytes: metadata.len(),
                modified: metadata.modified().ok()?,
            })
        };
        listed.filter_map(ours).collect()
    }

    /// The names of the files in an area.
    pub fn names(&self, area: Area) -> impl Iterator<Item = Hash> + use<> {
        self.files(area).into_iter().filter_map(|file| file.name)
    }

    /// The files in each area.
    pub fn usage(&self) -> BTreeMap<Area, Usage> {
        let total = |files: Vec<File>| Usage {
            files: files.len() as u64,
            bytes: files.iter().map(|file| file.bytes).sum(),
        };
        Area::ALL.into_iter().map(|area| (area, total(self.files(area)))).collect()
    }

    /// Reads every file and returns their number. Damaged ones are removed and named in notices.
    pub fn check(&self) -> Result<usize> {
        let named = |area| self.names(area).map(move |name| (area, name));
        let files: Vec<_> = Area::ALL.into_iter().flat_map(named).collect();
        files.par_iter().try_for_each(|&(area, name)| self.read(area, name).map(drop))?;
        Ok(files.len())
    }

    /// Removes what no spec's latest stages use or, with `all`, everything. Returns what went.
    ///
    /// A run that loses a file to this rebuilds it.
    pub fn clean(&self, all: bool) -> Result<Usage> {
        let now = SystemTime::now();
        let (used, held_since) = if all { (HashSet::new(), None) } else { self.in_use()? };
        if let Some(damage) = self.take_notices().first() {
            return Err(Error::Storage(format!(
                "{damage}. It said what is in use, so nothing else was removed; run the specs that matter, then clean again"
            )));
        }
        let mut removed = Usage::default();
        // Stamps stay: they say which files of a results folder are spinflip's. Queued jobs need their submission.
        for file in Area::ALL
            .into_iter()
            .filter(|&area| ![Area::Stamps, Area::Submissions].contains(&area))
            .flat_map(|area| self.files(area))
        {
            let unused = match file.name {
                Some(name) => !used.contains(&name) && file.modified < held_since.unwrap_or(now),
                None => file.is_abandoned(),
            };
            match unused.then(|| fs::remove_file(&file.path)) {
                Some(Ok(())) => {
                    removed = Usage { files: removed.files + 1, bytes: removed.bytes + file.bytes }
                }
                Some(Err(error)) if error.kind() != std::io::ErrorKind::NotFound => {
                    return Err(Error::Storage(format!(
                        "cannot remove {}: {error}",
                        file.path.display()
                    )));
                }
                _ => {}
            }
        }
        Ok(removed)
    }

    /// The names that existing specs use, and when the oldest unfinished run began.
    fn in_use(&self) -> Result<(HashSet<Hash>, Option<SystemTime>)> {
        // A spec that cannot be looked at, such as another user's, counts as existing.
        let exists = |spec: &Path| self.root.join(spec).try_exists().unwrap_or(true);
        let (mut used, mut holds) = (HashSet::new(), Vec::new());
        // Holds are read first, since a run saves its history before it lets go of its hold.
        for (name, since) in
            self.files(Area::Holds).into_iter().filter_map(|file| Some((file.name?, file.modified)))
        {
            if self.read_sealed::<PathBuf>(Area::Holds, name)?.is_some_and(|spec| exists(&spec)) {
                holds.push(since);
            }
        }
        for name in self.names(Area::Specs) {
            let Some(journal) = self
                .read_sealed::<Journal>(Area::Specs, name)?
                .filter(|journal| exists(&journal.spec))
            else {
                continue;
            };
            used.insert(name);
            for entry in journal.entries().into_values() {
                used.insert(entry.key);
                used.extend(
                    self.read_sealed::<Record>(Area::Records, entry.key)?
                        .into_iter()
                        .flat_map(|record| record.outputs.into_values()),
                );
            }
        }
        Ok((used, holds.into_iter().min()))
    }
}
