//! `spinflip status`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::options::Global;
use super::submit::unreadable;
use super::{Failure, Outcome, emit, emit_json, task};
use crate::engine::cache::{Cache, resolve};
use crate::engine::plan::{Prospect, Step, plan};
use crate::engine::publish::Manifest;
use crate::engine::slurm::{Submission, client};
use crate::engine::{Hash, History};
use crate::report::counted;

/// The most missing stages that are named in text.
const MOST_NAMED: usize = 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// The spec that was submitted
    pub spec: PathBuf,
}

impl Arguments {
    /// The spec's submissions, of which there must be one.
    pub fn submissions(&self, cache: &Cache) -> Result<Vec<Submission>, Failure> {
        let submissions = Submission::of_spec(cache, &self.spec)?;
        if submissions.is_empty() {
            return Err(Failure::Input(format!(
                "{} has not been submitted with the cache {}; `spinflip plan` says what it would run",
                self.spec.display(),
                cache.root().display()
            )));
        }
        Ok(submissions)
    }
}

/// Whether a folder holds, undamaged, the results that end in this report.
pub fn is_written(report: &Step, folder: &Path) -> bool {
    let (Some(record), Ok(Some(manifest))) = (&report.record, Manifest::read(folder)) else {
        return false;
    };
    let mut pages = record.outputs.iter().filter(|(name, _)| name.contains('.'));
    pages.all(|(name, hash)| manifest.files.get(name) == Some(hash))
        && manifest
            .files
            .iter()
            .all(|(name, hash)| Hash::of_file(&folder.join(name)).is_ok_and(|found| found == *hash))
}

/// One submission's state, as text and as JSON.
fn describe(submission: &Submission, cache: &Cache) -> Result<(String, Value), Failure> {
    let frozen = &submission.frozen;
    let queue = client::queue(&submission.job_name).map_err(Failure::Other)?;
    std::env::set_current_dir(&frozen.folder)
        .map_err(unreadable("the folder that the spec was submitted from"))?;
    let study = task::thaw(frozen)?.1;
    let steps = plan(&study.graph, cache, &History::open(cache, &frozen.spec)?)?;
    let done = steps.iter().filter(|step| step.prospect == Prospect::Cached).count();
    let next = steps.iter().filter(|step| step.prospect == Prospect::WillRun);
    let missing: Vec<_> = next.map(|step| &study.graph[step.id].label).collect();
    let state = match () {
        () if queue.iter().any(|job| job.state != "pending") => "running",
        () if !queue.is_empty() => "pending",
        () if is_written(&steps[study.report.index()], &frozen.out) => "done",
        () => "incomplete",
    };

    let (logs, out) = (submission.logs(cache), frozen.out.display());
    let mut text =
        format!("{state}: {done} of {} done, for {out}\n", counted(steps.len(), "stage"));
    let mut groups = BTreeMap::new();
    queue
        .iter()
        .for_each(|job| *groups.entry((job.job, &job.state, &job.reason)).or_insert(0) += 1);
    for ((job, state, reason), tasks) in groups {
        let reason = if reason == "None" { String::new() } else { format!(" ({reason})") };
        text += &format!("  job {job}: {tasks} {state}{reason}\n");
    }
    if state == "incomplete" {
        missing.iter().take(MOST_NAMED).for_each(|label| text += &format!("  missing: {label}\n"));
        if missing.len() > MOST_NAMED {
            text += &format!("  and {} more\n", missing.len() - MOST_NAMED);
        }
        text += &format!(
            "  the logs in {} say why; `spinflip submit` runs what is missing\n",
            logs.display()
        );
    }
    let value = json!({ "state": state, "out": frozen.out, "stages": steps.len(), "done": done, "missing": missing, "queue": queue, "logs": logs.to_string_lossy() });
    Ok((text, value))
}

pub fn execute(arguments: &Arguments, global: &Global) -> Outcome {
    // Each submission is looked at from its own working folder.
    let cache = Cache::new(resolve(&global.cache), global.open_cache().budget());
    let submissions = arguments.submissions(&cache)?;
    let (texts, values): (String, Vec<_>) = submissions
        .iter()
        .map(|submission| describe(submission, &cache))
        .collect::<Result<_, _>>()?;
    if global.json { emit_json(&json!({ "submissions": values })) } else { emit(texts) }
}
