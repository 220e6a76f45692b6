//! Shows a run on stderr: bars on a terminal, and plain lines elsewhere.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::tell;
use crate::engine::{Graph, Observer, Outcome, StageId, Status};

/// How often a long stage gets a line where there are no bars.
const LINE_INTERVAL: Duration = Duration::from_secs(10);

struct Running {
    began: Instant,
    /// The first step seen and when, since a resumed stage does not start from zero.
    first_step: Option<(usize, Instant)>,
    last_line: Instant,
    detail: String,
    bar: Option<ProgressBar>,
}

pub struct Progress<'a> {
    graph: &'a Graph,
    quiet: bool,
    /// All bars, and the one that counts stages.
    bars: Option<(MultiProgress, ProgressBar)>,
    running: Mutex<HashMap<StageId, Running>>,
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid").progress_chars("=> ")
}

fn readable_time(time: Duration) -> String {
    match time.as_secs() {
        0..10 => format!("{:.2} s", time.as_secs_f64()),
        seconds @ 10..120 => format!("{seconds} s"),
        seconds @ 120..7200 => format!("{} min", seconds / 60),
        seconds => format!("{:.1} h", seconds as f64 / 3600.0),
    }
}

impl<'a> Progress<'a> {
    pub fn new(graph: &'a Graph, stages: usize, quiet: bool) -> Self {
        let bars = (!quiet
            && std::io::stderr().is_terminal()
            && std::env::var_os("TERM").is_some_and(|name| name != "dumb"))
        .then(|| {
            let all = MultiProgress::new();
            let total = all.add(
                ProgressBar::new(stages as u64)
                    .with_style(style("[{bar:20}] {pos}/{len} stages, {elapsed}")),
            );
            (all, total)
        });
        Self { graph, quiet, bars, running: Mutex::default() }
    }

    fn line(&self, line: impl std::fmt::Display) {
        match &self.bars {
            Some((all, _)) => all.suspend(|| tell(line)),
            None => tell(line),
        }
    }

    /// Takes the bars off the screen.
    pub fn close(&self) {
        self.bars.iter().for_each(|(_, total)| total.finish_and_clear());
    }
}

impl Observer for Progress<'_> {
    fn started(&self, id: StageId) {
        let bar = self.bars.as_ref().map(|(all, total)| {
            let bar = all.insert_before(
                total,
                ProgressBar::new(1)
                    .with_style(style("[{bar:20}] {wide_msg}"))
                    .with_message(self.graph[id].label.clone()),
            );
            bar.with_finish(indicatif::ProgressFinish::AndClear)
        });
        let began = Instant::now();
        self.running.lock().expect("no holder panics").insert(
            id,
            Running { began, first_step: None, last_line: began, detail: String::new(), bar },
        );
    }

    fn progress(&self, id: StageId, done: usize, total: usize, detail: &str) {
        let mut running = self.running.lock().expect("no holder panics");
        let Some(stage) = running.get_mut(&id).filter(|_| !self.quiet) else { return };
        detail.clone_into(&mut stage.detail);
        let (first, since) = *stage.first_step.get_or_insert((done, Instant::now()));
        let state = || {
            let left = (done > first).then(|| {
                since.elapsed().mul_f64(total.saturating_sub(done) as f64 / (done - first) as f64)
            });
            let position = if detail.is_empty() {
                format!("{}%", 100 * done / total.max(1))
            } else {
                detail.to_owned()
            };
            position
                + &left.map(|left| format!(", {} left", readable_time(left))).unwrap_or_default()
        };
        if let Some(bar) = &stage.bar {
            bar.update(|bar| {
                bar.set_len(total as u64);
                bar.set_pos(done as u64);
            });
            bar.set_message(format!("{}  {}", state(), self.graph[id].label));
        } else if stage.last_line.elapsed() > LINE_INTERVAL {
            stage.last_line = Instant::now();
            tell(format_args!("running {}: {}", self.graph[id].label, state()));
        }
    }

    fn finished(&self, id: StageId, outcome: &Outcome) {
        let (stage, label) =
            (self.running.lock().expect("no holder panics").remove(&id), &self.graph[id].label);
        if let Some((all, total)) = &self.bars {
            stage.iter().filter_map(|stage| stage.bar.as_ref()).for_each(|bar| all.remove(bar));
            total.inc(1);
        }
        match (outcome.status, stage) {
            (Status::Failed, _) => {
                self.line(format_args!("error: stage `{label}` failed: {}", outcome.reason))
            }
            // Beside bars, only stages that were worth waiting for leave a line.
            (Status::Ran, Some(stage))
                if !self.quiet && (self.bars.is_none() || stage.began.elapsed().as_secs() > 0) =>
            {
                let detail = if stage.detail.is_empty() {
                    String::new()
                } else {
                    format!(": {}", stage.detail)
                };
                self.line(format_args!(
                    "ran {label} in {}{detail}",
                    readable_time(stage.began.elapsed())
                ));
            }
            _ => {}
        }
    }

    fn notice(&self, text: &str) {
        self.line(format_args!("warning: {text}"));
    }
}
