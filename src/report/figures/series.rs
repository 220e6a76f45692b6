//! Places series of cells along a swept key.

use crate::report::data::{Study, spread_indices};
use crate::report::plot::*;
use crate::report::text;

/// The swept keys that get a figure of their own.
pub const MAX_KEYS: usize = 4;
const MAX_SERIES_POINTS: usize = 40;

/// The sentence that says so, if [`along`] thins any of these series.
pub fn thinning<T>(series: &[(String, Vec<T>)]) -> String {
    let thinned = series.iter().any(|(_, members)| members.len() > MAX_SERIES_POINTS);
    if thinned {
        format!(" Each series shows at most {MAX_SERIES_POINTS} of its cells.")
    } else {
        String::new()
    }
}

pub fn with_series<T>(figure: Figure, shape: Shape, series: &[(String, T)]) -> Figure {
    let named = series.iter().enumerate().filter(|(_, (name, _))| !name.is_empty());
    named.fold(figure, |figure, (index, (name, _))| {
        figure.with_key(shape, Style::series(index), name)
    })
}

pub fn spans_decades(values: impl IntoIterator<Item = f64>) -> bool {
    extent(values).is_some_and(|(low, high)| low > 0.0 && high >= 8.0 * low)
}

/// Where a cell lies along a key: at its number or, for a word, at the first cell that has it.
pub fn position(study: &Study, cell: usize, key: usize) -> f64 {
    let value = |cell| study.value(cell, key);
    if study.is_numeric(key) {
        return value(cell).and_then(|value| value.number).unwrap_or(f64::NAN);
    }
    let word = |cell| value(cell).map(|value| &value.text);
    (0..cell.min(study.cells.len())).find(|&other| word(other) == word(cell)).unwrap_or(cell) as f64
}

/// The members in order along a key, evenly thinned if there are too many to tell apart.
pub fn along<T: Copy>(
    study: &Study,
    key: usize,
    members: &[T],
    cell: impl Fn(T) -> usize,
) -> Vec<T> {
    let mut members = members.to_vec();
    let number =
        |member: &T| study.value(cell(*member), key).and_then(|value| value.number).unwrap_or(0.0);
    members.sort_by(|a, b| number(a).total_cmp(&number(b)));
    spread_indices(members.len(), MAX_SERIES_POINTS)
        .into_iter()
        .map(|index| members[index])
        .collect()
}

/// An axis with the values as the spec wrote them, units included.
pub fn swept_axis(study: &Study, key: usize, cells: impl Iterator<Item = usize>) -> Axis {
    let tick = |cell| (position(study, cell, key), text::fitted(&study.value_text(cell, key), 8.0));
    let mut ticks: Vec<(f64, String)> = cells.map(tick).collect();
    ticks.sort_by(|a, b| a.0.total_cmp(&b.0));
    ticks.dedup();
    let positions = || ticks.iter().map(|tick| tick.0);
    let (log, range) = match study.is_numeric(key) {
        true => (spans_decades(positions()), None),
        false => (false, extent(positions()).map(|range| padded(range, 0.15))),
    };
    let turned = !study.is_numeric(key) && ticks.len() > 2;
    Axis { log, range, ticks, turned, ..Axis::new(study.key_title(key)) }
}
