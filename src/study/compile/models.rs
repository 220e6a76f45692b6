//! Adds the stages that split rows and that scale, train and test models.

use std::collections::BTreeMap;

use super::Trial;
use super::dataset::Dataset;
use crate::engine::{Port, StageId};
use crate::learn::regressors::Regressor;
use crate::learn::scaling::Scaling;
use crate::sampling::{Method, split_sizes};
use crate::spec::sections::{Auto, Kind, Model, Side, Signal};
use crate::spec::{Fault, plain_text, recipe, without_nulls};
use crate::study::examples::{Examples, Feed, Redraw};
use crate::study::model::{Learner, ModelPorts};
use crate::study::stages::choose::Choose;
use crate::study::stages::evaluate::{self, Baseline, Evaluate, MEAN};
use crate::study::stages::report::{Evaluation, RunPorts};
use crate::study::stages::scale::{Scale, ScalerPorts};
use crate::study::stages::split::{Split, TEST, TRAIN, VALIDATION};
use crate::study::stages::train::Train;
use crate::study::values::Named;

/// A scaler sees redraws until it has about this many rows, so that few signals still show it the noise floor.
const SCALER_ROWS: usize = 4000;

/// One division of the rows.
pub struct Fold {
    pub split: StageId,
    /// The expected numbers of training, validation and test rows.
    pub sizes: [usize; 3],
    /// What its labels end in.
    pub suffix: String,
}

