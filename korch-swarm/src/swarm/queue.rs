//! Takes a thread's turns in order. Whoever waits for a turn drives each one before it that nobody
//! else does, so no process is in charge of a thread, and none has to stay.

use std::sync::Arc;
use std::time::Duration;

use korch_core::{Error, ErrorCode, RunId};
use korch_journal::store::{Lease, RunSummary, Runs, Waiter};
use korch_journal::{Event, Journal, Status};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::earlier::Earlier;
use super::open::{Caller, Opening, Source};
use super::run::Run;
use crate::executor::{ActiveRun, Team};
use crate::steps::{Live, time_after};

/// Stops a [`Queue`] from outside, whichever turn it is at.
#[derive(Default)]
pub(super) struct Brake {
    driving: Mutex<Option<ActiveRun>>,
    /// For how long from now on, or from its opening, a turn may stay live for its waits.
    live_limit: Mutex<Option<Duration>>,
    /// No further turn or step begins.
    stopping: CancellationToken,
    interrupted: CancellationToken,
}

impl Brake {
    /// Has each turn rest, and not stay live for a wait that ends after so long.
    pub fn limit_waits(&self, limit: Duration) {
        *self.live_limit.lock() = Some(limit);
        if let Some(run) = &*self.driving.lock() {
            run.context.rest_after(time_after(limit));
        }
    }

    /// Lets no further step begin, and cuts off those in flight after so long.
    pub async fn apply(&self, grace: Duration) {
        self.stopping.cancel();
        if let Some(run) = &*self.driving.lock() {
            run.stop();
        }
        if !grace.is_zero() {
            tokio::time::sleep(grace).await;
        }
        self.interrupted.cancel();
    }
}

/// What a [`Queue`] is driven for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Errand {
    /// One turn, whose events alone are wanted.
    Turn,
    /// All up to a turn, with the events of each.
    Thread,
}

pub(super) type RestHandler = Arc<dyn Fn(&Run) + Send + Sync>;

pub(super) struct Queue {
    /// Gets each run that it has driven.
    pub on_rest: Option<RestHandler>,
    team: Arc<Team>,
    runs: Runs,
    caller: Caller,
    errand: Errand,
    brake: Arc<Brake>,
    /// The latest event that was passed on from another driver.
    relayed: Option<(RunId, usize)>,
    /// Whether messages with no sender may remain once its turn has ended: behind a turn that it has
    /// resumed, or before a thread's last message, which ends ahead of them if it steers.
    may_have_leftovers: bool,
}

impl Queue {
    pub fn new(team: Arc<Team>, mut caller: Caller, errand: Errand, brake: Arc<Brake>) -> Self {
        caller.events = caller.events.map(|events| events.for_one_run());
        Self {
            runs: team.thread_runs(),
            team,
            caller,
            errand,
            brake,
            relayed: None,
            may_have_leftovers: errand == Errand::Thread,
            on_rest: None,
        }
    }

    /// Takes the messages that were left behind a turn which has just been resumed to its end.
    pub async fn go_on_after(turn: Run) -> Run {
        if turn.report().thread.is_some() {
            let team = turn.active.team.clone();
            let mut queue = Self::new(team, turn.caller(), Errand::Turn, Arc::default());
            queue.go_on_from(&turn).await;
        }
        turn
    }

    /// The same for a turn that another driver has taken to its end, since that may be an engine's
    /// worker, which starts no turn.
    pub async fn go_on_behind(team: Arc<Team>, caller: Caller, turn: &RunSummary) {
        if let Some(thread) = turn.thread.as_ref().filter(|_| turn.status.has_ended()) {
            Self::new(team, caller, Errand::Turn, Arc::default()).take_unheld(thread).await;
        }
    }

    /// Takes the messages behind this turn that have no sender, if it has ended.
    pub async fn go_on_from(&mut self, turn: &Run) {
        self.may_have_leftovers = true;
        self.take_leftovers(turn).await;
    }

