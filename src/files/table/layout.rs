//! Finds the header and the rows of a text table among its titles, comments and blank lines.

use std::collections::BTreeMap;
use std::path::Path;

use csv::StringRecord;

use super::dialect::{self, Line, Marks, looks_numeric, number, records, tidy};
use super::{MAX_CELLS, MAX_COLUMNS, MAX_LINES, Table};
use crate::files::error::{FileError, quoted};
use crate::files::header::{Header, is_unit};

/// The number of lines at the end from which the delimiter and the columns are judged.
const SAMPLE_LINES: usize = 24;
/// The most lines above the first row of numbers.
const MAX_PREAMBLE: usize = 1000;
const MAX_LINE_BYTES: usize = 32 * MAX_COLUMNS;

/// A line number and its cells, without empty ones at the end.
type Row = (usize, Vec<String>);

pub(super) fn parse(path: &Path, text: &str) -> Result<Table, FileError> {
    let error = |cause: &str| FileError::new(path, cause);
    if text.contains('\0') {
        return Err(error("this is not UTF-8 text; save the table as CSV (UTF-8) or .npy"));
    }
    let (lines, comments) = split_lines(path, text)?;
    let sample = &lines[lines.len().saturating_sub(SAMPLE_LINES)..];
    let delimiter = dialect::delimiter(sample);
    let shape =
        Shape::of(sample, delimiter).ok_or_else(|| error("the file holds no rows of numbers"))?;

    let mut records =
        records(&lines, delimiter).filter(|(_, record)| filled(record) > 0).peekable();
    let mut above: Vec<Row> = Vec::new();
    while let Some((line, record)) =
        records.next_if(|(_, record)| !shape.is_data(record, above.is_empty()))
    {
        if above.len() == MAX_PREAMBLE {
            return Err(error(&format!("the first {MAX_PREAMBLE} lines hold no row of numbers")));
        }
        above.push((line, cells(&record)));
    }
    let first_line =
        records.peek().ok_or_else(|| error("the file holds no full row of numbers"))?.0;
    let comments = &comments[..comments.partition_point(|(line, _)| *line < first_line)];
    let comments = &comments[comments.len().saturating_sub(MAX_PREAMBLE)..];
    let header = shape.header(&above, &lines, comments);
    if header.is_none() {
        check_nothing_is_lost(path, &above, comments, &shape, sample)?;
    }

    let (header_line, mut headers) =
        header.map_or((None, Vec::new()), |(line, cells)| (Some(line), cells));
    let width = if header_line.is_some() { headers.len() } else { shape.width };
    if width > MAX_COLUMNS || width.saturating_mul(lines.len()) > MAX_CELLS {
        return Err(error(&format!(
            "a table may have {MAX_COLUMNS} columns and {MAX_CELLS} cells"
        )));
    }
    headers.resize(width, String::new());
    let mut table = Table {
        path: path.to_owned(),
        headers,
        header_line,
        lines: Vec::new(),
        values: Vec::new(),
        texts: BTreeMap::new(),
    };
    // Faulty rows between the header and the first sound one are rows all the same.
    let faulty = above.into_iter().filter(|(line, cells)| {
        header_line.is_none_or(|header| *line > header) && shape.is_faulty_data(cells)
    });
    let rows = faulty.map(|(line, cells)| (line, StringRecord::from(cells))).chain(records);
    fill(&mut table, rows, &shape)?;
    Ok(table)
}

/// The lines with content, and the comments without their `#`.
fn split_lines<'a>(
    path: &Path,
    text: &'a str,
) -> Result<(Vec<Line<'a>>, Vec<Line<'a>>), FileError> {
    let (mut lines, mut comments) = (Vec::new(), Vec::new());
    let all = text
        .trim_start_matches('\u{feff}')
        .lines()
        .flat_map(|line| line.trim_end_matches('\r').split('\r'));
    for (number, line) in (1..).zip(all) {
        if number > MAX_LINES || line.len() > MAX_LINE_BYTES {
            let cause = format!("a table may have {MAX_LINES} lines of {MAX_LINE_BYTES} bytes");
            return Err(FileError::new(path, cause).on_line(number));
        }
        let start = line.trim_start();
        if let Some(comment) = start.strip_prefix('#').or(start.strip_prefix("\"#")) {
            comments.push((number, comment.trim_start_matches('#').trim()));
        } else if start.contains(|c: char| !c.is_whitespace() && !",;\"".contains(c))
            || start.trim_end() == "\""
        {
            let is_row = start.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c));
            let remark = line
                .split_once(" # ")
                .filter(|(row, _)| is_row && !row.contains(['"', ',', ';', '\t']));
            lines.push((number, remark.map_or(line, |(row, _)| row)));
        }
    }
    Ok((lines, comments))
}

/// The number of cells up to the last that is not empty.
fn filled(record: &StringRecord) -> usize {
    record.len() - record.iter().rev().take_while(|cell| tidy(cell).is_empty()).count()
}

fn cells(record: &StringRecord) -> Vec<String> {
    record.iter().take(filled(record)).map(|cell| tidy(cell).to_owned()).collect()
}

/// What the rows of numbers look like.
struct Shape {
    delimiter: u8,
    width: usize,
    /// The columns that mostly hold numbers, ascending; never none.
    numeric: Vec<usize>,
}

