//! A table with nested column headers, as HTML and as LaTeX.

use super::text::{html, latex};

/// About the characters of values that fit across a printed page.
const PAGE_CHARACTERS: usize = 64;

/// Rows of named values.
pub struct Table {
    pub caption: String,
    /// The headers of the columns that name a row.
    pub corner: Vec<String>,
    /// The levels of headers above the values, outermost first.
    pub levels: Vec<Level>,
    pub lines: Vec<Line>,
}

/// One level of headers. Equal neighbours under the same outer headers are merged.
pub struct Level {
    pub name: String,
    pub headers: Vec<String>,
}

/// One row of a table.
pub struct Line {
    /// Whether a rule sets it off from the row above.
    pub ruled: bool,
    pub names: Vec<String>,
    /// Each value, and whether it is bold.
    pub values: Vec<(String, bool)>,
}

impl Table {
    /// The merged headers of one level, each with the columns that it spans.
    fn spans(&self, level: usize) -> Vec<(&str, usize)> {
        let mut spans: Vec<(&str, usize)> = Vec::new();
        for (column, header) in self.levels[level].headers.iter().enumerate() {
            let repeats = |outer: &Level| outer.headers[column] == outer.headers[column - 1];
            match spans.last_mut() {
                Some(last) if self.levels[..=level].iter().all(repeats) => last.1 += 1,
                _ => spans.push((header, 1)),
            }
        }
        spans
    }

    pub fn html(&self) -> String {
        let mut out = String::from("<div class=\"wide\"><table>\n<thead>\n");
        for (index, level) in self.levels.iter().enumerate() {
            out += "<tr>";
            if level.name.is_empty() {
                out.extend(
                    self.corner
                        .iter()
                        .map(|name| format!("<th class=\"name\">{}</th>", html(name))),
                );
            } else {
                out += &format!(
                    "<th class=\"name\" colspan=\"{}\">{}</th>",
                    self.corner.len(),
                    html(&level.name)
                );
            }
            for (header, span) in self.spans(index) {
                let merged = if span > 1 { format!(" colspan=\"{span}\"") } else { String::new() };
                out += &format!("<th{merged}>{}</th>", html(header));
            }
            out += "</tr>\n";
        }
        out += "</thead>\n<tbody>\n";
        for line in &self.lines {
            out += if line.ruled { "<tr class=\"ruled\">" } else { "<tr>" };
            out.extend(
                line.names.iter().map(|name| format!("<td class=\"name\">{}</td>", html(name))),
            );
            for (value, bold) in &line.values {
                out += &format!(
                    "<td{}>{}</td>",
                    if *bold { " class=\"best\"" } else { "" },
                    html(value)
                );
            }
            out += "</tr>\n";
        }
        out + "</tbody>\n</table></div>\n"
    }

    pub fn latex(&self) -> String {
        let (names, values) =
            (self.corner.len(), self.levels.first().map_or(0, |level| level.headers.len()));
        let mut out = format!(
            "\\begin{{table*}}\n\\centering\\small\n\\caption{{{}}}\n",
            latex(&self.caption)
        );
        let characters = |line: &Line| {
            line.values.iter().map(|value| value.0.chars().count().max(12)).sum::<usize>()
        };
        let shrunk = self.lines.iter().any(|line| characters(line) > PAGE_CHARACTERS);
        out += if shrunk {
            "\\resizebox{\\textwidth}{!}{% needs \\usepackage{graphicx}\n"
        } else {
            ""
        };
        out += &format!(
            "\\begin{{tabular}}{{{}{}}}\n\\hline\n",
            "l".repeat(names),
            "r".repeat(values)
        );
        let merged = |span: usize, align: char, text: &str| {
            format!("\\multicolumn{{{span}}}{{{align}}}{{{}}}", latex(text))
        };
        for (index, level) in self.levels.iter().enumerate() {
            let mut fields = match level.name.as_str() {
                "" => self.corner.iter().map(|name| latex(name)).collect(),
                name => vec![merged(names, 'l', name)],
            };
            fields.extend(
                self.spans(index).into_iter().map(|(header, span)| merged(span, 'c', header)),
            );
            out += &(fields.join(" & ") + " \\\\\n");
        }
        for (index, line) in self.lines.iter().enumerate() {
            let value = |(value, bold): &(String, bool)| match bold {
                true => format!("\\textbf{{{}}}", latex(value)),
                false => latex(value),
            };
            let fields: Vec<_> = line
                .names
                .iter()
                .map(|name| latex(name))
                .chain(line.values.iter().map(value))
                .collect();
            out += if line.ruled || index == 0 { "\\hline\n" } else { "" };
            out += &(fields.join(" & ") + " \\\\\n");
        }
        out + "\\hline\n\\end{tabular}" + if shrunk { "}" } else { "" } + "\n\\end{table*}\n"
    }
}
