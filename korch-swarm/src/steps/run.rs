//! All that the steps of one run share.

use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use foldhash::HashSet;
use futures::FutureExt;
use futures::future::BoxFuture;
use korch_core::{
    CallContext, Context, Error, ErrorCode, PauseId, RunValues, Secrets, ToolError, Usage,
    panic_message,
};
use korch_journal::state::AgentPhase;
use korch_journal::{
    Client, Handled, Journal, Path, Pause, Record, RunEntry, Signed, Status, StepEntry,
};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::time::Instant;

use super::log::StepLog;
use crate::definition::SwarmDefinition;

/// How long a side effect that is in flight has to end once its run is cancelled.
const CANCEL_GRACE: Duration = Duration::from_secs(5);
/// How soon an inbox that could not be read is tried again.
const INBOX_RETRY: Duration = Duration::from_millis(250);

pub(crate) type PauseHandler =
    Arc<dyn Fn(CallContext, Pause) -> BoxFuture<'static, Handled> + Send + Sync>;

pub(crate) type NoticeHandler =
    Arc<dyn Fn(CallContext, Pause) -> BoxFuture<'static, Result<(), ToolError>> + Send + Sync>;

/// What tells people of pauses, and the secrets that its errors may show.
pub(super) struct Notifier {
    pub tell: NoticeHandler,
    pub secrets: Arc<Secrets>,
}

/// What only a run that waits needs.
#[derive(Default)]
pub(super) struct Attendance {
    /// The pauses that this process has put before the handler and people.
    pub presented: Mutex<HashSet<PauseId>>,
    /// The pauses that this process has tried to tell of.
    pub noticed: Mutex<HashSet<PauseId>>,
    /// When each notice that has failed is tried again.
    pub retries: Mutex<BTreeSet<(Instant, PauseId)>>,
}

pub(crate) fn pause_handler<F>(
    handler: impl Fn(CallContext, Pause) -> F + Send + Sync + 'static,
) -> PauseHandler
where
    F: Future<Output: Into<Handled>> + Send + 'static,
{
    Arc::new(move |context, pause| handler(context, pause).map(Into::into).boxed())
}

/// Where the usage that counts toward a budget is read.
#[derive(Clone, Copy)]
pub(crate) enum Budget {
    Journal,
    /// Other processes work on the run too, and the journal has only one task's records.
    Store,
}

pub(crate) struct RunContext {
    pub log: Box<dyn StepLog>,
    pub context: Context,
    /// `None` unless it has brought tools or a context.
    client: Option<Arc<Client>>,
    pub values: RunValues,
    pub(super) is_rehearsal: bool,
    pub on_pause: Option<PauseHandler>,
    pub(super) notifier: Option<Box<Notifier>>,
    attendance: OnceLock<Box<Attendance>>,
    /// The conversations that are not to be taken up again if they have failed.
    pub kept_failures: OnceLock<Box<[Path]>>,
    pub(super) model_calls: Semaphore,
    budget: Budget,
    /// No further step begins.
    is_stopping: AtomicBool,
    /// A wait that ends after this time does not keep the run live.
    pub(super) live_until: AtomicU64,
    /// How many steps a cancellation has to wait for.
    unfinished: AtomicUsize,
    finished: Notify,
}

/// Has a cancellation wait for a step, until it is dropped.
pub(super) struct Unfinished<'a>(&'a RunContext);

