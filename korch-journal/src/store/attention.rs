//! What an inbox asks of a store beside its pauses.

use std::cmp::Reverse;

use korch_core::Error;

use super::query::RunQuery;
use super::runs::Runs;
use crate::id::check_id;
use crate::record::{Dismissal, Record, RunEntry};
use crate::state::RunSummary;
use crate::time::timer_now;

/// A store lists runs in the order they were made. To find those that were decided last, each is
/// indexed under the periods that hold its latest decision, from 12 days down to 16 seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Period {
    /// It lasts two to the power of this many milliseconds.
    pub bits: u32,
    pub number: u64,
}

const LONGEST_BITS: u32 = 30;
const SHORTEST_BITS: u32 = 14;
const PART_BITS: u32 = 4;

impl Period {
    pub fn of_decision(run: &RunSummary) -> impl Iterator<Item = Self> {
        run.decided_at.filter(|_| !run.is_rehearsal).into_iter().flat_map(|time| {
            let lengths = (SHORTEST_BITS..=LONGEST_BITS).step_by(PART_BITS as usize);
            lengths.map(move |bits| Self { bits, number: time >> bits })
        })
    }

    fn parts(self) -> impl Iterator<Item = Self> {
        let (bits, first) = (self.bits - PART_BITS, self.number << PART_BITS);
        (first..first + (1 << PART_BITS)).map(move |number| Self { bits, number })
    }
}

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
