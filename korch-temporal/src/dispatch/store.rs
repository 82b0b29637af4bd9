use std::sync::Arc;

use korch_core::Error;
use korch_journal::store::{Runs, SharedStore};
use korch_swarm::executor::Team;

/// A swarm's runs, in a store that workers can share.
pub(super) struct SharedRuns(pub Runs);

fn not_shared() -> Error {
    Error::invalid("workers share a run through its store, so that must be PostgreSQL")
}

impl SharedRuns {
    pub fn of(team: &Arc<Team>) -> Result<Self, Error> {
        team.runs().filter(|runs| runs.store().shared().is_some()).map(Self).ok_or_else(not_shared)
    }

    pub fn shared(&self) -> Result<&dyn SharedStore, Error> {
        self.0.store().shared().ok_or_else(not_shared)
    }
}
