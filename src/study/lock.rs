//! Lock files: what a spec gave, small enough for git, and how two such records differ.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Study;
use super::results::{METRICS_FILE, Results, SPEC_FILE};
use crate::engine::{self, Graph, Hash, Run, changes, flatten};
use crate::spec::plain_text;

const FORMAT: u32 = 1;
/// Below a stage whose bytes vary with the CPU, a score may move by this share of its distance from perfect…
const RELATIVE_TOLERANCE: f64 = 0.25;
/// …and one without a unit by this much more.
const ABSOLUTE_TOLERANCE: f64 = 0.02;

/// A stage's code version and a hash of its outputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Locked {
    version: u32,
    output: String,
}

/// The settings and scores of a run and, if it comes from a lock file, the outputs of its stages.
#[derive(Debug, Default, Deserialize)]
pub struct Lock {
    settings: BTreeMap<String, Value>,
    /// Each score by metric, under its cell, trial, test, model and target.
    scores: BTreeMap<String, BTreeMap<String, f64>>,
    stages: BTreeMap<String, Locked>,
}

/// One score in two runs.
#[derive(Debug, Serialize)]
pub struct ScoreChange {
    /// Its cell, trial, test, model and target.
    pub row: String,
    /// Which score.
    pub metric: String,
    /// Its value in the first run.
    pub old: Option<f64>,
    /// Its value in the second.
    pub new: Option<f64>,
}

impl ScoreChange {
    fn is_tolerable(&self) -> bool {
        let Some((old, new)) = self.old.zip(self.new) else { return false };
        let allowed = match self.metric.as_str() {
            "r2" | "coverage68" | "coverage95" => {
                RELATIVE_TOLERANCE * (1.0 - old) + ABSOLUTE_TOLERANCE
            }
            "rmse" | "width68" => 2.0 * RELATIVE_TOLERANCE * old,
            _ => RELATIVE_TOLERANCE * old + ABSOLUTE_TOLERANCE,
        };
        (new - old).abs() <= allowed
    }
}

impl Lock {
    /// The record of a finished run.
    pub fn of(study: &Study, run: &Run) -> engine::Result<Self> {
        let [spec, metrics] =
            [SPEC_FILE, METRICS_FILE].map(|name| run.bytes(&study.report.output(name)));
        let locked = |id| {
            let (stage, outputs) = (&study.graph[id], &run.record(id)?.outputs);
            Some((
                stage.label.clone(),
                Locked { version: stage.profile.version, output: Hash::of_json(outputs).short() },
            ))
        };
        Ok(Self {
            stages: study.graph.ids().filter_map(locked).collect(),
            ..Self::of_files(&spec?, &metrics?).map_err(engine::Error::Failed)?
        })
    }

    fn of_files(spec: &[u8], metrics: &[u8]) -> Result<Self, String> {
        let settings =
            flatten(&toml::from_slice(spec).map_err(|error| format!("{SPEC_FILE}: {error}"))?);
        let (mut table, unreadable) = (csv::Reader::from_reader(metrics), |error: csv::Error| {
            format!("{METRICS_FILE}: {error}")
        });
        let headers = table.headers().map_err(unreadable)?.clone();
        let named = headers
            .iter()
            .position(|header| header == "target")
            .ok_or(format!("{METRICS_FILE} has no column `target`"))?
            + 1;
        let mut scores = BTreeMap::new();
        for record in table.records() {
            let record = record.map_err(unreadable)?;
            let part = |(header, value): (&str, &str)| {
                if ["test", "model", "target"].contains(&header) {
                    value.to_owned()
                } else {
                    format!("{header}={value}")
                }
            };
            let name =
                headers.iter().zip(&record).take(named).map(part).collect::<Vec<_>>().join(" ");
            scores.insert(
                name,
                headers
                    .iter()
                    .zip(&record)
                    .skip(named)
                    .filter_map(|(metric, value)| Some((metric.to_owned(), value.parse().ok()?)))
                    .collect(),
            );
        }
        Ok(Self { settings, scores, stages: BTreeMap::new() })
    }

    /// Reads a lock file or a results folder.
    pub fn read(path: &Path) -> Result<Self, String> {
        if path.is_dir() {
            let results = Results::open(path)?;
            return Self::of_files(&results.read(SPEC_FILE)?, &results.read(METRICS_FILE)?);
        }
        let text = std::fs::read_to_string(path)
            .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        let damaged = |error: toml::de::Error| {
            format!("{} is no lock file: {}", path.display(), error.to_string().trim_end())
        };
        match text
            .parse::<toml::Table>()
            .map_err(damaged)?
            .get("format")
            .and_then(toml::Value::as_integer)
        {
            Some(format) if format > FORMAT.into() => Err(format!(
                "{} has lock format {format}, but this spinflip reads format {FORMAT}; upgrade it",
                path.display()
            )),
            _ => toml::from_str(&text).map_err(damaged),
        }
    }

