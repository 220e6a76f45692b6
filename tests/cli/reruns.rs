//! Exactly which stages rerun after an edit.

use std::collections::BTreeSet;
use std::fmt::Write;

use spinflip::files::npy;

use crate::harness::{Project, SMALL, assert_same_files, repository};
use crate::schema::sections;

const POWER: &str = r#"
parameters = { zeta = [18, 60], M_min = { range = [1e9, 1e10], scale = "log" } }
sampler = { method = "grid", points = { zeta = 6, M_min = 5 } }
axis = { unit = "1/Mpc", from = 0.3, to = 0.6, channels = 6 }
signal = { model = "excursion-set", box = "48 Mpc", cells = 16 }
models.main.kind = "ridge"
"#;

const OWN: &str = r#"
parameters.x = [0, 1]
axis = { unit = "MHz", values = [50, 60] }
models.main = { kind = "ridge", input_scaling = ["standard"] }
"#;

/// A spec, what is laid over it, and edits of the two, one a line.
///
/// An edit is `field = value`, where `<name>` stands for a name of the user's and `(model)` picks a form of
/// the table. `field: line` tests the field with any line of TOML.
const EDITS: &[(&str, &str, &str)] = &[
    (
        SMALL,
        r#"parameters.both = { product = ["J_z0", "X_z0"] }
        models.other = { kind = "boosted-trees", targets = ["both"], regressor.trees = 2 }
        tests.fresh.sampler = { method = "sobol", samples = 40 }"#,
        r#"version = 1
        extends = ["base.toml", "quiet.toml"]
        remove = ["models.other"]
        description = "another title"
        seed = 4
        trials = 2
        sweep = { "models.main.training.epochs" = [8, 3] }
        files = { "a.csv" = "00" }
        cosmology.h = 0.7
        cosmology.omega_m = 0.29
        cosmology.omega_b = 0.045
        cosmology.t_cmb = "2.7 K"
        parameters.<J_z0>.range = [9, 27]
        parameters.<a0>.range = [3, 3.5]
        parameters.NAME.scale: parameters.a0 = { range = [2.97, 3.64], scale = "log" }
        parameters.NAME.score: parameters.a0 = { range = [2.97, 3.64], score = "log" }
        parameters.<both>.product = ["J_z0", "T_z0"]
        parameters: parameters.J_dz = 3
        parameters: parameters.a1 = -2.4
        sampler.method: sampler = { method = "halton", samples = 300 }
        sampler.samples = 280
        axis.from = 45
        axis.to = 190
        axis.channels = 20
        signal: signal.model = "tanh"
        corruptions.foreground(log-polynomial).pivot = "70 MHz"
        corruptions.noise(radiometer).duration = "10 h"
        corruptions.noise(radiometer).receiver = "50 K"
        split.test = 40
        split.validation = 0.2
        split.folds = 2
        models.<main>.kind = "ridge"
        models.<main>.inputs = "signal"
        models.<main>.targets = ["a0"]
        models.<main>.input_scaling = ["standard"]
        models.<main>.target_scaling = ["min-max"]
        models.NAME.input_scaling.whiten: models.main.input_scaling = [{ whiten = 3 }]
        models.NAME.input_scaling.damping: models.main.input_scaling = [{ whiten = 3, damping = 0.1 }]
        models.NAME.input_scaling.principal-components: models.main.input_scaling = [{ principal-components = 3 }]
        models.NAME.layers.width: models.main.layers = [{ width = 15, activation = "elu" }]
        models.NAME.layers.activation: models.main.layers = [{ width = 16, activation = "silu" }]
        models.NAME.layers.residual: models.main.layers = [{ width = 16, activation = "elu", residual = true }]
        models.<main>.training.optimizer = "adagrad"
        models.<main>.training.learning_rate = 0.02
        models.<main>.training.schedule = "cosine"
        models.<main>.training.warmup = 0.1
        models.<main>.training.beta2 = 0.9
        models.<main>.training.batch = 16
        models.<main>.training.epochs = 9
        models.<main>.training.l2 = 1e-4
        models.<main>.training.weight_decay = 0.1
        models.<main>.training.init = "normal"
        models.<main>.training.patience = 1
        models.<main>.training.clip = 0.1
        models.<main>.training.loss = "row-rms"
        models.<main>.training.redraws = 1
        models.<other>.regressor.trees = 3
        models.<other>.regressor.depth = 2
        models.<other>.regressor.min_leaf = 30
        models.<other>.regressor.shrinkage = 0.5
        tests.<fresh>.sampler.samples = 50
        tests.<fresh>.without = ["noise"]
        tests.<fresh>.corruptions.noise.duration = "1 h""#,
    ),
    (
        SMALL,
        r#"sampler = { method = "sobol", samples = 100 }
        models.main.training.redraws = 1
        models.errors = { kind = "posterior", layers = [], training.epochs = 1 }
        models.clean = { kind = "nearest-neighbours", targets = "signal" }
        models.kernel = { kind = "support-vector", targets = ["J_z0"], inputs = "signal" }
        tests.point = { parameters.J_z0 = 20, repeats = 10 }"#,
        r#"sampler.randomize = true
        models.<main>.training.emulated = true
        models.<errors>.components = 2
        models.<clean>.regressor.neighbours = 2
        models.<kernel>.after = "clean"
        models.<kernel>.regressor.penalty = 1
        models.<kernel>.regressor.epsilon = 0.2
        models.<kernel>.regressor.gamma = 2
        tests.<point>.parameters.J_z0 = 21
        tests.<point>.repeats = 12"#,
    ),
    (
        SMALL,
        r#"parameters.TEC = 10
        corruptions.ionosphere.model = "layers"
        corruptions.beam.model = "ripple"
        corruptions.noise = { model = "white", sigma = "5 mK" }"#,
        r#"corruptions.ionosphere(layers).stretch_beam = true
        corruptions.beam(ripple).amplitude = 1e-3
        corruptions.beam(ripple).period = "10 MHz"
        corruptions.beam(ripple).phase = "1 rad"
        corruptions.noise(white).sigma = "6 mK""#,
    ),
    (
        SMALL,
        r#"remove = ["axis"]
        axis = { unit = "MHz", file = "one.csv" }
        corruptions.beam = { model = "table", path = "factor.csv" }
        corruptions.noise = { model = "table", path = "one.csv", column = "low" }"#,
        r#"axis.file = "other.csv"
        corruptions.beam(table).path = "other-factor.csv"
        corruptions.noise(table).path = "other.csv"
        corruptions.noise(table).column = "high"
        corruptions.noise(table).apply = "offset""#,
    ),
    (
        SMALL,
        r#"remove = ["parameters.a0", "parameters.a1"]
        corruptions.foreground = { model = "edges-physical", marginalise = true }
        corruptions.noise.receiver = "1000 K""#,
        r#"corruptions.foreground(edges-physical).pivot = "70 MHz"
        corruptions.foreground(edges-physical).marginalise: corruptions.foreground.marginalise = false; parameters = { b0 = 1500, b1 = 0, b2 = 0, b3 = 0, b4 = 0 }"#,
    ),
    (
        SMALL,
        r#"remove = ["parameters.a0", "parameters.a1"]
        corruptions.foreground = { model = "edges-polynomial", marginalise = true }
        corruptions.noise.receiver = "1000 K""#,
        r#"corruptions.foreground(edges-polynomial).pivot = "70 MHz"
        corruptions.foreground(edges-polynomial).marginalise: corruptions.foreground.marginalise = false; parameters = { b0 = 1500, b1 = 0, b2 = 0, b3 = 0, b4 = 0 }"#,
    ),
    (
        POWER,
        r#"parameters = { alpha = 2.8, beta = 2.4 }
        corruptions.foreground = { model = "angular-power-law", window = "top-hat" }
        corruptions.noise = { model = "interferometer", mode = "track", wedge = "none", array = { antennas = "hex.csv", dish = "14 m", latitude = "-30 deg" } }
        models.main.input_scaling = ["standard"]
        tests.fresh.sampler = { method = "sobol", samples = 8 }"#,
        r#"cosmology.sigma_8 = 0.8
        cosmology.n_s = 0.97
        parameters.<zeta>.range = [20, 60]
        sampler.points = { zeta = 7 }
        axis.unit = "h/Mpc"
        signal(excursion-set).redshift = 8.5
        signal(excursion-set).box = "50 Mpc"
        signal(excursion-set).cells = 20
        signal(excursion-set).space = "redshift"
        corruptions.foreground(angular-power-law).amplitude = 600
        corruptions.foreground(angular-power-law).pivot = "150 MHz"
        corruptions.foreground(angular-power-law).window = "coherent"
        corruptions.foreground(angular-power-law).bandwidth = "6 MHz"
        corruptions.foreground(angular-power-law).coherence = 3
        corruptions.foreground(angular-power-law).largest_scale = "300 Mpc"
        corruptions.noise.array.antennas = "pair.csv"
        corruptions.noise.array.dish = "12 m"
        corruptions.noise.array.latitude = "-26 deg"
        corruptions.noise(interferometer).array = "hera"
        corruptions.noise(interferometer).mode = "drift"
        corruptions.noise(interferometer).days = 100
        corruptions.noise(interferometer).per_day = "4 h"
        corruptions.noise(interferometer).track = "2 h"
        corruptions.noise(interferometer).wedge = "moderate"
        corruptions.noise(interferometer).bandwidth = "6 MHz"
        corruptions.noise(interferometer).receiver = "50 K"
        corruptions.noise(interferometer).apply = "offset"
        corruptions.noise(interferometer).model_error = 0.2
        tests.<fresh>.own_density = true"#,
    ),
    (
        POWER,
        r#"signal = { box = "4.48 Mpc", cells = 8, halos = "n-body", mesh = 48 }
        parameters.M_min.range = [3e9, 6e9]
        axis = { from = 2.5, to = 4 }"#,
        r#"signal(excursion-set).mesh = 64
        parameters.<M_min>.range = [4e9, 6e9]"#,
    ),
    (
        POWER,
        r#"remove = ["parameters.M_min", "sampler"]
        sampler = { method = "sobol", samples = 30 }
        signal = { cells = 16, halos = { matter = "matter.npy", halo = "halo.npy" } }"#,
        r#"signal.halos.matter = "more-matter.npy"
        signal.halos.halo = "more-halo.npy"
        signal(excursion-set).halos: signal.halos = "sub-grid"; parameters.M_min = 1e9"#,
    ),
    (
        OWN,
        r#"signal = { model = "table", path = "library.csv", unit = "K" }"#,
        r#"signal(table).path = "other-library.csv"
        signal(table).unit = "mK"
        axis.values = [50, 55]
        parameters.NAME.unit: parameters.x = { range = [0, 1], unit = "K" }"#,
    ),
    (
        OWN,
        r#"signal = { model = "table", path = "library.csv", unit = "mK2", redshift = 9 }
        axis.unit = "1/Mpc"
        corruptions.noise = { model = "table", path = "bins.csv" }"#,
        r#"signal(table).redshift = 8
        corruptions.noise(table).model_error = 0.2"#,
    ),
    (
        OWN,
        r#"sampler = { method = "sobol", samples = 32 }
        axis.unit = "1/Mpc"
        signal = { model = "command", run = ["sh", "sim.sh"], unit = "mK2", redshift = 9, block = 16 }"#,
        r#"signal(command).run = ["sh", "./sim.sh"]
        signal(command).depends = ["bins.csv"]
        signal(command).redshift = 8
        signal(command).block = 32
        signal(command).timeout = "1 h""#,
    ),
    (
        OWN,
        r#"sampler = { method = "sobol", samples = 32 }
        signal = { model = "command", run = ["sh", "sim.sh"], unit = "K" }"#,
        r#"signal(command).unit = "mK""#,
    ),
];

