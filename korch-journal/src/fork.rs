//! A new run that begins with the first steps of another.

use std::sync::Arc;

use foldhash::HashSet;
use korch_core::{Error, RunId, Trust};

use crate::digest::Digest;
use crate::path::{Path, StepKey};
use crate::pause::EarlierCall;
use crate::record::{Entry, Fork, Origin, Record, RunEntry, StateUpdate, StepEntry, ToolEntry};
use crate::recording::Recording;
use crate::state::{EffectPhase, RunState, StepState, ToolPhase};

/// The label of a fork of a turn. Its value is the id of that thread.
pub(crate) const FORKED_FROM_THREAD: &str = "forked_from_thread";

impl Recording {
    /// The beginning of a new run that has this one's steps up to and including that number.
    ///
    /// # Errors
    /// `INVALID` if there is no such step.
    pub fn fork(&self, run_id: RunId, step: usize) -> Result<Self, Error> {
        if !self.has_started() {
            return Err(Error::invalid(format!("run {} has not started", self.run_id())));
        }
        let before = &self.records()[..self.end_of_step(step)?];
        let mut then = RunState::new(self.run_id());
        for record in before {
            then.apply(record);
        }
        // A step that was under way starts afresh, so no approval given for it carries over.
        let under_way = steps_under_way(&then);
        let undone = updates_to_undo(before, &under_way);
        let copied = before.iter().filter(|record| match &record.entry {
            Entry::Run(
                RunEntry::Created(_)
                | RunEntry::Stopped(_)
                | RunEntry::Cancelled
                | RunEntry::Dismissed(_)
                | RunEntry::Followed,
            ) => false,
            Entry::Run(RunEntry::StateUpdated(update)) => !undone.contains(&update.id),
            // The work behind a handle is the original's to wait for, and to cancel.
            Entry::Step(_, StepEntry::Tool(ToolEntry::HandleKept(_))) => false,
            Entry::Step(key, _) => !under_way.contains(key),
            Entry::Run(_) | Entry::Agent(..) => true,
        });

        let origin = Origin {
            nonce: Digest::random(),
            forked_from: Some((self.run_id().clone(), step)),
            thread: None,
            ..Origin::clone(self.origin())
        };
        let mut fork = Self::begin(run_id, origin.into());
        fork.extend(copied.cloned());
        // So that deleting the thread finds every run that holds its words.
        fork.extend(self.origin().thread.as_ref().map(|thread| {
            let label = [(FORKED_FROM_THREAD.into(), thread.id.to_string())];
            Record::of_run(RunEntry::Labelled(Arc::new(label.into())))
        }));
        let side_effects = self.side_effects_after(&fork.state());
        fork.extend([Record::of_run(RunEntry::Forked(Arc::new(Fork {
            side_effects,
            is_news: false,
        })))]);
        Ok(fork)
    }

    /// Tells a fork of this run of the side effects that have been made here since it began.
    pub fn news_for_fork(&self, fork: &RunState) -> Option<Record> {
        let (_, step) = fork.origin().forked_from.as_ref()?;
        let afresh = self.fork(self.run_id().clone(), *step).ok()?.state();
        let news = afresh.forked_with().filter(|call| !fork.knows_forked(call));
        let side_effects: Vec<_> = news.cloned().collect();
        (!side_effects.is_empty()).then(|| {
            Record::of_run(RunEntry::Forked(Arc::new(Fork { side_effects, is_news: true })))
        })
    }

    /// How many records there are up to the end of a step. Step 0 ends before any agent starts.
    fn end_of_step(&self, step: usize) -> Result<usize, Error> {
        if step == 0 {
            let is_preamble = |record: &&Record| record.path().is_none();
            return Ok(self.records().iter().take_while(is_preamble).count());
        }
        let ends = self.changes().enumerate().filter(|(_, (_, change))| change.step.is_some());
        let ends: Vec<_> = ends.map(|(position, _)| position + 1).collect();
        ends.get(step - 1).copied().ok_or_else(|| {
            let run = self.run_id();
            Error::invalid(format!("run {run} has {} steps, so none is number {step}", ends.len()))
        })
    }

