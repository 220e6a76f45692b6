//! Power-spectrum studies on simulated boxes and on libraries.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use ndarray::{Array2, s};

use crate::harness::{Project, Row, assert_same_files, number, parse_csv, repository, third_party};

/// A sub-grid box of 16³ cells, whose warmest rows are fully ionised.
pub const SUB_GRID: &str = r#"seed = 5

[parameters]
zeta = [18, 200]
M_min = { range = [1.09e9, 1e10], scale = "log" }

[sampler]
method = "grid"
points = { zeta = 10, M_min = 6 }

[axis]
unit = "1/Mpc"
from = 0.17
to = 0.35
channels = 12

[signal]
model = "excursion-set"
box = "100 Mpc"
cells = 16

[models.main]
kind = "ridge"
"#;

/// 32³ particles of 1.09e8 M☉, late enough to have haloes.
pub const N_BODY: &str = r#"seed = 5

[parameters]
zeta = [1, 8]
M_min = [1.09e9, 5e9]

[sampler]
method = "sobol"
samples = 32

[axis]
unit = "1/Mpc"
from = 2
to = 8
channels = 6

[signal]
model = "excursion-set"
redshift = 5
box = "4.48 Mpc"
cells = 16
halos = "n-body"

[models.main]
kind = "ridge"
"#;

const FOREGROUND: &str = "[corruptions.foreground]\nmodel = \"angular-power-law\"\n";

/// `--set` before each setting.
pub fn set<'a>(settings: &[&'a str]) -> Vec<&'a str> {
    settings.iter().flat_map(|setting| ["--set", setting]).collect()
}

/// Simulates `spec.toml` into `out`, and gives the signals.
pub fn simulate(project: &Project, settings: &[&str]) -> Array2<f64> {
    project
        .call(&[vec!["simulate", "spec.toml", "--out", "out"], set(settings)].concat())
        .success();
    project.array("out/signal.npy")
}

/// Checks that `spec.toml` is refused with these words under these settings.
#[track_caller]
pub fn assert_refused(project: &Project, settings: &[&str], words: &[&str]) {
    project.call(&[vec!["check", "spec.toml"], set(settings)].concat()).exits(2).says(words);
}

/// The largest difference of two lists of values, as a share of the second.
pub fn largest_gap<'a>(
    ours: impl IntoIterator<Item = &'a f64>,
    theirs: impl IntoIterator<Item = &'a f64>,
) -> f64 {
    let (ours, theirs) = (Vec::from_iter(ours), Vec::from_iter(theirs));
    assert!(!ours.is_empty() && ours.len() == theirs.len());
    let gap = |(a, b): (&f64, &f64)| if a == b { 0.0 } else { (a / b - 1.0).abs() };
    ours.into_iter().zip(theirs).map(gap).max_by(f64::total_cmp).unwrap()
}

pub fn correlation(a: &[f64], b: &[f64]) -> f64 {
    let centred = |values: &[f64]| {
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        Vec::from_iter(values.iter().map(|value| value - mean))
    };
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let (a, b) = (centred(a), centred(b));
    dot(&a, &b) / (dot(&a, &a) * dot(&b, &b)).sqrt()
}

fn column(rows: &[Row], name: &str) -> Vec<f64> {
    rows.iter().map(|row| number(row, name)).collect()
}

fn score(project: &Project, [test, model, target]: [&str; 3], name: &str) -> f64 {
    let is_wanted =
        |row: &&Row| row["test"] == test && row["model"] == model && row["target"] == target;
    number(project.table("results/spec/metrics.csv").iter().find(is_wanted).unwrap(), name)
}

fn box_stages(labels: Vec<String>) -> Vec<String> {
    let kinds = ["density", "particles", "halos", "signal"];
    labels.into_iter().filter(|label| kinds.iter().any(|kind| label.starts_with(kind))).collect()
}

#[test]
fn new_sources_rerun_no_density_field() {
    let project = Project::with(SUB_GRID);
    assert_eq!(box_stages(project.run(&[])), ["density", "signal", "signal/shells"]);
    project.edit("[18, 200]", "[20, 100]");
    assert_eq!(box_stages(project.run(&[])), ["signal", "signal/shells"]);
    project.edit("channels = 12", "channels = 9");
    assert_eq!(box_stages(project.run(&[])), ["signal"]);
}

