//! Makes room in a conversation. Each change is journaled, so a resume and a replay agree.

use std::sync::Arc;

use korch_core::{
    Content, Error, ErrorCode, Finish, Message, ModelErrorKind, ModelRequest, ToolList, Usage,
};
use korch_journal::{Edit, ModelEntry, Transcript};

use super::cx::Cx;
use super::request::Audience;
use super::step::Step;
use super::story::Story;
use super::truncate::{cut_result, truncate};
use crate::definition::RequestConfig;

const SUMMARISE: &str = "You summarise the earlier part of an agent's conversation, so that the agent can go on \
    without it. Keep every fact, decision, name and number that may still matter, and say which actions have \
    been taken, so that none is taken twice. Reply with the summary alone.";
/// Begins the message that keeps a person's answer, word for word, past a summary.
const KEPT_ANSWER: &str = "A person's answer, earlier in this conversation, to ";
/// The same for a result that is to be kept, such as a skill.
const KEPT_RESULT: &str = "A result from earlier in this conversation, which still holds, of ";
/// The share of a known window that a request may fill, in percent. The rest is for the reply.
const FULL_PERCENT: u64 = 85;
/// A part of a conversation that is smaller than this is not worth a summary or a cut.
const MIN_BYTES: usize = 1000;
/// How much of the first message a summariser is shown, to know what matters. That message stays.
const BACKGROUND_BYTES: usize = 2000;
/// How long the list of results beside a summary may be.
const MAX_LIST_BYTES: usize = 8000;
/// How much of a result is left by the deepest cut.
const MIN_CUT_BYTES: usize = 300;

impl Cx {
    pub(super) fn edit(&mut self, step: &Step, edit: Edit) {
        self.transcript.edit(&edit);
        step.record_model(ModelEntry::Edited(edit.into()));
    }

    /// How many tokens a request may have, if that is known.
    fn usable_window(&self) -> Option<u64> {
        let window = self.scope.model()?.info.context_window?;
        Some(window.saturating_mul(FULL_PERCENT) / 100)
    }

    pub(super) fn is_nearly_full(&self, config: &RequestConfig) -> bool {
        self.usable_window().is_some_and(|window| self.transcript.tokens(config.bytes) > window)
    }

    pub(super) fn may_have_filled_window(&self, usage: &Usage) -> bool {
        self.usable_window().is_none_or(|window| usage.total_tokens() > window)
    }

    pub(super) async fn make_room_ahead(
        &mut self,
        step: &Step,
        config: &RequestConfig,
    ) -> Result<(), Error> {
        for _ in 0..4 {
            if !self.is_nearly_full(config) || !self.make_room(step, false).await? {
                break;
            }
        }
        Ok(())
    }

    /// Frees some room, in the gentlest way that frees enough. False if none does. What the model
    /// has not read yet is cut only once the provider has `refused`.
    pub(super) async fn make_room(&mut self, step: &Step, refused: bool) -> Result<bool, Error> {
        step.expect_live()?;
        let total = self.transcript.bytes();
        let unread: usize =
            self.messages()[self.latest_reply()..].iter().map(Transcript::weight).sum();
        Ok(self.prune_results(step, total / 5)
            || (refused && unread > total / 2 && self.cut_unread(step))
            || self.summarise(step).await?
            || self.prune_results(step, 0)
            || (refused && (self.cut_unread(step) || self.cut_earlier_message(step))))
    }

    /// Halves the longest message of an earlier turn. One that was too long for its own turn would
    /// otherwise fail every later one.
    fn cut_earlier_message(&mut self, step: &Step) -> bool {
        let end = self.staying().into_iter().flatten().min().unwrap_or(0);
        let told = self.messages()[..end]
            .iter()
            .enumerate()
            .filter(|(_, it)| matches!(it, Message::User(_)));
        let longest = told.max_by_key(|(_, it)| Transcript::weight(it));
        let Some((from, Message::User(content))) =
            longest.filter(|(_, it)| Transcript::weight(it) > MIN_BYTES)
        else {
            return false;
        };
        let mut shorter = Content::clone(content);
        shorter.inline_text_files();
        let (bytes, files) = (shorter.text.len(), shorter.files.len());
        truncate(&mut shorter, (bytes / 2).max(MIN_CUT_BYTES), files / 2);
        self.edit(
            step,
            Edit::Replaced { from, to: from + 1, messages: vec![Message::user(shorter)] },
        );
        true
    }

