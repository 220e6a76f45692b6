//! The shipped specs of the global-signal paper reach its scores.

use crate::harness::{Project, number, parse_csv, repository};

/// Runs one cell of a study, and compares the mean R² of `model` with the paper's.
fn compare(study: &str, model: &str, samples: &str) {
    let (project, spec) = (Project::new(), repository(&format!("specs/{study}.toml")));
    let size = format!("sampler.samples={samples}");
    project
        .call(&["run", &spec, "--set", "sampler.method=hammersley", "--set", &size, "--out", "out"])
        .success();
    let scores = project.table("out/metrics.csv");
    let ours = scores.iter().find(|row| row["model"] == model && row["target"] == "mean");
    let published = repository("tests/reference/published/global-signal-scores.csv");
    let published = parse_csv(&std::fs::read_to_string(published).unwrap());
    let theirs = published.iter().find(|row| {
        [&row["study"], &row["sampler"], &row["samples"]] == [study, "hammersley", samples]
    });
    let (ours, theirs) = (number(ours.unwrap(), "r2"), number(theirs.unwrap(), "value"));
    assert!(ours > theirs - 0.025, "{study}: {ours} against the paper's {theirs}");
}

#[test]
fn signals_alone() {
    compare("tanh-signal", "main", "10000");
    compare("physical-signal", "main", "1000");
}

#[test]
#[ignore = "trains for a quarter of a minute"]
fn the_two_model_split() {
    compare("tanh-foreground", "combined", "10000");
}
