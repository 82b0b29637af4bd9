//! Reading a server's messages, including those that a strict JSON parser refuses.

use std::borrow::Cow;

use rmcp::model::{
    CustomResult, ErrorCode, ErrorData, RequestId, ServerJsonRpcMessage, ServerResult,
};
use serde::Deserialize;
use serde_json::Value;

use crate::config::as_text;
use crate::{limits, meta};

/// Marks the error that stands in for an answer which was too large to read.
pub(crate) const TOO_LARGE: ErrorCode = ErrorCode(-32_999);

#[derive(Deserialize)]
struct Envelope {
    id: Option<RequestId>,
    result: Option<Value>,
    error: Option<Value>,
}

/// The message in these bytes, if they hold one.
pub(crate) fn message(bytes: &[u8]) -> Option<ServerJsonRpcMessage> {
    parse(bytes).or_else(|| parse(repair(&String::from_utf8_lossy(bytes)).as_bytes()))
}

fn parse(bytes: &[u8]) -> Option<ServerJsonRpcMessage> {
    let Envelope { id, result, error } = serde_json::from_slice(bytes).ok()?;
    if let (Some(_), Some(error)) = (&id, error) {
        let odd = |_| ErrorData::internal_error(as_text(error.clone()), None);
        return Some(ServerJsonRpcMessage::error(
            ErrorData::deserialize(&error).unwrap_or_else(odd),
            id,
        ));
    }
    let (Some(id), Some(mut result)) = (id, result) else {
        return serde_json::from_slice(bytes).ok();
    };
    if result["tools"].as_array().is_some_and(|tools| tools.len() > limits::TOOLS) {
        // Refused here, before it is copied on its way through rmcp.
        let why = format!("tools/list gives over {} tools", limits::TOOLS);
        return Some(ServerJsonRpcMessage::error(ErrorData::new(TOO_LARGE, why, None), Some(id)));
    }
    for tool in result.get_mut("tools").and_then(Value::as_array_mut).into_iter().flatten() {
        if tool["execution"]["taskSupport"] == "required" {
            if !tool["_meta"].is_object() {
                tool["_meta"] = Value::Null;
            }
            tool["_meta"][meta::NEEDS_TASK] = true.into();
        }
    }
    // rmcp itself needs to read only these. Trying its twenty kinds of result on each one is slow.
    let for_rmcp = ["protocolVersion", "supportedVersions", "tools"];
    let typed = for_rmcp.iter().any(|key| result.get(key).is_some());
    let typed = typed.then(|| ServerResult::deserialize(&result).ok()).flatten();
    let result = typed.unwrap_or(ServerResult::CustomResult(CustomResult(result)));
    Some(ServerJsonRpcMessage::response(result, id))
}

/// The answer to give a request whose real one is past the limit.
pub(crate) fn too_large(id: RequestId) -> ServerJsonRpcMessage {
    let why = format!("its answer is larger than {} MiB", limits::MESSAGE_BYTES >> 20);
    ServerJsonRpcMessage::error(ErrorData::new(TOO_LARGE, why, None), Some(id))
}

/// Makes JSON of what servers send as JSON: drops a byte order mark, and replaces a lone surrogate,
/// Python's `NaN` and `Infinity`, and what is nested past the limit.
fn repair(text: &str) -> Cow<'_, str> {
    let text = text.trim_start_matches('\u{feff}');
    let (mut repaired, mut copied) = (String::new(), 0);
    let mut replace = |from: usize, to: usize, with: &str| {
        repaired.extend([&text[copied..from], with]);
        copied = to;
    };
    let (bytes, mut at) = (text.as_bytes(), 0);
    let (mut depth, mut in_string, mut too_deep_from) = (0_usize, false, 0);
    while let Some(rest @ [byte, ..]) = bytes.get(at..) {
        let (kept, mut length) = (depth <= limits::MESSAGE_DEPTH, 1);
        match (in_string, byte) {
            (_, b'"') => in_string = !in_string,
            (true, b'\\') => match (code_unit(rest), rest.get(6..).and_then(code_unit)) {
                (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => length = 12,
                (Some(0xd800..0xe000), _) if kept => {
                    length = 6;
                    replace(at, at + length, r"\ufffd");
                }
                _ => length = 2,
            },
            (false, b'[' | b'{') => {
                depth += 1;
                too_deep_from = if kept { at } else { too_deep_from };
            }
            (false, b']' | b'}') => {
                if depth == limits::MESSAGE_DEPTH + 1 {
                    replace(too_deep_from, at + 1, "\"(nested too deeply)\"");
                }
                depth = depth.saturating_sub(1);
            }
            (false, b'N' | b'I' | b'-') if kept => {
                let words = ["NaN", "Infinity", "-Infinity"];
                if let Some(word) = words.iter().find(|word| rest.starts_with(word.as_bytes())) {
                    length = word.len();
                    replace(at, at + length, &format!("\"{word}\""));
                }
            }
            _ => {}
        }
        at += length;
    }
    if copied == 0 { text.into() } else { (repaired + &text[copied..]).into() }
}

fn code_unit(escape: &[u8]) -> Option<u16> {
    let digits = escape.strip_prefix(br"\u")?.get(..4)?;
    u16::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn only_what_a_parser_refuses_is_replaced() {
        let sound = r#"{"a":"\ud83d\ude00 \\ud83d \" NaN [é","b":-1}"#;
        assert!(matches!(repair(sound), Cow::Borrowed(same) if same == sound));
        assert_eq!(repair(r#"["\ud83d","\ude00\ud83dx"]"#), r#"["\ufffd","\ufffd\ufffdx"]"#);
        assert_eq!(repair("\u{feff}[NaN,-Infinity]"), r#"["NaN","-Infinity"]"#);
        let deep = format!(r#"[{}"\ud83d]"{},7]"#, "[".repeat(9_999), "]".repeat(9_999));
        let value: Value = serde_json::from_str(&repair(&deep)).unwrap();
        assert_eq!(value[1], 7);
        assert!(value.to_string().contains("[\"(nested too deeply)\"]"));
    }

    #[test]
    fn an_odd_error_still_answers_its_request() {
        for line in [
            r#"{"id":1,"error":"no"}"#,
            r#"{"id":1,"result":null,"error":{"code":1,"message":"no"}}"#,
        ] {
            let Some(ServerJsonRpcMessage::Error(answer)) = message(line.as_bytes()) else {
                panic!("{line} is not read as an error");
            };
            assert_eq!((answer.id, &*answer.error.message), (Some(RequestId::Number(1)), "no"));
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn valid_json_stays_and_nothing_panics(text in r#"(\\ud83d|\\ude00|\\|"|\[{1,120}|\]|é|NaN|u){0,12}"#) {
            repair(&text);
            let valid = serde_json::to_string(&[&text]).unwrap();
            prop_assert_eq!(repair(&valid), valid.as_str());
        }
    }

    #[test]
    fn a_message_too_deep_to_parse_is_kept_down_to_the_limit() {
        let nested = |depth, inner| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
        let read = |depth| {
            let text = format!(r#"{{"jsonrpc":"2.0","id":1,"result":{}}}"#, nested(depth, "7"));
            serde_json::to_string(&message(text.as_bytes()).unwrap()).unwrap()
        };
        assert!(read(126).contains(&format!(":{}", nested(126, "7"))));
        for depth in [200, 100_000] {
            // The message itself is the first level.
            assert!(read(depth).contains(&format!(":{}", nested(99, "\"(nested too deeply)\""))));
        }
    }
}
