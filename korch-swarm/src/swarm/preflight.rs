//! What a changed swarm would have done with the runs of a store, and which it could not resume.

use std::collections::BTreeMap;
use std::sync::Arc;

use korch_core::{Error, ErrorCode, RunId, RunValues};
use korch_journal::store::{RunQuery, RunSummary, Runs};
use korch_journal::{Journal, Recording};
use serde::Serialize;
use serde_json::Value;

use super::assemble::Purpose;
use super::builder::SwarmBuilder;
use super::open::check_resumable;
use crate::executor::{ActiveRun, Team};
use crate::steps::{ChangedCall, Live, Subtasks, Treatment, changed_calls};

const PAGE: usize = 500;
/// How many are named of one kind of change, and of the runs that are stranded. All are counted.
const MAX_EXAMPLES: usize = 10;
const MAX_STRANDED: usize = 1000;

/// What [`SwarmBuilder::preflight`] has found.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Preflight {
    /// How many runs were read.
    pub runs: usize,
    /// How many calls were held against the rules.
    pub calls: usize,
    /// How many could not be, since their agents are gone.
    pub unjudged: usize,
    /// The calls that would be treated otherwise, by tool and by kind of change.
    pub changes: Vec<ChangedCalls>,
    /// How many runs have not ended, and could not be resumed.
    pub stranded_count: usize,
    /// The newest 1,000 of them.
    pub stranded: Vec<StrandedRun>,
}

/// Past calls of one tool that were treated one way, and would be treated another.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ChangedCalls {
    /// The tool.
    pub tool: String,
    /// What became of them.
    pub was: Treatment,
    /// What would.
    pub now: Treatment,
    /// How many there are.
    pub count: usize,
    /// Up to ten, from the newest runs.
    pub examples: Vec<PastCall>,
}

/// One call of a stored run.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PastCall {
    /// Its run.
    pub run: RunId,
    /// Its arguments.
    pub args: Value,
}

/// A run that waits, and that the swarm could not go on with.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StrandedRun {
    /// The run.
    pub run: RunId,
    /// What a resume would say.
    pub why: String,
}

impl SwarmBuilder {
    /// Holds this swarm's mounts and rules against the runs that match the query, whatever its limit,
    /// but for an eval's. It reads the store, and runs no model, tool, hook or agent; like a replay it
    /// needs none.
    ///
    /// # Errors
    /// `INVALID` if the swarm cannot be built; those of the store.
    pub async fn preflight(mut self, runs: &Runs, query: &RunQuery) -> Result<Preflight, Error> {
        self.settings.runs = None;
        let team = Arc::new(self.assemble(Purpose::Replay)?);
        let (mut found, mut changes) = (Preflight::default(), BTreeMap::new());
        let mut query = query.clone().limit(PAGE);
        loop {
            let page = runs.list(&query).await?;
            for summary in page.iter().filter(|run| !run.is_rehearsal) {
                let recording = match read(runs, summary).await {
                    // It has been deleted meanwhile.
                    Err(error) if error.code == ErrorCode::RunNotFound => continue,
                    read => read?,
                };
                let log = Live(Journal::new(recording, None));
                let run = ActiveRun::new(team.clone(), log, RunValues::default(), None);
                found.runs += 1;
                let (judged, unjudged) = changed_calls(
                    &run.context,
                    |agent| find(&team, agent),
                    |call| {
                        note(&mut changes, &summary.run_id, &call);
                    },
                );
                found.calls += judged;
                found.unjudged += unjudged;
                if !summary.status.has_ended()
                    && let Err(error) = check_resumable(&team, &run.journal().state())
                {
                    found.stranded_count += 1;
                    let stranded = StrandedRun { run: summary.run_id.clone(), why: error.message };
                    found
                        .stranded
                        .extend((found.stranded.len() < MAX_STRANDED).then_some(stranded));
                }
            }
            match page.last().filter(|_| page.len() == PAGE) {
                Some(last) => query = query.before(last.run_id.to_string()),
                None => return Ok(Preflight { changes: changes.into_values().collect(), ..found }),
            }
        }
    }
}

/// What a turn inherits is costly to work out, and bears only on calls after outside text.
async fn read(runs: &Runs, run: &RunSummary) -> Result<Recording, Error> {
    let own = Recording::new(&run.run_id, runs.read(&run.run_id, 0, usize::MAX).await?)?;
    let is_untrusted = || {
        let state = own.state();
        state.conversations().any(|(path, _)| state.untrusted(path, u32::MAX).is_some())
    };
    if own.origin().after.is_some() && is_untrusted() {
        runs.recording(&run.run_id).await
    } else {
        Ok(own)
    }
}

fn find(team: &Arc<Team>, agent: &str) -> Option<(Arc<dyn Subtasks>, usize)> {
    match team.definition.positions.get(agent) {
        Some(position) => Some((team.clone(), *position)),
        None => team.members.iter().find_map(|member| find(member.nested.as_ref()?, agent)),
    }
}

type Changes = BTreeMap<(String, Treatment, Treatment), ChangedCalls>;

fn note(
    changes: &mut Changes,
    run: &RunId,
    &ChangedCall { tool, args, was, now }: &ChangedCall<'_>,
) {
    let none = || ChangedCalls { tool: tool.into(), was, now, count: 0, examples: Vec::new() };
    let alike = changes.entry((tool.into(), was, now)).or_insert_with(none);
    alike.count += 1;
    if alike.examples.len() < MAX_EXAMPLES {
        alike.examples.push(PastCall { run: run.clone(), args: args.clone() });
    }
}
