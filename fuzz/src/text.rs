//! Variables, secrets and the values that models write.

use korch::mcp::Variables;
use korch::{
    Arguments, MASK, Schema, Secret, Secrets, ToolOutput, mask_credentials, mask_settings,
};
use serde_json::Value;

use crate::owned;

pub fn templates() -> Vec<String> {
    owned(&["${A}/${env:A}", "${B:-${C:-{x}}} ${EMPTY:-y}", "$${A} $A pa$$word$"])
}

/// A value is never expanded again, and any text can be escaped.
pub fn variables(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let variables = Variables::none().with("A", text).with("EMPTY", "");
    let expanded = variables.expand_noting(text, &mut Vec::new());
    assert!(text.contains("${") || expanded.as_deref() == Ok(text));
    assert_eq!(variables.expand("${A}").unwrap(), text);
    assert_eq!(variables.expand(&text.replace("${", "$${")).unwrap(), text);
    Some(())
}

/// A setting's name and value, another secret, and a text in pieces: a line each.
pub fn settings() -> Vec<String> {
    owned(&[
        "TOKEN\naaaa-bbbb\nbbbb-cccc\n1 aaaa-\nbbbb\n-cccc 2",
        "X-Auth\nBearer sesame-sesame\nsay \"héron\"\nsay \\\"hé\nron\\\" sesame-sesame",
        "DB\npostgres://me:p@ss-w0rd@host/db\np@ss-w0rd+1\np@ss-w0rd\n+1",
    ])
}

/// No secret is left, and pieces are masked like the whole.
pub fn secrets(input: &[u8]) -> Option<()> {
    let mut lines = str::from_utf8(input).ok()?.split('\n');
    let (name, value) = (lines.next()?, lines.next()?);
    let mut known = Secret::in_setting(name, value);
    assert!(known.iter().all(|secret| value.contains(secret.expose())));
    known.push(lines.next()?.into());
    let secrets: Secrets = known.iter().cloned().collect();
    let whole = secrets.mask(&lines.clone().collect::<String>()).into_owned();
    // A plain word of up to 12 letters is masked only after a label.
    for secret in known.iter().map(Secret::expose).filter(|secret| secret.chars().count() > 12) {
        assert!(whole.split(MASK).all(|part| !part.contains(secret)));
    }
    let mut held = String::new();
    let shown: String = lines.map(|piece| secrets.mask_piece(&mut held, piece)).collect();
    assert_eq!(shown + &secrets.mask(&held), whole);
    Some(())
}

pub fn credentials() -> Vec<String> {
    owned(&[
        "-----BEGIN PRIVATE KEY-----\nbWFkZSB1cCwgYW5kIG5vIGtleSBhdCBhbGw=\n-----END PRIVATE KEY-----",
        "DB_PASS='a b' --token abc\npassword: |\n  x\n{\"auth\": \"Bearer a1\"} amqp://a:b@c",
    ])
}

/// Text is changed only by a mask.
pub fn masks(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    for masked in [mask_credentials(text), mask_settings(text)] {
        assert!(masked == text || masked.contains(MASK));
    }
    Some(())
}

/// A schema on the first line, then what a model wrote.
pub fn answers() -> Vec<String> {
    let schema = r#"{"properties":{"n":{"anyOf":[{"type":"integer"},{"type":"array"}]}}}"#;
    let texts = [r#"So [1]: {"n": "2"}."#, "```json\n{\"n\": \"[1.5]\"}\n```", r#""{\"n\":null}""#];
    texts.map(|text| format!("{schema}\n{text}")).into()
}

/// What is read fits, and what goes back to a provider is an object.
pub fn values(input: &[u8]) -> Option<()> {
    let (schema, text) = str::from_utf8(input).ok()?.split_once('\n')?;
    let schema: Schema = serde_json::from_str(schema).ok()?;
    assert!(serde_json::from_str::<Value>(Arguments::from(text).as_object()).unwrap().is_object());
    let value = schema.read_answer(text).ok()?;
    schema.validate(&value).unwrap();
    let _ = (schema.default_of(&["n"]), schema.can_hold(&[], &value));
    assert!(!ToolOutput::from(text).structured(value).into_content().text.is_empty());
    Some(())
}
