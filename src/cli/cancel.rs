//! `spinflip cancel`.

use serde_json::json;

use super::options::Global;
use super::status::Arguments;
use super::{Failure, Outcome, emit, emit_json};
use crate::engine::slurm::client;
use crate::report::counted;

pub fn execute(arguments: &Arguments, global: &Global) -> Outcome {
    let (cache, mut cancelled) = (global.open_cache(), 0);
    for submission in arguments.submissions(&cache)? {
        let queue = client::queue(&submission.job_name).map_err(Failure::Other)?;
        client::cancel(queue.iter().map(|queued| queued.job)).map_err(Failure::Other)?;
        submission.release(&cache);
        cancelled += queue.len();
    }
    match cancelled {
        _ if global.json => emit_json(&json!({ "cancelled": cancelled })),
        0 => emit(format!("{} has nothing in the queue\n", arguments.spec.display())),
        _ => emit(format!("cancelled {}; finished stages are kept\n", counted(cancelled, "job"))),
    }
}
