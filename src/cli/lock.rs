//! `spinflip lock` and `spinflip verify`.

use std::io::Write;
use std::path::Path;

use serde_json::json;

use super::options::{Global, SpecChoice};
use super::{Failure, Outcome, emit, emit_json, session};
use crate::engine::cache::Cache;
use crate::report::counted;
use crate::spec::Experiment;
use crate::study::Study;
use crate::study::lock::Lock;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    spec: SpecChoice,
}

fn compute(
    experiment: &Experiment,
    study: &Study,
    cache: &Cache,
    global: &Global,
    consequence: &str,
) -> Result<Lock, Failure> {
    session::execute(&study.graph, &[study.report], &experiment.path, cache, global, |run| {
        Lock::of(study, run)
    })?
    .whole(&study.graph, consequence)
}

fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let folder = path.parent().unwrap_or(Path::new("")).join(".");
    let mut file = tempfile::Builder::new()
        .permissions(std::fs::Permissions::from_mode(0o666))
        .tempfile_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.persist(path).map(drop).map_err(Into::into)
}

pub fn write(arguments: &Arguments, global: &Global) -> Outcome {
    let experiment = arguments.spec.load_to_run()?;
    let (study, path) = (Study::compile(&experiment)?, experiment.path.with_extension("lock"));
    // Another program's lock file, such as Cargo's, may have the same name.
    if std::fs::read_to_string(&path)
        .is_ok_and(|text| !text.is_empty() && !text.contains("spinflip"))
    {
        return Err(Failure::Input(format!(
            "{} is in the way, and spinflip did not write it; move it or rename the spec",
            path.display()
        )));
    }
    let text =
        compute(&experiment, &study, &global.open_cache(), global, "no lock file was written")?
            .to_text();
    if std::fs::read_to_string(&path).ok().as_ref() != Some(&text) {
        replace(&path, &text)
            .map_err(|error| Failure::Other(format!("cannot write {}: {error}", path.display())))?;
    }
    if global.json {
        emit_json(&json!({ "lock": path.to_string_lossy() }))
    } else {
        emit(format!(
            "locked {} in {}\n",
            counted(study.graph.ids().len(), "stage"),
            path.display()
        ))
    }
}

pub fn verify(arguments: &Arguments, global: &Global) -> Outcome {
    let experiment = arguments.spec.load_to_run()?;
    let (study, path) = (Study::compile(&experiment)?, experiment.path.with_extension("lock"));
    let locked = Lock::read(&path)
        .map_err(|cause| Failure::Input(format!("{cause}\n  help: `spinflip lock` writes one")))?;
    let scratch = tempfile::Builder::new()
        .prefix("spinflip-")
        .tempdir()
        .map_err(|error| Failure::Other(format!("cannot make a temporary cache: {error}")))?;
    session::SCRATCH.get_or_init(|| scratch.path().to_owned());
    let fresh = compute(
        &experiment,
        &study,
        &Cache::new(scratch.path().to_owned(), global.open_cache().budget()),
        global,
        "nothing was compared",
    )?;
    let (verdict, stages) =
        (locked.verify(&fresh, &study.graph), counted(study.graph.ids().len(), "stage"));
    match &verdict {
        _ if global.json => emit_json(
            &json!({ "verified": verdict.is_ok(), "excused": verdict.as_ref().ok(), "difference": verdict.as_ref().err() }),
        )?,
        Ok(excused) if excused.is_empty() => {
            emit(format!("verified: all {stages} give the bytes in {}\n", path.display()))?
        }
        Ok(excused) => emit(format!(
            "verified within tolerance: `{}` depends on the CPU, so {} of {stages} differ, but the scores agree with {}\n",
            excused[0],
            excused.len(),
            path.display()
        ))?,
        Err(_) => {}
    }
    verdict.map(drop).map_err(|difference| {
        Failure::Other(format!("{} does not match: {difference}", path.display()))
    })
}
