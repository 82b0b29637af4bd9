//! A part of a conversation, retold for a summariser in as many passes as it takes.

use std::collections::VecDeque;

use korch_core::{Content, FileKind, Message};
use korch_journal::Transcript;

/// What is still to be summarised: a passage for each message, or for each file of one.
pub(super) struct Story(VecDeque<Message>);

impl Story {
    pub fn new<'a>(messages: impl Iterator<Item = &'a Message>) -> Self {
        let mut passages = VecDeque::new();
        for message in messages {
            passages.push_back(Message::user(retell(message)));
            passages.extend(message.files().iter().map(|file| match file.tagged_text() {
                Some(text) => Message::user(text),
                None if file.kind() == FileKind::Image => {
                    Message::user(Content::default().file(file.clone()))
                }
                // It may be what filled the window, and a summariser that refused it would end the run.
                None => Message::user(format!("(With a file, which is not shown: {file})\n\n")),
            }));
        }
        Self(passages)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds the first passages that fit in so many bytes, and at least one. Returns how many there
    /// are, and their weight. A passage that is too long by itself becomes two.
    pub fn tell(&mut self, room: usize, told: &mut Content) -> (usize, usize) {
        if let Some(long) = self.0.pop_front_if(|first| first.text().len() > room) {
            let (start, rest) = long.text().split_at(long.text().ceil_char_boundary(room));
            self.0.push_front(Message::user(rest));
            self.0.push_front(Message::user(start));
        }
        let mut count = 0;
        let mut bytes = 0;
        for passage in &self.0 {
            let weight = Transcript::weight(passage);
            if count > 0 && bytes + weight > room {
                break;
            }
            if let Message::User(content) = passage {
                told.append(content);
            }
            count += 1;
            bytes += weight;
        }
        (count, bytes)
    }

    /// So many passages have been summarised.
    pub fn advance(&mut self, count: usize) {
        self.0.drain(..count);
    }
}

fn retell(message: &Message) -> String {
    match message {
        Message::User(content) => format!("User: {}\n\n", content.text),
        Message::Tool(result) => format!("Result of {}: {}\n\n", result.tool, result.content.text),
        Message::Assistant(reply) => {
            let mut told = format!("Agent: {}", reply.text);
            for used in reply.provider_tools() {
                told += &format!("\nUses {} with {}: {}", used.name, used.input, used.output);
            }
            for call in &reply.calls {
                told += &format!("\nCalls {} with {}", call.name, call.arguments.as_str());
            }
            told + "\n\n"
        }
    }
}
