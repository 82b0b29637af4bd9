//! The tools that an agent has, prepared once and again only when the registry changes.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use korch_core::{Catalog, Connector, ErrorCode, Schema, Secrets, ToolError, ToolList, ToolSpec};
use serde_json::json;

use super::search;
use crate::AgentSpec;
use crate::journal::{Digest, Setup};
use crate::permissions::Pattern;
use crate::swarm::{Inner, Member, PerCatalog};

pub(crate) const ASK_HUMAN: &str = "ask_human";

static ASK: LazyLock<Tool> = LazyLock::new(|| {
    let description = "Ask a person a question, and wait for the answer.";
    Tool::new(ASK_HUMAN.into(), description.into(), Some("question"), Action::Ask)
});

/// What a call to a tool does.
#[derive(Clone)]
pub(super) enum Action {
    Connector(Connector),
    Ask,
    Search,
    Transfer(usize),
    Delegate(usize),
}

#[derive(Clone)]
pub(crate) struct Tool {
    pub(super) spec: Arc<ToolSpec>,
    pub(super) action: Action,
}

impl Tool {
    /// One of the runtime's own tools, which takes one string or nothing.
    pub(super) fn new(
        name: String,
        description: String,
        argument: Option<&str>,
        action: Action,
    ) -> Self {
        let schema = match argument {
            Some(name) => {
                json!({"type": "object", "properties": {name: {"type": "string"}}, "required": [name]})
            }
            None => json!({"type": "object", "properties": {}}),
        };
        Self { spec: ToolSpec::new(name, description, schema).into(), action }
    }

    /// A server may tell its own credentials, in a description or as an argument's default.
    fn of(connector: &Connector, secrets: &Secrets) -> Self {
        let mut spec = connector.spec().clone();
        let (description, schema) =
            (secrets.mask(&connector.spec().description), secrets.mask_schema(&spec.schema));
        if description != spec.description || schema != spec.schema {
            let masked = Arc::make_mut(&mut spec);
            (masked.description, masked.schema) = (description.into(), schema);
        }
        Self { spec, action: Action::Connector(connector.clone()) }
    }

    pub(super) fn overlaps(&self) -> bool {
        !matches!(self.action, Action::Connector(_)) || self.spec.hints.is_read_only()
    }
}

/// An agent's mounts, and the tools that the runtime adds for it.
pub(crate) struct Toolbox {
    mounts: Vec<Pattern>,
    own: Vec<Tool>,
    searched: bool,
    tools: PerCatalog<Tools>,
}

impl Toolbox {
    pub fn new<'a>(
        spec: &AgentSpec,
        catalog: &Catalog,
        colleague: &dyn Fn(&str) -> Option<(usize, &'a AgentSpec)>,
    ) -> Result<Self, String> {
        let mut own: Vec<Tool> = spec.tool_search.then(search::tool).into_iter().collect();
        let title = |other: &AgentSpec| match other.role.as_str() {
            "" => other.id.clone(),
            role => format!("{} ({role})", other.id),
        };
        for (position, other) in spec.handoffs.iter().filter_map(|id| colleague(id)) {
            let description = format!(
                "Hand this conversation over to {}, who then answers in your place.",
                title(other)
            );
            own.push(Tool::new(
                format!("transfer_to_{}", other.id),
                description,
                None,
                Action::Transfer(position),
            ));
        }
        for (position, other) in spec.delegates.iter().filter_map(|id| colleague(id)) {
            let description = format!(
                "Give a task to {}, who sees nothing but the task, and get the outcome.",
                title(other)
            );
            own.push(Tool::new(
                format!("delegate_to_{}", other.id),
                description,
                Some("task"),
                Action::Delegate(position),
            ));
        }
        let mut names = BTreeSet::new();
        own.retain(|tool| names.insert(tool.spec.name.clone()));
        if let Some(name) = names
            .iter()
            .map(String::as_str)
            .chain([ASK_HUMAN])
            .find(|name| catalog.get(name).is_some())
        {
            return Err(format!(
                "two tools are named `{name}`: a registered one and korch's own; rename the first, or give it a prefix"
            ));
        }
        let mounts =
            spec.tools.iter().map(|mount| Pattern::new(mount)).collect::<Result<_, _>>()?;
        Ok(Self { mounts, own, searched: spec.tool_search, tools: PerCatalog::default() })
    }

    pub fn mounts(&self) -> &[Pattern] {
        &self.mounts
    }

    pub fn own_tools(&self) -> impl Iterator<Item = &str> {
        self.own.iter().map(|tool| tool.spec.name.as_str())
    }

