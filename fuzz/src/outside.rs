//! Text from outside: its URLs and words, and what a remote agent answers.

use korch::a2a::fuzzing::output;
use korch_swarm::fuzzing::{self, stands_in, urls_in_arguments};
use serde_json::{Value, json};

use crate::{owned, parts};

/// A text, a form feed and a value.
pub fn texts() -> Vec<String> {
    owned(&[
        "See [this](https://a.example/b_(c)?d=1,2), or www.例え。jp/x.\u{c}imageURLs",
        "Mail 'ann@example.org's' 1,000 times: “now”!\u{c}1,000",
        "me:pw@10.0.0.1:80/a main.rs:12 <a href=\"//b.example\">\u{c}main.rs",
    ])
}

/// No text around a URL hides it in a call, and an address that counts as seen stands in the text.
pub fn addresses(input: &[u8]) -> Option<()> {
    let [text, name] = parts(input)?;
    assert!(fuzzing::addresses(text).iter().all(|address| text.contains(address)));
    let args = json!({name: [text]});
    assert!(urls_in_arguments(&args).iter().all(|url| text.contains(url) || name.contains(url)));

    let args = json!({"note": format!("{text}https://planted.example/a{name}")});
    assert!(urls_in_arguments(&args).iter().any(|url| url.contains("planted.example/a")));
    let page = format!("{text} https://planted.example/a {name}");
    assert!(fuzzing::addresses(&page).contains(&"planted.example/a"));
    Some(())
}

/// A value stands in a text only as whole words, whatever else the text has.
pub fn words(input: &[u8]) -> Option<()> {
    let [text, value] = parts(input)?;
    if stands_in(text, value) {
        assert!(text.contains(value) && stands_in(value, value));
    }
    assert!(stands_in(&format!("{text} ann@example.org {value}"), "ann@example.org"));
    if !text.contains('@') && !value.contains('@') {
        assert!(!stands_in(&format!("{text}ann@example.org{value}"), "nn@example.org"));
    }
    Some(())
}

/// An event a line.
pub fn answers() -> Vec<String> {
    let message = json!({"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": "Done"}]});
    let status = json!({"state": "TASK_STATE_COMPLETED", "message": message,
        "timestamp": "2026-01-01T00:00:00Z"});
    let artifact = json!({"artifactId": "a", "parts": [{"text": "a"}, {"data": {"n": 1}},
        {"raw": "aGk=", "filename": "a.txt"}, {"url": "https://a.example"}]});
    let events = [
        json!({"task": {"id": "t", "contextId": "c", "status": status, "artifacts": [artifact]}}),
        json!({"artifactUpdate": {"taskId": "t", "artifact": artifact, "append": true}}),
        json!({"statusUpdate": {"taskId": "t", "status": status}}),
    ];
    vec![events.map(|event| event.to_string()).join("\n"), json!({"message": message}).to_string()]
}

/// What a remote agent answers can be stored, and reads back.
pub fn remote_agent(input: &[u8]) -> Option<()> {
    let events = str::from_utf8(input).ok()?.lines().map_while(|line| line.parse::<Value>().ok());
    let content = output(events)?.into_content();
    let stored = serde_json::to_string(&content).unwrap();
    assert_eq!(serde_json::from_str::<korch::Content>(&stored).unwrap(), content);
    Some(())
}
