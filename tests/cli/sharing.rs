//! One cache serves many processes and projects, stays within its budget, and is cleaned safely.

use std::time::{Duration, SystemTime};

use rustix::process::Signal;
use spinflip::numerics::random::{Stream, below};

use crate::disturbance::{Damage, RUN, sweep, undisturbed};
use crate::harness::{Project, SMALL, assert_same_files};
use crate::running::Running;

fn size(project: &Project) -> u64 {
    project.call(&["cache", "size", "--json"]).success().json()["bytes"].as_u64().unwrap()
}

#[test]
fn sixteen_processes_at_once() {
    let expected = undisturbed(SMALL);
    // All write one folder, which is new or holds other results, or each writes its own.
    for round in 0..3 {
        let project = Project::with(SMALL);
        if round == 1 {
            project.run(&["--set", "trials=2"]);
            project.call(&["cache", "clean", "--all"]).success();
        }
        let parent = |index| if round == 2 { format!("own-{index}") } else { "results".to_owned() };
        let start = |index| {
            let out = format!("{}/spec", parent(index));
            Running::start(project.command(&["run", "spec.toml", "--out", &out]))
        };
        for run in (0..16).map(start).collect::<Vec<_>>() {
            run.finish().success();
        }
        (0..16).for_each(|index| assert_same_files(&project.files(&parent(index)), &expected));
        project.call(&["cache", "check"]).success();
        assert_eq!(project.recovers(&expected).ran(), [""; 0]);
    }
}

#[test]
fn runs_that_race_for_one_folder_leave_the_results_of_one() {
    let (project, settings) = (Project::with(SMALL), [1, 2, 3, 4].map(|n| format!("trials={n}")));
    let alone = |setting: &String| {
        project.run(&["--set", setting]);
        project.files("results")
    };
    let candidates = settings.each_ref().map(alone);
    for _ in 0..6 {
        let start =
            |setting| Running::start(project.command(&["run", "spec.toml", "--set", setting]));
        for run in Vec::from_iter(settings.iter().cycle().take(16).map(String::as_str).map(start)) {
            run.finish().success();
        }
        assert!(candidates.contains(&project.files("results")));
    }
}

#[test]
fn an_evicted_output_that_comes_back_different_is_not_mixed_with_the_old() {
    let spec = r#"
        parameters.slope = [0, 1]
        sampler = { method = "sobol", samples = 24 }
        axis = { unit = "MHz", values = [50, 60] }
        signal = { model = "command", run = ["sh", "sim.sh"], depends = ["sim.sh"], unit = "K", block = 2 }
        models.main.kind = "ridge"
    "#;
    let project = Project::with(spec);
    project.write("sim.sh", "cp answer.npy \"$3\"");
    let run_with_answer = |values: [f64; 4], more: &[&str]| {
        let header = spinflip::files::npy::header(&[2, 2]);
        project.write("answer.npy", [&header, bytemuck::cast_slice(&values)].concat());
        project.remove("results");
        project.run(&[more, &["--allow-commands"]].concat());
        project.files("results")
    };
    let old = run_with_answer([1.0, 2.0, 3.0, 4.0], &[]);
    project.remove(".spinflip/objects");
    let new = run_with_answer([2.0, 7.0, 1.0, 8.0], &[]);
    assert!(new != old);
    assert_same_files(&new, &run_with_answer([2.0, 7.0, 1.0, 8.0], &["--cache", "empty"]));
}

#[test]
fn a_cache_with_half_its_objects_evicted() {
    let (project, expected) = (Project::with(&sweep("0.01")), undisturbed(&sweep("0.01, 0.02")));
    project.run(&[]);
    project.write("spec.toml", sweep("0.01, 0.02"));
    let warm = project.files(".spinflip");
    for round in 0..8 {
        project.restore(".spinflip", &warm);
        project.remove("results");
        let (mut objects, generator) =
            (project.cached("objects"), &mut Stream::new(1, 0, "evict").row(round));
        for _ in 0..objects.len() / 2 {
            Damage::Delete.apply(&project, &objects.swap_remove(below(generator, objects.len())));
        }
        project.recovers(&expected).says(&["is gone from the cache"]);
    }
}

