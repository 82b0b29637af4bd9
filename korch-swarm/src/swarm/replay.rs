//! A run that goes over a recording.

use std::sync::Arc;

use korch_core::{Content, RunValues};
use korch_journal::{EventSender, Record, Recording, RunEntry};
use parking_lot::Mutex;

use crate::executor::{ActiveRun, Team};
use crate::steps::{Renewal, Replay, StepLog};

pub(super) fn replay(
    team: Arc<Team>,
    recording: Recording,
    mut objective: Option<Content>,
    values: RunValues,
    renewal: Option<Arc<Mutex<Renewal>>>,
    events: Option<EventSender>,
) -> ActiveRun {
    if let Some(objective) = &mut objective {
        objective.mask(&team.secrets());
    }
    let shape = &team.definition.shape;
    let log = Replay::new(recording, objective, shape.edition, renewal, events);
    log.journal().push(Record::of_run(RunEntry::Opened(Some(shape.clone()))));
    ActiveRun::new(team, log, values, None)
}
