//! What an inbox asks of a store beside its pauses.

use std::cmp::Reverse;

use korch_core::Error;

use super::period::{LONGEST_BITS, Period, SHORTEST_BITS};
use super::query::RunQuery;
use super::runs::Runs;
use crate::id::check_id;
use crate::record::{Dismissal, Record, RunEntry};
use crate::state::RunSummary;
use crate::time::timer_now;

impl Runs {
    /// Takes a run off the list of those that [need attention](RunSummary::needs_attention), even if
    /// it has ended. It settles no doubt, and the run can be resumed as before; that puts it back.
    ///
    /// # Errors
    /// `INVALID` unless `seen` is still the run's [`updated_at`](RunSummary::updated_at), so that
    /// nobody dismisses a failure which they have not seen.
    pub async fn dismiss(&self, run: &str, seen: u64, by: Option<&str>) -> Result<(), Error> {
        by.map_or(Ok(()), |name| check_id("decider's name", name))?;
        let by = by.map(|name| self.secrets().mask(name).into_owned());
        let dismissed = RunEntry::Dismissed(Dismissal { seen, by }.into());
        self.store().deliver(run, Record::of_run(dismissed)).await
    }

    /// Up to `limit` of the runs that had a decision in the last 24 days or more, the last decided
    /// first, without rehearsals. Of more than that within 16 seconds it takes the newest runs. The
    /// cost does not grow with the store.
    pub async fn lately_decided(&self, limit: usize) -> Result<Vec<RunSummary>, Error> {
        let present = timer_now() >> LONGEST_BITS;
        let longest = |number| Period { bits: LONGEST_BITS, number };
        let mut periods = Vec::from_iter((present.saturating_sub(2)..=present).map(longest));
        let mut found = Vec::<RunSummary>::new();
        while found.len() < limit
            && let Some(period) = periods.pop()
        {
            let query = RunQuery { decided_in: Some(period), ..RunQuery::default() };
            let mut runs = self.list(&query.limit(limit.saturating_add(1))).await?;
            if runs.len() > limit && period.bits > SHORTEST_BITS {
                periods.extend(period.parts());
            } else {
                runs.retain(|run| found.iter().all(|known| known.run_id != run.run_id));
                runs.sort_by_key(|run| Reverse(run.decided_at));
                found.extend(runs);
            }
        }
        found.truncate(limit);
        Ok(found)
    }
}
