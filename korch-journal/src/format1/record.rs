use std::collections::BTreeMap;
use std::sync::Arc;

use korch_core::{Content, Error, Message, PauseId, Reply, ToolList, ToolResult, Usage};
use serde::Deserialize;
use serde_json::Value;

use crate::decision::Decision;
use crate::digest::Digest;
use crate::path::Path;
use crate::pause::Pause;
use crate::record::{CallEffects, Ending, ModelConfig, Origin, Stop};
use crate::shape::Shape;

/// One line of a journal of format 1.
#[derive(Debug, Deserialize)]
pub struct Record {
    pub(super) at: u64,
    #[serde(default)]
    pub(super) path: Path,
    pub(super) step: u32,
    pub(super) entry: Entry,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Entry {
    Created(Arc<Origin>),
    Opened {
        #[serde(default)]
        shape: Option<Arc<Shape>>,
        #[serde(default)]
        labels: BTreeMap<String, String>,
    },
    Tools {
        digest: Digest,
        tools: ToolList,
    },
    Setup(Box<Setup>),
    Inherited(Arc<Vec<Message>>),
    Warning(Arc<str>),
    Stopped(Arc<Stop>),
    Cancelled,
    Began(Arc<str>),
    Ended(Arc<Ending>),
    Failed(Arc<Error>),
    Told(Arc<Content>),
    Uses(Digest),
    Instructed(String),
    Shed(usize),
    Replaced {
        from: usize,
        to: usize,
        messages: Vec<Message>,
    },
    Spent(Arc<Usage>),
    Replied {
        reply: Arc<Reply>,
        ms: u64,
    },
    Named(String),
    Screened(Option<Arc<Value>>),
    Paused(Arc<Pause>),
    Decided {
        pause: PauseId,
        decision: Arc<Decision>,
    },
    Started,
    Held {
        settled: Settled,
        review: bool,
    },
    Passed,
    Result(Settled),
    Value(Arc<Value>),
    Faulted(Arc<Error>),
}

#[derive(Debug, Deserialize)]
pub(super) struct Setup {
    pub digest: Digest,
    #[serde(flatten)]
    pub config: ModelConfig,
}

#[derive(Debug, Deserialize)]
pub(super) struct Settled {
    pub result: Arc<ToolResult>,
    pub ms: u64,
    #[serde(default)]
    pub effect: Option<Arc<CallEffects>>,
}
