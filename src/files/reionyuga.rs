//! Reads the snapshots and halo catalogues that ReionYuga's N-body and friends-of-friends programs write.
//!
//! A file is three little-endian blocks, each between two markers of four bytes that hold no information.

use std::io::{self, Read};

const MARKER: usize = 4;
const HEADER: usize = 320;
/// The bytes of a snapshot without particles.
const EMPTY_SNAPSHOT: u128 = (HEADER + 6 * MARKER) as u128;
/// The bytes of a catalogue without haloes.
const EMPTY_CATALOGUE: u128 = EMPTY_SNAPSHOT + 8;
/// The rows that are read at once.
const ROWS: usize = 4096;
/// How far two values of one quantity may differ: files keep few digits, and constants vary.
const TOLERANCE: f64 = 1e-3;

/// Why a file cannot be used. The caller adds its name.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say what the variants and fields are")]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the file has {0} bytes, too few for the header of a ReionYuga file")]
    NoHeader(u64),
    #[error(
        "the header gives {value} as the {name}: this is not a ReionYuga file, or it is damaged"
    )]
    Header { name: &'static str, value: f64 },
    #[error("the mesh is {0:?}, but only cubes can be used")]
    NotCube([i64; 3]),
    #[error("the file holds {here} of its run's {all} particles, but must hold them all")]
    Partial { here: i64, all: i64 },
    #[error(
        "the file has {length} bytes, but a {kind} of {count} takes {expected}: \
         it is truncated, or not a ReionYuga {kind}"
    )]
    Length { kind: &'static str, count: u64, length: u64, expected: u128 },
    #[error("there is not enough memory for the file's {0} rows")]
    Memory(u64),
    #[error("{name} {row} (counted from 0) has {fault}")]
    Row { name: &'static str, row: usize, fault: &'static str },
    #[error("the {name} is {found:.5e} in this file, but {expected:.5e} in {other}")]
    Mismatch { name: &'static str, found: f64, expected: f64, other: &'static str },
    #[error("the haloes were found in another run: the random seeds of the two files differ")]
    OtherRun,
}

/// What a snapshot and its catalogue both say about their run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Header {
    /// How many particles the run has.
    pub particles: u64,
    /// The mass of each, in M☉.
    pub particle_mass: f64,
    /// The redshift of the snapshot.
    pub redshift: f64,
    /// The side of the box, in comoving Mpc.
    pub side: f64,
    /// The state of the random generator, which tells runs apart.
    seed: i64,
    /// What turns the file's masses into particles, lengths into shares of the side, and speeds into km/s.
    scales: [f64; 3],
}

/// The particles of a run at one time.
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    /// The run.
    pub header: Header,
    /// Shares of the side, from 0 to 1.
    pub positions: Vec<[f32; 3]>,
    /// Peculiar velocities along the last axis, in km/s.
    pub velocities: Vec<f32>,
}

/// The haloes of a snapshot.
#[derive(Clone, Debug, PartialEq)]
pub struct Catalogue {
    /// The run.
    pub header: Header,
    /// How many particles each halo holds.
    pub sizes: Vec<u32>,
    /// Shares of the side, from 0 to 1.
    pub positions: Vec<[f32; 3]>,
}

impl Header {
    /// Reads the start of a snapshot, and checks that `length` bytes hold all of it.
    pub fn of_snapshot(file: &mut impl Read, length: u64) -> Result<Self, Error> {
        let header = Self::read(file, length)?;
        let count = header.particles;
        check_length("snapshot", count, length, EMPTY_SNAPSHOT + 24 * u128::from(count))?;
        Ok(header)
    }

    /// The same for a catalogue, with the number of its haloes.
    pub fn of_catalogue(file: &mut impl Read, length: u64) -> Result<(Self, u64), Error> {
        let header = Self::read(file, length)?;
        let count = u64::from_le_bytes(read_block(file)?);
        check_length("halo catalogue", count, length, EMPTY_CATALOGUE + 28 * u128::from(count))?;
        Ok((header, count))
    }

