//! Adapts the copy of a schema that a provider sees. Values are checked against the original, so
//! the copy may allow more than it does, but never less.

use korch_core::{Schema, ToolSpec};
use serde_json::{Map, Value, json};

use super::is_plain;

type Object = Map<String, Value>;

/// Keywords whose value is a schema, or a list of them.
const HOLD_SCHEMAS: [&str; 11] = [
    "if",
    "then",
    "else",
    "contains",
    "items",
    "prefixItems",
    "additionalProperties",
    "anyOf",
    "oneOf",
    "allOf",
    "not",
];
/// Keywords whose value maps names to schemas.
const NAME_SCHEMAS: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
/// Keywords that make one schema of several.
const BRANCHES: [&str; 4] = ["anyOf", "oneOf", "allOf", "$ref"];
const NOT_IN_A_ROOT: [&str; 9] =
    ["anyOf", "oneOf", "allOf", "not", "enum", "const", "$ref", "$schema", "required"];
/// Keywords that refuse a value because of what another part of the schema does or does not take.
const NEGATING: [&str; 7] =
    ["not", "if", "then", "else", "maxContains", "unevaluatedProperties", "unevaluatedItems"];
/// How many references and branches are followed in making a root plain. They may form cycles.
const MAX_BRANCHES: usize = 256;

/// Visits every schema object in a schema, parents first.
pub(in crate::wire) fn each_schema(schema: &mut Value, visit: &mut impl FnMut(&mut Object)) {
    match schema {
        Value::Array(list) => list.iter_mut().for_each(|inner| each_schema(inner, visit)),
        Value::Object(keywords) => {
            visit(keywords);
            for (keyword, value) in keywords {
                if HOLD_SCHEMAS.contains(&keyword.as_str()) {
                    each_schema(value, visit);
                } else if NAME_SCHEMAS.contains(&keyword.as_str()) {
                    let named = value.as_object_mut().into_iter().flat_map(Map::values_mut);
                    named.for_each(|inner| each_schema(inner, visit));
                }
            }
        }
        _ => {}
    }
}

pub(in crate::wire) fn has_type(keywords: &Object, name: &str) -> bool {
    keywords.get("type").is_some_and(|kind| kind == name || list(kind).contains(&name.into()))
}

pub(in crate::wire) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// What a `$ref` points to within the document.
pub(in crate::wire) fn resolve<'a>(root: &'a Value, reference: &Value) -> Option<&'a Value> {
    let pointer = percent_encoding::percent_decode_str(reference.as_str()?.strip_prefix('#')?);
    root.pointer(&pointer.decode_utf8().ok()?)
}

/// A tool's parameters: one plain object schema, with the parts that providers insist on.
pub(in crate::wire) fn parameters(original: &Value) -> Value {
    let mut root = original.as_object().cloned().unwrap_or_default();
    let Fields { properties, required } = Fields::of(original, original, &mut { MAX_BRANCHES });
    root.retain(|keyword, _| !NOT_IN_A_ROOT.contains(&keyword.as_str()));
    let mut is_widened = BRANCHES.iter().any(|keyword| original.get(keyword).is_some());
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), properties.into());
    if !required.is_empty() {
        root.insert("required".into(), required.into());
    }
    let mut schema = Value::Object(root);
    let whole = schema.clone();
    each_schema(&mut schema, &mut |keywords| is_widened |= complete(keywords, &whole));
    if is_widened {
        each_schema(&mut schema, &mut drop_negations);
    }
    schema
}

/// Where a part that allows more makes the whole allow less, the whole has to give way too.
fn drop_negations(keywords: &mut Object) {
    keywords.retain(|keyword, _| !NEGATING.contains(&keyword.as_str()));
    if let Some(choices) = keywords.shift_remove("oneOf") {
        keywords.entry("anyOf").or_insert(choices);
    }
}

/// A tool's description and parameters for Anthropic, which refuses a parameter with a name like
/// `$filter`, but lets a model pass one that the schema does not list. So those leave the schema,
/// and the description says them in words.
pub(in crate::wire) fn with_plain_names(spec: &ToolSpec) -> (String, Value) {
    let is_legal = |name: &str| {
        (1..=64).contains(&name.len()) && name.bytes().all(|byte| is_plain(byte) || byte == b'.')
    };
    let mut schema = parameters(spec.schema.as_value());
    let (required, mut words) = (list(&schema["required"]).to_vec(), String::new());
    if let Some(fields) = schema["properties"].as_object_mut() {
        fields.retain(|name, field| {
            if !is_legal(name) {
                let need = if required.contains(&json!(name)) { "needs" } else { "takes" };
                words += &format!("\nIt also {need} the parameter {}: {field}", json!(name));
            }
            is_legal(name)
        });
    }
    if let Some(root) = schema.as_object_mut().filter(|_| !words.is_empty()) {
        root.shift_remove("additionalProperties");
        root.shift_remove("unevaluatedProperties");
        let listed = required.into_iter().filter(|name| name.as_str().is_some_and(is_legal));
        root.insert("required".into(), listed.collect());
    }
    (spec.description.clone() + &words, schema)
}

