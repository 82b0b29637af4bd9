//! What needs a person. The inbox shows it and the navigation counts it.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use korch::journal::{Path, now};
use korch::store::{RunQuery, RunSummary};
use korch::{Error, ErrorCode, Pause, RunId, Status};
use parking_lot::Mutex;

use super::Console;
use super::drives::Pending;
use crate::pause::is_over;

/// How long a run that can go on is left to whoever resumes it, before it is taken for stuck.
const PATIENCE_MS: u64 = 10_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Trouble {
    Failed,
    CutOff,
    /// It could go on, and no process takes it.
    Stuck,
    InDoubt,
}

pub struct Waiting {
    /// By run, the oldest first, and within a run by item.
    pub pauses: Vec<(RunId, Pause)>,
    /// The latest first.
    pub runs: Vec<(RunSummary, Trouble)>,
}

/// Whether a run has calls in doubt, as of its time of update. To find out takes its journal.
#[derive(Default)]
pub struct KnownDoubts(Mutex<HashMap<(RunId, u64), bool>>);

impl KnownDoubts {
    const MAX: usize = 4096;
}

impl Waiting {
    /// At most `limit` of each.
    pub async fn find(console: &Console, limit: usize) -> Result<Self, Error> {
        Ok(Self { pauses: pauses(console, limit).await?, runs: troubled(console, limit).await? })
    }

    pub fn count(&self) -> usize {
        self.pauses.len() + self.runs.len()
    }
}

/// `None` for a run that has been deleted since it was listed.
pub fn unless_deleted<T>(read: Result<T, Error>) -> Result<Option<T>, Error> {
    match read {
        Err(error) if error.code == ErrorCode::RunNotFound => Ok(None),
        read => read.map(Some),
    }
}

async fn pauses(console: &Console, limit: usize) -> Result<Vec<(RunId, Pause)>, Error> {
    // Each run with its place in the order.
    let mut runs = HashMap::new();
    let mut asked = limit;
    loop {
        let mut pauses = console.runs.open_pauses(asked).await?;
        let is_all = pauses.len() < asked;
        for (run, _) in &pauses {
            let place = runs.len();
            if let Entry::Vacant(entry) = runs.entry(run.clone()) {
                entry.insert((place, unless_deleted(console.runs.summary(run).await)?));
            }
        }
        pauses.retain(|(run, pause)| {
            let is_heard = |run: &RunSummary| !pause.live || run.status == Status::Running;
            !is_over(pause)
                && runs[run].1.as_ref().is_some_and(|it| !it.is_rehearsal && is_heard(it))
        });
        if is_all || pauses.len() >= limit {
            pauses.truncate(limit);
            pauses.sort_by_cached_key(|(run, pause)| (runs[run].0, items_of(&pause.path)));
            return Ok(pauses);
        }
        asked = asked.saturating_mul(2);
    }
}

/// The path up to each item that it lies in, with that item's number.
fn items_of(path: &Path) -> Vec<(String, usize)> {
    let item = |part: &str| {
        let (before, number) = part.rsplit_once('[')?;
        Some((before.to_owned(), number.parse().ok()?))
    };
    path.as_str().split(']').filter_map(item).collect()
}

async fn troubled(console: &Console, limit: usize) -> Result<Vec<(RunSummary, Trouble)>, Error> {
    let all = RunQuery::default().limit(limit);
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    for mut query in [
        all.clone().needing_attention(),
        all.clone().status(Status::Interrupted),
        all.clone().due_by(now()),
        all.status(Status::Queued),
    ] {
        let enough = found.len() + limit;
        loop {
            let page = console.runs.list(&query).await?;
            query.before = page.get(limit - 1).map(|last| last.run_id.to_string());
            for run in page.into_iter().filter(|run| seen.insert(run.run_id.clone())) {
                let trouble = unless_deleted(trouble_of(console, &run).await)?.flatten();
                found.extend(trouble.map(|trouble| (run, trouble)));
            }
            if query.before.is_none() || found.len() >= enough {
                break;
            }
        }
    }
    found.sort_by_key(|(run, _)| Reverse(run.updated_at));
    found.truncate(limit);
    Ok(found)
}

async fn trouble_of(console: &Console, run: &RunSummary) -> Result<Option<Trouble>, Error> {
    let pending = console.drives.pending(run);
    let is_seen_to = run.is_held || matches!(pending, Some(Pending::Watching | Pending::Starting));
    if run.is_dismissed || run.is_rehearsal || is_seen_to {
        return Ok(None);
    }
    let since = run.updated_at.max(run.due_at.max(run.decided_at).unwrap_or_default());
    let is_overdue = pending.is_some() || now().saturating_sub(since) > PATIENCE_MS;
    Ok(match run.status {
        Status::Failed if !run.is_followed => Some(Trouble::Failed),
        Status::Interrupted => Some(Trouble::CutOff),
        _ if is_overdue && console.runs.can_go_on(run).await? => Some(Trouble::Stuck),
        _ if run.may_have_doubts && has_doubts(console, run).await? => Some(Trouble::InDoubt),
        _ => None,
    })
}

async fn has_doubts(console: &Console, run: &RunSummary) -> Result<bool, Error> {
    let (known, key) = (&console.doubts.0, (run.run_id.clone(), run.updated_at));
    if let Some(has_doubts) = known.lock().get(&key) {
        return Ok(*has_doubts);
    }
    let has_doubts = !console.runs.state(&run.run_id).await?.unasked_doubts(false).is_empty();
    if !has_doubts && run.is_final() {
        // Or each false alarm would be read again at each start. If this fails, that is all.
        _ = console.runs.dismiss(&run.run_id, run.updated_at, None).await;
    }
    let mut known = known.lock();
    if known.len() >= KnownDoubts::MAX {
        known.clear();
    }
    known.insert(key, has_doubts);
    Ok(has_doubts)
}
