//! What an agent says, in korch's terms.

use a2a::{Message, Part, PartContent};
use korch_core::{Content, File, Secrets, ToolOutput};
use serde_json::Value;

/// How much of an agent's words goes into an error or a line of progress.
pub(super) const EXCERPT_BYTES: usize = 2 << 10;

/// The start of a text. It is masked first, since half a secret would not be found later.
pub(super) fn excerpt(secrets: &Secrets, text: &str, bytes: usize) -> String {
    let text = secrets.mask(text);
    let start = &text[..text.floor_char_boundary(bytes)];
    if start.len() < text.len() { format!("{start}… (cut)") } else { start.into() }
}

/// A message as text alone, with its data as JSON and its files by name.
pub(super) fn words(message: Option<&Message>) -> String {
    let parts = message.iter().flat_map(|message| &message.parts);
    Vec::from_iter(parts.map(as_text)).join("\n")
}

/// A person's answer: data if it is a JSON object and the question came with data, or else text.
pub(super) fn answer_part(question: Option<&Message>, answer: &str) -> Part {
    let mut parts = question.iter().flat_map(|message| &message.parts);
    let has_data = parts.any(|part| matches!(part.content, PartContent::Data(_)));
    let data = answer.parse().ok().filter(|data: &Value| has_data && data.is_object());
    data.map_or_else(|| Part::text(answer), Part::data)
}

fn as_text(part: &Part) -> String {
    let facts = part.filename.iter().chain(&part.media_type).map(|fact| format!(", {fact}"));
    match &part.content {
        PartContent::Text(text) => text.clone(),
        PartContent::Data(data) => data.to_string(),
        PartContent::Url(url) => format!("(a link to a file{}: {url})", String::from_iter(facts)),
        PartContent::Raw(bytes) => {
            format!(
                "(a file of {} bytes that is not shown{})",
                bytes.len(),
                String::from_iter(facts)
            )
        }
    }
}

/// Collects artifacts and messages into a call's result.
#[derive(Default)]
pub(super) struct Output {
    content: Content,
    data: Vec<Value>,
}

impl Output {
    /// An artifact's text may have been streamed in pieces, so nothing is put between them.
    pub fn artifact(&mut self, parts: Vec<Part>) {
        let mut follows_text = false;
        for part in parts {
            let is_text = part.as_text().is_some();
            self.add(part, is_text && follows_text);
            follows_text = is_text;
        }
    }

    pub fn message(&mut self, message: Message) {
        for part in message.parts {
            self.add(part, false);
        }
    }

    pub fn text(&self) -> &str {
        &self.content.text
    }

    fn add(&mut self, part: Part, goes_on: bool) {
        if let PartContent::Data(data) = part.content {
            return self.data.push(data);
        }
        if let PartContent::Raw(bytes) = &part.content
            && let Ok(file) = File::from_bytes(bytes)
        {
            return self.content.push_file(file.named(part.filename.unwrap_or_default()));
        }
        if !goes_on && !self.content.text.is_empty() {
            self.content.push_text("\n");
        }
        self.content.push_text(&as_text(&part));
    }
}

impl From<Output> for ToolOutput {
    fn from(Output { content, mut data }: Output) -> Self {
        let mut output = Self::from(content);
        output.structured = if data.len() > 1 { Some(data.into()) } else { data.pop() };
        output
    }
}