impl Shape {
    fn of(sample: &[Line], delimiter: u8) -> Option<Self> {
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
    fn needed(&self) -> usize {
        self.numeric.last().map_or(0, |last| last + 1)
    }

    fn numbers(&self, cells: &[String]) -> usize {
        self.numeric
            .iter()
            .filter(|&&column| cells.get(column).is_some_and(|cell| looks_numeric(cell)))
            .count()
    }

    fn is_data(&self, record: &StringRecord, first: bool) -> bool {
        let cell = |column: usize| record.get(column).map(tidy);
        // pandas leaves the header of its index empty.
        let sound = |&column: &usize| {
            cell(column).is_some_and(|cell| {
                looks_numeric(cell) || (cell.is_empty() && column > 0 && !first)
            })
        };
        self.numeric.iter().all(sound) && self.numbers(&cells(record)) > 0
    }

    /// Whether a line above the first sound row is a row with a fault, not a title.
    fn is_faulty_data(&self, cells: &[String]) -> bool {
        let numbers = self.numbers(cells);
        numbers > 0
            && (looks_numeric(&cells[0]) && (self.delimiter != b' ' || cells.len() <= self.width)
                || 2 * numbers > self.numeric.len())
    }

    /// The header: a plain line if one names every column, or else a comment that does.
    fn header(&self, above: &[Row], lines: &[Line], comments: &[Line]) -> Option<Row> {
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
        let is_unit_cell = |cell: &String| cell.starts_with(['[', '(']) || is_unit(cell);
        let only_units = |cells: &[String]| {
            cells.iter().any(is_unit_cell)
                && cells.iter().all(|cell| is_unit_cell(cell) || cell.is_empty() || cell == "-")
        };
        let mut units = Vec::new();
        if chosen > 0 && only_units(&headers) {
            units = std::mem::replace(&mut headers, candidates[chosen - 1].1.clone());
        } else if let Some((_, cells)) =
            above.iter().find(|(below, cells)| *below > line && only_units(cells))
        {
            units.clone_from(cells);
        }
        for (header, unit) in headers.iter_mut().zip(units).filter(|(_, unit)| !unit.is_empty()) {
            *header += &format!(" [{}]", Header::new(&unit).bracketed().unwrap_or(&unit));
        }
        Some((line, headers))
    }

    /// Whether a line is a row of numbers with a gap, such as `50,n/a`, and so no header.
    fn starts_as_data(&self, cells: &[String]) -> bool {
        let is_gap = |cell: &String| {
            cell.is_empty()
                || ["n/a", "na", "-", "--", "null", "none", "?"]
                    .contains(&cell.to_lowercase().as_str())
        };
        self.numbers(cells) > 0
            && self.numeric.iter().any(|&column| column > 0 && cells.get(column).is_none_or(is_gap))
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

/// Refuses a table without a header if a line above it may have been meant as one.
fn check_nothing_is_lost(
    path: &Path,
    above: &[Row],
    comments: &[Line],
    shape: &Shape,
    sample: &[Line],
) -> Result<(), FileError> {
    let plain = above.iter().map(|(line, cells)| (*line, cells.join(" ")));
    let has_unit = |text: &str| {
        text.split(['[', '('])
            .skip(1)
            .any(|rest| rest.split([']', ')']).next().is_some_and(is_unit))
    };
    let mut lines = plain.chain(comments.iter().map(|(line, text)| (*line, (*text).to_owned())));
    if let Some((line, text)) = lines.find(|(_, text)| has_unit(text)) {
        let cause = format!(
            "{} gives a unit, but not one name for each of the {} columns below it",
            quoted(&text),
            shape.width
        );
        return Err(FileError::new(path, cause).on_line(line));
    }
    match (above.last(), sample.last()) {
        (Some((line, cells)), _)
            if shape.delimiter != b' ' && cells.len() > 1 && shape.numbers(cells) == 0 =>
        {
            let cause =
                format!("the header has {} cells, but the rows have {}", cells.len(), shape.width);
            Err(FileError::new(path, cause).on_line(*line))
        }
        (Some(_), Some((line, text)))
            if shape.width == 2
                && shape.delimiter == b','
                && sample.iter().all(|(_, text)| !text.contains('.')) =>
        {
            let cause = format!(
                "{} could be two numbers or one with a decimal comma; name both columns, or use a decimal point",
                quoted(text)
            );
            Err(FileError::new(path, cause).on_line(*line))
        }
        _ => Ok(()),
    }
}

fn fill(
    table: &mut Table,
    rows: impl Iterator<Item = (usize, StringRecord)>,
    shape: &Shape,
) -> Result<(), FileError> {
    let width = table.headers.len();
    let needed = if shape.delimiter == b' ' { width } else { shape.needed() };
    let mut marks = Marks::default();
    for (line, record) in rows {
        if record.iter().next_back().is_some_and(|cell| cell.ends_with('\n')) {
            return Err(table.error("a quotation mark is never closed").on_line(line));
        }
        if filled(&record) > width || record.len() < needed {
            let cause =
                format!("the table has {width} columns, but this row has {}", filled(&record));
            return Err(table.error(cause).on_line(line));
        }
        table.lines.push(line);
        for cell in record.iter().map(tidy).chain(std::iter::repeat("")).take(width) {
            let (place, value) =
                (table.values.len(), number(cell).filter(|value| value.is_finite()));
            if value.is_some() {
                marks.note(place, cell);
            } else if !cell.is_empty() {
                table.texts.insert(place, cell.to_owned());
            }
            table.values.push(value.unwrap_or(f64::NAN));
        }
    }
    for (place, mark) in marks.ambiguous(shape.delimiter) {
        let value = std::mem::replace(&mut table.values[place], f64::NAN);
        table.texts.insert(place, format!("{value:.3}").replace('.', &mark.to_string()));
    }
    Ok(())
}
