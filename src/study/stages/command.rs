//! Runs a user's simulator on blocks of rows. Each call is a stage, keyed on the content of its own rows.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use ndarray::Array2;
use rand::Rng;
use serde::Serialize;

use super::array_profile;
use super::export::{axis_table, number_table};
use crate::engine::{
    Context, Error, Hash, Outputs, Port, Profile, Result, Task, Work, block_range,
};
use crate::files::npy::RowReader;
use crate::spec::sections::ValueUnit;
use crate::study::files::{AXIS_FILE, PARAMETERS_FILE};
use crate::study::observing::KeyedAxis;
use crate::study::values::{Column, Named, Seed};

pub const SPECTRA: &str = "spectra";
/// The environment variable that holds a call's seed.
const SEED_VARIABLE: &str = "SPINFLIP_SEED";
/// How much of the end of a simulator's stderr a failure shows.
const SHOWN_BYTES: u64 = 2000;

/// Cuts a design into the `parameters.csv` of each call, named by its number.
#[derive(Serialize)]
pub struct Batches {
    pub rows: usize,
    pub block: usize,
    pub parameters: Named<Column>,
}

impl Task for Batches {
    fn profile(&self) -> Profile {
        let bytes = 24 * (self.rows * self.parameters.0.len()) as u64;
        Profile { memory: (16 << 20) + 2 * bytes, disk: bytes, ..Profile::light("batch", 1) }
    }

    fn start<'a>(&'a self, context: Context<'a>) -> Result<Work<'a>> {
        let values = self.parameters.read(context, self.rows)?;
        let batches = values.axis_chunks_iter(ndarray::Axis(0), self.block).enumerate();
        batches
            .fold(Outputs::default(), |outputs, (number, rows)| {
                outputs.bytes(number.to_string(), number_table(self.parameters.names(), rows))
            })
            .done()
    }
}

/// One call of the simulator.
#[derive(Serialize)]
pub struct Call {
    pub run: Vec<String>,
    pub depends: Vec<Hash>,
    pub unit: ValueUnit,
    pub axis: KeyedAxis,
    pub parameters: Port,
    /// The first row, and the one after the last.
    pub rows: [usize; 2],
    #[serde(flatten)]
    pub seed: Seed,
    pub purpose: &'static str,
    /// Where and for how long it runs does not change what it gives.
    #[serde(skip)]
    pub folder: PathBuf,
    #[serde(skip)]
    pub timeout: Option<f64>,
}

/// Ends a simulator and all that it started, however its stage ends.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        if matches!(self.0.try_wait(), Ok(None)) {
            let _ = rustix::process::kill_process_group(
                rustix::process::Pid::from_child(&self.0),
                rustix::process::Signal::KILL,
            );
            let _ = self.0.wait();
        }
    }
}

impl Call {
    /// Runs the simulator in the spec's folder on the files in `scratch`. The inner error is the simulator's fault.
    fn simulate(
        &self,
        context: Context,
        scratch: &Path,
        log: File,
    ) -> Result<std::result::Result<Vec<f64>, String>> {
        let folder =
            std::path::absolute(self.folder.join(".")).unwrap_or_else(|_| self.folder.clone());
        let program = if self.run[0].contains('/') {
            folder.join(&self.run[0])
        } else {
            self.run[0].clone().into()
        };
        // Small enough for every library that takes a seed, some of which read it as a signed 32-bit number.
        let seed =
            self.seed.stream(self.purpose).named("command").row(self.rows[0] as u64).next_u32()
                >> 1;
        let out = scratch.join("out.npy");
        let mut command = Command::new(program);
        command
            .args(&self.run[1..])
            .args([&scratch.join(PARAMETERS_FILE), &scratch.join(AXIS_FILE), &out])
            .current_dir(folder);
        command
            .env(SEED_VARIABLE, seed.to_string())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log)
            .process_group(0);
        let mut group = match command.spawn() {
            Ok(child) => Group(child),
            Err(error) => {
                return Ok(Err(format!("could not be started: {error}; change `signal.run`")));
            }
        };
        let began = Instant::now();
        loop {
            match group.0.try_wait() {
                Ok(Some(status)) if status.success() => return Ok(self.read(&out)),
                Ok(Some(status)) => {
                    return context.proceed().map(|()| Err(format!("failed ({status})")));
                }
                Ok(None)
                    if self.timeout.is_some_and(|limit| began.elapsed().as_secs_f64() > limit) =>
                {
                    return Ok(Err(format!(
                        "timed out after {} s; raise `signal.timeout` or lower `signal.block`",
                        self.timeout.unwrap_or_default()
                    )));
                }
                Ok(None) => context.proceed()?,
                Err(error) => return Ok(Err(format!("could not be watched: {error}"))),
            }
            std::thread::sleep(
                (began.elapsed() / 20).clamp(Duration::from_micros(500), Duration::from_millis(50)),
            );
        }
    }

    fn read(&self, path: &Path) -> std::result::Result<Vec<f64>, String> {
        let (rows, width) = (self.rows[1] - self.rows[0], self.axis.width());
        let unusable =
            |error: crate::files::FileError| format!("wrote no usable out.npy: {}", error.cause);
        let reader = RowReader::open(path).map_err(unusable)?;
        if reader.shape() != [rows, width] && !(rows == 1 && reader.shape() == [width]) {
            return Err(format!(
                "wrote an array of shape {:?}, where [{rows}, {width}] is expected",
                reader.shape()
            ));
        }
        let values = reader.rows(0..rows).map_err(unusable)?;
        match values.indexed_iter().find(|(_, value)| !value.is_finite()) {
            Some(((row, channel), value)) => {
                Err(format!("wrote {value} for row {}, channel {channel}", self.rows[0] + row))
            }
            None => Ok(values.iter().map(|value| value / self.unit.per_base()).collect()),
        }
    }
}

