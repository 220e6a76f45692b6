//! Regressors other than networks.
//!
//! A fitted model is a few plain arrays, and predictions come from those. Saved models therefore
//! outlive smartcore's versions, and a damaged one is refused when it is loaded.

mod neighbours;
mod ridge;
mod settings;
mod support_vector;
#[cfg(test)]
mod tests;
mod tree_fitting;
mod trees;

use ndarray::{Array, Array2, ArrayD, ArrayView2, Axis, Dimension};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use smartcore::linalg::basic::matrix::DenseMatrix;

pub use self::settings::RegressorSettings;
pub use self::tree_fitting::Trees;
use crate::numerics::random::Stream;

/// The most nodes, over all trees, that a model may come to have (3 GiB).
const MAX_NODES: f64 = 268_435_456.0;
/// Rows that one thread predicts at a time.
const ROWS_PER_TASK: usize = 256;

/// A kind of regressor with all its settings, which [`RegressorSettings`] describes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Regressor {
    /// The mean of trees grown on resampled rows (Breiman 2001); each split weighs every input.
    RandomForest(Trees),
    /// The mean of trees with random thresholds (Geurts, Ernst and Wehenkel 2006).
    ExtraTrees(Trees),
    /// A sum of trees, each fitted to the errors of those before it (Friedman 2001).
    BoostedTrees {
        /// The trees.
        #[serde(flatten)]
        trees: Trees,
        /// The share of each correction that is applied.
        shrinkage: f64,
    },
    /// The mean of the closest training rows, weighted by inverse distance.
    NearestNeighbours {
        /// How many.
        neighbours: usize,
    },
    /// Linear least squares with a penalty on the coefficients.
    Ridge {
        /// The weight of the squared coefficients.
        penalty: f64,
    },
    /// Support-vector regression with a Gaussian kernel.
    SupportVector {
        /// The weight of the squared coefficients, 1/C.
        penalty: f64,
        /// The error that is ignored.
        epsilon: f64,
        /// The kernel's sharpness.
        gamma: f64,
    },
}

impl Regressor {
    /// Fills in the defaults of a kind, or gives the key that does not apply and the reason.
    pub fn new(kind: &str, given: &RegressorSettings) -> Result<Self, (&'static str, String)> {
        let trees = |trees, depth, min_leaf| Trees {
            trees: given.trees.unwrap_or(trees),
            depth: given.depth.unwrap_or(depth),
            min_leaf: given.min_leaf.unwrap_or(min_leaf),
        };
        let regressor = match kind {
            "random-forest" => Self::RandomForest(trees(100, 32, 2)),
            "extra-trees" => Self::ExtraTrees(trees(100, 32, 2)),
            "boosted-trees" => Self::BoostedTrees {
                trees: trees(200, 6, 10),
                shrinkage: given.shrinkage.unwrap_or(0.1),
            },
            "nearest-neighbours" => {
                Self::NearestNeighbours { neighbours: given.neighbours.unwrap_or(5) }
            }
            "ridge" => Self::Ridge { penalty: given.penalty.unwrap_or(1.0) },
            "support-vector" => Self::SupportVector {
                penalty: given.penalty.unwrap_or(0.1),
                epsilon: given.epsilon.unwrap_or(0.1),
                gamma: given.gamma.unwrap_or(1.0),
            },
            _ => return Err(("kind", format!("`{kind}` is not a kind of regressor"))),
        };
        let taken = regressor.settings().keys();
        match given.keys().into_iter().find(|key| !taken.contains(key)) {
            Some(key) => Err((
                key,
                format!("`{key}` does not apply to {kind}, which takes `{}`", taken.join("`, `")),
            )),
            None => Ok(regressor),
        }
    }

    /// The settings that apply to this kind, every default written out.
    pub fn settings(&self) -> RegressorSettings {
        let none = RegressorSettings::default();
        let of_trees = |Trees { trees, depth, min_leaf }| RegressorSettings {
            trees: Some(trees),
            depth: Some(depth),
            min_leaf: Some(min_leaf),
            ..none
        };
        match *self {
            Self::RandomForest(trees) | Self::ExtraTrees(trees) => of_trees(trees),
            Self::BoostedTrees { trees, shrinkage } => {
                RegressorSettings { shrinkage: Some(shrinkage), ..of_trees(trees) }
            }
            Self::NearestNeighbours { neighbours } => {
                RegressorSettings { neighbours: Some(neighbours), ..none }
            }
            Self::Ridge { penalty } => RegressorSettings { penalty: Some(penalty), ..none },
            Self::SupportVector { penalty, epsilon, gamma } => RegressorSettings {
                penalty: Some(penalty),
                epsilon: Some(epsilon),
                gamma: Some(gamma),
                ..none
            },
        }
    }

