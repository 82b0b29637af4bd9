use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, SchemaGenerator, json_schema};
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A duration as a config file writes it: `500ms`, `30s`, `5m`, `1h 30m`, or a number of seconds.
///
/// ```
/// use std::time::Duration;
/// use korch_core::HumanDuration;
///
/// assert_eq!("1.5".parse(), Ok(HumanDuration(Duration::from_millis(1500))));
/// assert_eq!(HumanDuration(Duration::from_secs(300)).to_string(), "5m");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HumanDuration(pub Duration);

/// Text that is not a [`HumanDuration`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a duration; write one like `500ms`, `30s` or `5m`, or a number of seconds")]
pub struct InvalidDuration(String);

impl HumanDuration {
    /// Reads a duration such as `1h 30m`, where a bare number would be a slip.
    ///
    /// # Errors
    /// What is wrong with the text.
    pub fn with_units(mut text: &str) -> Result<Duration, String> {
        let mut sum = Duration::ZERO;
        // Term by term, since humantime panics at a sum that is just over the longest duration.
        loop {
            let unit = text.find(char::is_alphabetic).unwrap_or(text.len());
            let next = text[unit..].find(|c: char| c.is_ascii_digit());
            let (term, rest) = text.split_at(next.map_or(text.len(), |at| unit + at));
            let term = humantime::parse_duration(term).map_err(|why| why.to_string())?;
            sum = sum.checked_add(term).ok_or("it is too long")?;
            if rest.is_empty() {
                return Ok(sum);
            }
            text = rest;
        }
    }
}

impl FromStr for HumanDuration {
    type Err = InvalidDuration;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let duration = match text.trim().parse() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => Self::with_units(text).ok(),
        };
        duration.map(Self).ok_or_else(|| InvalidDuration(text.into()))
    }
}

impl fmt::Display for HumanDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl From<Duration> for HumanDuration {
    fn from(duration: Duration) -> Self {
        Self(duration)
    }
}

impl From<HumanDuration> for Duration {
    fn from(duration: HumanDuration) -> Self {
        duration.0
    }
}

impl Serialize for HumanDuration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for HumanDuration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrSeconds)
    }
}

struct TextOrSeconds;

impl Visitor<'_> for TextOrSeconds {
    type Value = HumanDuration;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a duration like `500ms`, `30s` or `5m`, or a number of seconds")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, seconds: u64) -> Result<Self::Value, E> {
        Ok(HumanDuration(Duration::from_secs(seconds)))
    }

    fn visit_i64<E: de::Error>(self, seconds: i64) -> Result<Self::Value, E> {
        self.visit_str(&seconds.to_string())
    }

    fn visit_f64<E: de::Error>(self, seconds: f64) -> Result<Self::Value, E> {
        self.visit_str(&seconds.to_string())
    }
}

impl JsonSchema for HumanDuration {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> schemars::Schema {
        json_schema!({
            "description": "A duration like `500ms`, `30s` or `5m`, or a number of seconds.",
            "type": ["string", "number"],
            "minimum": 0,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn millis(value: Value) -> Option<u128> {
        serde_json::from_value::<HumanDuration>(value).ok().map(|read| read.0.as_millis())
    }

    #[test]
    fn units_and_bare_seconds_are_read_and_nonsense_is_not() {
        let good = [json!("500ms"), json!("5m"), json!(30), json!(0.25), json!("2")];
        assert_eq!(good.map(millis), [500, 300_000, 30_000, 250, 2000].map(Some));
        let bad = [json!("soon"), json!(-1), json!(1e300), json!("NaN"), json!(""), json!(true)];
        assert_eq!(bad.map(millis), [None; 6]);
    }

    #[test]
    fn terms_are_added_up_to_the_longest_duration() {
        assert_eq!(
            ["1h 30m", "1.5s20ms "].map(|it| millis(it.into())),
            [5_400_000, 1520].map(Some)
        );
        let longest = HumanDuration(Duration::MAX);
        assert_eq!(longest.to_string().parse(), Ok(longest));
        assert_eq!(millis(json!("18446744073709551615s 999ms 1ms")), None);
        assert!(["30", "1h 30"].iter().all(|text| HumanDuration::with_units(text).is_err()));
    }
}