    fn read(file: &mut impl Read, length: u64) -> Result<Self, Error> {
        if u128::from(length) < EMPTY_CATALOGUE {
            return Err(Error::NoHeader(length));
        }
        let bytes: [u8; HEADER] = read_block(file)?;
        let word = |at: usize| std::array::from_fn::<u8, 8, _>(|i| bytes[at + i]);
        let (integer, real) =
            (|at| i64::from_le_bytes(word(at)), |at| f64::from_le_bytes(word(at)));
        let positive = |name, value: f64| {
            if (1e-12..1e15).contains(&value) {
                Ok(value)
            } else {
                Err(Error::Header { name, value })
            }
        };
        let (here, all, mesh) = (integer(8), integer(128), [224, 232, 240].map(integer));
        positive("number of particles", here as f64)?;
        let mass = positive("particle mass", real(56))?;
        let a = positive("scale factor", real(96))?;
        let side = positive("box size", real(176))?;
        let h = positive("Hubble constant", real(200))?;
        let nodes = positive("mesh size", mesh[0] as f64)?;
        if mesh != [mesh[0]; 3] {
            return Err(Error::NotCube(mesh));
        }
        if here != all {
            return Err(Error::Partial { here, all });
        }
        let side_mpc = side / (1000.0 * h);
        let in_mesh_units = bytes[252..256] == 1i32.to_le_bytes();
        let (period, speed) =
            if in_mesh_units { (nodes, 100.0 * h * side_mpc / (nodes * a)) } else { (side, 1.0) };
        Ok(Self {
            particles: here as u64,
            particle_mass: 1e10 * mass / h,
            redshift: a.recip() - 1.0,
            side: side_mpc,
            seed: integer(264),
            scales: [mass.recip(), period.recip(), speed],
        })
    }

    /// Refuses a file that is not of the box that a spec describes.
    pub fn check_box(&self, side: f64, redshift: f64, particle_mass: f64) -> Result<(), Error> {
        self.compare([side, redshift, particle_mass], "the spec")
    }

    /// Refuses a catalogue that was not made from this snapshot.
    pub fn check_made_from(&self, snapshot: &Self) -> Result<(), Error> {
        self.compare([snapshot.side, snapshot.redshift, snapshot.particle_mass], "the snapshot")?;
        let same = (self.seed, self.particles) == (snapshot.seed, snapshot.particles);
        if same { Ok(()) } else { Err(Error::OtherRun) }
    }

    fn compare(&self, expected: [f64; 3], other: &'static str) -> Result<(), Error> {
        let names = ["box size in Mpc", "redshift", "particle mass in Msun"];
        let found = [self.side, self.redshift, self.particle_mass];
        for ((name, found), expected) in names.into_iter().zip(found).zip(expected) {
            if (found - expected).abs() > TOLERANCE * expected.max(1.0) {
                return Err(Error::Mismatch { name, found, expected, other });
            }
        }
        Ok(())
    }

    fn position(&self, coordinates: [f32; 3]) -> Result<[f32; 3], &'static str> {
        let shares = coordinates.map(|coordinate| f64::from(coordinate) * self.scales[1]);
        // Rounding can leave a particle just outside.
        if !shares.iter().all(|share| (-TOLERANCE..1.0 + TOLERANCE).contains(share)) {
            return Err("a position outside the box");
        }
        Ok(shares.map(|share| (share + f64::from(share < 0.0) - f64::from(share > 1.0)) as f32))
    }
}

/// Reads a snapshot (`output.nbody_*`) of `length` bytes.
pub fn read_snapshot(mut file: impl Read, length: u64) -> Result<Snapshot, Error> {
    let header = Header::of_snapshot(&mut file, length)?;
    let count = header.particles;
    let positions = read_rows(&mut file, "particle", count, |row| header.position(row))?;
    let velocities = read_rows(&mut file, "particle", count, |[_, _, along_sight]| {
        let velocity = (f64::from(along_sight) * header.scales[2]) as f32;
        if velocity.abs() < 3e5 { Ok(velocity) } else { Err("a speed beyond that of light") }
    })?;
    Ok(Snapshot { header, positions, velocities })
}

