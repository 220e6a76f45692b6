//! A bad spec is refused before any work, and a fault in a run names its stage, its cause and the key to change.

use std::fmt::Write;

use crate::harness::{Project, SMALL, assert_same_files};

/// What is replaced in the small spec, and by what.
const FAULTS: &[(&str, &str)] = &[
    ("[9.27, 27.81]", "[27.81, 9.27]"),
    ("[9.27, 27.81]", "[9.27, 9.27]"),
    ("[9.27, 27.81]", "[9.27, inf]"),
    ("[9.27, 27.81]", "[nan, 3]"),
    ("[9.27, 27.81]", "[1, 2, 3]"),
    ("[9.27, 27.81]", "\"9.27\""),
    ("[9.27, 27.81]", "{ range = [0, 2], scale = \"log\" }"),
    ("[9.27, 27.81]", "{ rang = [1, 2] }"),
    ("[9.27, 27.81]", "[9.27, 27.81"),
    ("J_z0 =", "J_zo ="),
    ("J_dz = 3.31\n", ""),
    ("J_dz = 3.31", "J_dz = [0, 3]"),
    ("a1 = -2.42", "a2 = -2.42"),
    ("a1 = -2.42", "a1 = -2.42\nboth = { product = [\"J_z0\", \"T_zz\"] }"),
    ("\"1000 h\"", "1000"),
    ("\"1000 h\"", "\"1000\""),
    ("\"1000 h\"", "\"1000 hours\""),
    ("\"1000 h\"", "\"-1 h\""),
    ("duration = \"1000 h\"\n", ""),
    ("duration", "durration"),
    ("\"radiometer\"", "\"radiometre\""),
    ("model = \"tanh\"", "modle = \"tanh\""),
    ("[corruptions.noise]", "[corruptions.nois]"),
    ("\"random\"", "\"hamersley\""),
    ("samples = 300", "samples = 0"),
    ("samples = 300", "samples = 2.5"),
    ("samples = 300", "samples = 1e12"),
    ("samples = 300", "samples = 1"),
    ("[sampler]\nmethod = \"random\"\nsamples = 300\n", ""),
    ("unit = \"MHz\"\n", ""),
    ("\"MHz\"", "\"mhz\""),
    ("\"MHz\"", "\"1/Mpc\""),
    ("to = 200", "to = 20"),
    ("from = 40", "from = 2"),
    ("channels = 24\n", ""),
    ("width = 16", "width = 0"),
    ("\"elu\"", "\"gelu\""),
    ("epochs = 8", "epochs = 0"),
    ("learning_rate = 0.01", "learning_rate = -1"),
    ("learning_rate", "learnig_rate"),
    ("[models.main]", "[models.main]\ntargets = [\"J_z0\", \"Tz0\"]"),
    ("[models.main]", "[models.main]\ntargets = [\"J_dz\"]"),
    ("[models.main]", "[models.main]\ntargets = \"J_z0\""),
    ("[models.main]", "[models.main]\ninput_scaling = [\"standardise\"]"),
    ("[models.main]", "[models.main]\ntarget_scaling = [\"min-max-per-spectrum\"]"),
    ("[models.main]", "[models.main]\nkind = \"ridge\""),
    ("[models.main]", "[models.main]\nafter = \"main\""),
    ("[models.main]", "[models.\"../up\"]"),
    ("[models.main]", "[split]\ntest = 1.0\n[models.main]"),
    ("[models.main]", "[split]\ntest = 300\n[models.main]"),
    ("[models.main]", "[split]\ntest = 0\n[models.main]"),
    ("[models.main]", "[split]\nvalidation = 270\n[models.main]"),
    ("[models.main]", "[tests.far]\nparameters = { J_z0 = 50 }\n[models.main]"),
    ("[models.main]", "[sweep]\n\"sampler.sampels\" = [10, 20]\n[models.main]"),
    ("[models.main]", "[sweep]\n\"sampler.samples\" = [100, -5]\n[models.main]"),
    ("[models.main]", "[sweep]\n\"sampler.samples\" = [100, 1e2]\n[models.main]"),
    ("[models.main]", "[sweep]\n\"sampler.samples\" = 100\n[models.main]"),
    ("[corruptions.foreground]\nmodel = \"log-polynomial\"\n", ""),
    ("version = 1", "version = 2"),
    ("version = 1", "extends = \"spec.toml\""),
    ("version = 1", "extends = \"loop.toml\""),
    ("version = 1", "extends = \"absent.toml\""),
    ("version = 1", "extends = \"base.toml\"\nremove = [\"models.mian\"]"),
];

