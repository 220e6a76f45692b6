//! Sweeps, trials, tests and inheritance.

use std::collections::BTreeSet;

use crate::harness::{Project, SMALL, number};

const METRICS: &str = "results/spec/metrics.csv";

fn distinct(project: &Project, file: &str, column: &str) -> Vec<String> {
    project
        .table(file)
        .iter()
        .map(|row| row[column].clone())
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

#[test]
fn cells_share_their_work_and_new_ones_rerun_no_old_one() {
    let project = Project::with(&format!(
        "{SMALL}\n[sweep]\ncorruptions.noise.duration = [\"10 h\", \"1000 h\"]"
    ));
    let ran = project.run(&[]);
    let with =
        |ran: &[String], start: &str| ran.iter().filter(|label| label.starts_with(start)).count();
    assert_eq!([with(&ran, "signal"), with(&ran, "corrupt"), with(&ran, "train")], [1, 2, 2]);
    let before = project.table(METRICS);
    assert!(
        project.read(METRICS).starts_with(
            "corruptions.noise.duration,trial,test,model,target,r2,rmse,rmse_scaled\n"
        )
    );

    project.edit("\"1000 h\"]", "\"1000 h\", \"1 h\"]");
    project.edit("seed = 3", "seed = 3\ntrials = 2");
    let ran = project.run(&[]);
    assert!(
        ran.iter()
            .all(|label| label.contains("=1 h") || label.contains("trial 1") || label == "report"),
        "{ran:?}"
    );
    assert_eq!(with(&ran, "train"), 4);
    let after = project.table(METRICS);
    assert!(before.iter().all(|row| after.contains(row)));
    assert_eq!(distinct(&project, METRICS, "r2").len(), after.len());
    assert_eq!(project.run(&["--set", "corruptions.noise.duration=10 h"]), ["report"]);
}

#[test]
fn each_failed_cell_is_shown_and_the_others_are_reported() {
    let project = Project::with(&format!(
        "{SMALL}\n[sweep]\n\"models.main.training.learning_rate\" = [1e6, 0.01, 2e6, 3e6]"
    ));
    let output = project
        .call(&["run", "spec.toml", "--jobs", "1", "--set", "models.main.training.optimizer=sgd"])
        .exits(1)
        .says(&["3 stages failed"]);
    assert_eq!(output.stderr.matches("the loss diverged").count(), 3);
    assert!(
        output.stderr.find("the loss diverged") < output.stderr.find("ran train/main"),
        "{}",
        output.stderr
    );
    assert_eq!(distinct(&project, METRICS, "models.main.training.learning_rate"), ["0.01"]);
    assert!(project.read("results/spec/report.html").contains("learning_rate = 2000000"));
}

#[test]
fn a_tests_own_design_is_shared_and_repeats_no_training_point() {
    let test = "[tests.fresh]\nsampler = { method = \"hammersley\", samples = 100 }\n[sweep]\n\"sampler.samples\" = [100, 200]";
    let project = Project::with(
        &format!("trials = 2\n{SMALL}\n{test}").replace("\"random\"", "\"hammersley\""),
    );
    project.run(&[]);
    project
        .call(&["simulate", "spec.toml", "--set", "sampler.samples=200", "--out", "rows"])
        .success();
    for name in ["J_z0", "X_z0", "T_z0", "a0"] {
        let truth = |run: &str| {
            distinct(
                &project,
                &format!("results/spec/cells/{run}/main/predictions-fresh.csv"),
                &format!("{name}_true"),
            )
        };
        assert_eq!((truth("100/trial-0").len(), truth("100/trial-0")), (100, truth("200/trial-1")));
        assert!(
            distinct(&project, "rows/parameters.csv", name)
                .iter()
                .all(|value| !truth("100/trial-0").contains(value)),
            "{name}"
        );
    }
    assert!(
        project
            .read("results/spec/report.html")
            .contains("hammersley design is the same in every trial")
    );
    project.run(&["--set", "sampler.randomize=true"]);
    assert!(!project.read("results/spec/report.html").contains("same in every trial"));
}

#[test]
fn a_test_without_a_sampler_observes_the_holdouts_signals() {
    let project =
        Project::with(&format!("{SMALL}\n[tests.brief]\ncorruptions.noise.duration = \"1 s\""));
    assert_eq!(project.run(&[]).iter().filter(|label| label.starts_with("signal")).count(), 1);
    let [holdout, brief] = ["holdout", "brief"]
        .map(|test| format!("results/spec/trial-0/main/predictions-{test}.csv"));
    assert_eq!(distinct(&project, &holdout, "J_z0_true"), distinct(&project, &brief, "J_z0_true"));
    assert_ne!(
        distinct(&project, &holdout, "J_z0_predicted"),
        distinct(&project, &brief, "J_z0_predicted")
    );
}

#[test]
fn scores_are_those_of_the_predictions_and_split_models_are_combined() {
    let project = Project::with(&format!(
        "{SMALL}targets = [\"J_z0\", \"X_z0\", \"T_z0\"]\n[models.level]\nkind = \"ridge\"\ntargets = [\"a0\"]"
    ));
    project.edit("X_z0 = [4.34, 13.02]", "X_z0 = { range = [4.34, 13.02], score = \"log\" }");
    project.run(&[]);
    let (metrics, rows) = (
        project.table(METRICS),
        project.table("results/spec/trial-0/main/predictions-holdout.csv"),
    );
    let score = |model: &str, target: &str, metric| {
        number(
            metrics.iter().find(|row| row["model"] == model && row["target"] == target).unwrap(),
            metric,
        )
    };
    let [truth, predicted] = ["X_z0_true", "X_z0_predicted"].map(|column| {
        ndarray::Array1::from_iter(rows.iter().map(|row| libm::log10(number(row, column))))
    });
    let squared_error = (&truth - &predicted).mapv(|error| error * error).mean().unwrap();
    let expected = [
        ("rmse", squared_error.sqrt()),
        ("rmse_scaled", squared_error.sqrt() / libm::log10(3.0)),
        ("r2", 1.0 - squared_error / truth.var(0.0)),
    ];
    assert_eq!(rows.len(), 30);
    expected.into_iter().for_each(|(metric, value)| {
        assert!((score("main", "X_z0", metric) - value).abs() < 1e-12, "{metric}")
    });
    assert!(
        (4.0 * score("combined", "mean", "r2")
            - 3.0 * score("main", "mean", "r2")
            - score("level", "a0", "r2"))
        .abs()
            < 1e-12
    );
}

#[test]
fn held_out_rows_never_reach_a_scaler_or_a_model() {
    let project = Project::with(SMALL);
    project.call(&["simulate", "spec.toml", "--out", "rows"]).success();
    let table = "[parameters]\nJ_z0 = [9, 28]\n[axis]\nunit = \"MHz\"\n[signal]\nmodel = \"table\"\npath = \"rows\"\n[models.main]\ntraining.epochs = 2\ntraining.redraws = 0";
    project.write("spec.toml", table);
    project.run(&[]);
    let (weights, mut signals) = (
        project.files("results/spec/trial-0/main")["model.safetensors"].clone(),
        project.array("rows/signal.npy"),
    );
    for row in project.table("results/spec/trial-0/main/predictions-holdout.csv") {
        signals.row_mut(number(&row, "row") as usize).mapv_inplace(|value| value * 3.0);
    }
    project.write(
        "rows/signal.npy",
        [
            spinflip::files::npy::header(signals.shape()),
            signals.iter().flat_map(|value| value.to_le_bytes()).collect(),
        ]
        .concat(),
    );
    assert!(project.run(&[]).contains(&"scale/main/inputs".to_owned()));
    assert!(project.files("results/spec/trial-0/main")["model.safetensors"] == weights);
}

#[test]
fn inheritance_merges_tables_replaces_other_models_and_pins_sweeps() {
    let project = Project::new();
    project.write("base/base.toml", format!("{SMALL}\n[models.other]\nkind = \"ridge\"\n[sweep]\n\"sampler.samples\" = [100, 200]\nseed = [1, 2]\n\"models.other.regressor.penalty\" = [1, 2]"));
    project.write("base/white.toml", "[corruptions.noise]\nmodel = \"white\"\nsigma = \"1 mK\"");
    project.write("spec.toml", "extends = [\"base/base.toml\", \"base/white.toml\"]\nremove = [\"models.other\"]\nsampler.samples = 150\nmodels.main.training.epochs = 2");
    project.run(&[]);
    let resolved: serde_json::Value =
        toml::from_str(&project.read("results/spec/spec.toml")).unwrap();
    assert_eq!(
        resolved["corruptions"]["noise"],
        serde_json::json!({ "model": "white", "sigma": "1 mK" })
    );
    assert_eq!(resolved["sweep"], serde_json::json!({ "seed": [1, 2] }));
    assert_eq!(
        (&resolved["sampler"]["samples"], resolved["models"].as_object().unwrap().len()),
        (&150.into(), 1)
    );
    let training = &resolved["models"]["main"]["training"];
    assert_eq!((&training["epochs"], &training["learning_rate"]), (&2.into(), &0.01.into()));
}
