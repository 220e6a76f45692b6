//! Scalers, networks, other regressors and their scores.

pub mod metrics;
pub mod network;
pub mod posterior;
pub mod regressors;
pub mod scaling;
