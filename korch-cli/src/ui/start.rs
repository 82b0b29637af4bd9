//! New run. Its servers can take long to start, so the console and not the tab knows of a start.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::extract::State;
use axum::http::StatusCode;
use korch::{RunId, Swarm};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::fields::Fields;
use super::pages::run_link;
use super::reply::{Done, Problem};
use super::{Console, Shared};
use crate::swarm::{self, Source};

const REMEMBERED_FORMS: usize = 100;

/// The latest start, until it has its run.
#[derive(Clone)]
pub struct Start {
    pub objective: String,
    pub servers: Vec<String>,
    pub failure: Option<Problem>,
    stop: CancellationToken,
}

#[derive(Default)]
pub struct Starts(Mutex<Known>);

#[derive(Default)]
struct Known {
    latest: Option<Start>,
    /// The run that each form has started, by its `once`.
    started: VecDeque<(String, RunId)>,
}

impl Starts {
    pub fn latest(&self) -> Option<Start> {
        self.0.lock().latest.clone()
    }

    /// Takes the one place, or gives the run that this form has started before.
    fn begin(&self, once: &str, start: &Start) -> Result<Option<RunId>, Problem> {
        let mut known = self.0.lock();
        if let Some((_, run)) = known.started.iter().find(|(it, _)| it == once && !it.is_empty()) {
            return Ok(Some(run.clone()));
        }
        if known.latest.as_ref().is_some_and(|it| it.failure.is_none()) {
            return Err(conflict("A run is being started. Wait for it, or stop it."));
        }
        known.latest = Some(start.clone());
        Ok(None)
    }

    fn end(&self, once: String, start: Start, outcome: &Result<RunId, Problem>) {
        let mut known = self.0.lock();
        let failure = outcome.as_ref().err().filter(|_| !start.stop.is_cancelled());
        known.latest = failure.map(|it| Start { failure: Some(it.clone()), ..start });
        if let Ok(run) = outcome {
            known.started.push_front((once, run.clone()));
            known.started.truncate(REMEMBERED_FORMS);
        }
    }
}

fn conflict(message: &str) -> Problem {
    Problem { status: StatusCode::CONFLICT, ..Problem::new(message) }
}

pub async fn start(State(console): Shared, form: Fields) -> Result<Done, Problem> {
    let source = Source { file: console.file.clone(), model: None };
    let file = source.load()?;
    // The form offers the file's objective, and a browser sends its lines back with CRLF.
    let objective = form.get("objective").replace("\r\n", "\n");
    if objective.trim().is_empty() {
        return Err(Problem::new("A run needs an objective."));
    }
    let is_from_file = file.objective.as_ref() == Some(&objective);
    let servers = file.servers()?.servers.iter().map(|it| it.name().to_owned()).collect();
    let start = Start { objective, servers, failure: None, stop: CancellationToken::new() };
    let once = form.get("once").to_owned();
    if let Some(run) = console.starts.begin(&once, &start)? {
        return Ok(Done::new("This had been started already").go(run_link(&run)));
    }
    console.tabs.wake();
    // On a task of its own, so that a reload neither ends it nor leaves its place taken.
    let starting = tokio::spawn(async move {
        let outcome = unless_stopped(&console, &source, &start, is_from_file).await;
        console.starts.end(once, start, &outcome);
        console.tabs.wake();
        outcome
    });
    Ok(Done::new("Started").go(run_link(&starting.await.map_err(Problem::new)??)))
}

async fn unless_stopped(
    console: &Arc<Console>,
    source: &Source,
    start: &Start,
    is_from_file: bool,
) -> Result<RunId, Problem> {
    let is_launched = AtomicBool::new(false);
    let mut starting = std::pin::pin!(console.drives.start(source, |swarm: &Swarm| {
        is_launched.store(true, Ordering::Relaxed);
        swarm::noting_objective(swarm.run(start.objective.clone()), is_from_file)
    }));
    match start.stop.run_until_cancelled(&mut starting).await {
        Some(outcome) => outcome,
        // The run may be in the store by now, so it must get its driver and its end.
        None if is_launched.load(Ordering::Relaxed) => {
            let run = starting.await?;
            console.runs.cancel(&run).await?;
            Ok(run)
        }
        None => Err(conflict("Stopped. No run was started.")),
    }
}

/// Stops a start, or forgets one that has failed.
pub async fn stop(State(console): Shared) -> Result<Done, Problem> {
    let latest = &mut console.starts.0.lock().latest;
    if latest.take_if(|it| it.failure.is_some()).is_some() {
        return Ok(Done::new(""));
    }
    let over =
        || conflict("Nothing is being started. A run that has begun is cancelled on its page.");
    latest.as_ref().ok_or_else(over)?.stop.cancel();
    Ok(Done::new("Stopped"))
}
