use korch_core::{Image, Message, ModelRequest, Reasoning};
use serde_json::Value;

use super::Quirks;
use super::tools::{Names, fingerprint};
use crate::ModelConfig;

// What was refused in one conversation is noted after the origin of the reply, so that later
// turns, also in another process, need not be refused again.
/// The reply was made without the reasoning before it.
const AFRESH: &str = "+afresh";
/// The reply was made without the images before it.
const BLIND: &str = "+blind";
/// The reply was made with only the newest of the images before it.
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
    /// The first message whose images are sent.
    images_from: usize,
    /// Whether older images have given way in this turn.
    is_thinned: bool,
}

impl<'a> Turn<'a> {
    pub fn new(
        request: ModelRequest<'a>,
        config: &'a ModelConfig,
        origin: &'a str,
        names: &'a Names,
        quirks: Quirks,
    ) -> Self {
        let (mut reasoning_from, mut images_from) = (0, 0);
        let (mut reasoning_refusals, mut image_refusals) = (0, 0);
        let mut has_new_images = false;
        for (at, message) in request.messages.iter().enumerate() {
            let Message::Assistant(reply) = message else {
                has_new_images |= !images_of(message).is_empty();
                continue;
            };
            let reasoning = reply.reasoning.as_deref();
            let marks = reasoning.and_then(|it| it.origin.strip_prefix(origin)).unwrap_or_default();
            let (afresh, blind) = (marks.contains(AFRESH), marks.contains(BLIND));
            reasoning_from = if afresh { at } else { reasoning_from };
            images_from = if blind || marks.contains(THINNED) { at } else { images_from };
            reasoning_refusals = if afresh { reasoning_refusals + 1 } else { 0 };
            if std::mem::take(&mut has_new_images) {
                image_refusals = if blind { image_refusals + 1 } else { 0 };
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
            names,
            origin,
            reasoning_from: if reasoning_refusals < MAX_REFUSALS { reasoning_from } else { end },
            images_from: if image_refusals < MAX_REFUSALS { images_from } else { end },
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
        let wanted = count_images(&self.request.messages[self.images_from..]);
        self.quirks.max_images.map_or(wanted, |max| wanted.min(max))
    }

    pub fn images_left_out(&self) -> usize {
        count_images(self.request.messages) - self.images_sent()
    }

    /// Sends only the newest images, or none if those were all. Later turns send only what is new.
    pub fn drop_images(&mut self) {
        let messages = self.request.messages;
        let last_image = messages.iter().rposition(|message| !images_of(message).is_empty());
        let before = &messages[..last_image.unwrap_or_default()];
        let newest = before.iter().rposition(|it| matches!(it, Message::Assistant(_))).unwrap_or(0);
        self.is_thinned = count_images(&messages[newest..]) < self.images_sent();
        self.images_from = if self.is_thinned { newest } else { messages.len() };
    }

    /// The origin of this turn's reply, and whether it holds a note for later turns.
    pub(super) fn origin(&self) -> (String, bool) {
        let end = self.request.messages.len();
        let afresh = if end > 0 && self.reasoning_from == end { AFRESH } else { "" };
        let blind = if end > 0 && self.images_from == end { BLIND } else { "" };
        let marks = [afresh, blind, if self.is_thinned { THINNED } else { "" }].concat();
        ([self.origin, &marks].concat(), !marks.is_empty())
    }

    /// Names the conversation to a provider that routes by it, so that its prompt cache is hit.
    pub(super) fn cache_key(&self) -> String {
        let opening = self.request.messages.first().map_or("", Message::text);
        format!("{:016x}", fingerprint(opening) ^ fingerprint(self.request.agent).rotate_left(1))
    }
}

fn count_images(messages: &[Message]) -> usize {
    messages.iter().map(|message| images_of(message).len()).sum()
}

pub(crate) fn images_of(message: &Message) -> &[Image] {
    match message {
        Message::User(content) => &content.images,
        Message::Tool(result) => &result.content.images,
        Message::Assistant(_) => &[],
    }
}
