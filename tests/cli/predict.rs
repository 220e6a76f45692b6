//! `predict` with each kind of model and signal.

use ndarray::{Array2, s};
use spinflip::numerics::math::square;

use crate::harness::{Output, Project, Row, SMALL, number, parse_csv};

/// A trough under white noise, which each test gives its models.
pub const TROUGH: &str = r#"version = 1
parameters = { amplitude = [0.2, 1], centre = [65, 85], width = { range = [10, 30], scale = "log" }, flatness = 5 }
sampler = { method = "sobol", samples = 600 }
axis = { unit = "MHz", from = 50, to = 100, channels = 26 }
signal.model = "flattened-gaussian"
corruptions.noise = { model = "white", sigma = "20 mK" }
"#;

/// Power spectra at two redshifts, from a box that takes a moment.
pub const BOX: &str = r#"version = 1
parameters = { zeta = [18, 100], M_min = { range = [1.09e9, 1e10], scale = "log" } }
sampler = { method = "sobol", samples = 150 }
axis = { unit = "1/Mpc", from = 0.17, to = 0.35, channels = 12 }
signal = { model = "excursion-set", redshift = [8, 9], box = "80 Mpc", cells = 16 }
"#;

/// A project with results in `results` and the spec's own spectra in `data`.
pub fn trained(spec: &str) -> Project {
    let project = Project::with(spec);
    project.run(&["--out", "results"]);
    project.call(&["simulate", "spec.toml", "--out", "data"]).success();
    project
}

pub fn predict(project: &Project, file: &str, more: &[&str]) -> Output {
    project.call(&[&["predict", "results", file], more].concat())
}

/// The rows of a call that must succeed.
#[track_caller]
pub fn answers(project: &Project, file: &str, more: &[&str]) -> Vec<Row> {
    parse_csv(&predict(project, file, more).success().stdout)
}

/// Writes a spectrum of `data` as `one.npy`: the second, since a sequence starts at a corner of the prior.
fn write_one(project: &Project) {
    project.write_array("one.npy", &project.array("data/observed.npy").slice_move(s![1..2, ..]));
}

/// Checks that `predict` repeats what the run itself predicted for its test rows.
#[track_caller]
fn assert_repeats_the_run(
    project: &Project,
    folder: &str,
    model: &str,
    target: &str,
    more: &[&str],
) {
    let mut said = answers(project, "data/observed.npy", &[&["--allow-outside"], more].concat());
    said.retain(|row| row["model"] == model && row["target"] == target);
    let tested = project.table(&format!("results/{folder}/{model}/predictions-holdout.csv"));
    assert!(tested.len() >= 10);
    for row in tested {
        let (found, expected) = (
            number(&said[number(&row, "row") as usize], "value"),
            number(&row, &format!("{target}_predicted")),
        );
        assert!((found / expected - 1.0).abs() < 1e-12, "{model}: {found} for {expected}");
    }
}

#[test]
fn networks_and_regressors_answer_from_the_results_alone() {
    let kinds = [
        "random-forest",
        "extra-trees",
        "boosted-trees",
        "nearest-neighbours",
        "ridge",
        "support-vector",
    ];
    let models = kinds.map(|kind| format!("[models.{kind}]\nkind = \"{kind}\"\n")).concat();
    let project = trained(&format!("{SMALL}{models}"));
    std::fs::remove_dir_all(project.path(".spinflip")).unwrap();
    std::fs::remove_file(project.path("spec.toml")).unwrap();
    for model in kinds.into_iter().chain(["main"]) {
        assert_repeats_the_run(
            &project,
            "trial-0",
            model,
            "T_z0",
            &["--model", model, "--no-check"],
        );
    }
    let [one, two] = ["1", "2"]
        .map(|jobs| predict(&project, "data/observed.npy", &["--jobs", jobs]).success().stdout);
    assert_eq!(one, two);
    assert!(
        one.starts_with("spectrum,model,target,value,low68,high68,low95,high95,status,chi2,dof\n")
    );
    assert_eq!(answers(&project, "data/observed.npy", &["--no-check"])[0]["status"], "unchecked");
    predict(&project, "data/observed.npy", &["--model", "mian"]).exits(2).says(&["`mian`", "main"]);
}

