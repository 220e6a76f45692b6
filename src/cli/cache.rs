//! `spinflip cache`.

use serde_json::json;

use super::options::Global;
use super::{Failure, Outcome, emit, emit_json};
use crate::numerics::units::readable_size;
use crate::report::counted;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show how much the cache holds
    Size,
    /// Read every file, and remove those that are damaged
    Check,
    /// Remove what no spec's latest stages use
    Clean {
        /// Remove every stage, of every spec that shares the cache
        #[arg(long)]
        all: bool,
    },
}

pub fn execute(command: &Command, global: &Global) -> Outcome {
    let cache = global.open_cache();
    let (text, value) = match command {
        Command::Size => {
            let usage = cache.usage();
            let total: u64 = usage.values().map(|usage| usage.bytes).sum();
            let lines = usage.iter().filter(|(_, usage)| usage.files > 0).map(|(area, usage)| {
                format!(
                    "{:12}{:>11}  {}\n",
                    area.name(),
                    readable_size(usage.bytes),
                    counted(usage.files as usize, "file")
                )
            });
            let text = format!(
                "{}{:12}{:>11}  of a budget of {}\n",
                lines.collect::<String>(),
                "total",
                readable_size(total),
                readable_size(cache.budget())
            );
            let areas: serde_json::Map<_, _> =
                usage.iter().map(|(area, usage)| (area.name().to_owned(), json!(usage))).collect();
            (text, json!({ "bytes": total, "budget": cache.budget(), "areas": areas }))
        }
        Command::Check => {
            let (files, mut damaged) = (cache.check()?, cache.take_notices());
            damaged.sort();
            let text = format!(
                "{}{} checked, {} damaged\n",
                damaged.iter().map(|notice| format!("{notice}\n")).collect::<String>(),
                counted(files, "file"),
                damaged.len()
            );
            (text, json!({ "files": files, "damaged": damaged }))
        }
        Command::Clean { all } => {
            let (removed, left) =
                (cache.clean(*all)?, cache.usage().values().map(|usage| usage.bytes).sum());
            let kept = if *all {
                String::new()
            } else {
                format!("; {} is in use, which --all removes too", readable_size(left))
            };
            (
                format!(
                    "removed {}, {}{kept}\n",
                    counted(removed.files as usize, "file"),
                    readable_size(removed.bytes)
                ),
                json!({ "removed": removed, "bytes": left }),
            )
        }
    };
    if global.json { emit_json(&value) } else { emit(text) }?;
    match value["damaged"].as_array() {
        Some(damaged) if !damaged.is_empty() => Err(Failure::Other(
            "the cache was damaged; the next run recomputes what it needs".to_owned(),
        )),
        _ => Ok(()),
    }
}
