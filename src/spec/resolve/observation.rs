//! Checks that the axis, the signal and the corruptions belong together.

use crate::physics::corruptions::foreground::Foreground;
use crate::physics::corruptions::interferometer::{Mode, Preset};
use crate::physics::reionisation::{self, Space, nbody};
use crate::spec::error::{Fault, refuse};
use crate::spec::sections::{
    Array, AxisSettings, Corruptions, ExcursionSet, Halos, Interferometer, MODEL_ERROR, Noise,
    OneOrMore, Signal, Spec, ValueUnit,
};

const REDSHIFTS: std::ops::RangeInclusive<f64> = 0.1..=50.0;

pub fn resolve(spec: &mut Spec) -> Result<(), Fault> {
    let power = spec.axis.unit.is_wavenumber();
    check_axis(&mut spec.axis, matches!(spec.signal, Signal::Table(_)))?;
    check_signal(&mut spec.signal, power)?;
    let redshifts = spec.signal.redshifts().len();
    check_corruptions("corruptions", &mut spec.corruptions, power, redshifts)?;
    for (name, test) in &mut spec.tests {
        check_corruptions(
            &format!("tests.{name}.corruptions"),
            &mut test.corruptions,
            power,
            redshifts,
        )?;
    }
    Ok(())
}

fn check_axis(axis: &mut AxisSettings, may_be_empty: bool) -> Result<(), Fault> {
    let even = [
        ("from", axis.from.is_some()),
        ("to", axis.to.is_some()),
        ("channels", axis.channels.is_some()),
    ];
    let ways = [even.iter().any(|(_, given)| *given), axis.values.is_some(), axis.file.is_some()];
    let choice = "give `from`, `to` and `channels`, or `values`, or `file`";
    match (ways.iter().filter(|given| **given).count(), even.iter().find(|(_, given)| !given)) {
        (0, _) if may_be_empty => {}
        (0, _) => return refuse("axis", format!("it has no channels; {choice}")),
        (1, Some((missing, _))) if ways[0] => {
            return refuse(format!("axis.{missing}"), format!("it is missing; {choice}"));
        }
        (1, _) => {}
        // A measured spectrum's channels, or a list, take the place of inherited even ones.
        (2, _) if ways[0] => (axis.from, axis.to, axis.channels) = (None, None, None),
        _ => return refuse("axis.file", "`values` gives the channels too; keep one of the two"),
    }
    if let (Some(from), Some(to)) = (axis.from, axis.to)
        && from >= to
    {
        return refuse(
            "axis.to",
            format!("the axis is reversed or empty; `to` must be above `from`, which is {from}"),
        );
    }
    if let Some(values) = &mut axis.values {
        values.sort_by(f64::total_cmp);
        if values[0] <= 0.0 {
            return refuse("axis.values", "channels must be above 0");
        }
    }
    Ok(())
}

/// A list of one is the same as that one.
fn unwrap_single<T: Clone>(values: &mut OneOrMore<T>) {
    if let [only] = values.all() {
        *values = OneOrMore::One(only.clone());
    }
}

fn check_signal(signal: &mut Signal, power: bool) -> Result<(), Fault> {
    if let Some(redshift) = signal.redshifts().iter().find(|redshift| !REDSHIFTS.contains(redshift))
    {
        return refuse(
            "signal.redshift",
            format!("{redshift} is not from {} to {}", REDSHIFTS.start(), REDSHIFTS.end()),
        );
    }
    let all = signal.redshifts();
    if let Some(index) = (1..all.len()).find(|&index| all[..index].contains(&all[index])) {
        return refuse("signal.redshift", format!("{} is listed twice", all[index]));
    }
    if !power && !signal.redshifts().is_empty() && !matches!(signal, Signal::ExcursionSet(_)) {
        return refuse(
            "signal.redshift",
            "a global signal spans the redshifts of its axis; only power spectra take this key",
        );
    }
    let redshifts = signal.redshifts().len();
    let unit = match signal {
        Signal::Tanh {} | Signal::Physical {} | Signal::FlattenedGaussian {} if power => {
            return refuse(
                "axis.unit",
                "the signal is a global spectrum, so the unit must be \"MHz\"",
            );
        }
        Signal::ExcursionSet(_) if !power => {
            return refuse(
                "axis.unit",
                "the signal is a power spectrum, so the unit must be \"1/Mpc\" or \"h/Mpc\"",
            );
        }
        Signal::ExcursionSet(settings) => {
            unwrap_single(&mut settings.redshift);
            check_halos(settings)?;
            None
        }
        Signal::Table(library) if library.path.all().len() != redshifts.max(1) => {
            return refuse(
                "signal.path",
                format!(
                    "it names {} files for {redshifts} redshifts; give one path for each redshift",
                    library.path.all().len()
                ),
            );
        }
        Signal::Table(library) => library.unit,
        Signal::Command(command) => Some(command.unit),
        _ => None,
    };
    match unit {
        Some(unit) if (unit == ValueUnit::SquareMilliKelvin) != power => refuse(
            "signal.unit",
            if power {
                "a power spectrum is in \"mK2\""
            } else {
                "a global signal is in \"K\" or \"mK\""
            },
        ),
        _ => Ok(()),
    }
}

