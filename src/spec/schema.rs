//! The JSON Schema of a spec, generated from its types.

use std::sync::LazyLock;

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use serde_json::Value;

use super::sections::Spec;

/// The schema that a merged spec must meet.
pub static COMPLETE: LazyLock<Schema> = LazyLock::new(|| {
    // Draft 7 is what TOML editors understand.
    SchemaSettings::draft07()
        .with_transform(RecursiveTransform(tidy))
        .into_generator()
        .into_root_schema_for::<Spec>()
});

/// Drops null, which TOML lacks, and joins the lines of descriptions.
fn tidy(schema: &mut Schema) {
    let Some(fields) = schema.as_object_mut() else { return };
    if let Some(Value::Array(types)) = fields.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only] = &types[..] {
            fields["type"] = only.clone();
        }
    }
    if let Some(Value::Array(choices)) = fields.get_mut("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
    }
    if let Some(Value::String(description)) = fields.get_mut("description") {
        *description = description.split_whitespace().collect::<Vec<_>>().join(" ");
    }
    if let Some(default) = fields.get_mut("default") {
        *default = super::without_nulls(default);
    }
    // A default that is an empty table or nothing says nothing.
    fields.retain(|name, value| {
        !(name == "default"
            && (value.is_null() || value.as_object().is_some_and(|table| table.is_empty())))
    });
    // The key that picks a model is described by the model that it picks.
    if let Some(description) = fields.get("description").cloned()
        && let Some(Value::Object(tag)) =
            fields.get_mut("properties").and_then(|properties| properties.get_mut("model"))
    {
        tag.entry("description").or_insert(description);
    }
}

/// The schema for editors, as JSON. No key is required in it, since any may come from `extends` or the sweep.
pub fn published() -> String {
    let mut schema = COMPLETE.clone();
    RecursiveTransform(|schema: &mut Schema| {
        schema.as_object_mut().map(|fields| fields.shift_remove("required"));
        if let Some(choices) = schema.remove("oneOf") {
            schema.insert("anyOf".to_owned(), choices);
        }
    })
    .transform(&mut schema);
    serde_json::to_string_pretty(&schema).expect("a schema is plain data") + "\n"
}

/// The schema that a reference, or a wrapper of one, stands for.
pub fn follow(schema: &Value) -> &Value {
    let only = |keyword: &str| {
        schema[keyword].as_array().filter(|choices| choices.len() == 1).map(|choices| &choices[0])
    };
    let referred = schema["$ref"]
        .as_str()
        .and_then(|pointer| COMPLETE.as_value().pointer(pointer.trim_start_matches('#')));
    referred.or(only("allOf")).or(only("anyOf")).map_or(schema, follow)
}

/// The forms that a value may take, with references followed.
pub fn forms(schema: &Value) -> Vec<&Value> {
    let schema = follow(schema);
    match schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
        Some(choices) => choices.iter().flat_map(forms).collect(),
        None => vec![schema],
    }
}

/// The values that a form lists, if it is a choice among words.
pub fn words(form: &Value) -> Vec<&str> {
    form["enum"]
        .as_array()
        .into_iter()
        .flatten()
        .chain([&form["const"]])
        .filter_map(Value::as_str)
        .collect()
}

/// What a form looks like, for messages and the reference.
pub fn expectation(form: &Value) -> String {
    let bounds = match (form.get("minimum"), form.get("exclusiveMinimum"), form.get("maximum")) {
        (_, Some(low), Some(high)) => format!(" above {low} and at most {high}"),
        (_, Some(low), None) => format!(" above {low}"),
        (Some(low), _, Some(high)) => format!(" from {low} to {high}"),
        (Some(low), _, None) => format!(" of at least {low}"),
        (None, None, Some(high)) => format!(" of at most {high}"),
        (None, None, None) => String::new(),
    };
    let length = match (form.get("minItems"), form.get("maxItems")) {
        (Some(least), Some(most)) if least == most => format!(" of {least} values"),
        (Some(least), Some(most)) => format!(" of {least} to {most} values"),
        (Some(least), None) => format!(" of {least} or more values"),
        (None, Some(most)) => format!(" of at most {most} values"),
        (None, None) => String::new(),
    };
    match (units(form), form["type"].as_str().unwrap_or_default()) {
        (Some(units), _) => units.expectation(),
        _ if !words(form).is_empty() => {
            words(form).iter().map(|word| format!("\"{word}\"")).collect::<Vec<_>>().join(" or ")
        }
        (_, "integer") => format!("a whole number{bounds}"),
        (_, "number") => format!("a number{bounds}"),
        (_, "boolean") => "true or false".to_owned(),
        (_, "string") if form["format"] == "path" => "a path in quotes".to_owned(),
        (_, "string") => "text in quotes".to_owned(),
        (_, "array") => format!("a list{length}"),
        _ => "a table".to_owned(),
    }
}

/// The units of a form that is a quantity.
pub fn units(form: &Value) -> Option<&'static crate::numerics::units::Units> {
    crate::numerics::units::DIMENSIONS.iter().find(|units| form["x-dimension"] == units.name)
}