#[test]
fn new_sources_or_cells_rerun_neither_particles_nor_haloes() {
    let project = Project::with(N_BODY);
    assert_eq!(box_stages(project.run(&[])), ["halos", "particles", "signal", "signal/shells"]);
    assert!(project.read("results/spec/spec.toml").contains("mesh = 64"));
    assert!(score(&project, ["holdout", "main", "zeta"], "r2") > 0.0);
    for (old, new) in [("[1, 8]", "[2, 6]"), ("5e9]", "3e9]"), ("cells = 16", "cells = 32")] {
        project.edit(old, new);
        assert_eq!(box_stages(project.run(&[])), ["signal", "signal/shells"], "{new}");
    }
}

#[test]
fn a_test_in_another_universe_differs_only_in_its_density_field() {
    let tests = r#"[tests.same]
        sampler = { method = "random", samples = 20 }
        [tests.other]
        sampler = { method = "random", samples = 20 }
        own_density = true"#;
    let project = Project::with(&format!("{SUB_GRID}{tests}"));
    let densities = project.run(&[]).into_iter().filter(|label| label.starts_with("density"));
    assert_eq!(Vec::from_iter(densities), ["density", "density/other"]);
    let [same, other] = ["same", "other"]
        .map(|test| project.table(&format!("results/spec/trial-0/main/predictions-{test}.csv")));
    assert_eq!(column(&same, "zeta_true"), column(&other, "zeta_true"));
    assert!(
        largest_gap(&column(&same, "zeta_predicted"), &column(&other, "zeta_predicted")) > 0.01
    );
}

#[test]
fn both_routes_give_the_same_bytes_on_any_number_of_threads() {
    for spec in [SUB_GRID, N_BODY] {
        let [one, two] = ["1", "2"].map(|jobs| {
            let project = Project::with(spec);
            project.run(&["--jobs", jobs, "--set", "signal.space=redshift"]);
            project.files("results/spec")
        });
        assert_same_files(&one, &two);
    }
}

#[test]
fn boxes_refuse_what_they_cannot_resolve() {
    let project = Project::with(SUB_GRID);
    assert_refused(&project, &["axis.to=0.6"], &["axis", "the box resolves only"]);
    assert_refused(&project, &["axis.from=0.05"], &["axis", "the box resolves only"]);
    assert_refused(&project, &["parameters.M_min=[1e9, 1e14]"], &["lighter than a cell"]);
    assert_refused(&project, &["signal.redshift=[9, 8, 9]"], &["redshift", "9 is listed twice"]);
    assert_refused(&project, &["signal.mesh=64"], &["signal.mesh", "n-body"]);
    let project = Project::with(N_BODY);
    assert_refused(&project, &["parameters.M_min=[1e9, 5e9]"], &["M_min", "ten particles"]);
    assert_refused(&project, &["signal.mesh=65"], &["signal.mesh", "even"]);
    assert_refused(&project, &["signal.cells=33"], &["signal.cells", "at most 32"]);
}

#[test]
fn given_parameters_keep_to_the_limits_of_m_min() {
    for (spec, mass, cause) in
        [(SUB_GRID, "1e14", "lighter than a cell"), (N_BODY, "1e8", "ten particles")]
    {
        let project = Project::with(spec);
        let call =
            || project.call(&["simulate", "spec.toml", "--out", "out", "--parameters", "rows.csv"]);
        project.write("rows.csv", format!("zeta,M_min\n3,2e9\n3,{mass}\n"));
        call().exits(2).says(&["rows.csv", "row 1", cause]);
        project.write("rows.csv", "zeta,M_min,R_mfp\n3,2e9,10\n3,2e10,30\n");
        call().success();
    }
}

#[test]
fn the_papers_own_mesh_is_planned_but_not_run() {
    let project = Project::new();
    let spec = repository("specs/power-spectrum-signal.toml");
    let call = |command: &str| {
        let mut command =
            project.command(&[command, &spec, "--json", "--set", "signal.halos=n-body"]);
        crate::harness::Output::of(command.env("SPINFLIP_MEMORY", "16 GiB"))
    };
    let memory = call("plan").success().json()["memory"].as_u64().unwrap();
    assert!((300 << 30..400 << 30).contains(&memory), "{memory}");
    call("run").exits(2).says(&["`particles` needs about 3", "sub-grid", "matter =", "snapshot ="]);
}

