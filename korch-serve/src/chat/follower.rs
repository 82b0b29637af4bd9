//! Follows one turn until it has ended, or waits. It reads the store, so it holds up nobody, and it
//! is the same for a new message, after a decision, and for a client that comes back.

use std::collections::HashSet;
use std::sync::Arc;

use axum::http::StatusCode;
use korch_core::{PauseId, RunId};
use korch_journal::store::{RunSummary, Waiter};
use korch_journal::{Entry, Event, EventKind, RunEntry, Status, Subscription, timer_now};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::ask::Ask;
use super::narrator::Narrator;
use super::update::{Ending, Seen, Update};
use crate::conversation::{Conversation, keeps_turn_live};
use crate::host::last_call;
use crate::visitor::Refusal;

/// How much of a client's copy may be out of date.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Resync {
    Nothing,
    State,
    EarlierTurns,
    Everything,
}

pub(crate) struct Follower {
    conversation: Conversation,
    turn: RunId,
    narrator: Narrator,
    /// Is cancelled when the task of this process that sees the turn through has ended.
    driver: Option<CancellationToken>,
    /// Its own, or each delta of each stream would take the same lock (`served`).
    drained: Arc<CancellationToken>,
    waiter: Waiter,
    events: Option<Subscription>,
    last_seq: Option<usize>,
    /// The status of the latest stop.
    stopped: Option<Status>,
    /// The pauses that the events so far have raised and not ended.
    raised: HashSet<PauseId>,
    /// Whether a pause has kept the turn from coming to rest.
    stays_live: bool,
    /// Whether one has been raised since the open ones were looked at.
    has_new_pause: bool,
    stale: Resync,
    takes_history: bool,
    has_ended: bool,
}

impl Follower {
    pub(crate) async fn new(
        conversation: Conversation,
        turn: RunId,
        driver: Option<CancellationToken>,
        seen: Seen,
    ) -> Result<Self, Refusal> {
        let origin = conversation.thread.origin_of(&turn).await?;
        Ok(Self {
            narrator: Narrator::new(&conversation.host, &turn, &origin, seen),
            waiter: Waiter::new(conversation.thread.runs().store(), &turn),
            drained: conversation.host.drained.child_token().into(),
            conversation,
            turn,
            driver,
            events: None,
            last_seq: None,
            stopped: None,
            raised: HashSet::new(),
            stays_live: false,
            has_new_pause: false,
            stale: Resync::Nothing,
            takes_history: false,
            has_ended: false,
        })
    }

    pub fn turn(&self) -> &RunId {
        &self.turn
    }

    pub fn stale(self, stale: Resync) -> Self {
        Self { stale: self.stale.max(stale), ..self }
    }

    /// Has it put a client's copy right, by [`Update::History`] and the state as it is.
    pub fn with_history(self) -> Self {
        Self { takes_history: true, ..self }
    }

    /// What there is to tell next. The last of all is [`Update::End`].
    pub async fn next(&mut self) -> Option<Vec<Update>> {
        while self.narrator.updates.is_empty() && !self.has_ended {
            let drained = self.drained.clone();
            let advanced = tokio::select! {
                biased;
                advanced = self.advance() => advanced,
                refusal = last_call(&drained) => Err(refusal),
            };
            if let Err(refusal) = advanced {
                self.end(Ending::Failed(refusal));
            }
        }
        Some(std::mem::take(&mut self.narrator.updates)).filter(|updates| !updates.is_empty())
    }

    // All but the wait for an event is boxed, so that an open stream stays small (`open_streams`).
    async fn advance(&mut self) -> Result<(), Refusal> {
        let Some(events) = &mut self.events else { return Box::pin(self.join()).await };
        let Some(event) = events.next_event().await? else {
            self.events = None;
            return Box::pin(self.rest()).await;
        };
        self.take(event);
        if self.rewrites_copy() {
            Box::pin(self.mend_copy()).await?;
        }
        if self.stays_live && self.has_new_pause && !self.narrator.is_in_a_reply() {
            self.has_new_pause = false;
            let asks = Box::pin(self.asks(Status::Running)).await?;
            let has_to_ask = |ask: &Ask| ask.pause.needs_person() || ask.pause.for_client;
            if asks.iter().any(|ask| keeps_turn_live(&ask.pause)) && asks.iter().any(has_to_ask) {
                self.end(Ending::Waiting(asks));
            }
        }
        Ok(())
    }

    fn take(&mut self, event: Event) {
        self.last_seq = event.seq.or(self.last_seq);
        match &event.kind {
            EventKind::RunStopped { status } => self.stopped = Some(*status),
            EventKind::Paused { pause } => {
                self.stays_live |= keeps_turn_live(pause);
                self.has_new_pause = true;
                self.raised.insert(pause.id.clone());
            }
            EventKind::PauseEnded { pause, .. } => _ = self.raised.remove(pause),
            _ => {}
        }
        self.narrator.take(event);
    }

