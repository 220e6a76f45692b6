//! Turns cells and trials into stages. Stages with the same settings and inputs are one stage.

mod boxes;
mod builder;
mod checks;
mod dataset;
mod inputs;
mod instrument;
mod models;
mod signal;

use std::collections::BTreeMap;
use std::path::Path;

use self::builder::Builder;
use self::dataset::{Dataset, Rows};
use self::inputs::Inputs;
use super::files::{AXIS_FILE, Files, PARAMETERS_FILE, SIGNAL_FILE};
use super::results::IndexedRun;
use super::stages::export::Export;
use super::stages::gallery::{GALLERY, Gallery, IONISED_ROWS};
use super::stages::report::{Report, RunPorts};
use super::values::Seed;
use super::{Simulation, Study};
use crate::engine::publish::Content;
use crate::engine::{Hashed, StageId, Task};
use crate::files::npy;
use crate::numerics::units::DIMENSIONS;
use crate::spec::sections::Spec;
use crate::spec::{Cell, Experiment, Fault, SpecError, plain_text};

/// The most stages in one graph.
const MOST_STAGES: usize = 1_000_000;
/// The most channels of all cells together, since each cell holds its own axis.
const MOST_CELL_CHANNELS: usize = 1 << 26;

/// One trial of one cell, while its stages are added.
struct Trial<'a> {
    builder: &'a mut Builder,
    notes: &'a mut Vec<String>,
    cell: &'a Cell,
    spec: &'a Spec,
    inputs: &'a Inputs,
    seed: Seed,
}

impl Trial<'_> {
    fn add(&mut self, name: &str, task: impl Task + serde::Serialize + 'static) -> StageId {
        self.builder.add(name, task)
    }

    /// Adds a sentence to the top of the report, once.
    fn note(&mut self, sentence: String) {
        if !self.notes.contains(&sentence) {
            self.notes.push(sentence);
        }
    }

    fn stages(&mut self, cell: usize, folder: &str) -> Result<RunPorts, Fault> {
        if self.spec.models.is_empty() {
            return Err(Fault::new("models", "there is none to train")
                .help("add a line `[models.main]`, or use `spinflip simulate` for spectra alone"));
        }
        let data = self.dataset("", Rows::Design, &self.inputs.training)?;
        let index = IndexedRun {
            cell: self
                .cell
                .values
                .iter()
                .map(|(key, value)| (key.clone(), plain_text(value)))
                .collect(),
            trial: self.seed.trial as usize,
            folder: format!("{folder}trial-{}", self.seed.trial),
            folds: self.spec.split.holdouts().len(),
            models: self
                .spec
                .models
                .iter()
                .map(|(name, model)| (name.clone(), model.after.clone()))
                .collect(),
        };
        let mut ports = RunPorts {
            cell,
            index,
            trainings: BTreeMap::new(),
            evaluations: Vec::new(),
            extras: BTreeMap::new(),
            design: None,
            gallery: None,
            slice: None,
        };
        let tests = self
            .spec
            .tests
            .keys()
            .map(|name| Ok((name.as_str(), self.test_dataset(name, &data)?)))
            .collect::<Result<Vec<_>, _>>()?;
        self.models(&data, &tests, &mut ports)?;
        if self.seed.trial == 0 {
            let gallery = self.gallery(&data, &tests);
            ports.gallery =
                Some([GALLERY, IONISED_ROWS].map(|name| gallery.output(name).optional()));
            (ports.design, ports.slice) =
                (data.design.map(|port| port.optional()), data.slice.map(|port| port.optional()));
        }
        Ok(ports)
    }

    fn gallery(&mut self, data: &Dataset, tests: &[(&str, Dataset)]) -> StageId {
        let has_own_noise = |(_, test): &&(&str, Dataset)| {
            test.observing.corruptions.noise != data.observing.corruptions.noise
        };
        let gallery = Gallery {
            signal: data.signal.clone(),
            observed: Some(data.observed.clone()).filter(|observed| *observed != data.signal),
            observing: data.observing.clone(),
            parameters: data.columns_of(&data.corrupting),
            tests: tests
                .iter()
                .filter(has_own_noise)
                .map(|(name, test)| ((*name).to_owned(), test.observing.clone()))
                .collect(),
        };
        self.add("gallery", gallery)
    }
}

/// A folder for each cell, named by its values where those are plain and distinct.
fn cell_folders(cells: &[Cell]) -> Vec<String> {
    let plain =
        |text: String| {
            text.chars()
                .map(|c| {
                    if c.is_ascii_alphanumeric() || c == '.' { c.to_ascii_lowercase() } else { '-' }
                })
                .collect::<String>()
        };
    let name = |cell: &Cell| {
        cell.values
            .iter()
            .map(|(_, value)| plain(plain_text(value)).trim_matches(['-', '.']).to_owned())
            .collect::<Vec<_>>()
            .join("_")
    };
    let names: Vec<_> = cells.iter().map(name).collect();
    let usable = names.iter().all(|name| (1..=60).contains(&name.len()))
        && names.iter().collect::<std::collections::HashSet<_>>().len() == names.len();
    let folder = |(index, name): (usize, &String)| match &cells[index].values[..] {
        [] => String::new(),
        _ if usable => format!("cells/{name}/"),
        _ => format!("cells/{index}/"),
    };
    names.iter().enumerate().map(folder).collect()
}

