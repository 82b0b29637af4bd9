//! Tools as the TypeScript that a model reads.

use korch::{JavaScript, Schema, ScriptEngine, ToolSpec};

use crate::{models, parts};

/// A name, a description and a schema.
pub fn tools() -> Vec<String> {
    let remarks = r#"{"properties":{"a b":{"description":"*/ }","pattern":"*/","const":"\"}"}},
        "additionalProperties":{"type":"array","prefixItems":[true,false]}}"#;
    let schemas = models::schemas().into_iter().chain([format!("pay\n{remarks}")]);
    schemas.map(|tool| tool.replacen('\n', "\u{c}Pays. /* a */\u{c}", 1)).collect()
}

/// Whatever a tool says of itself stays within strings and comments, so it declares one method.
pub fn declarations(input: &[u8]) -> Option<()> {
    let [name, description, schema] = parts(input)?;
    let tool = ToolSpec::new(name, description, serde_json::from_str::<Schema>(schema).ok()?);
    let declared = JavaScript::new().declare(&[&tool]);
    let mut rest = declared.split_once("declare const tools: ").unwrap().1;
    let (mut open, mut methods) = (Vec::new(), 0);
    while let Some(c) = rest.chars().next() {
        let mut length = c.len_utf8();
        match c {
            '/' => length = 4 + rest.strip_prefix("/*").unwrap().find("*/").unwrap(),
            '"' => {
                let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
                strings.next().unwrap().unwrap();
                length = strings.byte_offset();
            }
            '{' | '[' | '(' | '<' => {
                methods += usize::from(c == '(' && open.len() == 1);
                open.push(c);
            }
            '}' | ']' | ')' | '>' => {
                let pair = String::from_iter([open.pop().unwrap(), c]);
                assert!(["{}", "[]", "()", "<>"].contains(&&*pair), "{declared}");
            }
            _ => assert!(c.is_ascii_alphanumeric() || " \n_$:;,?|&.+-".contains(c), "{declared}"),
        }
        rest = &rest[length..];
    }
    assert!(open.is_empty() && methods == 1, "{declared}");
    Some(())
}