/// Reads a halo catalogue (`halo_catalogue_*`) of `length` bytes.
pub fn read_catalogue(mut file: impl Read, length: u64) -> Result<Catalogue, Error> {
    let (header, count) = Header::of_catalogue(&mut file, length)?;
    let haloes = read_rows(&mut file, "halo", count, |[mass, x, y, z, _, _, _]| {
        let size = (f64::from(mass) * header.scales[0]).round();
        if size < 1.0 || size > header.particles.min(u32::MAX.into()) as f64 {
            return Err("a mass below one particle's or above the box's");
        }
        Ok((size as u32, header.position([x, y, z])?))
    })?;
    let (sizes, positions) = haloes.into_iter().unzip();
    Ok(Catalogue { header, sizes, positions })
}

fn check_length(kind: &'static str, count: u64, length: u64, expected: u128) -> Result<(), Error> {
    if expected == length.into() {
        Ok(())
    } else {
        Err(Error::Length { kind, count, length, expected })
    }
}

fn read_block<const N: usize>(file: &mut impl Read) -> io::Result<[u8; N]> {
    let mut payload = [0; N];
    for part in [&mut [0; MARKER][..], &mut payload, &mut [0; MARKER]] {
        file.read_exact(part)?;
    }
    Ok(payload)
}

