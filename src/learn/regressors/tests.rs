//! Every kind against smartcore's own predictions, saved, loaded and damaged.

use std::collections::BTreeMap;

use rand::Rng;
use smartcore::ensemble::{extra_trees_regressor as extra, random_forest_regressor as forest};
use smartcore::linear::ridge_regression::{RidgeRegression, RidgeRegressionParameters};
use smartcore::neighbors::KNNWeightFunction;
use smartcore::neighbors::knn_regressor::{KNNRegressor, KNNRegressorParameters};
use smartcore::svm::{Kernels, svr};
use smartcore::xgboost::{XGRegressor, XGRegressorParameters};

use super::*;
use crate::learn::metrics::r2;
use crate::numerics::random::{below, uniform};

const KINDS: [&str; 6] = [
    "random-forest",
    "extra-trees",
    "boosted-trees",
    "nearest-neighbours",
    "ridge",
    "support-vector",
];

fn stream() -> Stream {
    Stream::new(1, 0, "test")
}

/// Three inputs and two targets, each with zero mean and unit variance.
fn data(rows: usize) -> (Array2<f32>, Array2<f32>) {
    let standard = |x: Array2<f64>| {
        ((&x - x.mean_axis(Axis(0)).unwrap()) / x.std_axis(Axis(0), 0.0)).mapv(|x| x as f32)
    };
    let generator = &mut stream().row(rows as u64);
    let x = Array2::from_shape_simple_fn((rows, 3), || uniform(generator));
    let y = Array2::from_shape_fn((rows, 2), |(i, j)| x[[i, j]] + x[[i, 1]] * x[[i, 2]]);
    (standard(x), standard(y))
}

fn column(rows: &Array2<f32>, index: usize) -> Vec<f64> {
    rows.column(index).iter().map(|x| f64::from(*x)).collect()
}

fn small(kind: &str) -> Regressor {
    let trees = KINDS[..3].contains(&kind).then_some(10);
    Regressor::new(kind, &RegressorSettings { trees, ..Default::default() }).unwrap()
}

#[test]
fn saved_models_predict_as_smartcore_does() {
    let ((inputs, targets), (unseen, _)) = (data(200), data(300));
    let (x, y, new) = (dense(inputs.view()), column(&targets, 1), dense(unseen.view()));
    // Rounding breaks ties between splits, so the target is centred to the same bits.
    let mean = (y.iter().sum::<f64>() / 200.0) as f32;
    let y: Vec<f64> = y.iter().map(|y| y - f64::from(mean)).collect();
    let seed = stream().numbered(1).row(0).next_u64();
    let theirs: [Vec<f64>; 6] = [
        {
            let settings = forest::RandomForestRegressorParameters::default().with_n_trees(10);
            let settings = settings.with_m(3).with_min_samples_leaf(2).with_seed(seed);
            forest::RandomForestRegressor::fit(&x, &y, settings).unwrap().predict(&new)
        },
        {
            let settings = extra::ExtraTreesRegressorParameters::default().with_n_trees(10);
            let settings = settings.with_m(3).with_min_samples_leaf(2).with_seed(seed);
            extra::ExtraTreesRegressor::fit(&x, &y, settings).unwrap().predict(&new)
        },
        {
            let settings = XGRegressorParameters::default().with_n_estimators(10).with_lambda(0.0);
            let settings =
                settings.with_learning_rate(0.1).with_min_child_weight(10).with_base_score(0.0);
            XGRegressor::fit(&x, &y, settings).unwrap().predict(&new)
        },
        {
            let settings = KNNRegressorParameters::default()
                .with_k(5)
                .with_weight(KNNWeightFunction::Distance);
            KNNRegressor::fit(&x, &y, settings).unwrap().predict(&new)
        },
        RidgeRegression::fit(&x, &y, RidgeRegressionParameters::default()).unwrap().predict(&new),
        {
            let kernel = Kernels::rbf().with_gamma(1.0 / 3.0);
            let settings = svr::SVRParameters::default().with_c(10.0).with_kernel(kernel);
            svr::SVR::fit(&x, &y, &settings).unwrap().predict(&new)
        },
    ]
    .map(Result::unwrap);
    for (kind, theirs) in KINDS.into_iter().zip(theirs) {
        let fitted = small(kind).fit(inputs.view(), targets.view(), stream()).unwrap();
        let saved = BTreeMap::from_iter(fitted.tensors());
        let regressor = serde_json::from_value(serde_json::json!(small(kind))).unwrap();
        let loaded = Fitted::from_tensors(&regressor, &|name| saved.get(name).cloned()).unwrap();
        let ours = loaded.predict(unseen.view());
        assert_eq!(ours, fitted.predict(unseen.view()), "{kind}");
        let gaps = column(&ours, 1).into_iter().zip(theirs).map(|(a, b)| (a - b).abs());
        // The support-vector solver stops within 1e-3 of its optimum.
        let (gap, tolerance) =
            (gaps.fold(0.0, f64::max), if kind == "support-vector" { 5e-3 } else { 1e-5 });
        assert!(gap < tolerance, "{kind}: {gap}");
    }
}

