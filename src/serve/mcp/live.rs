//! A run that this process drives. It outlasts the calls that wait for it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::reply::{self, CallResult};
use super::{SwarmService, ask};
use crate::{CallContext, Decision, Error, Handled, Launch, Pause, Run, RunHandle, Signed, Status};

/// How long steps in flight get to end when the service shuts down.
const GRACE: Duration = Duration::from_secs(3);
/// Shorter, since a client that has closed a server's input kills it about two seconds later.
const GRACE_AT_HANG_UP: Duration = Duration::from_secs(1);
/// When a call is given up there is no hurry, and a side effect that is cut off would be in doubt.
const GRACE_WHEN_GIVEN_UP: Duration = Duration::from_secs(60 * 60);
/// How long a pause waits for the next call before it is left to the inbox.
const WAIT_FOR_CALLER: Duration = Duration::from_secs(60);
/// How long a failure waits to be told. A later `resume` tries the run again, as after a restart.
const KEEP_FAILURE: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Default)]
pub(super) struct LiveRun(pub(super) watch::Sender<State>);

#[derive(Default)]
pub(super) struct State {
    /// The calls that wait for the run. The latest gets its questions.
    callers: Vec<Arc<CallContext>>,
    /// Whether the last call was dropped, and not answered.
    is_given_up: bool,
    /// How many forms a person has open.
    pub(super) asking: usize,
    /// The tools' own questions that went unanswered. They keep the run live.
    pub(super) unanswered: Vec<Pause>,
    /// Whether its client polls for it, so that no call is expected to come and wait.
    is_task: bool,
    /// The latest line of its progress.
    pub(super) news: Option<String>,
    pub(super) end: Option<End>,
}

#[derive(Clone)]
pub(super) struct End {
    pub(super) status: Status,
    pub(super) result: CallResult,
}

/// A call that waits for a run. Dropping it unanswered stops the run, so that it can be resumed.
pub(super) struct Caller {
    pub(super) run: LiveRun,
    cx: Arc<CallContext>,
    pub(super) is_answered: bool,
}

impl Drop for Caller {
    fn drop(&mut self) {
        self.run.0.send_modify(|state| {
            state.callers.retain(|other| !Arc::ptr_eq(other, &self.cx));
            state.is_given_up = !self.is_answered && state.callers.is_empty();
        });
    }
}

/// A form that a person has open.
struct OpenForm<'a>(&'a LiveRun);

impl Drop for OpenForm<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|state| state.asking -= 1);
    }
}

impl LiveRun {
    pub(super) fn attach(&self, cx: &CallContext) -> Caller {
        let cx = Arc::new(cx.clone());
        self.0.send_modify(|state| {
            state.callers.push(cx.clone());
            state.is_given_up = false;
        });
        Caller { run: self.clone(), cx, is_answered: false }
    }

    async fn decide(self, pause: Pause, service: SwarmService) -> Option<Signed> {
        let asked = if service.may_decide(&pause) {
            self.ask(&pause, service.question(&pause)).await
        } else {
            Err("this is for somebody else to decide".into())
        };
        match asked {
            Ok(decision) => return Some(service.signed(decision)),
            Err(why) if pause.live && !service.is_stored() => {
                return Some(Decision::Reject(why).into());
            }
            Err(_) if pause.live => self.0.send_modify(|state| state.unanswered.push(pause)),
            Err(_) => {}
        }
        None
    }

    async fn ask(&self, pause: &Pause, question: crate::Question) -> Result<Decision, String> {
        let gone = || "the caller has gone".to_owned();
        let mut changes = self.0.subscribe();
        let settled = changes
            .wait_for(|state| state.is_task || state.is_given_up || !state.callers.is_empty());
        _ = timeout(WAIT_FOR_CALLER, async { drop(settled.await) }).await;
        let cx = self.0.borrow().callers.last().cloned().ok_or_else(gone)?;
        self.0.send_modify(|state| state.asking += 1);
        let _form = OpenForm(self);
        let asked = cx.cancellation().run_until_cancelled(cx.ask(question)).await;
        ask::decision(pause, asked.ok_or_else(gone)?)
    }

