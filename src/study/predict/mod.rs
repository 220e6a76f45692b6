//! Applies the models of a results folder to a user's spectra or parameters.

mod input;
mod output;

use std::collections::BTreeMap;

use ndarray::{Array2, ArrayView2, Axis};
use rayon::prelude::*;

pub use self::input::Input;
use super::check::{self, CHECK_FILE, Check, Checker, EMULATOR_FOLDER, Verdict};
use super::forward::Forward;
use super::model::{Model, versioned};
use super::results::{IndexedRun, Results};
use super::values::{Prior, Variable, row};
use crate::learn::posterior::Mixture;
use crate::physics::axis::Axis as Channels;
use crate::spec::sections::Kind;

/// The models of one trial, ready to answer.
pub struct Predictor {
    /// Each model by name, with the one that it comes after.
    models: BTreeMap<String, (Model, Option<String>)>,
    checker: Option<Checker>,
    /// The unit of each parameter that has one.
    units: BTreeMap<String, String>,
}

/// A model's values on the scored scale, and any posterior.
type Said = (Vec<f64>, Option<Mixture>);

/// What the models say of one row of a file.
pub struct Answer {
    /// From each model that could answer.
    models: BTreeMap<String, Said>,
    fit: Option<Verdict>,
    /// Why the simulations cannot explain it.
    pub objection: Option<String>,
    is_checked: bool,
}

impl Predictor {
    /// Loads one fold of one trial. Without `checked`, spectra are not fitted.
    pub fn load(
        results: &Results,
        run: &IndexedRun,
        units: &BTreeMap<String, String>,
        fold: usize,
        checked: bool,
    ) -> Result<Self, String> {
        let models = run.models.iter().map(|(name, after)| {
            Ok((name.clone(), (results.model(&run.fold_folder(name, fold))?, after.clone())))
        });
        let path = format!("{}/{CHECK_FILE}", run.folder);
        let checker = || {
            let Check { tolerance, limit, physics, .. } =
                versioned(CHECK_FILE, &results.read(&path)?, check::FORMAT)?;
            let emulator = physics
                .formula
                .is_none()
                .then(|| results.model(&format!("{}/{EMULATOR_FOLDER}", run.folder)))
                .transpose()?;
            Ok::<_, String>(Forward::new(physics, emulator).map(|forward| Checker {
                forward,
                tolerance,
                limit,
            }))
        };
        Ok(Self {
            models: models.collect::<Result<_, String>>()?,
            checker: if checked && results.lists(&path) { checker()? } else { None },
            units: units.clone(),
        })
    }

