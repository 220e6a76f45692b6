//! Tests through the real binary, one file for each behaviour.

mod command;
mod errors;
mod harness;
mod output;
mod physics;
mod reproducibility;
mod schema;
mod sweeps;
