//! JSON without a tree: written straight into one buffer, and read by borrowing.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use korch_core::File;
use serde::de::{Deserialize, Deserializer, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::fault::Fault;

/// Writes JSON, and puts in the commas. Nearly all of a request is text to be escaped, which this
/// does many bytes at a time.
pub(crate) struct Json(Vec<u8>);

impl Json {
    pub fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    fn separate(&mut self) {
        if !matches!(self.0.last(), None | Some(b'{' | b'[' | b':')) {
            self.0.push(b',');
        }
    }

    /// Writes what is JSON already: a value, or members of the open object.
    pub fn raw(&mut self, json: &str) -> &mut Self {
        if !json.is_empty() {
            self.separate();
            self.0.extend_from_slice(json.as_bytes());
        }
        self
    }

    /// Opens a member, whose name needs no escapes.
    pub fn key(&mut self, name: &'static str) -> &mut Self {
        self.raw("\"");
        self.0.extend_from_slice(name.as_bytes());
        self.0.extend_from_slice(b"\":");
        self
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.separate();
        json_escape_simd::escape_into(text, &mut self.0);
        self
    }

    /// Writes several texts as one string.
    pub fn joined(&mut self, first: &str, rest: &[&str]) -> &mut Self {
        self.text(first);
        for text in rest {
            let closing_quote = self.0.len() - 1;
            json_escape_simd::escape_into(text, &mut self.0);
            self.0.drain(closing_quote..closing_quote + 2);
        }
        self
    }

    pub fn data_url(&mut self, file: &File) -> &mut Self {
        self.joined("data:", &[file.media_type(), ";base64,", file.data()])
    }

    pub fn value(&mut self, value: &Value) -> &mut Self {
        self.separate();
        // Neither a `Value` nor a `Vec` can make this fail.
        serde_json::to_writer(&mut self.0, value).ok();
        self
    }

    pub fn object(&mut self, members: impl FnOnce(&mut Self)) -> &mut Self {
        members(self.raw("{"));
        self.0.push(b'}');
        self
    }

    pub fn array(&mut self, items: impl FnOnce(&mut Self)) -> &mut Self {
        items(self.raw("["));
        self.0.push(b']');
        self
    }
}

/// Reads an event. One that cannot be read was most likely cut short.
pub(super) fn parse<'a, T: Deserialize<'a>>(event: &'a str) -> Result<T, Fault> {
    serde_json::from_str(event)
        .map_err(|error| Fault::passing(format!("the reply cannot be read ({error}): {event}")))
}

/// Adds to a member of an object whose text comes in pieces.
pub(super) fn append(object: &mut Value, key: &str, more: &str) {
    let Some(members) = object.as_object_mut().filter(|_| !more.is_empty()) else { return };
    match members.get_mut(key) {
        Some(Value::String(text)) => text.push_str(more),
        _ => drop(members.insert(key.into(), more.into())),
    }
}

/// The text of a member that a server may give another type; empty if it has.
pub(super) fn lenient(member: Option<&RawValue>) -> Text<'_> {
    member.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
}

/// A string of an event, borrowed unless it has escapes. `null` is empty, and half of a surrogate
/// pair, which serde_json refuses in a `str`, is replaced.
#[derive(Default)]
pub(super) struct Text<'a>(Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_option(TextVisitor).map(Self)
    }
}

struct TextVisitor;

impl<'de> Visitor<'de> for TextVisitor {
    type Value = Cow<'de, str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_none<E>(self) -> Result<Self::Value, E> {
        Ok("".into())
    }

    fn visit_some<D: Deserializer<'de>>(self, text: D) -> Result<Self::Value, D::Error> {
        text.deserialize_bytes(self)
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Self::Value, E> {
        Ok(str::from_utf8(bytes).map_or_else(|_| mended(bytes), Cow::from))
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        Ok(mended(bytes))
    }
}

/// serde_json gives a lone surrogate as three bytes, of which only the first is `0xED`.
fn mended(bytes: &[u8]) -> Cow<'static, str> {
    let mark = |invalid: &[u8]| if invalid == [0xED] { "\u{fffd}" } else { "" };
    bytes.utf8_chunks().flat_map(|chunk| [chunk.valid(), mark(chunk.invalid())]).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_written_reads_back() {
        let awkward: String = ('\0'..='\u{80}').chain("{[:天👩".chars()).collect();
        let mut json = Json::with_capacity(0);
        json.object(|json| {
            json.raw("").key("a").text(&awkward).key("b").joined("\"", &["", &awkward]);
            json.key("c").array(|json| {
                json.object(|_| {}).text(":").value(&json!([1])).array(|_| {});
            });
        });
        let read: Value = serde_json::from_slice(&json.into_bytes()).unwrap();
        let expected = json!({"a": awkward, "b": format!("\"{awkward}"), "c": [{}, ":", [1], []]});
        assert_eq!(read, expected);
    }

    #[test]
    fn half_a_surrogate_pair_does_not_lose_the_text() {
        let texts: Vec<Text<'_>> = parse(r#"["a\ud83d b", null, "\ud83d\ude00"]"#).unwrap();
        assert_eq!(&*texts[0], "a\u{fffd} b");
        assert_eq!((&*texts[1], &*texts[2]), ("", "😀"));
    }
}
