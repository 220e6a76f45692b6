//! Tells a text table's rows of numbers from its headers, units and titles.

use csv::StringRecord;

use super::dialect::{Line, looks_numeric, records, tidy};
use crate::files::header::{Header, is_unit};

/// A line number and its cells, without empty ones at the end.
pub(super) type Row = (usize, Vec<String>);

/// The number of cells up to the last that is not empty.
pub(super) fn filled(record: &StringRecord) -> usize {
    record.len() - record.iter().rev().take_while(|cell| tidy(cell).is_empty()).count()
}

pub(super) fn cells(record: &StringRecord) -> Vec<String> {
    record.iter().take(filled(record)).map(|cell| tidy(cell).to_owned()).collect()
}

/// What the rows of numbers look like.
pub(super) struct Shape {
    pub delimiter: u8,
    pub width: usize,
    /// The columns that mostly hold numbers, ascending; never none.
    numeric: Vec<usize>,
}

impl Shape {
    pub fn of(sample: &[Line], delimiter: u8) -> Option<Self> {
        let mut rows: Vec<_> =
            records(sample, delimiter).map(|(_, record)| cells(&record)).collect();
        rows.retain(|cells| cells.iter().any(|cell| looks_numeric(cell)));
        // The later half: the earlier one may hold titles and a header with numbers in them.
        let rows = &rows[rows.len().saturating_sub(1) / 2 + usize::from(rows.len() == 2)..];
        let mut widths: Vec<_> = rows.iter().map(Vec::len).collect();
        widths.sort_unstable();
        let width = *widths.get(widths.len() / 2)?;
        let numbers = |column: usize| {
            rows.iter()
                .filter(|cells| cells.get(column).is_some_and(|cell| looks_numeric(cell)))
                .count()
        };
        let numeric: Vec<_> =
            (0..width).filter(|&column| 2 * numbers(column) >= rows.len()).collect();
        (!numeric.is_empty()).then_some(Self { delimiter, width, numeric })
    }

    /// The least number of cells in a row.
    pub fn needed(&self) -> usize {
        self.numeric.last().map_or(0, |last| last + 1)
    }

    pub fn numbers(&self, cells: &[String]) -> usize {
        self.numeric
            .iter()
            .filter(|&&column| cells.get(column).is_some_and(|cell| looks_numeric(cell)))
            .count()
    }

    pub fn is_data(&self, record: &StringRecord, first: bool) -> bool {
        let cell = |column: usize| record.get(column).map(tidy);
        // pandas leaves the header of its index empty.
        let sound = |&column: &usize| {
            cell(column).is_some_and(|cell| {
                looks_numeric(cell) || (cell.is_empty() && column > 0 && !first)
            })
        };
        self.numeric.iter().all(sound) && self.numbers(&cells(record)) > 0
    }

    /// Whether a line below the header is more than a remark or a rule.
    pub fn could_be_row(&self, cells: &[String]) -> bool {
        let is_rule = cells.iter().all(|cell| cell.chars().all(|c| "-=".contains(c)));
        self.numbers(cells) > 0 || (cells.len() >= self.needed() && !is_rule)
    }

    /// Whether a line at the top of a table without a header is a row with a fault, not a title.
    pub fn is_faulty_data(&self, cells: &[String]) -> bool {
        let starts_with_number = looks_numeric(&cells[0]) && cells.len() <= self.width;
        starts_with_number || (self.numbers(cells) > 0 && cells.len() == self.width)
    }

