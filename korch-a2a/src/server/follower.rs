//! Follows a task until it ends or needs input. It reads the store, and only when it is polled, so a
//! client that stalls holds up nobody.

use std::collections::VecDeque;
use std::pin::pin;

use a2a::{
    A2AError, Artifact, Part, StreamResponse, Task, TaskArtifactUpdateEvent, TaskState, TaskStatus,
    TaskStatusUpdateEvent,
};
use futures::stream::{self, BoxStream, StreamExt};
use korch_journal::store::{RunSummary, Waiter};
use korch_journal::{Event, EventKind, Path, Status, Subscription};
use korch_serve::{Host, Started};
use tokio_util::sync::CancellationToken;

use super::errors::Fault;
use super::task::{Detail, Turn, answer};

pub(super) struct Follower {
    host: Host,
    turn: Turn,
    waiter: Waiter,
    /// Is cancelled when the work of this process on the turn has ended.
    driver: Option<CancellationToken>,
    /// How the turn stood when it was last taken up for this.
    resumed: Option<RunSummary>,
    events: Option<Subscription>,
    last_seq: Option<usize>,
    told: TaskStatus,
    draft: Option<Draft>,
    updates: VecDeque<StreamResponse>,
    has_looked: bool,
    has_ended: bool,
}

/// What the client has of an answer that is still being written.
#[derive(Default)]
struct Draft {
    /// The one conversation whose text is shown.
    writer: Option<Path>,
    /// Whether more text belongs to the same reply.
    is_open: bool,
}

fn is_at_rest(state: &TaskState) -> bool {
    state.is_terminal() || *state == TaskState::InputRequired
}

impl Follower {
    /// Begins with the task as it is. A sender's follower has ended if that needs input already,
    /// while a subscriber's waits for the input to come.
    pub async fn new(
        host: &Host,
        turn: Turn,
        sent: Option<Started>,
        detail: Detail,
    ) -> Result<(Task, Self), Fault> {
        let waiter = Waiter::new(turn.conversation.thread().runs().store(), &turn.id);
        let task = turn.read(&turn.summary().await?, detail).await?;
        let state = &task.status.state;
        let follower = Self {
            has_ended: if sent.is_some() { is_at_rest(state) } else { state.is_terminal() },
            host: host.clone(),
            turn,
            waiter,
            driver: sent.map(|started| started.ended),
            resumed: None,
            events: None,
            last_seq: None,
            told: task.status.clone(),
            draft: None,
            updates: VecDeque::new(),
            has_looked: false,
        };
        Ok((task, follower))
    }

    /// Has it tell the answer's text as that is written.
    pub fn with_draft(self) -> Self {
        Self { draft: Some(Draft::default()), ..self }
    }

