//! Works out an interferometer's errors at one redshift.

use serde::Serialize;

use crate::engine::{Context, Error, Hashed, Outputs, Profile, Result, Task, Work};
use crate::physics::corruptions::interferometer::{Campaign, Layout};
use crate::physics::cosmology::Cosmology;

pub const BINS: &str = "bins";

#[derive(Serialize)]
pub struct Instrument {
    pub array: Hashed<Layout>,
    #[serde(flatten)]
    pub campaign: Campaign,
    pub cosmology: Cosmology,
    pub redshift: f64,
    /// The ends of the axis.
    pub span: (f64, f64),
}

impl Task for Instrument {
    fn profile(&self) -> Profile {
        let (cells, antennas) =
            (2.0 * self.array.extent() * self.array.extent(), self.array.antennas.len() as f64);
        let filled = cells.min(antennas * antennas * 200.0);
        Profile {
            memory: (16e6 + 32.0 * cells + 400.0 * filled) as u64,
            seconds: antennas * antennas * 4e-7,
            ..Profile::light("instrument", 1)
        }
    }

    fn start<'a>(&'a self, _: Context<'a>) -> Result<Work<'a>> {
        let advise = |cause| {
            Error::Failed(format!("{cause}; change `axis`, or the noise's `wedge` or `bandwidth`"))
        };
        Outputs::default()
            .json(
                BINS,
                &self
                    .campaign
                    .sensitivity(&self.array, &self.cosmology, self.redshift, self.span)
                    .map_err(advise)?,
            )
            .done()
    }
}
