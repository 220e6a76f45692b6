//! What the engine asks of a stage.

use std::collections::BTreeMap;
use std::ops::Range;

use ndarray::Array2;
use serde::Serialize;

use super::Context;

/// The number of rows in every block of an array but its last.
pub const BLOCK_ROWS: usize = 256;
/// The name of the one output of a stage that makes [`Work::Blocks`].
pub const ROWS: &str = "rows";

/// The rows that one block holds, in an array of `rows` rows.
pub fn block_range(block: usize, rows: usize) -> Range<usize> {
    block * BLOCK_ROWS..rows.min((block + 1) * BLOCK_ROWS)
}

/// Why a stage gave no output.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The stage cannot be done with these settings and inputs. Other stages go on.
    #[error("{0}")]
    Failed(String),
    /// The cache, the results folder or an input file cannot be used, which ends the run.
    #[error("{0}")]
    Storage(String),
    /// An input was rebuilt to other bytes, so the stage needs a new key.
    #[error(
        "an input gives other bytes each time it is rebuilt; raise the cache's budget so that it stays stored"
    )]
    Stale,
    /// There is nothing for the stage to work on.
    #[error("the stages before it failed")]
    NoInputs,
    /// The user asked to stop.
    #[error("interrupted; the same command goes on from here")]
    Interrupted,
}

/// The result of a stage or a part of one.
pub type Result<T> = std::result::Result<T, Error>;

/// What is known of a stage before it runs.
#[derive(Clone, Copy, Debug)]
pub struct Profile {
    /// What sort of stage it is.
    pub kind: &'static str,
    /// The version of its code. Raise it whenever the same settings give other bytes.
    pub version: u32,
    /// The memory that it needs, in bytes.
    pub memory: u64,
    /// The size of what it stores, in bytes.
    pub disk: u64,
    /// A rough cost on one core, by which long stages are started first.
    pub seconds: f64,
    /// Whether its bytes are the same on every CPU.
    pub portable: bool,
    /// How to make it need less memory.
    pub smaller: &'static str,
}

impl Profile {
    /// The profile of a quick, small and portable stage.
    pub fn light(kind: &'static str, version: u32) -> Self {
        Self {
            kind,
            version,
            memory: 16 << 20,
            disk: 4 << 10,
            seconds: 0.0,
            portable: true,
            smaller: "use fewer samples or channels, or a smaller model",
        }
    }
}

/// The work of one stage. It must be a pure function of its serialised fields and its inputs.
pub trait Task: Send + Sync {
    /// What is known before it runs.
    fn profile(&self) -> Profile;

    /// What a user calls one of its settings, where that is not the setting's own path.
    fn spec_key(&self, _setting: &str) -> Option<String> {
        None
    }

    /// Does the work, or prepares to do it block by block.
    fn start<'a>(&'a self, context: Context<'a>) -> Result<Work<'a>>;
}

/// Makes one block of an array.
pub type BlockMaker<'a> = Box<dyn Fn(usize) -> Result<Array2<f64>> + Send + Sync + 'a>;

/// What a task yields.
pub enum Work<'a> {
    /// Outputs that are stored.
    Done(Outputs),
    /// An array that is cheaper to recompute than to write: its blocks are hashed but not stored.
    Blocks {
        /// The number of rows.
        rows: usize,
        /// Makes the block with this index.
        make: BlockMaker<'a>,
    },
}

/// A stage's outputs, by name.
#[derive(Default)]
pub struct Outputs(pub(super) BTreeMap<String, Vec<u8>>);

impl Outputs {
    /// Adds an output.
    pub fn bytes(mut self, name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        self.0.insert(name.into(), bytes.into());
        self
    }

    /// Adds an output that [`Context::json`] reads.
    pub fn json(self, name: impl Into<String>, value: &impl Serialize) -> Self {
        self.bytes(name, serde_json::to_vec(value).expect("outputs are plain data"))
    }

    /// Adds an output that [`Context::numbers`] reads.
    pub fn numbers<T: bytemuck::Pod>(self, name: impl Into<String>, values: &[T]) -> Self {
        self.bytes(name, bytemuck::cast_slice(values))
    }

    /// Ends a task with these outputs.
    pub fn done<'a>(self) -> Result<Work<'a>> {
        Ok(Work::Done(self))
    }
}
