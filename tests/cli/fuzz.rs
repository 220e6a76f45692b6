//! Readers refuse a mutated file or give sane values. None panics.
//!
//! `SPINFLIP_FUZZ_ROUNDS=1000000 cargo test --test cli fuzz::` searches longer.

use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use ndarray::Array2;
use spinflip::files::spectra::{self, Wanted};
use spinflip::files::{Table, antennas, npy, reionyuga};
use spinflip::numerics::random::{Generator, Stream, below};
use spinflip::spec::{Experiment, read};
use spinflip::study::Study;
use spinflip::study::model::Model;

use crate::harness::{Project, SMALL, repository};
use crate::power_spectrum::{N_BODY, SUB_GRID};

const NUMBERS: &str = "0 1 2 3 -1 0.5 1e-320 1e-30 1e30 1e308 -1e308 65536 4294967296 \
    9223372036854775807 18446744073709551615 nan inf [] {} \"\" null [1,2] true";

/// Parts of the spec language that the other samples lack.
const FURTHER_PARTS: &str = r#"
[split]
folds = 3
validation = 20

[models.errors]
kind = "posterior"
components = 2
input_scaling = ["log", { whiten = 5, damping = 0.1 }]
training = { epochs = 4, redraws = 2, batch = 16, patience = 2, warmup = 0.1 }

[models.forest]
kind = "random-forest"
regressor = { trees = 5, depth = 4, min_leaf = 2 }

[tests.point]
parameters = { J_z0 = 12 }
repeats = 10

[tests.fresh]
sampler = { method = "grid", points = { J_z0 = 3, a0 = 4 } }

[sweep]
"models.main.layers.0.width" = [4, 8]
"corruptions.noise" = [{ duration = "10 h" }, { model = "white", sigma = "5 mK" }]
"#;

fn pick<'a, T>(generator: &mut Generator, among: &'a [T]) -> &'a T {
    &among[below(generator, among.len())]
}

/// The run of bytes around a place that are all of one sort.
fn run_at(bytes: &[u8], place: usize, is_within: impl Fn(u8) -> bool) -> std::ops::Range<usize> {
    let before = bytes[..place].iter().rev().take_while(|byte| is_within(**byte)).count();
    place - before..place + bytes[place..].iter().take_while(|byte| is_within(**byte)).count()
}

/// Changes a byte, a number, a word or a line, often to one of the donor's, so that the file stays nearly right.
fn mutate(generator: &mut Generator, bytes: &mut Vec<u8>, donor: &[u8]) {
    let (place, from) = (below(generator, bytes.len() + 1), below(generator, donor.len()));
    let is_word = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    let is_line = |byte: u8| byte != b'\n';
    let ahead = |length: usize| place..(place + length).min(bytes.len());
    let (old, new) = match below(generator, 12) {
        0 => (ahead(1), vec![below(generator, 256) as u8]),
        1 => (ahead(below(generator, 3)), vec![*pick(generator, b"\n\r\t ,;#\"'.-[]()_/09e\xc2")]),
        2 => (ahead(*pick(generator, &[1, 8, 1 << 20])), Vec::new()),
        3 => (ahead(4), pick(generator, &[0.0, -1.0, 1e30, f32::NAN, 1e6]).to_le_bytes().into()),
        4 => (run_at(bytes, place, is_word), donor[run_at(donor, from, is_word)].into()),
        5 => (run_at(bytes, place, is_line), donor[run_at(donor, from, is_line)].into()),
        6 => (run_at(bytes, place, is_line), Vec::new()),
        _ => {
            let digit = bytes[place..].iter().position(u8::is_ascii_digit).unwrap_or(0);
            let number = *pick(generator, &Vec::from_iter(NUMBERS.split(' ')));
            (run_at(bytes, place + digit, is_word), number.into())
        }
    };
    bytes.splice(old, new);
}

