//! What the runs of a period have spent, by day, by model and by label.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Local, NaiveDate};
use korch::store::{RunQuery, RunSummary};
use korch::{Error, ErrorCode, RunId, Runs, Usage};

use crate::reader::RunReader;

/// The newest runs of a period that are added up.
pub const MAX_RUNS: usize = 100_000;
const PAGE: usize = 1000;
/// For how long one look reads journals. The next look goes on from there.
const READING: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Sums {
    pub total: Usage,
    /// How many runs have spent something.
    pub runs: usize,
    /// Whether the period has more runs than were added up.
    pub is_cut: bool,
    pub by_day: BTreeMap<NaiveDate, Usage>,
    pub by_model: BTreeMap<String, Usage>,
    /// What the runs have spent whose journals are still to be read for their models.
    pub unread: Usage,
    /// By the value of the chosen label, which is empty for a run that lacks it.
    pub by_label: BTreeMap<String, Usage>,
    pub label_names: BTreeSet<String>,
}

/// One run's usage by model. It holds for as long as the run has that total.
struct Split {
    created_at: u64,
    total: Usage,
    models: Vec<(String, Usage)>,
}

/// A summary has no usage by model, so each journal is read for it, and that is kept.
#[derive(Default)]
pub struct Spending(tokio::sync::Mutex<HashMap<RunId, Split>>);

fn day_of(moment: u64) -> NaiveDate {
    let moment = i64::try_from(moment).ok().and_then(DateTime::from_timestamp_millis);
    moment.map_or(NaiveDate::MAX, |it| it.with_timezone(&Local).date_naive())
}

impl Spending {
    /// Adds up the runs that began on the day `first` or later.
    pub async fn since(&self, runs: &Runs, first: NaiveDate, label: &str) -> Result<Sums, Error> {
        let (listed, is_cut) = runs_since(runs, first).await?;
        let mut sums = Sums { is_cut, ..Sums::default() };
        let mut splits = self.0.lock().await;
        if splits.len() > 2 * MAX_RUNS {
            splits.clear();
        }
        let mut reading = Duration::ZERO;
        // Oldest first, or live runs, which are read again and again, could take all the time.
        for mut run in listed.into_iter().rev().filter(|run| run.usage != Usage::default()) {
            let holds = |it: &Split| (it.created_at, it.total) == (run.created_at, run.usage);
            let mut is_read = splits.get(&run.run_id).is_some_and(holds);
            if !is_read && reading < READING {
                let began = Instant::now();
                let split = match split(runs, &run).await {
                    Err(error) if error.code == ErrorCode::RunNotFound => continue,
                    split => split?,
                };
                reading += began.elapsed();
                // It may have gone on since it was listed.
                (run.usage, is_read) = (split.total, true);
                splits.insert(run.run_id.clone(), split);
            }
            let split = splits.get(&run.run_id).filter(|_| is_read);
            sums.add(run, split, label);
        }
        Ok(sums)
    }
}

impl Sums {
    fn add(&mut self, run: RunSummary, split: Option<&Split>, label: &str) {
        self.total += run.usage;
        self.runs += 1;
        *self.by_day.entry(day_of(run.created_at)).or_default() += run.usage;
        let value = run.labels.get(label).cloned().unwrap_or_default();
        *self.by_label.entry(value).or_default() += run.usage;
        let set = run.labels.into_iter().filter(|(_, value)| !value.is_empty());
        self.label_names.extend(set.map(|(name, _)| name));
        let Some(split) = split else { return self.unread += run.usage };
        for (model, usage) in &split.models {
            *self.by_model.entry(model.clone()).or_default() += *usage;
        }
    }
}

/// Newest first, and whether there are more.
async fn runs_since(runs: &Runs, first: NaiveDate) -> Result<(Vec<RunSummary>, bool), Error> {
    let (mut all, mut query) = (Vec::new(), RunQuery::default().limit(PAGE));
    while all.len() < MAX_RUNS {
        let page = runs.list(&query).await?;
        let (before, is_last) = (all.len(), page.len() < PAGE);
        query.before = page.last().map(|run| run.run_id.to_string());
        all.extend(page.into_iter().filter(|run| day_of(run.created_at) >= first));
        if is_last || all.len() == before {
            return Ok((all, false));
        }
    }
    Ok((all, true))
}

async fn split(runs: &Runs, run: &RunSummary) -> Result<Split, Error> {
    let mut configured: HashMap<Arc<str>, String> = HashMap::new();
    let mut spent: HashMap<(Arc<str>, Option<String>), Usage> = HashMap::new();
    let mut reader = RunReader::new(runs, run);
    let reading = reader.read(|state, _, change| {
        configured.extend(change.config.map(|it| (it.agent.clone(), it.model.clone())));
        if let Some((agent, usage)) = change.usage {
            // After a fallback, only the reply knows which model it was.
            let answered = change.step.and_then(|step| match step.kind {
                korch::journal::StepKind::Replied(it) => it.response_model.clone(),
                _ => None,
            });
            let model = answered.map(String::from).or_else(|| configured.get(&agent).cloned());
            *spent.entry((agent, model)).or_default() += usage;
        }
        // A fork's total starts afresh after the steps that it copied.
        if state.summary().usage == Usage::default() {
            spent.clear();
        }
    });
    reading.await?;
    // A summary of earlier turns can be paid for before the agent's first request.
    let named = spent.into_iter().map(|((agent, model), usage)| {
        (model.or_else(|| configured.get(&agent).cloned()).unwrap_or_default(), usage)
    });
    let total = reader.state().summary().usage;
    Ok(Split { created_at: run.created_at, total, models: named.collect() })
}
