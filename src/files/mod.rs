//! Reads and writes the files that users bring and take away.

pub mod reionyuga;
