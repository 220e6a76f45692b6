//! A column's header: its name, its unit, and conversions between units.

use super::error::quoted;
use crate::numerics::units::DIMENSIONS;

/// A header such as `Tsky [mK]`, `Frequency (GHz)` or `east_m`, taken apart.
#[derive(Clone, Copy, Debug)]
pub(super) struct Header<'a> {
    /// The header without a bracketed unit.
    pub name: &'a str,
    /// The name without a last word that could be a unit.
    pub stem: &'a str,
    bracketed: Option<&'a str>,
    suffix: Option<&'a str>,
}

impl<'a> Header<'a> {
    pub fn new(text: &'a str) -> Self {
        let (name, bracketed) = split_brackets(text);
        let separators = name.match_indices(['_', ' ', '/']).map(|(index, _)| index).rev().take(4);
        let suffixed = separators.filter(|&index| index > 0 && is_unit(&name[index + 1..])).last();
        let stem = suffixed.map_or(name, |index| name[..index].trim_end_matches(['_', ' ', '/']));
        // A header may be nothing but a unit, though `k` and `m` are more likely names.
        let alone = Some(name).filter(|name| (name.len() > 1 || *name == "K") && is_unit(name));
        let suffix = alone.or(suffixed.map(|index| &name[index + 1..]));
        Self { name, stem, bracketed, suffix }
    }

    /// Whatever follows the stem as its unit.
    pub fn stated(&self) -> Option<&'a str> {
        self.bracketed.or(self.suffix)
    }

    /// Whether the header gives a unit that could be converted to `wanted`.
    pub fn measures(&self, wanted: &str) -> bool {
        self.stated().is_some_and(|unit| Conversion::between(unit, wanted, Some(1.0)).is_ok())
    }

    /// The unit in brackets.
    pub fn bracketed(&self) -> Option<&'a str> {
        self.bracketed
    }

    /// The unit that the header states. A last word counts only where it measures what is `wanted`,
    /// since the `s` of `T_s` is no unit.
    pub fn unit(&self, wanted: &str) -> Option<&'a str> {
        self.bracketed.or(self.suffix.filter(|_| self.measures(wanted)))
    }
}

fn split_brackets(text: &str) -> (&str, Option<&str>) {
    for (open, close) in [('[', ']'), ('(', ')')] {
        let Some((before, rest)) = text.rsplit_once(open) else { continue };
        let Some((inside, after)) = rest.rsplit_once(close) else { continue };
        // The brackets of `P(k)` hold an argument.
        let argument =
            open == '(' && !before.ends_with(' ') && ["k", "z", "nu", "ν"].contains(&inside);
        if !argument {
            let name = if before.trim().is_empty() { after } else { before };
            return (name.trim_matches([' ', '_']), Some(inside.trim()));
        }
    }
    (text, None)
}

/// Lower case, without spaces or the marks that only typeset a unit.
fn spelling(unit: &str) -> String {
    let lower = unit
        .to_lowercase()
        .replace(['☉', '⊙'], "sun")
        .replace('²', "2")
        .replace("⁻¹", "-1")
        .replace(['µ', 'μ'], "u");
    lower.replace([' ', '^', '*', '{', '}', '$', '(', ')', '_'], "").replace("cmpc", "mpc")
}

/// What a unit measures, and its size. That of h/Mpc is missing without `h`.
fn lookup(unit: &str, h: Option<f64>) -> Option<(&'static str, Option<f64>)> {
    let unit = spelling(unit);
    let (measure, size) = match unit.as_str() {
        "" | "-" | "1" | "none" | "dimensionless" => ("number", 1.0),
        "mk2" => ("power", 1.0),
        "k2" => ("power", 1e6),
        "uk2" => ("power", 1e-6),
        "1/mpc" | "/mpc" | "mpc-1" | "permpc" => ("wavenumber", 1.0),
        "h/mpc" | "hmpc-1" | "hmpc" | "hpermpc" => return Some(("wavenumber", h)),
        "kelvin" => ("temperature", 1.0),
        "metre" | "metres" | "meter" | "meters" => ("length", 1.0),
        "mm" => ("length", 1e-3),
        "ft" | "feet" => ("length", 0.3048),
        _ => DIMENSIONS.iter().find_map(|units| {
            let (_, size) =
                units.sizes.iter().find(|(name, _)| name.eq_ignore_ascii_case(&unit))?;
            Some((units.name, *size))
        })?,
    };
    Some((measure, Some(size)))
}

/// Whether `text` spells a unit that has a dimension.
pub(super) fn is_unit(text: &str) -> bool {
    text.len() < 24 && lookup(text, None).is_some_and(|(measure, _)| measure != "number")
}

/// A change of unit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Conversion {
    times: f64,
    over: f64,
}

impl Conversion {
    pub const NONE: Self = Self { times: 1.0, over: 1.0 };

    /// The conversion between two units; the empty unit is that of a plain number.
    pub fn between(from: &str, to: &str, h: Option<f64>) -> Result<Self, String> {
        match (lookup(from, h), lookup(to, h)) {
            _ if spelling(from) == spelling(to) => Ok(Self::NONE),
            (Some((given, Some(from))), Some((wanted, Some(to)))) if given == wanted => {
                // Dividing by an exact power of ten gives 25 mK the same bits as 0.025 K.
                let over = to / from;
                Ok(if over.fract() == 0.0 {
                    Self { times: 1.0, over }
                } else {
                    Self { times: from / to, over: 1.0 }
                })
            }
            _ if to.is_empty() => Err(format!(
                "the header gives the unit {}, but this column is read as it stands; remove the unit",
                quoted(from)
            )),
            _ => Err(format!("the unit {} cannot be converted to {to}", quoted(from))),
        }
    }

    pub fn apply(self, value: f64) -> f64 {
        value * self.times / self.over
    }
}
