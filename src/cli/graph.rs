//! `spinflip graph`.

use std::fmt::Write;

use super::options::SpecChoice;
use super::{Outcome, emit};
use crate::study::Study;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// For Graphviz
    Dot,
    /// For Markdown
    Mermaid,
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    spec: SpecChoice,
    /// The language to print in
    #[arg(long, value_enum, default_value = "dot")]
    format: Format,
}

pub fn execute(arguments: &Arguments) -> Outcome {
    let graph = Study::compile(&arguments.spec.load()?)?.graph;
    let is_dot = arguments.format == Format::Dot;
    let mut text =
        String::from(if is_dot { "digraph {\n  node [shape=box]\n" } else { "flowchart TD\n" });
    for id in graph.ids() {
        let (node, label) = (id.index(), &graph[id].label);
        // Swept values are the user's text, so anything that either language would act on is escaped.
        let mermaid = |c: char| {
            if c.is_alphanumeric() || " /=.,-_()".contains(c) {
                c.to_string()
            } else {
                format!("#{};", u32::from(c))
            }
        };
        let _ = match is_dot {
            true => writeln!(
                text,
                "  s{node} [label=\"{}\"]",
                label.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
            ),
            false => {
                writeln!(text, "  s{node}[\"{}\"]", label.chars().map(mermaid).collect::<String>())
            }
        };
        let mut parents: Vec<_> = graph.parents(id).collect();
        parents.sort();
        for parent in parents {
            let _ = writeln!(
                text,
                "  s{} {} s{node}",
                parent.index(),
                if is_dot { "->" } else { "-->" }
            );
        }
    }
    emit(text + if is_dot { "}\n" } else { "" })
}
