//! Reads or makes a run's journal, and claims it.

use std::collections::BTreeMap;
use std::sync::Arc;

use korch_core::{Content, Context, Error, ErrorCode, RunId, RunValues};
use korch_journal::store::{Lease, Refusal, Runs};
use korch_journal::{
    Digest, EventSender, Journal, Origin, Record, Recording, RunEntry, RunState, Status,
};

use crate::executor::{ActiveRun, Executor, Team};
use crate::steps::{Live, PauseHandler, Replay, StepLog};

const MAX_ID_BYTES: usize = 200;
/// About four million tokens, which is more than any model takes.
const MAX_OBJECTIVE_BYTES: usize = 16 << 20;
/// All images of an objective together, in bytes of Base64.
const MAX_IMAGE_BYTES: usize = 128 << 20;

/// All that a program has said of a run that is about to begin or go on.
pub(super) struct Opening {
    pub team: Arc<Team>,
    pub source: Source,
    pub id: Option<RunId>,
    pub after: Option<Earlier>,
    /// In place of a new run's objective, or a replayed one's.
    pub objective: Option<Content>,
    pub labels: BTreeMap<String, String>,
    pub context: Option<Result<Context, Error>>,
    pub caller: Caller,
}

/// What the program gives a run, beside what is recorded.
#[derive(Clone, Default)]
pub(super) struct Caller {
    pub values: RunValues,
    pub on_pause: Option<PauseHandler>,
    pub events: Option<EventSender>,
    pub executor: Option<Arc<dyn Executor>>,
}

pub(super) enum Source {
    New,
    Resume(Earlier),
    Fork(Earlier, usize),
    Replay(Recording),
}

/// A run that there is already.
#[derive(Clone)]
pub(super) enum Earlier {
    Stored(RunId),
    Held(ActiveRun),
}

impl Earlier {
    pub fn of(run: &ActiveRun) -> Self {
        match run.team.settings.runs {
            Some(_) => Self::Stored(run.journal().id().clone()),
            None => Self::Held(run.clone()),
        }
    }

    pub async fn read(&self, team: &Arc<Team>) -> Result<Recording, Error> {
        match self {
            Self::Stored(run) => store_of(team, run)?.recording(run).await,
            Self::Held(run) => Ok(run.journal().recording()),
        }
    }

    /// Its id, and what a follow-up inherits from it.
    async fn inheritance(&self, team: &Arc<Team>) -> Result<(RunId, Vec<Record>), Error> {
        let summary = match self {
            Self::Stored(run) => store_of(team, run)?.summary(run).await?,
            Self::Held(run) => run.journal().state().summary().clone(),
        };
        if summary.status != Status::Completed {
            let (run, status) = (summary.run_id, summary.status);
            return Err(Error::invalid(format!(
                "only a completed run can be followed, and run {run} is {status}"
            )));
        }
        let inherited = match self {
            Self::Stored(run) => store_of(team, run)?.inheritance(run).await?,
            Self::Held(run) => run.journal().recording().inheritance(),
        };
        Ok((summary.run_id, inherited))
    }
}

pub(super) fn store_of(team: &Arc<Team>, run: &str) -> Result<Runs, Error> {
    team.runs().ok_or_else(|| {
        Error::invalid(format!(
            "the swarm has no store to find run {run} in: give it one, or go on from the `Run`"
        ))
    })
}

impl Opening {
    pub fn new(team: Arc<Team>, source: Source) -> Self {
        let caller = Caller { on_pause: team.settings.on_pause.clone(), ..Caller::default() };
        Self {
            team,
            source,
            id: None,
            after: None,
            objective: None,
            labels: BTreeMap::new(),
            context: None,
            caller,
        }
    }

    /// Makes the run this process's to drive, or else its executor's.
    pub async fn open(self) -> Result<ActiveRun, Error> {
        self.check()?;
        let Some(executor) = self.caller.executor.clone() else { return self.claim().await };
        if let Some(running) = Box::pin(self.join_running()).await? {
            return Ok(running);
        }
        let run = self.claim().await?;
        executor.submit(&run).await.map(|()| run)
    }

