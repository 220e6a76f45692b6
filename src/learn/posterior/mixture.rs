//! One posterior: a mixture of Gaussians with full covariances.

use ndarray::{Array1, Array2};

use super::normal::{probability_and_density, rough_quantile, to_unit};
use crate::numerics::math::square;
use crate::numerics::random::{Generator, fill_normal, uniform};
use crate::numerics::simd::vectorised;

/// The number of network outputs that describe a mixture.
pub fn outputs(dimensions: usize, components: usize) -> usize {
    components * (dimensions + dimensions * (dimensions + 1) / 2 + 1)
}

/// A posterior over parameters that were mapped by [`super::to_normal`].
///
/// A network's outputs come in groups, each with one value per component: the means μᵢ, the log
/// scales sᵢ, the couplings cᵢⱼ for j < i (row by row), and the logits of the weights. Within a
/// component, each `exp(sᵢ) (zᵢ − μᵢ + Σⱼ cᵢⱼ (zⱼ − μⱼ))` is an independent standard normal number, so
/// these are the rows of a Cholesky factor of the precision.
#[derive(Clone, Debug)]
pub struct Mixture {
    components: Vec<Gaussian>,
}

#[derive(Clone, Debug)]
struct Gaussian {
    weight: f64,
    mean: Array1<f64>,
    /// The lower Cholesky factor of the covariance.
    factor: Array2<f64>,
}

impl Gaussian {
    fn deviation(&self, dimension: usize) -> f64 {
        self.factor.row(dimension).iter().map(|&x| square(x)).sum::<f64>().sqrt()
    }
}

impl Mixture {
    /// Reads one row of a network's outputs, and stretches each dimension about its mean by its
    /// `widening`: 1 leaves it as trained.
    ///
    /// # Panics
    /// If the row's length is not a value of [`outputs`], or `widening` is too short.
    pub fn new(row: &[f32], dimensions: usize, widening: &[f64]) -> Self {
        let groups = outputs(dimensions, 1);
        let count = row.len() / groups;
        assert!(count > 0 && count * groups == row.len(), "not the outputs of a mixture");
        let largest = row[row.len() - count..].iter().copied().fold(f32::MIN, f32::max);
        let read = |component: usize| {
            let value = |group: usize| f64::from(row[group * count + component]);
            let mut factor = Array2::zeros((dimensions, dimensions));
            let mut coupling = 2 * dimensions;
            for i in 0..dimensions {
                factor[[i, i]] = libm::exp(-value(dimensions + i));
                for j in 0..i {
                    for k in 0..=j {
                        factor[[i, k]] -= value(coupling) * factor[[j, k]];
                    }
                    coupling += 1;
                }
            }
            let weight = libm::exp(value(groups - 1) - f64::from(largest));
            Gaussian { weight, mean: (0..dimensions).map(value).collect(), factor }
        };
        let mut mixture = Self { components: (0..count).map(read).collect() };
        let total: f64 = mixture.components.iter().map(|gaussian| gaussian.weight).sum();
        mixture.components.iter_mut().for_each(|gaussian| gaussian.weight /= total);
        for (dimension, &stretch) in widening[..dimensions].iter().enumerate() {
            let centre = mixture.mean(dimension);
            for Gaussian { mean, factor, .. } in &mut mixture.components {
                mean[dimension] = centre + stretch * (mean[dimension] - centre);
                factor.row_mut(dimension).mapv_inplace(|x| stretch * x);
            }
        }
        mixture
    }

    fn average(&self, quantity: impl Fn(&Gaussian) -> f64) -> f64 {
        self.components.iter().map(|gaussian| gaussian.weight * quantity(gaussian)).sum()
    }

    /// The number of parameters.
    pub fn dimensions(&self) -> usize {
        self.components[0].mean.len()
    }

    /// The mean of one dimension.
    pub fn mean(&self, dimension: usize) -> f64 {
        self.average(|gaussian| gaussian.mean[dimension])
    }

    /// The mean of [`to_unit`] of one dimension: the parameter's mean position in its range.
    pub fn unit_mean(&self, dimension: usize) -> f64 {
        self.average(|g| to_unit(g.mean[dimension] / (1.0 + square(g.deviation(dimension))).sqrt()))
    }

