//! `spinflip task`, which the scripts of `submit` call on a node.

use std::collections::HashSet;
use std::path::Path;

use super::options::{Global, permit};
use super::session::{self, Share};
use super::submit::unreadable;
use super::{Failure, Outcome, run};
use crate::engine::Hash;
use crate::engine::slurm::{Frozen, Program, Submission};
use crate::spec::Experiment;
use crate::study::Study;

#[derive(clap::Args)]
pub struct Arguments {
    /// The submission's name in the cache
    #[arg(value_parser = hash)]
    name: Hash,
    /// The hash of the submission
    #[arg(value_parser = hash)]
    digest: Hash,
    /// The task's number; without one, the results are written
    number: Option<usize>,
    /// Let a `command` signal run its program
    #[arg(long)]
    allow_commands: bool,
}

fn hash(digits: &str) -> Result<Hash, &'static str> {
    Hash::parse(digits).ok_or("expected 64 hexadecimal digits")
}

/// The study as it was submitted. The working folder must be the one that it was submitted from.
pub fn thaw(frozen: &Frozen) -> Result<(Experiment, Study), Failure> {
    let read =
        |path: &Path| frozen.texts.get(path).cloned().ok_or(std::io::ErrorKind::NotFound.into());
    let experiment = Experiment::load_from(&frozen.spec, &frozen.overrides, &read)?;
    let study = Study::compile(&experiment)?;
    if let Some(path) = frozen.changed_file(&study.graph) {
        return Err(Failure::Other(format!(
            "{} has changed since the spec was submitted; submit it again",
            path.display()
        )));
    }
    Ok((experiment, study))
}

pub fn execute(arguments: &Arguments, global: &Global) -> Outcome {
    let cache = global.open_cache();
    let gone = || {
        Failure::Other(
            "this job's submission is damaged, gone or replaced; submit the spec again".to_owned(),
        )
    };
    let submission = Submission::read(&cache, arguments.name)?.ok_or_else(gone)?;
    let (frozen, program) =
        (&submission.frozen, Program::current().map_err(unreadable("its own binary"))?);
    if frozen.program != program {
        return Err(Failure::Other(format!(
            "the spec was submitted by {}, but this is {program}; submit it again",
            frozen.program
        )));
    }
    if submission.digest() != arguments.digest {
        return Err(gone());
    }
    let (experiment, study) = thaw(frozen)?;
    permit(&experiment, arguments.allow_commands)?;

    let graph = &study.graph;
    let labelled = |labels: HashSet<&String>| {
        graph.ids().filter(move |&id| labels.contains(&graph[id].label)).collect::<Vec<_>>()
    };
    let others = submission
        .bundles
        .iter()
        .enumerate()
        .filter(|(number, _)| Some(*number) != arguments.number);
    let elsewhere = labelled(others.flat_map(|(_, bundle)| &bundle.costly).collect());
    let share = Share {
        elsewhere: elsewhere.into_iter().collect(),
        keeps_history: arguments.number.is_none(),
    };
    let Some(number) = arguments.number else {
        // `submit` has already refused the folder of another spec, unless it was named.
        let outcome = run::complete(&study, &frozen.spec, &frozen.out, true, &share, global);
        submission.release(&cache);
        return outcome;
    };
    let bundle = submission
        .bundles
        .get(number)
        .ok_or_else(|| Failure::Input(format!("the submission has no task {number}")))?;
    let goals = labelled(bundle.costly.iter().chain(&bundle.cheap).collect());
    session::execute_share(graph, &goals, &share, &frozen.spec, &cache, global, |_| Ok(()))?
        .whole(graph, "submitting again runs only what is missing")
}