fn check_halos(settings: &mut ExcursionSet) -> Result<(), Fault> {
    let paths = match &settings.halos {
        Halos::NBody => {
            let mesh = settings.mesh.get_or_insert(nbody::default_mesh(settings.side.value()));
            return nbody::check_mesh(*mesh).map_err(|error| Fault::new("signal.mesh", error));
        }
        _ if settings.mesh.is_some() => {
            return refuse("signal.mesh", "only halos = \"n-body\" has a mesh");
        }
        Halos::SubGrid => return Ok(()),
        Halos::Grids(_) if settings.space == Space::Redshift => {
            return refuse("signal.space", reionisation::Error::NoVelocities);
        }
        Halos::Grids(files) => [("matter", &files.matter), ("halo", &files.halo)],
        Halos::ReionYuga(files) => [("snapshot", &files.snapshot), ("catalogue", &files.catalogue)],
    };
    let redshifts = settings.redshift.all().len();
    match paths.iter().find(|(_, paths)| paths.all().len() != redshifts) {
        Some((field, _)) => refuse(
            format!("signal.halos.{field}"),
            format!("give one path for each of the {redshifts} redshifts"),
        ),
        None => Ok(()),
    }
}

fn check_corruptions(
    key: &str,
    corruptions: &mut Corruptions,
    power: bool,
    redshifts: usize,
) -> Result<(), Fault> {
    let is_angular = |foreground: &Foreground| matches!(foreground, Foreground::AngularPowerLaw(_));
    let for_power = |noise: &Noise| {
        if matches!(noise, Noise::Table(_)) {
            power
        } else {
            matches!(noise, Noise::Interferometer(_))
        }
    };
    let slots = [
        ("foreground", corruptions.foreground.as_ref().map(is_angular)),
        ("ionosphere", corruptions.ionosphere.as_ref().map(|_| false)),
        ("beam", corruptions.beam.as_ref().map(|_| false)),
        ("noise", corruptions.noise.as_ref().map(for_power)),
    ];
    if let Some((slot, _)) = slots.iter().find(|(_, suits_power)| *suits_power == Some(!power)) {
        let (this, axis) =
            if power { ("global signals", "wavenumber") } else { ("power spectra", "frequency") };
        return refuse(
            format!("{key}.{slot}.model"),
            format!("it applies to {this}, but the axis is in {axis}"),
        );
    }
    if redshifts == 0
        && (corruptions.foreground.as_ref().is_some_and(is_angular)
            || matches!(corruptions.noise, Some(Noise::Interferometer(_))))
    {
        return refuse("signal.redshift", format!("it is missing, and `{key}` needs it"));
    }
    let sky = corruptions.simulates_foreground();
    if corruptions.beam.is_some() && !sky {
        return refuse(
            format!("{key}.beam.model"),
            "a beam acts on the foreground, so one must be simulated and not marginalised",
        );
    }
    if corruptions.ionosphere.is_some() && corruptions.foreground.is_some() && !sky {
        return refuse(
            format!("{key}.foreground.marginalise"),
            "the ionosphere acts on the foreground, so that must be simulated",
        );
    }
    match &mut corruptions.noise {
        Some(Noise::Radiometer(radiometer)) if !sky && radiometer.receiver.value() == 0.0 => {
            Err(Fault::new(format!("{key}.noise.model"), "radiometer noise follows the system temperature, but no foreground is simulated and `receiver` is 0 K")
                .help("add a foreground, or set `receiver` to the system temperature"))
        }
        Some(Noise::Table(table)) if table.path.all().len() != redshifts.max(1) => refuse(format!("{key}.noise.path"), format!("give one path for each of the {} redshifts", redshifts.max(1))),
        Some(Noise::Table(table)) if !power && table.model_error.is_some() => refuse(format!("{key}.noise.model_error"), "only power spectra take this key"),
        Some(Noise::Table(table)) => {
            table.model_error = table.model_error.or(power.then_some(MODEL_ERROR));
            Ok(())
        }
        Some(Noise::Interferometer(settings)) => check_interferometer(&format!("{key}.noise"), settings),
        _ => Ok(()),
    }
}

fn check_interferometer(key: &str, settings: &mut Interferometer) -> Result<(), Fault> {
    let mode = *settings.mode.get_or_insert(if settings.array == Array::Preset(Preset::SkaLow) {
        Mode::Track
    } else {
        Mode::Drift
    });
    let refuse_at = |field: &str, cause: &str| refuse(format!("{key}.{field}"), cause);
    match (&settings.array, settings.track) {
        (Array::Own { latitude, .. }, _) if latitude.value().abs() >= 90.0 => {
            refuse_at("array.latitude", "it must be between -90 deg and 90 deg")
        }
        _ if !(60.0..=86_400.0).contains(&settings.per_day.value()) => {
            refuse_at("per_day", "it must be from 1 min to 24 h")
        }
        _ if !(0.6..=100.0).contains(&settings.bandwidth.value()) => {
            refuse_at("bandwidth", "it must be from 0.6 MHz to 100 MHz")
        }
        (_, Some(_)) if mode == Mode::Drift => {
            refuse_at("track", "a drift scan tracks nothing; set mode = \"track\"")
        }
        (_, Some(track)) if !(60.0..=settings.per_day.value()).contains(&track.value()) => {
            refuse_at("track", "it must be from 1 min to `per_day`")
        }
        _ => Ok(()),
    }
}
