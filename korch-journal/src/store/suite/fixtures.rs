//! The records and assertions that the tests share.

use korch_core::{Content, Error, ErrorCode, Reply, Usage};
use serde_json::json;

use crate::decision::Decision;
use crate::digest::Digest;
use crate::path::StepKey;
use crate::pause::{Pause, PauseKind};
use crate::record::{
    EffectEntry, InThread, MessagePart, ModelEntry, Origin, Purpose, Record, Repeat, RunEntry,
    StepEntry, Stop,
};
use crate::status::Status;
use crate::store::{RunQuery, Store};

pub type Checked = Result<(), Error>;

/// As a limit: all that there are.
pub const ALL: usize = usize::MAX;

/// Text that stores tend to mangle.
pub const AWKWARD: &str = "nul \0 quote ' \" percent % _ \\u0000 \r\n é 🦀";

#[track_caller]
pub fn refused<T>(result: Result<T, Error>, code: ErrorCode) {
    assert_eq!(result.err().map(|error| error.code), Some(code));
}

/// The one result that is no error. The others must have this code.
#[track_caller]
pub fn winner<T>(results: Vec<Result<T, Error>>, code: ErrorCode) -> T {
    let mut won = Vec::new();
    for result in results {
        match result {
            Ok(value) => won.push(value),
            Err(error) => assert_eq!(error.code, code, "{error}"),
        }
    }
    assert_eq!(won.len(), 1);
    won.remove(0)
}

/// Awkward text that is too long for a row of an index, even when compressed.
pub fn long_text() -> String {
    (0..1000).map(|number| Digest::of(&number).to_string()).chain([AWKWARD.into()]).collect()
}

/// Makes a run that nobody holds.
pub async fn add(store: &dyn Store, run: &str, records: Vec<Record>) -> Checked {
    store.create(run, records).await?.release().await;
    Ok(())
}

pub async fn listed(store: &dyn Store, query: RunQuery) -> Result<Vec<String>, Error> {
    Ok(store.list(&query).await?.iter().map(|run| run.run_id.to_string()).collect())
}

/// The open pauses, each as its run's id and its own.
pub async fn waiting(
    store: &dyn Store,
    run: Option<&str>,
    limit: usize,
) -> Result<Vec<String>, Error> {
    let open = store.open_pauses(run, limit).await?;
    Ok(open.into_iter().map(|(run, pause)| format!("{run} {}", pause.id)).collect())
}

/// The first two records of a run.
pub fn beginning(objective: &str, after: Option<&str>) -> Vec<Record> {
    let objective = Content::from(objective).into();
    let origin = Origin { objective, after: after.map(Into::into), ..Origin::default() };
    vec![Record::of_run(RunEntry::Created(origin.into())), opened()]
}

/// The first record of a message to a thread.
pub fn turn(thread: &str, after: Option<&str>) -> Vec<Record> {
    let thread = Some(InThread { id: thread.into(), purpose: Purpose::Message }.into());
    let origin = Origin { thread, after: after.map(Into::into), ..Origin::default() };
    vec![Record::of_run(RunEntry::Created(origin.into()))]
}

pub fn job() -> Vec<Record> {
    beginning("a job", None)
}

pub fn job_with(more: impl IntoIterator<Item = Record>) -> Vec<Record> {
    job().into_iter().chain(more).collect()
}

pub fn opened() -> Record {
    Record::of_run(RunEntry::Opened(None))
}

pub fn labelled(name: &str, value: &str) -> Record {
    let labels = std::collections::BTreeMap::from([(name.into(), value.into())]);
    Record::of_run(RunEntry::Labelled(labels.into()))
}

pub fn stopped(status: Status) -> Record {
    Record::of_run(RunEntry::Stopped(Stop::new(status).into()))
}

pub fn cancelled() -> Record {
    Record::of_run(RunEntry::Cancelled)
}

pub fn step(entry: StepEntry) -> Record {
    Record::of_step(StepKey("agent".into(), 2), entry)
}

pub fn message(text: &str) -> Record {
    step(StepEntry::UserMessage([MessagePart::Inline(Content::from(text).into())].into()))
}

/// A record that has to survive a power cut.
pub fn effect_started() -> Record {
    step(StepEntry::Effect(EffectEntry::Started(Repeat::Unsafe)))
}

pub fn replied(usage: Usage) -> Record {
    let mut reply = Reply::default();
    reply.usage = usage;
    step(StepEntry::Model(ModelEntry::Replied { reply: reply.into(), ms: 1, withheld: false }))
}

pub fn spent(usage: Usage) -> Record {
    step(StepEntry::Model(ModelEntry::UsageSpent(usage.into())))
}

pub fn pause(id: &str) -> Pause {
    Pause {
        id: id.into(),
        tool: Some("pay".into()),
        args: Some(json!({"z": 0.1, "a": u64::MAX, "text": AWKWARD})),
        ..Pause::new(PauseKind::Approval, "agent", StepKey("agent".into(), 2))
    }
}

pub fn raised(pause: Pause) -> Record {
    step(StepEntry::Paused(pause.into()))
}

pub fn paused(id: &str) -> Record {
    raised(pause(id))
}

pub fn decided(id: &str) -> Record {
    step(StepEntry::Decided(crate::decision::Decided::new(id, Decision::Approve).into()))
}

pub fn withdrawn(id: &str) -> Record {
    step(StepEntry::Withdrawn(id.into()))
}
