//! A schema for the structured output of Anthropic and Bedrock, in which every object is closed.

use serde_json::{Map, Value};

use super::schema::{each_schema, has_type, list};

/// What structured output takes. The instructions state the other keywords.
const KEYWORDS: [&str; 13] = [
    "type",
    "description",
    "title",
    "enum",
    "const",
    "anyOf",
    "allOf",
    "properties",
    "required",
    "items",
    "$ref",
    "$defs",
    "definitions",
];

/// An object with one of these has, or may need, fields that its `properties` do not list.
const MORE_FIELDS: [&str; 9] = [
    "patternProperties",
    "minProperties",
    "dependentRequired",
    "dependentSchemas",
    "if",
    "anyOf",
    "oneOf",
    "allOf",
    "$ref",
];

/// `None` where closing would shut out a right answer, as with a map or a value of any type.
pub(in crate::wire) fn output(original: &Value) -> Option<Value> {
    let (mut schema, mut fits) = (original.clone(), original.is_object());
    each_schema(&mut schema, &mut |keywords| {
        fits &= can_be_said(keywords);
        if let Some(choices) = keywords.shift_remove("oneOf") {
            keywords.entry("anyOf").or_insert(choices);
        }
        keywords.retain(|keyword, _| KEYWORDS.contains(&keyword.as_str()));
        if has_type(keywords, "object") {
            keywords.insert("additionalProperties".into(), false.into());
        }
    });
    fits.then_some(schema)
}

fn can_be_said(keywords: &Map<String, Value>) -> bool {
    let has = |keyword: &str| keywords.contains_key(keyword);
    let is_typed =
        ["type", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"].into_iter().any(has);
    // Closed objects cannot be joined, and without `prefixItems`, `items` is about every item.
    let is_joined = keywords.get("allOf").is_some_and(|parts| list(parts).len() > 1);
    let lists_its_fields = || {
        let Some(fields) = keywords.get("properties").and_then(Value::as_object) else {
            return false;
        };
        let mut required = keywords.get("required").map_or(&[][..], list).iter();
        !fields.is_empty()
            && keywords.get("additionalProperties").is_none_or(|rest| rest == false)
            && !MORE_FIELDS.into_iter().any(has)
            && required.all(|name| name.as_str().is_some_and(|name| fields.contains_key(name)))
    };
    is_typed
        && !is_joined
        && !has("prefixItems")
        && (!has_type(keywords, "object") || lists_its_fields())
}
