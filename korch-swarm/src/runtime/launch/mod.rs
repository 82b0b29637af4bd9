use std::collections::BTreeMap;
use std::fmt;
use std::future::IntoFuture;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use korch_core::{CallContext, Content, Secrets};

use super::state::Caller;
use super::{Run, RunHandle, RunState, pause_handler};
use crate::journal::{Digest, Entry, Log, Origin, Record, Recording};
use crate::remote::{self, Engine};
use crate::store::{Lease, Refusal};
use crate::swarm::Inner;
use crate::{Decision, Error, Pause, Report, Runs, Status, event};

mod decide;

const LONGEST_ID: usize = 200;
/// About four million tokens, which is more than any model takes.
const LONGEST_OBJECTIVE: usize = 16 << 20;
/// All images of an objective together, in bytes of Base64.
const LARGEST_IMAGES: usize = 128 << 20;

/// A run that is about to begin or go on. Await it for the [`Run`], or [`start`](Self::start) it.
///
/// Dropping the future stops the work, and leaves a stored run to be resumed. `Err` means that
/// nothing ran; a run that failed is a `Run`.
#[must_use = "nothing runs until this is awaited or started"]
pub struct Launch {
    swarm: Arc<Inner>,
    source: Source,
    id: Option<String>,
    after: Option<Earlier>,
    labels: BTreeMap<String, String>,
    caller: Caller,
}

enum Source {
    New(Content),
    Resume(Earlier),
    Fork(Earlier, usize),
    Replay(Recording),
}

/// A run that there is already.
#[derive(Clone)]
enum Earlier {
    Stored(String),
    Held(Arc<RunState>),
}

impl Earlier {
    fn of(state: &Arc<RunState>) -> Self {
        if state.runs().is_some() {
            Self::Stored(state.id.clone())
        } else {
            Self::Held(state.clone())
        }
    }
}

fn store_of<'a>(swarm: &'a Inner, run: &str) -> Result<&'a Runs, Error> {
    swarm.runs.as_ref().ok_or_else(|| {
        Error::invalid(format!(
            "the swarm has no store to find run {run} in: give it one, or go on from the `Run`"
        ))
    })
}

impl Launch {
    fn from_source(swarm: Arc<Inner>, source: Source) -> Self {
        let caller = Caller { on_pause: swarm.on_pause.clone(), ..Caller::default() };
        Self { swarm, source, id: None, after: None, labels: BTreeMap::new(), caller }
    }

    pub(crate) fn new(swarm: Arc<Inner>, objective: Content) -> Self {
        Self::from_source(swarm, Source::New(objective))
    }

    pub(crate) fn resume(swarm: Arc<Inner>, run: String) -> Self {
        Self::from_source(swarm, Source::Resume(Earlier::Stored(run)))
    }

    pub(crate) fn fork(swarm: Arc<Inner>, run: String, step: usize) -> Self {
        Self::from_source(swarm, Source::Fork(Earlier::Stored(run), step))
    }

    pub(crate) fn replay(swarm: Arc<Inner>, recording: Recording) -> Self {
        Self::from_source(swarm, Source::Replay(recording))
    }

    /// A launch that has the values and the pause handler of an earlier one.
    fn like(state: &RunState, source: Source) -> Self {
        let (values, on_pause) = (state.caller.values.clone(), state.caller.on_pause.clone());
        Self {
            caller: Caller { values, on_pause, events: None, engine: state.caller.engine.clone() },
            ..Self::from_source(state.swarm.clone(), source)
        }
    }

    pub(super) fn resume_held(state: &Arc<RunState>) -> Self {
        Self::like(state, Source::Resume(Earlier::of(state)))
    }

    pub(super) fn fork_held(state: &Arc<RunState>, step: usize) -> Self {
        Self::like(state, Source::Fork(Earlier::of(state), step))
    }

    pub(super) fn follow_held(state: &Arc<RunState>, objective: Content) -> Self {
        // A run that completed here cannot change, so a chat need not read its past from the store.
        let is_whole =
            state.caller.engine.is_none() && state.journal.log().status == Status::Completed;
        let earlier = if is_whole { Earlier::Held(state.clone()) } else { Earlier::of(state) };
        Self { after: Some(earlier), ..Self::like(state, Source::New(objective)) }
    }

    /// Sets the id of a new run or a fork, in place of a random one: up to 200 bytes, with no
    /// control character. An id that the store has is refused, so this also guards against
    /// starting the same job twice.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Has a new run go on with the conversations of a completed one in the store, as a chat does.
    pub fn after(self, run_id: impl Into<String>) -> Self {
        Self { after: Some(Earlier::Stored(run_id.into())), ..self }
    }