/// `power_spectrum_files` builds ReionYuga's files, and shows that an edit to either reruns the signal.
const TESTED_ELSEWHERE: [&str; 2] = ["signal.halos.snapshot", "signal.halos.catalogue"];

/// The field that a line of [`EDITS`] tests, and its TOML.
fn field_and_toml(line: &str) -> (String, String) {
    if let Some((field, toml)) = line.split_once(": ") {
        return (field.to_owned(), toml.replace("; ", "\n"));
    }
    let between = |text: &str, open, close, with: &str| match (text.find(open), text.find(close)) {
        (Some(start), Some(end)) => format!("{}{with}{}", &text[..start], &text[end + 1..]),
        _ => text.to_owned(),
    };
    let (key, value) = line.split_once(" = ").unwrap();
    let plain = between(key, '(', ')', "").replace(['<', '>'], "");
    (between(key, '<', '>', "NAME"), format!("{plain} = {value}"))
}

fn project_with_files() -> Project {
    let project = Project::new();
    let table = |header: &str, rows: usize, row: &dyn Fn(f64) -> String| {
        (0..rows).fold(format!("{header}\n"), |text, index| text + &row(index as f64) + "\n")
    };
    let array = |shape: &[usize], value: &dyn Fn(f64) -> f64| {
        let values = Vec::from_iter((0..shape.iter().product()).map(|index| value(index as f64)));
        [&npy::header(shape), bytemuck::cast_slice(&values)].concat()
    };
    for (prefix, size) in [("", 1.0), ("other-", 2.0)] {
        let factor = table("frequency,factor", 2, &|i| format!("{},{size}", 10.0 + 300.0 * i));
        project.write(&format!("{prefix}factor.csv"), factor);
        let row = |i: f64| format!("{},{},{}", i / 40.0, size * i + 1.0, i * i + 1.0);
        project.write(&format!("{prefix}library.csv"), table("x,50,60", 40, &row));
    }
    for (name, rows) in [("one.csv", 21), ("other.csv", 17)] {
        let row = |i| format!("{},{},0.2", 50.0 + 100.0 * i / (rows - 1) as f64, rows as f64 / 1e3);
        project.write(name, table("frequency [MHz],low [K],high [K]", rows, &row));
    }
    project.write("bins.csv", "k,error\n40,1\n55,2\n70,3\n");
    project.write("quiet.toml", "corruptions.noise.duration = \"2000 h\"");
    project.write("pair.csv", "east,north,up\n0,0,0\n20,0,0\n0,30,0\n");
    let hexagon = repository("tests/reference/power-spectrum/noise/antennas_hex19.csv");
    project.write("hex.csv", std::fs::read(hexagon).unwrap());
    for (prefix, size) in [("", 1.0), ("more-", 1.2)] {
        project.write(&format!("{prefix}matter.npy"), array(&[16; 3], &|i| size * 100.0 + i % 7.0));
        project.write(&format!("{prefix}halo.npy"), array(&[16; 3], &|i| size * (i % 5.0) / 2.0));
    }
    for rows in [16, 32] {
        project.write(&format!("{}.npy", rows + 1), array(&[rows, 2], &|i| 1.0 + i * i % 11.0));
    }
    project.write("sim.sh", "cp $(($(wc -l < \"$1\"))).npy \"$3\"");
    project
}

