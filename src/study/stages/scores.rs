//! Turns a model's answers into scores, tables and the data of figures.

use std::collections::BTreeMap;

use ndarray::{Array2, Axis as Dimension};
use rayon::prelude::*;

use super::evaluate::{DETAILS, SCORES, SPECTRA_FILE, TABLE_FILE};
use super::gallery::{thinned, thinned_axis};
use crate::engine::Outputs;
use crate::files::{CsvWriter, npy};
use crate::learn::metrics::{peak_relative_rmse, r2, relative_rmse, rmse};
use crate::learn::posterior::{self, Mixture};
use crate::numerics::math::{linspace, square};
use crate::numerics::random::{Stream, permutation};
use crate::physics::axis::Axis;
use crate::report::data::{self, Evaluation, Label, Numbers, Score};
use crate::study::model::LIMITS;
use crate::study::values::{Variable, row};

/// The errors that each predicted spectrum has, in the order of [`Answers::errors`].
const SPECTRUM_ERRORS: [&str; 4] = [
    "relative_rmse",
    "peak_relative_rmse",
    "baseline_relative_rmse",
    "baseline_peak_relative_rmse",
];
const RANK_BINS: usize = 20;

/// What a model said of some rows. Parameters are on their scored scale.
pub struct Answers {
    rows: Vec<u32>,
    truth: Array2<f64>,
    predicted: Array2<f64>,
    posteriors: Vec<Mixture>,
    /// For spectra, each row's errors where they are defined, and the baseline's rms error.
    errors: Vec<([Option<f64>; 4], f64)>,
}

impl Answers {
    pub fn new(
        rows: &[u32],
        truth: Array2<f64>,
        predicted: Array2<f64>,
        posteriors: Vec<Mixture>,
        baseline: &[f64],
    ) -> Self {
        let errors = |index| {
            let (truth, predicted) = (row(&truth, index), row(&predicted, index));
            let relative = [
                relative_rmse(truth, predicted),
                peak_relative_rmse(truth, predicted),
                relative_rmse(truth, baseline),
                peak_relative_rmse(truth, baseline),
            ];
            (relative, rmse(truth, baseline))
        };
        let errors =
            if baseline.is_empty() { Vec::new() } else { (0..rows.len()).map(errors).collect() };
        Self { rows: rows.to_vec(), truth, predicted, posteriors, errors }
    }

    pub fn join(parts: Vec<Self>) -> Self {
        let stack = |side: fn(&Self) -> &Array2<f64>| {
            ndarray::concatenate(
                Dimension(0),
                &parts.iter().map(|part| side(part).view()).collect::<Vec<_>>(),
            )
        };
        let [truth, predicted] = [stack(|part| &part.truth), stack(|part| &part.predicted)]
            .map(|rows| rows.expect("a test has rows").as_standard_layout().into_owned());
        let mut all =
            Self { rows: Vec::new(), truth, predicted, posteriors: Vec::new(), errors: Vec::new() };
        for part in parts {
            all.rows.extend(part.rows);
            all.posteriors.extend(part.posteriors);
            all.errors.extend(part.errors);
        }
        all
    }

    /// Rows for a figure. They are picked at random, since every n-th row of a sequence is not typical.
    fn shown(&self, most: usize) -> Vec<usize> {
        permutation(&mut figure_stream().row(0), self.rows.len()).into_iter().take(most).collect()
    }
}

/// The random numbers behind figures and checks, which need not differ between trials.
pub fn figure_stream() -> Stream {
    Stream::new(0, 0, "figures")
}

fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (count, sum) =
        values.into_iter().fold((0, 0.0), |(count, sum), value| (count + 1, sum + value));
    (count > 0).then(|| sum / f64::from(count))
}

fn score<'a>(target: &str, metrics: impl IntoIterator<Item = (&'a str, Option<f64>)>) -> Score {
    let finite = metrics.into_iter().filter_map(|(name, value)| {
        Some((name.to_owned(), value.filter(|value| value.is_finite())?))
    });
    Score {
        target: target.to_owned(),
        metrics: finite.collect::<BTreeMap<_, _>>(),
        ..Score::default()
    }
}

/// The mean over some parameters of each score that has no unit and that all of them have.
pub fn mean_score(scores: &[&Score]) -> Score {
    let across = |name: &'static str| {
        (
            name,
            scores
                .iter()
                .map(|score| score.metrics.get(name).copied())
                .collect::<Option<Vec<_>>>()
                .and_then(mean),
        )
    };
    score("mean", ["r2", "rmse_scaled", "coverage68", "coverage95"].map(across))
}

