//! Draws tables and figures from plain data.
