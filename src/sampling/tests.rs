//! The designs against SciPy's, and their defining properties.

use std::collections::BTreeSet;

use super::*;
use crate::files::Table;

const SEQUENCES: [Method; 3] = [Method::Halton, Method::Hammersley, Method::Sobol];

pub(super) fn points(
    method: Method,
    samples: usize,
    dimensions: usize,
    randomize: bool,
    seed: u64,
) -> Vec<Vec<f64>> {
    let dimensions: Vec<_> = (0..dimensions).map(|index| format!("u{index}")).collect();
    let stream = Stream::new(seed, 0, "sample");
    let grid_points = &[Some(3), None, Some(2)];
    unit_points(&Design {
        method,
        samples,
        randomize,
        dimensions: &dimensions,
        grid_points,
        stream,
    })
}

fn reference(name: &str) -> Table {
    Table::read(format!("{}/tests/reference/samplers/{name}.csv", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

#[test]
fn sequences_and_discrepancies_equal_scipys() {
    let names = ["halton-100x10", "hammersley-100x10", "sobol-128x10"];
    for (row, (method, name)) in SEQUENCES.into_iter().zip(names).enumerate() {
        let table = reference(name);
        let columns = points(method, table.rows(), 10, false, 1);
        for (index, column) in columns.iter().enumerate() {
            let expected = table.column(&format!("u{index}"), None).unwrap();
            assert!(column.iter().zip(expected).all(|(a, b)| (a - b).abs() < 4e-16), "{name}");
        }
        let figures = discrepancy(&columns);
        for (name, value) in [
            ("centered_squared", figures.centered_squared),
            ("wrap_around_squared", figures.wrap_around_squared),
            ("l2_star", figures.l2_star.unwrap()),
            ("min_distance", figures.min_distance.unwrap()),
        ] {
            let expected = reference("discrepancy").column(name, None).unwrap()[row];
            assert!((value / expected - 1.0).abs() < 1e-10, "{name}: {value}, {expected}");
        }
    }
}

#[test]
fn every_stratum_holds_one_point() {
    let filled = |column: &[f64]| {
        let strata = column.iter().map(|x| (x * column.len() as f64 + 1e-9) as usize);
        strata.collect::<BTreeSet<_>>().into_iter().eq(0..column.len())
    };
    for randomize in [false, true] {
        for method in [Method::Sobol, Method::LatinHypercube] {
            assert!(points(method, 512, MAX_DIMENSIONS, randomize, 2).iter().all(|c| filled(c)));
        }
        assert!(filled(&points(Method::Halton, 729, 2, randomize, 2)[1]));
        assert!(filled(&points(Method::Halton, 311, 64, randomize, 2)[63]));
        assert!(filled(&points(Method::Hammersley, 1000, 1, randomize, 2)[0]));
    }
}

#[test]
fn randomised_designs_share_no_value() {
    for method in SEQUENCES {
        assert_eq!(points(method, 50, 3, false, 1), points(method, 50, 3, false, 2));
        let designs =
            [(false, 1), (true, 1), (true, 2)].map(|(on, seed)| points(method, 500, 12, on, seed));
        for dimension in 0..12 {
            let values = designs.iter().flat_map(|design| &design[dimension]);
            assert!(values.clone().all(|x| (0.0..=1.0).contains(x)));
            assert_eq!(values.map(|x| x.to_bits()).collect::<BTreeSet<_>>().len(), 1500);
        }
    }
}

#[test]
fn scrambling_removes_clustering_in_high_dimensions() {
    let last_pair =
        |randomize| discrepancy(&points(Method::Hammersley, 150, 40, randomize, 1)[38..]);
    assert!(last_pair(true).centered_squared < 0.1 * last_pair(false).centered_squared);
}

#[test]
fn a_new_dimension_leaves_the_others_alone() {
    for method in [Method::Random, Method::LatinHypercube] {
        let (samples, randomize, stream) = (20, false, Stream::new(1, 0, "sample"));
        let dimensions = &["u2".to_owned()];
        let alone = unit_points(&Design {
            method,
            samples,
            randomize,
            dimensions,
            grid_points: &[],
            stream,
        });
        assert_eq!(alone[0], points(method, 20, 3, false, 1)[2]);
        assert_ne!(alone[0], points(method, 20, 3, false, 2)[2]);
    }
}

#[test]
fn a_grid_holds_every_combination() {
    let grid = points(Method::Grid, 6, 3, false, 1);
    assert_eq!(grid[0], [0.0, 0.0, 0.5, 0.5, 1.0, 1.0]);
    assert_eq!(grid[1], points(Method::Random, 6, 3, false, 1)[1]);
    assert_eq!(grid[2], [0.0, 1.0, 0.0, 1.0, 0.0, 1.0]);
    assert!(points(Method::Grid, 6, 3, true, 1)[0].iter().all(|x| !grid[0].contains(x)));
}

#[test]
fn a_split_is_exact_and_every_side_spans_the_rows() {
    let (test, validation) = (Holdout::Share(Share::Fraction(0.3)), Share::Fraction(0.1));
    let rows: Vec<_> = (0..10_000).collect();
    let parts = split(&rows, test, validation, Stream::new(1, 0, "split")).unwrap();
    let sides = [parts.train, parts.validation, parts.test];
    assert_eq!(sides.each_ref().map(Vec::len), [6300, 700, 3000]);
    assert_eq!(split_sizes(10_000, test, validation), Ok([6300, 700, 3000]));
    assert!(
        sides.iter().all(|side| side.is_sorted() && side[0] < 100 && side[side.len() - 1] > 9900)
    );
    assert_eq!(sides.concat().into_iter().collect::<BTreeSet<_>>().len(), 10_000);
}

#[test]
fn folds_test_each_row_once_and_keep_groups_whole() {
    let groups: Vec<_> = (0..1000).map(|row| row * row % 199).collect();
    let mut tested = Vec::new();
    for index in 0..5 {
        let fold = Holdout::Fold { index, of: 5 };
        let parts = split(&groups, fold, Share::Count(50), Stream::new(1, 0, "split")).unwrap();
        let count =
            |rows: &[usize]| rows.iter().map(|row| groups[*row]).collect::<BTreeSet<_>>().len();
        assert_eq!(count(&parts.train) + count(&parts.validation) + count(&parts.test), 100);
        tested.extend(parts.test);
    }
    tested.sort_unstable();
    assert!(tested.into_iter().eq(0..1000));
}

#[test]
fn an_empty_side_is_named() {
    let error = |test, validation| split_sizes(10, Holdout::Share(test), validation).unwrap_err();
    assert!(error(Share::Count(12), Share::Count(0)).contains("no rows for training"));
    assert!(error(Share::Fraction(0.01), Share::Count(0)).contains("no rows for the test"));
    assert!(error(Share::Count(2), Share::Fraction(0.01)).contains("no rows for validation"));
}
