//! The same spec gives the same bytes, and a lock file shows when it does not.

use crate::harness::{Output, Project, SMALL, assert_same_files, repository};

/// Two blocks of rows, odd sizes, and most kinds of arithmetic: redraws, whitening, a posterior and an emulator.
fn varied() -> String {
    let models = r#"
[models.errors]
kind = "posterior"
layers = [{ width = 19, activation = "silu" }, { width = 21, activation = "tanh", residual = true }]
training = { epochs = 2, batch = 50, redraws = 1, schedule = "cosine", weight_decay = 0.1 }

[models.emulator]
inputs = ["J_z0", "X_z0", "T_z0"]
layers = [{ width = 9, activation = "sigmoid" }]
training = { epochs = 2, optimizer = "adagrad", l2 = 1e-4, init = "normal" }

[corruptions.ionosphere]
model = "layers"
"#;
    SMALL
        .replace("channels = 24", "channels = 77")
        .replace("a1 = -2.42", "a1 = -2.42\nTEC = [5, 15]")
        + models
}

#[test]
fn threads_caches_and_instruction_sets_change_no_byte() {
    let project = Project::with(&varied());
    project.run(&["--jobs", "1", "--out", "first"]);
    project.run(&["--jobs", "4", "--out", "threads", "--cache", "second-cache"]);
    assert_eq!(project.run(&["--out", "warm"]), [""; 0]);
    for cap in ["avx2", "scalar"] {
        Output::of(
            project
                .command(&["run", "spec.toml", "--out", cap, "--cache", &format!("{cap}-cache")])
                .env("SPINFLIP_SIMD", cap),
        )
        .success();
    }
    ["threads", "warm", "avx2", "scalar"]
        .into_iter()
        .for_each(|other| assert_same_files(&project.files("first"), &project.files(other)));
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs qemu-user"]
fn a_cpu_without_avx_or_fused_multiply_add_gives_the_same_bytes() {
    let project = Project::with(&varied());
    project.run(&["--out", "native"]);
    let arguments = [
        "-cpu",
        "Nehalem",
        env!("CARGO_BIN_EXE_spinflip"),
        "run",
        "spec.toml",
        "--out",
        "old",
        "--cache",
        "old-cache",
    ];
    Output::of(&mut project.command_of("qemu-x86_64".as_ref(), &arguments)).success();
    assert_same_files(&project.files("native"), &project.files("old"));
}

#[test]
fn verify_recomputes_and_names_the_first_stage_that_differs() {
    let project = Project::with(SMALL);
    project.call(&["lock", "spec.toml"]).success();
    let (lock, verify) = (project.read("spec.lock"), || project.call(&["verify", "spec.toml"]));
    verify().success().says(&["ran signal"]);

    project.edit("\"1000 h\"", "\"900 h\"");
    verify().exits(1).says(&[
        "the first stage that differs is `corrupt`",
        "corruptions.noise.duration: \"1000 h\" -> \"900 h\"",
    ]);
    project.write("spec.toml", SMALL);
    let training = lock.lines().find(|line| line.starts_with("\"train/main\"")).unwrap();
    let other_training = training.replace("output = \"", "output = \"0");
    let tampered = [
        (training, &other_training[..], 1, "`train/main`: its output"),
        ("{ r2 = 0.", "{ r2 = 0.000", 1, "r2 of `trial=0 holdout main"),
        ("format = 1", "format = 9", 2, "lock format 9"),
        ("[stages]", "[stages", 2, "is no lock file"),
    ];
    for (old, new, code, message) in tampered {
        assert!(lock.contains(old), "{old}");
        project.write("spec.lock", lock.replacen(old, new, 1));
        verify().exits(code).says(&[message]);
    }
}

#[test]
fn below_a_stage_that_depends_on_the_cpu_only_scores_are_compared() {
    let project = Project::with(&format!("{SMALL}\n[models.linear]\nkind = \"ridge\""));
    project.call(&["lock", "spec.toml"]).success();
    let mut lock: toml::Table = project.read("spec.lock").parse().unwrap();
    for stage in ["train/linear", "evaluate/linear/holdout", "report"] {
        lock["stages"][stage]["output"] = "other".into();
    }
    for (shift, code) in [(0.01, 0), (0.6, 1)] {
        let r2 = &mut lock["scores"]["trial=0 holdout linear a0"]["r2"];
        *r2 = (r2.as_float().unwrap() - shift).into();
        project.write("spec.lock", lock.to_string());
        let output = project.call(&["verify", "spec.toml", "--quiet"]).exits(code);
        assert!((output.stdout + &output.stderr).contains("`train/linear`"));
    }
}

#[test]
fn diff_sets_changed_settings_beside_changed_scores() {
    let project = Project::with(SMALL);
    project.run(&["--out", "before"]);
    project.call(&["lock", "spec.toml"]).success();
    project.run(&["--out", "after", "--set", "models.main.training.epochs=30"]);
    std::fs::remove_dir_all(project.path(".spinflip")).unwrap();
    let diff = |a, b| project.call(&["diff", a, b]).success().stdout;
    assert_eq!(diff("spec.lock", "after"), diff("before", "after"));
    insta::assert_snapshot!(diff("before", "after") + "\n" + &diff("before", "spec.lock"));
}

#[test]
#[ignore = "trains the quickstart"]
fn the_quickstart_gives_its_committed_lock() {
    let output = Project::new().call(&["verify", &repository("specs/quickstart.toml")]).success();
    assert!(output.stdout.starts_with("verified: all"), "{}", output.stdout);
}
