//! Chooses the report's figures, the most telling first.

mod comparison;
mod corner;
mod forecast;
mod learning;
mod posterior;
mod series;
mod spectra;

pub use corner::corner_figure;
pub use spectra::fit_figure;

use super::data::{MAX_DETAILED_CELLS, Run};
use super::headline::Headline;
use super::page::{Page, Section};
use super::scores::Scores;
use super::text;

/// The sections that have a part for each detailed cell.
const PER_CELL: [Section; 5] = [
    Section::Predictions,
    Section::Recovery,
    Section::Posteriors,
    Section::Training,
    Section::Recipes,
];

/// A run with details, and how its figures are told from those of other runs.
struct Detailed<'a> {
    run: &'a Run,
    /// Part of a file name.
    tag: String,
    /// The last sentence of a caption; empty if the study has only one run.
    origin: String,
}

pub fn add(page: &mut Page, scores: &Scores, headline: Option<&Headline>) {
    let study = scores.study;
    if let Some(headline) = headline {
        comparison::add(page, scores, headline);
    }
    forecast::add(page, study);

    let runs = detailed_runs(scores, headline);
    if let Some(first) = runs.iter().find(|detailed| detailed.run.gallery.is_some()) {
        spectra::add_gallery(page, first);
    }
    if let Some(first) = runs.iter().find(|detailed| detailed.run.slice.is_some()) {
        spectra::add_slice(page, first);
    }
    learning::add_designs(page, study);
    if !runs.is_empty() && runs.len() < study.cells.len() {
        let subset =
            format!("Single runs are drawn for {} of the {} cells.", runs.len(), study.cells.len());
        page.fold(Section::Scores, None);
        page.paragraph(Section::Scores, &subset);
    }
    for (index, detailed) in runs.iter().enumerate() {
        for section in PER_CELL {
            page.fold(section, (index > 0).then(|| study.cell_name(detailed.run.cell, None)));
        }
        learning::add_training(page, detailed);
        learning::add_predictions(page, detailed, index == 0);
        spectra::add_recoveries(page, detailed);
        posterior::add(page, detailed);
    }
}

/// The first run with details of each cell, best cell first.
fn detailed_runs<'a>(scores: &Scores<'a>, headline: Option<&Headline>) -> Vec<Detailed<'a>> {
    let study = scores.study;
    let has_details = |run: &&Run| {
        run.gallery.is_some() || run.slice.is_some() || run.models.len() + run.evaluations.len() > 0
    };
    let ranked = headline.map(Headline::cells).unwrap_or_default();
    let places: std::collections::BTreeMap<usize, usize> = ranked.into_iter().zip(0..).collect();
    let mut runs: Vec<&Run> = study.runs.iter().filter(has_details).collect();
    runs.sort_by_key(|run| (places.get(&run.cell).unwrap_or(&usize::MAX), run.cell, run.trial));
    runs.dedup_by_key(|run| run.cell);
    let describe = |run: &'a Run| {
        let values: Vec<_> =
            study.key_order().into_iter().map(|key| study.value_text(run.cell, key)).collect();
        let trial = if study.trials > 1 { format!("trial {}", run.trial) } else { String::new() };
        let origin = super::sweep::listed(&[&study.cell_name(run.cell, None), &trial]);
        Detailed {
            run,
            tag: values.join(" "),
            origin: if origin.is_empty() { origin } else { format!(" From {origin}.") },
        }
    };
    runs.into_iter().take(MAX_DETAILED_CELLS).map(describe).collect()
}

/// Such as `model main on test holdout`.
fn subject(model: &str, test: &str) -> String {
    format!("model {} on test {}", text::plain(model), text::plain(test))
}
