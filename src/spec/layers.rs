//! Lays a spec over those that it extends, and `--set` over both.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::document::{Content, Node, Source, join};
use super::error::{Fault, SpecError};
use super::sections::VERSION;

/// The most specs that one builds on, and the deepest key of a sweep or `--set`.
const MOST_LEVELS: usize = 32;
/// The keys that say what a table is, each with the value that it has when left out.
const TAGS: [(&str, Option<&str>); 3] =
    [("model", None), ("method", None), ("kind", Some("network"))];

/// Gives the text of a spec file.
pub type Reader<'a> = &'a dyn Fn(&Path) -> std::io::Result<String>;
/// A dotted key and its new value.
pub type Assignment = (String, Node);

/// The merged document, and the overrides that are in it.
pub fn assemble(
    path: &Path,
    overrides: &[String],
    read: Reader,
) -> Result<(Node, Vec<Assignment>), SpecError> {
    let text = read(path).map_err(|error| SpecError {
        place: path.display().to_string(),
        message: format!("cannot read the spec: {error}"),
        notes: Vec::new(),
    })?;
    let mut document = inherit(path, text, None, read, &mut Chain::default())?;
    let mut assignments = Vec::new();
    for argument in overrides {
        let (key, value) = parse_override(argument)?;
        if key == "remove" {
            remove(&mut document, &value)?;
        } else if let Some(swept) = key.strip_prefix("sweep.") {
            assignments.retain(|(assigned, _): &Assignment| assigned != swept);
            assign(
                &mut document,
                "sweep",
                value.with(Content::Table([(swept.to_owned(), value.clone())].into())),
            )?;
        } else {
            let within = |swept: &str| {
                swept.strip_prefix(&key).and_then(|rest| rest.strip_prefix('.')).map(str::to_owned)
            };
            unsweep(&mut document, |swept| {
                (swept == key && is_whole(&value))
                    || within(swept).is_some_and(|rest| pins(&value, &rest))
            });
            assign(&mut document, &key, value.clone())?;
            assignments.push((key, value));
        }
    }
    Ok((document, assignments))
}

/// Lays one file, with all that it extends, over `base`. `chain` holds the files that extend it.
fn inherit(
    path: &Path,
    text: String,
    mut base: Option<Node>,
    read: Reader,
    chain: &mut Chain,
) -> Result<Node, SpecError> {
    let mut own = Node::parse(&text.clone(), Source::File { path: path.to_owned(), text })?;
    if let Some(version) =
        own.get("version").filter(|version| version.to_json().as_u64() > Some(VERSION))
    {
        let cause =
            format!("this spinflip reads spec format version {VERSION}, and this spec is newer");
        return Err(version.error(Fault::new("version", cause).help("upgrade spinflip")));
    }
    if let Some(sweep) = own.child_mut("sweep").and_then(Node::table_mut) {
        *sweep = dotted("", std::mem::take(sweep));
    }
    let parents = match own.take("extends") {
        Some(Node { content: Content::Array(parents), .. }) => parents,
        parent => Vec::from_iter(parent),
    };
    chain.open.push(path.to_owned());
    for extends in parents {
        let refuse = |cause: String| extends.error(Fault::new("extends", cause));
        let parent = extends.origin.folder().join(extends.text().ok_or_else(|| {
            refuse("expected the path of a spec in quotes, or a list of them".to_owned())
        })?);
        chain.admit(&parent).map_err(refuse)?;
        let text = read(&parent)
            .map_err(|error| refuse(format!("cannot read {}: {error}", parent.display())))?;
        base = Some(inherit(&parent, text, base, read, chain)?);
    }
    chain.open.pop();
    let removals = own.take("remove");
    let Some(mut document) = base else {
        return removals.map_or(Ok(own), |list| {
            Err(list.error(Fault::new(
                "remove",
                "it drops inherited parts, but the spec has no `extends`",
            )))
        });
    };
    if let Some(removals) = removals {
        remove(&mut document, &removals)?;
    }
    unsweep(&mut document, |swept| pins(&own, swept));
    document.origin = own.origin.clone();
    merge(&mut document, own);
    Ok(document)
}

/// The files that are being read, each extending the next, and how many were extended in all.
#[derive(Default)]
struct Chain {
    open: Vec<PathBuf>,
    extended: usize,
}

impl Chain {
    fn admit(&mut self, parent: &Path) -> Result<(), String> {
        let identity = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if let Some(start) =
            self.open.iter().position(|earlier| identity(earlier) == identity(parent))
        {
            let names: Vec<_> = self.open[start..]
                .iter()
                .chain([&self.open[start]])
                .map(|path| path.display().to_string())
                .collect();
            return Err(format!("the specs extend each other in a loop: {}", names.join(" -> ")));
        }
        self.extended += 1;
        if self.extended > MOST_LEVELS {
            Err(format!("a spec may build on at most {MOST_LEVELS} others"))
        } else {
            Ok(())
        }
    }
}

/// Joins the keys of nested tables, since `a.b = […]` without quotes means the same in a sweep.
fn dotted(prefix: &str, fields: BTreeMap<String, Node>) -> BTreeMap<String, Node> {
    let leaves = |(name, node): (String, Node)| match node.content {
        Content::Table(inner) => dotted(&join(prefix, name), inner),
        _ => [(join(prefix, name), node)].into(),
    };
    fields.into_iter().flat_map(leaves).collect()
}

