//! Figures of what went into a model and what came out: designs, loss curves and predictions.

use std::collections::BTreeSet;

use super::{Detailed, subject};
use crate::report::data::*;
use crate::report::page::{Page, Section};
use crate::report::plot::*;
use crate::report::scores::{Estimate, R2};
use crate::report::sweep::grouped;
use crate::report::text;

/// Points in all the panels of one test's predictions, for the best cell and for each of the others.
const BEST_CELL_POINTS: usize = 3000;
const OTHER_CELL_POINTS: usize = 1200;
/// Beyond this many panels, a cell other than the best shows only its first test.
const OTHER_CELL_PANELS: usize = 12;
const MIN_PANEL_POINTS: usize = 100;
const MAX_SAMPLERS: usize = 6;

/// The discrepancy of each design, and projections of the first design of each sampler.
pub fn add_designs(page: &mut Page, study: &Study) {
    let mut seen = BTreeSet::new();
    let designs = study.runs.iter().filter_map(|run| run.design.as_ref());
    let distinct =
        designs.filter(|design| seen.insert((&design.sampler, design.size, &design.parameters)));
    let samplers = grouped(distinct.map(|design| (text::plain(&design.sampler), design)));
    for (index, (sampler, designs)) in samplers.iter().enumerate() {
        let discrepancy = |design: &&Design| {
            let value = text::number(design.discrepancy.filter(|&value| drawable(value))?);
            Some(format!(
                "{value}{} for {} points",
                if design.estimated { " (estimated)" } else { "" },
                design.size
            ))
        };
        let values: Vec<String> =
            designs.iter().filter_map(discrepancy).take(MAX_DETAILED_CELLS).collect();
        if !values.is_empty() {
            let sentence = format!(
                "Centred L2 discrepancy of {sampler} (lower is more even): {}.",
                values.join("; ")
            );
            page.paragraph(Section::Designs, &sentence);
        }
        let projected = designs.iter().find(|design| !design.projections.is_empty());
        if let Some(design) = projected.filter(|_| index < MAX_SAMPLERS) {
            let is_whole = design.projections.iter().all(|projection| projection.side == 1.0);
            let part = if is_whole { "" } else { " Each panel shows every point in one corner." };
            let caption = format!(
                "The {sampler} design of {} points, scaled to the unit cube.{part}",
                design.size
            );
            page.figure(
                Section::Designs,
                &format!("design {sampler}"),
                &caption,
                projections(design),
            );
        }
    }
}

fn projections(design: &Design) -> Figure {
    let panel = |Projection { dimensions, side, x, y }: &Projection| {
        let name =
            |dimension: usize| design.parameters.get(dimension).map(|name| text::symbol(name));
        let range = padded(extent([0.0, *side]).unwrap_or_default(), 0.02);
        let [across, up] =
            dimensions.map(|dimension| Axis::new(name(dimension).unwrap_or_default()).over(range));
        let mut panel = Panel::new("", across, up);
        let points = x.iter().copied().zip(y.iter().copied()).take(MAX_POINTS);
        panel.add(Shape::Markers, Style { weight: 0.5, ..Style::series(0) }, points);
        panel
    };
    Figure { frame: (200.0, 200.0), ..Figure::grid(design.projections.iter().map(panel), 1.0) }
}

