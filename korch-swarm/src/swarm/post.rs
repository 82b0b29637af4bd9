//! Gives a message its place in a thread, and sees that it is taken.

use std::sync::Arc;

use korch_core::{Error, ErrorCode, RunId};
use korch_journal::store::{Lease, Refusal, RunSummary};
use korch_journal::{Purpose, Record, RunEntry, Status, Stop, StoredThread};
use serde::{Deserialize, Serialize};

use super::draft::Draft;
use super::open::{Opening, Source};
use super::queue::Queue;
use super::run::Run;
use crate::executor::{ActiveRun, Team};

/// How many messages may wait in one thread.
const MAX_QUEUED: usize = 100;

/// What becomes of a message while a turn of its thread is running or paused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Busy {
    /// It gets a turn of its own, in order. Behind a paused turn it is kept, and the sender gets
    /// that turn.
    #[default]
    Queue,
    /// It joins that turn before its next model call, and the sender gets that turn. If it comes
    /// during the last reply the agent goes on; if later still, it gets a turn of its own.
    Steer,
    /// It cancels that turn, which withdraws its pauses, and then gets its own.
    Interrupt,
    /// It is refused with `RUN_BUSY`, and is not kept.
    Reject,
}

/// A message that the store has.
pub(super) enum Posted {
    /// The thread was idle, so its turn has begun.
    Begun(ActiveRun),
    Queued {
        id: RunId,
        lease: Option<Arc<dyn Lease>>,
        steers: Option<RunId>,
    },
}

pub(super) struct Post {
    pub team: Arc<Team>,
    pub thread: StoredThread,
    pub draft: Draft,
    pub has_own_id: bool,
    pub if_busy: Busy,
}

impl Post {
    /// Stores the message after the thread's latest run. Of two senders who try that at once, the
    /// store refuses one, who tries again.
    pub async fn store(&self, queue: &Queue) -> Result<Posted, Error> {
        let mut may_exist = self.has_own_id;
        loop {
            if may_exist && let Some(posted) = self.sent_before().await? {
                return Ok(posted);
            }
            let stored = match self.thread.latest().await? {
                Some(latest) if latest.status != Status::Completed || latest.is_unstarted => {
                    let purpose = self.purpose().await?;
                    self.enqueue(&latest, purpose).await
                }
                latest => self.begin(latest, queue).await,
            };
            match stored {
                Err(error) if matches!(error.code, ErrorCode::RunBusy | ErrorCode::RunExists) => {
                    may_exist |= error.code == ErrorCode::RunExists;
                }
                stored => return stored,
            }
        }
    }

    async fn begin(&self, latest: Option<RunSummary>, queue: &Queue) -> Result<Posted, Error> {
        let place = self.thread.place(Purpose::Message)?;
        let (recording, labels) =
            self.draft.clone().begin(&self.team, latest.as_ref(), Some(place))?;
        let source = Source::Drafted(recording, latest.map(Box::new));
        let opening = Opening::new(self.team.clone(), source);
        Opening { labels, caller: queue.caller().clone(), ..opening }
            .open()
            .await
            .map(Posted::Begun)
    }

    async fn purpose(&self) -> Result<Purpose, Error> {
        let unfinished = self.thread.unfinished().await?;
        let thread = self.thread.id();
        let is_busy = |run: &&RunSummary| run.is_held || run.status == Status::Paused;
        if let Some(busy) = unfinished.iter().find(is_busy).filter(|_| self.if_busy == Busy::Reject)
        {
            let why = format!("thread {thread} is busy: turn {} is {}", busy.run_id, busy.status);
            return Err(Error::new(ErrorCode::RunBusy, why));
        }
        // However full the queue, the turn that holds it up can be interrupted.
        let room = MAX_QUEUED + usize::from(self.if_busy == Busy::Interrupt);
        if unfinished.iter().filter(|run| run.status == Status::Queued).count() >= room {
            let why = format!(
                "thread {thread} has {MAX_QUEUED} messages waiting, which is the limit, so this one is not kept"
            );
            return Err(Error::new(ErrorCode::LimitReached, why));
        }
        let aimed_at = match self.if_busy {
            Busy::Steer => Purpose::Steer,
            Busy::Interrupt => Purpose::Interrupt,
            Busy::Queue | Busy::Reject => return Ok(Purpose::Message),
        };
        for run in unfinished {
            // A steer that an earlier turn has taken gets no turn, though it is queued still.
            if !run.is_unstarted || self.thread.taker_of(&run.run_id).await?.is_none() {
                return Ok(aimed_at(run.run_id));
            }
        }
        Ok(Purpose::Message)
    }

