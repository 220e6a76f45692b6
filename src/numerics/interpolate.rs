//! Interpolation between tabulated points.

/// The interval of the ascending `knots` that holds `x`, or the nearest one, and how far along it `x` lies.
pub fn bracket(knots: &[f64], x: f64) -> (usize, f64) {
    let left = knots.partition_point(|&knot| knot <= x).clamp(1, knots.len() - 1) - 1;
    (left, (x - knots[left]) / (knots[left + 1] - knots[left]))
}

/// Linear interpolation over at least two ascending knots, constant beyond the ends.
pub fn linear(knots: &[f64], values: &[f64], x: f64) -> f64 {
    let (left, along) = bracket(knots, x);
    values[left] + along.clamp(0.0, 1.0) * (values[left + 1] - values[left])
}

/// A natural cubic spline.
#[derive(Clone, Debug)]
pub struct Spline {
    knots: Vec<f64>,
    values: Vec<f64>,
    curvatures: Vec<f64>,
}

impl Spline {
    /// The spline through at least two points, with ascending knots.
    pub fn new(knots: Vec<f64>, values: Vec<f64>) -> Self {
        let count = knots.len();
        let slope = |i: usize| (values[i + 1] - values[i]) / (knots[i + 1] - knots[i]);
        let (mut upper, mut curvatures) = (vec![0.0; count], vec![0.0; count]);
        for i in 1..count - 1 {
            let (before, after) = (knots[i] - knots[i - 1], knots[i + 1] - knots[i]);
            let pivot = 2.0 * (before + after) - before * upper[i - 1];
            upper[i] = after / pivot;
            curvatures[i] = (6.0 * (slope(i) - slope(i - 1)) - before * curvatures[i - 1]) / pivot;
        }
        for i in (1..count - 1).rev() {
            curvatures[i] -= upper[i] * curvatures[i + 1];
        }
        Self { knots, values, curvatures }
    }

    /// The value at `x`. Beyond the ends the outermost cubic continues.
    pub fn at(&self, x: f64) -> f64 {
        let (left, b) = bracket(&self.knots, x);
        let (a, width) = (1.0 - b, self.knots[left + 1] - self.knots[left]);
        let bend = (a * a - 1.0) * a * self.curvatures[left]
            + (b * b - 1.0) * b * self.curvatures[left + 1];
        a * self.values[left] + b * self.values[left + 1] + bend * width * width / 6.0
    }
}

/// Moves a power spectrum onto other wavenumbers, by a spline in log k and log power.
///
/// A spectrum that touches zero, as a fully ionised one does, has no logarithm and is joined by
/// straight lines in log k instead.
pub fn resample_power(from: &[f64], power: &[f64], onto: &[f64]) -> Vec<f64> {
    let logs = |values: &[f64]| values.iter().map(|&value| libm::log(value)).collect::<Vec<_>>();
    let (knots, onto) = (logs(from), logs(onto));
    if power.iter().all(|&value| value > 0.0) {
        let spline = Spline::new(knots, logs(power));
        onto.iter().map(|&x| libm::exp(spline.at(x))).collect()
    } else {
        onto.iter().map(|&x| linear(&knots, power, x)).collect()
    }
}
