//! Checks models and fills in their recipes.

use super::Roles;
use crate::learn::regressors::Regressor;
use crate::spec::error::{Fault, refuse};
use crate::spec::sections::{Auto, Kind, Model, Parameter, Portion, Side, Spec};
use crate::spec::{plain_text, without_nulls};

/// The most parameters of one posterior, whose head grows with their square.
const MOST_POSTERIOR_TARGETS: usize = 32;

pub fn resolve(spec: &mut Spec, roles: &Roles) -> Result<(), Fault> {
    let completed = spec.models.iter().map(|(name, model)| {
        Ok((name.clone(), complete(spec, roles, &format!("models.{name}"), model)?))
    });
    spec.models = completed.collect::<Result<_, _>>()?;
    spec.models.keys().try_for_each(|name| check_chain(spec, name))
}

pub fn complete(spec: &Spec, roles: &Roles, key: &str, given: &Model) -> Result<Model, Fault> {
    let mut model = given.clone();
    let inputs = model.inputs.get_or_insert(Side::Observed).clone();
    let default_targets = match (&inputs, model.kind) {
        (Side::Parameters(_), _) => Side::Signal,
        (Side::Signal, _) | (_, Kind::Posterior) => Side::Parameters(roles.sampled_by_signal()),
        _ => Side::Parameters(roles.sampled.clone()),
    };
    let targets = model.targets.get_or_insert(default_targets).clone();
    check_parameters(spec, roles, &format!("{key}.inputs"), &inputs)?;
    check_parameters(spec, roles, &format!("{key}.targets"), &targets)?;
    let situation = roles.situation(spec, &model);
    model.input_scaling.get_or_insert_with(|| situation.input_scaling());
    let target_scaling = model.target_scaling.get_or_insert_with(|| situation.target_scaling());
    if let Some(step) = target_scaling.iter().position(|step| !step.is_invertible()) {
        return refuse(
            format!("{key}.target_scaling.{step}"),
            "this cannot be undone, so it suits inputs only",
        );
    }

    let kind = plain_text(&without_nulls(&model.kind));
    let is_posterior = model.kind == Kind::Posterior;
    let misplaced = [
        ("layers", given.layers.is_some() && !model.kind.is_network()),
        ("training", given.training.is_some() && !model.kind.is_network()),
        ("regressor", given.regressor.is_some() && model.kind.is_network()),
        ("components", given.components.is_some() && !is_posterior),
        ("target_scaling", !target_scaling.is_empty() && is_posterior),
        (
            "training.loss",
            given.training.as_ref().is_some_and(|training| training.loss.is_some()) && is_posterior,
        ),
    ];
    if let Some((field, _)) = misplaced.iter().find(|(_, is_misplaced)| *is_misplaced) {
        return refuse(
            format!("{key}.{field}"),
            format!("a model of kind `{kind}` does not take this key"),
        );
    }
    if !model.kind.is_network() {
        let regressor = Regressor::new(&kind, &model.regressor.unwrap_or_default())
            .map_err(|(field, cause)| Fault::new(format!("{key}.regressor.{field}"), cause))?;
        return Ok(Model { regressor: Some(regressor.settings()), ..model });
    }
    if is_posterior && targets.parameters().is_none_or(|names| names.len() > MOST_POSTERIOR_TARGETS)
    {
        return refuse(
            format!("{key}.targets"),
            format!(
                "a posterior's targets are a list of at most {MOST_POSTERIOR_TARGETS} parameters"
            ),
        );
    }

    let mut training = without_nulls(&situation.training(given.layers.is_some()));
    for (field, value) in without_nulls(&given.training.clone().unwrap_or_default())
        .as_object()
        .expect("settings are a table")
    {
        training[field] = value.clone();
    }
    let training =
        model.training.insert(serde_json::from_value(training).expect("both halves are settings"));
    let refuse_at = |field: &str, cause: &str| refuse(format!("{key}.training.{field}"), cause);
    let (redraws, emulated) =
        (training.redraws.and_then(Auto::given), training.emulated.and_then(Auto::given));
    for (field, count) in [("epochs", training.epochs), ("batch", training.batch)] {
        if count.and_then(Auto::given).is_some_and(|count| !(1..=1_000_000).contains(&count)) {
            return refuse_at(field, "expected a whole number from 1 to 1000000, or \"auto\"");
        }
    }
    if redraws > Some(10_000) {
        return refuse_at("redraws", "expected a whole number from 0 to 10000, or \"auto\"");
    } else if redraws > Some(0) && emulated == Some(false) && !situation.is_redrawable() {
        return refuse_at(
            "redraws",
            "the inputs have no random noise or varying corruption to draw again",
        );
    } else if emulated == Some(true) && (redraws == Some(0) || inputs.parameters().is_some()) {
        return refuse_at(
            "emulated",
            "emulated signals enter as redraws, so this needs `redraws` above 0 and a spectrum as input",
        );
    } else if training.patience > Some(0) && spec.split.validation == Some(Portion::Count(0)) {
        return refuse_at(
            "patience",
            "stopping early needs validation rows, but `split.validation` is 0",
        );
    }
    model.layers.get_or_insert_with(|| situation.layers());
    model.components = model.components.or(is_posterior.then(|| situation.components()));
    Ok(model)
}

fn check_parameters(spec: &Spec, roles: &Roles, key: &str, side: &Side) -> Result<(), Fault> {
    let Some(names) = side.parameters() else { return Ok(()) };
    let is_product = |(_, parameter): &(&String, &Parameter)| parameter.details().product.is_some();
    let known = [
        roles.sampled.clone(),
        spec.parameters.iter().filter(is_product).map(|(name, _)| name.clone()).collect(),
        spec.signal.reported(),
    ]
    .concat();
    if names.is_empty() {
        return refuse(
            key,
            "none of the signal's parameters has a range; list the parameters to use",
        );
    }
    for (index, name) in names.iter().enumerate() {
        let key = format!("{key}.{index}");
        match spec.parameters.get(name) {
            Some(Parameter::Fixed(_)) => {
                return refuse(
                    key,
                    format!(
                        "`{name}` is fixed, so nothing can be learnt of it; allowed: {}",
                        known.join(", ")
                    ),
                );
            }
            _ if !known.contains(name) => {
                return Err(Fault::unknown(key, "parameter", name, &known));
            }
            _ if names[..index].contains(name) => return refuse(key, "it is listed twice"),
            _ => {}
        }
    }
    Ok(())
}

/// Follows `after` to the model that sees the data.
fn check_chain(spec: &Spec, name: &str) -> Result<(), Fault> {
    let mut chain = vec![name];
    while let Some(before) = &spec.models[chain[chain.len() - 1]].after {
        let (later, key) = (
            &spec.models[chain[chain.len() - 1]],
            format!("models.{}.after", chain[chain.len() - 1]),
        );
        let earlier = spec.models.get(before).ok_or_else(|| {
            Fault::unknown(&key, "model", before, &spec.models.keys().collect::<Vec<_>>())
        })?;
        if chain.contains(&before.as_str()) {
            return refuse(
                key,
                format!(
                    "the models follow each other in a loop: {} -> {before}",
                    chain.join(" -> ")
                ),
            );
        }
        if earlier.targets != later.inputs {
            let [gives, takes] =
                [&earlier.targets, &later.inputs].map(|side| without_nulls(side).to_string());
            return Err(Fault::new(
                key,
                format!("`{before}` predicts {gives}, but this model's inputs are {takes}"),
            )
            .help(format!("set inputs = {gives}")));
        }
        chain.push(before);
    }
    Ok(())
}
