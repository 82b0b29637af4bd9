use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use korch_core::{CallContext, Connector, Content, Error, ToolError, async_trait};

/// Something that one agent is given whole, such as memory or skills: tools that no glob has to
/// mount, and what its model has to be told of them.
///
/// Its tools take the path of any call. In them and in [`brief`](Self::brief),
/// `call.get::<Runs>()` gives the swarm's store, or the memory that stands in for one.
#[async_trait]
pub trait Capability: Send + Sync + 'static {
    /// Its tools. This is read when the swarm is built.
    fn tools(&self) -> Vec<Connector>;

    /// What the model is told of it in every request. This too is read once.
    fn instructions(&self) -> String {
        String::new()
    }

    /// What the report of each run is to warn of, such as a file that was skipped.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// Refuses a new run, before anything is stored, that lacks a label which it needs.
    ///
    /// # Errors
    /// `INVALID`, saying what is missing.
    fn check(&self, _labels: &BTreeMap<String, String>) -> Result<(), Error> {
        Ok(())
    }

    /// What the model is told beside its instructions while it works on this objective. It is asked
    /// before the agent's first request, and the answer is journaled. It must change nothing.
    ///
    /// # Errors
    /// One fails the agent, which a resume tries again.
    async fn brief(&self, _call: CallContext, _objective: &Content) -> Result<String, ToolError> {
        Ok(String::new())
    }
}

/// An agent's capabilities.
#[derive(Clone, Default)]
pub(crate) struct Capabilities(pub Vec<Arc<dyn Capability>>);

impl fmt::Debug for Capabilities {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().flat_map(|it| it.tools())).finish()
    }
}
