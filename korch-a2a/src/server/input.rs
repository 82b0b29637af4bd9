//! What a client's message asks for.

use a2a::{A2AError, Part, PartContent, Role, SendMessageRequest};
use korch_core::PauseId;
use korch_journal::store::check_id;
use korch_journal::{Decision, Pause, PauseKind};
use serde::Deserialize;

use super::errors::Fault;
use super::parts::{JSON, content_of, essence};

pub(super) const HOW_TO_DECIDE: &str = r#"Text decides nothing here. Send a data part such as {"pause": ID, "decision": "approve"} or {"pause": ID, "decision": {"reject": "why"}}."#;

pub(super) fn check(request: &SendMessageRequest) -> Result<(), Fault> {
    let SendMessageRequest { message, configuration, .. } = request;
    check_id("message's id", &message.message_id)?;
    if message.role != Role::User {
        return Err(Fault::invalid("the message's `role` must be ROLE_USER"));
    }
    if message.parts.is_empty() {
        return Err(Fault::invalid("the message has no `parts`"));
    }
    let Some(configuration) = configuration else { return Ok(()) };
    if configuration.task_push_notification_config.is_some() {
        return Err(A2AError::push_notification_not_supported().into());
    }
    let modes = configuration.accepted_output_modes.as_deref().unwrap_or_default();
    let is_given = |mode: String| mode.starts_with("text") || mode.contains('*') || mode == JSON;
    if !modes.is_empty() && !modes.iter().map(|mode| essence(mode)).any(is_given) {
        return Err(Fault::unsupported_content("the agent answers only in text or JSON"));
    }
    history_length(configuration.history_length).map(drop)
}

pub(super) fn history_length(length: Option<i32>) -> Result<usize, Fault> {
    let length = length.map_or(Ok(usize::MAX), usize::try_from);
    length.map_err(|_| Fault::invalid("`historyLength` must not be negative"))
}

/// What a message to a task says to that task's `open` pauses. A data part decides the pause that it
/// names. With no such part, the message answers the first question, and can decide nothing else.
pub(super) fn decisions(parts: &[Part], open: &[Pause]) -> Result<Vec<(PauseId, Decision)>, Fault> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Named {
        pause: PauseId,
        decision: Decision,
    }

    let mut named: Vec<(PauseId, Decision)> = Vec::new();
    for part in parts {
        let PartContent::Data(data) = &part.content else { continue };
        if data.get("pause").is_none() || data.get("decision").is_none() {
            continue;
        }
        let malformed = |why| format!("the decision is malformed: {:.300}", format!("{why}"));
        let Named { pause, decision } =
            Named::deserialize(data).map_err(|why| Fault::invalid(malformed(why)))?;
        if open.iter().all(|open| open.id != pause) {
            return Err(Fault::invalid(format!("the task has no open pause {:.100}", &*pause)));
        }
        if named.iter().any(|(earlier, _)| *earlier == pause) {
            return Err(Fault::invalid(format!("pause {pause} is decided twice")));
        }
        named.push((pause, decision));
    }
    match named.len() {
        0 => Ok(vec![answer(parts, open)?]),
        count if count == parts.len() => Ok(named),
        _ => Err(Fault::invalid("a message with a decision can have nothing but decisions")),
    }
}

fn answer(parts: &[Part], open: &[Pause]) -> Result<(PauseId, Decision), Fault> {
    let question = open.iter().find(|pause| pause.kind == PauseKind::Question);
    let question = question.ok_or_else(|| Fault::invalid(HOW_TO_DECIDE))?;
    let mut content = content_of(parts)?;
    content.inline_text_files();
    if !content.files.is_empty() {
        return Err(Fault::unsupported_content("an answer can have only text and data"));
    }
    Ok((question.id.clone(), Decision::Answer(content.text)))
}
