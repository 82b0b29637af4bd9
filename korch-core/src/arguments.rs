use std::fmt;

use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use crate::json::JsonError;
use crate::json::{parse_noting_repeats, unfenced};

/// How models and their servers write that a call has no arguments.
const NO_ARGUMENTS: [&str; 8] = ["", "null", "none", "nil", "undefined", "()", "''", "'{}'"];

/// How many fences and layers of quotes are taken off.
const MAX_WRAPPINGS: usize = 4;

/// A call's arguments as text, which may be anything that a model wrote.
pub struct Arguments {
    text: Box<str>,
    object: Object,
    /// The object as it was parsed or given, until the call takes it. The text is much smaller, so
    /// a conversation keeps only that.
    unspent: Mutex<Option<Box<Value>>>,
}

/// The JSON object that goes back to a provider.
#[derive(Clone)]
enum Object {
    AsWritten,
    Rewritten(Box<str>),
    Empty,
}

impl Arguments {
    /// The text as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// What can go back to a provider: the JSON object that the text stands for, or else `{}`.
    pub fn as_object(&self) -> &str {
        match &self.object {
            Object::AsWritten => &self.text,
            Object::Rewritten(text) => text,
            Object::Empty => "{}",
        }
    }

    /// Parses the text, which may be in a fence or encoded twice. Empty text, `null`, `None`, `[]`
    /// and their like mean `{}`.
    ///
    /// # Errors
    /// Says what is wrong, in words for the model, when the text has no [exact](crate::parse_json)
    /// JSON value.
    pub fn parse(&self) -> Result<Value, String> {
        if let Some(object) = self.unspent.lock().take() {
            return Ok(*object);
        }
        unwrapped(&self.text, MAX_WRAPPINGS).map_err(|error| match error {
            JsonError::Syntax(_) => format!("the arguments are {error}"),
            _ => error.to_string(),
        })
    }
}

fn unwrapped(text: &str, wrappings: usize) -> Result<Value, JsonError> {
    let text = text.trim_start_matches('\u{feff}').trim();
    if NO_ARGUMENTS.iter().any(|none| none.eq_ignore_ascii_case(text)) {
        return Ok(Map::new().into());
    }
    if let Some(inside) = unfenced(text).filter(|_| wrappings > 0) {
        return unwrapped(inside, wrappings - 1);
    }
    match crate::json::parse_json(text)? {
        Value::String(inside) if wrappings > 0 => match unwrapped(&inside, wrappings - 1) {
            Err(JsonError::Syntax(_)) => Ok(inside.into()),
            read => read,
        },
        Value::Array(items) if items.is_empty() => Ok(Map::new().into()),
        value => Ok(value),
    }
}

impl From<&str> for Arguments {
    fn from(text: &str) -> Self {
        let (text, object, value) = match parse_noting_repeats(text) {
            Ok((value @ Value::Object(_), false)) => (text.trim(), Object::AsWritten, Some(value)),
            // Valid for a provider, and the model has to see what it is told to mend.
            Err(JsonError::InexactNumber(_)) if text.trim_start().starts_with('{') => {
                (text.trim(), Object::AsWritten, None)
            }
            _ => match unwrapped(text, MAX_WRAPPINGS).ok().filter(Value::is_object) {
                Some(value) => (text, Object::Rewritten(value.to_string().into()), Some(value)),
                None => (text, Object::Empty, None),
            },
        };
        Self { text: text.into(), object, unspent: value.map(Box::new).into() }
    }
}

impl From<String> for Arguments {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<Value> for Arguments {
    fn from(value: Value) -> Self {
        let text = serde_json::to_string(&value).unwrap_or_default();
        if !value.is_object() {
            return text.into();
        }
        Self { text: text.into(), object: Object::AsWritten, unspent: Some(Box::new(value)).into() }
    }
}

impl Clone for Arguments {
    fn clone(&self) -> Self {
        Self { text: self.text.clone(), object: self.object.clone(), unspent: Mutex::default() }
    }
}

impl PartialEq for Arguments {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Debug for Arguments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Arguments").field(&self.text).finish()
    }
}

impl Serialize for Arguments {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de> Deserialize<'de> for Arguments {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // A stored call has nearly always been made.
        Ok(Self { unspent: Mutex::default(), ..String::deserialize(deserializer)?.into() })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_object_goes_back_to_a_provider() {
        for text in ["", "[1]", "{\"city\": ", "7", r#"{"a":"\ud83d"}"#] {
            let arguments = Arguments::from(text);
            assert_eq!((arguments.as_str(), arguments.as_object()), (text, "{}"));
        }
        assert_eq!(Arguments::from(" {\"a\": 1}").as_object(), "{\"a\": 1}");
        assert_eq!(Arguments::from(" ").parse(), Ok(json!({})));
    }

    #[test]
    fn every_parse_and_every_copy_gives_the_same_value() {
        let value = json!({"z": 0.1, "a": [null, "é\n"], "n": u64::MAX});
        for arguments in [Arguments::from(value.clone()), format!(" {value:#} ").into()] {
            let stored: Arguments = serde_json::from_value(json!(arguments)).unwrap();
            for copy in [&arguments.clone(), &arguments, &arguments, &stored] {
                assert_eq!(copy.parse().unwrap().to_string(), value.to_string());
                assert_eq!(copy.as_object(), arguments.as_str());
            }
        }
    }

    #[test]
    fn each_spelling_of_no_arguments_is_an_empty_object() {
        for text in
            ["null", "\"null\"", "\"\"", "[ ]", "None", "\"{}\"", "undefined", "```json\n```"]
        {
            let arguments = Arguments::from(text);
            assert_eq!(
                (arguments.as_object(), arguments.clone().parse()),
                ("{}", Ok(json!({}))),
                "{text}"
            );
        }
        assert_eq!(Arguments::from(Value::Null).parse(), Ok(json!({})));
    }

    #[test]
    fn an_object_is_found_in_quotes_and_in_a_fence() {
        let twice = json!(r#"{"a": 1}"#).to_string();
        let thrice = json!(twice).to_string();
        for text in
            [&twice, &thrice, "```json\r\n{\"a\": 1}\r\n```", "```{\"a\":1}```", r#"{"a":1,"a":1}"#]
        {
            let arguments = Arguments::from(text);
            assert_eq!((arguments.as_str(), arguments.as_object()), (text, r#"{"a":1}"#));
            assert_eq!(
                [arguments.parse(), arguments.parse()],
                [Ok(json!({"a": 1})), Ok(json!({"a": 1}))]
            );
        }
    }

    #[test]
    fn nothing_is_changed_in_silence() {
        let big = r#"{"n": 25000000000000000001}"#;
        assert_eq!(Arguments::from(big).as_object(), big);
        for arguments in [Arguments::from(big), json!(big).into()] {
            assert!(arguments.parse().unwrap_err().contains("25000000000000000001"));
        }
        let twice = Arguments::from(r#"{"to": "ann", "to": "all"}"#);
        assert!(twice.parse().unwrap_err().contains("`to`") && twice.as_object() == "{}");
    }
}
