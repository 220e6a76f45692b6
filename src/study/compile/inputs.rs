//! Reads and checks what one cell takes from files: its axis, its library and its parameters.

use std::collections::BTreeMap;
use std::path::Path;

use super::boxes::Universe;
use super::instrument::{Instrument, instrument};
use crate::engine::{Hash, Hashed};
use crate::files::spectra;
use crate::files::{FileError, Table};
use crate::numerics::math::linspace;
use crate::physics::axis::Axis;
use crate::physics::parameter::Domain;
use crate::spec::sections::{Command, FilePath, MOST_CHANNELS, MOST_SAMPLES, Signal, Spec};
use crate::spec::{Cell, Fault, SpecError};
use crate::study::files::{Files, Library, check_span, wanted};
use crate::study::observing::KeyedAxis;
use crate::study::values::{Named, Prior};

/// Columns of parameters that come from a file.
pub struct Given {
    pub rows: usize,
    pub columns: Named<Hashed<Vec<f64>>>,
}

/// All that a cell reads.
pub struct Inputs {
    pub axis: KeyedAxis,
    /// A `table` signal's rows and, at each redshift, its spectra.
    pub table: Option<(Given, Vec<Library>)>,
    /// An `excursion-set` signal's box at each redshift.
    pub boxes: Vec<Universe>,
    /// The hashes of the files that a command depends on.
    pub depends: Vec<Hash>,
    /// Every parameter but the products.
    pub priors: BTreeMap<String, Prior>,
    pub training: Instrument,
    pub tests: BTreeMap<String, Instrument>,
}

pub fn at(key: &str) -> impl Fn(FileError) -> Fault {
    move |error| Fault::new(key, error)
}

impl Inputs {
    pub fn read(cell: &Cell, files: &mut Files) -> Result<Self, Fault> {
        let spec = &cell.spec;
        let (mut table, mut boxes, mut depends) = (None, Vec::new(), Vec::new());
        match &spec.signal {
            Signal::Table(settings) => {
                let libraries = settings
                    .path
                    .all()
                    .iter()
                    .map(|path| files.library(path, settings.unit, wanted(spec)))
                    .collect::<Result<Vec<_>, _>>()
                    .map_err(at("signal.path"))?;
                table = Some((library_columns(cell, &libraries)?, libraries));
            }
            Signal::ExcursionSet(settings) => boxes = Universe::all(spec, settings, files)?,
            Signal::Command(command) => depends = command_files(cell, command, files)?,
            _ => {}
        }
        let axis = KeyedAxis::new(read_axis(
            spec,
            table.as_ref().map_or(&[], |(_, libraries)| libraries),
            files,
        )?);
        let span = |name: &str| {
            let (given, _) = table.as_ref()?;
            let column = &given.columns.0[given.columns.position(name)?].1;
            Some([
                column.iter().copied().fold(f64::MAX, f64::min),
                column.iter().copied().fold(f64::MIN, f64::max),
            ])
        };
        let priors = spec
            .parameters
            .iter()
            .filter_map(|(name, parameter)| Some((name.clone(), Prior::of(parameter, span(name))?)))
            .collect();
        let training = instrument(spec, "corruptions", &spec.corruptions, &axis, files)?;
        let tests = spec.tests.iter().map(|(name, test)| {
            Ok((
                name.clone(),
                instrument(
                    spec,
                    &format!("tests.{name}.corruptions"),
                    &test.corruptions,
                    &axis,
                    files,
                )?,
            ))
        });
        let tests = tests.collect::<Result<_, _>>()?;
        Ok(Self { axis, table, boxes, depends, priors, training, tests })
    }
}

/// The hashes of `depends`, and of the files that `run` names: an edited script must never give stale spectra.
fn command_files(cell: &Cell, command: &Command, files: &mut Files) -> Result<Vec<Hash>, Fault> {
    let listed = command.depends.iter().map(|path| files.hash(path));
    let mut hashes = listed.collect::<Result<Vec<_>, _>>().map_err(at("signal.depends"))?;
    for word in &command.run {
        let path =
            FilePath { written: word.clone(), location: cell.folder_of("signal.run").join(word) };
        if path.location.is_file() {
            let hash = files.hash(&path).map_err(at("signal.run"))?;
            hashes.extend((!hashes.contains(&hash)).then_some(hash));
        }
    }
    Ok(hashes)
}

fn read_axis(spec: &Spec, libraries: &[Library], files: &mut Files) -> Result<Axis, Fault> {
    let (settings, unit) = (&spec.axis, spec.axis.unit);
    let h = if unit.is_wavenumber() { spec.background().h } else { 1.0 };
    let converted =
        |values: &[f64]| values.iter().map(|value| value * unit.size(h)).collect::<Vec<_>>();
    let (key, values) =
        match (settings.from, settings.to, settings.channels, &settings.values, &settings.file) {
            (Some(from), Some(to), Some(channels), ..) => {
                ("axis.from", converted(&linspace(from, to, channels)))
            }
            (.., Some(values), _) => ("axis.values", converted(values)),
            (.., Some(file)) => (
                "axis.file",
                files
                    .hash(file)
                    .and_then(|_| spectra::read_axis(&file.location, &wanted(spec)))
                    .map_err(at("axis.file"))?,
            ),
            _ => ("signal.path", libraries[0].spectra.channels.clone()),
        };
    if !(2..=MOST_CHANNELS).contains(&values.len()) {
        return Err(Fault::new(
            key,
            format!(
                "it gives {} channels, and an axis has from 2 to {MOST_CHANNELS}",
                values.len()
            ),
        ));
    }
    if let Some(pair) = values.windows(2).find(|pair| pair[0] >= pair[1] || pair[0] <= 0.0) {
        return Err(Fault::new(
            key,
            format!(
                "channels must be distinct and above 0, but two are {} and {}",
                pair[0], pair[1]
            ),
        ));
    }
    let axis = Axis { unit, h, values, redshifts: spec.signal.redshifts().to_vec() };
    if let Some((low, high)) = spec
        .signal
        .formula(spec.background())
        .map(|formula| formula.band())
        .filter(|band| axis.span().0 < band.0 || axis.span().1 > band.1)
    {
        let key = if key == "axis.from" && axis.span().0 >= low { "axis.to" } else { key };
        return Err(Fault::new(
            key,
            format!(
                "the signal is defined from {low} to {high} MHz, but the axis spans {} to {}",
                axis.span().0,
                axis.span().1
            ),
        ));
    }
    libraries
        .iter()
        .try_for_each(|library| {
            check_span(&library.spectra.channels, axis.span(), unit.base().name())
        })
        .map_err(|cause| Fault::new("signal.path", cause))?;
    Ok(axis)
}

