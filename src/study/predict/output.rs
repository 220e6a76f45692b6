//! Writes answers as a table, as posterior samples and as figures.

use std::collections::BTreeMap;

use ndarray::Array2;

use super::{Answer, Predictor};
use crate::files::CsvWriter;
use crate::numerics::random::Stream;
use crate::report::data::{Fit, Numbers};
use crate::report::{corner_figure, fit_figure};
use crate::study::stages::gallery::figure_axis;
use crate::study::stages::report::with_unit;
use crate::study::stages::scores::corner;

/// The columns that `predict` prints. The last two are there only where spectra are fitted.
pub const HEADERS: [&str; 11] = [
    "spectrum", "model", "target", "value", "low68", "high68", "low95", "high95", "status", "chi2",
    "dof",
];

impl Predictor {
    /// The columns of this predictor's table.
    pub fn headers(&self, chosen: &[String]) -> &'static [&'static str] {
        let is_fitted =
            self.checker.is_some() && self.first(&chosen[0]).description.inputs.is_spectrum();
        &HEADERS[..if is_fitted { 11 } else { 9 }]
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
                if let Some(fit) = &answer.fit {
                    table
                        .number(fit.misfit.chi2)
                        .text(fit.weighting.freedom().saturating_sub(fit.point.len()).to_string());
                }
                table.end_row();
            }
        }
    }

    /// The files about one spectrum, by name: the fit's figure and, if `shown`, each posterior's samples and corner plot.
    pub fn files(
        &self,
        data: &[f64],
        answer: &Answer,
        samples: usize,
        units: &BTreeMap<String, String>,
        shown: bool,
    ) -> Vec<(String, Vec<u8>)> {
        let mut files = Vec::new();
        if let Some(fit) = &answer.fit {
            // What a marginalised foreground explains is part of the fitted model.
            let model = data
                .iter()
                .zip(&fit.residual)
                .zip(&fit.weighting.sigma)
                .map(|((data, residual), sigma)| data - residual * sigma)
                .collect();
            let axis = figure_axis(self.axis(), &(0..self.axis().values.len()).collect::<Vec<_>>());
            let figure = Fit {
                axis,
                data: Numbers(data.to_vec()),
                model,
                signal: Numbers(fit.expected.signal.clone()),
                noise: Numbers(fit.weighting.sigma.clone()),
            };
            files.push(("fit.svg".to_owned(), fit_figure(&figure).into_bytes()));
        }
        for (name, posterior) in answer
            .models
            .iter()
            .filter(|_| shown)
            .filter_map(|(name, (_, posterior))| Some((name, posterior.as_ref()?)))
        {
            let variables = self.models[name].0.description.targets.variables();
            let normal = posterior.sample(&mut Stream::new(0, 0, "samples").row(0), samples);
            let natural = Array2::from_shape_fn(normal.dim(), |(row, index)| {
                variables[index].natural(variables[index].bounded(normal[[row, index]]))
            });
            let table = crate::study::stages::export::number_table(
                variables.iter().map(|variable| &variable.name),
                natural.view(),
            );
            // GetDist's chain: a weight and a log likelihood, then the values, with names and ranges in files beside it.
            let chain = natural
                .rows()
                .into_iter()
                .map(|row| {
                    row.iter().fold("1 0".to_owned(), |line, value| {
                        line + " " + ryu::Buffer::new().format(*value)
                    }) + "\n"
                })
                .collect::<String>();
            let lines = |line: fn(&crate::study::Variable) -> String| {
                variables.iter().map(line).collect::<String>().into_bytes()
            };
            let mut figure = corner(posterior, variables, None);
            figure.parameters.iter_mut().for_each(|marginal| with_unit(&mut marginal.label, units));
            files.extend([
                (format!("{name}.csv"), table),
                (format!("{name}.txt"), chain.into_bytes()),
                (format!("{name}.paramnames"), lines(|variable| format!("{}\n", variable.name))),
                (
                    format!("{name}.ranges"),
                    lines(|variable| {
                        format!("{} {} {}\n", variable.name, variable.range[0], variable.range[1])
                    }),
                ),
                (format!("{name}-corner.svg"), corner_figure(&figure).into_bytes()),
            ]);
        }
        files
    }
}
