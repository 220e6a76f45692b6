//! Scalers, networks, other regressors and their scores.

pub mod network;
pub mod posterior;
pub mod metrics;
pub mod regressors;
pub mod scaling;
