//! Arithmetic that gives the same bits on every CPU, random streams and units.

pub mod interpolate;
pub mod linalg;
pub mod math;
pub mod quadrature;
pub mod random;
pub mod simd;
pub mod units;
