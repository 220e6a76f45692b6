//! Picks the spectra that a report shows, and counts those that are zero.

use serde::Serialize;

use super::scores::figure_stream;
use crate::engine::{BLOCK_ROWS, Context, Outputs, Port, Profile, Result, Task, Work, block_range};
use crate::numerics::random::permutation;
use crate::physics::axis::Axis;
use crate::physics::corruptions::Corruptor;
use crate::report::data::{
    self, Label, NamedSpectrum, Numbers, SpectrumAxis, SpectrumKind, spread_indices,
};
use crate::study::observing::Observing;
use crate::study::values::{Column, Named, row};

pub const GALLERY: &str = "gallery";
/// The number of power spectra that are zero throughout a redshift.
pub const IONISED_ROWS: &str = "ionised rows";
/// Spectra come from this many blocks, since each block read is recomputed whole.
const BLOCKS_SHOWN: usize = 12;

fn shown_channels(axis: &Axis) -> Vec<usize> {
    spread_indices(axis.values.len(), (data::MAX_CHANNELS / axis.segments()).max(2))
}

/// Some channels of an axis, as a figure has them.
pub fn figure_axis(axis: &Axis, channels: &[usize]) -> SpectrumAxis {
    let (kind, name) = if axis.unit.is_wavenumber() {
        (SpectrumKind::Power, "k")
    } else {
        (SpectrumKind::Global, "Frequency")
    };
    let (shown, segments) = (
        axis.shown(),
        axis.redshifts.iter().filter(|_| axis.segments() > 1).map(|z| format!("z = {z}")).collect(),
    );
    SpectrumAxis {
        kind,
        label: Label::new(name, axis.unit.name()),
        values: channels.iter().map(|&channel| shown[channel]).collect(),
        segments,
    }
}

/// The channels of [`thinned`] spectra.
pub fn thinned_axis(axis: &Axis) -> SpectrumAxis {
    figure_axis(axis, &shown_channels(axis))
}

/// As many values of a spectrum as a figure can show.
pub fn thinned(axis: &Axis, spectrum: &[f64]) -> Numbers {
    let channels = shown_channels(axis);
    spectrum
        .chunks(axis.values.len())
        .flat_map(|segment| channels.iter().map(|&channel| segment[channel]))
        .collect()
}

#[derive(Serialize)]
pub struct Gallery {
    pub signal: Port,
    pub observed: Option<Port>,
    #[serde(flatten)]
    pub observing: Observing,
    /// The corruptions' parameters.
    pub parameters: Named<Column>,
    /// The tests that have noise of their own.
    pub tests: Named<Observing>,
}

impl Task for Gallery {
    fn profile(&self) -> Profile {
        Profile { memory: 128 << 20, disk: 500_000, ..Profile::light("gallery", 2) }
    }

    fn start<'a>(&'a self, context: Context<'a>) -> Result<Work<'a>> {
        let (axis, signals, observed) = (
            &self.observing.axis,
            context.rows(&self.signal)?,
            self.observed.as_ref().map(|port| context.rows(port)).transpose()?,
        );
        let (corruptor, parameters) = (
            Corruptor::new(&self.observing.setup(context)?),
            self.parameters.read(context, signals.count())?,
        );
        let mut gallery = data::Gallery { axis: thinned_axis(axis), ..data::Gallery::default() };
        let (blocks, mut sky) =
            (spread_indices(signals.blocks(), BLOCKS_SHOWN), vec![0.0; axis.width()]);
        for &block in &blocks {
            let (clean, corrupted) = (
                signals.block(block)?,
                observed.as_ref().map(|rows| rows.block(block)).transpose()?,
            );
            let order = permutation(
                &mut figure_stream().row(block as u64),
                block_range(block, signals.count()).len(),
            );
            for &index in order.iter().take(data::MAX_GALLERY_SPECTRA / blocks.len()) {
                gallery.signals.push(thinned(axis, row(&clean, index)));
                gallery
                    .observed
                    .extend(corrupted.as_ref().map(|rows| thinned(axis, row(rows, index))));
                if self.observing.corruptions.simulates_foreground() {
                    corruptor.foreground(row(&parameters, block * BLOCK_ROWS + index), &mut sky);
                    gallery.foregrounds.push(thinned(axis, &sky));
                }
            }
        }
        for (name, observing) in [("training", &self.observing)]
            .into_iter()
            .chain(self.tests.0.iter().map(|(name, observing)| (name.as_str(), observing)))
        {
            let level = Corruptor::new(&observing.setup(context)?)
                .noise()
                .map(|noise| noise.size(&vec![0.0; axis.width()], &sky));
            gallery.noise.extend(level.map(|level| NamedSpectrum {
                name: format!("{name} noise"),
                values: thinned(axis, &level),
            }));
        }
        let mut ionised = 0;
        for block in (0..signals.blocks()).filter(|_| axis.unit.is_wavenumber()) {
            let (spectra, is_zero) = (signals.block(block)?, |segment: &[f64]| {
                segment.iter().all(|&power| power == 0.0)
            });
            ionised += (0..spectra.nrows())
                .filter(|&index| row(&spectra, index).chunks(axis.values.len()).any(is_zero))
                .count();
        }
        Outputs::default().json(GALLERY, &gallery).json(IONISED_ROWS, &ionised).done()
    }
}
