//! Keeps the order of a reply's parts.

use super::call::ToolCall;
use super::parts::{Citation, Order, ProviderToolUse, ReplyPart, Slot};
use super::reply::Reply;
use crate::secrets::Secrets;

/// Cuts a text into the pieces that it was made of.
struct Pieces<'a> {
    rest: &'a str,
    left: usize,
    is_rewritten: bool,
}

impl<'a> Pieces<'a> {
    fn new(text: &'a str, lengths: impl Iterator<Item = usize>) -> Self {
        let (left, total) = lengths
            .fold((0, 0_usize), |(left, total), bytes| (left + 1, total.saturating_add(bytes)));
        Self { rest: text, left, is_rewritten: total != text.len() }
    }

    /// A rewritten text has no pieces any more, so all of it stands in the place of the last.
    fn next(&mut self, bytes: usize) -> &'a str {
        self.left = self.left.saturating_sub(1);
        let end = match self.left {
            0 => self.rest.len(),
            _ if self.is_rewritten => 0,
            _ => self.rest.floor_char_boundary(bytes),
        };
        let (piece, rest) = self.rest.split_at(end);
        self.rest = rest;
        piece
    }
}

fn pieces<'a>(slots: &[Slot], text: &'a str, reasoning: &'a str) -> (Pieces<'a>, Pieces<'a>) {
    let of_text = slots.iter().filter_map(|slot| match slot {
        Slot::Text { bytes, .. } => Some(*bytes),
        _ => None,
    });
    let of_reasoning = slots.iter().filter_map(|slot| match slot {
        Slot::Reasoning { bytes } => Some(*bytes),
        _ => None,
    });
    (Pieces::new(text, of_text), Pieces::new(reasoning, of_reasoning))
}

/// Moves the first piece, so that a text of one piece is never copied.
fn append(whole: &mut String, piece: String) {
    if whole.is_empty() { *whole = piece } else { whole.push_str(&piece) }
}