    /// The file's text, with one line for each setting, score and stage.
    pub fn to_text(&self) -> String {
        fn section<T: Serialize>(text: &mut String, title: &str, entries: &BTreeMap<String, T>) {
            let _ = writeln!(text, "\n[{title}]");
            for (name, value) in entries {
                // A JSON string is also a TOML key on one line.
                let _ = writeln!(
                    text,
                    "{} = {}",
                    Value::from(name.as_str()),
                    toml::Value::try_from(value).expect("it came from TOML or CSV")
                );
            }
        }
        let mut text = format!(
            "# Written by `spinflip lock`. `spinflip verify` recomputes the spec and compares.\nformat = {FORMAT}\n"
        );
        section(&mut text, "settings", &self.settings);
        section(&mut text, "scores", &self.scores);
        section(&mut text, "stages", &self.stages);
        text
    }

    /// The settings that differ in `new`, as `field: old -> new`.
    pub fn changed_settings(&self, new: &Self) -> Vec<String> {
        changes(&self.settings, &new.settings)
    }

    /// The scores that differ in `new`. Those that only one of the two has lack a value.
    pub fn changed_scores(&self, new: &Self) -> Vec<ScoreChange> {
        let both = [self, new];
        let names: BTreeSet<_> = both
            .iter()
            .flat_map(|lock| &lock.scores)
            .flat_map(|(row, metrics)| metrics.keys().map(move |metric| (row, metric)))
            .collect();
        let change = |(row, metric): (&String, &String)| {
            let [old, new] = both.map(|lock| lock.scores.get(row)?.get(metric).copied());
            (old != new).then(|| ScoreChange { row: row.clone(), metric: metric.clone(), old, new })
        };
        names.into_iter().filter_map(change).collect()
    }

    /// Holds a `fresh` run of `graph` against this lock. Gives the labels of the stages that were excused for
    /// depending on the CPU, or else the first difference.
    pub fn verify(&self, fresh: &Self, graph: &Graph) -> Result<Vec<String>, String> {
        let settings = self.changed_settings(fresh);
        let listed = settings
            .iter()
            .map(|change| format!("\n  the spec has changed: {change}"))
            .collect::<String>();
        let mut excused = BTreeSet::new();
        for id in graph.ids() {
            let (stage, now) = (&graph[id], &fresh.stages[&graph[id].label]);
            let may_vary = settings.is_empty()
                && (!stage.profile.portable
                    || graph.parents(id).any(|parent| excused.contains(&parent)));
            let cause = match self.stages.get(&stage.label) {
                Some(locked) if locked.output == now.output => continue,
                Some(locked) if locked.version != now.version => format!(
                    "its code version is {}, and the lock has {}",
                    now.version, locked.version
                ),
                Some(_) if may_vary => {
                    excused.insert(id);
                    continue;
                }
                Some(locked) => {
                    format!("its output is {}, and the lock has {}", now.output, locked.output)
                }
                None => "the lock does not have it".to_owned(),
            };
            return Err(format!(
                "the first stage that differs is `{}`: {cause}{listed}",
                stage.label
            ));
        }
        if let Some(label) = self.stages.keys().find(|label| !fresh.stages.contains_key(*label)) {
            return Err(format!("the lock has a stage `{label}` that the spec does not{listed}"));
        }
        let show = |value: Option<f64>| {
            value.map_or("nothing".to_owned(), |value| plain_text(&value.into()))
        };
        match self
            .changed_scores(fresh)
            .into_iter()
            .find(|change| excused.is_empty() || !change.is_tolerable())
        {
            Some(ScoreChange { row, metric, old, new }) => {
                let below = excused
                    .first()
                    .map(|id| format!("; the first stage that differs is `{}`", graph[*id].label))
                    .unwrap_or_default();
                Err(format!(
                    "{metric} of `{row}` is {}, and the lock has {}{below}",
                    show(new),
                    show(old)
                ))
            }
            None if !settings.is_empty() => {
                Err(format!("the lock's settings are not the spec's{listed}"))
            }
            None => Ok(excused.into_iter().map(|id| graph[id].label.clone()).collect()),
        }
    }
}
