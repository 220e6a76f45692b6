//! Made-up studies with the shapes and magnitudes of real ones.

use ndarray::Array2;

use crate::numerics::math::{linspace, square};
use crate::numerics::random::{Generator, Stream, fill_normal, uniform};
use crate::report::data::*;

const PARAMETERS: [(&str, &str, f64, f64); 10] = [
    ("J_z0", "", 9.27, 27.81),
    ("X_z0", "", 4.34, 13.02),
    ("T_z0", "", 4.89, 14.65),
    ("a3", "", 0.027, 0.030),
    ("M_min", "Msun", 1e9, 5.5e10),
    ("zeta", "", 18.0, 200.0),
    ("a0", "", 2.97, 3.64),
    ("a1", "", -2.45, -2.37),
    ("a2", "", -0.082, -0.079),
    ("centre", "MHz", 78.1, 78.5),
];

/// Makes the parts of a study. Every number passes through `distort`, and every list has at most `longest` items.
pub struct Maker {
    generator: Generator,
    pub distort: fn(f64) -> f64,
    pub longest: usize,
    /// Appended to every name.
    pub suffix: String,
}

impl Maker {
    pub fn new() -> Self {
        Self {
            generator: Stream::new(1, 0, "report").row(0),
            distort: |x| x,
            longest: usize::MAX,
            suffix: "".into(),
        }
    }

    fn name(&self, name: &str) -> String {
        format!("{name}{}", self.suffix)
    }

    fn numbers(&self, values: impl IntoIterator<Item = f64>) -> Numbers {
        values.into_iter().take(self.longest).map(self.distort).collect()
    }

    fn normal(&mut self, count: usize) -> Vec<f64> {
        let mut values = vec![0.0; count];
        fill_normal(&mut self.generator, &mut values);
        values
    }

    fn uniform(&mut self, count: usize) -> Vec<f64> {
        (0..count).map(|_| uniform(&mut self.generator)).collect()
    }

    fn label(&self, parameter: usize) -> Label {
        Label::new(self.name(PARAMETERS[parameter].0), PARAMETERS[parameter].1)
    }

    pub fn score(&self, test: &str, model: &str, target: &str, metrics: &[(&str, f64)]) -> Score {
        let metrics =
            metrics.iter().map(|&(name, value)| (name.into(), (self.distort)(value))).collect();
        let target =
            if ["mean", "signal"].contains(&target) { target.into() } else { self.name(target) };
        Score { test: self.name(test), model: self.name(model), target, metrics }
    }

    fn scores(&mut self, test: &str, targets: usize, error: f64) -> Vec<Score> {
        let error = error * (1.0 + 0.06 * self.normal(1)[0]);
        let score = |target: &str, error: f64, range: Option<f64>| {
            let mut metrics = vec![("r2", 1.0 - 12.0 * square(error)), ("rmse_scaled", error)];
            metrics.extend(range.map(|range| ("rmse", range * error)));
            self.score(test, "main", target, &metrics)
        };
        let each = PARAMETERS[..targets].iter().zip(linspace(0.5, 1.5, targets));
        each.map(|(p, k)| score(p.0, k * error, Some(p.3 - p.2)))
            .chain([score("mean", error, None)])
            .collect()
    }

    fn axis(&self, kind: SpectrumKind) -> SpectrumAxis {
        let (label, values, segments) = match kind {
            SpectrumKind::Global => {
                (Label::new("Frequency", "MHz"), linspace(40.0, 200.0, 128), vec![])
            }
            SpectrumKind::Power => (
                Label::new("k", "1/Mpc"),
                linspace(0.17, 0.35, 64),
                vec![self.name("z = 7"), self.name("z = 9")],
            ),
        };
        SpectrumAxis { kind, label, values: self.numbers(values), segments }
    }

