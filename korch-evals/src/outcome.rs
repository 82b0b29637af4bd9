//! What came of one try of a case, as scorers read it.

use std::borrow::Cow;
use std::collections::HashSet;

use korch_core::{Error, Usage};
use korch_journal::state::StepState;
use korch_journal::{Entry, Recording, Report, RunEntry, Status};
use korch_swarm::NO_ANSWER;
use serde::Serialize;
use serde_json::Value;

use crate::recorded::Recorded;

/// What came of one try of a case.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The report of its last turn.
    pub report: Report,
    /// The journal of each turn.
    pub turns: Vec<Recording>,
    /// The calls of all agents and scripts in all turns, in the order that they were asked for.
    pub calls: Vec<Call>,
    /// The tool or step of each call that the case had no answer for.
    pub unanswered: Vec<String>,
    /// How many model calls were made.
    pub steps: usize,
    /// What they cost.
    pub usage: Usage,
    /// How long its runs were driven, in milliseconds.
    pub ms: u64,
}

/// A call that an agent asked for.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Call {
    /// The tool.
    pub tool: String,
    /// The arguments.
    pub args: Value,
    /// Whether it reached neither its tool nor a person, as one that is denied or invalid.
    pub is_refused: bool,
}

impl Outcome {
    /// What came of these turns. `None` if there are none.
    pub fn of(mut turns: Vec<Recording>) -> Option<Self> {
        let last = turns.last_mut()?;
        if let Some(paused) = as_paused(last) {
            *last = paused;
        }
        let mut outcome = Self {
            report: last.report(),
            turns: Vec::new(),
            calls: Vec::new(),
            unanswered: Vec::new(),
            steps: 0,
            usage: Usage::default(),
            ms: 0,
        };
        turns.iter().for_each(|turn| outcome.add(turn));
        Some(Self { turns, ..outcome })
    }

    fn add(&mut self, turn: &Recording) {
        let mut given = Recorded::default();
        let state = given.add(turn);
        self.usage += state.summary().usage;
        self.ms += state.clock().elapsed();

        let mut seen = HashSet::new();
        for record in turn.records() {
            let Entry::Step(key, _) = &record.entry else { continue };
            let conversation = state.conversation(key.0.as_str()).filter(|_| seen.insert(key));
            let Some(conversation) = conversation else { continue };
            match conversation.step(key.1) {
                Some(StepState::Model(_)) => self.steps += 1,
                Some(StepState::Tool(step)) => {
                    self.calls.extend(conversation.call_of(step).map(|call| Call {
                        tool: call.name.clone(),
                        args: conversation.args_of(step).unwrap_or_default(),
                        is_refused: step.tried.is_none() && step.approval.is_none(),
                    }));
                }
                _ => {}
            }
        }

        let lacks_answer = |error: &str| error.ends_with(NO_ANSWER);
        let calls = given.calls.iter().filter(|call| {
            call.outcome.result.error.is_some() && lacks_answer(call.outcome.whole_text())
        });
        let steps =
            given.steps.iter().filter(|(_, it)| it.as_ref().is_err_and(|it| lacks_answer(it)));
        self.unanswered.extend(calls.map(|call| call.tool.clone()));
        self.unanswered.extend(steps.map(|(name, _)| name.to_string()));
    }

    /// The last turn's answer as text: JSON if it is data, and empty if there is none.
    pub fn text(&self) -> Cow<'_, str> {
        match &self.report.answer {
            Some(Value::String(text)) => text.into(),
            Some(data) => data.to_string().into(),
            None => "".into(),
        }
    }
}

pub(crate) fn is_outage(report: &Report) -> bool {
    report.error.as_ref().is_some_and(Error::is_outage)
}

/// A paused run as it was before its eval cancelled it, to keep it out of people's inboxes.
fn as_paused(turn: &Recording) -> Option<Recording> {
    let (last, before) = turn.records().split_last()?;
    let before = matches!(last.entry, Entry::Run(RunEntry::Cancelled)).then(|| before.to_vec())?;
    Recording::new(turn.run_id(), before).ok().filter(|it| it.report().status == Status::Paused)
}
