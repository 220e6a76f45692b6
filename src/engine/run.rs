//! One run of a graph: finds each stage in the cache or computes it, and rebuilds outputs that are gone.

use std::collections::{BTreeMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, RwLock};
use std::time::Instant;

use ndarray::Array2;
use rayon::prelude::*;
use serde::Serialize;

use super::cache::{Area, Cache, Record};
use super::memory::Recent;
use super::{
    BLOCK_ROWS, Context, Error, Graph, Hash, History, Port, ROWS, Result, Rows, StageId, Work,
    schedule,
};

/// The most memory spent on keeping recent blocks, and a quarter as much on stored outputs.
const RECENT_BYTES: u64 = 256 << 20;
/// The same for blocks that are each used at once and never again.
const STREAMED_BYTES: u64 = 16 << 20;
/// How often a run starts over because one and the same stage was rebuilt to other bytes.
const MOST_RESTARTS: usize = 4;

/// The bytes of a stage's outputs, by name.
type Stored = BTreeMap<String, Arc<Vec<u8>>>;

/// What a run may use.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The number of stages that run at once.
    pub jobs: usize,
    /// The memory that they share, in bytes.
    pub memory: u64,
}

/// How a stage ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It was computed.
    Ran,
    /// The cache had its record.
    Cached,
    /// It gave an error, and nothing was cached for it.
    Failed,
    /// A stage that it needs failed.
    Skipped,
}

/// What became of a stage.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// How it ended.
    pub status: Status,
    /// Why it ran, failed or was skipped.
    pub reason: String,
    /// Its key, which a skipped stage lacks.
    pub key: Option<Hash>,
    /// Its outputs' hashes, if it ran or was cached.
    pub record: Option<Arc<Record>>,
    pub(super) inputs: BTreeMap<String, Option<Hash>>,
}

/// Hears how a run is going.
pub trait Observer: Sync {
    /// A stage begins to compute.
    fn started(&self, id: StageId);
    /// A stage has done `done` of `total` steps.
    fn progress(&self, id: StageId, done: usize, total: usize, detail: &str);
    /// A stage has ended.
    fn finished(&self, id: StageId, outcome: &Outcome);
    /// Something was damaged or missing, and is being mended.
    fn notice(&self, text: &str);
}

/// A graph being run against a cache.
pub struct Run<'a> {
    pub(super) graph: &'a Graph,
    pub(super) cache: &'a Cache,
    pub(super) history: &'a History<'a>,
    pub(super) observer: &'a dyn Observer,
    pub(super) limits: Limits,
    stop: &'a AtomicBool,
    /// Stages that other processes were to compute.
    elsewhere: &'a HashSet<StageId>,
    /// Set when storage fails, which ends the run as an interruption does.
    fatal: std::sync::OnceLock<Error>,
    /// The stages that were rebuilt to other bytes in this pass.
    stale: Mutex<HashSet<StageId>>,
    /// The number of stages computing now.
    pub(super) busy: AtomicUsize,
    outcomes: RwLock<BTreeMap<StageId, Outcome>>,
    pub(super) blocks: Recent<Array2<f64>>,
    objects: Recent<Vec<u8>>,
}

impl<'a> Run<'a> {
    /// Prepares a run, which ends early once `stop` is set. A stage among `elsewhere` fails unless it has a record.
    pub fn new(
        graph: &'a Graph,
        cache: &'a Cache,
        history: &'a History<'a>,
        observer: &'a dyn Observer,
        limits: Limits,
        stop: &'a AtomicBool,
        elsewhere: &'a HashSet<StageId>,
    ) -> Self {
        let recent = RECENT_BYTES.min(limits.memory / 8);
        Self {
            graph,
            cache,
            history,
            observer,
            limits: Limits { memory: limits.memory - recent - recent / 4, ..limits },
            stop,
            elsewhere,
            fatal: std::sync::OnceLock::new(),
            stale: Mutex::default(),
            busy: AtomicUsize::new(0),
            outcomes: RwLock::default(),
            blocks: Recent::new(if graph.streams_arrays { STREAMED_BYTES } else { recent } as usize),
            objects: Recent::new(recent as usize / 4),
        }
    }

    /// Brings `goals` up to date and then calls `finish`, which may read their outputs.
    ///
    /// A stage that fails is no error here: it shows in [`Self::outcomes`].
    pub fn execute<T>(&self, goals: &[StageId], finish: impl Fn(&Self) -> Result<T>) -> Result<T> {
        let (needed, mut restarts) = (self.graph.needed_for(goals), BTreeMap::new());
        let stale = || self.stale.lock().expect("no holder panics");
        while restarts.values().all(|&count| count < MOST_RESTARTS) {
            schedule::work_through(self, &needed);
            let is_settled = stale().is_empty();
            let result = self
                .proceed()
                .and_then(|()| if is_settled { finish(self) } else { Err(Error::Stale) });
            self.pass_on_notices();
            if stale().is_empty() || self.proceed().is_err() {
                return result;
            }
            stale().drain().for_each(|id| *restarts.entry(id).or_insert(0) += 1);
        }
        Err(Error::Stale)
    }

