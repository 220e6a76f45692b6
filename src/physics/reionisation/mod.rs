//! Three-dimensional reionisation by excursion sets, from the initial conditions to Δ²(k).
//!
//! There are two routes. [`subgrid`] follows 21cmFAST: it takes the collapsed fraction of each cell from
//! the density that [`lagrangian`] makes. [`resolved`] follows ReionYuga: it ionises around the haloes
//! that [`friends`] finds among the particles of [`nbody`].
//!
//! Lengths are comoving Mpc and masses M☉, without h. The last axis of a grid is the line of sight.

mod cloud;
mod collapse;
mod filtered;
pub mod friends;
mod gaussian;
pub mod lagrangian;
pub mod nbody;
pub mod resolved;
pub mod spectrum;
mod spheres;
pub mod subgrid;

use std::f64::consts::TAU;

use ndarray::ArrayView3;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cosmology::Cosmology;
use crate::numerics::math::cube;

/// Hears how many parts of a long call are done, and how many there are.
pub type Progress<'a> = &'a (dyn Fn(usize, usize) + Sync);

/// A periodic cube of the universe at one redshift, and the grid on which it is ionised.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Volume {
    /// The background and the linear spectrum.
    pub cosmology: Cosmology,
    /// When the cube is seen.
    pub redshift: f64,
    /// The length of a side.
    #[serde(rename = "box")]
    pub side: f64,
    /// The cells along a side: at least 8.
    pub cells: usize,
}

impl Volume {
    /// The length of a cell's side.
    pub fn cell_size(&self) -> f64 {
        self.side / self.cells as f64
    }

    /// The mass in a cell of mean density.
    pub fn cell_mass(&self) -> f64 {
        self.cosmology.matter_density() * cube(self.cell_size())
    }

    /// The wavenumber of the longest wave.
    pub fn fundamental(&self) -> f64 {
        TAU / self.side
    }

    /// Refuses a grid of the wrong shape, or with a value that is not finite or is below `least`.
    fn check_grid(
        &self,
        name: &'static str,
        grid: ArrayView3<f32>,
        least: f32,
    ) -> Result<(), Error> {
        let shape = grid.dim().into();
        if shape != [self.cells; 3] {
            return Err(Error::Shape { name, shape, cells: self.cells });
        }
        match grid.indexed_iter().find(|(_, value)| !(least..f32::INFINITY).contains(value)) {
            Some((cell, &value)) => Err(Error::Cell { name, cell: cell.into(), value, least }),
            None => Ok(()),
        }
    }
}

/// Where the gas is seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Space {
    /// At its true position.
    #[default]
    Real,
    /// Where its velocity along the line of sight makes it appear.
    Redshift,
}

/// One row of a design: the sources of ionising photons.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sources {
    /// ζ: the mass that is ionised per unit of mass in haloes.
    pub zeta: f64,
    /// The mass of the lightest halo that shines.
    pub m_min: f64,
    /// The mean free path of ionising photons: the largest radius that is tried.
    pub r_mfp: f64,
}

impl Sources {
    fn check(&self) -> Result<(), Error> {
        check_positive("zeta", self.zeta)?;
        check_positive("R_mfp", self.r_mfp)
    }
}

fn check_positive(name: &'static str, value: f64) -> Result<(), Error> {
    if value > 0.0 && value.is_finite() { Ok(()) } else { Err(Error::NotPositive { name, value }) }
}

/// The bytes of `grids` cubes of f32 with this many cells a side, or `u64::MAX` if they are more.
fn grid_bytes(cells: usize, grids: f64) -> u64 {
    (4.0 * grids * cube(cells as f64)) as u64
}

/// Why a simulation cannot be made.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say what the variants and fields are")]
pub enum Error {
    #[error("{name} is {value}, but must be positive and finite")]
    NotPositive { name: &'static str, value: f64 },
    #[error(
        "M_min is {m_min:.3e} Msun, but sub-grid haloes must be lighter than a cell, which holds \
         {cell_mass:.3e} Msun: lower M_min, or use fewer cells or a larger box"
    )]
    HeavierThanCell { m_min: f64, cell_mass: f64 },
    #[error(
        "the axis spans k = {:.4} to {:.4} /Mpc, but the box resolves only {:.4} to {:.4} /Mpc: \
         a larger box reaches lower k, and smaller cells higher k",
        wanted[0], wanted[1], resolved[0], resolved[1]
    )]
    Unresolved { wanted: [f64; 2], resolved: [f64; 2] },
    #[error("the {name} grid has shape {shape:?}, but the box has {cells} cells a side")]
    Shape { name: &'static str, shape: [usize; 3], cells: usize },
    #[error("the {name} grid holds {value} at {cell:?}, but must be finite and at least {least}")]
    Cell { name: &'static str, cell: [usize; 3], value: f32, least: f32 },
    #[error(
        "M_min is {m_min:.3e} Msun, but the lightest halo has ten particles and weighs \
         {lightest:.3e} Msun: raise M_min, or use a finer mesh, a smaller box or sub-grid haloes"
    )]
    TooFewParticles { m_min: f64, lightest: f64 },
    #[error("the mesh has {0} nodes a side, but needs an even number of at least 8")]
    Mesh(usize),
    #[error(
        "grids of matter and haloes hold no velocities, so they can only be seen in real space"
    )]
    NoVelocities,
    #[error("there are not as many velocities as particles, or as many sizes as haloes")]
    Ragged,
}
