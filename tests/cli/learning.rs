//! Every kind of model, from the spec to its scores, its files and `predict`.

use std::collections::{BTreeMap, BTreeSet};

use ndarray::Array2;
use serde_json::Value;
use spinflip::files::npy;

use crate::harness::{Project, Row, SMALL, number, parse_csv};

const REGRESSORS: [&str; 6] = [
    "random-forest",
    "extra-trees",
    "boosted-trees",
    "nearest-neighbours",
    "ridge",
    "support-vector",
];

/// The small experiment with other models.
fn with_models(models: &str) -> Project {
    Project::with(&format!("{}{models}", SMALL.split_once("[models.main]").unwrap().0))
}

fn model_file(model: &str, name: &str) -> String {
    format!("results/spec/trial-0/{model}/{name}")
}

fn description(project: &Project, model: &str) -> Value {
    serde_json::from_str(&project.read(&model_file(model, "model.json"))).unwrap()
}

fn score(project: &Project, [test, model, target]: [&str; 3], column: &str) -> f64 {
    let rows = project.table("results/spec/metrics.csv");
    let is_it = |row: &&Row| [&row["test"], &row["model"], &row["target"]] == [test, model, target];
    number(rows.iter().find(is_it).unwrap(), column)
}

fn write_array(project: &Project, name: &str, rows: &Array2<f64>) {
    let values = bytemuck::cast_slice(rows.as_slice().unwrap());
    project.write(name, [&npy::header(rows.shape()), values].concat());
}

/// What `predict` says of a file's rows, by row and target.
fn predict(project: &Project, model: &str, file: &str) -> BTreeMap<[String; 2], Row> {
    let arguments = ["predict", "results/spec", file, "--model", model, "--no-check"];
    let rows = parse_csv(&project.call(&arguments).success().stdout);
    rows.into_iter().map(|row| ([row["spectrum"].clone(), row["target"].clone()], row)).collect()
}

#[test]
fn every_kind_learns_and_predicts_from_its_files_what_was_scored() {
    let networks = ["network", "posterior"];
    let model = |kind: &&str| {
        let training = if networks.contains(kind) {
            "training = { redraws = 5, epochs = 40, emulated = false }"
        } else {
            ""
        };
        format!("[models.{kind}]\nkind = \"{kind}\"\ntargets = [\"T_z0\", \"a0\"]\n{training}\n")
    };
    let kinds = [&networks[..], &REGRESSORS].concat();
    let project = with_models(&kinds.iter().map(model).collect::<String>());
    project.run(&[]);
    project.call(&["simulate", "spec.toml", "--out", "rows"]).success();
    std::fs::remove_dir_all(project.path(".spinflip")).unwrap();

    for kind in kinds {
        let r2 = score(&project, ["holdout", kind, "a0"], "r2");
        assert!(r2 > 0.5, "{kind} scores {r2}");
        assert_eq!(description(&project, kind)["kind"], kind);
        let said = predict(&project, kind, "rows/observed.npy");
        let scored = project.table(&model_file(kind, "predictions-holdout.csv"));
        assert_eq!(scored.len(), 30);
        for (row, target) in scored.iter().flat_map(|row| [(row, "T_z0"), (row, "a0")]) {
            let said = &said[&[row["row"].clone(), target.to_owned()]];
            assert_eq!(said["value"], row[&format!("{target}_predicted")], "{kind}");
            for limit in ["low68", "high68", "low95", "high95"] {
                let expected = row.get(&format!("{target}_{limit}"));
                assert_eq!(expected.is_some(), kind == "posterior");
                assert_eq!(said[limit], expected.cloned().unwrap_or_default(), "{kind}");
            }
        }
    }
}