/// Returns whether the schema now allows more.
fn complete(keywords: &mut Object, root: &Value) -> bool {
    let count = keywords.len();
    keywords.retain(|keyword, value| is_valid(keyword, value, root));
    let fields = keywords.get("properties").and_then(Value::as_object);
    let is_widened = keywords.len() < count
        || keywords.get("items").is_some_and(|items| !items.is_object())
        || fields.is_some_and(|fields| fields.values().any(|field| field == false));
    // A tuple's `items` was a list until 2020.
    if let Some(Value::Array(tuple)) = keywords.get_mut("items") {
        let tuple = std::mem::take(tuple);
        keywords.insert("items".into(), json!({}));
        keywords.extend((!tuple.is_empty()).then(|| ("prefixItems".into(), tuple.into())));
    }
    if has_type(keywords, "array") && !keywords.get("items").is_some_and(Value::is_object) {
        keywords.insert("items".into(), json!({}));
    }
    if has_type(keywords, "object") {
        keywords.entry("properties").or_insert_with(|| json!({}));
    }
    // `true` is a schema, but not to every provider.
    let fields = keywords.get_mut("properties").and_then(Value::as_object_mut);
    for field in fields.into_iter().flat_map(Map::values_mut).filter(|field| !field.is_object()) {
        *field = json!({});
    }
    is_widened
}

/// Providers check a schema against draft 2020-12, and servers write older drafts or none.
fn is_valid(keyword: &str, value: &Value, root: &Value) -> bool {
    const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];
    let is_type = |kind: &Value| TYPES.iter().any(|known| kind == known);
    match keyword {
        "$ref" => resolve(root, value).is_some(),
        "type" => is_type(value) || (!list(value).is_empty() && list(value).iter().all(is_type)),
        "required" | "enum" | "examples" => value.is_array(),
        "properties" => value.is_object(),
        "description" | "title" | "format" => value.is_string(),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
        // Dialects agree on plain groups, but not on the others, nor on Unicode classes.
        "pattern" => value.as_str().is_some_and(|pattern| {
            !pattern.replace("(?:", "").contains("(?")
                && !pattern.to_ascii_lowercase().contains(r"\p")
                && Schema::from(json!({"pattern": pattern})).compile().is_ok()
        }),
        _ => true,
    }
}

/// The fields of an object schema, gathered from all its branches.
#[derive(Default)]
struct Fields {
    properties: Object,
    required: Vec<Value>,
}

impl Fields {
    fn of(schema: &Value, root: &Value, budget: &mut usize) -> Self {
        let Some(left) = budget.checked_sub(1) else { return Self::default() };
        *budget = left;
        let mut fields = Self {
            properties: schema["properties"].as_object().cloned().unwrap_or_default(),
            required: list(&schema["required"]).to_vec(),
        };
        for part in resolve(root, &schema["$ref"]).into_iter().chain(list(&schema["allOf"])) {
            fields.and(Self::of(part, root, budget));
        }
        for choice in ["anyOf", "oneOf"] {
            let branches =
                list(&schema[choice]).iter().map(|branch| Self::of(branch, root, budget));
            fields.and(branches.reduce(Self::or).unwrap_or_default());
        }
        fields
    }

    fn and(&mut self, other: Self) {
        for (name, schema) in other.properties {
            self.properties.entry(name).or_insert(schema);
        }
        for name in other.required {
            if !self.required.contains(&name) {
                self.required.push(name);
            }
        }
    }

    fn or(mut self, other: Self) -> Self {
        for (name, schema) in other.properties {
            let known = self.properties.entry(name).or_insert_with(|| schema.clone());
            if *known == schema {
                continue;
            }
            // Keywords beside `anyOf` would hold for a new choice too.
            let only_choices = known.as_object_mut().filter(|keywords| keywords.len() == 1);
            match only_choices.and_then(|it| it.get_mut("anyOf")).and_then(Value::as_array_mut) {
                Some(choices) if choices.contains(&schema) => {}
                Some(choices) if schema.get("anyOf").is_none() => choices.push(schema),
                _ => *known = json!({"anyOf": [known.take(), schema]}),
            }
        }
        self.required.retain(|name| other.required.contains(name));
        self
    }
}

