//! Builds a folder beside its destination and swaps it in.

use std::collections::{BTreeMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};
use std::{fs, io};

use super::inventory::{MANIFEST, Manifest, Stamp};
use crate::engine::cache::in_folder;
use crate::engine::{Hash, machine};

/// Ends the name of the old folder during a swap in two steps.
const ASIDE: &str = "-old";
/// How often a step is repeated because other processes are swapping the same folder.
const ATTEMPTS: usize = 32;

/// Takes a look at a folder that no other process's swap falls into.
pub(super) fn steadily<T>(folder: &Path, look: impl Fn() -> T) -> T {
    let identity =
        || fs::metadata(folder).ok().map(|now| (now.ino(), now.ctime(), now.ctime_nsec()));
    let attempt = |_| {
        let (before, seen) = (identity(), look());
        (identity() == before).then_some(seen)
    };
    (0..ATTEMPTS).find_map(attempt).unwrap_or_else(&look)
}

/// A folder being built. Dropping it clears whatever is then in its place.
pub(super) struct Staging<'a> {
    destination: &'a Path,
    folder: PathBuf,
    /// The files of the folder that was swapped out that are spinflip's, should its manifest be damaged.
    replaced: BTreeMap<String, Hash>,
}

/// How the names of the folders beside `destination` begin.
fn prefix(destination: &Path) -> String {
    format!(".{}.spinflip-", destination.file_name().unwrap_or_default().to_string_lossy())
}

impl<'a> Staging<'a> {
    /// Starts with the manifest, so that whatever a kill leaves behind can be told from a user's files.
    pub fn begin(destination: &'a Path, manifest: &Manifest) -> io::Result<Self> {
        let folder = destination.with_file_name(prefix(destination) + &machine::process_name());
        retire(&folder, destination, &BTreeMap::new());
        let staging = Self { destination, folder, replaced: BTreeMap::new() };
        io::Write::write_all(&mut staging.create(MANIFEST)?, &manifest.to_bytes())?;
        Ok(staging)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn create(&self, name: &str) -> io::Result<fs::File> {
        in_folder(&self.path(name), || fs::File::create_new(self.path(name)))
    }

    /// Links a file of the destination into the new folder, where the file system can.
    fn link(&self, name: &Path) -> io::Result<()> {
        in_folder(&self.folder.join(name), || {
            fs::hard_link(self.destination.join(name), self.folder.join(name))
        })
    }

    /// Keeps a folder as private or as shared as the user made it, where the file system can.
    fn copy_permissions(&self, name: &Path) {
        let _ = fs::metadata(self.destination.join(name))
            .and_then(|old| fs::set_permissions(self.folder.join(name), old.permissions()));
    }

    /// Reuses an unchanged file, unless another process has replaced it since it was stamped.
    pub fn keep(&self, name: &str, stamp: &Stamp) -> bool {
        let kept = self.link(Path::new(name)).is_ok() && stamp.at(&self.path(name)).is_some();
        if !kept {
            let _ = fs::remove_file(self.path(name));
        }
        kept
    }

    /// Puts the new folder in the destination's place. The user's own files move along.
    pub fn commit(mut self, owned: &BTreeMap<String, Hash>) -> io::Result<()> {
        let (current, present) = steadily(self.destination, || {
            (listed_files(self.destination), contents(self.destination))
        });
        let listed = owned.keys().chain(current.keys());
        let own_folders: HashSet<_> = listed.flat_map(|name| Path::new(name).ancestors()).collect();
        for (name, is_folder) in present {
            if !is_folder && !is_listed(&name, &[owned, &current]) {
                // Linked first so that they are never out of sight; where that fails, `retire` moves them.
                let _ = self.link(&name);
            } else if is_folder && !own_folders.contains(&*name) {
                fs::create_dir_all(self.folder.join(&name))?;
                self.copy_permissions(&name);
            }
        }
        self.copy_permissions(Path::new(""));
        self.replaced.clone_from(owned);
        let mut attempts = 0;
        loop {
            attempts += 1;
            match fs::rename(&self.folder, self.destination).or_else(|_| self.exchange()) {
                Err(_) if attempts < ATTEMPTS => std::thread::yield_now(),
                result => return result,
            }
        }
    }

    /// Swaps two folders in one step or, on a file system that cannot, in two.
    fn exchange(&self) -> io::Result<()> {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        if renameat_with(CWD, &self.folder, CWD, self.destination, RenameFlags::EXCHANGE).is_ok() {
            return Ok(());
        }
        let mut aside = self.folder.clone().into_os_string();
        aside.push(ASIDE);
        fs::rename(self.destination, &aside)?;
        let moved = fs::rename(&self.folder, self.destination);
        if moved.is_ok() || fs::rename(&aside, self.destination).is_err() {
            retire(Path::new(&aside), self.destination, &self.replaced);
        }
        moved
    }
}

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        retire(&self.folder, self.destination, &self.replaced);
    }
}

