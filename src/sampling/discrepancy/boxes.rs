//! Estimates the discrepancies of a large design in time proportional to its size.
//!
//! Each squared discrepancy is an integral, over a family of boxes, of (share of the points in
//! the box − its volume)². Boxes are drawn in proportion to their volume, with sides on a fixed
//! irregular lattice, so that counting the points in one is an intersection of bit sets.

use super::{Discrepancy, mean_product, power, random_centered_squared};
use crate::numerics::math::square;
use crate::numerics::random::{Generator, Stream, below, uniform};
use crate::numerics::simd::vectorised;
use crate::sampling::latin_hypercube::strata;

/// Lattice lines inside each dimension, one at a random place in each equal slice.
const LINES: usize = 128;
const BOXES: usize = 2048;
/// Points are counted 64 times this many at a time.
const WORDS: usize = 32;

/// The stretch between two lattice lines, around the ends if `from > to`.
/// Line 0 is at zero, and line `LINES + 1` at one.
struct Side {
    dimension: usize,
    from: usize,
    to: usize,
}

struct Region {
    sides: Vec<Side>,
    volume: f64,
    count: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Centered,
    WrapAround,
    Star,
}

impl Family {
    /// The weight of leaving a dimension unbounded, and the mean length of a side.
    fn weights(self) -> (f64, f64) {
        match self {
            Self::Centered => (1.0, 0.25),
            Self::WrapAround => (1.0, 0.5),
            Self::Star => (0.0, 0.5),
        }
    }

    fn draw(self, lattice: &[Vec<f64>], generator: &mut Generator) -> Region {
        let (unbounded, mean_length) = self.weights();
        let mut region = Region { sides: Vec::new(), volume: 1.0, count: 0 };
        for (dimension, lines) in lattice.iter().enumerate() {
            if uniform(generator) * (unbounded + mean_length) < unbounded {
                continue;
            }
            loop {
                let line = 1 + below(generator, LINES);
                let (from, to) = match self {
                    Self::WrapAround => (1 + below(generator, LINES), line),
                    Self::Centered if lines[line] > 0.5 => (line, LINES + 1),
                    Self::Centered | Self::Star => (0, line),
                };
                let length = lines[to] - lines[from] + f64::from(from > to);
                if uniform(generator) < length {
                    region.sides.push(Side { dimension, from, to });
                    region.volume *= length;
                    break;
                }
            }
        }
        region
    }

    /// The squared discrepancy and its relative standard error.
    fn integrate(
        self,
        regions: &[Region],
        columns: &[Vec<f64>],
        points: usize,
    ) -> Option<[f64; 2]> {
        let size = points as f64;
        // Where few boxes hold a point, the pairing of each point with itself is summed exactly.
        let sparse = regions.iter().filter(|region| region.volume * size < 1.0).count() > BOXES / 2;
        let diagonal = match self {
            _ if !sparse => 0.0,
            Self::Centered => mean_product(columns, points, |x| 1.0 + (x - 0.5).abs()) / size,
            Self::WrapAround => power(1.5, columns) / size,
            Self::Star => return None,
        };
        let (unbounded, mean_length) = self.weights();
        let weight = power(unbounded + mean_length, columns);
        let term = |region: &Region| {
            let share = region.count as f64 / size;
            let own = if sparse { share / size } else { 0.0 };
            diagonal + weight * (square(share - region.volume) - own) / region.volume
        };
        let mean = regions.iter().map(term).sum::<f64>() / BOXES as f64;
        let scatter = regions.iter().map(|region| square(term(region) - mean)).sum::<f64>().sqrt();
        Some([mean, scatter / BOXES as f64 / mean.abs()])
    }
}

pub(super) fn estimate(columns: &[Vec<f64>], points: usize) -> Discrepancy {
    // Every design meets the same boxes, which sharpens comparisons between them.
    let generator = &mut Stream::new(0, 0, "discrepancy").row(0);
    let lattice: Vec<Vec<f64>> =
        columns.iter().map(|_| [vec![0.0], strata(LINES, generator), vec![1.0]].concat()).collect();
    let families = [Family::Centered, Family::WrapAround, Family::Star];
    let mut regions: Vec<Region> =
        (0..3 * BOXES).map(|index| families[index / BOXES].draw(&lattice, generator)).collect();
    vectorised(
        #[inline(always)]
        || count(&mut regions, &lattice, columns, points),
    );
    let [centered, wrapped, star] = std::array::from_fn(|index| {
        families[index].integrate(&regions[index * BOXES..][..BOXES], columns, points)
    });
    let star = star.map(|[squared, error]| [squared.sqrt(), error / 2.0]);
    let [centered, wrapped] = [centered, wrapped].map(|figure| figure.expect("only a star fails"));
    Discrepancy {
        centered_squared: centered[0],
        wrap_around_squared: wrapped[0],
        l2_star: star.map(|[value, _]| value),
        min_distance: None,
        points_used: points,
        relative_error: Some(centered[1].max(wrapped[1]).max(star.map_or(0.0, |[_, error]| error))),
        random_centered_squared: random_centered_squared(columns, points),
    }
}

#[inline(always)]
fn count(regions: &mut [Region], lattice: &[Vec<f64>], columns: &[Vec<f64>], points: usize) {
    // For each dimension and line, one bit for each point that lies before the line.
    let mut before = vec![[[0u64; WORDS]; LINES + 2]; columns.len()];
    for start in (0..points).step_by(64 * WORDS) {
        for ((sets, lines), column) in before.iter_mut().zip(lattice).zip(columns) {
            sets.fill([0; WORDS]);
            for (point, &x) in column[start..].iter().take(64 * WORDS).enumerate() {
                let line = 1 + ((x * LINES as f64) as usize).min(LINES - 1);
                sets[line + usize::from(x >= lines[line])][point / 64] |= 1 << (point % 64);
            }
            for line in 1..LINES + 2 {
                let earlier = sets[line - 1];
                sets[line].iter_mut().zip(earlier).for_each(|(word, earlier)| *word |= earlier);
            }
        }
        for region in &mut *regions {
            let mut inside = before[0][LINES + 1];
            for side in &region.sides {
                let sets = &before[side.dimension];
                let wraps = if side.from > side.to { u64::MAX } else { 0 };
                for ((word, from), to) in
                    inside.iter_mut().zip(&sets[side.from]).zip(&sets[side.to])
                {
                    *word &= from ^ to ^ wraps;
                }
            }
            region.count += inside.iter().map(|word| u64::from(word.count_ones())).sum::<u64>();
        }
    }
}
