//! What a run waits for beside people, and what people have allowed.

use std::sync::Arc;

use super::run::{PauseState, Resolution, RunState};
use crate::decision::{Grant, ReportedDecision};
use crate::path::Path;
use crate::pause::Pause;
use crate::record::{Entry, Receipt, Record, Signal, StepEntry};

impl RunState {
    /// The number that a wait for this signal gets if it begins now: that of the oldest signal of
    /// the name which no wait has got. So waits that are open when one comes are all ended by it.
    pub fn next_signal(&self, name: &str) -> usize {
        self.incidents().alarms.next_signal(name)
    }

    /// The pauses of a conversation and of all that work for it, open or not.
    pub fn pauses_within(&self, path: &Path) -> Vec<&PauseState> {
        let Some(incidents) = self.incidents.as_ref().filter(|it| !it.pauses.is_empty()) else {
            return Vec::new();
        };
        let prefix = format!("{path}/");
        let inner = incidents.pauses_of_path.range(prefix.clone()..);
        let inner = inner.take_while(|(path, _)| path.starts_with(&prefix)).map(|(_, it)| it);
        let positions = incidents.pauses_of_path.get(path.as_str()).into_iter().chain(inner);
        positions.flatten().map(|position| &incidents.pauses[*position]).collect()
    }

    /// The signal of this name and number, if it has come.
    pub fn signal(&self, name: &str, number: usize) -> Option<&Arc<Signal>> {
        self.incidents().alarms.signal(name, number)
    }

    /// When an open pause is next to end by itself: 0 if its signal has come.
    pub fn next_alarm(&self) -> Option<u64> {
        let alarms = &self.incidents().alarms;
        alarms.ready.keys().next().map(|_| 0).or_else(|| Some(alarms.deadlines.first()?.0))
    }

    /// Whether a wait that is for no person will have ended by this time.
    pub fn has_wait_due_by(&self, time: u64) -> bool {
        let alarms = &self.incidents().alarms;
        let mut due = alarms.deadlines.range(..=(time, usize::MAX));
        !alarms.ready.is_empty() || due.any(|(_, at)| !self.pause_at(*at).needs_person())
    }

    /// The record that ends a pause whose signal has come, or else whose time has. A signal is late
    /// only if both its sender's clock and this one say so.
    pub fn due_alarm(&self, now: u64) -> Option<Record> {
        let alarms = &self.incidents().alarms;
        let (pause, is_signalled) = match alarms.ready.first_key_value() {
            Some((at, is_in_time)) => {
                let pause = self.pause_at(*at);
                (pause, *is_in_time || pause.until.is_none_or(|until| now < until))
            }
            None => {
                let (_, at) = alarms.deadlines.first().filter(|(until, _)| *until <= now)?;
                (self.pause_at(*at), false)
            }
        };
        let entry = if is_signalled {
            let (name, number) = (pause.signal.clone()?, pause.signal_number);
            StepEntry::Signalled(Receipt { pause: pause.id.clone(), name, number }.into())
        } else {
            StepEntry::Expired(pause.id.clone())
        };
        Some(Record { at: now, entry: Entry::Step(pause.key(), entry) })
    }

    fn pause_at(&self, position: usize) -> &Pause {
        &self.incidents().pauses[position].pause
    }

    /// The tools that people have allowed to run unasked.
    pub fn grants(&self) -> &[Grant] {
        &self.incidents().grants
    }

    /// Who decided what, oldest first. Those of one millisecond are in the order of their pauses,
    /// since a run's driver may learn of them in another order than the store has.
    pub fn decisions(&self) -> impl Iterator<Item = ReportedDecision> {
        let mut decisions = Vec::from_iter(self.pauses().filter_map(|state| match state {
            PauseState { pause, resolution: Some((Resolution::Decided(decided), at)), .. } => {
                Some(ReportedDecision {
                    pause: pause.id.clone(),
                    tool: pause.tool.clone(),
                    decision: decided.decision.clone(),
                    by: decided.by.clone(),
                    at: *at,
                })
            }
            _ => None,
        }));
        decisions.sort_by_key(|decision| decision.at);
        decisions.into_iter()
    }
}
