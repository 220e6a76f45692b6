//! Grows forests and boosted trees with smartcore, and copies them into plain nodes.

use ndarray::ArrayView2;
use rand::Rng;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use smartcore::ensemble::extra_trees_regressor::{
    ExtraTreesRegressor, ExtraTreesRegressorParameters,
};
use smartcore::ensemble::random_forest_regressor::{
    RandomForestRegressor, RandomForestRegressorParameters,
};
use smartcore::tree::decision_tree_regressor::{
    DecisionTreeRegressor, DecisionTreeRegressorParameters,
};

use super::trees::{self, Node};
use super::{MAX_NODES, Tensors, dense, fields};
use crate::numerics::random::Stream;

/// smartcore grows a forest on one thread, so it is asked for several of this size.
const TREES_PER_TASK: usize = 10;
/// Keeps a tree's jumps, and the index of an input, exact in 32-bit floats.
const MAX_ROWS_OR_INPUTS: usize = 1 << 23;

/// The number and size of the trees for each output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trees {
    /// How many.
    pub trees: usize,
    /// The most splits from the root to a leaf.
    pub depth: u16,
    /// The fewest training rows in a leaf.
    pub min_leaf: usize,
}

impl Trees {
    /// The most nodes that one tree can have.
    fn nodes(&self, rows: usize) -> f64 {
        2.0 * libm::exp2(self.depth.into()).min(rows.div_ceil(self.min_leaf.max(1)) as f64)
    }

    pub(super) fn check_size(
        &self,
        rows: usize,
        inputs: usize,
        outputs: usize,
    ) -> Result<(), String> {
        let nodes = self.nodes(rows) * self.trees as f64 * outputs as f64;
        if rows.max(inputs) > MAX_ROWS_OR_INPUTS {
            Err(format!(
                "trees take up to {MAX_ROWS_OR_INPUTS} rows or inputs, not {}",
                rows.max(inputs)
            ))
        } else if nodes > MAX_NODES {
            Err(format!(
                "{} trees for each of {outputs} targets could grow to {nodes:.1e} nodes on {rows} rows, and \
                 the limit is {MAX_NODES:.1e}; raise `min_leaf`, or lower `trees` or `depth`",
                self.trees
            ))
        } else {
            Ok(())
        }
    }

    pub(super) fn memory(&self, rows: usize, inputs: usize, outputs: usize, threads: f64) -> f64 {
        let (values, nodes) = (rows as f64 * inputs as f64, self.nodes(rows));
        // A task holds two sorted orders of the rows, and its trees in smartcore's form and as text.
        let task = 16.0 * values + 400.0 * nodes * TREES_PER_TASK as f64;
        8.0 * values + threads * task + 24.0 * nodes * self.trees as f64 * outputs as f64
    }

    /// smartcore counts the root as a level.
    fn levels(&self) -> u16 {
        self.depth.saturating_add(1)
    }

    pub(super) fn fit_forest(
        &self,
        inputs: ArrayView2<f32>,
        targets: ArrayView2<f32>,
        extra: bool,
        stream: Stream,
    ) -> Result<Tensors, String> {
        let (x, tasks) = (dense(inputs), self.trees.div_ceil(TREES_PER_TASK));
        let offset = means(targets);
        let grow = |task: usize| {
            let (output, part) = (task / tasks, task % tasks);
            let y = centred(targets, output, offset[output]);
            let count = TREES_PER_TASK.min(self.trees - part * TREES_PER_TASK);
            let seed = stream.numbered(output as u64).row(part as u64).next_u64();
            macro_rules! fit {
                ($model:ident, $parameters:ident) => {{
                    let parameters = $parameters::default()
                        .with_n_trees(count)
                        .with_seed(seed)
                        .with_m(inputs.ncols());
                    let parameters = parameters
                        .with_max_depth(self.levels())
                        .with_min_samples_leaf(self.min_leaf);
                    fields($model::fit(&x, &y, parameters))?
                }};
            }
            let grown: GrownForest = if extra {
                fit!(ExtraTreesRegressor, ExtraTreesRegressorParameters)
            } else {
                fit!(RandomForestRegressor, RandomForestRegressorParameters)
            };
            Ok(grown
                .forest_regressor
                .trees
                .iter()
                .map(|tree| tree.flatten(1.0 / self.trees as f64))
                .collect())
        };
        let parts: Result<Vec<Vec<_>>, String> =
            (0..tasks * offset.len()).into_par_iter().map(grow).collect();
        Ok(trees::tensors(parts?.into_iter().flatten().collect(), offset, inputs.ncols()))
    }

