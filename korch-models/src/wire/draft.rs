use std::ops::Range;

use korch_core::{Citation, Delta, Finish, ProviderToolUse, Reply, ToolCall, Usage};
use serde_json::Value;

use super::blocks::BlockList;
use super::think_tag::ThinkTag;
use super::{Reader, Turn, markup};
use crate::fault::Fault;
use crate::pricing::Bill;

const MAX_CALLS: usize = 4096;

/// A reply that is still coming.
pub(crate) struct Draft<'a> {
    pub turn: &'a Turn<'a>,
    pub(super) text: String,
    pub(super) reasoning: String,
    pub(super) calls: Vec<DraftCall>,
    pub(super) provider_tools: Vec<ProviderToolUse>,
    /// Blocks that have to go back as they came.
    pub(super) kept: Vec<Value>,
    /// The order in which all of those came.
    order: Vec<Slot>,
    citations: Vec<Cited>,
    tag: ThinkTag,
    /// The tag that closed the thinking, if that came in the text.
    pub(super) closing_tag: Option<&'static str>,
    is_muted: bool,
    pub(super) warnings: Vec<String>,
    pub(super) response_id: Option<Box<str>>,
    pub response_model: Option<Box<str>>,
    pub bill: Bill,
    /// Why the model stopped. Until this is known, the reply is not whole.
    pub(super) finish: Option<Finish>,
    /// How to ask for the rest, if the provider stopped halfway.
    pub continuation: Option<Continuation>,
    /// Whether the stream has said that nothing follows.
    pub closed: bool,
}

pub(super) struct DraftCall {
    pub id: String,
    pub name: String,
    pub arguments: String,
}

/// What a request for the rest of a reply has that the first did not.
pub(crate) struct Continuation {
    /// Further members of the body.
    pub members: Value,
    /// Whether the reply so far ends the conversation.
    pub repeats_reply: bool,
}

/// Text and reasoning have their length.
#[derive(Clone, Copy)]
enum Slot {
    Text(usize),
    Reasoning(usize),
    Call,
    ProviderTool,
    Kept,
}

struct Cited {
    /// The bytes of the text that it is for.
    range: Range<usize>,
    citation: Citation,
    /// The provider's own form, if that goes back.
    raw: Option<Value>,
}

impl<'a> Draft<'a> {
    pub fn new(turn: &'a Turn<'a>) -> Self {
        Self {
            turn,
            text: String::new(),
            reasoning: String::new(),
            calls: Vec::new(),
            provider_tools: Vec::new(),
            kept: Vec::new(),
            order: Vec::new(),
            citations: Vec::new(),
            tag: ThinkTag::new(turn.request.instructions),
            closing_tag: None,
            is_muted: false,
            warnings: Vec::new(),
            response_id: None,
            response_model: None,
            bill: Bill::default(),
            finish: None,
            continuation: None,
            closed: false,
        }
    }

    /// Adds text. Thinking that opens it in tags becomes reasoning.
    pub(super) fn say(&mut self, text: &str) {
        if !text.is_empty() {
            let mut tag = std::mem::take(&mut self.tag);
            tag.feed(text, &mut |piece| self.add(piece));
            self.tag = tag;
        }
    }

    pub(super) fn think(&mut self, text: &str) {
        self.add(Delta::Reasoning(text));
    }

    fn add(&mut self, piece: Delta<'_>) {
        let (whole, more, slot) = match piece {
            Delta::Text(more) => (&mut self.text, more, Slot::Text(more.len())),
            Delta::Reasoning(more) => (&mut self.reasoning, more, Slot::Reasoning(more.len())),
            _ => return,
        };
        if more.is_empty() {
            return;
        }
        whole.push_str(more);
        match (self.order.last_mut(), slot) {
            (Some(Slot::Text(bytes)), Slot::Text(more))
            | (Some(Slot::Reasoning(bytes)), Slot::Reasoning(more)) => *bytes += more,
            _ => self.order.push(slot),
        }
        if !self.is_muted {
            self.turn.request.emit(piece);
        }
    }

    /// Passes on the text that was held back because it might have begun a tag.
    pub(super) fn flush_text(&mut self) {
        let mut tag = std::mem::take(&mut self.tag);
        tag.flush(&mut |piece| self.add(piece));
        self.closing_tag = tag.closing().or(self.closing_tag);
        self.tag = tag;
    }