#[test]
fn a_posterior_writes_samples_that_agree_with_its_limits() {
    let project = trained(&format!(
        "{TROUGH}models.main = {{ kind = \"posterior\", training = {{ epochs = 10, redraws = 10, emulated = false }} }}"
    ));
    write_one(&project);
    let said = answers(&project, "one.npy", &[]);
    let samples = project.table("results/results-one/main-samples.csv");
    for row in &said {
        for (limit, share) in
            [("low95", 0.025), ("low68", 0.16), ("high68", 0.84), ("high95", 0.975)]
        {
            let below =
                samples.iter().filter(|sample| number(sample, &row["target"]) < number(row, limit));
            assert!((below.count() as f64 / 5000.0 - share).abs() < 0.02, "{limit} of {row:?}");
        }
    }
    let read = |name: &str| project.read(&format!("results/results-one/{name}"));
    let first = ["amplitude", "centre", "width"].map(|name| samples[0][name].as_str()).join(" ");
    assert!(read("main.txt").starts_with(&format!("1 0 {first}\n")));
    assert_eq!(read("main.paramnames"), "amplitude\ncentre\nwidth\n");
    assert_eq!(read("main.ranges"), "amplitude 0.2 1\ncentre 65 85\nwidth 10 30\n");
    assert!(
        read("main-corner.svg").contains("centre [MHz]") && read("fit.svg").contains("Residual")
    );

    // The fit's parameters give its model again, and its residuals its χ².
    let point = "results/results-one/fit-parameters.csv";
    project.call(&["simulate", "spec.toml", "--parameters", point, "--out", "fitted"]).success();
    let fit = parse_csv(&read("fit.csv"));
    for (row, signal) in fit.iter().zip(project.array("fitted/signal.npy")) {
        assert!((number(row, "model [K]") - signal).abs() < 1e-12);
    }
    let chi2: f64 = fit.iter().map(|row| square(number(row, "residual [K]") / 0.02)).sum();
    assert!((chi2 / number(&said[0], "chi2") - 1.0).abs() < 1e-9 && said[0]["dof"] == "23");

    let json = predict(&project, "one.npy", &["--json"]).success().json();
    assert_eq!(json["predictions"][1]["high95"], number(&said[1], "high95"));
    predict(&project, "data/observed.npy", &["--out", "many"]).exits(2).says(&["--samples 1666"]);
    predict(&project, "one.npy", &["--out", "results"]).exits(2).says(&["another --out"]);
    predict(&project, "one.npy", &["--out", "data"]).exits(2).says(&["another --out"]);

    // A refusal leaves no samples of an earlier answer behind.
    project.write_array("one.npy", &Array2::from_elem((1, 26), 5.0));
    predict(&project, "one.npy", &[]).exits(1);
    assert_eq!(
        Vec::from_iter(project.files("results/results-one").into_keys()),
        ["fit.csv", "fit.svg", "spinflip-manifest.json"]
    );
}

#[test]
fn an_emulator_takes_parameters_by_name_and_does_not_extrapolate() {
    let project = trained(&format!(
        "{TROUGH}models.main = {{ inputs = [\"amplitude\", \"centre\", \"width\"], training.epochs = 150 }}"
    ));
    project.write("rows.csv", "Width,centre [GHz],amplitude [mK]\n20,0.076,500\n");
    let said = answers(&project, "rows.csv", &[]);
    assert_eq!((said.len(), said[13]["target"].as_str()), (26, "76"));
    assert!(
        (number(&said[13], "value") + 0.5).abs() < 0.02 && number(&said[0], "value").abs() < 0.02
    );

    project.write("rows.csv", "amplitude,centre,width\n0.5,76,20\n0.5,95,20\n0.5,76,-1\n");
    let refused = predict(&project, "rows.csv", &[]).exits(1).says(&[
        "row `1`",
        "centre = 95",
        "65 to 85",
        "width = -1",
    ]);
    let rows = parse_csv(&refused.stdout);
    assert_eq!(rows[..26], said);
    assert!(rows[26..].iter().all(|row| row["status"] == "outside" && row["value"].is_empty()));
    project.write("rows.csv", "amplitude,centre\n0.5,76\n");
    predict(&project, "rows.csv", &[]).exits(2).says(&["no column `width`"]);
}

