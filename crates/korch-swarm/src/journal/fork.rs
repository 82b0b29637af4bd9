use std::sync::Arc;

use foldhash::HashSet;

use super::{Digest, Entry, Origin, Record, Recording};
use crate::Error;

impl Recording {
    /// The beginning of a new run that has this one's steps up to and including that number.
    pub(crate) fn fork(&self, run_id: String, step: usize) -> Result<Self, Error> {
        let steps = self.steps();
        let end = match step.checked_sub(1).map(|index| steps.get(index)) {
            Some(Some(last)) => last.record + 1,
            None => self.records.iter().take_while(|record| is_preamble(&record.entry)).count(),
            Some(None) => {
                let (run, count) = (self.run_id(), steps.len());
                return Err(Error::invalid(format!(
                    "run {run} has {count} steps, so none is number {step}"
                )));
            }
        };
        let before = &self.records[1..end];

        // A step that was under way starts afresh, so no approval given for it carries over.
        let finished = before.iter().filter(|record| finishes_step(&record.entry));
        let finished: HashSet<_> = finished.map(|record| (&record.path, record.step)).collect();
        let kept = before.iter().filter(|record| match record.entry {
            Entry::Stopped(_) | Entry::Cancelled => false,
            _ => record.step == 0 || finished.contains(&(&record.path, record.step)),
        });

        let origin = Arc::new(Origin {
            nonce: Digest::random(),
            forked_from: Some((self.run_id().into(), step)),
            ..Origin::clone(self.origin())
        });
        let created = Record::of_run(Entry::Created(origin.clone()));
        Ok(Self::with_origin(
            run_id,
            origin,
            std::iter::once(created).chain(kept.cloned()).collect(),
        ))
    }
}

fn is_preamble(entry: &Entry) -> bool {
    matches!(entry, Entry::Created(_) | Entry::Inherited(_) | Entry::Opened { .. })
}

fn finishes_step(entry: &Entry) -> bool {
    use Entry::{Faulted, Passed, Replied, Result, Told, Value};
    matches!(entry, Told(_) | Replied { .. } | Result(_) | Passed | Value(_) | Faulted(_))
}