#[test]
fn redshifts_are_joined_end_to_end_for_boxes_and_tables() {
    let project = Project::with(SUB_GRID);
    let joined = simulate(&project, &["signal.redshift=[9, 11]"]);
    let rows = project.table("out/parameters.csv");
    assert!(rows.iter().all(|row| number(row, "x_HI") < number(row, "x_HI_2")));
    for (redshift, channels) in [(9, s![.., ..12]), (11, s![.., 12..])] {
        assert_eq!(
            simulate(&project, &[&format!("signal.redshift={redshift}")]),
            joined.slice(channels)
        );
        std::fs::rename(project.path("out"), project.path(&format!("z{redshift}"))).unwrap();
    }
    let library = r#"parameters = { zeta = {}, M_min = {} }
        axis = { unit = "1/Mpc" }
        signal = { model = "table", path = ["z9", "z11"], redshift = [9, 11] }
        corruptions.noise = { model = "interferometer", array = "hera", apply = "offset" }"#;
    project.write("spec.toml", library);
    assert_eq!(simulate(&project, &[]), joined);
    let noise = project.array("out/observed.npy") - joined;
    assert!((0..12).all(|channel| noise[[0, channel + 12]] > 1.5 * noise[[0, channel]]));
}

#[test]
fn the_unit_of_k_changes_no_spectrum() {
    let noise = "[corruptions.noise]\nmodel = \"interferometer\"\narray = \"hera\"\n";
    let project = Project::with(&format!("{SUB_GRID}{FOREGROUND}{noise}"));
    project.edit("[parameters]", "[cosmology]\nh = 0.5\n[parameters]\nalpha = 2.8\nbeta = 2.4");
    let (signal, observed) = (simulate(&project, &[]), project.array("out/observed.npy"));
    let with_h = simulate(&project, &["axis.unit=h/Mpc", "axis.from=0.34", "axis.to=0.7"]);
    assert!(largest_gap(&with_h, &signal) < 1e-12);
    assert!(largest_gap(&project.array("out/observed.npy"), &observed) < 1e-12);
}

#[test]
fn ionised_rows_are_scored_and_counted_and_x_hi_is_a_target() {
    let models = r#"targets = ["x_HI"]
        input_scaling = ["log", "standard"]
        [models.shape]
        kind = "ridge"
        input_scaling = ["log", "standard-per-spectrum", { whiten = 3 }]
        [models.flat]
        kind = "ridge"
        input_scaling = ["remove-power-law", "min-max-per-spectrum"]
        [models.emulator]
        kind = "nearest-neighbours"
        inputs = ["zeta", "M_min"]
        target_scaling = ["log", "standard"]
        [split]
        folds = 3"#;
    let project = Project::with(&format!("{SUB_GRID}{models}"));
    project.edit("[18, 200]", "[18, 500]");
    let signals = simulate(&project, &[]);
    let ionised = signals.rows().into_iter().filter(|row| row.sum() == 0.0).count();
    assert!((3..40).contains(&ionised), "{ionised}");
    let output = project.call(&["run", "spec.toml"]).success();
    let note = format!("{ionised} simulated rows are fully ionised");
    assert!((output.stdout + &output.stderr).contains(&note));
    assert!(project.read("results/spec/report.html").contains(&note));
    assert!(
        project.table("results/spec/metrics.csv").iter().all(|row| number(row, "r2").is_finite())
    );
    assert!(score(&project, ["holdout", "emulator", "signal"], "relative_rmse").is_finite());
    assert!(score(&project, ["holdout", "main", "x_HI"], "r2") > 0.3);
}

#[test]
fn the_foreground_is_drawn_independently_of_the_signal() {
    for method in ["grid", "latin-hypercube"] {
        let project = Project::new();
        std::fs::create_dir(project.path("specs")).unwrap();
        for name in ["specs/power-spectrum-signal.toml", "specs/power-spectrum-foreground.toml"] {
            std::fs::copy(repository(name), project.path(name)).unwrap();
        }
        project.write("spec.toml", "extends = \"specs/power-spectrum-foreground.toml\"");
        let sampler = format!("sampler.method={method}");
        simulate(&project, &[&sampler, "signal.cells=16", "signal.box=100 Mpc"]);
        let rows = project.table("out/parameters.csv");
        assert_eq!(rows.len(), 1148);
        for foreground in ["alpha", "beta"] {
            let distinct = BTreeSet::from_iter(rows.iter().map(|row| &row[foreground]));
            assert_eq!(distinct.len(), 1148);
            for signal in ["zeta", "M_min", "x_HI"] {
                // Four standard deviations.
                let correlation = correlation(&column(&rows, foreground), &column(&rows, signal));
                assert!(correlation.abs() < 0.12, "{method}: {foreground} and {signal}");
            }
        }
    }
}

