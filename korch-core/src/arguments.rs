use std::fmt;

use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// A call's arguments as text, which may be anything that a model wrote.
pub struct Arguments {
    text: Box<str>,
    is_object: bool,
    /// The object as it was parsed or given, until the call takes it. The text is much smaller, so
    /// a conversation keeps only that.
    unspent: Mutex<Option<Box<Value>>>,
}

impl Arguments {
    fn new(text: &str, object: Option<Value>) -> Self {
        Self {
            text: text.into(),
            is_object: object.is_some(),
            unspent: object.map(Box::new).into(),
        }
    }

    /// The text as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The text if it is a JSON object, else `{}`: what can go back to a provider.
    pub fn as_object(&self) -> &str {
        if self.is_object { &self.text } else { "{}" }
    }

    /// Parses the text. Empty text means `{}`.
    ///
    /// # Errors
    /// Says what is wrong, in words for the model, when the text is not JSON.
    pub fn parse(&self) -> Result<Value, String> {
        if let Some(object) = self.unspent.lock().take() {
            return Ok(*object);
        }
        match self.text.trim() {
            "" => Ok(Value::Object(serde_json::Map::new())),
            text => serde_json::from_str(text)
                .map_err(|error| format!("the arguments are not valid JSON: {error}")),
        }
    }
}

impl From<&str> for Arguments {
    fn from(text: &str) -> Self {
        let object = serde_json::from_str(text).ok().filter(Value::is_object);
        Self::new(if object.is_some() { text.trim() } else { text }, object)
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
        Self::new(&text, Some(value).filter(Value::is_object))
    }
}

impl Clone for Arguments {
    fn clone(&self) -> Self {
        Self { text: self.text.clone(), is_object: self.is_object, unspent: Mutex::default() }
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
}
