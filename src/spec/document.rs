//! A TOML tree in which every value remembers the file and line that it came from.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::{Fault, SpecError};

/// The size of the largest spec file.
const MOST_BYTES: u64 = 4 << 20;
/// The longest dotted path to a value, in bytes, which also bounds how deeply values nest.
const LONGEST_KEY: usize = 256;
/// How much of a line or value a message quotes.
const QUOTED_CHARACTERS: usize = 120;

/// Reads a spec file.
pub fn read(path: &Path) -> io::Result<String> {
    // Opening a pipe that nothing writes to would wait for ever.
    if !std::fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut text = String::new();
    match std::fs::File::open(path)?.take(MOST_BYTES + 1).read_to_string(&mut text)? as u64 {
        0..=MOST_BYTES => Ok(text),
        _ => Err(io::Error::other(format!("a spec may hold at most {} MiB", MOST_BYTES >> 20))),
    }
}

/// Where text came from.
#[derive(Debug)]
pub enum Source {
    File {
        path: PathBuf,
        text: String,
    },
    /// The argument of a `--set`.
    Flag(String),
}

/// A place in a source.
#[derive(Clone, Debug)]
pub struct Origin {
    source: Arc<Source>,
    span: std::ops::Range<usize>,
}

impl Origin {
    /// The folder that paths given here are relative to.
    pub fn folder(&self) -> &Path {
        match &*self.source {
            Source::File { path, .. } => path.parent().unwrap_or(Path::new("")),
            Source::Flag(_) => Path::new(""),
        }
    }

    /// The text before the value, the value as written, and the text after it.
    pub fn surroundings(&self) -> [&str; 3] {
        match &*self.source {
            Source::File { text, .. } => {
                [&text[..self.span.start], &text[self.span.clone()], &text[self.span.end..]]
            }
            Source::Flag(_) => [""; 3],
        }
    }

    pub fn error(&self, message: String, help: Option<String>) -> SpecError {
        let (place, quoted) = match &*self.source {
            Source::File { path, text } => {
                let number =
                    text.bytes().take(self.span.start).filter(|&byte| byte == b'\n').count();
                let line = text.lines().nth(number).map(str::trim).filter(|line| !line.is_empty());
                (
                    format!("{}:{}", path.display(), number + 1),
                    line.map(|line| format!("{} | {}", number + 1, shorten(line))),
                )
            }
            Source::Flag(argument) => (format!("--set {}", shorten(argument)), None),
        };
        SpecError {
            place,
            message,
            notes: quoted.into_iter().chain(help.map(|help| format!("help: {help}"))).collect(),
        }
    }
}

pub(super) fn shorten(text: &str) -> String {
    let mut shown: String = text
        .chars()
        .take(QUOTED_CHARACTERS)
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect();
    if text.chars().nth(QUOTED_CHARACTERS).is_some() {
        shown.push('…');
    }
    shown
}

#[derive(Clone, Debug)]
pub enum Content {
    /// A string, boolean or finite number.
    Scalar(Value),
    Array(Vec<Node>),
    Table(BTreeMap<String, Node>),
}

#[derive(Clone, Debug)]
pub struct Node {
    pub content: Content,
    pub origin: Origin,
}

/// `path.name`.
pub fn join(path: &str, name: impl std::fmt::Display) -> String {
    if path.is_empty() { name.to_string() } else { format!("{path}.{name}") }
}

impl Node {
    /// Parses `text`, which stands for `source` in messages.
    pub fn parse(text: &str, source: Source) -> Result<Self, SpecError> {
        let source = Arc::new(source);
        let root = DeTable::parse(text).map_err(|error| {
            let origin =
                Origin { source: Arc::clone(&source), span: error.span().unwrap_or_default() };
            origin.error(format!("not valid TOML: {}", error.message().trim_end()), None)
        })?;
        Self::convert(&Spanned::new(0..0, DeValue::Table(root.into_inner())), "", &source)
    }

