//! The examples that apply saved models with NumPy.

use std::path::Path;

use crate::harness::{Output, Project, SMALL, number, repository};
use crate::predict::{BOX, TROUGH, answers, trained};

const SHORT: &str = "training = { epochs = 3, redraws = 0, emulated = false }";

fn python(project: &Project, example: &str, arguments: &[&str]) -> String {
    let script = repository(&format!("examples/{example}"));
    assert!(std::fs::read_to_string(&script).unwrap().lines().count() < 30);
    let arguments = [&[script.as_str(), "results/trial-0/main"], arguments].concat();
    Output::of(&mut project.command_of(Path::new("python3"), &arguments)).success().stdout
}

/// Networks work in single precision, so the two agree to a share of the values' spread.
#[track_caller]
fn assert_close(found: &[f64], expected: &[f64]) {
    let spread =
        expected.iter().fold(0.0, |spread: f64, value| spread.max((value - expected[0]).abs()));
    assert!(found.len() == expected.len() && spread > 0.0);
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() < 1e-4 * spread, "{found} for {expected}");
    }
}

#[test]
#[ignore = "needs python3 with numpy and safetensors"]
fn numpy_repeats_each_default_network() {
    let power = BOX.replace("[8, 9]", "9");
    let specs = [
        SMALL[..SMALL.find("[models").unwrap()].to_owned(),
        TROUGH.replace("corruptions.noise", "# "),
        format!(
            "{TROUGH}corruptions.foreground = {{ model = \"edges-physical\", marginalise = true }}\n"
        ),
        format!(
            "{power}corruptions.noise = {{ model = \"interferometer\", array = \"hera\", days = 180, per_day = \"6 h\", wedge = \"optimistic\" }}\n"
        ),
        format!(
            "{}corruptions.foreground.model = \"angular-power-law\"\n",
            power.replace("{ zeta", "{ alpha = [2.75, 2.85], beta = [2.2, 2.79], zeta")
        ),
        power,
    ];
    for spec in specs {
        let project = trained(&format!("{spec}[models.main]\n{SHORT}"));
        let said = answers(&project, "data/observed.npy", &["--no-check"]);
        let printed = python(&project, "predict.py", &["data/observed.npy"]);
        assert_eq!(
            printed.lines().count(),
            said.iter().filter(|row| row["spectrum"] == "0").count()
        );
        for (target, values) in printed.lines().map(|line| line.split_once(' ').unwrap()) {
            let expected =
                said.iter().filter(|row| row["target"] == target).map(|row| number(row, "value"));
            let found: Vec<f64> = values.split(' ').map(|value| value.parse().unwrap()).collect();
            assert_close(&found, &Vec::from_iter(expected));
        }
    }
}

#[test]
#[ignore = "needs python3 with numpy and safetensors"]
fn numpy_repeats_each_default_emulator() {
    for (spec, inputs) in
        [(TROUGH, r#"["width", "amplitude", "centre"]"#), (BOX, r#"["zeta", "M_min"]"#)]
    {
        let project = trained(&format!("{spec}[models.main]\ninputs = {inputs}\n{SHORT}"));
        python(&project, "emulate.py", &["data/parameters.csv", "out.npy"]);
        let said = answers(&project, "data/parameters.csv", &[]);
        let expected = Vec::from_iter(said.iter().map(|row| number(row, "value")));
        assert_close(project.array("out.npy").as_slice().unwrap(), &expected);
    }
}
