//! A key follows a stage's kind, version, settings and inputs, and nothing else.

use std::collections::{BTreeMap, HashMap};

use rand::Rng;
use serde::Serialize;
use serde_json::{Value, json};
use spinflip::engine::{Context, Graph, Hash, Outputs, Profile, Result, Task, Work};
use spinflip::numerics::random::{Generator, Stream, below, permutation};

use crate::harness::{Output, Project, SMALL};

#[derive(Clone, Serialize)]
struct Stage {
    #[serde(skip)]
    code: (&'static str, u32),
    settings: Value,
}

impl Task for Stage {
    fn profile(&self) -> Profile {
        Profile::light(self.code.0, self.code.1)
    }

    fn start<'a>(&'a self, _: Context<'a>) -> Result<Work<'a>> {
        Outputs::default().done()
    }
}

fn key(stage: &Stage, label: &str, input: &[u8]) -> Hash {
    let mut graph = Graph::default();
    let id = graph.add(label, stage.clone());
    graph[id].key(&BTreeMap::from([("rows".to_owned(), Some(Hash::of(input)))]))
}

/// Settings from a small alphabet, so that near misses are common.
fn random_settings(generator: &mut Generator, depth: usize) -> Value {
    let (kind, length) = (below(generator, if depth == 0 { 1 } else { 3 }), below(generator, 4));
    let names = permutation(generator, 3);
    let leaves = [json!(1), json!("1"), json!(1.5), json!(true), json!(""), json!("a")];
    let leaf = leaves[below(generator, leaves.len())].clone();
    let parts = names[..length]
        .iter()
        .map(|name| (["a", "b", "ab"][*name], random_settings(generator, depth - 1)));
    match kind {
        0 => leaf,
        1 => parts.map(|(_, part)| part).collect(),
        _ => parts.collect(),
    }
}

#[test]
fn settings_share_a_key_exactly_when_they_are_equal() {
    let mut seen = HashMap::new();
    for round in 0..5000 {
        let settings = random_settings(&mut Stream::new(1, 0, "keys").row(round), 3);
        let mut stage = Stage { code: ("train", 1), settings };
        let first = key(&stage, "one label", b"rows");
        stage.settings.sort_all_objects();
        assert_eq!(key(&stage, "another", b"rows"), first);
        assert_eq!(*seen.entry(first).or_insert_with(|| stage.settings.clone()), stage.settings);

        assert_ne!(key(&stage, "", b"other rows"), first);
        for code in [("train", 2), ("scale", 1)] {
            assert_ne!(key(&Stage { code, ..stage.clone() }, "", b"rows"), first);
        }
    }
    assert!(seen.len() > 1000);
}

#[test]
fn neighbouring_floats_have_other_keys_and_survive_being_written() {
    let generator = &mut Stream::new(1, 0, "floats").row(0);
    for value in (0..5000).map(|_| f64::from_bits(generator.next_u64())).filter(|x| x.is_normal()) {
        let key_of =
            |value: f64| key(&Stage { code: ("train", 1), settings: json!(value) }, "", b"");
        assert_ne!(key_of(value), key_of(value.next_up()));
        let written = toml::to_string(&json!({ "x": value })).unwrap();
        assert_eq!(toml::from_str::<Value>(&written).unwrap()["x"], value);
    }
}

#[test]
fn the_spelling_of_a_number_reruns_nothing_and_its_last_bit_does() {
    let project = Project::with(&SMALL.replace("epochs = 8", "epochs = 8, l2 = 1e-6"));
    project.call(&["lock", "spec.toml"]).success();
    project.edit("1e-6", "0.000001");
    assert_eq!(project.run(&[]), [""; 0]);
    project.call(&["verify", "spec.toml"]).success();
    project.edit("0.000001", &1e-6f64.next_up().to_string());
    assert!(project.run(&[]).contains(&"train/main".to_owned()));
    project.call(&["verify", "spec.toml"]).exits(1).says(&["models.main.training.l2"]);
}

#[test]
fn a_stage_that_reruns_to_the_same_bytes_reruns_nothing_below_it() {
    let project = Project::with(SMALL);
    project.run(&[]);
    // A tenth of 300 rows is 30 rows.
    assert_eq!(project.run(&["--set", "split.test=30"]), ["report", "split"]);
}

/// Counts what a run reads and writes, which unlike its time does not depend on the machine's load.
#[test]
fn ten_times_the_stages_cost_ten_times_the_reading_and_writing() {
    let traffic = |trials: usize| {
        let project = Project::with(&format!("trials = {trials}\n{SMALL}"));
        project.edit("epochs = 8", "epochs = 1");
        let script = "\"$0\" run spec.toml > log && \"$0\" run spec.toml > log && cat /proc/$$/io";
        let arguments = ["-c", script, env!("CARGO_BIN_EXE_spinflip")];
        let counts =
            Output::of(&mut project.command_of("sh".as_ref(), &arguments)).success().stdout;
        let count = |line: &str| line.split_once(": ").unwrap().1.parse::<u64>().unwrap();
        counts.lines().take(4).map(count).collect::<Vec<_>>()
    };
    let (few, many) = (traffic(10), traffic(100));
    assert!(
        few.iter().zip(&many).all(|(few, many)| (2 * few..11 * few).contains(many)),
        "{few:?} {many:?}"
    );
}
