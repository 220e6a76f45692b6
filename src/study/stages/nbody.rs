//! Runs an N-body simulation, and finds its haloes.

use serde::Serialize;

use crate::engine::{Context, Error, Outputs, Port, Profile, Result, Task, Work};
use crate::physics::cosmology::Cosmology;
use crate::physics::reionisation::{Volume, friends, nbody};
use crate::study::values::Seed;

pub const POSITIONS: &str = "positions";
pub const VELOCITIES: &str = "velocities";
pub const SIZES: &str = "sizes";

/// What to do about a simulation that does not fit.
pub const OTHER_ROUTES: &str = "shrink `signal.box` and `signal.mesh`, or set `signal.halos` to \"sub-grid\", \
    or to a run made elsewhere: { matter = \"…\", halo = \"…\" } or { snapshot = \"…\", catalogue = \"…\" }";

/// The settings that particles depend on. The grid that is ionised later is not among them.
#[derive(Serialize)]
pub struct Mesh {
    pub cosmology: Cosmology,
    pub redshift: f64,
    #[serde(rename = "box")]
    pub side: f64,
    pub mesh: usize,
}

#[derive(Serialize)]
pub struct Evolve {
    pub signal: Mesh,
    #[serde(flatten)]
    pub seed: Seed,
    pub purpose: &'static str,
}

impl Task for Evolve {
    fn profile(&self) -> Profile {
        let count = nbody::particle_count(self.signal.mesh);
        Profile {
            memory: nbody::memory(self.signal.mesh),
            disk: 16 * count,
            seconds: 3e-5 * count as f64 / (1.0 + self.signal.redshift),
            portable: false,
            smaller: OTHER_ROUTES,
            ..Profile::light("particles", 1)
        }
    }

    fn start<'a>(&'a self, context: Context<'a>) -> Result<Work<'a>> {
        let Mesh { cosmology, redshift, side, mesh } = self.signal;
        let particles = nbody::simulate(
            &Volume { cosmology, redshift, side, cells: mesh },
            mesh,
            &self.seed.stream(self.purpose).named("particles"),
            &|done, total| context.progress(done, total, ""),
        )
        .map_err(|error| Error::Failed(error.to_string()))?;
        Outputs::default()
            .numbers(POSITIONS, &particles.positions)
            .numbers(VELOCITIES, &particles.velocities)
            .done()
    }
}

#[derive(Serialize)]
pub struct FindHaloes {
    pub positions: Port,
    /// The number of particles, for the estimate of memory.
    #[serde(skip)]
    pub particles: u64,
}

impl Task for FindHaloes {
    fn profile(&self) -> Profile {
        Profile {
            memory: 80 * self.particles,
            disk: self.particles / 20,
            seconds: 1e-7 * self.particles as f64,
            smaller: OTHER_ROUTES,
            ..Profile::light("halos", 1)
        }
    }

    fn start<'a>(&'a self, context: Context<'a>) -> Result<Work<'a>> {
        let haloes = friends::find_haloes(&context.numbers(&self.positions)?);
        Outputs::default()
            .numbers(SIZES, &haloes.sizes)
            .numbers(POSITIONS, &haloes.positions)
            .done()
    }
}
