use std::collections::{BTreeMap, BTreeSet};

use korch_core::{Error, ErrorCode, RunId};
use korch_journal::Digest;
use korch_journal::store::Handover;
use korch_swarm::executor::{ActiveRun, Graph, LIVE_WAIT, Progress, Task, TaskEnd, TaskKey};
use serde::{Deserialize, Serialize};

use super::waits::{Wait, Waits};

/// Catching up with a journal stops at so many unfinished tasks, which keeps a job small.
const MAX_SET_ASIDE: usize = 10_000;

/// Half of the activities that Temporal lets one workflow have pending.
const MAX_OUT: usize = 1000;

/// The bounds, in milliseconds, on how soon a task is tried again whose time has come by the
/// engine's clock but not by its worker's.
const MIN_RETRY: u64 = 250;
const MAX_RETRY: u64 = 30_000;

/// The right to act for a run, from its handover until it next comes to rest.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ticket {
    pub(super) run: RunId,
    pub(super) id: Digest,
    /// The swarm that the run was handed over with.
    pub(super) version: Digest,
    /// How many records the run had then.
    pub(super) since: usize,
}

impl Ticket {
    /// The run's id and a random suffix. No other ticket has this name.
    pub fn name(&self) -> String {
        format!("{}@{}", self.run, self.id)
    }
}

/// How a [`Host`](super::Host) left a task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskReport(pub(super) Verdict);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Verdict {
    Ended(TaskEnd),
    /// It waits for a time or a signal too. The worker's clock showed `now`.
    Waiting {
        wait: Wait,
        now: u64,
    },
    /// The host must not work on this run.
    Refused(Error),
    /// The ticket is void.
    Void,
}

/// Asks a [`Host`](super::Host) for the [`News`] that a job has not had.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewsRequest {
    pub(super) ticket: Ticket,
    pub(super) skip: usize,
    /// The run may still be paused.
    #[serde(default)]
    pub(super) reopens: bool,
}

/// The tasks that have had decisions, and the signals that have come.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct News {
    pub(super) decided: Result<Vec<TaskKey>, Error>,
    #[serde(rename = "signals")]
    pub(super) inbox_read: usize,
    /// The digests of the signals' names.
    #[serde(default)]
    pub(super) signalled: BTreeSet<Digest>,
    #[serde(default)]
    pub(super) is_void: bool,
}

/// A task that is out, and what it may have missed.
#[derive(Clone, Debug, Default)]
struct Out {
    given_at: u64,
    was_decided: bool,
    signalled: BTreeSet<Digest>,
}

/// Where a run's schedule stands. It is pure and holds no text from models or tools but one error,
/// so a workflow can keep it. Serialise it only while no task is out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub(super) ticket: Ticket,
    pub(super) queue: String,
    graph: Graph,
    concurrency: usize,
    pub(super) progress: Progress,
    /// How much of the run's inbox it has taken in. Stored jobs have the key.
    #[serde(rename = "signals")]
    pub(super) inbox_read: usize,
    pub(super) given_up: Option<Error>,
    void: bool,
    #[serde(default)]
    pub(super) waits: Waits,
    /// The run is paused, and the job only sleeps until its timer or news.
    #[serde(default)]
    pub(super) is_asleep: bool,
    /// The engine's time.
    #[serde(skip)]
    now: u64,
    #[serde(skip)]
    out: BTreeMap<TaskKey, Out>,
}

impl Job {
    /// A job for what is left to do of a run.
    pub(super) fn new(run: &ActiveRun, queue: &str, inbox_read: usize) -> Self {
        let graph = run.team().graph();
        let concurrency = run.team().limits().concurrency.min(MAX_OUT);
        let mut progress = Progress::new(graph, concurrency);
        let mut unfinished = Vec::new();
        let has_begun = run.journal().state().conversations().next().is_some();
        while has_begun
            && unfinished.len() < MAX_SET_ASIDE
            && let Some(task) = progress.next_task()
        {
            let end = run.recall(&task).map(TaskEnd::Reached).unwrap_or_else(|| {
                unfinished.push((task.agent, task.part));
                TaskEnd::Waiting(Vec::new())
            });
            progress.take(graph, task, &end);
        }
        for key in unfinished {
            progress.wake(key);
        }

        let since = run.journal().position();
        let version = run.team().version();
        Self {
            ticket: Ticket {
                run: run.journal().id().clone(),
                id: Digest::random(),
                version,
                since,
            },
            queue: queue.into(),
            graph: graph.clone(),
            inbox_read,
            given_up: None,
            void: false,
            waits: Waits::default(),
            is_asleep: false,
            now: 0,
            out: BTreeMap::new(),
            concurrency,
            progress,
        }
    }

