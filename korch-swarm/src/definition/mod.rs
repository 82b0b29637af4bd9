//! What a swarm is, apart from its agents' code: specs, edges, tools, rules, hooks and limits.

mod capability;
mod context_fn;
mod error;
mod gate;
mod hook;
mod limits;
mod pattern;
mod permissions;
mod registered;
mod rule_check;
mod script;
mod spec;
mod swarm;
mod todo;
mod tool;
mod toolbox;
mod wiring;

pub use capability::Capability;
pub(crate) use context_fn::{ContextFn, ContextType};
pub use error::{BuildError, Place, Unmatched};
pub(crate) use gate::{Gate, Permission};
pub use hook::{CallView, Hook, HookResult, OutputView, Prompt, RequestView, ResultView, Verdict};
pub(crate) use hook::{ClosureHook, Screened, View, screen, screens_calls, screens_outputs};
pub use limits::Limits;
pub use pattern::Pattern;
pub use permissions::{Permissions, Rule};
pub(crate) use registered::Registered;
pub(crate) use rule_check::{check_conditions, check_trusted, near_miss};
pub(crate) use script::Engine;
pub use script::{Script, ScriptCall, ScriptEngine, ScriptResult};
pub use spec::{AgentSpec, OnError};
pub(crate) use spec::{model_setters, node_setters};
pub(crate) use swarm::{AgentDefinition, Model, Offer, RequestConfig, SwarmDefinition};
pub(crate) use tool::{ASK_HUMAN, Action, MAX_WAIT, READ_RESULT, Tool};
pub(crate) use toolbox::{Toolbox, Tools};
pub(crate) use wiring::{Condition, Edge, Wiring};
