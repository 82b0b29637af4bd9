//! A conversation in the shape that providers and chat templates insist on: it begins with the
//! user, ends with the user or a tool, and its roles alternate.

use std::borrow::Cow;
use std::sync::LazyLock;

use korch_core::{Content, ContentPart, Image, Message, Reasoning, Reply, ToolResult};
use serde_json::Value;

use super::{Turn, Wire};

/// Stands for the user before a first reply, between two replies, and after a last one.
const GO_ON: &str = "Continue.";
/// Stands for the assistant between a tool and the user.
static ACKNOWLEDGEMENT: LazyLock<Reply> = LazyLock::new(|| Reply::say("OK"));

pub(crate) enum Step<'a> {
    User(Shown<'a>),
    Assistant(Said<'a>),
    Result(&'a ToolResult, Shown<'a>),
}

impl Step<'_> {
    pub(super) fn is_reply(&self) -> bool {
        matches!(self, Self::Assistant(_))
    }
}

/// A reply, with its reasoning and the data that came with it if those may go to this endpoint.
#[derive(Clone, Copy)]
pub(crate) struct Said<'a> {
    pub reply: &'a Reply,
    pub thought: &'a str,
    pub kept: &'a Value,
}

impl<'a> Said<'a> {
    pub fn new(reply: &'a Reply, reasoning: Option<&'a Reasoning>) -> Self {
        let (thought, kept) = reasoning.map_or(("", &Value::Null), |it| (&it.text, &it.data));
        Self { reply, thought, kept }
    }
}

/// Content as it is sent. Its text is never blank.
pub(crate) struct Shown<'a> {
    pub text: Cow<'a, str>,
    /// Each with the length of the text before it.
    pub images: Vec<(usize, &'a Image)>,
}

pub(super) enum Piece<'a> {
    Text(&'a str),
    Image(&'a Image),
}

impl<'a> Shown<'a> {
    fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self { text: text.into(), images: Vec::new() }
    }

    /// The content without its first so many images.
    fn new(content: &'a Content, left_out: usize) -> Self {
        let mut shown = Self::text(content.text.as_str());
        let (mut at, mut to_skip) = (0, left_out);
        for part in content.parts() {
            match part {
                ContentPart::Text(text) => at += text.len(),
                ContentPart::Image(_) if to_skip > 0 => to_skip -= 1,
                ContentPart::Image(image) => shown.images.push((at, image)),
                _ => {}
            }
        }
        if left_out > 0 {
            let gap = if shown.text.is_empty() { "" } else { "\n" };
            let note =
                format!("{gap}[{left_out} image(s) left out: the model could not take them]");
            shown.text.to_mut().push_str(&note);
        }
        if shown.text.trim_start().is_empty() {
            shown.text = if shown.images.is_empty() { "[empty]" } else { "[see the image]" }.into();
            shown.images.iter_mut().for_each(|(at, _)| *at = shown.text.len());
        }
        shown
    }

    fn append(&mut self, more: Self) {
        let text = self.text.to_mut();
        text.push_str("\n\n");
        self.images.extend(more.images.into_iter().map(|(at, image)| (text.len() + at, image)));
        text.push_str(&more.text);
    }

    /// The text and the images in their order. Blank text between images is left out.
    pub(super) fn pieces(&self) -> impl Iterator<Item = Piece<'_>> {
        let images = self.images.iter().map(|(at, image)| (*at, Some(*image)));
        let mut from = 0;
        images.chain([(self.text.len(), None)]).flat_map(move |(to, image)| {
            let text = &self.text[std::mem::replace(&mut from, to)..to];
            let text = (!text.trim_start().is_empty()).then_some(Piece::Text(text));
            text.into_iter().chain(image.map(Piece::Image))
        })
    }

    /// For a provider that takes text and images apart: the text, with a number where each image
    /// stands if they do not all come last.
    pub(super) fn text_with_marks(&self) -> Cow<'_, str> {
        if self.images.first().is_none_or(|(at, _)| *at == self.text.len()) {
            return Cow::Borrowed(&self.text);
        }
        let mut number = 0;
        let marked = self.pieces().map(|piece| match piece {
            Piece::Text(text) => text.into(),
            Piece::Image(_) => {
                number += 1;
                format!("[image {number}]")
            }
        });
        marked.collect::<String>().into()
    }

    /// Takes the images out, and gives them under a caption.
    fn take_images(&mut self, caption: String) -> Self {
        self.text = self.text_with_marks().into_owned().into();
        let images = self.images.drain(..).map(|(_, image)| (caption.len(), image)).collect();
        Self { text: caption.into(), images }
    }
}

