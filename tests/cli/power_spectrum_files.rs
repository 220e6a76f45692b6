//! Boxes from a user's own grids, and from ReionYuga's files.

use spinflip::files::npy;
use spinflip::physics::cosmology::Cosmology;
use spinflip::physics::reionisation::Volume;
use spinflip::physics::reionisation::spectrum::Shells;

use crate::harness::{Project, number, parse_csv, repository};
use crate::power_spectrum::{assert_refused, largest_gap, simulate};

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

/// The files of a small run of ReionYuga's own programs.
fn reionyuga_run() -> Project {
    let project = Project::with(
        r#"parameters = { zeta = [23.21, 30], M_min = 1.09e9 }
        sampler = { method = "grid", points = { zeta = 2 } }
        axis = { unit = "1/Mpc", values = [6, 12] }
        [signal]
        model = "excursion-set"
        redshift = 7
        box = "2.24 Mpc"
        cells = 16
        space = "redshift"
        halos = { snapshot = "particles.bin", catalogue = "haloes.bin" }"#,
    );
    for (name, theirs) in [("particles.bin", "output.nbody"), ("haloes.bin", "halo_catalogue")] {
        project.write(name, std::fs::read(reference(&format!("files/{theirs}_7.000"))).unwrap());
    }
    project
}

#[test]
fn reionyugas_files_give_its_neutral_fraction_and_spectrum() {
    let cosmology = Cosmology::PLANCK_2013;
    let volume = Volume { cosmology, redshift: 7.0, side: 2.24, cells: 16 };
    let shells = Shells::covering(&volume, [6.0, 17.0]).unwrap();
    // Three sizes, and then the neutral particles in each cell. A mean cell holds one particle.
    let map = std::fs::read(reference("files/HI_maprs_7.000")).unwrap();
    let (map, brightness) = (map[12..].as_chunks::<4>().0, cosmology.neutral_brightness(7.0));
    let theirs = shells.power(|x, plane| {
        for (cell, bytes) in plane.iter_mut().zip(&map[x * 16 * 16..]) {
            *cell = brightness as f32 * f32::from_le_bytes(*bytes);
        }
    });
    let project = reionyuga_run();
    let ours = simulate(&project, &[&format!("axis.values={:?}", &shells.k()[1..6])]);
    assert!(largest_gap(ours.row(0), &theirs[1..6]) < 1e-4);
    // As ReionYuga printed it.
    assert!((number(&project.table("out/parameters.csv")[0], "x_HI") - 0.750_732_4).abs() < 1e-6);
}

#[test]
fn an_edit_to_either_of_reionyugas_files_reruns_the_signal() {
    let project = reionyuga_run();
    let reruns_the_signal = || {
        let output = project.call(&["simulate", "spec.toml", "--out", "out", "--json"]).success();
        output.labels("ran").contains(&"signal/shells".to_owned())
    };
    assert!(reruns_the_signal());
    for name in ["particles.bin", "haloes.bin"] {
        assert!(!reruns_the_signal());
        let mut bytes = std::fs::read(project.path(name)).unwrap();
        // A bit in the middle of the last velocity.
        *bytes.iter_mut().nth_back(2).unwrap() ^= 1;
        project.write(name, bytes);
        assert!(reruns_the_signal(), "{name}");
    }
}

#[test]
fn truncated_or_mismatched_reionyuga_files_are_refused_by_name() {
    let project = reionyuga_run();
    assert_refused(&project, &["signal.redshift=6"], &["particles.bin", "the redshift is"]);
    assert_refused(&project, &["signal.box=2.5 Mpc"], &["particles.bin", "box size"]);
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
