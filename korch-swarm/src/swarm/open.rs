//! Reads or makes a run's journal, and claims it.

use std::collections::BTreeSet;
use std::sync::Arc;

use korch_core::{Content, Context, Error, ErrorCode, RunId, RunValues};
use korch_journal::store::{Lease, Refusal, RunSummary, Runs};
use korch_journal::{
    EventSender, Journal, Purpose, Record, Recording, RunEntry, RunState, Status, Stop,
};

use super::draft::{Draft, Labels, new_id};
use super::earlier::{Earlier, store_of};
use super::replay::replay;
use super::succession::successions;
use crate::executor::{ActiveRun, Executor, Team};
use crate::steps::{Cast, Live, PauseHandler, check_cast};

/// All that a program has said of a run that is about to begin or go on.
pub(super) struct Opening {
    pub team: Arc<Team>,
    pub source: Source,
    pub id: Option<RunId>,
    pub after: Option<Earlier>,
    /// In place of a new run's objective, or a replayed one's.
    pub objective: Option<Content>,
    pub labels: Labels,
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

impl Caller {
    /// A caller that gives only what the swarm does.
    pub fn of(team: &Team) -> Self {
        Self { on_pause: team.settings.on_pause.clone(), ..Self::default() }
    }

    /// Checks that the swarm's runs can be carried out for it.
    pub fn check(&self, team: &Arc<Team>) -> Result<(), Error> {
        match &self.executor {
            Some(_) if self.values.get::<Cast>().is_some() => {
                Err(Error::invalid("a rehearsal runs in this process, not on an engine"))
            }
            Some(executor) => executor.accepts(team),
            None => team.check_values(&self.values),
        }
    }
}

pub(super) enum Source {
    New,
    /// A new run that has its first record, and follows no run or this one, which has completed.
    Drafted(Recording, Option<Box<RunSummary>>),
    Resume(Earlier),
    /// A stored run whose lease this process has.
    Claimed(RunId, Arc<dyn Lease>),
    Fork(Earlier, usize),
    Replay(Recording),
}

impl Opening {
    pub fn new(team: Arc<Team>, source: Source) -> Self {
        let caller = Caller::of(&team);
        Self {
            team,
            source,
            id: None,
            after: None,
            objective: None,
            labels: Labels::new(),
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
        let is_running = run.journal().state().status() == Status::Running;
        if is_running {
            executor.submit(&run).await?;
        }
        Ok(run)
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
            Source::Resume(_) | Source::Fork(..) | Source::Replay(_) if self.context.is_some() => {
                "a resume, a fork and a replay keep their context"
            }
            Source::Replay(_) if self.caller.executor.is_some() => {
                "a replay runs in this process, not on an engine"
            }
            Source::Replay(recording) if is_no_turn(recording) => {
                "no agent ran in this run, which steered, rewound or imported: replay a turn of its thread"
            }
            Source::Replay(_) => return Ok(()),
            _ => return self.caller.check(&self.team),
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
        let Self { team, source, id, after, objective, mut labels, context, caller } = self;
        let Caller { values, on_pause, events, .. } = caller;
        let is_stored = matches!(source, Source::Resume(_) | Source::Claimed(..));
        let mut followed = None;
        let (mut recording, lease) = match source {
            Source::New => {
                let objective = objective.unwrap_or_default();
                let mut draft = Draft::new(&team, id, objective, context.transpose()?, labels)?;
                draft.is_rehearsal = values.get::<Cast>().is_some();
                let recording;
                (recording, labels) = match after {
                    Some(earlier) => Box::pin(follow(&team, draft, &earlier, &values)).await?,
                    None => draft.begin(&team, None, None)?,
                };
                (recording, None)
            }
            Source::Drafted(recording, earlier) => {
                followed = earlier;
                (recording, None)
            }
            Source::Fork(earlier, step) => {
                (earlier.read(&team).await?.fork(new_id(id)?, step)?, None)
            }
            Source::Resume(earlier) => reopen(&team, &earlier).await?,
            Source::Claimed(run, lease) => {
                (store_of(&team, &run)?.recording(&run).await?, Some(lease))
            }
            Source::Replay(recording) => {
                return Ok(replay(team, recording, objective, values, None, events));
            }
        };
        check_cast(recording.run_id(), recording.origin().is_rehearsal, &values)?;
        let is_turn = recording.origin().thread.is_some();
        let runs = if is_turn { Some(team.thread_runs()) } else { team.runs() };
        let mut checkpoint = None;
        if let Some(runs) = runs.as_ref().filter(|_| recording.origin().after.is_some()) {
            checkpoint = Box::pin(inherit(runs, &mut recording, followed, is_stored)).await?;
        }
        let mut journal = Journal::new(recording, events);
        if journal.state().status() == Status::Completed {
            return Ok(ActiveRun::new(team, Live(journal), values, on_pause));
        }
        check_resumable(&team, &journal.state())?;
        // A run that the store has gets its opening through the lease, and a new one with its beginning.
        let mut news = None;
        if let Some((runs, lease)) = runs.clone().zip(lease) {
            news = Box::pin(news_of_original(&team, &journal)).await?;
            journal = journal.stored(runs, Some(lease), 0);
        }
        if let Some(checkpoint) = checkpoint {
            journal.push(checkpoint);
        }
        let opened = opening(&team, &journal.state(), &labels);
        for record in opened.into_iter().chain(news) {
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

/// Begins a run after one that has ended. After a turn it is the next turn of that thread.
async fn follow(
    team: &Arc<Team>,
    draft: Draft,
    earlier: &Earlier,
    values: &RunValues,
) -> Result<(Recording, Labels), Error> {
    let mut summary = earlier.summary(team).await?;
    check_cast(&summary.run_id, summary.is_rehearsal, values)?;
    let mut place = None;
    if let Some(thread) = summary.thread.as_ref().map(|thread| team.thread_runs().thread(thread)) {
        place = Some(thread.place(Purpose::Message)?);
        summary = thread.end_after(summary).await?;
    }
    // Sealing cannot be undone, so it is not done for a run that will be refused.
    if let Some(runs) = team.runs().filter(|_| summary.status == Status::Failed)
        && runs.summary(&draft.id).await.is_ok()
    {
        return Err(Refusal::Exists.of(&draft.id));
    }
    let (mut recording, labels) = draft.begin(team, Some(&summary), place)?;
    recording.inherit(earlier.seal(team, &summary).await?);
    Ok((recording, labels))
}

/// Gives a run that is about to start what it inherits. Returns that if it is to be stored.
async fn inherit(
    runs: &Runs,
    recording: &mut Recording,
    mut followed: Option<Box<RunSummary>>,
    is_stored: bool,
) -> Result<Option<Record>, Error> {
    let origin = recording.origin().clone();
    let Some(earlier) = origin.after.as_ref().filter(|_| !recording.has_inheritance()) else {
        return Ok(None);
    };
    // Whoever drafts a run seals the one before it. That of a queued one had not ended then.
    if is_stored {
        if recording.state().status() != Status::Queued {
            return Ok(None);
        }
        runs.seal(followed.insert(runs.summary(earlier).await?.into())).await?;
    }
    let record = runs.begin_after(recording.run_id(), &origin, followed.as_deref()).await?;
    if record.as_ref().is_some_and(Record::is_inherited) {
        recording.inherit(record);
        return Ok(None);
    }
    Ok(record)
}

async fn reopen(
    team: &Arc<Team>,
    earlier: &Earlier,
) -> Result<(Recording, Option<Arc<dyn Lease>>), Error> {
    let Earlier::Stored(run) = earlier else { return Ok((earlier.read(team).await?, None)) };
    let runs = store_of(team, run)?;
    let lease = match runs.summary(run).await?.is_final() {
        true => None,
        false => Some(runs.store().claim(run).await?),
    };
    Ok((runs.recording(run).await?, lease))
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
    if state.summary().is_followed {
        let run = &state.summary().run_id;
        return Err(Error::invalid(format!(
            "another run has gone on from where run {run} failed, so a resume could repeat what that did: fork it instead"
        )));
    }
    state.check_resumable(&team.definition.shape)
}

/// The records with which a process begins to drive a run.
fn opening(team: &Team, state: &RunState, labels: &Labels) -> Vec<Record> {
    let inheritance = state.inheritance().filter(|_| state.conversations().next().is_none());
    if inheritance.is_some_and(|it| it.taken.contains(&state.summary().run_id)) {
        // Its message steered an earlier turn, and needs none of its own.
        return vec![Record::of_run(RunEntry::Stopped(Stop::new(Status::Completed).into()))];
    }
    let shape = &team.definition.shape;
    let mut records = vec![Record::of_run(RunEntry::Opened(
        (state.shape() != Some(shape)).then(|| shape.clone()),
    ))];
    if !labels.is_empty() {
        records.push(Record::labels(labels, &team.secrets()));
    }
    // Several agents may have the same capability.
    let of_capabilities: BTreeSet<_> =
        team.settings.capabilities.iter().flat_map(|it| it.warnings()).collect();
    for warning in team.settings.warnings.iter().cloned().chain(of_capabilities) {
        records.push(Record::of_run(RunEntry::Warning(team.secrets().mask(&warning).into())));
    }
    records.extend(inheritance.into_iter().flat_map(|it| successions(team, it)));
    records
}

fn is_no_turn(recording: &Recording) -> bool {
    match recording.origin().thread.as_ref().map(|place| &place.purpose) {
        Some(Purpose::Import | Purpose::Rewind(_)) => true,
        Some(Purpose::Steer(_)) => recording.state().summary().is_unstarted,
        _ => false,
    }
}
