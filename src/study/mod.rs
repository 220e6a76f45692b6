//! Compiles a spec to stages, which join the engine to the science.

mod box_files;
mod check;
mod compile;
mod examples;
mod files;
mod forward;
pub mod lock;
pub mod model;
mod observing;
pub mod predict;
pub mod results;
mod stages;
mod values;

use std::collections::BTreeMap;
use std::path::Path;

use self::stages::report::RunPorts;
pub use self::stages::report::Summary;
pub use self::values::{Prior, Variable};
use crate::engine::publish::Content;
use crate::engine::{Graph, Port, Result, Run, StageId};
use crate::spec::{Experiment, SpecError};

/// An experiment as a graph that ends in a report.
pub struct Study {
    /// Every stage of every cell and trial.
    pub graph: Graph,
    /// The last stage, which needs all the others.
    pub report: StageId,
    runs: Vec<RunPorts>,
}

impl Study {
    /// Compiles an experiment. It reads the files that the spec names, and computes nothing.
    pub fn compile(experiment: &Experiment) -> std::result::Result<Self, SpecError> {
        compile::study(experiment)
    }

    /// The files of the results folder. A trial in which anything failed has none.
    pub fn files(&self, run: &Run) -> Result<BTreeMap<String, Content>> {
        let record = run.record(self.report).ok_or(crate::engine::Error::NoInputs)?;
        let pages = record
            .outputs
            .keys()
            .filter(|name| name.contains('.'))
            .map(|name| (name.clone(), self.report.output(name)));
        let is_made = |port: &Port| run.record(port.stage).is_some();
        let finished =
            self.runs.iter().filter(|ports| ports.is_whole(is_made)).flat_map(RunPorts::files);
        Ok(pages.chain(finished).map(|(path, port)| (path, Content::Output(port))).collect())
    }

    /// What `run` prints.
    pub fn summary(&self, run: &Run) -> Result<Summary> {
        Ok(serde_json::from_slice(&run.bytes(&self.report.output(stages::report::SUMMARY))?)
            .expect("the report wrote it"))
    }
}

/// The spectra of one cell, without any learning.
pub struct Simulation {
    /// Its stages.
    pub graph: Graph,
    /// The files that `simulate` writes.
    pub files: BTreeMap<String, Content>,
    /// The number of spectra and of values in each.
    pub shape: [usize; 2],
}

impl Simulation {
    /// Compiles one trial of an experiment's only cell. A table of `parameters` takes the sampler's place.
    pub fn compile(
        experiment: &Experiment,
        trial: usize,
        parameters: Option<&Path>,
    ) -> std::result::Result<Self, SpecError> {
        compile::simulation(experiment, trial, parameters)
    }
}