pub fn of_parameters(answers: &Answers, variables: &[Variable], forecast: bool) -> Outputs {
    let limits_of = |mixture: &Mixture| {
        variables
            .iter()
            .enumerate()
            .map(|(dimension, variable)| variable.limits(mixture, dimension))
            .collect::<Vec<_>>()
    };
    let limits: Vec<_> = answers.posteriors.par_iter().map(limits_of).collect();
    let (shown, mut scores, mut details) =
        (answers.shown(data::MAX_POINTS), Vec::new(), Evaluation::default());
    for (index, variable) in variables.iter().enumerate() {
        let (truth, predicted) =
            (answers.truth.column(index).to_vec(), answers.predicted.column(index).to_vec());
        let (error, [low, high]) = (rmse(&truth, &predicted), variable.scored_range().bounds());
        let covered = |first: usize| {
            mean(limits.iter().zip(&truth).map(|(limits, truth)| {
                f64::from((limits[index][first]..=limits[index][first + 1]).contains(truth))
            }))
        };
        let width = mean(limits.iter().map(|limits| limits[index][1] - limits[index][0]));
        let metrics = [
            ("r2", r2(&truth, &predicted)),
            ("rmse", Some(error)),
            ("rmse_scaled", Some(error / (high - low))),
            ("coverage68", covered(0)),
            ("coverage95", covered(2)),
            ("width68", width),
        ];
        scores.push(score(&variable.name, metrics));
        if !forecast {
            let [truth, predicted] =
                [truth, predicted].map(|values| shown.iter().map(|&row| values[row]).collect());
            details.predictions.push(data::Predictions {
                target: variable.name.clone(),
                label: Label::new(variable.scored_name(), ""),
                truth,
                predicted,
            });
        }
    }
    scores.push(mean_score(&scores.iter().collect::<Vec<_>>()));
    if !answers.posteriors.is_empty() {
        details.example = Some(corner(
            &answers.posteriors[shown[0]],
            variables,
            Some(row(&answers.truth, shown[0])),
        ));
        details.calibration = (!forecast).then(|| calibration(answers, variables));
    }

    let endings =
        ["true", "predicted"].into_iter().chain(LIMITS.into_iter().filter(|_| !limits.is_empty()));
    let headers = variables
        .iter()
        .flat_map(|variable| endings.clone().map(|ending| format!("{}_{ending}", variable.name)));
    let mut table = CsvWriter::new(["row".to_owned()].into_iter().chain(headers));
    for (place, number) in answers.rows.iter().enumerate() {
        table.text(number.to_string());
        for (index, variable) in variables.iter().enumerate() {
            let values = [answers.truth[[place, index]], answers.predicted[[place, index]]]
                .into_iter()
                .chain(limits.get(place).into_iter().flat_map(|limits| limits[index]));
            values.fold(&mut table, |table, value| table.number(variable.natural(value)));
        }
        table.end_row();
    }
    Outputs::default()
        .json(SCORES, &scores)
        .json(DETAILS, &details)
        .bytes(TABLE_FILE, table.finish())
}

/// Samples of one posterior for a corner plot, on the scored scale.
pub fn corner(
    posterior: &Mixture,
    variables: &[Variable],
    truth: Option<&[f64]>,
) -> data::Posterior {
    let samples = posterior.sample(&mut figure_stream().row(1), data::MAX_POSTERIOR_SAMPLES);
    let marginal = |(index, variable): (usize, &Variable)| data::Marginal {
        label: Label::new(variable.scored_name(), ""),
        samples: samples.column(index).iter().map(|&normal| variable.bounded(normal)).collect(),
        truth: truth.map(|truth| truth[index]),
    };
    data::Posterior { parameters: variables.iter().enumerate().map(marginal).collect() }
}

