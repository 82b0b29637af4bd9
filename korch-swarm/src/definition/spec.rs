use std::any::Any;
use std::sync::Arc;

use korch_core::Schema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::capability::Capabilities;
use super::context_fn::ContextFns;
use super::script::Engine;

/// What an agent's failure does to the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnError {
    /// What does not depend on the agent runs to its end; then the run fails.
    #[default]
    Fail,
    /// Its successors see the error in place of its output, and the report warns. This covers a
    /// failure of its model or its own code, and its own `max_steps`; never a limit of the run.
    Continue,
}

/// What a swarm needs to know of an [`Agent`](crate::Agent).
#[derive(Clone, Debug)]
#[must_use]
pub struct AgentSpec {
    pub(crate) id: String,
    pub(crate) role: String,
    pub(crate) instructions: String,
    pub(crate) model: Option<String>,
    pub(crate) tools: Vec<String>,
    pub(crate) context_fns: Option<Box<ContextFns>>,
    pub(crate) capabilities: Capabilities,
    pub(crate) code: Option<Engine>,
    pub(crate) tool_search: bool,
    pub(crate) parallel_tools: bool,
    pub(crate) max_steps: u32,
    pub(crate) output: Option<Schema>,
    pub(crate) handoffs: Vec<String>,
    pub(crate) delegates: Vec<String>,
    pub(crate) for_each: Option<String>,
    pub(crate) on_error: OnError,
    /// Its output is its model's last reply, so it needs a model, and a schema to have fields.
    pub(crate) answers_by_model: bool,
    /// The builder of the swarm that it stands for, which only the top layer knows by its type.
    pub(crate) nested: Option<Arc<dyn Any + Send + Sync>>,
}

impl AgentSpec {
    /// How many model calls an activation may make unless its agent says otherwise.
    pub const DEFAULT_MAX_STEPS: u32 = 50;

    /// An agent with no instructions and no tools. An id is not empty and has none of `/ # [ ] .`
    pub fn new(id: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            role: String::new(),
            instructions: String::new(),
            model: None,
            tools: Vec::new(),
            context_fns: None,
            capabilities: Capabilities::default(),
            code: None,
            tool_search: false,
            parallel_tools: false,
            max_steps: Self::DEFAULT_MAX_STEPS,
            output: None,
            handoffs: Vec::new(),
            delegates: Vec::new(),
            for_each: None,
            on_error: OnError::Fail,
            answers_by_model: false,
            nested: None,
        }
    }

    node_setters!();
    model_setters!();

    pub(crate) fn has_model_from(&self) -> bool {
        self.context_fns.as_ref().is_some_and(|it| it.model.is_some())
    }

    pub(crate) fn has_tools_from(&self) -> bool {
        self.context_fns.as_ref().is_some_and(|it| !it.tools.is_empty())
    }

    pub(crate) fn system_prompt(
        &self,
        instructions: Option<&str>,
        output: Option<&Schema>,
    ) -> String {
        let role = (!self.role.is_empty()).then(|| format!("Your role: {}", self.role));
        let format = output.map(|schema| {
            format!(
                "Give your final answer as JSON alone, fitting this JSON Schema:\n{}",
                schema.as_value()
            )
        });
        let instructions = instructions.unwrap_or(&self.instructions);
        paragraphs([&role.unwrap_or_default(), instructions, &format.unwrap_or_default()])
    }
}

/// Those of the parts that are not empty, with a blank line between.
pub(super) fn paragraphs<const N: usize>(parts: [&str; N]) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// The setters that every kind of agent has. The argument is the field that holds its spec.
macro_rules! node_setters {
    ($($spec:ident)?) => {
        /// Says what the agent is, in a few words: to its own model, and to agents that can hand
        /// over or delegate to it.
        pub fn role(mut self, role: impl Into<String>) -> Self {
            self$(.$spec)?.role = role.into();
            self
        }

        /// Makes the output a JSON value of this type. A reply that does not fit goes back to the
        /// model with the reason, for three tries in all.
        pub fn output<T: schemars::JsonSchema>(self) -> Self {
            self.output_schema(korch_core::Schema::of::<T>())
        }

        /// As [`output`](Self::output), from a JSON Schema.
        pub fn output_schema(mut self, schema: impl Into<korch_core::Schema>) -> Self {
            self$(.$spec)?.output = Some(schema.into());
            self
        }

        /// Runs the agent once for each item of a list, named as `agent.field`, or as `agent` if
        /// the whole output is the list. The output is the list of their outputs.
        pub fn for_each(mut self, list: impl Into<String>) -> Self {
            self$(.$spec)?.for_each = Some(list.into());
            self
        }

        /// Sets what the agent's failure does to the run.
        pub fn on_error(mut self, on_error: $crate::OnError) -> Self {
            self$(.$spec)?.on_error = on_error;
            self
        }
    };
}

