//! An agent's own reads and updates of the shared state, each of which is a step.

use korch_core::{CallContext, Error, ToolError};
use korch_journal::Repeat;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::cx::Cx;

impl Cx {
    /// The run's shared state of this name, or the type's default if nothing has set it. What it read
    /// is journaled, so a resume and a replay read the same, whatever other agents have done by then.
    ///
    /// # Errors
    /// `AGENT_FAILED` if it is of another type.
    pub async fn state<T>(&mut self, key: &str) -> Result<T, Error>
    where
        T: Serialize + DeserializeOwned + Default,
    {
        let read = async |call: CallContext| call.state(key).await.map_err(ToolError::new);
        self.effect(&format!("read state {key}"), Repeat::ReadOnly, read).await
    }

    /// As [`CallContext::update_state`]. A resume and a replay
    /// read its result back.
    ///
    /// # Errors
    /// `AGENT_FAILED` for any error of that.
    pub async fn update_state<T, R>(
        &mut self,
        key: &str,
        change: impl FnMut(&mut T) -> R + Send,
    ) -> Result<R, Error>
    where
        T: Serialize + DeserializeOwned + Default,
        R: Serialize + DeserializeOwned,
    {
        let update = |call: CallContext| async move {
            call.update_state(key, change).await.map_err(ToolError::new)
        };
        self.effect(&format!("update state {key}"), Repeat::ReadOnly, update).await
    }
}