/// The last lines of a log, with nothing in them that a terminal would act on.
fn tail(mut log: File) -> std::io::Result<String> {
    let (length, mut bytes) = (log.metadata()?.len(), Vec::new());
    log.seek(SeekFrom::Start(length.saturating_sub(SHOWN_BYTES)))?;
    log.take(SHOWN_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes)
        .lines()
        .map(|line| format!("\n  | {}", line.replace(char::is_control, " ")))
        .collect())
}

impl Task for Call {
    fn profile(&self) -> Profile {
        let bytes = 8 * ((self.rows[1] - self.rows[0]) * self.axis.width()) as u64;
        Profile {
            memory: (256 << 20) + 3 * bytes,
            disk: bytes,
            seconds: 60.0,
            portable: false,
            ..Profile::light("signal", 1)
        }
    }

    fn start<'a>(&'a self, context: Context<'a>) -> Result<Work<'a>> {
        let unwritable = |error: std::io::Error| {
            Error::Failed(format!(
                "cannot write the simulator's files to the temporary folder: {error}"
            ))
        };
        let (scratch, log) = (
            tempfile::Builder::new().prefix("spinflip-").tempdir().map_err(unwritable)?,
            tempfile::tempfile().map_err(unwritable)?,
        );
        std::fs::write(scratch.path().join(PARAMETERS_FILE), &*context.bytes(&self.parameters)?)
            .map_err(unwritable)?;
        std::fs::write(scratch.path().join(AXIS_FILE), axis_table(&self.axis))
            .map_err(unwritable)?;
        match self.simulate(context, scratch.path(), log.try_clone().map_err(unwritable)?)? {
            Ok(values) => {
                context.check_sources()?;
                Outputs::default().numbers(SPECTRA, &values).done()
            }
            Err(cause) => {
                let said = tail(log)
                    .ok()
                    .filter(|lines| !lines.is_empty())
                    .map(|lines| format!("\n  the end of its stderr:{lines}"))
                    .unwrap_or_default();
                Err(Error::Failed(format!(
                    "on rows {}-{}, `{}` {cause}{said}",
                    self.rows[0],
                    self.rows[1] - 1,
                    self.run.join(" ")
                )))
            }
        }
    }
}

/// Joins the calls' spectra into one array.
#[derive(Serialize)]
pub struct Gather {
    pub calls: Vec<Port>,
    pub block: usize,
    pub rows: usize,
    pub width: usize,
}

impl Task for Gather {
    fn profile(&self) -> Profile {
        array_profile("signal", 1, self.rows, self.width)
    }

    fn start<'a>(&'a self, context: Context<'a>) -> Result<Work<'a>> {
        let make = move |block| {
            let (rows, mut values) = (block_range(block, self.rows), Vec::new());
            for call in rows.start / self.block..rows.end.div_ceil(self.block) {
                let (bytes, first) = (context.bytes(&self.calls[call])?, call * self.block);
                let [from, to] = [rows.start.max(first), rows.end.min(first + self.block)]
                    .map(|row| 8 * (row - first) * self.width);
                values.extend(bytemuck::pod_collect_to_vec::<u8, f64>(&bytes[from..to]));
            }
            Ok(Array2::from_shape_vec((rows.len(), self.width), values)
                .expect("every call was checked"))
        };
        Ok(Work::Blocks { rows: self.rows, make: Box::new(make) })
    }
}
