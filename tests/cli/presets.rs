//! The specs of the two papers hold the numbers that the papers print.
//!
//! Tripathi et al. (2024): Table 1 and section 7. Choudhury et al. (2022): Table 1 and sections 2 to 5.

use serde_json::{Value, json};
use spinflip::spec::Experiment;

use crate::harness::repository;

/// Checks values of a shipped spec, by their place in it.
fn assert_holds(name: &str, tables: &[&Value]) {
    let spec = Experiment::load(repository(&format!("specs/{name}.toml")).as_ref(), &[])
        .unwrap()
        .resolved();
    for (place, printed) in tables.iter().flat_map(|table| table.as_object().unwrap()) {
        assert_eq!(spec.pointer(&format!("/{place}")), Some(printed), "{name}: {place}");
    }
}

#[test]
fn the_global_signal_paper() {
    let tanh = json!({
        "parameters/J_z0": [9.27, 27.81], "parameters/X_z0": [4.34, 13.02], "parameters/T_z0": [4.89, 14.65],
        "parameters/J_dz": [1.65, 4.96], "parameters/T_dz": [1.41, 4.23], "parameters/X_dz": [1.42, 4.25],
    });
    let physical = json!({
        "parameters/fx_fxh": [0.0255, 7.98], "parameters/f_star": [0.003, 0.0099],
        "parameters/f_esc": [0.06, 0.19], "parameters/N_alpha": [9e3, 8e5],
    });
    let alone = json!({ "split/test": 0.3, "sweep/sampler.samples": [1000, 5000, 10_000] });
    let corrupted = |most: u32| {
        json!({
            "parameters/a0": [2.97, 3.64], "parameters/a1": [-2.45, -2.37],
            "parameters/a2": [-0.082, -0.079], "parameters/a3": [0.027, 0.030],
            "corruptions/noise/duration": "1000 h", "split/test": 0.1,
            "sweep/sampler.samples": [10_000, 50_000, most],
        })
    };
    assert_holds("tanh-signal", &[&tanh, &alone]);
    assert_holds("physical-signal", &[&physical, &alone]);
    assert_holds("tanh-foreground", &[&tanh, &corrupted(200_000)]);
    assert_holds("physical-foreground", &[&physical, &corrupted(100_000)]);
}

/// Where the paper disagrees with itself, M_min is that of its table, and k that of its sections 2 and 5.
#[test]
fn the_power_spectrum_paper() {
    let signal = json!({
        "parameters/zeta": [18.0, 200.0], "parameters/M_min/range": [1.09e9, 1.19e11],
        "signal/redshift": 9.01, "signal/box": "215 Mpc",
        "axis/unit": "1/Mpc", "axis/from": 0.17, "axis/to": 0.35, "axis/channels": 128,
    });
    let foreground = json!({
        "parameters/alpha": [2.75, 2.85], "parameters/beta": [2.20, 2.79], "corruptions/foreground/amplitude": 700.0,
        "models/ann1/layers/0/width": 1024, "models/ann1/layers/1/width": 512, "models/ann1/layers/2/width": 216,
        "models/ann1/training/learning_rate": 0.01,
    });
    assert_holds("power-spectrum-signal", &[&signal]);
    assert_holds("power-spectrum-foreground", &[&signal, &foreground]);
}
