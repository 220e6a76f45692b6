//! Watches and signals a call that is under way. It is paced by its own CPU time, which a loaded machine does not change.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use crate::harness::Output;

/// Waits for something that must happen.
#[track_caller]
pub fn wait_until(what: &str, mut has_happened: impl FnMut() -> bool) {
    let began = Instant::now();
    while !has_happened() {
        assert!(began.elapsed() < Duration::from_secs(180), "waited in vain until {what}");
        std::thread::sleep((began.elapsed() / 50).max(Duration::from_millis(2)));
    }
}

/// What the kernel says of a process, from its state on.
fn status(process: u32) -> Option<Vec<String>> {
    let line = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    Some(line.rsplit_once(") ")?.1.split(' ').map(str::to_owned).collect())
}

pub fn has_ended(process: u32) -> bool {
    status(process).is_none_or(|fields| fields[0] == "Z")
}

/// A process that is killed if its test fails.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdin(Stdio::null());
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn has_ended(&self) -> bool {
        has_ended(self.child.id())
    }

    /// Its CPU time so far, in hundredths of a second.
    pub fn work(&self) -> u64 {
        let fields = status(self.child.id()).unwrap();
        fields[11..13].iter().map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    }

    /// Waits until it has done this much more [`Self::work`], or has ended.
    pub fn let_work(&self, more: u64) {
        let goal = self.work().saturating_add(more);
        wait_until("it has worked", || self.work() >= goal || self.has_ended());
    }

    /// Waits until its stderr holds this text, or it has ended.
    pub fn let_say(&self, text: &str) {
        let has_said = || fs::read_to_string(&self.stderr).is_ok_and(|said| said.contains(text));
        wait_until(text, || has_said() || self.has_ended());
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn finish(mut self) -> Output {
        wait_until("it has ended", || self.has_ended());
        let [stdout, stderr] = [&self.stdout, &self.stderr].map(|file| fs::read(file).unwrap());
        std::process::Output { status: self.child.wait().unwrap(), stdout, stderr }.into()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
