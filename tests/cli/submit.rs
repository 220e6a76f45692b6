//! What `submit` hands to Slurm and what its scripts do, with stand-ins for Slurm's commands.

use std::process::Command;

use crate::disturbance::{Damage, sweep, undisturbed};
use crate::harness::{Output, Project, assert_same_files};

/// Keeps each script and its options, and answers as a federation does. The job in the file `refuse` is refused.
const SBATCH: &str = r#"
read -r id < "$HERE/last"; id=$((id + 1)); echo $id > "$HERE/last"
[ "$id" != "$(cat "$HERE/refuse")" ] || { echo "Invalid qos specification" >&2; exit 1; }
cat > "$HERE/$id.sh"; printf '%s\n' "$@" > "$HERE/$id.options"; echo "$id;east"
"#;

const SUBMIT: [&str; 2] = ["submit", "spec.toml"];

/// A project of two cells, whose `bin` holds the stand-ins.
fn project() -> Project {
    let project = Project::with(&sweep("0.01, 0.02"));
    for (name, script) in [
        ("sbatch", SBATCH),
        ("squeue", "cat \"$HERE/queue\""),
        ("scancel", "echo \"$2\" >> \"$HERE/cancelled\""),
        ("scontrol", "echo 'MaxArraySize = 1001'"),
    ] {
        project.write(&format!("bin/{name}.txt"), format!("#!/bin/sh\nHERE=${{0%/*}}\n{script}\n"));
    }
    [("last", "0\n"), ("refuse", ""), ("queue", "")]
        .iter()
        .for_each(|(name, text)| project.write(&format!("bin/{name}"), text));
    // A program that this process wrote could still be open in a child that another test has forked.
    let install = "for f in bin/*.txt; do cp $f ${f%.txt} && chmod +x ${f%.txt} || exit; done";
    Output::of(&mut project.command_of("sh".as_ref(), &["-c", install])).success();
    project
}

fn with_stand_ins(project: &Project, command: &mut Command) -> Output {
    let path = format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap());
    Output::of(command.env("PATH", path))
}

fn call(project: &Project, arguments: &[&str]) -> Output {
    with_stand_ins(project, &mut project.command(arguments))
}

/// Runs a job's script as a node would, from another folder.
fn job(project: &Project, id: u32, task: u32) -> Output {
    let mut shell = project.command_of("sh".as_ref(), &[&format!("{id}.sh")]);
    Output::of(shell.current_dir(project.path("bin")).env("SLURM_ARRAY_TASK_ID", task.to_string()))
}

fn run_jobs(project: &Project) {
    for (id, task) in [(1, 0), (1, 1), (2, 0)] {
        job(project, id, task).success();
    }
}

#[test]
fn a_dry_run_prints_the_scripts_and_needs_no_slurm() {
    let project = project();
    project.write("site.toml", "partition = \"short\"\naccount = \"eor\"\ntime = \"90 min\"");
    let flags = ["--dry-run", "--profile", "site.toml", "--partition", "long", "--memory", "2 GiB"];
    let mut command = project.command(&[&SUBMIT[..], &flags].concat());
    let scripts = Output::of(command.env("PATH", project.path("nowhere"))).success().stdout;
    assert!(!project.path(".spinflip").exists());
    let filters = [
        (r"cd .* \|\|", "cd [folder] ||"),
        (r"exec .* task --cache .*/\.spinflip'?", "exec [spinflip] task --cache [cache]"),
        ("[0-9a-f]{16,64}", "[hash]"),
    ];
    insta::with_settings!({ filters => filters }, { insta::assert_snapshot!(scripts) });
}

#[test]
fn tasks_run_the_spec_as_it_was_submitted() {
    let project = project();
    call(&project, &SUBMIT).success();
    assert!(project.read("bin/2.options").contains("--dependency=afterany:1\n"));
    project.write("spec.toml", "not a spec");
    let first = job(&project, 1, 0).success();
    assert_eq!(first.ran().iter().filter(|label| label.starts_with("train")).count(), 1);
    job(&project, 1, 1).success();
    assert_eq!(job(&project, 2, 0).success().ran(), ["report"]);
    assert_same_files(&project.files("results"), &undisturbed(&sweep("0.01, 0.02")));
}