/// Gives `accepts` mutations of each sample, with the sample's number.
fn fuzz(samples: &[Vec<u8>], accepts: impl Fn(usize, &[u8]) -> bool) {
    let rounds =
        std::env::var("SPINFLIP_FUZZ_ROUNDS").map_or(2000, |rounds| rounds.parse().unwrap());
    assert!(samples.iter().enumerate().all(|(index, sample)| accepts(index, sample)));
    let (mut accepted, mut faults) = (0, Vec::new());
    for round in 0..rounds {
        let (generator, index) =
            (&mut Stream::new(1, 0, "fuzz").row(round), round as usize % samples.len());
        let mut bytes = samples[index].clone();
        for _ in 0..=below(generator, 3) {
            let donor = pick(generator, samples);
            mutate(generator, &mut bytes, donor);
        }
        match catch_unwind(AssertUnwindSafe(|| accepts(index, &bytes))) {
            Ok(is_accepted) => accepted += u64::from(is_accepted),
            Err(_) => faults.push((round, bytes)),
        }
    }
    if let Some((round, bytes)) = faults.first() {
        panic!("{} faults; round {round} read:\n{}", faults.len(), String::from_utf8_lossy(bytes));
    }
    assert!((rounds / 100..rounds).contains(&accepted), "{accepted} of {rounds} were accepted");
}

/// The same, for a reader of paths.
fn fuzz_files(samples: &[Vec<u8>], accepts: impl Fn(&Path, usize) -> bool) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fuzz(samples, |_, bytes| {
        file.as_file().write_all_at(bytes, 0).unwrap();
        file.as_file().set_len(bytes.len() as u64).unwrap();
        accepts(file.path(), bytes.len())
    });
}

#[test]
fn specs() {
    let varied = format!("{SMALL}{FURTHER_PARTS}");
    let mut samples = [SMALL, SUB_GRID, N_BODY, &varied].map(Vec::from).to_vec();
    for name in
        ["quickstart", "physical-foreground", "power-spectrum-foreground", "ionosphere-beam"]
    {
        samples.push(std::fs::read(repository(&format!("specs/{name}.toml"))).unwrap());
    }
    let path = std::path::PathBuf::from(repository("specs/mutated.toml"));
    fuzz(&samples, |_, bytes| {
        let text = String::from_utf8_lossy(bytes);
        let read = |wanted: &Path| if wanted == path { Ok(text.to_string()) } else { read(wanted) };
        Experiment::load_from(&path, &[], &read).and_then(|spec| Study::compile(&spec)).is_ok()
    });
}

#[test]
fn tables() {
    let samples = [
        "title\n# c\nFrequency [GHz],Weight,\"T, sky\" (mK)\n0.05,1,2.5\n0.06,0,1e3\n0.07,1,-4\n",
        "# a b_µK 50 60\n1 2 3 4\n5 6 7 8\n",
        "e;n\nm;km\n1,5;2\n3;1,234\n",
        "name\t50\t60\t70\r\nfirst\t1\t2\t3\r\nsecond\t4\t5\t6\r\n",
        "k [h/Mpc], delta2 [mK2]\n0.1, 20\n0.2, 30\n",
    ];
    fuzz_files(&samples.map(Vec::from), |path, length| {
        for (axis_unit, value_unit) in [("MHz", "K"), ("1/Mpc", "mK2")] {
            let wanted = Wanted {
                axis_unit,
                value_unit,
                h: 0.7,
                column: None,
                assumed_value_unit: None,
                assumed_axis_unit: None,
            };
            if let Ok(spectra) = spectra::read(path, &wanted) {
                assert!(
                    spectra.values.len() <= length && spectra.values.iter().all(|x| x.is_finite())
                );
                assert!(spectra.axis.is_none_or(|axis| axis.is_sorted() && axis.len() == spectra.values.ncols()));
            }
            assert!(spectra::read_axis(path, &wanted).iter().flatten().all(|x| x.is_finite()));
        }
        assert!(antennas::read(path).iter().flatten().flatten().all(|x| x.is_finite()));
        let Ok(table) = Table::read(path) else { return false };
        for column in table.headers().iter().flat_map(|name| table.column(name, None)) {
            assert!(column.len() == table.rows() && column.iter().all(|x| x.is_finite()));
        }
        true
    });
}