    /// A sender leaves when it finds a turn paused, so whoever resumes that takes its message. One
    /// that is held has a sender still.
    pub async fn take_leftovers(&mut self, turn: &Run) {
        let is_due = self.may_have_leftovers && turn.status().has_ended();
        if let Some(thread) = turn.report().thread.as_ref().filter(|_| is_due) {
            self.take_unheld(thread).await;
        }
    }

    async fn take_unheld(&mut self, thread: &str) {
        self.caller.events = None;
        let taken = async {
            let unfinished = self.runs.thread(thread).unfinished().await?;
            match unfinished.into_iter().rfind(|run| !run.is_held) {
                Some(last) => self.see_through(&last.run_id, &mut None).await.map(drop),
                None => Ok(()),
            }
        };
        if let Err(error) = taken.await {
            tracing::warn!(thread, %error, "the queued messages wait for the next sender");
        }
    }

    /// Returns a turn once it is at rest, or else the paused one that it waits behind. `lease` keeps
    /// others from driving it, and is taken once it is used.
    pub async fn see_through(
        &mut self,
        turn: &RunId,
        lease: &mut Option<Arc<dyn Lease>>,
    ) -> Result<Run, Error> {
        let cancellations = self.runs.store().watch(turn);
        let mut waiter: Option<(RunId, Waiter)> = None;
        let mut is_up_to_date = false;
        while !self.brake.stopping.is_cancelled() {
            let next = self.next_up(turn, lease.is_some()).await?;
            let is_own = next.run_id == *turn;
            let is_abandoned = !(next.status.has_ended() || is_own && next.is_unstarted);
            if next.is_held && !(is_own && lease.is_some()) {
                if next.status != Status::Queued && self.shows(is_own) {
                    self.relay(&next.run_id).await?;
                }
            } else if let Some(thread) =
                next.thread.as_ref().filter(|_| !is_up_to_date && is_abandoned)
            {
                // A sender may have died between storing its message and acting on it.
                self.runs.thread(thread).steer_and_interrupt().await?;
                is_up_to_date = true;
                continue;
            } else if next.status.has_ended()
                || (next.status == Status::Paused && !self.runs.can_go_on(&next).await?)
            {
                // Whoever resumes a paused turn has to find this message without its sender.
                if next.status == Status::Paused
                    && let Some(lease) = lease.take()
                {
                    lease.release().await;
                    continue;
                }
                if let Some(run) = self.at_rest(&next, is_own).await? {
                    return Ok(run);
                }
            } else {
                self.may_have_leftovers |= !next.is_unstarted;
                match self.resume(&next.run_id, lease.clone().filter(|_| is_own), is_own).await {
                    Ok(run) if is_own && run.report().taken_by.is_none() => {
                        lease.take();
                        return Ok(run);
                    }
                    Ok(run) => match run.error().filter(|it| it.code == ErrorCode::StoreFailed) {
                        Some(error) => return Err(error.clone()),
                        None => continue,
                    },
                    // A lease that has been overtaken is of no more use.
                    Err(error) if is_race(&error) => _ = lease.take_if(|_| is_own),
                    Err(error) => return Err(stuck(error, &next.run_id, turn)),
                }
            }
            match &mut waiter {
                Some((run, waiter)) if *run == next.run_id => tokio::select! {
                    biased;
                    () = self.brake.stopping.cancelled() => {}
                    () = cancellations.changed() => {}
                    () = waiter.changed() => {}
                },
                _ => {
                    waiter =
                        Some((next.run_id.clone(), Waiter::new(self.runs.store(), &next.run_id)))
                }
            }
        }
        self.read(turn).await
    }

    /// The nearest run before this turn that somebody holds; or else the oldest that has not ended.
    async fn next_up(&self, turn: &RunId, is_leased: bool) -> Result<RunSummary, Error> {
        let mut next = self.runs.summary(turn).await?;
        if next.status != Status::Queued || (next.is_held && !is_leased) {
            return Ok(next);
        }
        let mut earlier = next.after.clone();
        while let Some(run) = earlier.take() {
            let run = self.runs.summary(&run).await?;
            if run.is_held {
                return Ok(run);
            }
            earlier = run.after.clone().filter(|_| run.is_unstarted);
            if !run.status.has_ended() {
                next = run;
            }
        }
        Ok(next)
    }

