//! The cosmology and the 3-D simulators against colossus, 21cmFAST and ReionYuga.

use std::collections::HashMap;
use std::f64::consts::PI;

use ndarray::Array3;
use spinflip::files::npy;
use spinflip::numerics::math::{cube, square};
use spinflip::numerics::random::Stream;
use spinflip::physics::cosmology::{Cosmology, Transfer, collapsed_fraction};
use spinflip::physics::reionisation::friends::find_haloes;
use spinflip::physics::reionisation::nbody::{self, Particles};
use spinflip::physics::reionisation::resolved::{self, Structure};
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

fn floats(name: &str) -> Vec<f32> {
    npy::read(path(name)).unwrap().iter().map(|&value| value as f32).collect()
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
    let gap = (ours / theirs - 1.0).abs();
    println!("line {}: within {gap:.1e}", std::panic::Location::caller().line());
    assert!(gap <= tolerance, "{ours} against {theirs}");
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
    for (transfer, name) in
        [(Transfer::Eh99, "eh99"), (Transfer::Eh98, "eh98"), (Transfer::NoWiggle, "eh98_nowiggle")]
    {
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

/// Compares means over seeds: x_HI to `tolerance`, and Δ² over 0.17–0.35 /Mpc to 10%.
fn compare_with_21cmfast_seeds(cells: usize, seeds: u64, tolerance: f64) {
    let of_grid = |name| table(name).into_iter().filter(|row| row["grid"] == cells as f64);
    let (means, spectra): (Vec<Row>, Vec<Row>) =
        (of_grid("subgrid/means.csv").collect(), of_grid("subgrid/spectra.csv").collect());
    let point = |row: &Row| sources(row["zeta"], row["m_min_msun"]);
    let design: Vec<Sources> = means.iter().filter(|row| row["seed"] == 1.0).map(point).collect();
    assert_eq!(design.len(), 12);
    let volume = volume(215.0, cells);
    let shells = Shells::between(&volume, &[5.5, 6.5, 7.5, 8.5, 9.5, 10.5, 11.5, 12.5]);
    let mut agree = true;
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
            agree &= gap.abs() < tolerance && (neutral < 0.05 || (ratio - 1.0).abs() < 0.1);
        }
    }
    assert!(agree);
}

#[test]
fn subgrid_route_matches_21cmfast_over_seeds() {
    compare_with_21cmfast_seeds(64, 5, 0.01);
}