/// The steps of a turn. Blank replies are left out, as providers refuse them.
pub(crate) fn steps<'a, W: Wire>(turn: &Turn<'a>) -> Vec<Step<'a>> {
    let messages = turn.request.messages;
    let mut steps =
        Steps { list: Vec::with_capacity(messages.len()), strict_roles: turn.quirks.strict_roles };
    if turn.quirks.refuses_instructions && !turn.request.instructions.trim_start().is_empty() {
        steps.user(Shown::text(turn.request.instructions));
    }
    let mut to_leave_out = turn.images_left_out();
    let mut show = |content: &'a Content| {
        let left_out = to_leave_out.min(content.images.len());
        to_leave_out -= left_out;
        Shown::new(content, left_out)
    };
    let mut moved_images = Vec::new();
    for (at, message) in messages.iter().enumerate() {
        match message {
            Message::User(content) => steps.user(show(content)),
            Message::Assistant(reply) if reply.is_blank() => {}
            Message::Assistant(reply) => steps.assistant(Said::new(reply, turn.reasoning_at(at))),
            Message::Tool(result) => {
                let mut shown = show(&result.content);
                if !W::takes_images_in_results(turn.config) && !shown.images.is_empty() {
                    let tool = turn.names.on_wire(&result.tool);
                    let caption = format!("From the result of the tool {tool}:");
                    moved_images.push(shown.take_images(caption));
                }
                steps.list.push(Step::Result(result, shown));
                if !matches!(messages.get(at + 1), Some(Message::Tool(_))) {
                    moved_images.drain(..).for_each(|images| steps.user(images));
                }
            }
        }
    }
    match turn.correction {
        Some(correction) => steps.user(Shown::text(correction)),
        None => steps.give_the_assistant_its_turn(),
    }
    steps.list
}

struct Steps<'a> {
    list: Vec<Step<'a>>,
    strict_roles: bool,
}

impl<'a> Steps<'a> {
    fn user(&mut self, shown: Shown<'a>) {
        match self.list.last_mut() {
            Some(Step::User(earlier)) => return earlier.append(shown),
            Some(Step::Result(..)) if self.strict_roles => {
                self.assistant(Said::new(&ACKNOWLEDGEMENT, None));
            }
            _ => {}
        }
        self.list.push(Step::User(shown));
    }

    fn assistant(&mut self, said: Said<'a>) {
        self.give_the_assistant_its_turn();
        self.list.push(Step::Assistant(said));
    }

    fn give_the_assistant_its_turn(&mut self) {
        if self.list.last().is_none_or(Step::is_reply) {
            self.list.push(Step::User(Shown::text(GO_ON)));
        }
    }
}

/// The steps as the messages of a provider that has only the two roles, each with its role. A step
/// comes with whether a mark for the prompt cache belongs after it.
///
/// One mark writes this request to the cache. The other, where the last request ended, reads that
/// one: the provider itself looks back only 20 blocks.
pub(super) fn by_role<'s, 'a>(
    steps: &'s [Step<'a>],
) -> impl Iterator<Item = (&'static str, impl Iterator<Item = (&'s Step<'a>, bool)>)> {
    let last_reply = steps.iter().rposition(Step::is_reply);
    let mut passed = 0;
    steps.chunk_by(|a, b| a.is_reply() == b.is_reply()).map(move |same_role| {
        let ends = passed + 1..;
        passed += same_role.len();
        let marks = ends.map(move |end| end == steps.len() || Some(end) == last_reply);
        let role = if same_role.iter().any(Step::is_reply) { "assistant" } else { "user" };
        (role, same_role.iter().zip(marks))
    })
}
