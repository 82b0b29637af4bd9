//! A pause as a question to the person behind a call.

use serde_json::{Value, json};

use crate::{Decision, Origins, Pause, PauseKind, Question, Response, visible};

const APPROVE: &str = "approve";

/// The person's decision, or why there is none.
pub(super) fn decision(pause: &Pause, response: Response) -> Result<Decision, String> {
    match response {
        Response::Answered(text) if pause.kind == PauseKind::Question => Ok(Decision::Answer(text)),
        Response::Answered(form) => {
            match serde_json::from_str::<Value>(&form).unwrap_or_default()[APPROVE].as_bool() {
                Some(true) => Ok(Decision::Approve),
                Some(false) => Ok(Decision::Reject(String::new())),
                None => Err("the answer was neither yes nor no".into()),
            }
        }
        Response::Declined(reason) => Ok(Decision::Reject(reason)),
        Response::Unanswered(why) => Err(why),
    }
}

pub(super) fn question(pause: &Pause, advice: Option<&String>) -> Question {
    let Pause { agent, kind, .. } = pause;
    let subject = pause.tool.as_ref().map_or("its step".into(), |tool| format!("`{tool}`"));
    let heading = match (kind, &pause.tool) {
        (PauseKind::Question, _) => format!("Agent `{agent}` asks:"),
        (PauseKind::Review, Some(_)) => {
            format!("May agent `{agent}` see this result of {subject}?")
        }
        (PauseKind::Review, None) => format!("May this output of agent `{agent}` be passed on?"),
        (PauseKind::InDoubt, _) => format!(
            "Agent `{agent}` was cut off in {subject}, which may have taken effect. Run it again?"
        ),
        _ => format!("May agent `{agent}` run {subject}?"),
    };
    let args = pause.args.as_ref().filter(|_| *kind != PauseKind::Question);
    let args = args.map(|args| format!("{args:#}"));
    let origins = Origins::of(pause);
    let source = origins.as_ref().and_then(|it| it.source.as_ref());
    let source = source.map(|source| format!("Outside text was read in {source}."));
    let origins = origins.map(|it| it.to_string()).filter(|it| !it.is_empty());
    let origins = origins.map(|lines| format!("Where each argument was found:\n{lines}"));
    let Pause { reason, question, result, .. } = pause;
    let advice = &advice.cloned();
    let parts = [&Some(heading), reason, &source, question, &args, &origins, result, advice];
    let text = Vec::from_iter(parts.into_iter().flatten().map(|part| visible(part))).join("\n\n");
    let question = Question::from(text);
    match (kind, &pause.schema) {
        (PauseKind::Question, Some(form)) => question.schema(form.clone()),
        (PauseKind::Question, None) => question,
        _ => question.schema(json!({
            "type": "object",
            "properties": {APPROVE: {"type": "boolean", "title": "Approve"}},
            "required": [APPROVE],
        })),
    }
}
