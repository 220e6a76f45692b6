//! Ctrl-C and SIGTERM stop any stage within a second, and a training goes on from its checkpoint.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::disturbance::{Damage, Files, RUN};
use crate::harness::{Output, Project, SMALL, assert_same_files};
use crate::power_spectrum::{N_BODY, SUB_GRID, set};
use crate::running::{Running, has_ended, wait_until};

/// A fit that does not look for signals, and has to be cut short.
const LONG_FIT: [&str; 2] =
    ["sampler.samples=3000", "models.main={ kind = \"random-forest\", regressor.trees = 2000 }"];

/// Signals a call that `begin` has brought into the middle of its work.
fn stops_within_a_second(signal: Signal, begin: impl Fn() -> Running) -> Output {
    let mut times = Vec::new();
    // A loaded machine may hold a process up once, but not time after time.
    while times.len() < 4 {
        let (run, signalled) = (begin(), Instant::now());
        run.signal(signal);
        let output = run.finish().exits(1).says(&["error: interrupted"]);
        times.push(signalled.elapsed());
        if times.last() < Some(&Duration::from_secs(1)) {
            return output;
        }
    }
    panic!("it took {times:?} to stop");
}

#[test]
fn every_kind_of_long_stage_stops() {
    // Each has its spec, the stage that comes before the long one, and the long one.
    let stages: [(&str, &[&str], &str, &str); 5] = [
        (SMALL, &["sampler.samples=200000", "axis.channels=4096"], "sample", "signal"),
        (SMALL, &["models.main.training.epochs=1000000"], "scale/main/targets", "train/main"),
        (SMALL, &LONG_FIT, "scale/main/inputs", "train/main"),
        (SUB_GRID, &["signal.cells=128", "sampler.points.zeta=2000"], "", "signal"),
        (N_BODY, &["signal.mesh=256", "signal.box=17.92 Mpc", "signal.cells=64"], "", "signal"),
    ];
    for (index, (spec, settings, before, long)) in stages.into_iter().enumerate() {
        let project = Project::with(spec);
        let output = stops_within_a_second([Signal::INT, Signal::TERM][index % 2], || {
            project.remove(".spinflip");
            let call = [&RUN[..], &["--jobs", "1"], &set(settings)].concat();
            let run = Running::start(project.command(&call));
            if !before.is_empty() {
                run.let_say(&format!("ran {before} "));
            }
            run.let_work(20);
            run
        });
        assert!(!output.ran().contains(&long), "{}", output.stderr);
        assert!(!project.path("results").exists());
        project.call(&["cache", "check"]).success();
    }
}

#[test]
fn writing_stops_and_leaves_the_earlier_files() {
    let (project, simulate) = (Project::with(SMALL), ["simulate", "spec.toml", "--out", "to/rows"]);
    project.call(&simulate).success();
    let before = project.files("to");
    stops_within_a_second(Signal::INT, || {
        let large = set(&["sampler.samples=30000", "axis.channels=1024"]);
        let run = Running::start(project.command(&[&simulate[..], &large].concat()));
        wait_until("it writes", || project.path("to").read_dir().unwrap().count() > 1);
        run
    });
    project.call(&simulate).success();
    assert_same_files(&project.files("to"), &before);
}

#[test]
fn verify_takes_its_temporary_cache_with_it() {
    let project = Project::with(SMALL);
    project.call(&["lock", "spec.toml"]).success();
    std::fs::create_dir(project.path("temporary")).unwrap();
    stops_within_a_second(Signal::TERM, || {
        let mut verify = project.command(&["verify", "spec.toml", "--jobs", "1"]);
        verify.args(set(&LONG_FIT)).env("TMPDIR", project.path("temporary"));
        let run = Running::start(verify);
        run.let_say("ran scale/main/inputs ");
        run.let_work(20);
        run
    });
    assert_eq!(project.path("temporary").read_dir().unwrap().count(), 0);
}

#[test]
fn a_simulator_is_ended_with_all_that_it_started() {
    let project = Project::with(
        r#"
        parameters.slope = [0, 1]
        sampler = { method = "sobol", samples = 32 }
        axis = { unit = "MHz", values = [50, 60] }
        signal = { model = "command", run = ["sh", "sim.sh"], depends = ["sim.sh"], unit = "K" }
        models.main.kind = "ridge"
        "#,
    );
    project.write("sim.sh", "trap '' INT TERM\nsleep 300 &\necho $$ $! > ids\nwait\n");
    for signal in [Signal::INT, Signal::TERM] {
        stops_within_a_second(signal, || {
            project.write("ids", "");
            let run = Running::start(project.command(&["run", "spec.toml", "--allow-commands"]));
            wait_until("the simulator runs", || project.read("ids").ends_with('\n'));
            run
        });
        for id in project.read("ids").split_whitespace() {
            wait_until("the simulator has ended", || has_ended(id.parse().unwrap()));
        }
    }
}

/// A project whose training is nearly all of its work, its undisturbed results, and that work.
fn long_training() -> (Project, Files, u64) {
    let project = Project::with(SMALL);
    project.edit("width = 16", "width = 128, activation = \"elu\" }, { width = 128");
    project.edit("epochs = 8, learning_rate = 0.01", "epochs = 1000, schedule = \"cosine\"");
    let run = Running::start(project.command(&[&RUN[..], &["--jobs", "1"]].concat()));
    run.let_work(u64::MAX);
    let work = run.work();
    run.finish().success();
    let expected = project.files("results");
    project.remove("results");
    (project, expected, work)
}

fn run_for(project: &Project, work: u64) -> Output {
    let run = Running::start(project.command(&[&RUN[..], &["--jobs", "1"]].concat()));
    run.let_work(work);
    run.signal(Signal::TERM);
    run.finish()
}

#[test]
fn a_training_that_never_gets_the_time_it_needs_ends_with_the_same_bytes() {
    let (project, expected, work) = long_training();
    project.remove(".spinflip");
    let interruptions = (0..40).take_while(|_| {
        // An unfinished run's checkpoint is in use.
        project.call(&["cache", "clean"]).success();
        run_for(&project, work / 4).code != Some(0)
    });
    assert!((1..40).contains(&interruptions.count()));
    assert_same_files(&project.files("results"), &expected);
    assert_eq!(project.cached("checkpoints"), [""; 0]);
}

#[test]
fn a_damaged_checkpoint_is_named_and_the_training_starts_again() {
    let (project, expected, work) = long_training();
    project.remove(".spinflip");
    wait_until("there is a checkpoint", || {
        run_for(&project, work / 4).exits(1);
        !project.cached("checkpoints").is_empty()
    });
    let (cache, checkpoint) = (project.files(".spinflip"), project.cached("checkpoints").remove(0));
    for damage in Damage::ALL {
        project.remove("results");
        project.restore(".spinflip", &cache);
        damage.apply(&project, &checkpoint);
        let named = project.recovers(&expected).stderr.contains(&checkpoint);
        assert_eq!(named, damage != Damage::Delete, "{damage:?}");
    }
}