#[test]
fn a_bad_spec_is_refused_before_any_work() {
    let mut transcript = String::new();
    for (old, new) in FAULTS {
        let project = Project::with(SMALL);
        project.write("base.toml", SMALL);
        project.write("loop.toml", "extends = \"spec.toml\"");
        project.edit(old, new);
        let refusal = project.call(&["run", "spec.toml"]).exits(2);
        assert_eq!(project.call(&["check", "spec.toml"]).exits(2).stderr, refusal.stderr);
        assert!(
            !project.path(".spinflip").exists()
                && !project.path("results").exists()
                && refusal.stdout.is_empty(),
            "{new}"
        );
        writeln!(transcript, "# {old:?} -> {new:?}\n{}", refusal.stderr).unwrap();
    }
    insta::assert_snapshot!(transcript);
}

#[test]
fn a_bad_call_is_refused() {
    let project = Project::with(SMALL);
    project.write("taken/notes.txt", "mine");
    let calls: &[&[&str]] = &[
        &["run", "absent.toml"],
        &["run", "spec.toml", "--set", "sampler.samples"],
        &["run", "spec.toml", "--set", "sampler.sample=5"],
        &["run", "spec.toml", "--set", "sampler.method=sobel"],
        &["run", "spec.toml", "--set", "models.main.layers.3.width=5"],
        &["run", "spec.toml", "--set", "remove=[\"models\"]"],
        &["run", "spec.toml", "--jobs", "0"],
        &["run", "spec.toml", "--cache-budget", "20"],
        &["run", "spec.toml", "--memory", "1 MiB"],
        &["run", "spec.toml", "--out", "taken"],
        &["simulate", "spec.toml", "--out", "out", "--set", "sweep.seed=[1, 2]"],
        &["simulate", "spec.toml", "--out", "out", "--parameters", "taken/notes.txt"],
        &["new", "quikstart"],
        &["new", "quickstart", "spec.toml"],
        &["verify", "spec.toml"],
        &["diff", "taken", "spec.toml"],
        &["predict", "taken", "spec.toml"],
    ];
    let transcript: String = calls
        .iter()
        .map(|call| {
            format!("$ spinflip {}\n{}\n", call.join(" "), project.call(call).exits(2).stderr)
        })
        .collect();
    insta::with_settings!({ filters => [(r"allowed: edges, .*", "allowed: [templates]")] }, { insta::assert_snapshot!(transcript) });
    assert_eq!(project.read("spec.toml"), SMALL);
}

#[test]
fn a_fault_in_a_run_caches_nothing_and_leaves_earlier_results_whole() {
    let project = Project::with(SMALL);
    project.run(&[]);
    let before = project.files("results");
    let faults: [&[&str]; 3] = [
        &["models.main.inputs=signal", "models.main.input_scaling=[\"log\"]"],
        &["models.main.training={ optimizer = \"sgd\", learning_rate = 1e6 }"],
        &["parameters.a0=[300, 400]"],
    ];
    let mut transcript = String::new();
    for settings in faults {
        let call: Vec<_> = ["run", "spec.toml", "--quiet", "--json"]
            .into_iter()
            .chain(settings.iter().flat_map(|setting| ["--set", setting]))
            .collect();
        let (first, again) = (project.call(&call).exits(1), project.call(&call).exits(1));
        assert_eq!(first.labels("failed").len(), 1);
        assert_eq!((again.labels("failed"), again.labels("ran")), (first.labels("failed"), vec![]));
        assert!(first.labels("skipped").contains(&"report".to_owned()));
        assert_same_files(&project.files("results"), &before);
        writeln!(transcript, "# {settings:?}\n{}", first.stderr).unwrap();
    }
    insta::assert_snapshot!(transcript);
}
