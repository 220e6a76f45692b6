//! Results never take the place of a user's file or, in silence, of another spec's results.

use std::os::unix::fs::symlink;

use crate::disturbance::{RUN, undisturbed};
use crate::harness::{Project, SMALL, assert_same_files};

#[test]
fn a_folder_that_is_not_spinflips_is_refused_before_any_work() {
    let project = Project::with(SMALL);
    project.write("mine/metrics.csv", "mine");
    project.write("hidden/.git/HEAD", "mine");
    symlink("mine", project.path("link")).unwrap();
    let before = project.files("");
    for out in [
        "mine",
        "hidden",
        "link",
        "spec.toml",
        ".",
        "..",
        "mine/..",
        "absent/..",
        "absent/../mine",
        ".spinflip",
    ] {
        for command in ["run", "simulate"] {
            let call = project.call(&[command, "spec.toml", "--out", out]);
            call.exits(2).says(&["choose another --out"]);
        }
    }
    assert_same_files(&project.files(""), &before);
}

#[test]
fn the_users_files_outlive_the_results_around_them() {
    let project = Project::with(&format!("trials = 2\n{SMALL}"));
    project.run(&[]);
    let mut expected = undisturbed(SMALL);
    for name in ["spec/notes.txt", "spec/figures/mine.svg", "spec/trial-1/main/mine.csv"] {
        project.write(&format!("results/{name}"), name);
        expected.insert(name.to_owned(), name.into());
    }
    project.write("data/table.csv", "mine");
    symlink("../../data", project.path("results/spec/data")).unwrap();
    std::fs::create_dir(project.path("results/spec/empty")).unwrap();
    project.write("spec.toml", SMALL);
    project.recovers(&expected);
    assert_eq!(project.read("results/spec/data/table.csv"), "mine");
    assert!(project.path("results/spec/empty").is_dir());
}

#[test]
fn a_users_file_where_a_new_result_belongs_stops_the_writing() {
    for name in ["trial-1/main/loss.csv", "trial-1", "trial-1/check.json/mine"] {
        let project = Project::with(SMALL);
        project.run(&[]);
        project.write(&format!("results/spec/{name}"), "mine");
        let before = project.files("results");
        let call = project.call(&[&RUN[..], &["--set", "trials=2"]].concat());
        call.exits(1).says(&["results/spec/trial-1", "is in the way"]);
        assert_same_files(&project.files("results"), &before);
    }
}

#[test]
fn nothing_is_written_through_a_link_among_the_results() {
    let project = Project::with(SMALL);
    project.run(&[]);
    project.write("paper/loss.svg", "mine");
    std::fs::remove_file(project.path("results/spec/metrics.csv")).unwrap();
    symlink("../../paper/loss.svg", project.path("results/spec/metrics.csv")).unwrap();
    project.run(&[]);
    project.remove("results/spec/figures");
    symlink("../../paper", project.path("results/spec/figures")).unwrap();
    project.call(&RUN).exits(1).says(&["results/spec/figures is in the way"]);
    assert_same_files(&project.files("paper"), &[("loss.svg".to_owned(), b"mine".into())].into());
}

#[test]
fn two_specs_of_one_name() {
    let project = Project::with(SMALL);
    project.write("other/spec.toml", SMALL.replace("seed = 3", "seed = 4"));
    project.run(&[]);
    let (first, other) = (project.files("results"), ["run", "other/spec.toml"]);
    project.call(&["cache", "clean", "--all"]).success();
    project.call(&other).exits(2).says(&["holds the results of another spec, spec.toml"]);
    assert_same_files(&project.files("results"), &first);

    let named = project.call(&[&other[..], &["--out", "results/spec"]].concat());
    named.success().says(&["warning: results/spec holds the results of another spec"]);
    project.remove(".spinflip");
    project.recovers(&first).says(&["warning: replacing other results in results/spec"]);
}

#[test]
fn names_in_a_spec_cannot_leave_the_results_folder() {
    let project = Project::new();
    let run = |spec: String| {
        project.write("a/b/spec.toml", spec);
        project.call(&["run", "a/b/spec.toml", "--out", "a/b/out", "--cache", "a/b/cache"])
    };
    let absolute = project.path("up").display().to_string();
    for name in ["../../up", "..", ".", "", "a/b", "a\\\\b", "a\\u0000", "a\\n", &absolute] {
        for table in [
            format!("[models.\"{name}\"]\nkind = \"ridge\""),
            format!("[tests.\"{name}\"]\nwithout = [\"noise\"]"),
            format!("[parameters.\"{name}\"]\nproduct = [\"J_z0\", \"X_z0\"]"),
        ] {
            run(format!("{SMALL}{table}")).exits(2).says(&["cannot be a name"]);
        }
    }
    // Swept values name the folders of their cells.
    project.write("a/beam.csv", "MHz,factor\n10,1\n300,1\n");
    let paths =
        format!("[\"../beam.csv\", \"../../a/b/../beam.csv\", {:?}]", project.path("a/beam.csv"));
    run(format!(
        "{SMALL}[corruptions.beam]\nmodel = \"table\"\n[sweep]\ncorruptions.beam.path = {paths}"
    ))
    .success();
    let mut outside = project.files("");
    outside.retain(|name, _| !name.starts_with("a/b/out/") && !name.starts_with("a/b/cache/"));
    assert_eq!(Vec::from_iter(outside.keys()), ["a/b/spec.toml", "a/beam.csv"]);
}
