//! How long a run has been driven.

use crate::record::{Entry, Record, RunEntry, StepEntry};

/// Counts only the time in which a process drove the run, in milliseconds. A night's pause adds
/// nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    elapsed: u64,
    /// The moment that counts as zero, while the run is driven.
    zero: Option<u64>,
}

impl Clock {
    /// The time up to the driver's latest record.
    pub fn elapsed(self) -> u64 {
        self.elapsed
    }

    /// The time up to this moment, in milliseconds since 1970, if the last driver has not died.
    pub fn at(self, moment: u64) -> u64 {
        self.zero.map_or(0, |zero| moment.saturating_sub(zero)).max(self.elapsed)
    }

    pub(super) fn apply(&mut self, record: &Record) {
        use StepEntry::{Decided, Expired, Signalled, Withdrawn};
        match &record.entry {
            Entry::Run(RunEntry::Opened(_)) => {
                self.zero = Some(record.at.saturating_sub(self.elapsed));
            }
            Entry::Run(RunEntry::Stopped(_)) => {
                self.elapsed = self.at(record.at);
                self.zero = None;
            }
            // These also come when the driver has long been dead.
            Entry::Run(_)
            | Entry::Step(_, Decided(_) | Signalled(_) | Expired(_) | Withdrawn(_)) => {}
            Entry::Agent(..) | Entry::Step(..) => self.elapsed = self.at(record.at),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{AgentEntry, Stop};
    use crate::status::Status;

    #[test]
    fn only_the_time_with_a_driver_counts() {
        let opened = || Entry::Run(RunEntry::Opened(None));
        let work = || Entry::Agent("a".into(), AgentEntry::Started("a".into()));
        let mut clock = Clock::default();
        for (at, entry, elapsed) in [
            (1000, opened(), 0),
            (1010, Entry::Run(RunEntry::Stopped(Stop::new(Status::Paused).into())), 10),
            (5000, opened(), 10),
            (5020, work(), 30),
            // The driver has died.
            (7000, Entry::Run(RunEntry::Forked(Default::default())), 30),
            (8000, opened(), 30),
            (8005, work(), 35),
            (9000, Entry::Run(RunEntry::Cancelled), 35),
        ] {
            clock.apply(&Record { at, entry });
            assert_eq!(clock.elapsed(), elapsed, "at {at}");
        }
        assert_eq!(clock.at(8100), 130);
    }
}
