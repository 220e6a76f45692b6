//! Labels stages by what the cells and trials that use them have in common.

use std::collections::HashMap;

use serde_json::Value;

use crate::engine::{Graph, Source, StageId, Task};
use crate::spec::plain_text;

#[derive(Default)]
pub struct Builder {
    graph: Graph,
    /// The swept values and the trial for which stages are being added.
    place: Vec<String>,
    /// For each stage, the parts of the place that all its users share.
    shared: Vec<Vec<String>>,
}

impl Builder {
    /// Moves on to another trial. The first has no mark, so that its labels last when trials are added.
    pub fn enter(&mut self, values: &[(String, Value)], trial: u64) {
        let values = values.iter().map(|(key, value)| {
            format!("{key}={}", plain_text(value).replace(char::is_control, " "))
        });
        self.place = values.chain((trial > 0).then(|| format!("trial {trial}"))).collect();
    }

    pub fn add(&mut self, name: &str, task: impl Task + serde::Serialize + 'static) -> StageId {
        let id = self.graph.add(name, task);
        match self.shared.get_mut(id.index()) {
            Some(shared) => shared.retain(|part| self.place.contains(part)),
            None => self.shared.push(self.place.clone()),
        }
        id
    }

    pub fn stages(&self) -> usize {
        self.shared.len()
    }

    pub fn finish(mut self, sources: Vec<Source>) -> Graph {
        self.graph.sources = sources;
        let mut taken = HashMap::new();
        for (id, shared) in self.graph.ids().zip(self.shared) {
            let name = &self.graph[id].label;
            let label = if shared.is_empty() {
                name.clone()
            } else {
                format!("{name} [{}]", shared.join(", "))
            };
            let count = *taken.entry(label.clone()).and_modify(|count| *count += 1).or_insert(1);
            self.graph.relabel(id, if count > 1 { format!("{label} #{count}") } else { label });
        }
        self.graph
    }
}