#[test]
fn an_emulator_turns_a_table_of_parameters_into_signals() {
    let project = with_models(
        "[models.main]\ninputs = [\"J_z0\", \"X_z0\", \"T_z0\"]\ntraining.epochs = 300",
    );
    project.run(&[]);
    let [error, baseline] = ["peak_relative_rmse", "baseline_peak_relative_rmse"]
        .map(|column| score(&project, ["holdout", "main", "signal"], column));
    assert!(error < 0.03 && baseline > 0.3, "{error} against {baseline}");

    project.write("point.csv", "T_z0,X_z0,J_z0,a0\n9,8,19,3\n");
    project
        .call(&["simulate", "spec.toml", "--out", "rows", "--parameters", "point.csv"])
        .success();
    let (truth, said) = (project.array("rows/signal.npy"), predict(&project, "main", "point.csv"));
    let mut said = Vec::from_iter(said.values().map(|r| (number(r, "target"), number(r, "value"))));
    said.sort_by(|a, b| a.0.total_cmp(&b.0));
    let peak = truth.fold(0.0, |peak: f64, value| peak.max(value.abs()));
    assert_eq!(said.len(), truth.len());
    for ((channel, value), truth) in said.iter().zip(&truth) {
        assert!((value - truth).abs() < 0.05 * peak, "{value} for {truth} at {channel} MHz");
    }
}

#[test]
fn sizes_that_a_method_cannot_handle_are_refused_before_any_work() {
    let cases = [
        ("support-vector", "", "sampler.samples=200000", "every pair of its 162000 training rows"),
        ("nearest-neighbours", "regressor.neighbours = 500", "seed=1", "among 243 training rows"),
        ("ridge", "input_scaling = [\"standard\"]", "axis.channels=20000", "`whiten` them first"),
        ("random-forest", "regressor.trees = 10000", "sampler.samples=200000", "raise `min_leaf`"),
    ];
    for (kind, more, setting, reason) in cases {
        let project = with_models(&format!("[models.main]\nkind = \"{kind}\"\n{more}"));
        let output = project.call(&["run", "spec.toml", "--set", setting]);
        output.exits(2).says(&["models.main.kind", reason]);
        assert!(!project.path("results").exists());
    }
}

#[test]
fn results_show_what_was_chosen() {
    let project = with_models("[models.main]\ntraining = { epochs = 2, emulated = false }");
    project.run(&[]);
    let resolved: toml::Table = project.read("results/spec/spec.toml").parse().unwrap();
    let asked = &resolved["models"]["main"];
    assert_eq!(asked["input_scaling"][0].as_str(), Some("log"));
    assert_eq!(asked["input_scaling"][1]["whiten"].as_str(), Some("auto"));
    assert_eq!(asked["training"]["redraws"].as_str(), Some("auto"));

    let chosen = description(&project, "main");
    let components = chosen["input_scaler"][1]["outputs"].as_u64().unwrap();
    let redraws = chosen["learner"]["network"]["redraws"].as_u64().unwrap();
    assert!((4..=24).contains(&components) && redraws > 10, "{chosen}");
    let report = project.read("results/spec/report.html");
    for words in [format!("components to {components}"), format!("each redrawn {redraws} times")] {
        assert!(report.contains(&words), "the report lacks {words:?}");
    }
}

#[test]
fn emulated_signals_are_used_only_where_validation_rows_show_a_gain() {
    let training = "training = { redraws = 60, epochs = 12 }";
    let outcome = |project: &Project| {
        let loss = |emulated: &str| {
            project.run(&["--set", &format!("models.main.training.emulated={emulated}")]);
            let epochs = project.table(&model_file("main", "loss.csv"));
            number(epochs.last().unwrap(), "validation_loss")
        };
        let [without, with, chosen] = ["false", "true", "auto"].map(loss);
        assert_eq!(chosen, without.min(with));
        let emulated = description(project, "main")["learner"]["network"]["emulated"].as_bool();
        assert_eq!(emulated, Some(with < without));
        with < without
    };
    let smooth = with_models(&format!("[models.main]\n{training}"));
    smooth.edit("samples = 300", "samples = 120");
    assert!(outcome(&smooth));

    // Here `label` is plain to see in a spectrum, but what makes the spectra differ is hidden from an emulator.
    let mut table = "label,60,70,80\n".to_owned();
    for row in 0..150 {
        let (label, hidden) = (f64::from(row) / 150.0, f64::from(row * 61 % 150) / 15.0);
        table += &format!("{label},{},{hidden},{}\n", hidden + label, hidden * hidden);
    }
    let rough = Project::with(&format!(
        r#"parameters.label = {{}}
        axis = {{ unit = "MHz", values = [60, 70, 80] }}
        signal = {{ model = "table", path = "table.csv", unit = "K" }}
        corruptions.noise = {{ model = "white", sigma = "1 mK" }}
        [models.main]
        {training}"#
    ));
    rough.write("table.csv", table);
    assert!(!outcome(&rough));
}

