//! The flags that several commands share.

use std::path::PathBuf;

use clap::Args;

use super::{Failure, Outcome};
use crate::engine::cache::Cache;
use crate::engine::{Limits, machine};
use crate::numerics::simd::{CAP_VARIABLE, CAPS};
use crate::numerics::units::{Quantity, Size};
use crate::spec::sections::Signal;
use crate::spec::{Experiment, Fault, SpecError};

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Global {
    /// Where finished stages are kept
    #[arg(
        long,
        global = true,
        value_name = "DIR",
        env = "SPINFLIP_CACHE",
        default_value = ".spinflip",
        hide_env_values = true
    )]
    pub cache: PathBuf,
    /// The size that the cache is kept within
    #[arg(
        long,
        global = true,
        value_name = "SIZE",
        env = "SPINFLIP_CACHE_BUDGET",
        default_value = "20 GiB",
        hide_env_values = true
    )]
    pub cache_budget: Quantity<Size>,
    /// The cores to use [default: all that this process may]
    #[arg(long, short, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub jobs: Option<u16>,
    /// The memory that stages may share [default: what is available]
    #[arg(
        long,
        global = true,
        value_name = "SIZE",
        env = "SPINFLIP_MEMORY",
        hide_env_values = true
    )]
    pub memory: Option<Quantity<Size>>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Show no progress
    #[arg(long, short, global = true)]
    pub quiet: bool,
}

impl Global {
    /// Checks the environment and sizes the pool of threads.
    pub fn apply(&self) -> Outcome {
        if let Some(cap) = std::env::var_os(CAP_VARIABLE)
            .filter(|cap| !cap.is_empty() && CAPS.iter().all(|known| cap != known))
        {
            return Err(Failure::Input(format!(
                "{CAP_VARIABLE} is {cap:?}; allowed: {}",
                CAPS.join(", ")
            )));
        }
        rayon::ThreadPoolBuilder::new()
            .num_threads(self.jobs())
            .build_global()
            .map_err(|error| Failure::Other(format!("cannot start threads: {error}; lower --jobs")))
    }

    pub fn jobs(&self) -> usize {
        self.jobs.map_or_else(
            || std::thread::available_parallelism().map_or(1, usize::from),
            usize::from,
        )
    }

    pub fn limits(&self) -> Limits {
        Limits {
            jobs: self.jobs(),
            memory: self.memory.map_or_else(machine::available_memory, |size| size.value() as u64),
        }
    }

    pub fn open_cache(&self) -> Cache {
        Cache::new(self.cache.clone(), self.cache_budget.value() as u64)
    }
}

#[derive(Args)]
pub struct Overrides {
    /// Change a value of the spec; on a swept key, pin it (repeatable)
    #[arg(long = "set", value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

#[derive(Args)]
pub struct SpecChoice {
    /// The spec, a TOML file
    pub spec: PathBuf,
    #[command(flatten)]
    pub overrides: Overrides,
    /// Let a `command` signal run its program
    #[arg(long)]
    pub allow_commands: bool,
}

impl SpecChoice {
    pub fn load(&self) -> Result<Experiment, SpecError> {
        Experiment::load(&self.spec, &self.overrides.set)
    }

    /// Loads a spec that is about to be run.
    pub fn load_to_run(&self) -> Result<Experiment, SpecError> {
        let experiment = self.load()?;
        permit(&experiment, self.allow_commands).map(|()| experiment)
    }
}

/// Refuses a spec that runs a program, unless that is allowed.
pub fn permit(experiment: &Experiment, allow_commands: bool) -> Result<(), SpecError> {
    match experiment.cells.iter().find(|cell| matches!(cell.spec.signal, Signal::Command(_))) {
        Some(cell) if !allow_commands => Err(cell.error(
            Fault::new("signal.run", "the spec runs a program")
                .help("if you trust it, pass --allow-commands"),
        )),
        _ => Ok(()),
    }
}
