//! Agents and edges as a file writes them.

use std::borrow::Cow;
use std::fmt;
use std::path::PathBuf;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use super::{MemoryEntry, is_default, or_empty};
use crate::{JavaScript, Memory, OnError, WorkerAgent};

/// An agent: a model that calls tools until it has an answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct AgentEntry {
    /// Its name, with none of `/ # [ ] .`
    pub id: String,
    /// What it is, in a few words: for its own model, and for agents that can turn to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// Part of its system prompt, word for word.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
    /// A key of `models`, or `provider/name`; by default the file's `model`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The tools that it may call, by name or glob. `ask_human` is built in, and so are `sleep` and
    /// `wait_for`, which no glob mounts.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "or_empty")]
    pub tools: Vec<String>,
    /// Offers one search tool in place of the mounted ones, and then those that it finds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tool_search: bool,
    /// Offers `run_code` in place of the mounted tools: the model calls them from JavaScript.
    #[serde(default, skip_serializing_if = "is_default")]
    pub code: bool,
    /// Folders or files of documents that it can search with `search_knowledge`: one path, or a list.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "one_or_many")]
    #[schemars(with = "Paths")]
    pub knowledge: Vec<PathBuf>,
    /// Says that outsiders can write its `knowledge`, whose passages are then outside text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outside_text: bool,
    /// Gives it a notebook in the store, with the tools `remember`, `recall` and `forget`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<MemoryEntry>,
    /// Folders of Agent Skills, which it reads with the tool `load_skill`.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "or_empty")]
    pub skills: Vec<PathBuf>,
    /// Lets all the calls of a reply overlap, not just read-only calls and delegations.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parallel_tools: bool,
    /// How many model calls one activation may make; 50 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_steps: Option<u32>,
    /// A JSON Schema that its final reply must fit. Its output is then a JSON value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Map<String, Value>>,
    /// The agents that it can hand its conversation over to.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "or_empty")]
    pub handoffs: Vec<String>,
    /// The agents that it can give a task to.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "or_empty")]
    pub delegates: Vec<String>,
    /// Runs it once for each item of a list, named as `agent.field`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub for_each: Option<String>,
    /// What its failure does to the run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_error: OnError,
}

/// Without what it reads from folders, whose paths start from a file: see [`SwarmFile::builder`](super::SwarmFile::builder).
impl From<AgentEntry> for WorkerAgent {
    fn from(entry: AgentEntry) -> Self {
        let agent = Self::new(entry.id)
            .role(entry.role.unwrap_or_default())
            .instructions(entry.instructions.unwrap_or_default())
            .tools(entry.tools)
            .tool_search(entry.tool_search)
            .parallel_tools(entry.parallel_tools)
            .handoffs(entry.handoffs)
            .delegates(entry.delegates)
            .on_error(entry.on_error);
        let agent = if entry.code { agent.code(JavaScript::new()) } else { agent };
        let agent = entry.memory.map(Memory::from).into_iter().fold(agent, Self::capability);
        let agent = entry.model.into_iter().fold(agent, Self::model);
        let agent = entry.max_steps.into_iter().fold(agent, Self::max_steps);
        let agent = entry.output.map(Value::Object).into_iter().fold(agent, Self::output_schema);
        entry.for_each.into_iter().fold(agent, Self::for_each)
    }
}

/// An edge, written `[from, to]` or `{from, to, when}`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self", deny_unknown_fields)]
#[schemars(transform = or_a_pair)]
#[non_exhaustive]
pub struct EdgeEntry {
    /// The agent whose output travels.
    pub from: String,
    /// The agent that gets it.
    pub to: String,
    /// The edge fires only if every one of these fields of the output is equal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<Map<String, Value>>,
}

fn or_a_pair(schema: &mut Schema) {
    let pair = json_schema!({
        "type": "array", "items": {"type": "string"}, "minItems": 2, "maxItems": 2,
    });
    *schema = json_schema!({"anyOf": [pair, schema]});
}

impl Serialize for EdgeEntry {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.when {
            None => serde_saphyr::FlowSeq([&self.from, &self.to]).serialize(to),
            Some(_) => Self::serialize(self, to),
        }
    }
}

// By hand, since an untagged enum would lose the key and the line of a mistake.
impl<'de> Deserialize<'de> for EdgeEntry {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(EitherEdge)
    }
}

struct EitherEdge;

impl<'de> Visitor<'de> for EitherEdge {
    type Value = EdgeEntry;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an edge: `[from, to]` or `{from: a, to: b, when: {field: value}}`")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, ids: A) -> Result<EdgeEntry, A::Error> {
        let ids = Vec::deserialize(SeqAccessDeserializer::new(ids))?;
        let [from, to] = <[String; 2]>::try_from(ids)
            .map_err(|_| A::Error::custom("an edge joins exactly two agents: `[from, to]`"))?;
        Ok(EdgeEntry { from, to, when: None })
    }

    fn visit_map<A: MapAccess<'de>>(self, keys: A) -> Result<EdgeEntry, A::Error> {
        EdgeEntry::deserialize(MapAccessDeserializer::new(keys))
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`mcp_config` or `knowledge` is a path, or a list of paths")]
pub(super) enum Paths {
    One(PathBuf),
    Many(Option<Vec<PathBuf>>),
}

impl JsonSchema for Paths {
    fn schema_name() -> Cow<'static, str> {
        "Paths".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "array"], "items": {"type": "string"}})
    }
}

pub(super) fn one_or_many<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
    Ok(match Paths::deserialize(from)? {
        Paths::One(path) => vec![path],
        Paths::Many(paths) => paths.unwrap_or_default(),
    })
}
