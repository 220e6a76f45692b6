//! Gathers every trial's scores into the tables and the page at the top of a results folder.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::evaluate::{DETAILS, SCORES, SPECTRA_FILE, TABLE_FILE};
use super::scores::mean_score;
use super::train::{LOSS_FILE, TRAINING};
use crate::engine::{Context, Error, Hashed, Outputs, Port, Profile, Result, StageId, Task, Work};
use crate::files::CsvWriter;
use crate::report::data::{self, Label, Score};
use crate::report::{self};
use crate::study::model::{DESCRIPTION_FILE, TENSOR_FILE};
use crate::study::results::{self, INDEX_FILE, Index, IndexedRun, METRICS_FILE, SPEC_FILE};

/// The one output that is no file, which is why its name has no dot.
pub const SUMMARY: &str = "summary";
/// The columns of `metrics.csv` after the target. The first three are always there.
const METRICS: [&str; 11] = [
    "r2",
    "rmse",
    "rmse_scaled",
    "coverage68",
    "coverage95",
    "width68",
    "relative_rmse",
    "peak_relative_rmse",
    "baseline_relative_rmse",
    "baseline_peak_relative_rmse",
    "zero_rows",
];

/// What a run tells the user at its end.
#[derive(Serialize, Deserialize)]
pub struct Summary {
    /// The scores, as aligned text.
    pub scores: String,
    /// What to know before trusting them.
    pub notes: Vec<String>,
}

/// One model in one test.
#[derive(Clone, Serialize)]
pub struct Evaluation {
    pub test: String,
    pub model: String,
    pub scores: Port,
    /// Only the first trial's are drawn.
    pub details: Option<Port>,
    pub has_spectra: bool,
    /// For a forecast, the Fisher widths, if they can be had.
    pub forecast: Option<[Option<Port>; 1]>,
}

impl Evaluation {
    pub fn new(test: &str, model: &str, stage: StageId, is_drawn: bool, has_spectra: bool) -> Self {
        let details = is_drawn.then(|| stage.output(DETAILS).optional());
        Self {
            test: test.to_owned(),
            model: model.to_owned(),
            scores: stage.output(SCORES).optional(),
            details,
            has_spectra,
            forecast: None,
        }
    }
}

/// The stages of one trial of one cell. Every port is optional, so that a failure spoils no other trial.
#[derive(Clone, Serialize)]
pub struct RunPorts {
    pub cell: usize,
    pub index: IndexedRun,
    /// Each model's training in each fold.
    pub trainings: BTreeMap<String, Vec<Port>>,
    pub evaluations: Vec<Evaluation>,
    /// Further files, by their name within the trial's folder.
    pub extras: BTreeMap<String, Port>,
    pub design: Option<Port>,
    /// The gallery, and the count of ionised rows.
    pub gallery: Option<[Port; 2]>,
    pub slice: Option<Port>,
}

impl RunPorts {
    pub fn training(stage: StageId) -> Port {
        stage.output(TRAINING).optional()
    }

    /// Whether all its stages have their outputs.
    pub fn is_whole(&self, is_made: impl Fn(&Port) -> bool) -> bool {
        let scores = self.evaluations.iter().flat_map(|evaluation| {
            [&evaluation.scores].into_iter().chain(evaluation.forecast.iter().flatten().flatten())
        });
        scores
            .chain(self.extras.values())
            .chain(&self.design)
            .chain(self.gallery.iter().flatten())
            .chain(&self.slice)
            .all(is_made)
    }

    /// Its files, by their path in the results folder.
    pub fn files(&self) -> Vec<(String, Port)> {
        let mut files: Vec<_> = self
            .extras
            .iter()
            .map(|(name, port)| (format!("{}/{name}", self.index.folder), port.clone()))
            .collect();
        for (model, folds) in &self.trainings {
            for (fold, training) in folds.iter().enumerate() {
                files.extend([DESCRIPTION_FILE, TENSOR_FILE, LOSS_FILE].map(|name| {
                    (
                        format!("{}/{name}", self.index.fold_folder(model, fold)),
                        training.stage.output(name),
                    )
                }));
            }
        }
        for Evaluation { test, model, scores, has_spectra, .. } in &self.evaluations {
            let path = |name: &str| {
                format!(
                    "{}/{}",
                    self.index.model_folder(model),
                    name.replace('.', &format!("-{test}."))
                )
            };
            files.extend(
                [TABLE_FILE, SPECTRA_FILE]
                    .into_iter()
                    .take(1 + usize::from(*has_spectra))
                    .map(|name| (path(name), scores.stage.output(name))),
            );
        }
        files
    }

