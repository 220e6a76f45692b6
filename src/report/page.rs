//! Collects the sections of the page and the files beside it, within a size budget.

use std::collections::{BTreeMap, BTreeSet};

use super::data::Study;
use super::plot::{Figure, MAX_PANELS};
use super::table::Table;
use super::text::{self, html};

/// Bytes for figures, counting both copies of each. With the other limits, a whole report stays under 5 MB.
const FIGURE_BUDGET: usize = 4_000_000;
const TABLE_BUDGET: usize = 400_000;
const PROSE_BUDGET: usize = 100_000;
/// Bytes for each of the notes, the failures and the spec.
const LIST_BUDGET: usize = 100_000;
const LONGEST_PARAGRAPH: usize = 2000;

/// The parts of the page, in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Scores,
    Comparison,
    Spectra,
    Predictions,
    Recovery,
    Posteriors,
    Forecasts,
    Training,
    Designs,
    Recipes,
}

impl Section {
    fn title(self) -> &'static str {
        match self {
            Self::Scores => "Scores",
            Self::Comparison => "Comparison",
            Self::Spectra => "Spectra",
            Self::Predictions => "Predictions",
            Self::Recovery => "Recovered spectra",
            Self::Posteriors => "Posteriors",
            Self::Forecasts => "Forecasts",
            Self::Training => "Training",
            Self::Designs => "Designs",
            Self::Recipes => "Recipes",
        }
    }
}

#[derive(Default)]
struct Content {
    html: String,
    /// The title of the fold that the next item opens.
    next_fold: Option<String>,
    in_fold: bool,
    omitted: usize,
}

/// A report in the making. What is added first has the first claim on the budget.
#[derive(Default)]
pub struct Page {
    sections: BTreeMap<Section, Content>,
    files: Vec<(String, String)>,
    paths: BTreeSet<String>,
    figure_bytes: usize,
    table_bytes: usize,
    prose_bytes: usize,
}

impl Page {
    /// Puts what follows in this section under a title that opens on a click or, given none, in plain view.
    pub fn fold(&mut self, section: Section, title: Option<String>) {
        let content = self.sections.entry(section).or_default();
        if std::mem::take(&mut content.in_fold) {
            content.html += "</details>\n";
        }
        content.next_fold = title;
    }

    pub fn paragraph(&mut self, section: Section, words: &str) {
        let markup = format!("<p>{}</p>\n", html(words));
        self.prose_bytes += self.cost(section, &markup);
        self.place(section, (self.prose_bytes <= PROSE_BUDGET).then_some(markup));
    }

    /// Adds a figure that has something to show, drawing it only while there is room.
    pub fn figure(&mut self, section: Section, name: &str, caption: &str, figure: Figure) {
        if figure.panels.is_empty() {
            return;
        }
        if self.figure_bytes > FIGURE_BUDGET {
            return self.place(section, None);
        }
        let (path, svg) = (self.path("figures", name, "svg"), figure.svg());
        let full = !figure.packed && figure.panels.len() == MAX_PANELS;
        let limit =
            if full { format!(" At most {MAX_PANELS} panels are drawn.") } else { String::new() };
        let markup = captioned(&svg, &format!("{caption}{limit}"), &path);
        self.figure_bytes += self.cost(section, &markup) + svg.len();
        let fits = self.figure_bytes <= FIGURE_BUDGET;
        self.files.extend(fits.then_some((path, svg)));
        self.place(section, fits.then_some(markup));
    }

    pub fn table(&mut self, name: &str, table: impl FnOnce() -> Table) {
        if self.table_bytes > TABLE_BUDGET {
            return self.place(Section::Scores, None);
        }
        let (path, table) = (self.path("tables", name, "tex"), table());
        let (markup, latex) = (captioned(&table.html(), &table.caption, &path), table.latex());
        self.table_bytes += self.cost(Section::Scores, &markup) + latex.len();
        let fits = self.table_bytes <= TABLE_BUDGET;
        self.files.extend(fits.then_some((path, latex)));
        self.place(Section::Scores, fits.then_some(markup));
    }

    /// The bytes that an item adds to the page, with the fold that it may open.
    fn cost(&self, section: Section, markup: &str) -> usize {
        let fold = self.sections.get(&section).and_then(|content| content.next_fold.as_deref());
        markup.len() + fold.map_or(0, |title| fold_opening(title).len())
    }

