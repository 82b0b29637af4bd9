//! What a person does to runs.

use std::collections::HashMap;

use axum::Form;
use axum::extract::{Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};
use korch::{Decision, Pause, Swarm};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Shared;
use super::drives::Source;
use super::model::StepView;
use super::pages::{FIELD, fields_of, run_link};
use super::reply::{Done, Problem};

type Acted = Result<Done, Problem>;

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

#[derive(Deserialize)]
pub struct NewRun {
    objective: String,
}

pub async fn start(State(console): Shared, Form(new): Form<NewRun>) -> Acted {
    let source = Source { file: console.file.clone(), model: None };
    // The form offers the file's objective, and a browser sends its lines back with CRLF.
    let objective = new.objective.replace("\r\n", "\n");
    let is_from_file = source.load()?.objective.as_ref() == Some(&objective);
    let launch = |swarm: &Swarm| crate::swarm::noting_objective(swarm.run(objective), is_from_file);
    let run = console.drives.start(&source, launch).await?;
    Ok(Done::new("Started").go(run_link(&run)))
}

pub async fn fork(State(console): Shared, Query(at): Query<Target>) -> Acted {
    let source = Source::of(&console.runs.summary(&at.id).await?)?;
    let run = console.drives.start(&source, |swarm| swarm.fork(&at.id, at.step)).await?;
    Ok(Done::new(format_args!("Forked after step {}", at.step)).go(run_link(&run)))
}

pub async fn resume(State(console): Shared, Query(run): Query<Target>) -> Acted {
    let summary = console.runs.summary(&run.id).await?;
    summary.admit_signal()?;
    console.drives.go_on(run.id, Source::of(&summary)?);
    Ok(Done::new("Resuming"))
}

pub async fn cancel(State(console): Shared, Query(run): Query<Target>) -> Acted {
    console.runs.cancel(&run.id).await?;
    Ok(Done::new("Cancelled"))
}

pub async fn decide(
    State(console): Shared,
    Query(at): Query<Target>,
    Form(form): Form<HashMap<String, String>>,
) -> Acted {
    let pause = console.runs.store().pause(&at.id, &at.pause).await?;
    let decision = decision(&pause, &form)?;
    let note = super::pages::decided(&decision);
    let run = console.runs.summary(&at.id).await?;
    let runs = console.runs.clone().masking(crate::swarm::secrets_of(&run));
    runs.decide(&at.id, &pause, decision).await?;
    let Ok(source) = Source::of(&run) else {
        return Ok(Done::new(format_args!(
            "{note}. The program that started the run goes on with it."
        )));
    };
    console.drives.go_on(at.id, source);
    Ok(Done::new(note))
}

fn decision(pause: &Pause, form: &HashMap<String, String>) -> Result<Decision, Problem> {
    let text = || form.get("text").cloned().unwrap_or_default();
    Ok(match form.get("decision").map(String::as_str) {
        Some("approve") => Decision::Approve,
        Some("edit") => match serde_json::from_str(&text()) {
            Ok(args) if pause.args.as_ref() == Some(&args) => Decision::Approve,
            Ok(args) => Decision::ApproveWith(args),
            Err(why) => {
                return Err(Problem::new(format_args!("the arguments are not JSON: {why}")));
            }
        },
        Some("reject") => Decision::Reject(text()),
        Some("answer") => Decision::Answer(filled_in(pause, form).unwrap_or_else(text)),
        _ => return Err(Problem::new("a decision is approve, edit, reject or answer")),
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
    let recording = crate::swarm::recording(&console.runs, &run.id).await?;
    recording.export(&mut lines).map_err(Problem::new)?;
    Ok(([(CONTENT_TYPE, "application/jsonl")], lines))
}

pub async fn image(
    State(console): Shared,
    Query(at): Query<Target>,
) -> Result<impl IntoResponse, Problem> {
    let view = console.views.get(&at.id).await?;
    let reviewed = view.open_pause(&at.pause).map(|open| view.images_of(&open.pause));
    let image =
        reviewed.or(view.step(at.step).map(StepView::images)).and_then(|all| all.get(at.image));
    let bytes = image.and_then(|image| BASE64_STANDARD.decode(image.base64()).ok());
    // The type comes from the bytes, so nothing but a plain picture is ever sent.
    let image = bytes.and_then(|bytes| Some((korch::Image::from_bytes(&bytes)?, bytes)));
    let (image, bytes) = image.ok_or_else(|| Problem::missing("there is no such image"))?;
    Ok(([(CONTENT_TYPE, image.media_type().to_owned())], bytes))
}
