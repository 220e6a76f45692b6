//! Posteriors as mixtures of Gaussians, and the tests of their calibration.
//!
//! Parameters are first mapped from their prior range to the whole line by [`to_normal`], so every
//! sample maps back into that range.

mod calibration;
mod density;
mod diagnostics;
mod mixture;
mod normal;

pub use calibration::calibrate;
pub(super) use density::{Plane, negative_log_density};
pub use diagnostics::{Coverage, RankHistogram, Tarp, coverage, rank_histograms, ranks, tarp};
pub use mixture::{Mixture, outputs};
pub use normal::{to_normal, to_unit};

#[cfg(test)]
mod tests;
