//! Arithmetic that gives the same bits on every CPU, random streams and units.

pub mod fft;
pub mod interpolate;
pub mod lanewise;
pub mod least_squares;
pub mod linalg;
pub mod math;
pub mod matmul;
pub mod panels;
pub mod quadrature;
pub mod random;
pub mod simd;
pub mod units;