    /// Subscribes, once the turn has somebody to drive it or is at rest.
    async fn join(&mut self) -> Result<(), Refusal> {
        let run = self.wait_for_driver().await?;
        // A new subscription begins again with the reply so far.
        self.narrator.restart();
        self.mend_copy().await?;
        if run.run_id == self.turn {
            self.events =
                Some(self.conversation.thread.runs().subscribe(&self.turn, self.last_seq).await?);
            return Ok(());
        }
        let asks = self.conversation.asks(&run.run_id, run.status).await?;
        if asks.is_empty() {
            self.waiter.changed().await;
        } else {
            self.end(Ending::HeldUp(asks));
        }
        Ok(())
    }

    /// The turn, once it is running or at rest; or else the paused one that it is queued behind.
    async fn wait_for_driver(&mut self) -> Result<RunSummary, Refusal> {
        let thread = self.conversation.thread.clone();
        let mut has_resumed = false;
        loop {
            let is_driven = self.driver.as_ref().is_some_and(|ended| !ended.is_cancelled());
            let mut run = thread.summary(&self.turn).await?;
            if run.status == Status::Queued {
                run = thread.unfinished().await?.into_iter().next().unwrap_or(run);
            }
            let is_own = run.run_id == self.turn;
            if !is_own {
                self.stale = self.stale.max(Resync::EarlierTurns);
            }
            let waits = run.status == Status::Paused && !run.is_due(timer_now());
            if waits || run.status.has_ended() || (is_own && run.status == Status::Running) {
                return Ok(run);
            }
            if !is_driven && thread.runs().can_go_on(&run).await? {
                self.conversation.host.check_open()?;
                if has_resumed {
                    let why = "the turn cannot go on; the server's log says why";
                    return Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, why));
                }
                has_resumed = true;
                self.driver = Some(self.conversation.resume().await?.ended);
            }
            self.waiter.changed().await;
        }
    }

    /// Ends the stream, unless the turn goes on after its stop.
    async fn rest(&mut self) -> Result<(), Refusal> {
        let runs = self.conversation.thread.runs().clone();
        let ending = match self.stopped {
            Some(Status::Completed) => {
                if self.narrator.lacks_answer() {
                    self.narrator.tell_answer(&runs.state(&self.turn).await?);
                }
                Ending::Completed
            }
            Some(Status::Cancelled) => Ending::Cancelled,
            Some(Status::Failed) => {
                let why =
                    format!("turn {} has failed; its report on the server says why", self.turn);
                let code = runs.report(&self.turn).await?.error.map(|error| error.code);
                Ending::Failed(Refusal {
                    code,
                    ..Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, why)
                })
            }
            _ => return self.pause().await,
        };
        self.narrator.close_calls();
        self.mend_copy().await?;
        self.end(ending);
        Ok(())
    }

    async fn pause(&mut self) -> Result<(), Refusal> {
        let run = self.wait_for_driver().await?;
        if run.status != Status::Paused {
            return Ok(());
        }
        let asks = self.asks(run.status).await?;
        // It may have gone on and paused again since its events were read.
        let next = self.last_seq.map_or(0, |seq| seq + 1);
        let later = self.conversation.thread.runs().read(&self.turn, next, usize::MAX).await?;
        let has_gone_on =
            later.iter().any(|it| matches!(it.entry, Entry::Run(RunEntry::Opened(_))));
        if !asks.is_empty() && !has_gone_on {
            self.end(Ending::Waiting(asks));
        } else {
            self.waiter.changed().await;
        }
        Ok(())
    }

    /// The open pauses that the events so far have come to.
    async fn asks(&mut self, status: Status) -> Result<Vec<Ask>, Refusal> {
        let mut asks = self.conversation.asks(&self.turn, status).await?;
        asks.retain(|ask| self.raised.contains(&ask.pause.id));
        for ask in &mut asks {
            ask.is_seen = self.narrator.seen.ids.contains(&ask.call.id);
        }
        Ok(asks)
    }

    /// Whether the history has to stand in for the updates that are about to be told.
    fn rewrites_copy(&self) -> bool {
        let rewrites = |update: &Update| matches!(update, Update::Restart | Update::Steered { .. });
        self.takes_history && self.narrator.updates.iter().any(rewrites)
    }

    async fn mend_copy(&mut self) -> Result<(), Refusal> {
        let mut stale = std::mem::replace(&mut self.stale, Resync::Nothing);
        if self.rewrites_copy() {
            stale = Resync::Everything;
        }
        if self.takes_history && stale >= Resync::EarlierTurns {
            let mut history = self.conversation.history(None, usize::MAX).await?;
            if let Some(own) = history.iter_mut().find(|exchange| exchange.turn == self.turn) {
                match stale {
                    Resync::Everything => self.narrator.seen = std::mem::take(&mut own.seen),
                    _ => own.updates.clear(),
                }
            }
            self.narrator.restart();
            self.narrator.updates = vec![Update::History(history)];
        }
        if self.takes_history && stale >= Resync::State {
            for key in self.conversation.host.shown_state.iter() {
                let value = self.conversation.thread.state::<Value>(key).await?.into();
                self.narrator.updates.push(Update::State { key: key.clone(), value });
            }
        }
        Ok(())
    }

    fn end(&mut self, ending: Ending) {
        self.narrator.updates.push(Update::End(ending));
        self.events = None;
        self.has_ended = true;
    }
}