#[test]
fn a_study_ten_times_the_budget() {
    let project = Project::with(&format!("trials = 12\n{SMALL}"));
    project.edit("width = 16", "width = 256, activation = \"elu\" }, { width = 256");
    project.edit("epochs = 8, learning_rate = 0.01", "epochs = 1");
    project.run(&[]);
    let (expected, budget) = (project.files("results"), size(&project) / 10);
    project.remove(".spinflip");
    // The second run has to rebuild what the first could not keep.
    for _ in 0..2 {
        project.remove("results");
        assert!(!project.run(&["--cache-budget", &format!("{budget} B")]).is_empty());
        assert_same_files(&project.files("results"), &expected);
        assert!(size(&project) <= budget, "{} > {budget}", size(&project));
    }
    assert_eq!(project.run(&["--cache-budget", &format!("{budget} B")]), [""; 0]);
}

#[test]
fn cleaning_removes_only_what_no_project_uses() {
    let (first, second) = (Project::with(SMALL), Project::with(SMALL));
    let cache = first.path(".spinflip");
    let shared = ["--cache", cache.to_str().unwrap()];
    second.run(&shared);
    for epochs in ["9", "10"] {
        first.write("spec.toml", SMALL.replace("epochs = 8", &format!("epochs = {epochs}")));
        first.run(&[]);
    }
    first.call(&["cache", "clean"]).success();
    for project in [&first, &second] {
        project.remove("results");
        assert_eq!(project.run(&shared), [""; 0]);
    }
    first.write("spec.toml", SMALL.replace("epochs = 8", "epochs = 9"));
    assert!(first.run(&[]).contains(&"train/main".to_owned()));

    first.call(&["cache", "clean"]).success();
    let records = first.cached("records").len();
    std::fs::remove_file(second.path("spec.toml")).unwrap();
    first.call(&["cache", "clean"]).success();
    assert!(first.cached("records").len() < records);
}

#[test]
fn cleaning_during_a_run() {
    let spec = format!("trials = 8\n{SMALL}");
    let expected = undisturbed(&spec);
    for all in [&[][..], &["--all"]] {
        let project = Project::with(&spec);
        let (run, mut cleanings) = (Running::start(project.command(&RUN)), 0);
        while !run.has_ended() {
            // The run is held still, so that it cannot end before any cleaning has seen it.
            run.signal(Signal::STOP);
            cleanings += usize::from(project.path(".spinflip/records").exists());
            project.call(&[&["cache", "clean"], all].concat()).success();
            run.signal(Signal::CONT);
            project.call(&[&["cache", "clean"], all].concat()).success();
        }
        run.finish().success();
        assert_same_files(&project.files("results"), &expected);
        assert!(cleanings > 0);
        project.remove("results");
        assert_eq!(project.recovers(&expected).ran().is_empty(), all.is_empty());
    }
}

#[test]
fn a_cache_among_the_users_files_touches_none_of_them() {
    let (project, hash) = (Project::with(SMALL), "ab".repeat(32));
    let names = [
        "notes.txt".to_owned(),
        "logs/run.log".to_owned(),
        "objects/ab/galaxy.spinflip".to_owned(),
        format!("objects/ab/{hash}"),
        format!("records/{hash}.json"),
        "partial/draft-1.spinflip".to_owned(),
        "specs/tanh.toml".to_owned(),
    ];
    for name in names.map(|name| format!("mine/{name}")) {
        project.write(&name, "mine");
        let last_month = SystemTime::now() - Duration::from_secs(30 * 86_400);
        std::fs::File::open(project.path(&name)).unwrap().set_modified(last_month).unwrap();
    }
    let before = project.files("mine");
    project.run(&["--cache", "mine", "--cache-budget", "1 B"]);
    for command in [&["check"][..], &["clean"], &["clean", "--all"]] {
        project.call(&[&["--cache", "mine", "cache"], command].concat()).success();
    }
    let mut after = project.files("mine");
    after.retain(|name, _| !name.starts_with("stamps/"));
    assert_same_files(&after, &before);
}
