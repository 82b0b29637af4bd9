//! Tools as TypeScript declarations, which a model reads more easily than their schemas.

use korch_core::ToolSpec;
use serde_json::{Map, Value};

/// Past these a type is `any`: references can make a small schema stand for a huge type.
const MAX_DEPTH: usize = 16;
const MAX_TYPES: usize = 5000;

/// What a type cannot say of a value, and a caller has to know.
const REMARKS: [&str; 5] = ["default", "format", "minimum", "maximum", "pattern"];

pub fn declare(tools: &[&ToolSpec]) -> String {
    let method = |tool: &&ToolSpec| {
        let root = tool.schema.as_value();
        let args = Types { root, open: vec!["#"], count: 0 }.of(root, 0);
        let args = if root["required"][0].is_null() {
            format!("args?: {args}")
        } else {
            format!("args: {args}")
        };
        let comment = comment(&tool.description);
        let comment =
            if comment.is_empty() { comment } else { format!("{}\n", comment.trim_end()) };
        format!("{comment}{}({args}): Promise<any>;\n", key(&tool.name))
    };
    let methods: String = tools.iter().map(method).collect();
    format!("In `run_code` you have:\n\ndeclare const tools: {{\n{methods}}};")
}

struct Types<'a> {
    root: &'a Value,
    /// The references that are being written out.
    open: Vec<&'a str>,
    count: usize,
}

impl<'a> Types<'a> {
    fn of(&mut self, schema: &'a Value, depth: usize) -> String {
        self.count += 1;
        let fields = match schema {
            Value::Bool(false) => return "never".into(),
            Value::Object(fields) if depth < MAX_DEPTH && self.count < MAX_TYPES => fields,
            _ => return "any".into(),
        };
        if let Some(value) = fields.get("const") {
            return value.to_string();
        }
        if let Some(Value::Array(values)) = fields.get("enum") {
            return union(values.iter().map(Value::to_string).collect());
        }
        let mut parts = Vec::from_iter(self.own(fields, depth));
        parts.extend(schema["$ref"].as_str().map(|reference| self.referred(reference, depth)));
        parts.extend(self.each(&schema["allOf"], depth));
        for choice in [&schema["anyOf"], &schema["oneOf"]].into_iter().filter(|it| it.is_array()) {
            parts.push(union(self.each(choice, depth)));
        }
        parts.retain(|part| part != "any");
        match &parts[..] {
            [] => "any".into(),
            [only] => only.clone(),
            several => format!("({})", several.join(") & (")),
        }
    }

    fn each(&mut self, schemas: &'a Value, depth: usize) -> Vec<String> {
        schemas.as_array().into_iter().flatten().map(|it| self.of(it, depth + 1)).collect()
    }

    fn referred(&mut self, reference: &'a str, depth: usize) -> String {
        let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
        let Some(target) = target.filter(|_| !self.open.contains(&reference)) else {
            return "any".into();
        };
        self.open.push(reference);
        let written = self.of(target, depth + 1);
        self.open.pop();
        written
    }

    /// The type that `type` and the keywords beside it give.
    fn own(&mut self, schema: &'a Map<String, Value>, depth: usize) -> Option<String> {
        let names = match schema.get("type") {
            Some(Value::String(name)) => vec![name.as_str()],
            Some(Value::Array(names)) => names.iter().filter_map(Value::as_str).collect(),
            _ if schema.contains_key("properties") => vec!["object"],
            _ => return None,
        };
        let types = names.into_iter().map(|name| match name {
            "integer" => "number".into(),
            "string" | "number" | "boolean" | "null" => name.into(),
            "array" => self.array(schema, depth),
            "object" => self.object(schema, depth),
            _ => "any".into(),
        });
        Some(union(types.collect()))
    }

    fn array(&mut self, schema: &'a Map<String, Value>, depth: usize) -> String {
        match schema.get("prefixItems").or(schema.get("items")) {
            Some(tuple @ Value::Array(_)) => format!("[{}]", self.each(tuple, depth).join(", ")),
            Some(items) => format!("Array<{}>", self.of(items, depth + 1)),
            None => "Array<any>".into(),
        }
    }