    /// The probability that one dimension lies below `z`.
    pub fn cdf(&self, dimension: usize, z: f64) -> f64 {
        self.average(|g| to_unit((z - g.mean[dimension]) / g.deviation(dimension)))
    }

    /// The value that one dimension lies below with a probability strictly between 0 and 1.
    pub fn quantile(&self, dimension: usize, probability: f64) -> f64 {
        self.quantiles(dimension, [probability])[0]
    }

    /// [`Self::quantile`] of several probabilities, which are found side by side in one vector.
    pub fn quantiles<const N: usize>(&self, dimension: usize, probabilities: [f64; N]) -> [f64; N] {
        let part = |g: &Gaussian| (g.weight, g.mean[dimension], g.deviation(dimension));
        let parts: Vec<_> = self.components.iter().map(part).collect();
        // The answer lies among the components' own quantiles. Newton's method finds it, and a step
        // that would leave the bracket, or is not half the last one, is replaced by bisection.
        let (mut z, mut low, mut high) = ([0.0; N], [f64::INFINITY; N], [f64::NEG_INFINITY; N]);
        for (lane, normal) in probabilities.map(rough_quantile).into_iter().enumerate() {
            for (weight, mean, deviation) in &parts {
                z[lane] += weight * (mean + normal * deviation);
                low[lane] = low[lane].min(mean + (normal - 1e-3) * deviation);
                high[lane] = high[lane].max(mean + (normal + 1e-3) * deviation);
            }
        }
        let mut last_step = [f64::INFINITY; N];
        for _ in 0..200 {
            let ((below, density), before) = (marginal(&parts, z), z);
            for lane in 0..N {
                let excess = below[lane] - probabilities[lane];
                if excess.abs() < 1e-12 || last_step[lane] == 0.0 {
                    continue;
                }
                *(if excess > 0.0 { &mut high[lane] } else { &mut low[lane] }) = z[lane];
                let newton = z[lane] - excess / density[lane];
                let trusted = low[lane] < newton
                    && newton < high[lane]
                    && (newton - z[lane]).abs() < 0.5 * last_step[lane];
                z[lane] = if trusted { newton } else { 0.5 * (low[lane] + high[lane]) };
                last_step[lane] = (z[lane] - before[lane]).abs();
            }
            if z == before {
                break;
            }
        }
        z
    }

    /// The marginal density of one dimension.
    pub fn density(&self, dimension: usize, z: f64) -> f64 {
        self.average(|gaussian| {
            let deviation = gaussian.deviation(dimension);
            libm::exp(-0.5 * square((z - gaussian.mean[dimension]) / deviation))
                / (deviation * std::f64::consts::TAU.sqrt())
        })
    }

    /// Independent samples, one in each row.
    pub fn sample(&self, generator: &mut Generator, count: usize) -> Array2<f64> {
        let dimensions = self.dimensions();
        let mut values = vec![0.0; count * dimensions];
        fill_normal(generator, &mut values);
        for sample in values.chunks_mut(dimensions) {
            let mut left = uniform(generator);
            let chosen = self.components.iter().find(|gaussian| {
                left -= gaussian.weight;
                left < 0.0
            });
            let Gaussian { mean, factor, .. } = chosen.unwrap_or(&self.components[0]);
            // From the last dimension back, so that each still finds the normal numbers it needs.
            for i in (0..dimensions).rev() {
                sample[i] = mean[i] + (0..=i).map(|k| factor[[i, k]] * sample[k]).sum::<f64>();
            }
        }
        Array2::from_shape_vec((count, dimensions), values).expect("the sizes agree")
    }
}

/// The distribution function and the density at each `z`, given each component's weight, mean and deviation.
fn marginal<const N: usize>(parts: &[(f64, f64, f64)], z: [f64; N]) -> ([f64; N], [f64; N]) {
    vectorised(
        #[inline(always)]
        || {
            let (mut below, mut density) = ([0.0; N], [0.0; N]);
            for (weight, mean, deviation) in parts {
                let scale = deviation.recip();
                for lane in 0..N {
                    let (own_below, own_density) =
                        probability_and_density((z[lane] - mean) * scale);
                    below[lane] += weight * own_below;
                    density[lane] += weight * scale * own_density;
                }
            }
            (below, density)
        },
    )
}
