//! Writes a spec back as TOML.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value};

use super::Experiment;

/// A value as JSON, without the fields that hold nothing.
pub fn without_nulls(value: &impl Serialize) -> Value {
    fn strip(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|_, field| !field.is_null());
                fields.values_mut().for_each(strip);
            }
            Value::Array(items) => items.iter_mut().for_each(strip),
            _ => {}
        }
    }
    let mut value = serde_json::to_value(value).expect("settings are plain data");
    strip(&mut value);
    value
}

/// A value on one line, without quotes: `hammersley`, `0.001`, `[2.97, 3.64]`.
pub fn plain_text(value: &Value) -> String {
    let list = |items: Vec<String>| items.join(", ");
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string().trim_end_matches(".0").to_owned(),
        Value::Array(items) => format!("[{}]", list(items.iter().map(plain_text).collect())),
        Value::Object(fields) => format!(
            "{{{}}}",
            list(
                fields
                    .iter()
                    .map(|(name, field)| format!("{name} = {}", plain_text(field)))
                    .collect()
            )
        ),
        other => other.to_string(),
    }
}

impl Experiment {
    /// The spec in one table with its defaults written out, but for parts whose defaults differ from cell to cell.
    pub fn resolved(&self) -> Value {
        let first = without_nulls(&self.cells[0].spec);
        let unswept = |spec| {
            let mut value = without_nulls(spec);
            for key in self.sweep.keys() {
                let pointer = format!("/{}", key.replace('.', "/"));
                value.pointer_mut(&pointer).map(Value::take);
            }
            value
        };
        let cells: Vec<_> = self.cells.iter().map(|cell| unswept(&cell.spec)).collect();
        let part = |key: &str, resolved: &Value| {
            let pointer = format!("/{}", key.replace('.', "/"));
            // A swept table is merged into the part as written, so defaults of another form must stay out of it.
            let takes_tables = self.sweep.iter().any(|(swept, values)| {
                (swept.starts_with(key) || key.starts_with(swept))
                    && values.iter().any(Value::is_object)
            });
            let same = !takes_tables
                && cells.iter().all(|cell| cell.pointer(&pointer) == cells[0].pointer(&pointer));
            if same {
                Some(resolved.clone())
            } else {
                self.base.get(key).map(|node| node.to_json())
            }
        };
        let mut spec = Map::new();
        for (section, resolved) in first.as_object().expect("a spec is a table") {
            let value = match (section.as_str(), resolved.as_object()) {
                ("models" | "tests", Some(named)) => Some(
                    named
                        .iter()
                        .filter_map(|(name, one)| {
                            Some((name.clone(), part(&format!("{section}.{name}"), one)?))
                        })
                        .collect(),
                ),
                ("sweep", _) => Some(without_nulls(&self.sweep)),
                ("files", _) => None,
                _ => part(section, resolved),
            };
            spec.extend(
                value
                    .filter(|value| value.as_object().is_none_or(|table| !table.is_empty()))
                    .map(|value| (section.clone(), value)),
            );
        }
        spec.into()
    }

    /// [`Self::resolved`] as TOML, with the hash of each file that the spec reads.
    pub fn resolved_text(&self, files: &BTreeMap<String, String>) -> String {
        let mut spec = self.resolved();
        if !files.is_empty() {
            spec["files"] = without_nulls(files);
        }
        toml::to_string(&spec).expect("a spec holds only what TOML can")
    }
}
