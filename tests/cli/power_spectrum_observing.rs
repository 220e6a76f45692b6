//! The foreground and the noise of power spectra, against reference tables and their own statistics.

use std::fmt::Write;

use ndarray::{Array2, Axis};
use spinflip::files::antennas;
use spinflip::physics::corruptions::interferometer::Preset;

use crate::harness::{Project, Row, number, parse_csv, repository};
use crate::power_spectrum::{assert_refused, correlation, largest_gap, simulate};

/// The width of 21cmSense's bins at z = 9.01, in 1/Mpc.
const STEP: f64 = 0.044_388_336_7;
/// Its Planck 2015 has neutrinos and radiation. This Ωm gives the same H(z = 9.01) without them.
const COSMOLOGY: &str = "cosmology = { h = 0.6774, omega_m = 0.30971 }";
const HERA: &str = "[corruptions.noise]\nmodel = \"interferometer\"\narray = \"hera\"\n";

fn reference(name: &str) -> String {
    repository(&format!("tests/reference/power-spectrum/{name}"))
}

fn reference_table(name: &str) -> Vec<Row> {
    parse_csv(&std::fs::read_to_string(reference(name)).unwrap())
}

/// A library of `rows` flat spectra of one height, seen at these wavenumbers in 21cmSense's cosmology.
fn flat_library(rows: usize, height: f64, k: &[f64], corruptions: &str) -> Project {
    let project = Project::with(&format!(
        r#"{COSMOLOGY}
        axis = {{ unit = "1/Mpc", values = {k:?} }}
        signal = {{ model = "table", path = "library.csv", redshift = 9.01 }}
        [parameters]
        x = {{}}
        {corruptions}"#
    ));
    let mut library = String::from("x,0.01,10\n");
    (0..rows).for_each(|row| writeln!(library, "{row},{height},{height}").unwrap());
    project.write("library.csv", library);
    project
}

/// What the corruptions add to each spectrum.
fn added(project: &Project, settings: &[&str]) -> Array2<f64> {
    let signal = simulate(project, settings);
    project.array("out/observed.npy") - signal
}

fn scatter(draws: &Array2<f64>) -> Vec<f64> {
    draws.std_axis(Axis(0), 1.0).to_vec()
}

#[test]
fn noise_is_within_a_percent_of_21cmsense() {
    let hexagon = reference("noise/antennas_hex19.csv");
    let own =
        format!("{{ antennas = {hexagon:?}, dish = \"14 m\", latitude = \"-30.7213667 deg\" }}");
    let wedges =
        [("moderate", "moderate"), ("optimistic", "optimistic"), ("none", "foreground_free")];
    for (case, array, wedges) in [
        ("hera331_drift", "\"hera\"".to_owned(), &wedges[..]),
        ("ska_core_track", "\"ska-low\"".to_owned(), &wedges[..]),
        ("hex19_drift", own.clone(), &wedges[..]),
        ("hex19_track", own + "\nmode = \"track\"\ntrack = \"2 h\"", &wedges[..1]),
    ] {
        for (wedge, column) in wedges {
            let (k, theirs): (Vec<_>, Vec<_>) = reference_table(&format!("noise/{case}.csv"))
                .iter()
                .map(|row| (number(row, "k_per_mpc"), number(row, &format!("delta2_mk2_{column}"))))
                // Beyond the last k∥, at 40 steps, only stray modes of the longest baselines are left.
                .filter(|(k, noise)| noise.is_finite() && *k < 40.5 * STEP)
                .unzip();
            assert!(k.len() >= 38);
            let noise = format!(
                "[corruptions.noise]\nmodel = \"interferometer\"\napply = \"offset\"\nwedge = {wedge:?}\narray = {array}"
            );
            let ours = added(&flat_library(2, 1.0, &k, &noise), &[]);
            assert_eq!(ours.row(0), ours.row(1));
            let gap = largest_gap(ours.row(0), &theirs);
            println!("{case}, {wedge}: within {gap:.1e}");
            assert!(gap < 0.01, "{case}, {wedge}: {gap}");
        }
    }
}

#[test]
fn the_presets_are_21cmsenses_layouts() {
    for (preset, name) in [(Preset::Hera, "hera331"), (Preset::SkaLow, "ska_core")] {
        let theirs = antennas::read(reference(&format!("noise/antennas_{name}.csv"))).unwrap();
        let ours = preset.layout().antennas;
        assert_eq!(ours.len(), theirs.len());
        let same = |a: &[f64; 3], b: &[f64; 3]| a.iter().zip(b).all(|(a, b)| (a - b).abs() < 1e-3);
        assert!(theirs.iter().all(|a| ours.iter().any(|b| same(a, b))), "{name}");
    }
}