#[test]
fn twins_stay_together_and_folds_are_pooled() {
    // Twins have the same spectrum, so a nearest neighbour is exact only if one was left in training.
    let mut library = String::from("zeta,R_mfp,0.1,0.2,0.4\n");
    for (path, zeta) in (0..3).flat_map(|path| (1..=20).map(move |zeta| (path, zeta))) {
        writeln!(library, "{zeta},{path},{zeta},{},{}", 2 * zeta, 3 * zeta).unwrap();
    }
    let project = Project::with(
        r#"parameters = { zeta = {}, R_mfp = {} }
        axis = { unit = "1/Mpc" }
        signal = { model = "table", path = "library.csv" }
        split = { folds = 4, validation = 0 }
        models.main = { kind = "nearest-neighbours", targets = ["zeta"], regressor = { neighbours = 1 } }"#,
    );
    project.write("library.csv", library);
    project.run(&[]);
    let is_predictions = |name: &String| name.ends_with("predictions-holdout.csv");
    let files = project.files("results/spec").into_iter().filter(|(name, _)| is_predictions(name));
    let rows =
        Vec::from_iter(files.flat_map(|(_, text)| parse_csv(str::from_utf8(&text).unwrap())));
    let errors = BTreeMap::from_iter(rows.iter().map(|row| {
        (number(row, "row") as usize, number(row, "zeta_predicted") - number(row, "zeta_true"))
    }));
    assert!(rows.len() == 60 && errors.keys().copied().eq(0..60));
    assert!(errors.values().all(|error| error.abs() > 0.99));
    // The variance of 1 to 20 is 33.25.
    let pooled = 1.0 - errors.values().map(|error| error * error).sum::<f64>() / 60.0 / 33.25;
    assert!((score(&project, ["holdout", "main", "zeta"], "r2") - pooled).abs() < 1e-9);
}

#[test]
fn a_model_after_another_is_fed_its_spectra_in_tests_and_by_predict() {
    let models = r#"inputs = "signal"
        after = "clean"
        [models.alone]
        kind = "ridge"
        inputs = "signal"
        [models.clean]
        kind = "nearest-neighbours"
        targets = "signal"
        input_scaling = ["standard"]
    "#;
    let project = Project::with(&format!("{SUB_GRID}{models}{FOREGROUND}"));
    project.edit("[18, 200]", "[18, 60]\nalpha = 2.8\nbeta = 2.4");
    project.run(&[]);
    let rmse = |model| score(&project, ["holdout", model, "zeta"], "rmse");
    assert!(rmse("main") < 15.0 && rmse("alone") > 150.0, "{} {}", rmse("main"), rmse("alone"));
    let figure = project.read("results/spec/figures/recovered-holdout-clean.svg");
    assert!(figure.contains("Relative RMSE") && figure.contains("mean spectrum"));
    simulate(&project, &[]);
    let predict = ["predict", "results/spec", "out/observed.npy", "--model", "main", "--no-check"];
    let mut answers = parse_csv(&project.call(&predict).success().stdout);
    answers.retain(|row| row["target"] == "zeta");
    let tested = project.table("results/spec/trial-0/main/predictions-holdout.csv");
    let answered = tested.iter().map(|row| number(&answers[number(row, "row") as usize], "value"));
    assert!(largest_gap(&Vec::from_iter(answered), &column(&tested, "zeta_predicted")) < 1e-5);
}

#[test]
#[ignore = "needs the published library of ReionYuga spectra"]
fn case_1a_recovers_the_parameters_of_real_reionyuga_spectra() {
    let (spec, library) = (
        repository("specs/power-spectrum-signal.toml"),
        third_party("reionyuga-spectra/library.csv"),
    );
    let project = Project::with(&format!(
        r#"extends = {spec:?}
        remove = ["sampler", "sweep", "tests", "models.main"]
        parameters.M_min.range = [1.09e9, 1.2e11]
        signal = {{ model = "table", path = {library:?}, redshift = 9.21 }}
        split.folds = 5"#
    ));
    project.run(&[]);
    let [zeta, m_min] =
        ["zeta", "M_min"].map(|name| score(&project, ["holdout", "whitened", name], "r2"));
    println!("R² is {zeta:.3} for zeta and {m_min:.3} for log M_min");
    assert!(zeta >= 0.93 && m_min >= 0.97, "{zeta} {m_min}");
}
