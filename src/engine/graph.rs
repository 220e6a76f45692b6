//! The graph of stages, and their keys.

use std::collections::{BTreeMap, HashMap};

use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, Reversed};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Hash, Profile, Source, Task};

/// A stage's place in its graph. Inputs always come before the stages that read them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StageId(usize);

impl StageId {
    /// One of this stage's outputs.
    pub fn output(self, name: impl Into<String>) -> Port {
        Port { stage: self, name: name.into(), optional: false }
    }

    /// The position among [`Graph::ids`].
    pub fn index(self) -> usize {
        self.0
    }
}

/// The field by which a serialised [`Port`] is told from settings. No name in a spec can hold a `$`.
const PORT_MARK: &str = "$stage";

/// One output of a stage, as an input of another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Port {
    /// The stage that makes it.
    #[serde(rename = "$stage")]
    pub stage: StageId,
    /// Its name among that stage's outputs.
    pub name: String,
    /// Whether the reader also runs when this could not be made.
    pub optional: bool,
}

impl Port {
    /// The same output, for a reader that can do without it.
    pub fn optional(&self) -> Self {
        Self { optional: true, ..self.clone() }
    }
}

/// A node of the graph.
pub struct Stage {
    /// A name that lasts across edits of the spec. It is no part of the key.
    pub label: String,
    /// What is known before it runs.
    pub profile: Profile,
    /// Its resolved settings, by dotted path.
    pub settings: BTreeMap<String, Value>,
    /// Its inputs, by the dotted path of the field that holds each.
    pub inputs: BTreeMap<String, Port>,
    pub(super) task: Box<dyn Task>,
    recipe: Hash,
}

impl Stage {
    /// The key, given the content hash of each input.
    pub fn key(&self, inputs: &BTreeMap<String, Option<Hash>>) -> Hash {
        Hash::of_json(&(self.recipe, inputs))
    }
}

/// The leaves of a serialised task, by dotted path.
#[derive(Default)]
struct Leaves {
    settings: Vec<(String, Value)>,
    inputs: Vec<(String, Port)>,
    /// The names above the value being read, each followed by a dot.
    path: String,
}

impl Leaves {
    fn absorb(&mut self, value: Value) {
        let here = || self.path.strip_suffix('.').unwrap_or_default().to_owned();
        match value {
            Value::Object(fields) if fields.contains_key(PORT_MARK) => {
                let port = serde_json::from_value(Value::Object(fields));
                self.inputs.push((here(), port.expect("only ports have the mark")));
            }
            Value::Object(fields) if !fields.is_empty() => {
                fields.into_iter().for_each(|(name, field)| self.absorb_below(&name, field));
            }
            Value::Array(items) if items.iter().any(|item| item.is_object() || item.is_array()) => {
                for (index, item) in items.into_iter().enumerate() {
                    self.absorb_below(&index.to_string(), item);
                }
            }
            Value::Null => {}
            leaf => self.settings.push((here(), leaf)),
        }
    }

    fn absorb_below(&mut self, name: &str, value: Value) {
        let length = self.path.len();
        self.path.extend([name, "."]);
        self.absorb(value);
        self.path.truncate(length);
    }
}

/// Stages, each joined to those whose outputs it reads.
#[derive(Default)]
pub struct Graph {
    /// The files whose hashes are among its settings.
    pub sources: Vec<Source>,
    /// Whether its arrays are only written out. They are then named by their keys, not their content,
    /// which spares making every block once to hash it and again to write it.
    pub streams_arrays: bool,
    dag: DiGraph<Stage, (), usize>,
    by_structure: HashMap<Hash, StageId>,
}

impl Graph {
    /// Adds a stage, unless one with the same settings and inputs is there already.
    pub fn add(&mut self, label: &str, task: impl Task + Serialize + 'static) -> StageId {
        let (mut leaves, profile) = (Leaves::default(), task.profile());
        leaves.absorb(serde_json::to_value(&task).expect("tasks are plain data"));
        let settings = BTreeMap::from_iter(leaves.settings);
        let stage = Stage {
            label: label.to_owned(),
            recipe: Hash::of_json(&(profile.kind, profile.version, &settings)),
            profile,
            settings,
            inputs: BTreeMap::from_iter(leaves.inputs),
            task: Box::new(task),
        };
        *self.by_structure.entry(Hash::of_json(&(stage.recipe, &stage.inputs))).or_insert_with(
            || {
                let mut parents: Vec<_> = stage.inputs.values().map(|port| port.stage).collect();
                parents.sort();
                parents.dedup();
                let node = self.dag.add_node(stage);
                for parent in parents {
                    self.dag.add_edge(NodeIndex::new(parent.0), node, ());
                }
                StageId(node.index())
            },
        )
    }

    /// Gives a stage its final label.
    pub fn relabel(&mut self, id: StageId, label: String) {
        self.dag[NodeIndex::new(id.0)].label = label;
    }

    /// Every stage, each after its inputs.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = StageId> + ExactSizeIterator + use<> {
        (0..self.dag.node_count()).map(StageId)
    }

    /// The stages that `id` reads.
    pub fn parents(&self, id: StageId) -> impl Iterator<Item = StageId> {
        self.neighbours(id, Direction::Incoming)
    }

    /// The stages that read `id`.
    pub fn children(&self, id: StageId) -> impl Iterator<Item = StageId> {
        self.neighbours(id, Direction::Outgoing)
    }

    fn neighbours(&self, id: StageId, direction: Direction) -> impl Iterator<Item = StageId> {
        self.dag
            .neighbors_directed(NodeIndex::new(id.0), direction)
            .map(|node| StageId(node.index()))
    }

    /// The `goals` and all that they need, each after its inputs.
    pub fn needed_for(&self, goals: &[StageId]) -> Vec<StageId> {
        let mut search = Dfs::empty(&self.dag);
        search.stack.extend(goals.iter().map(|goal| NodeIndex::<usize>::new(goal.0)));
        let mut needed: Vec<_> = std::iter::from_fn(|| search.next(Reversed(&self.dag)))
            .map(|node| StageId(node.index()))
            .collect();
        needed.sort();
        needed
    }
}

impl std::ops::Index<StageId> for Graph {
    type Output = Stage;

    fn index(&self, id: StageId) -> &Stage {
        &self.dag[NodeIndex::new(id.0)]
    }
}