#[test]
fn arrays() {
    let sample = |dictionary: &str, version: &[u8], bytes: u8| {
        let length = &(dictionary.len() as u32).to_le_bytes()[..2 * version[0] as usize];
        [b"\x93NUMPY", version, length, dictionary.as_bytes(), &Vec::from_iter(0..bytes)].concat()
    };
    let samples = [
        sample("{'descr': '<f8', 'fortran_order': False, 'shape': (3, 2), }\n", &[1, 0], 48),
        sample("{'descr': '>f4', 'fortran_order': True, 'shape': (2, 3, 4), }\n", &[2, 0], 96),
        sample("{'shape': (5,), 'descr': '<f4', 'fortran_order': True}\n", &[1, 0], 20),
    ];
    fuzz_files(&samples, |path, length| {
        let _ = (Table::read(path), npy::RowReader::open(path).and_then(|file| file.rows(1..2)));
        npy::read(path).inspect(|array| assert!(4 * array.len() < length)).is_ok()
    });
}

#[test]
fn models() {
    let kinds = [
        "network",
        "posterior",
        "ridge",
        "random-forest",
        "boosted-trees",
        "nearest-neighbours",
        "support-vector",
    ];
    let project = Project::with(SMALL.split("[models.main]").next().unwrap());
    let model = |kind: &str| match kind {
        "network" | "posterior" => {
            "layers = [{ width = 3, activation = \"elu\" }]\ntraining.epochs = 1"
        }
        "random-forest" | "boosted-trees" => "regressor = { trees = 2, depth = 2 }",
        _ => "",
    };
    let models = kinds.map(|kind| format!("[models.{kind}]\nkind = \"{kind}\"\n{}\n", model(kind)));
    project.write("spec.toml", project.read("spec.toml") + &models.concat());
    project.run(&["--set", "sampler.samples=40", "--set", "axis.channels=6"]);
    let files = project.files("results/spec/trial-0");
    let pair =
        |kind| ["json", "safetensors"].map(|part| files[&format!("{kind}/model.{part}")].clone());
    let samples = kinds.map(pair).concat();
    fuzz(&samples, |index, bytes| {
        let mut pair = [&samples[index & !1][..], &samples[index | 1]];
        pair[index % 2] = bytes;
        let Ok(model) = Model::load(pair[0], pair[1]) else { return false };
        let (axis, targets) = (&model.description.axis, &model.description.targets);
        let inputs = Array2::from_elem((2, model.description.inputs.width(axis)), 1000.0);
        if let Ok((values, posteriors)) = model.answer(inputs.view()) {
            assert_eq!(values.dim(), (2, targets.width(axis)));
            for posterior in posteriors {
                targets.variables()[0].limits(&posterior, 0);
            }
        }
        true
    });
}

#[test]
fn reionyuga_files() {
    let mut header = [0; 320];
    let integers =
        [(8, 2i64), (128, 2), (224, 16), (232, 16), (240, 16)].map(|(at, x)| (at, x.to_le_bytes()));
    let reals =
        [(56, 0.005f64), (96, 0.1), (176, 4000.0), (200, 0.5)].map(|(at, x)| (at, x.to_le_bytes()));
    for (at, word) in integers.into_iter().chain(reals) {
        header[at..at + 8].copy_from_slice(&word);
    }
    let singles = |values: &[f32]| bytemuck::cast_slice(values).to_vec();
    let samples = [
        [singles(&[0.0, 1e3, 2e3, 3e3, 4e3, 5e2]), singles(&[1.0, 2.0, 125.0, 4.0, 5.0, -500.0])],
        [1u64.to_le_bytes().into(), singles(&[0.01, 1e3, 2e3, 3e3, 0.0, 0.0, 0.0])],
    ];
    let file = |[first, second]: [Vec<u8>; 2]| {
        [&header[..], &first, &second].map(|block| [b"mark", block, b"mark"].concat()).concat()
    };
    fuzz(&samples.map(file), |_, bytes| {
        let snapshot =
            reionyuga::read_snapshot(bytes, bytes.len() as u64).map(|read| read.positions);
        let catalogue =
            reionyuga::read_catalogue(bytes, bytes.len() as u64).map(|read| read.positions);
        let inside = |positions: &Vec<[f32; 3]>| {
            positions.as_flattened().iter().all(|x| (0.0..=1.0).contains(x))
        };
        snapshot.or(catalogue).inspect(|positions| assert!(inside(positions))).is_ok()
    });
}