/// Each model's recipe and loss curves.
pub fn add_training(page: &mut Page, Detailed { run, tag, origin }: &Detailed) {
    for model in run.models.iter().filter(|model| !model.recipe.is_empty()) {
        page.paragraph(
            Section::Recipes,
            &format!(
                "Model {}: {}.{origin}",
                text::plain(&model.model),
                text::sentence(model.recipe.trim_end_matches('.'), 1000)
            ),
        );
    }
    let panel = |model: &Training| {
        // A posterior's loss is a log density, which can be negative.
        let positive = model
            .train_loss
            .iter()
            .chain(model.validation_loss.iter())
            .all(|&loss| loss > 0.0 || loss.is_nan());
        let title = format!("Model {}", text::plain(&model.model));
        let mut panel =
            Panel::new(title, Axis::new("Epoch").whole(), Axis::new("Loss").log(positive));
        for (index, losses) in [&model.train_loss, &model.validation_loss].into_iter().enumerate() {
            let epochs = spread_indices(losses.len(), MAX_CHANNELS).into_iter();
            panel.add(
                Shape::Line,
                Style::series(index),
                epochs.map(|epoch| (epoch as f64 + 1.0, losses[epoch])),
            );
        }
        panel
    };
    let panels = run.models.iter().filter(|model| !model.train_loss.is_empty()).map(panel);
    let mut figure = Figure::grid(panels, 0.65).with_key(Shape::Line, Style::series(0), "training");
    if run.models.iter().any(|model| !model.validation_loss.is_empty()) {
        figure = figure.with_key(Shape::Line, Style::series(1), "validation");
    }
    page.figure(
        Section::Training,
        &format!("loss {tag}"),
        &format!("Loss during training.{origin}"),
        figure,
    );
}

/// Predicted against true, for each test and model.
pub fn add_predictions(page: &mut Page, Detailed { run, tag, origin }: &Detailed, is_best: bool) {
    let panels = |evaluations: &[&Evaluation]| {
        evaluations.iter().map(|e| e.predictions.len()).sum::<usize>()
    };
    let of_test = |test: &str| {
        Vec::from_iter(run.evaluations.iter().filter(|evaluation| evaluation.test == test))
    };
    let mut shown = Vec::from_iter(&run.evaluations);
    if !is_best && panels(&shown) > OTHER_CELL_PANELS && of_test(&shown[0].test).len() < shown.len()
    {
        shown = of_test(&shown[0].test);
        page.paragraph(Section::Predictions, "Only the first test is drawn for this cell.");
    }
    let points = if is_best { BEST_CELL_POINTS } else { OTHER_CELL_POINTS };
    for Evaluation { test, model, predictions, .. } in shown {
        // A forecast's truth is one point, against which there is nothing to plot.
        let varies = |target: &&Predictions| {
            target.truth.len() == 1 || extent(target.truth.to_vec()).is_some_and(|r| r.0 < r.1)
        };
        let targets: Vec<&Predictions> =
            predictions.iter().filter(varies).take(MAX_PANELS).collect();
        let most = (points / panels(&of_test(test)).max(1)).clamp(MIN_PANEL_POINTS, MAX_POINTS);
        let panel = |target: &&Predictions| {
            let all: Vec<Point> =
                target.truth.iter().copied().zip(target.predicted.iter().copied()).collect();
            let points: Vec<Point> =
                spread_indices(all.len(), most).into_iter().map(|index| all[index]).collect();
            let range = padded(
                extent(points.iter().flat_map(|point| [point.0, point.1])).unwrap_or_default(),
                0.04,
            );
            let score = run
                .scores
                .iter()
                .find(|s| (&s.test, &s.model, &s.target) == (test, model, &target.target));
            let r2 = score.and_then(|score| score.metrics.get(R2.name)).filter(|&&r2| drawable(r2));
            let title =
                r2.and_then(|&r2| Estimate::of(&[r2])).map(|r2| format!("R² = {}", R2.write(r2)));
            let axis = |side: &str| {
                Axis::new(format!("{side} {}", text::label(&target.label))).over(range)
            };
            let mut panel = Panel::new(title.unwrap_or_default(), axis("True"), axis("Predicted"));
            panel.add(Shape::Markers, Style::series(0).faint(), points);
            panel.add(
                Shape::Line,
                Style { pattern: 0, ..Style::guide() },
                [(range.0, range.0), (range.1, range.1)],
            );
            panel
        };
        let mut figure = Figure::grid(targets.iter().map(panel), 1.0);
        figure.frame = (figure.frame.0.min(240.0), figure.frame.1.min(240.0));
        let caption = format!(
            "Predicted against true values for {}: at most {most} test rows, with the R² of all. \
             The line marks equality.{origin}",
            subject(model, test)
        );
        page.figure(
            Section::Predictions,
            &format!("predictions {test} {model} {tag}"),
            &caption,
            figure,
        );
    }
}