    /// The header: a plain line if one names every column, or else a comment that does.
    pub fn header(&self, above: &[Row], lines: &[Line], comments: &[Line]) -> Option<Row> {
        let plain = above.iter().filter_map(|(number, cells)| match self.delimiter {
            b' ' => self.split_names(lines[lines.partition_point(|(line, _)| line < number)]),
            _ => (cells.len() >= self.needed()).then(|| (*number, cells.clone())),
        });
        let plain: Vec<Row> = plain.filter(|(_, cells)| !self.starts_as_data(cells)).collect();
        let commented =
            || comments.iter().filter_map(|comment| self.split_names(*comment)).collect();
        let candidates: Vec<Row> = if plain.is_empty() { commented() } else { plain };
        // Only a wide table has numbers among its headers, and no title is as wide as that.
        let chosen =
            candidates.iter().rposition(|(_, cells)| self.numbers(cells) == 0).unwrap_or(0);
        let (line, mut headers) = candidates.get(chosen)?.clone();
        let mut units = Vec::new();
        if chosen > 0 && gives_units(&headers) {
            units = std::mem::replace(&mut headers, candidates[chosen - 1].1.clone());
        } else if let Some((_, cells)) =
            above.iter().find(|(below, cells)| *below > line && gives_units(cells))
        {
            units.clone_from(cells);
        }
        for (header, unit) in headers.iter_mut().zip(&units) {
            let (parts, unit) = (Header::new(header), unit.trim_matches(['[', ']', '(', ')']));
            *header = match parts.bracketed() {
                _ if ["", "-"].contains(&unit) => continue,
                Some(other) if other != unit => format!("{} [{other} or {unit}]", parts.name),
                _ => format!("{} [{unit}]", parts.name),
            };
        }
        Some((line, headers))
    }

    /// Whether a line is a row of numbers with a gap, such as `50,n/a`, and so no header.
    fn starts_as_data(&self, cells: &[String]) -> bool {
        const GAPS: [&str; 6] = ["n/a", "na", "null", "none", "?", "#n/a"];
        let gap = |column: usize| {
            cells.get(column).is_some_and(|cell| GAPS.contains(&cell.to_lowercase().as_str()))
        };
        let blank = |&column: &usize| column > 0 && cells.get(column).is_none_or(String::is_empty);
        match self.numbers(cells) {
            0 => self.numeric.iter().all(|&column| gap(column)),
            1 if self.width == 2 => true,
            _ => self.numeric.iter().any(|column| gap(*column) || blank(column)),
        }
    }

    /// Parts a line into one name for each column, in whichever way gives that many.
    fn split_names(&self, (number, line): Line) -> Option<Row> {
        let by = |delimiter| {
            records(&[(number, line)], delimiter).next().map(|(_, record)| cells(&record))
        };
        let owned = |parts: &mut dyn Iterator<Item = &str>| {
            Some(parts.map(str::trim).filter(|part| !part.is_empty()).map(String::from).collect())
        };
        let ways = [
            if self.delimiter == b' ' { by(b',') } else { by(self.delimiter) },
            by(b' ').map(attach_units),
            owned(&mut line.split('\t').flat_map(|part| part.split("  "))),
            owned(&mut line.split_inclusive([']', ')'])),
        ];
        let names =
            ways.into_iter().flatten().find(|names: &Vec<String>| names.len() == self.width);
        // A comment with a number for every column is a row that was switched off.
        names.filter(|names| self.numbers(names) < names.len()).map(|names| (number, names))
    }
}

/// Whether a second line of headers holds their units.
pub(super) fn gives_units(cells: &[String]) -> bool {
    let is_blank = |cell: &String| ["", "-"].contains(&cell.as_str());
    let is_certain =
        |cell: &String| cell.starts_with(['[', '(']) || (cell.len() > 1 && is_unit(cell));
    !cells.iter().any(|cell| looks_numeric(cell) && cell != "1")
        && (cells.iter().any(is_certain)
            || cells.iter().all(|cell| is_blank(cell) || is_unit(cell)))
}

/// Joins bracketed words to the word before them.
fn attach_units(words: Vec<String>) -> Vec<String> {
    let all_bracketed = words.iter().all(|word| word.starts_with(['[', '(']));
    let (mut names, mut open) = (Vec::<String>::new(), false);
    for word in words {
        let joins = open || (word.starts_with(['[', '(']) && !all_bracketed);
        open = (open || word.contains(['[', '('])) && !word.contains([']', ')']);
        match names.last_mut() {
            Some(name) if joins => *name += &format!(" {word}"),
            _ => names.push(word),
        }
    }
    names
}