#[test]
fn a_task_refuses_another_binary_or_a_changed_file() {
    let project = project();
    project.write("beam.csv", "MHz,factor\n10,1\n300,1\n");
    let beam = ["--set", "corruptions.beam={ model = \"table\", path = \"beam.csv\" }"];
    let shell = |script: &str| {
        let arguments = ["-c", script, env!("CARGO_BIN_EXE_spinflip")];
        Output::of(&mut project.command_of("sh".as_ref(), &arguments)).success()
    };
    shell("cp \"$0\" copy");
    let mut submit = project.command_of(&project.path("copy"), &[&SUBMIT[..], &beam].concat());
    with_stand_ins(&project, &mut submit).success();
    project.write("beam.csv", "MHz,factor\n10,1\n300,1.01\n");
    job(&project, 1, 0).exits(1).says(&["beam.csv has changed since the spec was submitted"]);
    shell("echo >> copy");
    job(&project, 1, 0).exits(1).says(&["the spec was submitted by spinflip"]);
    assert_eq!(project.cached("records"), [""; 0]);
}

#[test]
fn a_damaged_submission_is_named_and_can_be_made_again() {
    for damage in Damage::ALL {
        let project = project();
        call(&project, &SUBMIT).success();
        damage.apply(&project, &project.cached("submissions")[0]);
        job(&project, 1, 0).exits(1).says(&["submission is damaged, gone or replaced"]);
        call(&project, &SUBMIT).success();
        run_jobs(&project);
        assert_same_files(&project.files("results"), &undisturbed(&sweep("0.01, 0.02")));
    }
}

#[test]
fn names_and_values_stay_text_in_a_script() {
    let (project, odd) = (project(), "it's $(touch x) `touch x` \"; touch x\n#SBATCH %j");
    let (spec, cache) = (format!("{odd}.toml"), format!("{odd} cache"));
    project.write(&format!("{odd}/{spec}"), project.read("spec.toml"));
    project.write(&format!("{odd}/{odd}.csv"), "MHz,factor\n10,1\n300,1\n");
    project.write(&format!("{odd}/flat.csv"), "MHz,factor\n10,1.1\n300,1\n");
    let paths = format!("sweep.corruptions.beam.path=[{:?}, \"flat.csv\"]", format!("{odd}.csv"));
    let settings =
        ["models.main.training.learning_rate=0.01", "corruptions.beam.model=table", &paths];
    let mut submit = project.command(&["submit", &spec, "--cache", &cache, "--out", "../out"]);
    submit.args(crate::power_spectrum::set(&settings)).current_dir(project.path(odd));
    with_stand_ins(&project, &mut submit).success();
    run_jobs(&project);
    assert!(project.path("out/metrics.csv").exists());
    assert!(project.files("").keys().all(|name| name != "x" && !name.ends_with("/x")));

    for flag in ["--partition", "--account", "--time"] {
        call(&project, &[&SUBMIT[..], &[flag, "a\ntouch x"]].concat()).exits(2);
    }
}

#[test]
fn a_refused_job_takes_the_earlier_ones_out_of_the_queue() {
    let project = project();
    project.write("bin/refuse", "2");
    call(&project, &SUBMIT).exits(1).says(&["Invalid qos", "nothing is left in the queue"]);
    assert_eq!(project.read("bin/cancelled"), "1\n");
}

#[test]
fn a_spec_is_in_the_queue_once_at_most() {
    let project = project();
    call(&project, &["status", "spec.toml"]).exits(2).says(&["has not been submitted"]);
    call(&project, &SUBMIT).success();
    project.write("bin/queue", "1 RUNNING None\n1 PENDING Resources\n2 PENDING Dependency\n");
    assert!(call(&project, &SUBMIT).success().stdout.contains("already in the queue"));
    call(&project, &[&SUBMIT[..], &["--set", "seed=4"]].concat())
        .exits(1)
        .says(&["another version"]);
    let status = call(&project, &["status", "spec.toml"]).success().stdout;
    assert!(status.starts_with("running: 0 of") && status.contains("1 pending (Resources)"));
    call(&project, &["cancel", "spec.toml"]).success();
    assert_eq!([project.read("bin/cancelled"), project.read("bin/last")], ["2\n1\n", "2\n"]);

    // Slurm lists a cancelled job for some seconds more.
    project.write("bin/queue", "1 COMPLETING None\n");
    call(&project, &SUBMIT).success();
    assert_eq!(project.read("bin/last"), "4\n");
}

#[test]
fn cleaning_keeps_what_tasks_have_made_for_the_final_job() {
    let project = project();
    call(&project, &SUBMIT).success();
    for (id, task) in [(1, 0), (1, 1), (2, 0)] {
        job(&project, id, task).success();
        project.call(&["cache", "clean"]).success();
    }
    assert_eq!(project.run(&[]), [""; 0]);
}
