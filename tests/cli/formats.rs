//! Files that an earlier release wrote still open, and those of a later one are refused by name.

use std::collections::BTreeMap;

use serde_json::json;
use spinflip::engine::Hash;
use spinflip::engine::publish::{MANIFEST, Manifest};
use spinflip::study::results::Results;

use crate::harness::{Project, assert_same_files, number, parse_csv, repository};

const PREDICT: [&str; 3] = ["predict", "run", "observed.npy"];

/// A copy of the files that `tests/fixtures/make` wrote.
fn fixture() -> Project {
    let project = Project::new();
    for (name, bytes) in project.files(&repository("tests/fixtures/format-1")) {
        project.write(&name, bytes);
    }
    project
}

#[test]
fn saved_models_give_the_answers_that_they_gave() {
    let project = fixture();
    let (then, now) =
        (project.table("predicted.csv"), parse_csv(&project.call(&PREDICT).success().stdout));
    assert_eq!(then.len(), now.len());
    assert!(
        ["network", "posterior", "forest"]
            .iter()
            .all(|name| now.iter().any(|row| row["model"] == *name))
    );
    for (then, now) in then.iter().zip(&now) {
        assert!(
            ["spectrum", "model", "target", "status"].iter().all(|name| then[*name] == now[*name])
        );
        for column in ["value", "low68", "high68", "low95", "high95"] {
            let is_same = then[column] == now[column]
                || (number(then, column) - number(now, column)).abs() < 1e-5;
            assert!(is_same, "{then:?} became {now:?}");
        }
    }
}

#[test]
fn the_results_folder_and_the_lock_file_open_whole() {
    let project = fixture();
    let results = Results::open(&project.path("run")).unwrap();
    for (name, bytes) in project.files("run").into_iter().filter(|(name, _)| name != MANIFEST) {
        assert!(results.read(&name).unwrap() == bytes);
    }
    project.call(&["check", "spec.toml", "run/spec.toml"]).success();
    let diff = project.call(&["diff", "spec.lock", "run"]).success().stdout;
    assert_eq!(diff, "settings: the same\nscores: the same\n");
    // A later release may compute other bytes, but must get as far as comparing them.
    let verdict = project.call(&["verify", "spec.toml", "--json"]).json();
    assert!(verdict["verified"] == true || verdict["difference"].is_string(), "{verdict}");
    project.run(&["--out", "run"]);
}

/// Writes the manifest that a release with this format would, for the files as they are now.
fn write_manifest(project: &Project, format: u32) {
    let names = Manifest::read(&project.path("run")).unwrap().unwrap().files.into_keys();
    let hash =
        |name: String| (name.clone(), Hash::of_file(&project.path("run").join(name)).unwrap());
    let files: BTreeMap<_, _> = names.map(hash).collect();
    let manifest =
        json!({ "format": format, "files": files, "seal": Hash::of_json(&(format, &files)) });
    project.write(&format!("run/{MANIFEST}"), format!("{manifest:#}\n"));
}

#[test]
fn a_newer_format_is_refused_by_name() {
    for file in ["index.json", "trial-0/check.json", "trial-0/forest/model.json"] {
        let (project, path) = (fixture(), format!("run/{file}"));
        project.write(&path, "{ \"format\": 99, \"unheard-of\": true }");
        write_manifest(&project, 1);
        let name = file.rsplit('/').next().unwrap();
        project.call(&PREDICT).exits(2).says(&[&format!("{name} has format 99"), "upgrade"]);
    }
    let project = fixture();
    write_manifest(&project, 99);
    project.write("spec.lock", project.read("spec.lock").replace("format = 1", "format = 99"));
    let before = project.files("");
    for call in [&PREDICT[..], &["diff", "run", "run"], &["run", "spec.toml", "--out", "run"]] {
        project.call(call).exits(2).says(&[&format!("{MANIFEST} has results format 99")]);
    }
    for call in [&["verify", "spec.toml"][..], &["diff", "spec.lock", "spec.lock"]] {
        project.call(call).exits(2).says(&["spec.lock has lock format 99"]);
    }
    assert_same_files(&project.files(""), &before);
}