impl Reply {
    /// The reply in the order that it was written.
    ///
    /// The fields have the last word: a rewritten `text` stands whole where the text ended, with no
    /// citations, and calls that were added come last.
    pub fn parts(&self) -> impl Iterator<Item = ReplyPart<'_>> {
        let mut slots = self.slots().iter();
        let (mut text, mut reasoning) = pieces(self.slots(), &self.text, self.reasoning_text());
        let mut calls = self.calls.iter();
        let parts = std::iter::from_fn(move || {
            Some(match slots.next() {
                Some(Slot::Text { bytes, citations }) => Some(ReplyPart::Text {
                    text: text.next(*bytes),
                    citations: if text.is_rewritten { &[] } else { citations },
                }),
                Some(Slot::Reasoning { bytes }) => {
                    Some(ReplyPart::Reasoning(reasoning.next(*bytes)))
                }
                Some(Slot::Call) => calls.next().map(ReplyPart::Call),
                Some(Slot::ProviderTool(used)) => Some(ReplyPart::ProviderTool(used)),
                // What has no slot follows in the usual order.
                None if !reasoning.rest.is_empty() => Some(ReplyPart::Reasoning(reasoning.next(0))),
                None if !text.rest.is_empty() => {
                    Some(ReplyPart::Text { text: text.next(0), citations: &[] })
                }
                None => Some(ReplyPart::Call(calls.next()?)),
            })
        });
        parts.flatten().filter(|part| {
            !matches!(part, ReplyPart::Text { text: "", .. } | ReplyPart::Reasoning(""))
        })
    }

    /// The sources that the model cited, in order.
    pub fn citations(&self) -> impl Iterator<Item = &Citation> {
        self.slots().iter().flat_map(|slot| match slot {
            Slot::Text { citations, .. } => citations.as_slice(),
            _ => &[],
        })
    }

    /// The uses of tools that the provider ran itself, in order.
    pub fn provider_tools(&self) -> impl Iterator<Item = &ProviderToolUse> {
        self.slots().iter().filter_map(|slot| match slot {
            Slot::ProviderTool(used) => Some(used),
            _ => None,
        })
    }

    /// Adds a part of text, with the sources that it cites.
    pub fn push_text(&mut self, text: impl Into<String>, citations: Vec<Citation>) {
        let text = text.into();
        if !text.is_empty() {
            let is_usual = self.text.is_empty() && self.calls.is_empty() && citations.is_empty();
            self.push_slot(Slot::Text { bytes: text.len(), citations }, is_usual);
            append(&mut self.text, text);
        }
    }

    /// Adds a part of reasoning.
    pub fn push_reasoning(&mut self, text: impl Into<String>) {
        let text = text.into();
        if !text.is_empty() {
            let is_usual =
                self.reasoning_text().is_empty() && self.text.is_empty() && self.calls.is_empty();
            self.push_slot(Slot::Reasoning { bytes: text.len() }, is_usual);
            append(&mut self.reasoning.get_or_insert_default().text, text);
        }
    }

    /// Adds a call.
    pub fn push_call(&mut self, call: ToolCall) {
        self.push_slot(Slot::Call, true);
        self.calls.push(call);
    }

    /// Adds a use of a tool that the provider ran itself.
    pub fn push_provider_tool(&mut self, used: ProviderToolUse) {
        self.push_slot(Slot::ProviderTool(used), false);
    }

    fn slots(&self) -> &[Slot] {
        self.order.as_ref().map_or(&[], |order| &order.0)
    }

    fn push_slot(&mut self, slot: Slot, is_usual: bool) {
        if let Some(order) = &mut self.order {
            order.0.push(slot);
        } else if !is_usual {
            let so_far = self.parts().map(|part| match part {
                ReplyPart::Text { text, .. } => {
                    Slot::Text { bytes: text.len(), citations: Vec::new() }
                }
                ReplyPart::Reasoning(text) => Slot::Reasoning { bytes: text.len() },
                ReplyPart::Call(_) => Slot::Call,
                ReplyPart::ProviderTool(used) => Slot::ProviderTool(used.clone()),
            });
            self.order = Some(Box::new(Order(so_far.chain([slot]).collect())));
        }
    }

    /// Masks what the slots hold, and gives each the length that its text will have once masked.
    /// A secret across two parts makes the text count as rewritten.
    pub(super) fn mask_order(&mut self, secrets: &Secrets) {
        let Some(Order(slots)) = self.order.as_deref_mut() else { return };
        let reasoning = self.reasoning.as_ref().map_or("", |reasoning| &reasoning.text);
        let (mut text, mut reasoning) = pieces(slots, &self.text, reasoning);
        let measure = |pieces: &mut Pieces<'_>, bytes: &mut usize| {
            if !pieces.is_rewritten {
                *bytes = secrets.mask(pieces.next(*bytes)).len();
            }
        };
        for slot in slots {
            match slot {
                Slot::Text { bytes, citations } => {
                    measure(&mut text, bytes);
                    citations.iter_mut().for_each(|citation| citation.mask(secrets));
                }
                Slot::Reasoning { bytes } => measure(&mut reasoning, bytes),
                Slot::Call => {}
                Slot::ProviderTool(used) => used.mask(secrets),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{MASK, Secret};

    fn outline(reply: &Reply) -> Vec<String> {
        let parts = reply.parts().map(|part| match part {
            ReplyPart::Text { text, citations } => format!("{text}{}", "*".repeat(citations.len())),
            ReplyPart::Reasoning(text) => format!("({text})"),
            ReplyPart::Call(call) => format!("{}#{}", call.name, call.id),
            ReplyPart::ProviderTool(used) => format!("[{}]", used.name),
        });
        parts.collect()
    }

    fn interleaved(word: &str) -> Reply {
        let source = Citation::new(format!("https://example.com/{word}"), word);
        let mut search = ProviderToolUse::new("search", json!({"query": word}));
        (search.output, search.sources) = (word.into(), vec![source.clone()]);
        let mut reply = Reply::default();
        reply.push_reasoning(word);
        reply.push_text(word, Vec::new());
        reply.push_provider_tool(search);
        reply.push_reasoning("so");
        reply.push_text("Found.", vec![source]);
        reply.push_call(ToolCall::new("save", json!({"it": word})));
        reply.push_text("Saving.", Vec::new());
        reply
    }

    #[test]
    fn the_usual_order_is_not_stored() {
        let mut reply = Reply::default();
        reply.push_reasoning("hmm");
        reply.push_text("Hi", Vec::new());
        reply.push_call(ToolCall::new("a", "{}"));
        reply.push_call(ToolCall::new("b", "{}"));
        assert_eq!(outline(&reply), ["(hmm)", "Hi", "a#", "b#"]);
        assert_eq!(json!(reply).get("order"), None);
        assert_eq!(json!(Reply::say("Hi")), json!({"text": "Hi"}));
    }

    #[test]
    fn any_other_order_is_kept_through_json() {
        let reply: Reply = serde_json::from_value(json!(interleaved("Hi"))).unwrap();
        let expected = ["(Hi)", "Hi", "[search]", "(so)", "Found.*", "save#", "Saving."];
        assert_eq!(outline(&reply), expected);
        assert_eq!((&*reply.text, reply.reasoning_text()), ("HiFound.Saving.", "Hiso"));
        assert_eq!((reply.citations().count(), reply.provider_tools().count()), (1, 1));
    }

    #[test]
    fn rewritten_fields_win() {
        let mut reply = interleaved("Hi");
        reply.text = "天".into();
        reply.calls[0].id = "7".into();
        reply.calls.push(ToolCall::new("more", "{}"));
        assert_eq!(outline(&reply), ["(Hi)", "[search]", "(so)", "save#7", "天", "more#"]);
        reply.calls.clear();
        reply.reasoning = None;
        reply.text = "天".repeat(5);
        assert_eq!(outline(&reply), ["[search]", "天天*", "天天天"]);
    }

    #[test]
    fn masking_reaches_every_part_and_keeps_the_order() {
        let secrets: Secrets = [Secret::from("sesame-1234")].into_iter().collect();
        let mut reply = interleaved("sesame-1234");
        reply.mask(&secrets);
        assert_eq!(reply, interleaved(MASK));

        reply.mask(&[Secret::from("Found.Sav")].into_iter().collect());
        assert_eq!(outline(&reply).last(), Some(&format!("{MASK}{MASK}ing.")));
    }
}
