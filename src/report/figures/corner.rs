//! The corner plot of a posterior: each parameter's histogram and each pair's credible regions.

use plotters::style::RGBColor;

use crate::numerics::math::square;
use crate::report::data::{MAX_POSTERIOR_SAMPLES, Marginal, Posterior};
use crate::report::plot::*;
use crate::report::text;

pub const MAX_PARAMETERS: usize = 12;
/// Cells along each side of the grid on which a density is estimated.
const GRID: usize = 40;
/// The standard deviations from the grid's centre to its edge.
const REACH: f64 = 4.5;
/// The share of samples in each region, with its colour and name; the larger is drawn first.
const REGIONS: [(f64, RGBColor, &str); 2] =
    [(0.95, RGBColor(176, 212, 232), "95%"), (0.68, PALETTE[0], "68%")];

/// An SVG of the histograms and the 68% and 95% regions of a posterior's first twelve parameters.
pub fn corner_figure(posterior: &Posterior) -> String {
    figure(posterior).svg()
}

pub(super) fn figure(posterior: &Posterior) -> Figure {
    let parameters = &posterior.parameters[..posterior.parameters.len().min(MAX_PARAMETERS)];
    let count = parameters.len();
    let samples = Vec::from_iter(
        parameters.iter().map(|p| &p.samples[..p.samples.len().min(MAX_POSTERIOR_SAMPLES)]),
    );
    let ranges = Vec::from_iter(
        parameters.iter().zip(&samples).map(|(parameter, samples)| range(parameter, samples)),
    );
    let axis = |index: usize, bare: bool| Axis {
        bare,
        turned: true,
        ..Axis::new(text::label(&parameters[index].label)).over(ranges[index])
    };
    let truth_style = Style { weight: 0.7, ..Style::solid(PALETTE[1]) };
    let panel = |row: usize, column: usize| {
        let mut panel = Panel::new("", axis(column, row + 1 < count), axis(row, column > 0));
        if row == column {
            let counts = histogram(samples[row], ranges[row], 28);
            let top = 1.1 * counts.iter().copied().fold(1.0, f64::max);
            // A tick off the axis leaves it without any: the height of a histogram means nothing here.
            panel.y = Axis {
                bare: true,
                ticks: vec![(-top, String::new())],
                ..Axis::new("").over((0.0, top))
            };
            panel.add(Shape::Area, Style::solid(REGIONS[0].1), steps(ranges[row], &counts));
            panel.add(
                Shape::Line,
                Style { weight: 0.7, ..Style::series(0) },
                steps(ranges[row], &counts),
            );
        } else {
            for (outline, (_, colour, _)) in
                credible_regions(samples[column], samples[row]).into_iter().zip(REGIONS)
            {
                panel.add(Shape::Area, Style::solid(colour), outline);
            }
            let ends =
                parameters[row].truth.map(|y| [(ranges[column].0, y), (ranges[column].1, y)]);
            panel.add(Shape::Line, truth_style, ends.into_iter().flatten());
        }
        let ends = parameters[column]
            .truth
            .zip(panel.y.range)
            .map(|(x, (low, high))| [(x, low), (x, high)]);
        panel.add(Shape::Line, truth_style, ends.into_iter().flatten());
        panel
    };
    let places = (0..count).flat_map(|row| (0..count).map(move |column| (row, column)));
    let panels = places.map(|(row, column)| (column <= row).then(|| panel(row, column))).collect();
    let regions = REGIONS.iter().rev().filter(|_| count > 1);
    let mut legend = Vec::from_iter(
        regions.map(|&(_, colour, name)| (Shape::Area, Style::solid(colour), name.into())),
    );
    legend.extend(
        parameters
            .iter()
            .any(|p| p.truth.is_some())
            .then(|| (Shape::Line, truth_style, "truth".into())),
    );
    let side = (720.0 / count as f64).clamp(105.0, 220.0).round();
    Figure { panels, columns: count.max(1), frame: (side, side), packed: true, legend }
}

/// All but the farthest samples, and the truth.
fn range(parameter: &Marginal, samples: &[f64]) -> (f64, f64) {
    let mut sorted: Vec<f64> = samples.iter().copied().filter(|&value| drawable(value)).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    // A mixture often has a faint, wide component, which would squeeze the rest into a dot.
    let tail = sorted.len() / 200;
    let kept = sorted[tail..sorted.len() - tail].iter().copied();
    padded(extent(kept.chain(parameter.truth)).unwrap_or_default(), 0.15)
}

