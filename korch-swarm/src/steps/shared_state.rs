//! The state that agents and tools share. An update names the version that it was made from, and the
//! reducer takes it only if that is still the latest, so none is lost on any number of machines.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use korch_core::{Error, StateChange, check_depth};
use korch_journal::store::check_id;
use korch_journal::{
    Digest, OutsideText, Patch, Record, RunEntry, SharedValue, StateUpdate, StepKey,
};
use serde_json::Value;

use super::activation::Scope;

const MAX_STATE_BYTES: usize = 1 << 20;

/// What a step got from the state, and the outside text that may be in it.
pub(super) type Read<T> = Result<(T, Option<Arc<OutsideText>>), Error>;

/// Who makes an update.
pub(super) struct Author {
    /// The same in each try.
    pub id: Digest,
    pub step: StepKey,
    pub untrusted: Option<Arc<OutsideText>>,
}

impl Scope {
    fn shared(&self, key: &str) -> (SharedValue, u32) {
        if let Some(audit) = self.run().log.audit() {
            audit.state_uses().fetch_add(1, Relaxed);
        }
        let state = self.journal().state();
        state.shared(key).map(|(it, version)| (it.clone(), version)).unwrap_or_default()
    }

    pub(super) async fn read_state(&self, key: &str) -> Read<Arc<Value>> {
        self.journal().catch_up_with_others().await.map_err(|error| self.activation.fail(error))?;
        let (SharedValue { value, untrusted }, _) = self.shared(&self.secrets().mask(key));
        Ok((value, untrusted))
    }

    /// Makes an update, unless the journal has it, and gives its result.
    pub(super) async fn update_state(
        &self,
        author: Author,
        key: &str,
        change: StateChange<'_>,
    ) -> Read<Value> {
        check_id("state's name", key)?;
        let key = &*self.secrets().mask(key);
        loop {
            let (SharedValue { value: old, untrusted }, version) = self.shared(key);
            if let Some(result) = self.journal().state().update_result(author.id) {
                return Ok((Value::clone(result), untrusted));
            }
            self.run().log.check_live().map_err(Error::invalid)?;
            let (mut new, mut result) = change(&old)?;
            for value in [&mut new, &mut result] {
                check_depth(value).map_err(|why| {
                    Error::invalid(format!("the state `{key}` cannot be kept: {why}"))
                })?;
                Error::check_size(
                    &format!("the state `{key}`"),
                    value.to_string().len(),
                    MAX_STATE_BYTES,
                )?;
                self.secrets().mask_value(value);
            }
            // A run's first update has the whole value, so that its own records are enough to read it.
            let patch =
                if version == 0 { Patch::Set(new.clone()) } else { Patch::between(&old, &new) };
            let written = author.untrusted.clone().filter(|_| new != *old);
            let untrusted = untrusted.into_iter().chain(written).min_by_key(|it| it.is_import());
            // Or the reducer would have to copy it.
            drop(old);
            let update = StateUpdate {
                id: author.id,
                step: author.step.clone(),
                key: key.into(),
                version,
                patch,
                result: result.into(),
                untrusted,
            };
            self.journal().share(Record::of_run(RunEntry::StateUpdated(update.into()))).await?;
        }
    }
}
