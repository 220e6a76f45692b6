//! Scalers, networks, other regressors and their scores.

pub mod metrics;
pub mod regressors;
pub mod scaling;
