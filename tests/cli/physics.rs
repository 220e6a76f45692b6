//! What `simulate` writes, against other programs' numbers and the equations.

use ndarray::{Array1, Array2, Axis};

use crate::harness::{Project, Row, SMALL, number, parse_csv, repository};

const TANH: &str = "J_z0 = [9.27, 27.81]\nX_z0 = [4.34, 13.02]\nT_z0 = [4.89, 14.65]\nJ_dz = [1.65, 4.96]\nT_dz = [1.41, 4.23]\nX_dz = [1.42, 4.25]";
const PHYSICAL: &str = "fx_fxh = [0.0255, 7.98]\nf_star = [0.003, 0.0099]\nf_esc = [0.06, 0.19]\nN_alpha = [9000, 800000]";
const NO_SIGNAL: &str = "amplitude = 0\ncentre = 78\nwidth = 19\nflatness = 7";

fn spec(model: &str, parameters: &str, channels: &str, rest: &str) -> Project {
    Project::with(&format!(
        "[parameters]\n{parameters}\n[sampler]\nmethod = \"random\"\nsamples = 1\n[axis]\nunit = \"MHz\"\n{channels}\n[signal]\nmodel = \"{model}\"\n{rest}"
    ))
}

fn simulate(project: &Project, more: &[&str]) -> [Array2<f64>; 2] {
    project.call(&[&["simulate", "spec.toml", "--out", "out"], more].concat()).success();
    ["out/signal.npy", "out/observed.npy"].map(|name| project.array(name))
}

fn reference(path: &str) -> Vec<Row> {
    parse_csv(&std::fs::read_to_string(repository(&format!("tests/reference/{path}"))).unwrap())
}

/// The largest difference from a reference table, in mK.
fn largest_error(model: &str, parameters: &str) -> f64 {
    let table = format!("global-signal/{model}.csv");
    let project = spec(model, parameters, "from = 20\nto = 200\nchannels = 181", "");
    let ([signal, _], rows) = (
        simulate(&project, &["--parameters", &repository(&format!("tests/reference/{table}"))]),
        reference(&table),
    );
    assert_eq!(signal.dim(), (rows.len(), 181));
    let errors = signal.indexed_iter().map(|((row, channel), kelvin)| {
        (1e3 * kelvin - number(&rows[row], &(20 + channel).to_string())).abs()
    });
    let largest = errors.fold(0.0, f64::max);
    println!("{model}: {largest:.1e} mK");
    largest
}

#[test]
fn tanh_signals_are_those_of_ares() {
    assert!(largest_error("tanh", TANH) < 0.001);
}

#[test]
fn physical_signals_are_those_of_a_tight_integration() {
    assert!(largest_error("physical", PHYSICAL) < 0.01);
}

#[test]
fn fixed_sequences_are_scipys_in_the_order_that_the_models_declare() {
    let names = ["J_z0", "X_z0", "T_z0", "J_dz", "T_dz", "X_dz", "a0", "a1", "a2", "a3"];
    let ranges: String = names.iter().rev().map(|name| format!("{name} = [1, 2]\n")).collect();
    let project = spec(
        "tanh",
        &ranges,
        "values = [70, 80]",
        "[corruptions.foreground]\nmodel = \"log-polynomial\"",
    );
    for (method, samples) in [("hammersley", 100), ("halton", 100), ("sobol", 128)] {
        simulate(
            &project,
            &[
                "--set",
                &format!("sampler.method={method}"),
                "--set",
                &format!("sampler.samples={samples}"),
            ],
        );
        let (found, expected) = (
            project.table("out/parameters.csv"),
            reference(&format!("samplers/{method}-{samples}x10.csv")),
        );
        assert_eq!(found.len(), samples);
        for (found, expected) in found.iter().zip(&expected) {
            for (dimension, name) in names.iter().enumerate() {
                assert!(
                    (number(found, name) - 1.0 - number(expected, &format!("u{dimension}"))).abs()
                        < 1e-15,
                    "{method} {name}"
                );
            }
        }
    }
}