#[test]
fn the_foreground_matches_its_table() {
    let table = reference_table("foreground/delta2.csv");
    assert_eq!(table.len(), 40);
    for (window, column) in [
        ("coherent", "coherent_limit_mk2"),
        ("blackman-harris", "blackman_harris_mk2"),
        ("top-hat", "tophat_mk2"),
    ] {
        for rows in table.chunks(10) {
            let [k, theirs] = ["k_per_mpc", column]
                .map(|name| Vec::from_iter(rows.iter().map(|row| number(row, name))));
            let foreground = format!(
                "alpha = {}\nbeta = {}\n[corruptions.foreground]\nmodel = \"angular-power-law\"\nwindow = {window:?}",
                rows[0]["alpha"], rows[0]["beta"]
            );
            let project = flat_library(2, 1.0, &k, &foreground);
            project.edit(COSMOLOGY, "");
            let gap = largest_gap(added(&project, &[]).row(0), &theirs);
            println!("{window}: within {gap:.1e}");
            assert!(gap < 1e-4, "{window}: {gap}");
        }
    }
}

#[test]
fn an_axis_beyond_the_array_is_refused() {
    for k in [[0.05, 0.3], [0.2, 2.0]] {
        assert_refused(
            &flat_library(2, 1.0, &k, HERA),
            &[],
            &["corruptions.noise", "the array measures"],
        );
    }
    // Only the uv coverage shows that SKA's shortest baselines leave the second bin in the wedge.
    let project = flat_library(2, 1.0, &[0.08, 0.3], &HERA.replace("hera", "ska-low"));
    project.call(&["simulate", "spec.toml", "--out", "out"]).exits(1).says(&["k from 0.111"]);
}

#[test]
fn a_draw_is_made_once_for_each_bin_whatever_the_axis() {
    let k = |per_bin: u32| {
        Vec::from_iter(
            (4 * per_bin..=8 * per_bin).map(|i| STEP * f64::from(i) / f64::from(per_bin)),
        )
    };
    let [coarse, fine] = [1, 16].map(|per_bin| {
        let mut k = k(per_bin);
        // Just inside, so that rounding adds no bin at either end.
        (k[0], k[4 * per_bin as usize]) = (4.0001 * STEP, 7.9999 * STEP);
        added(&flat_library(4000, 0.0, &k, HERA), &[])
    });
    let near = |a: f64, b: f64| (a - b).abs() < 2e-3;
    for (coarse, fine) in coarse.rows().into_iter().zip(fine.rows()) {
        assert!((0..5).all(|bin| near(coarse[bin], fine[16 * bin])));
        assert!(near(fine[24], (coarse[1] + coarse[2]) / 2.0));
    }
    let theirs = &reference_table("noise/hera331_drift.csv")[3..8];
    let theirs = Vec::from_iter(theirs.iter().map(|row| number(row, "delta2_mk2_moderate")));
    // A standard deviation of 4000 draws is known to 1.1%, and a correlation to 0.016.
    assert!(largest_gap(&scatter(&coarse), &theirs) < 0.045);
    assert!(correlation(&coarse.column(1).to_vec(), &coarse.column(2).to_vec()).abs() < 0.065);
}

#[test]
fn a_draw_includes_sample_variance_and_the_model_error() {
    // One baseline, tracked for one sample on each day, has the modes ±k∥ in a bin: their error is (N + Δ²)/√2.
    let array = r#"[corruptions.noise]
        model = "interferometer"
        array = { antennas = "pair.csv", dish = "14 m", latitude = "0 deg" }
        mode = "track"
        per_day = "1 min"
        days = 1e5"#;
    let project = flat_library(4000, 1e4, &[4.0 * STEP, 5.0 * STEP], array);
    project.write("pair.csv", "east,north\n0,0\n14,0\n");
    let thermal = added(&project, &["corruptions.noise.apply=offset"]).row(0).to_vec();
    assert!(thermal.iter().all(|noise| (100.0..1e4).contains(noise)), "{thermal:?}");
    for model_error in [0.0, 0.7] {
        let draws = added(&project, &[&format!("corruptions.noise.model_error={model_error}")]);
        let size = |noise: &f64| libm::hypot(noise + 1e4 / 2f64.sqrt(), model_error * 1e4);
        assert!(largest_gap(&scatter(&draws), &Vec::from_iter(thermal.iter().map(size))) < 0.045);
    }
}

#[test]
fn tabulated_noise_is_an_offset_or_a_draw_for_each_of_its_bins() {
    let noise = "[corruptions.noise]\nmodel = \"table\"\npath = \"noise.csv\"";
    let project = flat_library(4000, 30.0, &[0.1, 0.2, 0.4], noise);
    project.write("noise.csv", "k,sigma\n0.1,1\n0.4,4\n");
    let offset = added(&project, &["corruptions.noise.apply=offset"]);
    assert!(largest_gap(offset.row(7), &[1.0, 2.0, 4.0]) < 1e-12);
    // The default model error is a tenth of the signal.
    let (draws, [low, high]) =
        (added(&project, &[]), [1.0, 4.0].map(|noise| libm::hypot(noise, 3.0)));
    assert!(
        largest_gap(&scatter(&draws), &[low, libm::hypot(2.0 * low, high) / 3.0, high]) < 0.045
    );
    assert!(
        draws.rows().into_iter().all(|row| (3.0 * row[1] - 2.0 * row[0] - row[2]).abs() < 1e-9)
    );
    project.write("noise.csv", "k,sigma\n0.15,1\n0.4,4\n");
    assert_refused(&project, &[], &["corruptions.noise.path", "nothing is extrapolated"]);
}
