//! Tests through the real binary, one file for each behaviour.

mod command;
mod edges;
mod errors;
mod harness;
mod learning;
mod output;
mod physics;
mod power_spectrum;
mod power_spectrum_files;
mod power_spectrum_observing;
mod predict;
mod predict_check;
mod predict_files;
mod python;
mod reproducibility;
mod schema;
mod sweeps;
