//! The schema and the spec reference are generated from the spec's types. `UPDATE_GENERATED=1` rewrites both.

use std::fmt::Write;

use serde_json::Value;
use spinflip::spec::schema::{COMPLETE, expectation, follow, forms, words};

use crate::harness::{Project, repository};

/// One form of a table in a spec.
pub struct Section {
    /// Its dotted path, with `NAME` for a name that the user chooses.
    pub path: String,
    pub form: &'static Value,
}

impl Section {
    pub fn model(&self) -> Option<&str> {
        self.form["properties"]["model"]["const"].as_str()
    }

    pub fn fields(&self) -> impl Iterator<Item = (&'static String, &'static Value)> + use<> {
        self.form["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, _)| *name != "model")
    }

    /// `path(model).key`.
    pub fn name_of(&self, key: &str) -> String {
        format!(
            "{}{}.{key}",
            self.path,
            self.model().map(|model| format!("({model})")).unwrap_or_default()
        )
        .trim_start_matches('.')
        .to_owned()
    }
}

/// Every table that a spec can hold, each under the first path that leads to it.
pub fn sections() -> Vec<Section> {
    fn visit(path: &str, schema: &'static Value, found: &mut Vec<Section>) {
        let below = |name: &str| format!("{path}.{name}").trim_start_matches('.').to_owned();
        for form in forms(schema) {
            if let Some(fields) = form["properties"]
                .as_object()
                .filter(|_| !found.iter().any(|section| std::ptr::eq(section.form, form)))
            {
                found.push(Section { path: path.to_owned(), form });
                fields.iter().for_each(|(name, field)| visit(&below(name), field, found));
            }
            form.get("additionalProperties")
                .into_iter()
                .for_each(|named| visit(&below("NAME"), named, found));
            form.get("items").into_iter().for_each(|item| visit(path, item, found));
        }
    }
    let mut found = Vec::new();
    visit("", COMPLETE.as_value(), &mut found);
    found
}

fn description(schema: &Value) -> &str {
    schema["description"].as_str().unwrap_or_default()
}

fn reference() -> String {
    let mut page = String::from(
        "# Spec reference\n\nEvery key of a spec, generated from [the schema](../schemas/spec.schema.json). [Writing specs](specs.md) explains how they fit \
         together.\n",
    );
    let mut listed = Vec::new();
    for section in sections() {
        let title = if section.path.is_empty() {
            "Top level".to_owned()
        } else {
            format!("`{}`", section.path)
        };
        let model =
            section.model().map(|model| format!(" with `model = \"{model}\"`")).unwrap_or_default();
        write!(page, "\n## {title}{model}\n\n{}\n", description(section.form)).unwrap();
        if section.fields().next().is_some() {
            page.push_str("\n| key | value | meaning |\n| --- | --- | --- |\n");
        }
        for (key, field) in section.fields() {
            let mut values: Vec<_> = forms(field).into_iter().map(expectation).collect();
            values.dedup();
            let is_required = section.form["required"]
                .as_array()
                .is_some_and(|required| required.contains(&key.as_str().into()));
            let default = field
                .get("default")
                .filter(|default| !default.is_object())
                .map(|default| format!(" Default: `{default}`."))
                .unwrap_or_default();
            let mut meaning = format!(
                "{}{}{default}",
                description(field),
                if is_required { " **Required.**" } else { "" }
            );
            let named = follow(field).get("additionalProperties").filter(|named| named.is_object());
            let choices = forms(follow(field).get("items").or(named).unwrap_or(field));
            for choice in choices.iter().filter(|choice| {
                choices.len() > 1
                    && choice.get("properties").is_none()
                    && !description(choice).is_empty()
            }) {
                if !listed.contains(&std::ptr::from_ref(*choice)) {
                    let name = words(choice)
                        .first()
                        .map_or_else(|| expectation(choice), |word| format!("`\"{word}\"`"));
                    write!(meaning, "<br>{name}: {}", description(choice)).unwrap();
                    listed.push(std::ptr::from_ref(*choice));
                }
            }
            writeln!(
                page,
                "| `{key}` | {} | {} |",
                values.join(" or "),
                meaning.replace('|', "\\|")
            )
            .unwrap();
        }
    }
    page
}

fn assert_generated(path: &str, text: &str) {
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(repository(path), text).unwrap();
    }
    assert!(
        std::fs::read_to_string(repository(path)).unwrap() == text,
        "{path} has drifted; run the tests with UPDATE_GENERATED=1"
    );
}

#[test]
fn the_committed_schema_is_what_the_binary_prints() {
    assert_generated(
        "schemas/spec.schema.json",
        &Project::new().call(&["schema"]).success().stdout,
    );
}

#[test]
fn the_reference_follows_the_schema() {
    assert_generated("docs/spec-reference.md", &reference());
}

#[test]
fn every_field_is_documented() {
    let sections = sections();
    assert!(sections.len() > 20);
    for section in &sections {
        for (key, field) in section.form["properties"].as_object().unwrap() {
            assert!(description(field).len() > 8, "{} has no description", section.name_of(key));
        }
        assert_eq!(
            section.form["additionalProperties"],
            false,
            "{} takes unknown keys",
            section.name_of("")
        );
    }
}
