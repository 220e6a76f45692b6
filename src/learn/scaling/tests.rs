//! Scalers on simulated spectra.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use ndarray::{array, s};

use super::Scaling::*;
use super::*;
use crate::numerics::math::{exp, linspace, ln};
use crate::numerics::random::{Stream, fill_normal, uniform};

/// Rows in blocks of 256, with an empty block at each end.
struct Source<'a>(&'a Array2<f64>, AtomicUsize);

impl Blocks for Source<'_> {
    fn count(&self) -> usize {
        self.0.nrows().div_ceil(256) + 2
    }

    fn block(&self, index: usize) -> Option<Array2<f64>> {
        self.1.fetch_add(1, Ordering::Relaxed);
        let edge = |index: usize| (256 * index).min(self.0.nrows());
        Some(self.0.slice(s![edge(index.saturating_sub(1))..edge(index), ..]).to_owned())
    }
}

fn fit_in(context: Context, steps: &[Scaling], rows: &Array2<f64>) -> Result<Scaler, ScaleError> {
    Scaler::fit(steps, &context, &Source(rows, 0.into()))
}

fn fit(steps: &[Scaling], rows: &Array2<f64>) -> Scaler {
    fit_in(Context::default(), steps, rows).unwrap()
}

fn scaled(steps: &[Scaling], rows: &Array2<f64>) -> Array2<f64> {
    fit(steps, rows).transform(rows.view()).unwrap()
}

fn close(a: &Array2<f64>, b: &Array2<f64>, tolerance: f64) -> bool {
    a.dim() == b.dim() && (a - b).iter().all(|gap| gap.abs() <= tolerance)
}

/// Troughs of up to 0.1 K under a foreground of `foreground` K, with relative noise; and their depths.
fn spectra(rows: usize, foreground: f64, noise: f64) -> (Array2<f64>, Vec<f64>) {
    let (mut values, mut depths) = (Array2::zeros((rows, 128)), Vec::new());
    for (index, mut row) in values.rows_mut().into_iter().enumerate() {
        let generator = &mut Stream::new(1, 0, "test").row(index as u64);
        let [depth, centre, width, level, slope] = std::array::from_fn(|_| uniform(generator));
        fill_normal(generator, row.as_slice_mut().unwrap());
        for (value, x) in row.iter_mut().zip(linspace(0.5, 2.0, 128)) {
            let offset = (x - 0.8 - 0.5 * centre) / (0.06 + 0.1 * width);
            let sky = foreground * (1.0 + level) * exp((0.1 * slope - 2.5) * ln(x));
            *value = (sky - 0.1 * depth * exp(-offset * offset)) * (1.0 + noise * *value);
        }
        depths.push(depth);
    }
    (values, depths)
}

#[test]
fn simple_steps_follow_their_definitions() {
    let rows = array![[1.0, 100.0], [10.0, 0.1]];
    assert!(close(&scaled(&[Log], &rows), &array![[0.0, 2.0], [1.0, -1.0]], 1e-15));
    assert!(close(&scaled(&[MinMax], &rows), &array![[0.0, 1.0], [1.0, 0.0]], 1e-15));
    assert!(close(&scaled(&[Standard], &rows), &array![[-1.0, 1.0], [1.0, -1.0]], 1e-15));
    let rows = array![[-3.0, 1.0, -1.0], [0.1, 0.1, 0.1]];
    assert_eq!(scaled(&[MinMaxPerSpectrum], &rows), array![[0.0, 1.0, 0.5], [0.0; 3]]);
    let expected = array![[-1.0, 1.0, 0.0], [0.0; 3]] * 1.5f64.sqrt();
    assert!(close(&scaled(&[StandardPerSpectrum], &rows), &expected, 1e-15));
    assert_eq!(scaled(&[], &rows), rows);
}

