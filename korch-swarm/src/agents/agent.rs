use korch_core::{Error, async_trait};
use serde_json::Value;

use crate::definition::AgentSpec;
use crate::steps::Cx;

/// An agent is an async function whose context is the journal.
///
/// Whatever it does through [`Cx`] is recorded. To resume or replay, korch calls `run` again and
/// reads the recorded steps back, so the code between steps must give the same steps each time:
/// put anything random, timed or effectful inside [`Cx::step`].
///
/// ```
/// use korch_core::{Error, async_trait};
/// use korch_swarm::{Agent, AgentSpec, Cx};
///
/// struct SecondThoughts;
///
/// #[async_trait]
/// impl Agent for SecondThoughts {
///     fn spec(&self) -> AgentSpec {
///         AgentSpec::new("careful").role("careful writer")
///     }
///
///     async fn run(&self, cx: &mut Cx) -> Result<serde_json::Value, Error> {
///         cx.think().await?;
///         cx.tell("Check that for mistakes, and give the final text.")?;
///         Ok(cx.think().await?.text.as_str().into())
///     }
/// }
/// ```
#[async_trait]
pub trait Agent: Send + Sync + 'static {
    /// The agent's id, instructions, tools and place in the swarm. It is read once.
    fn spec(&self) -> AgentSpec;

    /// Works on [`Cx::input`] until there is an output.
    ///
    /// # Errors
    /// Any error fails the agent. So does a limit, even if the code goes on after hitting it.
    async fn run(&self, cx: &mut Cx) -> Result<Value, Error>;
}