    /// Takes out the text and the reasoning, so that they can be added again in their true order.
    /// The listener, who has heard them, hears no more.
    pub(super) fn rewind(&mut self) -> (String, String) {
        self.flush_text();
        self.order.retain(|slot| !matches!(slot, Slot::Text(_) | Slot::Reasoning(_)));
        self.tag = ThinkTag::new(self.turn.request.instructions);
        self.is_muted = true;
        (std::mem::take(&mut self.text), std::mem::take(&mut self.reasoning))
    }

    pub(super) fn call(&mut self, id: &str, name: &str, arguments: &str) -> Result<(), Fault> {
        if self.calls.len() == MAX_CALLS {
            return Err(Fault::lasting(format!("the reply has over {MAX_CALLS} tool calls")));
        }
        let call = DraftCall { id: id.into(), name: name.into(), arguments: arguments.into() };
        self.calls.push(call);
        self.order.push(Slot::Call);
        Ok(())
    }

    /// Adds a call that has come in one piece.
    pub(super) fn whole_call(&mut self, id: &str, name: &str, args: &str) -> Result<(), Fault> {
        self.call(id, name, args)?;
        self.end_call(self.calls.len() - 1);
        Ok(())
    }

    /// Tells the listener that the call at this position is whole.
    pub(super) fn end_call(&self, index: usize) {
        if let Some(call) = self.calls.get(index) {
            self.announce(index, &call.name, &call.arguments);
        }
    }

    /// As [`end_call`](Self::end_call), for a call that is added only later.
    pub(super) fn announce(&self, index: usize, name: &str, arguments: &str) {
        let request = &self.turn.request;
        // `settle_text` would void it.
        let will_restart = || markup::end_of_unopened_thinking(&self.text, request).is_some();
        if request.deltas.is_some() && !(index == 0 && will_restart()) {
            request.emit(Delta::Call { index, name: &self.turn.names.real(name), arguments });
        }
    }

    /// Adds a use of the provider's own tool, and gives its position among them.
    pub(super) fn provider_tool(&mut self, used: ProviderToolUse) -> usize {
        self.provider_tools.push(used);
        self.order.push(Slot::ProviderTool);
        self.provider_tools.len() - 1
    }

    /// Adds a use that the provider reports only after the text that it led to.
    pub(super) fn earlier_provider_tool(&mut self, used: ProviderToolUse) {
        self.provider_tools.insert(0, used);
        let before_tools = |slot: &&Slot| matches!(slot, Slot::Reasoning(_));
        let at = self.order.iter().take_while(before_tools).count();
        self.order.insert(at, Slot::ProviderTool);
    }

    /// Adds a block that goes back, and gives its position among them.
    pub(super) fn keep(&mut self, block: Value) -> usize {
        self.kept.push(block);
        self.order.push(Slot::Kept);
        self.kept.len() - 1
    }

    /// Gives a source for these bytes of the text. A range past its end means the end.
    pub(super) fn cite(&mut self, range: Range<usize>, citation: Citation, raw: Option<Value>) {
        self.citations.push(Cited { range, citation, raw });
    }

    /// Notes the provider's names for the reply and its model, the first time that it gives them.
    pub(super) fn identify(&mut self, id: &str, model: &str) {
        for (known, new) in [(&mut self.response_id, id), (&mut self.response_model, model)] {
            if known.is_none() && !new.is_empty() {
                *known = Some(new.into());
            }
        }
    }

    /// Takes the totals so far. Some servers send empty ones after the true ones.
    pub(super) fn count(&mut self, input: u64, [read, written]: [u64; 2], output: u64) {
        if (input, output) != (0, 0) {
            let usage = &mut self.bill.usage;
            *usage = Usage::new(input, output);
            (usage.cached_input_tokens, usage.cache_write_tokens) = (read, written);
        }
    }

    /// Ends the reply; as done, unless a reason was given.
    pub(super) fn close(&mut self) {
        self.finish.get_or_insert_default();
        self.closed = true;
    }

    /// Makes ready for the response that goes on with this reply.
    pub fn reopen(&mut self) {
        self.finish = None;
        self.closed = false;
    }

