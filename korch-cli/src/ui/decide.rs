//! Deciding pauses, and dismissing runs.

use std::fmt::Write;
use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::StatusCode;
use korch::{Decision, ErrorCode, Pause, PauseKind, Status};
use serde::Deserialize;

use super::drives::LiveSwarm;
use super::fields::Fields;
use super::pages::{answer_to, capitalized, ending_of, subject_of};
use super::reply::{Done, Problem};
use super::{Console, Shared};
use crate::login;
use crate::pause::decided;
use crate::swarm::Source;

/// How many pauses one request decides, or runs it dismisses.
const MAX_AT_ONCE: usize = 200;

#[derive(Deserialize)]
pub struct PauseOfRun {
    id: String,
    pause: String,
}

pub async fn one(
    State(console): Shared,
    Query(at): Query<PauseOfRun>,
    form: Fields,
) -> Result<Done, Problem> {
    check_open(&console, &at.id, &at.pause).await?;
    let pause = console.runs.store().pause(&at.id, &at.pause).await?;
    let decision = decision(&pause, &form)?;
    let mut note = capitalized(decided(&pause, &pause.check(decision.clone())?));
    if Source::of(&console.runs.summary(&at.id).await?).is_none() {
        note += ". The program that started the run goes on with it.";
    }
    let outcomes = decide_and_resume(&console, &at.id, vec![pause], &decision).await?;
    outcomes.into_iter().collect::<Result<(), _>>()?;
    Ok(Done::new(note))
}

/// Decides the pauses that the form names, each as `PAUSE RUN`, and no other.
pub async fn many(State(console): Shared, form: Fields) -> Result<Done, Problem> {
    let (decision, done) = match form.get("decision") {
        "approve" => (Decision::Approve, "Approved"),
        "reject" => (Decision::Reject(form.get("text").into()), "Rejected"),
        _ => return Err(Problem::new("many pauses are approved or rejected")),
    };
    let chosen = pairs(&form, "pause")?;
    let mut by_run: Vec<(&str, Vec<Pause>)> = Vec::new();
    let mut left = Vec::new();
    for &(id, run) in &chosen {
        match console.runs.store().pause(run, id).await {
            Err(error) => left.push(error.message),
            Ok(pause) if pause.kind == PauseKind::InDoubt && decision == Decision::Approve => {
                let why = "A call in doubt is approved only on its own card.";
                left.push(format!("{} in run {run}: {why}", subject_of(&pause)));
            }
            Ok(pause) => match by_run.iter_mut().find(|(known, _)| *known == run) {
                Some((_, pauses)) => pauses.push(pause),
                None => by_run.push((run, vec![pause])),
            },
        }
    }
    for (run, pauses) in by_run {
        let outcomes = decide_and_resume(&console, run, pauses.clone(), &decision).await;
        let outcomes = outcomes.unwrap_or_else(|problem| vec![Err(problem); pauses.len()]);
        left.extend(pauses.iter().zip(outcomes).filter_map(|(pause, outcome)| {
            Some(format!("{} in run {run}: {}", subject_of(pause), outcome.err()?.message))
        }));
    }
    tell(done, chosen.len(), &left)
}

/// Dismisses the runs that the form names, each as `UPDATED_AT RUN`.
pub async fn dismiss(State(console): Shared, form: Fields) -> Result<Done, Problem> {
    let (chosen, name) = (pairs(&form, "run")?, login::name());
    let mut left = Vec::new();
    for &(seen, run) in &chosen {
        let dismissed = match seen.parse() {
            Ok(seen) => console.runs.dismiss(run, seen, name.as_deref()).await,
            Err(_) => Err(korch::Error::invalid(format!("`{seen}` is not a time"))),
        };
        left.extend(dismissed.err().map(|error| error.message));
    }
    tell("Dismissed", chosen.len(), &left)
}

/// How a pause has ended, or nothing while it is open.
pub async fn ending(
    State(console): Shared,
    Query(at): Query<PauseOfRun>,
) -> Result<String, Problem> {
    let view = console.views.get(&at.id).await?;
    Ok(ending_of(&view, &at.pause).unwrap_or_default())
}

