//! Writes the batch scripts of a submission.

use std::path::Path;

use super::Submission;

/// How much of a task's first label its comment shows.
const SHOWN_CHARACTERS: usize = 160;

/// An array of tasks, or the final job.
pub struct Job {
    /// It waits for every job of an earlier wave to end, however it ends.
    pub wave: usize,
    /// The length of the array; the final job has none.
    pub tasks: Option<usize>,
    /// The options that the script's `#SBATCH` lines hold.
    pub options: Vec<String>,
    /// The script.
    pub script: String,
}

/// A word that a POSIX shell takes as it stands.
fn quote(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// The jobs of a submission, in order. Each runs `command`, which a task follows with its number.
///
/// `options` must be plain words. No array has more than `longest_array` tasks.
pub fn jobs(
    submission: &Submission,
    command: &[String],
    options: &[String],
    longest_array: usize,
) -> Vec<Job> {
    let command = command.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ");
    let folder = quote(&Path::to_string_lossy(&submission.frozen.folder));
    let job = |wave: usize, tasks: Option<usize>, comments: String, ending: String| {
        let name = format!("--job-name={}", submission.job_name);
        let array = tasks.map(|tasks| format!("--array=0-{}", tasks - 1));
        let options: Vec<_> = [name].into_iter().chain(array).chain(options.to_vec()).collect();
        let lines: String = options.iter().map(|option| format!("#SBATCH {option}\n")).collect();
        let script =
            format!("#!/bin/sh\n{lines}{comments}cd {folder} || exit 1\nexec {command}{ending}\n");
        Job { wave, tasks, options, script }
    };
    let (mut jobs, mut first) = (Vec::new(), 0);
    let waves = submission.bundles.chunk_by(|a, b| a.wave == b.wave);
    for array in waves.flat_map(|wave| wave.chunks(longest_array)) {
        let wave = array[0].wave;
        let mut comments =
            format!("# Wave {wave}, which starts when all earlier waves have ended.\n");
        for (index, bundle) in array.iter().enumerate() {
            let label = bundle.costly[0].chars().filter(|c| !c.is_control());
            let label: String = label.take(SHOWN_CHARACTERS).collect();
            comments += &match bundle.costly.len() - 1 {
                0 => format!("# Task {index}: {label}\n"),
                more => format!("# Task {index}: {label} and {more} more\n"),
            };
        }
        let ending = format!(" \"$((SLURM_ARRAY_TASK_ID + {first}))\"");
        jobs.push(job(wave, Some(array.len()), comments, ending));
        first += array.len();
    }
    let comment = "# Writes the results when all tasks have ended.\n".to_owned();
    jobs.push(job(jobs.last().map_or(0, |last| last.wave + 1), None, comment, String::new()));
    jobs
}
