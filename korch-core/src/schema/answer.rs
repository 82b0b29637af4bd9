//! Finds the value in a model's final answer.

use serde_json::Value;

use super::document::Schema;
use crate::json::{JsonError, parse_json};
use crate::json::{outside_strings, unfenced};

const AMBIGUOUS: &str = "it can be read in more than one way; give one JSON value and nothing else";

impl Schema {
    /// Reads a model's answer as a value that [fits](Self::check): JSON that stands alone, in a
    /// fence or among sentences, or the text itself if the schema asks for a string.
    ///
    /// ```
    /// # use serde_json::json;
    /// let schema = korch_core::Schema::from(json!({"type": "object", "required": ["ok"]}));
    /// assert_eq!(schema.read_answer(r#"I checked it. {"ok": true}"#), Ok(json!({"ok": true})));
    /// assert!(schema.read_answer(r#"{"ok": true} or {"ok": false}"#).is_err());
    /// ```
    ///
    /// # Errors
    /// Says, in words for the model, why the answer has no reading or more than one.
    pub fn read_answer(&self, text: &str) -> Result<Value, String> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let inside = unfenced(text).unwrap_or(text);
        let as_string = |text: &str| {
            let value = Value::from(text);
            self.asks_for_string().then(|| self.validate(&value).map(|()| value))
        };
        let as_text = || match as_string(text)? {
            Err(_) if inside != text => as_string(inside),
            whole => Some(whole),
        };
        let syntax = match parse_json(inside) {
            Ok(value) => {
                return self.fitted(value).or_else(|why| as_text().and_then(Result::ok).ok_or(why));
            }
            Err(JsonError::Syntax(error)) => error,
            Err(inexact) => {
                return as_text().and_then(Result::ok).ok_or_else(|| inexact.to_string());
            }
        };
        match (self.among_sentences(text), as_text()) {
            (Some(Ok(value)), Some(Ok(_))) if value.is_object() || value.is_array() => {
                Err(AMBIGUOUS.into())
            }
            (_, Some(Ok(text))) => Ok(text),
            (Some(found), _) | (None, Some(found)) => found,
            (None, None) => Err(format!("it is not JSON ({syntax})")),
        }
    }

    fn fitted(&self, mut value: Value) -> Result<Value, String> {
        self.check(&mut value).map(|()| value)
    }

    /// `None` if nothing in the text looks like JSON.
    fn among_sentences(&self, text: &str) -> Option<Result<Value, String>> {
        let mut fitting: Option<Value> = None;
        let mut unfit = Vec::new();
        for piece in pieces(text) {
            let read = parse_json(piece).map_err(|error| match error {
                JsonError::Syntax(error) => format!("it is not JSON ({error})"),
                inexact => inexact.to_string(),
            });
            match read.and_then(|value| self.fitted(value)) {
                Ok(value) if fitting.as_ref().is_none_or(|other| *other == value) => {
                    fitting = Some(value);
                }
                Ok(_) => return Some(Err(AMBIGUOUS.into())),
                Err(why) => unfit.push((piece, why)),
            }
        }
        let Some(value) = fitting else {
            return unfit.into_iter().max_by_key(|(piece, _)| piece.len()).map(|(_, why)| Err(why));
        };
        // What fits may be only a draft or an example, and the real answer the one that does not.
        let is_rival = |piece: &str| match &value {
            Value::Object(fields) => {
                let mut words = piece.split(['"', '\'']);
                piece.starts_with('{')
                    && (fields.is_empty() || words.any(|word| fields.contains_key(word)))
            }
            Value::Array(_) => piece.starts_with('['),
            _ => !piece.starts_with(['{', '[']),
        };
        Some(if unfit.iter().any(|(piece, _)| is_rival(piece)) {
            Err(AMBIGUOUS.into())
        } else {
            Ok(value)
        })
    }
}

/// The outermost stretches of a text that are meant as JSON. They do not overlap, so nothing is
/// read twice and no part of a broken value passes for a whole one.
fn pieces(text: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    let mut at = 0;
    while at < text.len() {
        let rest = &text[at..];
        if (at == 0 || text[..at].ends_with('\n'))
            && let Some(line) = rest.lines().next()
            && is_scalar(line.trim())
        {
            pieces.push(line.trim());
            at += line.len();
        } else if opens_json(rest) {
            let piece = bracketed(rest);
            // Within a sentence, `[1]` is a citation and `{}` a figure of speech.
            if piece.contains(['"', ',']) || stands_apart(&text[..at], &rest[piece.len()..]) {
                pieces.push(piece);
            }
            at += piece.len();
        } else {
            at = text.ceil_char_boundary(at + 1);
        }
    }
    pieces
}

fn is_scalar(line: &str) -> bool {
    !line.starts_with(['{', '[']) && !matches!(parse_json(line), Err(JsonError::Syntax(_)))
}

fn opens_json(text: &str) -> bool {
    if let Some(inside) = text.strip_prefix('{').map(str::trim_start) {
        let after_key = inside.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
        inside.starts_with(['"', '\'', '}', '/']) || after_key.starts_with(':')
    } else if let Some(inside) = text.strip_prefix('[').map(str::trim_start) {
        inside.starts_with(|c: char| c.is_ascii_digit() || "\"{[]-".contains(c))
            || ["true", "false", "null"].iter().any(|word| inside.starts_with(word))
    } else {
        false
    }
}

/// Up to the bracket that closes the first, or all of a text that was cut off.
fn bracketed(text: &str) -> &str {
    let mut depth = 0_usize;
    let close = outside_strings(text).find(|(_, byte)| {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        depth == 0
    });
    close.map_or(text, |(at, _)| &text[..=at])
}

fn stands_apart(before: &str, after: &str) -> bool {
    let before = before.trim_end_matches([' ', '\t']);
    let after = after.trim_start_matches([' ', '\t', '.']);
    (before.is_empty() || before.ends_with(['\n', ':', '`']) || before.ends_with("```json"))
        && (after.is_empty() || after.starts_with(['\r', '\n', '`']))
}
