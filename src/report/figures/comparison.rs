//! Figures that compare cells: the ranking, scores against swept keys, and scores over trials.

use super::series::{MAX_KEYS, along, position, spans_decades, swept_axis, thinning, with_series};
use crate::report::headline::{Contender, Headline};
use crate::report::page::{Page, Section};
use crate::report::plot::*;
use crate::report::scores::{Estimate, R2, Scores};
use crate::report::sweep::{grouped, listed};
use crate::report::text;

const MAX_RANKED: usize = 15;
/// In units of the font's size.
const RANKING_LABEL_ROOM: f64 = 36.0;
const MAX_SERIES: usize = PALETTE.len();
const MAX_HISTOGRAMS: usize = 4;

pub fn add(page: &mut Page, scores: &Scores, headline: &Headline) {
    let model = &headline.ranking[0].model;
    let is_scored = |test: &&str| {
        scores.row(test, model, headline.target).is_some_and(|row| row.has(headline.metric))
    };
    let tests = scores.tests.iter().copied().filter(is_scored).take(MAX_PANELS).collect();
    let comparison = Comparison { scores, headline, tests };
    comparison.add_ranking(page);
    for key in scores
        .study
        .key_order()
        .into_iter()
        .filter(|&key| scores.study.is_numeric(key))
        .take(MAX_KEYS)
    {
        comparison.add_trend(page, key);
    }
    comparison.add_histograms(page);
}

struct Comparison<'a> {
    scores: &'a Scores<'a>,
    headline: &'a Headline,
    /// The tests that have the headline's score.
    tests: Vec<&'a str>,
}