impl RunContext {
    pub fn new(
        log: impl StepLog + 'static,
        swarm: &SwarmDefinition,
        values: RunValues,
        on_pause: Option<PauseHandler>,
        notify: Option<&NoticeHandler>,
        budget: Budget,
    ) -> Self {
        let notifier = |tell: &NoticeHandler| Notifier {
            tell: tell.clone(),
            secrets: swarm.registered.secrets(),
        };
        let is_rehearsal = log.journal().state().origin().is_rehearsal;
        // A replay and a rehearsal tell nobody of anything.
        let notify = notify.filter(|_| log.check_live().is_ok() && !is_rehearsal);
        let context = log.journal().state().origin().context.clone();
        let client = log.journal().state().origin().client.clone();
        Self {
            log: Box::new(log),
            context,
            client: client.filter(|it| !it.tools.is_empty() || !it.context.is_empty()),
            model_calls: Semaphore::new(swarm.limits.concurrency.min(Semaphore::MAX_PERMITS)),
            is_stopping: AtomicBool::new(false),
            live_until: AtomicU64::new(if is_rehearsal { 0 } else { u64::MAX }),
            unfinished: AtomicUsize::new(0),
            finished: Notify::new(),
            notifier: notify.map(|tell| notifier(tell).into()),
            attendance: OnceLock::new(),
            kept_failures: OnceLock::new(),
            values,
            is_rehearsal,
            on_pause,
            budget,
        }
    }

    pub fn journal(&self) -> &Journal {
        self.log.journal()
    }

    /// What the sender of the run's message has brought to this conversation.
    pub(super) fn client_of(&self, path: &Path) -> Option<&Arc<Client>> {
        self.client.as_ref().filter(|_| path.is_round())
    }

    /// The failure of a conversation that has to stay as it is.
    pub fn kept_failure(&self, path: &Path) -> Option<Error> {
        self.kept_failures.get()?.binary_search(path).ok()?;
        match &self.journal().state().conversation(path.as_str())?.phase {
            AgentPhase::Failed(error) => Some(Error::clone(error)),
            _ => None,
        }
    }

    /// Whether anybody could decide a pause or cancel the run while it is live.
    pub fn is_reachable(&self) -> bool {
        self.journal().runs().is_some() || self.journal().has_events()
    }

    pub fn is_cancelled(&self) -> bool {
        self.journal().state().status() == Status::Cancelled
    }

    pub fn is_stopping(&self) -> bool {
        self.is_told_to_stop() || self.is_cancelled()
    }

    pub fn is_told_to_stop(&self) -> bool {
        self.is_stopping.load(SeqCst)
    }

    pub(super) fn attendance(&self) -> &Attendance {
        self.attendance.get_or_init(Box::default)
    }

    /// Whether any step has had an alarm, or a pause to tell of.
    pub fn needs_attendant(&self) -> bool {
        self.attendance.get().is_some()
    }

    /// Lets no further step begin.
    pub fn stop(&self) {
        self.is_stopping.store(true, SeqCst);
        self.journal().wake_waiters();
    }

    pub(super) async fn cancelled(&self) {
        self.journal().until(|state| (state.status() == Status::Cancelled).then_some(())).await;
    }

