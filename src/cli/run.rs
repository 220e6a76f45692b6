//! `spinflip run`.

use std::path::{Path, PathBuf};

use super::options::{Global, SpecChoice};
use super::session::Share;
use super::{Failure, Outcome, emit, emit_json, session, tell};
use crate::engine::Status;
use crate::engine::cache::Cache;
use crate::engine::publish::Destination;
use crate::report::counted;
use crate::spec::Experiment;
use crate::study::Study;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    spec: SpecChoice,
    /// Where the results go [default: results/NAME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// Claims a folder. One that holds another spec's results is taken only when the user `named` it.
pub fn claim<'a>(
    folder: &'a Path,
    named: bool,
    spec: &Path,
    cache: &'a Cache,
) -> Result<Destination<'a>, Failure> {
    let destination = Destination::claim(folder, cache).map_err(Failure::Input)?;
    let owner = destination
        .owner()
        .filter(|owner| *owner != cache.relative(spec))
        .and_then(|owner| cache.root().join(owner).canonicalize().ok());
    if let Some(owner) = owner {
        let owner = std::env::current_dir()
            .ok()
            .and_then(|here| pathdiff::diff_paths(&owner, here))
            .unwrap_or(owner);
        let held =
            format!("{} holds the results of another spec, {}", folder.display(), owner.display());
        if !named {
            return Err(Failure::Input(format!(
                "{held}; rename one of the two, or say where these go with --out"
            )));
        }
        tell(format_args!("warning: {held}, which are being replaced"));
    }
    Ok(destination)
}

/// Where a spec's results go.
pub fn folder(out: Option<&Path>, experiment: &Experiment) -> PathBuf {
    out.map_or_else(|| Path::new("results").join(experiment.name()), Path::to_owned)
}

pub fn execute(arguments: &Arguments, global: &Global) -> Outcome {
    let (experiment, out) = (arguments.spec.load_to_run()?, arguments.out.as_deref());
    let (study, folder) = (Study::compile(&experiment)?, folder(out, &experiment));
    // The process ends after this, and freeing a large graph would slow a run with nothing to do.
    let study = std::mem::ManuallyDrop::new(study);
    complete(&study, &experiment.path, &folder, out.is_some(), &Share::whole(), global)
}

/// Runs what is missing of its share, writes the results and prints the scores.
pub fn complete(
    study: &Study,
    spec: &Path,
    folder: &Path,
    named: bool,
    share: &Share,
    global: &Global,
) -> Outcome {
    let cache = global.open_cache();
    let destination = claim(folder, named, spec, &cache)?;
    let finished = session::execute_share(
        &study.graph,
        &[study.report],
        share,
        spec,
        &cache,
        global,
        |run| {
            let (files, summary) = (study.files(run)?, study.summary(run)?);
            Ok((destination.publish(run, &files)?, summary))
        },
    )?;

    if global.json {
        emit_json(&finished.to_json(&study.graph))?;
    }
    if let Ok((written, summary)) = &finished.result {
        if !global.json {
            emit(
                summary.scores.clone()
                    + &summary
                        .notes
                        .iter()
                        .map(|note| format!("note: {note}\n"))
                        .collect::<String>(),
            )?;
        }
        if !global.quiet {
            let (ran, cached, state) = (
                finished.with_status(Status::Ran),
                finished.with_status(Status::Cached),
                if *written { "written to" } else { "up to date in" },
            );
            tell(format_args!(
                "{} ran, {cached} cached; results {state} {}",
                counted(ran, "stage"),
                folder.display()
            ));
        }
    }
    let consequence = if finished.result.is_ok() {
        "the trials that finished are in the results"
    } else {
        "earlier results are unchanged"
    };
    finished.whole(&study.graph, consequence).map(drop)
}
