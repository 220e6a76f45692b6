//! A declarative experiment engine for 21-cm cosmology.

pub mod cli;
pub mod engine;
pub mod files;
pub mod learn;
pub mod numerics;
pub mod physics;
pub mod report;
pub mod sampling;
pub mod spec;
pub mod study;