/// The setters of agents that use a model.
macro_rules! model_setters {
    ($($spec:ident)?) => {
        /// Sets the instructions, which go into the system prompt word for word.
        pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
            self$(.$spec)?.instructions = instructions.into();
            self
        }

        /// Uses a model that was given a name with [`SwarmBuilder::model`](crate::SwarmBuilder::model).
        pub fn model(mut self, name: impl Into<String>) -> Self {
            self$(.$spec)?.model = Some(name.into());
            self
        }

        /// Mounts tools by name or glob. `ask_human` is built in, and so are `sleep`, `wait_for` and
        /// `todo`, which no glob mounts.
        pub fn tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
            self$(.$spec)?.tools.extend(names.into_iter().map(Into::into));
            self
        }

        /// Adds instructions for each run, after the fixed ones, from its [context](crate::Launch::context).
        ///
        /// The function is called when the agent begins its work, and again in a resume or a replay.
        pub fn instructions_from<T: serde::de::DeserializeOwned + 'static, S: Into<String>>(
            mut self,
            instructions: impl Fn(&T) -> S + Send + Sync + 'static,
        ) -> Self {
            let function = $crate::definition::ContextFn::new(move |it: &T| instructions(it).into());
            self$(.$spec)?.context_fns.get_or_insert_default().instructions = Some(function);
            self
        }

        /// As [`model`](Self::model) and in its place, with the name from each run's context.
        pub fn model_from<T: serde::de::DeserializeOwned + 'static, S: Into<String>>(
            mut self,
            name: impl Fn(&T) -> S + Send + Sync + 'static,
        ) -> Self {
            let function = $crate::definition::ContextFn::new(move |it: &T| name(it).into());
            self$(.$spec)?.context_fns.get_or_insert_default().model = Some(function);
            self
        }

        /// As [`tools`](Self::tools) and beside those, with names or globs from each run's context.
        pub fn tools_from<T: serde::de::DeserializeOwned + 'static, I: IntoIterator<Item: Into<String>>>(
            mut self,
            names: impl Fn(&T) -> I + Send + Sync + 'static,
        ) -> Self {
            let mounts = move |it: &T| names(it).into_iter().map(Into::into).collect();
            let function = $crate::definition::ContextFn::new(mounts);
            self$(.$spec)?.context_fns.get_or_insert_default().tools.push(function);
            self
        }

        /// Gives the agent a capability, such as memory, knowledge or skills.
        pub fn capability(mut self, capability: impl $crate::Capability) -> Self {
            self$(.$spec)?.capabilities.0.push(std::sync::Arc::new(capability));
            self
        }

        /// Offers `run_code` in place of the mounted tools: the model writes scripts that call them,
        /// with no model turn between the calls.
        pub fn code(mut self, engine: impl $crate::ScriptEngine) -> Self {
            self$(.$spec)?.code = Some($crate::definition::Engine(std::sync::Arc::new(engine)));
            self
        }

        /// Offers the one tool `search_tools` in place of the mounted ones, and then those it finds.
        pub fn tool_search(mut self, search: bool) -> Self {
            self$(.$spec)?.tool_search = search;
            self
        }

        /// Lets all the calls of a reply overlap, not just read-only calls and delegations.
        pub fn parallel_tools(mut self, parallel: bool) -> Self {
            self$(.$spec)?.parallel_tools = parallel;
            self
        }

        /// Sets how many model calls one activation may make; 50 by default.
        pub fn max_steps(mut self, steps: u32) -> Self {
            self$(.$spec)?.max_steps = steps;
            self
        }

        /// Offers `transfer_to_<id>` for each of these agents, which then takes over the conversation.
        pub fn handoffs(mut self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
            self$(.$spec)?.handoffs.extend(ids.into_iter().map(Into::into));
            self
        }

        /// Offers `delegate_to_<id>` for each of these agents, whose output is then the result.
        pub fn delegates(mut self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
            self$(.$spec)?.delegates.extend(ids.into_iter().map(Into::into));
            self
        }
    };
}

pub(crate) use {model_setters, node_setters};
