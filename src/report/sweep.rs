//! Names and orders the cells of a sweep.

use std::collections::{BTreeMap, HashMap};

use super::data::{Study, SweptValue};
use super::text;

const SAMPLE_SIZE: &str = "sampler.samples";

impl Study {
    /// The indices of the swept keys, with the sample size first.
    pub(super) fn key_order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.keys.len()).collect();
        order.sort_by_key(|&key| self.keys[key] != SAMPLE_SIZE);
        order
    }

    pub(super) fn value(&self, cell: usize, key: usize) -> Option<&SweptValue> {
        self.cells.get(cell)?.values.get(key)
    }

    pub(super) fn value_text(&self, cell: usize, key: usize) -> String {
        self.value(cell, key).map(|value| text::plain(&value.text)).unwrap_or_default()
    }

    /// Whether every cell gives this key a number.
    pub(super) fn is_numeric(&self, key: usize) -> bool {
        (0..self.cells.len())
            .all(|cell| self.value(cell, key).is_some_and(|value| value.number.is_some()))
    }

    /// What an axis calls a key, such as `Noise duration`.
    pub(super) fn key_title(&self, key: usize) -> String {
        match self.keys[key].as_str() {
            SAMPLE_SIZE => "Sample size".into(),
            path => text::capitalised(
                &text::plain(path.trim_start_matches("corruptions.")).replace('.', " "),
            ),
        }
    }

    /// Such as `samples = 10000, method = hammersley`. A key keeps its whole path only where its end is ambiguous.
    pub(super) fn cell_name(&self, cell: usize, without: Option<usize>) -> String {
        let end = |key: usize| self.keys[key].rsplit('.').next().unwrap_or_default();
        let setting = |key: usize| {
            let ambiguous =
                (0..self.keys.len()).any(|other| other != key && end(other) == end(key));
            let name = if ambiguous { &self.keys[key] } else { end(key) };
            format!("{} = {}", text::plain(name), self.value_text(cell, key))
        };
        let keys = self.key_order().into_iter().filter(|&key| Some(key) != without);
        text::sentence(&keys.map(setting).collect::<Vec<_>>().join(", "), 400)
    }

    /// The cells in the order of a table's columns: by each key in turn, and its values as the spec lists them.
    pub(super) fn in_table_order(&self, cells: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut first_seen = HashMap::new();
        for (cell, settings) in self.cells.iter().enumerate() {
            for (key, value) in settings.values.iter().enumerate() {
                first_seen.entry((key, &value.text)).or_insert(cell);
            }
        }
        let keys = self.key_order();
        let place = |cell, key| self.value(cell, key).map(|value| first_seen[&(key, &value.text)]);
        let mut cells: Vec<usize> = cells.into_iter().collect();
        cells.sort_by_cached_key(|&cell| {
            (Vec::from_iter(keys.iter().map(|&key| place(cell, key))), cell)
        });
        cells
    }
}

/// The items under each name, with the names in the order of their first item.
pub fn grouped<T>(items: impl IntoIterator<Item = (String, T)>) -> Vec<(String, Vec<T>)> {
    let mut places = BTreeMap::new();
    let mut groups: Vec<(String, Vec<T>)> = Vec::new();
    for (name, item) in items {
        let place = *places.entry(name.clone()).or_insert(groups.len());
        if place == groups.len() {
            groups.push((name, Vec::new()));
        }
        groups[place].1.push(item);
    }
    groups
}

/// The parts that are not empty, between commas.
pub fn listed(parts: &[&str]) -> String {
    parts.iter().copied().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ")
}
