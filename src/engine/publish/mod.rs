//! Writes a results folder as a whole or not at all, and never touches a file that spinflip did not write.

mod inventory;
mod swap;

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ndarray::Array2;
use rayon::prelude::*;

pub(super) use inventory::Stamp;
use inventory::Stamps;
pub use inventory::{MANIFEST, Manifest};
use swap::Staging;

use super::cache::{Area, Cache, resolve};
use super::{Error, Hash, Port, Result, Rows, Run};

/// What a file is made of.
pub enum Content {
    /// A stored output.
    Output(Port),
    /// A header, and then the numbers of an array.
    Array(Vec<u8>, Port),
}

/// Checks that a folder is new, empty or spinflip's own, and holds none of `outside`. Gives its manifest.
fn check_usable(
    folder: &Path,
    outside: &[&Path],
    is_known: impl Fn() -> bool,
) -> std::result::Result<Option<Manifest>, String> {
    let refuse = |cause: &str| {
        Err(format!("cannot write results to {}: {cause}; choose another --out", folder.display()))
    };
    let folder = &resolve(folder);
    let foreign = || {
        !folder.join(MANIFEST).exists()
            && fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some())
            && !is_known()
    };
    if outside.iter().any(|inner| resolve(inner).starts_with(folder)) {
        refuse("the folder is replaced as a whole, and it holds the working folder or the cache")
    } else if folder.exists() && !folder.is_dir() {
        refuse("it is a file")
    } else if swap::steadily(folder, foreign) {
        refuse("it holds files that spinflip did not write")
    } else {
        Manifest::read(folder)
    }
}

/// A folder where the file `path` belongs, or anything else where one of its folders does.
fn obstacle(folder: &Path, path: &str) -> Option<PathBuf> {
    let steps = Path::new(path).ancestors().filter(|step| !step.as_os_str().is_empty());
    let blocks = |(index, step): &(usize, PathBuf)| {
        step.symlink_metadata().is_ok_and(|found| found.is_dir() == (*index == 0))
    };
    steps.map(|step| folder.join(step)).enumerate().find(blocks).map(|(_, step)| step)
}

fn in_the_way(path: &Path) -> String {
    format!(
        "{} is in the way, and spinflip did not write it; move it or choose another --out",
        path.display()
    )
}

fn unwritable(folder: &Path, error: &io::Error) -> String {
    format!("cannot write results to {}: {error}. Earlier results are unchanged", folder.display())
}

/// Makes a folder hold files that come from no stage. What spinflip wrote there before is replaced if `may_replace` it.
pub fn write_folder(
    folder: &Path,
    files: &[(String, Vec<u8>)],
    may_replace: impl Fn(&Manifest) -> bool,
) -> std::result::Result<(), String> {
    let manifest = check_usable(folder, &[Path::new(".")], || false)?;
    if manifest.as_ref().is_some_and(|manifest| !may_replace(manifest)) {
        return Err(format!(
            "{} holds the output of another command; choose another --out",
            folder.display()
        ));
    }
    let (owned, destination) =
        (manifest.map(|manifest| manifest.files).unwrap_or_default(), resolve(folder));
    if let Some((path, _)) = files
        .iter()
        .find(|(path, _)| !owned.contains_key(path) && folder.join(path).symlink_metadata().is_ok())
    {
        return Err(in_the_way(&folder.join(path)));
    }
    if let Some(obstacle) = files.iter().find_map(|(path, _)| obstacle(folder, path)) {
        return Err(in_the_way(&obstacle));
    }
    swap::clear_abandoned(&destination);
    let write = || {
        let staging = Staging::begin(
            &destination,
            &Manifest::new(
                files.iter().map(|(path, bytes)| (path.clone(), Hash::of(bytes))).collect(),
            ),
        )?;
        files.iter().try_for_each(|(path, bytes)| staging.create(path)?.write_all(bytes))?;
        staging.commit(&owned)
    };
    write().map_err(|error| unwritable(folder, &error))
}