impl Trial<'_> {
    pub(super) fn models(
        &mut self,
        data: &Dataset,
        tests: &[(&str, Dataset)],
        ports: &mut RunPorts,
    ) -> Result<(), Fault> {
        let (folds, mut trained) = (self.folds(data)?, BTreeMap::new());
        for (name, model) in &self.spec.models {
            let stages = folds
                .iter()
                .map(|fold| self.model(name, model, data, fold))
                .collect::<Result<Vec<_>, _>>()?;
            ports
                .trainings
                .insert(name.clone(), stages.iter().copied().map(RunPorts::training).collect());
            trained.insert(name, stages);
        }
        for (test, rows) in
            [("holdout", data)].into_iter().chain(tests.iter().map(|(name, rows)| (*name, rows)))
        {
            let point = self.spec.tests.get(test).and_then(|test| test.parameters.as_ref());
            for (name, model) in &self.spec.models {
                let mut chain: Vec<_> = std::iter::successors(Some(name), |name| {
                    self.spec.models[*name].after.as_ref()
                })
                .collect();
                chain.reverse();
                // Whatever a model trained on, a test gives it what was observed.
                let given = self.spec.models[chain[0]]
                    .inputs
                    .clone()
                    .filter(|side| side.parameters().is_some())
                    .unwrap_or(Side::Observed);
                let targets = sides(model)[1];
                let has_spectra = targets.parameters().is_none();
                let mut pooled = Vec::new();
                for (index, fold) in folds.iter().enumerate() {
                    let baseline =
                        has_spectra.then(|| self.baseline(targets, data, fold)).transpose()?;
                    let chain =
                        chain.iter().map(|name| ModelPorts::of(trained[name][index])).collect();
                    pooled.push(evaluate::Fold {
                        chain,
                        rows: (!rows.has_own_rows).then(|| fold.split.output(TEST)),
                        baseline,
                    });
                }
                let size = folds
                    .iter()
                    .map(|fold| if rows.has_own_rows { rows.rows } else { fold.sizes[2] })
                    .sum();
                let examples = self.examples(&[&given, targets], rows, None)?;
                let task = Evaluate {
                    examples,
                    folds: pooled,
                    axis: self.inputs.axis.clone(),
                    forecast: point.is_some(),
                    size,
                    key: format!("models.{name}"),
                };
                let mut evaluation = Evaluation::new(
                    test,
                    name,
                    self.add(&format!("evaluate/{name}/{test}"), task),
                    self.seed.trial == 0,
                    has_spectra,
                );
                if let Some(point) = point.filter(|_| model.kind == Kind::Posterior) {
                    evaluation.forecast = Some([self.fisher(test, name, point, targets, rows)?]);
                }
                ports.evaluations.push(evaluation);
            }
        }
        ports.extras = self.check(data, &folds[0])?;
        Ok(())
    }

    fn folds(&mut self, data: &Dataset) -> Result<Vec<Fold>, Fault> {
        let (settings, twins) = (&self.spec.split, self.twins(data)?);
        let holdouts = settings.holdouts();
        let fold = |(index, &test)| {
            let validation = settings.validation();
            let is_test_sound =
                split_sizes(data.rows, test, crate::sampling::Share::Count(0)).is_ok();
            let key = if is_test_sound {
                "split.validation"
            } else if settings.folds.is_some() {
                "split.folds"
            } else {
                "split.test"
            };
            let sizes =
                split_sizes(data.rows, test, validation).map_err(|cause| Fault::new(key, cause))?;
            let suffix = if holdouts.len() > 1 { format!("/fold {index}") } else { String::new() };
            let split = self.add(
                &format!("split{suffix}"),
                Split { rows: data.rows, test, validation, seed: self.seed, twins: twins.clone() },
            );
            Ok(Fold { split, sizes, suffix })
        };
        holdouts.iter().enumerate().map(fold).collect()
    }

    /// The columns by which rows can be twins: in a table or on a grid, the signal's parameters that are targets.
    fn twins(&self, data: &Dataset) -> Result<Named<crate::study::values::Column>, Fault> {
        if !matches!(self.spec.signal, Signal::Table(_))
            && self.spec.sampler.as_ref().is_none_or(|sampler| sampler.method != Method::Grid)
        {
            return Ok(Named::default());
        }
        let targets: Vec<_> = self
            .spec
            .models
            .values()
            .filter_map(|model| sides(model)[1].parameters())
            .flatten()
            .cloned()
            .collect();
        let factors: Vec<_> =
            self.variables(&targets)?.into_iter().flat_map(|variable| variable.factors).collect();
        let all = self.cell.roles.sampled_by_signal();
        let targeted: Vec<_> = all.iter().filter(|name| factors.contains(name)).cloned().collect();
        Ok(data.columns_of(if targeted.is_empty() { &all } else { &targeted }))
    }

    pub(super) fn examples(
        &self,
        sides: &[&Side],
        data: &Dataset,
        redraw: Option<Redraw>,
    ) -> Result<Examples, Fault> {
        let feed = |side: &&Side| match side {
            Side::Observed => Ok(Feed::Observed(data.observed.clone())),
            Side::Signal => Ok(Feed::Signal(data.signal.clone())),
            Side::Parameters(names) => self.variables(names).map(Feed::Parameters),
        };
        let sides = sides.iter().map(feed).collect::<Result<Vec<_>, _>>()?;
        let factors: Vec<_> = sides
            .iter()
            .flat_map(Feed::variables)
            .flat_map(|variable| variable.factors.clone())
            .collect();
        if let Some(unknown) = factors.iter().find(|factor| !data.columns.contains_key(*factor)) {
            return Err(Fault::new(
                format!("parameters.{unknown}"),
                "only a test's corruptions use it, so no model can learn a product of it",
            ));
        }
        Ok(Examples { rows: data.rows, sides, parameters: data.columns_of(&factors), redraw })
    }

    fn baseline(&mut self, targets: &Side, data: &Dataset, fold: &Fold) -> Result<Port, Fault> {
        let task = Baseline {
            examples: self.examples(&[targets], data, None)?,
            train: fold.split.output(TRAIN),
        };
        Ok(self.add(&format!("baseline{}", fold.suffix), task).output(MEAN))
    }

    /// The stage whose outputs are a model's files.
    pub(super) fn model(
        &mut self,
        name: &str,
        model: &Model,
        data: &Dataset,
        fold: &Fold,
    ) -> Result<StageId, Fault> {
        let label = |kind: &str, variant: &str| format!("{kind}/{name}{variant}{}", fold.suffix);
        let asked = model
            .training
            .as_ref()
            .map_or(Some(false), |training| training.emulated.and_then(Auto::given));
        let (reported, signal) = (self.spec.signal.reported(), self.cell.roles.sampled_by_signal());
        let can_emulate = !signal.is_empty()
            && sides(model)[1]
                .parameters()
                .is_none_or(|names| !names.iter().any(|name| reported.contains(name)));
        let may_redraw = model
            .training
            .as_ref()
            .is_some_and(|training| training.redraws != Some(Auto::Given(0)))
            && sides(model)[0].parameters().is_none();
        let worth_trying = can_emulate
            && may_redraw
            && fold.sizes[1] > 0
            && self.cell.roles.situation(self.spec, model).tries_emulator(fold.sizes[0]);
        if asked == Some(true) && !can_emulate {
            return Err(Fault::new(
                format!("models.{name}.training.emulated"),
                "an emulator needs a signal parameter that varies, and cannot give what the signal reports",
            ));
        }
        let emulator =
            asked.unwrap_or(worth_trying).then(|| self.emulator(data, fold)).transpose()?;
        let mut train = |variant: &str, emulator| {
            let task = self.training(name, model, data, fold, emulator)?;
            Ok::<_, Fault>(self.add(&label("train", variant), task))
        };
        if asked.is_some() || emulator.is_none() {
            return train("", emulator);
        }
        let candidates = [train("", None)?, train("/emulated", emulator)?];
        Ok(self.add(&label("choose", ""), Choose::among(&candidates)))
    }

    /// An emulator of the training rows' signals.
    pub(super) fn emulator(&mut self, data: &Dataset, fold: &Fold) -> Result<StageId, Fault> {
        let emulator = recipe::helper_emulator(
            self.cell.roles.sampled_by_signal(),
            fold.sizes[0],
            &self.spec.corruptions,
        );
        self.model("(emulator)", &self.cell.roles.complete(self.spec, &emulator)?, data, fold)
    }

    fn training(
        &mut self,
        name: &str,
        model: &Model,
        data: &Dataset,
        fold: &Fold,
        emulator: Option<StageId>,
    ) -> Result<Train, Fault> {
        let (key, situation, sides, rows) = (
            format!("models.{name}"),
            self.cell.roles.situation(self.spec, model),
            sides(model),
            fold.sizes[0],
        );
        let scalings = [&model.input_scaling, &model.target_scaling]
            .map(|steps| steps.clone().unwrap_or_default());
        let widths = [0, 1].map(|side| {
            scaled_width(
                sides[side].parameters().map_or(self.inputs.axis.width(), <[_]>::len),
                &scalings[side],
            )
        });
        let redraws = |emulated| {
            model
                .training
                .as_ref()
                .map_or(0, |settings| situation.redraws(settings, rows, emulated))
        };
        let learner = match (&model.training, &model.layers) {
            (Some(settings), Some(layers)) => {
                let (redraws, emulated) = (redraws(emulator.is_some()), emulator.is_some());
                Learner::Network {
                    layers: layers.clone(),
                    head: recipe::head(model),
                    training: situation.concrete(settings, rows, emulated),
                    redraws,
                    emulated,
                }
            }
            _ => {
                let regressor = Regressor::new(
                    &plain_text(&without_nulls(&model.kind)),
                    &model.regressor.unwrap_or_default(),
                )
                .expect("it was checked");
                regressor
                    .check_size(rows, widths[0], widths[1])
                    .map_err(|cause| Fault::new(format!("{key}.kind"), cause))?;
                Learner::Regressor(regressor)
            }
        };
        let redraw = Redraw {
            signal: data.signal.clone(),
            observing: data.observing.clone(),
            parameters: self.priors(&data.corrupting),
            seed: self.seed,
            emulator: None,
        };
        let mut scaler = |side: usize| {
            let draws =
                if side == 0 { (redraws(false) + 1).min(SCALER_ROWS.div_ceil(rows)) } else { 1 };
            let is_spectrum = sides[side].parameters().is_none();
            let task =
                Scale {
                    scaling: scalings[side].clone(),
                    examples: self.examples(
                        &[sides[side]],
                        data,
                        (draws > 1).then(|| redraw.clone()),
                    )?,
                    train: fold.split.output(TRAIN),
                    draws,
                    axis: is_spectrum.then(|| self.inputs.axis.clone()),
                    marginalise: self.spec.corruptions.foreground.clone().filter(|foreground| {
                        side == 0 && is_spectrum && foreground.is_marginalised()
                    }),
                    binned: (side == 0 && situation.has_binned_noise())
                        .then(|| data.observing.clone()),
                    key: format!("{key}.{}", ["input_scaling", "target_scaling"][side]),
                };
            Ok::<_, Fault>(ScalerPorts::of(self.add(
                &format!("scale/{name}/{}{}", ["inputs", "targets"][side], fold.suffix),
                task,
            )))
        };
        let (input_scaler, target_scaler) =
            (scaler(0)?, (model.kind != Kind::Posterior).then(|| scaler(1)).transpose()?);
        let is_redrawn = redraws(emulator.is_some()) > 0;
        let emulator = emulator.map(|stage| {
            (ModelPorts::of(stage), self.priors(&self.cell.roles.sampled_by_signal()))
        });
        Ok(Train {
            kind: model.kind,
            learner,
            examples: self.examples(
                &sides,
                data,
                is_redrawn.then_some(Redraw { emulator, ..redraw }),
            )?,
            train: fold.split.output(TRAIN),
            validation: fold.split.output(VALIDATION),
            redraws_validation: redraws(false) > 0,
            input_scaler,
            target_scaler,
            axis: self.inputs.axis.clone(),
            seed: self.seed,
            size: [rows, widths[0], widths[1]],
            key,
        })
    }
}

/// The inputs and targets of a resolved model.
pub fn sides(model: &Model) -> [&Side; 2] {
    [&model.inputs, &model.targets]
        .map(|side| side.as_ref().expect("defaults are filled in when a spec is loaded"))
}

/// The most values that a row has after scaling.
fn scaled_width(width: usize, steps: &[Scaling]) -> usize {
    steps
        .iter()
        .fold(width, |width, step| step.most_outputs().map_or(width, |most| most.min(width)))
}
