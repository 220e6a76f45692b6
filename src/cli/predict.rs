//! `spinflip predict`.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::options::Global;
use super::{Failure, Outcome, emit, tell};
use crate::engine::cache::resolve;
use crate::engine::publish;
use crate::engine::{BLOCK_ROWS, block_range};
use crate::files::{CsvWriter, quoted};
use crate::study::predict::{Input, Predictor};
use crate::study::results::{Index, IndexedRun, Results};

/// The most spectra that get files of their own.
const MOST_WITH_FILES: usize = 1000;
/// The most samples of all spectra together, since their files are held in memory.
const MOST_SAMPLES: usize = 1_000_000;
/// The most refusals that are explained one by one.
const MOST_EXPLAINED: usize = 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder that `run` wrote
    results: PathBuf,
    /// One spectrum in columns, or many as a wide table or .npy; for an emulator, a table of parameters
    file: PathBuf,
    /// A part of the header of the spectrum's column
    #[arg(long, value_name = "TEXT")]
    column: Option<String>,
    /// In a sweep, the value of a swept key (repeatable)
    #[arg(long = "set", visible_alias = "cell", value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// The trial whose models answer [default: the first]
    #[arg(long, value_name = "N")]
    trial: Option<usize>,
    /// Under `split.folds`, the fold whose models answer
    #[arg(long, value_name = "N", default_value_t = 0)]
    fold: usize,
    /// Use only this model
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Give values even for a spectrum that the simulations cannot explain
    #[arg(long)]
    allow_outside: bool,
    /// Skip the fit, which is most of the cost; every status is then `unchecked`
    #[arg(long)]
    no_check: bool,
    /// Write posterior samples and figures here [default for a single spectrum: results/NAME-FILE]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The number of posterior samples written
    #[arg(long, value_name = "N", default_value_t = 5000, value_parser = clap::value_parser!(u32).range(1..=MOST_SAMPLES as i64))]
    samples: u32,
}

/// The one trial that the flags pick.
fn pick<'a>(index: &'a Index, arguments: &Arguments) -> Result<&'a IndexedRun, String> {
    let same = |a: &str, b: &str| {
        a.replace(' ', "") == b.replace(' ', "")
            || a.parse::<f64>().is_ok_and(|a| b.replace('_', "").parse() == Ok(a))
    };
    let values = |runs: &[&IndexedRun], key: &str| {
        runs.iter()
            .filter_map(|run| run.cell.get(key).cloned())
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect::<Vec<_>>()
    };
    let mut runs: Vec<_> = index.runs.iter().collect();
    let keys: Vec<_> = runs.first().ok_or("the results hold no trial")?.cell.keys().collect();
    for setting in &arguments.set {
        let (key, value) = setting
            .split_once('=')
            .map(|(key, value)| (key.trim(), value.trim().trim_matches('"')))
            .ok_or(format!("--set {setting}: expected KEY=VALUE"))?;
        let known = values(&runs, key);
        runs.retain(|run| run.cell.get(key).is_some_and(|held| same(held, value)));
        if runs.is_empty() {
            let fault = if known.is_empty() {
                crate::spec::Fault::unknown("", "swept key", key, &keys)
            } else {
                crate::spec::Fault::unknown("", "value", value, &known)
            };
            return Err(format!("--set {setting}: {}", fault.cause));
        }
    }
    let open: Vec<_> = keys
        .iter()
        .map(|key| (key, values(&runs, key)))
        .filter(|(_, values)| values.len() > 1)
        .map(|(key, values)| format!("\n  --set {key}=VALUE, one of: {}", values.join(", ")))
        .collect();
    if !open.is_empty() {
        return Err(format!("the results hold a sweep; pick a cell with{}", open.concat()));
    }
    let trials = runs.iter().map(|run| run.trial.to_string()).collect::<Vec<_>>().join(", ");
    let run = runs
        .into_iter()
        .find(|run| arguments.trial.is_none_or(|trial| trial == run.trial))
        .ok_or(format!("--trial: the results hold only {trials}"))?;
    if arguments.fold < run.folds {
        Ok(run)
    } else {
        Err(format!("--fold: the results hold folds 0 to {}", run.folds.saturating_sub(1)))
    }
}

/// Where samples and figures go, if any are written.
fn folder_for_files(
    arguments: &Arguments,
    rows: usize,
    has_samples: bool,
) -> Result<Option<PathBuf>, Failure> {
    let Some(out) = &arguments.out else {
        let [results, file] = [&arguments.results, &arguments.file].map(|path| resolve(path));
        let [results, file] =
            [results.file_name(), file.file_stem()].map(|name| name.unwrap_or_default().display());
        return Ok((rows == 1).then(|| Path::new("results").join(format!("{results}-{file}"))));
    };
    let file = arguments.file.display();
    if rows > MOST_WITH_FILES {
        Err(Failure::Input(format!(
            "--out writes files for each spectrum, at most {MOST_WITH_FILES}, and {file} has {rows}"
        )))
    } else if has_samples && rows * arguments.samples as usize > MOST_SAMPLES {
        Err(Failure::Input(format!(
            "--out writes at most {MOST_SAMPLES} samples in all; for the {rows} spectra of {file}, pass --samples {}",
            MOST_SAMPLES / rows
        )))
    } else {
        Ok(Some(out.clone()))
    }
}