/// Clears the folders that killed processes left beside `destination`.
pub(super) fn clear_abandoned(destination: &Path) {
    let prefix = prefix(destination);
    for entry in destination
        .parent()
        .and_then(|parent| fs::read_dir(parent).ok())
        .into_iter()
        .flatten()
        .flatten()
    {
        let name = entry.file_name().to_string_lossy().into_owned();
        // Unlike the time of modification, this one moves when a folder is renamed.
        let changed =
            |file: fs::Metadata| UNIX_EPOCH + Duration::from_secs(file.ctime().unsigned_abs());
        let is_abandoned = |writer| {
            entry.metadata().is_ok_and(|file| machine::is_abandoned(writer, changed(file)))
        };
        if !name.strip_prefix(&prefix).is_some_and(is_abandoned) {
            continue;
        }
        // A kill between the two steps of a swap leaves no destination, and the old folder goes back.
        if !name.ends_with(ASIDE) || fs::rename(entry.path(), destination).is_err() {
            retire(&entry.path(), destination, &BTreeMap::new());
        }
    }
}

/// Deletes spinflip's files from `folder`, returns all others to `destination`, and removes it if that empties it.
fn retire(folder: &Path, destination: &Path, owned: &BTreeMap<String, Hash>) {
    let listed = listed_files(folder);
    let inode = |path: &Path| path.symlink_metadata().ok().map(|file| file.ino());
    for (name, is_folder) in
        contents(folder).into_iter().filter(|(name, _)| name != Path::new(MANIFEST))
    {
        let (here, there) = (folder.join(&name), destination.join(&name));
        // What cannot be removed or moved stays where it is: nothing is lost, and the results are whole.
        let _ = if is_folder {
            fs::remove_dir(&here)
        } else if is_listed(&name, &[owned, &listed]) || inode(&here) == inode(&there) {
            fs::remove_file(&here)
        } else if inode(&there).is_none() {
            in_folder(&there, || fs::rename(&here, &there))
        } else {
            Ok(())
        };
    }
    let _ = fs::remove_file(folder.join(MANIFEST));
    let _ = fs::remove_dir(folder);
}

/// The files that a folder's manifest lists.
pub(super) fn listed_files(folder: &Path) -> BTreeMap<String, Hash> {
    Manifest::read(folder).ok().flatten().map(|manifest| manifest.files).unwrap_or_default()
}

fn is_listed(name: &Path, lists: &[&BTreeMap<String, Hash>]) -> bool {
    name.to_str()
        .is_some_and(|name| name == MANIFEST || lists.iter().any(|list| list.contains_key(name)))
}

/// Everything below `root` and whether it is a folder, each folder after its contents. Links are not followed.
fn contents(root: &Path) -> Vec<(PathBuf, bool)> {
    let entries =
        walkdir::WalkDir::new(root).min_depth(1).contents_first(true).into_iter().flatten();
    entries
        .filter_map(|entry| {
            Some((entry.path().strip_prefix(root).ok()?.to_owned(), entry.file_type().is_dir()))
        })
        .collect()
}