#[test]
fn the_foreground_is_a_polynomial_in_base_ten() {
    let terms = format!("{NO_SIGNAL}\na0 = 3.30955\na1 = -2.42096\na2 = -0.08062\na3 = 0.02898");
    let [_, observed] = simulate(
        &spec(
            "flattened-gaussian",
            &terms,
            "values = [40, 80, 160]",
            "[corruptions.foreground]\nmodel = \"log-polynomial\"",
        ),
        &[],
    );
    for (found, expected) in observed.iter().zip([10_721.00, 2039.62, 375.192]) {
        assert!((found / expected - 1.0).abs() < 3e-6, "{found}");
    }
}

#[test]
fn the_flattened_gaussian_has_its_depth_and_full_width_at_half_depth() {
    let [signal, _] = simulate(
        &spec(
            "flattened-gaussian",
            "amplitude = 0.5\ncentre = 78\nwidth = 19\nflatness = 7",
            "values = [20, 68.5, 78, 87.5]",
            "",
        ),
        &[],
    );
    for (found, expected) in signal.iter().zip([0.0, -0.25, -0.5, -0.25]) {
        assert!((found - expected).abs() < 1e-12, "{found}");
    }
}

#[test]
fn the_edges_foregrounds_have_their_five_terms() {
    let (x, ln_x) = (2f64, std::f64::consts::LN_2);
    let physical = (1.0 + 2.0 * ln_x + 3.0 * ln_x * ln_x) / (4.0 * x.sqrt())
        + 4.0 / (16.0 * x.sqrt())
        + 5.0 / 4.0;
    let polynomial = (1.0 + 2.0 * 2.0 + 3.0 * 4.0 + 4.0 * 8.0 + 5.0 * 16.0) / (4.0 * x.sqrt());
    for (model, expected) in [("edges-physical", physical), ("edges-polynomial", polynomial)] {
        let terms = format!("{NO_SIGNAL}\nb0 = 1\nb1 = 2\nb2 = 3\nb3 = 4\nb4 = 5");
        let [_, observed] = simulate(
            &spec(
                "flattened-gaussian",
                &terms,
                "values = [75, 150]",
                &format!("[corruptions.foreground]\nmodel = \"{model}\""),
            ),
            &[],
        );
        assert!((observed[[0, 1]] - expected).abs() < 1e-12, "{model}: {observed}");
    }
}

#[test]
fn noise_has_the_size_that_the_radiometer_equation_gives_and_is_independent() {
    let terms = format!("{NO_SIGNAL}\na0 = 3\na1 = -2");
    let corruptions = "[corruptions.foreground]\nmodel = \"log-polynomial\"\n[corruptions.noise]\nmodel = \"radiometer\"\nduration = \"100 h\"\nreceiver = \"250 K\"";
    let project = spec("flattened-gaussian", &terms, "values = [40, 42, 80, 82]", corruptions);
    let sky =
        Array1::from_iter([40.0, 42.0, 80.0, 82.0].map(|nu: f64| 1000.0 * 6400.0 / (nu * nu)));
    let radiometer = (&sky + 250.0) / (2e6 * 360_000f64).sqrt();
    for (noise, sigma) in [
        ("{ model = \"radiometer\" }", radiometer),
        ("{ model = \"white\", sigma = \"25 mK\" }", Array1::from_elem(4, 0.025)),
    ] {
        let [_, observed] = simulate(
            &project,
            &["--set", "sampler.samples=20000", "--set", &format!("corruptions.noise={noise}")],
        );
        let errors = (observed - &sky) / sigma;
        assert!(
            errors.std_axis(Axis(0), 0.0).iter().all(|size| (size - 1.0).abs() < 0.02),
            "{noise}"
        );
        assert!(errors.mean_axis(Axis(0)).unwrap().iter().all(|mean| mean.abs() < 0.03), "{noise}");
        assert!((&errors.column(0) * &errors.column(1)).mean().unwrap().abs() < 0.03, "{noise}");
    }
}

