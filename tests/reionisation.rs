//! The cosmology and the 3-D simulators against colossus, 21cmFAST and ReionYuga.

use std::collections::HashMap;

use ndarray::Array3;
use spinflip::numerics::random::Stream;
use spinflip::physics::cosmology::{Cosmology, Transfer, collapsed_fraction};
use spinflip::physics::reionisation::spectrum::{self, Shells, Spectra};
use spinflip::physics::reionisation::{Sources, Space, Volume, lagrangian, subgrid};

const COSMOLOGY: Cosmology = Cosmology::PLANCK_2013;
const REDSHIFT: f64 = 9.01;

type Row = HashMap<String, f64>;

fn path(name: &str) -> String {
    format!("{}/tests/reference/power-spectrum/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn table(name: &str) -> Vec<Row> {
    csv::Reader::from_path(path(name)).unwrap().deserialize().map(Result::unwrap).collect()
}

/// The values of a reference `.npy` file, all of which have a header of 128 bytes.
fn floats(name: &str) -> Vec<f32> {
    let bytes = std::fs::read(path(name)).unwrap();
    bytes[128..].as_chunks().0.iter().map(|&value| f32::from_le_bytes(value)).collect()
}

fn grid(name: &str, cells: usize) -> Array3<f32> {
    Array3::from_shape_vec([cells; 3], floats(name)).unwrap()
}

fn volume(side: f64, cells: usize) -> Volume {
    Volume { cosmology: COSMOLOGY, redshift: REDSHIFT, side, cells }
}

fn sources(zeta: f64, m_min: f64) -> Sources {
    Sources { zeta, m_min, r_mfp: 20.0 }
}

fn quiet(_: usize, _: usize) {}

fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let values: Vec<f64> = values.into_iter().collect();
    values.iter().sum::<f64>() / values.len() as f64
}

fn with_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

#[track_caller]
fn assert_close(ours: f64, theirs: f64, tolerance: f64) {
    assert!((ours / theirs - 1.0).abs() <= tolerance, "{ours} against {theirs}");
}

/// At most 0.01% of the cells may differ by more than 1e-3.
#[track_caller]
fn assert_same_field(ours: &Array3<f32>, theirs: &Array3<f32>) {
    let agreeing = ours.iter().zip(theirs).filter(|(a, b)| (*a - *b).abs() <= 1e-3).count();
    let differing = theirs.len() - agreeing;
    println!("{differing} of {} cells differ", theirs.len());
    assert!(differing <= theirs.len() / 10_000, "{differing} cells differ");
}

/// A design must give the same bytes as its rows one by one, and on any number of threads.
#[track_caller]
fn assert_rows_stand_alone(design: &[Sources], run: impl Fn(&[Sources]) -> Spectra + Sync) {
    let whole = with_threads(3, || run(design));
    assert_eq!(whole, with_threads(1, || run(design)));
    for row in (0..design.len()).step_by(5) {
        let alone = run(&design[row..=row]);
        assert_eq!(alone.power.row(0), whole.power.row(row), "row {row}");
        assert_eq!(alone.neutral_fraction[0], whole.neutral_fraction[row], "row {row}");
    }
}

/// More rows than one batch, some of which share M_min or R_mfp.
fn mixed_design(m_mins: &[f64], r_mfps: &[f64]) -> Vec<Sources> {
    let row = |i: usize| Sources {
        zeta: 3.0 + i as f64,
        m_min: m_mins[i % m_mins.len()],
        r_mfp: r_mfps[if i < 40 { 0 } else { i % r_mfps.len() }],
    };
    (0..70).map(row).collect()
}

