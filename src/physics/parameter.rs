//! The parameters that a model declares.

/// The values for which a model makes sense.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Domain {
    /// Any finite number.
    Any,
    /// Above zero.
    Positive,
    /// From the first bound to the second.
    Within(f64, f64),
}

impl Domain {
    /// Zero or more.
    pub const NOT_NEGATIVE: Self = Self::Within(0.0, f64::INFINITY);

    /// What is allowed, if `value` is not.
    pub fn objection(self, value: f64) -> Option<String> {
        match self {
            Self::Positive if value <= 0.0 => Some("above 0".to_owned()),
            Self::Within(low, f64::INFINITY) if value < low => Some(format!("at least {low}")),
            Self::Within(low, high) if value < low || value > high => {
                Some(format!("from {low} to {high}"))
            }
            _ => None,
        }
    }
}

/// A parameter of a signal or a corruption.
#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    /// Its name in a spec.
    pub name: String,
    /// Its unit, or nothing.
    pub unit: &'static str,
    /// The values that it may take.
    pub domain: Domain,
    /// Its value if a spec gives none.
    pub default: Option<f64>,
}

impl Declared {
    /// A parameter that a spec must give.
    pub fn new(name: impl Into<String>, unit: &'static str, domain: Domain) -> Self {
        Self { name: name.into(), unit, domain, default: None }
    }

    /// The same, with a default.
    pub fn or(self, default: f64) -> Self {
        Self { default: Some(default), ..self }
    }
}
