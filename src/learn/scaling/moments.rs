//! Each channel's mean, variance and range, merged block by block (Chan, Golub and LeVeque 1983).

use ndarray::{Array1, Array2, Axis, Zip};

/// Values that differ by less than this share of their size count as equal.
pub(super) const ROUNDING: f64 = 1e-13;

pub(super) struct Moments {
    count: f64,
    pub mean: Array1<f64>,
    /// The sum of squared deviations from the mean.
    squares: Array1<f64>,
    pub low: Array1<f64>,
    pub high: Array1<f64>,
}

impl Moments {
    /// `None` if there are no rows.
    pub fn of(rows: &Array2<f64>) -> Option<Self> {
        let first = rows.axis_iter(Axis(0)).next()?;
        let count = rows.nrows() as f64;
        let (mut low, mut high) = (first.to_owned(), first.to_owned());
        let (mut mean, mut squares) = (Array1::zeros(first.len()), Array1::zeros(first.len()));
        for row in rows.rows() {
            Zip::from(&mut mean).and(row).and(first).for_each(|sum, x, first| *sum += x - first);
            low.zip_mut_with(&row, |low, &x| *low = if x < *low { x } else { *low });
            high.zip_mut_with(&row, |high, &x| *high = if x > *high { x } else { *high });
        }
        let mean = mean / count + first;
        for row in rows.rows() {
            Zip::from(&mut squares)
                .and(row)
                .and(&mean)
                .for_each(|sum, x: &f64, mean: &f64| *sum += (x - mean) * (x - mean));
        }
        Some(Self { count, mean, squares, low, high })
    }

    /// Takes in further rows of the same width.
    pub fn merge(&mut self, other: &Self) {
        let share = other.count / (self.count + other.count);
        let gap = &other.mean - &self.mean;
        self.squares += &(&other.squares + &gap * &gap * (self.count * share));
        self.mean += &(gap * share);
        self.low.zip_mut_with(&other.low, |low, &x| *low = if x < *low { x } else { *low });
        self.high.zip_mut_with(&other.high, |high, &x| *high = if x > *high { x } else { *high });
        self.count += other.count;
    }

    /// The standard deviations.
    pub fn deviation(&self) -> Array1<f64> {
        self.squares.mapv(|sum| (sum / self.count).sqrt())
    }

    /// One over each `spread`, or zero where the channel is constant up to rounding.
    pub fn scale(&self, spread: &Array1<f64>) -> Array1<f64> {
        // A channel near zero may hold the rounding errors of the larger ones.
        let largest = self.low.iter().chain(&self.high).fold(0.0, |most, x| x.abs().max(most));
        Zip::from(spread).and(&self.low).and(&self.high).map_collect(|&spread, low, high| {
            let rounding = (ROUNDING * low.abs().max(high.abs())).max(4.0 * f64::EPSILON * largest);
            match spread {
                _ if high - low <= rounding || spread < f64::MIN_POSITIVE => 0.0,
                f64::INFINITY => f64::NAN,
                _ => 1.0 / spread,
            }
        })
    }
}
