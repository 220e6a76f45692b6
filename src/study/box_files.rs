//! A user's own simulation on disk: grids of matter and haloes, or ReionYuga's snapshot and catalogue.
//!
//! They may be large, so a spec is only checked against them, and the stage that needs them loads them.

use std::collections::hash_map::Entry;
use std::fs::File;
use std::path::{Path, PathBuf};

use ndarray::Array3;

use super::files::Files;
use crate::engine::{Hash, Hashed};
use crate::files::FileError;
use crate::files::npy::{self, RowReader};
use crate::files::reionyuga::{self, Header};
use crate::physics::reionisation::Volume;
use crate::physics::reionisation::friends::Haloes;
use crate::physics::reionisation::nbody::{Particles, particle_mass};
use crate::spec::sections::FilePath;

/// A file that enters a key by the hash of its content.
pub type KeyedFile = Hashed<PathBuf>;

/// Checks a grid's shape and values, and gives it with their sum.
pub fn check_grid(
    files: &mut Files,
    path: &FilePath,
    cells: usize,
) -> Result<(KeyedFile, f64), FileError> {
    let (hash, reader) = (files.hash(path)?, RowReader::open(&path.location)?);
    let refuse = |cause: String| Err(FileError::new(&path.location, cause));
    if reader.shape() != [cells; 3] {
        return refuse(format!(
            "has shape {:?}, but `signal.cells` asks for {:?}",
            reader.shape(),
            [cells; 3]
        ));
    }
    if let Entry::Vacant(unsummed) = files.grid_sums.entry(hash) {
        let (plane, mut sum) = (cells * cells, 0.0);
        for start in (0..cells).map(|index| index * plane) {
            let masses = reader.stored(start..start + plane)?;
            if let Some(mass) = masses.iter().find(|mass| !(0.0..=f32::MAX.into()).contains(*mass))
            {
                return refuse(format!(
                    "holds {mass:e}, but masses must be from 0 to {:.1e}; for a density contrast δ, give 1 + δ",
                    f32::MAX
                ));
            }
            sum += masses.iter().sum::<f64>();
        }
        unsummed.insert(sum);
    }
    Ok((Hashed::new(hash, path.location.clone()), files.grid_sums[&hash]))
}

/// Checks that a snapshot is whole and of this volume.
pub fn check_snapshot(
    files: &mut Files,
    path: &FilePath,
    volume: &Volume,
) -> Result<(KeyedFile, Header), FileError> {
    let hash = files.hash(path)?;
    let header = with_file(&path.location, |mut file, length| {
        let header = Header::of_snapshot(&mut file, length)?;
        header.check_box(volume.side, volume.redshift, particle_mass(volume, header.particles))?;
        Ok(header)
    })?;
    Ok((Hashed::new(hash, path.location.clone()), header))
}

/// Checks that a catalogue is whole and was made from this snapshot.
pub fn check_catalogue(
    files: &mut Files,
    path: &FilePath,
    snapshot: &Header,
) -> Result<KeyedFile, FileError> {
    let hash = files.hash(path)?;
    with_file(&path.location, |mut file, length| {
        Header::of_catalogue(&mut file, length)?.0.check_made_from(snapshot)
    })?;
    Ok(Hashed::new(hash, path.location.clone()))
}

/// A grid that passed [`check_grid`].
pub fn load_grid(file: &KeyedFile) -> Result<Array3<f32>, FileError> {
    let grid = npy::read(&**file)?.mapv(|mass| mass as f32);
    check_unchanged(file)?;
    grid.into_dimensionality().map_err(|error| FileError::new(file, error))
}

/// The particles of a file that passed [`check_snapshot`].
pub fn load_snapshot(file: &KeyedFile) -> Result<Particles, FileError> {
    let read = with_file(file, reionyuga::read_snapshot)?;
    check_unchanged(file)?;
    Ok(Particles { positions: read.positions, velocities: read.velocities })
}

/// The haloes of a file that passed [`check_catalogue`].
pub fn load_catalogue(file: &KeyedFile) -> Result<Haloes, FileError> {
    let read = with_file(file, reionyuga::read_catalogue)?;
    check_unchanged(file)?;
    Ok(Haloes { sizes: read.sizes, positions: read.positions })
}

fn with_file<T>(
    path: &Path,
    read: impl FnOnce(File, u64) -> Result<T, reionyuga::Error>,
) -> Result<T, FileError> {
    let open_and_read = || {
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        read(file, length)
    };
    open_and_read().map_err(|error| FileError::new(path, error))
}

/// Keeps the spectra of a file's new content from being cached under the key of its old.
fn check_unchanged(file: &KeyedFile) -> Result<(), FileError> {
    match Hash::of_file(file) {
        Ok(hash) if hash == file.hash() => Ok(()),
        Ok(_) => Err(FileError::new(file, "changed during the run; run again")),
        Err(error) => Err(FileError::new(file, error)),
    }
}
