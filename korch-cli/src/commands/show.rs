use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use korch::journal::{ModelConfig, RunState, Step, StepKey, StepKind};
use korch::{Content, ContentPart, Decision, Reply};

use crate::exit::{CommandResult, Exit};
use crate::output::{self, indented};
use crate::reader::RunReader;
use crate::store::StoreChoice;
use crate::{pause, report};

/// How much of a step is shown without `--full`.
const MAX_STEP_BYTES: usize = 2000;

/// Show a run's transcript and what it waits for, whether it is live or not
#[derive(clap::Args)]
pub struct Show {
    /// The run's id
    run: String,
    /// Print its report as JSON instead
    #[arg(long)]
    json: bool,
    /// Show long steps whole, the agents' instructions, and the model's reasoning
    #[arg(long, conflicts_with = "json")]
    full: bool,
}

/// A paragraph of the transcript.
enum Item {
    Config(Arc<ModelConfig>),
    Step(Step),
}

/// A text in pieces, so that what is cut off is never copied.
type Pieces<'a> = Vec<Cow<'a, str>>;

impl Show {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let runs = store.open().await?;
        let mut reader = RunReader::new(&runs, &runs.summary(&self.run).await?);
        let mut items = Vec::new();
        reader
            .read(|_, _, change| {
                items.extend(change.config.filter(|_| self.full).map(Item::Config));
                items.extend(change.step.map(Item::Step));
            })
            .await?;
        let mut report = reader.report();
        if self.json {
            return output::json(&report).map(|()| Exit::Done);
        }

