//! Draws tables and figures from plain data.

pub mod data;
