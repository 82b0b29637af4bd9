//! A run that there is already, which another launch resumes, forks or follows.

use std::sync::Arc;

use korch_core::{Error, RunId};
use korch_journal::store::{RunSummary, Runs};
use korch_journal::{History, Record, Recording, Status};

use crate::executor::{ActiveRun, Team};

#[derive(Clone)]
pub(super) enum Earlier {
    Stored(RunId),
    /// No store has it.
    Held(ActiveRun),
}

impl Earlier {
    pub fn of(run: &ActiveRun) -> Self {
        let is_turn = run.journal().state().origin().thread.is_some();
        match is_turn || run.team.settings.runs.is_some() {
            true => Self::Stored(run.journal().id().clone()),
            false => Self::Held(run.clone()),
        }
    }

    pub async fn read(&self, team: &Arc<Team>) -> Result<Recording, Error> {
        match self {
            Self::Stored(run) => store_of(team, run)?.recording(run).await,
            Self::Held(run) => Ok(run.journal().recording()),
        }
    }

    pub async fn summary(&self, team: &Arc<Team>) -> Result<RunSummary, Error> {
        match self {
            Self::Stored(run) => store_of(team, run)?.summary(run).await,
            Self::Held(run) => Ok(run.journal().state().summary().clone()),
        }
    }

    /// Makes it ready to be followed. If no store has it, this gives what the follower inherits.
    pub async fn seal(
        &self,
        team: &Arc<Team>,
        summary: &RunSummary,
    ) -> Result<Option<Record>, Error> {
        let run = match self {
            Self::Stored(run) => return store_of(team, run)?.seal(summary).await.map(|()| None),
            Self::Held(run) => run.journal(),
        };
        if !summary.status.has_ended() {
            return Err(summary.unended());
        }
        if summary.status == Status::Failed && !summary.is_followed {
            let closing = run.state().closing_records();
            closing.into_iter().for_each(|record| run.push(record));
        }
        Ok(Some(History::default().after(run.recording()).record()))
    }
}

/// The swarm's store; or, if it has none, the memory in which it keeps its threads.
pub(super) fn store_of(team: &Arc<Team>, run: &str) -> Result<Runs, Error> {
    let has_threads = || team.memory.get().map(|_| team.thread_runs());
    team.runs().or_else(has_threads).ok_or_else(|| {
        Error::invalid(format!(
            "the swarm has no store to find run {run} in: give it one, or go on from the `Run`"
        ))
    })
}
