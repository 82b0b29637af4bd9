use std::borrow::Cow;

use korch_core::{Content, Image, Message, ModelRequest, Reasoning, Reply, ToolResult};
use serde_json::Value;

use super::tools::Names;
use crate::ModelConfig;

// What a model refused is noted after the origin of its reply, so that later turns, also in
// another process, need not be refused again.
/// The reply was made without the reasoning before it.
const AFRESH: &str = "+afresh";
/// The reply was made without the images before it.
const BLIND: &str = "+blind";

/// One request, as one endpoint is to see it.
pub(crate) struct Turn<'a> {
    pub request: ModelRequest<'a>,
    pub config: &'a ModelConfig,
    pub(super) names: &'a Names,
    pub has_images: bool,
    pub sends_images: bool,
    origin: &'a str,
    /// The first message whose reasoning goes back.
    reasons_from: usize,
}

pub(super) enum Step<'a> {
    User(&'a Content),
    Assistant(Said<'a>),
    Results(Results<'a>),
}

/// A reply, with its reasoning and keepsake if those may go to this endpoint.
#[derive(Clone, Copy)]
pub(super) struct Said<'a> {
    pub reply: &'a Reply,
    pub thought: &'a str,
    pub kept: &'a Value,
}

/// The results of one reply's calls.
#[derive(Clone, Copy)]
pub(super) struct Results<'a>(&'a [Message]);

impl<'a> Results<'a> {
    pub fn iter(self) -> impl Iterator<Item = &'a ToolResult> {
        self.0.iter().filter_map(|message| match message {
            Message::Tool(result) => Some(&**result),
            _ => None,
        })
    }
}

impl<'a> Turn<'a> {
    pub fn new(
        request: ModelRequest<'a>,
        config: &'a ModelConfig,
        origin: &'a str,
        names: &'a Names,
    ) -> Self {
        let last_marked = |mark| {
            let marked = |own: &Reasoning| own.origin[origin.len()..].contains(mark);
            request.messages.iter().rposition(|message| own(message, origin).is_some_and(marked))
        };
        let last_image = request.messages.iter().rposition(|sent| !images_of(sent).is_empty());
        Self {
            request,
            config,
            names,
            has_images: last_image.is_some(),
            // A new image gets a new try, as the fault may have been the old one's.
            sends_images: last_image.is_none() || last_marked(BLIND) < last_image,
            origin,
            reasons_from: last_marked(AFRESH).unwrap_or_default(),
        }
    }

    pub fn sends_reasoning(&self) -> bool {
        self.steps().any(|step| {
            matches!(step, Step::Assistant(said) if !(said.thought.is_empty() && said.kept.is_null()))
        })
    }

    /// Sends none of the reasoning so far, now or in later turns. A signature can be bound to the
    /// instructions, tools and messages before it, which a handoff or a compaction changes.
    pub fn drop_reasoning(&mut self) {
        self.reasons_from = self.request.messages.len();
    }

    /// The reasoning of this turn's reply, marked as this endpoint's.
    pub(super) fn reasoning(&self, text: String, data: Value) -> Option<Box<Reasoning>> {
        let afresh = if self.reasons_from == self.request.messages.len() { AFRESH } else { "" };
        let blind = if self.sends_images { "" } else { BLIND };
        (!data.is_null() || [&text, afresh, blind] != [""; 3]).then(|| {
            let origin = [self.origin, afresh, blind].concat();
            Box::new(Reasoning { origin, text, data })
        })
    }

    /// The conversation. Blank replies are left out, as providers refuse them.
    pub(super) fn steps(&self) -> impl Iterator<Item = Step<'a>> {
        let results = |a: &_, b: &_| matches!((a, b), (Message::Tool(_), Message::Tool(_)));
        let mut passed = 0;
        self.request.messages.chunk_by(results).filter_map(move |run| {
            passed += run.len();
            match run.first()? {
                Message::User(content) => Some(Step::User(content)),
                Message::Tool(_) => Some(Step::Results(Results(run))),
                Message::Assistant(reply) if reply.is_blank() => None,
                message @ Message::Assistant(reply) => {
                    let own = own(message, self.origin).filter(|_| passed > self.reasons_from);
                    let (thought, kept) = own.map_or(("", &Value::Null), |o| (&o.text, &o.data));
                    Some(Step::Assistant(Said { reply, thought, kept }))
                }
            }
        })
    }

    /// The text to send for this content, which is never blank, and the images that follow it.
    pub(super) fn shown<'m>(&self, content: &'m Content) -> (Cow<'m, str>, &'m [Image]) {
        let (text, images) = (content.text.as_str(), content.images.as_slice());
        if !self.sends_images && !images.is_empty() {
            let note = format!("[{} image(s) left out: this model took none]", images.len());
            return ([text, &note].join("\n").trim_start().to_owned().into(), &[]);
        }
        let stand_in = if images.is_empty() { "[empty]" } else { "[see the image]" };
        (if text.trim_start().is_empty() { stand_in } else { text }.into(), images)
    }

    /// For providers that take no image in a result: each result's images, under a caption.
    pub(super) fn images_in<'m>(&self, results: Results<'m>) -> Vec<(String, &'m [Image])> {
        let with_images = results.iter().filter(|result| !result.content.images.is_empty());
        let captioned = with_images.filter(|_| self.sends_images).map(|result| {
            let tool = self.names.on_wire(&result.tool);
            (format!("From the result of the tool {tool}:"), result.content.images.as_slice())
        });
        captioned.collect()
    }
}

/// A message's reasoning, if it came from this origin.
fn own<'m>(message: &'m Message, origin: &str) -> Option<&'m Reasoning> {
    let Message::Assistant(reply) = message else { return None };
    let reasoning = reply.reasoning.as_deref()?;
    reasoning.origin.starts_with(origin).then_some(reasoning)
}

pub(crate) fn images_of(message: &Message) -> &[Image] {
    match message {
        Message::User(content) => &content.images,
        Message::Tool(result) => &result.content.images,
        Message::Assistant(_) => &[],
    }
}