    /// What became of each stage so far.
    pub fn outcomes(&self) -> BTreeMap<StageId, Outcome> {
        self.outcomes.read().expect("no holder panics").clone()
    }

    /// The record of a stage that ran or was cached.
    pub fn record(&self, id: StageId) -> Option<Arc<Record>> {
        self.outcomes.read().expect("no holder panics").get(&id)?.record.clone()
    }

    /// An output's bytes, rebuilt if the cache has lost them.
    pub fn bytes(&self, port: &Port) -> Result<Arc<Vec<u8>>> {
        let (maker, record) = self.maker(port)?;
        let hash = record.outputs[&port.name];
        if let Some(bytes) = self.objects.get(hash) {
            return Ok(bytes);
        }
        if let Some(bytes) = self.cache.object(hash)? {
            let size = bytes.len();
            return Ok(self.objects.insert(hash, bytes, size));
        }
        self.pass_on_notices();
        let path = self.cache.path(Area::Objects, hash);
        self.observer.notice(&format!(
            "recomputing `{}`: its output {} is gone from the cache",
            self.graph[port.stage].label,
            path.display()
        ));
        // No lock is held here: two stages may rebuild the same output, but none can wait for itself.
        let (rebuilt, mut outputs) = self.compute(maker)?;
        self.conclude(port.stage, |outcome| Outcome {
            status: Status::Ran,
            reason: "its output was gone from the cache".to_owned(),
            ..outcome.expect("it has a record")
        });
        if rebuilt.outputs != record.outputs {
            return Err(self.stale(port.stage));
        }
        Ok(outputs.remove(&port.name).expect("the outputs are the same"))
    }