        let state = reader.state();
        let paragraph = |text: &str| output::line(format_args!("{text}\n"));
        paragraph(&heading(state))?;
        let in_doubt = report.in_doubt.iter().map(|call| StepKey(call.path.clone(), call.step));
        let in_doubt: HashSet<_> = in_doubt.collect();
        let mut shown = HashSet::new();
        for item in &items {
            let instructions = match item {
                Item::Config(config) => Some((&config.agent, "", config.system_prompt())),
                Item::Step(step) if self.full => {
                    let text = report::hook_instructions(state, step);
                    text.map(|text| (&step.agent, ", from a hook", text.to_owned()))
                }
                Item::Step(_) => None,
            };
            if let Some((agent, source, text)) = instructions
                && !text.is_empty()
                && shown.insert((agent, text.clone()))
            {
                paragraph(&format!("Instructions of `{agent}`{source}:\n{}", indented(&text)))?;
            }
            if let Item::Step(step) = item {
                let text = self.step(state, step, in_doubt.contains(&step.key()));
                paragraph(&if state.script(&step.path).is_some() {
                    indented(&text)
                } else {
                    text
                })?;
            }
        }
        for (name, value) in state.all_shared() {
            let value = self.cut(&vec![format!("{value:#}").into()]);
            paragraph(&format!("State `{}`:\n{}", output::one_line(name), indented(&value)))?;
        }
        for warning in &report.warnings {
            paragraph(&format!("warning: {warning}"))?;
        }
        if let Some(answer) = &report.answer {
            paragraph(&format!("Answer:\n{}", indented(&report::text_of(answer))))?;
        }
        for it in report.pauses.extract_if(.., |it| pause::has_come(state, it)) {
            paragraph(&format!("What pause {} waits for has come.", it.id))?;
        }
        let is_followed = state.summary().is_followed;
        let hints = Some(store).filter(|_| !is_followed);
        let mut lines = report::standing(&report, hints);
        let hint = hints.and_then(|it| {
            report::how_to_resume(&report.run_id, report.status, &report.pauses, it)
        });
        lines.extend(hint.map(|hint| report::resume_hint(state.summary(), hint)));
        output::line(lines.join("\n"))?;
        if is_followed {
            output::line(
                "A later run has gone on from the failure, so this one cannot be resumed.",
            )?;
        }
        Ok(Exit::Done)
    }

    fn step(&self, state: &RunState, step: &Step, is_in_doubt: bool) -> String {
        let mut facts = vec![format!("{} ms", step.ms)];
        let (what, mut body) = match &step.kind {
            StepKind::UserMessage(content) => {
                facts.clear();
                ("is told".into(), content.0.iter().flat_map(|piece| pieces_of(piece)).collect())
            }
            StepKind::Replied(reply) => {
                facts.extend(report::spent(&reply.usage));
                ("replies".into(), vec![self.reply(reply).into()])
            }
            StepKind::Result(result) => {
                let tool = output::brief(&result.tool, 200);
                let mut body = match report::whole_result(state, step).filter(|_| self.full) {
                    Some(whole) => vec![whole.into()],
                    None => pieces_of(&result.content),
                };
                if let Some(args) = report::direct_arguments(state, step) {
                    body.insert(0, format!("-> {tool} {args}\n").into());
                }
                (format!("gets the result of {tool}"), body)
            }
            StepKind::Value { name, value } => {
                (format!("finishes {}", output::brief(name, 200)), vec![report::text_of(value)])
            }
            StepKind::Answer { question, answer } => {
                let body = vec![format!("{question}\n<- ").into(), report::text_of(answer)];
                ("asks a person".into(), body)
            }
            _ => ("takes a step".into(), Pieces::new()),
        };
        for pause::Ending { words, decision } in pause::decisions_on(state, &step.key()) {
            facts.push(words);
            if let Some(Decision::ApproveWith(args)) = decision {
                body.insert(0, format!("(edited arguments) {args}\n").into());
            }
        }
        facts.extend(is_in_doubt.then(|| "in doubt".to_owned()));

        let facts =
            if facts.is_empty() { String::new() } else { format!(" ({})", facts.join(", ")) };
        let speaker = report::speaker(&step.agent, &step.path);
        let since = step.at.saturating_sub(state.summary().created_at);
        let time = format!("+{}.{:03}s", since / 1000, since % 1000);
        format!("#{} {time} [{speaker}] {what}{facts}\n{}", step.number, indented(&self.cut(&body)))
    }

    fn reply(&self, reply: &Reply) -> String {
        let reasoning = reply.reasoning.iter().filter(|it| self.full && !it.text.is_empty());
        let reasoning = reasoning.map(|it| format!("(reasoning) {}", it.text));
        let text = (!reply.text.is_empty()).then(|| reply.text.clone());
        let calls = reply
            .calls
            .iter()
            .map(|it| format!("-> {} {}", it.name, report::readable_arguments(it)));
        reasoning.chain(text).chain(calls).collect::<Vec<_>>().join("\n")
    }

    fn cut(&self, pieces: &Pieces) -> String {
        if self.full {
            return pieces.concat();
        }
        let mut shown = String::new();
        let mut hidden = 0;
        for piece in pieces {
            let room = if hidden == 0 { MAX_STEP_BYTES - shown.len() } else { 0 };
            let (head, rest) = piece.split_at(piece.floor_char_boundary(room));
            shown.push_str(head);
            hidden += rest.len();
        }
        shown.extend(
            (hidden > 0).then(|| format!("\n… and {hidden} bytes more, which --full shows")),
        );
        shown
    }
}

fn heading(state: &RunState) -> String {
    let run = state.summary();
    let origin = state.origin();
    let mut line = format!("Run {}, started {}", run.run_id, report::moment(run.created_at));
    line.extend(run.thread.iter().map(|thread| format!(", in thread {thread}")));
    line.extend(origin.after.iter().map(|run| format!(", after run {run}")));
    line.extend(origin.forked_from.iter().map(|(run, at)| format!(", a fork of {run} at #{at}")));
    for (name, value) in &run.labels {
        line.push_str(&format!("\nLabel {}", output::one_line(&format!("{name}={value}"))));
    }
    format!("{line}\nObjective:\n{}", indented(&pieces_of(&origin.objective).concat()))
}

fn pieces_of(content: &Content) -> Pieces<'_> {
    let pieces = content.parts().filter_map(|part| match part {
        ContentPart::Text(text) => Some(text.into()),
        ContentPart::File(file) => {
            Some(format!("\n({})", output::one_line(&file.to_string())).into())
        }
        _ => None,
    });
    pieces.collect()
}