/// A folder that spinflip may write results to.
pub struct Destination<'a> {
    /// As the user named it.
    shown: &'a Path,
    folder: PathBuf,
    cache: &'a Cache,
    stamps_name: Hash,
}

impl<'a> Destination<'a> {
    /// Checks, before any work, that `folder` is new, empty or spinflip's own.
    pub fn claim(folder: &'a Path, cache: &'a Cache) -> std::result::Result<Self, String> {
        let stamps_name = Hash::of(cache.relative(folder).as_os_str().as_encoded_bytes());
        let destination = Self { shown: folder, folder: resolve(folder), cache, stamps_name };
        let is_known =
            || destination.stamps().is_some_and(|stamps| !stamps.survivors(folder).is_empty());
        check_usable(folder, &[Path::new("."), cache.root()], is_known).map(|_| destination)
    }

    fn stamps(&self) -> Option<Stamps> {
        self.cache.read_sealed(Area::Stamps, self.stamps_name).ok().flatten()
    }

    /// The spec whose results the folder holds, as seen from the cache, if the cache knows.
    pub fn owner(&self) -> Option<PathBuf> {
        self.stamps().filter(|_| self.folder.join(MANIFEST).exists()).map(|stamps| stamps.spec)
    }

    /// Makes the folder hold `files`, by their path within it. Returns whether anything had to be written.
    pub fn publish(&self, run: &Run, files: &BTreeMap<String, Content>) -> Result<bool> {
        let hash = |content: &Content| {
            let (Content::Output(port) | Content::Array(_, port)) = content;
            run.record(port.stage).map(|record| record.outputs[&port.name]).ok_or(Error::NoInputs)
        };
        let wanted = Manifest::new(
            files
                .iter()
                .map(|(path, content)| Ok((path.clone(), hash(content)?)))
                .collect::<Result<_>>()?,
        );
        swap::clear_abandoned(&self.folder);
        let (stamps, manifest) =
            (self.stamps(), Manifest::read(&self.folder).map_err(Error::Storage)?);
        let owned = match (&manifest, &stamps) {
            (Some(manifest), _) => manifest.files.clone(),
            (None, Some(stamps)) => stamps.survivors(&self.folder),
            (None, None) => BTreeMap::new(),
        };

        let written = fs::metadata(self.cache.path(Area::Stamps, self.stamps_name))
            .and_then(|file| file.modified())
            .ok();
        let inspect = |(path, hash): (&String, &Hash)| {
            let known = stamps.as_ref().and_then(|stamps| stamps.files.get(path)).zip(written);
            Some((path.clone(), Stamp::if_intact(&self.folder.join(path), *hash, known)?))
        };
        let mut intact: BTreeMap<_, _> = wanted.files.par_iter().filter_map(inspect).collect();
        let changed = intact.len() < wanted.files.len() || manifest.as_ref() != Some(&wanted);
        if changed {
            if manifest.is_none() && !owned.is_empty() && self.folder.exists() {
                self.cache.notice(format!(
                    "{} is damaged or missing; writing it again",
                    self.shown.join(MANIFEST).display()
                ));
            }
            if stamps.is_none() && manifest.is_some_and(|manifest| manifest != wanted) {
                self.cache.notice(format!(
                    "replacing other results in {}, and this cache does not know which spec wrote them",
                    self.shown.display()
                ));
            }
            for (path, hash) in wanted.files.iter().filter(|(path, _)| !intact.contains_key(*path))
            {
                self.may_replace(path, *hash, &owned, matches!(files[path], Content::Array(..)))?;
            }
            intact = self.replace(run, files, &wanted, &intact, &owned)?;
        }
        let current = Stamps { spec: run.history.spec().to_owned(), files: intact };
        if stamps.as_ref() != Some(&current) {
            // Stamps only save time, so results can still be had from a cache that is read-only.
            let _ = self.cache.write_sealed(Area::Stamps, self.stamps_name, &current);
        }
        Ok(changed)
    }