fn hashed_column(values: Vec<f64>) -> Hashed<Vec<f64>> {
    Hashed::new(Hash::of(bytemuck::cast_slice(&values)), values)
}

/// The first row whose value the domain does not allow.
pub fn objection(values: &[f64], domain: Domain) -> Option<String> {
    values.iter().enumerate().find_map(|(row, &value)| {
        Some(format!(
            "row {row} (counted from 0) holds {value}, but values must be {}",
            domain.objection(value)?
        ))
    })
}

fn library_columns(cell: &Cell, libraries: &[Library]) -> Result<Given, Fault> {
    let rows = libraries[0].parameters.rows();
    if rows > MOST_SAMPLES || libraries.iter().any(|library| library.parameters.rows() != rows) {
        return Err(Fault::new(
            "signal.path",
            format!(
                "every redshift needs the same number of rows, at most {MOST_SAMPLES}; the first has {rows}"
            ),
        ));
    }
    let column = |name: &String| {
        let (key, parameter) = (format!("parameters.{name}"), &cell.spec.parameters[name]);
        let read = |library: &Library| {
            library.parameters.column(name, parameter.details().unit.as_deref()).map_err(at(&key))
        };
        let values = read(&libraries[0])?;
        for library in &libraries[1..] {
            if let Some(row) = read(library)?.iter().zip(&values).position(|(a, b)| a != b) {
                return Err(Fault::new(
                    &key,
                    format!(
                        "the tables of two redshifts differ in row {row} (counted from 0); they must list the same simulations in the same order"
                    ),
                ));
            }
        }
        let within = parameter.details().range.map(|[low, high]| Domain::Within(low, high));
        let domain = within.unwrap_or(if parameter.samples_log() || parameter.scores_log() {
            Domain::Positive
        } else {
            Domain::Any
        });
        match objection(&values, domain) {
            Some(cause) => Err(Fault::new(&key, cause)),
            None if within.is_none() && values.iter().all(|value| *value == values[0]) => Err(
                Fault::new(&key, format!("its column is {} in every row; leave it out", values[0])),
            ),
            None => Ok((name.clone(), hashed_column(values))),
        }
    };
    Ok(Given { rows, columns: cell.roles.signal.iter().map(column).collect::<Result<_, _>>()? })
}

/// The table of `simulate --parameters`. It needs a column for each parameter that varies, and may have one for any other.
pub fn given_parameters(cell: &Cell, inputs: &mut Inputs, path: &Path) -> Result<Given, SpecError> {
    let (spec, refuse) = (&cell.spec, |message: String| SpecError {
        place: "--parameters".to_owned(),
        message,
        notes: Vec::new(),
    });
    if matches!(spec.signal, Signal::Table(_)) {
        return Err(refuse("a `table` signal has no spectra but those of its own rows".to_owned()));
    }
    let table = Table::read(path).map_err(|error| refuse(error.to_string()))?;
    let of_corruptions = spec.corruptions.parameters(|name| spec.parameters.contains_key(name));
    let declared =
        [spec.signal.parameters(spec.background()).unwrap_or_default(), of_corruptions.clone()]
            .concat();
    let column = |name: &String| {
        let unit = cell.roles.units.get(name).map(String::as_str);
        let values = table.column(name, unit).map_err(|error| refuse(error.to_string()))?;
        match declared
            .iter()
            .find(|declared| declared.name == *name)
            .and_then(|declared| objection(&values, declared.domain))
        {
            Some(cause) => Err(refuse(format!("{}: in column `{name}`, {cause}", path.display()))),
            None => Ok((name.clone(), hashed_column(values))),
        }
    };
    let names =
        cell.roles.signal.iter().chain(of_corruptions.iter().map(|declared| &declared.name));
    let columns: Named<_> = names
        .filter(|name| spec.parameters[*name].varies() || table.has(name))
        .map(column)
        .collect::<Result<_, _>>()?;
    if let Some(universe) = inputs.boxes.first() {
        let values = |name| columns.position(name).map_or(&[][..], |index| &columns.0[index].1);
        for (row, &m_min) in values("M_min").iter().enumerate() {
            universe.check_m_min(m_min).map_err(|error| {
                refuse(format!("{}: in row {row} (counted from 0), {error}", path.display()))
            })?;
        }
        // The estimate of memory goes by the longest mean free path.
        if let Some(longest) = values("R_mfp").iter().copied().reduce(f64::max) {
            inputs.priors.insert("R_mfp".to_owned(), Prior::Fixed(longest));
        }
    }
    Ok(Given { rows: table.rows(), columns })
}
