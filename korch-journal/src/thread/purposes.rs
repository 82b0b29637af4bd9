//! What a queued message does to the turn before it. That is stored with the message, so whoever
//! drives the thread can do it if the sender has died.

use std::sync::Arc;

use foldhash::HashSet;
use korch_core::{Error, ErrorCode, RunId};

use super::stored::StoredThread;
use crate::record::{Entry, Origin, Purpose, Record, RunEntry, Steer};
use crate::recording::Recording;
use crate::status::Status;

impl StoredThread {
    /// Delivers each queued message that is to steer a turn, in order, and cancels each turn that one
    /// is to interrupt. Doing so again does nothing more.
    pub async fn steer_and_interrupt(&self) -> Result<(), Error> {
        let mut delivered: Option<(RunId, HashSet<RunId>)> = None;
        let unfinished = self.unfinished().await?;
        let is_unfinished = |turn: &RunId| unfinished.iter().any(|run| run.run_id == *turn);
        for run in unfinished.iter().filter(|run| run.status == Status::Queued) {
            let origin = self.origin_of(&run.run_id).await?;
            match origin.thread.as_ref().map(|place| &place.purpose) {
                Some(Purpose::Interrupt(turn)) if is_unfinished(turn) => {
                    _ = self.cancel_turn(turn).await?
                }
                Some(Purpose::Steer(turn)) if is_unfinished(turn) => {
                    if delivered.as_ref().is_none_or(|(known, _)| known != turn) {
                        delivered = Some((turn.clone(), self.steers_of(turn).await?));
                    }
                    if delivered.as_ref().is_some_and(|(_, ids)| !ids.contains(&run.run_id)) {
                        let steer =
                            Steer { id: run.run_id.clone(), content: origin.objective.clone() };
                        self.deliver(turn, steer).await?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The turn that has taken this message as a steer. The message's own run may still be queued.
    pub async fn taker_of(&self, message: &RunId) -> Result<Option<RunId>, Error> {
        let origin = self.origin_of(message).await?;
        let Some(Purpose::Steer(turn)) = origin.thread.as_ref().map(|place| &place.purpose) else {
            return Ok(None);
        };
        let is_taken = self.runs.state(turn).await?.taken_steers().any(|taken| taken == message);
        Ok(is_taken.then(|| turn.clone()))
    }

    /// Where a run of its store comes from.
    pub async fn origin_of(&self, run: &RunId) -> Result<Arc<Origin>, Error> {
        Ok(Recording::new(run, self.runs.read(run, 0, 1).await?)?.origin().clone())
    }

    async fn steers_of(&self, turn: &str) -> Result<HashSet<RunId>, Error> {
        let inbox = self.runs.store().inbox(turn, 0).await?.into_iter();
        let ids = inbox.filter_map(|delivered| match delivered.record.entry {
            Entry::Run(RunEntry::Steered(steer)) => Some(steer.id.clone()),
            _ => None,
        });
        Ok(ids.collect())
    }

    async fn deliver(&self, turn: &str, steer: Steer) -> Result<(), Error> {
        match self.runs.store().deliver(turn, Record::of_run(RunEntry::Steered(steer.into()))).await
        {
            // The turn has ended, so the message gets its own.
            Err(error) if matches!(error.code, ErrorCode::Invalid | ErrorCode::RunCancelled) => {
                Ok(())
            }
            delivered => delivered,
        }
    }
}