/// Reads a block of rows of finite numbers, whose count was checked against the file's length.
fn read_rows<const N: usize, T>(
    file: &mut impl Read,
    name: &'static str,
    count: u64,
    convert: impl Fn([f32; N]) -> Result<T, &'static str>,
) -> Result<Vec<T>, Error> {
    let mut rows = Vec::new();
    let wanted = usize::try_from(count).map_err(|_| Error::Memory(count))?;
    rows.try_reserve_exact(wanted).map_err(|_| Error::Memory(count))?;
    let mut buffer = vec![[[0; 4]; N]; ROWS.min(wanted)];
    file.read_exact(&mut [0; MARKER])?;
    while rows.len() < wanted {
        let chunk = &mut buffer[..ROWS.min(wanted - rows.len())];
        file.read_exact(chunk.as_flattened_mut().as_flattened_mut())?;
        for values in chunk.iter().map(|row| row.map(f32::from_le_bytes)) {
            let finite = values.iter().all(|value| value.is_finite());
            let converted =
                if finite { convert(values) } else { Err("a value that is not finite") };
            rows.push(converted.map_err(|fault| Error::Row { name, row: rows.len(), fault })?);
        }
    }
    file.read_exact(&mut [0; MARKER])?;
    Ok(rows)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numerics::random::{Stream, below};

    /// Two particles of 1e8 M☉ at z = 9, in a box of 8 Mpc with h = 0.5 and a mesh of 16.
    fn file(mesh_units: bool, blocks: [&[u8]; 2]) -> Vec<u8> {
        let mut header = [0; HEADER];
        for (at, value) in [(8, 2i64), (128, 2), (224, 16), (232, 16), (240, 16), (264, 77)] {
            header[at..at + 8].copy_from_slice(&value.to_le_bytes());
        }
        for (at, value) in [(56, 0.005f64), (96, 0.1), (176, 4000.0), (200, 0.5)] {
            header[at..at + 8].copy_from_slice(&value.to_le_bytes());
        }
        header[252] = mesh_units.into();
        [&header, blocks[0], blocks[1]].map(|block| [b"junk", block, b"junk"].concat()).concat()
    }

    fn bytes(values: &[f32]) -> Vec<u8> {
        values.iter().flat_map(|value| value.to_le_bytes()).collect()
    }

    fn snapshot(mesh_units: bool) -> Vec<u8> {
        let (length, speed) = if mesh_units { (16.0, 1.0 / 250.0) } else { (4000.0, 1.0) };
        let positions = [0.0, 0.25, 0.5, 0.75, 1.0, 0.125].map(|share| share * length);
        let velocities = [1.0, 2.0, 125.0, 4.0, 5.0, -500.0].map(|velocity| velocity * speed);
        file(mesh_units, [&bytes(&positions), &bytes(&velocities)])
    }

    fn catalogue() -> Vec<u8> {
        file(false, [&1u64.to_le_bytes(), &bytes(&[0.01, 1000.0, 2000.0, 3000.0, 0.0, 0.0, 0.0])])
    }

    fn refusal<'a, T>(read: fn(&'a [u8], u64) -> Result<T, Error>, file: &'a [u8]) -> String {
        read(file, file.len() as u64).err().expect("a refusal").to_string()
    }

    #[test]
    fn both_systems_of_units_give_the_same_particles() {
        for file in [snapshot(false), snapshot(true)] {
            let read = read_snapshot(&file[..], file.len() as u64).unwrap();
            assert_eq!(read.positions, [[0.0, 0.25, 0.5], [0.75, 1.0, 0.125]]);
            assert_eq!(read.velocities, [125.0, -500.0]);
            read.header.check_box(8.0, 9.0, 1e8).unwrap();
            let error = read.header.check_box(8.0, 9.1, 1e8).unwrap_err().to_string();
            assert_eq!(error, "the redshift is 9.00000e0 in this file, but 9.10000e0 in the spec");
        }
    }

    #[test]
    fn a_catalogue_must_come_from_its_snapshot() {
        let (mut file, snapshot) =
            (catalogue(), Header::read(&mut &snapshot(true)[..], 392).unwrap());
        let read = read_catalogue(&file[..], file.len() as u64).unwrap();
        assert_eq!((read.sizes, read.positions), (vec![2], vec![[0.25, 0.5, 0.75]]));
        read.header.check_made_from(&snapshot).unwrap();
        file[MARKER + 264] += 1;
        let other = Header::read(&mut &file[..], file.len() as u64).unwrap();
        assert!(matches!(other.check_made_from(&snapshot), Err(Error::OtherRun)));
    }

    #[test]
    fn faults_are_named() {
        let mut file = snapshot(false);
        assert!(refusal(read_snapshot, &file[..100]).contains("too few for the header"));
        assert!(
            refusal(read_snapshot, &file[..391])
                .contains("391 bytes, but a snapshot of 2 takes 392")
        );
        assert!(refusal(read_snapshot, &catalogue()).contains("not a ReionYuga snapshot"));
        assert!(refusal(read_catalogue, &file).contains("not a ReionYuga halo catalogue"));
        assert!(refusal(read_snapshot, &[0; 400]).contains("0 as the number of particles"));
        file[344..348].copy_from_slice(&f32::NAN.to_le_bytes());
        assert!(
            refusal(read_snapshot, &file).starts_with("particle 1 (counted from 0) has a value")
        );
    }

    #[test]
    fn damaged_files_are_refused_or_read_to_sane_values() {
        let (mut generator, mut refused) = (Stream::new(1, 0, "test").row(0), 0);
        let inside = |positions: &[[f32; 3]]| {
            positions.as_flattened().iter().all(|x| (0.0..=1.0).contains(x))
        };
        for round in 0..20_000 {
            let mut file = if round % 2 == 0 { snapshot(round % 4 == 0) } else { catalogue() };
            for _ in 0..=below(&mut generator, 6) {
                let at = below(&mut generator, file.len());
                file[at] =
                    [0, 0x7f, 0xff, below(&mut generator, 256) as u8][below(&mut generator, 4)];
            }
            let length = file.len() as u64;
            file.truncate(below(&mut generator, 10 * file.len()));
            let sane = if round % 2 == 0 {
                read_snapshot(&file[..], length).map(|read| {
                    inside(&read.positions) && read.velocities.iter().all(|speed| speed.is_finite())
                })
            } else {
                read_catalogue(&file[..], length)
                    .map(|read| inside(&read.positions) && read.sizes[0] > 0)
            };
            refused += usize::from(sane.is_err());
            assert!(sane.map_or(true, |sane| sane && file.len() as u64 == length), "round {round}");
        }
        assert!((2_000..18_000).contains(&refused), "{refused}");
    }
}
