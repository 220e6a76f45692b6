//! Reads and checks the files of one set of corruptions: beams, noise curves and antennas.

use std::sync::Arc;

use super::inputs::{at, objection};
use crate::engine::{Hash, Hashed};
use crate::files::antennas;
use crate::files::spectra::{self, Wanted};
use crate::numerics::interpolate::linear;
use crate::physics::axis::Axis;
use crate::physics::corruptions::Setup;
use crate::physics::corruptions::foreground::Foreground;
use crate::physics::corruptions::interferometer::{LONGEST_BASELINE, Layout, MOST_ANTENNAS};
use crate::physics::corruptions::noise::{Apply, Bin, NoiseLevel};
use crate::physics::parameter::Domain;
use crate::spec::Fault;
use crate::spec::sections::{Array, Beam, Corruptions, FilePath, Noise, OneOrMore, Spec};
use crate::study::files::{Files, check_span, wanted};
use crate::study::observing::{KeyedAxis, Observing};

/// One set of corruptions, with its files read.
pub struct Instrument {
    /// Without the interferometer's stages, which each trial adds.
    pub observing: Observing,
    pub layout: Option<Hashed<Layout>>,
}

/// A file of one curve that spans the axis. Its path is replaced by the hash of the curve.
fn read_curve(
    key: &str,
    path: &mut FilePath,
    wanted: &Wanted,
    axis: &Axis,
    files: &mut Files,
) -> Result<(Vec<f64>, Vec<f64>), Fault> {
    let read =
        files.hash(path).and_then(|_| spectra::read(&path.location, wanted)).map_err(at(key))?;
    let channels = read.axis.filter(|_| read.values.nrows() == 1).ok_or_else(|| {
        Fault::new(key, "expected a table with a column of channels and a column of values")
    })?;
    check_span(&channels, axis.span(), wanted.axis_unit).map_err(|cause| Fault::new(key, cause))?;
    let values: Vec<_> = read.values.into_iter().collect();
    if let Some(cause) = objection(&values, Domain::Positive) {
        return Err(Fault::new(key, cause));
    }
    path.written = Hash::of_json(&(&channels, &values)).to_string();
    Ok((channels, values))
}

pub fn instrument(
    spec: &Spec,
    key: &str,
    corruptions: &Corruptions,
    axis: &KeyedAxis,
    files: &mut Files,
) -> Result<Instrument, Fault> {
    let (mut keyed, cosmology, mut layout) = (corruptions.clone(), spec.background(), None);
    let onto_axis = |(channels, values): (Vec<f64>, Vec<f64>)| {
        axis.values.iter().map(|&channel| linear(&channels, &values, channel)).collect::<Vec<_>>()
    };
    let angular = if let Some(Foreground::AngularPowerLaw(settings)) = &corruptions.foreground {
        Some(settings)
    } else {
        None
    };
    if let Some((field, cause)) = angular.and_then(|settings| settings.objection(axis, &cosmology))
    {
        return Err(Fault::new(format!("{key}.foreground.{field}"), cause));
    }
    let beam = match &mut keyed.beam {
        None => None,
        Some(Beam::Ripple(ripple)) => Some(ripple.factors(&axis.values)),
        Some(Beam::Table { path }) => Some(onto_axis(read_curve(
            &format!("{key}.beam.path"),
            path,
            &Wanted { value_unit: "", ..wanted(spec) },
            axis,
            files,
        )?)),
    };
    let noise = match &mut keyed.noise {
        None => None,
        Some(Noise::Radiometer(radiometer)) => Some(NoiseLevel::Radiometer(radiometer.clone())),
        Some(Noise::White { sigma }) => Some(NoiseLevel::Channels {
            sigma: vec![sigma.value(); axis.width()],
            apply: Apply::Draw,
        }),
        Some(Noise::Table(table)) => {
            let (mut paths, wanted) = (
                table.path.all().to_vec(),
                Wanted { column: table.column.as_deref(), ..wanted(spec) },
            );
            let mut curves = paths
                .iter_mut()
                .map(|path| read_curve(&format!("{key}.noise.path"), path, &wanted, axis, files))
                .collect::<Result<Vec<_>, _>>()?;
            table.path = OneOrMore::More(paths);
            let bins = |(channels, errors): (Vec<f64>, Vec<f64>)| {
                channels
                    .into_iter()
                    .zip(errors)
                    .map(|(k, thermal)| Bin { k, thermal, with_signal: Vec::new() })
                    .collect()
            };
            Some(match table.model_error {
                Some(model_error) => NoiseLevel::Bins {
                    bins: curves.into_iter().map(bins).collect(),
                    apply: table.apply,
                    model_error,
                },
                None => {
                    NoiseLevel::Channels { sigma: onto_axis(curves.remove(0)), apply: table.apply }
                }
            })
        }
        Some(Noise::Interferometer(settings)) => {
            let campaign = settings.campaign();
            for &z in &axis.redshifts {
                campaign.check_reach(&cosmology, z, axis.span()).map_err(|cause| {
                    Fault::new(format!("{key}.noise"), cause)
                        .help("change `axis`, or the noise's `wedge` or `bandwidth`")
                })?;
            }
            layout = Some(Hashed::of(read_layout(
                &format!("{key}.noise.array"),
                &mut settings.array,
                files,
            )?));
            None
        }
    };
    let foreground_terms = corruptions.foreground.as_ref().map_or(0, |foreground| {
        foreground.parameters(|name| spec.parameters.contains_key(name)).len()
    });
    let foreground =
        corruptions.foreground.clone().map(|foreground| (foreground, foreground_terms));
    let setup = Arc::new(Setup {
        axis: Axis::clone(axis),
        cosmology,
        foreground,
        ionosphere: corruptions.ionosphere.clone(),
        beam,
        noise,
    });
    let observing = Observing {
        axis: axis.clone(),
        corruptions: keyed,
        cosmology: angular.map(|_| cosmology),
        sensitivity: Vec::new(),
        foreground_terms,
        setup,
    };
    Ok(Instrument { observing, layout })
}

fn read_layout(key: &str, array: &mut Array, files: &mut Files) -> Result<Layout, Fault> {
    let (path, dish, latitude) = match array {
        Array::Preset(preset) => return Ok(preset.layout()),
        Array::Own { antennas, dish, latitude } => (antennas, dish.value(), latitude.value()),
    };
    let key = format!("{key}.antennas");
    let layout = Layout {
        antennas: files
            .hash(path)
            .and_then(|_| antennas::read(&path.location))
            .map_err(at(&key))?,
        dish,
        latitude,
    };
    path.written = Hash::of_json(&layout.antennas).to_string();
    if !(2..=MOST_ANTENNAS).contains(&layout.antennas.len()) {
        Err(Fault::new(
            key,
            format!(
                "it lists {} antennas, and an array has from 2 to {MOST_ANTENNAS}",
                layout.antennas.len()
            ),
        ))
    } else if layout.extent() > LONGEST_BASELINE {
        Err(Fault::new(
            key,
            format!(
                "the array is {:.0} dishes across, and at most {LONGEST_BASELINE} are allowed; leave out the far antennas, which add nothing at these k",
                layout.extent()
            ),
        ))
    } else {
        Ok(layout)
    }
}
