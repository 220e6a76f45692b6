//! What a running stage may ask of the engine.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use ndarray::Array2;
use serde::de::DeserializeOwned;

use super::cache::{Area, Record};
use super::task::BlockMaker;
use super::{Error, Hash, Port, Result, Run, StageId, Work};

/// A stage's view of its run.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub(super) run: &'a Run<'a>,
    pub(super) id: StageId,
    pub(super) key: Hash,
}

impl<'a> Context<'a> {
    /// Whether an optional input was made.
    pub fn has(&self, input: &Port) -> bool {
        self.run.record(input.stage).is_some()
    }

    /// An input's bytes.
    pub fn bytes(&self, input: &Port) -> Result<Arc<Vec<u8>>> {
        self.run.bytes(input)
    }

    /// An input that was written as JSON.
    pub fn json<T: DeserializeOwned>(&self, input: &Port) -> Result<T> {
        serde_json::from_slice(&self.bytes(input)?).map_err(|error| {
            Error::Failed(format!("cannot read its input {}: {error}", input.name))
        })
    }

    /// An input that was written as numbers.
    pub fn numbers<T: bytemuck::Pod>(&self, input: &Port) -> Result<Vec<T>> {
        Ok(bytemuck::pod_collect_to_vec(&self.bytes(input)?))
    }

    /// An input that is an array in blocks.
    pub fn rows(&self, input: &Port) -> Result<Rows<'a>> {
        self.run.rows(input)
    }

    /// Tells the user how far the stage is.
    pub fn progress(&self, done: usize, total: usize, detail: &str) {
        self.run.observer.progress(self.id, done, total, detail);
    }

    /// Fails once the user has asked to stop.
    pub fn proceed(&self) -> Result<()> {
        self.run.proceed()
    }

    /// Fails if a file has changed since it was hashed. A stage that reads one calls this afterwards.
    pub fn check_sources(&self) -> Result<()> {
        match self.run.graph.sources.iter().find(|source| !source.is_unchanged()) {
            Some(source) => Err(Error::Storage(format!(
                "{} changed during the run, and nothing made from it since was kept; run again",
                source.path.display()
            ))),
            None => Ok(()),
        }
    }

    /// The cores that this stage may use now: its own and its share of the idle ones.
    pub fn threads(&self) -> usize {
        (self.run.limits.jobs / self.run.busy.load(Ordering::Relaxed).max(1)).max(1)
    }

    /// The state that an unfinished run of this stage saved.
    pub fn checkpoint(&self) -> Result<Option<Vec<u8>>> {
        self.run.cache.read(Area::Checkpoints, self.key)
    }

    /// Saves state from which a later run can go on.
    pub fn save_checkpoint(&self, state: &[u8]) -> Result<()> {
        self.run.cache.seal(Area::Checkpoints, self.key, state)
    }
}

/// An array whose blocks are recomputed on demand and checked against their recorded hashes.
pub struct Rows<'a> {
    maker: Context<'a>,
    record: Arc<Record>,
    make: BlockMaker<'a>,
    rows: usize,
}

impl<'a> Rows<'a> {
    pub(super) fn open(maker: Context<'a>, record: Arc<Record>) -> Result<Self> {
        match maker.run.graph[maker.id].task.start(maker)? {
            Work::Blocks { rows, make } => Ok(Self { maker, record, make, rows }),
            Work::Done(_) => unreachable!("only arrays are read as rows"),
        }
    }

    /// The number of rows.
    pub fn count(&self) -> usize {
        self.rows
    }

    /// The number of blocks.
    pub fn blocks(&self) -> usize {
        self.record.blocks.len()
    }

    /// One block.
    pub fn block(&self, index: usize) -> Result<Arc<Array2<f64>>> {
        let (run, expected) = (self.maker.run, self.record.blocks[index]);
        run.proceed()?;
        if let Some(block) = run.blocks.get(expected) {
            return Ok(block);
        }
        if run.graph.streams_arrays {
            // No stage has tried this block, so its failure must say whose it is.
            let block = (self.make)(index).map_err(|error| match error {
                Error::Failed(cause) => Error::Storage(format!(
                    "`{}` failed, and nothing was written: {cause}",
                    run.graph[self.maker.id].label
                )),
                other => other,
            })?;
            let size = size_of::<f64>() * block.len();
            return Ok(run.blocks.insert(expected, block, size));
        }
        let (hash, block) = run.remember_block((self.make)(index)?);
        if hash != expected {
            run.cache.remove(Area::Records, self.maker.key);
            return Err(run.stale(self.maker.id));
        }
        Ok(block)
    }
}