#[test]
fn cosmology_matches_the_reference_tables() {
    for row in table("cosmology/background.csv") {
        let z = row["z"];
        assert_close(COSMOLOGY.comoving_distance(z), row["comoving_distance_mpc"], 1e-4);
        assert_close(COSMOLOGY.hubble(z), row["hubble_km_s_mpc"], 1e-4);
        assert_close(COSMOLOGY.depth_per_frequency(z), row["y_mpc_per_mhz"], 1e-4);
        assert_close(COSMOLOGY.growth(z), row["growth_exact"], 1e-4);
        assert_close(COSMOLOGY.fitted_growth(z), row["growth_fit"], 1e-4);
    }
    for (transfer, name) in [(Transfer::Eh99, "eh99"), (Transfer::NoWiggle, "eh98_nowiggle")] {
        let power = COSMOLOGY.linear_power(transfer);
        for row in table("cosmology/linear_power.csv") {
            assert_close(power.at(row["k_per_mpc"]), row[&format!("p_{name}_mpc3")], 1e-4);
        }
        for row in table("cosmology/sigma_fcoll.csv") {
            let sigma = power.sigma_of_mass(row["mass_msun"]);
            assert_close(sigma, row[&format!("sigma0_{name}")], 1e-4);
            if transfer == Transfer::Eh99 {
                // 21cmFAST's critical density is 0.02% higher, so its mass fills a smaller sphere.
                let sigma = power.sigma_of_mass(row["mass_msun"] * 2.775_366 / 2.775_99);
                let fraction = collapsed_fraction(sigma * COSMOLOGY.fitted_growth(REDSHIFT));
                assert_close(fraction, row["fcoll_21cmfast"], 1e-4);
            }
        }
    }
    assert_close(COSMOLOGY.neutral_brightness(REDSHIFT), 26.4964, 1e-4);
}

#[test]
fn subgrid_ionisation_matches_21cmfast_on_its_density() {
    let (volume, density) = (volume(107.5, 32), grid("subgrid/density32.npy", 32));
    let shells = Shells::covering(&volume, spectrum::resolved_range(&volume)).unwrap();
    for point in table("subgrid/means.csv").iter().filter(|row| row["grid"] == 32.0) {
        let sources = sources(point["zeta"], point["m_min_msun"]);
        let field = subgrid::neutral_field(&volume, density.view(), sources).unwrap();
        assert_same_field(&field, &grid(&format!("subgrid/xhi32_zeta{}.npy", sources.zeta), 32));
        for (space, column) in
            [(Space::Real, "delta2_real_mk2"), (Space::Redshift, "delta2_velocity_mk2")]
        {
            let ours =
                subgrid::spectra(&volume, density.view(), space, &shells, &[sources], &quiet)
                    .unwrap();
            assert_close(ours.neutral_fraction[0], point["xhi_volume"], 1e-4);
            let mut theirs = table("subgrid/spectra.csv");
            theirs.retain(|row| row["grid"] == 32.0 && row["zeta"] == sources.zeta);
            assert!(theirs.len() > 5);
            for row in theirs {
                let shell = row["shell"] as usize - 1;
                assert_close(ours.k[shell], row["k_per_mpc"], 1e-4);
                assert_close(ours.power[[0, shell]], row[column], 2e-3);
            }
        }
    }
}

/// Compares means over seeds: x_HI to 0.01, and Δ² over 0.17–0.35 /Mpc to 10%.
fn compare_with_21cmfast_seeds(cells: usize, seeds: u64) {
    let of_grid = |name| table(name).into_iter().filter(|row| row["grid"] == cells as f64);
    let (means, spectra): (Vec<Row>, Vec<Row>) =
        (of_grid("subgrid/means.csv").collect(), of_grid("subgrid/spectra.csv").collect());
    let point = |row: &Row| sources(row["zeta"], row["m_min_msun"]);
    let design: Vec<Sources> = means.iter().filter(|row| row["seed"] == 1.0).map(point).collect();
    assert_eq!(design.len(), 12);
    let volume = volume(215.0, cells);
    let shells = Shells::between(&volume, &[5.5, 6.5, 7.5, 8.5, 9.5, 10.5, 11.5, 12.5]);
    let densities: Vec<_> = (1..=seeds)
        .map(|seed| lagrangian::density(&volume, &Stream::new(seed, 0, "density"), &quiet))
        .collect();
    for (space, column) in
        [(Space::Real, "delta2_real_mk2"), (Space::Redshift, "delta2_velocity_mk2")]
    {
        let run = |density: &Array3<f32>| {
            subgrid::spectra(&volume, density.view(), space, &shells, &design, &quiet).unwrap()
        };
        let runs: Vec<Spectra> = densities.iter().map(run).collect();
        for (row, sources) in design.iter().enumerate() {
            let theirs = |rows: &[Row], column: &str| {
                mean(rows.iter().filter(|row| point(row) == *sources).map(|row| row[column]))
            };
            let neutral = mean(runs.iter().map(|run| run.neutral_fraction[row]));
            let power = mean(runs.iter().flat_map(|run| run.power.row(row)).copied());
            let (gap, ratio) =
                (neutral - theirs(&means, "xhi_volume"), power / theirs(&spectra, column));
            println!("{space:?} {sources:?}: x_HI {gap:+.4}, Δ² × {ratio:.3}");
            assert!(gap.abs() < 0.01 && (neutral < 0.05 || (ratio - 1.0).abs() < 0.1));
        }
    }
}

