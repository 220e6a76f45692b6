//! Boxes from a user's own grids, and from ReionYuga's files.

use std::f64::consts::PI;

use spinflip::files::npy;

use crate::harness::{Project, number, parse_csv, repository};
use crate::power_spectrum::{N_BODY, assert_refused, largest_gap, simulate};

fn reference(name: &str) -> String {
    repository(&format!("tests/reference/power-spectrum/{name}"))
}

fn write_grid(project: &Project, name: &str, shape: [usize; 3], values: &[f64]) {
    project.write(name, [&npy::header(&shape), bytemuck::cast_slice(values)].concat());
}

fn grids() -> Project {
    let project = Project::with(
        r#"parameters.zeta = [23.21, 70]
        sampler = { method = "grid", points = { zeta = 2 } }
        axis = { unit = "1/Mpc", values = [0.5, 1, 2] }
        [signal]
        model = "excursion-set"
        box = "26.88 Mpc"
        cells = 48
        halos = { matter = "matter.npy", halo = "halo.npy" }"#,
    );
    for name in ["matter.npy", "halo.npy"] {
        project.write(name, std::fs::read(reference(&format!("excursion/{name}"))).unwrap());
    }
    project
}

#[test]
fn grids_are_ionised_as_by_reionyuga_and_keyed_by_content() {
    let project = grids();
    let neutral = |project: &Project| {
        simulate(project, &[]);
        Vec::from_iter(project.table("out/parameters.csv").iter().map(|row| number(row, "x_HI")))
    };
    let theirs = parse_csv(&std::fs::read_to_string(reference("excursion/summary.csv")).unwrap());
    let theirs = Vec::from_iter(theirs.iter().map(|row| number(row, "xhi_volume")));
    assert!(largest_gap(&neutral(&project), &theirs) < 1e-4);

    std::fs::rename(project.path("halo.npy"), project.path("moved.npy")).unwrap();
    project.edit("halo.npy", "moved.npy");
    let rerun = project.call(&["simulate", "spec.toml", "--out", "out", "--json"]).success();
    assert_eq!(rerun.labels("ran"), [""; 0]);
    write_grid(&project, "moved.npy", [48; 3], &vec![0.0; 48 * 48 * 48]);
    assert_eq!(neutral(&project), [1.0, 1.0]);
}

#[test]
fn unsound_grids_are_refused_by_name() {
    let project = grids();
    assert_refused(&project, &["parameters.M_min=1e9"], &["M_min", "nothing uses"]);
    assert_refused(&project, &["signal.space=redshift"], &["signal.space", "no velocities"]);
    assert_refused(&project, &["signal.cells=32"], &["matter.npy", "shape [48, 48, 48]"]);
    assert_refused(
        &project,
        &["signal.redshift=[8, 9]"],
        &["signal.halos.matter", "one path for each"],
    );
    let swapped = ["signal.halos.matter=halo.npy", "signal.halos.halo=matter.npy"];
    assert_refused(&project, &swapped, &["matter.npy", "haloes are a part of it"]);
    for (value, shown) in [(-1.0, "holds -1"), (f64::NAN, "holds NaN"), (1e300, "holds 1e300")] {
        let mut values = vec![0.0; 48 * 48 * 48];
        *values.last_mut().unwrap() = value;
        write_grid(&project, "halo.npy", [48; 3], &values);
        assert_refused(&project, &[], &["signal.halos.halo", "halo.npy", shown]);
    }
    write_grid(&project, "halo.npy", [48; 3], &[0.0; 100]);
    assert_refused(&project, &[], &["halo.npy", "cut short"]);
}

