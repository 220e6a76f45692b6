//! Runs a graph on a Slurm cluster: job arrays over a shared cache, and a final job that writes the results.
//!
//! The cache says what is done. Slurm is asked only what is in its queue now, and by job name, so
//! neither accounting nor the records of finished jobs are needed.

mod bundle;
pub mod client;
mod resources;
mod script;
mod submission;

pub use bundle::{Bundle, bundle};
pub use client::Queued;
pub use resources::Resources;
pub use script::{Job, jobs};
pub use submission::{Frozen, Program, Submission};