    /// Refuses settings that do not go together.
    pub fn check(&self) -> Result<(), Error> {
        let slip = match &self.source {
            Source::Resume(_) if self.id.is_some() => "a resumed run keeps its id",
            Source::Resume(_) | Source::Fork(..) if self.objective.is_some() => {
                "a resume or a fork keeps its objective"
            }
            Source::Resume(_) | Source::Fork(..) | Source::Replay(_) if self.after.is_some() => {
                "only a new run can come after another"
            }
            Source::Replay(_) if self.caller.executor.is_some() => {
                "a replay runs in this process, not on an engine"
            }
            Source::Replay(_) => return Ok(()),
            _ => {
                return match &self.caller.executor {
                    Some(executor) => executor.accepts(&self.team),
                    None => self.team.check_values(&self.caller.values),
                };
            }
        };
        Err(Error::invalid(slip))
    }

    /// A run that an executor is at work on, to follow it. A paused one is opened afresh, so that
    /// this swarm's limits and rules take effect.
    async fn join_running(&self) -> Result<Option<ActiveRun>, Error> {
        let Source::Resume(Earlier::Stored(id)) = &self.source else { return Ok(None) };
        let runs = store_of(&self.team, id)?;
        if !runs.is_on_engine(id).await? {
            return Ok(None);
        }
        let journal = Journal::new(runs.recording(id).await?, self.caller.events.clone());
        if journal.state().status() != Status::Running {
            return Ok(None);
        }
        // A run that has ended meanwhile takes no label, and is followed to that end all the same.
        if !self.labels.is_empty()
            && let Err(error) = runs.label(id, &self.labels).await
            && !runs.summary(id).await?.status.is_final()
        {
            return Err(error);
        }
        let Caller { values, on_pause, .. } = self.caller.clone();
        Ok(Some(ActiveRun::new(
            self.team.clone(),
            Live(journal.stored(runs, None, 0)),
            values,
            on_pause,
        )))
    }

    async fn claim(self) -> Result<ActiveRun, Error> {
        let Self { team, source, id, after, objective, labels, context, caller } = self;
        let Caller { values, on_pause, events, .. } = caller;
        let (recording, lease) = match source {
            Source::New => (
                begin(
                    &team,
                    new_id(id)?,
                    objective.unwrap_or_default(),
                    context.transpose()?,
                    after,
                )
                .await?,
                None,
            ),
            Source::Fork(earlier, step) => {
                (earlier.read(&team).await?.fork(new_id(id)?, step)?, None)
            }
            Source::Resume(earlier) => reopen(&team, &earlier).await?,
            Source::Replay(recording) => {
                return Ok(replay(team, recording, objective, values, events));
            }
        };
        let mut journal = Journal::new(recording, events);
        let mut opened = opening(&team, &journal.state(), &labels)?;
        if lease.is_some() {
            opened.extend(Box::pin(news_of_original(&team, &journal)).await?);
        }
        let runs = team.runs().filter(|_| !opened.is_empty());
        // A run that the store has gets its opening through the lease, and a new one with its beginning.
        if let Some((runs, lease)) = runs.clone().zip(lease) {
            journal = journal.stored(runs, Some(lease), 0);
        }
        for record in opened {
            journal.push(record);
        }
        if let Some(runs) = runs.filter(|_| journal.runs().is_none()) {
            let mut records = journal.recording().into_records();
            records.retain(|record| !record.is_inherited());
            let lease = runs.store().create(journal.id(), records).await?;
            journal = journal.stored(runs, Some(lease), 0);
        }
        let run = ActiveRun::new(team, Live(journal), values, on_pause);
        run.context.withdraw_stale_questions();
        run.journal().commit().await?;
        Ok(run)
    }
}