    async fn enqueue(&self, latest: &RunSummary, purpose: Purpose) -> Result<Posted, Error> {
        let place = self.thread.place(purpose.clone())?;
        let (recording, labels) =
            self.draft.clone().begin(&self.team, Some(latest), Some(place))?;
        let runs = self.thread.runs();
        let mut records = recording.into_records();
        records.extend((!labels.is_empty()).then(|| Record::labels(&labels, runs.secrets())));
        let lease = runs.store().create(&self.draft.id, records).await?;
        self.act_on(purpose, Some(lease)).await
    }

    /// The same message, if the store has it already.
    async fn sent_before(&self) -> Result<Option<Posted>, Error> {
        let (runs, id) = (self.thread.runs(), &self.draft.id);
        let origin = match self.thread.origin_of(id).await {
            Err(error) if error.code == ErrorCode::RunNotFound => return Ok(None),
            read => read?,
        };
        let place = origin.thread.as_ref().filter(|place| *place.id == *self.thread.id());
        let Some(place) = place.filter(|_| origin.objective == self.draft.objective) else {
            return Err(Refusal::Exists.of(id));
        };
        // Its first sender may have died before it could steer or interrupt.
        let purpose = match runs.summary(id).await?.status {
            Status::Queued => place.purpose.clone(),
            _ => Purpose::Message,
        };
        self.act_on(purpose, None).await.map(Some)
    }

    async fn act_on(
        &self,
        purpose: Purpose,
        lease: Option<Arc<dyn Lease>>,
    ) -> Result<Posted, Error> {
        if purpose != Purpose::Message {
            self.thread.steer_and_interrupt().await?;
        }
        let steers = if let Purpose::Steer(turn) = purpose { Some(turn) } else { None };
        Ok(Posted::Queued { id: self.draft.id.clone(), lease, steers })
    }
}

impl Posted {
    /// The turn that is to take the message.
    pub fn turn(&self) -> &RunId {
        match self {
            Self::Begun(run) => run.journal().id(),
            Self::Queued { id, steers, .. } => steers.as_ref().unwrap_or(id),
        }
    }

    /// Returns the turn that took the message, or the paused one that it waits behind.
    pub async fn see_through(self, queue: &mut Queue, thread: &StoredThread) -> Result<Run, Error> {
        let (id, mut lease, steers) = match self {
            Self::Begun(run) => return Ok(queue.drive(run).await),
            Self::Queued { id, lease, steers } => (id, lease, steers),
        };
        let watch = thread.runs().store().watch(&id);
        let turn = match steers {
            Some(turn) => steer(queue, &turn, &id, &mut lease).await,
            None => queue.see_through(&id, &mut lease).await,
        };
        if let Some(lease) = lease {
            lease.release().await;
        }
        watch.wake_all();
        if let Ok(turn) = &turn {
            queue.take_leftovers(turn).await;
        }
        turn
    }
}

async fn steer(
    queue: &mut Queue,
    turn: &RunId,
    id: &RunId,
    lease: &mut Option<Arc<dyn Lease>>,
) -> Result<Run, Error> {
    let steered = queue.see_through(turn, &mut None).await?;
    if !steered.status().has_ended() {
        return Ok(steered);
    }
    if !steered.active.journal().state().taken_steers().any(|taken| taken == id) {
        return queue.see_through(id, lease).await;
    }
    // If this fails, whoever comes to the message in the queue finds that it was taken.
    if let Some(lease) = lease {
        let stop = Record::of_run(RunEntry::Stopped(Stop::new(Status::Completed).into()));
        lease.append(vec![stop]).await.ok();
    }
    Ok(steered)
}