    /// Signals, each plus `foreground` times a power law.
    fn spectra(&mut self, kind: SpectrumKind, foreground: f64) -> Vec<Numbers> {
        let value = |x: f64, u: f64| match kind {
            SpectrumKind::Global => {
                -0.2 * u * libm::exp(-square((x - 0.3 * u - 0.1) / 0.1))
                    + foreground * (1.0 + u) * libm::pow(0.25 + x, -2.5)
            }
            SpectrumKind::Power => {
                (libm::exp(5.0 * u) + foreground * (1.0 + u)) * (1.0 + (2.0 * x).fract())
            }
        };
        let spectrum =
            |maker: &Self, u: f64| maker.numbers((0..128).map(|i| value(f64::from(i) / 128.0, u)));
        self.uniform(MAX_GALLERY_SPECTRA)
            .into_iter()
            .take(self.longest)
            .map(|u| spectrum(self, u))
            .collect()
    }

    fn gallery(&mut self, kind: SpectrumKind) -> Gallery {
        let (foreground, sigma) =
            if kind == SpectrumKind::Power { (1e10, 3.0) } else { (200.0, 1e-4) };
        let level = |name: &str, k: f64| NamedSpectrum {
            name: self.name(name),
            values: self.numbers(linspace(k * sigma, sigma, 128)),
        };
        let noise = vec![level("noise: ska", 2.0), level("noise: hera", 30.0)];
        let (signals, observed) = (self.spectra(kind, 0.0), self.spectra(kind, foreground));
        Gallery { axis: self.axis(kind), signals, foregrounds: observed.clone(), observed, noise }
    }

    fn training(&mut self) -> Training {
        let curve = |epoch: usize| 0.1 / (1.0 + epoch as f64) + 1e-3;
        let wobble = self
            .normal(300)
            .into_iter()
            .enumerate()
            .map(|(epoch, n)| curve(epoch) * (1.3 + 0.05 * n));
        Training {
            model: self.name("main"),
            recipe: self
                .name("whiten to 19 components; 4 residual blocks of 128; Adam for 300 epochs"),
            train_loss: self.numbers((0..300).map(curve)),
            validation_loss: self.numbers(wobble),
        }
    }

    fn evaluation(&mut self, test: &str, targets: usize, error: f64) -> Evaluation {
        let predictions = |index: usize| {
            let (name, _, low, high) = PARAMETERS[index];
            let truth =
                Vec::from_iter(self.uniform(MAX_POINTS).iter().map(|u| low + u * (high - low)));
            let predicted = self
                .normal(MAX_POINTS)
                .into_iter()
                .zip(&truth)
                .map(|(n, t)| t + n * error * (high - low));
            let predicted = self.numbers(predicted);
            Predictions {
                target: self.name(name),
                label: self.label(index),
                truth: self.numbers(truth),
                predicted,
            }
        };
        let predictions = (0..targets).map(predictions).collect();
        Evaluation {
            test: self.name(test),
            model: self.name("main"),
            predictions,
            ..Evaluation::default()
        }
    }

    pub fn posterior(&mut self, targets: usize) -> Posterior {
        let shared = self.normal(MAX_POSTERIOR_SAMPLES);
        let marginal = |index: usize| {
            let (_, _, low, high) = PARAMETERS[index];
            let bend = |s: f64| [s, -s, 0.5 * square(s) - 0.5, 0.0][index % 4];
            let own = self.normal(MAX_POSTERIOR_SAMPLES).into_iter().zip(&shared);
            let samples = self.numbers(
                own.map(|(n, &s)| low + (high - low) * (0.5 + 0.05 * (bend(s) + 0.4 * n))),
            );
            Marginal {
                label: self.label(index),
                samples,
                truth: Some((self.distort)(0.5 * (low + high))),
            }
        };
        Posterior { parameters: (0..targets).map(marginal).collect() }
    }