#[test]
fn constant_channels_are_not_blown_up() {
    let rows = array![[0.3, 0.0, 4000.0], [0.1 + 0.2, 1e-17, 4000.001]];
    assert!(close(&scaled(&[Standard], &rows), &array![[0.0, 0.0, -1.0], [0.0, 0.0, 1.0]], 1e-8));
    let flat = Array2::from_elem((9, 4), 0.1);
    for step in [MinMax, Standard, Whiten, PrincipalComponents] {
        let scaler = fit(&[step], &flat);
        let out = scaler.transform(flat.view()).unwrap();
        assert!(out.iter().all(|x| *x == 0.0));
        assert_eq!(scaler.invert((out + 1.0).view()), flat);
    }
}

#[test]
fn logarithms_floor_zeros_and_refuse_negative_values() {
    let rows = array![[0.0, 0.0], [2.0, 0.0], [1e-30, 0.0], [100.0, 0.0]];
    let out = scaled(&[Log], &rows);
    assert!(close(
        &out.slice(s![.., ..1]).to_owned(),
        &array![[0.0], [libm::log10(2.0)], [0.0], [2.0]],
        1e-15
    ));
    assert!(out.iter().all(|x| x.is_finite()));
    let (scaler, mut bad) = (fit(&[Log], &rows), Array2::ones((50, 2)));
    bad[[40, 1]] = -2.0;
    assert_eq!(
        scaler.transform(bad.view()),
        Err(ScaleError::Negative { row: 40, channel: 1, value: -2.0 })
    );
    bad[[33, 0]] = f64::NAN;
    assert!(matches!(scaler.transform(bad.view()), Err(ScaleError::NotFinite { row: 33, .. })));
}

#[test]
fn whitening_finds_the_noise_floor_and_keeps_a_faint_signal() {
    let (rows, depths) = spectra(3000, 2000.0, 1e-6);
    let out = scaled(&[Log, Whiten], &rows);
    assert!((8..24).contains(&out.ncols()), "{}", out.ncols());
    let covariance = crate::numerics::linalg::product(out.t(), out.view()) / 3000.0;
    assert!(close(&covariance, &Array2::eye(out.ncols()), 0.05), "{}", covariance.diag());
    // The share of the depths' variance, 1/12, that a linear fit to the outputs explains.
    let overlap =
        |column: ndarray::ArrayView1<f64>| (&column * &ndarray::aview1(&depths)).mean().unwrap();
    let explained: f64 = out.columns().into_iter().map(overlap).map(|x| 12.0 * x * x).sum();
    assert!(explained > 0.8, "{explained}");
    assert!(fit(&[Log, Whiten], &spectra(3000, 2000.0, 1e-8).0).output_width() > out.ncols() + 3);
}

#[test]
fn without_noise_whitening_is_damped_and_turns_back() {
    let (rows, _) = spectra(512, 0.0, 0.0);
    for (step, damping) in [(Whiten, Some(1.0 / 512.0)), (PrincipalComponents, None)] {
        let scaler = fit(&[step], &rows);
        assert_eq!(scaler.describe()[0].damping, damping);
        let out = scaler.transform(rows.view()).unwrap();
        let spread = out.std_axis(Axis(0), 0.0);
        assert!((spread[0] - 1.0).abs() < 1e-5 && spread[spread.len() - 1] < 0.1, "{spread}");
        assert!(close(&scaler.invert(out.view()), &rows, 1e-5));
    }
}

#[test]
fn components_stop_at_the_rank() {
    let rows = Array2::from_shape_fn((40, 30), |(i, j)| {
        1e3 + (i * j) as f64 + (i * i * j * j) as f64 / 7.0
    });
    let count = |count| WhitenWith(Whitening { whiten: Components::Count(count), damping: None });
    assert_eq!(
        [Whiten, count(1), count(9)].map(|step| fit(&[step], &rows).output_width()),
        [2, 1, 2]
    );
    let error = fit_in(Context::default(), &[count(31)], &rows).unwrap_err();
    assert_eq!(error, ScaleError::TooManyComponents { asked: 31, available: 30 });
}

