//! What a person does to threads.

mod threads;

use std::sync::Arc;

use axum::extract::{Query, State};
use korch::{Busy, Content, ErrorCode, StoredThread, Thread};
use serde::Deserialize;

pub use self::threads::{Listed, latest_active, source_for};
use super::fields::Fields;
use super::kept::LiveSwarm;
use super::pages::chat_link;
use super::reply::{Done, Problem};
use super::{Console, Shared};
use crate::rewind::TakenBack;
use crate::swarm::{self, FILE_OBJECTIVE, Source};
use crate::work::{Message, Work};

/// How many turns are read at a time, in the search for one.
const PAGE: usize = 20;

/// A thread, and perhaps one of its turns. With no id it is a new one.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Target {
    id: String,
    turn: String,
}

/// The form's own id is its message's, so that is taken once however often it is sent.
fn message_id(fields: &Fields) -> String {
    match fields.get("once") {
        "" => crate::chat::new_thread_id(),
        once => once.replace('-', ""),
    }
}

/// A browser sends a text's lines with CRLF.
fn typed(fields: &Fields) -> String {
    fields.get("text").replace("\r\n", "\n")
}

fn unless_empty(content: Content) -> Result<Content, Problem> {
    let is_empty = content.text.trim().is_empty() && content.files.is_empty();
    (!is_empty).then_some(content).ok_or_else(|| Problem::new("Write a message, or attach a file."))
}

/// On a task of its own, so that a browser which hangs up leaves nothing half done.
async fn to_its_end(
    work: impl Future<Output = Result<Done, Problem>> + Send + 'static,
) -> Result<Done, Problem> {
    tokio::spawn(work).await.map_err(Problem::new)?
}

pub async fn send(
    State(console): Shared,
    Query(at): Query<Target>,
    fields: Fields,
) -> Result<Done, Problem> {
    let mut content = Content::from(typed(&fields));
    for upload in fields.files("files")? {
        let file = crate::attach::from_bytes(&upload.name, &upload.bytes);
        content =
            content.file(file.map_err(|why| Problem::new(format!("{}: {why}", upload.name)))?);
    }
    let if_busy = if fields.get("if_busy") == "queue" { Busy::Queue } else { Busy::Steer };
    let id = message_id(&fields);
    let message = Message { content: unless_empty(content)?, id: Some(id.clone()), if_busy };
    to_its_end(async move {
        let (thread, live) = match at.id.as_str() {
            "" => begin(&console, &id).await?,
            known => take_up(&console, known).await?,
        };
        let address = chat_link(thread.id());
        console.drives.drive(Work::Message(thread, message), live).await?;
        Ok(if at.id.is_empty() { Done::new("").go(address) } else { Done::new("") })
    })
    .await
}

async fn begin(console: &Console, id: &str) -> Result<(Thread, LiveSwarm), Problem> {
    let file = Source { file: console.file.clone(), model: None }.load()?;
    let live = console.drives.keep(&file).await?;
    let labels = swarm::labels(&file, None);
    Ok((labels.fold(live.swarm.thread(id), |it, (name, value)| it.label(name, value)), live))
}

/// The thread with its own swarm. Its labels and its context pass on by themselves.
async fn take_up(console: &Console, id: &str) -> Result<(Thread, LiveSwarm), Problem> {
    let latest = console.runs.thread(id).latest().await?.ok_or_else(no_such_chat)?;
    let live = console.drives.keep(&source_for(&console.runs, &latest).await?.load()?).await?;
    Ok((live.swarm.thread(id).label(FILE_OBJECTIVE.0, ""), live))
}

pub fn no_such_chat() -> Problem {
    Problem::missing("There is no such chat. It may have been deleted.")
}

/// Rewinds to before a turn, and sends its message again, with another text if the form has one.
pub async fn retry(
    State(console): Shared,
    Query(at): Query<Target>,
    fields: Fields,
) -> Result<Done, Problem> {
    to_its_end(async move {
        // The swarm starts first, so that nothing is taken back unless something can follow.
        let (thread, live) = take_up(&console, &at.id).await?;
        let _alone = console.rewinding.lock().await;
        match rewound(&console, &thread, &at.turn, &fields).await {
            Ok(Some(message)) => {
                _ = console.drives.drive(Work::Message(thread, message), live).await?
            }
            other => {
                live.close().await;
                other?;
            }
        }
        Ok(Done::new("").go(chat_link(&at.id)))
    })
    .await
}

/// The message that takes the turn's place, unless this very form has sent it already.
async fn rewound(
    console: &Console,
    thread: &StoredThread,
    turn: &str,
    fields: &Fields,
) -> Result<Option<Message>, Problem> {
    let id = message_id(fields);
    match console.runs.summary(&id).await {
        Err(error) if error.code == ErrorCode::RunNotFound => {}
        known => return Ok(known.map(|_| None)?),
    }
    if !has_turn(thread, turn).await? {
        return Err(Problem::new("That message is no longer part of this chat."));
    }
    let edited = match fields.all("text").next() {
        Some(_) => {
            let files = crate::rewind::message_of(console.views.get(turn).await?.state()).files;
            Some(unless_empty(files.into_iter().fold(typed(fields).into(), Content::file))?)
        }
        None => None,
    };
    let taken = TakenBack::from(thread, turn).await?;
    let content = edited.unwrap_or_else(|| taken.into_message());
    Ok(Some(Message { content, id: Some(id), if_busy: Busy::Queue }))
}

/// A stale tab can name a turn that has been rewound, and a rewind to that would bring its past back.
async fn has_turn(thread: &StoredThread, turn: &str) -> Result<bool, korch::Error> {
    let mut before = None;
    loop {
        let turns = thread.turns(before.as_deref(), PAGE).await?;
        let Some(oldest) = turns.first() else { return Ok(false) };
        if turns.iter().any(|it| *it.report.run_id == *turn) {
            return Ok(true);
        }
        before = Some(oldest.report.run_id.clone());
    }
}

pub async fn resume(State(console): Shared, Query(at): Query<Target>) -> Result<Done, Problem> {
    take_queue(console, at.id).await
}

/// Takes the messages that were left in a thread's queue.
pub async fn take_queue(console: Arc<Console>, thread: String) -> Result<Done, Problem> {
    to_its_end(async move {
        let (thread, live) = take_up(&console, &thread).await?;
        console.drives.drive(Work::Queue(thread), live).await?;
        Ok(Done::new(""))
    })
    .await
}

pub async fn stop(State(console): Shared, Query(at): Query<Target>) -> Result<Done, Problem> {
    let cancelled = console.runs.thread(&at.id).cancel().await?;
    Ok(Done::new(if cancelled.is_empty() { "Nothing was under way" } else { "" }))
}

pub async fn delete(State(console): Shared, Query(at): Query<Target>) -> Result<Done, Problem> {
    match console.runs.thread(&at.id).delete().await {
        Err(error) if error.code == ErrorCode::RunBusy => {
            Err(Problem::new("A turn is under way. Stop it first."))
        }
        deleted => Ok(deleted.map(|_| Done::new("Deleted").go("/chats".into()))?),
    }
}
