//! Typed access to the state that a run's agents and tools share.

use std::any::type_name;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::call_context::CallContext;
use crate::error::Error;

/// The value of a state as this type; its default if the state has none yet.
///
/// # Errors
/// `INVALID` if the value is not of that type.
pub fn read_state<T: DeserializeOwned + Default>(key: &str, value: &Value) -> Result<T, Error> {
    if value.is_null() {
        return Ok(T::default());
    }
    T::deserialize(value).map_err(|why| {
        Error::invalid(format!(
            "the state `{key}` is not of the type `{}`: {why}",
            type_name::<T>()
        ))
    })
}

impl CallContext {
    /// The run's shared state of this name, or the type's default if nothing has set it.
    ///
    /// # Errors
    /// `INVALID` if it is of another type; `STORE_FAILED`.
    pub async fn state<T: DeserializeOwned + Default>(&self, key: &str) -> Result<T, Error> {
        read_state(key, &*self.admitted().await?.state(key).await?)
    }

    /// Changes the run's shared state of this name, and gives what the function returns. No update
    /// is lost: if another comes between, the function is called again on the new value. A call that
    /// is made again after a crash does not make the same update twice.
    ///
    /// # Errors
    /// As [`state`](Self::state); `INVALID` for a value over 1 MiB, or outside a run.
    pub async fn update_state<T, R>(
        &self,
        key: &str,
        mut change: impl FnMut(&mut T) -> R + Send,
    ) -> Result<R, Error>
    where
        T: Serialize + DeserializeOwned + Default,
        R: Serialize + DeserializeOwned,
    {
        let mut untyped = |value: &Value| {
            let mut state = read_state(key, value)?;
            let result = change(&mut state);
            let new = serde_json::to_value(state)?;
            // A NaN is written as null, for one, and would fail every later read.
            read_state::<T>(key, &new)?;
            Ok((new, serde_json::to_value(result)?))
        };
        let host = self.admitted().await?;
        Ok(serde_json::from_value(host.update_state(key, &mut untyped).await?)?)
    }
}
