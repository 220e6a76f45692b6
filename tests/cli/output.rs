//! Snapshots of what the commands print and write.

use crate::harness::{Project, SMALL, assert_same_files};

#[test]
fn help() {
    let project = Project::new();
    let top = project.call(&["--help"]).success().stdout;
    let commands = top
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .map_while(|line| line.split_whitespace().next())
        .filter(|name| *name != "help");
    let own_options = |name: &str| {
        format!(
            "\n$ spinflip {name} -h\n{}",
            project.call(&[name, "-h"]).success().stdout.split("\nCommon options:").next().unwrap()
        )
    };
    insta::assert_snapshot!(top.clone() + &commands.map(own_options).collect::<String>());
}

#[test]
fn results() {
    let project = Project::with(SMALL);
    let printed = project.call(&["run", "spec.toml", "--jobs", "1"]).success();
    let names: String = project.files("results/spec").into_keys().map(|name| name + "\n").collect();
    let mut progress: Vec<_> = printed.stderr.lines().collect();
    progress.sort_unstable();
    let text = [
        printed.stdout,
        progress.join("\n") + "\n",
        names,
        project.read("results/spec/metrics.csv"),
        project.read("results/spec/spec.toml"),
    ]
    .join("\n");
    insta::with_settings!({ filters => [(r" in [0-9.]+ s", " in [time]")] }, { insta::assert_snapshot!(text) });
}

#[test]
fn a_plan_names_the_field_with_its_old_and_new_value() {
    let project = Project::with(SMALL);
    let plan =
        |more: &[&str]| project.call(&[&["plan", "spec.toml"], more].concat()).success().stdout;
    let cold = plan(&[]);
    assert!(!project.path(".spinflip").exists());
    project.run(&[]);
    let edits = [
        plan(&[]),
        plan(&[
            "--set",
            "corruptions.noise.duration=10 h",
            "--set",
            "models.main.training.epochs=9",
        ]),
        plan(&["--set", "parameters.a0=[3, 3.5]"]),
    ];
    insta::assert_snapshot!(cold + "\n" + &edits.join("\n"));
}

#[test]
fn graphs() {
    let project = Project::with(SMALL);
    let graph = |format: &str| {
        project
            .call(&[
                "graph",
                "spec.toml",
                "--format",
                format,
                "--set",
                "sweep.parameters.a0=[3, [2.9, 3.6]]",
            ])
            .success()
            .stdout
    };
    insta::assert_snapshot!(graph("dot") + "\n" + &graph("mermaid"));
}

/// A golden key or output that changes while its stage's version does not would let an old cache lie.
#[test]
fn keys_and_outputs_are_those_of_every_other_machine() {
    let project = Project::with(&format!(
        "{SMALL}\n[tests.fresh]\nsampler = {{ method = \"sobol\", samples = 40 }}"
    ));
    let stages = project.call(&["run", "spec.toml", "--json"]).success().json();
    let keys: String = stages["stages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|stage| format!("{} {} {}\n", stage["key"], stage["kind"], stage["label"]))
        .collect();
    project.call(&["lock", "spec.toml"]).success();
    insta::assert_snapshot!(keys + "\n" + &project.read("spec.lock"));
}

#[test]
fn the_resolved_spec_is_the_same_experiment() {
    let sweeps = [
        "",
        "[sweep]\n\"sampler.samples\" = [100, 200]",
        "[sweep]\n\"corruptions.noise\" = [{ duration = \"10 h\" }, { model = \"white\", sigma = \"5 mK\" }]",
    ];
    for sweep in sweeps {
        let project = Project::with(&format!(
            "{SMALL}\n[models.linear]\nkind = \"ridge\"\n[tests.quiet]\nwithout = [\"noise\"]\n{sweep}"
        ));
        project.run(&[]);
        let again =
            project.call(&["run", "results/spec/spec.toml", "--json", "--out", "again"]).success();
        assert_eq!(again.labels("ran"), [""; 0], "{sweep}");
        assert_same_files(&project.files("results/spec"), &project.files("again"));
    }
}

#[test]
fn every_shipped_spec_is_a_template_that_stands_alone() {
    let project = Project::new();
    project.write(
        "figure1_plotdata.csv",
        "Frequency [MHz],Tsky [K]\n".to_owned()
            + &(51..99).map(|channel| format!("{channel},1\n")).collect::<String>(),
    );
    let listed = project.call(&["new"]).success().stdout;
    let shipped = std::fs::read_dir(crate::harness::repository("specs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let shipped: Vec<_> = shipped
        .filter(|path| path.extension().is_some_and(|extension| extension == "toml"))
        .collect();
    assert_eq!(listed.lines().count(), shipped.len());
    for original in shipped {
        let name = original.file_stem().unwrap().to_str().unwrap();
        project.call(&["new", name]).success();
        let file = format!("{name}.toml");
        let text = project.read(&file);
        assert!(
            text.starts_with("#:schema ./spinflip.schema.json\n# ") && !text.contains("\nextends"),
            "{text}"
        );
        project.call(&["check", &file]).success();
        let resolved = |path: &std::path::Path| {
            spinflip::spec::Experiment::load(path, &[]).unwrap().resolved()
        };
        assert_eq!(resolved(&project.path(&file)), resolved(&original), "{name}");
    }
    assert_eq!(project.read("spinflip.schema.json"), project.call(&["schema"]).stdout);
}

#[test]
fn bash_completes_commands_and_flags() {
    let project = Project::new();
    project.write("complete.sh", project.call(&["completions", "bash"]).success().stdout);
    let complete = |words: &str, partial: &str| {
        let script = format!(
            "source complete.sh; COMP_WORDS=({words} {partial}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _spinflip spinflip {partial}; echo ${{COMPREPLY[@]}}"
        );
        crate::harness::Output::of(&mut project.command_of("bash".as_ref(), &["-c", &script]))
            .success()
            .stdout
    };
    assert_eq!(
        (complete("spinflip", "sim"), complete("spinflip run", "--allow")),
        ("simulate\n".to_owned(), "--allow-commands\n".to_owned())
    );
}
