//! Draws a design. Each column is an output of its own, so that a stage depends only on those it reads.

use ndarray::Array2;
use serde::Serialize;

use crate::engine::{Context, Outputs, Profile, Result, Task, Work};
use crate::report::{self, data};
use crate::sampling::{Design, Method, discrepancy, unit_points};
use crate::spec::sections::Sampler;
use crate::spec::{plain_text, without_nulls};
use crate::study::values::{Named, Prior, Seed};

/// The output that describes the design for the report. No parameter can have this name.
pub const DESIGN: &str = "the design";

#[derive(Serialize)]
pub struct Sample {
    sampler: Settings,
    parameters: Named<Prior>,
    /// The order of the dimensions.
    dimensions: Vec<String>,
    /// Nothing, for a design that is the same in every trial.
    #[serde(flatten)]
    seed: Option<Seed>,
    purpose: &'static str,
}

#[derive(Serialize)]
struct Settings {
    method: Method,
    samples: usize,
    points: Named<Option<usize>>,
    randomize: bool,
}

impl Sample {
    /// The design of a checked sampler over parameters that all vary.
    pub fn new(
        sampler: &Sampler,
        parameters: Named<Prior>,
        seed: Seed,
        purpose: &'static str,
    ) -> Self {
        let (method, dimensions) =
            (sampler.method, parameters.names().cloned().collect::<Vec<_>>());
        let listed = sampler.points.as_ref().filter(|points| !points.is_empty());
        let samples = sampler
            .samples
            .unwrap_or_else(|| listed.into_iter().flat_map(|points| points.values()).product());
        let fits = |side: &usize| {
            side.checked_pow(dimensions.len() as u32).is_some_and(|total| total <= samples)
        };
        let even = (method == Method::Grid && listed.is_none())
            .then(|| (1..=samples).take_while(fits).last().unwrap_or(1));
        let along =
            |name: &String| (name.clone(), listed.map_or(even, |points| points.get(name).copied()));
        let points: Named<_> =
            dimensions.iter().filter(|_| method == Method::Grid).map(along).collect();
        let samples =
            if points.0.is_empty() { samples } else { points.values().flatten().product() };
        let is_random = !method.is_fixed_sequence();
        let seed = (is_random || sampler.randomize || points.values().any(Option::is_none))
            .then_some(seed);
        Self {
            sampler: Settings {
                method,
                samples,
                points,
                randomize: sampler.randomize && !is_random,
            },
            parameters,
            dimensions,
            seed,
            purpose,
        }
    }

    pub fn rows(&self) -> usize {
        self.sampler.samples
    }

    /// Whether every trial gets the same points.
    pub fn is_fixed(&self) -> bool {
        self.seed.is_none()
    }
}

impl Task for Sample {
    fn profile(&self) -> Profile {
        let bytes = 8 * (self.rows() * self.dimensions.len()) as u64;
        Profile {
            memory: (16 << 20) + 4 * bytes,
            disk: bytes + 50_000,
            ..Profile::light("sample", 1)
        }
    }

    fn start<'a>(&'a self, _: Context<'a>) -> Result<Work<'a>> {
        let Settings { method, samples, ref points, randomize } = self.sampler;
        let grid_points: Vec<_> = (0..self.dimensions.len())
            .map(|dimension| points.0.get(dimension).and_then(|(_, count)| *count))
            .collect();
        let stream = self.seed.unwrap_or(Seed { seed: 0, trial: 0 }).stream(self.purpose);
        let columns = unit_points(&Design {
            method,
            samples,
            randomize,
            dimensions: &self.dimensions,
            grid_points: &grid_points,
            stream,
        });
        let measured = discrepancy(&columns);
        let design = data::Design {
            sampler: plain_text(&without_nulls(&method)),
            size: samples,
            parameters: self.dimensions.clone(),
            projections: report::projections(
                Array2::from_shape_fn((samples, columns.len()), |(row, dimension)| {
                    columns[dimension][row]
                })
                .view(),
            ),
            discrepancy: Some(measured.centered_squared.max(0.0).sqrt()),
            estimated: measured.relative_error.is_some(),
        };
        let add = |outputs: Outputs, ((name, prior), column): (&(String, Prior), Vec<f64>)| {
            outputs.numbers(
                name,
                &column.into_iter().map(|position| prior.at(position)).collect::<Vec<_>>(),
            )
        };
        self.parameters
            .0
            .iter()
            .zip(columns)
            .fold(Outputs::default().json(DESIGN, &design), add)
            .done()
    }
}
