//! A message's parts as korch's content, and back.

use a2a::{Part, PartContent};
use base64::prelude::{BASE64_STANDARD, Engine};
use korch_core::{Content, ContentPart, File};
use korch_serve::file_from_url;
use serde_json::Value;

use super::errors::Fault;

pub(super) const TEXT: &str = "text/plain";
pub(super) const JSON: &str = "application/json";

pub(super) const INPUT_MODES: &[&str] = &[
    TEXT,
    JSON,
    "text/*",
    "application/xml",
    "application/yaml",
    "application/pdf",
    "image/png",
    "image/jpeg",
    "image/gif",
    "image/webp",
    "audio/*",
];

/// The protocol's encoder gives up on data that is nested some 30 deep.
const MAX_DATA_DEPTH: usize = 24;
/// The protocol's numbers are doubles.
const MAX_EXACT_INTEGER: u128 = 1 << 53;

/// A media type without its parameters, in lower case.
pub(super) fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

fn is_taken(media_type: &str) -> bool {
    let kind = essence(media_type);
    let matches =
        |mode: &&str| mode.strip_suffix('*').map_or(*mode == kind, |it| kind.starts_with(it));
    INPUT_MODES.iter().any(matches)
        || kind.ends_with("+json")
        || kind.ends_with("+xml")
        // This says nothing, so the bytes decide.
        || kind == "application/octet-stream"
}

/// Text and data are a line apart, and data is its JSON.
pub(super) fn content_of(parts: &[Part]) -> Result<Content, Fault> {
    let mut all = Content::default();
    for Part { content, filename, media_type, .. } in parts {
        if let Some(kind) = media_type.as_deref().filter(|kind| !is_taken(kind)) {
            let modes = INPUT_MODES.join(", ");
            let why = format!("the agent takes no {kind:.100}, only {modes}");
            return Err(Fault::unsupported_content(why));
        }
        let name = filename.as_deref();
        match content {
            PartContent::Text(text) => push_line(&mut all, text),
            PartContent::Data(data) => push_line(&mut all, &data.to_string()),
            PartContent::Raw(bytes) => {
                let file = File::from_bytes(bytes).map_err(Fault::unsupported_content)?;
                all.push_file(file.named(name.unwrap_or_default()));
            }
            PartContent::Url(url) => {
                all.push_file(file_from_url(url, name).map_err(Fault::unsupported_content)?);
            }
        }
    }
    Ok(all)
}

fn push_line(content: &mut Content, line: &str) {
    if !content.text.is_empty() {
        content.push_text("\n");
    }
    content.push_text(line);
}

pub(super) fn parts_of(content: &Content) -> Vec<Part> {
    let part = |part| match part {
        ContentPart::Text(text) => Some(Part::text(text)),
        ContentPart::File(file) => {
            let bytes = match file.text() {
                Some(text) => text.into(),
                None => BASE64_STANDARD.decode(file.data()).ok()?,
            };
            let part = Part::raw(bytes).with_media_type(file.media_type());
            Some(Part { filename: file.name().map(Into::into), ..part })
        }
        _ => None,
    };
    content.parts().filter_map(part).collect()
}

/// A string is text, and anything else data. Data that the protocol would change or refuse is
/// given as the text of its JSON.
pub(super) fn part_of(value: Value) -> Part {
    match value {
        Value::String(text) => Part::text(text),
        data if is_carried_whole(&data, MAX_DATA_DEPTH) => Part::data(data).with_media_type(JSON),
        data => Part::text(data.to_string()).with_media_type(JSON),
    }
}

fn is_carried_whole(value: &Value, depth: usize) -> bool {
    let is_whole = |inner| depth > 0 && is_carried_whole(inner, depth - 1);
    match value {
        Value::Array(items) => items.iter().all(is_whole),
        Value::Object(fields) => fields.values().all(is_whole),
        Value::Number(number) => {
            number.as_i128().is_none_or(|integer| integer.unsigned_abs() <= MAX_EXACT_INTEGER)
        }
        _ => true,
    }
}
