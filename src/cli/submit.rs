//! `spinflip submit`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::options::{Global, SpecChoice};
use super::{Failure, Outcome, emit, emit_json, run, session, status, tell};
use crate::engine::cache::{Cache, resolve};
use crate::engine::plan::{Needs, Prospect, plan};
use crate::engine::slurm::{self, Frozen, Job, Program, Queued, Resources, Submission, client};
use crate::engine::{History, Limits, Stage};
use crate::numerics::units::readable_size;
use crate::report::counted;
use crate::spec::{self, Experiment};
use crate::study::Study;

/// A stage that takes this many seconds is worth a task, whatever its kind.
const COSTLY_SECONDS: f64 = 10.0;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    spec: SpecChoice,
    /// Where the results go [default: results/NAME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the scripts, and submit nothing
    #[arg(long)]
    dry_run: bool,
    /// A TOML file with any of partition, account, time, memory, cpus, max_tasks and sbatch; flags outrank it
    #[arg(long, value_name = "FILE", env = "SPINFLIP_PROFILE", hide_env_values = true)]
    profile: Option<PathBuf>,
    /// The partition
    #[arg(long, value_name = "NAME")]
    partition: Option<String>,
    /// The account that is charged
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// Each job's time limit, such as "2 h" or 2:00:00
    #[arg(long)]
    time: Option<String>,
    /// Each job's cores; --memory gives its memory [default: 1]
    #[arg(long, value_name = "N")]
    cpus: Option<u16>,
    /// The most tasks in one wave; beyond it, tasks take several stages [default: 1000]
    #[arg(long, value_name = "N")]
    max_tasks: Option<usize>,
    /// A further option for sbatch, such as --sbatch=--qos=long (repeatable)
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    sbatch: Vec<String>,
}

impl Arguments {
    fn resources(&self, global: &Global) -> Result<Resources, Failure> {
        let read = |path: &PathBuf| {
            let refuse = |cause: String| {
                Failure::Input(format!("the profile {}: {}", path.display(), cause.trim_end()))
            };
            let text = spec::read(path).map_err(|error| refuse(error.to_string()))?;
            toml::from_str(&text).map_err(|error| refuse(error.to_string()))
        };
        let flags = Resources {
            partition: self.partition.clone(),
            account: self.account.clone(),
            time: self.time.clone(),
            memory: global.memory,
            cpus: self.cpus.or(global.jobs),
            max_tasks: self.max_tasks,
            sbatch: self.sbatch.clone(),
        };
        Ok(flags.or(self.profile.as_ref().map(read).transpose()?.unwrap_or_default()))
    }

    /// Compiles the spec, and keeps every text that it was read from.
    fn freeze(&self) -> Result<(Study, Frozen), Failure> {
        let texts = RefCell::new(BTreeMap::new());
        let read = |path: &Path| {
            spec::read(path)
                .inspect(|text| drop(texts.borrow_mut().insert(path.to_owned(), text.clone())))
        };
        let (path, overrides) = (&self.spec.spec, &self.spec.overrides.set);
        let experiment = Experiment::load_from(path, overrides, &read)?;
        super::options::permit(&experiment, self.spec.allow_commands)?;
        let study = Study::compile(&experiment)?;
        let frozen = Frozen {
            program: Program::current().map_err(unreadable("its own binary"))?,
            folder: std::env::current_dir().map_err(unreadable("the working folder"))?,
            spec: path.clone(),
            texts: texts.into_inner(),
            overrides: overrides.clone(),
            files: study.graph.sources.iter().map(|file| (file.path.clone(), file.hash)).collect(),
            out: run::folder(self.out.as_deref(), &experiment),
        };
        serde_json::to_vec(&frozen)
            .map_err(|error| Failure::Input(format!("cannot submit: {error}")))?;
        Ok((study, frozen))
    }
}

pub fn unreadable(what: &str) -> impl Fn(std::io::Error) -> Failure {
    move |error| Failure::Other(format!("spinflip cannot read {what}: {error}"))
}

/// Bytes that depend on the CPU are made by one task only, since nodes differ.
fn is_costly(stage: &Stage) -> bool {
    stage.profile.kind == "train"
        || !stage.profile.portable
        || stage.profile.seconds >= COSTLY_SECONDS
}

/// The call that each job makes.
fn command(
    submission: &Submission,
    cache: &Cache,
    cores: u16,
    allow_commands: bool,
) -> Result<Vec<String>, Failure> {
    // Slurm reads a backslash in the path of a log as an order to expand nothing in it.
    let text = |path: PathBuf| match path.to_str() {
        Some(text) if !text.contains('\\') => Ok(text.to_owned()),
        _ => Err(Failure::Input(format!(
            "Slurm needs a path in UTF-8 and without a backslash, unlike {}",
            path.display()
        ))),
    };
    let mut words = vec![
        text(std::env::current_exe().map_err(unreadable("its own binary"))?)?,
        "task".to_owned(),
    ];
    words.extend(["--cache".to_owned(), text(resolve(cache.root()))?]);
    words.extend(["--cache-budget".to_owned(), format!("{}B", cache.budget().max(1))]);
    words.extend(["--jobs".to_owned(), cores.to_string()]);
    words.extend(allow_commands.then(|| "--allow-commands".to_owned()));
    words.extend([submission.name, submission.digest()].map(|hash| hash.to_string()));
    Ok(words)
}

