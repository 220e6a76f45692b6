//! What holds for any design, scaler and file, tried on seeded random ones.

use ndarray::{Array2, Axis, s};
use rand::Rng;
use spinflip::files::{CsvWriter, Table, npy};
use spinflip::learn::scaling::{Blocks, Context, Scaler, Scaling};
use spinflip::numerics::random::{Generator, Stream, below, uniform};
use spinflip::sampling::{Design, Holdout, Method, Share, split, unit_points};

use crate::harness::Project;

fn for_rounds(rounds: u64, mut check: impl FnMut(&mut Generator, u64)) {
    (0..rounds).for_each(|round| check(&mut Stream::new(1, 0, "property").row(round), round));
}

fn design(
    method: Method,
    samples: usize,
    dimensions: usize,
    randomize: bool,
    seed: u64,
) -> Vec<Vec<f64>> {
    let dimensions = &(0..dimensions).map(|index| format!("u{index}")).collect::<Vec<_>>();
    let stream = Stream::new(seed, 0, "sample");
    unit_points(&Design { method, samples, randomize, dimensions, grid_points: &[], stream })
}

#[test]
fn designs_stay_in_the_cube_repeat_no_value_and_follow_their_seed() {
    use Method::*;
    for_rounds(300, |generator, round| {
        let method = [Random, LatinHypercube, Hammersley, Halton, Sobol][round as usize % 5];
        let (samples, dimensions) = (2 + below(generator, 400), 1 + below(generator, 64));
        let randomize = below(generator, 2) == 0;
        let points = design(method, samples, dimensions, randomize, round);
        assert_eq!(points.len(), dimensions);
        for mut column in points.clone() {
            column.sort_by(f64::total_cmp);
            column.dedup();
            assert!(
                column.len() == samples && column[0] >= 0.0 && column[samples - 1] < 1.0,
                "{round}"
            );
        }
        assert_eq!(points, design(method, samples, dimensions, randomize, round));
        let is_fixed = points == design(method, samples, dimensions, randomize, round + 1);
        assert_eq!(is_fixed, method.is_fixed_sequence() && !randomize, "{round}");
        if matches!(method, Random | Halton | Sobol) {
            let longer = design(method, 3 * samples, dimensions, randomize, round);
            assert!(
                longer.iter().zip(&points).all(|(long, short)| long.starts_with(short)),
                "{round}"
            );
        }
    });
}

#[test]
fn every_side_of_a_split_hammersley_design_spans_every_range() {
    for_rounds(40, |generator, round| {
        let rows = Vec::from_iter(0..3000 + below(generator, 3000));
        let (test, validation) = (Holdout::Share(Share::Fraction(0.1)), Share::Fraction(0.1));
        let parts = split(&rows, test, validation, Stream::new(round, 0, "split")).unwrap();
        for column in design(Method::Hammersley, rows.len(), 10, false, 0) {
            for side in [&parts.train, &parts.validation, &parts.test] {
                let holds = |tenth| side.iter().any(|&row| (10.0 * column[row]) as usize == tenth);
                assert!((0..10).all(holds), "{round}");
            }
        }
    });
}

/// Rows in blocks of one size.
struct Chunks<'a>(&'a Array2<f64>, usize);

impl Blocks for Chunks<'_> {
    fn count(&self) -> usize {
        self.0.nrows().div_ceil(self.1)
    }

    fn block(&self, index: usize) -> Option<Array2<f64>> {
        self.0.axis_chunks_iter(Axis(0), self.1).nth(index).map(|rows| rows.to_owned())
    }
}

/// Positive rows whose channels differ in size by up to twelve decades. Some are constant.
fn random_rows(generator: &mut Generator) -> Array2<f64> {
    let mut rows = Array2::zeros((20 + below(generator, 300), 2 + below(generator, 20)));
    for (channel, mut values) in rows.columns_mut().into_iter().enumerate() {
        let size = libm::exp10(12.0 * uniform(generator) - 6.0);
        let spread = [1.0, 1e-6, 0.0][if channel == 0 { 0 } else { below(generator, 3) }];
        values.mapv_inplace(|_| size * (1.0 + spread * uniform(generator)));
    }
    rows
}

#[test]
fn any_chain_of_scalings_is_finite_and_treats_each_row_alone() {
    use Scaling::*;
    let steps = [
        Asinh,
        MinMax,
        Standard,
        MinMaxPerSpectrum,
        StandardPerSpectrum,
        Whiten,
        PrincipalComponents,
    ];
    for_rounds(300, |generator, round| {
        let (rows, mut chain) = (random_rows(generator), vec![Log; below(generator, 2)]);
        (0..below(generator, 4)).for_each(|_| chain.push(steps[below(generator, steps.len())]));
        let blocks = Chunks(&rows, 1 + below(generator, 256));
        let scaler = Scaler::fit(&chain, &Context::default(), &blocks).unwrap();
        let (scaled, row) =
            (scaler.transform(rows.view()).unwrap(), below(generator, rows.nrows()));
        assert!(scaled.iter().all(|value| value.is_finite()), "{round}: {chain:?}");
        let alone = scaler.transform(rows.slice(s![row..=row, ..])).unwrap();
        assert_eq!(alone.row(0), scaled.row(row), "{round}: {chain:?}");
        if chain.iter().all(|step| [Log, Asinh, MinMax, Standard].contains(step)) {
            // A channel that varies by less than the largest one's rounding counts as constant.
            let rounding = 1e-3 * rows.fold(0.0, |most, value| value.max(most));
            let errors = (scaler.invert(scaled.view()) - &rows) / (&rows + rounding);
            assert!(errors.iter().all(|error| error.abs() < 1e-11), "{round}: {chain:?}");
        }
    });
}

#[test]
fn numbers_that_were_written_read_back_bit_for_bit() {
    let project = Project::new();
    for_rounds(200, |generator, round| {
        let shape = [1 + below(generator, 30), 2 + below(generator, 5)];
        let rows =
            Array2::from_shape_simple_fn(shape, || match f64::from_bits(generator.next_u64()) {
                any if round % 2 == 0 && any.is_finite() => any,
                _ => (1e4 * uniform(generator)).round() / 100.0 - 50.0,
            });
        let data = rows.iter().flat_map(|value| value.to_le_bytes());
        project.write("rows.npy", Vec::from_iter(npy::header(&shape).into_iter().chain(data)));
        assert_eq!(project.array("rows.npy"), rows);

        let names = &["alpha", "beta", "gamma", "delta", "epsilon", "zeta"][..shape[1]];
        let mut table = CsvWriter::new(names);
        for row in rows.rows() {
            row.iter().copied().fold(&mut table, CsvWriter::number).end_row();
        }
        let delimiter = [",", ", ", "\t", ";", "  "][below(generator, 5)];
        let text = String::from_utf8(table.finish()).unwrap().replace(',', delimiter);
        project.write("rows.csv", text.replace('\n', ["\n", "\r\n"][below(generator, 2)]));
        let table = Table::read(project.path("rows.csv")).unwrap();
        for (name, column) in names.iter().zip(rows.columns()) {
            assert_eq!(table.column(name, None).unwrap(), column.to_vec(), "{round}");
        }
    });
}
