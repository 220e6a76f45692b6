//! Tests through the real binary, one file for each behaviour.

mod command;
mod damage;
mod disturbance;
mod errors;
mod fuzz;
mod harness;
mod interruption;
mod keys;
mod kills;
mod limits;
mod output;
mod physics;
mod power_spectrum;
mod power_spectrum_files;
mod power_spectrum_observing;
mod presets;
mod properties;
mod reproducibility;
mod results_folder;
mod running;
mod schema;
mod sharing;
mod slurm;
mod storage;
mod submit;
mod sweeps;