    /// Refuses, with the reason, a training set that this method cannot handle.
    pub fn check_size(&self, rows: usize, inputs: usize, outputs: usize) -> Result<(), String> {
        if rows.min(inputs).min(outputs) == 0 {
            return Err("there is nothing to train on".into());
        }
        match *self {
            Self::RandomForest(trees)
            | Self::ExtraTrees(trees)
            | Self::BoostedTrees { trees, .. } => trees.check_size(rows, inputs, outputs),
            Self::NearestNeighbours { neighbours } if !(1..=rows).contains(&neighbours) => {
                Err(format!("{neighbours} neighbours cannot be found among {rows} training rows"))
            }
            Self::NearestNeighbours { .. } => neighbours::check_size(rows, inputs, outputs),
            Self::Ridge { .. } => ridge::check_size(inputs),
            Self::SupportVector { .. } => support_vector::check_size(rows, inputs, outputs),
        }
    }

    /// An estimate of the most bytes that [`Self::fit`] holds on the current pool's threads.
    pub fn memory(&self, rows: usize, inputs: usize, outputs: usize) -> u64 {
        let threads = rayon::current_num_threads() as f64;
        let (size, width) = (rows as f64, (inputs + outputs) as f64);
        let bytes = match self {
            Self::RandomForest(trees)
            | Self::ExtraTrees(trees)
            | Self::BoostedTrees { trees, .. } => trees.memory(rows, inputs, outputs, threads),
            Self::NearestNeighbours { .. } => 12.0 * size * width,
            Self::Ridge { .. } => 24.0 * width * (width + ridge::ROWS_AT_A_TIME as f64),
            Self::SupportVector { .. } => {
                8.0 * size * (size + 4.0 * width) * threads.min(outputs as f64)
            }
        };
        bytes as u64
    }

    /// Fits one row of `targets` to each row of `inputs`. The result is the same on any threads.
    pub fn fit(
        &self,
        inputs: ArrayView2<f32>,
        targets: ArrayView2<f32>,
        stream: Stream,
    ) -> Result<Fitted, String> {
        assert_eq!(inputs.nrows(), targets.nrows());
        self.check_size(inputs.nrows(), inputs.ncols(), targets.ncols())?;
        if inputs.iter().chain(&targets).any(|value| !value.is_finite()) {
            return Err("a scaled training value is too large for a 32-bit number".into());
        }
        let tensors = match *self {
            Self::RandomForest(trees) => trees.fit_forest(inputs, targets, false, stream)?,
            Self::ExtraTrees(trees) => trees.fit_forest(inputs, targets, true, stream)?,
            Self::BoostedTrees { trees, shrinkage } => {
                trees.fit_boosted(inputs, targets, shrinkage)?
            }
            Self::NearestNeighbours { .. } => neighbours::fit(inputs, targets),
            Self::Ridge { penalty } => ridge::fit(inputs, targets, penalty)?,
            Self::SupportVector { penalty, epsilon, gamma } => {
                support_vector::fit(inputs, targets, penalty, epsilon, gamma)?
            }
        };
        Fitted::new(self, tensors)
    }
}

