//! Says what a run would do, without doing any of it.

use std::sync::Arc;

use serde::Serialize;

use super::cache::{Area, Cache, Record};
use super::history::summarise;
use super::run::input_hashes;
use super::{Graph, Hash, History, Result, StageId};

/// What a run would do with a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Prospect {
    /// The cache has its record.
    #[serde(rename = "cached")]
    Cached,
    /// Its key is known and has no record.
    #[serde(rename = "will run")]
    WillRun,
    /// Its key is unknown until an input has been made.
    #[serde(rename = "may run")]
    MayRun,
}

/// One stage of a plan.
#[derive(Clone, Debug)]
pub struct Step {
    /// The stage.
    pub id: StageId,
    /// What would become of it.
    pub prospect: Prospect,
    /// Its key, where its inputs exist.
    pub key: Option<Hash>,
    /// Why it would run.
    pub reason: String,
    /// Its outputs' hashes, if it is cached.
    pub record: Option<Arc<Record>>,
}

/// A step for every stage of the graph, in its order.
pub fn plan(graph: &Graph, cache: &Cache, history: &History) -> Result<Vec<Step>> {
    let mut steps: Vec<Step> = Vec::new();
    for id in graph.ids() {
        let record = |parent: StageId| steps[parent.index()].record.clone();
        let step = if let Some(parent) =
            graph.parents(id).filter(|&parent| record(parent).is_none()).max()
        {
            let mut causes = history.changed_settings(graph, id);
            causes.push(format!("after `{}`", graph[parent].label));
            Step {
                id,
                prospect: Prospect::MayRun,
                key: None,
                reason: summarise(causes),
                record: None,
            }
        } else {
            let inputs = input_hashes(graph, id, record).expect("every input has a record");
            let key = graph[id].key(&inputs);
            match cache.read_sealed(Area::Records, key)? {
                Some(record) => Step {
                    id,
                    prospect: Prospect::Cached,
                    key: Some(key),
                    reason: String::new(),
                    record: Some(Arc::new(record)),
                },
                None => Step {
                    id,
                    prospect: Prospect::WillRun,
                    key: Some(key),
                    reason: history.explain(graph, id, &inputs),
                    record: None,
                },
            }
        };
        steps.push(step);
    }
    Ok(steps)
}

/// The most that some stages would take.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Needs {
    /// What they store, in bytes.
    pub disk: u64,
    /// The memory of the largest, in bytes.
    pub memory: u64,
    /// The largest.
    #[serde(skip)]
    pub largest: Option<StageId>,
}

impl Needs {
    /// What these stages take when run one at a time.
    pub fn of(graph: &Graph, stages: impl IntoIterator<Item = StageId>) -> Self {
        stages.into_iter().fold(Self::default(), |needs, id| {
            let (profile, disk) =
                (graph[id].profile, needs.disk.saturating_add(graph[id].profile.disk));
            if profile.memory > needs.memory {
                Self { disk, memory: profile.memory, largest: Some(id) }
            } else {
                Self { disk, ..needs }
            }
        })
    }
}
