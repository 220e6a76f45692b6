//! Checks the samplers, the tests and the split.

use super::Roles;
use crate::sampling::{MAX_DIMENSIONS, Method};
use crate::spec::error::{Fault, refuse};
use crate::spec::sections::{MOST_SAMPLES, Portion, Sampler, Signal, Spec, SplitSettings};

const FORECAST_REPEATS: usize = 200;

pub fn resolve(spec: &mut Spec, roles: &Roles) -> Result<(), Fault> {
    let is_table = matches!(spec.signal, Signal::Table(_));
    if roles.sampled.is_empty() && !spec.models.is_empty() {
        return refuse("parameters", "none has a range, so there is nothing to learn");
    }
    if roles.sampled.len() > MAX_DIMENSIONS {
        return refuse(
            "parameters",
            format!("{} vary, and at most {MAX_DIMENSIONS} may", roles.sampled.len()),
        );
    }
    match &mut spec.sampler {
        Some(_) if is_table => {
            return Err(Fault::new("sampler", "a table brings its own rows")
                .help("delete the section or, if it is inherited, write remove = [\"sampler\"]"));
        }
        Some(sampler) => check_sampler("sampler", sampler, roles)?,
        None => {}
    }
    for (name, test) in &mut spec.tests {
        let key = format!("tests.{name}");
        let own_rows = test.sampler.is_some() || test.parameters.is_some();
        if own_rows && is_table {
            return refuse(
                key,
                "a table has no signals but its rows, so a test of it takes only `corruptions`",
            );
        }
        let draws_universes =
            matches!(&spec.signal, Signal::ExcursionSet(settings) if settings.halos.is_simulated());
        if test.own_density && !(own_rows && draws_universes) {
            return refuse(
                format!("{key}.own_density"),
                "it needs an `excursion-set` signal that is not read from files, and the test's own `sampler` or `parameters`",
            );
        }
        match (&mut test.sampler, &test.parameters, test.repeats) {
            (Some(_), Some(_), _) => {
                return refuse(
                    format!("{key}.sampler"),
                    "a test at fixed `parameters` has no design; `repeats` sets how often it is observed",
                );
            }
            (_, None, Some(_)) => {
                return refuse(
                    format!("{key}.repeats"),
                    "only a test at fixed `parameters` is repeated",
                );
            }
            (None, Some(_), _) => test.repeats = test.repeats.or(Some(FORECAST_REPEATS)),
            (Some(sampler), ..) => {
                sampler.randomize = true;
                check_sampler(&format!("{key}.sampler"), sampler, roles)?;
            }
            (None, None, None) => {}
        }
    }
    check_split(&mut spec.split)
}

fn check_sampler(key: &str, sampler: &mut Sampler, roles: &Roles) -> Result<(), Fault> {
    for (name, &points) in sampler.points.iter().flatten() {
        if !roles.sampled.contains(name) {
            return Err(Fault::unknown(
                format!("{key}.points.{name}"),
                "sampled parameter",
                name,
                &roles.sampled,
            ));
        }
        if points < 2 {
            return refuse(
                format!("{key}.points.{name}"),
                "a grid has at least 2 points along a parameter",
            );
        }
    }
    let listed = sampler
        .points
        .as_ref()
        .filter(|points| !points.is_empty())
        .map(|points| points.values().map(|&count| count as f64).product::<f64>());
    match (listed, sampler.samples) {
        (Some(total), _) if total > MOST_SAMPLES as f64 => refuse(
            format!("{key}.points"),
            format!("that is {total} points, and at most {MOST_SAMPLES} are allowed"),
        ),
        (Some(total), Some(samples)) if samples as f64 != total => {
            refuse(format!("{key}.samples"), format!("`points` makes {total}; give one of the two"))
        }
        (None, None) => refuse(
            format!("{key}.samples"),
            "it is missing; expected a whole number, or `points` for a grid",
        ),
        (None, Some(samples))
            if sampler.method == Method::Grid && samples.ilog2() < roles.sampled.len() as u32 =>
        {
            refuse(
                format!("{key}.samples"),
                format!(
                    "a grid over {0} parameters needs at least 2^{0} points; list fewer in `points`",
                    roles.sampled.len()
                ),
            )
        }
        _ => Ok(()),
    }
}

fn check_split(split: &mut SplitSettings) -> Result<(), Fault> {
    // Folds take the place of an inherited `test`.
    split.test =
        split.folds.is_none().then(|| split.test.unwrap_or(SplitSettings::DEFAULT).normalised());
    split.validation = Some(split.validation.unwrap_or(SplitSettings::DEFAULT).normalised());
    for (key, portion) in [("split.test", split.test), ("split.validation", split.validation)] {
        if matches!(portion, Some(Portion::Share(share)) if share >= 1.0) {
            return refuse(
                key,
                "that leaves no rows to train on; expected a share below 1, or a whole number of rows",
            );
        }
    }
    Ok(())
}
