//! What is wrong with a spec, and where.

use std::fmt;

use super::document::shorten;

/// A fault at a key, before it is placed in a file.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// The dotted path of the key.
    pub key: String,
    /// What is wrong, and what is allowed.
    pub cause: String,
    /// What to do about it.
    pub help: Option<String>,
}

impl Fault {
    /// A fault at `key`.
    pub fn new(key: impl Into<String>, cause: impl fmt::Display) -> Self {
        Self { key: key.into(), cause: cause.to_string(), help: None }
    }

    /// The same, with advice.
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// A name that is none of the `known` ones, which are listed.
    pub fn unknown(
        key: impl Into<String>,
        what: &str,
        name: &str,
        known: &[impl AsRef<str>],
    ) -> Self {
        let names: Vec<_> = known.iter().map(AsRef::as_ref).collect();
        let allowed = if names.is_empty() {
            "there are none".to_owned()
        } else {
            format!("allowed: {}", names.join(", "))
        };
        Self {
            help: suggestion(name, &names),
            ..Self::new(key, format!("unknown {what} `{}`; {allowed}", shorten(name)))
        }
    }
}

/// `Err` of a fault, as in `refuse(key, cause)?`.
pub(super) fn refuse<T>(key: impl Into<String>, cause: impl fmt::Display) -> Result<T, Fault> {
    Err(Fault::new(key, cause))
}

/// "did you mean …?", if one of the `known` names is close to `name`.
pub fn suggestion(name: &str, known: &[&str]) -> Option<String> {
    let plain = |text: &str| {
        text.chars().take(100).collect::<String>().to_lowercase().replace(['_', ' '], "-")
    };
    let distance = |known: &str| {
        let (name, known) = (plain(name), plain(known));
        let is_part =
            name.len().min(known.len()) >= 4 && (known.contains(&name) || name.contains(&known));
        let edits = strsim::damerau_levenshtein(&name, &known);
        (is_part || edits <= (name.len().max(known.len()) / 3).max(1)).then_some(edits)
    };
    let closest = known
        .iter()
        .filter_map(|known| Some((distance(known)?, known)))
        .min_by_key(|(distance, _)| *distance);
    closest.map(|(_, known)| format!("did you mean `{known}`?"))
}

/// A fault with its file and line, ready to be shown.
#[derive(Clone, Debug, thiserror::Error)]
pub struct SpecError {
    /// `file:line`, or the flag that gave the value.
    pub place: String,
    /// The key, its value and the cause.
    pub message: String,
    /// The line as written, and advice.
    pub notes: Vec<String>,
}

impl fmt::Display for SpecError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}: {}", self.place, self.message)?;
        self.notes.iter().try_for_each(|note| write!(formatter, "\n  {note}"))
    }
}