    fn shows(&self, is_own: bool) -> bool {
        self.caller.events.is_some() && (is_own || self.errand == Errand::Thread)
    }

    async fn resume(
        &mut self,
        run: &RunId,
        lease: Option<Arc<dyn Lease>>,
        is_own: bool,
    ) -> Result<Run, Error> {
        let source = match lease {
            Some(lease) => Source::Claimed(run.clone(), lease),
            None => Source::Resume(Earlier::Stored(run.clone())),
        };
        let events = self.caller.events.clone().filter(|_| self.shows(is_own));
        let caller = Caller { events, ..self.caller.clone() };
        let active = Opening { caller, ..Opening::new(self.team.clone(), source) }.open().await?;
        Ok(self.drive(active).await)
    }

    /// The caller of the runs that it opens.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// Takes a run that is open to its rest.
    pub async fn drive(&self, run: ActiveRun) -> Run {
        *self.brake.driving.lock() = Some(run.clone());
        if self.brake.stopping.is_cancelled() {
            run.stop();
        }
        if let Some(limit) = *self.brake.live_limit.lock() {
            run.context.rest_after(time_after(limit));
        }
        let run =
            Run::drive(run, self.caller.executor.clone(), self.brake.interrupted.cancelled()).await;
        self.brake.driving.lock().take();
        let journal = run.active.journal();
        if journal.failure().is_none() {
            let summary = journal.state().summary().clone();
            self.runs.keep_for_follower(&summary, || journal.recording());
        }
        if let Some(on_rest) = &self.on_rest {
            on_rest(&run);
        }
        run
    }

    /// Passes on the events of a turn that somebody else drives, or has driven, until it is at rest.
    async fn relay(&mut self, run: &RunId) -> Result<(), Error> {
        let Some(events) = self.caller.events.clone() else { return Ok(()) };
        let after = self.relayed.as_ref().filter(|(known, _)| known == run).map(|(_, seq)| *seq);
        let mut subscription = self.runs.subscribe(run, after).await?;
        let stopping = self.brake.stopping.clone();
        while let Some(event) = stopping.run_until_cancelled(subscription.next_event()).await {
            let Some(event) = event? else { break };
            if let Some(seq) = event.seq {
                self.relayed = Some((run.clone(), seq));
            }
            events.send(event);
        }
        Ok(())
    }

    /// `None` if it has gone on since its summary was read.
    async fn at_rest(&mut self, run: &RunSummary, is_own: bool) -> Result<Option<Run>, Error> {
        let mut at_rest = self.read(&run.run_id).await?;
        if at_rest.status() != run.status {
            return Ok(None);
        }
        if let Some(taker) = at_rest.report().taken_by.clone() {
            at_rest = self.read(&taker).await?;
        }
        let id = at_rest.report().run_id.clone();
        match &self.caller.events {
            Some(_) if is_own && self.errand == Errand::Turn && !run.is_held => {
                self.relay(&id).await?
            }
            Some(events) => events.send(Event::stopped(id, at_rest.status())),
            None => {}
        }
        Ok(Some(at_rest))
    }

    /// A run as the store has it.
    async fn read(&self, run: &RunId) -> Result<Run, Error> {
        let is_held = self.runs.summary(run).await?.is_held;
        let journal = Journal::new(self.runs.recording(run).await?, None);
        let Caller { values, on_pause, executor, .. } = self.caller.clone();
        let log = Live(journal.stored(self.runs.clone(), None, 0));
        let active = ActiveRun::new(self.team.clone(), log, values, on_pause);
        Ok(Run::as_it_stands(active, executor, is_held))
    }
}

/// Whether somebody else has taken or cancelled the run since it was looked at.
fn is_race(error: &Error) -> bool {
    matches!(error.code, ErrorCode::RunBusy | ErrorCode::RunCancelled)
}

fn stuck(mut error: Error, at: &RunId, turn: &RunId) -> Error {
    if at != turn {
        let why = &error.message;
        error.message = format!(
            "message {turn} is kept, but turn {at} before it cannot go on, unless it is cancelled: {why}"
        );
    }
    error
}
