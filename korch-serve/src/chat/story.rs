//! Turns as the store has them.

use std::sync::Arc;

use korch_core::{Content, Error, Message, RunId};
use korch_journal::state::StepState;
use korch_journal::{Event, EventKind, Pause, PauseKind, RunState, Status, StepKind};
use serde_json::json;

use super::ask::Ask;
use super::narrator::Narrator;
use super::update::{Call, Seen, Update};
use crate::conversation::Conversation;

/// A user's message, and what came of it.
#[derive(Debug, Default)]
pub(crate) struct Exchange {
    /// The message with its id. An import may begin with none.
    pub message: Option<(String, Arc<Content>)>,
    pub turn: RunId,
    pub updates: Vec<Update>,
    /// All that is in `updates`.
    pub seen: Seen,
    pub asks: Vec<Ask>,
}

/// One turn, told from its beginning.
struct Story {
    state: RunState,
    narrator: Narrator,
}

impl Conversation {
    /// The latest `limit` turns, before this one or from the end, oldest first.
    pub(crate) async fn history(
        &self,
        before: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Exchange>, Error> {
        let mut history = Vec::new();
        for turn in self.thread.turns(before, limit).await? {
            let id = turn.report.run_id;
            let story = self.story(&id).await?;
            if !story.state.imported().is_empty() {
                history.extend(exchanges_of_import(&id, story.state.imported()));
                continue;
            }
            let asks = self.asks_in(&story, self.open_pauses(&id, turn.report.status).await?);
            let origin = story.state.origin();
            let message_id = origin.client.as_ref().and_then(|client| client.message_id.clone());
            history.push(Exchange {
                message: Some((message_id.unwrap_or(id.to_string()), origin.objective.clone())),
                turn: id,
                updates: story.narrator.updates,
                seen: story.narrator.seen,
                asks,
            });
        }
        Ok(history)
    }

    /// What a turn of this status waits for.
    pub(super) async fn asks(&self, turn: &RunId, status: Status) -> Result<Vec<Ask>, Error> {
        let pauses = self.open_pauses(turn, status).await?;
        if pauses.is_empty() {
            return Ok(Vec::new());
        }
        Ok(self.asks_in(&self.story(turn).await?, pauses))
    }

    async fn open_pauses(&self, turn: &str, status: Status) -> Result<Vec<Pause>, Error> {
        if status.has_ended() {
            return Ok(Vec::new());
        }
        self.thread.runs().open_pauses_of(turn, usize::MAX).await
    }

    async fn story(&self, turn: &RunId) -> Result<Story, Error> {
        let origin = self.thread.origin_of(turn).await?;
        let mut narrator = Narrator::new(&self.host, turn, &origin, Seen::default());
        let mut state = RunState::new(turn.clone());
        for record in self.thread.runs().read(turn, 0, usize::MAX).await? {
            let change = state.observe(&record);
            // A reply that a stop has cut off is a step, and no event.
            let cut_off = change.step.and_then(|step| match step.kind {
                StepKind::Replied(reply) => {
                    Some(Event::new(step.agent, step.path, EventKind::Replied { reply }))
                }
                _ => None,
            });
            if let Some(event) = change.event.or(cut_off) {
                narrator.take(event);
            }
        }
        if state.status().has_ended() {
            narrator.tell_answer(&state);
            narrator.close_calls();
        }
        Ok(Story { state, narrator })
    }

    fn asks_in(&self, story: &Story, pauses: Vec<Pause>) -> Vec<Ask> {
        let ask = |pause: Pause| {
            let wants = self.wants(&pause);
            let call = story.call_of(&pause);
            Ask {
                is_seen: story.narrator.seen.ids.contains(&call.id),
                may_be_clients: story.narrator.may_be_clients(&call.tool),
                pause,
                wants,
                call,
            }
        };
        pauses.into_iter().map(ask).collect()
    }
}

impl Story {
    fn call_of(&self, pause: &Pause) -> Call {
        let shown = self.shown_call(pause).filter(|_| !pause.live);
        let (tool, args) = match pause.kind {
            PauseKind::Question if shown.is_none() => {
                let mut args = json!({"question": pause.question});
                if let Some(schema) = &pause.schema {
                    args["schema"] = schema.as_value().clone();
                }
                ("ask_human", args)
            }
            _ => (
                pause.tool.as_deref().unwrap_or("approval"),
                pause.args.clone().unwrap_or_else(|| json!({})),
            ),
        };
        Call {
            id: shown.map_or_else(|| pause.id.to_string(), |call| call.id.clone()),
            step: shown.and_then(|call| call.step.clone()),
            tool: tool.into(),
            arguments: args.into(),
        }
    }

    fn shown_call(&self, pause: &Pause) -> Option<&Call> {
        let conversation = self.state.conversation(pause.path.as_str())?;
        let StepState::Tool(step) = conversation.step(pause.step)? else { return None };
        self.narrator.open_call(&pause.path, &conversation.call_of(step)?.id)
    }
}

/// What was said in a conversation from elsewhere.
fn exchanges_of_import(run: &str, messages: &[Message]) -> Vec<Exchange> {
    let mut exchanges: Vec<Exchange> = Vec::new();
    for (number, message) in messages.iter().enumerate() {
        let id = Seen::step_id(run, number);
        if matches!(message, Message::User(_)) || exchanges.is_empty() {
            exchanges.push(Exchange { turn: id.as_str().into(), ..Exchange::default() });
        }
        let Some(exchange) = exchanges.last_mut() else { continue };
        match message {
            Message::User(content) => exchange.message = Some((id, content.clone())),
            Message::Assistant(reply) if !reply.text.is_empty() => exchange.updates.extend([
                Update::Step { id, agent: Arc::default() },
                Update::Text(reply.text.clone()),
            ]),
            _ => {}
        }
    }
    exchanges
}
