//! Designs: where in parameter space to simulate.
