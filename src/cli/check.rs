//! `spinflip check`.

use std::path::PathBuf;

use serde_json::json;

use super::options::{Global, Overrides};
use super::{Failure, Outcome, emit, emit_json, tell};
use crate::report::counted;
use crate::spec::{Experiment, SpecError};
use crate::study::{Simulation, Study};

#[derive(clap::Args)]
pub struct Arguments {
    /// The specs
    #[arg(required = true, value_name = "SPEC")]
    specs: Vec<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
}

/// The numbers of cells and of stages. A spec without models is checked as `simulate` would take it.
fn size(experiment: &Experiment) -> Result<[usize; 2], SpecError> {
    let graph = if experiment.cells.iter().all(|cell| cell.spec.models.is_empty()) {
        Simulation::compile(experiment, 0, None)?.graph
    } else {
        Study::compile(experiment)?.graph
    };
    Ok([experiment.cells.len(), graph.ids().len()])
}

pub fn execute(arguments: &Arguments, global: &Global) -> Outcome {
    let (mut entries, mut errors) = (Vec::new(), Vec::new());
    for path in &arguments.specs {
        let spec = path.display().to_string();
        match Experiment::load(path, &arguments.overrides.set)
            .and_then(|experiment| size(&experiment))
        {
            Ok([cells, stages]) if global.json => {
                entries.push(json!({ "spec": spec, "cells": cells, "stages": stages }))
            }
            Ok([cells, stages]) => emit(format!(
                "{spec}: ok, {} and {}\n",
                counted(cells, "cell"),
                counted(stages, "stage")
            ))?,
            Err(error) => {
                entries.push(json!({ "spec": spec, "error": error.to_string() }));
                errors.push(error);
            }
        }
    }
    if global.json {
        emit_json(&json!({ "specs": entries }))?;
    }
    let last = errors.pop();
    errors.iter().for_each(|error| tell(format_args!("error: {error}")));
    last.map(Failure::from).map_or(Ok(()), Err)
}
