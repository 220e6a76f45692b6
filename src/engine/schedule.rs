//! Hands stages to worker threads: long ones first, and only as many as fit in memory.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::sync::atomic::Ordering;
use std::sync::{Condvar, Mutex, MutexGuard};

use super::{Graph, Hash, Run, StageId};

struct Queue {
    ready: BinaryHeap<(u64, Reverse<StageId>)>,
    /// For each stage that is wanted, the inputs that have not ended.
    waiting_for: Vec<Option<usize>>,
    unsettled: usize,
    computing: HashSet<Hash>,
    memory_taken: u64,
}

struct Scheduler<'a> {
    run: &'a Run<'a>,
    urgency: Vec<u64>,
    queue: Mutex<Queue>,
    changed: Condvar,
}

/// Settles every stage in `needed`, which holds all their inputs too, unless the run is stopped.
pub(super) fn work_through(run: &Run, needed: &[StageId]) {
    let (graph, urgency) = (run.graph, urgencies(run.graph));
    let mut waiting_for = vec![None; urgency.len()];
    needed.iter().for_each(|id| waiting_for[id.index()] = Some(graph.parents(*id).count()));
    let ready = needed
        .iter()
        .filter(|id| waiting_for[id.index()] == Some(0))
        .map(|&id| (urgency[id.index()], Reverse(id)))
        .collect();
    let queue = Queue {
        ready,
        waiting_for,
        unsettled: needed.len(),
        computing: HashSet::new(),
        memory_taken: 0,
    };
    let scheduler = Scheduler { run, urgency, queue: Mutex::new(queue), changed: Condvar::new() };
    // The workers are not rayon's: one that waited for a parallel loop could otherwise pick up a whole training.
    std::thread::scope(|scope| {
        for _ in 1..run.limits.jobs.min(needed.len()) {
            scope.spawn(|| scheduler.work());
        }
        scheduler.work();
    });
}

/// The cost of the longest stage that each one leads to, in milliseconds.
///
/// What follows a long stage is as urgent as it was, so that a cell is finished while its blocks are in memory.
fn urgencies(graph: &Graph) -> Vec<u64> {
    let mut urgency: Vec<_> =
        graph.ids().map(|id| (graph[id].profile.seconds * 1e3) as u64).collect();
    for id in graph.ids().rev() {
        urgency[id.index()] = graph
            .children(id)
            .map(|child| urgency[child.index()])
            .fold(urgency[id.index()], u64::max);
    }
    for id in graph.ids() {
        let inherited = graph.parents(id).map(|parent| urgency[parent.index()]).min().unwrap_or(0);
        urgency[id.index()] = urgency[id.index()].max(inherited);
    }
    urgency
}

impl Scheduler<'_> {
    fn wait_while(&self, blocked: impl FnMut(&mut Queue) -> bool) -> MutexGuard<'_, Queue> {
        self.changed
            .wait_while(self.queue.lock().expect("no holder panics"), blocked)
            .expect("no holder panics")
    }

    fn work(&self) {
        loop {
            let next =
                self.wait_while(|queue| queue.ready.is_empty() && queue.unsettled > 0).ready.pop();
            let Some((_, Reverse(id))) = next else { return };
            if self.run.proceed().is_ok() {
                self.run.settle(id, |key| self.admit(id, key));
            }
            let mut queue = self.queue.lock().expect("no holder panics");
            queue.unsettled -= 1;
            for child in self.run.graph.children(id) {
                let Some(waiting) = &mut queue.waiting_for[child.index()] else { continue };
                *waiting -= 1;
                if *waiting == 0 {
                    queue.ready.push((self.urgency[child.index()], Reverse(child)));
                }
            }
            self.changed.notify_all();
        }
    }

    /// Waits until the stage fits beside those that are computing, and none of them has its key.
    fn admit(&self, id: StageId, key: Hash) -> Admission<'_> {
        let memory = self.run.graph[id].profile.memory;
        let crowded = |queue: &Queue| {
            !queue.computing.is_empty()
                && queue.memory_taken.saturating_add(memory) > self.run.limits.memory
        };
        let mut queue = self.wait_while(|queue| crowded(queue) || queue.computing.contains(&key));
        queue.computing.insert(key);
        queue.memory_taken += memory;
        self.run.busy.fetch_add(1, Ordering::Relaxed);
        Admission { scheduler: self, key, memory }
    }
}

struct Admission<'a> {
    scheduler: &'a Scheduler<'a>,
    key: Hash,
    memory: u64,
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        let mut queue = self.scheduler.queue.lock().expect("no holder panics");
        queue.computing.remove(&self.key);
        queue.memory_taken -= self.memory;
        self.scheduler.run.busy.fetch_sub(1, Ordering::Relaxed);
        self.scheduler.changed.notify_all();
    }
}