    /// Boosts smartcore's single trees. They are those of its `XGRegressor`, which is slower
    /// because it sorts the rows again at every node.
    pub(super) fn fit_boosted(
        &self,
        inputs: ArrayView2<f32>,
        targets: ArrayView2<f32>,
        shrinkage: f64,
    ) -> Result<Tensors, String> {
        let (x, offset) = (dense(inputs), means(targets));
        let parameters = DecisionTreeRegressorParameters::default()
            .with_max_depth(self.levels())
            .with_min_samples_leaf(self.min_leaf);
        let boost = |output: usize| {
            let mut errors = centred(targets, output, offset[output]);
            let grow = |_| {
                let grown: GrownSingle =
                    fields(DecisionTreeRegressor::fit(&x, &errors, parameters.clone()))?;
                let tree = grown.tree_regressor.flatten(shrinkage);
                for (error, row) in errors.iter_mut().zip(inputs.rows()) {
                    *error -= trees::leaf(&tree, |feature| row[feature].into());
                }
                Ok(tree)
            };
            (0..self.trees).map(grow).collect()
        };
        let parts: Result<Vec<Vec<_>>, String> =
            (0..offset.len()).into_par_iter().map(boost).collect();
        Ok(trees::tensors(parts?.into_iter().flatten().collect(), offset, inputs.ncols()))
    }
}

fn means(targets: ArrayView2<f32>) -> Vec<f32> {
    let mean = |output| centred(targets, output, 0.0).iter().sum::<f64>() / targets.nrows() as f64;
    (0..targets.ncols()).map(|output| mean(output) as f32).collect()
}

fn centred(targets: ArrayView2<f32>, output: usize, offset: f32) -> Vec<f64> {
    targets.column(output).iter().map(|y| f64::from(*y) - f64::from(offset)).collect()
}

#[derive(Deserialize)]
struct GrownForest {
    forest_regressor: GrownTrees,
}

#[derive(Deserialize)]
struct GrownTrees {
    trees: Vec<GrownTree>,
}

#[derive(Deserialize)]
struct GrownSingle {
    tree_regressor: GrownTree,
}

#[derive(Deserialize)]
struct GrownTree {
    nodes: Vec<GrownNode>,
}

#[derive(Deserialize)]
struct GrownNode {
    output: f64,
    split_feature: usize,
    split_value: Option<f64>,
    true_child: Option<usize>,
    false_child: Option<usize>,
}

impl GrownTree {
    /// The tree as plain nodes, with its leaves times `weight`.
    fn flatten(&self, weight: f64) -> Vec<Node> {
        let mut nodes: Vec<Node> = Vec::with_capacity(self.nodes.len());
        // Each node to visit, with the place of the split that jumps to it.
        let mut pending = vec![(0, None::<usize>)];
        while let Some((index, parent)) = pending.pop() {
            let (node, place) = (&self.nodes[index], nodes.len());
            if let Some(parent) = parent {
                nodes[parent][2] = (place - parent) as f32;
            }
            if let (Some(threshold), Some(low), Some(high)) =
                (node.split_value, node.true_child, node.false_child)
            {
                // Rounded down, the threshold parts 32-bit inputs exactly as before.
                let near = threshold as f32;
                let below = if f64::from(near) > threshold { near.next_down() } else { near };
                nodes.push([node.split_feature as f32, below, 0.0]);
                pending.extend([(high, Some(place)), (low, None)]);
            } else {
                nodes.push([0.0, (weight * node.output) as f32, 0.0]);
            }
        }
        nodes
    }
}