    fn object(&mut self, schema: &'a Map<String, Value>, depth: usize) -> String {
        let required = schema.get("required").and_then(Value::as_array);
        let mut members = Vec::new();
        for (name, field) in
            schema.get("properties").and_then(Value::as_object).into_iter().flatten()
        {
            let mark = if required.is_some_and(|names| names.iter().any(|it| it == name)) {
                ""
            } else {
                "?"
            };
            let remarks =
                REMARKS.iter().filter_map(|it| Some(format!(" @{it} {}", field.get(it)?)));
            let about = field["description"].as_str().unwrap_or_default().to_owned()
                + &String::from_iter(remarks);
            members.push(format!(
                "{}{}{mark}: {}",
                comment(&about),
                key(name),
                self.of(field, depth + 1)
            ));
        }
        match schema.get("additionalProperties") {
            Some(Value::Bool(false)) => {}
            None if schema.contains_key("properties") => {}
            other => {
                let values = other.map_or("any".into(), |it| self.of(it, depth + 1));
                members.push(format!("[key: string]: {values}"));
            }
        }
        format!("{{{}}}", members.join("; "))
    }
}

fn union(mut types: Vec<String>) -> String {
    types.dedup();
    if types.is_empty() { "never".into() } else { types.join(" | ") }
}

fn key(name: &str) -> String {
    let is_word = name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_' || it == '$');
    let is_plain = is_word && name.starts_with(|it: char| !it.is_ascii_digit());
    if is_plain { name.into() } else { Value::from(name).to_string() }
}

fn comment(text: &str) -> String {
    match text.trim() {
        "" => String::new(),
        text => format!("/** {} */ ", text.replace("*/", "*\\/")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn type_of(schema: &Value) -> String {
        Types { root: schema, open: vec!["#"], count: 0 }.of(schema, 0)
    }

    #[test]
    fn a_tool_is_a_method_whose_words_stay_comments() {
        let fields =
            json!({"id": {"type": "integer", "description": "Its id.", "minimum": 1}, "a-b": {}});
        let tool = ToolSpec::new(
            "shop-1__get",
            "Ends */ here.",
            json!({"properties": fields, "required": ["id"]}),
        );
        let expected = "/** Ends *\\/ here. */\n\"shop-1__get\"(args: {/** Its id. @minimum 1 */ id: number; \"a-b\"?: any}): Promise<any>;\n};";
        assert!(declare(&[&tool]).ends_with(expected), "{}", declare(&[&tool]));
    }

    #[test]
    fn each_kind_of_schema_has_its_type() {
        let node = json!({"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}});
        for (schema, expected) in [
            (json!({"type": ["string", "null"]}), "string | null"),
            (json!({"enum": ["a", 1]}), r#""a" | 1"#),
            (
                json!({"type": "array", "items": {"anyOf": [{"const": 1}, false]}}),
                "Array<1 | never>",
            ),
            (json!({"type": "array", "prefixItems": [{"type": "number"}, true]}), "[number, any]"),
            (
                json!({"type": "object", "additionalProperties": {"type": "boolean"}}),
                "{[key: string]: boolean}",
            ),
            (
                json!({"allOf": [{"type": "string"}, {"enum": ["a", "b"]}]}),
                r#"(string) & ("a" | "b")"#,
            ),
            (json!({"$ref": "#/$defs/node", "$defs": {"node": node}}), "{next?: any}"),
            (json!({"$ref": "https://example.com/schema"}), "any"),
        ] {
            assert_eq!(type_of(&schema), expected);
        }
    }

    #[test]
    fn references_that_multiply_stay_small() {
        let level = |level: usize| {
            let field =
                |name: usize| (name.to_string(), json!({"$ref": format!("#/$defs/{}", level + 1)}));
            (level.to_string(), json!({"properties": Map::from_iter((0..30).map(field))}))
        };
        let schema = json!({"$ref": "#/$defs/0", "$defs": Map::from_iter((0..30).map(level))});
        assert!(type_of(&schema).len() < 200_000);
    }
}
