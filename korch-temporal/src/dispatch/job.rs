use std::collections::BTreeMap;

use korch_core::{Error, ErrorCode, RunId};
use korch_journal::Digest;
use korch_journal::store::Handover;
use korch_swarm::executor::{ActiveRun, Graph, Progress, Task, TaskEnd, TaskKey};
use serde::{Deserialize, Serialize};

/// Catching up with a journal stops at so many unfinished tasks, which keeps a job small.
const MAX_SET_ASIDE: usize = 10_000;

/// Half of the activities that Temporal lets one workflow have pending.
const MAX_OUT: usize = 1000;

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
    /// The host must not work on this run.
    Refused(Error),
    /// The ticket is void.
    Void,
}

/// The tasks that have had decisions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct News {
    pub(super) decided: Result<Vec<TaskKey>, Error>,
    #[serde(rename = "signals")]
    pub(super) inbox_read: usize,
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
    /// The tasks that are out, and whether each has had a decision that it may have missed.
    #[serde(skip)]
    out: BTreeMap<TaskKey, bool>,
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

    /// How much of the run's inbox it has taken in: where the next news begin.
    pub fn inbox_read(&self) -> usize {
        self.inbox_read
    }

    /// Takes the next task that is ready, unless `limits.concurrency` of them, or 1,000, are out.
    pub fn next_task(&mut self) -> Option<Task> {
        if self.void || self.given_up.is_some() || self.out.len() >= self.concurrency {
            return None;
        }
        let task = self.progress.next_task()?;
        self.out.insert((task.agent, task.part), false);
        Some(task)
    }

    /// Takes in how a task came out.
    pub fn take(&mut self, task: Task, report: TaskReport) {
        let key = (task.agent, task.part);
        let was_decided = self.out.remove(&key) == Some(true);
        match report.0 {
            Verdict::Ended(end) => self.progress.take(&self.graph, task, &end),
            Verdict::Refused(error) => _ = self.given_up.get_or_insert(error),
            Verdict::Void => self.void = true,
        }
        if was_decided {
            self.progress.wake(key);
        }
    }

    /// Takes in decisions, which make the tasks that wait for them ready.
    pub fn take_news(&mut self, news: News) {
        self.inbox_read = news.inbox_read;
        let decided = news.decided.unwrap_or_else(|refusal| {
            self.given_up.get_or_insert(refusal);
            Vec::new()
        });
        for key in decided {
            self.out.entry(key).and_modify(|was_decided| *was_decided = true);
            self.progress.wake(key);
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
