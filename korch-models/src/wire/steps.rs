//! A conversation in the shape that providers and chat templates insist on: it begins with the
//! user, ends with the user or a tool, and its roles alternate.

use std::borrow::Cow;
use std::sync::LazyLock;

use korch_core::{Content, ContentPart, File, FileKind, Message, Reasoning, Reply, ToolResult};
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
    /// The binary files, each with the length of the text before it.
    pub files: Vec<(usize, &'a File)>,
}

pub(super) enum Piece<'a> {
    Text(&'a str),
    File(&'a File),
}

impl<'a> Shown<'a> {
    fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self { text: text.into(), files: Vec::new() }
    }

    /// The content with its text files as text, and a note for the others that are not sent.
    fn new(content: &'a Content, mut is_sent: impl FnMut(&File) -> bool) -> Self {
        let mut shown = Self::text(content.text.as_str());
        let mut at = 0;
        let mut left_out = Vec::new();
        for part in content.parts() {
            match part {
                ContentPart::Text(text) => at += text.len(),
                ContentPart::File(file) => match file.tagged_text() {
                    Some(text) => {
                        shown.text.to_mut().insert_str(at, &text);
                        at += text.len();
                    }
                    None if is_sent(file) => shown.files.push((at, file)),
                    None => left_out.push(file.to_string()),
                },
                _ => {}
            }
        }
        if !left_out.is_empty() {
            let gap = if shown.text.is_empty() { "" } else { "\n" };
            let note =
                format!("{gap}[left out, as the model could not take it: {}]", left_out.join("; "));
            shown.text.to_mut().push_str(&note);
        }
        if shown.text.trim_start().is_empty() {
            shown.text = if shown.files.is_empty() { "[empty]" } else { "[see the file]" }.into();
            shown.files.iter_mut().for_each(|(at, _)| *at = shown.text.len());
        }
        shown
    }

    fn append(&mut self, more: Self) {
        let text = self.text.to_mut();
        text.push_str("\n\n");
        self.files.extend(more.files.into_iter().map(|(at, file)| (text.len() + at, file)));
        text.push_str(&more.text);
    }

    /// The text and the files in their order. Blank text between files is left out.
    pub(super) fn pieces(&self) -> impl Iterator<Item = Piece<'_>> {
        let files = self.files.iter().map(|(at, file)| (*at, Some(*file)));
        let mut from = 0;
        files.chain([(self.text.len(), None)]).flat_map(move |(to, file)| {
            let text = &self.text[std::mem::replace(&mut from, to)..to];
            let text = (!text.trim_start().is_empty()).then_some(Piece::Text(text));
            text.into_iter().chain(file.map(Piece::File))
        })
    }

    /// For a provider that takes text and files apart: the text, with a number where each file
    /// stands if they do not all come last.
    pub(super) fn text_with_marks(&self) -> Cow<'_, str> {
        if self.files.first().is_none_or(|(at, _)| *at == self.text.len()) {
            return Cow::Borrowed(&self.text);
        }
        let mut number = 0;
        let marked = self.pieces().map(|piece| match piece {
            Piece::Text(text) => text.into(),
            Piece::File(file) => {
                number += 1;
                let noun = if file.kind() == FileKind::Image { "image" } else { "file" };
                format!("[{noun} {number}]")
            }
        });
        marked.collect::<String>().into()
    }

    /// Takes the files out, and gives them under a caption.
    fn take_files(&mut self, caption: String) -> Self {
        self.text = self.text_with_marks().into_owned().into();
        let files = self.files.drain(..).map(|(_, file)| (caption.len(), file)).collect();
        Self { text: caption.into(), files }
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
    let mut images_to_skip = turn.images_left_out();
    let mut show = |at: usize, content: &'a Content| {
        Shown::new(content, |file| match file.kind() {
            FileKind::Image if images_to_skip > 0 => {
                images_to_skip -= 1;
                false
            }
            FileKind::Image => true,
            _ => turn.sends_document(at, file),
        })
    };
    let mut moved_files = Vec::new();
    for (at, message) in messages.iter().enumerate() {
        match message {
            Message::User(content) => steps.user(show(at, content)),
            Message::Assistant(reply) if reply.is_blank() => {}
            Message::Assistant(reply) => steps.assistant(Said::new(reply, turn.reasoning_at(at))),
            Message::Tool(result) => {
                let mut shown = show(at, &result.content);
                if shown.files.iter().any(|(_, file)| !W::takes_in_results(file, turn.config)) {
                    let tool = turn.names.on_wire(&result.tool);
                    let caption = format!("From the result of the tool {tool}:");
                    moved_files.push(shown.take_files(caption));
                }
                steps.list.push(Step::Result(result, shown));
                if !matches!(messages.get(at + 1), Some(Message::Tool(_))) {
                    moved_files.drain(..).for_each(|files| steps.user(files));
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
