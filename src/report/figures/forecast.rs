//! Figures of how tightly each parameter would be measured, beside the Fisher bound.

use std::collections::BTreeSet;

use super::series::{MAX_KEYS, along, position, swept_axis, thinning, with_series};
use super::subject;
use crate::report::data::{Forecast, Study};
use crate::report::page::{Page, Section};
use crate::report::plot::*;
use crate::report::scores::Estimate;
use crate::report::sweep::grouped;
use crate::report::text;

const MAX_SERIES: usize = 4;

/// For each forecast, its widths against each swept key or, without a sweep, in a sentence.
pub fn add(page: &mut Page, study: &Study) {
    let all = study
        .runs
        .iter()
        .flat_map(|run| run.forecasts.iter().map(move |forecast| (run.cell, forecast)));
    for (subject, forecasts) in
        grouped(all.map(|entry| (subject(&entry.1.model, &entry.1.test), entry)))
    {
        let parameters =
            grouped(forecasts.iter().map(|entry| (text::label(&entry.1.label), *entry)));
        let cells: BTreeSet<usize> = forecasts.iter().map(|entry| entry.0).collect();
        if cells.len() == 1 {
            let line = |(name, entries): &(String, Vec<(usize, &Forecast)>)| {
                let [width, bound] = widths(entries, None).map(|width| width.map(text::number));
                let bound = bound.map(|bound| format!(" (Fisher {bound})")).unwrap_or_default();
                format!("{name}: {}{bound}", width.unwrap_or("–".into()))
            };
            let lines: Vec<String> = parameters.iter().map(line).collect();
            page.paragraph(
                Section::Forecasts,
                &format!("68% widths of {subject}. {}.", lines.join("; ")),
            );
            continue;
        }
        for key in study.key_order().into_iter().take(MAX_KEYS) {
            let mut series =
                grouped(cells.iter().map(|&cell| (study.cell_name(cell, Some(key)), cell)));
            let subset = match series.len() {
                ..=MAX_SERIES => String::new(),
                count => format!(" These are the first {MAX_SERIES} of {count} series."),
            };
            series.truncate(MAX_SERIES);
            let subset = subset + &thinning(&series);
            series.iter_mut().for_each(|(_, cells)| *cells = along(study, key, cells, |cell| cell));
            let x =
                swept_axis(study, key, series.iter().flat_map(|(_, cells)| cells.iter().copied()));
            let (shape, bound) = if study.is_numeric(key) {
                (Shape::Trend, Shape::Line)
            } else {
                (Shape::Markers, Shape::Markers)
            };
            let panel = |(name, entries): &(String, Vec<(usize, &Forecast)>)| {
                let mut panel = Panel::new(name, x.clone(), Axis::new("68% width").log(true));
                for (index, (_, cells)) in series.iter().enumerate() {
                    let points = Vec::from_iter(
                        cells.iter().map(|&c| (position(study, c, key), widths(entries, Some(c)))),
                    );
                    let curve = |which: usize| {
                        points.iter().map(move |(x, w)| (*x, w[which].unwrap_or(f64::NAN)))
                    };
                    panel.add(bound, fisher_style(Style::series(index)), curve(1));
                    panel.add(shape, Style::series(index), curve(0));
                }
                panel
            };
            let mut figure =
                with_series(Figure::grid(parameters.iter().map(panel), 0.8), shape, &series);
            if forecasts.iter().any(|entry| entry.1.fisher_width68.is_some()) {
                if series.len() == 1 {
                    figure = figure.with_key(shape, Style::series(0), "posterior");
                }
                let style = if series.len() == 1 { Style::series(0) } else { Style::solid(GREY) };
                figure = figure.with_key(bound, fisher_style(style), "Fisher bound");
            }
            let (against, Forecast { test, model, .. }) =
                (text::plain(&study.keys[key]), forecasts[0].1);
            let caption =
                format!("Width of the 68% interval against {against}, for {subject}.{subset}");
            page.figure(
                Section::Forecasts,
                &format!("forecast {test} {model} against {against}"),
                &caption,
                figure,
            );
        }
    }
}

fn fisher_style(series: Style) -> Style {
    Style { opacity: 0.3, weight: 2.0, pattern: 0, ..series }
}

/// The posterior's and the Fisher width, as means over the trials of one cell or of all.
fn widths(entries: &[(usize, &Forecast)], cell: Option<usize>) -> [Option<f64>; 2] {
    let mean = |width: fn(&Forecast) -> Option<f64>| {
        let own = entries.iter().filter(|entry| cell.is_none_or(|cell| entry.0 == cell));
        let values: Vec<f64> =
            own.filter_map(|entry| width(entry.1)).filter(|&value| drawable(value)).collect();
        Estimate::of(&values).map(|estimate| estimate.mean)
    };
    [mean(|forecast| forecast.width68), mean(|forecast| forecast.fisher_width68)]
}
