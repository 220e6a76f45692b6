//! Runs a graph for a command: checks that it fits, listens for signals and keeps the history.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::options::Global;
use super::progress::Progress;
use super::{Failure, tell};
use crate::engine::cache::Cache;
use crate::engine::plan::{Needs, Prospect, plan};
use crate::engine::{self, Graph, History, Limits, Outcome, Run, StageId, Status, machine};
use crate::numerics::units::readable_size;
use crate::report::counted;

/// How long stages get to save their state after a signal. One that cannot be interrupted is then cut short.
const GRACE: Duration = Duration::from_millis(600);

static STOP: AtomicBool = AtomicBool::new(false);
/// A temporary folder that is removed even if the process is cut short, when nothing is dropped.
pub static SCRATCH: OnceLock<PathBuf> = OnceLock::new();

fn stop_on_signals() -> Result<(), Failure> {
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])
        .map_err(|error| Failure::Other(format!("cannot listen for signals: {error}")))?;
    std::thread::spawn(move || {
        signals.forever().next();
        STOP.store(true, Ordering::Relaxed);
        std::thread::sleep(GRACE);
        tell(format_args!("error: {}", engine::Error::Interrupted));
        let _ = SCRATCH.get().map(std::fs::remove_dir_all);
        std::process::exit(1);
    });
    Ok(())
}

/// Why stages that would run cannot fit this machine.
pub fn shortage(graph: &Graph, needs: Needs, cache: &Cache, limits: Limits) -> Option<String> {
    if let Some(largest) = needs.largest.filter(|_| needs.memory > limits.memory) {
        let (stage, [needed, available]) =
            (&graph[largest], [needs.memory, limits.memory].map(readable_size));
        return Some(format!(
            "`{}` needs about {needed} of memory, and {available} is available; {}",
            stage.label, stage.profile.smaller
        ));
    }
    // The cache never outgrows its budget, and most of that may be on the disk already.
    let free =
        machine::free_disk(cache.root()).filter(|&free| needs.disk.min(cache.budget()) > free)?;
    let growth = needs
        .disk
        .min(cache.budget().saturating_sub(cache.usage().values().map(|usage| usage.bytes).sum()));
    let [needed, available] = [growth, free].map(readable_size);
    (growth > free).then(|| format!("the cache {} needs about {needed} more, and its disk has {available} free; free some space, or lower --cache-budget", cache.root().display()))
}

/// Fails with the [`shortage`], if there is one.
pub fn require_room(
    graph: &Graph,
    needs: Needs,
    cache: &Cache,
    limits: Limits,
) -> Result<(), Failure> {
    match shortage(graph, needs, cache, limits) {
        Some(cause) if needs.memory > limits.memory => Err(Failure::Input(cause)),
        Some(cause) => Err(Failure::Other(cause)),
        None => Ok(()),
    }
}

/// What falls to one process.
pub struct Share {
    /// The stages that other jobs compute.
    pub elsewhere: HashSet<StageId>,
    /// Tasks leave the history to the final job, since they would overwrite each other's.
    pub keeps_history: bool,
}

impl Share {
    /// Everything.
    pub fn whole() -> Self {
        Self { elsewhere: HashSet::new(), keeps_history: true }
    }
}

/// A run that has ended.
pub struct Finished<T> {
    pub outcomes: BTreeMap<StageId, Outcome>,
    pub result: engine::Result<T>,
}

/// Brings `goals` up to date, and then calls `finish`.
pub fn execute<T>(
    graph: &Graph,
    goals: &[StageId],
    spec: &Path,
    cache: &Cache,
    global: &Global,
    finish: impl Fn(&Run) -> engine::Result<T>,
) -> Result<Finished<T>, Failure> {
    execute_share(graph, goals, &Share::whole(), spec, cache, global, finish)
}

/// [`execute`], for one of several jobs.
pub fn execute_share<T>(
    graph: &Graph,
    goals: &[StageId],
    share: &Share,
    spec: &Path,
    cache: &Cache,
    global: &Global,
    finish: impl Fn(&Run) -> engine::Result<T>,
) -> Result<Finished<T>, Failure> {
    let (history, limits, needed) =
        (History::open(cache, spec)?, global.limits(), graph.needed_for(goals));
    let own = || needed.iter().copied().filter(|id| !share.elsewhere.contains(id));
    // Only a graph that would not fit as a whole is worth planning first.
    if shortage(graph, Needs::of(graph, own()), cache, limits).is_some() {
        let steps = plan(graph, cache, &history)?;
        let missing = own().filter(|id| steps[id.index()].prospect != Prospect::Cached);
        require_room(graph, Needs::of(graph, missing), cache, limits)?;
    }
    stop_on_signals()?;
    let progress = Progress::new(graph, needed.len(), global.quiet);
    let run = Run::new(graph, cache, &history, &progress, limits, &STOP, &share.elsewhere);
    let (result, outcomes) = (run.execute(goals, finish), run.outcomes());
    progress.close();
    // The history only explains reruns, so a cache that is read-only still gives results.
    if share.keeps_history
        && let Err(error) = history.save(graph, &outcomes)
        && result.is_ok()
    {
        tell(format_args!("warning: {error}"));
    }
    cache.trim();
    Ok(Finished { outcomes, result })
}

impl<T> Finished<T> {
    /// The number of stages that ended this way.
    pub fn with_status(&self, status: Status) -> usize {
        self.outcomes.values().filter(|outcome| outcome.status == status).count()
    }

    /// The stages, as `--json` prints them.
    pub fn to_json(&self, graph: &Graph) -> Value {
        let stage = |(id, outcome): (&StageId, &Outcome)| json!({ "kind": graph[*id].profile.kind, "label": graph[*id].label, "key": outcome.key, "status": outcome.status, "reason": outcome.reason });
        json!({ "stages": self.outcomes.iter().map(stage).collect::<Vec<_>>() })
    }

    /// The failure of a run in which any stage failed. Each was shown when it did.
    pub fn failure(&self, graph: &Graph, consequence: &str) -> Option<Failure> {
        let failed: Vec<_> = self
            .outcomes
            .iter()
            .filter(|(_, outcome)| outcome.status == Status::Failed)
            .map(|(id, _)| format!("`{}`", graph[*id].label))
            .collect();
        let (shown, more) =
            (failed[..failed.len().min(3)].join(", "), if failed.len() > 3 { ", …" } else { "" });
        match &self.result {
            Err(error) if !matches!(error, engine::Error::NoInputs) || failed.is_empty() => {
                Some(error.clone().into())
            }
            _ => (!failed.is_empty()).then(|| {
                Failure::Other(format!(
                    "{} failed ({shown}{more}); {consequence}",
                    counted(failed.len(), "stage")
                ))
            }),
        }
    }

    /// What `finish` gave, if every stage succeeded.
    pub fn whole(self, graph: &Graph, consequence: &str) -> Result<T, Failure> {
        self.failure(graph, consequence).map_or_else(|| Ok(self.result?), Err)
    }
}