#[test]
fn an_edit_to_each_field_reruns_exactly_these_stages() {
    let mut listing = String::new();
    for (spec, overlay, edits) in EDITS {
        let project = project_with_files();
        let run = |text: String| {
            project.write("spec.toml", text);
            project.run(&["--allow-commands"])
        };
        project.write("first.toml", spec);
        project.write("base.toml", format!("extends = \"first.toml\"\n{overlay}"));
        let all = run("extends = \"base.toml\"".to_owned());
        writeln!(listing, "\nof {}", all.join(", ")).unwrap();
        for (_, toml) in edits.lines().map(|line| field_and_toml(line.trim())) {
            let start = if toml.starts_with("extends") { "" } else { "extends = \"base.toml\"\n" };
            let ran = run(format!("{start}{toml}"));
            let ran = match &ran[..] {
                [] => "nothing".to_owned(),
                _ if ran == all => "all".to_owned(),
                _ => ran.join(", "),
            };
            writeln!(listing, "{}\n    {ran}", toml.replace('\n', "; ")).unwrap();
        }
    }
    insta::assert_snapshot!(listing);
}

#[test]
fn every_field_of_the_schema_has_an_edit() {
    let edits = EDITS.iter().flat_map(|(_, _, edits)| edits.lines());
    let edited: BTreeSet<_> = edits
        .map(|line| field_and_toml(line.trim()).0)
        .chain(TESTED_ELSEWHERE.map(str::to_owned))
        .collect();
    let is_edited = |field: &String| {
        edited.iter().any(|edit| {
            edit.strip_prefix(field)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '(']))
        })
    };
    let sections = sections();
    let fields = sections.iter().flat_map(|part| part.fields().map(|(key, _)| part.name_of(key)));
    assert_eq!(Vec::from_iter(fields.filter(|field| !is_edited(field))), [""; 0]);
}

