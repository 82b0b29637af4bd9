//! What a person does to runs.

use axum::extract::{Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};
use korch::Status;
use korch::store::Refusal;
use serde::Deserialize;

use super::Shared;
use super::drives::source_of;
use super::model::files_of;
use super::pages::run_link;
use super::reply::{Done, Problem};

type ActionResult = Result<Done, Problem>;

/// A run, and perhaps something in it.
#[derive(Deserialize)]
pub struct Target {
    pub id: String,
    #[serde(default)]
    pub step: usize,
    #[serde(default)]
    image: usize,
    #[serde(default)]
    pause: String,
}

pub async fn fork(State(console): Shared, Query(at): Query<Target>) -> ActionResult {
    let source = source_of(&console.runs.summary(&at.id).await?)?;
    let run = console.drives.start(&source, |swarm| swarm.fork(&at.id, at.step)).await?;
    Ok(Done::new(format_args!("Forked after step {}", at.step)).go(run_link(&run)))
}

pub async fn resume(State(console): Shared, Query(run): Query<Target>) -> ActionResult {
    let summary = console.runs.summary(&run.id).await?;
    match summary.status {
        Status::Cancelled => return Err(Refusal::Cancelled.of(&run.id).into()),
        Status::Completed => {
            return Err(Problem::new(format_args!("run {} has completed", run.id)));
        }
        Status::Queued => match &summary.thread {
            Some(thread) if console.runs.can_go_on(&summary).await? => {
                super::chat::take_queue(console, thread.to_string()).await?;
            }
            _ => {
                return Err(Problem::new(format_args!("run {} waits for an earlier turn", run.id)));
            }
        },
        _ => console.drives.resume(summary.run_id.clone(), source_of(&summary)?, None),
    }
    Ok(Done::new("Resuming"))
}

pub async fn cancel(State(console): Shared, Query(run): Query<Target>) -> ActionResult {
    console.runs.cancel(&run.id).await?;
    Ok(Done::new("Cancelled"))
}

pub async fn export(
    State(console): Shared,
    Query(run): Query<Target>,
) -> Result<impl IntoResponse, Problem> {
    let mut lines = Vec::new();
    let runs = crate::swarm::runs_for(&console.runs, &console.runs.summary(&run.id).await?);
    runs.export(&run.id, &mut lines).await?;
    Ok(([(CONTENT_TYPE, "application/jsonl")], lines))
}

pub async fn image(
    State(console): Shared,
    Query(at): Query<Target>,
) -> Result<impl IntoResponse, Problem> {
    let view = console.views.get(&at.id).await?;
    let image = match view.open_pause(&at.pause) {
        Some(open) => view.files_of(&open.pause).get(at.image),
        None => view.step(at.step).and_then(|step| files_of(step).get(at.image).copied()),
    };
    let bytes = image.and_then(|image| BASE64_STANDARD.decode(image.data()).ok());
    // The type comes from the bytes, so nothing but a plain picture is ever sent.
    let image = bytes.and_then(|bytes| Some((korch::Image::from_bytes(&bytes)?, bytes)));
    let (image, bytes) = image.ok_or_else(|| Problem::missing("there is no such image"))?;
    Ok(([(CONTENT_TYPE, image.media_type().to_owned())], bytes))
}
