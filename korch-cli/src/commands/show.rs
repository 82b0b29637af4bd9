use korch::journal::{Step, StepKind};
use korch::{Content, Recording, Reply};

use crate::exit::{Exit, Outcome};
use crate::output::{self, indented};
use crate::report;
use crate::store::StoreChoice;

/// How much of a step is shown without `--full`, in bytes.
const SHOWN: usize = 2000;

/// Show a run's transcript and what it waits for, whether it is live or not
#[derive(clap::Args)]
pub struct Show {
    /// The run's id
    run: String,
    /// Print its report as JSON instead
    #[arg(long)]
    json: bool,
    /// Show long steps whole, and the model's reasoning
    #[arg(long, conflicts_with = "json")]
    full: bool,
}

impl Show {
    pub async fn execute(self, store: &StoreChoice) -> Outcome {
        let runs = store.open().await?;
        let report = runs.report(&self.run).await?;
        if self.json {
            return output::json(&report).map(|()| Exit::Done);
        }
        let recording = runs.recording(&self.run).await?;
        let began = recording.records().first().map_or(0, |record| record.at);
        let mut parts = vec![heading(&recording, began)];
        parts.extend(recording.steps().iter().map(|step| self.step(step, began)));
        parts.extend(report.warnings.iter().map(|warning| format!("warning: {warning}")));
        let answer = report.answer.as_ref().map(report::text_of);
        parts.extend(answer.map(|answer| format!("Answer:\n{}", indented(&answer))));
        parts.push(report::standing(&report, Some(store)));
        output::line(parts.join("\n\n"))?;
        Ok(Exit::Done)
    }

    fn step(&self, step: &Step, began: u64) -> String {
        let took = format!("{} ms", step.ms);
        let (what, body) = match &step.kind {
            StepKind::Told(content) => ("is told".into(), text_of(content)),
            StepKind::Replied(reply) => {
                let cost = report::spent(&reply.usage).map(|spent| format!(", {spent}"));
                (format!("replies ({took}{})", cost.unwrap_or_default()), self.reply(reply))
            }
            StepKind::Result(result) => {
                let tool = output::brief(&result.tool, 200);
                (format!("gets the result of {tool} ({took})"), text_of(&result.content))
            }
            StepKind::Value { name, value } => {
                (format!("finishes {name} ({took})"), report::text_of(value).into_owned())
            }
            _ => ("takes a step".into(), String::new()),
        };
        let (speaker, since) =
            (report::speaker(&step.agent, &step.path), step.at.saturating_sub(began));
        let time = format!("+{}.{:03}s", since / 1000, since % 1000);
        format!("#{} {time} [{speaker}] {what}\n{}", step.number, indented(&self.cut(body)))
    }

    fn reply(&self, reply: &Reply) -> String {
        let reasoning = reply.reasoning.iter().filter(|it| self.full && !it.text.is_empty());
        let reasoning = reasoning.map(|it| format!("(reasoning) {}", it.text));
        let text = (!reply.text.is_empty()).then(|| reply.text.clone());
        let calls =
            reply.calls.iter().map(|it| format!("-> {} {}", it.name, it.arguments.as_str()));
        reasoning.chain(text).chain(calls).collect::<Vec<_>>().join("\n")
    }

    fn cut(&self, text: String) -> String {
        match text.split_at(text.floor_char_boundary(SHOWN)) {
            (shown, rest) if !self.full && !rest.is_empty() => {
                format!("{shown}\n… and {} bytes more, which --full shows", rest.len())
            }
            _ => text,
        }
    }
}

fn heading(recording: &Recording, began: u64) -> String {
    let origin = recording.origin();
    let mut line = format!("Run {}, started {}", recording.run_id(), report::moment(began));
    line.extend(origin.after.iter().map(|run| format!(", after run {run}")));
    line.extend(origin.forked_from.iter().map(|(run, at)| format!(", a fork of {run} at #{at}")));
    format!("{line}\nObjective:\n{}", indented(&text_of(&origin.objective)))
}

fn text_of(content: &Content) -> String {
    let images = content.images.iter().map(|image| format!("\n({})", image.media_type()));
    std::iter::once(content.text.clone()).chain(images).collect()
}