pub fn study(experiment: &Experiment) -> Result<Study, SpecError> {
    let (mut builder, mut files, mut notes, mut runs) =
        (Builder::default(), Files::default(), Vec::new(), Vec::new());
    for ((index, cell), folder) in
        experiment.cells.iter().enumerate().zip(cell_folders(&experiment.cells))
    {
        let inputs = Inputs::read(cell, &mut files).map_err(|fault| cell.error(fault))?;
        let (cells, width) = (experiment.cells.len(), inputs.axis.width());
        if cells * width > MOST_CELL_CHANNELS {
            let cause = format!(
                "{cells} cells of {width} channels are more than the {MOST_CELL_CHANNELS} channels allowed in all"
            );
            return Err(cell.error(Fault::new("axis", cause)));
        }
        for trial in 0..cell.spec.trials as u64 {
            builder.enter(&cell.values, trial);
            // Later trials add as many stages as this one, unless it is the first, which holds what they share.
            let (before, alike) =
                (builder.stages(), if trial == 0 { 1 } else { cell.spec.trials - trial as usize });
            let mut trial = Trial {
                builder: &mut builder,
                notes: &mut notes,
                cell,
                spec: &cell.spec,
                inputs: &inputs,
                seed: Seed { seed: cell.spec.seed, trial },
            };
            runs.push(trial.stages(index, &folder).map_err(|fault| cell.error(fault))?);
            if before + alike * (builder.stages() - before) > MOST_STAGES {
                return Err(cell.error(Fault::new("trials", format!("the study has more than the {MOST_STAGES} stages allowed; split it into several specs"))));
            }
        }
    }
    let size = |(_, value): &(String, serde_json::Value)| {
        value
            .as_f64()
            .or_else(|| DIMENSIONS.iter().find_map(|units| units.parse(value.as_str()?).ok()))
    };
    let report = Report {
        description: experiment.cells[0].spec.description.clone(),
        spec: Hashed::of(experiment.resolved_text(&files.listed)),
        notes,
        sizes: experiment.cells.iter().map(|cell| cell.values.iter().map(size).collect()).collect(),
        units: experiment.cells.iter().flat_map(|cell| cell.roles.units.clone()).collect(),
        runs: runs.clone(),
    };
    builder.enter(&[], 0);
    let report = builder.add("report", report);
    Ok(Study { graph: builder.finish(files.sources), report, runs })
}

pub fn simulation(
    experiment: &Experiment,
    trial: usize,
    parameters: Option<&Path>,
) -> Result<Simulation, SpecError> {
    let cell = &experiment.cells[0];
    let (mut builder, mut files, trial) = (Builder::default(), Files::default(), trial as u64);
    let mut inputs = Inputs::read(cell, &mut files).map_err(|fault| cell.error(fault))?;
    let given =
        parameters.map(|path| inputs::given_parameters(cell, &mut inputs, path)).transpose()?;
    builder.enter(&[], trial);
    let mut trial = Trial {
        builder: &mut builder,
        notes: &mut Vec::new(),
        cell,
        spec: &cell.spec,
        inputs: &inputs,
        seed: Seed { seed: cell.spec.seed, trial },
    };
    let data = trial
        .dataset("", given.as_ref().map_or(Rows::Design, Rows::Given), &inputs.training)
        .map_err(|fault| cell.error(fault))?;

    let mut names = [cell.roles.signal.clone(), data.corrupting.clone()].concat();
    if names.iter().any(|name| data.varies(name)) {
        names.retain(|name| data.varies(name));
    }
    let is_known =
        |factors: &Vec<String>| factors.iter().all(|factor| data.columns.contains_key(factor));
    let products = cell
        .spec
        .parameters
        .iter()
        .filter(|(_, parameter)| parameter.details().product.as_ref().is_some_and(is_known))
        .map(|(name, _)| name.clone());
    let names: Vec<_> =
        names.into_iter().chain(products).chain(cell.spec.signal.reported()).collect();
    let variables = trial.variables(&names).map_err(|fault| cell.error(fault))?;
    let factors: Vec<_> = variables.iter().flat_map(|variable| variable.factors.clone()).collect();
    let export = trial.add(
        "export",
        Export {
            rows: data.rows,
            variables,
            parameters: data.columns_of(&factors),
            axis: inputs.axis.clone(),
        },
    );

    let shape = [data.rows, inputs.axis.width()];
    let tables = [PARAMETERS_FILE, AXIS_FILE]
        .map(|name| (name.to_owned(), Content::Output(export.output(name))));
    let arrays = [(SIGNAL_FILE, data.signal), ("observed.npy", data.observed)]
        .map(|(name, port)| (name.to_owned(), Content::Array(npy::header(&shape), port)));
    let mut graph = builder.finish(files.sources);
    graph.streams_arrays = true;
    Ok(Simulation { graph, files: tables.into_iter().chain(arrays).collect(), shape })
}