fn say(global: &Global, text: String, jobs: &[Job], ids: &[u64]) -> Outcome {
    let job = |(index, job): (usize, &Job)| json!({ "id": ids.get(index), "wave": job.wave, "tasks": job.tasks, "script": job.script });
    if global.json {
        emit_json(&json!({ "jobs": jobs.iter().enumerate().map(job).collect::<Vec<_>>() }))
    } else {
        emit(text)
    }
}

pub fn execute(arguments: &Arguments, global: &Global) -> Outcome {
    let (resources, cache) = (arguments.resources(global)?, global.open_cache());
    let options = resources.options().map_err(Failure::Input)?;
    let (study, frozen) = arguments.freeze()?;
    let (graph, spec, out) = (&study.graph, &arguments.spec.spec, frozen.out.clone());
    run::claim(&out, arguments.out.is_some(), spec, &cache)?;

    let mut submission = Submission::new(&cache, frozen, Vec::new());
    let earlier = Submission::read(&cache, submission.name)?;
    // The queue is read before the cache, so that a job that ends between the two is seen in one of them.
    if !arguments.dry_run
        && !client::queue(&submission.job_name)
            .map_err(Failure::Other)?
            .iter()
            .all(Queued::is_ending)
    {
        if earlier.is_none_or(|queued| queued.frozen != submission.frozen) {
            return Err(Failure::Other(format!(
                "another version of {} is still in the queue for {}; wait for it, `spinflip cancel` it, or choose another --out",
                spec.display(),
                out.display()
            )));
        }
        return say(
            global,
            format!("{} is already in the queue; nothing was submitted\n", spec.display()),
            &[],
            &[],
        );
    }
    let steps = plan(graph, &cache, &History::open(&cache, spec)?)?;
    cache.take_notices().iter().for_each(|text| tell(format_args!("warning: {text}")));
    if status::is_written(&steps[study.report.index()], &out) {
        return say(
            global,
            format!("nothing to submit: the results are up to date in {}\n", out.display()),
            &[],
            &[],
        );
    }
    let is_missing = |id: crate::engine::StageId| steps[id.index()].prospect != Prospect::Cached;
    let needs = Needs::of(graph, graph.ids().filter(|&id| is_missing(id)));
    let limits =
        Limits { jobs: 1, memory: resources.memory.map_or(u64::MAX, |size| size.value() as u64) };
    session::require_room(graph, needs, &cache, limits)?;
    if needs.disk > cache.budget() {
        let [disk, budget] = [needs.disk, cache.budget()].map(readable_size);
        tell(format_args!(
            "warning: the stages may store {disk}, and the cache's budget is {budget}; later jobs recompute what is evicted, so raise --cache-budget"
        ));
    }
    submission.bundles =
        slurm::bundle(graph, is_missing, |id| is_costly(&graph[id]), resources.most_tasks());

    let command = command(&submission, &cache, resources.cores(), arguments.spec.allow_commands)?;
    if arguments.dry_run {
        // A dry run needs no Slurm, and does not ask it.
        let jobs = slurm::jobs(&submission, &command, &options, client::USUAL_ARRAY_SIZE);
        let scripts: Vec<_> = jobs.iter().map(|job| job.script.as_str()).collect();
        return say(global, scripts.join("\n"), &jobs, &[]);
    }
    let jobs = slurm::jobs(
        &submission,
        &command,
        &options,
        client::longest_array().map_err(Failure::Other)?,
    );
    submission.save(&cache)?;
    let logs = submission.logs(&cache);
    let ids = std::fs::create_dir_all(&logs)
        .map_err(|error| format!("cannot make {}: {error}", logs.display()))
        .and_then(|()| client::submit(&jobs, &resolve(&logs), &resources.sbatch))
        .inspect_err(|_| submission.withdraw(&cache, earlier.as_ref()))
        .map_err(Failure::Other)?;
    let line = |(job, id): (&Job, &u64)| match job.tasks {
        Some(tasks) => format!("job {id}: {} in wave {}\n", counted(tasks, "task"), job.wave),
        None => format!("job {id}: writes the results to {}\n", out.display()),
    };
    let lines: String = jobs.iter().zip(&ids).map(line).collect();
    say(
        global,
        format!("{lines}logs go to {}; follow with `spinflip status`\n", logs.display()),
        &jobs,
        &ids,
    )
}
