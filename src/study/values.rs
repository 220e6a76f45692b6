//! Parameters as stages hold them: their priors, their columns and their scored form.

use ndarray::Array2;
use serde::{Deserialize, Serialize, Serializer};

use crate::engine::{Context, Port, Result};
use crate::numerics::random::Stream;
use crate::spec::sections::Parameter;

/// Names the random numbers of one trial.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Seed {
    pub seed: u64,
    pub trial: u64,
}

impl Seed {
    pub fn stream(self, purpose: &str) -> Stream {
        Stream::new(self.seed, self.trial, purpose)
    }
}

/// Where a parameter's values may lie.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Prior {
    /// At one value.
    Fixed(f64),
    /// Evenly in a range.
    Uniform {
        /// Its ends.
        range: [f64; 2],
        /// Whether it is even in the logarithm.
        log: bool,
    },
}

impl Prior {
    /// The prior of a parameter whose range, if the spec gives none, is `otherwise`.
    pub(super) fn of(parameter: &Parameter, otherwise: Option<[f64; 2]>) -> Option<Self> {
        match parameter {
            Parameter::Fixed(value) => Some(Self::Fixed(*value)),
            _ => parameter
                .details()
                .range
                .or(otherwise)
                .map(|range| Self::Uniform { range, log: parameter.samples_log() }),
        }
    }

    /// The value at a position from 0 to 1.
    pub fn at(self, position: f64) -> f64 {
        match self {
            Self::Fixed(value) => value,
            Self::Uniform { range: [_, high], .. } if position >= 1.0 => high,
            Self::Uniform { range: [low, high], log: false } => {
                (low + position * (high - low)).min(high)
            }
            Self::Uniform { range: [low, high], log: true } => {
                (low * libm::pow(high / low, position)).min(high)
            }
        }
    }

    /// The position of a value: the inverse of [`Self::at`].
    pub fn position(self, value: f64) -> f64 {
        match self {
            Self::Fixed(_) => 0.5,
            Self::Uniform { range: [low, high], log: false } => (value - low) / (high - low),
            Self::Uniform { range: [low, high], log: true } => {
                libm::log(value / low) / libm::log(high / low)
            }
        }
    }

    /// The least and greatest value.
    pub fn bounds(self) -> [f64; 2] {
        [self.at(0.0), self.at(1.0)]
    }

    /// Whether it has more than one value.
    pub fn varies(self) -> bool {
        matches!(self, Self::Uniform { .. })
    }
}

/// Values in a fixed order, which enter a key by name.
#[derive(Clone, Debug)]
pub struct Named<T>(pub Vec<(String, T)>);

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Named<T> {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|(known, _)| known == name)
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.iter().map(|(name, _)| name)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, value)| value)
    }
}

impl<T> FromIterator<(String, T)> for Named<T> {
    fn from_iter<I: IntoIterator<Item = (String, T)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect())
    }
}

impl<T: Serialize> Serialize for Named<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

/// A parameter's value in every row.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Column {
    Fixed(f64),
    Drawn(Port),
}

impl Named<Column> {
    /// One row for each of `rows`, with the columns in order.
    pub fn read(&self, context: Context, rows: usize) -> Result<Array2<f64>> {
        let mut values = Array2::zeros((rows, self.0.len()));
        for (column, mut target) in self.values().zip(values.columns_mut()) {
            match column {
                Column::Fixed(value) => target.fill(*value),
                Column::Drawn(port) => target.assign(&ndarray::aview1(&context.numbers(port)?)),
            }
        }
        Ok(values)
    }

    /// `a = 1, b = 2`, for messages.
    pub fn describe(&self, row: &[f64]) -> String {
        self.names()
            .zip(row)
            .map(|(name, value)| format!("{name} = {value}"))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

/// One row of an array in standard layout.
pub fn row(array: &Array2<f64>, index: usize) -> &[f64] {
    let width = array.ncols();
    &array.as_slice().expect("the layout is standard")[index * width..][..width]
}

/// A parameter as a model takes or gives it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    /// Its name.
    pub name: String,
    /// The parameters that it is the product of: itself, unless it is derived.
    pub factors: Vec<String>,
    /// Its least and greatest value.
    pub range: [f64; 2],
    /// Whether it is learnt and scored as its logarithm to base 10.
    pub log: bool,
}

impl Variable {
    /// A value as it is learnt and scored.
    pub fn scored(&self, value: f64) -> f64 {
        if self.log { libm::log10(value) } else { value }
    }

    /// The inverse of [`Self::scored`].
    pub fn natural(&self, scored: f64) -> f64 {
        if self.log { libm::exp10(scored) } else { scored }
    }

    /// Its range on the scored scale.
    pub fn scored_range(&self) -> Prior {
        Prior::Uniform { range: self.range.map(|bound| self.scored(bound)), log: false }
    }

    /// What its scored values are called in figures.
    pub fn scored_name(&self) -> String {
        if self.log { format!("log10 {}", self.name) } else { self.name.clone() }
    }
}
