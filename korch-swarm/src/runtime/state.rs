use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use foldhash::HashMap;
use korch_core::RunValues;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};

use super::PauseHandler;
use crate::event::Sender;
use crate::journal::{Conversation, Entry, Journal, Log, Origin, Path, Record, Recording};
use crate::remote::Engine;
use crate::store::{Lease, Refusal};
use crate::swarm::Inner;
use crate::{Decision, Error, Event, EventKind, Report, Runs, Status};

/// All that the activations of one run share.
pub(crate) struct RunState {
    pub id: String,
    pub origin: Arc<Origin>,
    pub swarm: Arc<Inner>,
    pub journal: Journal,
    /// In a replay, the run that this one has to repeat.
    pub recorded: Option<Box<Mutex<Log>>>,
    pub caller: Caller,
    pub model_calls: Semaphore,
    /// The conversations that the agents of a loop go on with, by the path of their last round.
    pub conversations: Mutex<HashMap<Path, Conversation>>,
    /// Set for a graceful stop: no further step begins.
    pub stopping: AtomicBool,
    /// Set once some path may have records from before its present activation.
    pub looks_back: AtomicBool,
    /// Set where other processes carry out tasks of the run too, and the log has only one task's.
    pub is_part: bool,
    decided: Notify,
    pub signals_read: AtomicUsize,
}

/// What the program gives a run, beside what is recorded.
#[derive(Clone, Default)]
pub(crate) struct Caller {
    pub values: RunValues,
    pub on_pause: Option<PauseHandler>,
    pub events: Option<Sender>,
    pub engine: Option<Arc<dyn Engine>>,
}

impl RunState {
    pub fn new(
        swarm: Arc<Inner>,
        recording: Recording,
        lease: Option<Arc<dyn Lease>>,
        caller: Caller,
    ) -> Self {
        let (id, origin, mut records) = recording.into_parts();
        let looks_back = records.iter().any(|record| !record.path.is_run()).into();
        for signal in records.iter_mut().filter(|record| record.entry.is_signal()) {
            signal.mask_decision(&swarm.secrets());
        }
        let log = Log::new(records);
        Self {
            model_calls: Semaphore::new(swarm.limits.concurrency.min(Semaphore::MAX_PERMITS)),
            signals_read: log.decided().len().into(),
            journal: Journal::new(log, lease),
            recorded: None,
            is_part: false,
            conversations: Mutex::default(),
            stopping: AtomicBool::new(false),
            decided: Notify::new(),
            id,
            origin,
            swarm,
            caller,
            looks_back,
        }
    }

    pub fn runs(&self) -> Option<&Runs> {
        self.swarm.runs.as_ref()
    }

    pub fn is_replay(&self) -> bool {
        self.recorded.is_some()
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Relaxed)
    }

    pub fn is_heard(&self) -> bool {
        self.caller.events.as_ref().is_some_and(Sender::is_heard)
    }

    /// Sends an event, which is built only if somebody listens.
    pub fn emit(&self, agent: &Arc<str>, path: &Path, kind: impl FnOnce() -> EventKind) {
        if let Some(events) = self.caller.events.as_ref().filter(|events| events.is_heard()) {
            events.send(Event { agent: agent.clone(), path: path.clone(), kind: kind() });
        }
    }

    pub fn record(&self, path: &Path, step: u32, entry: Entry) {
        self.journal.push(Record::new(path.clone(), step, entry));
    }

    /// What was recorded under a path before now, each record with its position.
    pub fn past(&self, path: &Path) -> Vec<(usize, Record)> {
        let read = |log: &mut Log| {
            log.at(path).map(|(position, record)| (position, record.clone())).collect()
        };
        match &self.recorded {
            Some(recorded) => read(&mut recorded.lock()),
            None if self.looks_back.load(Relaxed) => read(&mut self.journal.log()),
            None => Vec::new(),
        }
    }

    pub fn recording(&self) -> Recording {
        Recording::with_origin(
            self.id.clone(),
            self.origin.clone(),
            self.journal.log().records.clone(),
        )
    }

    pub fn report(&self, driven: bool) -> Report {
        Report::read(&self.id, &self.journal.log().records, driven)
    }

    /// Says which of the run's budgets is spent, if any.
    pub async fn spent_budget(&self) -> Result<Option<String>, Error> {
        let limits = &self.swarm.limits;
        if !limits.has_budget() {
            return Ok(None);
        }
        if !self.is_part {
            return Ok(limits.spent_by(&self.journal.log().usage));
        }
        let usage = crate::remote::shared_store(&self.swarm)?.usage(&self.id).await;
        // An outage is not the agent's failure, so none may be recorded.
        Ok(limits.spent_by(&usage.inspect_err(|_| drop(self.journal.close()))?))
    }

    pub fn decision(&self, pause: &str) -> Option<Arc<Decision>> {
        self.journal.log().decision(pause)
    }

    /// Waits until this finds something in the log, looking again at each decision.
    pub async fn upon_decision<T>(&self, find: impl Fn(&Log) -> Option<T>) -> T {
        loop {
            let next = self.decided.notified();
            if let Some(found) = find(&self.journal.log()) {
                return found;
            }
            next.await;
        }
    }

    pub async fn decide(&self, id: &str, decision: Decision) -> Result<(), Error> {
        let pause =
            self.journal.log().pause(id).ok_or_else(|| Refusal::NoSuchPause(id).of(&self.id))?;
        let record = pause.record_of(decision, &self.swarm.secrets())?;
        match self.runs() {
            Some(runs) => runs
                .store()
                .signal(&self.id, record.clone())
                .await
                .map(|()| _ = self.take_in(record)),
            None if self.journal.log().status == Status::Cancelled => {
                Err(Refusal::Cancelled.of(&self.id))
            }
            None if self.take_in(record) => Ok(()),
            None => Err(Refusal::AlreadyDecided(id).of(&self.id)),
        }
    }

    /// Adds a decision or a cancellation that needs no storing. False if it is known already.
    pub fn take_in(&self, mut signal: Record) -> bool {
        signal.mask_decision(&self.swarm.secrets());
        let mut log = self.journal.log();
        let is_new = match &signal.entry {
            Entry::Decided { pause, .. } => log.decision(pause).is_none(),
            _ => log.status != Status::Cancelled,
        };
        if is_new {
            log.push(signal);
            self.decided.notify_waiters();
        }
        is_new
    }

    /// Takes in what other processes have decided.
    pub async fn read_signals(&self) {
        let (Some(runs), read) = (self.runs(), self.signals_read.load(Relaxed)) else {
            return;
        };
        // A store that keeps failing ends the run at its next write.
        let signals = runs.store().signals(&self.id, read).await.unwrap_or_default();
        self.signals_read.fetch_max(read + signals.len(), Relaxed);
        signals.into_iter().for_each(|signal| _ = self.take_in(signal));
    }

    /// Closes the questions of calls that were cut off.
    pub fn withdraw_stale(&self) {
        let stale = self.journal.log().live_pauses();
        stale.iter().for_each(|pause| self.withdraw(pause));
    }

    /// Closes the question of a call that no longer waits for the answer.
    pub fn withdraw(&self, pause: &crate::Pause) {
        if self.decision(&pause.id).is_none() {
            let decision = Decision::Reject("the call that asked has ended".into()).into();
            self.record(
                &pause.path,
                pause.step,
                Entry::Decided { pause: pause.id.clone(), decision },
            );
        }
    }
}
