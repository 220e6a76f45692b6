//! The shipped specs, each made to stand alone with its comments.

use std::cmp::Reverse;
use std::fmt::Write;
use std::io;
use std::path::Path;

use include_dir::{Dir, include_dir};

use super::document::{Content, Node, join};
use super::layers;

static SPECS: Dir = include_dir!("$CARGO_MANIFEST_DIR/specs");
/// Lists longer than this on one line get a line for each item.
const WIDEST_LINE: usize = 100;

fn text(path: &Path) -> io::Result<String> {
    SPECS
        .get_file(path)
        .and_then(|file| file.contents_utf8())
        .map(str::to_owned)
        .ok_or(io::ErrorKind::NotFound.into())
}

fn merged(name: &str) -> Option<Node> {
    layers::assemble(Path::new(&format!("{name}.toml")), &[], &text)
        .ok()
        .map(|(document, _)| document)
}

/// The name and description of each template.
pub fn list() -> Vec<(String, String)> {
    let names = SPECS.files().filter_map(|file| file.path().to_str()?.strip_suffix(".toml"));
    let mut listed: Vec<_> = names
        .filter_map(|name| {
            Some((name.to_owned(), merged(name)?.get("description")?.text()?.to_owned()))
        })
        .collect();
    listed.sort();
    listed
}

/// A template with all that it extends written into it, without its `#:schema` line.
pub fn standalone(name: &str) -> Option<String> {
    let own = text(Path::new(&format!("{name}.toml"))).ok()?;
    let mut lines =
        own.lines().filter(|line| !line.starts_with("#:schema")).map(|line| format!("{line}\n"));
    if !own.lines().any(|line| line.starts_with("extends")) {
        return Some(lines.collect());
    }
    let mut out: String = lines.by_ref().take_while(|line| line.starts_with('#')).collect();
    write_table(&mut out, "", &merged(name)?);
    Some(out)
}

/// The comment lines directly above a value, unless they open its file, and the comment after it.
fn comments(node: &Node) -> (String, String) {
    let [before, _, after] = node.origin.surroundings();
    let above: Vec<_> =
        before.split('\n').rev().skip(1).take_while(|line| line.starts_with('#')).collect();
    let opens_file = above.last().is_some_and(|line| line.starts_with("#:schema"));
    let beside = after.lines().next().map(str::trim).filter(|rest| rest.starts_with('#'));
    (
        above.iter().rev().filter(|_| !opens_file).map(|line| format!("{line}\n")).collect(),
        beside.map(|comment| format!("   {comment}")).unwrap_or_default(),
    )
}

/// A table's fields in the order in which they were written. Sections follow the order of the schema.
fn in_order(table: &Node, is_root: bool) -> Vec<(String, &Node)> {
    let sections = &super::schema::COMPLETE.as_value()["properties"];
    let rank = |name: &str| {
        sections
            .as_object()
            .and_then(|known| known.keys().position(|key| key == name))
            .filter(|_| is_root)
    };
    let mut fields: Vec<_> = table.table().into_iter().flatten().collect();
    // Fields from one file stay together, and the file that gives most of them leads.
    let files: Vec<_> =
        fields.iter().map(|(_, node)| node.origin.surroundings().concat()).collect();
    fields.sort_by_cached_key(|(name, node)| {
        let (file, offset) =
            (node.origin.surroundings().concat(), node.origin.surroundings()[0].len());
        (rank(name), Reverse(files.iter().filter(|other| **other == file).count()), file, offset)
    });
    fields
        .into_iter()
        .map(|(name, node)| {
            (if name.contains('.') { format!("\"{name}\"") } else { name.clone() }, node)
        })
        .collect()
}

fn write_table(out: &mut String, path: &str, table: &Node) {
    let is_section = |(_, node): &(String, &Node)| {
        node.table().is_some() && !node.origin.surroundings()[1].starts_with('{')
    };
    let (sections, values): (Vec<_>, Vec<_>) =
        in_order(table, path.is_empty()).into_iter().partition(is_section);
    if !path.is_empty() && (!values.is_empty() || (sections.is_empty() && path.contains('.'))) {
        let (above, beside) = comments(table);
        let _ = writeln!(out, "\n{above}[{path}]{beside}");
    }
    for (name, node) in values {
        let (above, beside) = comments(node);
        let _ = writeln!(out, "{above}{name} = {}{beside}", inline(node));
    }
    sections.into_iter().for_each(|(name, node)| write_table(out, &join(path, name), node));
}

fn inline(node: &Node) -> String {
    match &node.content {
        Content::Scalar(_) => node.origin.surroundings()[1].to_owned(),
        Content::Table(fields) if fields.is_empty() => "{}".to_owned(),
        Content::Table(_) => format!(
            "{{ {} }}",
            in_order(node, false)
                .iter()
                .map(|(name, field)| format!("{name} = {}", inline(field)))
                .collect::<Vec<_>>()
                .join(", ")
        ),
        Content::Array(items) => match items.iter().map(inline).collect::<Vec<_>>() {
            items if items.iter().map(String::len).sum::<usize>() > WIDEST_LINE => {
                format!("[\n  {},\n]", items.join(",\n  "))
            }
            items => format!("[{}]", items.join(", ")),
        },
    }
}