impl Comparison<'_> {
    fn values(&self, test: &str, contender: &Contender) -> &[f64] {
        let row = self.scores.row(test, &contender.model, self.headline.target);
        row.map_or(&[], |row| row.values(contender.cell, self.headline.metric))
    }

    fn title(&self) -> String {
        text::capitalised(&self.headline.title())
    }

    fn bars(&self) -> &'static str {
        if self.scores.study.trials > 1 {
            " Bars show the standard deviation over trials."
        } else {
            ""
        }
    }

    /// A contender's name or, where that is too long, its values without their keys.
    fn ranking_label(&self, contender: &Contender) -> String {
        let study = self.scores.study;
        let name = self.headline.name(study, contender, None);
        if text::width(&name) <= RANKING_LABEL_ROOM {
            return name;
        }
        let mut parts = Vec::from_iter(
            study.key_order().into_iter().map(|key| study.value_text(contender.cell, key)),
        );
        parts.extend(self.headline.compares_models().then(|| text::plain(&contender.model)));
        let room = RANKING_LABEL_ROOM / parts.len() as f64 - 0.7;
        Vec::from_iter(parts.iter().map(|part| text::fitted(part, room))).join(", ")
    }

    fn add_ranking(&self, page: &mut Page) {
        let ranking = &self.headline.ranking;
        if ranking.len() < 2 {
            return;
        }
        let shown = ranking.len().min(MAX_RANKED);
        let y = Axis::new("").over((0.4 - shown as f64, 0.6));
        let mut panel = Panel::new("", Axis::new(self.title()), y);
        for (place, contender) in ranking[..shown].iter().enumerate() {
            let (y, Estimate { mean, spread, .. }) = (-(place as f64), contender.score);
            panel
                .y
                .ticks
                .push((y, text::fitted(&self.ranking_label(contender), RANKING_LABEL_ROOM)));
            if let Some(spread) = spread {
                panel.add(Shape::Line, Style::series(0), [(mean - spread, y), (mean + spread, y)]);
            }
            panel.add(Shape::Markers, Style::series(0), [(mean, y)]);
        }
        let (title, test) = (self.title(), text::plain(&self.headline.test));
        let subset = if shown < ranking.len() {
            format!(": {shown} of {}", ranking.len())
        } else {
            String::new()
        };
        let caption = format!("{title} on test {test}, best first{subset}.{}", self.bars());
        let figure =
            Figure { frame: (400.0, 22.0 * (shown as f64 + 0.2)), ..Figure::grid([panel], 1.0) };
        page.figure(Section::Comparison, "ranking", &caption, figure);
    }

    fn add_trend(&self, page: &mut Page, key: usize) {
        let (study, headline) = (self.scores.study, self.headline);
        let mut series = grouped(
            headline.ranking.iter().map(|entry| (headline.name(study, entry, Some(key)), entry)),
        );
        series.retain(|(_, members)| members.len() > 1);
        if series.is_empty() {
            return;
        }
        let subset = best_only(&mut series, MAX_SERIES) + &thinning(&series);
        series.sort_by_key(|(_, members)| {
            members.iter().map(|entry| (entry.cell, entry.model.clone())).min()
        });
        for (_, members) in &mut series {
            *members = along(study, key, members, |entry| entry.cell);
        }
        let x = swept_axis(
            study,
            key,
            series.iter().flat_map(|(_, members)| members).map(|entry| entry.cell),
        );
        let shown = || series.iter().flat_map(|(_, members)| members);
        let estimates = self
            .tests
            .iter()
            .flat_map(|test| shown().filter_map(|entry| Estimate::of(self.values(test, entry))));
        let ends = Vec::from_iter(
            estimates.flat_map(|e| [-1.0, 1.0].map(|sign| e.mean + sign * e.spread.unwrap_or(0.0))),
        );
        let log = headline.metric != R2 && spans_decades(ends.iter().copied());
        let y = Axis { reach: extent(ends), ..Axis::new(self.title()).log(log) };
        let panel = |test: &&str| {
            let mut panel = Panel::new(format!("Test {}", text::plain(test)), x.clone(), y.clone());
            for (index, (_, members)) in series.iter().enumerate() {
                let point = |entry: &&Contender| {
                    Some((
                        position(study, entry.cell, key),
                        Estimate::of(self.values(test, entry))?,
                    ))
                };
                let (style, points) =
                    (Style::series(index), Vec::from_iter(members.iter().filter_map(point)));
                for &(x, Estimate { mean, spread, .. }) in &points {
                    let ends = spread.map(|spread| [(x, mean - spread), (x, mean + spread)]);
                    panel.add(
                        Shape::Line,
                        Style { pattern: 0, weight: 0.7, ..style },
                        ends.into_iter().flatten(),
                    );
                }
                panel.add(Shape::Trend, style, points.iter().map(|(x, score)| (*x, score.mean)));
            }

            panel
        };
        let figure =
            with_series(Figure::grid(self.tests.iter().map(panel), 0.72), Shape::Trend, &series);
        let caption = format!(
            "{} against {}.{}{subset}",
            self.title(),
            text::plain(&study.keys[key]),
            self.bars()
        );
        page.figure(
            Section::Comparison,
            &format!("score against {}", study.keys[key]),
            &caption,
            figure,
        );
    }

    /// One figure for each value of the outermost key, where there are other keys to compare within it.
    fn add_histograms(&self, page: &mut Page) {
        let (study, headline) = (self.scores.study, self.headline);
        let outer = study.key_order().first().copied().filter(|_| study.keys.len() > 1);
        let setting = |cell, key: usize| {
            format!("{} = {}", text::plain(&study.keys[key]), study.value_text(cell, key))
        };
        let repeated = headline.ranking.iter().filter(|entry| entry.score.trials > 1);
        let groups =
            grouped(repeated.map(|entry| {
                (outer.map(|key| setting(entry.cell, key)).unwrap_or_default(), entry)
            }));
        for (index, (group, members)) in groups.iter().enumerate().take(MAX_HISTOGRAMS) {
            let mut members = members.clone();
            let subset = best_only(&mut members, MAX_HISTOGRAMS);
            members.sort_by_key(|entry| (entry.cell, &entry.model));
            let series = Vec::from_iter(
                members.iter().map(|entry| (headline.name(study, entry, outer), *entry)),
            );
            let all = self
                .tests
                .iter()
                .flat_map(|test| members.iter().flat_map(|entry| self.values(test, entry)));
            let range = padded(extent(all.copied()).unwrap_or_default(), 0.02);
            let panel = |test: &&str| {
                let counts = Vec::from_iter(
                    members.iter().map(|entry| histogram(self.values(test, entry), range, 12)),
                );
                let most = counts.iter().flatten().copied().fold(1.0, f64::max);
                let y = Axis::new("Trials").whole().over((0.0, 1.1 * most));
                let mut panel =
                    Panel::new(format!("Test {}", text::plain(test)), Axis::new(self.title()), y);
                for (index, counts) in counts.iter().enumerate() {
                    panel.add(
                        Shape::Area,
                        Style { opacity: 0.18, ..Style::series(index) },
                        steps(range, counts),
                    );
                    panel.add(Shape::Line, Style::series(index), steps(range, counts));
                }
                panel
            };
            let figure =
                with_series(Figure::grid(self.tests.iter().map(panel), 0.7), Shape::Line, &series);
            let caption =
                listed(&[&format!("{} in each trial", self.title()), group]) + "." + &subset;
            page.fold(Section::Comparison, (index > 0).then(|| format!("Trials at {group}")));
            page.figure(Section::Comparison, &format!("trials {group}"), &caption, figure);
        }
        if groups.len() > MAX_HISTOGRAMS {
            page.fold(Section::Comparison, None);
            let subset = format!(
                "Trials are drawn for the best {MAX_HISTOGRAMS} of {} settings.",
                groups.len()
            );
            page.paragraph(Section::Comparison, &subset);
        }
    }
}

/// Keeps the first `most`, and gives the sentence that says so.
fn best_only<T>(ranked: &mut Vec<T>, most: usize) -> String {
    let count = ranked.len();
    ranked.truncate(most);
    if count > most {
        format!(" These are the best {most} of {count} series.")
    } else {
        String::new()
    }
}
