//! What lies between a signal and its observer: foreground, ionosphere, beam and noise.

pub mod angular_power_law;
pub mod beam;
pub mod foreground;
pub mod interferometer;
pub mod ionosphere;
pub mod noise;

use serde::{Deserialize, Serialize};

use self::foreground::{Emission, Foreground};
use self::ionosphere::{Ionosphere, Layers};
use self::noise::{Noise, NoiseLevel};
use super::axis::Axis;
use super::cosmology::Cosmology;
use crate::numerics::random::Generator;
use crate::numerics::simd::vectorised;

/// An observation in full, with nothing left in files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    /// The channels.
    pub axis: Axis,
    /// The cosmology that turns angles into wavenumbers.
    pub cosmology: Cosmology,
    /// The foreground and the number of its parameters.
    pub foreground: Option<(Foreground, usize)>,
    /// The ionosphere.
    pub ionosphere: Option<Ionosphere>,
    /// The beam's factor on the foreground in each channel.
    pub beam: Option<Vec<f64>>,
    /// The noise.
    pub noise: Option<NoiseLevel>,
}

/// A [`Setup`] with the work done that all rows share.
///
/// Its methods take the parameters of the foreground, the ionosphere and the beam, in that order.
pub struct Corruptor {
    foreground: Option<(Emission, usize)>,
    ionosphere: Option<Layers>,
    beam: Option<Vec<f64>>,
    noise: Option<Noise>,
}

impl Corruptor {
    /// Prepares a setup.
    pub fn new(setup: &Setup) -> Self {
        let axis = &setup.axis;
        Self {
            foreground: setup
                .foreground
                .as_ref()
                .map(|(foreground, count)| (foreground.prepare(axis, &setup.cosmology), *count)),
            ionosphere: setup
                .ionosphere
                .as_ref()
                .map(|ionosphere| ionosphere.prepare(&axis.values)),
            beam: setup.beam.clone(),
            noise: setup.noise.as_ref().map(|level| Noise::new(level, axis)),
        }
    }

    /// Writes the foreground, as the beam weighs it.
    pub fn foreground(&self, parameters: &[f64], spectrum: &mut [f64]) {
        match &self.foreground {
            Some((emission, count)) => emission.fill(&parameters[..*count], spectrum),
            None => spectrum.fill(0.0),
        }
        if let (Some(factors), Some(chromaticity)) = (&self.beam, parameters.last()) {
            spectrum
                .iter_mut()
                .zip(factors)
                .for_each(|(value, factor)| *value *= 1.0 + chromaticity * (factor - 1.0));
        }
    }

    /// Writes what would be observed without random errors.
    pub fn expected(&self, parameters: &[f64], signal: &[f64], spectrum: &mut [f64]) {
        self.foreground(parameters, spectrum);
        vectorised(
            #[inline(always)]
            || spectrum.iter_mut().zip(signal).for_each(|(value, signal)| *value += signal),
        );
        if let Some(layers) = &self.ionosphere {
            let first = self.foreground.as_ref().map_or(0, |(_, count)| *count);
            layers.pass_through(parameters[first], parameters[first + 1], spectrum);
        }
        if let Some(noise) = &self.noise {
            noise.add_offset(spectrum);
        }
    }

    /// Writes one observation.
    pub fn observe(
        &self,
        parameters: &[f64],
        signal: &[f64],
        generator: &mut Generator,
        spectrum: &mut [f64],
    ) {
        self.expected(parameters, signal, spectrum);
        if let Some(noise) = &self.noise {
            noise.add_draw(signal, generator, spectrum);
        }
    }

    /// The noise, if there is any.
    pub fn noise(&self) -> Option<&Noise> {
        self.noise.as_ref()
    }
}
