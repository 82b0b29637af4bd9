//! The state that a run's agents and tools share.

use std::collections::BTreeMap;
use std::sync::Arc;

use korch_core::{Error, read_state};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::run::RunState;
use crate::digest::Digest;
use crate::record::SharedValue;

impl RunState {
    /// The shared state of this name, with the number of updates that it has had in this run.
    pub fn shared(&self, key: &str) -> Option<(&SharedValue, u32)> {
        match self.incidents().shared.get(key) {
            Some((value, version)) => Some((value, *version)),
            None => Some((self.inheritance()?.state.get(key)?, 0)),
        }
    }

    /// The same as a value of this type; its default if nothing has set it.
    ///
    /// # Errors
    /// `INVALID` if it is of another type.
    pub fn shared_as<T: DeserializeOwned + Default>(&self, key: &str) -> Result<T, Error> {
        read_state(key, self.shared(key).map_or(&Value::Null, |(it, _)| &it.value))
    }

    /// All its shared state, by name.
    pub fn all_shared(&self) -> BTreeMap<&str, &Value> {
        let inherited = self.inheritance().into_iter().flat_map(|it| &it.state);
        let own = self.incidents().shared.iter().map(|(key, (value, _))| (key, value));
        inherited.chain(own).map(|(key, it)| (key.as_str(), &*it.value)).collect()
    }

    /// What the update of this id returned, if it has been made.
    pub fn update_result(&self, id: Digest) -> Option<&Arc<Value>> {
        self.incidents().updates.get(&id)
    }
}
