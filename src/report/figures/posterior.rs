//! Figures that check a posterior: coverage, rank histograms and one example.

use super::{Detailed, corner, subject};
use crate::numerics::math::linspace;
use crate::report::data::{
    Calibration, Coverage, Evaluation, MAX_CHANNELS, ParameterCalibration, spread_indices,
};
use crate::report::page::{Page, Section};
use crate::report::plot::*;
use crate::report::text;

const CHANCE: &str = "expected if calibrated (±2σ)";

pub fn add(page: &mut Page, Detailed { run, tag, origin }: &Detailed) {
    for Evaluation { test, model, calibration, example, .. } in &run.evaluations {
        let (subject, name) = (subject(model, test), format!("{test} {model} {tag}"));
        if let Some(calibration) = calibration {
            if !calibration.verdicts.is_empty() {
                let verdicts = text::sentence(&calibration.verdicts.join(" "), 4000);
                page.paragraph(
                    Section::Posteriors,
                    &format!("{}: {verdicts}", text::capitalised(&subject)),
                );
            }
            let caption = format!(
                "How often the intervals of {subject} hold the truth, over {} spectra. Below the diagonal, a \
                 parameter's intervals are too narrow. TARP tests all parameters at once.{origin}",
                calibration.tests
            );
            page.figure(
                Section::Posteriors,
                &format!("coverage {name}"),
                &caption,
                coverage(calibration),
            );
            let caption = format!(
                "Rank of the truth among the samples of {subject}. A U shape means too narrow, a hump too wide and a \
                 slope biased.{origin}"
            );
            let figure = Figure::grid(
                calibration.parameters.iter().filter(|p| !p.ranks.is_empty()).map(ranks),
                0.62,
            )
            .with_key(Shape::Area, Style::solid(PALE_GREY), CHANCE);
            page.figure(Section::Posteriors, &format!("ranks {name}"), &caption, figure);
        }
        if let Some(example) = example {
            let subset = match example.parameters.len() {
                ..=corner::MAX_PARAMETERS => String::new(),
                count => format!(
                    " These are the first {} of {count} parameters.",
                    corner::MAX_PARAMETERS
                ),
            };
            let caption = format!("The posterior of one spectrum, from {subject}.{subset}{origin}");
            page.figure(
                Section::Posteriors,
                &format!("corner {name}"),
                &caption,
                corner::figure(example),
            );
        }
    }
}

fn coverage(calibration: &Calibration) -> Figure {
    let scatter =
        |share: f64| 2.0 * (share * (1.0 - share) / calibration.tests.max(1) as f64).sqrt();
    let shares = linspace(0.0, 1.0, 21);
    let panel = |(title, curve): (String, &Coverage)| {
        let axis = |name: &str| Axis::new(name).over((0.0, 1.0));
        let mut panel = Panel::new(title, axis("Nominal coverage"), axis("Actual coverage"));
        let upper = shares.iter().map(|&share| (share, share + scatter(share)));
        let lower = shares.iter().rev().map(|&share| (share, share - scatter(share)));
        panel.add(Shape::Area, Style::solid(PALE_GREY), upper.chain(lower));
        panel.add(Shape::Line, Style::guide(), [(0.0, 0.0), (1.0, 1.0)]);
        let levels =
            spread_indices(curve.nominal.len().min(curve.actual.len()), MAX_CHANNELS).into_iter();
        panel.add(
            Shape::Line,
            Style::series(0),
            levels.map(|level| (curve.nominal[level], curve.actual[level])),
        );
        panel
    };
    let each = calibration
        .parameters
        .iter()
        .map(|parameter| (text::symbol(&parameter.name), &parameter.coverage));
    let curves = [("Joint (TARP)".to_string(), &calibration.tarp)].into_iter().chain(each);
    let mut figure =
        Figure::grid(curves.filter(|curve| !curve.1.nominal.is_empty()).map(panel), 1.0);
    figure.frame = (figure.frame.0.min(240.0), figure.frame.1.min(240.0));
    figure.with_key(Shape::Line, Style::series(0), "measured").with_key(
        Shape::Area,
        Style::solid(PALE_GREY),
        CHANCE,
    )
}

fn ranks(parameter: &ParameterCalibration) -> Panel {
    let counts: Vec<f64> = parameter.ranks.iter().map(|&count| count as f64).collect();
    let share = 1.0 / counts.len() as f64;
    let expected = share * counts.iter().sum::<f64>();
    let scatter = 2.0 * (expected * (1.0 - share)).sqrt();
    let (low, high) = (expected - scatter, expected + scatter);
    let top = 1.15 * counts.iter().copied().fold(high.max(1.0), f64::max);
    let (x, y) = (
        Axis::new("Fractional rank").over((0.0, 1.0)),
        Axis::new("Test spectra").whole().over((0.0, top)),
    );
    let mut panel = Panel::new(text::symbol(&parameter.name), x, y);
    panel.add(
        Shape::Area,
        Style::solid(PALE_GREY),
        [(0.0, low), (1.0, low), (1.0, high), (0.0, high)],
    );
    panel.add(Shape::Line, Style::series(0), steps((0.0, 1.0), &counts));
    panel
}