/// Whether a value stands on its own, unlike a table that only amends another.
fn is_whole(value: &Node) -> bool {
    value.table().is_none_or(|fields| TAGS.iter().any(|(tag, _)| fields.contains_key(*tag)))
}

/// Whether `layer` gives a plain value for `key`, or for a list that holds it.
fn pins(layer: &Node, key: &str) -> bool {
    let (node, reached) = layer.nearest(key);
    if reached { is_whole(node) } else { node.table().is_none() }
}

fn unsweep(document: &mut Node, is_pinned: impl Fn(&str) -> bool) {
    if let Some(sweep) = document.child_mut("sweep").and_then(Node::table_mut) {
        sweep.retain(|key, _| !is_pinned(key));
    }
}

/// Drops the parts that `list` names, and the sweep keys within them.
pub fn remove(document: &mut Node, list: &Node) -> Result<(), SpecError> {
    let expected = || {
        list.error(Fault::new(
            "remove",
            "expected a list of dotted keys, such as [\"models.main\", \"sweep\"]",
        ))
    };
    let Content::Array(items) = &list.content else { return Err(expected()) };
    for item in items {
        let key = item.text().ok_or_else(expected)?.replace('"', "");
        let (parent, name) = key
            .strip_prefix("sweep.")
            .map(|swept| ("sweep", swept))
            .or(key.rsplit_once('.'))
            .unwrap_or(("", &key));
        let table = parent
            .split('.')
            .filter(|step| !step.is_empty())
            .try_fold(&mut *document, Node::child_mut)
            .and_then(Node::table_mut);
        let known: Vec<_> =
            table.iter().flat_map(|fields| fields.keys()).map(|name| join(parent, name)).collect();
        if table.and_then(|fields| fields.remove(name)).is_none() {
            return Err(item.error(Fault::unknown("remove", "part", &key, &known)));
        }
        unsweep(document, |swept| {
            swept.strip_prefix(&key).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        });
    }
    Ok(())
}

/// Tables merge, unless they name another model, method or kind. Anything else replaces.
pub fn merge(base: &mut Node, layer: Node) {
    let differs = |(tag, default): &(&str, Option<&str>)| match (
        base.child(tag).and_then(Node::text).or(*default),
        layer.child(tag).and_then(Node::text),
    ) {
        (Some(old), Some(new)) => old != new,
        _ => false,
    };
    let replaces = TAGS.iter().any(differs);
    match (&mut base.content, layer.content) {
        (Content::Table(fields), Content::Table(amendments)) if !replaces => {
            for (name, amendment) in amendments {
                match fields.get_mut(&name) {
                    Some(field) => merge(field, amendment),
                    None => drop(fields.insert(name, amendment)),
                }
            }
        }
        (_, content) => *base = Node { content, origin: layer.origin },
    }
}

/// Merges `value` into the node at a dotted key, making tables on the way.
pub fn assign(document: &mut Node, key: &str, value: Node) -> Result<(), SpecError> {
    let refuse = |cause: String| value.error(Fault::new(key, cause));
    if key.split('.').count() > MOST_LEVELS {
        return Err(refuse(format!("a key may have at most {MOST_LEVELS} parts")));
    }
    let (mut node, mut reached) = (document, String::new());
    for name in key.split('.') {
        let holds = match &mut node.content {
            Content::Table(fields) => {
                fields
                    .entry(name.to_owned())
                    .or_insert_with(|| value.with(Content::Table(BTreeMap::new())));
                String::new()
            }
            Content::Array(items) => format!("is a list of {}, numbered from 0", items.len()),
            Content::Scalar(_) => "is a single value".to_owned(),
        };
        node = node
            .child_mut(name)
            .ok_or_else(|| refuse(format!("`{reached}` {holds}, and has no part `{name}`")))?;
        reached = join(&reached, name);
    }
    if node.table().is_some_and(BTreeMap::is_empty) {
        *node = value;
    } else {
        merge(node, value);
    }
    Ok(())
}

/// Reads `KEY=VALUE`. A value that is not TOML is text, so that shells need no inner quotes.
fn parse_override(argument: &str) -> Result<Assignment, SpecError> {
    let refuse = |message: &str| SpecError {
        place: format!("--set {argument}"),
        message: message.to_owned(),
        notes: Vec::new(),
    };
    let (key, value) = argument
        .split_once('=')
        .ok_or_else(|| refuse("expected KEY=VALUE, such as sampler.samples=5000"))?;
    let (key, value) = (key.trim().replace(['"', '\''], ""), value.trim());
    if key.split('.').any(str::is_empty) || key == "extends" {
        return Err(refuse("expected a dotted key other than `extends`, such as sampler.samples"));
    }
    let parse =
        |value: &str| Node::parse(&format!("value = {value}"), Source::Flag(argument.to_owned()));
    let parsed = match parse(value) {
        Err(_) if !value.starts_with(['[', '{', '"', '\'']) => {
            parse(&toml::Value::from(value).to_string())
        }
        parsed => parsed,
    };
    Ok((key, parsed?.take("value").expect("the key was just written")))
}
