//! Applies the models of a results folder to a user's spectra or parameters.

mod input;
mod output;

use std::collections::BTreeMap;

use ndarray::{Array2, ArrayView2, Axis};
use rayon::prelude::*;

pub use self::input::Input;
pub use self::output::HEADERS;
use super::check::{self, CHECK_FILE, Check, EMULATOR_FOLDER, Misfit, Tolerance, Verdict};
use super::forward::Forward;
use super::model::{Model, versioned};
use super::results::{IndexedRun, Results};
use super::values::row;
use crate::learn::posterior::Mixture;
use crate::physics::axis::Axis as Channels;

/// The models of one trial, ready to answer.
pub struct Predictor {
    /// Each model by name, with the one that it comes after.
    models: BTreeMap<String, (Model, Option<String>)>,
    checker: Option<Checker>,
}

struct Checker {
    forward: Forward,
    tolerance: Tolerance,
    limit: Misfit,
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
            match (&self.checker, inputs.variables()) {
                (None, []) => answer.is_checked = false,
                (Some(checker), []) => self.check(checker, row(rows, index), answer),
                (_, variables) => {
                    if let Some((variable, value)) =
                        variables.iter().zip(row(rows, index)).find(|(variable, value)| {
                            !(variable.range[0]..=variable.range[1]).contains(*value)
                        })
                    {
                        answer.objection = Some(format!(
                            "{} = {value} lies outside the training range, {} to {}",
                            variable.name, variable.range[0], variable.range[1]
                        ));
                    }
                }
            }
        });
        answers
    }

    /// Refines the models' answer to the best fit within the prior, and objects if that is still bad.
    fn check(
        &self,
        Checker { forward, tolerance, limit }: &Checker,
        data: &[f64],
        answer: &mut Answer,
    ) {
        let said = |wanted: &str| {
            let mut values = answer.models.iter().flat_map(|(name, (values, _))| {
                self.models[name].0.description.targets.variables().iter().zip(values)
            });
            values
                .find(|(variable, _)| variable.name == wanted)
                .map(|(variable, &value)| variable.natural(value))
        };
        let start = forward.varying().map(|(name, prior)| {
            said(name)
                .map(|value| prior.position(value))
                .filter(|position| position.is_finite())
                .map_or(0.5, |position| position.clamp(0.0, 1.0))
        });
        let fit = check::judge(forward, *tolerance, *limit, data, start.collect());
        if !fit.misfit.is_within(*limit) {
            let channels = self.axis().shown();
            let worst =
                fit.residual.iter().position(|value| value.abs() == fit.misfit.peak).unwrap_or(0)
                    % channels.len();
            let edges: Vec<_> = forward
                .varying()
                .zip(&fit.point)
                .filter(|(_, position)| !(1e-6..1.0 - 1e-6).contains(*position))
                .map(|((name, _), _)| name.as_str())
                .collect();
            let edges = if edges.is_empty() {
                String::new()
            } else {
                format!("; the fit presses against the range of {}", edges.join(", "))
            };
            let size = |value: f64| {
                if value < 1e5 { format!("{value:.1}") } else { format!("{value:.2e}") }
            };
            let (chi2, peak, place, unit) = (
                size(fit.misfit.chi2),
                size(fit.misfit.peak),
                channels[worst],
                self.axis().unit.name(),
            );
            answer.objection = Some(format!(
                "the best fit within the prior has χ² = {chi2} and a residual of {peak}σ at {place:.4} {unit}, where simulated spectra stay within {} and {}σ{edges}",
                size(limit.chi2),
                size(limit.peak),
            ));
        }
        answer.fit = Some(fit);
    }
}
