//! An axis and its corruptions, as stages hold them.

use std::ops::Deref;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::engine::{Context, Hash, Port, Result};
use crate::physics::axis::Axis;
use crate::physics::corruptions::Setup;
use crate::physics::corruptions::noise::NoiseLevel;
use crate::spec::sections::{Corruptions, Noise};

/// An axis that enters a key by a summary and a hash of its channels.
#[derive(Clone)]
pub struct KeyedAxis(Arc<Axis>, Hash);

impl KeyedAxis {
    pub fn new(axis: Axis) -> Self {
        let hash = Hash::of(bytemuck::cast_slice(&axis.values));
        Self(Arc::new(axis), hash)
    }
}

impl Deref for KeyedAxis {
    type Target = Axis;

    fn deref(&self) -> &Axis {
        &self.0
    }
}

impl Serialize for KeyedAxis {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let ((from, to), size) = (self.span(), self.unit.size(self.h));
        let summary = serde_json::json!({
            "unit": self.unit, "from": from / size, "to": to / size, "channels": self.values.len(), "values": self.1, "redshifts": self.redshifts, "h": self.h,
        });
        summary.serialize(serializer)
    }
}

/// How spectra are observed.
#[derive(Clone, Serialize)]
pub struct Observing {
    pub axis: KeyedAxis,
    /// The settings, with each path replaced by the hash of what was read from it.
    pub corruptions: Corruptions,
    /// The cosmology, where a corruption depends on it.
    pub cosmology: Option<crate::physics::cosmology::Cosmology>,
    /// An interferometer's bins at each redshift.
    pub sensitivity: Vec<Port>,
    /// The number of the foreground's parameters.
    pub foreground_terms: usize,
    /// All of the above but the interferometer, as the physics takes it.
    #[serde(skip)]
    pub setup: Arc<Setup>,
}

impl Observing {
    /// The setup, with the interferometer's bins.
    pub fn setup(&self, context: Context) -> Result<Setup> {
        let mut setup = Setup::clone(&self.setup);
        if let Some(Noise::Interferometer(settings)) = &self.corruptions.noise {
            let bins =
                self.sensitivity.iter().map(|port| context.json(port)).collect::<Result<_>>()?;
            setup.noise = Some(NoiseLevel::Bins {
                bins,
                apply: settings.apply,
                model_error: settings.model_error,
            });
        }
        Ok(setup)
    }
}