    /// Gives the run a value that handlers, hooks and agents find by its type. It is not stored,
    /// so a resume in another process needs it again.
    pub fn with<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.caller.values.insert(value);
        self
    }

    /// Stores a label with the run, which its [summary](crate::store::RunSummary) shows. Secrets
    /// are masked in it.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(name.into(), value.into());
        self
    }

    /// As [`SwarmBuilder::on_pause`](crate::SwarmBuilder::on_pause), for this run alone.
    pub fn on_pause<F>(
        mut self,
        handler: impl Fn(CallContext, Pause) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: Into<Option<Decision>>> + Send + 'static,
    {
        self.caller.on_pause = Some(pause_handler(handler));
        self
    }

    /// Has this engine's workers carry out the run, while this process only follows it. The run
    /// goes on without this process, and a decision wakes it without a resume.
    pub fn on(mut self, engine: impl Engine) -> Self {
        self.caller.engine = Some(Arc::new(engine));
        self
    }

    /// Starts the run on a task of its own, and returns its events and controls.
    ///
    /// # Errors
    /// When nothing ran: `RUN_EXISTS`, `RUN_NOT_FOUND`, `RUN_BUSY`, `RUN_CANCELLED`,
    /// `STORE_FAILED` or `INVALID`.
    pub async fn start(mut self) -> Result<RunHandle, Error> {
        let (sender, events) = event::channel();
        self.caller.events = Some(sender);
        Ok(RunHandle::spawn(self.open().await?, events))
    }

    /// Makes the run this process's to drive, or else its engine's.
    async fn open(self) -> Result<Arc<RunState>, Error> {
        match self.caller.engine.clone() {
            Some(engine) => Box::pin(self.submit(&*engine)).await,
            None => self.claim().await,
        }
    }

    async fn submit(self, engine: &dyn Engine) -> Result<Arc<RunState>, Error> {
        if let Source::Replay(_) = self.source {
            return Err(Error::invalid("a replay runs in this process, not on an engine"));
        }
        let store = remote::shared_store(&self.swarm)?;
        if let Source::Resume(Earlier::Stored(run)) = &self.source
            && self.id.is_none()
            && self.after.is_none()
            && store.job(run).await?.is_some()
        {
            let recording = store_of(&self.swarm, run)?.recording(run).await?;
            // A paused run is opened afresh, so that this swarm's limits and rules take effect.
            if Report::read(run, &recording.records, true).status == Status::Running {
                return Ok(RunState::new(self.swarm, recording, None, self.caller).into());
            }
        }
        let state = self.claim().await?;
        remote::hand_over(&state, engine).await.map(|()| state)
    }

    /// Reads or makes the run's journal, and claims it.
    async fn claim(self) -> Result<Arc<RunState>, Error> {
        let Self { swarm, source, id, after, labels, mut caller } = self;
        match (&source, &id, &after) {
            (Source::Resume(_), Some(_), _) => {
                return Err(Error::invalid("a resumed run keeps its id"));
            }
            (Source::New(_), ..) | (.., None) => {}
            _ => return Err(Error::invalid("only a new run can come after another")),
        }
        let (recording, lease) = match source {
            Source::New(objective) => {
                let (after, inherited) = match after {
                    Some(earlier) => Box::pin(bequest(&swarm, earlier)).await?,
                    None => (None, Vec::new()),
                };
                (beginning(&swarm, id, objective, after, inherited)?, None)
            }
            Source::Fork(earlier, step) => {
                (Box::pin(read(&swarm, &earlier)).await?.fork(new_id(id)?, step)?, None)
            }
            Source::Resume(earlier) => Box::pin(reopen(&swarm, earlier)).await?,
            Source::Replay(recording) => {
                caller.on_pause = None;
                return Ok(replaying(swarm, recording, caller));
            }
        };
        let opened = opening(&swarm, &recording, labels)?;
        if lease.is_none() && swarm.runs.is_some() && !opened.is_empty() {
            return Box::pin(create(swarm, recording, opened, caller)).await;
        }
        let state = RunState::new(swarm, recording, lease, caller);
        opened.into_iter().for_each(|record| state.journal.push(record));
        state.withdraw_stale();
        state.journal.commit().await?;
        Ok(state.into())
    }
}

fn new_id(chosen: Option<String>) -> Result<String, Error> {
    match chosen {
        None => Ok(Digest::random().to_string()),
        Some(id) if id.is_empty() || id.len() > LONGEST_ID || id.contains(char::is_control) => {
            Err(Error::invalid(format!(
                "a run's id has 1 to {LONGEST_ID} bytes and no control character"
            )))
        }
        Some(id) => Ok(id),
    }
}

fn beginning(
    swarm: &Inner,
    id: Option<String>,
    mut objective: Content,
    after: Option<String>,
    inherited: Vec<Record>,
) -> Result<Recording, Error> {
    if objective.text.trim().is_empty() && objective.images.is_empty() {
        return Err(Error::invalid("the objective is empty"));
    }
    Error::check_size("the objective", objective.text.len(), LONGEST_OBJECTIVE)?;
    let images = objective.images.iter().map(|image| image.base64().len()).sum();
    Error::check_size("the Base64 of the objective's images", images, LARGEST_IMAGES)?;
    objective.mask(&swarm.secrets());
    let origin = Arc::new(Origin {
        objective: objective.into(),
        nonce: Digest::random(),
        after,
        forked_from: None,
    });
    let records = std::iter::once(Record::of_run(Entry::Created(origin.clone()))).chain(inherited);
    Ok(Recording::with_origin(new_id(id)?, origin, records.collect()))
}