#[test]
fn subgrid_route_matches_21cmfast_over_seeds() {
    compare_with_21cmfast_seeds(64, 5);
}

#[test]
#[ignore = "draws three fields of 384³ cells"]
fn subgrid_route_matches_21cmfast_at_128_cells() {
    compare_with_21cmfast_seeds(128, 3);
}

#[test]
fn subgrid_rows_depend_on_neither_the_design_nor_the_threads() {
    for cells in [15, 20] {
        let volume = volume(60.0, cells);
        let draw = || lagrangian::density(&volume, &Stream::new(1, 0, "density"), &quiet);
        let density = with_threads(1, draw);
        assert_eq!(density, with_threads(3, draw));
        assert!(mean(density.iter().map(|&delta| delta.into())).abs() < 1e-5);
        let shells = Shells::covering(&volume, [0.2, 0.4]).unwrap();
        let design = mixed_design(&[1e9, 3e9, 1e11], &[20.0, 0.5, 7.0, 7.01, 12.0, 300.0, 2.5]);
        assert_rows_stand_alone(&design, |design| {
            subgrid::spectra(&volume, density.view(), Space::Redshift, &shells, design, &quiet)
                .unwrap()
        });
    }
}

#[test]
fn subgrid_extremes_are_exact_and_bad_rows_are_refused() {
    let (volume, density) = (volume(107.5, 32), grid("subgrid/density32.npy", 32));
    let shells = Shells::covering(&volume, [0.17, 0.35]).unwrap();
    let run = |sources| {
        subgrid::spectra(&volume, density.view(), Space::Real, &shells, &[sources], &quiet)
    };
    for zeta in [1e4, 1e300] {
        let ionised = run(sources(zeta, 1e9)).unwrap();
        assert!(ionised.power.iter().chain(&ionised.neutral_fraction).all(|&value| value == 0.0));
    }
    assert_eq!(run(sources(1e-9, 1e9)).unwrap().neutral_fraction, [1.0]);
    let refusal = |sources| run(sources).unwrap_err().to_string();
    assert!(refusal(sources(30.0, 2e12)).contains("holds 1.505e12 Msun"));
    assert!(refusal(sources(f64::NAN, 1e9)).starts_with("zeta is NaN"));
    assert!(refusal(sources(30.0, 0.0)).starts_with("M_min is 0"));
}

#[test]
fn the_resolved_range_is_known_before_any_work() {
    for cells in [8, 9, 32] {
        let volume = volume(100.0, cells);
        let range @ [low, high] = spectrum::resolved_range(&volume);
        let shells = Shells::covering(&volume, range).unwrap();
        assert_close(shells.k()[0], low, 1e-12);
        assert_close(*shells.k().last().unwrap(), high, 1e-12);
        for beyond in [[0.99 * low, high], [low, 1.01 * high], [f64::NAN, high]] {
            assert!(spectrum::check_range(&volume, beyond).is_err());
        }
    }
    assert_eq!(spectrum::independent_shells(&volume(215.0, 128), [0.17, 0.35]), 7);
}
