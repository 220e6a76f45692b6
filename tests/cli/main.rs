//! Tests through the real binary, one file for each behaviour.

mod harness;
