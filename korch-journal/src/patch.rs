//! The difference between two JSON values, so that a state which grows by a little is stored by a little.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Each level of a value takes three in the JSON of its patch, and a record has to stay readable.
const MAX_LEVELS: u8 = 8;

/// How a JSON value changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Patch {
    /// It becomes this.
    Set(Value),
    /// These fields of an object change. New ones come last, and `None` removes one.
    Fields(Vec<(String, Option<Patch>)>),
    /// From this place in a list, so many items give way to these.
    Splice(usize, usize, Vec<Value>),
}

impl Patch {
    /// What turns one value into the other.
    pub fn between(old: &Value, new: &Value) -> Self {
        Self::within(MAX_LEVELS, old, new)
    }

    fn within(levels: u8, old: &Value, new: &Value) -> Self {
        match (old, new) {
            (Value::Array(old), Value::Array(new)) => {
                let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
                let ends = old[start..].iter().rev().zip(new[start..].iter().rev());
                let end = ends.take_while(|(old, new)| old == new).count();
                Self::Splice(start, old.len() - start - end, new[start..new.len() - end].to_vec())
            }
            (Value::Object(old), Value::Object(new)) if levels > 0 => {
                let removed = old.keys().filter(|key| !new.contains_key(*key));
                let changed = new.iter().filter(|(key, field)| old.get(*key) != Some(field));
                let changed = changed.map(|(key, field)| {
                    (
                        key.clone(),
                        Some(Self::within(levels - 1, old.get(key).unwrap_or(&Value::Null), field)),
                    )
                });
                Self::Fields(removed.map(|key| (key.clone(), None)).chain(changed).collect())
            }
            _ => Self::Set(new.clone()),
        }
    }

    /// Changes the value. What does not suit it, as a damaged export may hold, changes nothing.
    pub(crate) fn apply(&self, value: &mut Value) {
        match (self, value) {
            (Self::Set(new), value) => value.clone_from(new),
            (Self::Fields(changes), Value::Object(fields)) => {
                for (key, change) in changes {
                    match change {
                        Some(patch) => patch.apply(fields.entry(key).or_insert(Value::Null)),
                        None => _ = fields.shift_remove(key),
                    }
                }
            }
            (Self::Splice(start, count, new), Value::Array(items)) => {
                let end = start.saturating_add(*count).min(items.len());
                items.splice(end.min(*start)..end, new.iter().cloned());
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_turns_any_value_into_any_other_and_holds_only_the_difference() {
        let values = [
            json!(null),
            json!([]),
            json!([1, 1]),
            json!([1, 2, 1]),
            json!([2, 1, 1, 3]),
            json!({}),
            json!({"a": null}),
            json!({"a": [1], "b": {"c": 2}}),
            json!({"b": {"d": [2]}, "a": [1, 2]}),
        ];
        for (old, new) in values.iter().flat_map(|old| values.iter().map(move |new| (old, new))) {
            let stored: Patch = serde_json::from_value(json!(Patch::between(old, new))).unwrap();
            let mut patched = old.clone();
            stored.apply(&mut patched);
            assert_eq!(&patched, new, "from {old}");
        }
        let deep = |leaf| (0..64).fold(json!(leaf), |inner, _| json!({"a": inner}));
        let text = json!(Patch::between(&deep(1), &deep(2))).to_string();
        assert!(serde_json::from_str::<Patch>(&text).is_ok());
        let list = |count| json!({"items": (0..count).collect::<Vec<u32>>()});
        assert!(json!(Patch::between(&list(999), &list(1000))).to_string().len() < 60);
    }
}
