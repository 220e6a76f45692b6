//! Tests through the real binary, one file for each behaviour.

mod harness;
mod power_spectrum;
mod power_spectrum_files;
mod power_spectrum_observing;
