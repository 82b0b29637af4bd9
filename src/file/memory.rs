//! The `memory` of a file's agents.

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::Memory;

/// Notes that an agent keeps in the store, from run to run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct MemoryEntry {
    /// The labels of a run that pick its notebook, such as `[user]`. With `[]` all runs share one.
    #[serde(deserialize_with = "written_out")]
    pub per: Vec<String>,
}

/// Elsewhere a key with nothing after it is an empty list. Here that would show each user's notes to all.
fn written_out<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let why = "`per` needs the labels that pick the notebook, such as `[user]`, or `[]` for one that all runs share";
    Option::deserialize(from)?.ok_or_else(|| D::Error::custom(why))
}

impl From<MemoryEntry> for Memory {
    fn from(entry: MemoryEntry) -> Self {
        Self::per(entry.per)
    }
}
