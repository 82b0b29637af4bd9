//! All that one conversation has read and written, in order. It is indexed when first asked, and
//! then only by what is new, so a question costs the same however long it is.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use korch_core::{ToolCall, ToolResult};
use korch_journal::FoundIn;
use serde_json::Value;

use super::addresses::{addresses, urls_in_arguments, without_scheme};
use super::words::{stands_at, words};

/// Text that is shared with the journal where it can be.
pub(crate) enum Text {
    Result(Arc<ToolResult>),
    Owned(String),
}

impl Text {
    fn as_str(&self) -> &str {
        match self {
            Self::Result(result) => &result.content.text,
            Self::Owned(text) => text,
        }
    }
}

enum Line {
    Read(Text, FoundIn),
    /// What the model gave a tool once it was untrusted. The tool may give that back, and it must
    /// not count as seen or trusted for having made that round trip.
    Wrote(Value),
    /// The same for the URLs that another model made up.
    Coined(Vec<String>),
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

    pub fn coined(&mut self, urls: &[String]) {
        self.lines.extend((!urls.is_empty()).then(|| Line::Coined(urls.to_vec())));
    }

    /// Whether it has read this URL, word for word.
    pub fn has_seen(&mut self, url: &str) -> bool {
        let UrlIndex { lines, seen, written } = &mut self.urls;
        for line in &self.lines[*lines..] {
            let mut write = |url: &str| written.extend(addresses(url).map(str::to_lowercase));
            match line {
                Line::Wrote(args) => urls_in_arguments(args).into_iter().for_each(write),
                Line::Coined(urls) => urls.iter().for_each(|url| write(url)),
                Line::Read(text, _) => {
                    for address in addresses(text.as_str()) {
                        if !seen.contains(address) && !written.contains(&address.to_lowercase()) {
                            seen.insert(address.into());
                        }
                    }
                }
            }
        }
        *lines = self.lines.len();
        seen.contains(without_scheme(url))
    }

    /// The trusted text in which the value stands as whole words.
    pub fn trusted_origin(&mut self, value: &str) -> Option<FoundIn> {
        self.index_words();
        let places =
            words(value).map(|(offset, word)| Some((offset, self.words.places.get(word)?)));
        let (offset, rarest) =
            places.collect::<Option<Vec<_>>>()?.into_iter().min_by_key(|(_, it)| it.len())?;
        rarest.iter().rev().find_map(|(line, place)| match &self.lines[*line] {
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

fn for_each_text(value: &Value, take: &mut impl FnMut(&str)) {
    match value {
        Value::String(text) => take(text),
        Value::Array(items) => items.iter().for_each(|item| for_each_text(item, take)),
        Value::Object(fields) => {
            for (name, field) in fields {
                take(name);
                for_each_text(field, take);
            }
        }
        other => take(&other.to_string()),
    }
}
