//! What a person does to runs.

use std::collections::HashMap;

use axum::Form;
use axum::extract::{Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};
use korch::store::Refusal;
use korch::{Decision, Pause, Status};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::drives::{LiveSwarm, source_of};
use super::model::files_of;
use super::pages::{FIELD, capitalized, fields_of, run_link};
use super::reply::{Done, Problem};
use super::{Console, Shared};
use crate::login;
use crate::pause::decided;
use crate::swarm::Source;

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
        Status::Queued => {
            return Err(Problem::new(format_args!("run {} waits for an earlier turn", run.id)));
        }
        _ => console.drives.resume(summary.run_id.clone(), source_of(&summary)?, None),
    }
    Ok(Done::new("Resuming"))
}

pub async fn cancel(State(console): Shared, Query(run): Query<Target>) -> ActionResult {
    console.runs.cancel(&run.id).await?;
    Ok(Done::new("Cancelled"))
}

pub async fn decide(
    State(console): Shared,
    Query(at): Query<Target>,
    Form(form): Form<HashMap<String, String>>,
) -> ActionResult {
    let pause = console.runs.store().pause(&at.id, &at.pause).await?;
    let decision = decision(&pause, &form)?;
    // On a task of its own, so that a browser which hangs up leaves no decision without its resume.
    let deciding = async move { decide_and_resume(&console, &at.id, &pause, decision).await };
    tokio::spawn(deciding).await.map_err(Problem::new)?
}

async fn decide_and_resume(
    console: &Console,
    run: &str,
    pause: &Pause,
    decision: Decision,
) -> ActionResult {
    // A slip is refused before any server is started.
    let note = capitalized(decided(pause, &pause.check(decision.clone())?));
    let summary = console.runs.summary(run).await?;
    let decision = login::sign(decision);
    let Some(source) = Source::of(&summary) else {
        console.runs.decide(run, pause, decision).await?;
        return Ok(Done::new(format_args!(
            "{note}. The program that started the run goes on with it."
        )));
    };
    let swarm = swarm_to_resume(console, run, pause, &source).await.map_err(|problem| {
        let message = format!(
            "Nothing was decided, since the run could not go on from here:\n{}",
            problem.message
        );
        Problem { message, ..problem }
    })?;
    let runs = crate::swarm::runs_for(&console.runs, &summary);
    if let Err(refusal) = runs.decide(run, pause, decision).await {
        if let Some(swarm) = swarm {
            swarm.close().await;
        }
        return Err(refusal.into());
    }
    console.drives.resume(summary.run_id, source, swarm);
    Ok(Done::new(note))
}

/// Starts the swarm that would resume the run after a decision, if that is for the console to do.
async fn swarm_to_resume(
    console: &Console,
    run: &str,
    pause: &Pause,
    source: &Source,
) -> Result<Option<LiveSwarm>, Problem> {
    let view = console.views.get(run).await?;
    let is_at_rest = view.summary.status != Status::Running && !view.summary.is_final();
    if !is_at_rest || view.open_pause(&pause.id).is_none() || console.runs.is_on_engine(run).await?
    {
        return Ok(None);
    }
    let file = source.load()?;
    view.state().check_resumable(&file.check()?)?;
    drop(view);
    console.drives.connect(&file).await.map(Some)
}

fn decision(pause: &Pause, form: &HashMap<String, String>) -> Result<Decision, Problem> {
    let text = || form.get("text").cloned().unwrap_or_default();
    Ok(match form.get("decision").map(String::as_str) {
        Some("approve") => Decision::Approve,
        Some("always") => Decision::ApproveAlways,
        Some("edit") => match korch::parse_json(&text()) {
            Ok(args) if pause.args.as_ref() == Some(&args) => Decision::Approve,
            Ok(args) => Decision::ApproveWith(args),
            Err(why) => {
                return Err(Problem::new(format_args!("the arguments are not JSON: {why}")));
            }
        },
        Some("reuse") => Decision::Reuse,
        Some("reject") => Decision::Reject(text()),
        Some("answer") => Decision::Answer(filled_in(pause, form).unwrap_or_else(text)),
        _ => {
            return Err(Problem::new(
                "a decision is approve, always, edit, reuse, reject or answer",
            ));
        }
    })
}

/// The answer to a question that has a form, as JSON. A field that is left empty is left out.
fn filled_in(pause: &Pause, form: &HashMap<String, String>) -> Option<String> {
    let filled = fields_of(pause)?.iter().filter_map(|(name, field)| {
        let typed = form.get(&format!("{FIELD}{name}")).filter(|typed| !typed.is_empty())?;
        let parsed = serde_json::from_str(typed).ok().filter(|_| field["type"] != "string");
        Some((name.clone(), parsed.unwrap_or_else(|| Value::from(&**typed))))
    });
    Some(Value::Object(Map::from_iter(filled)).to_string())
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
