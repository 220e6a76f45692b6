//! Expands a sweep into its cells.

use serde_json::Value;

use super::document::{Content, Node};
use super::error::{Fault, SpecError};
use super::layers::{self, Assignment};
use super::sections::Spec;
use super::{Cell, plain_text, resolve, validate, without_nulls};
use crate::numerics::units::readable_size;

/// The most combinations of swept values.
const MOST_CELLS: usize = 10_000;
/// The most trials of all cells together.
const MOST_RUNS: usize = 50_000;
/// The most times that a trained model meets a test, over all cells, trials and folds.
const MOST_EVALUATIONS: usize = 100_000;
/// The most text in all cells together, since each holds a whole spec.
const MOST_EXPANDED_BYTES: usize = 64 << 20;

/// A swept key and its values.
pub type Axis = (String, Vec<Node>);

/// Takes the sweep out of a document.
pub fn take(document: &mut Node) -> Result<Vec<Axis>, SpecError> {
    let Some(sweep) = document.take("sweep") else { return Ok(Vec::new()) };
    let fields = sweep
        .table()
        .ok_or_else(|| sweep.error(Fault::new("sweep", "expected a table of dotted keys")))?;
    let axis = |(key, values): (&String, &Node)| {
        let refuse = |cause: &str| Err(values.error(Fault::new(format!("sweep.\"{key}\""), cause)));
        match &values.content {
            _ if ["sweep", "extends", "remove", "version", "description"]
                .contains(&key.split('.').next().unwrap_or(key)) =>
            {
                refuse("this key cannot be swept")
            }
            Content::Array(items) if !items.is_empty() => Ok((key.clone(), items.clone())),
            _ => refuse("expected a list of at least one value"),
        }
    };
    let axes = fields.iter().map(axis).collect::<Result<Vec<_>, _>>()?;
    let cells: f64 = axes.iter().map(|(_, values)| values.len() as f64).product();
    if cells > MOST_CELLS as f64 {
        return Err(sweep.error(Fault::new(
            "sweep",
            format!("it has {cells} cells, and at most {MOST_CELLS} are allowed"),
        )));
    }
    Ok(axes)
}

/// Every cell, checked and with its defaults filled in.
pub fn expand(
    base: &Node,
    axes: &[Axis],
    overrides: &[Assignment],
) -> Result<Vec<Cell>, SpecError> {
    let count: usize = axes.iter().map(|(_, values)| values.len()).product();
    let (mut cells, mut seen, mut runs) = (Vec::<Cell>::new(), std::collections::HashSet::new(), 0);
    let (base_bytes, mut evaluations) = (base.to_json().to_string().len(), 0);
    let in_all_cells = |(_, values): &Axis| {
        let bytes: usize = values.iter().map(|value| value.to_json().to_string().len()).sum();
        bytes * (count / values.len())
    };
    let bytes = count * base_bytes + axes.iter().map(in_all_cells).sum::<usize>();
    if bytes > MOST_EXPANDED_BYTES {
        let [bytes, most] = [bytes, MOST_EXPANDED_BYTES].map(|size| readable_size(size as u64));
        let cause =
            format!("its {count} cells hold {bytes} of settings, and at most {most} are allowed");
        return Err(base.locate(Fault::new("sweep", cause)));
    }
    for index in 0..count {
        let mut stride = count;
        let position = |(_, values): &Axis| {
            stride /= values.len();
            index / stride % values.len()
        };
        let positions: Vec<_> = axes.iter().map(position).collect();
        let choice: Vec<_> = axes
            .iter()
            .zip(&positions)
            .map(|((key, values), &position)| (key.clone(), values[position].clone()))
            .collect();
        let written: Vec<_> =
            choice.iter().map(|(key, value)| (key.clone(), value.to_json())).collect();
        let cell = resolve_cell(base.clone(), &choice, overrides)
            .map_err(|error| in_cell(error, &written))?;
        if !seen.insert(serde_json::to_string(&cell.values).expect("values are plain data")) {
            // The first cell that repeats another has only its repeated value away from the start of a list.
            let (key, value) =
                &choice[positions.iter().position(|&position| position > 0).unwrap_or(0)];
            return Err(value.error(Fault::new(
                format!("sweep.\"{key}\""),
                "the sweep lists this value twice",
            )));
        }
        runs += cell.spec.trials;
        if runs > MOST_RUNS {
            return Err(cell.error(Fault::new(
                "trials",
                format!("over all {count} cells, at most {MOST_RUNS} trials are allowed"),
            )));
        }
        let Spec { trials, models, split, tests, .. } = &cell.spec;
        evaluations += trials * models.len() * split.holdouts().len() * (1 + tests.len());
        if evaluations > MOST_EVALUATIONS {
            let cause = format!(
                "cells × trials × folds × models × tests come to {evaluations} or more, and at most {MOST_EVALUATIONS} are allowed"
            );
            return Err(
                cell.error(Fault::new("models", cause).help("split the study into several specs"))
            );
        }
        cells.push(cell);
    }
    Ok(cells)
}

fn resolve_cell(
    mut document: Node,
    choice: &[Assignment],
    overrides: &[Assignment],
) -> Result<Cell, SpecError> {
    // An override of a part of a swept table holds in every cell.
    let inside_swept = |(key, _): &&Assignment| {
        choice.iter().any(|(swept, _)| {
            key.strip_prefix(swept).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        })
    };
    for (key, value) in choice.iter().chain(overrides.iter().filter(inside_swept)) {
        layers::assign(&mut document, key, value.clone())?;
    }
    inherit_corruptions(&mut document)?;
    let mut spec = validate::typed(&document)?;
    let roles = resolve::resolve(&mut spec).map_err(|fault| document.locate(fault))?;
    // A single value is spelled as the resolved spec has it, so that "60 min" and "1 h" are one cell.
    let resolved = without_nulls(&spec);
    let spelled = |(key, value): &Assignment| {
        let canonical = resolved
            .pointer(&format!("/{}", key.replace('.', "/")))
            .filter(|canonical| !canonical.is_object() && value.table().is_none());
        (key.clone(), canonical.cloned().unwrap_or_else(|| value.to_json()))
    };
    Ok(Cell { values: choice.iter().map(spelled).collect(), spec, roles, document })
}

/// Lays each test's corruptions over the spec's.
fn inherit_corruptions(document: &mut Node) -> Result<(), SpecError> {
    let inherited = document
        .get("corruptions")
        .cloned()
        .unwrap_or_else(|| document.with(Content::Table(Default::default())));
    let tests = document
        .child_mut("tests")
        .and_then(Node::table_mut)
        .into_iter()
        .flat_map(|tests| tests.values_mut());
    for fields in tests.filter_map(Node::table_mut) {
        let mut corruptions = inherited.clone();
        if let Some(removals) = fields.get("without") {
            layers::remove(&mut corruptions, removals)?;
        }
        if let Some(own) = fields.remove("corruptions") {
            layers::merge(&mut corruptions, own);
        }
        fields.insert("corruptions".to_owned(), corruptions);
    }
    Ok(())
}

/// Adds the cell to an error.
pub fn in_cell(mut error: SpecError, values: &[(String, Value)]) -> SpecError {
    if !values.is_empty() {
        let values: Vec<_> =
            values.iter().map(|(key, value)| format!("{key} = {}", plain_text(value))).collect();
        error.notes.push(format!("in the cell where {}", values.join(", ")));
    }
    error
}
