//! What an error must not repeat of a model's set-up.
//!
//! This is more than the secrets that a swarm masks everywhere: a wrong guess here costs a word of
//! an error message, not a piece of a tool's result.

use korch_core::Secret;
use serde_json::Value;
use url::Url;

use crate::ModelConfig;

/// The parts of the address, the headers and `extra` whose name or look says that they are keys.
pub(super) fn in_config(config: &ModelConfig) -> Vec<Secret> {
    let mut found = Vec::new();
    if let Some(url) = config.base_url.as_deref().and_then(|url| Url::parse(url).ok()) {
        let unnamed = url.path().split('/').chain([url.username()]);
        unnamed.for_each(|part| in_text("", part, &mut found));
        for pair in url.query().unwrap_or_default().split('&') {
            let (name, as_sent) = pair.split_once('=').unwrap_or(("", pair));
            in_text(name, as_sent, &mut found);
        }
        url.query_pairs().for_each(|(name, text)| in_text(&name, &text, &mut found));
    }
    config.headers.iter().for_each(|(name, text)| in_text(name, text, &mut found));
    config.extra.iter().for_each(|(name, value)| in_value(name, value, &mut found));
    found
}

fn in_value(name: &str, value: &Value, found: &mut Vec<Secret>) {
    match value {
        Value::String(text) => in_text(name, text, found),
        Value::Array(items) => items.iter().for_each(|item| in_value(name, item, found)),
        Value::Object(members) => members.iter().for_each(|(name, v)| in_value(name, v, found)),
        _ => {}
    }
}

fn in_text(name: &str, text: &str, found: &mut Vec<Secret>) {
    found.extend(Secret::in_setting(name, text));
    found.extend(text.split_whitespace().filter(|word| looks_random(word)).map(Secret::from));
}

/// Names and dates are made of short runs of letters and digits, and keys have a long one.
fn looks_random(word: &str) -> bool {
    let mut runs = word.split(|c: char| !c.is_ascii_alphanumeric());
    runs.any(|run| {
        run.len() >= 20 || (run.len() >= 10 && run.contains(|c: char| c.is_ascii_digit()))
    })
}
