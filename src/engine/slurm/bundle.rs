//! Shares the missing stages of a graph among tasks.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use serde::{Deserialize, Serialize};

use crate::engine::{Graph, StageId};

/// The work of one task. It also runs whatever cheap stages its goals need.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bundle {
    /// It starts when all tasks of earlier waves have ended.
    pub wave: usize,
    /// The labels of its costly stages, which no other task computes.
    pub costly: Vec<String>,
    /// The labels of cheap stages that are best run beside them.
    pub cheap: Vec<String>,
}

/// Tasks, wave by wave and at most `most_tasks` in each, for all that is missing but the graph's last stage.
pub fn bundle(
    graph: &Graph,
    is_missing: impl Fn(StageId) -> bool,
    is_costly: impl Fn(StageId) -> bool,
    most_tasks: usize,
) -> Vec<Bundle> {
    let missing: Vec<_> =
        graph.ids().filter(|&id| is_missing(id) && graph.children(id).next().is_some()).collect();
    // The length of the longest chain of missing costly stages that ends in each stage.
    let (mut depth, mut waves) = (vec![0; graph.ids().len()], Vec::<Vec<StageId>>::new());
    for &id in &missing {
        let wave = graph.parents(id).map(|parent| depth[parent.index()]).max().unwrap_or(0);
        depth[id.index()] = wave + usize::from(is_costly(id));
        if is_costly(id) {
            waves.resize_with(waves.len().max(wave + 1), Vec::new);
            waves[wave].push(id);
        }
    }

    let (mut bundles, mut home) = (Vec::new(), vec![None; depth.len()]);
    for (wave, stages) in waves.into_iter().enumerate() {
        for stages in pack(graph, stages, most_tasks) {
            stages.iter().for_each(|id| home[id.index()] = Some(bundles.len()));
            let costly = stages.iter().map(|&id| graph[id].label.clone()).collect();
            bundles.push(Bundle { wave, costly, cheap: Vec::new() });
        }
    }
    let cheap = || missing.iter().copied().filter(|&id| !is_costly(id));
    // What needs no costly stage can run in any task, such as one that needs it anyway.
    for id in cheap().rev().filter(|id| depth[id.index()] == 0) {
        home[id.index()] = graph.children(id).filter_map(|child| home[child.index()]).min();
    }
    for id in cheap() {
        if home[id.index()].is_some() {
            continue;
        }
        let latest = graph.parents(id).filter(|parent| depth[parent.index()] == depth[id.index()]);
        home[id.index()] = if depth[id.index()] == 0 {
            latest.filter(|&parent| is_missing(parent)).max().and_then(|last| home[last.index()])
        } else {
            // A stage that waits for several tasks of one wave is left to a later job.
            let homes = latest.map(|parent| home[parent.index()]);
            homes.reduce(|a, b| a.filter(|_| a == b)).flatten()
        };
        if let Some(task) = home[id.index()] {
            bundles[task].cheap.push(graph[id].label.clone());
        }
    }
    bundles
}

/// Gives each stage, the longest first, to the task that has the least to do.
fn pack(graph: &Graph, mut stages: Vec<StageId>, most_tasks: usize) -> Vec<Vec<StageId>> {
    let cost = |id: StageId| ((graph[id].profile.seconds * 1e3) as u64).saturating_add(1);
    stages.sort_by_key(|&id| Reverse(cost(id)));
    let mut tasks = vec![Vec::new(); stages.len().min(most_tasks)];
    let mut loads: BinaryHeap<_> = (0..tasks.len()).map(|task| Reverse((0u64, task))).collect();
    for id in stages {
        let Reverse((load, task)) = loads.pop().expect("there is a task");
        tasks[task].push(id);
        loads.push(Reverse((load.saturating_add(cost(id)), task)));
    }
    tasks
}
