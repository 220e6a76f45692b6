//! Smooth foregrounds.

use std::f64::consts::LN_10;

use ndarray::Array2;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::angular_power_law::{self, AngularPowerLaw};
use crate::numerics::math::exp;
use crate::numerics::simd::vectorised;
use crate::numerics::units::{Frequency, Quantity};
use crate::physics::axis::Axis;
use crate::physics::cosmology::Cosmology;
use crate::physics::parameter::{Declared, Domain};

const EDGES_TERMS: usize = 5;

/// Emission that is added to the signal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "model", rename_all = "kebab-case")]
pub enum Foreground {
    /// log₁₀ T = Σ aᵢ log₁₀(ν/pivot)ⁱ, with T in K. Its parameters are `a0`, `a1`, … up to any order.
    LogPolynomial(LogPolynomial),
    /// With x = ν/pivot: (b0 + b1 ln x + b2 ln²x) x^−2.5 + b3 x^−4.5 + b4 x^−2, in K.
    EdgesPhysical(Edges),
    /// With x = ν/pivot: Σ bₙ x^(n−2.5) over `b0` to `b4`, in K.
    EdgesPolynomial(Edges),
    /// The power spectrum of a sky with C_ℓ ∝ ℓ^−beta ν^−2alpha. Its parameters are `alpha` and `beta`.
    AngularPowerLaw(AngularPowerLaw),
}

/// The settings of a polynomial in log frequency.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LogPolynomial {
    /// The frequency at which the temperature is 10^a0 K.
    pub pivot: Quantity<Frequency>,
}

impl Default for LogPolynomial {
    fn default() -> Self {
        Self { pivot: Quantity::new(80.0) }
    }
}

/// The settings of the five-term foregrounds of Bowman et al. (2018).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Edges {
    /// The frequency by which ν is divided.
    pub pivot: Quantity<Frequency>,
    /// Project the terms out of every input, simulated or real, instead of simulating them. They then need no ranges.
    pub marginalise: bool,
}

impl Default for Edges {
    fn default() -> Self {
        Self { pivot: Quantity::new(75.0), marginalise: false }
    }
}

impl Foreground {
    /// Its parameters. `is_given` tells which a spec has, from which a polynomial takes its order.
    pub fn parameters(&self, is_given: impl Fn(&str) -> bool) -> Vec<Declared> {
        const MOST_TERMS: usize = 64;
        let terms = |letter: char, count: usize, unit| {
            (0..count)
                .map(|order| Declared::new(format!("{letter}{order}"), unit, Domain::Any))
                .collect()
        };
        match self {
            _ if self.is_marginalised() => Vec::new(),
            Self::LogPolynomial(_) => terms(
                'a',
                1 + (0..MOST_TERMS).rfind(|order| is_given(&format!("a{order}"))).unwrap_or(0),
                "",
            ),
            Self::EdgesPhysical(_) | Self::EdgesPolynomial(_) => terms('b', EDGES_TERMS, "K"),
            Self::AngularPowerLaw(_) => angular_power_law::parameters(),
        }
    }

    /// Whether its terms are projected out instead of simulated.
    pub fn is_marginalised(&self) -> bool {
        matches!(self, Self::EdgesPhysical(edges) | Self::EdgesPolynomial(edges) if edges.marginalise)
    }

    /// For a foreground that is linear in its parameters, each term at each frequency.
    pub fn terms(&self, frequencies: &[f64]) -> Option<Array2<f64>> {
        let (Self::EdgesPhysical(edges) | Self::EdgesPolynomial(edges)) = self else { return None };
        Some(Array2::from_shape_fn((EDGES_TERMS, frequencies.len()), |(term, channel)| {
            let x = frequencies[channel] / edges.pivot.value();
            let (slope, logs) = match self {
                Self::EdgesPhysical(_) => {
                    [(-2.5, 0.0), (-2.5, 1.0), (-2.5, 2.0), (-4.5, 0.0), (-2.0, 0.0)][term]
                }
                _ => (term as f64 - 2.5, 0.0),
            };
            libm::pow(x, slope) * libm::pow(libm::log(x), logs)
        }))
    }

    pub(super) fn prepare(&self, axis: &Axis, cosmology: &Cosmology) -> Emission {
        match self {
            Self::LogPolynomial(settings) => Emission::LogPolynomial(
                axis.values.iter().map(|nu| libm::log10(nu / settings.pivot.value())).collect(),
            ),
            Self::EdgesPhysical(_) | Self::EdgesPolynomial(_) => {
                Emission::Linear(self.terms(&axis.values).expect("both are linear"))
            }
            Self::AngularPowerLaw(settings) => Emission::Angular(settings.prepare(axis, cosmology)),
        }
    }
}

/// A foreground, ready for one axis.
pub(super) enum Emission {
    /// Holds log₁₀(ν/pivot).
    LogPolynomial(Vec<f64>),
    Linear(Array2<f64>),
    Angular(angular_power_law::Prepared),
}

impl Emission {
    pub fn fill(&self, parameters: &[f64], spectrum: &mut [f64]) {
        spectrum.fill(0.0);
        vectorised(
            #[inline(always)]
            || match self {
                Self::LogPolynomial(logs) => {
                    for &coefficient in parameters.iter().rev() {
                        for (value, log) in spectrum.iter_mut().zip(logs) {
                            *value = *value * log + coefficient;
                        }
                    }
                    for value in spectrum {
                        *value = exp(LN_10 * *value);
                    }
                }
                Self::Linear(terms) => {
                    for (&coefficient, term) in parameters.iter().zip(terms.rows()) {
                        for (value, term) in
                            spectrum.iter_mut().zip(term.as_slice().expect("rows are contiguous"))
                        {
                            *value += coefficient * term;
                        }
                    }
                }
                Self::Angular(prepared) => prepared.fill(parameters[0], parameters[1], spectrum),
            },
        );
    }
}