#[test]
fn no_row_outside_training_reaches_a_scaler_a_redraw_or_the_emulator() {
    let project = Project::with(SMALL);
    project.call(&["simulate", "spec.toml", "--out", "rows"]).success();
    project.write(
        "spec.toml",
        r#"parameters = { J_z0 = [9, 28], X_z0 = [4, 14], T_z0 = [4, 15] }
        axis.unit = "MHz"
        signal = { model = "table", path = "rows" }
        corruptions.noise = { model = "white", sigma = "1 mK" }
        [models]
        redrawn.training = { epochs = 2, redraws = 3, emulated = false }
        emulated.training = { epochs = 2, redraws = 3, emulated = true }
        posterior = { kind = "posterior", training = { epochs = 2, redraws = 3, emulated = false } }
        stored = { kind = "nearest-neighbours", targets = ["J_z0"], target_scaling = [] }"#,
    );
    project.run(&[]);
    let models = ["redrawn", "emulated", "posterior", "stored"];
    let weights =
        || models.map(|model| std::fs::read(project.path(&model_file(model, "model.safetensors"))));
    let (before, losses) =
        (weights().map(Result::unwrap), project.read(&model_file("redrawn", "loss.csv")));

    // Nearest neighbours keep their training targets, which tells those rows from the rest.
    let stored = safetensors::SafeTensors::deserialize(&before[3]).unwrap();
    let trained: Vec<u32> = bytemuck::pod_collect_to_vec(stored.tensor("targets").unwrap().data());
    let (trained, mut signals) = (BTreeSet::from_iter(trained), project.array("rows/signal.npy"));
    let mut changed = 0;
    for (row, mut signal) in project.table("rows/parameters.csv").iter().zip(signals.rows_mut()) {
        if !trained.contains(&(number(row, "J_z0") as f32).to_bits()) {
            signal *= 3.0;
            changed += 1;
        }
    }
    assert_eq!(changed, 30 + 27);
    write_array(&project, "rows/signal.npy", &signals);
    project.run(&[]);
    assert_ne!(project.read(&model_file("redrawn", "loss.csv")), losses);
    assert!(weights().map(Result::unwrap) == before);
}

/// With only its amplitude free, a trough in white noise has a Gaussian posterior of known width.
#[test]
fn a_forecast_and_its_fisher_bound_match_the_exact_width() {
    let project = Project::with(
        r#"parameters = { amplitude = [0, 1], centre = 78, width = 19, flatness = 7 }
        sampler = { method = "sobol", samples = 1024 }
        axis = { unit = "MHz", from = 50, to = 100, channels = 32 }
        signal.model = "flattened-gaussian"
        corruptions.noise = { model = "white", sigma = "50 mK" }
        models.main = { kind = "posterior", training = { redraws = 30, epochs = 10, emulated = false } }
        tests.point.parameters = { amplitude = 0.5 }
        tests.prior.sampler = { method = "random", samples = 3000 }"#,
    );
    project.write("unit.csv", "amplitude\n1\n");
    project.call(&["simulate", "spec.toml", "--out", "rows", "--parameters", "unit.csv"]).success();
    let exact =
        2.0 * 0.05 / project.array("rows/signal.npy").mapv(|value| value * value).sum().sqrt();

    project.run(&[]);
    let width = score(&project, ["point", "main", "amplitude"], "width68");
    assert!((width / exact - 1.0).abs() < 0.1, "{width} for {exact}");
    for (column, claimed) in [("coverage68", 0.68), ("coverage95", 0.95)] {
        let covered = score(&project, ["prior", "main", "amplitude"], column);
        assert!((covered - claimed).abs() < 0.03, "{column} is {covered}");
    }
    let report = project.read("results/spec/report.html");
    let (_, after) = report.split_once("(Fisher ").expect("the report gives the bound");
    let bound: f64 = after.split(')').next().unwrap().parse().unwrap();
    assert!((bound / exact - 1.0).abs() < 0.01, "{bound} for {exact}");
}

#[test]
fn the_default_recipe_scores_well_on_a_small_experiment() {
    let project = with_models("[models.main]");
    project.run(&[]);
    let r2 = score(&project, ["holdout", "main", "mean"], "r2");
    assert!(r2 > 0.9, "R² is {r2}");
}