    fn name(&self) -> String {
        self.index.cell.iter().map(|(key, value)| format!("{key} = {value}, ")).collect::<String>()
            + &format!("trial {}", self.index.trial)
    }
}

#[derive(Serialize)]
pub struct Report {
    pub description: String,
    pub spec: Hashed<String>,
    pub notes: Vec<String>,
    /// The size of each swept value, where it has one, by cell and then by key.
    pub sizes: Vec<Vec<Option<f64>>>,
    pub units: BTreeMap<String, String>,
    pub runs: Vec<RunPorts>,
}

impl Task for Report {
    fn profile(&self) -> Profile {
        Profile {
            memory: (64 << 20) + (64 << 10) * self.runs.len() as u64,
            disk: 3 << 20,
            ..Profile::light("report", 2)
        }
    }

    fn start<'a>(&'a self, context: Context<'a>) -> Result<Work<'a>> {
        let (whole, broken): (Vec<_>, Vec<_>) =
            self.runs.iter().partition(|ports| ports.is_whole(|port| context.has(port)));
        if whole.is_empty() {
            return Err(Error::NoInputs);
        }
        let cell = |ports: &RunPorts| data::Cell {
            values: ports
                .index
                .cell
                .values()
                .zip(&self.sizes[ports.cell])
                .map(|(text, &number)| data::SweptValue { text: text.clone(), number })
                .collect(),
        };
        let mut study = data::Study {
            name: "spinflip report".to_owned(),
            description: self.description.clone(),
            spec: self.spec.to_string(),
            notes: self.notes.clone(),
            keys: self.runs[0].index.cell.keys().cloned().collect(),
            cells: self.runs.iter().filter(|ports| ports.index.trial == 0).map(cell).collect(),
            trials: self.runs.iter().map(|ports| ports.index.trial + 1).max().unwrap_or(1),
            runs: whole.iter().map(|ports| self.scores(context, ports)).collect::<Result<_>>()?,
            failures: broken
                .iter()
                .map(|ports| data::Failure {
                    label: ports.name(),
                    message: "A stage failed; `spinflip run` names it and the cause.".to_owned(),
                })
                .collect(),
        };
        let ranked: Vec<_> = report::headline(&study)
            .into_iter()
            .flat_map(|headline| headline.ranking)
            .map(|contender| contender.cell)
            .collect();
        let mut detailed = BTreeSet::new();
        for cell in ranked.into_iter().chain(0..study.cells.len()) {
            if detailed.len() < data::MAX_DETAILED_CELLS {
                detailed.insert(cell);
            }
        }
        for (ports, run) in whole.iter().zip(&mut study.runs).filter(|(_, run)| run.trial == 0) {
            if let Some(ionised @ 1..) =
                ports.gallery.as_ref().map(|[_, count]| context.json::<usize>(count)).transpose()?
            {
                let place = if study.keys.is_empty() {
                    String::new()
                } else {
                    format!(" ({})", ports.name())
                };
                study.notes.push(format!("{ionised} simulated rows are fully ionised, with Δ² = 0{place}. They are kept, and count in every score but the relative errors of spectra."));
            }
            if detailed.contains(&run.cell) {
                self.add_details(context, ports, run)?;
            }
        }

        let index = Index {
            format: results::FORMAT,
            units: self.units.clone(),
            runs: whole.iter().map(|ports| ports.index.clone()).collect(),
        };
        let pages = report::render(&study)
            .into_iter()
            .fold(Outputs::default(), |outputs, (path, text)| outputs.bytes(path, text));
        let tables = pages
            .bytes(METRICS_FILE, metrics_table(&study))
            .bytes(INDEX_FILE, serde_json::to_vec_pretty(&index).expect("an index is plain data"));
        tables
            .bytes(SPEC_FILE, self.spec.as_str())
            .json(SUMMARY, &Summary { scores: report::summary(&study), notes: study.notes })
            .done()
    }
}

/// Gives a label the unit of its parameter, or of the parameter whose logarithm it is.
pub fn with_unit(label: &mut Label, units: &BTreeMap<String, String>) {
    let name = label.name.strip_prefix("log10 ").unwrap_or(&label.name);
    label.unit = units.get(name).cloned().unwrap_or_default();
}

