//! A file of the cache or the results that is damaged or gone is noticed, named and made again.

use spinflip::engine::Hash;

use crate::disturbance::{Damage, Files, RUN, undisturbed};
use crate::harness::{Project, SMALL};

/// A project that has run, and its results.
fn finished() -> (Project, Files) {
    let project = Project::with(SMALL);
    project.run(&[]);
    let results = project.files("results");
    (project, results)
}

#[test]
fn a_record_reruns_its_stage_and_nothing_below_it() {
    let (project, expected) = finished();
    for label in ["sample", "signal", "train/main", "report"] {
        for damage in Damage::ALL {
            let record = project.record_of(label);
            damage.apply(&project, &record);
            if damage == Damage::Delete {
                let plan = project.call(&["plan", "spec.toml"]).success().stdout;
                assert!(plan.contains("its record is missing from the cache"), "{plan}");
            }
            let output = project.recovers(&expected);
            assert_eq!(output.ran(), [label]);
            assert!(damage == Damage::Delete || output.stderr.contains(&record));
        }
    }
}

#[test]
fn an_object_that_the_results_need() {
    let (project, expected) = finished();
    for (file, label) in
        [("trial-0/main/model.safetensors", "train/main"), ("report.html", "report")]
    {
        let hash = Hash::of(&expected[&format!("spec/{file}")]).to_string();
        let object =
            project.cached("objects").into_iter().find(|path| path.contains(&hash)).unwrap();
        for damage in Damage::ALL {
            damage.apply(&project, &object);
            project.remove("results");
            assert_eq!(project.recovers(&expected).says(&[&object]).ran(), [label]);
        }
    }
}

#[test]
fn objects_that_a_new_stage_needs() {
    let expected = undisturbed(&SMALL.replace("epochs = 8", "epochs = 9"));
    for damage in Damage::ALL {
        let (project, _) = finished();
        project.cached("objects").iter().for_each(|object| damage.apply(&project, object));
        project.edit("epochs = 8", "epochs = 9");
        project.recovers(&expected).says(&["recomputing `sample`", "recomputing `split`"]);
    }
}

/// These explain reruns and save time, so losing one costs no stage.
#[test]
fn a_history_a_stamp_or_a_hold() {
    let (project, expected) = finished();
    for (area, damage) in ["specs", "stamps"].iter().flat_map(|a| Damage::ALL.map(|d| (a, d))) {
        let file = project.cached(area).remove(0);
        damage.apply(&project, &file);
        let output = project.recovers(&expected);
        assert_eq!(output.stderr.contains(&file), damage != Damage::Delete, "{}", output.stderr);
        assert_eq!((output.ran(), project.cached(area)), (vec![], vec![file]));
    }
    for damage in Damage::ALL {
        let failing = [&RUN[..], &["--set", "parameters.a0=[300, 400]"]].concat();
        project.call(&failing).exits(1);
        let hold = project.cached("holds").remove(0);
        damage.apply(&project, &hold);
        let named = project.call(&failing).exits(1).stderr.contains(&hold);
        assert_eq!((named, project.cached("holds")), (damage != Damage::Delete, vec![hold]));
        project.recovers(&expected);
    }
}

#[test]
fn check_names_every_damaged_file_and_no_other() {
    for damage in [Damage::Flip, Damage::Truncate] {
        let (project, expected) = finished();
        let damaged =
            ["objects", "records", "specs", "stamps"].map(|a| project.cached(a).remove(0));
        project.call(&["cache", "check"]).success();
        damaged.iter().for_each(|file| damage.apply(&project, file));
        let report = project.call(&["cache", "check"]).exits(1).stdout;
        assert!(damaged.iter().all(|file| report.contains(file)), "{report}");
        assert!(report.ends_with(" 4 damaged\n"), "{report}");
        project.call(&["cache", "check"]).success();
        project.recovers(&expected);
    }
}

#[test]
fn cleaning_does_not_take_a_damaged_history_for_an_empty_one() {
    let (project, expected) = finished();
    let history = project.cached("specs").remove(0);
    Damage::Flip.apply(&project, &history);
    project.call(&["cache", "clean"]).exits(1).says(&[&history]);
    assert_eq!(project.recovers(&expected).ran(), [""; 0]);
}

#[test]
fn each_file_of_the_results() {
    let (project, expected) = finished();
    for name in expected.keys().map(|name| format!("results/{name}")) {
        for damage in Damage::ALL {
            damage.apply(&project, &name);
            assert_eq!(project.recovers(&expected).says(&[&name]).ran(), [""; 0]);
        }
    }
}

#[test]
fn a_damaged_results_file_is_not_read() {
    let (project, _) = finished();
    Damage::Flip.apply(&project, "results/spec/metrics.csv");
    let diff = project.call(&["diff", "results/spec", "results/spec"]);
    diff.exits(2).says(&["metrics.csv is damaged"]);
}