    pub fn stream(self, first: Task) -> BoxStream<'static, Result<StreamResponse, A2AError>> {
        let updates = stream::try_unfold(self, async |mut follower| {
            Ok(follower.next().await?.map(|update| (update, follower)))
        });
        stream::iter([Ok(StreamResponse::Task(first))]).chain(updates).boxed()
    }

    /// The task, once it has ended or needs input.
    pub async fn outcome(mut self, mut task: Task, detail: Detail) -> Result<Task, Fault> {
        while !is_at_rest(&task.status.state) {
            while self.next().await?.is_some() {}
            task = self.turn.read(&self.turn.summary().await?, detail).await?;
            // Somebody else may have given the input since.
            (self.has_ended, self.told) = (false, task.status.clone());
        }
        Ok(task)
    }

    async fn next(&mut self) -> Result<Option<StreamResponse>, Fault> {
        let host = self.host.clone();
        let mut last_call = pin!(host.last_call());
        while self.updates.is_empty() && !self.has_ended {
            tokio::select! {
                biased;
                advanced = self.advance() => advanced?,
                refusal = &mut last_call => return Err(refusal.into()),
            }
        }
        Ok(self.updates.pop_front())
    }

    async fn advance(&mut self) -> Result<(), Fault> {
        match &mut self.events {
            Some(events) => match events.next_event().await? {
                Some(event) if !self.take(&event) => return Ok(()),
                Some(_) => {}
                None => self.events = None,
            },
            None if self.has_looked => self.waiter.changed().await,
            None => self.has_looked = true,
        }
        // Boxed, so that a stream that only waits stays small.
        Box::pin(self.look()).await
    }

    /// Whether the task's status may have changed although its turn is still running.
    fn take(&mut self, Event { seq, path, kind, .. }: &Event) -> bool {
        self.last_seq = seq.or(self.last_seq);
        let is_shown = |draft: &&mut Draft| match &draft.writer {
            Some(writer) => writer == path,
            None => self.host.swarm().answers_in(path),
        };
        match (kind, self.draft.as_mut().filter(is_shown)) {
            (EventKind::Paused { .. } | EventKind::PauseEnded { .. }, _) => return true,
            (EventKind::TextDelta { text }, Some(draft)) => {
                draft.writer.get_or_insert_with(|| path.clone());
                let appends = std::mem::replace(&mut draft.is_open, true);
                self.tell_artifact(answer(Part::text(text)), appends, false);
            }
            (EventKind::Replied { .. } | EventKind::ReplyRestarted, Some(draft)) => {
                draft.is_open = false;
            }
            _ => {}
        }
        false
    }

    async fn look(&mut self) -> Result<(), Fault> {
        let run = self.turn.summary().await?;
        let task = self.turn.read(&run, Detail::with_history(0)).await?;
        if (&task.status.state, &task.status.message) != (&self.told.state, &self.told.message) {
            self.tell(task, &run);
        }
        if self.has_ended || self.events.is_some() {
            return Ok(());
        }
        if run.status != Status::Running {
            return self.see_it_driven(&run).await;
        }
        let runs = self.turn.conversation.thread().runs();
        self.events = Some(runs.subscribe(&self.turn.id, self.last_seq).await?);
        // A new subscription begins again with the reply so far.
        self.draft.iter_mut().for_each(|draft| draft.is_open = false);
        Ok(())
    }

    /// Takes up a turn that a crash has left, or whose time has come.
    async fn see_it_driven(&mut self, run: &RunSummary) -> Result<(), Fault> {
        if self.driver.as_ref().is_some_and(|ended| !ended.is_cancelled()) {
            return Ok(());
        }
        let foremost = self.turn.foremost(run).await?;
        if !self.turn.conversation.thread().runs().can_go_on(&foremost).await? {
            return Ok(());
        }
        if self.resumed.as_ref() == Some(&foremost) {
            return Err(
                A2AError::internal("the task cannot go on; the server's log says why").into()
            );
        }
        self.driver = Some(self.turn.conversation.resume().await?.ended);
        self.resumed = Some(foremost);
        Ok(())
    }

    fn tell(&mut self, Task { status, artifacts, .. }: Task, run: &RunSummary) {
        // Every reader is told of the work alike, whether or not it looked in time to see it.
        let has_worked = !run.is_unstarted && status.state != TaskState::Canceled;
        if has_worked && self.told.state != TaskState::Working {
            let state = TaskState::Working;
            self.tell_status(TaskStatus { state, message: None, timestamp: None });
        }
        self.has_ended = is_at_rest(&status.state);
        let has_draft = self.draft.as_ref().is_some_and(|draft| draft.writer.is_some());
        match artifacts.into_iter().flatten().next() {
            Some(artifact) => self.tell_artifact(artifact, false, true),
            // What was written turned out not to be the answer, and no artifact can be taken back.
            None if self.has_ended && has_draft => {
                self.tell_artifact(answer(Part::text("")), false, status.state.is_terminal());
            }
            None => {}
        }
        if (&status.state, &self.told.state) != (&TaskState::Working, &TaskState::Working) {
            self.tell_status(status);
        }
    }

    fn tell_status(&mut self, status: TaskStatus) {
        self.told = status.clone();
        self.updates.push_back(StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
            task_id: self.turn.id.to_string(),
            context_id: self.turn.conversation.id().into(),
            status,
            metadata: None,
        }));
    }

    fn tell_artifact(&mut self, artifact: Artifact, appends: bool, is_last: bool) {
        self.updates.push_back(StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
            task_id: self.turn.id.to_string(),
            context_id: self.turn.conversation.id().into(),
            artifact,
            append: Some(appends),
            last_chunk: Some(is_last),
            metadata: None,
        }));
    }
}
