//! The Fisher bound on the widths of a forecast.

use std::collections::BTreeMap;

use serde::Serialize;

use super::calibrate::Simulator;
use crate::engine::{Context, Outputs, Profile, Result, Task, Work};
use crate::numerics::least_squares::Damped;
use crate::study::check::Tolerance;
use crate::study::values::Variable;

/// The full width of the central 68% interval of each target, on its scored scale.
pub const WIDTHS: &str = "widths";
/// The precision of a uniform prior of unit width, which keeps what the data leave free from being infinite.
const PRIOR_PRECISION: f64 = 12.0;

#[derive(Serialize)]
pub struct Fisher {
    #[serde(flatten)]
    pub simulator: Simulator,
    /// The position of each varying parameter in its prior.
    pub point: Vec<f64>,
    pub targets: Vec<Variable>,
}

impl Task for Fisher {
    fn profile(&self) -> Profile {
        Profile::light("fisher", 1)
    }

    fn start<'a>(&'a self, context: Context<'a>) -> Result<Work<'a>> {
        let forward = self.simulator.open(context)?;
        let expected = forward.expected(&forward.values(&self.point));
        let weighting =
            Tolerance::default().weighting(&forward, &expected.signal, &expected.observed);
        let problem =
            Damped::new(forward.slopes(&self.point, &expected, &weighting).view(), PRIOR_PRECISION);
        let width = |target: &Variable| {
            let value = |point: &[f64]| {
                let values = forward.values(point);
                Some(
                    target.scored(
                        target
                            .factors
                            .iter()
                            .map(|name| Some(values[self.simulator.priors.position(name)?]))
                            .product::<Option<f64>>()?,
                    ),
                )
            };
            let slope = |part: usize| {
                let (mut moved, step) =
                    (self.point.clone(), if self.point[part] < 0.5 { 1e-6 } else { -1e-6 });
                moved[part] += step;
                Some((value(&moved)? - value(&self.point)?) / step)
            };
            let width = 2.0
                * problem
                    .as_ref()?
                    .variance(&(0..self.point.len()).map(slope).collect::<Option<Vec<_>>>()?)
                    .sqrt();
            width.is_finite().then(|| (target.name.clone(), width))
        };
        Outputs::default()
            .json(WIDTHS, &self.targets.iter().filter_map(width).collect::<BTreeMap<_, _>>())
            .done()
    }
}
