//! Adds the stages that lead from parameters to observed spectra.

use std::collections::BTreeMap;

use super::Trial;
use super::inputs::Given;
use super::instrument::Instrument;
use crate::engine::{Port, ROWS};
use crate::sampling::Method;
use crate::spec::sections::{Noise, Sampler};
use crate::spec::{Fault, plain_text, without_nulls};
use crate::study::observing::Observing;
use crate::study::stages::corrupt::Corrupt;
use crate::study::stages::instrument::{self, BINS};
use crate::study::stages::sample::{DESIGN, Sample};
use crate::study::stages::table::GivenColumns;
use crate::study::values::{Column, Named, Prior, Seed, Variable};

/// The purposes of random numbers that keep a test's rows apart from the training rows.
pub const TRAINING: &str = "training";
pub const TEST: &str = "test";

/// Where the rows of a dataset come from.
#[derive(Clone, Copy)]
pub enum Rows<'a> {
    /// The spec's own sampler or table.
    Design,
    /// A file of parameters.
    Given(&'a Given),
    /// The test of this name, which has its own sampler or point.
    Test(&'a str),
}

/// Rows of parameters with their spectra.
#[derive(Clone)]
pub struct Dataset {
    pub rows: usize,
    pub columns: BTreeMap<String, Column>,
    pub signal: Port,
    pub observed: Port,
    pub observing: Observing,
    /// The corruptions' parameters, in their order.
    pub corrupting: Vec<String>,
    pub design: Option<Port>,
    pub slice: Option<Port>,
    /// Whether its signals are not the training design's.
    pub has_own_rows: bool,
}

impl Dataset {
    /// These columns, each once.
    pub fn columns_of(&self, names: &[String]) -> Named<Column> {
        let first_mentions =
            names.iter().enumerate().filter(|(index, name)| !names[..*index].contains(name));
        first_mentions.map(|(_, name)| (name.clone(), self.columns[name].clone())).collect()
    }

    pub fn varies(&self, name: &str) -> bool {
        matches!(self.columns[name], Column::Drawn(_))
    }
}

/// `kind`, or `kind/test`.
pub fn label(kind: &str, test: &str) -> String {
    if test.is_empty() { kind.to_owned() } else { format!("{kind}/{test}") }
}

impl Trial<'_> {
    pub(super) fn priors(&self, names: &[String]) -> Named<Prior> {
        names.iter().map(|name| (name.clone(), self.inputs.priors[name])).collect()
    }

    /// Parameters, products or what the signal reports, as models take them.
    pub(super) fn variables(&self, names: &[String]) -> Result<Vec<Variable>, Fault> {
        let variable = |name: &String| {
            let Some(parameter) = self.spec.parameters.get(name) else {
                return Ok(Variable {
                    name: name.clone(),
                    factors: vec![name.clone()],
                    range: [0.0, 1.0],
                    log: false,
                });
            };
            let factors = parameter.details().product.unwrap_or_else(|| vec![name.clone()]);
            let range = factors.iter().map(|factor| self.inputs.priors[factor].bounds()).fold(
                [1.0; 2],
                |[a, b], [c, d]| {
                    let corners = [a * c, a * d, b * c, b * d];
                    [
                        corners.into_iter().fold(f64::MAX, f64::min),
                        corners.into_iter().fold(f64::MIN, f64::max),
                    ]
                },
            );
            if (parameter.scores_log() && range[0] <= 0.0) || !(range[1] - range[0]).is_finite() {
                return Err(Fault::new(
                    format!("parameters.{name}"),
                    format!(
                        "it spans {:e} to {:e}, which cannot be scored on its scale",
                        range[0], range[1]
                    ),
                ));
            }
            Ok(Variable { name: name.clone(), factors, range, log: parameter.scores_log() })
        };
        names.iter().map(variable).collect()
    }

    /// Adds a design over those of `names` that vary, and gives its size.
    fn draw(
        &mut self,
        name: &str,
        sampler: &Sampler,
        names: &[String],
        (seed, purpose): (Seed, &'static str),
        columns: &mut BTreeMap<String, Column>,
    ) -> (usize, Option<Port>) {
        let varying: Vec<_> = names
            .iter()
            .filter(|name| self.inputs.priors[*name].varies() && !columns.contains_key(*name))
            .cloned()
            .collect();
        let sample = Sample::new(sampler, self.priors(&varying), seed, purpose);
        let rows = sample.rows();
        if varying.is_empty() {
            return (rows, None);
        }
        if sample.is_fixed() && self.spec.trials > 1 {
            let method = plain_text(&without_nulls(&sampler.method));
            self.note(format!("The {method} design is the same in every trial, so its spread comes only from the split, the noise and the training. `randomize = true` varies it."));
        }
        let stage = self.add(name, sample);
        columns.extend(
            varying.into_iter().map(|name| (name.clone(), Column::Drawn(stage.output(name)))),
        );
        (rows, Some(stage.output(DESIGN)))
    }

    /// Gives every parameter that has no column yet its fixed value or a random one.
    fn fill(
        &mut self,
        test: &str,
        rows: usize,
        names: &[String],
        random: (Seed, &'static str),
        columns: &mut BTreeMap<String, Column>,
    ) {
        let sampler =
            Sampler { method: Method::Random, samples: Some(rows), points: None, randomize: false };
        self.draw(&label("sample/corruptions", test), &sampler, names, random, columns);
        for name in names {
            columns.entry(name.clone()).or_insert(Column::Fixed(self.inputs.priors[name].at(0.0)));
        }
    }

    fn corrupting(&self, instrument: &Instrument) -> Vec<String> {
        instrument
            .observing
            .corruptions
            .parameters(|name| self.spec.parameters.contains_key(name))
            .into_iter()
            .map(|declared| declared.name)
            .collect()
    }

    /// A forecast's value of a parameter.
    pub(super) fn point_value(&self, point: &BTreeMap<String, f64>, name: &str) -> f64 {
        point.get(name).copied().unwrap_or(self.inputs.priors[name].at(0.5))
    }

    pub(super) fn dataset(
        &mut self,
        test: &str,
        source: Rows,
        instrument: &Instrument,
    ) -> Result<Dataset, Fault> {
        let (roles, mut columns) = (&self.cell.roles, BTreeMap::new());
        // All cells and trials share a test's own rows.
        let random = if let Rows::Test(_) = source {
            (Seed { trial: 0, ..self.seed }, TEST)
        } else {
            (self.seed, TRAINING)
        };
        let given = if let Rows::Given(given) = source {
            Some(given)
        } else {
            self.inputs.table.as_ref().map(|(given, _)| given)
        };
        let own = if let Rows::Test(name) = source { Some(&self.spec.tests[name]) } else { None };
        let (rows, design) =
            match (given, own.and_then(|test| test.parameters.as_ref().zip(test.repeats))) {
                (Some(given), _) => {
                    let stage =
                        self.add("sample", GivenColumns { parameters: given.columns.clone() });
                    columns.extend(
                        given
                            .columns
                            .names()
                            .map(|name| (name.clone(), Column::Drawn(stage.output(name)))),
                    );
                    (given.rows, None)
                }
                (_, Some((point, repeats))) => {
                    columns.extend(
                        self.inputs.priors.keys().map(|name| {
                            (name.clone(), Column::Fixed(self.point_value(point, name)))
                        }),
                    );
                    (repeats, None)
                }
                _ => {
                    let missing = || {
                        Fault::new("sampler", "it is missing").help(
                        "add a section `[sampler]` with method = \"sobol\" and samples = 10_000",
                    )
                    };
                    let sampler = own
                        .map_or(self.spec.sampler.as_ref(), |test| test.sampler.as_ref())
                        .ok_or_else(missing)?;
                    self.draw(&label("sample", test), sampler, &roles.sampled, random, &mut columns)
                }
            };
        self.fill(
            test,
            rows,
            &[roles.signal.clone(), self.corrupting(&self.inputs.training)].concat(),
            random,
            &mut columns,
        );
        let (signal, slice) = self.signal(
            test,
            rows,
            random,
            own.is_some_and(|test| test.own_density),
            &mut columns,
        )?;
        let observing = instrument.observing.clone();
        let clean = Dataset {
            rows,
            columns,
            observed: signal.clone(),
            signal,
            observing,
            corrupting: Vec::new(),
            design,
            slice,
            has_own_rows: own.is_some(),
        };
        Ok(self.observe(test, clean, random, instrument))
    }

    /// The rows of a test: its own, or the training design's under the test's corruptions.
    pub(super) fn test_dataset(
        &mut self,
        name: &str,
        training: &Dataset,
    ) -> Result<Dataset, Fault> {
        let (test, instrument) = (&self.spec.tests[name], &self.inputs.tests[name]);
        if test.sampler.is_some() || test.parameters.is_some() {
            self.dataset(name, Rows::Test(name), instrument)
        } else {
            Ok(self.observe(name, training.clone(), (self.seed, TRAINING), instrument))
        }
    }

    fn observe(
        &mut self,
        test: &str,
        mut data: Dataset,
        (seed, purpose): (Seed, &'static str),
        instrument: &Instrument,
    ) -> Dataset {
        (data.corrupting, data.observing, data.observed) =
            (self.corrupting(instrument), instrument.observing.clone(), data.signal.clone());
        self.fill(test, data.rows, &data.corrupting, (seed, purpose), &mut data.columns);
        let corruptions = &instrument.observing.corruptions;
        if let (Some(Noise::Interferometer(settings)), Some(layout)) =
            (&corruptions.noise, &instrument.layout)
        {
            for &redshift in &self.inputs.axis.redshifts {
                let task = instrument::Instrument {
                    array: layout.clone(),
                    campaign: settings.campaign(),
                    cosmology: self.spec.background(),
                    redshift,
                    span: self.inputs.axis.span(),
                };
                data.observing.sensitivity.push(
                    self.add(&self.at_redshift(label("instrument", test), redshift), task)
                        .output(BINS),
                );
            }
        }
        if corruptions.change_spectra() {
            let (parameters, seed) =
                (data.columns_of(&data.corrupting), corruptions.draws_noise().then_some(seed));
            let task = Corrupt {
                signal: data.signal.clone(),
                rows: data.rows,
                observing: data.observing.clone(),
                parameters,
                seed,
                purpose,
            };
            data.observed = self.add(&label("corrupt", test), task).output(ROWS);
        }
        data
    }

    /// A label, with the redshift where there are several.
    pub(super) fn at_redshift(&self, label: String, redshift: f64) -> String {
        if self.inputs.axis.segments() > 1 { format!("{label}/z={redshift}") } else { label }
    }
}