    /// The side effects that this run, or its own original, made and that the fork has not got.
    pub(crate) fn side_effects_after(&self, fork: &RunState) -> Vec<EarlierCall> {
        let original = self.state();
        let updating: HashSet<_> = updates_in(self.records()).map(|it| &it.step).collect();
        let mut side_effects = Vec::new();
        for (path, conversation) in original.conversations() {
            for (number, step) in conversation.steps() {
                let key = StepKey(path.clone(), number);
                if fork.side_effect(&key).is_none()
                    && let Some(call) = original.side_effect(&key)
                {
                    let run = Some(self.run_id().clone());
                    let asked =
                        original.asked_args(&key).filter(|it| call.args.as_ref() != Some(it));
                    let is_untrusted = original.untrusted(path, number).is_some();
                    // A result alone would not bring its update along.
                    let result = result_of(step, is_untrusted).filter(|_| !updating.contains(&key));
                    side_effects.push(EarlierCall { asked, result, run, ..call });
                }
            }
        }
        // What this run took over from its own original, but for what the copied steps settled.
        let taken_over = original.forked_with().filter(|call| !fork.has_settled(call));
        side_effects.extend(taken_over.cloned());
        side_effects
    }
}

/// What a person could reuse. A result that was withheld stays so. One that may pass on outside text
/// from a closed tool would come back as trusted.
fn result_of(step: &StepState, is_untrusted: bool) -> Option<String> {
    match step {
        StepState::Tool(tool) => match &tool.phase {
            ToolPhase::Done(it) if is_untrusted && it.result.trust == Trust::Unknown => None,
            ToolPhase::Done(it) if it.result.error.is_none() => Some(it.whole_text().into()),
            _ => None,
        },
        StepState::Effect(effect) => match &effect.phase {
            EffectPhase::Done(value) if !is_untrusted => Some(value.to_string()),
            _ => None,
        },
        _ => None,
    }
}

fn updates_in(records: &[Record]) -> impl DoubleEndedIterator<Item = &StateUpdate> {
    records.iter().filter_map(|record| match &record.entry {
        Entry::Run(RunEntry::StateUpdated(update)) => Some(&**update),
        _ => None,
    })
}

/// The updates of steps that start afresh. One that a finished step has built on has to stay, and
/// its step then finds it made, as after a crash.
fn updates_to_undo(records: &[Record], under_way: &HashSet<StepKey>) -> HashSet<Digest> {
    let (mut built_on, mut undone) = (HashSet::default(), HashSet::default());
    for update in updates_in(records).rev() {
        if under_way.contains(&update.step) && !built_on.contains(&update.key) {
            undone.insert(update.id);
        } else {
            built_on.insert(&update.key);
        }
    }
    undone
}

/// The steps that have begun, and that their agents have not got past.
fn steps_under_way(state: &RunState) -> HashSet<StepKey> {
    let has_ended = |path: &Path| {
        path.outward().filter_map(|path| state.conversation(path)).any(|it| it.ending().is_some())
    };
    let mut under_way = HashSet::default();
    for (path, conversation) in state.conversations().filter(|(path, _)| !has_ended(path)) {
        let mut newest_first = conversation.steps().rev();
        let last = newest_first.next();
        // The calls of one reply are under way together.
        let is_call = |(_, step): &(u32, &StepState)| matches!(step, StepState::Tool(_));
        let beside =
            newest_first.take_while(|step| is_call(step) && last.as_ref().is_some_and(is_call));
        let open = last.into_iter().chain(beside).filter(|(_, step)| !step.has_ended());
        under_way.extend(open.map(|(number, _)| StepKey(path.clone(), number)));
    }
    under_way
}