    /// Once the text is whole, takes out of it what the model's server should have.
    fn settle_text(&mut self) {
        self.flush_text();
        let kept = markup::without_end_token(&self.text).len();
        self.text.truncate(kept);
        let Some((closing, at)) = markup::end_of_unopened_thinking(&self.text, &self.turn.request)
        else {
            return;
        };
        let (text, reasoning) = self.rewind();
        let others = std::mem::take(&mut self.order);
        self.turn.request.emit(Delta::Restart);
        self.is_muted = false;
        self.think(&(reasoning + &text[..at]));
        self.add(Delta::Text(text[at + closing.len()..].trim_start()));
        self.order.extend(others);
        self.closing_tag = Some(closing);
    }

    /// Visits the parts in order, with the text cut wherever a citation begins or ends.
    fn each_part(&self, mut visit: impl FnMut(Part<'_>)) {
        let place = |at: usize| self.text.floor_char_boundary(at);
        let mut citations: Vec<&Cited> = self.citations.iter().collect();
        citations.sort_by_key(|cited| cited.range.end);
        let ranges = citations.iter().map(|cited| &cited.range);
        let mut cuts: Vec<usize> = ranges.flat_map(|it| [place(it.start), place(it.end)]).collect();
        cuts.sort_unstable();
        let mut citations = citations.as_slice();
        let (mut text_at, mut reasoning) = (0, self.reasoning.as_str());
        let (mut calls, mut tools, mut kept) =
            (self.calls.iter(), self.provider_tools.iter(), self.kept.iter());
        for slot in &self.order {
            match *slot {
                Slot::Text(bytes) => {
                    let end = place(text_at + bytes);
                    while text_at < end {
                        let cut = cuts.get(cuts.partition_point(|cut| *cut <= text_at));
                        let to = cut.map_or(end, |cut| end.min(*cut));
                        let due = citations.partition_point(|cited| place(cited.range.end) <= to);
                        visit(Part::Text(&self.text[text_at..to], &citations[..due]));
                        (text_at, citations) = (to, &citations[due..]);
                    }
                }
                Slot::Reasoning(bytes) => {
                    let (piece, rest) = reasoning.split_at(reasoning.floor_char_boundary(bytes));
                    reasoning = rest;
                    visit(Part::Reasoning(piece));
                }
                Slot::Call if let Some(call) = calls.next() => visit(Part::Call(call)),
                Slot::ProviderTool if let Some(used) = tools.next() => visit(Part::Tool(used)),
                Slot::Kept if let Some(block) = kept.next() => visit(Part::Kept(block)),
                _ => {}
            }
        }
    }

    /// The kept blocks with their places, as [`each_block`](super::blocks::each_block) takes them.
    pub(super) fn blocks(&self) -> Value {
        let mut list = BlockList::default();
        self.each_part(|part| match part {
            Part::Text(_, cited) => list.text(cited.iter().flat_map(|it| &it.raw).collect()),
            Part::Call(_) => list.call(),
            Part::Kept(block) if !block.is_null() => list.kept(block),
            _ => {}
        });
        list.into_value()
    }

    /// The reply, once this reader has had the last event of a response.
    pub fn reply_from(&mut self, reader: &mut impl Reader) -> Result<Reply, Fault> {
        self.settle_text();
        reader.end(self);
        let data = reader.data(self);
        let broken = || Fault::passing("the stream broke off before the reply's end");
        let mut reply = Reply::default();
        reply.finish = self.finish.clone().ok_or_else(broken)?;
        self.each_part(|part| match part {
            Part::Text(text, cited) => {
                reply.push_text(text, cited.iter().map(|it| it.citation.clone()).collect());
            }
            Part::Reasoning(text) => reply.push_reasoning(text),
            Part::Call(call) => {
                let name = self.turn.names.real(&call.name);
                reply.push_call(ToolCall::new(name, call.arguments.as_str()).with_id(&call.id));
            }
            Part::Tool(used) => reply.push_provider_tool(used.clone()),
            Part::Kept(_) => {}
        });
        let (origin, is_marked) = self.turn.origin();
        if is_marked || !data.is_null() || reply.reasoning.is_some() {
            let reasoning = reply.reasoning.get_or_insert_default();
            (reasoning.origin, reasoning.data) = (origin, data);
        }
        reply.warnings.clone_from(&self.warnings);
        reply.response_id.clone_from(&self.response_id);
        reply.response_model.clone_from(&self.response_model);
        Ok(reply)
    }
}

enum Part<'a> {
    Text(&'a str, &'a [&'a Cited]),
    Reasoning(&'a str),
    Call(&'a DraftCall),
    Tool(&'a ProviderToolUse),
    Kept(&'a Value),
}
