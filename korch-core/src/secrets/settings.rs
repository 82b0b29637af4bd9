//! Finds the values of secret names in text of any format.

use std::borrow::Cow;

use super::credentials;
use super::names::{Kind, after_scheme};
use super::spans::{Span, ahead, masked, run_length};

/// How much of a name or a value is looked at to judge it.
const MAX_JUDGED: usize = 128;

/// Masks the values of secret names in a `.env`, YAML, JSON, INI, TOML or XML file, an environment,
/// a command line or a query, and all that [`mask_credentials`](super::mask_credentials) masks.
///
/// ```
/// let shown = korch_core::mask_settings("DB_USER=ann\nDB_PASS=two words\n");
/// assert_eq!(shown, "DB_USER=ann\nDB_PASS=[korch:masked]\n");
/// ```
pub fn mask_settings(text: &str) -> Cow<'_, str> {
    let mut spans = credentials::find(text);
    spans.extend(secret_values(text).into_iter().map(|(span, _)| span));
    masked(text, spans)
}

pub(super) fn secret_values(text: &str) -> Vec<(Span, Kind)> {
    let bytes = text.as_bytes();
    let mut found = Vec::new();
    let mut at = 0;
    while at < bytes.len() {
        let start = at + run_length(&bytes[at..], |byte| !is_in_name(byte));
        at = start + run_length(&bytes[start..], is_in_name);
        if let Some((span, kind)) = Setting::named(text, start..at).and_then(Setting::secret) {
            at = span.end;
            found.push((span, kind));
        }
    }
    found
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)
}

fn is_line_end(byte: u8) -> bool {
    b"\n\r\0".contains(&byte)
}

fn is_blank(byte: u8) -> bool {
    byte == b' ' || byte == b'\t'
}

/// A secret name, and where its value starts.
struct Setting<'a> {
    text: &'a str,
    name: Span,
    kind: Kind,
    value: usize,
}

impl<'a> Setting<'a> {
    fn named(text: &'a str, name: Span) -> Option<Self> {
        let word = &text[name.clone()];
        let rest = ahead(text, name.end, MAX_JUDGED);
        let before = &text[..name.start];
        let signed = after_sign(rest);
        let after = if signed.is_some() {
            signed
        } else if word.starts_with('-') {
            // `--token abc`, also with NULs or as the items of a JSON list.
            let listed = rest.strip_prefix("\",").map(str::trim_start);
            listed.or(rest.strip_prefix([' ', '\0'])).filter(|value| !value.starts_with('-'))
        } else if before.ends_with('<') {
            rest.strip_prefix('>')
        } else if ["requirepass", "masterauth"].contains(&word) {
            rest.strip_prefix(' ')
        } else {
            after_value_field(rest)
        };
        let value = name.end + rest.len() - after?.len();
        let is_bare = |bare: &str| word.eq_ignore_ascii_case(bare);
        if word.len() > MAX_JUDGED || is_line_prefix(word, rest) {
            return None;
        }
        let kind = if ["key", "keys", "auth"].into_iter().any(is_bare) {
            Kind::Possible
        } else {
            Kind::of(word)?
        };
        Some(Self { text, name, kind, value })
    }

