//! Checks what the schema cannot, between keys, and fills in every default.

mod data;
mod models;
mod observation;
mod parameters;

use std::collections::BTreeMap;

use super::error::{Fault, refuse};
use super::recipe::Situation;
use super::sections::{Model, Spec};

/// What each parameter of a spec is used for.
#[derive(Clone, Debug, Default)]
pub struct Roles {
    /// The signal's parameters, in the order in which it declares them.
    pub signal: Vec<String>,
    /// Those of the signal and then of the spec's own corruptions that vary from row to row.
    pub sampled: Vec<String>,
    /// The unit of each parameter that has one.
    pub units: BTreeMap<String, String>,
}

impl Roles {
    /// The signal's parameters that vary.
    pub fn sampled_by_signal(&self) -> Vec<String> {
        self.sampled.iter().filter(|name| self.signal.contains(name)).cloned().collect()
    }

    /// What a model of this spec has to learn from.
    pub fn situation(&self, spec: &Spec, model: &Model) -> Situation {
        Situation::new(
            model,
            spec.axis.unit.is_wavenumber(),
            &spec.corruptions,
            self.sampled.len() > self.sampled_by_signal().len(),
            self.sampled_by_signal().len(),
        )
    }

    /// Fills in a model that the spec does not list, such as an emulator that another one needs.
    pub fn complete(&self, spec: &Spec, model: &Model) -> Result<Model, Fault> {
        models::complete(spec, self, "models", model)
    }
}

pub fn resolve(spec: &mut Spec) -> Result<Roles, Fault> {
    for (section, names) in [
        ("parameters", spec.parameters.keys().collect::<Vec<_>>()),
        ("models", spec.models.keys().collect()),
        ("tests", spec.tests.keys().collect()),
    ] {
        check_names(section, &names)?;
    }
    spec.cosmology = serde_json::from_value(super::without_nulls(&spec.background()))
        .expect("the two have the same fields");
    observation::resolve(spec)?;
    let roles = parameters::resolve(spec)?;
    data::resolve(spec, &roles)?;
    models::resolve(spec, &roles)?;
    Ok(roles)
}

/// Names become columns, folders and files, so they are kept plain and distinct in any letter case.
fn check_names(section: &str, names: &[&String]) -> Result<(), Fault> {
    const MOST_NAMES: usize = 256;
    let reserved: &[&str] = match section {
        "parameters" => &["mean", "signal", "observed"],
        "models" => &["combined"],
        _ => &["holdout"],
    };
    if names.len() > MOST_NAMES {
        return refuse(
            section,
            format!("it has {} entries, and at most {MOST_NAMES} are allowed", names.len()),
        );
    }
    for (index, name) in names.iter().enumerate() {
        let key = format!("{section}.{name}");
        let plain = name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-')
            && !name.starts_with('-');
        if !plain || !(1..=64).contains(&name.len()) {
            return refuse(
                key,
                format!("`{name}` cannot be a name; use 1 to 64 letters, digits, `_` and `-`"),
            );
        }
        if reserved.contains(&name.to_lowercase().as_str()) {
            return refuse(
                key,
                format!(
                    "the name `{name}` has a meaning of its own in the results; choose another"
                ),
            );
        }
        if let Some(twin) = names[..index]
            .iter()
            .find(|other| other.to_lowercase() == name.to_lowercase())
            .filter(|_| section != "parameters")
        {
            return refuse(key, format!("it differs from `{twin}` only in letter case"));
        }
    }
    Ok(())
}
