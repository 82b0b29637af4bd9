use korch_core::{File, FileKind, Message, ModelRequest, Reasoning};
use serde_json::Value;

use super::tools::{Names, fingerprint};
use super::{Quirks, Wire};
use crate::ModelConfig;

// What was refused in one conversation is noted after the origin of the reply, so that later
// turns, also in another process, need not be refused again.
/// The reply was made without the reasoning before it.
const AFRESH: &str = "+afresh";
/// The reply was made without the files before it.
const BLIND: &str = "+blind";
/// The reply was made with only the newest of the files before it.
const THINNED: &str = "+thinned";
/// After so many refusals in a row, a conversation stops trying.
const MAX_REFUSALS: u32 = 2;

/// One request, as one endpoint is to see it.
pub(crate) struct Turn<'a> {
    pub request: ModelRequest<'a>,
    pub config: &'a ModelConfig,
    pub quirks: Quirks,
    /// The members that ask for structured output, with their fingerprint.
    format: Option<(Value, u64)>,
    /// Words for a model whose last reply could not be used. They follow the conversation.
    pub correction: Option<&'static str>,
    pub(super) names: &'a Names,
    origin: &'a str,
    /// The first message whose reasoning goes back.
    reasoning_from: usize,
    /// The first message whose binary files are sent.
    files_from: usize,
    /// Whether older files have given way in this turn.
    is_thinned: bool,
    /// Whether the wire has a form for a file.
    takes: fn(&File) -> bool,
    hears: bool,
}

impl<'a> Turn<'a> {
    pub fn new<W: Wire>(
        request: ModelRequest<'a>,
        config: &'a ModelConfig,
        origin: &'a str,
        names: &'a Names,
        quirks: Quirks,
    ) -> Self {
        let (mut reasoning_from, mut files_from) = (0, 0);
        let (mut reasoning_refusals, mut file_refusals) = (0, 0);
        let mut has_new_files = false;
        let hears = W::hears(config);
        for (at, message) in request.messages.iter().enumerate() {
            let Message::Assistant(reply) = message else {
                let is_sent = |file| W::takes(file) && is_worth_a_try(message, file, hears);
                has_new_files |=
                    message.files().iter().any(|it| it.text().is_none() && is_sent(it));
                continue;
            };
            let reasoning = reply.reasoning.as_deref();
            let marks = reasoning.and_then(|it| it.origin.strip_prefix(origin)).unwrap_or_default();
            let (afresh, blind) = (marks.contains(AFRESH), marks.contains(BLIND));
            reasoning_from = if afresh { at } else { reasoning_from };
            files_from = if blind || marks.contains(THINNED) { at } else { files_from };
            reasoning_refusals = if afresh { reasoning_refusals + 1 } else { 0 };
            if std::mem::take(&mut has_new_files) {
                file_refusals = if blind { file_refusals + 1 } else { 0 };
            }
        }
        let end = request.messages.len();
        Self {
            request,
            config,
            quirks,
            format: None,
            correction: None,
            is_thinned: false,
            takes: W::takes,
            hears,
            names,
            origin,
            reasoning_from: if reasoning_refusals < MAX_REFUSALS { reasoning_from } else { end },
            files_from: if file_refusals < MAX_REFUSALS { files_from } else { end },
        }
    }

    pub fn set_format(&mut self, format: Value) {
        let fingerprint = fingerprint(&format.to_string());
        self.format = Some((format, fingerprint));
    }

    pub fn format(&self) -> Option<&Value> {
        let (format, fingerprint) = self.format.as_ref()?;
        (!self.quirks.refused_formats.contains(fingerprint)).then_some(format)
    }

    pub fn drop_format(&mut self) {
        self.quirks.refused_formats.extend(self.format.as_ref().map(|(_, print)| *print));
    }

    pub fn has_tools(&self) -> bool {
        !(self.request.tools.is_empty() && self.config.provider_tools.is_empty())
    }

