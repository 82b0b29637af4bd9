//! Reads JSON that a model wrote, and refuses what would not arrive as it was written.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeOwned, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::map::Entry;
use serde_json::{Map, Number, Value};

/// Why a text has no exact JSON value. The messages tell a model what to do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JsonError {
    /// It is not JSON.
    #[error("not valid JSON: {0}")]
    Syntax(#[from] serde_json::Error),
    /// It has a number that 64 bits cannot hold.
    #[error(
        "the number {0} cannot be passed on exactly; write it as a string if the schema allows \
         one, or round it to 15 digits if that does no harm"
    )]
    InexactNumber(String),
    /// An object gives this key two different values.
    #[error("the key `{0}` is given twice, with different values; give it once")]
    ConflictingKey(String),
}

/// Parses JSON without rounding a number or dropping a value, both of which `serde_json` does.
///
/// # Errors
/// When the text is not JSON, has a number that 64 bits cannot hold, or gives a key two values.
pub fn parse_json(text: &str) -> Result<Value, JsonError> {
    parse_noting_repeats(text).map(|(value, _)| value)
}

/// Also says whether a key was given twice with the same value.
pub(crate) fn parse_noting_repeats(text: &str) -> Result<(Value, bool), JsonError> {
    let seen = Seen::default();
    let mut reader = serde_json::Deserializer::from_str(text);
    let value = (&seen).deserialize(&mut reader)?;
    reader.end()?;
    if let Some(key) = seen.conflict.take() {
        return Err(JsonError::ConflictingKey(shortened(&key)));
    }
    if seen.float.get()
        && let Some(number) = numbers(text).find(|number| !survives(number))
    {
        return Err(JsonError::InexactNumber(shortened(number)));
    }
    Ok((value, seen.repeat.get()))
}

/// Reads a tool's arguments. `20.0` fits an integer's schema, but an integer type takes only `20`.
pub(crate) fn from_arguments<A: DeserializeOwned>(args: Value) -> serde_json::Result<A> {
    A::deserialize(&args).or_else(|_| serde_json::from_value(with_integers(args)))
}

/// The value with `20` for each `20.0`, as an integer type reads it.
pub fn with_integers(mut value: Value) -> Value {
    floats_to_integers(&mut value);
    value
}

fn floats_to_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(floats_to_integers),
        Value::Object(fields) => fields.values_mut().for_each(floats_to_integers),
        Value::Number(number) => {
            if let Some(whole) = integer(number) {
                *value = whole;
            }
        }
        _ => {}
    }
}

/// The number as an integer, if it is exactly one.
pub(crate) fn integer(number: &Number) -> Option<Value> {
    if !number.is_f64() {
        return Some(number.clone().into());
    }
    let whole = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 1e15)?;
    Some((whole as i64).into())
}

/// The inside of a text that is one fenced block of Markdown.
pub(crate) fn unfenced(text: &str) -> Option<&str> {
    let inside = text.strip_prefix("```")?.strip_suffix("```")?.trim_matches('`');
    let after_language = inside.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    Some(if after_language.is_empty() { inside } else { after_language }.trim())
}

/// The bytes of a text of JSON that are outside its strings, with their positions.
pub(crate) fn outside_strings(text: &str) -> impl Iterator<Item = (usize, u8)> {
    let mut in_string = false;
    let mut is_escaped = false;
    text.bytes().enumerate().filter(move |(_, byte)| {
        let is_outside = !in_string;
        in_string ^= *byte == b'"' && !is_escaped;
        is_escaped = in_string && *byte == b'\\' && !is_escaped;
        is_outside
    })
}

fn shortened(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(60)];
    if start.len() < text.len() { format!("{start}…") } else { text.into() }
}

/// The numbers of valid JSON, as they are written.
fn numbers(text: &str) -> impl Iterator<Item = &str> {
    let mut end = 0;
    outside_strings(text).filter_map(move |(at, byte)| {
        if at < end || !(byte == b'-' || byte.is_ascii_digit()) {
            return None;
        }
        let rest =
            text[at..].trim_start_matches(|c| matches!(c, '0'..='9' | '+' | '-' | '.' | 'e' | 'E'));
        end = text.len() - rest.len();
        Some(&text[at..end])
    })
}

/// Whether the number is the same once it has been parsed and written again.
fn survives(written: &str) -> bool {
    if !written.contains(['.', 'e', 'E']) {
        return written.parse::<i64>().is_ok() || written.parse::<u64>().is_ok();
    }
    let parsed = written.parse().ok().and_then(Number::from_f64);
    parsed.is_some_and(|parsed| significant(&parsed.to_string()) == significant(written))
}

/// A number's digits without the zeros around them. Rounding always changes them.
fn significant(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or(number);
    mantissa.replace(['-', '.'], "").trim_matches('0').into()
}

/// Builds a value, and notes what `serde_json` would pass over.
#[derive(Default)]
struct Seen {
    float: Cell<bool>,
    repeat: Cell<bool>,
    conflict: Cell<Option<String>>,
}

impl<'de> DeserializeSeed<'de> for &Seen {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &Seen {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        self.float.set(true);
        Ok(number.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| source.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = source.next_key::<String>()? {
            let value = source.next_value_seed(self)?;
            match fields.entry(key) {
                Entry::Vacant(field) => _ = field.insert(value),
                Entry::Occupied(field) if *field.get() == value => self.repeat.set(true),
                Entry::Occupied(field) => self.conflict.set(Some(field.key().clone())),
            }
        }
        Ok(fields.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_taken_only_if_it_survives() {
        let exact = "0.1 -0 1.50 1E25 2.5e-7 0.0e9 18446744073709551615 -9223372036854775808 \
            0.30000000000000004 1000000000000000000000.0";
        for number in exact.split_whitespace() {
            let text = format!(r#"{{"a\"1e999": "25000000000000000001\\", "b": [0.5,{number}]}}"#);
            assert_eq!(parse_json(&text).unwrap(), serde_json::from_str::<Value>(&text).unwrap());
        }
        let rounded = "25000000000000000001 100000000000000000000 -9223372036854775809 1e-400 \
            0.1234567890123456789 9007199254740993.0";
        for number in rounded.split_whitespace() {
            let why = parse_json(&format!(r#"["\\", {number}]"#)).unwrap_err().to_string();
            assert!(why.starts_with(&format!("the number {number} cannot")), "{why}");
        }
    }

    #[test]
    fn a_key_may_be_repeated_only_with_its_value() {
        assert_eq!(parse_json(r#"{"a": [1], "a": [1]}"#).unwrap().to_string(), r#"{"a":[1]}"#);
        let why = parse_json(r#"[{"to": "ann", "t\u006f": "all"}]"#).unwrap_err();
        assert!(why.to_string().contains("`to` is given twice"));
    }
}