impl Report {
    fn scores(&self, context: Context, ports: &RunPorts) -> Result<data::Run> {
        let mut run =
            data::Run { cell: ports.cell, trial: ports.index.trial, ..data::Run::default() };
        for evaluations in ports.evaluations.chunk_by(|a, b| a.test == b.test) {
            let first = run.scores.len();
            for Evaluation { test, model, scores, forecast, .. } in evaluations {
                let scores = context.json::<Vec<Score>>(scores)?.into_iter().map(|score| Score {
                    test: test.clone(),
                    model: model.clone(),
                    ..score
                });
                let scores: Vec<_> = scores.collect();
                if let Some([fisher]) = forecast {
                    let fisher: BTreeMap<String, f64> =
                        fisher.as_ref().map_or(Ok(BTreeMap::new()), |port| context.json(port))?;
                    for score in scores.iter().filter(|score| score.metrics.contains_key("width68"))
                    {
                        let (mut label, width68) =
                            (Label::new(&score.target, ""), score.metrics.get("width68").copied());
                        with_unit(&mut label, &self.units);
                        run.forecasts.push(data::Forecast {
                            test: test.clone(),
                            model: model.clone(),
                            label,
                            width68,
                            fisher_width68: fisher.get(&score.target).copied(),
                        });
                    }
                }
                run.scores.extend(scores);
            }
            run.scores.extend(combined(&run.scores[first..]));
        }
        Ok(run)
    }

    fn add_details(&self, context: Context, ports: &RunPorts, run: &mut data::Run) -> Result<()> {
        run.design = ports.design.as_ref().map(|port| context.json(port)).transpose()?;
        run.gallery =
            ports.gallery.as_ref().map(|[gallery, _]| context.json(gallery)).transpose()?;
        run.slice = ports.slice.as_ref().map(|port| context.json(port)).transpose()?;
        for (model, folds) in &ports.trainings {
            run.models.push(data::Training { model: model.clone(), ..context.json(&folds[0])? });
        }
        for (evaluation, details) in ports
            .evaluations
            .iter()
            .filter_map(|evaluation| Some((evaluation, evaluation.details.as_ref()?)))
        {
            let mut details = data::Evaluation {
                test: evaluation.test.clone(),
                model: evaluation.model.clone(),
                ..context.json(details)?
            };
            let marginals = details
                .example
                .iter_mut()
                .flat_map(|example| &mut example.parameters)
                .map(|marginal| &mut marginal.label);
            details
                .predictions
                .iter_mut()
                .map(|predictions| &mut predictions.label)
                .chain(marginals)
                .for_each(|label| with_unit(label, &self.units));
            run.evaluations.push(details);
        }
        Ok(())
    }
}

/// The mean over all parameters of one test, if several models split them between them.
fn combined(scores: &[Score]) -> Option<Score> {
    let parameters: Vec<_> = scores
        .iter()
        .filter(|score| !["mean", "signal"].contains(&score.target.as_str()))
        .collect();
    let targets = |scores: &[&Score]| {
        scores.iter().map(|score| score.target.clone()).collect::<BTreeSet<_>>().len()
    };
    let partial: Vec<_> = parameters
        .chunk_by(|a, b| a.model == b.model)
        .filter(|model| model.len() < targets(&parameters))
        .flatten()
        .copied()
        .collect();
    let is_split = !partial.is_empty()
        && partial.len() == targets(&partial)
        && partial.len() == targets(&parameters);
    is_split.then(|| Score {
        test: scores[0].test.clone(),
        model: "combined".to_owned(),
        ..mean_score(&partial)
    })
}

fn metrics_table(study: &data::Study) -> Vec<u8> {
    let is_present = |name: &str| {
        study.runs.iter().flat_map(|run| &run.scores).any(|score| score.metrics.contains_key(name))
    };
    let metrics: Vec<_> = METRICS
        .into_iter()
        .enumerate()
        .filter(|(index, name)| *index < 3 || is_present(name))
        .map(|(_, name)| name)
        .collect();
    let mut table = CsvWriter::new(
        study
            .keys
            .iter()
            .map(String::as_str)
            .chain(["trial", "test", "model", "target"])
            .chain(metrics.iter().copied()),
    );
    for run in &study.runs {
        for score in &run.scores {
            study.cells[run.cell]
                .values
                .iter()
                .fold(&mut table, |table, value| table.text(&value.text));
            table
                .text(run.trial.to_string())
                .text(&score.test)
                .text(&score.model)
                .text(&score.target);
            metrics
                .iter()
                .fold(&mut table, |table, name| table.optional(score.metrics.get(*name).copied()))
                .end_row();
        }
    }
    table.finish()
}