    /// An output that is an array in blocks.
    pub fn rows(&self, port: &Port) -> Result<Rows<'_>> {
        let (maker, record) = self.maker(port)?;
        Rows::open(maker, record)
    }

    fn maker(&self, port: &Port) -> Result<(Context<'_>, Arc<Record>)> {
        let outcomes = self.outcomes.read().expect("no holder panics");
        let made =
            outcomes.get(&port.stage).and_then(|outcome| outcome.key.zip(outcome.record.clone()));
        made.map(|(key, record)| (Context { run: self, id: port.stage, key }, record))
            .ok_or(Error::NoInputs)
    }

    pub(super) fn proceed(&self) -> Result<()> {
        match self.fatal.get() {
            Some(error) => Err(error.clone()),
            None if self.stop.load(Ordering::Relaxed) => Err(Error::Interrupted),
            None => Ok(()),
        }
    }

    /// Notes that a stage gave other bytes than its record says, so that all below it is keyed anew.
    pub(super) fn stale(&self, id: StageId) -> Error {
        self.observer.notice(&format!(
            "`{}` gave other bytes this time; the stages below it are redone",
            self.graph[id].label
        ));
        self.stale.lock().expect("no holder panics").insert(id);
        Error::Stale
    }

    pub(super) fn remember_block(&self, block: Array2<f64>) -> (Hash, Arc<Array2<f64>>) {
        let values = block.as_standard_layout();
        let bytes: &[u8] = bytemuck::cast_slice(values.as_slice().expect("the layout is standard"));
        let (hash, size) = (Hash::of_json(&(block.ncols(), Hash::of(bytes))), bytes.len());
        (hash, self.blocks.insert(hash, block, size))
    }

    fn pass_on_notices(&self) {
        self.cache.take_notices().iter().for_each(|notice| self.observer.notice(notice));
    }

    fn conclude(&self, id: StageId, outcome: impl FnOnce(Option<Outcome>) -> Outcome) {
        let mut outcomes = self.outcomes.write().expect("no holder panics");
        let outcome = outcome(outcomes.remove(&id));
        outcomes.insert(id, outcome.clone());
        drop(outcomes);
        self.pass_on_notices();
        self.observer.finished(id, &outcome);
    }

    /// Settles a stage whose inputs have ended. `admit` is called before any computing, and may wait.
    pub(super) fn settle<Guard>(&self, id: StageId, admit: impl FnOnce(Hash) -> Guard) {
        let stage = &self.graph[id];
        let inputs = match input_hashes(self.graph, id, |parent| self.record(parent)) {
            Ok(inputs) => inputs,
            Err(parent) => {
                let reason = format!("`{}` gave no output", self.graph[parent].label);
                return self.conclude(id, |_| Outcome {
                    status: Status::Skipped,
                    reason,
                    key: None,
                    record: None,
                    inputs: BTreeMap::new(),
                });
            }
        };
        let key = stage.key(&inputs);
        let cached =
            || Ok(self.recorded(key)?.map(|record| (Status::Cached, String::new(), record)));
        let result = cached().transpose().unwrap_or_else(|| {
            if self.elsewhere.contains(&id) {
                return Err(Error::Failed(
                    "the task that was to run it did not finish it".to_owned(),
                ));
            }
            let _admitted = admit(key);
            // While this waited, a stage with the same key may have ended.
            cached().transpose().unwrap_or_else(|| {
                let (record, _) = self.compute(Context { run: self, id, key })?;
                Ok((Status::Ran, self.history.explain(self.graph, id, &inputs), record))
            })
        });
        let (status, reason, record) = match result {
            Ok((status, reason, record)) => (status, reason, Some(Arc::new(record))),
            Err(error @ Error::Failed(_)) => (Status::Failed, error.to_string(), None),
            Err(error) => {
                if matches!(error, Error::Storage(_)) {
                    let _ = self.fatal.set(error.clone());
                }
                (Status::Skipped, error.to_string(), None)
            }
        };
        self.conclude(id, |earlier| match earlier {
            Some(earlier) if earlier.status == Status::Ran && status == Status::Cached => {
                Outcome { key: Some(key), record, inputs, ..earlier }
            }
            _ => Outcome { status, reason, key: Some(key), record, inputs },
        });
    }

    /// The record of a key. Streamed and hashed arrays never take each other's.
    fn recorded(&self, key: Hash) -> Result<Option<Record>> {
        let record: Option<Record> = self.cache.read_sealed(Area::Records, key)?;
        if self.graph.streams_arrays && record.as_ref().is_none_or(Record::is_array) {
            return self.cache.read_sealed(Area::Records, streamed(key));
        }
        Ok(record)
    }

    /// Runs a task and stores what it gives.
    fn compute(&self, context: Context) -> Result<(Record, Stored)> {
        self.proceed()?;
        self.history.hold()?;
        self.observer.started(context.id);
        let began = Instant::now();
        let (mut record, mut stored) = (
            Record { outputs: BTreeMap::new(), blocks: Vec::new(), seconds: 0.0 },
            BTreeMap::new(),
        );
        let work = AssertUnwindSafe(|| {
            match self.graph[context.id].task.start(context)? {
                Work::Done(outputs) => {
                    for (name, bytes) in outputs.0 {
                        let (hash, size) = (self.cache.store(&bytes)?, bytes.len());
                        record.outputs.insert(name.clone(), hash);
                        stored.insert(name, self.objects.insert(hash, bytes, size));
                    }
                }
                Work::Blocks { rows, make } => {
                    let (count, done) = (rows.div_ceil(BLOCK_ROWS), AtomicUsize::new(0));
                    let hash = |block| {
                        if self.graph.streams_arrays {
                            return Ok(Hash::of_json(&(context.key, block)));
                        }
                        self.proceed()?;
                        context.progress(done.fetch_add(1, Ordering::Relaxed), count, "");
                        Ok(self.remember_block(make(block)?).0)
                    };
                    // Every block is tried, so that the error shown is always that of the first bad row.
                    record.blocks = (0..count)
                        .into_par_iter()
                        .map(hash)
                        .collect::<Vec<_>>()
                        .into_iter()
                        .collect::<Result<_>>()?;
                    record.outputs.insert(ROWS.to_owned(), Hash::of_json(&record.blocks));
                }
            }
            Ok(())
        });
        catch_unwind(work).unwrap_or_else(|_| {
            Err(Error::Failed(
                "a fault in spinflip itself; please report it with the spec".to_owned(),
            ))
        })?;
        record.seconds = began.elapsed().as_secs_f64();
        let is_streamed = self.graph.streams_arrays && record.is_array();
        let name = if is_streamed { streamed(context.key) } else { context.key };
        self.cache.write_sealed(Area::Records, name, &record)?;
        self.cache.remove(Area::Checkpoints, context.key);
        Ok((record, stored))
    }
}

/// The name of the record of an array that is streamed.
fn streamed(key: Hash) -> Hash {
    Hash::of_json(&("streamed", key))
}

/// The content hash of each input of a stage, or the first required stage that has no record.
pub(super) fn input_hashes(
    graph: &Graph,
    id: StageId,
    record: impl Fn(StageId) -> Option<Arc<Record>>,
) -> std::result::Result<BTreeMap<String, Option<Hash>>, StageId> {
    let hash = |(field, port): (&String, &Port)| match record(port.stage) {
        Some(record) => Ok((field.clone(), Some(record.outputs[&port.name]))),
        None if port.optional => Ok((field.clone(), None)),
        None => Err(port.stage),
    };
    graph[id].inputs.iter().map(hash).collect()
}
