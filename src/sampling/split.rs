//! Divides rows between training, validation and test.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::numerics::random::{Stream, permutation};

/// A part of some rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Share {
    /// This share of them, to the nearest row.
    Fraction(f64),
    /// This many.
    Count(usize),
}

impl Share {
    fn of(self, rows: usize) -> usize {
        match self {
            Self::Fraction(fraction) => (fraction * rows as f64).round() as usize,
            Self::Count(count) => count,
        }
        .min(rows)
    }

    fn is_nothing(self) -> bool {
        self == Self::Fraction(0.0) || self == Self::Count(0)
    }
}

/// Which rows are kept for the test.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Holdout {
    /// A part of all rows.
    Share(Share),
    /// One fold of a cross-validation. With one stream, the folds hold every row once.
    Fold {
        /// Which fold, from zero.
        index: usize,
        /// The number of folds.
        of: usize,
    },
}

impl Holdout {
    /// The test's places among the shuffled rows.
    fn places(self, rows: usize) -> Range<usize> {
        match self {
            Self::Share(share) => 0..share.of(rows),
            Self::Fold { index, of } if index < of => rows * index / of..rows * (index + 1) / of,
            Self::Fold { .. } => 0..0,
        }
    }
}

/// The rows of each side, ascending.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Split {
    /// Rows to fit on.
    pub train: Vec<usize>,
    /// Rows that guide the training.
    pub validation: Vec<usize>,
    /// Rows to score on.
    pub test: Vec<usize>,
}

/// The numbers of training, validation and test rows when no rows are grouped.
pub fn split_sizes(rows: usize, test: Holdout, validation: Share) -> Result<[usize; 3], String> {
    let tested = test.places(rows).len();
    let validated = validation.of(rows - tested);
    let sizes = [rows - tested - validated, validated, tested];
    check(sizes, validation, &format!("{rows} rows")).map(|()| sizes)
}

fn check(sizes: [usize; 3], validation: Share, whole: &str) -> Result<(), String> {
    let side = match sizes {
        [0, _, _] => "training",
        [_, _, 0] => "the test",
        [_, 0, _] if !validation.is_nothing() => "validation",
        _ => return Ok(()),
    };
    let [train, validation, test] = sizes;
    Err(format!(
        "the split leaves no rows for {side}: {whole} give {train} for training, \
         {validation} for validation and {test} for the test"
    ))
}

/// Shuffles the rows and divides them. `validation` is a share of what the test leaves.
///
/// Rows with the same number in `groups` stay together, so sizes are met to the nearest group.
pub fn split(
    groups: &[usize],
    test: Holdout,
    validation: Share,
    stream: Stream,
) -> Result<Split, String> {
    let mut members = BTreeMap::<usize, Vec<usize>>::new();
    for (row, group) in groups.iter().enumerate() {
        members.entry(*group).or_default().push(row);
    }
    let members: Vec<_> = members.into_values().collect();
    let order = permutation(&mut stream.row(0), members.len());
    let shuffled = order.into_iter().map(|group| members[group].as_slice()).collect();

    let (tested, rest) = take(shuffled, test.places(groups.len()));
    let left = rest.iter().map(|rows| rows.len()).sum();
    let (validated, trained) = take(rest, 0..validation.of(left));
    let sides = [trained, validated, tested].map(|side| {
        let mut rows = side.concat();
        rows.sort_unstable();
        rows
    });
    let whole = match members.len() {
        count if count < groups.len() => format!("{} rows in {count} groups", groups.len()),
        count => format!("{count} rows"),
    };
    check(sides.each_ref().map(Vec::len), validation, &whole)?;
    let [train, validation, test] = sides;
    Ok(Split { train, validation, test })
}

/// Lays the groups end to end, and parts those whose middle row is in `places` from the others.
fn take(groups: Vec<&[usize]>, places: Range<usize>) -> (Vec<&[usize]>, Vec<&[usize]>) {
    let mut end = 0;
    groups.into_iter().partition(|rows| {
        end += rows.len();
        places.contains(&(end - rows.len().div_ceil(2)))
    })
}
