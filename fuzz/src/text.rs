//! Variables and secrets.

use korch::mcp::Variables;
use korch::{MASK, Secret, Secrets};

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
    for secret in known.iter().map(Secret::expose).filter(|secret| secret.chars().count() >= 8) {
        assert!(whole.split(MASK).all(|part| !part.contains(secret)));
    }
    let mut held = String::new();
    let shown: String = lines.map(|piece| secrets.mask_piece(&mut held, piece)).collect();
    assert_eq!(shown + &secrets.mask(&held), whole);
    Some(())
}
