//! All that one conversation has read and written, in order. It is indexed when first asked, and
//! then only by what is new, so a question costs the same however long it is.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use korch_core::{Content, ToolCall, ToolResult};
use korch_journal::{FoundIn, Untrusted};
use serde_json::Value;

use super::addresses::{addresses, cores, for_each_address};
use super::words::{for_each_text, stands_at, words};

/// At how many of the latest places of its rarest word a phrase is looked for.
const MAX_PLACES: usize = 256;

/// Text that is shared with the journal where it can be.
pub(crate) enum Text {
    Result(Arc<ToolResult>),
    Message(Arc<Content>),
    Owned(String),
}

impl Text {
    fn as_str(&self) -> &str {
        match self {
            Self::Result(result) => &result.content.text,
            Self::Message(content) => &content.text,
            Self::Owned(text) => text,
        }
    }
}

enum Line {
    Read(Text, FoundIn),
    /// What the model gave a tool once it was untrusted. The tool may give that back, and it must
    /// not count as seen or trusted for having made that round trip.
    Wrote(Value),
    /// The same, for addresses alone, of any other text of an untrusted model.
    Said(Value),
    /// The same for the addresses that another model made up.
    Coined(Arc<Untrusted>),
    /// Those of a text of which many conversations each read a part. They are not copied.
    CoinedForMany(Arc<Untrusted>),
}

#[derive(Default)]
pub(crate) struct Ledger {
    lines: Vec<Line>,
    urls: UrlIndex,
    words: WordIndex,
}

#[derive(Default)]
struct UrlIndex {
    lines: usize,
    seen: HashSet<Box<str>>,
    /// In lower case.
    written: HashSet<String>,
    shared: Vec<Arc<Untrusted>>,
}

#[derive(Default)]
struct WordIndex {
    lines: usize,
    /// Where each word of the trusted texts stands: the line, and the place in it.
    places: HashMap<Box<str>, Vec<(usize, usize)>>,
    /// In lower case.
    written: HashSet<String>,
}

impl Ledger {
    pub fn read(&mut self, text: Text, origin: FoundIn) {
        self.lines.push(Line::Read(text, origin));
    }

    pub fn wrote(&mut self, call: &ToolCall) {
        self.lines.extend(call.arguments.parse().map(Line::Wrote));
    }

    pub fn said(&mut self, text: Value) {
        self.lines.push(Line::Said(text));
    }

    pub fn coined(&mut self, mark: &Arc<Untrusted>, is_for_many: bool) {
        let line = if is_for_many { Line::CoinedForMany } else { Line::Coined };
        self.lines.push(line(mark.clone()));
    }

    /// Whether it has read this address, which has no scheme, word for word.
    pub fn has_seen(&mut self, address: &str) -> bool {
        let UrlIndex { lines, seen, written, shared } = &mut self.urls;
        for line in &self.lines[*lines..] {
            match line {
                Line::Wrote(text) | Line::Said(text) => for_each_address(text, &mut |address| {
                    if !seen.contains(address) {
                        written.insert(address.to_lowercase());
                    }
                }),
                Line::Coined(mark) => written.extend(mark.coined.iter().cloned()),
                Line::CoinedForMany(mark) if shared.iter().any(|it| Arc::ptr_eq(it, mark)) => {}
                Line::CoinedForMany(mark) => shared.push(mark.clone()),
                Line::Read(text, _) => {
                    let is_written = |core: &str| {
                        written.contains(core) || shared.iter().any(|it| it.coined.contains(core))
                    };
                    for address in addresses(text.as_str()) {
                        if !seen.contains(address)
                            && !cores(&address.to_lowercase()).any(is_written)
                        {
                            seen.insert(address.into());
                        }
                    }
                }
            }
        }
        *lines = self.lines.len();
        seen.contains(address)
    }

    /// The trusted text in which the value stands as whole words.
    pub fn trusted_origin(&mut self, value: &str) -> Option<FoundIn> {
        self.index_words();
        let places =
            words(value).map(|(offset, word)| Some((offset, self.words.places.get(word)?)));
        let (offset, rarest) =
            places.collect::<Option<Vec<_>>>()?.into_iter().min_by_key(|(_, it)| it.len())?;
        rarest.iter().rev().take(MAX_PLACES).find_map(|(line, place)| match &self.lines[*line] {
            Line::Read(text, origin)
                if stands_at(text.as_str(), place.checked_sub(offset)?, value) =>
            {
                Some(origin.clone())
            }
            _ => None,
        })
    }

    fn index_words(&mut self) {
        let WordIndex { lines, places, written } = &mut self.words;
        for (number, line) in self.lines.iter().enumerate().skip(*lines) {
            match line {
                Line::Wrote(args) => for_each_text(args, &mut |text| {
                    written.extend(words(text).map(|(_, word)| word.to_lowercase()));
                }),
                Line::Read(text, origin) if origin.is_trusted() => {
                    for (place, word) in words(text.as_str()) {
                        if let Some(known) = places.get_mut(word) {
                            known.push((number, place));
                        } else if *origin == FoundIn::Person
                            || !written.contains(&word.to_lowercase())
                        {
                            places.insert(word.into(), vec![(number, place)]);
                        }
                    }
                }
                _ => {}
            }
        }
        *lines = self.lines.len();
    }

    /// The first untrusted text that holds the value. It reads them all, so it is only for a pause.
    pub fn untrusted_origin(&self, value: &str) -> Option<FoundIn> {
        self.lines.iter().find_map(|line| match line {
            Line::Read(text, origin @ FoundIn::Untrusted { .. })
                if text.as_str().contains(value) =>
            {
                Some(origin.clone())
            }
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_phrase_of_common_words_is_looked_for_up_to_a_limit() {
        let mut ledger = Ledger::default();
        ledger.read(Text::Owned("to do".into()), FoundIn::Person);
        ledger.read(Text::Owned("do, to, ".repeat(MAX_PLACES - 1)), FoundIn::Person);
        assert_eq!(ledger.trusted_origin("to do"), Some(FoundIn::Person));
        ledger.read(Text::Owned("do, to".into()), FoundIn::Person);
        assert_eq!(ledger.trusted_origin("to do"), None);
    }
}
