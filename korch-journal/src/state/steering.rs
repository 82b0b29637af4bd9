//! The messages that join a turn while it runs.

use std::sync::Arc;

use korch_core::RunId;

use super::run::RunState;
use crate::path::Path;
use crate::record::{Purpose, Steer};
use crate::status::Status;

impl RunState {
    /// The steering messages that were delivered, in order.
    pub fn steers(&self) -> impl Iterator<Item = &Arc<Steer>> {
        self.incidents().steers.values().map(|it| &it.steer)
    }

    /// The steering message of this id.
    pub fn steer(&self, id: &str) -> Option<&Arc<Steer>> {
        Some(&self.incidents().steers.get(id)?.steer)
    }

    /// The oldest steering message that is for this conversation, and that it does not have.
    pub fn next_steer(&self, path: &Path) -> Option<&Arc<Steer>> {
        let conversation = self.is_lasting(path).then(|| path.without_rounds())?;
        let mut steers = self.incidents().steers.values();
        Some(&steers.find(|it| !it.heard_in.contains(&conversation))?.steer)
    }

    /// The ids of the steering messages that some agent has been told.
    pub fn taken_steers(&self) -> impl Iterator<Item = &RunId> {
        let steers = self.incidents().steers.values();
        steers.filter(|it| !it.heard_in.is_empty()).map(|it| &it.steer.id)
    }

    /// The turn that took this run's message, so that it had none of its own.
    pub fn taken_by(&self) -> Option<&RunId> {
        let has_no_turn = self.status() == Status::Completed && self.summary.is_unstarted;
        match &self.origin().thread.as_ref()?.purpose {
            Purpose::Steer(turn) if has_no_turn => Some(turn),
            _ => None,
        }
    }
}