    fn tell(&self, line: &str) {
        let callers = self.0.borrow().callers.clone();
        callers.iter().for_each(|cx| cx.progress(line));
        // Only a poll reads it, so nobody is woken.
        self.0.send_if_modified(|state| {
            state.news = Some(line.into());
            false
        });
    }
}

impl SwarmService {
    /// Starts or resumes a run on a task of its own, and gives its id. `Err` means that nothing ran.
    pub(super) async fn launch(
        &self,
        cx: &CallContext,
        launch: Launch,
    ) -> Result<(String, Caller), Error> {
        let live = LiveRun::default();
        let caller = live.attach(cx);
        Ok((self.start(live, launch).await?, caller))
    }

    /// As [`launch`](Self::launch), for a run that no call waits for. Its pauses wait in the store.
    pub(super) async fn launch_task(&self, launch: Launch) -> Result<String, Error> {
        let state = State { is_task: true, ..State::default() };
        self.start(LiveRun(watch::Sender::new(state)), launch).await
    }

    async fn start(&self, live: LiveRun, launch: Launch) -> Result<String, Error> {
        let (asker, service) = (live.clone(), self.clone());
        let launch = launch.on_pause(move |_, pause| {
            let decided = asker.clone().decide(pause, service.clone());
            async { Handled(decided.await) }
        });
        let handle = launch.start().await?;
        let id = handle.id().to_owned();
        live.tell(&format!("run {id} is under way"));
        self.shared.live.lock().insert(id.clone(), live.clone());
        self.shared.drivers.spawn(self.clone().drive(handle, live));
        Ok(id)
    }

    async fn drive(self, handle: RunHandle, live: LiveRun) {
        let id = handle.id().to_owned();
        let end = match self.relay(handle, &live).await {
            Some(run) => End { status: run.status(), result: reply::of(run.report(), &self) },
            None => End {
                status: Status::Interrupted,
                result: reply::stopped(&id, Status::Interrupted),
            },
        };
        // `resume` would try a failed run again, so the failure waits here until it has been told.
        let is_awaited = |state: &State| state.is_task || !state.callers.is_empty();
        let is_untold = end.status == Status::Failed && !is_awaited(&live.0.borrow());
        if is_untold && self.is_stored() {
            let live = live.clone();
            tokio::spawn(async move {
                self.shared.closing.run_until_cancelled(sleep(KEEP_FAILURE)).await;
                self.forget(&id, &live);
            });
        } else {
            self.forget(&id, &live);
        }
        live.0.send_modify(|state| state.end = Some(end));
    }

    /// Unless another call has launched the run again by now.
    pub(super) fn forget(&self, id: &str, run: &LiveRun) {
        let mut all = self.shared.live.lock();
        if all.get(id).is_some_and(|known| known.0.same_channel(&run.0)) {
            all.remove(id);
        }
    }

    /// Passes the run's progress on until it rests. `None` if it had to be dropped.
    async fn relay(&self, mut handle: RunHandle, live: &LiveRun) -> Option<Run> {
        let mut changes = live.0.subscribe();
        // A tool that has asked a person is left to get its answer.
        let is_asking = |handle: &RunHandle| handle.report().pauses.iter().any(|pause| pause.live);
        while !changes.borrow_and_update().is_given_up || is_asking(&handle) {
            tokio::select! {
                biased;
                () = self.shared.closing.cancelled() => return Some(handle.shutdown(GRACE).await),
                () = self.hung_up.cancelled() => return Some(handle.shutdown(GRACE_AT_HANG_UP).await),
                _ = changes.changed() => {}
                event = handle.next_event() => {
                    let Some(event) = event else { return Some(handle.await) };
                    if let Some(line) = reply::progress(&event) {
                        live.tell(&line);
                    }
                }
            }
        }
        tokio::select! {
            run = handle.shutdown(GRACE_WHEN_GIVEN_UP) => Some(run),
            () = some_time_after(&self.shared.closing, GRACE) => None,
            () = some_time_after(&self.hung_up, GRACE_AT_HANG_UP) => None,
        }
    }
}

async fn some_time_after(signal: &CancellationToken, time: Duration) {
    signal.cancelled().await;
    sleep(time).await;
}
