//! `spinflip simulate`.

use std::path::PathBuf;

use super::options::{Global, SpecChoice};
use super::{Failure, Outcome, emit, emit_json, run, session};
use crate::engine::machine;
use crate::numerics::units::readable_size;
use crate::spec::plain_text;
use crate::study::Simulation;
use crate::study::results::{INDEX_FILE, Results};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    spec: SpecChoice,
    /// The folder for parameters.csv, axis.csv, signal.npy and observed.npy
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// A table with a column for each parameter that varies, in place of the sampler
    #[arg(long, value_name = "FILE")]
    parameters: Option<PathBuf>,
    /// The trial whose random numbers are used
    #[arg(long, value_name = "N", default_value_t = 0)]
    trial: usize,
}

pub fn execute(arguments: &Arguments, global: &Global) -> Outcome {
    let (experiment, cache, out) =
        (arguments.spec.load_to_run()?, global.open_cache(), &arguments.out);
    let is_idle = |key: &str| {
        ["models", "tests", "split", "trials"]
            .into_iter()
            .chain(arguments.parameters.iter().map(|_| "sampler"))
            .any(|section| key.split('.').next() == Some(section))
    };
    let pins: Vec<_> = experiment
        .sweep
        .iter()
        .filter(|(key, values)| values.len() > 1 && !is_idle(key))
        .map(|(key, values)| format!("--set '{key}={}'", plain_text(&values[0])))
        .collect();
    if !pins.is_empty() {
        return Err(Failure::Input(format!(
            "{} sweeps over several sets of spectra; pick one, as with {}",
            experiment.path.display(),
            pins.join(" ")
        )));
    }
    if Results::open(out).is_ok_and(|results| results.lists(INDEX_FILE)) {
        return Err(Failure::Input(format!(
            "{} holds the results of a run; choose another --out",
            out.display()
        )));
    }
    let simulation =
        Simulation::compile(&experiment, arguments.trial, arguments.parameters.as_deref())?;
    let (destination, [rows, width]) =
        (run::claim(out, true, &experiment.path, &cache)?, simulation.shape);
    let size = 16 * rows as u64 * width as u64;
    if let Some(free) = machine::free_disk(out).filter(|&free| free < size) {
        return Err(Failure::Other(format!(
            "{rows} spectra of {width} values need {}, and the disk of {} has {} free",
            readable_size(size),
            out.display(),
            readable_size(free)
        )));
    }
    let goals: Vec<_> = simulation.graph.ids().collect();
    let finished =
        session::execute(&simulation.graph, &goals, &experiment.path, &cache, global, |run| {
            destination.publish(run, &simulation.files)
        })?;
    if global.json {
        emit_json(&finished.to_json(&simulation.graph))?;
    }
    finished.whole(&simulation.graph, "nothing was written")?;
    if global.json {
        Ok(())
    } else {
        let noun = if rows == 1 { "spectrum" } else { "spectra" };
        emit(format!("wrote {rows} {noun} of {width} values to {}\n", out.display()))
    }
}
