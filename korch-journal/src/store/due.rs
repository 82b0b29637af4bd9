//! How a store goes through its due runs, newest first, without touching those that are not.

/// Runs are indexed in blocks, by their numbers without so many low bits.
pub const DUE_BLOCK_BITS: u32 = 10;
/// Up to so many due runs are read at once and sorted. More are read block by block, so that each
/// page of a listing does not read them all.
const MAX_SORTED: usize = 1 << DUE_BLOCK_BITS;

/// Two indexes of the runs that have a [`due_at`](super::RunSummary::due_at): by that time, and by
/// [block](DUE_BLOCK_BITS) and time. Runs are named by numbers that rise from 0.
pub trait DueIndex {
    /// Why it cannot be read.
    type Error;

    /// Any of the runs that are due by this time, up to `limit`.
    fn due(&self, time: u64, limit: usize) -> Result<Vec<i64>, Self::Error>;

    /// The highest block below this one that has a run with any time.
    fn block_before(&self, block: i64) -> Result<Option<i64>, Self::Error>;

    /// The runs of a block that are due by this time.
    fn due_in(&self, block: i64, time: u64) -> Result<Vec<i64>, Self::Error>;
}

/// The runs that are due by a time, as one of the lists of [`highest_in_all`](super::highest_in_all).
#[derive(Debug)]
pub struct DueCursor {
    time: u64,
    /// In rising order.
    read: Vec<i64>,
    /// The blocks below this one are still to be read.
    unread: i64,
}

impl DueCursor {
    /// A cursor at the newest run.
    pub fn new<I: DueIndex>(index: &I, time: u64) -> Result<Self, I::Error> {
        let mut read = index.due(time, MAX_SORTED + 1)?;
        if read.len() > MAX_SORTED {
            return Ok(Self { time, read: Vec::new(), unread: i64::MAX });
        }
        read.sort_unstable();
        Ok(Self { time, read, unread: 0 })
    }

    /// The newest due run below a number, which must not rise from one call to the next.
    pub fn seek<I: DueIndex>(&mut self, index: &I, before: i64) -> Result<Option<i64>, I::Error> {
        loop {
            self.read.truncate(self.read.partition_point(|run| *run < before));
            if !self.read.is_empty() || self.unread == 0 {
                return Ok(self.read.last().copied());
            }
            let above = self.unread.min((before >> DUE_BLOCK_BITS) + 1);
            let Some(block) = index.block_before(above)? else { return Ok(None) };
            self.read = index.due_in(block, self.time)?;
            self.read.sort_unstable();
            self.unread = block;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::convert::Infallible;

    use super::*;

    const RUNS: i64 = 1_000_000;

    /// A million sleeping runs, of which each `step`th is due. It counts seeks and entries read.
    struct Sleepers {
        step: usize,
        cost: Cell<usize>,
    }

    impl Sleepers {
        fn read(&self, runs: impl Iterator<Item = i64>) -> Result<Vec<i64>, Infallible> {
            let runs: Vec<_> = runs.collect();
            self.cost.set(self.cost.get() + 1 + runs.len());
            Ok(runs)
        }
    }

    impl DueIndex for Sleepers {
        type Error = Infallible;

        fn due(&self, _: u64, limit: usize) -> Result<Vec<i64>, Infallible> {
            self.read((0..RUNS).step_by(self.step).take(limit))
        }

        fn block_before(&self, block: i64) -> Result<Option<i64>, Infallible> {
            Ok(self.read((0..block.min((RUNS >> DUE_BLOCK_BITS) + 1)).rev().take(1))?.pop())
        }

        fn due_in(&self, block: i64, _: u64) -> Result<Vec<i64>, Infallible> {
            let runs = block << DUE_BLOCK_BITS..RUNS.min((block + 1) << DUE_BLOCK_BITS);
            self.read(runs.filter(|run| run % self.step as i64 == 0))
        }
    }

    #[test]
    fn paging_costs_the_same_for_each_due_run_however_many_there_are() {
        for step in [500_000, 1000, 100, 10] {
            let index = Sleepers { step, cost: Cell::new(0) };
            let mut listed: Vec<i64> = Vec::new();
            while listed.last() != Some(&0) {
                let mut page = DueCursor::new(&index, 0).unwrap();
                for _ in 0..256 {
                    let before = listed.last().copied().unwrap_or(i64::MAX);
                    listed.extend(page.seek(&index, before).unwrap());
                }
            }
            assert!(listed.iter().copied().rev().eq((0..RUNS).step_by(step)));
            assert!(index.cost.get() <= 8 * listed.len(), "{step}: {:?}", index.cost);
        }
    }
}