    /// Refuses to overwrite a user's file, and names one of spinflip's that was damaged.
    fn may_replace(
        &self,
        path: &str,
        wanted: Hash,
        owned: &BTreeMap<String, Hash>,
        is_array: bool,
    ) -> Result<()> {
        let (shown, is_present) =
            (self.shown.join(path), || self.folder.join(path).symlink_metadata().is_ok());
        // The manifest is read again, since another process may have just published.
        let is_foreign = || is_present() && !swap::listed_files(&self.folder).contains_key(path);
        if let Some(obstacle) = obstacle(self.shown, path) {
            return Err(Error::Storage(in_the_way(&obstacle)));
        }
        match owned.get(path) {
            Some(&hash) if hash == wanted && self.folder.exists() && !is_array => {
                self.cache.notice(format!(
                    "{} is {}; writing it again",
                    shown.display(),
                    if is_present() { "damaged" } else { "missing" }
                ));
            }
            None if swap::steadily(&self.folder, is_foreign) => {
                return Err(Error::Storage(in_the_way(&shown)));
            }
            _ => {}
        }
        Ok(())
    }

    fn replace(
        &self,
        run: &Run,
        files: &BTreeMap<String, Content>,
        wanted: &Manifest,
        intact: &BTreeMap<String, Stamp>,
        owned: &BTreeMap<String, Hash>,
    ) -> Result<BTreeMap<String, Stamp>> {
        let unwritable = |error: io::Error| Error::Storage(unwritable(self.shown, &error));
        let staging = Staging::begin(&self.folder, wanted).map_err(unwritable)?;
        let mut arrays = Vec::new();
        for (path, content) in files {
            run.proceed()?;
            if !intact.get(path).is_some_and(|stamp| staging.keep(path, stamp)) {
                let mut file = staging.create(path).map_err(unwritable)?;
                match content {
                    Content::Output(port) => file.write_all(&run.bytes(port)?),
                    Content::Array(header, _) => file.write_all(header),
                }
                .map_err(unwritable)?;
                if let Content::Array(_, port) = content {
                    arrays.push((file, run.rows(port)?));
                }
            }
        }
        write_arrays(arrays, run.limits.jobs, unwritable)?;
        let stamp = |(path, hash): (&String, &Hash)| {
            Ok((path.clone(), Stamp::of(&staging.path(path), *hash).map_err(unwritable)?))
        };
        let stamps = wanted.files.iter().map(stamp).collect::<Result<Vec<_>>>()?;
        staging.commit(owned).map_err(unwritable)?;
        Ok(stamps
            .into_iter()
            .map(|(path, stamp)| (path.clone(), stamp.at(&self.folder.join(path)).unwrap_or(stamp)))
            .collect())
    }
}

/// Appends arrays of one length to their files, side by side, since a block of one may feed the same block of another.
fn write_arrays(
    arrays: Vec<(fs::File, Rows)>,
    jobs: usize,
    unwritable: impl Fn(io::Error) -> Error,
) -> Result<()> {
    let indices = Vec::from_iter(0..arrays.first().map_or(0, |(_, rows)| rows.blocks()));
    let make = |&index: &usize| arrays.iter().map(|(_, rows)| rows.block(index)).collect();
    let flush = |blocks: &Vec<Arc<Array2<f64>>>| {
        arrays.iter().map(|(file, _)| file).zip(blocks).try_for_each(|(mut file, block)| {
            let block = block.as_standard_layout();
            file.write_all(bytemuck::cast_slice(block.as_slice().expect("the layout is standard")))
        })
    };
    let mut made = Vec::new();
    // Each batch of blocks is made while the one before it is written.
    for batch in indices.chunks(2 * jobs).chain([&[][..]]) {
        let (flushed, next) = rayon::join(
            || made.iter().try_for_each(flush),
            || batch.par_iter().map(make).collect::<Vec<Result<_>>>(),
        );
        flushed.map_err(&unwritable)?;
        made = next.into_iter().collect::<Result<_>>()?;
    }
    Ok(())
}