    fn latest_reply(&self) -> usize {
        self.messages()
            .iter()
            .rposition(|message| matches!(message, Message::Assistant(_)))
            .unwrap_or(0)
    }

    /// Replaces the oldest results with notes until half the room is free, if that frees more than
    /// `least` bytes. Freeing much at once keeps the provider's cache valid for many turns.
    pub(super) fn prune_results(&mut self, step: &Step, least: usize) -> bool {
        let mut freed = 0;
        let mut before = 0;
        for (position, message) in self.messages()[..self.latest_reply()].iter().enumerate() {
            if Transcript::is_prunable(message) && freed < self.transcript.bytes() / 2 {
                freed += Transcript::weight(message);
                before = position + 1;
            }
        }
        if freed > least {
            self.edit(step, Edit::ResultsPruned(before));
        }
        freed > least
    }

    /// Halves the long results that the model has not read yet.
    pub(super) fn cut_unread(&mut self, step: &Step) -> bool {
        let from = self.messages().len().min(self.latest_reply() + 1);
        let mut messages = self.messages()[from..].to_vec();
        let mut changed = false;
        for message in &mut messages {
            if Transcript::is_prunable(message)
                && Transcript::weight(message) > MIN_BYTES
                && let Message::Tool(result) = message
            {
                let (bytes, files) = (result.content.text.len(), result.content.files.len());
                cut_result(Arc::make_mut(result), (bytes / 2).max(MIN_CUT_BYTES), files / 2);
                changed = true;
            }
        }
        if changed {
            self.edit(step, Edit::Replaced { from, to: from + messages.len(), messages });
        }
        changed
    }

    /// Replaces the older half with a summary. The first message, the objective and the input stay.
    async fn summarise(&mut self, step: &Step) -> Result<bool, Error> {
        let staying = self.staying();
        let (to, bytes) = self.oldest(self.transcript.bytes() / 2, staying);
        if bytes < MIN_BYTES {
            return Ok(false);
        }
        let (kept, replaced): (Vec<_>, Vec<_>) =
            (1..to).partition(|at| staying.contains(&Some(*at)));
        let story =
            Story::new(replaced.iter().map(|at| &self.messages()[*at]).filter(|it| !is_kept(it)));
        let summary = self.summary_of(step, story).await?;
        let summary = format!("A summary of the earlier part of this conversation:\n\n{summary}");

        let mut messages = vec![Message::user(&*self.scope.secrets().mask(&summary))];
        messages.extend(readable_results(&self.messages()[1..to], bytes / 8));
        messages.extend(answers_in(&self.messages()[1..to], bytes / 2));
        if messages.iter().map(Transcript::weight).sum::<usize>() >= bytes {
            return Ok(false);
        }
        messages.extend(kept_results(&self.messages()[1..to]));
        messages.extend(kept.into_iter().map(|at| self.messages()[at].clone()));
        self.edit(step, Edit::Replaced { from: 1, to, messages });
        Ok(true)
    }

