//! Scalers, networks, other regressors and their scores.