/// A fitted model's arrays, by name.
type Tensors = Vec<(&'static str, ArrayD<f32>)>;

/// Predicts from checked arrays.
trait Predictor: std::fmt::Debug + Send + Sync {
    /// The numbers of inputs and outputs.
    fn widths(&self) -> (usize, usize);
    fn predict(&self, inputs: ArrayView2<f64>) -> Array2<f64>;
    fn tensors(&self) -> Tensors;
}

/// A trained regressor.
#[derive(Debug)]
pub struct Fitted(Box<dyn Predictor>);

impl Fitted {
    fn new(regressor: &Regressor, mut tensors: Tensors) -> Result<Self, String> {
        Self::load(regressor, &mut |wanted| {
            let index = tensors.iter().position(|(name, _)| *name == wanted)?;
            Some(tensors.swap_remove(index).1)
        })
    }

    /// Rebuilds a model from its [`Self::tensors`], checking them.
    pub fn from_tensors(
        regressor: &Regressor,
        tensor: &dyn Fn(&str) -> Option<ArrayD<f32>>,
    ) -> Result<Self, String> {
        Self::load(regressor, &mut |name| tensor(name))
    }

    fn load(regressor: &Regressor, source: Source) -> Result<Self, String> {
        let predictor: Box<dyn Predictor> = match *regressor {
            Regressor::RandomForest(_)
            | Regressor::ExtraTrees(_)
            | Regressor::BoostedTrees { .. } => Box::new(trees::TreeSum::load(source)?),
            Regressor::NearestNeighbours { neighbours } => {
                Box::new(neighbours::Neighbours::load(source, neighbours)?)
            }
            Regressor::Ridge { .. } => Box::new(ridge::Linear::load(source)?),
            Regressor::SupportVector { .. } => Box::new(support_vector::KernelSum::load(source)?),
        };
        let (inputs, outputs) = predictor.widths();
        require(inputs.min(outputs) > 0, "it has no inputs or no outputs").map(|()| Self(predictor))
    }

    /// The model's arrays, by name.
    pub fn tensors(&self) -> Vec<(String, ArrayD<f32>)> {
        self.0.tensors().into_iter().map(|(name, array)| (name.into(), array)).collect()
    }

    /// The number of values in a row of inputs.
    pub fn input_width(&self) -> usize {
        self.0.widths().0
    }

    /// The number of values in a prediction.
    pub fn output_width(&self) -> usize {
        self.0.widths().1
    }

    /// One prediction for each row, which must be [`Self::input_width`] long.
    pub fn predict(&self, inputs: ArrayView2<f32>) -> Array2<f32> {
        assert_eq!(inputs.ncols(), self.input_width());
        let mut outputs = Array2::zeros((inputs.nrows(), self.output_width()));
        let parts = outputs.axis_chunks_iter_mut(Axis(0), ROWS_PER_TASK).into_par_iter();
        parts.zip(inputs.axis_chunks_iter(Axis(0), ROWS_PER_TASK)).for_each(
            |(mut part, inputs)| {
                part.zip_mut_with(&self.0.predict(widen(inputs).view()), |out, x| *out = *x as f32);
            },
        );
        outputs
    }
}

/// Hands over a saved array by name.
type Source<'a> = &'a mut dyn FnMut(&str) -> Option<ArrayD<f32>>;

/// A finite array of the expected rank, in standard layout.
fn fetch<D: Dimension>(source: Source, name: &str) -> Result<Array<f32, D>, String> {
    let array = source(name).and_then(|array| array.into_dimensionality::<D>().ok());
    match array.filter(|array| array.iter().all(|value| value.is_finite())) {
        Some(array) if array.is_standard_layout() => Ok(array),
        Some(array) => Ok(array.as_standard_layout().into_owned()),
        None => Err(format!("the model's `{name}` is missing, misshapen or not finite")),
    }
}

fn require(sound: bool, fault: &str) -> Result<(), String> {
    sound.then_some(()).ok_or_else(|| format!("the model is damaged: {fault}"))
}

/// An f64 copy in standard layout.
fn widen(rows: ArrayView2<f32>) -> Array2<f64> {
    rows.as_standard_layout().mapv(f64::from)
}

fn narrow<D: Dimension>(array: &Array<f64, D>) -> ArrayD<f32> {
    array.mapv(|value| value as f32).into_dyn()
}

/// A copy for smartcore, column after column, as its trees read it.
fn dense<T: Copy + Into<f64>>(rows: ArrayView2<T>) -> DenseMatrix<f64> {
    let values = rows.t().iter().map(|value| (*value).into()).collect();
    DenseMatrix::new(rows.nrows(), rows.ncols(), values, true).expect("the values fill the shape")
}

/// Reads a smartcore model's private fields into `T`, through its serialised form.
fn fields<T: serde::de::DeserializeOwned>(
    model: Result<impl Serialize, smartcore::error::Failed>,
) -> Result<T, String> {
    let model = model.map_err(|cause| format!("smartcore could not fit the model: {cause}"))?;
    let fields = serde_json::to_vec(&model).and_then(|json| serde_json::from_slice(&json));
    fields.map_err(|cause| format!("smartcore's model could not be read: {cause}"))
}
