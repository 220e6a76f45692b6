//! A beam whose shape changes with frequency, which weighs the foreground differently in each channel.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::numerics::math::sin_cos_turns;
use crate::numerics::units::{Angle, Frequency, Quantity};
use crate::physics::parameter::{Declared, Domain};

/// The one parameter of every beam: the foreground is multiplied by 1 + chromaticity · (C(ν) − 1).
pub fn parameters() -> Vec<Declared> {
    vec![Declared::new("chromaticity", "", Domain::Any).or(1.0)]
}

/// The settings of a sinusoidal beam factor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ripple {
    /// The largest change, as a share of the foreground.
    #[schemars(range(min = 0, max = 1))]
    pub amplitude: f64,
    /// The period in frequency.
    pub period: Quantity<Frequency>,
    /// The phase at zero frequency.
    pub phase: Quantity<Angle>,
}

impl Default for Ripple {
    fn default() -> Self {
        Self { amplitude: 1e-4, period: Quantity::new(12.5), phase: Quantity::new(0.0) }
    }
}

impl Ripple {
    /// C(ν) at each frequency.
    pub fn factors(&self, frequencies: &[f64]) -> Vec<f64> {
        let turns = |frequency: f64| frequency / self.period.value() + self.phase.value() / 360.0;
        frequencies
            .iter()
            .map(|&frequency| 1.0 + self.amplitude * sin_cos_turns(turns(frequency)).0)
            .collect()
    }
}