    fn secret(mut self) -> Option<(Span, Kind)> {
        let start = ahead(self.text, self.value, MAX_JUDGED);
        let first_line = start.split(['\n', '\r']).next()?;
        if ["|", "|-", "|+", ">", ">-", ">+"].contains(&first_line.trim_end()) {
            return (self.kind <= Kind::Key).then(|| self.block())?.zip(Some(self.kind));
        }
        if start.starts_with("[\"") || start.starts_with("['") {
            return self.list().zip(Some(self.kind));
        }
        let quote = opening_quote(start);
        self.value += quote.len();
        let start = &start[quote.len()..];
        let is_structure = start.starts_with("{\"") || start.starts_with("[]");
        let is_structure = is_structure || ["{", "[", "{}"].contains(&first_word(start));
        if quote.is_empty() && (is_structure || start.starts_with(['#', '"', '\''])) {
            return None;
        }
        let judged = match quote {
            "" => first_word(start),
            _ => start.split(quote).next()?,
        };
        let mut words = start.splitn(2, ' ');
        let with_scheme = words.next().zip(words.next().map(first_word));
        let header = with_scheme.map(|(scheme, word)| &start[..scheme.len() + 1 + word.len()]);
        if let Some((header, credential)) = header.zip(header.and_then(after_scheme)) {
            self.value += header.len() - credential.len();
            self.kind = Some(Kind::Key).filter(|kind| kind.admits(credential))?;
        } else if !self.kind.admits(judged) {
            return None;
        }
        let length = if quote.is_empty() { self.bare_length() } else { self.quoted_length(quote) };
        (length > 0).then_some((self.value..self.value + length, self.kind))
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.value..]
    }

    /// Up to the closing quote, or to the end of a text that was cut off before it. In the middle
    /// of a line, as in a log, a quote that is not closed hides the rest of that line alone.
    fn quoted_length(&self, quote: &str) -> usize {
        let rest = self.rest();
        let lead = self.text[..self.name.start].trim_end_matches([' ', '\t', '\u{feff}']);
        let starts_line = lead.bytes().last().is_none_or(is_line_end) || lead.ends_with("export");
        let spans_lines = starts_line || ["\"\"\"", "'''"].contains(&quote);
        let mut at = 0;
        while at < rest.len() {
            if !spans_lines && is_line_end(rest[at]) {
                return at;
            }
            if quote == "'" && rest[at..].starts_with(b"''") {
                at += 2;
            } else if rest[at..].starts_with(quote.as_bytes()) {
                return at;
            } else {
                at += if rest[at] == b'\\' && !quote.starts_with('\'') { 2 } else { 1 };
            }
        }
        rest.len()
    }

    /// What ends a value without quotes depends on what stands before its name.
    fn bare_length(&self) -> usize {
        let rest = self.rest();
        let until =
            |ends: &[u8]| run_length(rest, |byte| !is_line_end(byte) && !ends.contains(&byte));
        let before = &self.text[..self.name.start];
        let name_is_quoted = self.text[self.name.end..].starts_with(['"', '\'', '\\']);
        let lead = before.trim_end_matches(' ');
        let starts_line = lead.is_empty()
            || lead.ends_with(['\n', '\r', '\0', '\t', ':', '-', '#', '\u{feff}'])
            || lead.ends_with("export");
        match before.bytes().last() {
            _ if name_is_quoted => until(b",}] "),
            Some(quote @ (b'"' | b'\'')) => until(&[quote]),
            Some(b'?' | b'&') => until(b"&# \t\"'"),
            Some(b';') => until(b";\""),
            Some(b'<') => until(b"<"),
            Some(b'\\') => until(b"\\\""),
            _ if starts_line && !self.text[self.name.clone()].starts_with('-') => line_length(rest),
            _ => until(b" \t\""),
        }
    }

    /// The lines of a YAML block, which are indented further than its name.
    fn block(&self) -> Option<Span> {
        let before = &self.text[..self.name.start];
        let indent = before.len() - before.trim_end_matches(' ').len();
        let mut lines = self.text[self.value..].split_inclusive('\n');
        let mut at = self.value + lines.next()?.len();
        let mut block: Option<Span> = None;
        for line in lines {
            let depth = run_length(line.as_bytes(), is_blank);
            if !line.trim().is_empty() {
                if depth <= indent {
                    break;
                }
                let start = block.map_or(at + depth, |block| block.start);
                block = Some(start..at + line.trim_end().len());
            }
            at += line.len();
        }
        block
    }

    /// The strings of a list on one line, from inside its first quote to inside its last.
    fn list(&self) -> Option<Span> {
        let inside = ahead(self.text, self.value + 2, 32 * MAX_JUDGED);
        let end = inside.find([']', '[', '\n'])?;
        let items = inside[..end].trim_end().strip_suffix(['"', '\''])?;
        let is_secret = self.kind.admits(first_word(items));
        is_secret.then_some(self.value + 2..self.value + 2 + items.len())
    }
}

/// Whether it is a test runner's `PASS: name`, or grep's `token.rs:12:` or `/etc/passwd:root`.
fn is_line_prefix(word: &str, rest: &str) -> bool {
    let Some(line) = rest.strip_prefix(':') else { return false };
    let is_file = word.contains('.') || word == "passwd";
    word == "PASS" || (is_file && !line.starts_with([' ', '"']))
}

/// What follows `=`, `:`, `=>` or `:=`, after the name's closing quote if it has one.
fn after_sign(rest: &str) -> Option<&str> {
    let rest = rest.trim_start_matches(['\\', '"', '\'']);
    let sign = rest.trim_start_matches([' ', '\t']);
    if sign.starts_with("::") || sign.starts_with("== ") || sign.starts_with("://") {
        return None;
    }
    let value = ["=>", ":=", "=", ":"].iter().find_map(|known| sign.strip_prefix(known))?;
    // In `PASS= USER=ann` the value is empty.
    let is_empty = rest.starts_with("= ") && first_word(value.trim_start()).contains('=');
    Some(if is_empty { value } else { value.trim_start_matches([' ', '\t']) })
}

/// What follows `value:` where a name is itself a value, as in Kubernetes' lists of variables.
fn after_value_field(rest: &str) -> Option<&str> {
    let field = rest.trim_start_matches(['"', '\'', ',', ' ', '\t', '\r', '\n']);
    after_sign(field.strip_prefix(['v', 'V'])?.strip_prefix("alue")?)
        .filter(|_| rest[..rest.len() - field.len()].contains(['"', ',', '\n']))
}

fn opening_quote(value: &str) -> &'static str {
    let quotes = ["\"\"\"", "'''", "\"", "'", "\\\"", "\\\\\\\""];
    quotes.into_iter().find(|quote| value.starts_with(quote)).unwrap_or("")
}

fn first_word(text: &str) -> &str {
    let ends = |c: char| c.is_whitespace() || "\0\"'".contains(c);
    let word = text.split(ends).next().unwrap_or(text);
    let word = word.split("</").next().unwrap_or(word);
    let is_switch = |switch: &&str| {
        word.strip_prefix(switch).is_some_and(|rest| rest.starts_with([',', '}', ';']))
    };
    ["true", "false", "null"].into_iter().find(is_switch).unwrap_or(word)
}

/// To the end of the line, a comment, or the next `NAME=`.
fn line_length(rest: &[u8]) -> usize {
    let mut end = 0;
    loop {
        end += run_length(&rest[end..], |byte| !is_blank(byte) && !is_line_end(byte));
        let next = end + run_length(&rest[end..], is_blank);
        let name = run_length(&rest[next..], is_in_name);
        let is_setting = name > 0 && rest.get(next + name) == Some(&b'=');
        if is_setting || rest.get(next).is_none_or(|byte| is_line_end(*byte) || *byte == b'#') {
            return end;
        }
        end = next;
    }
}
