//! Adds the stages that hold models against the simulator: the Fisher bound, and the check that `predict` makes.

use std::collections::BTreeMap;

use super::Trial;
use super::dataset::Dataset;
use super::models::{Fold, sides};
use crate::engine::{Port, StageId};
use crate::spec::Fault;
use crate::spec::sections::Side;
use crate::study::check::{CHECK_FILE, EMULATOR_FOLDER};
use crate::study::model::{DESCRIPTION_FILE, ModelPorts, TENSOR_FILE};
use crate::study::stages::calibrate::{Calibrate, Simulator};
use crate::study::stages::fisher::{Fisher, WIDTHS};
use crate::study::stages::split::{TEST, VALIDATION};

impl Trial<'_> {
    fn simulator(&self, data: &Dataset, emulator: Option<StageId>) -> Simulator {
        let of_signal = if emulator.is_some() {
            self.cell.roles.sampled_by_signal()
        } else {
            self.cell.roles.signal.clone()
        };
        Simulator {
            formula: self.spec.signal.formula(self.spec.background()),
            emulator: emulator.map(ModelPorts::of),
            signal_parameters: of_signal.len(),
            priors: self.priors(&[of_signal, data.corrupting.clone()].concat()),
            observing: data.observing.clone(),
        }
    }

    /// The Fisher widths of a forecast, where the signal is a formula and the noise is drawn.
    pub(super) fn fisher(
        &mut self,
        test: &str,
        model: &str,
        point: &BTreeMap<String, f64>,
        targets: &Side,
        data: &Dataset,
    ) -> Result<Option<Port>, Fault> {
        let simulator = self.simulator(data, None);
        if simulator.formula.is_none() || !data.observing.corruptions.draws_noise() {
            return Ok(None);
        }
        let point = simulator
            .priors
            .0
            .iter()
            .filter(|(_, prior)| prior.varies())
            .map(|(name, prior)| prior.position(self.point_value(point, name)))
            .collect();
        let task = Fisher {
            simulator,
            point,
            targets: self.variables(targets.parameters().unwrap_or_default())?,
        };
        Ok(Some(self.add(&format!("fisher/{model}/{test}"), task).output(WIDTHS).optional()))
    }

    /// The files with which `predict` checks a spectrum, if any model takes one.
    pub(super) fn check(
        &mut self,
        data: &Dataset,
        fold: &Fold,
    ) -> Result<BTreeMap<String, Port>, Fault> {
        let has_formula = self.spec.signal.formula(self.spec.background()).is_some();
        let takes_spectra =
            self.spec.models.values().any(|model| sides(model)[0].parameters().is_none());
        if !takes_spectra || (!has_formula && self.cell.roles.sampled_by_signal().is_empty()) {
            return Ok(BTreeMap::new());
        }
        let emulator = (!has_formula).then(|| self.emulator(data, fold)).transpose()?;
        let simulator = self.simulator(data, emulator);
        let parameters = data.columns_of(&simulator.priors.names().cloned().collect::<Vec<_>>());
        let held_out = [VALIDATION, TEST].map(|side| fold.split.output(side));
        let check = self.add(
            "calibrate",
            Calibrate {
                simulator,
                signal: data.signal.clone(),
                observed: data.observed.clone(),
                parameters,
                held_out,
            },
        );
        let emulator_files = emulator.into_iter().flat_map(|stage| {
            [DESCRIPTION_FILE, TENSOR_FILE]
                .map(|name| (format!("{EMULATOR_FOLDER}/{name}"), stage.output(name)))
        });
        Ok(emulator_files
            .chain([(CHECK_FILE.to_owned(), check.output(CHECK_FILE))])
            .map(|(name, port)| (name, port.optional()))
            .collect())
    }
}
