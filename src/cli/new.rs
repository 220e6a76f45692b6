//! `spinflip new`.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::{Failure, Outcome, emit};
use crate::spec::{Fault, schema, templates};

/// The schema is written beside the spec, so that an editor needs no network.
const SCHEMA_FILE: &str = "spinflip.schema.json";

#[derive(clap::Args)]
pub struct Arguments {
    /// The spec to start from
    template: Option<String>,
    /// The file or folder to write to [default: TEMPLATE.toml]
    path: Option<PathBuf>,
}

fn create(path: &Path, text: &str) -> std::io::Result<()> {
    std::fs::create_dir_all(path.parent().unwrap_or(Path::new("")))?;
    std::fs::File::create_new(path)?.write_all(text.as_bytes())
}

pub fn execute(arguments: &Arguments) -> Outcome {
    let listed = templates::list();
    let Some(name) = arguments.template.as_ref().map(|name| name.trim_end_matches(".toml")) else {
        let width = listed.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        return emit(
            listed
                .iter()
                .map(|(name, description)| format!("{name:width$}  {description}\n"))
                .collect::<String>(),
        );
    };
    let text = templates::standalone(name).ok_or_else(|| {
        let Fault { cause, help, .. } = Fault::unknown(
            "",
            "template",
            name,
            &listed.iter().map(|(name, _)| name).collect::<Vec<_>>(),
        );
        Failure::Input(cause + &help.map(|help| format!("\n  help: {help}")).unwrap_or_default())
    })?;
    let given = arguments.path.clone().unwrap_or_default();
    let is_folder = given.as_os_str().is_empty()
        || given.is_dir()
        || given.as_os_str().as_encoded_bytes().ends_with(b"/");
    let path = if is_folder { given.join(format!("{name}.toml")) } else { given };
    let unwritable =
        |path: &Path, error| Failure::Other(format!("cannot write {}: {error}", path.display()));
    create(&path, &format!("#:schema ./{SCHEMA_FILE}\n{text}")).map_err(|error| {
        match error.kind() {
            ErrorKind::AlreadyExists => {
                Failure::Input(format!("{} exists already; give another path", path.display()))
            }
            _ => unwritable(&path, error),
        }
    })?;
    match create(&path.with_file_name(SCHEMA_FILE), &schema::published()) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => {
            Err(unwritable(&path.with_file_name(SCHEMA_FILE), error))
        }
        _ => emit(format!("wrote {0}; next: spinflip run {0}\n", path.display())),
    }
}
