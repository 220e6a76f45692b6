//! How a text table parts its cells and spells its numbers.

use csv::StringRecord;

/// In order of preference. A space stands for any run of blanks.
const DELIMITERS: [u8; 4] = [b',', b'\t', b';', b' '];

/// A line that is not blank, with its number from one.
pub(super) type Line<'a> = (usize, &'a str);

/// The delimiter that makes the largest share of the sample's cells numbers.
pub(super) fn delimiter(sample: &[Line]) -> u8 {
    let (mut best, mut best_score, mut best_is_sound) = (DELIMITERS[0], (0.0, 0), false);
    for delimiter in DELIMITERS {
        let (mut numbers, mut cells, mut parted, mut run_together) = (0, 0, 0, false);
        for (_, record) in records(sample, delimiter) {
            let filled = record.iter().map(tidy).filter(|cell| !cell.is_empty());
            let (found, other): (Vec<_>, Vec<_>) = filled.partition(|cell| looks_numeric(cell));
            numbers += found.len();
            cells += if found.is_empty() { 1 } else { found.len() + other.len() };
            parted += usize::from(!found.is_empty() && record.len() > 1);
            run_together |=
                other.iter().any(|cell| cell.split_ascii_whitespace().all(looks_numeric));
        }
        let score = (numbers as f64 / cells.max(1) as f64, parted);
        // Spaces also find the numbers within text such as `run 7`.
        if score > best_score && !(delimiter == b' ' && best_is_sound) {
            (best, best_score) = (delimiter, score);
            best_is_sound = 2 * parted >= sample.len() && !run_together;
        }
    }
    best
}

/// The records of `lines`, each with the number of its first line.
pub(super) fn records(
    lines: &[Line],
    delimiter: u8,
) -> impl Iterator<Item = (usize, StringRecord)> + use<> {
    let (mut text, mut starts) = (String::new(), Vec::with_capacity(lines.len()));
    for &(number, line) in lines {
        starts.push((text.len() as u64, number));
        if delimiter == b' ' {
            text.extend(line.split_ascii_whitespace().flat_map(|word| [word, " "]));
            text.pop();
        } else {
            text.push_str(line);
        }
        text.push('\n');
    }
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true);
    // Reading valid UTF-8 from memory, with rows of any length, cannot fail.
    builder.from_reader(std::io::Cursor::new(text)).into_records().flatten().map(move |record| {
        let start = record.position().map_or(0, csv::Position::byte);
        (starts[starts.partition_point(|(offset, _)| *offset <= start) - 1].1, record)
    })
}

/// A cell without blanks around it, or the quotes that blanks hid from the parser.
pub(super) fn tidy(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).map_or(cell, str::trim)
}

/// Reads a number with a decimal point or comma, a typeset minus or Fortran's `D` exponent.
pub fn number(cell: &str) -> Option<f64> {
    cell.parse().ok().or_else(|| {
        let plain = cell.replace('−', "-").replace(['D', 'd'], "e").replace(',', ".");
        plain.parse().ok().filter(|_| !cell.ends_with(',') && !cell.starts_with(','))
    })
}

/// Whether a cell is meant as a number, even one that will be refused.
pub(super) fn looks_numeric(cell: &str) -> bool {
    number(cell).is_some() || is_grouped(cell)
}

/// Whether a cell could be a number with its thousands marked, such as `1,234` or `1.234,5`.
pub(super) fn is_grouped(cell: &str) -> bool {
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    [(',', '.'), ('.', ',')].into_iter().any(|(mark, point)| {
        let unsigned = cell.trim_start_matches(['-', '+']);
        let (whole, decimals) = unsigned.split_once(point).unwrap_or((unsigned, ""));
        whole.split_once(mark).is_some_and(|(first, rest)| {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && digits(first)
                && digits(decimals)
                && rest.split(mark).all(|group| group.len() == 3 && digits(group))
        })
    })
}

/// The evidence on whether a table's decimal mark is the point or the comma.
#[derive(Default)]
pub(super) struct Marks {
    /// For the point and then the comma: whether some number can only use it for decimals.
    certain: [bool; 2],
    /// For each: the numbers, by their place, in which it could also mark thousands.
    doubtful: [Vec<usize>; 2],
}

impl Marks {
    /// Notes a cell that [`number`] has read.
    pub fn note(&mut self, place: usize, cell: &str) {
        let Some(mark) = cell.bytes().position(|byte| byte == b'.' || byte == b',') else { return };
        let kind = usize::from(cell.as_bytes()[mark] == b',');
        if self.certain[kind] {
        } else if is_grouped(cell) {
            self.doubtful[kind].push(place);
        } else {
            self.certain[kind] = true;
        }
    }

    /// The places of the numbers that could be read in two ways, each with its mark.
    pub fn ambiguous(self, delimiter: u8) -> Vec<(usize, char)> {
        let [points, commas] = self.doubtful;
        let [point, comma] = self.certain;
        let points_hold = point || (!comma && commas.is_empty());
        let commas_hold = comma || (delimiter == b';' && !point && points.is_empty());
        let points = points.into_iter().filter(|_| !points_hold && (comma || delimiter == b';'));
        let commas = commas.into_iter().filter(|_| !commas_hold);
        points.map(|place| (place, '.')).chain(commas.map(|place| (place, ','))).collect()
    }
}
