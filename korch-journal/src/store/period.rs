use crate::state::RunSummary;

/// A store lists runs in the order they were made. To find those that were decided last, each is
/// indexed under the periods that hold its latest decision, from 12 days down to 16 seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Period {
    /// It lasts two to the power of this many milliseconds.
    pub bits: u32,
    pub number: u64,
}

pub(super) const LONGEST_BITS: u32 = 30;
pub(super) const SHORTEST_BITS: u32 = 14;
const PART_BITS: u32 = 4;

impl Period {
    pub fn of_decision(run: &RunSummary) -> impl Iterator<Item = Self> {
        run.decided_at.filter(|_| !run.is_rehearsal).into_iter().flat_map(|time| {
            let lengths = (SHORTEST_BITS..=LONGEST_BITS).step_by(PART_BITS as usize);
            lengths.map(move |bits| Self { bits, number: time >> bits })
        })
    }

    pub fn parts(self) -> impl Iterator<Item = Self> {
        let (bits, first) = (self.bits - PART_BITS, self.number << PART_BITS);
        (first..first + (1 << PART_BITS)).map(move |number| Self { bits, number })
    }
}
