//! The seam: a run as an executor has it.

use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, join};
use korch_core::{CallContext, CallHost, Context, Error, RunValues, async_trait};
use korch_journal::store::Lease;
use korch_journal::{Journal, Path, Pause, Recording, Signed, Status, StepKey, Stop};

use super::progress::{Progress, TaskEnd};
use super::stage::{Halt, Stage};
use super::team::Team;
use crate::graph::{Task, TaskOutcome};
use crate::steps::{Budget, Live, PauseHandler, RunContext, StepLog};

/// Carries out runs in other processes, while the one that launched a run only follows it. Give one
/// to [`Launch::on`](crate::Launch::on).
#[async_trait]
pub trait Executor: Send + Sync + 'static {
    /// Checks that it can carry out the runs of this swarm, before one is made or opened.
    ///
    /// # Errors
    /// `INVALID`, as when other processes cannot share the swarm's store.
    fn accepts(&self, team: &Arc<Team>) -> Result<(), Error>;

    /// Takes over a run that this process has just opened, and whose journal has the lease.
    ///
    /// # Errors
    /// When the run stays where it was.
    async fn submit(&self, run: &ActiveRun) -> Result<(), Error>;

    /// Keeps the run's journal up with its store, until the run has come to rest.
    ///
    /// # Errors
    /// When the run can no longer be followed.
    async fn follow(&self, run: &ActiveRun) -> Result<(), Error>;
}

/// A run that this process drives, follows, or does one task of. Clones share it.
#[derive(Clone)]
pub struct ActiveRun {
    pub(crate) context: Arc<RunContext>,
    pub(crate) team: Arc<Team>,
}

impl ActiveRun {
    pub(crate) fn new(
        team: Arc<Team>,
        log: impl StepLog + 'static,
        values: RunValues,
        on_pause: Option<PauseHandler>,
    ) -> Self {
        let (values, notify) = (with_store(&team, values), team.settings.notify.as_ref());
        let context =
            RunContext::new(log, &team.definition, values, on_pause, notify, Budget::Journal);
        Self { context: context.into(), team }
    }

    /// A run for one task, of which other processes do the rest. `excerpt` has the run's origin,
    /// the task's own records and earlier rounds, and the outputs that it reads. The lease comes
    /// with the length that the run's inbox had when it was given.
    pub fn of_task(
        team: Arc<Team>,
        excerpt: Recording,
        lease: Option<(Arc<dyn Lease>, usize)>,
        values: RunValues,
    ) -> Self {
        let mut journal = Journal::of_excerpt(excerpt.masking(&team.secrets()));
        if let Some((runs, (lease, inbox_read))) = team.runs().zip(lease) {
            journal = journal.stored(runs, Some(lease), inbox_read);
        }
        let on_pause = team.settings.on_pause.clone();
        let (values, notify) = (with_store(&team, values), team.settings.notify.as_ref());
        let context = RunContext::new(
            Live(journal),
            &team.definition,
            values,
            on_pause,
            notify,
            Budget::Store,
        );
        // The engine has timers of its own.
        context.rest_after(0);
        Self { context: context.into(), team }
    }

    /// Leaves these delegates and nested agents failed. Work on their task would resume them.
    #[must_use]
    pub fn keeping_failures(self, mut paths: Vec<Path>) -> Self {
        paths.sort_unstable();
        self.context.kept_failures.get_or_init(|| paths.into());
        self
    }

    /// Its journal.
    pub fn journal(&self) -> &Journal {
        self.context.journal()
    }

    /// Its swarm.
    pub fn team(&self) -> &Arc<Team> {
        &self.team
    }

