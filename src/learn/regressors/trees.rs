//! Predicts with a sum of decision trees, whichever method grew them.
//!
//! `nodes` has a row for each node, tree after tree and output after output. A split is
//! `[input, threshold, jump]`: values up to the threshold go on to the next row, and others `jump`
//! rows on. A leaf is `[0, value, 0]`. `sizes` gives each tree's number of rows, by output.

use ndarray::{Array1, Array2, ArrayView2, arr0};

use super::{Predictor, Source, Tensors, fetch, require};

pub(super) type Node = [f32; 3];

/// The value of the leaf that a row reaches.
pub(super) fn leaf(tree: &[Node], input: impl Fn(usize) -> f64) -> f64 {
    let mut place = 0;
    loop {
        let [feature, value, jump] = tree[place];
        if jump == 0.0 {
            return value.into();
        }
        place += if input(feature as usize) <= value.into() { 1 } else { jump as usize };
    }
}

/// The arrays of a model with these trees and this offset for each output.
pub(super) fn tensors(trees: Vec<Vec<Node>>, offset: Vec<f32>, inputs: usize) -> Tensors {
    let count = trees.len() / offset.len();
    let sizes = Array2::from_shape_fn((offset.len(), count), |(output, tree)| {
        trees[output * count + tree].len() as f32
    });
    let mut nodes = Vec::with_capacity(trees.iter().map(Vec::len).sum());
    trees.into_iter().for_each(|tree| nodes.extend(tree));
    TreeSum { nodes: nodes.into(), sizes, offset: offset.into(), inputs }.into_tensors()
}

#[derive(Clone, Debug)]
pub(super) struct TreeSum {
    nodes: Array2<f32>,
    sizes: Array2<f32>,
    offset: Array1<f32>,
    inputs: usize,
}

impl TreeSum {
    pub fn load(source: Source) -> Result<Self, String> {
        let model = Self {
            nodes: fetch(source, "nodes")?,
            sizes: fetch(source, "sizes")?,
            offset: fetch(source, "offset")?,
            inputs: fetch(source, "inputs").map(ndarray::Array0::into_scalar)? as usize,
        };
        let total: f64 = model.sizes.iter().map(|size| f64::from(*size)).sum();
        let fits = model.nodes.ncols() == 3
            && model.sizes.nrows() == model.offset.len()
            && model.sizes.iter().all(|size| *size >= 1.0 && size.fract() == 0.0)
            && total == model.nodes.nrows() as f64;
        require(fits, "its arrays do not fit together")?;
        // Every jump leads forward within its tree, so that every walk ends.
        let sound = |tree: &[Node]| {
            tree.iter().enumerate().all(|(place, &[feature, _, jump])| {
                jump == 0.0
                    || (jump >= 2.0
                        && (jump as usize) < tree.len() - place
                        && (feature as usize) < model.inputs)
            })
        };
        require(model.trees().all(|(_, tree)| sound(tree)), "a node leads out of its tree")?;
        Ok(model)
    }

    /// Each tree with its output.
    fn trees(&self) -> impl Iterator<Item = (usize, &[Node])> {
        let mut rest = self.nodes.as_slice().expect("standard layout").as_chunks().0;
        self.sizes.indexed_iter().map(move |((output, _), size)| {
            (output, rest.split_off(..*size as usize).expect("the sizes were checked"))
        })
    }

    fn into_tensors(self) -> Tensors {
        vec![
            ("nodes", self.nodes.into_dyn()),
            ("sizes", self.sizes.into_dyn()),
            ("offset", self.offset.into_dyn()),
            ("inputs", arr0(self.inputs as f32).into_dyn()),
        ]
    }
}

impl Predictor for TreeSum {
    fn widths(&self) -> (usize, usize) {
        (self.inputs, self.offset.len())
    }

    fn predict(&self, inputs: ArrayView2<f64>) -> Array2<f64> {
        let shape = (inputs.nrows(), self.offset.len());
        let mut sums = Array2::from_shape_fn(shape, |(_, output)| f64::from(self.offset[output]));
        for (output, tree) in self.trees() {
            for (sum, row) in sums.column_mut(output).iter_mut().zip(inputs.rows()) {
                *sum += leaf(tree, |feature| row[feature]);
            }
        }
        sums
    }

    fn tensors(&self) -> Tensors {
        self.clone().into_tensors()
    }
}