fn calibration(answers: &Answers, variables: &[Variable]) -> data::Calibration {
    let truths = Array2::from_shape_fn(answers.truth.dim(), |(row, index)| {
        variables[index].to_normal(answers.truth[[row, index]])
    });
    let (ranks, levels) =
        (posterior::ranks(&answers.posteriors, truths.view()), linspace(0.0, 1.0, 21));
    let (histograms, curves) = (
        posterior::rank_histograms(ranks.view(), RANK_BINS),
        posterior::coverage(ranks.view(), &levels),
    );
    let tarp = posterior::tarp(&answers.posteriors, truths.view(), figure_stream());
    let listed = |failing: Vec<usize>| {
        failing
            .into_iter()
            .map(|index| variables[index].name.as_str())
            .collect::<Vec<_>>()
            .join(", ")
    };
    let mut off: Vec<_> = posterior::coverage(ranks.view(), &[0.68, 0.95])
        .iter()
        .filter(|coverage| !coverage.passed)
        .map(|coverage| coverage.dimension)
        .collect();
    off.dedup();
    let uneven: Vec<_> = (0..variables.len()).filter(|&index| !histograms[index].passed).collect();
    let verdicts = vec![
        if off.is_empty() {
            "The 68% and 95% intervals cover as they claim, to within chance.".to_owned()
        } else {
            format!(
                "The 68% or 95% intervals of {} miss their coverage by more than chance explains.",
                listed(off)
            )
        },
        if uneven.is_empty() {
            "The ranks are flat, to within chance.".to_owned()
        } else {
            format!("The ranks of {} are less flat than chance explains.", listed(uneven))
        },
        format!(
            "The joint coverage (TARP) is at most {:.3} from the diagonal, {} the {:.3} that chance explains.",
            tarp.distance,
            if tarp.passed { "within" } else { "beyond" },
            tarp.allowed
        ),
    ];
    let parameter = |((variable, histogram), curve): (
        (&Variable, posterior::RankHistogram),
        &[posterior::Coverage],
    )| data::ParameterCalibration {
        name: variable.name.clone(),
        ranks: histogram.counts,
        coverage: data::Coverage {
            nominal: Numbers(levels.clone()),
            actual: curve.iter().map(|coverage| coverage.covered).collect(),
        },
    };
    data::Calibration {
        tests: answers.rows.len(),
        parameters: variables
            .iter()
            .zip(histograms)
            .zip(curves.chunks(levels.len()))
            .map(parameter)
            .collect(),
        tarp: data::Coverage { nominal: Numbers(tarp.levels), actual: Numbers(tarp.covered) },
        verdicts,
    }
}

pub fn of_spectra(answers: &Answers, axis: &Axis) -> Outputs {
    let flat = |rows: &Array2<f64>| rows.as_slice().expect("the layout is standard").to_vec();
    let (error, baseline_variance) = (
        rmse(&flat(&answers.truth), &flat(&answers.predicted)),
        mean(answers.errors.iter().map(|(_, baseline)| square(*baseline))),
    );
    let relative = SPECTRUM_ERRORS.iter().enumerate().map(|(index, name)| {
        (*name, mean(answers.errors.iter().filter_map(|(errors, _)| errors[index])))
    });
    let zero_rows = answers.errors.iter().filter(|(errors, _)| errors[0].is_none()).count();
    let plain = [
        ("r2", baseline_variance.map(|variance| 1.0 - square(error) / variance)),
        ("rmse", Some(error)),
        ("zero_rows", (zero_rows > 0).then_some(zero_rows as f64)),
    ];
    let scores = [score("signal", plain.into_iter().chain(relative))];

    // A global signal passes through zero, where its relative error says nothing.
    let (shown, (kind, label)) = (
        answers.shown(data::MAX_POINTS),
        if axis.unit.is_wavenumber() { (0, "Relative RMSE") } else { (1, "RMSE over peak") },
    );
    let [truth, recovered] = [&answers.truth, &answers.predicted].map(|rows| {
        shown
            .iter()
            .take(data::MAX_RECOVERED_SPECTRA)
            .map(|&index| thinned(axis, row(rows, index)))
            .collect()
    });
    let [errors, baseline_errors] = [kind, kind + 2]
        .map(|kind| shown.iter().filter_map(|&index| answers.errors[index].0[kind]).collect());
    let recovery = data::Recovery {
        axis: thinned_axis(axis),
        truth,
        recovered,
        error_label: Label::new(label, ""),
        errors,
        baseline_errors,
    };

    let mut table = CsvWriter::new(["row"].into_iter().chain(SPECTRUM_ERRORS));
    for (number, (errors, _)) in answers.rows.iter().zip(&answers.errors) {
        errors
            .iter()
            .fold(table.text(number.to_string()), |table, error| table.optional(*error))
            .end_row();
    }
    let spectra = [
        npy::header(answers.predicted.shape()),
        bytemuck::cast_slice(&flat(&answers.predicted)).to_vec(),
    ]
    .concat();
    let details = Evaluation { recovery: Some(recovery), ..Evaluation::default() };
    Outputs::default()
        .json(SCORES, &scores)
        .json(DETAILS, &details)
        .bytes(TABLE_FILE, table.finish())
        .bytes(SPECTRA_FILE, spectra)
}
