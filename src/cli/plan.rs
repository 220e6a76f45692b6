//! `spinflip plan`.

use serde_json::json;

use super::options::{Global, SpecChoice};
use super::{Outcome, emit, emit_json, session, tell};
use crate::engine::History;
use crate::engine::plan::{Needs, Prospect, Step, plan};
use crate::numerics::units::readable_size;
use crate::report::counted;
use crate::spec::{plain_text, without_nulls};
use crate::study::Study;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    spec: SpecChoice,
}

pub fn execute(arguments: &Arguments, global: &Global) -> Outcome {
    let (experiment, cache) = (arguments.spec.load()?, global.open_cache());
    let graph = Study::compile(&experiment)?.graph;
    let steps = plan(&graph, &cache, &History::open(&cache, &experiment.path)?)?;
    let needs = Needs::of(
        &graph,
        steps.iter().filter(|step| step.prospect != Prospect::Cached).map(|step| step.id),
    );
    cache
        .take_notices()
        .into_iter()
        .chain(session::shortage(&graph, needs, &cache, global.limits()))
        .for_each(|text| tell(format_args!("warning: {text}")));
    if global.json {
        let stage = |step: &Step| json!({ "kind": graph[step.id].profile.kind, "label": graph[step.id].label, "key": step.key, "status": step.prospect, "reason": step.reason });
        return emit_json(
            &json!({ "stages": steps.iter().map(stage).collect::<Vec<_>>(), "disk": needs.disk, "memory": needs.memory }),
        );
    }
    let width =
        steps.iter().map(|step| graph[step.id].label.chars().count()).max().unwrap_or(0).min(40);
    let line = |step: &Step| {
        format!(
            "{:8}  {:width$}  {}",
            plain_text(&without_nulls(&step.prospect)),
            graph[step.id].label,
            step.reason
        )
        .trim_end()
        .to_owned()
            + "\n"
    };
    let [will, may, cached] = [Prospect::WillRun, Prospect::MayRun, Prospect::Cached]
        .map(|prospect| steps.iter().filter(|step| step.prospect == prospect).count());
    let total = match needs.largest {
        Some(largest) => {
            let [disk, memory] = [needs.disk, needs.memory].map(readable_size);
            format!(
                "{will} will run, {may} may run, {cached} cached\nexpect up to {disk} of disk, and {memory} of memory for the largest stage, `{}`",
                graph[largest].label
            )
        }
        None => format!("nothing to do: {} cached", counted(cached, "stage")),
    };
    emit(format!("{}\n{total}\n", steps.iter().map(line).collect::<String>()))
}
