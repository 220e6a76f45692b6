//! Past a stated limit, or the machine's memory, a spec is refused with the figures and before any work.

use crate::harness::{Output, Project, SMALL};

/// Runs a spec with 2 GiB of memory and ten seconds of CPU time, which a refusal must not need.
#[track_caller]
fn assert_refused(project: &Project, spec: &str, figures: &[&str]) {
    project.write("spec.toml", spec);
    let script =
        "ulimit -v 2097152; ulimit -t 10; exec \"$0\" run spec.toml --jobs 1 --allow-commands";
    let arguments = ["-c", script, env!("CARGO_BIN_EXE_spinflip")];
    let output =
        Output::of(&mut project.command_of("sh".as_ref(), &arguments)).exits(2).says(figures);
    assert!(output.stderr.len() < 2000 && !project.path(".spinflip").exists());
}

fn seeds(count: usize) -> String {
    format!("[sweep]\nseed = {:?}\n", Vec::from_iter(0..count))
}

#[test]
fn the_size_and_nesting_of_a_spec() {
    let project = Project::new();
    let nested = format!("{{{}a=", "a.".repeat(70)).repeat(70) + "1" + &"}".repeat(70);
    let additions = [
        ("#".repeat(4 << 20), "at most 4 MiB"),
        (format!("x = {}", "[".repeat(100_000)), "max recursion depth"),
        (format!("{}a = 1", "a.".repeat(100_000)), "max recursion depth"),
        (format!("x = {nested}"), "at most 256 bytes"),
        (format!("{} = {:?}", "k".repeat(1 << 20), [1; 100_000]), "at most 256 bytes"),
        (format!("kind = \"{}\"", "k".repeat(1 << 20)), "unknown value"),
    ];
    for (addition, figure) in additions {
        assert_refused(&project, &format!("{SMALL}{addition}"), &[figure]);
    }
    for level in 0..40 {
        project.write(&format!("{level}.toml"), format!("extends = \"{}.toml\"", level + 1));
    }
    assert_refused(&project, "extends = \"0.toml\"", &["at most 32 others"]);
}

#[test]
fn the_size_of_a_study() {
    let models = |count| String::from_iter((0..count).map(|index| format!("[models.m{index}]\n")));
    let calls = "model = \"command\"\nrun = [\"true\"]\ndepends = []\nunit = \"K\"\nblock = 1";
    let studies: [(String, &[&str]); 7] = [
        (
            format!("trials = 4000\n{}", SMALL.replace("model = \"tanh\"", calls)),
            &["1000000 stages"],
        ),
        (SMALL.to_owned() + &seeds(10_001), &["10001 cells", "at most 10000"]),
        (format!("trials = 10000\n{SMALL}{}", seeds(6)), &["6 cells", "at most 50000 trials"]),
        (SMALL.to_owned() + &models(256), &["257 entries", "at most 256"]),
        (format!("trials = 10000\n{SMALL}{}", models(10)), &["110000", "at most 100000"]),
        (
            format!("description = \"{}\"\n{SMALL}{}", "x".repeat(1 << 20), seeds(10_000)),
            &["10000 cells hold 9.8 GiB", "at most 64.0 MiB"],
        ),
        (
            SMALL.replace("channels = 24", "channels = 65536") + &seeds(1025),
            &["1025 cells of 65536 channels", "67108864"],
        ),
    ];
    studies.iter().for_each(|(spec, figures)| assert_refused(&Project::new(), spec, figures));
}

#[test]
fn each_count_is_allowed_up_to_its_limit() {
    let counts = [
        ("samples = 300", "samples", 10_000_000),
        ("channels = 24", "channels", 65_536),
        ("width = 16", "width", 16_384),
        ("epochs = 8", "epochs", 1_000_000),
    ];
    for (old, key, most) in counts {
        let with = |count: usize| SMALL.replace(old, &format!("{key} = {count}"));
        let project = Project::with(&with(most));
        project.call(&["check", "spec.toml"]).success();
        assert_refused(
            &project,
            &with(most + 1),
            &[&format!("{key} = {}", most + 1), &format!("to {most}")],
        );
    }
}

#[test]
fn more_memory_than_the_machine_has() {
    let layers = "{ width = 16384, activation = \"elu\" }, ".repeat(63);
    let spec = SMALL.replace("layers = [", &format!("layers = [{layers}"));
    let project = Project::with(&spec);
    let call = project.call(&["run", "spec.toml", "--memory", "64 GiB"]);
    call.exits(2).says(&["`train/main` needs about", "GiB of memory, and 64.0 GiB is available"]);
    assert!(!project.path(".spinflip").exists());
}

#[test]
fn a_file_that_is_too_large_or_says_that_it_is() {
    let project = Project::new();
    std::fs::File::create(project.path("large.csv"))
        .unwrap()
        .set_len((1 << 30) + (1 << 27))
        .unwrap();
    project.write("lying.npy", spinflip::files::npy::header(&[1 << 40, 2]));
    let files: [(&str, &[&str]); 3] = [
        ("large.csv", &["holds 1.1 GiB", "the limit for a table is 1.0 GiB"]),
        ("lying.npy", &["[1099511627776, 2]", "0 bytes"]),
        ("/dev/zero", &["not a regular file"]),
    ];
    for (path, figures) in files {
        let spec = format!("{SMALL}[corruptions.beam]\nmodel = \"table\"\npath = \"{path}\"");
        assert_refused(&project, &spec, figures);
    }
}
