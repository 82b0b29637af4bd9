//! A tool as an agent has it: a connector, or one of the runtime's own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use korch_core::{Connector, Secrets, ToolProvider, ToolSpec};
use korch_journal::{Digest, Repeat};
use serde_json::json;

use super::script::Engine;
use super::spec::AgentSpec;
use super::todo::{TODO, todo};

pub(crate) const READ_RESULT: &str = "read_result";
pub(crate) const ASK_HUMAN: &str = "ask_human";
/// Ten years.
pub(crate) const MAX_WAIT: Duration = Duration::from_secs(3653 * 24 * 60 * 60);

/// What a call to a tool does.
#[derive(Clone)]
pub(crate) enum Action {
    Connector(Connector),
    Ask,
    Sleep,
    WaitFor,
    Search,
    ReadResult,
    Transfer(Arc<str>),
    Delegate(usize),
    Script(Engine),
}

#[derive(Clone)]
pub(crate) struct Tool {
    pub spec: Arc<ToolSpec>,
    pub action: Action,
    /// It is korch's own or a client's, and gives way to a registered tool of its name.
    pub is_optional: bool,
    /// Whether an early read of it has asked for what only a whole reply can tell.
    pub needs_whole_reply: Arc<AtomicBool>,
}

impl Tool {
    fn new(spec: Arc<ToolSpec>, action: Action) -> Self {
        Self { spec, action, is_optional: false, needs_whole_reply: Arc::default() }
    }

    /// A server may tell its own credentials, in a description or as an argument's default.
    pub(super) fn connector(connector: &Connector, secrets: &Secrets) -> Self {
        let mut spec = connector.spec().clone();
        let description = secrets.mask(&connector.spec().description);
        let schema = secrets.mask_schema(&spec.schema);
        if description != spec.description || schema != spec.schema {
            let masked = Arc::make_mut(&mut spec);
            masked.description = description.into();
            masked.schema = schema;
        }
        Self::new(spec, Action::Connector(connector.clone()))
    }

    /// A tool that a message's sender has brought.
    pub(super) fn of_client(spec: &ToolSpec) -> Self {
        let connector = Connector::in_client(spec.clone());
        Self { is_optional: true, ..Self::connector(&connector, &Secrets::default()) }
    }

    pub(super) fn ask_human() -> Self {
        let description = "Ask a person a question, and wait for the answer.";
        Self::built_in(ASK_HUMAN.into(), description.into(), Some("question"), Action::Ask)
    }

    /// The optional tool of this name. Only its exact name mounts it.
    pub(super) fn optional(name: &str) -> Option<Self> {
        let duration = |what: &str| json!({"type": "string", "description": format!("{what}, such as 30s, 5m, 2h or 3d.")});
        let (description, fields, required, action) = match name {
            "sleep" => (
                "Wait for a time, however long.",
                json!({"duration": duration("How long")}),
                "duration",
                Action::Sleep,
            ),
            "wait_for" => (
                "Wait for a signal from outside, however long, and get what it brings.",
                json!({"signal": {"type": "string", "description": "Its name."}, "timeout": duration("When to give up")}),
                "signal",
                Action::WaitFor,
            ),
            READ_RESULT => (
                "Read on in a result that was cut or removed, or search it.",
                json!({
                    "id": {"type": "string", "description": "As the result's note has it."},
                    "offset": {"type": "integer", "minimum": 0, "description": "The byte to begin at."},
                    "find": {"type": "string", "description": "Show only the places that hold this text."},
                }),
                "id",
                Action::ReadResult,
            ),
            TODO => {
                return Some(Self {
                    is_optional: true,
                    ..Self::connector(&todo(), &Secrets::default())
                });
            }
            _ => return None,
        };
        let schema = json!({"type": "object", "properties": fields, "required": [required]});
        let spec = ToolSpec::new(name, description, schema);
        Some(Self { is_optional: true, ..Self::new(spec.into(), action) })
    }