/// What one block of the input gave.
#[derive(Default)]
struct Part {
    table: Vec<u8>,
    objections: Vec<String>,
    files: Vec<(String, Vec<u8>)>,
}

pub fn execute(arguments: &Arguments, global: &Global) -> Outcome {
    let results = Results::open(&arguments.results).map_err(Failure::Input)?;
    let index = results.index().map_err(Failure::Input)?;
    let predictor = pick(&index, arguments)
        .and_then(|run| {
            Predictor::load(&results, run, &index.units, arguments.fold, !arguments.no_check)
        })
        .map_err(Failure::Input)?;
    let chosen = predictor.choose(arguments.model.as_deref()).map_err(Failure::Input)?;
    let input = Input::read(&predictor, &chosen, &arguments.file, arguments.column.as_deref())?;
    let (rows, headers) = (input.count(), predictor.headers(&chosen));
    let out = folder_for_files(arguments, rows, predictor.gives_samples(&chosen))?;
    let thing = if predictor.takes_spectra(&chosen) { "spectrum" } else { "row" };

    let answer_block = |block: usize| {
        let (range, mut table, mut part) =
            (block_range(block, rows), CsvWriter::headless(), Part::default());
        let values = input.rows(range.clone())?;
        for ((place, answer), data) in
            range.zip(predictor.answer(&chosen, &values)).zip(values.rows())
        {
            let (name, shown) =
                (input.name(place), arguments.allow_outside || answer.objection.is_none());
            predictor.tabulate(&mut table, &chosen, &name, &answer, shown);
            if out.is_some() {
                let files =
                    predictor.files(&data.to_vec(), &answer, arguments.samples as usize, shown);
                part.files.extend(files.into_iter().map(|(file, bytes)| {
                    (if rows == 1 { file } else { format!("{place}/{file}") }, bytes)
                }));
            }
            part.objections.extend(answer.objection.map(|objection| {
                format!("{thing} {} is outside the simulations: {objection}", quoted(&name))
            }));
        }
        Ok::<_, Failure>(Part { table: table.finish(), ..part })
    };
    let (mut all, blocks) = (
        Part { table: CsvWriter::new(headers).finish(), ..Part::default() },
        (0..rows.div_ceil(BLOCK_ROWS)).collect::<Vec<_>>(),
    );
    for batch in blocks.chunks(16 * global.jobs()) {
        for part in batch.par_iter().map(|&block| answer_block(block)).collect::<Vec<_>>() {
            let part = part?;
            all.table.extend(part.table);
            all.objections.extend(part.objections);
            all.files.extend(part.files);
        }
        if !global.json {
            emit(std::mem::take(&mut all.table))?;
        }
    }
    if global.json {
        super::emit_json(&as_json(headers, &all.table))?;
    }

    let level = if arguments.allow_outside { "warning" } else { "error" };
    all.objections
        .iter()
        .take(MOST_EXPLAINED)
        .for_each(|objection| tell(format_args!("{level}: {objection}")));
    if let Some(folder) = out.filter(|_| !all.files.is_empty()) {
        publish::write_folder(&folder, &all.files, |manifest| {
            !manifest.files.contains_key(crate::study::results::INDEX_FILE)
                && !manifest.files.contains_key("signal.npy")
        })
        .map_err(Failure::Input)?;
        if !global.quiet {
            tell(format_args!(
                "{} are in {}",
                if predictor.gives_samples(&chosen) && all.objections.len() < rows {
                    "samples and figures"
                } else {
                    "the fit and its figure"
                },
                folder.display()
            ));
        }
    }
    match all.objections.len() {
        outside @ 1.. if !arguments.allow_outside => Err(Failure::Other(format!(
            "{outside} of {rows} got no values; check the file's units and the spec's ranges, or pass --allow-outside"
        ))),
        _ => Ok(()),
    }
}

/// The table as a list of objects.
fn as_json(headers: &[&str], table: &[u8]) -> serde_json::Value {
    let cell = |(header, text): (&&str, &str)| {
        let is_text = ["spectrum", "model", "target", "status"].contains(header);
        ((*header).to_owned(), if is_text { text.into() } else { text.parse::<f64>().ok().into() })
    };
    let rows = csv::Reader::from_reader(table)
        .into_records()
        .flatten()
        .map(|record| headers.iter().zip(&record).map(cell).collect::<serde_json::Map<_, _>>());
    serde_json::json!({ "predictions": rows.collect::<Vec<_>>() })
}