#[test]
fn another_spelling_of_the_same_experiment_reruns_nothing() {
    let project = Project::with(SMALL);
    project.run(&[]);
    let results = project.files("results");
    let spellings = [
        ("seed = 3", "# a comment\n\nseed   = 3   # another"),
        (
            "J_z0 = [9.27, 27.81]\nX_z0 = [4.34, 13.02]",
            "X_z0 = [4.34, 13.02]\nJ_z0 = [9.27, 27.81]",
        ),
        ("learning_rate = 0.01", "learning_rate = 1e-2"),
        ("from = 40", "from = 40.0"),
        ("\"1000 h\"", "\"60000 min\""),
        ("epochs = 8", "epochs = 8, batch = 32, optimizer = \"adam\""),
        ("[signal]", "[split]\ntest = 0.1\n[signal]"),
        ("a0 = [2.97, 3.64]", "a0 = { range = [2.97, 3.64], scale = \"linear\" }\nT_ref = 1000"),
    ];
    for (old, new) in spellings {
        project.edit(old, new);
        assert_eq!(project.run(&[]), [""; 0], "{new}");
    }
    let spec = project.read("spec.toml");
    project.write("spec.toml", format!("\u{feff}{}", spec.replace('\n', "\r\n")));
    assert_eq!(project.run(&[]), [""; 0]);
    assert_same_files(&results, &project.files("results"));
}

#[test]
fn an_undone_edit_and_a_moved_folder_rerun_nothing() {
    let project = Project::with(SMALL);
    project.run(&[]);
    let results = project.files("results");
    project.edit("samples = 300", "samples = 200");
    assert!(project.run(&[]).contains(&"signal".to_owned()));
    project.edit("samples = 200", "samples = 300");
    assert_eq!(project.run(&[]), [""; 0]);

    let moved = Project::new();
    for name in ["spec.toml", ".spinflip", "results"] {
        std::fs::rename(project.path(name), moved.path(name)).unwrap();
    }
    assert_eq!(moved.run(&[]), [""; 0]);
    assert_same_files(&results, &moved.files("results"));
}
