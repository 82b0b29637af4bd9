//! Keeps a provider's own blocks with a reply, and puts them back between its text and its calls.
//!
//! The list that is kept has an entry `{place, block}` for each block. Its `place` is 0 before all
//! text and calls, and else 1 more than the calls before it. Where the text is not one piece before
//! the calls, or has citations to go back, each piece has an entry `{place, citations}` too.

use korch_core::{Reply, ReplyPart, ToolCall};
use serde_json::{Value, json};

use super::tools::schema::list;

/// One part of a reply, in the order that it goes back.
pub(super) enum Block<'a> {
    Kept(&'a Value),
    /// With its citations in the provider's own form.
    Text(&'a str, &'a [Value]),
    /// With its position among the calls.
    Call(usize, &'a ToolCall),
}

/// Makes the list from a reply's parts.
#[derive(Default)]
pub(super) struct BlockList {
    entries: Vec<Value>,
    calls: usize,
    texts: usize,
    text_matters: bool,
}

impl BlockList {
    fn place(&self) -> usize {
        if self.calls + self.texts == 0 { 0 } else { self.calls + 1 }
    }

    pub fn kept(&mut self, block: &Value) {
        self.entries.push(json!({"place": self.place(), "block": block}));
    }

    pub fn text(&mut self, citations: Vec<&Value>) {
        self.text_matters |= self.place() > 0 || !citations.is_empty();
        self.entries.push(json!({"place": self.place(), "citations": citations}));
        self.texts += 1;
    }

    pub fn call(&mut self) {
        self.calls += 1;
    }

    /// `null` if the reply's fields say it all.
    pub fn into_value(mut self) -> Value {
        self.entries.retain(|entry| self.text_matters || !is_text(entry));
        if self.entries.is_empty() { Value::Null } else { self.entries.into() }
    }
}

fn is_text(entry: &Value) -> bool {
    entry.get("block").is_none()
}

/// Visits the blocks of a reply. Blank text is left out, as providers refuse it.
pub(super) fn each_block<'a>(reply: &'a Reply, kept: &'a Value, mut visit: impl FnMut(Block<'a>)) {
    let mut visit = |block: Block<'a>| {
        if !matches!(block, Block::Text(text, _) if text.trim_start().is_empty()) {
            visit(block);
        }
    };
    let entries = list(kept);
    let places_for_text = entries.iter().filter(|entry| is_text(entry)).count();
    let pieces = reply.parts().filter_map(|part| match part {
        ReplyPart::Text { text, citations } => Some((text, !citations.is_empty())),
        _ => None,
    });
    let pieces: Vec<_> = pieces.take(places_for_text).collect();
    // A text that was rewritten is one piece, and takes the last place.
    let vacant = std::iter::repeat_n(("", false), places_for_text - pieces.len());
    let mut pieces = vacant.chain(pieces);
    let mut whole_text = (places_for_text == 0).then_some(Block::Text(&reply.text, &[]));
    let mut calls = reply.calls.iter().enumerate().peekable();
    for entry in entries {
        let place = entry["place"].as_u64().unwrap_or_default();
        if let Some(text) = whole_text.take_if(|_| place > 0) {
            visit(text);
        }
        while let Some((at, call)) = calls.next_if(|(at, _)| (*at as u64) + 1 < place) {
            visit(Block::Call(at, call));
        }
        if !is_text(entry) {
            visit(Block::Kept(&entry["block"]));
        } else if let Some((text, is_cited)) = pieces.next() {
            visit(Block::Text(text, if is_cited { list(&entry["citations"]) } else { &[] }));
        }
    }
    whole_text.into_iter().chain(calls.map(|(at, call)| Block::Call(at, call))).for_each(visit);
}