    /// The models from the one that sees the data to `name`.
    fn chain<'a>(&'a self, name: &'a String) -> Vec<&'a String> {
        let earlier = |name: &&'a String| {
            self.models[*name].1.as_ref().filter(|before| self.models.contains_key(*before))
        };
        let mut chain: Vec<_> =
            std::iter::successors(Some(name), earlier).take(self.models.len()).collect();
        chain.reverse();
        chain
    }

    fn first(&self, name: &String) -> &Model {
        &self.models[self.chain(name)[0]].0
    }

    /// The models that answer: the one `named`, or else all that take spectra, or else the first emulator's like.
    pub fn choose(&self, named: Option<&str>) -> Result<Vec<String>, String> {
        let names: Vec<_> = self.models.keys().cloned().collect();
        if let Some(name) = named {
            let unknown = || crate::spec::Fault::unknown("", "model", name, &names);
            return self
                .models
                .get_key_value(name)
                .map(|(name, _)| vec![name.clone()])
                .ok_or_else(|| format!("--model: {}", unknown().cause));
        }
        let inputs = |name: &String| self.first(name).description.inputs.variables();
        let leader = names
            .iter()
            .find(|name| inputs(name).is_empty())
            .or(names.first())
            .ok_or("the results hold no model")?;
        Ok(names.iter().filter(|name| inputs(name) == inputs(leader)).cloned().collect())
    }

    /// Whether the `chosen` models take spectra, and not parameters.
    pub fn takes_spectra(&self, chosen: &[String]) -> bool {
        self.first(&chosen[0]).description.inputs.is_spectrum()
    }

    /// Whether any of the `chosen` models gives a posterior.
    pub fn gives_samples(&self, chosen: &[String]) -> bool {
        chosen.iter().any(|name| self.models[name].0.description.kind == Kind::Posterior)
    }

    fn axis(&self) -> &Channels {
        &self.models.values().next().expect("a model was chosen").0.description.axis
    }

    /// Passes rows through a model's chain. A row that cannot be scaled spoils no other.
    fn answer_with(&self, name: &String, rows: ArrayView2<f64>) -> Vec<Result<Said, String>> {
        let step = |(inputs, _): (Option<Array2<f64>>, _), name: &&String| {
            self.models[*name]
                .0
                .answer(inputs.as_ref().map_or(rows.view(), |array| array.view()))
                .map(|(values, posteriors)| (Some(values), posteriors))
        };
        match self.chain(name).iter().try_fold((None, Vec::new()), step) {
            Ok((values, posteriors)) => {
                let (values, mut posteriors) =
                    (values.expect("a chain has a model"), posteriors.into_iter());
                let finite = |(values, posterior): (Vec<f64>, _)| {
                    if values.iter().all(|value| value.is_finite()) {
                        Ok((values, posterior))
                    } else {
                        Err("the answer overflows".to_owned())
                    }
                };
                values
                    .rows()
                    .into_iter()
                    .map(|values| (values.to_vec(), posteriors.next()))
                    .map(finite)
                    .collect()
            }
            Err(error) if rows.nrows() == 1 => vec![Err(error.to_string())],
            Err(_) => rows
                .axis_chunks_iter(Axis(0), 1)
                .flat_map(|row| self.answer_with(name, row))
                .collect(),
        }
    }

    /// The answers of the `chosen` models to rows that an [`Input`] gave.
    pub fn answer(&self, chosen: &[String], rows: &Array2<f64>) -> Vec<Answer> {
        let inputs = &self.first(&chosen[0]).description.inputs;
        let scored = (!inputs.is_spectrum()).then(|| inputs.scored(rows.clone()));
        let mut answers: Vec<_> = (0..rows.nrows())
            .map(|_| Answer {
                models: BTreeMap::new(),
                fit: None,
                objection: None,
                is_checked: true,
            })
            .collect();
        for name in chosen {
            for (answer, result) in answers
                .iter_mut()
                .zip(self.answer_with(name, scored.as_ref().unwrap_or(rows).view()))
            {
                match result {
                    Ok(said) => drop(answer.models.insert(name.clone(), said)),
                    Err(cause) => {
                        answer.objection = Some(format!("model `{name}` cannot take it: {cause}"))
                    }
                }
            }
        }
        answers.par_iter_mut().enumerate().for_each(|(index, answer)| {
            let row = row(rows, index);
            match (&self.checker, inputs.variables()) {
                (None, []) => answer.is_checked = false,
                // The models have objected to a value that is not finite.
                (Some(_), []) if !row.iter().all(|value| value.is_finite()) => {}
                (Some(checker), []) => {
                    let fit = checker.judge(row, self.start(&checker.forward, answer));
                    answer.objection = checker.objection(row, &fit).or(answer.objection.take());
                    answer.fit = Some(fit);
                }
                (_, variables) => {
                    answer.objection = beyond_range(variables, row).or(answer.objection.take());
                }
            }
        });
        answers
    }

    /// Where a fit starts: at the models' answer, and in the middle of the ranges that they say nothing of.
    fn start(&self, forward: &Forward, answer: &Answer) -> Vec<f64> {
        let said = |wanted: &str| {
            let mut values = answer.models.iter().flat_map(|(name, (values, _))| {
                self.models[name].0.description.targets.variables().iter().zip(values)
            });
            values
                .find(|(variable, _)| variable.name == wanted)
                .map(|(variable, &value)| variable.natural(value))
        };
        let position = |(name, prior): &(String, Prior)| {
            let position = said(name).map(|value| prior.position(value));
            position.filter(|position| position.is_finite()).unwrap_or(0.5).clamp(0.0, 1.0)
        };
        forward.varying().map(position).collect()
    }
}

/// Names the first parameter that an emulator would have to extrapolate to.
fn beyond_range(variables: &[Variable], row: &[f64]) -> Option<String> {
    variables.iter().zip(row).find_map(|(Variable { name, range: [low, high], .. }, value)| {
        (!(low..=high).contains(&value))
            .then(|| format!("{name} = {value} is beyond the training range, {low} to {high}"))
    })
}
