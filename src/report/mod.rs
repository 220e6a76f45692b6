//! Draws tables and figures from plain data.

pub mod data;
mod figures;
mod headline;
mod page;
mod plot;
mod projection;
mod score_tables;
mod scores;
mod summary;
mod sweep;
mod table;
#[cfg(test)]
mod tests;
mod text;

pub use data::Study;
pub use figures::{corner_figure, fit_figure};
pub use headline::{Contender, Headline, headline};
pub use projection::projections;
pub use scores::{Estimate, Metric};
pub use summary::summary;
pub use text::counted;

/// The relative path and contents of `report.html`, `figures/*.svg` and `tables/*.tex`: under 5 MB together.
pub fn render(study: &Study) -> Vec<(String, String)> {
    let scores = scores::Scores::new(study);
    let headline = Headline::of(&scores);
    let mut page = page::Page::default();
    score_tables::add(&mut page, &scores, headline.as_ref());
    figures::add(&mut page, &scores, headline.as_ref());
    let unranked =
        || ["Nothing is ranked.".into(), "No test gave a mean score or a spectrum's score.".into()];
    page.finish(study, &headline.map_or_else(unranked, |headline| headline.answer(study)))
}
