//! The spectrum to expect at any point of the prior, and the best fit of that to a measured one.

use ndarray::{Array2, Axis};
use serde::{Deserialize, Serialize};

use super::model::Model;
use super::values::{Prior, row};
use crate::numerics::least_squares::{Damped, components};
use crate::numerics::linalg::orthonormal_rows;
use crate::numerics::math::dot;
use crate::physics::corruptions::{Corruptor, Setup};
use crate::physics::signals::{Formula, Signal};

/// The step of a derivative across a prior's range. An emulator's is larger, since it works in single precision.
const FORMULA_STEP: f64 = 1e-6;
const EMULATOR_STEP: f64 = 2e-3;
const MOST_ITERATIONS: usize = 60;
/// A fit ends when a step lowers χ² by less than this.
const NEGLIGIBLE_GAIN: f64 = 0.05;

/// A simulation in full, with nothing left in files.
#[derive(Clone, Serialize, Deserialize)]
pub struct Physics {
    /// The signal, unless an emulator stands in for it.
    pub formula: Option<Formula>,
    /// The parameters of the formula or the emulator, and then those of the corruptions.
    pub parameters: Vec<(String, Prior)>,
    /// How many of them are the signal's.
    pub signal_parameters: usize,
    pub setup: Setup,
}

enum Source {
    Formula(Box<dyn Signal>),
    Emulator(Box<Model>),
}

/// [`Physics`] ready to run. A point gives the position of each varying parameter in its prior, from 0 to 1.
pub struct Forward {
    pub physics: Physics,
    source: Source,
    pub corruptor: Corruptor,
    /// The terms of a marginalised foreground.
    terms: Option<Array2<f64>>,
}

/// A signal and what it would be observed as, without random errors.
#[derive(Clone)]
pub struct Expected {
    pub signal: Vec<f64>,
    pub observed: Vec<f64>,
}

/// Turns differences into units of their errors, and removes what a marginalised foreground could explain.
pub struct Weighting {
    pub sigma: Vec<f64>,
    ignored: Option<Array2<f64>>,
}

impl Weighting {
    /// `(a − b) / σ`, without the ignored terms.
    pub fn residual(&self, a: &[f64], b: &[f64]) -> Vec<f64> {
        let mut residual: Vec<_> =
            a.iter().zip(b).zip(&self.sigma).map(|((a, b), sigma)| (a - b) / sigma).collect();
        if let Some(basis) = &self.ignored {
            for (index, size) in components(basis, &residual).into_iter().enumerate() {
                residual
                    .iter_mut()
                    .zip(row(basis, index))
                    .for_each(|(value, term)| *value -= size * term);
            }
        }
        residual
    }

    /// The number of values that can differ independently.
    pub fn freedom(&self) -> usize {
        self.sigma.len() - self.ignored.as_ref().map_or(0, Array2::nrows)
    }
}

impl Forward {
    /// `emulator` is used where the physics has no formula.
    pub fn new(physics: Physics, emulator: Option<Model>) -> Option<Self> {
        let channels = &physics.setup.axis.values;
        let source = physics
            .formula
            .map(|formula| Source::Formula(formula.prepare(channels)))
            .or(emulator.map(|model| Source::Emulator(Box::new(model))))?;
        let marginalised = physics
            .setup
            .foreground
            .as_ref()
            .filter(|(foreground, _)| foreground.is_marginalised());
        Some(Self {
            source,
            corruptor: Corruptor::new(&physics.setup),
            terms: marginalised.and_then(|(foreground, _)| foreground.terms(channels)),
            physics,
        })
    }

    /// The parameters that make up a point.
    pub fn varying(&self) -> impl Iterator<Item = &(String, Prior)> {
        self.physics.parameters.iter().filter(|(_, prior)| prior.varies())
    }

    /// Every parameter's value at a point.
    pub fn values(&self, point: &[f64]) -> Vec<f64> {
        let mut positions = point.iter();
        self.physics
            .parameters
            .iter()
            .map(|(_, prior)| {
                prior.at(if prior.varies() {
                    *positions.next().expect("a point is whole")
                } else {
                    0.0
                })
            })
            .collect()
    }

    fn signal(&self, values: &[f64]) -> Vec<f64> {
        let mut signal = vec![0.0; self.physics.setup.axis.width()];
        match &self.source {
            Source::Formula(formula) => formula.fill(values, &mut signal),
            Source::Emulator(model) => {
                let inputs = model
                    .description
                    .inputs
                    .scored(ndarray::aview1(values).insert_axis(Axis(0)).to_owned());
                signal = model.predict(inputs.view()).map_or_else(
                    |_| vec![f64::NAN; signal.len()],
                    |predicted| predicted.into_iter().collect(),
                );
            }
        }
        signal
    }

    fn observe(&self, values: &[f64], signal: Vec<f64>) -> Expected {
        let mut observed = vec![0.0; signal.len()];
        self.corruptor.expected(&values[self.physics.signal_parameters..], &signal, &mut observed);
        Expected { signal, observed }
    }

