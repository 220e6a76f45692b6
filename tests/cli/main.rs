//! Tests through the real binary, one file for each behaviour.

mod command;
mod errors;
mod harness;
mod manual;
mod output;
mod physics;
mod power_spectrum;
mod power_spectrum_files;
mod power_spectrum_observing;
mod report;
mod reproducibility;
mod reruns;
mod schema;
mod sweeps;
