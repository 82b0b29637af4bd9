//! Tools that the client of a served swarm runs.

use super::spec::ToolSpec;
use super::tool::{Connector, ToolProvider};
use crate::output::ToolOutput;

impl Connector {
    /// A tool that the client of a served swarm runs, such as a page in a browser. A call takes the
    /// usual path, and then waits as a [pending](ToolOutput::pending) one. Its result is outside
    /// text, whatever the rules trust.
    ///
    /// Unless its hints say otherwise it counts as read-only, since it is for the client to ask its
    /// user before it changes something.
    pub fn in_client(mut spec: ToolSpec) -> Self {
        spec.hints.open_world = Some(true);
        spec.hints.read_only.get_or_insert(spec.hints.destructive != Some(true));
        // So that no approval of such a tool holds for another of its name.
        let provider = ToolProvider { is_built_in: true, ..ToolProvider::new("client", "client") };
        Self::from_spec(spec, |_, _| async { Ok(ToolOutput::pending()) })
            .provided_by(provider)
            .edit(|parts| parts.is_in_client = true)
    }

    /// Whether [the client runs it](Self::in_client).
    pub fn is_in_client(&self) -> bool {
        self.0.is_in_client
    }
}
