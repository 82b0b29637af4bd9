//! Finds the structured data that a result's text and files already give.

use foldhash::HashSet;
use serde_json::Value;

use super::files::ATTACHED;
use crate::message::{Content, File};

pub(super) struct Given<'a> {
    text: &'a str,
    files: HashSet<&'a str>,
}

impl<'a> Given<'a> {
    pub(super) fn by(content: &'a Content) -> Self {
        let binary = content.files.iter().filter(|file| file.text().is_none());
        Self { text: &content.text, files: binary.map(File::data).collect() }
    }

    /// Whether the data says nothing more. MCP wraps what is no object in one of a single field.
    pub(super) fn covers(&self, data: &Value) -> bool {
        if self.text.trim().is_empty() && self.files.is_empty() {
            return false;
        }
        let only_field = data.as_object().filter(|fields| fields.len() == 1);
        let only_field = only_field.and_then(|fields| fields.values().next());
        let is_whole_text =
            |data| self.after(self.text, data).is_some_and(|rest| rest.trim().is_empty());
        let after_heading = self.text.find(['{', '[']).map(|start| &self.text[start..]);
        is_whole_text(data)
            || only_field.is_some_and(is_whole_text)
            || after_heading.is_some_and(|text| after_json(text, data).is_some())
    }

    /// What is left of a text that starts by giving the data.
    fn after(&self, text: &'a str, data: &Value) -> Option<&'a str> {
        let as_block = || match data {
            Value::String(said) if self.is_file(said) => Some(text),
            Value::String(said) => text.trim_start().strip_prefix(said.trim()),
            // Python's SDK sends a list as one block of text for each item.
            Value::Array(items) if !items.is_empty() => {
                items.iter().try_fold(text, |text, item| self.after(text, item))
            }
            Value::Object(fields) => {
                let is_bare = fields.iter().all(|(key, field)| {
                    field.is_null() || ["type", "text", "data", "mimeType"].contains(&key.as_str())
                });
                match data["type"].as_str().filter(|_| is_bare)? {
                    "text" if data["data"].is_null() => self.after(text, &data["text"]),
                    "image" | "audio" if data["text"].is_null() => {
                        self.is_file(data["data"].as_str()?).then_some(text)
                    }
                    _ => None,
                }
            }
            _ => None,
        };
        after_json(text, data).or_else(as_block)
    }

    fn is_file(&self, text: &str) -> bool {
        let in_data_url = text.strip_prefix("data:").and_then(|rest| rest.split_once(','));
        !self.files.is_empty() && self.files.contains(in_data_url.map_or(text, |(_, data)| data))
    }

    /// Puts a note in place of each file that the data repeats.
    pub(super) fn remove_files(&self, data: &mut Value) {
        match data {
            _ if self.files.is_empty() => {}
            Value::String(text) if self.is_file(text) => *text = ATTACHED.into(),
            Value::Array(items) => items.iter_mut().for_each(|item| self.remove_files(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.remove_files(field)),
            _ => {}
        }
    }
}

fn after_json<'a>(text: &'a str, data: &Value) -> Option<&'a str> {
    // Parsing only what starts like the data keeps a long list linear.
    let text = text.trim_start();
    let starts_alike = match data {
        Value::Object(_) => text.starts_with('{'),
        Value::Array(_) => text.starts_with('['),
        Value::String(_) => text.starts_with('"'),
        _ => !text.starts_with(['{', '[', '"']),
    };
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    (starts_alike && values.next()?.ok()? == *data).then(|| &text[values.byte_offset()..])
}
