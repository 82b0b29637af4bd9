//! A recording as a test, and how it is renewed.

use std::future::pending;
use std::io::Write;
use std::sync::Arc;

use korch_core::{Error, ErrorCode};
use korch_journal::{Recording, Report, Shape};
use parking_lot::Mutex;

use super::builder::SwarmBuilder;
use super::launch::Launch;
use super::open::{Opening, Source};
use super::replay::replay;
use super::run::Run;
use crate::steps::Renewal;

/// A new objective changes messages, and those may change what hooks make. Then nothing is left.
const MAX_PASSES: usize = 4;

/// A recording that has taken in a change of wording.
#[derive(Debug)]
#[non_exhaustive]
pub struct Renewed {
    /// The recording as the swarm would make it now, if its model replied as it did.
    pub recording: Recording,
    /// What has changed, each as the lines that differ. Empty if nothing has.
    pub differences: Vec<String>,
    /// The replay of the new recording.
    pub run: Run,
}

impl SwarmBuilder {
    /// A whole offline test: replays the export in this file, and returns the replayed run. With
    /// `KORCH_UPDATE=1` in the environment it [renews](Launch::update) the file, and prints what changed.
    ///
    /// # Errors
    /// `REPLAY_DIVERGED`, showing the difference, unless it goes and ends as the recorded one did.
    pub async fn check_replay(self, export: impl AsRef<std::path::Path>) -> Result<Run, Error> {
        let recording = Recording::from_file(&export)?;
        if std::env::var_os("KORCH_UPDATE").is_none_or(|value| value != "1") {
            let recorded = recording.report();
            return check_end(&recorded, self.replay(recording)?.await?);
        }
        let Renewed { recording, differences, run } = self.replay(recording)?.update().await?;
        if !differences.is_empty() {
            recording.replace_file(&export)?;
            let (file, shown) = (export.as_ref().display(), differences.join("\n"));
            // Not `eprintln!`, which a test that passes would swallow.
            writeln!(std::io::stderr(), "updated {file}: {}", korch_core::visible(&shown)).ok();
        }
        Ok(run)
    }
}

impl Launch {
    /// For a [replay](SwarmBuilder::replay): takes each change of wording into the recording, in
    /// place of failing on it. That is one of instructions, descriptions, mounts, the objective or
    /// what an agent's code tells its model. No model is called, so the recorded replies stand.
    ///
    /// # Errors
    /// `REPLAY_DIVERGED` for any other change, such as of calls, edges, schemas or guards.
    pub async fn update(self) -> Result<Renewed, Error> {
        self.0.check()?;
        let Opening { team, source: Source::Replay(mut recording), objective, caller, .. } = self.0
        else {
            return Err(Error::invalid("only a replay can update a recording"));
        };
        let (recorded, mut differences) = (recording.report(), Vec::new());
        if recording.shape().is_some_and(|shape| !has_edges_of(&shape, &team.definition.shape)) {
            return Err(diverged(
                "the swarm has other edges than recorded, and only its wording can be updated",
            ));
        }
        for _ in 0..MAX_PASSES {
            let renewal = Arc::new(Mutex::new(Renewal::default()));
            let (team, values, taker) =
                (team.clone(), caller.values.clone(), Some(renewal.clone()));
            let active = replay(team, recording.clone(), objective.clone(), values, taker, None);
            let run = check_end(&recorded, Run::drive(active, None, pending()).await)?;
            let mut renewal = renewal.lock();
            if renewal.differences.is_empty() {
                return Ok(Renewed { recording, differences, run });
            }
            recording = recording.reworded(&renewal.rewording);
            differences.append(&mut renewal.differences);
        }
        let last = differences.pop().unwrap_or_default();
        Err(diverged(format!(
            "the wording is another in each replay, as when it has the time in it: {last}"
        )))
    }
}

fn has_edges_of(one: &Shape, other: &Shape) -> bool {
    let mut nested = one.agents.iter().filter_map(|agent| {
        let same = other.agents.iter().find(|it| agent.swarm.is_some() && it.id == agent.id)?;
        agent.swarm.as_deref().zip(same.swarm.as_deref())
    });
    one.edges == other.edges && nested.all(|(one, other)| has_edges_of(one, other))
}

/// The replay itself fails on another step, output or answer, but not on another way to stop.
fn check_end(recorded: &Report, run: Run) -> Result<Run, Error> {
    let end = |report: &Report| (report.status, report.error.as_ref().map(|error| error.code));
    let show = |report: &Report| match &report.error {
        Some(error) => format!("{} ({error})", report.status),
        None => report.status.to_string(),
    };
    match run.error() {
        Some(error) if error.code == ErrorCode::ReplayDiverged => Err(error.clone()),
        _ if end(recorded) == end(run.report()) => Ok(run),
        _ => {
            let (then, now) = (show(recorded), show(run.report()));
            Err(diverged(format!("the run ends otherwise than recorded:\n-{then}\n+{now}")))
        }
    }
}

fn diverged(why: impl Into<String>) -> Error {
    Error::new(ErrorCode::ReplayDiverged, why.into())
}
