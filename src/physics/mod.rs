//! Signals and what corrupts them, as pure functions.

pub mod cosmology;
pub mod reionisation;