    /// The text for the system role.
    pub(super) fn instructions(&self) -> Option<&'a str> {
        let instructions = self.request.instructions;
        (!self.quirks.refuses_instructions && !instructions.trim_start().is_empty())
            .then_some(instructions)
    }

    /// The reasoning of the message at this place, if it may go to this endpoint.
    pub(super) fn reasoning_at(&self, at: usize) -> Option<&'a Reasoning> {
        let Message::Assistant(reply) = self.request.messages.get(at)? else { return None };
        let is_wanted = at >= self.reasoning_from && !self.quirks.refuses_reasoning;
        reply.reasoning.as_deref().filter(|it| is_wanted && it.origin.starts_with(self.origin))
    }

    pub fn sends_reasoning(&self) -> bool {
        let mut sent = (0..self.request.messages.len()).filter_map(|at| self.reasoning_at(at));
        sent.any(|reasoning| !(reasoning.text.is_empty() && reasoning.data.is_null()))
    }

    /// Sends none of the reasoning so far, now or in later turns. A signature can be bound to the
    /// instructions, tools and messages before it, which a handoff or a compaction changes.
    pub fn drop_reasoning(&mut self) {
        self.reasoning_from = self.request.messages.len();
    }

    /// How many images are sent. They are the newest.
    pub fn images_sent(&self) -> usize {
        self.images_sent_from(self.files_from)
    }

    fn images_sent_from(&self, from: usize) -> usize {
        let wanted = count_images(&self.request.messages[from..]);
        self.quirks.max_images.map_or(wanted, |max| wanted.min(max))
    }

    pub fn images_left_out(&self) -> usize {
        count_images(self.request.messages) - self.images_sent()
    }

    /// The PDFs and the audio, each with the place of its message.
    fn documents(&self) -> impl Iterator<Item = (usize, &'a File)> + use<'a> {
        let messages = self.request.messages.iter().enumerate();
        let files = messages.flat_map(|(at, it)| it.files().iter().map(move |file| (at, file)));
        files.filter(|(_, file)| !matches!(file.kind(), FileKind::Image | FileKind::Text))
    }

    /// Whether this is a message of the user's that is to be answered now.
    fn is_question(&self, at: usize) -> bool {
        matches!(self.request.messages.get(at..), Some([Message::User(_)]))
    }

    /// The documents that the user asks about. An answer without them would be a guess, so they
    /// never give way to notes. Those of tools and earlier turns do, so that a conversation goes on.
    pub fn required_files(&self) -> impl Iterator<Item = &'a File> {
        self.documents().filter(|(at, _)| self.is_question(*at)).map(|(_, file)| file)
    }

    /// Whether a document of the message at this place is sent.
    pub(super) fn sends_document(&self, at: usize, file: &File) -> bool {
        self.can_send(at, file) && (at >= self.files_from || self.is_question(at))
    }

    fn can_send(&self, at: usize, file: &File) -> bool {
        (self.takes)(file) && is_worth_a_try(&self.request.messages[at], file, self.hears)
    }

    pub fn documents_left_out(&self) -> impl Iterator<Item = &'a File> {
        self.documents().filter(|(at, file)| !self.sends_document(*at, file)).map(|(_, file)| file)
    }

    /// How many of the files that are sent could give way to notes.
    pub fn optional_files_sent(&self) -> usize {
        self.optional_files_from(self.files_from)
    }

    fn optional_files_from(&self, from: usize) -> usize {
        let optional = self.documents().filter(|(at, _)| *at >= from && !self.is_question(*at));
        self.images_sent_from(from) + optional.filter(|(at, file)| self.can_send(*at, file)).count()
    }

    /// Sends only the newest files, or none if those were all. Later turns send only what is new.
    pub fn drop_files(&mut self) {
        let messages = self.request.messages;
        let has_binary = |message: &Message| message.files().iter().any(|it| it.text().is_none());
        let before = &messages[..messages.iter().rposition(has_binary).unwrap_or_default()];
        let newest = before.iter().rposition(|it| matches!(it, Message::Assistant(_))).unwrap_or(0);
        self.is_thinned = self.optional_files_from(newest) < self.optional_files_sent();
        self.files_from = if self.is_thinned { newest } else { messages.len() };
    }

    /// The origin of this turn's reply, and whether it holds a note for later turns.
    pub(super) fn origin(&self) -> (String, bool) {
        let end = self.request.messages.len();
        let afresh = if end > 0 && self.reasoning_from == end { AFRESH } else { "" };
        let blind = if end > 0 && self.files_from == end { BLIND } else { "" };
        let marks = [afresh, blind, if self.is_thinned { THINNED } else { "" }].concat();
        ([self.origin, &marks].concat(), !marks.is_empty())
    }

    /// Names the conversation to a provider that routes by it, so that its prompt cache is hit.
    pub(super) fn cache_key(&self) -> String {
        let opening = self.request.messages.first().map_or("", Message::text);
        format!("{:016x}", fingerprint(opening) ^ fingerprint(self.request.agent).rotate_left(1))
    }
}

/// Nobody chose the model for a tool's audio, and a refusal would cost the other files too.
fn is_worth_a_try(message: &Message, file: &File, hears: bool) -> bool {
    hears || file.kind() != FileKind::Audio || !matches!(message, Message::Tool(_))
}

fn count_images(messages: &[Message]) -> usize {
    messages.iter().flat_map(Message::files).filter(|file| file.kind() == FileKind::Image).count()
}
