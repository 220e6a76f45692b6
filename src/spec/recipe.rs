//! Default recipes. They follow from a spec's structure and the number of its rows; `docs/learning.md` gives the reasons.

use std::ops::Range;

use super::sections::{Auto, Corruptions, Kind, Model, Noise, Side, TrainingSettings};
use crate::learn::network::{Activation, Head, Init, Layer, Loss, Optimizer, Schedule, Training};
use crate::learn::scaling::{Components, Scaling, Whitening};
use crate::physics::corruptions::foreground::Foreground;

/// Signals are sparse if a grid of as many would have fewer points than this along each parameter.
const SPARSE_POINTS: usize = 8;
/// With fewer training signals no emulator is good enough, and with more none is needed.
const WORTH_EMULATING: Range<usize> = 32..50_000;
/// The most rows that redraws make up. Holding more gains less than it costs.
const MOST_REDRAWN_ROWS: usize = 250_000;
/// Batches are made small enough for a training to take about this many steps, or more.
const STEPS: usize = 8000;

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
    /// The number of the signal's parameters that vary.
    dimensions: usize,
}

impl Situation {
    /// The situation of a model whose inputs and targets are known.
    pub fn new(
        model: &Model,
        power: bool,
        corruptions: &Corruptions,
        corruptions_vary: bool,
        dimensions: usize,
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
            dimensions,
        }
    }

    /// The default of `input_scaling`.
    pub fn input_scaling(&self) -> Vec<Scaling> {
        let damped = |damping| {
            Scaling::WhitenWith(Whitening { whiten: Components::Auto, damping: Some(damping) })
        };
        match self {
            Self { from_spectrum: false, .. } => vec![Scaling::Standard],
            // The foreground is about a million times the signal.
            Self { power: true, foreground: true, .. } => vec![Scaling::Log, damped(1e-9)],
            // The finest detail of a simulated power spectrum is the accident of one box.
            Self { power: true, .. } => vec![Scaling::Asinh, damped(1e-2)],
            // A signal can be a millionth of what varies above it.
            Self { foreground: true, redrawable: true, .. } => vec![Scaling::Log, damped(1e-7)],
            Self { redrawable: true, .. } => vec![damped(1e-7)],
            _ => vec![Scaling::Whiten],
        }
    }

    /// The default of `target_scaling`.
    pub fn target_scaling(&self) -> Vec<Scaling> {
        match self {
            Self { kind: Kind::Posterior, .. } => Vec::new(),
            Self { to_spectrum: true, power: true, .. } => {
                vec![Scaling::Asinh, Scaling::PrincipalComponents]
            }
            Self { to_spectrum: true, .. } => vec![Scaling::PrincipalComponents],
            _ => vec![Scaling::Standard],
        }
    }

    /// The default of `layers`.
    pub fn layers(&self) -> Vec<Layer> {
        vec![Layer { width: 64, activation: Activation::Silu, residual: false }; 7]
    }

    /// The default of `components`.
    pub fn components(&self) -> usize {
        4
    }

    /// The defaults of `training`: plain ones for a model with its `own_layers`.
    pub fn training(&self, own_layers: bool) -> TrainingSettings {
        let plain = TrainingSettings {
            optimizer: Some(Optimizer::Adam),
            learning_rate: Some(1e-3),
            schedule: Some(Schedule::Constant),
            warmup: Some(0.0),
            beta2: Some(0.999),
            batch: Some(Auto::Given(32)),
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
        // Under noise the mean is the best estimate. Without it, squares heed only the worst rows.
        let loss = if self.noise && !self.to_spectrum { Loss::MeanSquared } else { Loss::RowRms };
        TrainingSettings {
            optimizer: Some(Optimizer::Soap),
            learning_rate: Some(if self.redrawable { 1e-2 } else { 6e-3 }),
            schedule: Some(Schedule::Cosine),
            warmup: Some(0.03),
            beta2: Some(0.95),
            batch: Some(Auto::Auto),
            epochs: Some(Auto::Auto),
            weight_decay: Some(0.01),
            init: Some(Init::ZeroEnds),
            loss: plain.loss.and(Some(loss)),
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

    /// Whether a network would soon know this many training signals by heart, through any noise.
    fn is_sparse(&self, signals: usize) -> bool {
        self.noise && signals < SPARSE_POINTS.saturating_pow(self.dimensions as u32)
    }

    /// Whether `emulated = "auto"` tries an emulator. Only noise can hide an emulator's errors.
    pub fn tries_emulator(&self, signals: usize) -> bool {
        self.is_sparse(signals) && WORTH_EMULATING.contains(&signals)
    }

    /// The number of rows that a training should be shown, over all its epochs.
    fn effort(&self, signals: usize, emulated: bool) -> usize {
        let is_posterior = self.kind == Kind::Posterior;
        let passes = match (emulated, self.is_sparse(signals)) {
            (true, _) => 4000,
            (false, true) if is_posterior => 150,
            (false, true) => 300,
            (false, false) if self.redrawable => 500,
            (false, false) => 1500,
        };
        let most = match (is_posterior, self.redrawable) {
            (true, _) => 5_000_000,
            (false, true) => 8_000_000,
            (false, false) => 12_000_000,
        };
        (passes * signals).clamp(64_000, most).max(40 * signals)
    }

    /// The redraws of `signals` training signals, which are `emulated` or not.
    pub fn redraws(&self, settings: &TrainingSettings, signals: usize, emulated: bool) -> usize {
        let rows = (self.effort(signals, emulated) / 10).min(MOST_REDRAWN_ROWS);
        let wanted = (rows.div_ceil(signals) - 1).max(usize::from(emulated));
        if self.redrawable || emulated {
            settings.redraws.and_then(Auto::given).unwrap_or(wanted)
        } else {
            0
        }
    }

    /// Filled-in settings as the trainer takes them.
    pub fn concrete(
        &self,
        settings: &TrainingSettings,
        signals: usize,
        emulated: bool,
    ) -> Training {
        let rows = signals * (self.redraws(settings, signals, emulated) + 1);
        let epochs = settings.epochs.and_then(Auto::given);
        let epochs = epochs.unwrap_or(self.effort(signals, emulated).div_ceil(rows).min(1500));
        let batch = 1 << (rows.saturating_mul(epochs) / STEPS).clamp(64, 512).ilog2();
        let filled = "defaults are filled in when a spec is loaded";
        Training {
            optimizer: settings.optimizer.expect(filled),
            learning_rate: settings.learning_rate.expect(filled),
            schedule: settings.schedule.expect(filled),
            warmup: settings.warmup.expect(filled),
            beta2: settings.beta2.expect(filled),
            batch: settings.batch.and_then(Auto::given).unwrap_or(batch),
            epochs,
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
pub fn helper_emulator(
    parameters: Vec<String>,
    signals: usize,
    corruptions: &Corruptions,
) -> Model {
    let epochs = Some(Auto::Given(3_200_000usize.div_ceil(signals).min(1500)));
    // A radiometer's noise is least at high frequencies, where signals are faint, so errors there matter most.
    let is_weighted = matches!(corruptions.noise, Some(Noise::Radiometer(_)));
    Model {
        inputs: Some(Side::Parameters(parameters)),
        target_scaling: is_weighted.then(|| vec![Scaling::Standard, Scaling::PrincipalComponents]),
        training: Some(TrainingSettings { epochs, ..TrainingSettings::default() }),
        ..Model::default()
    }
}
