//! Which threads there are, and which of them the console can send to.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use korch::store::{RunQuery, RunSummary};
use korch::{Error, Runs, Status};

use crate::swarm::Source;
use crate::ui::reply::Problem;

/// Fewer threads than this are each looked up, however many other runs lie between them.
const FEW: usize = 100;
const PAGE: usize = 256;

pub struct Listed {
    pub id: Arc<str>,
    /// The beginning of its first message.
    pub title: String,
    /// That of the turn which is under way, or else of the latest.
    pub status: Status,
    pub active_at: u64,
}

/// The threads from this position on, the one with the latest message first.
pub async fn latest_active(runs: &Runs, from: usize, limit: usize) -> Result<Vec<Listed>, Error> {
    let mut listed = Vec::new();
    let latest = latest_turns(runs, from.saturating_add(limit)).await?;
    for latest in latest.into_iter().skip(from).take(limit) {
        let Some(id) = latest.thread else { continue };
        let first = runs.list(&RunQuery::default().thread(&*id).first_turns()).await?.pop();
        let under_way = match latest.is_unstarted {
            true => runs.thread(&id).unfinished().await?.first().map(|turn| turn.status),
            false => None,
        };
        listed.push(Listed {
            id,
            title: first.map(|first| first.objective).unwrap_or_default(),
            status: under_way.unwrap_or(latest.status),
            active_at: latest.created_at,
        });
    }
    Ok(listed)
}

/// The latest run of each thread, newest first: at least so many, if there are.
async fn latest_turns(runs: &Runs, wanted: usize) -> Result<Vec<RunSummary>, Error> {
    let mut latest = Vec::new();
    let first_turns = runs.list(&RunQuery::default().first_turns().limit(FEW)).await?;
    if first_turns.len() < FEW {
        for id in first_turns.into_iter().filter_map(|first| first.thread) {
            latest.extend(runs.thread(id).latest().await?);
        }
        latest.sort_by_key(|run| Reverse(run.created_at));
        return Ok(latest);
    }
    let (mut query, mut seen) = (RunQuery::default().limit(PAGE), HashSet::new());
    while latest.len() < wanted {
        let page = runs.list(&query).await?;
        let Some(last) = page.last() else { break };
        query = query.before(last.run_id.as_str());
        let is_new = |run: &RunSummary| run.thread.clone().is_some_and(|id| seen.insert(id));
        latest.extend(page.into_iter().filter(is_new));
    }
    Ok(latest)
}

/// The swarm that answers in the thread of this latest run, or why the thread is read-only.
pub async fn source_for(runs: &Runs, latest: &RunSummary) -> Result<Source, Problem> {
    let origin = runs.thread("").origin_of(&latest.run_id).await?;
    let why = match Source::of(latest) {
        _ if latest.is_rehearsal => "it is a rehearsal, such as an eval's".into(),
        None => "a program made it, and only that program has its swarm".into(),
        Some(source) if !source.file.is_file() => {
            format!("its swarm file {} is gone", source.file.display())
        }
        Some(_) if origin.client.is_some() => {
            "its sender brings tools or context that the console does not have".into()
        }
        Some(_) if runs.is_on_engine(&latest.run_id).await? => {
            "its turns run on Temporal, where the console starts nothing".into()
        }
        Some(source) => return Ok(source),
    };
    Err(Problem::new(format_args!("This chat is read-only: {why}.")))
}