/// The outline of each of [`REGIONS`].
///
/// The density is estimated where the pair is uncorrelated, so that a thin ridge is resolved. Levels come from the
/// density at the samples, so smoothing does not inflate the regions.
fn credible_regions(xs: &[f64], ys: &[f64]) -> [Vec<Point>; 2] {
    let points = Vec::from_iter(
        xs.iter().zip(ys).map(|(&x, &y)| (x, y)).filter(|p| drawable(p.0) && drawable(p.1)),
    );
    let mean =
        |of: &dyn Fn(&Point) -> f64| points.iter().map(of).sum::<f64>() / points.len() as f64;
    let centre = (mean(&|p| p.0), mean(&|p| p.1));
    let variance = mean(&|p| square(p.0 - centre.0));
    let slope = mean(&|p| (p.0 - centre.0) * (p.1 - centre.1)) / variance;
    let across = |p: &Point| p.1 - centre.1 - slope * (p.0 - centre.0);
    let half = 0.5 * GRID as f64;
    let cell = (variance.sqrt() * REACH / half, mean(&|p| square(across(p))).sqrt() * REACH / half);
    if !(cell.0 > 0.0 && cell.1 > 0.0) {
        return Default::default();
    }

    // Each sample is shared between the four cells around it.
    let neighbours = |p: &Point| {
        let (u, v) = ((p.0 - centre.0) / cell.0 + half - 0.5, across(p) / cell.1 + half - 0.5);
        let within = 0.0..(GRID - 1) as f64;
        (within.contains(&u) && within.contains(&v)).then(|| {
            let (column, row) = (u as usize, v as usize);
            let (at, a, b) = (row * GRID + column, u - column as f64, v - row as f64);
            [
                (at, (1.0 - a) * (1.0 - b)),
                (at + 1, a * (1.0 - b)),
                (at + GRID, (1.0 - a) * b),
                (at + GRID + 1, a * b),
            ]
        })
    };
    let shares: Vec<_> = points.iter().map(neighbours).collect();
    let mut density = vec![0.0; GRID * GRID];
    for &(at, share) in shares.iter().flatten().flatten() {
        density[at] += share;
    }
    for _ in 0..4 {
        density = smoothed_and_transposed(&density);
    }
    let at_sample = |shares: &Option<[(usize, f64); 4]>| {
        shares.iter().flatten().map(|&(at, w)| w * density[at]).sum()
    };
    let mut heights: Vec<f64> = shares.iter().map(at_sample).collect();
    let (x_range, y_range) = (
        extent(xs.iter().copied()).unwrap_or_default(),
        extent(ys.iter().copied()).unwrap_or_default(),
    );
    REGIONS.map(|(share, ..)| {
        let outside = ((1.0 - share) * heights.len() as f64) as usize;
        let level = *heights.select_nth_unstable_by(outside, f64::total_cmp).1;
        // Smoothing must not carry a region past the edge of the prior, where the samples end.
        let restore = |(u, v): Point| {
            let dx = (u - half) * cell.0;
            let (x, y) = (centre.0 + dx, centre.1 + slope * dx + (v - half) * cell.1);
            (x.clamp(x_range.0, x_range.1), y.clamp(y_range.0, y_range.1))
        };
        contour::region(GRID, GRID, level, |x, y| density[y * GRID + x])
            .into_iter()
            .map(restore)
            .collect()
    })
}

fn smoothed_and_transposed(grid: &[f64]) -> Vec<f64> {
    let mut out = vec![0.0; GRID * GRID];
    for (y, row) in grid.chunks(GRID).enumerate() {
        for x in 0..GRID {
            out[x * GRID + y] =
                0.5 * row[x] + 0.25 * (row[x.saturating_sub(1)] + row[(x + 1).min(GRID - 1)]);
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numerics::random::{Stream, fill_normal};

    #[test]
    fn regions_of_a_thin_gaussian_have_the_exact_area() {
        let mut normal = vec![0.0; 8000];
        fill_normal(&mut Stream::new(1, 0, "corner").row(0), &mut normal);
        let (xs, scatter) = normal.split_at(4000);
        let ys: Vec<f64> = xs.iter().zip(scatter).map(|(x, e)| 3.0 * x + 0.01 * e).collect();
        for (outline, (share, ..)) in credible_regions(xs, &ys).iter().zip(REGIONS) {
            let exact = -2.0 * libm::log(1.0 - share) * std::f64::consts::PI * 0.01;
            assert!(
                (contour::area(outline) / exact - 1.0).abs() < 0.06,
                "{share}: {}",
                contour::area(outline)
            );
        }
    }
}
