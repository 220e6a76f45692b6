//! Sweeps on a real Slurm cluster of one node, which listens on loopback and has no accounting.

use std::time::Duration;

use serde_json::Value;

use crate::disturbance::{sweep, undisturbed};
use crate::harness::{Output, Project, assert_same_files, repository};
use crate::power_spectrum::SUB_GRID;
use crate::running::wait_until;

/// A cluster, and a project that uses it.
struct Cluster {
    project: Project,
    /// Under /tmp, since the paths of its sockets must be short.
    state: tempfile::TempDir,
}

impl Cluster {
    fn start(spec: &str, settings: &str) -> Self {
        let cluster =
            Self { project: Project::with(spec), state: tempfile::tempdir_in("/tmp").unwrap() };
        let settings = format!("MinJobAge=2\n{settings}");
        Output::of(cluster.control("start").env("LOCAL_SLURM_EXTRA", settings)).success();
        cluster
    }

    fn control(&self, action: &str) -> std::process::Command {
        let arguments =
            [&repository("tests/local-slurm"), action, self.state.path().to_str().unwrap()];
        self.project.command_of("bash".as_ref(), &arguments)
    }

    fn call(&self, program: &str, arguments: &[&str]) -> Output {
        let mut command = self.project.command_of(program.as_ref(), arguments);
        Output::of(command.env("SLURM_CONF", self.state.path().join("slurm.conf")))
    }

    fn spinflip(&self, command: &str, more: &[&str]) -> Value {
        let arguments = [&[command, "spec.toml", "--json"], more].concat();
        self.call(env!("CARGO_BIN_EXE_spinflip"), &arguments).success().json()
    }

    /// The id and number of tasks of each job; the final job has none.
    fn submit(&self, more: &[&str]) -> (Vec<String>, Vec<u64>) {
        let answer = self.spinflip("submit", more);
        let job = |job: &Value| (job["id"].to_string(), job["tasks"].as_u64().unwrap_or(0));
        answer["jobs"].as_array().unwrap().iter().map(job).unzip()
    }

    fn status(&self) -> Value {
        self.spinflip("status", &[])["submissions"][0].take()
    }

    /// Waits until the queue is empty, and gives the status then.
    #[track_caller]
    fn ends(&self, state: &str) -> Value {
        wait_until("the queue is empty", || {
            std::thread::sleep(Duration::from_millis(200));
            self.call("squeue", &["--noheader"]).success().stdout.is_empty()
        });
        let status = self.status();
        assert_eq!(status["state"], state, "{}", self.logs());
        status
    }

    fn logs(&self) -> String {
        let logs = self.project.files(".spinflip/logs").into_values();
        logs.map(|log| String::from_utf8(log).unwrap()).collect()
    }

    #[track_caller]
    fn gives_the_bytes_of_a_local_run(&self) {
        self.ends("done");
        assert_same_files(
            &self.project.files("results"),
            &undisturbed(&self.project.read("spec.toml")),
        );
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.control("stop").output();
    }
}

#[test]
#[ignore = "needs Slurm"]
fn a_sweep_over_one_simulation() {
    let spec = format!("{SUB_GRID}[sweep]\n\"models.main.regressor.penalty\" = [1, 2, 3]");
    let cluster = Cluster::start(&spec, "");
    let (ids, tasks) = cluster.submit(&["--partition", "main", "--time", "10 min"]);
    assert!(tasks.len() > 2 && tasks.iter().sum::<u64>() > 3, "{tasks:?}");
    cluster.gives_the_bytes_of_a_local_run();
    let logs = cluster.logs();
    assert_eq!(
        ["ran signal ", "ran train/main"].map(|ran| logs.matches(ran).count()),
        [1, 3],
        "{logs}"
    );

    // Neither the job, the node nor the resources are in a key, and Slurm's memory of the jobs is not needed.
    assert_eq!(cluster.project.run(&[]), [""; 0]);
    cluster.call("sacct", &[]).exits(1);
    wait_until("the jobs are forgotten", || {
        std::thread::sleep(Duration::from_millis(500));
        cluster.call("squeue", &["--jobs", &ids[0]]).code != Some(0)
    });
    assert_eq!(cluster.status()["state"], "done");
    assert_eq!(cluster.submit(&["--time", "5", "--cpus", "2"]).1, [0; 0]);
    assert_eq!(cluster.spinflip("cancel", &[])["cancelled"], 0);
}

#[test]
#[ignore = "needs Slurm"]
fn after_one_task_is_cancelled_only_that_one_is_submitted_again() {
    let cluster = Cluster::start(&sweep("0.01, 0.02, 0.03"), "");
    let (ids, tasks) = cluster.submit(&["--sbatch=--hold"]);
    assert_eq!((tasks, &cluster.status()["state"]), (vec![3, 0], &"pending".into()));
    cluster.call("scancel", &[&format!("{}_1", ids[0])]).success();
    cluster.call("scontrol", &["release", &format!("{0}_0,{0}_2,{1}", ids[0], ids[1])]).success();
    let missing = cluster.ends("incomplete")["missing"].to_string();
    assert!(missing.contains("train/main") && missing.contains("0.02"), "{missing}");

    assert_eq!(cluster.submit(&[]).1, [1, 0]);
    cluster.gives_the_bytes_of_a_local_run();
    assert_eq!(cluster.logs().matches("ran train/main").count(), 3);
}

#[test]
#[ignore = "needs Slurm"]
fn more_tasks_than_an_array_may_hold() {
    let cluster = Cluster::start(&sweep("0.01, 0.02, 0.03, 0.04, 0.05"), "MaxArraySize=2");
    assert_eq!(cluster.submit(&[]).1, [2, 2, 1, 0]);
    cluster.gives_the_bytes_of_a_local_run();
    assert_eq!(cluster.logs().matches("ran train/main").count(), 5);
}

#[test]
#[ignore = "needs Slurm"]
fn a_cancelled_training_leaves_a_checkpoint_and_no_job() {
    let cluster = Cluster::start(&sweep("0.01"), "");
    let endless = ["--set", "models.main.training.epochs=1000000"];
    cluster.submit(&endless);
    wait_until("it trains", || !cluster.project.cached("checkpoints").is_empty());
    assert_eq!(cluster.status()["state"], "running");
    assert_eq!(cluster.spinflip("cancel", &[])["cancelled"], 2);
    cluster.ends("incomplete");
    assert!(cluster.logs().contains("error: interrupted"), "{}", cluster.logs());
    assert!(!cluster.project.path("results").exists());
    cluster.project.call(&["cache", "clean"]).success();
    assert_eq!(cluster.project.cached("checkpoints").len(), 1);
}