#[test]
fn terms_and_power_laws_are_removed() {
    let axis = linspace(0.2, 0.3, 12);
    let terms = Array2::from_shape_fn((6, 12), |(power, j)| libm::pow(axis[j], power as f64 - 2.5));
    let context = Context { project_out: Some(terms.view()), ..Context::default() };
    let out = fit_in(context, &[], &terms).unwrap().transform(terms.view()).unwrap();
    assert!(close(&out, &Array2::zeros((6, 12)), 1e-12));

    // Two power laws end to end, the first times a wiggle that no line in ln k can absorb.
    let context =
        Context { coordinates: Some(&[1.0, 2.0, 4.0]), segments: 2, ..Context::default() };
    let rows = array![[exp(0.1), 4.0 * exp(-0.2), 16.0 * exp(0.1), 8.0, 4.0, 2.0]];
    let out = fit_in(context, &[RemovePowerLaw], &rows).unwrap().transform(rows.view()).unwrap();
    assert!(close(&out, &array![[0.1, -0.8, 1.6, 0.0, 0.0, 0.0]], 1e-13));
}

#[test]
fn many_rows_are_read_sparingly_and_alike_on_any_threads() {
    let rows =
        Array2::from_shape_fn((100_000, 3), |(i, j)| 1.0 + [i, i % 2, i * i % 1009][j] as f64);
    let on = |threads, steps: &[Scaling]| {
        let (source, pool) =
            (Source(&rows, 0.into()), rayon::ThreadPoolBuilder::new().num_threads(threads));
        let scaler =
            pool.build().unwrap().install(|| Scaler::fit(steps, &Context::default(), &source));
        (scaler.unwrap(), source.1.into_inner())
    };
    let (scaler, reads) = on(3, &[Log, Whiten, Standard]);
    assert_eq!(reads, 64 + 393);
    assert_eq!(scaler.tensors(), on(1, &[Log, Whiten, Standard]).0.tensors());
    let spread = |scaler: Scaler| scaler.transform(rows.view()).unwrap().std_axis(Axis(0), 0.0);
    assert!(spread(scaler).iter().all(|x| (x - 1.0).abs() < 1e-9));
    let undamped = WhitenWith(Whitening { whiten: Components::Auto, damping: Some(0.0) });
    assert!(spread(on(1, &[undamped]).0).iter().all(|x| (x - 1.0).abs() < 0.05));
}

#[test]
fn a_saved_scaler_gives_the_same_bits_and_a_damaged_one_is_refused() {
    let (rows, _) = spectra(100, 2000.0, 1e-5);
    let scaler = fit(&[Log, MinMaxPerSpectrum, Whiten, MinMax], &rows);
    let steps: Vec<Step> = serde_json::from_value(serde_json::json!(scaler.describe())).unwrap();
    let tensors = BTreeMap::from_iter(scaler.tensors());
    let loaded = Scaler::from_parts(&steps, &|name| tensors.get(name).cloned()).unwrap();
    assert_eq!(loaded.transform(rows.view()), scaler.transform(rows.view()));
    for (damaged, array) in &tensors {
        for stand_in in [None, Some(ArrayD::ones(vec![1, 1, 1])), Some(array * f64::NAN)] {
            let tensor = |name: &str| {
                if name == damaged { stand_in.clone() } else { tensors.get(name).cloned() }
            };
            assert!(Scaler::from_parts(&steps, &tensor).is_err(), "{damaged}");
        }
    }
}

#[test]
fn settings_read_back_as_written() {
    let written = serde_json::json!([
        "log", "whiten", "remove-power-law", { "whiten": 19 }, { "whiten": "auto", "damping": 1e-4 },
        "principal-components", { "principal-components": 40 },
    ]);
    let steps: Vec<Scaling> = serde_json::from_value(written.clone()).unwrap();
    assert_eq!(serde_json::json!(steps), written);
    assert!(serde_json::from_str::<Scaling>(r#"{ "whiten": 3, "dampin": 0.1 }"#).is_err());
}