    /// The spectrum for a value of every parameter.
    pub fn expected(&self, values: &[f64]) -> Expected {
        self.observe(values, self.signal(&values[..self.physics.signal_parameters]))
    }

    /// The weighting for errors of this size in each channel.
    pub fn weighting(&self, sigma: Vec<f64>) -> Weighting {
        Weighting {
            ignored: self
                .terms
                .as_ref()
                .map(|terms| orthonormal_rows((terms / &ndarray::aview1(&sigma)).view())),
            sigma,
        }
    }

    /// How many parts of a point are the signal's; they come first.
    fn signal_parts(&self) -> usize {
        let of_signal = &self.physics.parameters[..self.physics.signal_parameters];
        of_signal.iter().filter(|(_, prior)| prior.varies()).count()
    }

    /// The spectrum at a point that shares its parts before `first` with the point of `known`.
    fn expected_near(&self, point: &[f64], first: usize, known: &Expected) -> Expected {
        if first < self.signal_parts() {
            self.expected(&self.values(point))
        } else {
            self.observe(&self.values(point), known.signal.clone())
        }
    }

    /// The weighted derivative of the spectrum along each part of a point, where it is `here`.
    pub fn slopes(&self, point: &[f64], here: &Expected, weighting: &Weighting) -> Array2<f64> {
        self.slopes_from(0, point, here, weighting)
    }

    fn slopes_from(
        &self,
        first: usize,
        point: &[f64],
        here: &Expected,
        weighting: &Weighting,
    ) -> Array2<f64> {
        let shape = (point.len() - first, here.observed.len());
        let mut slopes = Vec::with_capacity(shape.0 * shape.1);
        for part in first..point.len() {
            let is_emulated = part < self.signal_parts() && self.physics.formula.is_none();
            let size = if is_emulated { EMULATOR_STEP } else { FORMULA_STEP };
            let (step, mut moved) = (if point[part] < 0.5 { size } else { -size }, point.to_vec());
            moved[part] += step;
            let there = self.expected_near(&moved, part, here);
            let (changes, per_step) =
                (weighting.residual(&there.observed, &here.observed), step.recip());
            slopes.extend(changes.iter().map(|change| change * per_step));
        }
        Array2::from_shape_vec(shape, slopes).expect("the rows are whole")
    }

    /// The point of least χ² that can be reached from `point`, where the spectrum is `here`, within the prior.
    pub fn fit(
        &self,
        data: &[f64],
        weighting: &Weighting,
        point: Vec<f64>,
        here: Expected,
    ) -> (Vec<f64>, Expected) {
        let mut fit = Attempt::new(point, here, data, weighting);
        // The corruptions go first: the error of a foreground would throw the signal far from a good start.
        if self.signal_parts() > 0 {
            fit = self.descend(self.signal_parts(), fit, data, weighting);
        }
        let Attempt { point, expected, .. } = self.descend(0, fit, data, weighting);
        (point, expected)
    }

    /// Levenberg and Marquardt's method, on the parts of a point from `first` on.
    fn descend(
        &self,
        first: usize,
        mut best: Attempt,
        data: &[f64],
        weighting: &Weighting,
    ) -> Attempt {
        if first == best.point.len() || !best.chi2.is_finite() {
            return best;
        }
        let step = |problem: &Damped, from: &Attempt| {
            let mut point = from.point.clone();
            let room: Vec<_> = point[first..].iter().map(|place| [-place, 1.0 - place]).collect();
            let steps = problem.solve_within(&from.residual, &room);
            for (place, step) in point[first..].iter_mut().zip(steps) {
                *place = (*place + step).clamp(0.0, 1.0);
            }
            let expected = self.expected_near(&point, first, &from.expected);
            Attempt::new(point, expected, data, weighting)
        };
        let mut damping = 1.0;
        for _ in 0..MOST_ITERATIONS {
            let (slopes, before) =
                (self.slopes_from(first, &best.point, &best.expected, weighting), best.chi2);
            while best.chi2 == before && damping < 1e3 * (before + 1e3) {
                // A second step with the same slopes is cheap, and leads back into a valley that curves.
                let trial = Damped::new(slopes.view(), damping).map(|problem| {
                    let once = step(&problem, &best);
                    let twice = step(&problem, &once);
                    if twice.chi2 < once.chi2 { twice } else { once }
                });
                match trial {
                    Some(trial) if trial.chi2 < before => {
                        (best, damping) = (trial, (damping / 10.0).max(0.1));
                    }
                    _ => damping *= 20.0,
                }
            }
            if before - best.chi2 < NEGLIGIBLE_GAIN.max(1e-5 * best.chi2) {
                break;
            }
        }
        best
    }
}

/// A point that a fit has tried.
struct Attempt {
    point: Vec<f64>,
    expected: Expected,
    residual: Vec<f64>,
    chi2: f64,
}

impl Attempt {
    fn new(point: Vec<f64>, expected: Expected, data: &[f64], weighting: &Weighting) -> Self {
        let residual = weighting.residual(data, &expected.observed);
        Self { chi2: dot(&residual, &residual), point, expected, residual }
    }
}