fn pairs<'a>(form: &'a Fields, name: &'a str) -> Result<Vec<(&'a str, &'a str)>, Problem> {
    match form.all(name).map(|it| it.split_once(' ')).collect::<Option<Vec<_>>>() {
        None => Err(Problem::new(format_args!("the field {name} does not name a run"))),
        Some(pairs) if pairs.is_empty() => Err(Problem::new("Nothing is selected.")),
        Some(pairs) if pairs.len() > MAX_AT_ONCE => {
            Err(Problem::new(format_args!("at most {MAX_AT_ONCE} can be taken at once")))
        }
        Some(pairs) => Ok(pairs),
    }
}

/// Whatever was left is a problem, so that it stays on the page.
fn tell(done: &str, count: usize, left: &[String]) -> Result<Done, Problem> {
    let mut words = format!("{done} {} of {count}.", count - left.len());
    for why in left {
        _ = write!(words, "\n{why}");
    }
    if left.is_empty() { Ok(Done::new(words)) } else { Err(conflict(&words)) }
}

fn conflict(message: &str) -> Problem {
    Problem { status: StatusCode::CONFLICT, ..Problem::new(message) }
}

async fn check_open(console: &Console, run: &str, pause: &str) -> Result<(), Problem> {
    let view = console.views.get(run).await?;
    let too_late = |ending| Err(conflict(&format!("Your decision was not taken. {ending}")));
    ending_of(&view, pause).map_or(Ok(()), too_late)
}

/// Gives the outcome for each pause, unless the run could not go on.
async fn decide_and_resume(
    console: &Arc<Console>,
    run: &str,
    pauses: Vec<Pause>,
    decision: &Decision,
) -> Result<Vec<Result<(), Problem>>, Problem> {
    let (console, run, signed) = (console.clone(), run.to_owned(), login::sign(decision.clone()));
    let deciding = async move {
        let summary = console.runs.summary(&run).await?;
        let source = Source::of(&summary);
        let swarm = swarm_to_resume(&console, &run, source.as_ref()).await.map_err(|problem| {
            let lead = "Nothing was decided, since the run could not go on from here:";
            Problem { message: format!("{lead}\n{}", problem.message), ..problem }
        })?;
        let runs = crate::swarm::runs_for(&console.runs, &summary);
        let mut outcomes = Vec::new();
        for pause in &pauses {
            outcomes.push(match runs.decide(&run, pause, signed.clone()).await {
                Ok(()) => Ok(()),
                // The write may have been made, so a decision in the store may be this very one.
                Err(error) if error.code == ErrorCode::StoreFailed => Err(error.into()),
                Err(error) => check_open(&console, &run, &pause.id).await.and(Err(error.into())),
            });
        }
        match (source.filter(|_| outcomes.iter().any(Result::is_ok)), swarm) {
            (Some(source), swarm) => console.drives.resume(summary.run_id, source, swarm),
            (None, Some(swarm)) => swarm.close().await,
            (None, None) => {}
        }
        Ok(outcomes)
    };
    // On a task of its own, so that a browser which hangs up leaves no decision without its resume.
    tokio::spawn(deciding).await.map_err(Problem::new)?
}

/// Starts the swarm that would resume the run after a decision, if that is for the console to do.
async fn swarm_to_resume(
    console: &Console,
    run: &str,
    source: Option<&Source>,
) -> Result<Option<LiveSwarm>, Problem> {
    let Some(source) = source else { return Ok(None) };
    let view = console.views.get(run).await?;
    let is_at_rest = view.summary.status != Status::Running && !view.summary.is_final();
    if !is_at_rest || console.runs.is_on_engine(run).await? {
        return Ok(None);
    }
    let file = source.load()?;
    view.state().check_resumable(&file.check()?)?;
    drop(view);
    console.drives.connect(&file).await.map(Some)
}

fn decision(pause: &Pause, form: &Fields) -> Result<Decision, Problem> {
    let text = form.get("text");
    Ok(match form.get("decision") {
        "approve" => Decision::Approve,
        "always" => Decision::ApproveAlways,
        "edit" => match korch::parse_json(text) {
            Ok(args) if pause.args.as_ref() == Some(&args) => Decision::Approve,
            Ok(args) => Decision::ApproveWith(args),
            Err(why) => {
                return Err(Problem::new(format_args!("the arguments are not JSON: {why}")));
            }
        },
        "reuse" => Decision::Reuse,
        "reject" => Decision::Reject(text.into()),
        "answer" => Decision::Answer(answer_to(pause, form)?),
        _ => {
            return Err(Problem::new(
                "a decision is approve, always, edit, reuse, reject or answer",
            ));
        }
    })
}
