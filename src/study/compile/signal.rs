//! Adds the stages of each kind of signal.

use std::collections::BTreeMap;

use super::Trial;
use super::dataset::label;
use crate::engine::{Port, ROWS, StageId};
use crate::spec::Fault;
use crate::spec::sections::{Command, Signal};
use crate::study::stages::command::{Batches, Call, Gather, SPECTRA};
use crate::study::stages::excursion::{NEUTRAL_FRACTION, POWER, SLICE, ShellSignal, WAVENUMBERS};
use crate::study::stages::signal::FormulaSignal;
use crate::study::stages::table::TableSignal;
use crate::study::values::{Column, Named, Seed};

/// The most calls of a simulator for one design.
const MOST_CALLS: usize = 100_000;

impl Trial<'_> {
    /// The signals of some rows and, for a box, a slice through it. What the signal reports is added to `columns`.
    pub(super) fn signal(
        &mut self,
        test: &str,
        rows: usize,
        random: (Seed, &'static str),
        own_density: bool,
        columns: &mut BTreeMap<String, Column>,
    ) -> Result<(Port, Option<Port>), Fault> {
        let parameters: Named<_> = self
            .cell
            .roles
            .signal
            .iter()
            .map(|name| (name.clone(), columns[name].clone()))
            .collect();
        let (name, axis, mut slice) = (label("signal", test), self.inputs.axis.clone(), None);
        let stage = match &self.spec.signal {
            Signal::ExcursionSet(settings) => {
                let boxes = self.boxes(test, settings, rows, own_density, &parameters)?;
                columns.extend(
                    self.spec.signal.reported().into_iter().zip(
                        boxes.iter().map(|stage| Column::Drawn(stage.output(NEUTRAL_FRACTION))),
                    ),
                );
                slice = Some(boxes[0].output(SLICE));
                self.add(
                    &name,
                    ShellSignal {
                        shells: boxes
                            .iter()
                            .map(|stage| [WAVENUMBERS, POWER].map(|name| stage.output(name)))
                            .collect(),
                        axis,
                        rows,
                    },
                )
            }
            Signal::Table(_) => {
                let spectra = self
                    .inputs
                    .table
                    .iter()
                    .flat_map(|(_, libraries)| libraries)
                    .map(|library| library.spectra.clone())
                    .collect();
                self.add(&name, TableSignal { spectra, axis, rows })
            }
            Signal::Command(command) => self.calls(test, command, rows, random, parameters)?,
            other => self.add(
                &name,
                FormulaSignal {
                    signal: other.formula(self.spec.background()).expect("the rest are formulae"),
                    axis,
                    rows,
                    parameters,
                },
            ),
        };
        Ok((stage.output(ROWS), slice))
    }

    fn calls(
        &mut self,
        test: &str,
        command: &Command,
        rows: usize,
        (seed, purpose): (Seed, &'static str),
        parameters: Named<Column>,
    ) -> Result<StageId, Fault> {
        let (name, block) = (label("signal", test), command.block);
        if parameters.0.is_empty() {
            return Err(Fault::new("parameters", "a command needs at least one parameter"));
        }
        if rows.div_ceil(block) > MOST_CALLS {
            return Err(Fault::new(
                "signal.block",
                format!(
                    "{rows} rows would take {} calls, and at most {MOST_CALLS} are allowed; raise it",
                    rows.div_ceil(block)
                ),
            ));
        }
        let batches = self.add(&label("batch", test), Batches { rows, block, parameters });
        let call = |first: usize| {
            let range = [first, rows.min(first + block)];
            let task = Call {
                run: command.run.clone(),
                depends: self.inputs.depends.clone(),
                unit: command.unit,
                axis: self.inputs.axis.clone(),
                parameters: batches.output((first / block).to_string()),
                rows: range,
                seed,
                purpose,
                folder: self.cell.folder_of("signal.run"),
                timeout: command.timeout.map(|limit| limit.value()),
            };
            self.add(&format!("{name}/rows {}-{}", range[0], range[1] - 1), task).output(SPECTRA)
        };
        let calls = (0..rows).step_by(block).map(call).collect();
        Ok(self.add(&name, Gather { calls, block, rows, width: self.inputs.axis.width() }))
    }
}