/// The figures are those of a separate integration of Shen et al.'s equations, for 10 TECU and a beam ∝ cos²θ.
#[test]
fn the_ionosphere_absorbs_emits_and_refracts() {
    let (mean_transmission, stretched) =
        ([0.898753, 0.972310, 0.992912], [0.903035, 0.973406, 0.993189]);
    let corruptions = "[corruptions.foreground]\nmodel = \"log-polynomial\"\n[corruptions.ionosphere]\nmodel = \"layers\"";
    let project = spec(
        "flattened-gaussian",
        &format!("{NO_SIGNAL}\na0 = 0\nTEC = 10\nT_e = 0"),
        "values = [40, 80, 160]",
        corruptions,
    );
    let cases: [(&[&str], _); 3] = [
        (&[], mean_transmission),
        (&["--set", "corruptions.ionosphere.stretch_beam=true"], stretched),
        (
            &["--set", "parameters.T_e=1", "--set", "parameters.a0=-30"],
            mean_transmission.map(|passed| 1.0 - passed),
        ),
    ];
    for (settings, expected) in cases {
        let [_, observed] = simulate(&project, settings);
        let largest = observed
            .iter()
            .zip(expected)
            .map(|(found, expected)| (found - expected).abs())
            .fold(0.0, f64::max);
        println!("ionosphere {settings:?}: {largest:.1e}");
        assert!(largest < 1e-5, "{observed}");
    }
}

#[test]
fn a_beam_scales_the_foreground_and_not_the_signal() {
    let terms = "amplitude = 1\ncentre = 50\nwidth = 400\nflatness = 20\na0 = 3\nchromaticity = 2";
    let corruptions = "[corruptions.foreground]\nmodel = \"log-polynomial\"\n[corruptions.beam]\nmodel = \"ripple\"\namplitude = 0.01\nperiod = \"40 MHz\"";
    let project = spec("flattened-gaussian", terms, "values = [40, 50, 70]", corruptions);
    project.write("beam.csv", "frequency [GHz],factor\n0.04,1\n0.05,1.01\n0.09,0.97\n");
    for beam in ["{}", "{ model = \"table\", path = \"beam.csv\" }"] {
        let [signal, observed] =
            simulate(&project, &["--set", &format!("corruptions.beam={beam}")]);
        assert!(
            (observed - signal)
                .iter()
                .zip([1000.0, 1020.0, 980.0])
                .all(|(found, expected)| (found - expected).abs() < 1e-9),
            "{beam}"
        );
    }
}

#[test]
fn log_scales_and_products_follow_their_definitions() {
    let project = Project::with(SMALL);
    project.edit("X_z0 = [4.34, 13.02]", "X_z0 = { range = [1, 100], scale = \"log\" }\nboth = { product = [\"X_z0\", \"J_z0\", \"J_dz\"] }");
    simulate(&project, &["--set", "sampler.method=latin-hypercube"]);
    let rows = project.table("out/parameters.csv");
    assert_eq!(rows.iter().filter(|row| number(row, "X_z0") < 10.0).count(), 150);
    assert!(
        rows.iter()
            .all(|row| number(row, "both") == number(row, "X_z0") * number(row, "J_z0") * 3.31)
    );
}

#[test]
fn a_simulated_folder_is_a_library() {
    let project = Project::with(SMALL);
    let [signal, _] = simulate(&project, &[]);
    project.write("library.toml", "[parameters]\nJ_z0 = {}\n[axis]\nunit = \"MHz\"\n[signal]\nmodel = \"table\"\npath = \"out\"");
    project.call(&["simulate", "library.toml", "--out", "again"]).success();
    assert_eq!(project.array("again/signal.npy"), signal);
}
