//! Numerical integration.

use std::f64::consts::PI;

/// Simpson's rule over `2 × panels` equal intervals.
pub fn simpson(from: f64, to: f64, panels: usize, integrand: impl Fn(f64) -> f64) -> f64 {
    let step = (to - from) / (2 * panels) as f64;
    let inner: f64 = (1..2 * panels)
        .map(|i| integrand(from + step * i as f64) * if i % 2 == 1 { 4.0 } else { 2.0 })
        .sum();
    (integrand(from) + inner + integrand(to)) * step / 3.0
}

/// The nodes and weights of Gauss–Legendre quadrature on an interval, in ascending order.
pub fn gauss_legendre(from: f64, to: f64, count: usize) -> Vec<(f64, f64)> {
    let n = count as f64;
    let node = |i: usize| {
        let mut x = -libm::cos(PI * (i as f64 + 0.75) / (n + 0.5));
        let mut slope = 1.0;
        for _newton_step in 0..6 {
            let (mut lower, mut legendre) = (1.0, x);
            for order in (2..=count).map(|order| order as f64) {
                (lower, legendre) = (
                    legendre,
                    ((2.0 * order - 1.0) * x * legendre - (order - 1.0) * lower) / order,
                );
            }
            slope = n * (x * legendre - lower) / (x * x - 1.0);
            x -= legendre / slope;
        }
        (from + (to - from) * (x + 1.0) / 2.0, (to - from) / ((1.0 - x * x) * slope * slope))
    };
    (0..count).map(node).collect()
}
