//! Runs a graph of stages, each at most once per content of its inputs. Knows no astronomy.
//!
//! A stage is a value that implements [`Task`] and `Serialize`. Its serialised fields are its
//! settings and its [`Port`] fields are its inputs, so nothing that it holds can be left out of its key.

pub mod cache;
mod context;
mod graph;
mod hash;
mod history;
pub mod machine;
mod memory;
pub mod plan;
pub mod publish;
mod run;
mod schedule;
pub mod slurm;
mod source;
mod task;

pub use context::{Context, Rows};
pub use graph::{Graph, Port, Stage, StageId};
pub use hash::{Hash, Hashed};
pub use history::{History, changes, flatten};
pub use run::{Limits, Observer, Outcome, Run, Status};
pub use source::Source;
pub use task::{BLOCK_ROWS, Error, Outputs, Profile, ROWS, Result, Task, Work, block_range};
