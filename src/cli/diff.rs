//! `spinflip diff`.

use std::path::PathBuf;

use serde_json::json;

use super::options::Global;
use super::{Failure, Outcome, emit, emit_json};
use crate::study::lock::{Lock, ScoreChange};

#[derive(clap::Args)]
pub struct Arguments {
    /// A results folder or lock file
    a: PathBuf,
    /// Another
    b: PathBuf,
}

/// Four significant digits.
fn rounded(value: f64) -> String {
    if value == 0.0 || (0.1..1e4).contains(&value.abs()) {
        format!("{value:.4}")
    } else {
        format!("{value:.3e}")
    }
}

pub fn execute(arguments: &Arguments, global: &Global) -> Outcome {
    let (a, b) = (
        Lock::read(&arguments.a).map_err(Failure::Input)?,
        Lock::read(&arguments.b).map_err(Failure::Input)?,
    );
    let (settings, scores) = (a.changed_settings(&b), a.changed_scores(&b));
    if global.json {
        return emit_json(&json!({ "settings": settings, "scores": scores }));
    }
    let width = scores
        .iter()
        .map(|change| change.row.chars().count() + change.metric.len())
        .max()
        .unwrap_or(0)
        + 1;
    let line = |ScoreChange { row, metric, old, new }: &ScoreChange| {
        let ([from, to], name) = (
            [old, new].map(|value| value.map_or("(none)".to_owned(), rounded)),
            format!("{row} {metric}"),
        );
        let change = old
            .zip(*new)
            .map(|(old, new)| {
                format!("  ({}{})", if new > old { "+" } else { "" }, rounded(new - old))
            })
            .unwrap_or_default();
        format!("{name:width$}  {from:>10} -> {to:>10}{change}")
    };
    let section = |title: &str, lines: Vec<String>| {
        if lines.is_empty() {
            format!("{title}: the same\n")
        } else {
            format!("{title}:\n  {}\n", lines.join("\n  "))
        }
    };
    emit(section("settings", settings) + &section("scores", scores.iter().map(line).collect()))
}
