//! Finds runs by the words of their whole objectives.

use korch_core::{Error, ErrorCode};

use super::query::RunQuery;
use super::runs::{PAGE, Runs};
use crate::record::{Entry, RunEntry};
use crate::state::RunSummary;

impl Runs {
    pub(super) async fn search(
        &self,
        query: &RunQuery,
        words: &str,
    ) -> Result<Vec<RunSummary>, Error> {
        let mut sieve = query.clone().limit(PAGE);
        let stretches = words.split(|it: char| !it.is_ascii() || it.is_whitespace());
        sieve.search = stretches.max_by_key(|it| it.len()).map(String::from);
        // Upper case, since `ς` and `σ` have the same one.
        let words = Vec::from_iter(words.split_whitespace().map(str::to_uppercase));
        let mut found = Vec::new();
        loop {
            let page = self.store().list(&sieve).await?;
            let last = page.last().filter(|_| page.len() == PAGE);
            sieve.before = last.map(|run| run.run_id.to_string());
            for run in page {
                if found.len() < query.limit && self.holds(&run, &words).await? {
                    found.push(run);
                }
            }
            if found.len() == query.limit || sieve.before.is_none() {
                return Ok(found);
            }
        }
    }

    async fn holds(&self, run: &RunSummary, words: &[String]) -> Result<bool, Error> {
        let has_all = |objective: &str| {
            let fields = [run.run_id.as_str(), objective].map(str::to_uppercase);
            words.iter().all(|word| fields.iter().any(|field| field.contains(word)))
        };
        let is_in_summary = has_all(&run.objective);
        if is_in_summary || !run.may_be_cut() {
            return Ok(is_in_summary);
        }
        let first = match self.read(&run.run_id, 0, 1).await {
            Err(error) if error.code == ErrorCode::RunNotFound => return Ok(false),
            read => read?,
        };
        Ok(first.iter().any(|record| {
            matches!(&record.entry, Entry::Run(RunEntry::Created(it)) if has_all(&it.objective.text))
        }))
    }
}