fn new_id(chosen: Option<RunId>) -> Result<RunId, Error> {
    match chosen {
        None => Ok(Digest::random().to_string().into()),
        Some(id) if id.is_empty() || id.len() > MAX_ID_BYTES || id.contains(char::is_control) => {
            Err(Error::invalid(format!(
                "a run's id has 1 to {MAX_ID_BYTES} bytes and no control character"
            )))
        }
        Some(id) => Ok(id),
    }
}

async fn begin(
    team: &Arc<Team>,
    id: RunId,
    mut objective: Content,
    context: Option<Context>,
    after: Option<Earlier>,
) -> Result<Recording, Error> {
    if objective.text.trim().is_empty() && objective.images.is_empty() {
        return Err(Error::invalid("the objective is empty"));
    }
    Error::check_size("the objective", objective.text.len(), MAX_OBJECTIVE_BYTES)?;
    let images = objective.images.iter().map(|image| image.base64().len()).sum();
    Error::check_size("the Base64 of the objective's images", images, MAX_IMAGE_BYTES)?;
    objective.mask(&team.definition.registered.secrets());
    team.check_objective(&objective)?;
    let (after, inherited) = match after {
        Some(earlier) => Some(earlier.inheritance(team).await?).unzip(),
        None => (None, None),
    };
    let origin = Origin {
        objective: objective.into(),
        nonce: Digest::random(),
        after,
        context: context.unwrap_or_default(),
        ..Origin::default()
    };
    let mut recording = Recording::begin(id, origin.into());
    recording.extend(inherited.into_iter().flatten());
    Ok(recording)
}

async fn reopen(
    team: &Arc<Team>,
    earlier: &Earlier,
) -> Result<(Recording, Option<Arc<dyn Lease>>), Error> {
    let mut lease = None;
    if let Earlier::Stored(run) = earlier {
        let runs = store_of(team, run)?;
        if !runs.summary(run).await?.status.is_final() {
            lease = Some(runs.store().claim(run).await?);
        }
    }
    Ok((earlier.read(team).await?, lease))
}

/// What a stored fork's original has done since the fork last looked.
async fn news_of_original(team: &Arc<Team>, fork: &Journal) -> Result<Option<Record>, Error> {
    let forked_from = fork.state().origin().forked_from.clone();
    let Some((original, _)) = forked_from else { return Ok(None) };
    match store_of(team, &original)?.recording(&original).await {
        Ok(original) => Ok(original.news_for_fork(&fork.state())),
        Err(error) if error.code == ErrorCode::RunNotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// Checks that this swarm can go on with a run that has not completed.
pub(super) fn check_resumable(team: &Team, state: &RunState) -> Result<(), Error> {
    if state.status() == Status::Cancelled {
        return Err(Refusal::Cancelled.of(&state.summary().run_id));
    }
    team.check_context(&state.origin().context)?;
    state.check_resumable(&team.definition.shape)
}

/// The records with which a process begins to drive a run; none if the run has completed.
fn opening(
    team: &Team,
    state: &RunState,
    labels: &BTreeMap<String, String>,
) -> Result<Vec<Record>, Error> {
    if state.status() == Status::Completed {
        return Ok(Vec::new());
    }
    check_resumable(team, state)?;
    let shape = &team.definition.shape;
    let mut records = vec![Record::of_run(RunEntry::Opened(
        (state.shape() != Some(shape)).then(|| shape.clone()),
    ))];
    if !labels.is_empty() {
        records.push(Record::labels(labels, &team.secrets()));
    }
    for warning in &team.settings.warnings {
        records.push(Record::of_run(RunEntry::Warning(team.secrets().mask(warning).into())));
    }
    Ok(records)
}

fn replay(
    team: Arc<Team>,
    recording: Recording,
    mut objective: Option<Content>,
    values: RunValues,
    events: Option<EventSender>,
) -> ActiveRun {
    if let Some(objective) = &mut objective {
        objective.mask(&team.secrets());
    }
    let log = Replay::new(recording, objective, events);
    log.journal().push(Record::of_run(RunEntry::Opened(Some(team.definition.shape.clone()))));
    ActiveRun::new(team, log, values, None)
}
