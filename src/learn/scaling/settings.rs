//! The scalings that a spec can ask for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One step in preparing a model's inputs or targets, fitted on training rows only.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Scaling {
    /// The logarithm to base 10. Negative values are refused; zeros are raised to a floor below
    /// the channel's training values.
    Log,
    /// Like `log` for large values, but takes zeros and negative values. It is linear below a thousandth
    /// of the channel's median size, or below a tenth if the channel has negative training values.
    Asinh,
    /// Maps each channel's training range to [0, 1].
    MinMax,
    /// Gives each channel zero mean and unit variance.
    Standard,
    /// Maps each spectrum's own range to [0, 1]. For inputs only.
    MinMaxPerSpectrum,
    /// Gives each spectrum zero mean and unit variance. For inputs only.
    StandardPerSpectrum,
    /// Projects on the principal components that stand above the noise, each with unit variance.
    Whiten,
    /// Projects on the principal components that stand above the noise, keeping their relative sizes.
    PrincipalComponents,
    /// Fits a power law to each spectrum at each redshift, and keeps the residual. For inputs only.
    RemovePowerLaw,
    /// Whitening with a chosen number of components or damping.
    #[serde(untagged)]
    WhitenWith(Whitening),
    /// A chosen number of principal components, keeping their relative sizes.
    #[serde(untagged)]
    PrincipalComponentsWith(Projection),
}

impl Scaling {
    /// The most values that it leaves of a row, if it projects.
    pub fn most_outputs(&self) -> Option<usize> {
        match self {
            Self::WhitenWith(Whitening { whiten: Components::Count(count), .. })
            | Self::PrincipalComponentsWith(Projection {
                principal_components: Components::Count(count),
            }) => Some(*count),
            Self::Whiten
            | Self::WhitenWith(_)
            | Self::PrincipalComponents
            | Self::PrincipalComponentsWith(_) => Some(super::components::MOST_WITHOUT_NOISE),
            _ => None,
        }
    }

    /// Whether scaled values can be turned back, as a model's targets must.
    pub fn is_invertible(&self) -> bool {
        !matches!(self, Self::MinMaxPerSpectrum | Self::StandardPerSpectrum | Self::RemovePowerLaw)
    }
}

/// The settings of whitening.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Whitening {
    /// The number of components, or "auto".
    pub whiten: Components,
    /// Divides a component of size s by √(s² + c²), where c is this share of the largest s.
    /// Where "auto" finds no noise the default is (8/rows)^1.5, within 1e-4 to 0.1. Otherwise it is 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0.0, max = 1.0))]
    pub damping: Option<f64>,
}

/// The settings of a projection on principal components.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Projection {
    /// The number of components, or "auto".
    pub principal_components: Components,
}

/// How many principal components to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Components {
    /// Those above the noise; without noise, up to 48.
    Auto,
    /// This many, less any that hold only rounding errors.
    #[serde(untagged)]
    Count(#[schemars(range(min = 1, max = 512))] usize),
}
