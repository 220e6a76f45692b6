//! Lays the scores out as tables: targets down, swept keys across.

use std::collections::BTreeSet;

use super::headline::Headline;
use super::page::{Page, Section};
use super::scores::*;
use super::table::{Level, Line, Table};
use super::text;

const MAX_CELLS: usize = 27;
const MAX_COLUMNS: usize = 10;
const MAX_ROWS: usize = 100;

/// In a sweep, the metrics that share a table.
const SWEEP_TABLES: [&[Metric]; 6] = [
    &[R2],
    &[SCALED_RMSE],
    &[COVERAGE_68, COVERAGE_95],
    &[WIDTH_68],
    &[RELATIVE, RELATIVE_BASELINE],
    &[PEAK, PEAK_BASELINE],
];

const MEANINGS: [(Metric, &str); 6] = [
    (SCALED_RMSE, "Scaled RMSE is divided by the parameter's range."),
    (RMSE, "RMSE is in the parameter's unit."),
    (COVERAGE_68, "Coverage is the share of tests whose interval holds the truth."),
    (WIDTH_68, "The width is that of the central 68% interval."),
    (RELATIVE_BASELINE, "The baseline always predicts the mean spectrum."),
    (PEAK_BASELINE, "The baseline always predicts the mean spectrum."),
];

pub fn add(page: &mut Page, scores: &Scores, headline: Option<&Headline>) {
    let study = scores.study;
    let scored: BTreeSet<usize> =
        scores.rows.iter().flat_map(|row| row.cells.keys().copied()).collect();
    let mut seen = BTreeSet::new();
    let best_first =
        headline.map(Headline::cells).unwrap_or_default().into_iter().chain(scored.iter().copied());
    let cells = study.in_table_order(best_first.filter(|&cell| seen.insert(cell)).take(MAX_CELLS));
    if cells.len() < scored.len() {
        let which = if headline.is_some() { "best" } else { "first" };
        let subset = format!(
            "The tables show the {which} {MAX_CELLS} of {} cells; metrics.csv has all.",
            scored.len()
        );
        page.paragraph(Section::Scores, &subset);
    }
    let groups: &[&[Metric]] =
        if cells.len() > 1 { &SWEEP_TABLES } else { &[&PARAMETER_METRICS, &SPECTRUM_METRICS] };
    for (index, test) in scores.tests.iter().enumerate() {
        page.fold(
            Section::Scores,
            (index > 0 && cells.len() > 1).then(|| format!("Test {}", text::plain(test))),
        );
        for group in groups {
            let mut rows = scores.of_test(test);
            rows.retain(|row| group.iter().any(|&metric| row.has(metric)));
            let metrics = Vec::from_iter(
                group.iter().copied().filter(|&m| rows.iter().any(|row| row.has(m))),
            );
            let Some(first) = metrics.first() else { continue };
            let parts = cells.len().div_ceil(MAX_COLUMNS / metrics.len());
            for part in cells.chunks(cells.len().div_ceil(parts)) {
                page.table(&format!("{test} {}", first.name), || {
                    table(scores, &rows, &metrics, part, &cells)
                });
            }
        }
    }
}

/// The table of the cells `part`, among the cells `all` that compete for bold type.
fn table(
    scores: &Scores,
    rows: &[&Row],
    metrics: &[Metric],
    part: &[usize],
    all: &[usize],
) -> Table {
    let study = scores.study;
    let columns = Vec::from_iter(
        part.iter().flat_map(|&cell| metrics.iter().map(move |&metric| (cell, metric))),
    );
    let level = |key: usize| Level {
        name: text::plain(&study.keys[key]),
        headers: columns.iter().map(|&(cell, _)| study.value_text(cell, key)).collect(),
    };
    let mut levels: Vec<Level> = study.key_order().into_iter().map(level).collect();
    if metrics.len() > 1 || levels.is_empty() {
        levels.push(Level {
            name: String::new(),
            headers: columns.iter().map(|c| c.1.title.into()).collect(),
        });
    }
    let contested =
        |metric: Metric| all.len() > 1 && [R2, SCALED_RMSE, RELATIVE, PEAK].contains(&metric);
    let line = |(index, row): (usize, &&Row)| {
        let loss =
            |cell, metric: Metric| row.estimate(cell, metric).map(|score| metric.loss(score.mean));
        let is_best = |cell, metric| {
            loss(cell, metric).is_some_and(|own| {
                all.iter().filter_map(|&c| loss(c, metric)).all(|other| own <= other)
            })
        };
        let opens = index == 0 || rows[index - 1].model != row.model;
        Line {
            ruled: opens,
            names: vec![
                if opens { text::plain(row.model) } else { String::new() },
                text::symbol(row.target),
            ],
            values: columns
                .iter()
                .map(|&(c, m)| (row.entry(c, m), contested(m) && is_best(c, m)))
                .collect(),
        }
    };

    let subject =
        if metrics.len() == 1 { text::capitalised(metrics[0].title) } else { "Scores".into() };
    let trials = match study.trials {
        0 | 1 => "from one trial".into(),
        count => format!("as mean ± standard deviation over {count} trials"),
    };
    let mut caption = vec![format!("{subject} on test {}, {trials}.", text::plain(rows[0].test))];
    caption.extend(
        MEANINGS
            .iter()
            .filter(|(metric, _)| metrics.contains(metric))
            .map(|meaning| meaning.1.into()),
    );
    caption.dedup();
    let short = |row: &&Row| {
        columns.iter().any(|&(c, m)| (1..study.trials).contains(&row.values(c, m).len()))
    };
    caption.extend(rows.iter().any(short).then(|| "Some entries rest on fewer trials.".into()));
    caption.extend(
        metrics
            .iter()
            .any(|&m| contested(m))
            .then(|| "Bold marks the best cell of each row.".into()),
    );
    caption.extend(
        (rows.len() > MAX_ROWS)
            .then(|| format!("These are the first {MAX_ROWS} of {} rows.", rows.len())),
    );
    let lines = rows.iter().enumerate().take(MAX_ROWS).map(line).collect();
    Table {
        caption: caption.join(" "),
        corner: vec!["model".into(), "target".into()],
        levels,
        lines,
    }
}
