//! Makes room in a conversation. Each change is journaled, so a resume and a replay agree.

use std::sync::Arc;

use korch_core::{
    Content, ErrorCode, Finish, Message, ModelErrorKind, ModelRequest, ToolList, Usage,
};

use super::Cx;
use super::offer::Header;
use super::result::cut;
use super::step::Step;
use super::think::send;
use crate::Error;
use crate::journal::{Entry, SHEDDABLE_BYTES, weight};

const SUMMARISE: &str = "You summarise the earlier part of an agent's conversation, so that the agent can go on \
    without it. Keep every fact, decision, name and number that may still matter, and say which actions have \
    been taken, so that none is taken twice. Reply with the summary alone.";

/// The share of a known window that a request may fill, in percent. The rest is for the reply.
const FULL_PERCENT: u64 = 85;

/// A part of a conversation that is smaller than this is not worth a summary or a cut.
const SMALLEST_BYTES: usize = 1000;

impl Cx {
    fn usable_window(&self) -> Option<u64> {
        Some(
            self.site.member().model.as_ref()?.info.context_window?.saturating_mul(FULL_PERCENT)
                / 100,
        )
    }

    pub(super) fn is_nearly_full(&self, header: &Header) -> bool {
        self.usable_window().is_some_and(|window| self.conversation.tokens(header.bytes) > window)
    }

    pub(super) fn may_have_filled_window(&self, usage: &Usage) -> bool {
        self.usable_window().is_none_or(|window| usage.total_tokens() > window)
    }

    pub(super) async fn make_room_ahead(
        &mut self,
        step: &Step,
        header: &Header,
    ) -> Result<(), Error> {
        for _ in 0..4 {
            if !self.is_nearly_full(header) || !self.make_room(step, false).await? {
                break;
            }
        }
        Ok(())
    }

    /// Frees some room, in the gentlest way that frees enough. False if none does. What the model
    /// has not read yet is cut only once the provider has `refused`.
    pub(super) async fn make_room(&mut self, step: &Step, refused: bool) -> Result<bool, Error> {
        step.check_live()?;
        let total = self.conversation.bytes();
        let unread: usize = self.messages()[self.latest_reply()..].iter().map(weight).sum();
        Ok(self.shed(step, total / 5)
            || (refused && unread > total / 2 && self.cut_unread(step))
            || self.summarise(step).await?
            || self.shed(step, 0)
            || (refused && self.cut_unread(step)))
    }

    fn latest_reply(&self) -> usize {
        self.messages()
            .iter()
            .rposition(|message| matches!(message, Message::Assistant(_)))
            .unwrap_or(0)
    }

    /// Replaces the oldest results with notes until half the room is free, if that frees more than
    /// `least` bytes. Freeing much at once keeps the provider's cache valid for many turns.
    pub(super) fn shed(&mut self, step: &Step, least: usize) -> bool {
        let (mut freed, mut before) = (0, 0);
        for (position, message) in self.messages()[..self.latest_reply()].iter().enumerate() {
            if matches!(message, Message::Tool(_))
                && weight(message) > SHEDDABLE_BYTES
                && freed < self.conversation.bytes() / 2
            {
                (freed, before) = (freed + weight(message), position + 1);
            }
        }
        if freed > least {
            self.rewrite(step, Entry::Shed(before));
        }
        freed > least
    }

    /// Halves the long results that the model has not read yet.
    pub(super) fn cut_unread(&mut self, step: &Step) -> bool {
        let from = self.messages().len().min(self.latest_reply() + 1);
        let (mut messages, mut changed) = (self.messages()[from..].to_vec(), false);
        for message in messages.iter_mut().filter(|message| weight(message) > SMALLEST_BYTES) {
            if let Message::Tool(result) = message {
                let content = &mut Arc::make_mut(result).content;
                cut(
                    content,
                    (content.text.len() / 2).max(SHEDDABLE_BYTES),
                    content.images.len() / 2,
                );
                changed = true;
            }
        }
        if changed {
            self.rewrite(
                step,
                Entry::Replaced { from, to: from + messages.len(), messages: messages.into() },
            );
        }
        changed
    }

