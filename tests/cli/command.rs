//! A user's own simulator.

use std::os::unix::fs::PermissionsExt;

use crate::harness::{Output, Project, assert_same_files, number};

/// Logs each call, misbehaves as the file `mode` says for rows with a slope of 0.75, and copies a prepared answer.
const SCRIPT: &str = r#"#!/bin/sh
echo "$1|$SPINFLIP_SEED|$(head -n 1 "$2")|$(head -n 2 "$3" | tr '\n' ' ')" >> calls.log
answer=good.npy
if grep -q ',0.75$' "$2" && [ -f mode ]; then
    case $(cat mode) in
        crash) echo "first words" >&2; echo "last words" >&2; exit 3 ;;
        hang) sleep 600 ;;
        silent) exit 0 ;;
        *) answer=$(cat mode) ;;
    esac
fi
cp "$answer" "$4"
"#;

const SPEC: &str = r#"
parameters = { slope = [0, 1], depth = 2 }
sampler = { method = "hammersley", samples = 12 }
axis = { unit = "MHz", values = [50, 60] }
signal = { model = "command", run = ["./sim.sh", "a b; $(touch hacked)"], depends = ["notes"], unit = "mK", block = 4 }
models.main.kind = "ridge"
"#;

/// The spec is in a folder of its own, so that paths are seen to follow it.
fn project() -> Project {
    let project = Project::new();
    let npy = |shape: &[usize], values: &[f64]| {
        [
            spinflip::files::npy::header(shape),
            values.iter().flat_map(|value| value.to_le_bytes()).collect(),
        ]
        .concat()
    };
    project.write("own/spec.toml", SPEC);
    project.write("own/sim.sh", SCRIPT);
    project.write("own/notes", "");
    std::fs::set_permissions(project.path("own/sim.sh"), std::fs::Permissions::from_mode(0o755))
        .unwrap();
    project.write("own/good.npy", npy(&[4, 2], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]));
    project.write("own/wide.npy", npy(&[2, 4], &[0.0; 8]));
    project.write("own/nan.npy", npy(&[4, 2], &[0.0, 0.0, 0.0, 0.0, 0.0, f64::NAN, 0.0, 0.0]));
    project
}

fn simulate(project: &Project, more: &[&str]) -> Output {
    project
        .call(&[&["simulate", "own/spec.toml", "--out", "out", "--allow-commands"], more].concat())
}

/// The calls made since the last look.
fn calls(project: &Project) -> Vec<String> {
    let mut calls: Vec<_> = std::fs::read_to_string(project.path("own/calls.log"))
        .unwrap_or_default()
        .lines()
        .map(str::to_owned)
        .collect();
    project.write("own/calls.log", "");
    calls.sort();
    calls
}

#[test]
fn it_runs_only_when_allowed() {
    let project = project();
    for command in ["check", "plan", "graph"] {
        project.call(&[command, "own/spec.toml"]).success();
    }
    for command in ["run", "lock", "verify"] {
        project
            .call(&[command, "own/spec.toml"])
            .exits(2)
            .says(&["spec.toml:5", "--allow-commands"]);
    }
    assert_eq!(calls(&project).len(), 0);
    project.call(&["run", "own/spec.toml", "--allow-commands"]).success();
    assert_eq!(calls(&project).len(), 3);
}

#[test]
fn each_call_gets_its_files_and_a_seed_of_its_own_without_a_shell() {
    let project = project();
    simulate(&project, &[]).success();
    let first = calls(&project);
    assert!(
        first.iter().all(|call| call.starts_with("a b; $(touch hacked)|")
            && call.ends_with("|depth,slope|frequency [MHz] 50 ")),
        "{first:?}"
    );
    assert!(first[0] != first[1] && first[1] != first[2] && !project.path("own/hacked").exists());
    assert_eq!(project.array("out/signal.npy").row(5).to_vec(), [0.003, 0.004]);
    assert_eq!(number(&project.table("out/parameters.csv")[9], "slope"), 0.75);

    simulate(&project, &["--cache", "other", "--jobs", "1"]).success();
    assert_eq!(calls(&project), first);
    simulate(&project, &["--set", "signal.timeout=1 h"]).success();
    assert_eq!(calls(&project).len(), 0);
    for file in ["own/sim.sh", "own/notes"] {
        project.write(file, format!("{}# edited\n", project.read(file)));
        simulate(&project, &[]).success();
        assert_eq!(calls(&project).len(), 3, "{file}");
    }
}

#[test]
fn more_samples_of_a_sequence_run_only_the_new_rows() {
    let project = project();
    simulate(&project, &["--set", "sampler.method=sobol"]).success();
    calls(&project);
    simulate(&project, &["--set", "sampler.method=sobol", "--set", "sampler.samples=20"]).success();
    assert_eq!(calls(&project).len(), 2);
}

#[test]
fn a_bad_call_names_its_rows_and_loses_only_them() {
    let undisturbed = project();
    simulate(&undisturbed, &[]).success();
    let faults: [(&str, &[&str]); 5] = [
        ("crash", &["exit status: 3", "first words", "last words"]),
        ("hang", &["timed out", "signal.timeout"]),
        ("silent", &["no usable out.npy"]),
        ("wide.npy", &["shape [2, 4], where [4, 2] is expected"]),
        ("nan.npy", &["NaN for row 10, channel 1"]),
    ];
    for (mode, message) in faults {
        let project = project();
        project.write("own/mode", mode);
        simulate(
            &project,
            &["--set", if mode == "hang" { "signal.timeout=3 s" } else { "signal.timeout=1 h" }],
        )
        .exits(1)
        .says(&["rows 8-11"])
        .says(message);
        calls(&project);
        std::fs::remove_file(project.path("own/mode")).unwrap();
        simulate(&project, &[]).success();
        assert_eq!(calls(&project).len(), 1, "{mode}");
        assert_same_files(&project.files("out"), &undisturbed.files("out"));
    }
}

#[test]
fn calls_overlap_only_while_they_fit_in_memory() {
    // A call waits some tenths of a second for another to begin.
    let script = r#"#!/bin/sh
mkdir busy 2>/dev/null || { touch overlapped; exec cp good.npy "$4"; }
for wait in $(seq $(cat patience)); do [ -f overlapped ] || sleep 0.1; done
rmdir busy
cp good.npy "$4"
"#;
    for (memory, tenths, overlaps) in [("2 GiB", "300", true), ("400 MiB", "5", false)] {
        let project = project();
        project.write("own/sim.sh", script);
        project.write("own/patience", tenths);
        simulate(&project, &["--jobs", "3", "--memory", memory]).success();
        assert_eq!(project.path("own/overlapped").exists(), overlaps, "{memory}");
    }
}
