//! Nearest neighbours: the model is its training rows, `points` and `targets`.

use ndarray::{Array2, ArrayView1, ArrayView2, Axis};

use super::{Predictor, Source, Tensors, fetch, require};
use crate::numerics::simd::vectorised;

/// The most values that a model may keep (1 GiB).
const MAX_VALUES: usize = 1 << 28;
const LANES: usize = 32;

pub(super) fn check_size(rows: usize, inputs: usize, outputs: usize) -> Result<(), String> {
    match rows.saturating_mul(inputs + outputs) {
        ..=MAX_VALUES => Ok(()),
        values => Err(format!(
            "nearest-neighbours keeps all {values} training values, and the limit is {MAX_VALUES}; \
             use fewer samples, or `whiten` the inputs"
        )),
    }
}

pub(super) fn fit(inputs: ArrayView2<f32>, targets: ArrayView2<f32>) -> Tensors {
    vec![("points", inputs.to_owned().into_dyn()), ("targets", targets.to_owned().into_dyn())]
}

/// Points laid out so that the distances to many are found at once.
#[derive(Debug)]
pub(super) struct Points {
    /// For each group of points, each coordinate of all its members.
    groups: Vec<[f32; LANES]>,
    pub shape: (usize, usize),
}

impl Points {
    pub fn new(points: Array2<f32>) -> Result<Self, String> {
        require(!points.is_empty(), "it has no points")?;
        let mut groups = Vec::new();
        for group in points.axis_chunks_iter(Axis(0), LANES) {
            let columns = group.columns().into_iter();
            groups.extend(
                columns.map(|column| std::array::from_fn(|i| column.get(i).map_or(0.0, |x| *x))),
            );
        }
        Ok(Self { groups, shape: points.dim() })
    }

    pub fn to_array(&self) -> Array2<f32> {
        Array2::from_shape_fn(self.shape, |(point, input)| {
            self.groups[point / LANES * self.shape.1 + input][point % LANES]
        })
    }

    pub fn squared_distances(&self, from: ArrayView1<f64>) -> Vec<f64> {
        let (from, mut distances) = (from.to_vec(), Vec::with_capacity(self.shape.0 + LANES));
        vectorised(
            #[inline(always)]
            || {
                for group in self.groups.chunks(from.len()) {
                    let mut sums = [0.0; LANES];
                    for (coordinates, x) in group.iter().zip(&from) {
                        for (sum, coordinate) in sums.iter_mut().zip(coordinates) {
                            let gap = f64::from(*coordinate) - x;
                            *sum += gap * gap;
                        }
                    }
                    distances.extend_from_slice(&sums);
                }
            },
        );
        distances.truncate(self.shape.0);
        distances
    }
}

#[derive(Debug)]
pub(super) struct Neighbours {
    points: Points,
    targets: Array2<f32>,
    count: usize,
}

impl Neighbours {
    pub fn load(source: Source, count: usize) -> Result<Self, String> {
        let points = Points::new(fetch(source, "points")?)?;
        let targets: Array2<f32> = fetch(source, "targets")?;
        let rows = points.shape.0;
        require(
            targets.nrows() == rows && (1..=rows).contains(&count),
            "its arrays do not fit together",
        )?;
        Ok(Self { points, targets, count })
    }

    /// The closest points, nearest first, with their squared distances. Ties go to the earlier.
    fn closest(&self, row: ArrayView1<f64>) -> Vec<(usize, f64)> {
        let mut closest: Vec<(usize, f64)> = Vec::with_capacity(self.count + 1);
        let mut bound = f64::INFINITY;
        for (point, distance) in self.points.squared_distances(row).into_iter().enumerate() {
            if distance < bound || closest.len() < self.count {
                closest.insert(
                    closest.partition_point(|(_, other)| *other <= distance),
                    (point, distance),
                );
                closest.truncate(self.count);
                bound = closest[closest.len() - 1].1;
            }
        }
        closest
    }
}

impl Predictor for Neighbours {
    fn widths(&self) -> (usize, usize) {
        (self.points.shape.1, self.targets.ncols())
    }

    fn predict(&self, inputs: ArrayView2<f64>) -> Array2<f64> {
        let mut outputs = Array2::zeros((inputs.nrows(), self.targets.ncols()));
        for (row, mut output) in inputs.rows().into_iter().zip(outputs.rows_mut()) {
            let closest = self.closest(row);
            // Points that coincide with the row take all the weight.
            let weight = |squared: f64| match closest[0].1 {
                0.0 => f64::from(squared == 0.0),
                _ => 1.0 / squared.sqrt(),
            };
            let total: f64 = closest.iter().map(|(_, squared)| weight(*squared)).sum();
            for &(point, squared) in &closest {
                let share = weight(squared) / total;
                output
                    .zip_mut_with(&self.targets.row(point), |sum, y| *sum += share * f64::from(*y));
            }
        }
        outputs
    }

    fn tensors(&self) -> Tensors {
        fit(self.points.to_array().view(), self.targets.view())
    }
}
