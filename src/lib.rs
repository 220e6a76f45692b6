//! A declarative experiment engine for 21-cm cosmology.
//!
//! The `spinflip` program reads a spec with [`spec`], compiles it to stages with [`study`] and runs them with
//! [`engine`]. The science in [`sampling`], [`physics`] and [`learn`] is plain functions, which work without any of that.
//!
//! # Example
//!
//! How deep does the tanh model's trough get, over a Sobol design in the timing of Lyman-α coupling and heating?
//!
//! ```
//! use spinflip::numerics::{math::linspace, random::Stream};
//! use spinflip::physics::{cosmology::Cosmology, signals::Formula};
//! use spinflip::sampling::{Design, Method, unit_points};
//!
//! let columns = unit_points(&Design {
//!     method: Method::Sobol,
//!     samples: 256,
//!     randomize: false,
//!     dimensions: &["J_z0".to_owned(), "T_z0".to_owned()],
//!     grid_points: &[],
//!     stream: Stream::new(21, 0, "example"),
//! });
//!
//! let megahertz = linspace(40.0, 200.0, 161);
//! let model = Formula::Tanh(Cosmology::PLANCK_2015).prepare(&megahertz);
//! let (mut kelvin, mut deepest) = (vec![0.0; megahertz.len()], 0f64);
//! for (coupling, heating) in columns[0].iter().zip(&columns[1]) {
//!     let (j_z0, t_z0) = (9.27 + 18.54 * coupling, 4.89 + 9.76 * heating);
//!     // The order is that of `Formula::parameters`.
//!     model.fill(&[j_z0, 8.68, t_z0, 3.31, 2.82, 2.83, 11.69, 1000.0], &mut kelvin);
//!     deepest = kelvin.iter().copied().fold(deepest, f64::min);
//! }
//! // EDGES reported 0.5 K, which gas that only cools by expanding cannot reach.
//! assert!((-0.25..-0.15).contains(&deepest));
//! ```

pub mod cli;
pub mod engine;
pub mod files;
pub mod learn;
pub mod numerics;
pub mod physics;
pub mod report;
pub mod sampling;
pub mod spec;
pub mod study;
