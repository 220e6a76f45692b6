//! Holds a document against the schema.
//!
//! Serde alone would lose the line of a fault inside a tagged table and could not list what is
//! allowed. Walking the schema does both, and enforces every limit that the schema states.

use serde_json::{Map, Value, json};

use super::document::{Content, Node, join};
use super::error::{Fault, SpecError};
use super::schema::{COMPLETE, expectation, forms, units, words};
use super::sections::Spec;

/// The spec that a merged document holds.
pub fn typed(document: &Node) -> Result<Spec, SpecError> {
    serde_json::from_value(checked(document, "", COMPLETE.as_value())?)
        .map_err(|error| document.origin.error(error.to_string(), None))
}

/// The node's value, in the form that serde reads.
fn checked(node: &Node, key: &str, schema: &Value) -> Result<Value, SpecError> {
    let all = forms(schema);
    if all.iter().all(|form| form.get("type").is_none()) {
        return Ok(node.to_json());
    }
    let fitting: Vec<_> = all.iter().copied().filter(|form| has_type(node, form)).collect();
    let listed: Vec<_> = fitting.iter().flat_map(|form| words(form)).collect();
    let unexpected = || {
        let mut expected: Vec<_> = all.iter().map(|form| expectation(form)).collect();
        expected.dedup();
        node.error(Fault::new(key, format!("expected {}", expected.join(" or "))))
    };
    match (&node.content, &fitting[..]) {
        (_, []) => Err(unexpected()),
        (Content::Table(_), _) => checked_table(node, key, table_form(node, key, &fitting)?),
        (Content::Array(items), [form, ..]) => {
            let (least, most) = (
                form["minItems"].as_u64().unwrap_or(0),
                form["maxItems"].as_u64().unwrap_or(u64::MAX),
            );
            if !(least..=most).contains(&(items.len() as u64)) {
                return Err(unexpected());
            }
            items
                .iter()
                .enumerate()
                .map(|(index, item)| checked(item, &join(key, index), &form["items"]))
                .collect()
        }
        (Content::Scalar(Value::String(text)), _)
            if !listed.is_empty() && !listed.contains(&text.as_str()) =>
        {
            let fault = Fault::unknown(key, "value", text, &listed);
            let others: Vec<_> = all
                .iter()
                .filter(|form| words(form).is_empty())
                .map(|form| format!(", or {}", expectation(form)))
                .collect();
            Err(node.error(Fault {
                cause: fault.cause.clone() + others.first().map_or("", String::as_str),
                ..fault
            }))
        }
        (Content::Scalar(Value::String(text)), [form, ..]) if form["format"] == "path" => Ok(
            json!({ "written": text, "location": node.origin.folder().join(text).to_string_lossy() }),
        ),
        (Content::Scalar(Value::String(text)), [form, ..]) => {
            match units(form).map(|units| units.parse(text)) {
                Some(Err(cause)) => Err(node.error(Fault::new(key, cause))),
                _ => Ok(text.as_str().into()),
            }
        }
        (Content::Scalar(Value::Number(written)), _) => {
            let number = written.as_f64().expect("numbers are finite");
            let within = |form: &&&Value| {
                let bound = |name: &str| form[name].as_f64();
                bound("minimum").is_none_or(|low| number >= low)
                    && bound("exclusiveMinimum").is_none_or(|low| number > low)
                    && bound("maximum").is_none_or(|high| number <= high)
            };
            // 1e4 is a fine count, but where either is allowed a float stays one.
            let whole = written.is_f64() && fitting.iter().all(|form| form["type"] == "integer");
            fitting
                .iter()
                .find(within)
                .map(|_| if whole { (number as i64).into() } else { written.clone().into() })
                .ok_or_else(unexpected)
        }
        (Content::Scalar(value), _) => Ok(value.clone()),
    }
}

fn has_type(node: &Node, form: &Value) -> bool {
    match (&node.content, form["type"].as_str().unwrap_or_default()) {
        (Content::Scalar(Value::Number(number)), "integer") => {
            number.as_f64().is_some_and(|number| number.fract() == 0.0 && number.abs() < 9.3e18)
        }
        (Content::Scalar(Value::Number(_)), "number")
        | (Content::Scalar(Value::String(_)), "string")
        | (Content::Scalar(Value::Bool(_)), "boolean")
        | (Content::Array(_), "array")
        | (Content::Table(_), "object") => true,
        _ => false,
    }
}

/// The form that a table's `model` names or, without one, that which knows most of its keys.
fn table_form<'a>(node: &Node, key: &str, forms: &[&'a Value]) -> Result<&'a Value, SpecError> {
    let models: Vec<_> =
        forms.iter().filter_map(|form| form["properties"]["model"]["const"].as_str()).collect();
    if models.is_empty() {
        let known = |form: &&&Value| {
            node.table()
                .into_iter()
                .flat_map(|fields| fields.keys())
                .filter(|name| form["properties"].get(name).is_some())
                .count()
        };
        return Ok(forms.iter().rev().max_by_key(known).expect("some form fits"));
    }
    let Some(model) = node.child("model") else {
        let misspelt = node
            .table()
            .into_iter()
            .flatten()
            .find(|(name, _)| super::suggestion(name, &["model"]).is_some());
        return Err(match misspelt {
            Some((name, field)) => {
                field.error(Fault::unknown(join(key, name), "key", name, &["model"]))
            }
            None => node.error(Fault::new(
                key,
                format!("`model` is missing; allowed: {}", models.join(", ")),
            )),
        });
    };
    let name = model.text().map_or_else(|| model.to_json().to_string(), str::to_owned);
    let position = models.iter().position(|known| *known == name);
    position
        .map(|position| forms[position])
        .ok_or_else(|| model.error(Fault::unknown(join(key, "model"), "model", &name, &models)))
}

fn checked_table(node: &Node, key: &str, form: &Value) -> Result<Value, SpecError> {
    let mut table = Map::new();
    for (name, field) in node.table().into_iter().flatten() {
        let Some(schema) = form["properties"]
            .get(name)
            .or(form.get("additionalProperties").filter(|schema| *schema != false))
        else {
            let known: Vec<_> =
                form["properties"].as_object().into_iter().flat_map(Map::keys).collect();
            return Err(field.error(Fault::unknown(join(key, name), "key", name, &known)));
        };
        table.insert(name.clone(), checked(field, &join(key, name), schema)?);
    }
    match form["required"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .find(|name| !table.contains_key(*name))
    {
        Some(name) => {
            let mut expected: Vec<_> =
                forms(&form["properties"][name]).into_iter().map(expectation).collect();
            expected.dedup();
            Err(node.locate(Fault::new(
                join(key, name),
                format!("it is missing; expected {}", expected.join(" or ")),
            )))
        }
        None => Ok(table.into()),
    }
}