/// The reference particles and their haloes, in the files that ReionYuga writes.
fn reionyuga_run() -> Project {
    let (h, mass) = (0.6704, 1.0895e8 * 0.6704 / 1e10);
    let mut header = [0; 320];
    for (at, value) in [(8, 32_768i64), (128, 32_768), (224, 64), (232, 64), (240, 64), (264, 7)] {
        header[at..at + 8].copy_from_slice(&value.to_le_bytes());
    }
    for (at, value) in [(56, mass), (96, 1.0 / 6.0), (104, 5.0), (176, 4480.0 * h), (200, h)] {
        header[at..at + 8].copy_from_slice(&f64::to_le_bytes(value));
    }
    let file = |blocks: [&[u8]; 2]| {
        [&header, blocks[0], blocks[1]].map(|block| [b"junk", block, b"junk"].concat()).concat()
    };
    let bytes = |values: Vec<f64>| -> Vec<u8> {
        values.into_iter().flat_map(|value| (value as f32).to_le_bytes()).collect()
    };
    let (read, node) = (|name| npy::read(reference(name)).unwrap().into_iter(), 70.0 * h);
    let positions = bytes(read("particles/positions.npy").map(|x| x * node).collect());
    let velocities = bytes(read("particles/velocity_z.npy").flat_map(|z| [0.0, 0.0, z]).collect());
    let haloes = parse_csv(&std::fs::read_to_string(reference("particles/halos.csv")).unwrap());
    let rows = haloes.iter().flat_map(|row| {
        let [x, y, z] = ["x", "y", "z"].map(|axis| number(row, axis) * node);
        [number(row, "particles") * mass, x, y, z, 0.0, 0.0, 0.0]
    });
    let project = Project::with(N_BODY);
    project.edit("\"n-body\"", r#"{ snapshot = "particles.bin", catalogue = "haloes.bin" }"#);
    project.write("particles.bin", file([&positions, &velocities]));
    project
        .write("haloes.bin", file([&(haloes.len() as u64).to_le_bytes(), &bytes(rows.collect())]));
    project
}

#[test]
fn reionyugas_files_give_its_neutral_fraction_and_spectrum() {
    let project = reionyuga_run();
    let read = |name| npy::read(reference(name)).unwrap().mean().unwrap();
    let theirs = std::fs::read_to_string(reference("particles/pk_redshift_space_nion3.csv"));
    let bin = &parse_csv(&theirs.unwrap())[7];
    let k = number(bin, "k_per_mpc");
    let axis = format!("axis.values=[{k}, 9]");
    let point = ["parameters.zeta=[3, 4]", "parameters.M_min=1.09e9", "sampler.method=grid"];
    let ours = simulate(&project, &[&point[..], &[&axis, "signal.space=redshift"]].concat());
    let neutral = number(&project.table("out/parameters.csv")[0], "x_HI");
    assert!((neutral - read("particles/xhi_nion3.npy")).abs() < 1e-4);
    // T₀ at z = 5, and the neutral share of the eight particles in a mean cell. The two programs' bins differ.
    let brightness = 20.514 * read("particles/hi_redshift_space_nion3.npy") / 8.0;
    let power = brightness * brightness * k * k * k * number(bin, "p_mpc3") / (2.0 * PI * PI);
    assert!(largest_gap(&[ours[[0, 0]]], &[power]) < 0.1, "{} against {power}", ours[[0, 0]]);
}

#[test]
fn truncated_or_mismatched_reionyuga_files_are_refused_by_name() {
    let project = reionyuga_run();
    assert_refused(&project, &["signal.redshift=6"], &["particles.bin", "the redshift is"]);
    assert_refused(&project, &["signal.box=5 Mpc"], &["particles.bin", "box size"]);
    assert_refused(&project, &["cosmology.omega_m=0.3"], &["particles.bin", "particle mass"]);
    assert_refused(&project, &["parameters.M_min=1e9"], &["ten particles"]);
    assert_refused(&project, &["signal.halos.snapshot=haloes.bin"], &["not a ReionYuga snapshot"]);
    for name in ["particles.bin", "haloes.bin"] {
        let whole = std::fs::read(project.path(name)).unwrap();
        project.write(name, &whole[..whole.len() - 1]);
        assert_refused(&project, &[], &[name, "truncated"]);
        project.write(name, whole);
    }
    let mut other = std::fs::read(project.path("haloes.bin")).unwrap();
    other[4 + 264] += 1;
    project.write("haloes.bin", other);
    assert_refused(&project, &[], &["haloes.bin", "another run"]);
}