    pub(super) fn hold_cancellation(&self) -> Unfinished<'_> {
        self.unfinished.fetch_add(1, SeqCst);
        Unfinished(self)
    }

    /// Takes in what others deliver. Returns once the run is cancelled, and its side effects in
    /// flight have ended or had their time.
    pub async fn until_cancelled(&self) {
        tokio::select! {
            biased;
            () = self.cancelled() => {}
            never = self.follow_inbox() => match never {},
        }
        self.stop();
        let drained = async {
            while self.unfinished.load(SeqCst) > 0 {
                self.finished.notified().await;
            }
        };
        tokio::time::timeout(CANCEL_GRACE, drained).await.ok();
    }

    async fn follow_inbox(&self) -> std::convert::Infallible {
        loop {
            self.journal().inbox_changed().await;
            if !self.read_inbox().await {
                while self.journal().catch_up().await.is_err() {
                    tokio::time::sleep(INBOX_RETRY).await;
                }
            }
        }
    }

    /// Takes in what others have delivered. False, with a warning in the report, if that fails.
    pub async fn read_inbox(&self) -> bool {
        let Err(error) = self.journal().catch_up().await else { return true };
        self.warn(&format!("decisions could not be read for a while: {error}"));
        false
    }

    pub(super) fn warn(&self, warning: &str) {
        tracing::warn!(run = %self.journal().id(), "{warning}");
        self.journal().push(Record::of_run(RunEntry::Warning(warning.into())));
    }

    /// What the run has cost so far.
    pub(super) async fn usage(&self) -> Result<Usage, Error> {
        match (self.budget, self.journal().runs()) {
            (Budget::Store, Some(runs)) => {
                let summary = runs.summary(self.journal().id()).await;
                // An outage is not the agent's failure, so none may be recorded.
                Ok(summary.inspect_err(|_| drop(self.journal().close()))?.usage)
            }
            _ => Ok(self.journal().state().summary().usage),
        }
    }

    /// Decides a pause, unless the swarm's rules deny what that would approve.
    pub async fn decide(
        &self,
        swarm: &SwarmDefinition,
        pause: &str,
        decision: Signed,
    ) -> Result<(), Error> {
        let known = self.journal().state().pause(pause).map(|it| it.pause.clone());
        if let Some(pause) = known {
            swarm.gate.admit(&pause, &decision.decision)?;
        }
        self.journal().decide(pause, decision, &swarm.registered.secrets()).await?;
        // The decision stands. Whoever drives the run reads it again if this fails.
        self.journal().catch_up().await.ok();
        Ok(())
    }

    /// Puts a pause to the run's handler, and records what that decides.
    pub async fn ask_handler(
        &self,
        swarm: &SwarmDefinition,
        context: CallContext,
        pause: &Pause,
    ) -> Result<(), Error> {
        let Some(handler) = &self.on_pause else { return Ok(()) };
        let asked = AssertUnwindSafe(async { handler(context, pause.clone()).await });
        let slip = match asked.catch_unwind().await {
            Ok(Handled(None)) => return Ok(()),
            Ok(Handled(Some(decision))) => match self.decide(swarm, &pause.id, decision).await {
                Ok(()) => return Ok(()),
                Err(error) => match error.code {
                    ErrorCode::AlreadyDecided
                    | ErrorCode::PauseExpired
                    | ErrorCode::RunCancelled => {
                        self.read_inbox().await;
                        return Ok(());
                    }
                    ErrorCode::Invalid
                    | ErrorCode::ToolInvalidArguments
                    | ErrorCode::ToolAccessDenied => {
                        format!(
                            "the handler's decision on pause {} was refused: {}",
                            pause.id, error.message
                        )
                    }
                    _ => return Err(error),
                },
            },
            Err(panic) => {
                format!("the handler panicked on pause {}: {}", pause.id, panic_message(&*panic))
            }
        };
        self.warn(&swarm.registered.secrets().mask(&slip));
        Ok(())
    }

    /// Closes the questions of calls that were cut off.
    pub fn withdraw_stale_questions(&self) {
        let state = self.journal().state();
        let stale: Vec<_> =
            state.pauses().filter(|it| it.pause.live).map(|it| it.pause.clone()).collect();
        drop(state);
        for question in stale {
            self.withdraw(&question);
        }
    }

    /// Closes the pauses that a conversation has ended without, as one does that drops a wait.
    pub fn withdraw_within(&self, path: &Path) {
        let state = self.journal().state();
        let open = state.pauses_within(path).into_iter().filter(|it| it.resolution.is_none());
        let open: Vec<_> = open.map(|it| it.pause.clone()).collect();
        drop(state);
        for pause in open {
            self.withdraw(&pause);
        }
    }

    /// Closes a pause that nothing waits for any more, unless it has been decided.
    pub(super) fn withdraw(&self, pause: &Pause) {
        if self.journal().state().resolution(&pause.id).is_none() {
            self.journal()
                .push(Record::of_step(pause.key(), StepEntry::Withdrawn(pause.id.clone())));
        }
    }
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        if self.0.unfinished.fetch_sub(1, SeqCst) == 1 && self.0.is_stopping.load(SeqCst) {
            self.0.finished.notify_one();
        }
    }
}
