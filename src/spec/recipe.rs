//! Default recipes. They follow from a spec's structure and the number of its rows; `docs/learning.md` gives the reasons.

use super::sections::{Auto, Corruptions, Kind, Model, Side, TrainingSettings};
use crate::learn::network::{Activation, Head, Init, Layer, Loss, Optimizer, Schedule, Training};
use crate::learn::scaling::Scaling;
use crate::physics::corruptions::foreground::Foreground;

/// Below this many training signals, an emulator of them is worth trying.
const FEW_SIGNALS: usize = 4000;

/// What a model has to learn from, as far as the spec tells.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Situation {
    /// Whether the spectra are power spectra.
    power: bool,
    /// Whether the inputs lie under a foreground that is positive everywhere.
    foreground: bool,
    /// Whether the inputs have random noise.
    noise: bool,
    /// Whether observing a signal again gives other inputs.
    redrawable: bool,
    from_spectrum: bool,
    to_spectrum: bool,
    kind: Kind,
}

impl Situation {
    /// The situation of a model whose inputs and targets are known.
    pub fn new(
        model: &Model,
        power: bool,
        corruptions: &Corruptions,
        corruptions_vary: bool,
    ) -> Self {
        let observed = model.inputs == Some(Side::Observed);
        let is_spectrum =
            |side: &Option<Side>| side.as_ref().is_some_and(|side| side.parameters().is_none());
        let noise = observed && corruptions.draws_noise();
        Self {
            power,
            foreground: observed
                && matches!(
                    corruptions.foreground,
                    Some(Foreground::LogPolynomial(_) | Foreground::AngularPowerLaw(_))
                ),
            noise,
            redrawable: noise || (observed && corruptions_vary),
            from_spectrum: is_spectrum(&model.inputs),
            to_spectrum: is_spectrum(&model.targets),
            kind: model.kind,
        }
    }

    /// The default of `input_scaling`.
    pub fn input_scaling(&self) -> Vec<Scaling> {
        match self {
            Self { from_spectrum: false, .. } => vec![Scaling::Standard],
            Self { power: true, foreground: true, .. } => {
                vec![Scaling::RemovePowerLaw, Scaling::Whiten]
            }
            Self { power: true, noise: false, .. } | Self { foreground: true, .. } => {
                vec![Scaling::Log, Scaling::Whiten]
            }
            _ => vec![Scaling::Whiten],
        }
    }

    /// The default of `target_scaling`.
    pub fn target_scaling(&self) -> Vec<Scaling> {
        match self {
            Self { kind: Kind::Posterior, .. } => Vec::new(),
            Self { to_spectrum: true, power: true, .. } => {
                vec![Scaling::Log, Scaling::PrincipalComponents]
            }
            Self { to_spectrum: true, .. } => vec![Scaling::PrincipalComponents],
            _ => vec![Scaling::Standard],
        }
    }

    /// The default of `layers`.
    pub fn layers(&self) -> Vec<Layer> {
        let layer = |residual| Layer { width: 128, activation: Activation::Silu, residual };
        if self.redrawable {
            vec![layer(false); 4]
        } else {
            vec![layer(false), layer(true), layer(true)]
        }
    }

    /// The default of `components`.
    pub fn components(&self) -> usize {
        5
    }

    /// The defaults of `training`: plain ones for a model with its `own_layers`.
    pub fn training(&self, own_layers: bool) -> TrainingSettings {
        let plain = TrainingSettings {
            optimizer: Some(Optimizer::Adam),
            learning_rate: Some(1e-3),
            schedule: Some(Schedule::Constant),
            warmup: Some(0.0),
            beta2: Some(0.999),
            batch: Some(32),
            epochs: Some(Auto::Given(100)),
            l2: Some(0.0),
            weight_decay: Some(0.0),
            init: Some(Init::Glorot),
            patience: Some(0),
            clip: Some(if self.kind == Kind::Posterior { 5.0 } else { 0.0 }),
            loss: (self.kind == Kind::Network).then_some(Loss::MeanSquared),
            redraws: Some(Auto::Given(0)),
            emulated: Some(Auto::Given(false)),
        };
        if own_layers {
            return plain;
        }
        TrainingSettings {
            learning_rate: Some(3e-3),
            schedule: Some(Schedule::Cosine),
            warmup: Some(0.03),
            beta2: Some(0.99),
            batch: Some(if self.redrawable { 256 } else { 64 }),
            epochs: Some(Auto::Auto),
            weight_decay: Some(0.05),
            loss: plain.loss.map(|loss| if self.to_spectrum { Loss::RowRms } else { loss }),
            redraws: Some(Auto::Auto),
            emulated: Some(if self.from_spectrum { Auto::Auto } else { Auto::Given(false) }),
            ..plain
        }
    }

    /// Whether observing a signal again gives other inputs.
    pub fn is_redrawable(&self) -> bool {
        self.redrawable
    }

    /// Whether the inputs' noise is drawn in an instrument's bins, and not in each channel.
    pub fn has_binned_noise(&self) -> bool {
        self.power && self.noise
    }

    /// Whether `emulated = "auto"` tries an emulator with this many training signals.
    pub fn tries_emulator(&self, signals: usize) -> bool {
        (64..FEW_SIGNALS).contains(&signals)
    }

    /// The redraws of `signals` training signals, which are `emulated` or not.
    pub fn redraws(&self, settings: &TrainingSettings, signals: usize, emulated: bool) -> usize {
        let wanted = 250_000usize.div_ceil(signals).min(400) - 1;
        if self.redrawable || emulated {
            settings.redraws.and_then(Auto::given).unwrap_or(wanted)
        } else {
            0
        }
    }

    /// Filled-in settings as the trainer takes them, for `rows` rows with their redraws.
    pub fn concrete(&self, settings: &TrainingSettings, rows: usize) -> Training {
        let filled = "defaults are filled in when a spec is loaded";
        Training {
            optimizer: settings.optimizer.expect(filled),
            learning_rate: settings.learning_rate.expect(filled),
            schedule: settings.schedule.expect(filled),
            warmup: settings.warmup.expect(filled),
            beta2: settings.beta2.expect(filled),
            batch: settings.batch.expect(filled),
            epochs: settings
                .epochs
                .and_then(Auto::given)
                .unwrap_or(10_000_000usize.div_ceil(rows).min(1500)),
            l2: settings.l2.expect(filled),
            weight_decay: settings.weight_decay.expect(filled),
            init: settings.init.expect(filled),
            patience: settings.patience.expect(filled),
            clip: settings.clip.expect(filled),
        }
    }
}

/// The head of a resolved network.
pub fn head(model: &Model) -> Head {
    let loss =
        model.training.as_ref().and_then(|training| training.loss).unwrap_or(Loss::MeanSquared);
    model.components.map_or(Head::Point(loss), |components| Head::Mixture { components })
}

/// The emulator that stands in for a simulator, in redraws and in the fit of an observed spectrum.
pub fn helper_emulator(parameters: Vec<String>, signals: usize) -> Model {
    let epochs = Some(Auto::Given(3_000_000usize.div_ceil(signals).min(1500)));
    Model {
        inputs: Some(Side::Parameters(parameters)),
        training: Some(TrainingSettings { epochs, ..TrainingSettings::default() }),
        ..Model::default()
    }
}
