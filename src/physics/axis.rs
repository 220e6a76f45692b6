//! The channels of a spectrum.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The unit in which channels are given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AxisUnit {
    /// Frequency. The spectrum is a sky-averaged temperature, in K.
    #[serde(rename = "MHz")]
    Megahertz,
    /// Comoving wavenumber. The spectrum is Δ², in mK².
    #[serde(rename = "1/Mpc")]
    PerMpc,
    /// Comoving wavenumber over the cosmology's h. The spectrum is Δ², in mK².
    #[serde(rename = "h/Mpc")]
    HPerMpc,
}

impl AxisUnit {
    /// As a spec writes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Megahertz => "MHz",
            Self::PerMpc => "1/Mpc",
            Self::HPerMpc => "h/Mpc",
        }
    }

    /// Whether spectra on such an axis are power spectra.
    pub fn is_wavenumber(self) -> bool {
        self != Self::Megahertz
    }

    /// What the axis measures.
    pub fn quantity(self) -> &'static str {
        if self.is_wavenumber() { "k" } else { "frequency" }
    }

    /// The unit of [`Axis::values`].
    pub fn base(self) -> Self {
        if self.is_wavenumber() { Self::PerMpc } else { self }
    }

    /// Its size in that unit.
    pub fn size(self, h: f64) -> f64 {
        if self == Self::HPerMpc { h } else { 1.0 }
    }

    /// The unit of the spectrum's values.
    pub fn value_unit(self) -> &'static str {
        if self.is_wavenumber() { "mK2" } else { "K" }
    }
}

/// The channels of a spectrum.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Axis {
    /// The unit in which the user gives and reads channels.
    pub unit: AxisUnit,
    /// The Hubble constant over 100 km/s/Mpc, by which h/Mpc is converted.
    pub h: f64,
    /// At least two ascending channels, in MHz or 1/Mpc.
    pub values: Vec<f64>,
    /// For power spectra, the redshifts whose spectra are joined end to end.
    pub redshifts: Vec<f64>,
}

impl Axis {
    /// The number of spectra joined end to end.
    pub fn segments(&self) -> usize {
        self.redshifts.len().max(1)
    }

    /// The number of values in a spectrum.
    pub fn width(&self) -> usize {
        self.values.len() * self.segments()
    }

    /// The first and last channel.
    pub fn span(&self) -> (f64, f64) {
        (self.values[0], self.values[self.values.len() - 1])
    }

    /// The channels in the user's unit.
    pub fn shown(&self) -> Vec<f64> {
        self.values.iter().map(|value| value / self.unit.size(self.h)).collect()
    }

    /// Each channel's width: the distance to its nearer neighbour, so that a flagged gap widens no channel.
    pub fn channel_widths(&self) -> Vec<f64> {
        let gaps: Vec<_> = self.values.windows(2).map(|pair| pair[1] - pair[0]).collect();
        (0..self.values.len())
            .map(|channel| gaps[channel.saturating_sub(1)].min(gaps[channel.min(gaps.len() - 1)]))
            .collect()
    }
}