async fn read(swarm: &Inner, earlier: &Earlier) -> Result<Recording, Error> {
    match earlier {
        Earlier::Stored(run) => {
            let secrets = Secrets::clone(&swarm.secrets());
            store_of(swarm, run)?.clone().masking(secrets).recording(run).await
        }
        Earlier::Held(state) => Ok(state.recording()),
    }
}

async fn bequest(swarm: &Inner, earlier: Earlier) -> Result<(Option<String>, Vec<Record>), Error> {
    let (run, status) = match &earlier {
        Earlier::Stored(run) => (run, store_of(swarm, run)?.summary(run).await?.status),
        Earlier::Held(state) => (&state.id, state.journal.log().status),
    };
    if status != Status::Completed {
        return Err(Error::invalid(format!(
            "only a completed run can be followed, and run {run} is {status}"
        )));
    }
    let inherited = match &earlier {
        Earlier::Stored(run) => store_of(swarm, run)?.bequest(run.clone()).await?,
        Earlier::Held(state) => Recording::bequest([state.recording().records]),
    };
    Ok((Some(run.clone()), inherited))
}

async fn reopen(
    swarm: &Inner,
    earlier: Earlier,
) -> Result<(Recording, Option<Arc<dyn Lease>>), Error> {
    let mut lease = None;
    if let Earlier::Stored(run) = &earlier {
        let runs = store_of(swarm, run)?;
        if !runs.summary(run).await?.status.is_final() {
            lease = Some(runs.store().claim(run).await?);
        }
    }
    Ok((read(swarm, &earlier).await?, lease))
}

/// The records with which a process begins to drive a run; none if the run has completed.
fn opening(
    swarm: &Inner,
    recording: &Recording,
    labels: BTreeMap<String, String>,
) -> Result<Vec<Record>, Error> {
    match recording
        .records
        .iter()
        .fold(Status::Interrupted, |status, record| status.after(&record.entry))
    {
        Status::Completed => return Ok(Vec::new()),
        Status::Cancelled => return Err(Refusal::Cancelled.of(recording.run_id())),
        _ => {}
    }
    let before = recording.shape();
    let shape = (before != Some(&swarm.shape)).then(|| swarm.shape.clone());
    if let (Some(before), Some(now)) = (before, &shape)
        && let Some(agent) = before.first_rewired(now, &recording.started_agents())
    {
        return Err(Error::invalid(format!(
            "agent `{agent}` has started in this run, so it must stay, start as it did, and have the same edges and `for_each`: undo that change, or start a new run"
        )));
    }
    let masked = |text: &String| swarm.secrets().mask(text).into_owned();
    let labels = labels.iter().map(|(name, value)| (masked(name), masked(value))).collect();
    let warnings = swarm.warnings.iter().map(masked).map(Entry::Warning);
    Ok(std::iter::once(Entry::Opened { shape, labels })
        .chain(warnings)
        .map(Record::of_run)
        .collect())
}

async fn create(
    swarm: Arc<Inner>,
    mut recording: Recording,
    opened: Vec<Record>,
    caller: Caller,
) -> Result<Arc<RunState>, Error> {
    recording.records.extend(opened);
    let own =
        recording.records.iter().filter(|record| !matches!(record.entry, Entry::Inherited(_)));
    let store = store_of(&swarm, recording.run_id())?.store();
    let lease = store.create(recording.run_id(), own.cloned().collect()).await?;
    Ok(RunState::new(swarm, recording, Some(lease), caller).into())
}

fn replaying(swarm: Arc<Inner>, recording: Recording, caller: Caller) -> Arc<RunState> {
    let (id, origin, recorded) = recording.into_parts();
    let given = recorded.iter().filter(|record| {
        use Entry::{Created, Inherited, Setup, Tools, Warning};
        matches!(record.entry, Created(_) | Inherited(_) | Setup(_) | Tools { .. } | Warning(_))
    });
    let opened =
        Record::of_run(Entry::Opened { shape: Some(swarm.shape.clone()), labels: BTreeMap::new() });
    let beginning = Recording::with_origin(id, origin, given.cloned().chain([opened]).collect());
    let mut state = RunState::new(swarm, beginning, None, caller);
    state.recorded = Some(Box::new(Log::new(recorded).into()));
    state.into()
}

impl IntoFuture for Launch {
    type Output = Result<Run, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        // Boxed apart, so that a live run does not keep the room that opening it took.
        let opening = Box::pin(self.open());
        async move {
            let state = opening.await?;
            Ok(Run::drive(state, std::future::pending()).await)
        }
        .boxed()
    }
}

impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch").field("id", &self.id).finish_non_exhaustive()
    }
}
