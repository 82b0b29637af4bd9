//! Conditions on the fields of a JSON object.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::schema::Schema;

/// Values that the fields of an object must have: the `when` of a rule or an edge.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct FieldFilter(pub Map<String, Value>);

/// Whether a call's arguments meet a [`FieldFilter`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    /// They do not.
    No,
    /// Only the tool knows: an argument is left out and has no default, or an object has more
    /// fields than the filter names.
    Unknown,
    /// They do.
    Yes,
}

impl FieldFilter {
    /// Whether the value has each field, and it is equal. `1` equals `1.0`, as it does to a tool.
    pub fn holds_for(&self, value: &Value) -> bool {
        has_fields(value, &self.0)
    }

    /// Compares arguments as their tool will read them: with the schema's defaults in place of
    /// what is left out.
    pub fn matches(&self, args: &Value, schema: &Schema) -> Match {
        match_fields(&self.0, args, schema, &mut Vec::new())
    }
}

fn match_fields<'a>(
    wanted: &'a Map<String, Value>,
    given: &Value,
    schema: &Schema,
    path: &mut Vec<&'a str>,
) -> Match {
    let mut weakest = Match::Yes;
    for (name, wanted) in wanted {
        path.push(name);
        // A tool may well read a null as an argument that is left out.
        let counts = |value: &&Value| !value.is_null() || wanted.is_null();
        let found =
            given.get(name).filter(counts).or_else(|| schema.default_of(path).filter(counts));
        weakest = weakest.min(match (wanted, found) {
            (_, None) => Match::Unknown,
            (Value::Object(wanted), Some(found @ Value::Object(fields))) => {
                let has_more = fields.keys().any(|name| !wanted.contains_key(name));
                let at_most = if has_more { Match::Unknown } else { Match::Yes };
                match_fields(wanted, found, schema, path).min(at_most)
            }
            (_, Some(found)) if json_equal(found, wanted) => Match::Yes,
            (_, Some(_)) => Match::No,
        });
        path.pop();
    }
    weakest
}

fn has_fields(value: &Value, fields: &Map<String, Value>) -> bool {
    fields
        .iter()
        .all(|(name, wanted)| value.get(name).is_some_and(|found| json_equal(found, wanted)))
}

/// Whether a tool would take two values for the same: fields may come in any order, and `1`
/// equals `1.0`.
pub fn json_equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| json_equal(a, b))
        }
        (Value::Object(a), Value::Object(b)) => a.len() == b.len() && has_fields(left, b),
        _ => left == right,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn arguments_are_compared_as_their_tool_will_read_them() {
        let options = json!({"type": "object", "properties": {"force": {"default": true}}});
        let fields = json!({"dry": {"default": false}, "host": {}, "options": options});
        let schema = Schema::from(json!({"type": "object", "properties": fields}));
        for (when, args, expected) in [
            (json!({"dry": false}), json!({}), Match::Yes),
            (json!({"dry": false}), json!({"dry": null}), Match::Yes),
            (json!({"dry": false}), json!({"dry": true}), Match::No),
            (json!({"dry": true}), json!({}), Match::No),
            (json!({"host": "db"}), json!({}), Match::Unknown),
            (json!({"host": "db"}), json!({"host": null}), Match::Unknown),
            (json!({"host": null}), json!({"host": null}), Match::Yes),
            (json!({"host": "db", "dry": true}), json!({}), Match::No),
            (json!({"host": 1}), json!({"host": 1.0}), Match::Yes),
            (json!({"options": {"force": true}}), json!({"options": {}}), Match::Yes),
            (json!({"options": {"force": true}}), json!({"options": {"v": 1}}), Match::Unknown),
            (json!({"options": {"force": true}}), json!({"options": {"force": 0}}), Match::No),
        ] {
            let filter: FieldFilter = serde_json::from_value(when.clone()).unwrap();
            assert_eq!(filter.matches(&args, &schema), expected, "{when} against {args}");
        }
    }
}