    pub(super) fn stage(&self) -> Stage<'_> {
        Stage::of_run(&self.context, &self.team)
    }

    /// How a task comes out, if the journal tells without any work.
    pub fn recall(&self, task: &Task) -> Option<TaskOutcome> {
        self.stage().recall(task)
    }

    /// Works on a task until it has ended or can only wait for people, and stores all of that.
    /// `None` if the run was cancelled.
    ///
    /// # Errors
    /// Those of the store. They are not the task's failure: it is to be run again.
    pub async fn run_task(&self, task: &Task) -> Result<Option<TaskEnd>, Error> {
        self.context.withdraw_stale_questions();
        // What an earlier try left running is in doubt before any other call of its tool is made.
        let abandoned = self.journal().state().abandonments();
        for record in abandoned {
            self.journal().push(record);
        }
        let stage = self.stage();
        // Dropped before the commit, since it may be writing.
        let work = async {
            let work = pin!(stage.run_task(task, false));
            self.attending(work).await
        };
        let end = tokio::select! {
            biased;
            () = self.context.until_cancelled() => None,
            end = work => Some(end),
        };
        self.journal().commit().await?;
        Ok(end.filter(|_| !self.context.is_cancelled()))
    }

    /// Does this work, and meanwhile rings the run's alarms and repeats its failed notices. That
    /// begins once a step has either, so a run that never waits pays nothing (`fanout_10000`).
    pub(super) fn attending<F: Future>(
        &self,
        mut work: Pin<&mut F>,
    ) -> impl Future<Output = F::Output> {
        let mut attendant = None;
        poll_fn(move |context| {
            let polled = work.as_mut().poll(context);
            if polled.is_pending() && self.context.needs_attendant() {
                _ = attendant.get_or_insert_with(|| self.attend()).poll_unpin(context);
            }
            polled
        })
    }

    fn attend(&self) -> BoxFuture<'_, ()> {
        let notices = self.context.repeat_notices(|pause| self.context_of(pause));
        join(self.context.keep_time(), notices).map(drop).boxed()
    }

    fn context_of(&self, pause: &Pause) -> CallContext {
        CallContext::new(Asker { run: self.clone(), agent: pause.agent.clone(), step: pause.key() })
    }

    /// When a task that is left waiting is to be run again though nothing has come, in milliseconds
    /// since 1970: one of its pauses ends then, or people are still to be told of one.
    pub fn next_wake(&self) -> Option<u64> {
        self.context.next_wake(&self.journal().state())
    }

    /// Lets no further step begin. A task that needs one is left [waiting](TaskEnd::Waiting).
    pub fn stop(&self) {
        self.context.stop();
    }

    /// Whether it has been told to [stop](Self::stop), or was cancelled.
    pub fn is_stopping(&self) -> bool {
        self.context.is_stopping()
    }

    /// How the run stands when this progress has no task to give and none is out. The journal needs
    /// the outputs of the [answering](Team::answering) agents.
    pub fn stop_at(&self, progress: &Progress) -> Stop {
        self.stop_of(self.stage().halt(progress))
    }

    pub(super) fn stop_of(&self, halt: Halt) -> Stop {
        match halt {
            Halt::Answered(answer) => {
                let answer: Vec<_> = answer.into_iter().map(|(agent, _)| agent).collect();
                let checked = self.context.log.check_completion(&answer);
                checked
                    .map_or_else(Stop::failed, |()| Stop { answer, ..Stop::new(Status::Completed) })
            }
            Halt::Failed(error) => Stop::failed(error),
            Halt::Waiting(..) if self.is_stopping() => Stop::new(Status::Interrupted),
            Halt::Waiting(error) => Stop { error, ..Stop::new(Status::Paused) },
        }
    }

    /// Puts a pause to the handler that this launch alone was given, until anybody decides it. The
    /// swarm's own handler is asked where the task runs.
    ///
    /// # Errors
    /// Those of the store.
    pub async fn ask_own_handler(&self, pause: &Pause) -> Result<(), Error> {
        let handlers = self.context.on_pause.as_ref().zip(self.team.settings.on_pause.as_ref());
        if !pause.needs_person() || handlers.is_some_and(|(own, swarms)| Arc::ptr_eq(own, swarms)) {
            return Ok(());
        }
        let context = self.context_of(pause);
        tokio::select! {
            biased;
            () = self.journal().until(|state| state.resolution(&pause.id).map(drop)) => Ok(()),
            asked = self.context.ask_handler(&self.team.definition, context, pause) => asked,
        }
    }

    pub(crate) async fn signal(&self, name: &str, value: serde_json::Value) -> Result<(), Error> {
        self.journal().signal(name, value, &self.team.secrets()).await
    }

    pub(crate) async fn decide(&self, pause: &str, decision: Signed) -> Result<(), Error> {
        self.context.decide(&self.team.definition, pause, decision).await
    }
}

/// Gives the run's capabilities its store.
fn with_store(team: &Arc<Team>, mut values: RunValues) -> RunValues {
    if !team.settings.capabilities.is_empty() {
        values.insert(team.thread_runs());
    }
    values
}

struct Asker {
    run: ActiveRun,
    agent: String,
    step: StepKey,
}

impl CallHost for Asker {
    fn run_id(&self) -> &str {
        self.run.journal().id()
    }

    fn agent(&self) -> &str {
        &self.agent
    }

    fn idempotency_key(&self) -> Option<String> {
        Some(self.step.idempotency_key(self.run.journal().state().origin().nonce))
    }

    fn values(&self) -> Option<&RunValues> {
        Some(&self.run.context.values)
    }

    fn context(&self) -> &Context {
        &self.run.context.context
    }
}

impl fmt::Debug for ActiveRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ActiveRun").field("id", self.journal().id()).finish_non_exhaustive()
    }
}
