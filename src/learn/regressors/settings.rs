//! The settings that a spec can give a regressor.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The settings of a model that is no network. Each applies to some kinds only.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RegressorSettings {
    /// The number of trees for each target: 100 in a forest and 200 in `boosted-trees`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10_000))]
    pub trees: Option<usize>,
    /// The most splits from a tree's root to a leaf: 32 in a forest and 6 in `boosted-trees`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 64))]
    pub depth: Option<u16>,
    /// The fewest training rows in a leaf: 2 in a forest and 10 in `boosted-trees`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub min_leaf: Option<usize>,
    /// The share of each tree's correction that `boosted-trees` applies: 0.1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1e-4, max = 1.0))]
    pub shrinkage: Option<f64>,
    /// The number of training rows that `nearest-neighbours` averages, by inverse distance: 5.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1000))]
    pub neighbours: Option<usize>,
    /// The weight of the squared coefficients: 1 in `ridge` (scikit-learn's alpha) and 0.1 in
    /// `support-vector` (1/C, for targets of unit variance).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1e-12, max = 1e12))]
    pub penalty: Option<f64>,
    /// The error that `support-vector` ignores, as a share of the target's standard deviation: 0.1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0.0, max = 10.0))]
    pub epsilon: Option<f64>,
    /// The kernel of `support-vector` is exp(−gamma d²/v), where v sums the inputs' variances: 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1e-6, max = 1e6))]
    pub gamma: Option<f64>,
}

impl RegressorSettings {
    /// The keys that have a value.
    pub(super) fn keys(&self) -> Vec<&'static str> {
        let Self { trees, depth, min_leaf, shrinkage, neighbours, penalty, epsilon, gamma } = self;
        let given = [
            trees.map(|_| "trees"),
            depth.map(|_| "depth"),
            min_leaf.map(|_| "min_leaf"),
            shrinkage.map(|_| "shrinkage"),
            neighbours.map(|_| "neighbours"),
            penalty.map(|_| "penalty"),
            epsilon.map(|_| "epsilon"),
            gamma.map(|_| "gamma"),
        ];
        given.into_iter().flatten().collect()
    }
}
