use std::collections::HashMap;
use std::path::PathBuf;

use korch::journal::Shape;
use serde_json::Value;

use crate::exit::{CommandResult, Exit};
use crate::{output, swarm};

/// Print a swarm file's agents and edges as a diagram; nothing is started
#[derive(clap::Args)]
pub struct Graph {
    /// The swarm file
    file: PathBuf,
    /// The diagram's language
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Mermaid,
    Dot,
}

/// Agents go by their positions, since an id may be a keyword of the diagram's language.
struct Arrow {
    from: usize,
    to: usize,
    label: Option<String>,
    /// A handoff or a delegation, which a model may or may not choose.
    is_dashed: bool,
}

impl Graph {
    pub fn execute(self) -> CommandResult {
        let shape = swarm::read(&self.file)?.check()?;
        let boxes = shape.agents.iter().map(|agent| match &agent.for_each {
            Some(list) => format!("{} (for each of {list})", agent.id),
            None => agent.id.to_string(),
        });
        let lines = match self.format {
            Format::Mermaid => mermaid(boxes, &arrows(&shape)),
            Format::Dot => dot(boxes, &arrows(&shape)),
        };
        output::line(lines.join("\n"))?;
        Ok(Exit::Done)
    }
}

fn arrows(shape: &Shape) -> Vec<Arrow> {
    let positions: HashMap<&str, usize> = shape.agents.iter().map(|it| &*it.id).zip(0..).collect();
    let arrow = |from: &str, to: &str, label, is_dashed| {
        Some(Arrow { from: *positions.get(from)?, to: *positions.get(to)?, label, is_dashed })
    };
    let edges = shape.edges.iter().map(|edge| {
        let fields = edge.when.as_ref().and_then(Value::as_object);
        let label = fields.map(|fields| {
            let tests: Vec<_> = fields.iter().map(|(name, it)| format!("{name} = {it}")).collect();
            format!("{} {}", if edge.repeats { "again if" } else { "if" }, tests.join(" and "))
        });
        arrow(&edge.from, &edge.to, label, false)
    });
    let turns = shape.agents.iter().flat_map(|agent| {
        let handoffs = agent.handoffs.iter().map(|to| (to, "hands over"));
        let all = handoffs.chain(agent.delegates.iter().map(|to| (to, "delegates")));
        all.map(|(to, label)| arrow(&agent.id, to, Some(label.into()), true))
    });
    edges.chain(turns).flatten().collect()
}

fn mermaid(boxes: impl Iterator<Item = String>, arrows: &[Arrow]) -> Vec<String> {
    let escaped = |text: &str| -> String {
        let is_plain = |c: char| c.is_alphanumeric() || " -_.,=()".contains(c);
        let escape = |c| if is_plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) };
        text.chars().map(escape).collect()
    };
    let boxes = boxes.enumerate().map(|(n, label)| format!("    n{n}[\"{}\"]", escaped(&label)));
    let arrows = arrows.iter().map(|Arrow { from, to, label, is_dashed }| {
        let label = label.as_ref().map(|label| format!("|\"{}\"|", escaped(label)));
        let line = if *is_dashed { "-.->" } else { "-->" };
        format!("    n{from} {line}{} n{to}", label.unwrap_or_default())
    });
    std::iter::once("flowchart LR".into()).chain(boxes).chain(arrows).collect()
}

fn dot(boxes: impl Iterator<Item = String>, arrows: &[Arrow]) -> Vec<String> {
    let labelled = |text: &str| format!("label={}", Value::from(text));
    let boxes = boxes.enumerate().map(|(n, label)| format!("    n{n} [{}];", labelled(&label)));
    let arrows = arrows.iter().map(|Arrow { from, to, label, is_dashed }| {
        let style = is_dashed.then(|| "style=dashed".into());
        let looks: Vec<_> = label.as_deref().map(labelled).into_iter().chain(style).collect();
        let looks =
            if looks.is_empty() { String::new() } else { format!(" [{}]", looks.join(", ")) };
        format!("    n{from} -> n{to}{looks};")
    });
    let opening = "digraph swarm {\n    rankdir=LR;\n    node [shape=box];".into();
    std::iter::once(opening).chain(boxes).chain(arrows).chain(["}".into()]).collect()
}
