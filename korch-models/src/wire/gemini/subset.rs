//! JSON Schema as the subset of OpenAPI that Gemini's `parameters` is.

use serde_json::{Map, Value, json};

use crate::wire::tools::schema::{list, resolve};

const SAME_IN_BOTH: [&str; 9] = [
    "description",
    "nullable",
    "minimum",
    "maximum",
    "minItems",
    "maxItems",
    "minLength",
    "maxLength",
    "pattern",
];
/// References are written out, so a recursive schema ends at one of these.
const MAX_DEPTH: usize = 32;
const MAX_SCHEMAS: usize = 10_000;

/// `None` for what the subset cannot say: recursion, maps, tuples and values of any type.
pub(super) fn translate(root: &Value) -> Option<Value> {
    Translator { root, budget: MAX_SCHEMAS }.schema(root, MAX_DEPTH)
}

/// Whether an object has, or may need, fields that its `properties` do not list.
pub(super) fn has_unlisted_fields(schema: &Value) -> bool {
    let is_listed =
        |name: &Value| name.as_str().is_some_and(|it| schema["properties"].get(it).is_some());
    let rest = schema.get("additionalProperties");
    ["patternProperties", "dependentSchemas", "if"].iter().any(|it| schema.get(it).is_some())
        || rest.map_or_else(|| !list(&schema["required"]).iter().all(is_listed), |it| it != false)
}

struct Translator<'a> {
    root: &'a Value,
    budget: usize,
}

impl Translator<'_> {
    fn schema(&mut self, schema: &Value, depth: usize) -> Option<Value> {
        self.budget = self.budget.checked_sub(1)?;
        let depth = depth.checked_sub(1)?;
        let choices = list(schema.get("anyOf").unwrap_or(&schema["oneOf"]));
        let mut translated = match (resolve(self.root, &schema["$ref"]), list(&schema["allOf"])) {
            (Some(inner), []) | (None, [inner]) if schema.get("properties").is_none() => {
                self.schema(inner, depth)?
            }
            (None, []) if choices.is_empty() => self.typed(schema, depth)?,
            (None, []) if schema.get("properties").is_none() => {
                let (nulls, others): (Vec<_>, Vec<_>) =
                    choices.iter().partition(|choice| choice["type"] == "null");
                let others = others.into_iter().map(|choice| self.schema(choice, depth));
                either(others.collect::<Option<_>>()?, !nulls.is_empty())?
            }
            _ => return None,
        };
        // Gemini lets nothing stand beside `anyOf`, so these go to each of its choices.
        let several = translated.get_mut("anyOf").and_then(Value::as_array_mut);
        match several {
            Some(choices) => choices.iter_mut().for_each(|choice| annotate(choice, schema)),
            None => annotate(&mut translated, schema),
        }
        Some(translated)
    }

    fn typed(&mut self, schema: &Value, depth: usize) -> Option<Value> {
        let values = schema.get("const").map_or(list(&schema["enum"]), std::slice::from_ref);
        let words: Vec<_> = values.iter().filter(|value| !value.is_null()).collect();
        if !words.is_empty() {
            let choice = json!({"type": "string", "enum": words});
            let nullable = words.len() < values.len();
            return words
                .iter()
                .all(|word| word.is_string())
                .then(|| either(vec![choice], nullable))?;
        }
        let kinds = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), |k| k);
        let choices =
            kinds.iter().filter(|kind| *kind != "null").map(|kind| match kind.as_str()? {
                "object" if has_unlisted_fields(schema) => None,
                "array" if schema.get("prefixItems").is_some() => None,
                "object" => self.object(schema, depth),
                "array" => {
                    Some(json!({"type": "array", "items": self.schema(&schema["items"], depth)?}))
                }
                "string" if schema["format"] == "date-time" => {
                    Some(json!({"type": "string", "format": "date-time"}))
                }
                "string" | "integer" | "number" | "boolean" => Some(json!({"type": kind})),
                _ => None,
            });
        either(choices.collect::<Option<_>>()?, kinds.iter().any(|kind| kind == "null"))
    }

    fn object(&mut self, schema: &Value, depth: usize) -> Option<Value> {
        let fields = schema["properties"].as_object().filter(|fields| !fields.is_empty())?;
        let properties =
            fields.iter().map(|(name, field)| Some((name.clone(), self.schema(field, depth)?)));
        let properties: Map<_, _> = properties.collect::<Option<_>>()?;
        let known = |name: &&Value| name.as_str().is_some_and(|name| fields.contains_key(name));
        let required: Vec<_> = list(&schema["required"]).iter().filter(known).collect();
        Some(json!({"type": "object", "properties": properties, "required": required}))
    }
}

fn either(mut choices: Vec<Value>, nullable: bool) -> Option<Value> {
    if nullable {
        choices.iter_mut().for_each(|choice| choice["nullable"] = true.into());
    }
    if choices.len() > 1 { Some(json!({"anyOf": choices})) } else { choices.pop() }
}

fn annotate(translated: &mut Value, original: &Value) {
    for keyword in SAME_IN_BOTH {
        if let Some(value) = original.get(keyword).filter(|value| !value.is_null()) {
            translated[keyword] = value.clone();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn field(schema: Value) -> Option<Value> {
        let root = json!({"type": "object", "properties": {"it": schema}, "required": ["it", "lost"],
            "additionalProperties": false, "$defs": {"unit": {"enum": ["c", "f", null]}}});
        translate(&root).map(|root| {
            let it = root["properties"]["it"].clone();
            assert_eq!(
                root,
                json!({"type": "object", "properties": {"it": it}, "required": ["it"]})
            );
            it
        })
    }

    #[test]
    fn type_lists_constants_and_references_are_translated() {
        for (schema, expected) in [
            (
                json!({"type": ["integer", "null"], "format": "uint8", "minimum": 0}),
                json!({"type": "integer", "nullable": true, "minimum": 0}),
            ),
            (json!({"const": "a"}), json!({"type": "string", "enum": ["a"]})),
            (
                json!({"$ref": "#/$defs/unit", "description": "d"}),
                json!({"type": "string", "enum": ["c", "f"], "nullable": true, "description": "d"}),
            ),
            (
                json!({"oneOf": [{"type": "string"}, {"type": "number"}], "description": "d"}),
                json!({"anyOf": [{"type": "string", "description": "d"},
                    {"type": "number", "description": "d"}]}),
            ),
        ] {
            assert_eq!(field(schema), Some(expected));
        }
    }

    #[test]
    fn what_the_subset_cannot_say_is_not_bent() {
        let map = json!({"type": "object", "additionalProperties": {"type": "string"}});
        let listed = json!({"a": {"type": "string"}});
        let open = json!({"type": "object", "properties": listed, "additionalProperties": true});
        let needy = json!({"type": "object", "properties": listed, "required": ["b"]});
        let tuple = json!({"type": "array", "prefixItems": [{}], "items": {"type": "string"}});
        for schema in
            [map, open, needy, tuple, json!({}), json!({"$ref": "#"}), json!({"enum": [1, 2]})]
        {
            assert_eq!(field(schema), None);
        }
    }
}
