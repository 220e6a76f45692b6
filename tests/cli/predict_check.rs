//! The check that the simulations can explain a spectrum.

use ndarray::{Array2, s};

use crate::harness::{Project, Row, SMALL, number, parse_csv, repository};
use crate::predict::{BOX, TROUGH, answers, predict, trained};

/// Simulates 400 spectra that no run has seen, into `fresh`.
fn simulate_fresh(project: &Project, spec: &str) {
    let design = ["--set", "sampler.method=random", "--set", "sampler.samples=400"];
    project.call(&[&["simulate", spec, "--out", "fresh"], &design[..]].concat()).success();
}

/// One row for each of the fresh spectra, of which under 1% may be refused.
#[track_caller]
fn assert_fresh_spectra_pass(project: &Project) -> Vec<Row> {
    let mut rows = answers(project, "fresh/observed.npy", &["--allow-outside"]);
    rows.dedup_by_key(|row| row["spectrum"].clone());
    let refused = rows.iter().filter(|row| row["status"] != "ok").count();
    assert!(rows.len() == 400 && refused < 4, "{refused} of {} were refused", rows.len());
    rows
}

#[test]
fn true_spectra_pass_with_the_chi_squared_of_their_noise() {
    let project = Project::new();
    let quick = "sampler.samples = 2000\naxis.channels = 64\nmodels.main = { kind = \"network\", training = { epochs = 20, redraws = 0, emulated = false } }";
    project.write(
        "spec.toml",
        format!("extends = {:?}\n{quick}", repository("specs/quickstart.toml")),
    );
    project.run(&["--out", "results"]);
    simulate_fresh(&project, "spec.toml");
    let rows = assert_fresh_spectra_pass(&project);
    let mean = rows.iter().map(|row| number(row, "chi2")).sum::<f64>() / 400.0;
    assert!(rows[0]["dof"] == "54" && (52.0..57.0).contains(&mean), "{mean}");
}

#[test]
fn true_spectra_pass_after_a_poor_estimate_and_without_noise() {
    for spec in [TROUGH.to_owned(), TROUGH.replace("corruptions.noise", "# ")] {
        let project = trained(&format!("{spec}models.main.kind = \"ridge\""));
        simulate_fresh(&project, "spec.toml");
        assert_fresh_spectra_pass(&project);
    }
}

#[test]
fn true_power_spectra_pass_under_noise_that_is_drawn_in_bins() {
    let noise = r#"corruptions.noise = { model = "interferometer", array = "hera", days = 180, per_day = "6 h", wedge = "optimistic" }"#;
    let project = trained(&format!("{BOX}{noise}\nmodels.main.kind = \"ridge\""));
    simulate_fresh(&project, "spec.toml");
    assert_eq!(assert_fresh_spectra_pass(&project)[0]["dof"], "");
}

#[test]
fn spikes_wrong_units_and_gaps_get_no_values_and_spoil_no_other_row() {
    let project = trained(SMALL);
    let mut spectra = project.array("data/observed.npy").slice_move(s![..5, ..]);
    spectra[[1, 12]] += 0.01;
    spectra.row_mut(2).mapv_inplace(|kelvin| 1e3 * kelvin);
    spectra[[3, 7]] = f64::NAN;
    project.write_array("faulty.npy", &spectra);
    let causes = [
        "spectrum `1`",
        "σ, at 123.478 MHz",
        "if its values were in mK",
        "channel 7 holds NaN",
        "3 of 5",
    ];
    let refused = predict(&project, "faulty.npy", &[]).exits(1).says(&causes);
    assert_eq!(refused.stderr.matches("in mK").count(), 1);
    let (sound, allowed) = (
        answers(&project, "data/observed.npy", &[]),
        answers(&project, "faulty.npy", &["--allow-outside"]),
    );
    for ((row, sound), allowed) in parse_csv(&refused.stdout).iter().zip(&sound).zip(&allowed) {
        if ["0", "4"].contains(&row["spectrum"].as_str()) {
            assert_eq!(row, sound);
        } else {
            assert_eq!(
                [&row["status"], &row["value"], &allowed["status"]],
                ["outside", "", "outside"]
            );
            assert_eq!(allowed["value"].is_empty(), row["spectrum"] == "3");
        }
    }
}

#[test]
fn a_spectrum_smoother_than_the_noise_passes() {
    let project = trained(&format!("{TROUGH}models.main.kind = \"nearest-neighbours\""));
    project.write_array("clean.npy", &project.array("data/signal.npy").slice_move(s![..20, ..]));
    assert!(answers(&project, "clean.npy", &[]).iter().all(|row| number(row, "chi2") < 0.5));
}

#[test]
fn a_library_or_a_command_is_fitted_through_the_saved_emulator() {
    let rest = "models.main.kind = \"nearest-neighbours\"\nsignal = { unit = \"K\", model = ";
    let own =
        TROUGH.replace("signal.model", "# ").replace(", flatness = 5", "").replace("600", "200");
    let table = format!("{}{rest}\"table\", path = \"library\" }}", own.replace("sampler =", "# "));
    let run = r#"["sh", "-c", "cp library/signal.npy \"$3\"", "sh"]"#;
    let command = format!("{own}{rest}\"command\", run = {run}, block = 200 }}");
    for spec in [table, command] {
        let project = Project::with(&spec);
        project.write("formula.toml", TROUGH.replace("600", "200"));
        project.call(&["simulate", "formula.toml", "--out", "library"]).success();
        project.run(&["--out", "results", "--allow-commands"]);
        std::fs::remove_dir_all(project.path("library")).unwrap();
        simulate_fresh(&project, "formula.toml");
        assert_fresh_spectra_pass(&project);

        let emission: Array2<f64> = -project.array("fresh/observed.npy").slice_move(s![..9, ..]);
        project.write_array("emission.npy", &emission);
        predict(&project, "emission.npy", &[]).exits(1).says(&["9 of 9", "amplitude = 0.2"]);
    }
}