    fn calibration(&mut self, targets: usize) -> Calibration {
        let nominal = linspace(0.0, 1.0, 21);
        let actual = self.numbers(nominal.iter().map(|p| p - 0.15 * p * (1.0 - p)));
        let tarp = Coverage { nominal: self.numbers(nominal), actual };
        let parameter = |parameter: &(&str, &str, f64, f64)| ParameterCalibration {
            name: self.name(parameter.0),
            ranks: self
                .normal(20.min(self.longest))
                .iter()
                .map(|n| (50.0 + 7.0 * n) as usize)
                .collect(),
            coverage: tarp.clone(),
        };
        let parameters = PARAMETERS[..targets].iter().map(parameter).collect();
        Calibration {
            tests: 1000,
            parameters,
            tarp,
            verdicts: vec![self.name("The intervals are slightly too narrow.")],
        }
    }

    pub fn fit(&mut self) -> Fit {
        let kind = SpectrumKind::Global;
        let (model, signal) =
            (self.spectra(kind, 200.0).pop().unwrap_or_default(), self.spectra(kind, 0.0).pop());
        let data =
            self.normal(128).iter().zip(model.iter()).map(|(n, value)| value + 0.02 * n).collect();
        Fit {
            axis: self.axis(kind),
            data,
            model,
            signal: signal.unwrap_or_default(),
            noise: self.numbers([0.02; 128]),
        }
    }

    fn study(
        &self,
        keys: &[&str],
        cells: Vec<Vec<(String, Option<f64>)>>,
        trials: usize,
        runs: Vec<Run>,
    ) -> Study {
        let value = |(text, number): (String, Option<f64>)| SweptValue {
            text: self.name(&text),
            number: number.map(self.distort),
        };
        Study {
            name: self.name("example"),
            description: self.name("tanh signal under foregrounds and 1000 h of noise"),
            spec: self.name("version = 1\nseed = 21\n\n[parameters]\nJ_z0 = [9.27, 27.81]"),
            notes: vec![self.name("A plain Hammersley design is the same in every trial.")],
            keys: keys.iter().map(|key| self.name(key)).collect(),
            cells: cells
                .into_iter()
                .map(|cell| Cell { values: cell.into_iter().map(value).collect() })
                .collect(),
            trials,
            runs,
            failures: Vec::new(),
        }
    }

    /// Three samplers at each of `sizes` sample sizes, tested on three designs.
    pub fn sampling_study(&mut self, sizes: usize, trials: usize) -> Study {
        let (mut cells, mut runs) = (Vec::new(), Vec::new());
        for (sampler, skill) in [("random", 1.1), ("latin-hypercube", 1.05), ("hammersley", 1.0)] {
            for size in (1..=sizes).map(|step| 10_000 * step * step * step) {
                let error = skill * libm::pow(size as f64, -0.25);
                for trial in 0..trials {
                    let mut run = Run { cell: cells.len(), trial, ..Run::default() };
                    let tests = if sizes > 3 {
                        &["holdout"][..]
                    } else {
                        &["holdout", "random", "hammersley"]
                    };
                    run.scores = tests
                        .iter()
                        .flat_map(|test| self.scores(test, if sizes > 3 { 2 } else { 10 }, error))
                        .collect();
                    if trial == 0 && cells.len() < 20 {
                        let rows = 1000.min(self.longest);
                        let points =
                            Array2::from_shape_vec((rows, 10), self.uniform(rows * 10)).unwrap();
                        let projections =
                            crate::report::projections(points.mapv(self.distort).view());
                        let parameters = PARAMETERS.map(|p| self.name(p.0)).into();
                        let (sampler, discrepancy) =
                            (self.name(sampler), Some((self.distort)(0.2 * error)));
                        run.design = Some(Design {
                            sampler,
                            size,
                            parameters,
                            projections,
                            discrepancy,
                            estimated: size > 10_000,
                        });
                        run.gallery = Some(self.gallery(SpectrumKind::Global));
                        run.models = vec![self.training()];
                        run.evaluations = vec![self.evaluation("holdout", 10, error)];
                    }
                    runs.push(run);
                }
                cells.push(vec![(sampler.into(), None), (size.to_string(), Some(size as f64))]);
            }
        }
        self.study(&["sampler.method", "sampler.samples"], cells, trials, runs)
    }