/// The `name`, `schema` and `strict` of OpenAI's structured output, which needs an object.
pub(in crate::wire) fn openai_format(output: &Value) -> Option<Value> {
    let plain = ["anyOf", "oneOf", "allOf"].iter().all(|choice| output.get(choice).is_none());
    let mut schema = (output["type"] == "object" && plain).then(|| parameters(output))?;
    // Strict mode takes only objects that are closed and require every field.
    let mut strict = true;
    each_schema(&mut schema, &mut |keywords| {
        if let Some(fields) = keywords.get("properties").and_then(Value::as_object) {
            strict &= keywords.get("additionalProperties") == Some(&Value::Bool(false))
                && keywords.get("required").map_or(0, |names| list(names).len()) == fields.len();
        }
    });
    Some(json!({"name": "output", "schema": schema, "strict": strict}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_root_of_choices_becomes_one_object() {
        let branch = |kind: &str, field: &str| {
            json!({"properties": {"kind": {"const": kind}, field: {"type": "string"}},
                "required": ["kind", field]})
        };
        let schema = json!({"oneOf": [branch("a", "x"), branch("b", "y"), {"$ref": "#/$defs/c"}],
            "$defs": {"c": branch("c", "x")}});
        let plain = parameters(&schema);
        let kinds = json!({"anyOf": [{"const": "a"}, {"const": "b"}, {"const": "c"}]});
        let text = json!({"type": "string"});
        assert_eq!(plain["properties"], json!({"kind": kinds, "x": text, "y": text}));
        assert_eq!((&plain["type"], &plain["required"]), (&json!("object"), &json!(["kind"])));
        assert_eq!(plain.get("oneOf"), None);
    }

    #[test]
    fn what_providers_insist_on_is_added_and_data_is_left_alone() {
        let schema = json!({"properties": {
            "tags": {"type": ["array", "null"]},
            "pair": {"type": "array", "items": [{"type": "object"}]},
            "any": true,
            "branch": {"contains": {"type": "array"}},
            "lost": {"$ref": "#/nowhere", "type": "any", "description": null},
            "old": {"minimum": 0, "exclusiveMinimum": true, "pattern": "^(?:a|b)$"},
            "foreign": {"anyOf": [{"pattern": "(?i)a"}, {"pattern": "\\p{L}"}, {"pattern": "["}]},
            "items": {"type": "string", "required": true, "default": {"type": "array"}},
        }});
        let expected = json!({
            "tags": {"type": ["array", "null"], "items": {}},
            "pair": {"type": "array", "items": {},
                "prefixItems": [{"type": "object", "properties": {}}]},
            "any": {},
            "branch": {"contains": {"type": "array", "items": {}}},
            "lost": {},
            "old": {"minimum": 0, "pattern": "^(?:a|b)$"},
            "foreign": {"anyOf": [{}, {}, {}]},
            "items": {"type": "string", "default": {"type": "array"}},
        });
        assert_eq!(parameters(&schema)["properties"], expected);
    }

    #[test]
    fn what_the_original_takes_the_copy_takes() {
        let with = |field: Value| json!({"type": "object", "properties": {"it": field}});
        let (lower, upper) = (json!({"pattern": "^\\p{Ll}$"}), json!({"pattern": "^\\p{Lu}$"}));
        let bounded = json!({"type": "integer", "anyOf": [{"const": 1}, {"const": 2}]});
        let more = json!({"patternProperties": {"^i": {}}});
        for original in [
            with(json!({"oneOf": [lower, upper]})),
            with(json!({"not": upper})),
            with(json!({"if": upper, "then": {"const": "A"}})),
            json!({"anyOf": [with(bounded), with(json!({"type": "string"}))]}),
            json!({"allOf": [more], "unevaluatedProperties": false}),
        ] {
            for schema in [original.clone(), parameters(&original)] {
                let check = Schema::from(schema.clone()).check(&mut json!({"it": "a"}));
                assert!(check.is_ok(), "{schema} from {original}");
            }
        }
        let untouched = with(json!({"oneOf": [{"const": 1}], "not": {"const": 2}}));
        assert_eq!(parameters(&untouched), untouched);
    }

    #[test]
    fn anything_at_all_becomes_an_object_schema() {
        let cyclic = json!({"anyOf": [{"$ref": "#"}, {"$ref": "#"}]});
        for schema in [json!(true), json!(null), json!({}), json!({"properties": 7}), cyclic] {
            assert_eq!(parameters(&schema), json!({"type": "object", "properties": {}}));
        }
    }
}