    /// Shows the model all of a story. What is too much for one request, or for one reply, takes several.
    async fn summary_of(&self, step: &Step, mut story: Story) -> Result<String, Error> {
        let no_tools = ToolList::default();
        // Text takes at least 3 bytes a token in nearly every conversation.
        let window = self.usable_window().and_then(|tokens| usize::try_from(tokens).ok());
        let mut room = window.map_or(usize::MAX, |tokens| tokens.saturating_mul(3)).max(MIN_BYTES);
        let mut summaries = Vec::new();
        while !story.is_empty() {
            let first = self.messages().first().map_or("", Message::text);
            let background = &first[..first.floor_char_boundary(BACKGROUND_BYTES.min(room / 4))];
            let mut told = Content::from(format!(
                "The conversation began: {background}\n\nSummarise this part of it:\n\n"
            ));
            let (count, bytes) = story.tell(room, &mut told);
            let told = [Message::user(told)];
            let mut request = ModelRequest::new(&told, &no_tools);
            request.instructions = SUMMARISE;

            let reply = step.send(request, Audience::Runtime).await?;
            if let Ok(reply) = &reply {
                step.record_usage(reply.usage);
            }
            let (why, is_too_long) = match reply {
                Ok(reply) if reply.finish == Finish::Done && !reply.text.trim().is_empty() => {
                    summaries.push(reply.text.clone());
                    story.advance(count);
                    continue;
                }
                Ok(reply) if reply.finish == Finish::Length => {
                    ("it was cut off by the token limit".into(), true)
                }
                Ok(_) => ("the model gave none".into(), false),
                Err(error) => (error.message, error.kind == ModelErrorKind::ContextFull),
            };
            room = room.min(bytes) / 2;
            if !is_too_long || room < MIN_BYTES / 2 {
                let why =
                    format!("agent `{}` needs a summary to make room, but {why}", self.agent());
                return Err(Error::new(ErrorCode::ModelFailed, why));
            }
        }
        Ok(summaries.join("\n\n"))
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
    fn oldest(&self, share: usize, staying: [Option<usize>; 2]) -> (usize, usize) {
        let latest = self.latest_reply();
        let mut bytes = 0;
        for (position, message) in self.messages().iter().enumerate().take(latest).skip(1) {
            if bytes >= share && matches!(message, Message::Assistant(_)) {
                return (position, bytes);
            }
            if !staying.contains(&Some(position)) && !is_kept(message) {
                bytes += Transcript::weight(message);
            }
        }
        (latest, bytes)
    }
}

fn is_kept(message: &Message) -> bool {
    match message {
        Message::Tool(result) => result.is_kept,
        Message::User(content) => content.text.starts_with(KEPT_RESULT),
        Message::Assistant(_) => false,
    }
}

/// Lists the ids of the longer results among these messages: the latest that fit in `room`.
fn readable_results(messages: &[Message], room: usize) -> Option<Message> {
    let mut lines = Vec::new();
    for message in messages {
        match message {
            Message::Tool(it) if it.id.is_some() || Transcript::is_prunable(message) => {
                lines.push(format!("\n{}: {}", it.tool, Transcript::result_id(it)));
            }
            Message::User(content) => {
                let earlier = content.text.strip_prefix(Transcript::READABLE_RESULTS);
                lines.extend(earlier.unwrap_or("").lines().skip(1).map(|it| format!("\n{it}")));
            }
            _ => {}
        }
    }
    let mut room = room.min(MAX_LIST_BYTES);
    let fits = |line: &&String| room.checked_sub(line.len()).map(|left| room = left).is_some();
    let count = lines.iter().rev().take_while(fits).count();
    let list = lines[lines.len() - count..].concat();
    (count > 0).then(|| Message::user(format!("{}{list}", Transcript::READABLE_RESULTS)))
}

/// The results among these messages that outlive a summary, each once.
fn kept_results(messages: &[Message]) -> Vec<Message> {
    let mut kept = Vec::new();
    for message in messages {
        let message = match message {
            Message::Tool(it) if it.is_kept => {
                Message::user(format!("{KEPT_RESULT}{}:\n{}", it.tool, it.content.text))
            }
            Message::User(content) if content.text.starts_with(KEPT_RESULT) => message.clone(),
            _ => continue,
        };
        if !kept.contains(&message) {
            kept.push(message);
        }
    }
    kept
}

/// What people have answered in these messages, word for word: the latest that fit in `room`.
fn answers_in(messages: &[Message], mut room: usize) -> Vec<Message> {
    let mut calls = &[][..];
    let mut answers = Vec::new();
    for message in messages {
        match message {
            Message::Assistant(reply) => calls = &reply.calls,
            Message::Tool(result) if result.from_person => {
                let call = calls.iter().find(|call| call.id == result.call_id);
                let args = call.map_or("", |call| call.arguments.as_str());
                let (tool, answer) = (&result.tool, &result.content.text);
                answers.push(Message::user(format!("{KEPT_ANSWER}{tool} {args:.500}:\n{answer}")));
            }
            Message::User(content) if content.text.starts_with(KEPT_ANSWER) => {
                answers.push(message.clone())
            }
            _ => {}
        }
    }
    answers.reverse();
    answers
        .retain(|answer| room.checked_sub(answer.text().len()).map(|left| room = left).is_some());
    answers.reverse();
    answers
}