    /// A posterior of six parameters with a forecast, in one cell for each integration time.
    pub fn posterior_study(&mut self, hours: &[f64]) -> Study {
        let run = |(cell, hours): (usize, &f64)| {
            let error = 0.3 / hours.sqrt();
            let mut scores = self.scores("holdout", 6, error);
            for score in &mut scores {
                score.metrics.extend([("coverage68".into(), 0.664), ("coverage95".into(), 0.941)]);
            }
            let forecast = |index: usize| {
                let width = (self.distort)(error * (PARAMETERS[index].3 - PARAMETERS[index].2));
                let (test, model, label) =
                    (self.name("fiducial"), self.name("main"), self.label(index));
                Forecast {
                    test,
                    model,
                    label,
                    width68: Some(width * (1.2 + 0.002 * hours)),
                    fisher_width68: Some(width),
                }
            };
            let forecasts = (0..6).map(forecast).collect();
            let (calibration, example) = (Some(self.calibration(6)), Some(self.posterior(6)));
            let evaluations =
                vec![Evaluation { calibration, example, ..self.evaluation("holdout", 6, error) }];
            let (gallery, models) =
                (Some(self.gallery(SpectrumKind::Global)), vec![self.training()]);
            Run { cell, scores, forecasts, evaluations, gallery, models, ..Run::default() }
        };
        let runs = hours.iter().enumerate().map(run).collect();
        match hours {
            [_] => self.study(&[], vec![vec![]], 1, runs),
            _ => {
                let cells = hours
                    .iter()
                    .map(|hours| vec![(format!("{hours} h"), Some(3600.0 * hours))])
                    .collect();
                self.study(&["corruptions.noise.duration"], cells, 1, runs)
            }
        }
    }

    /// A denoiser and an estimator of power spectra at two redshifts.
    pub fn power_study(&mut self) -> Study {
        let kind = SpectrumKind::Power;
        let mut scores = self.scores("holdout", 2, 0.05);
        let errors = [("relative_rmse", 0.21), ("peak_relative_rmse", 0.12)];
        let baselines = [("baseline_relative_rmse", 3.4), ("baseline_peak_relative_rmse", 1.9)];
        scores.push(self.score("holdout", "denoiser", "signal", &[errors, baselines].concat()));
        let truth = self.spectra(kind, 0.0);
        let recovered = truth
            .iter()
            .map(|spectrum| spectrum.iter().map(|value| 1.1 * value).collect())
            .collect();
        let errors = self.normal(100).into_iter().map(|n| 0.2 * libm::exp(n));
        let (axis, error_label) = (self.axis(kind), Label::new("Relative RMSE", ""));
        let errors = self.numbers(errors);
        let baseline_errors = errors.iter().map(|error| 5.0 * error).collect();
        let recovery =
            Some(Recovery { axis, truth, recovered, error_label, errors, baseline_errors });
        let denoiser = Evaluation {
            model: self.name("denoiser"),
            recovery,
            ..self.evaluation("holdout", 0, 0.0)
        };
        let row = |y: usize| {
            let wave = |x: f64, y: f64| {
                libm::sin(0.13 * x + 2.0 * libm::sin(0.1 * y)) + libm::cos(0.17 * y + 0.05 * x)
            };
            let cells = self.uniform(MAX_SLICE_SIDE).into_iter().enumerate();
            self.numbers(cells.map(|(x, u)| {
                if wave(x as f64, y as f64) > 0.4 { 0.0 } else { 1.0 - 0.3 * u * u * u }
            }))
        };
        let neutral_fraction = (0..MAX_SLICE_SIDE).map(row).collect();
        let slice = Some(Slice {
            box_size: (self.distort)(215.0),
            neutral_fraction,
            caption: self.name("z = 9"),
        });
        let (gallery, evaluations) =
            (Some(self.gallery(kind)), vec![denoiser, self.evaluation("holdout", 2, 0.05)]);
        self.study(
            &[],
            vec![vec![]],
            1,
            vec![Run { scores, gallery, evaluations, slice, ..Run::default() }],
        )
    }
}
