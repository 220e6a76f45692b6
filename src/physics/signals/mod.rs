//! Global 21-cm signals that are formulae of their parameters.

mod flattened_gaussian;
mod gas;
mod physical;
mod tanh;

use serde::{Deserialize, Serialize};

use super::cosmology::Cosmology;
use super::parameter::Declared;

/// A signal model, ready for one axis.
pub trait Signal: Send + Sync {
    /// Writes the signal in K, for values in the order of [`Formula::parameters`].
    fn fill(&self, parameters: &[f64], spectrum: &mut [f64]);
}

/// Which model.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "model")]
pub enum Formula {
    /// Steps in Lyman-α flux, temperature and ionisation.
    Tanh(Cosmology),
    /// Heating, coupling and ionisation by stars in Press–Schechter haloes.
    Physical(Cosmology),
    /// The profile that EDGES fitted.
    FlattenedGaussian,
}

impl Formula {
    /// The model's parameters.
    pub fn parameters(&self) -> Vec<Declared> {
        match self {
            Self::Tanh(_) => tanh::parameters(),
            Self::Physical(_) => physical::parameters(),
            Self::FlattenedGaussian => flattened_gaussian::parameters(),
        }
    }

    /// The frequencies at which it is defined, in MHz.
    pub fn band(&self) -> (f64, f64) {
        if *self == Self::FlattenedGaussian { (0.0, f64::INFINITY) } else { gas::BAND }
    }

    /// Does the work that all parameter values share.
    pub fn prepare(&self, frequencies: &[f64]) -> Box<dyn Signal> {
        match self {
            Self::Tanh(cosmology) => Box::new(tanh::Tanh(gas::Gas::new(cosmology, frequencies))),
            Self::Physical(cosmology) => Box::new(physical::Physical::new(cosmology, frequencies)),
            Self::FlattenedGaussian => {
                Box::new(flattened_gaussian::FlattenedGaussian(frequencies.to_vec()))
            }
        }
    }
}
