//! Finds the header and the rows of a text table among its titles, comments and blank lines.

use std::collections::BTreeMap;
use std::path::Path;

use csv::StringRecord;

use super::dialect::{self, Line, Marks, number, records, tidy};
use super::shape::{Row, Shape, cells, filled, gives_units};
use super::{MAX_CELLS, MAX_COLUMNS, MAX_LINES, Table};
use crate::files::error::{FileError, quoted};
use crate::files::header::is_unit;

/// The number of lines at the end from which the delimiter and the columns are judged.
const SAMPLE_LINES: usize = 24;
/// The most lines above the first row of numbers.
const MAX_PREAMBLE: usize = 1000;
const MAX_LINE_BYTES: usize = 32 * MAX_COLUMNS;
/// What follows `#` in a cell that a spreadsheet could not compute, which is no comment.
const SPREADSHEET_ERRORS: [&str; 6] = ["DIV/0!", "N/A", "NAME?", "NUM!", "REF!", "VALUE!"];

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
    add_ecsv_units(&mut headers, comments);
    let mut table = Table {
        path: path.to_owned(),
        headers,
        header_line,
        lines: Vec::new(),
        values: Vec::new(),
        texts: BTreeMap::new(),
    };
    // Faulty rows before the first sound one are rows all the same.
    let faulty = above.into_iter().filter(|(line, cells)| match header_line {
        Some(header) => *line > header && !gives_units(cells) && shape.could_be_row(cells),
        None => shape.is_faulty_data(cells),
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
        let comment = start.strip_prefix('#').or(start.strip_prefix("\"#"));
        let is_error = |text: &str| SPREADSHEET_ERRORS.iter().any(|error| text.starts_with(error));
        if let Some(comment) = comment.filter(|text| !is_error(text)) {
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

/// Astropy's ECSV files give their units in comments, such as `- {name: T, unit: mK, datatype: float64}`.
fn add_ecsv_units(headers: &mut [String], comments: &[Line]) {
    if !comments.first().is_some_and(|(_, text)| text.starts_with("%ECSV")) {
        return;
    }
    let mut column = None;
    for field in comments.iter().flat_map(|(_, text)| text.split(',')) {
        match field.trim_matches(['-', ' ', '{', '}']).split_once(": ") {
            Some(("name", name)) => {
                column = headers.iter().position(|header| header == name.trim_matches('\''));
            }
            Some(("unit", unit)) => {
                if let Some(column) = column.take() {
                    headers[column] += &format!(" [{}]", unit.trim_matches('\''));
                }
            }
            _ => {}
        }
    }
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
        let bracketed =
            text.split(['[', '(']).skip(1).filter_map(|rest| rest.split([']', ')']).next());
        let in_words =
            text.split(" in ").skip(1).filter_map(|rest| rest.split([' ', ',', '.', ';']).next());
        bracketed.chain(in_words.filter(|word| word.len() > 1)).any(is_unit)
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
        if ["total", "sum"].iter().any(|word| tidy(&record[0]).eq_ignore_ascii_case(word)) {
            return Err(table.error("this row sums up the others; remove it").on_line(line));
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