    pub(super) fn read(text: &str) -> Result<Self, Error> {
        serde_json::from_str(text).map_err(|why| {
            Error::new(ErrorCode::EngineFailed, format!("a stored job cannot be read: {why}"))
        })
    }

    pub(super) fn handover(&self) -> Result<Handover, Error> {
        let (queue, ticket) = (self.queue.clone(), self.ticket.id.to_string());
        Ok(Handover { queue, ticket, job: serde_json::to_string(self)? })
    }

    /// What a host has to be shown with each of its tasks.
    pub fn ticket(&self) -> &Ticket {
        &self.ticket
    }

    /// The [queue](super::Engine::queue) that it was handed over on.
    pub fn queue(&self) -> &str {
        &self.queue
    }

    /// What a host has to be shown to give the next news.
    pub fn news_request(&self) -> NewsRequest {
        NewsRequest { ticket: self.ticket.clone(), skip: self.inbox_read, reopens: self.is_asleep }
    }

    /// Tells it the engine's time, in milliseconds since 1970, which makes the tasks that are due
    /// ready. True if it has slept long enough, and now has to take the news.
    pub fn advance(&mut self, now: u64) -> bool {
        self.now = self.now.max(now);
        while let Some((_, task)) = self.waits.next().filter(|(time, _)| *time <= self.now) {
            if self.is_asleep {
                return !self.has_ended();
            }
            self.wake(task);
        }
        false
    }

    /// When it next has to be [advanced](Self::advance).
    pub fn next_timer(&self) -> Option<u64> {
        self.waits.next().map(|(time, _)| time).filter(|time| *time > self.now && !self.has_ended())
    }

    /// Whether it waits for its timer or for news once no task is out, and is not to be concluded.
    pub fn is_waiting(&self) -> bool {
        let soon = self.now.saturating_add(LIVE_WAIT.as_secs() * 1000);
        let is_live = || self.waits.has_end_by(soon) && !self.progress.has_grave_failure();
        !self.has_ended() && (self.is_asleep || is_live())
    }

    fn has_ended(&self) -> bool {
        self.void || self.given_up.is_some()
    }

    fn wake(&mut self, task: TaskKey) {
        self.waits.remove(task);
        self.progress.wake(task);
    }

    /// Takes the next task that is ready, unless `limits.concurrency` of them, or 1,000, are out.
    pub fn next_task(&mut self) -> Option<Task> {
        if self.has_ended() || self.out.len() >= self.concurrency {
            return None;
        }
        let task = self.progress.next_task()?;
        self.out.insert((task.agent, task.part), Out { given_at: self.now, ..Out::default() });
        Some(task)
    }

    /// Takes in how a task came out.
    pub fn take(&mut self, task: Task, report: TaskReport) {
        let key = (task.agent, task.part);
        let Out { given_at, was_decided: mut has_missed, signalled } =
            self.out.remove(&key).unwrap_or_default();
        match report.0 {
            Verdict::Ended(end) => self.progress.take(&self.graph, task, &end),
            Verdict::Waiting { mut wait, now } => {
                self.progress.take(&self.graph, task, &TaskEnd::Waiting(Vec::new()));
                has_missed |= !wait.signals.is_disjoint(&signalled);
                if let Some(time) = wait.wakes_at.as_mut().filter(|time| **time <= given_at) {
                    *time = self.now + time.saturating_sub(now).clamp(MIN_RETRY, MAX_RETRY);
                }
                self.waits.insert(key, wait);
            }
            Verdict::Refused(error) => _ = self.given_up.get_or_insert(error),
            Verdict::Void => self.void = true,
        }
        if has_missed {
            self.wake(key);
        }
    }

    /// Takes in decisions and signals, which make the tasks that wait for them ready.
    pub fn take_news(&mut self, news: News) {
        self.inbox_read = news.inbox_read;
        self.is_asleep = false;
        self.void |= news.is_void;
        let decided = news.decided.unwrap_or_else(|refusal| {
            self.given_up.get_or_insert(refusal);
            Vec::new()
        });
        for key in decided {
            self.out.entry(key).and_modify(|out| out.was_decided = true);
            self.wake(key);
        }
        for out in self.out.values_mut() {
            out.signalled.extend(&news.signalled);
        }
        let waiting = news.signalled.iter().flat_map(|signal| self.waits.for_signal(*signal));
        for key in waiting.collect::<Vec<_>>() {
            self.wake(key);
        }
    }

    /// Gives out no further task, and has the run conclude with `ENGINE_FAILED`.
    pub fn give_up(&mut self, why: impl std::fmt::Display) {
        self.given_up.get_or_insert_with(|| Error::new(ErrorCode::EngineFailed, why));
    }

    /// Whether the run was cancelled or taken over, so that the engine can drop the job.
    pub fn is_void(&self) -> bool {
        self.void
    }
}

#[cfg(test)]
mod tests;
