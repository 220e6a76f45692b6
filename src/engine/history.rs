//! What each label last ran with. It explains reruns and tells cleaning what to keep; it never decides a rerun.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::cache::{Area, Cache};
use super::{Graph, Hash, Outcome, Result, StageId};

/// A label's last run.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    pub key: Hash,
    version: u32,
    settings: BTreeMap<String, Value>,
    inputs: BTreeMap<String, Option<Hash>>,
}

/// The file that the cache keeps per spec.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Journal {
    /// Where the spec is, seen from the cache.
    pub spec: PathBuf,
    /// The hash of the last run's labels and keys.
    digest: Option<Hash>,
    /// The entries as JSON, which a run with nothing to do need not parse.
    entries: Option<Box<serde_json::value::RawValue>>,
}

impl Journal {
    pub fn entries(&self) -> BTreeMap<String, Entry> {
        self.entries
            .as_ref()
            .and_then(|raw| serde_json::from_str(raw.get()).ok())
            .unwrap_or_default()
    }
}

/// The past of one spec in one cache.
pub struct History<'a> {
    cache: &'a Cache,
    name: Hash,
    journal: Journal,
    entries: OnceLock<BTreeMap<String, Entry>>,
    held: OnceLock<Result<()>>,
}

impl<'a> History<'a> {
    /// Reads what `cache` remembers of the spec at this path.
    pub fn open(cache: &'a Cache, spec: &Path) -> Result<Self> {
        let spec = cache.relative(spec);
        let name = Hash::of(spec.as_os_str().as_encoded_bytes());
        let journal = Journal { spec, ..cache.read_sealed(Area::Specs, name)?.unwrap_or_default() };
        Ok(Self { cache, name, journal, entries: OnceLock::new(), held: OnceLock::new() })
    }

    /// Where the spec is, seen from the cache.
    pub fn spec(&self) -> &Path {
        &self.journal.spec
    }

    /// Protects what is stored from now on against cleaning, until a whole run of this spec is saved.
    pub fn hold(&self) -> Result<()> {
        self.held.get_or_init(|| self.cache.hold(self.name, &self.journal.spec)).clone()
    }

    fn entries(&self) -> &BTreeMap<String, Entry> {
        self.entries.get_or_init(|| self.journal.entries())
    }

    /// The settings of a stage that differ from its last run, as `field: old -> new`.
    pub(super) fn changed_settings(&self, graph: &Graph, id: StageId) -> Vec<String> {
        let stage = &graph[id];
        let Some(last) = self.entries().get(&stage.label) else { return Vec::new() };
        let by_spec_key = |settings: &BTreeMap<String, Value>| {
            let key = |path: &String| stage.task.spec_key(path).unwrap_or_else(|| path.clone());
            settings.iter().map(|(path, value)| (key(path), value.clone())).collect()
        };
        changes(&by_spec_key(&last.settings), &by_spec_key(&stage.settings))
    }

    /// Why a stage with these inputs has no record.
    pub(super) fn explain(
        &self,
        graph: &Graph,
        id: StageId,
        inputs: &BTreeMap<String, Option<Hash>>,
    ) -> String {
        let stage = &graph[id];
        let Some(last) = self.entries().get(&stage.label) else {
            return "not run before".to_owned();
        };
        let mut causes = self.changed_settings(graph, id);
        if last.version != stage.profile.version {
            causes
                .insert(0, format!("code version: {} -> {}", last.version, stage.profile.version));
        }
        let changed = inputs.iter().filter(|(field, hash)| last.inputs.get(*field) != Some(hash));
        let parents: BTreeSet<_> = changed.map(|(field, _)| stage.inputs[field].stage).collect();
        causes.extend(
            parents
                .into_iter()
                .map(|parent| format!("the output of `{}` changed", graph[parent].label)),
        );
        if causes.is_empty() {
            let dropped = last.inputs.keys().find(|field| !inputs.contains_key(*field));
            causes.push(
                dropped.map_or("its record is missing from the cache".to_owned(), |field| {
                    format!("it lost the input {field}")
                }),
            );
        }
        summarise(causes)
    }

    /// Remembers the stages that have a record. Writes nothing if nothing changed.
    pub fn save(&self, graph: &Graph, outcomes: &BTreeMap<StageId, Outcome>) -> Result<()> {
        let done = || outcomes.iter().filter(|(_, outcome)| outcome.record.is_some());
        let digest = Hash::of_json(
            &done().map(|(id, outcome)| (&graph[*id].label, outcome.key)).collect::<Vec<_>>(),
        );
        if self.journal.digest != Some(digest) {
            // Labels that this run lacks are kept: a run with --set must not orphan the whole study.
            let mut entries = self.entries().clone();
            for (id, outcome) in done() {
                let (stage, key) = (&graph[*id], outcome.key.expect("a record has a key"));
                let (version, settings) = (stage.profile.version, stage.settings.clone());
                entries.insert(
                    stage.label.clone(),
                    Entry { key, version, settings, inputs: outcome.inputs.clone() },
                );
            }
            let entries = serde_json::value::to_raw_value(&entries).ok();
            let journal =
                Journal { spec: self.journal.spec.clone(), digest: Some(digest), entries };
            self.cache.write_sealed(Area::Specs, self.name, &journal)?;
        }
        if done().count() == graph.ids().len() {
            self.cache.remove(Area::Holds, self.name);
        }
        Ok(())
    }
}

/// Joins the first few causes.
pub(super) fn summarise(mut causes: Vec<String>) -> String {
    const SHOWN: usize = 4;
    if causes.len() > SHOWN + 1 {
        let more = causes.split_off(SHOWN).len();
        causes.push(format!("and {more} more"));
    }
    causes.join("; ")
}

/// The leaves of nested tables, by dotted path.
pub fn flatten(value: &Value) -> BTreeMap<String, Value> {
    let Value::Object(fields) = value else { return BTreeMap::new() };
    let leaves = |(name, field): (&String, &Value)| match field {
        Value::Object(inner) if !inner.is_empty() => flatten(field)
            .into_iter()
            .map(|(path, leaf)| (format!("{name}.{path}"), leaf))
            .collect(),
        leaf => vec![(name.clone(), leaf.clone())],
    };
    fields.iter().flat_map(leaves).collect()
}

/// Each field whose value differs, as `field: old -> new`.
pub fn changes(old: &BTreeMap<String, Value>, new: &BTreeMap<String, Value>) -> Vec<String> {
    let show = |value: Option<&Value>| match value {
        None => "(none)".to_owned(),
        Some(Value::String(text)) if Hash::parse(text).is_some() => text[..8].to_owned(),
        Some(Value::String(text)) if text.contains('\n') => {
            format!("(text {})", &Hash::of(text.as_bytes()).short()[..8])
        }
        Some(value) => value.to_string(),
    };
    let fields: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let changed = fields.into_iter().filter(|field| old.get(*field) != new.get(*field));
    changed
        .map(|field| format!("{field}: {} -> {}", show(old.get(field)), show(new.get(field))))
        .collect()
}
