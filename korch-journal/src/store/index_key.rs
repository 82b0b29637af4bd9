//! How a store finds the runs of a thread or a label.

use std::collections::BTreeSet;

use sha2::{Digest as _, Sha256};

use super::period::Period;
use super::query::RunQuery;
use crate::state::RunSummary;

/// Stands for a thread, a label or another trait of runs in a store's index. It is a digest, so text of any kind and length
/// fits in an index, and none of it is copied there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IndexKey(pub [u8; 16]);

impl IndexKey {
    /// The key of a thread.
    pub fn thread(id: &str) -> Self {
        Self::digest(&[id])
    }

    /// The keys under which a run is found.
    pub fn of_run(run: &RunSummary) -> BTreeSet<Self> {
        let labels = run.labels.iter().map(Self::label);
        let thread = run.thread.as_deref().map(Self::thread);
        let keys = labels.chain(thread).chain(run.begins_thread().then(Self::first_turns));
        let keys = keys.chain(run.needs_attention().then(Self::attention));
        keys.chain(Period::of_decision(run).map(Self::period)).collect()
    }

    /// Keys end to end, as a run's row lists them.
    pub fn pack(keys: &BTreeSet<Self>) -> Vec<u8> {
        keys.iter().flat_map(|key| key.0).collect()
    }

    /// Whether a change of its summary may have changed a run's [keys](Self::of_run).
    pub fn may_differ(before: &RunSummary, after: &RunSummary) -> bool {
        (&before.labels, &before.thread, before.needs_attention(), before.decided_at)
            != (&after.labels, &after.thread, after.needs_attention(), after.decided_at)
    }

    /// The keys that each run which matches the query has.
    pub fn of_query(query: &RunQuery) -> Vec<Self> {
        let thread = query.thread.as_deref().map(Self::thread);
        let labels = query.labels.iter().map(Self::label);
        let keys =
            thread.into_iter().chain(labels).chain(query.first_turns.then(Self::first_turns));
        let keys = keys.chain(query.needs_attention.then(Self::attention));
        keys.chain(query.decided_in.map(Self::period)).collect()
    }

    // Three texts, so that neither is the key of a thread or a label.
    fn attention() -> Self {
        Self::digest(&["attention", "", ""])
    }

    fn period(Period { bits, number }: Period) -> Self {
        Self::digest(&["decided", &bits.to_string(), &number.to_string()])
    }

    fn first_turns() -> Self {
        Self::digest(&[])
    }

    pub(super) fn label((name, value): (&String, &String)) -> Self {
        Self::digest(&[name, value])
    }

    pub(super) fn digest(texts: &[&str]) -> Self {
        let mut hasher = Sha256::new();
        for text in texts {
            hasher.update((text.len() as u64).to_be_bytes());
            hasher.update(text);
        }
        let hash = hasher.finalize();
        Self(std::array::from_fn(|index| hash[index]))
    }
}

/// The highest number below `before` that is in each of some sorted lists. `seek` gives the highest
/// of one list below a number.
///
/// Each list skips to where the last one stood (a leapfrog join), so going through all that they
/// have in common costs no more seeks in any of them than the shortest has entries.
///
/// # Errors
/// Those of `seek`.
pub fn highest_in_all<L, E>(
    lists: &[L],
    mut before: i64,
    mut seek: impl FnMut(&L, i64) -> Result<Option<i64>, E>,
) -> Result<Option<i64>, E> {
    let mut agreeing = 0;
    for list in lists.iter().cycle() {
        let Some(found) = seek(list, before)? else { break };
        agreeing = if found + 1 == before { agreeing + 1 } else { 1 };
        if agreeing == lists.len() {
            return Ok(Some(found));
        }
        before = found + 1;
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_adds_no_seeks_to_a_short_one() {
        let every: BTreeSet<i64> = (0..10_000).collect();
        let few = BTreeSet::from([3, 4, 5_000, 20_000]);
        for lists in [[&every, &few], [&few, &every]] {
            let mut seeks = 0;
            let mut seek = |list: &&BTreeSet<i64>, before| {
                seeks += 1;
                Ok::<_, ()>(list.range(..before).next_back().copied())
            };
            let mut next = |before| highest_in_all(&lists, before, &mut seek).unwrap();
            let common: Vec<_> = std::iter::successors(next(i64::MAX), |it| next(*it)).collect();
            assert_eq!(common, [5_000, 4, 3]);
            assert!(seeks <= 12, "{seeks}");
        }
    }
}
