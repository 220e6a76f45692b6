//! Calls Slurm's own commands.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use serde::Serialize;

use super::Job;

/// Slurm's default `MaxArraySize`.
pub const USUAL_ARRAY_SIZE: usize = 1001;

/// Runs a command and gives what it printed.
fn call(program: &str, arguments: &[String], input: Stdio) -> Result<String, String> {
    let mut command = Command::new(program);
    // These would hide jobs, or turn every script into an array or make its submission wait.
    let interferes = |name: &str| {
        ["SQUEUE_", "SCANCEL_", "SBATCH_ARRAY_INX", "SBATCH_WAIT"]
            .iter()
            .any(|start| name.starts_with(start))
    };
    for (name, _) in std::env::vars_os().filter(|(name, _)| interferes(&name.to_string_lossy())) {
        command.env_remove(name);
    }
    let output = command.args(arguments).stdin(input).output().map_err(|error| {
        format!("cannot run {program}: {error}; this needs a machine with Slurm's commands")
    })?;
    if !output.status.success() {
        return Err(format!(
            "{program} failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        ));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The most tasks that the cluster allows in one array.
pub fn longest_array() -> Result<usize, String> {
    let config = call("scontrol", &["show", "config"].map(str::to_owned), Stdio::null())?;
    let config = config.replace(' ', "").to_lowercase();
    let limit =
        |item: &str| match item.trim_start_matches("schedulerparameters=").split_once('=')? {
            ("maxarraysize" | "max_array_tasks", number) => number.parse::<usize>().ok(),
            _ => None,
        };
    match config.split(['\n', ',']).filter_map(limit).min() {
        Some(0) => {
            Err("this cluster has job arrays turned off; use `spinflip run` in a job of your own"
                .to_owned())
        }
        limit => Ok(limit.unwrap_or(USUAL_ARRAY_SIZE)),
    }
}

/// A job or task that has not ended.
#[derive(Debug, Serialize)]
pub struct Queued {
    /// The id of its job or array.
    pub job: u64,
    /// Its state, such as `pending`.
    pub state: String,
    /// Why it is in that state.
    pub reason: String,
}

impl Queued {
    /// Whether it is over but for Slurm's tidying up, as a job is just after it was cancelled.
    pub fn is_ending(&self) -> bool {
        self.state == "completing"
    }
}

/// This user's jobs of this name, with an entry for each task.
pub fn queue(name: &str) -> Result<Vec<Queued>, String> {
    let filters =
        [format!("--name={name}"), format!("--user={}", rustix::process::getuid().as_raw())];
    let layout = ["--all", "--array", "--noheader", "--format=%F %T %r"].map(str::to_owned);
    let entry = |line: &str| {
        let mut words = line.trim().splitn(3, ' ');
        let (job, state) = (words.next()?.parse().ok()?, words.next()?.to_lowercase());
        Some(Queued { job, state, reason: words.next().unwrap_or_default().to_owned() })
    };
    let listed = call("squeue", &[&filters[..], &layout].concat(), Stdio::null())?;
    listed
        .lines()
        .map(|line| entry(line).ok_or_else(|| format!("squeue gave an unexpected line: {line}")))
        .collect()
}

/// Cancels jobs, the latest first, so that none starts because what it waited for was cancelled.
pub fn cancel(jobs: impl IntoIterator<Item = u64>) -> Result<(), String> {
    let jobs: std::collections::BTreeSet<_> = jobs.into_iter().collect();
    jobs.iter().rev().try_for_each(|job| {
        call("scancel", &["--quiet".to_owned(), job.to_string()], Stdio::null()).map(drop)
    })
}

/// Submits all of the jobs or none, and gives their ids. `logs` is an absolute path.
pub fn submit(jobs: &[Job], logs: &Path, more: &[String]) -> Result<Vec<u64>, String> {
    let mut ids = Vec::new();
    for job in jobs {
        let earlier = ids.iter().zip(jobs).filter(|(_, earlier)| earlier.wave < job.wave);
        let after: String = earlier.map(|(id, _)| format!(":{id}")).collect();
        match submit_one(job, &after, logs, more) {
            Ok(id) => ids.push(id),
            Err(cause) => {
                return Err(match cancel(ids) {
                    Ok(()) => format!("{cause}\n  nothing is left in the queue"),
                    Err(left) => format!("{cause}\n  earlier jobs are still queued: {left}"),
                });
            }
        }
    }
    Ok(ids)
}

fn submit_one(job: &Job, after: &str, logs: &Path, more: &[String]) -> Result<u64, String> {
    let log = if job.tasks.is_some() { "%A_%a" } else { "%j" };
    let logs = logs.to_string_lossy().replace('%', "%%");
    // The script's own options are repeated, since SBATCH_ variables would outrank them.
    let mut arguments = [more, &job.options].concat();
    arguments.extend(["--parsable", "--open-mode=append"].map(str::to_owned));
    arguments.push(format!("--output={logs}/{log}.log"));
    if !after.is_empty() {
        arguments.push(format!("--dependency=afterany{after}"));
        arguments.push("--kill-on-invalid-dep=yes".to_owned());
    }
    let script = tempfile::tempfile()
        .and_then(|mut file| {
            file.write_all(job.script.as_bytes()).and_then(|()| file.rewind()).map(|()| file)
        })
        .map_err(|error| format!("cannot write a script to the temporary folder: {error}"))?;
    let answer = call("sbatch", &arguments, script.into())?;
    // A site's wrapper may print above the id, and a federation adds `;cluster` to it.
    let id =
        answer.lines().next_back().and_then(|line| line.split(';').next()?.trim().parse().ok());
    id.ok_or_else(|| format!("sbatch gave no job id, but: {}", answer.trim()))
}