#[test]
fn every_default_learns_and_ignores_the_threads() {
    let ((inputs, targets), (unseen, truth)) = (data(300), data(400));
    for kind in KINDS {
        let regressor = Regressor::new(kind, &RegressorSettings::default()).unwrap();
        assert_eq!(Regressor::new(kind, &regressor.settings()), Ok(regressor));
        let on = |threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| {
                regressor
                    .fit(inputs.view(), targets.view(), stream())
                    .unwrap()
                    .predict(unseen.view())
            })
        };
        let predicted = on(3);
        assert_eq!(predicted, on(1), "{kind}");
        for output in 0..2 {
            let score = r2(&column(&truth, output), &column(&predicted, output)).unwrap();
            assert!(score > 0.9, "{kind}: {score}");
        }
    }
}

#[test]
fn constant_rows_are_fitted() {
    let (inputs, targets) = (Array2::ones((6, 9)), Array2::from_elem((6, 1), 2.5));
    for kind in KINDS {
        let fitted = small(kind).fit(inputs.view(), targets.view(), stream()).unwrap();
        assert_eq!(fitted.predict(inputs.view()), targets, "{kind}");
    }
}

#[test]
fn damaged_models_are_refused_or_still_predict() {
    let (inputs, targets) = data(20);
    for kind in KINDS {
        let saved = small(kind).fit(inputs.view(), targets.view(), stream()).unwrap().tensors();
        let mut refused = 0;
        for round in 0..500 {
            let (generator, mut damaged) = (&mut stream().row(round), saved.clone());
            let (_, array) = &mut damaged[below(generator, saved.len())];
            if round % 5 == 0 {
                *array = ArrayD::ones(Vec::from_iter(
                    (0..below(generator, 3)).map(|_| below(generator, 4)),
                ));
            } else {
                let place = below(generator, array.len());
                *array.iter_mut().nth(place).unwrap() =
                    [-1.0, 0.0, 0.5, 1.0, 3.0, 1e30, f32::NAN][below(generator, 7)];
            }
            let damaged = BTreeMap::from_iter(damaged);
            match Fitted::from_tensors(&small(kind), &|name| damaged.get(name).cloned()) {
                Ok(model) if model.input_width() == 3 => {
                    assert_eq!(model.predict(inputs.view()).nrows(), 20)
                }
                Ok(_) => {}
                Err(_) => refused += 1,
            }
        }
        assert!((100..500).contains(&refused), "{kind}: {refused}");
    }
}

#[test]
fn foreign_settings_and_impossible_sizes_are_refused() {
    let (key, reason) = Regressor::new("ridge", &small("extra-trees").settings()).unwrap_err();
    assert_eq!(
        (key, reason.as_str()),
        ("trees", "`trees` does not apply to ridge, which takes `penalty`")
    );
    for (kind, rows, inputs, outputs, reason) in [
        ("random-forest", 200_000, 20, 1024, "raise `min_leaf`"),
        ("nearest-neighbours", 4, 20, 1, "among 4 training rows"),
        ("ridge", 100, 5000, 1, "the limit is 4096"),
        ("support-vector", 50_000, 20, 1, "the limit is 10000 rows"),
        ("support-vector", 9000, 1024, 6, "`whiten`"),
    ] {
        assert!(
            small(kind).check_size(rows, inputs, outputs).unwrap_err().contains(reason),
            "{kind}"
        );
    }
}