    fn convert(
        value: &Spanned<DeValue>,
        key: &str,
        source: &Arc<Source>,
    ) -> Result<Self, SpecError> {
        let origin = Origin { source: Arc::clone(source), span: value.span() };
        let refuse = |shown: &dyn std::fmt::Display, cause: &str| {
            origin.error(format!("{key} = {}: {cause}", shorten(&shown.to_string())), None)
        };
        if key.len() > LONGEST_KEY {
            let cause = format!(
                "a key, with the tables and lists that it is in, may take at most {LONGEST_KEY} bytes"
            );
            return Err(origin.error(format!("{}: {cause}", shorten(key)), None));
        }
        let content = match value.get_ref() {
            DeValue::String(text) => Content::Scalar(text.as_ref().into()),
            DeValue::Boolean(flag) => Content::Scalar((*flag).into()),
            DeValue::Integer(digits) => {
                let number = i64::from_str_radix(digits.as_str(), digits.radix());
                Content::Scalar(
                    number
                        .map_err(|_| {
                            refuse(digits, "too large for a whole number; write it as 1e20 is")
                        })?
                        .into(),
                )
            }
            DeValue::Float(digits) => {
                let number = digits.as_str().parse().ok().filter(|number: &f64| number.is_finite());
                Content::Scalar(
                    number.ok_or_else(|| refuse(digits, "numbers must be finite"))?.into(),
                )
            }
            DeValue::Datetime(date) => {
                return Err(refuse(date, "no key takes a date; put text in quotes"));
            }
            DeValue::Array(items) => Content::Array(
                items
                    .iter()
                    .enumerate()
                    .map(|(index, item)| Self::convert(item, &join(key, index), source))
                    .collect::<Result<_, _>>()?,
            ),
            DeValue::Table(fields) => {
                let field = |(name, field): (&Spanned<toml::de::DeString>, _)| {
                    Ok((
                        name.get_ref().to_string(),
                        Self::convert(field, &join(key, name.get_ref()), source)?,
                    ))
                };
                Content::Table(fields.iter().map(field).collect::<Result<_, _>>()?)
            }
        };
        Ok(Self { content, origin })
    }

    /// A node with other content, from the same place.
    pub fn with(&self, content: Content) -> Self {
        Self { content, origin: self.origin.clone() }
    }

    pub fn text(&self) -> Option<&str> {
        if let Content::Scalar(value) = &self.content { value.as_str() } else { None }
    }

    pub fn table(&self) -> Option<&BTreeMap<String, Node>> {
        if let Content::Table(fields) = &self.content { Some(fields) } else { None }
    }

    pub fn table_mut(&mut self) -> Option<&mut BTreeMap<String, Node>> {
        if let Content::Table(fields) = &mut self.content { Some(fields) } else { None }
    }

    /// A table's field or a list's item.
    pub fn child(&self, name: &str) -> Option<&Self> {
        match &self.content {
            Content::Table(fields) => fields.get(name),
            Content::Array(items) => items.get(name.parse::<usize>().ok()?),
            Content::Scalar(_) => None,
        }
    }

    pub fn child_mut(&mut self, name: &str) -> Option<&mut Self> {
        match &mut self.content {
            Content::Table(fields) => fields.get_mut(name),
            Content::Array(items) => items.get_mut(name.parse::<usize>().ok()?),
            Content::Scalar(_) => None,
        }
    }

    /// The node at a dotted path.
    pub fn get(&self, key: &str) -> Option<&Self> {
        key.split('.').try_fold(self, Self::child)
    }

    /// The node at a dotted path, or the last one on the way to it, and whether it was reached.
    pub fn nearest(&self, key: &str) -> (&Self, bool) {
        key.split('.')
            .try_fold(self, |node, name| node.child(name).ok_or(node))
            .map_or_else(|node| (node, false), |node| (node, true))
    }

    /// Removes and returns the field of a table at a dotted path.
    pub fn take(&mut self, key: &str) -> Option<Self> {
        match key.rsplit_once('.') {
            Some((parent, name)) => parent.split('.').try_fold(self, Self::child_mut)?.take(name),
            None => self.table_mut()?.remove(key),
        }
    }

    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::Array(items) => items.iter().map(Self::to_json).collect(),
            Content::Table(fields) => {
                fields.iter().map(|(name, field)| (name.clone(), field.to_json())).collect()
            }
        }
    }

    /// Shows a fault of this very node.
    pub fn error(&self, fault: Fault) -> SpecError {
        let value = if self.table().is_some() {
            String::new()
        } else {
            format!(
                " = {}",
                shorten(&self.to_json().to_string().replace(',', ", ").replace(",  ", ", "))
            )
        };
        self.origin.error(format!("{}{value}: {}", shorten(&fault.key), fault.cause), fault.help)
    }

    /// Shows a fault of the node at its key.
    pub fn locate(&self, fault: Fault) -> SpecError {
        match self.nearest(&fault.key) {
            (node, true) => node.error(fault),
            (node, false) => {
                let mut error = node
                    .origin
                    .error(format!("{}: {}", shorten(&fault.key), fault.cause), fault.help);
                if std::ptr::eq(node, self) {
                    // The first line of the file has nothing to do with a key that is missing.
                    error.notes.retain(|note| note.starts_with("help"));
                }
                error
            }
        }
    }
}