#[test]
#[ignore = "draws three fields of 384³ cells"]
fn subgrid_route_matches_21cmfast_at_128_cells() {
    // There are only three reference seeds, and their x_HI differs by up to 0.02.
    compare_with_21cmfast_seeds(128, 3, 0.02);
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

/// ReionYuga's ten logarithmic bins. The edges are lowered a little, so that a mode on one goes up.
fn reionyuga_shells(volume: &Volume) -> Shells {
    let edge = |i: u8| libm::pow(volume.cells as f64 / 2.0, f64::from(i) / 10.0) * (1.0 - 1e-12);
    Shells::between(volume, &Vec::from_iter((0..=10).map(edge)))
}

/// ReionYuga writes P(k) of the HI density over its mean, which is `neutral_mass` of the matter's.
#[track_caller]
fn assert_same_spectrum(volume: &Volume, ours: &Spectra, name: &str, neutral_mass: f64) {
    let brightness = COSMOLOGY.neutral_brightness(volume.redshift) * neutral_mass;
    let theirs = table(name);
    assert_eq!(theirs.len(), ours.k.len());
    for ((&k, &power), row) in ours.k.iter().zip(&ours.power).zip(theirs) {
        assert_close(k, row["k_per_mpc"], 1e-5);
        assert_close(power, square(brightness) * cube(k) * row["p_mpc3"] / (2.0 * PI * PI), 1e-3);
    }
}

fn reference_particles() -> (Volume, Particles) {
    let in_nodes = floats("particles/positions.npy");
    let positions = in_nodes.as_chunks::<3>().0.iter().map(|at| at.map(|x| x / 64.0)).collect();
    let particles = Particles { positions, velocities: floats("particles/velocity_z.npy") };
    (Volume { redshift: 5.0, ..volume(4.48, 16) }, particles)
}

#[test]
fn ionisation_of_grids_matches_reionyuga() {
    let volume = volume(26.88, 48);
    let (matter, halo) = (grid("excursion/matter.npy", 48), grid("excursion/halo.npy", 48));
    let (grids, shells) =
        (Structure::Grids { matter: matter.view(), halo: halo.view() }, reionyuga_shells(&volume));
    for row in table("excursion/summary.csv") {
        let (zeta, sources) = (row["n_ion"], sources(row["n_ion"], f64::NAN));
        let field = resolved::neutral_field(&volume, grids, sources).unwrap();
        assert_same_field(&field, &grid(&format!("excursion/xhi_nion{zeta}.npy"), 48));
        let ours =
            resolved::spectra(&volume, grids, Space::Real, &shells, &[sources], &quiet).unwrap();
        assert_close(ours.neutral_fraction[0], row["xhi_volume"], 1e-4);
        assert_same_spectrum(
            &volume,
            &ours,
            &format!("excursion/pk_nion{zeta}.csv"),
            row["xhi_mass"],
        );
    }
}

#[test]
fn haloes_and_redshift_space_match_reionyuga() {
    let (volume, particles) = reference_particles();
    let (haloes, theirs) = (find_haloes(&particles.positions), table("particles/halos.csv"));
    assert_eq!(haloes.sizes, Vec::from_iter(theirs.iter().map(|row| row["particles"] as u32)));
    for row in theirs {
        let near = |at: &[f32; 3]| {
            at.iter()
                .zip(["x", "y", "z"])
                .all(|(&x, axis)| (64.0 * f64::from(x) - row[axis]).abs() < 1e-3)
        };
        assert_eq!(
            haloes.sizes[haloes.positions.iter().position(near).unwrap()],
            row["particles"] as u32
        );
    }
    let (structure, sources) = (Structure::Particles(&particles, &haloes), sources(3.0, 1.09e9));
    let field = resolved::neutral_field(&volume, structure, sources).unwrap();
    assert_same_field(&field, &grid("particles/xhi_nion3.npy", 16));
    let shells = reionyuga_shells(&volume);
    let ours = resolved::spectra(&volume, structure, Space::Redshift, &shells, &[sources], &quiet);
    // A cell holds eight particles on average.
    let neutral_mass =
        mean(floats("particles/hi_redshift_space_nion3.npy").into_iter().map(f64::from)) / 8.0;
    assert_same_spectrum(
        &volume,
        &ours.unwrap(),
        "particles/pk_redshift_space_nion3.csv",
        neutral_mass,
    );
}

#[test]
fn resolved_rows_depend_on_neither_the_design_nor_the_threads() {
    let (volume, particles) = reference_particles();
    let haloes = find_haloes(&particles.positions);
    let shells = Shells::covering(&volume, [3.0, 6.0]).unwrap();
    let run = |space, design: &[Sources]| {
        let structure = Structure::Particles(&particles, &haloes);
        resolved::spectra(&volume, structure, space, &shells, design, &quiet).unwrap()
    };
    let m_mins = Vec::from_iter((1..24).map(|i| 1e9 + 1e8 * f64::from(i * i)));
    for space in [Space::Real, Space::Redshift] {
        let design = mixed_design(&m_mins, &[1.0, 0.1, 20.0, 0.5]);
        assert_rows_stand_alone(&design, |design| run(space, design));
        let ionised = run(space, &[sources(1e3, 1.09e9)]);
        assert!(ionised.power.iter().chain(&ionised.neutral_fraction).all(|&value| value == 0.0));
    }
}

#[test]
fn impossible_structures_are_refused() {
    let volume = volume(8.0, 8);
    let (shells, good) = (Shells::covering(&volume, [1.5, 2.0]).unwrap(), Array3::ones([8; 3]));
    let refusal = |matter: &Array3<f32>, space| {
        let grids = Structure::Grids { matter: matter.view(), halo: good.view() };
        let result =
            resolved::spectra(&volume, grids, space, &shells, &[sources(1.0, 1.0)], &quiet);
        result.unwrap_err().to_string()
    };
    let mut negative = good.clone();
    negative[[1, 2, 3]] = -0.5;
    assert!(refusal(&negative, Space::Real).contains("matter grid holds -0.5 at [1, 2, 3]"));
    assert!(refusal(&Array3::ones([8, 8, 4]), Space::Real).contains("shape [8, 8, 4]"));
    assert!(refusal(&Array3::zeros([8; 3]), Space::Real).contains("mean of the matter grid is 0"));
    assert!(refusal(&good, Space::Redshift).contains("no velocities"));

    let (paper, count) = (Volume { side: 215.04, ..volume }, nbody::particle_count(3072));
    assert_close(nbody::particle_mass(&paper, count), 1.0895e8, 1e-4);
    assert!(resolved::check_m_min(&paper, count, 1.089e9).is_ok());
    assert!(resolved::check_m_min(&paper, count, 1.08e9).is_err());
    assert!((300 << 30..400 << 30).contains(&nbody::memory(3072)));
    assert_eq!(nbody::memory(usize::MAX), u64::MAX);
    assert!(nbody::check_mesh(33).is_err());
}

fn simulate(volume: &Volume, mesh: usize, seed: u64) -> Particles {
    nbody::simulate(volume, mesh, &Stream::new(seed, 0, "particles"), &quiet).unwrap()
}

/// The power of the matter in the longest waves, over that of the same universe grown linearly.
fn growth_of_longest_waves(volume: &Volume, mesh: usize, seed: u64, grown: &Particles) -> f64 {
    let early = Volume { redshift: 124.0, ..*volume };
    let power = |particles: &Particles| -> f64 {
        let along = |axis: usize| {
            let waves =
                particles.positions.iter().map(|at| libm::sincos(2.0 * PI * f64::from(at[axis])));
            let (sin, cos) = waves.fold((0.0, 0.0), |sum, wave| (sum.0 + wave.0, sum.1 + wave.1));
            square(sin) + square(cos)
        };
        (0..3).map(along).sum()
    };
    let linear = square(COSMOLOGY.growth(volume.redshift) / COSMOLOGY.growth(early.redshift));
    power(grown) / power(&simulate(&early, mesh, seed)) / linear
}

#[test]
fn the_longest_waves_grow_and_move_linearly() {
    let volume = volume(200.0, 8);
    let particles = with_threads(3, || simulate(&volume, 64, 1));
    assert_eq!(particles, with_threads(1, || simulate(&volume, 64, 1)));
    assert_close(growth_of_longest_waves(&volume, 64, 1, &particles), 1.0, 0.03);
    // In linear theory the velocity is aHf times the displacement.
    let (mut product, mut squares) = (0.0, 0.0);
    for (i, (at, &velocity)) in particles.positions.iter().zip(&particles.velocities).enumerate() {
        let shift = f64::from(at[2]) - (i % 32) as f64 / 32.0;
        let shift = volume.side * (shift - shift.round());
        (product, squares) = (product + shift * f64::from(velocity), squares + square(shift));
    }
    assert_close(product / squares, COSMOLOGY.hubble(REDSHIFT) / (1.0 + REDSHIFT), 0.1);
}

/// Runs ReionYuga's set-up, which never applies n_s, on a mesh with nodes 0.07 Mpc apart.
fn reionyuga_runs(mesh: usize, seeds: u64) -> (Volume, Vec<Particles>) {
    let cosmology = Cosmology { n_s: 1.0, ..COSMOLOGY };
    let volume = Volume { cosmology, ..volume(0.07 * mesh as f64, 8) };
    (volume, (1..=seeds).map(|seed| simulate(&volume, mesh, seed)).collect())
}

/// How many haloes hold at least `fewest` particles, and their share of the matter.
fn census(particles: &Particles, fewest: f64) -> Row {
    let mut sizes = find_haloes(&particles.positions).sizes;
    sizes.retain(|&size| f64::from(size) >= fewest);
    let share = f64::from(sizes.iter().sum::<u32>()) / particles.positions.len() as f64;
    Row::from([("halos".into(), sizes.len() as f64), ("collapsed_fraction".into(), share)])
}

fn mean_and_scatter(rows: &[Row], column: &str) -> (f64, f64) {
    let centre = mean(rows.iter().map(|row| row[column]));
    let squares: f64 = rows.iter().map(|row| square(row[column] - centre)).sum();
    (centre, (squares / (rows.len() - 1) as f64).sqrt())
}

#[test]
fn small_boxes_form_as_many_haloes_as_reionyuga() {
    let (_, runs) = reionyuga_runs(96, 6);
    let find = || find_haloes(&runs[0].positions);
    assert_eq!(with_threads(3, find), with_threads(1, find));
    let ours = Vec::from_iter(runs.iter().map(|run| census(run, 10.0)));
    for column in ["halos", "collapsed_fraction"] {
        let (centre, _) = mean_and_scatter(&ours, column);
        let (theirs, scatter) = mean_and_scatter(&table("nbody/small_boxes.csv"), column);
        println!("{column}: {centre:.4} against {theirs:.4} ± {scatter:.4}");
        assert!((centre - theirs).abs() < scatter);
    }
}

#[test]
#[ignore = "runs six 256³ meshes"]
fn full_boxes_form_as_many_haloes_as_reionyuga() {
    let (volume, runs) = reionyuga_runs(256, 6);
    let growth = |(run, seed)| growth_of_longest_waves(&volume, 256, seed, run);
    let ratios = Vec::from_iter(runs.iter().zip(1..).map(growth));
    println!("power of the longest waves over linear: {ratios:.3?}");
    let (mut theirs, mut worst) = (table("nbody/halo_counts.csv"), 0.0f64);
    theirs.retain(|row| row["mesh"] == 256.0 && row["a_initial"] == 0.008);
    assert_eq!(theirs.len(), 6);
    for row in theirs {
        let fewest = row["min_particles"];
        let ours = Vec::from_iter(runs.iter().map(|run| census(run, fewest)));
        for column in ["halos", "collapsed_fraction"] {
            let (centre, scatter) = mean_and_scatter(&ours, column);
            println!("{column} from {fewest}: {centre:.4} ± {scatter:.4} against {}", row[column]);
            worst = worst.max((centre - row[column]).abs() / scatter);
        }
    }
    assert!(worst < 3.0, "ReionYuga's run lies {worst} standard deviations from ours");
    assert_close(mean(ratios), 1.0, 0.03);
}
