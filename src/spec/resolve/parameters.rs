//! Matches `[parameters]` with what the signal and the corruptions declare.

use super::Roles;
use crate::physics::parameter::{Declared, Domain};
use crate::spec::error::{Fault, refuse};
use crate::spec::sections::{Parameter, Signal, Spec};

/// The largest size of a bound, so that products and squares of values stay finite.
const LARGEST: f64 = 1e100;

pub fn resolve(spec: &mut Spec) -> Result<Roles, Fault> {
    let is_given = |name: &str| spec.parameters.contains_key(name);
    let own = spec.corruptions.parameters(is_given);
    let of_tests: Vec<_> =
        spec.tests.values().flat_map(|test| test.corruptions.parameters(is_given)).collect();
    let of_signal = spec.signal.parameters(spec.background()).unwrap_or_else(|| {
        let is_free = |(name, parameter): &(&String, &Parameter)| {
            parameter.details().product.is_none()
                && own.iter().chain(&of_tests).all(|taken| taken.name != **name)
        };
        spec.parameters
            .iter()
            .filter(is_free)
            .map(|(name, _)| Declared::new(name, "", Domain::Any))
            .collect()
    });
    let declared: Vec<_> = of_signal.iter().chain(&own).chain(&of_tests).collect();
    let mut known: Vec<_> = Vec::new();
    for name in declared.iter().map(|declared| declared.name.as_str()) {
        if !known.contains(&name) {
            known.push(name);
        }
    }

    for (name, parameter) in &spec.parameters {
        let key = format!("parameters.{name}");
        let is_column = matches!(spec.signal, Signal::Table(_))
            && of_signal.iter().any(|declared| declared.name == *name);
        match (parameter.details().product, declared.iter().find(|declared| declared.name == *name))
        {
            _ if spec.signal.reported().contains(name) => {
                return refuse(
                    key,
                    "the signal reports this; name it in a model's `targets` instead",
                );
            }
            (Some(_), Some(_)) => {
                return refuse(
                    key,
                    "a parameter of the signal or a corruption cannot be a product",
                );
            }
            (Some(factors), None) => check_product(spec, &key, parameter, &factors)?,
            (None, Some(declared)) => check_values(&key, parameter, declared, is_column)?,
            (None, None) => {
                let fault = Fault::unknown(key, "parameter", name, &known);
                return Err(Fault {
                    cause: format!(
                        "nothing uses this parameter; the signal and corruptions take {}",
                        known.join(", ")
                    ),
                    ..fault
                });
            }
        }
    }
    for declared in declared
        .iter()
        .filter(|declared| !spec.parameters.contains_key(&declared.name))
        .collect::<Vec<_>>()
    {
        let missing = || {
            Fault::new(
                format!("parameters.{}", declared.name),
                "it is missing and has no default; give it a value or a range [low, high]",
            )
        };
        spec.parameters
            .insert(declared.name.clone(), Parameter::Fixed(declared.default.ok_or_else(missing)?));
    }
    for (name, test) in &spec.tests {
        for (parameter, value) in test.parameters.iter().flatten() {
            let key = format!("tests.{name}.parameters.{parameter}");
            let declared = declared
                .iter()
                .find(|declared| declared.name == *parameter)
                .ok_or_else(|| Fault::unknown(&key, "parameter", parameter, &known))?;
            let within = spec.parameters[parameter]
                .details()
                .range
                .map_or(declared.domain, |[low, high]| Domain::Within(low, high));
            if let Some(allowed) = within.objection(*value) {
                return refuse(
                    key,
                    format!("it must be {allowed}, since the models know nothing else"),
                );
            }
        }
    }

    for parameter in
        spec.parameters.values_mut().filter(|parameter| !matches!(parameter, Parameter::Fixed(_)))
    {
        *parameter = shortest(parameter);
    }
    let names = |declared: &[Declared]| {
        declared.iter().map(|declared| declared.name.clone()).collect::<Vec<_>>()
    };
    let built_in =
        declared.iter().map(|declared| (declared.name.clone(), declared.unit.to_owned()));
    let given = spec
        .parameters
        .iter()
        .filter_map(|(name, parameter)| Some((name.clone(), parameter.details().unit?)));
    Ok(Roles {
        signal: names(&of_signal),
        sampled: [names(&of_signal), names(&own)]
            .concat()
            .into_iter()
            .filter(|name| spec.parameters[name].varies())
            .collect(),
        units: built_in.chain(given).filter(|(_, unit)| !unit.is_empty()).collect(),
    })
}

/// One spelling for each meaning, so that writing out a default changes nothing.
fn shortest(parameter: &Parameter) -> Parameter {
    let mut details = parameter.details();
    details.scale = details.scale.filter(|_| parameter.samples_log());
    details.score = details.score.filter(|_| parameter.scores_log() != parameter.samples_log());
    match details.range {
        Some(range) if details == Parameter::Range(range).details() => Parameter::Range(range),
        _ => Parameter::Detailed(details),
    }
}

fn check_values(
    key: &str,
    parameter: &Parameter,
    declared: &Declared,
    is_column: bool,
) -> Result<(), Fault> {
    let details = parameter.details();
    let values = match (parameter, details.range) {
        (Parameter::Fixed(_), _) if is_column => {
            return refuse(key, "a table's parameter is one of its columns; write `{}` or a range");
        }
        (Parameter::Fixed(value), _) => vec![*value],
        (_, Some([low, high])) if low > high => {
            return Err(Fault::new(
                key,
                "the range is reversed; expected [low, high] with low below high",
            )
            .help(format!("write [{high}, {low}]")));
        }
        (_, Some([low, high])) if low == high => {
            return Err(Fault::new(
                key,
                "the range is empty; expected [low, high] with low below high",
            )
            .help(format!("to fix the value, write {low}")));
        }
        (_, Some(range)) => range.into(),
        (_, None) if is_column => Vec::new(),
        (_, None) => {
            return refuse(
                key,
                "it needs a `range = [low, high]`; only a table's columns can do without",
            );
        }
    };
    if details.unit.is_some() && (!declared.unit.is_empty() || declared.domain != Domain::Any) {
        return refuse(format!("{key}.unit"), "the model that takes this parameter fixes its unit");
    }
    let logarithmic = parameter.samples_log() || parameter.scores_log();
    for value in values {
        if let Some(allowed) =
            declared.domain.objection(value).or(Domain::Within(-LARGEST, LARGEST)
                .objection(value)
                .map(|_| format!("at most {LARGEST:e} in size")))
        {
            return refuse(key, format!("its values must be {allowed}"));
        }
        if logarithmic && value <= 0.0 {
            return refuse(key, "a log scale needs values above 0");
        }
    }
    Ok(())
}

fn check_product(
    spec: &Spec,
    key: &str,
    parameter: &Parameter,
    factors: &[String],
) -> Result<(), Fault> {
    if parameter.details().range.is_some() {
        return refuse(
            format!("{key}.range"),
            "a product spans the product of its factors' bounds, and takes no range",
        );
    }
    let plain: Vec<_> = spec
        .parameters
        .iter()
        .filter(|(_, other)| other.details().product.is_none())
        .map(|(name, _)| name)
        .collect();
    for (index, factor) in factors.iter().enumerate() {
        if !plain.contains(&factor) {
            return Err(Fault::unknown(format!("{key}.product.{index}"), "factor", factor, &plain));
        }
    }
    if factors.iter().all(|factor| !spec.parameters[factor].varies()) {
        return refuse(key, "every factor is fixed, so the product never varies");
    }
    Ok(())
}