    fn place(&mut self, section: Section, markup: Option<String>) {
        let content = self.sections.entry(section).or_default();
        let Some(markup) = markup else { return content.omitted += 1 };
        if let Some(title) = content.next_fold.take() {
            content.html += &fold_opening(&title);
            content.in_fold = true;
        }
        content.html += &markup;
    }

    /// An unused path of lower-case letters, digits and hyphens.
    fn path(&mut self, folder: &str, name: &str, extension: &str) -> String {
        let words =
            name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut stem = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
        stem.truncate(100);
        let mut path = format!("{folder}/{stem}.{extension}");
        let mut copy = 1;
        while !self.paths.insert(path.clone()) {
            copy += 1;
            path = format!("{folder}/{stem}-{copy}.{extension}");
        }
        path
    }

    /// The page, opening with `answer`, and then its figures and tables.
    pub fn finish(mut self, study: &Study, answer: &[String; 2]) -> Vec<(String, String)> {
        let prose = |words: &str| html(&text::sentence(words, LONGEST_PARAGRAPH));
        let name = html(&text::plain(&study.name));
        let mut out = format!(
            "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <link rel=\"icon\" href=\"data:,\">\n<title>{name}</title>\n<style>\n{}</style>\n</head>\n<body>\n\
             <h1>{name}</h1>\n<p class=\"description\">{}</p>\n\
             <div class=\"answer\"><p><strong>{}</strong></p><p>{}</p></div>\n",
            include_str!("page.css"),
            prose(&study.description),
            html(&answer[0]),
            html(&answer[1]),
        );
        let failures = study
            .failures
            .iter()
            .map(|f| format!("<b>{}</b>: {}", prose(&f.label), prose(&f.message)));
        out += &list(
            "failures",
            &format!("{} did not finish", text::counted(study.failures.len(), "run")),
            failures,
        );
        out += &list("notes", "Keep in mind", study.notes.iter().map(|note| prose(note)));

        self.sections.retain(|_, content| !content.html.is_empty() || content.omitted > 0);
        let links = self
            .sections
            .keys()
            .map(|&s| format!("<a href=\"#section-{}\">{}</a>\n", s as usize, s.title()));
        out += &format!("<nav>\n{}</nav>\n", links.collect::<String>());
        for (&section, content) in &self.sections {
            out += &format!(
                "<h2 id=\"section-{}\">{}</h2>\n{}",
                section as usize,
                section.title(),
                content.html
            );
            out += if content.in_fold { "</details>\n" } else { "" };
            if content.omitted > 0 {
                out += &format!(
                    "<p>Left out to keep the report small: {} more.</p>\n",
                    content.omitted
                );
            }
        }
        if !study.spec.is_empty() {
            let lines = within_budget(study.spec.lines().map(|line| prose(line) + "\n"));
            out += &format!(
                "<h2>Spec</h2>\n{}<pre>{lines}</pre></details>\n",
                fold_opening("The resolved spec")
            );
        }
        self.files.insert(0, ("report.html".into(), out + "</body>\n</html>\n"));
        self.files
    }
}

fn fold_opening(title: &str) -> String {
    format!("<details><summary>{}</summary>\n", html(title))
}

fn captioned(markup: &str, caption: &str, path: &str) -> String {
    format!(
        "<figure>\n{markup}<figcaption>{} <a href=\"{path}\">{path}</a></figcaption>\n</figure>\n",
        html(caption)
    )
}

fn list(class: &str, title: &str, items: impl Iterator<Item = String>) -> String {
    match within_budget(items.map(|item| format!("<li>{item}</li>\n"))).as_str() {
        "" => String::new(),
        items => format!(
            "<div class=\"{class}\"><p><strong>{title}</strong></p><ul>\n{items}</ul></div>\n"
        ),
    }
}

fn within_budget(mut items: impl Iterator<Item = String>) -> String {
    let mut out = String::new();
    while let Some(item) = items.next() {
        if out.len() + item.len() > LIST_BUDGET {
            return out + &format!("… and {} more.\n", items.count() + 1);
        }
        out += &item;
    }
    out
}