    /// Has the model summarise the older half. The first message, the objective and the input stay.
    async fn summarise(&mut self, step: &Step) -> Result<bool, Error> {
        let mut share = self.conversation.bytes() / 2;
        loop {
            let (to, bytes) = self.oldest(share);
            if bytes < SMALLEST_BYTES {
                return Ok(false);
            }
            let mut story =
                Content::from(self.messages()[..to].iter().map(retell).collect::<String>());
            cut(&mut story, share.saturating_mul(3) / 2, 0);
            let (story, no_tools) = ([Message::user(story)], ToolList::default());
            let mut request = ModelRequest::new(&story, &no_tools);
            request.instructions = SUMMARISE;
            let why = match send(step, request, false).await? {
                Ok(reply) => {
                    step.record(Entry::Spent(reply.usage.into()));
                    if !matches!(reply.finish, Finish::Refused(_)) && !reply.text.trim().is_empty()
                    {
                        return Ok(self.replace_with_summary(step, to, bytes, &reply.text));
                    }
                    "the model gave none".into()
                }
                Err(error)
                    if error.kind == ModelErrorKind::ContextFull && share > SMALLEST_BYTES =>
                {
                    share /= 2;
                    continue;
                }
                Err(error) => error.message,
            };
            let why = format!("agent `{}` needs a summary to make room, but {why}", self.agent());
            return Err(Error::new(ErrorCode::ModelFailed, why));
        }
    }

    /// Where the input and the objective were last told. In a follow-up's later rounds the
    /// objective is neither the first message nor the input.
    fn staying(&self) -> [Option<usize>; 2] {
        let last = |is: &dyn Fn(&Arc<Content>) -> bool| {
            self.messages().iter().rposition(|said| matches!(said, Message::User(told) if is(told)))
        };
        [
            last(&|told| self.briefing.as_ref() == Some(told)),
            last(&|told| self.input().is_objective_in(told)),
        ]
    }

    /// Where the oldest messages of about so many bytes end, and how many bytes they could free.
    /// They end before a reply, so that no call is parted from its result.
    fn oldest(&self, share: usize) -> (usize, usize) {
        let (latest, staying, mut bytes) = (self.latest_reply(), self.staying(), 0);
        for (position, message) in self.messages().iter().enumerate().take(latest).skip(1) {
            if bytes >= share && matches!(message, Message::Assistant(_)) {
                return (position, bytes);
            }
            bytes += if staying.contains(&Some(position)) { 0 } else { weight(message) };
        }
        (latest, bytes)
    }

    fn replace_with_summary(
        &mut self,
        step: &Step,
        to: usize,
        bytes: usize,
        summary: &str,
    ) -> bool {
        let summary = format!(
            "A summary of the earlier part of this conversation:\n\n{}",
            self.site.secrets().mask(summary)
        );
        if summary.len() >= bytes {
            return false;
        }
        let staying = self.staying();
        let kept =
            (1..to).filter(|at| staying.contains(&Some(*at))).map(|at| self.messages()[at].clone());
        let messages: Vec<_> = std::iter::once(Message::user(summary)).chain(kept).collect();
        self.rewrite(step, Entry::Replaced { from: 1, to, messages: messages.into() });
        true
    }
}

fn retell(message: &Message) -> String {
    match message {
        Message::User(content) => format!("User: {}\n\n", content.text),
        Message::Tool(result) => format!("Result of {}: {}\n\n", result.tool, result.content.text),
        Message::Assistant(reply) => {
            let calls = reply
                .calls
                .iter()
                .map(|call| format!("\nCalls {} with {}", call.name, call.arguments.as_str()));
            format!("Agent: {}{}\n\n", reply.text, calls.collect::<String>())
        }
    }
}
