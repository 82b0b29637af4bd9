//! What the process that has a journal sends its run: decisions, signals and alarms.

use korch_core::{Error, ErrorCode, Secrets};
use serde_json::Value;

use crate::decision::{Decision, Signed};
use crate::journal::Journal;
use crate::store::{Refusal, decision_record, signal_record};
use crate::time::timer_now;

impl Journal {
    /// Decides a pause of the run. With a store, the state has the decision after the next
    /// [`catch_up`](Self::catch_up).
    ///
    /// # Errors
    /// As [`Runs::decide`](crate::store::Runs::decide).
    pub async fn decide(
        &self,
        pause: &str,
        signed: Signed,
        secrets: &Secrets,
    ) -> Result<(), Error> {
        if let Some(runs) = self.runs() {
            return runs.clone().masking(secrets.clone()).decide(self.id(), pause, signed).await;
        }
        let found = self.state().pause(pause).map(|it| it.pause.clone());
        let pause = found.ok_or_else(|| Refusal::NoSuchPause(pause).of(self.id()))?;
        self.deliver(decision_record(&pause, signed.clone(), secrets)?).await?;
        if signed.decision == Decision::ApproveAlways {
            let open: Vec<_> = self.state().open_pauses(true).map(|it| it.pause.clone()).collect();
            let approval = Signed { decision: Decision::Approve, ..signed };
            for alike in open.iter().filter(|it| it.grant() == pause.grant()) {
                if let Ok(record) = decision_record(alike, approval.clone(), secrets) {
                    self.deliver(record).await.ok();
                }
            }
        }
        Ok(())
    }

    /// Sends the run a signal, with or without a store.
    ///
    /// # Errors
    /// As [`Runs::signal`](crate::store::Runs::signal).
    pub async fn signal(&self, name: &str, value: Value, secrets: &Secrets) -> Result<(), Error> {
        self.deliver(signal_record(name, value, secrets)?).await
    }

    /// Ends each pause whose signal or time has come. That goes through the inbox as a decision
    /// does, so of all that could end a pause the store takes one.
    ///
    /// # Errors
    /// Those of the store. They count as a failed write, so no outage is recorded as the run's failure.
    pub async fn ring_alarms(&self) -> Result<(), Error> {
        self.deliver_due_alarms().await.inspect_err(|error| self.fail(error.clone()))
    }

    async fn deliver_due_alarms(&self) -> Result<(), Error> {
        let mut last = None;
        loop {
            let now = timer_now();
            if self.state().due_alarm(now).is_none() {
                return Ok(());
            }
            self.commit().await?;
            // The store may have a signal that came in time, and that nothing has told of yet.
            self.catch_up().await?;
            let due = self.state().due_alarm(now);
            let Some(record) = due.filter(|it| Some(&it.entry) != last.as_ref()) else {
                return Ok(());
            };
            last = Some(record.entry.clone());
            match self.deliver(record).await {
                Err(error) if error.code == ErrorCode::StoreFailed => return Err(error),
                _ => {}
            }
        }
    }
}
