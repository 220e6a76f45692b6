//! The command line: one file for each command, arguments in and text out.

mod cache;
mod cancel;
mod check;
mod diff;
mod graph;
mod lock;
mod new;
mod options;
mod plan;
mod predict;
mod progress;
mod run;
mod session;
mod simulate;
mod status;
mod submit;
mod task;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::options::Global;
use crate::engine;
use crate::files::FileError;
use crate::spec::{SpecError, schema};

/// Declarative experiments for 21-cm cosmology: simulate, corrupt, train, score and report from one TOML spec
#[derive(Parser)]
#[command(
    name = "spinflip",
    version,
    arg_required_else_help = true,
    after_help = "Start with `spinflip new quickstart`, then `spinflip run quickstart.toml`."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Subcommand)]
enum Command {
    /// Write one of the shipped specs, or list them
    New(new::Arguments),
    /// Validate specs, every cell included, without computing
    Check(check::Arguments),
    /// Say what would run and why, with expected disk and memory
    Plan(plan::Arguments),
    /// Print the graph of stages
    Graph(graph::Arguments),
    /// Run what is missing, print the scores and write the results
    Run(run::Arguments),
    /// Write parameters and spectra, without training
    Simulate(simulate::Arguments),
    /// Apply the models of a results folder to your spectra
    Predict(predict::Arguments),
    /// Compare two results folders or lock files
    Diff(diff::Arguments),
    /// Record a spec's settings, scores and outputs in NAME.lock
    Lock(lock::Arguments),
    /// Recompute a spec from nothing and compare with its lock file
    Verify(lock::Arguments),
    /// Look after the cache
    #[command(subcommand)]
    Cache(cache::Command),
    /// Run what is missing on a Slurm cluster
    Submit(submit::Arguments),
    /// Say how far a submitted spec is
    Status(status::Arguments),
    /// Cancel a submitted spec's jobs
    Cancel(status::Arguments),
    /// Run one job of a submission
    #[command(hide = true)]
    Task(task::Arguments),
    /// Print the JSON Schema of a spec
    Schema,
    /// Print shell completions
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
}

/// Why a command did not succeed.
#[derive(Debug)]
enum Failure {
    /// A bad spec, file or call: exit code 2.
    Input(String),
    /// Anything else: exit code 1.
    Other(String),
}

type Outcome = Result<(), Failure>;

impl From<SpecError> for Failure {
    fn from(error: SpecError) -> Self {
        Self::Input(error.to_string())
    }
}

impl From<FileError> for Failure {
    fn from(error: FileError) -> Self {
        Self::Input(error.to_string())
    }
}

impl From<engine::Error> for Failure {
    fn from(error: engine::Error) -> Self {
        Self::Other(error.to_string())
    }
}

/// Writes results to stdout. A reader that has had enough, such as `head`, is no failure.
fn emit(text: impl AsRef<[u8]>) -> Outcome {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Failure::Other(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

fn emit_json(value: &impl serde::Serialize) -> Outcome {
    emit(serde_json::to_string_pretty(value).expect("output is plain data") + "\n")
}

/// Writes a line to stderr, if it can.
fn tell(line: impl std::fmt::Display) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Arguments { command, global } = Arguments::parse();
    let outcome = global.apply().and_then(|()| match command {
        Command::New(arguments) => new::execute(&arguments),
        Command::Check(arguments) => check::execute(&arguments, &global),
        Command::Plan(arguments) => plan::execute(&arguments, &global),
        Command::Graph(arguments) => graph::execute(&arguments),
        Command::Run(arguments) => run::execute(&arguments, &global),
        Command::Simulate(arguments) => simulate::execute(&arguments, &global),
        Command::Predict(arguments) => predict::execute(&arguments, &global),
        Command::Diff(arguments) => diff::execute(&arguments, &global),
        Command::Lock(arguments) => lock::write(&arguments, &global),
        Command::Verify(arguments) => lock::verify(&arguments, &global),
        Command::Cache(command) => cache::execute(&command, &global),
        Command::Submit(arguments) => submit::execute(&arguments, &global),
        Command::Status(arguments) => status::execute(&arguments, &global),
        Command::Cancel(arguments) => cancel::execute(&arguments, &global),
        Command::Task(arguments) => task::execute(&arguments, &global),
        Command::Schema => emit(schema::published()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "spinflip", &mut script);
            emit(script)
        }
    });
    let (code, message) = match outcome {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Input(message)) => (2, message),
        Err(Failure::Other(message)) => (1, message),
    };
    tell(format_args!("error: {message}"));
    ExitCode::from(code)
}
