use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{Digest, Entry, Origin, Path, Record, Recording};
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
        let under_way = under_way(before);
        let kept = before.iter().filter(|record| match record.entry {
            Entry::Stopped(_) | Entry::Cancelled => false,
            _ => !under_way.contains(&(&record.path, record.step)),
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

/// The steps that have begun in these records, and that their agents have not got past.
fn under_way(records: &[Record]) -> HashSet<(&Path, u32)> {
    let (mut open, mut named, mut ended) =
        (HashSet::default(), HashMap::default(), HashSet::default());
    for Record { path, step, entry, .. } in records {
        // Named steps come one at a time, and some, such as a branch, record no end.
        if let Some(earlier) = named.get(path).filter(|earlier| step > *earlier) {
            open.remove(&(path, *earlier));
        }
        match entry {
            Entry::Ended(_) => _ = ended.insert(path.as_str()),
            Entry::Decided { .. } => {}
            _ if *step == 0 || finishes_step(entry) => _ = open.remove(&(path, *step)),
            _ => _ = open.insert((path, *step)),
        }
        if matches!(entry, Entry::Named(_)) {
            named.insert(path, *step);
        }
    }
    open.retain(|(path, _)| !path.outward().any(|around| ended.contains(around)));
    open
}

fn is_preamble(entry: &Entry) -> bool {
    matches!(entry, Entry::Created(_) | Entry::Inherited(_) | Entry::Opened { .. })
}

fn finishes_step(entry: &Entry) -> bool {
    use Entry::{Faulted, Passed, Replied, Result, Told, Value};
    matches!(entry, Told(_) | Replied { .. } | Result(_) | Passed | Value(_) | Faulted(_))
}
