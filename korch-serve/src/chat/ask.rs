//! A pause as a client is shown it.

use korch_core::visible;
use korch_journal::{Pause, PauseKind};
use serde_json::{Value, json};

use super::update::Call;
use crate::conversation::Conversation;

#[derive(Debug)]
pub(crate) struct Ask {
    pub pause: Pause,
    pub wants: Wants,
    /// The call that waits, with the arguments that it has by now. If it is not one of the
    /// conversation that is shown, it has the pause's id and no step.
    pub call: Call,
    /// Whether the client has been shown that call.
    pub is_seen: bool,
    /// Whether the client might run that call if it saw it.
    pub may_be_clients: bool,
}

/// What a pause wants of this client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wants {
    Approval,
    Answer,
    /// The result of a tool that the client runs.
    Result,
    /// It waits for somebody else, a time or a signal.
    Nothing,
}

impl Conversation {
    /// A pause as its user is to be shown it: in words, and its details as a JSON object.
    pub fn describe(&self, pause: &Pause) -> (String, Value) {
        let wants = self.wants(pause);
        (wants.message(pause), wants.details(pause))
    }

    pub(super) fn wants(&self, pause: &Pause) -> Wants {
        match pause.kind {
            _ if pause.for_client => Wants::Result,
            _ if !self.may_decide(pause) => Wants::Nothing,
            PauseKind::Question => Wants::Answer,
            _ => Wants::Approval,
        }
    }
}

impl Ask {
    pub fn message(&self) -> String {
        self.wants.message(&self.pause)
    }

    pub fn details(&self) -> Value {
        self.wants.details(&self.pause)
    }
}

impl Wants {
    /// What a person is asked, or told, in a sentence or two.
    fn message(self, pause: &Pause) -> String {
        let Pause { kind, tool, args, question, reason, .. } = pause;
        let args = args.as_ref().map(|args| format!(" with {args}")).unwrap_or_default();
        let question = match (kind, tool) {
            (PauseKind::Timer, _) => return "The agent waits for a time.".into(),
            (PauseKind::Signal | PauseKind::Pending, _) => {
                return "The agent waits for news.".into();
            }
            _ if self == Self::Nothing => return "Somebody else has to decide.".into(),
            (PauseKind::Question, _) => question.clone().unwrap_or_default(),
            (PauseKind::Review, Some(tool)) => {
                format!("May the agent read the result of `{tool}`?")
            }
            (PauseKind::Review, None) => "May the agent give this answer?".into(),
            (PauseKind::InDoubt, Some(tool)) => {
                format!("A call of `{tool}` may have taken effect already. Run it{args}?")
            }
            (_, Some(tool)) => format!("Run `{tool}`{args}?"),
            (_, None) => "May the agent go on?".into(),
        };
        let reason = reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        visible(&(question + &reason)).to_string()
    }

    /// What a page needs to show it. Nobody gets the rules or the advice on them, and one who may
    /// not decide it gets only its kind and its time.
    fn details(self, pause: &Pause) -> Value {
        let earlier = pause.earlier.iter();
        let earlier =
            earlier.map(|it| json!({"tool": it.tool, "args": it.args, "result": it.result}));
        let mut details = match self {
            Self::Nothing => json!({"kind": pause.kind, "until": pause.until}),
            _ => json!({
                "kind": pause.kind,
                "until": pause.until,
                "agent": pause.agent,
                "tool": pause.tool,
                "args": pause.args,
                "preview": pause.preview,
                "result": pause.result,
                "reason": pause.reason,
                "origins": pause.untrusted.as_ref().map(|untrusted| &untrusted.arguments),
                "earlier": (!pause.earlier.is_empty()).then(|| earlier.collect::<Vec<_>>()),
            }),
        };
        if let Some(fields) = details.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        details
    }
}