#[test]
fn a_chain_passes_its_spectrum_on() {
    let models = r#"models.clean = { targets = "signal", kind = "ridge" }
models.main = { inputs = "signal", after = "clean", kind = "nearest-neighbours" }"#;
    let project = trained(&format!("{TROUGH}{models}"));
    assert_repeats_the_run(&project, "trial-0", "main", "centre", &["--model", "main"]);
    write_one(&project);
    assert_eq!(answers(&project, "one.npy", &[]).len(), 26 + 3);
}

#[test]
fn the_user_picks_a_cell_a_trial_and_a_fold() {
    let sweep = "models.main.kind = \"ridge\"\ntrials = 2\nsplit.folds = 3\nsweep = { \"sampler.samples\" = [300, 1000], \"parameters.centre\" = [[65, 85], [60, 90]] }";
    let project = Project::with(&format!("{TROUGH}{sweep}"));
    project.run(&["--out", "results"]);
    let cell = ["--set", "sampler.samples=1_000", "--set", "parameters.centre=[65, 85]"];
    project.call(&[&["simulate", "spec.toml", "--out", "data"], &cell[..]].concat()).success();
    write_one(&project);
    predict(&project, "one.npy", &cell[2..]).exits(2).says(&["--set sampler.samples=VALUE", "300"]);
    predict(&project, "one.npy", &["--set", "sampler.sample=300"])
        .exits(2)
        .says(&["unknown swept key", "sampler.samples"]);
    let with = |more: &[&str]| predict(&project, "one.npy", &[&cell, more].concat());
    with(&["--trial", "2"]).exits(2).says(&["only 0, 1"]);
    with(&["--fold", "3"]).exits(2).says(&["folds 0 to 2"]);

    let value = |more: &[&str]| parse_csv(&with(more).success().stdout)[1]["value"].clone();
    assert_ne!(value(&["--trial", "1"]), value(&[]));
    assert_ne!(value(&["--fold", "1"]), value(&[]));
    project.run(&[&["--out", "alone"], &cell[..]].concat());
    let alone = project.call(&["predict", "alone", "one.npy"]).success();
    assert_eq!(parse_csv(&alone.stdout)[1]["value"], value(&[]));
}

#[test]
fn power_spectra_are_joined_by_their_redshift_column() {
    let project = trained(&format!("{BOX}models.main.kind = \"nearest-neighbours\""));
    assert_repeats_the_run(&project, "trial-0", "main", "zeta", &[]);
    write_one(&project);
    let (axis, spectrum) = (project.table("data/axis.csv"), project.array("one.npy"));
    let lines = axis
        .iter()
        .zip(&spectrum)
        .map(|(row, value)| format!("{} {} {value}\n", row["redshift"], row["k [1/Mpc]"]));
    let lines: Vec<_> = lines.collect();
    let write = |lines: &[String]| {
        project.write(
            "one.txt",
            format!("# z k Delta2\n{}", lines.iter().rev().cloned().collect::<String>()),
        )
    };
    write(&lines);
    assert_eq!(
        answers(&project, "one.txt", &[])[0]["value"],
        answers(&project, "one.npy", &[])[0]["value"]
    );
    write(&lines[..12]);
    predict(&project, "one.txt", &[]).exits(2).says(&["no row is at redshift 9"]);
    project.write_array("one.npy", &(spectrum * 30.0));
    predict(&project, "one.npy", &[]).exits(1).says(&["χ²"]);
}