    pub fn tools(&self, swarm: &Inner) -> Arc<Tools> {
        self.tools.get(&swarm.registry, |catalog| {
            let mut positions: BTreeSet<usize> =
                self.mounts.iter().filter_map(|mount| catalog.position(&mount.text)).collect();
            for glob in self.mounts.iter().filter(|mount| mount.is_glob()) {
                let all = catalog.connectors().iter().enumerate();
                positions.extend(
                    all.filter(|(_, tool)| glob.matches(tool.name())).map(|(position, _)| position),
                );
            }
            let mut own = self.own.clone();
            own.extend(
                self.mounts.iter().any(|mount| mount.matches(ASK_HUMAN)).then(|| ASK.clone()),
            );
            own.retain(|tool| !swarm.gate.hides(&tool.spec.name));
            let is_own = |name: &str| name == ASK_HUMAN || self.own_tools().any(|own| own == name);
            let mounted = positions.into_iter().map(|position| &catalog.connectors()[position]);
            let mounted =
                mounted.filter(|tool| !swarm.gate.hides(tool.name()) && !is_own(tool.name()));
            let secrets = swarm.secrets();
            let mounted: Vec<_> = mounted.map(|tool| Tool::of(tool, &secrets)).collect();

            let (shown, hidden) =
                if self.searched { (&[][..], &mounted[..]) } else { (&mounted[..], &[][..]) };
            let offered: ToolList =
                shown.iter().chain(&own).map(|tool| tool.spec.clone()).collect();
            let searchable = hidden.iter().map(|tool| tool.spec.clone()).collect();
            let usable: Vec<_> = mounted.into_iter().chain(own).collect();
            Tools {
                catalog: catalog.clone(),
                secrets,
                offered: Listed::new(offered),
                searchable,
                own_names: self.own_tools().map(Into::into).collect(),
                positions: usable.iter().map(|tool| tool.spec.name.clone()).zip(0..).collect(),
                usable,
            }
        })
    }
}

/// The tools of a [`Toolbox`] at one moment.
pub(crate) struct Tools {
    pub catalog: Arc<Catalog>,
    pub secrets: Arc<Secrets>,
    pub searchable: Vec<Arc<ToolSpec>>,
    offered: Listed,
    own_names: Vec<String>,
    pub usable: Vec<Tool>,
    positions: HashMap<String, usize>,
}

impl Tools {
    /// Whether there is such a tool, usable or not.
    pub fn exists(&self, name: &str) -> bool {
        name == ASK_HUMAN
            || self.catalog.get(name).is_some()
            || self.own_names.iter().any(|own| own == name)
    }

    /// The tool's place among the `usable` ones.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.usable.get(self.position(name)?)
    }

    /// Why a tool is not among the `usable` ones.
    pub fn refusal(&self, name: &str) -> ToolError {
        match self.exists(name) {
            true => ToolError::with_code(
                ErrorCode::ToolAccessDenied,
                format_args!("you may not use the tool `{name}`"),
            ),
            false => ToolError::with_code(
                ErrorCode::ToolNotFound,
                format_args!("there is no tool `{name}`"),
            ),
        }
    }
}

/// A list of tools, with its name in the journal and its rough size in a request.
#[derive(Clone)]
struct Listed {
    list: ToolList,
    digest: Digest,
    bytes: usize,
}

impl Listed {
    fn new(list: ToolList) -> Self {
        let json = serde_json::to_string(&list).unwrap_or_default();
        Self { list, digest: Digest::of_bytes(json.as_bytes()), bytes: json.len() }
    }
}

/// An agent's tools at one moment, and the set-up that it usually has with them.
pub(crate) struct Offer {
    pub tools: Arc<Tools>,
    pub(super) header: Arc<Header>,
}

impl Offer {
    pub fn new(swarm: &Inner, member: &Member) -> Self {
        let tools = member.toolbox.tools(swarm);
        let header = Header::new(member, &tools, None, member.spec.output.as_ref(), &[]);
        Self { tools, header }
    }
}

/// The part of a model request that is not the conversation.
pub(super) struct Header {
    pub setup: Arc<Setup>,
    pub tools: ToolList,
    pub bytes: usize,
}

impl Header {
    pub fn new(
        member: &Member,
        tools: &Tools,
        instructions: Option<&str>,
        output: Option<&Schema>,
        found: &[String],
    ) -> Arc<Self> {
        let found = found.iter().filter_map(|name| tools.get(name)).map(|tool| &tool.spec);
        let listed = match found.clone().next() {
            Some(_) => Listed::new(tools.offered.list.iter().chain(found).cloned().collect()),
            None => tools.offered.clone(),
        };
        let mounts =
            member.spec.tools.iter().chain(&tools.own_names).cloned().collect::<BTreeSet<_>>();
        let mut setup = Setup {
            digest: Digest::default(),
            agent: member.id.clone(),
            model: member.model.as_ref().map(|model| model.info.name.clone()).unwrap_or_default(),
            instructions: tools
                .secrets
                .mask(&member.spec.system_prompt(instructions, output))
                .into(),
            mounts: mounts.into_iter().collect(),
            tools: listed.digest,
            output: output.map(|schema| tools.secrets.mask_schema(schema)),
        };
        setup.digest = Digest::of(&setup);
        Arc::new(Self {
            bytes: listed.bytes + setup.instructions.len(),
            tools: listed.list,
            setup: setup.into(),
        })
    }
}