    /// Whether a call can change something, be it through the calls of a script.
    pub fn may_change(&self) -> bool {
        self.repeat() != Repeat::ReadOnly || matches!(self.action, Action::Script(_))
    }

    /// Whether a call may run beside its neighbours in a reply.
    pub fn may_overlap(&self) -> bool {
        !self.may_change() && !matches!(self.action, Action::Sleep | Action::WaitFor)
    }

    /// Whether its function may run before its reply is whole. korch's own tools and a client's have
    /// nothing to do but in the journal.
    pub fn may_start_early(&self) -> bool {
        matches!(&self.action, Action::Connector(connector) if !connector.is_in_client())
            && !self.is_optional
            && !self.may_change()
            && !self.needs_whole_reply.load(Relaxed)
    }

    /// The others act on the model's conversation, which a script does not have.
    pub fn is_for_scripts(&self) -> bool {
        use Action::{ReadResult, Script, Search, Transfer};
        !matches!(self.action, ReadResult | Script(_) | Search | Transfer(_))
    }

    pub(super) fn script(engine: &Engine) -> Self {
        let action = Action::Script(engine.clone());
        Self::built_in("run_code".into(), engine.0.description(), Some("code"), action)
    }

    pub(super) fn search() -> Self {
        let description = "Find the tools for a job by a few keywords or by name. You can call those that it finds.";
        Self::built_in("search_tools".into(), description.into(), Some("query"), Action::Search)
    }

    pub(super) fn transfer(to: &AgentSpec) -> Self {
        let description = format!(
            "Hand this conversation over to {}, who then answers in your place.",
            title(to)
        );
        let action = Action::Transfer(to.id.as_str().into());
        Self::built_in(format!("transfer_to_{}", to.id), description, None, action)
    }

    pub(super) fn delegate(position: usize, to: &AgentSpec) -> Self {
        let description = format!(
            "Give a task to {}, who sees nothing but the task, and get the outcome.",
            title(to)
        );
        let name = format!("delegate_to_{}", to.id);
        Self::built_in(name, description, Some("task"), Action::Delegate(position))
    }

    /// One of the runtime's own tools, which takes one string or nothing.
    fn built_in(name: String, description: String, argument: Option<&str>, action: Action) -> Self {
        let schema = match argument {
            Some(name) => {
                json!({"type": "object", "properties": {name: {"type": "string"}}, "required": [name]})
            }
            None => json!({"type": "object", "properties": {}}),
        };
        Self::new(ToolSpec::new(name, description, schema).into(), action)
    }

    /// What a second try of a call would do. The runtime's own tools only write to the journal.
    pub fn repeat(&self) -> Repeat {
        match &self.action {
            Action::Connector(_) if !self.spec.hints.is_repeatable() => Repeat::Unsafe,
            Action::Connector(_) if !self.spec.hints.is_read_only() => Repeat::Idempotent,
            _ => Repeat::ReadOnly,
        }
    }

    pub fn is_in_client(&self) -> bool {
        matches!(&self.action, Action::Connector(connector) if connector.is_in_client())
    }

    pub fn provider(&self) -> Option<&Arc<ToolProvider>> {
        match &self.action {
            Action::Connector(connector) => connector.provider(),
            _ => None,
        }
    }

    /// Names what an approval is given for, beside the schema and the arguments.
    pub fn fingerprint(&self) -> Digest {
        Digest::of(&(&self.spec.description, self.provider().map(|it| &it.identity)))
    }

    /// What a call's handle is bound to.
    pub fn provider_digest(&self) -> Option<Digest> {
        self.provider().map(|it| Digest::of(&it.identity))
    }
}

fn title(agent: &AgentSpec) -> String {
    match agent.role.as_str() {
        "" => agent.id.clone(),
        role => format!("{} ({role})", agent.id),
    }
}
