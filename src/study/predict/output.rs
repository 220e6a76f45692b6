//! Writes answers as a table, as posterior samples and as figures.

use ndarray::{Array1, Axis};

use super::{Answer, Predictor};
use crate::files::CsvWriter;
use crate::learn::posterior::Mixture;
use crate::numerics::random::Stream;
use crate::report::data::{Fit, Numbers};
use crate::report::{corner_figure, fit_figure};
use crate::study::Variable;
use crate::study::check::{Checker, Verdict};
use crate::study::stages::export::{channel_table, number_table};
use crate::study::stages::gallery::figure_axis;
use crate::study::stages::report::with_unit;
use crate::study::stages::scores::corner;

/// Names and contents.
type Files = Vec<(String, Vec<u8>)>;

/// The columns that `predict` prints. The last two are there only where spectra are fitted.
const HEADERS: [&str; 11] = [
    "spectrum", "model", "target", "value", "low68", "high68", "low95", "high95", "status", "chi2",
    "dof",
];

impl Predictor {
    /// What fits the rows that the `chosen` models take, if anything does.
    fn fitter(&self, chosen: &[String]) -> Option<&Checker> {
        self.checker.as_ref().filter(|_| self.takes_spectra(chosen))
    }

    /// The columns of this predictor's table.
    pub fn headers(&self, chosen: &[String]) -> &'static [&'static str] {
        &HEADERS[..if self.fitter(chosen).is_some() { 11 } else { 9 }]
    }

    /// Adds a row for each target of each model. A spectrum's targets are its channels. Values are left out unless `shown`.
    pub fn tabulate(
        &self,
        table: &mut CsvWriter,
        chosen: &[String],
        name: &str,
        answer: &Answer,
        shown: bool,
    ) {
        let status = if answer.objection.is_some() {
            "outside"
        } else if answer.is_checked {
            "ok"
        } else {
            "unchecked"
        };
        let fit = self.fitter(chosen).map(|checker| {
            let fit = answer.fit.as_ref().filter(|fit| fit.misfit.chi2.is_finite());
            let freedom = fit.and_then(|fit| checker.freedom(fit));
            [fit.map(|fit| fit.misfit.chi2), freedom.map(|freedom| freedom as f64)]
        });
        for model in chosen {
            let (description, said) =
                (&self.models[model].0.description, answer.models.get(model).filter(|_| shown));
            let (variables, axis) = (description.targets.variables(), &description.axis);
            let channels = if variables.is_empty() { axis.shown() } else { Vec::new() };
            for index in 0..description.targets.width(axis) {
                table.text(name).text(model);
                match variables.get(index) {
                    Some(variable) => table.text(&variable.name),
                    None if axis.segments() == 1 => table.number(channels[index]),
                    None => table.text(format!(
                        "{} at z={}",
                        channels[index % channels.len()],
                        axis.redshifts[index / channels.len()]
                    )),
                };
                let limits = said.and_then(|(_, posterior)| {
                    Some(variables.get(index)?.limits(posterior.as_ref()?, index))
                });
                for value in [said.map(|(values, _)| values[index])]
                    .into_iter()
                    .chain((0..4).map(|limit| limits.map(|limits| limits[limit])))
                {
                    table.optional(value.map(|value| {
                        variables.get(index).map_or(value, |variable| variable.natural(value))
                    }));
                }
                table.text(status);
                if let Some(fit) = fit {
                    fit.iter().fold(&mut *table, |table, &value| table.optional(value));
                }
                table.end_row();
            }
        }
    }

    /// The files about one spectrum: its fit and, if `shown`, the fit's parameters and each posterior.
    pub fn files(&self, data: &[f64], answer: &Answer, samples: usize, shown: bool) -> Files {
        let mut files = Vec::new();
        if let (Some(fit), Some(checker)) = (&answer.fit, &self.checker) {
            files.extend(self.fit_files(data, fit));
            files
                .extend(shown.then(|| ("fit-parameters.csv".to_owned(), best_point(checker, fit))));
        }
        for (name, (_, posterior)) in answer.models.iter().filter(|_| shown) {
            if let Some(posterior) = posterior {
                files.extend(self.posterior_files(name, posterior, samples));
            }
        }
        files
    }

    fn fit_files(&self, data: &[f64], fit: &Verdict) -> Files {
        let (axis, signal, sigma) = (self.axis(), &fit.expected.signal, &fit.weighting.sigma);
        // What a marginalised foreground explains is part of the fitted model.
        let residual: Vec<_> = fit.residual.iter().zip(sigma).map(|(a, b)| a * b).collect();
        let model: Vec<_> = data.iter().zip(&residual).map(|(a, b)| a - b).collect();
        let columns = [
            ("data", data),
            ("model", &model),
            ("signal", signal),
            ("residual", &residual),
            ("sigma", sigma),
        ];
        let table = channel_table(axis, &columns);
        let figure = Fit {
            axis: figure_axis(axis, &Vec::from_iter(0..axis.values.len())),
            data: Numbers(data.to_vec()),
            model: Numbers(model),
            signal: Numbers(signal.clone()),
            noise: Numbers(sigma.clone()),
        };
        vec![
            ("fit.csv".to_owned(), table),
            ("fit.svg".to_owned(), fit_figure(&figure).into_bytes()),
        ]
    }

    fn posterior_files(&self, name: &str, posterior: &Mixture, count: usize) -> Files {
        let variables = self.models[name].0.description.targets.variables();
        let mut samples = posterior.sample(&mut Stream::new(0, 0, "samples").row(0), count);
        for (variable, mut column) in variables.iter().zip(samples.columns_mut()) {
            column.mapv_inplace(|normal| variable.natural(variable.bounded(normal)));
        }
        let table = number_table(variables.iter().map(|variable| &variable.name), samples.view());
        // GetDist's chain: a weight and a log likelihood, then the values, with names and ranges in files beside it.
        let mut chain = String::new();
        for row in String::from_utf8_lossy(&table).lines().skip(1) {
            chain.extend(["1 0 ", &row.replace(',', " "), "\n"]);
        }
        let lines = |line: fn(&Variable) -> String| variables.iter().map(line).collect::<String>();
        let names = lines(|variable| format!("{}\n", variable.name));
        let ranges =
            lines(|Variable { name, range: [low, high], .. }| format!("{name} {low} {high}\n"));
        let mut figure = corner(posterior, variables, None);
        for marginal in &mut figure.parameters {
            with_unit(&mut marginal.label, &self.units);
        }
        vec![
            (format!("{name}-samples.csv"), table),
            (format!("{name}-corner.svg"), corner_figure(&figure).into_bytes()),
            (format!("{name}.txt"), chain.into_bytes()),
            (format!("{name}.paramnames"), names.into_bytes()),
            (format!("{name}.ranges"), ranges.into_bytes()),
        ]
    }
}

/// The parameters of the best fit, as `simulate --parameters` reads them.
fn best_point(Checker { forward, .. }: &Checker, fit: &Verdict) -> Vec<u8> {
    let values = Array1::from(forward.values(&fit.point)).insert_axis(Axis(0));
    number_table(forward.physics.parameters.iter().map(|(name, _)| name), values.view())
}
