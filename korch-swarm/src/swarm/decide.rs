//! A decision and the resume that follows it, as one request that cannot be lost.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use korch_core::{Error, ErrorCode};
use korch_journal::store::Runs;
use korch_journal::{EventSender, Events, Signed};
use tracing::Instrument;

use super::earlier::{Earlier, store_of};
use super::launch::Launch;
use super::open::{Caller, Opening, Source, check_resumable};
use super::queue::Queue;
use super::run::Run;
use crate::executor::Team;
use crate::steps::check_cast;

/// How soon to try again for a run whose driver has paused it and not yet let it go.
const RETRY: Duration = Duration::from_millis(50);

impl Launch {
    /// Decides a pause of the run that is to be resumed, and sees to it that the run goes on, in
    /// the background: `swarm.resume(run).decide(pause, decision)`.
    ///
    /// If the run is still live, here or in another process, its driver takes the decision and
    /// keeps its events. Should that driver pause without having seen it, the run is resumed here.
    /// A run that is on an engine stays there, and has events only with [`on`](Self::on). In each
    /// case the stream ends when the run is at rest. Dropping the stream stops nothing, and
    /// dropping this future never leaves a decision without its resume.
    ///
    /// # Errors
    /// As [`Runs::decide`], and `INVALID` unless this is a resume that the swarm can make. Nothing
    /// is recorded then. After `STORE_FAILED` the decision may stand.
    pub async fn decide(
        self,
        pause: impl AsRef<str>,
        decision: impl Into<Signed>,
    ) -> Result<Events, Error> {
        self.0.check()?;
        let Opening { team, source: Source::Resume(run), labels, mut caller, .. } = self.0 else {
            return Err(Error::invalid(
                "only a plain resume takes a decision: `swarm.resume(run).decide(..)`",
            ));
        };
        let (sender, events) = EventSender::channel();
        caller.events = Some(sender);
        let resume =
            Resume { team, run, labels, caller }.after(pause.as_ref().into(), decision.into());
        let begun = tokio::spawn(resume.in_current_span()).await;
        begun.map_err(|error| Error::new(ErrorCode::StoreFailed, &error).with_source(error))??;
        Ok(events)
    }
}

/// A resume that can be tried again.
struct Resume {
    team: Arc<Team>,
    run: Earlier,
    labels: BTreeMap<String, String>,
    caller: Caller,
}

impl Resume {
    async fn after(mut self, pause: String, decision: Signed) -> Result<(), Error> {
        let state = self.run.read(&self.team).await?.state();
        check_cast(&state.summary().run_id, state.origin().is_rehearsal, &self.caller.values)?;
        if !state.status().is_final() {
            check_resumable(&self.team, &state)?;
        }
        let id = match &self.run {
            Earlier::Stored(id) => id.clone(),
            Earlier::Held(run) => {
                run.decide(&pause, decision).await?;
                return self.try_start().await.map(drop);
            }
        };
        let runs = store_of(&self.team, &id)?;
        // First, since a live run may complete on the decision, and takes no label then.
        let open = state.open_pauses(true).find(|open| open.pause.id == pause);
        if let Some(open) = open.filter(|_| !self.labels.is_empty()) {
            open.pause.check(decision.decision.clone())?;
            self.team.definition.gate.admit(&open.pause, &decision.decision)?;
            runs.label(&id, &std::mem::take(&mut self.labels)).await?;
        }
        drop(state);
        runs.decide(&id, pause, decision).await?;
        // An engine's workers hear of every decision, and a resume here would take the run from them.
        let is_elsewhere = self.caller.executor.is_none() && runs.is_on_engine(&id).await?;
        if is_elsewhere || !self.try_start().await? {
            let watch = async move {
                if let Err(error) = self.start_when_free(&runs, &id, is_elsewhere).await {
                    tracing::warn!(run = %id, %error, "a decided run could not be resumed");
                }
            };
            tokio::spawn(watch.in_current_span());
        }
        Ok(())
    }

    /// False if the run has a driver already.
    async fn try_start(&self) -> Result<bool, Error> {
        let opening = Opening {
            labels: self.labels.clone(),
            caller: self.caller.clone(),
            ..Opening::new(self.team.clone(), Source::Resume(self.run.clone()))
        };
        match opening.open().await {
            Ok(active) => {
                let run = Run::drive(active, self.caller.executor.clone(), pending());
                tokio::spawn(run.then(Queue::go_on_after).in_current_span());
                Ok(true)
            }
            Err(error) if error.code == ErrorCode::RunBusy => Ok(false),
            Err(error) => Err(error),
        }
    }

    async fn start_when_free(
        self,
        runs: &Runs,
        run: &str,
        is_elsewhere: bool,
    ) -> Result<(), Error> {
        while runs.outwait_driver(run).await? {
            if self.try_start().await? {
                return Ok(());
            }
            tokio::time::sleep(RETRY).await;
        }
        if !is_elsewhere {
            Queue::go_on_behind(self.team, self.caller, &runs.summary(run).await?).await;
        }
        Ok(())
    }
}
