//! Quantities written with their unit, such as `"1000 h"`.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A kind of quantity and the units that it is written in.
#[derive(Debug)]
pub struct Units {
    /// What the quantity is called in messages and in the schema.
    pub name: &'static str,
    /// Each unit's size in the base unit.
    pub sizes: &'static [(&'static str, f64)],
    /// A typical value, for messages.
    pub example: &'static str,
    /// The least value allowed, in the base unit.
    least: f64,
}

impl Units {
    /// Reads a number and its unit, and returns the value in the base unit.
    pub fn parse(&self, text: &str) -> Result<f64, String> {
        let text = text.trim();
        let read = |(unit, size): &(&str, f64)| {
            let number: f64 = text.strip_suffix(unit)?.trim_end().replace('_', "").parse().ok()?;
            // Dividing by an exact power of ten makes "25 mK" the same bits as "0.025 K".
            Some(if *size < 1.0 && (1.0 / size).fract() == 0.0 {
                number / (1.0 / size)
            } else {
                number * size
            })
        };
        match self.sizes.iter().find_map(read) {
            None => Err(format!("expected {}", self.expectation())),
            Some(value) if !value.is_finite() => Err(format!("the {} must be finite", self.name)),
            Some(value) if value < self.least && self.least > 0.0 => {
                Err(format!("the {} must be above zero", self.name))
            }
            Some(value) if value < self.least => {
                Err(format!("the {} cannot be negative", self.name))
            }
            Some(value) => Ok(value),
        }
    }

    /// What a value must look like, for messages.
    pub fn expectation(&self) -> String {
        let units: Vec<_> = self.sizes.iter().map(|(unit, _)| *unit).collect();
        format!(
            "a number with its unit, such as \"{}\" (units: {})",
            self.example,
            units.join(", ")
        )
    }

    /// The shortest text that reads back as exactly `value`.
    fn write(&self, value: f64) -> String {
        let texts = self
            .sizes
            .iter()
            .map(|(unit, size)| (value / size, unit))
            .map(|(number, unit)| (number.to_string(), unit));
        let exact =
            texts.filter(|(number, unit)| self.parse(&format!("{number} {unit}")) == Ok(value));
        let (number, unit) = exact
            .min_by_key(|(number, _)| number.len())
            .unwrap_or((value.to_string(), &self.sizes[0].0));
        format!("{number} {unit}")
    }
}

/// Ties a type to its [`Units`].
pub trait Dimension {
    /// The units of this dimension; the first is the base unit.
    const UNITS: Units;
}

macro_rules! dimensions {
    ($($(#[$doc:meta])* $type:ident($name:literal, $example:literal, $least:expr, $sizes:expr);)*) => {
        $($(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct $type;
        impl Dimension for $type {
            const UNITS: Units = Units { name: $name, sizes: &$sizes, example: $example, least: $least };
        })*
        /// The units of every dimension.
        pub const DIMENSIONS: &[Units] = &[$($type::UNITS),*];
    };
}

const POSITIVE: f64 = f64::MIN_POSITIVE;

dimensions! {
    /// Time, in seconds.
    Time("duration", "1000 h", POSITIVE, [("s", 1.0), ("min", 60.0), ("h", 3600.0), ("d", 86_400.0), ("yr", 31_557_600.0)]);
    /// Frequency, in MHz.
    Frequency("frequency", "80 MHz", POSITIVE, [("MHz", 1.0), ("Hz", 1e-6), ("kHz", 1e-3), ("GHz", 1e3)]);
    /// Temperature, in K.
    Temperature("temperature", "100 K", 0.0, [("K", 1.0), ("mK", 1e-3), ("uK", 1e-6)]);
    /// A length on the ground, in metres.
    Length("length", "14 m", POSITIVE, [("m", 1.0), ("cm", 1e-2), ("km", 1e3)]);
    /// A comoving distance, in Mpc without factors of h.
    Distance("distance", "215 Mpc", POSITIVE, [("Mpc", 1.0), ("kpc", 1e-3), ("Gpc", 1e3)]);
    /// An angle, in degrees.
    Angle("angle", "-30.72 deg", f64::MIN, [("deg", 1.0), ("rad", 180.0 / std::f64::consts::PI)]);
    /// An amount of data, in bytes.
    Size("size", "20 GiB", POSITIVE, [
        ("B", 1.0), ("KiB", 1024.0), ("MiB", 1_048_576.0), ("GiB", 1_073_741_824.0), ("TiB", 1_099_511_627_776.0),
        ("kB", 1e3), ("MB", 1e6), ("GB", 1e9), ("TB", 1e12),
    ]);
}

/// A value of one dimension, held in that dimension's base unit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantity<D>(f64, PhantomData<D>);

impl<D> Quantity<D> {
    /// The quantity with this value in the base unit.
    pub const fn new(value: f64) -> Self {
        Self(value, PhantomData)
    }

    /// The value in the base unit.
    pub fn value(&self) -> f64 {
        self.0
    }
}

impl<D: Dimension> fmt::Display for Quantity<D> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&D::UNITS.write(self.0))
    }
}

impl<D: Dimension> std::str::FromStr for Quantity<D> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        D::UNITS.parse(text).map(Self::new)
    }
}

impl<D: Dimension> Serialize for Quantity<D> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de, D: Dimension> Deserialize<'de> for Quantity<D> {
    fn deserialize<De: Deserializer<'de>>(deserializer: De) -> Result<Self, De::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl<D: Dimension> JsonSchema for Quantity<D> {
    fn schema_name() -> Cow<'static, str> {
        D::UNITS.name.into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let units: Vec<_> = D::UNITS.sizes.iter().map(|(unit, _)| *unit).collect();
        let pattern = format!(r"^\s*[-+0-9.eE_]+\s*({})\s*$", units.join("|"));
        json_schema!({ "type": "string", "pattern": pattern, "x-dimension": D::UNITS.name })
    }
}

/// A number of bytes as people read it, such as `1.5 GiB`.
pub fn readable_size(bytes: u64) -> String {
    match Size::UNITS.sizes[1..5].iter().rfind(|(_, size)| bytes as f64 >= *size) {
        Some((unit, size)) => format!("{:.1} {unit}", bytes as f64 / size),
        None => format!("{bytes} B"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_value_in_two_units_has_one_spelling() {
        assert_eq!("60000 min".parse::<Quantity<Time>>().unwrap().to_string(), "1000 h");
        assert_eq!("25mK".parse::<Quantity<Temperature>>(), "0.025 K".parse());
        assert_eq!("0.08 GHz".parse::<Quantity<Frequency>>().unwrap().to_string(), "80 MHz");
    }

    #[test]
    fn a_bare_or_impossible_number_is_refused() {
        for text in ["1000", "1000 MHz", "-1 h", "0 s", "inf h", "nan h", "h"] {
            assert!(text.parse::<Quantity<Time>>().is_err(), "{text}");
        }
    }
}
