//! The scores as aligned plain text, for a terminal.

use super::data::Study;
use super::headline::Headline;
use super::scores::{PARAMETER_METRICS, Row, SPECTRUM_METRICS, Scores};
use super::text;

/// Beyond this many rows of scores, only each model's mean is listed.
const MAX_ROWS: usize = 40;
const MAX_RANKED: usize = 12;
const MAX_TESTS: usize = 5;

/// Every score of a single cell, or the ranking of a sweep, and then the answer. Notes and failures are left out.
pub fn summary(study: &Study) -> String {
    let scores = Scores::new(study);
    let headline = Headline::of(&scores);
    let mut blocks = match &headline {
        Some(headline) if study.cells.len() > 1 => vec![ranking(&scores, headline)],
        _ => one_cell(&scores),
    };
    blocks.extend(headline.map(|headline| headline.answer(study).join("\n") + "\n"));
    text::terminal(&blocks.join("\n"))
}

fn one_cell(scores: &Scores) -> Vec<String> {
    let cell = scores.study.runs.first().map_or(0, |run| run.cell);
    let shown =
        |row: &&Row| scores.rows.len() <= MAX_ROWS || ["mean", "signal"].contains(&row.target);
    let table = |metrics: &[_]| {
        let rows: Vec<_> = scores
            .rows
            .iter()
            .filter(shown)
            .filter(|row| metrics.iter().any(|&m| row.has(m)))
            .collect();
        let metrics: Vec<_> =
            metrics.iter().copied().filter(|&m| rows.iter().any(|row| row.has(m))).collect();
        let header = ["test", "model", "target"]
            .into_iter()
            .chain(metrics.iter().map(|metric| metric.title));
        let mut lines = vec![header.map(String::from).collect()];
        for row in &rows {
            let names = [row.test, row.model, row.target].map(text::plain).into_iter();
            lines
                .push(names.chain(metrics.iter().map(|&metric| row.entry(cell, metric))).collect());
        }
        (!rows.is_empty()).then(|| aligned(&lines, 3))
    };
    [table(&PARAMETER_METRICS), table(&SPECTRUM_METRICS)].into_iter().flatten().collect()
}

fn ranking(scores: &Scores, headline: &Headline) -> String {
    let study = scores.study;
    let shown = &headline.ranking[..headline.ranking.len().min(MAX_RANKED)];
    let row = |test, model| {
        scores.row(test, model, headline.target).filter(|row| row.has(headline.metric))
    };
    let tests = Vec::from_iter(
        scores.tests.iter().filter(|test| row(test, &shown[0].model).is_some()).take(MAX_TESTS),
    );
    let keys = study.key_order();
    let names = keys
        .iter()
        .map(|&key| study.keys[key].as_str())
        .chain(["model"])
        .chain(tests.iter().map(|test| **test));
    let mut lines = vec![names.map(text::plain).collect()];
    for contender in shown {
        let entry = |test| {
            row(test, &contender.model)
                .map_or("–".into(), |r| r.entry(contender.cell, headline.metric))
        };
        let values = keys.iter().map(|&key| study.value_text(contender.cell, key));
        lines.push(
            values
                .chain([text::plain(&contender.model)])
                .chain(tests.iter().map(|test| entry(test)))
                .collect(),
        );
    }
    let rest = match headline.ranking.len() - shown.len() {
        0 => String::new(),
        count => format!("… and {count} more in metrics.csv\n"),
    };
    format!(
        "{} on each test, best first:\n{}{rest}",
        headline.title(),
        aligned(&lines, keys.len() + 1)
    )
}

/// Lines of equally many fields, of which the first `names` are set to the left and the others to the right.
fn aligned(lines: &[Vec<String>], names: usize) -> String {
    let lines: Vec<Vec<_>> =
        lines.iter().map(|line| line.iter().map(|field| text::terminal(field)).collect()).collect();
    let pad = |(column, field): (usize, &String)| {
        let width = lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
        if column < names { format!("{field:width$}") } else { format!("{field:>width$}") }
    };
    lines
        .iter()
        .map(|line| line.iter().enumerate().map(pad).collect::<Vec<_>>().join("  ") + "\n")
        .collect()
}
