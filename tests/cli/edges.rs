//! The spectrum that EDGES measured, as its team released it.

use crate::harness::{Output, Project, number, parse_csv, repository, third_party};
use crate::predict::predict;

/// Enough for the check, which needs only a rough start.
const ROUGH: &str = "sampler.samples = 3000\nmodels.main = { kind = \"network\", training = { epochs = 10, redraws = 0, emulated = false } }\n";

fn release() -> String {
    third_party("edges/figure1_plotdata.csv")
}

/// Runs a shipped spec on the release's channels, with changes.
fn trained(spec: &str, changes: &str) -> Project {
    let spec = repository(&format!("specs/{spec}"));
    let project =
        Project::with(&format!("extends = {spec:?}\naxis.file = {:?}\n{changes}", release()));
    project.run(&["--out", "results"]);
    project
}

fn predict_release(project: &Project) -> Output {
    predict(project, &release(), &["--column", "Tsky"])
}

/// Checks for a refusal, and gives its χ².
#[track_caller]
fn refused(output: Output) -> f64 {
    let rows = parse_csv(&output.exits(1).says(&["is outside the simulations", "χ²"]).stdout);
    assert!(rows.iter().all(|row| row["status"] == "outside" && row["value"].is_empty()));
    number(&rows[0], "chi2")
}

#[test]
#[ignore = "needs the EDGES release in SPINFLIP_TEST_DATA"]
fn the_intervals_contain_the_least_squares_fit() {
    let project = trained(
        "edges.toml",
        "sampler.samples = 50_000\nmodels.main.training = { epochs = 6, redraws = 4 }",
    );
    let rows = parse_csv(&predict_release(&project).success().stdout);
    let fit = &project.table("results/results-figure1_plotdata/fit-parameters.csv")[0];
    for (row, least_squares) in rows.iter().zip([0.553, 78.316, 18.744]) {
        assert!((number(row, "low95")..number(row, "high95")).contains(&least_squares), "{row:?}");
        assert!((number(fit, &row["target"]) / least_squares - 1.0).abs() < 2e-3, "{fit:?}");
    }
    assert!(number(&rows[1], "high95") - number(&rows[1], "low95") < 0.6, "{:?}", rows[1]);
    assert!((number(&rows[0], "chi2") - 114.4).abs() < 0.1 && rows[0]["dof"] == "114");
}

#[test]
#[ignore = "needs the EDGES release in SPINFLIP_TEST_DATA"]
fn the_ranges_of_the_global_signal_paper_cannot_explain_it() {
    let project = trained(
        "quickstart.toml",
        &format!("remove = [\"axis.from\", \"axis.to\", \"axis.channels\"]\n{ROUGH}"),
    );
    refused(predict_release(&project).says(&["the end of a range", "a1 = -2.45"]));
}

#[test]
#[ignore = "needs the EDGES release in SPINFLIP_TEST_DATA"]
fn a_wrong_unit_a_spike_and_a_ripple_are_refused() {
    let project = trained("edges.toml", ROUGH);
    predict_release(&project).success();
    let changed = |change: fn(f64, f64) -> f64| {
        let mut text = "frequency,T\n".to_owned();
        for row in parse_csv(&std::fs::read_to_string(release()).unwrap()) {
            let (frequency, sky) = (number(&row, "Frequency [MHz]"), number(&row, " a: Tsky [K]"));
            if sky > 0.0 {
                text += &format!("{frequency},{}\n", change(frequency, sky));
            }
        }
        project.write("changed.csv", text);
        predict(&project, "changed.csv", &[])
    };
    refused(changed(|_, sky| 1e3 * sky).says(&["in mK"]));
    // This spike leaves χ² within its limit.
    assert!(
        refused(
            changed(|nu, sky| sky + if (90.0..90.4).contains(&nu) { 0.2 } else { 0.0 })
                .says(&["at 90.2"])
        ) < 189.0
    );
    refused(changed(|nu, sky| sky + 0.2 * libm::sin(std::f64::consts::TAU * nu / 12.5)));
}

#[test]
#[ignore = "needs the EDGES release in SPINFLIP_TEST_DATA"]
fn a_foreground_prior_that_misses_the_sky_is_refused() {
    let under = |ranges: [[f64; 2]; 5]| {
        let terms = ranges
            .iter()
            .enumerate()
            .map(|(order, range)| format!("parameters.b{order} = {range:?}\n"));
        let changes = format!(
            "corruptions.foreground.marginalise = false\n{ROUGH}{}",
            String::from_iter(terms)
        );
        predict_release(&trained("edges.toml", &changes))
    };
    let around =
        |terms: [f64; 5]| terms.map(|term| [term - 0.1 * term.abs(), term + 0.1 * term.abs()]);
    let joint_fit = under(around([-10111.14, -5673.61, -1831.58, 150.671, 11711.22])).success();
    assert!(number(&parse_csv(&joint_fit.stdout)[0], "chi2") < 115.0);
    refused(under(around([-15431.08, -8213.44, -2582.36, 199.643, 16981.72])));
    refused(under([
        [1000.0, 2500.0],
        [-500.0, 500.0],
        [-500.0, 500.0],
        [-100.0, 100.0],
        [-500.0, 500.0],
    ]));
}
