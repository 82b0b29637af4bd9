//! The parts of a reply.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::call::ToolCall;
use crate::secrets::Secrets;

/// One part of a [`Reply`](super::Reply).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum ReplyPart<'a> {
    /// Some of the text, which is never empty.
    Text {
        /// The words.
        text: &'a str,
        /// The sources that the model gave for them.
        citations: &'a [Citation],
    },
    /// Some of the reasoning that a person can read, which is never empty.
    Reasoning(&'a str),
    /// A call for korch to make.
    Call(&'a ToolCall),
    /// A tool that the provider ran itself.
    ProviderTool(&'a ProviderToolUse),
}

/// A source that a model cites, or that a provider's tool found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Citation {
    /// Its address; empty for a document that has none.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub url: String,
    /// Its title or file name, if known.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub title: String,
    /// The words of the source that are cited, if known.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub quote: String,
}

impl Citation {
    /// A source with this address and title.
    pub fn new(url: impl Into<String>, title: impl Into<String>) -> Self {
        Self { url: url.into(), title: title.into(), quote: String::new() }
    }

    pub(super) fn mask(&mut self, secrets: &Secrets) {
        for text in [&mut self.url, &mut self.title, &mut self.quote] {
            secrets.mask_string(text);
        }
    }
}

/// One use of a tool that the provider runs itself, such as its web search.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ProviderToolUse {
    /// The provider's name for the tool.
    pub name: String,
    /// What the model gave it.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub input: Value,
    /// What it printed, or why it failed, where the provider says.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub output: String,
    /// The pages or documents that it found.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Citation>,
}

impl ProviderToolUse {
    /// A use that has no result yet.
    pub fn new(name: impl Into<String>, input: Value) -> Self {
        Self { name: name.into(), input, ..Self::default() }
    }

    pub(super) fn mask(&mut self, secrets: &Secrets) {
        secrets.mask_string(&mut self.name);
        secrets.mask_value(&mut self.input);
        secrets.mask_string(&mut self.output);
        self.sources.iter_mut().for_each(|source| source.mask(secrets));
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Order(pub Vec<Slot>);

/// A part's place. Text, reasoning and calls are taken in turn from the reply's own fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Slot {
    Text {
        bytes: usize,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        citations: Vec<Citation>,
    },
    Reasoning {
        bytes: usize,
    },
    Call,
    ProviderTool(ProviderToolUse),
}
