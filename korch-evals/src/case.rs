//! What a swarm is asked, how its world answers, and what should come of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use korch_core::{Content, Context, FieldFilter};
use korch_journal::{Decision, Recording, Status};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::expect::Expect;
use crate::recorded::Recorded;
use crate::{Labels, labels};

/// One case of an eval.
#[derive(Clone, Debug, Default, Serialize)]
#[must_use]
pub struct Case {
    pub(crate) name: String,
    pub(crate) turns: Vec<Arc<Content>>,
    /// The turns that did not complete in their recordings either.
    pub(crate) may_stop: Vec<usize>,
    pub(crate) labels: Labels,
    pub(crate) context: Context,
    pub(crate) results: Vec<ScriptedResult>,
    pub(crate) decisions: BTreeMap<String, Vec<Decision>>,
    pub(crate) signals: BTreeMap<String, Vec<Value>>,
    pub(crate) recorded: Arc<Recorded>,
    pub(crate) expect: Expect,
}

/// A result that a case gives a tool's calls, or a step of an agent's own code.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScriptedResult {
    /// The name of the tool or the step.
    pub tool: String,
    /// Only for calls that have these arguments, among any others.
    #[serde(default)]
    pub when: FieldFilter,
    /// A text, or data.
    #[serde(default)]
    pub result: Value,
    /// The call fails with this message instead.
    #[serde(default)]
    pub error: Option<String>,
}

impl Case {
    /// A case with no message yet. Its name is its own within an eval.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Takes the objective with its files, the labels, the context, the tools' results, the decisions
    /// and the signals of a recorded run.
    pub fn recording(self, recording: &Recording) -> Self {
        self.recordings([recording])
    }

    /// As [`recording`](Self::recording), for the turns of a chat, oldest first. They take the place
    /// of any messages and recordings that it had.
    pub fn recordings<'a>(mut self, turns: impl IntoIterator<Item = &'a Recording>) -> Self {
        let (mut recorded, mut labels) = (Recorded::default(), Labels::new());
        let mut context = Context::default();
        self.turns.clear();
        self.may_stop.clear();
        for turn in turns {
            let state = recorded.add(turn);
            self.may_stop.extend((state.status() != Status::Completed).then_some(self.turns.len()));
            self.turns.push(turn.origin().objective.clone());
            labels = state.summary().labels.clone();
            context = turn.origin().context.clone();
        }
        labels.retain(|name, _| !labels::ALL.contains(&name.as_str()));
        labels.extend(self.labels);
        let context = if self.context.is_none() { context } else { self.context };
        Self { recorded: recorded.sealed().into(), labels, context, ..self }
    }

    /// Gives it another name, as for a copy.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Sets its one message, also in place of a recording's.
    pub fn objective(self, objective: impl Into<Content>) -> Self {
        self.turns([objective])
    }

    /// Sets the messages of a chat. Each is sent once the turn before it has completed.
    pub fn turns(self, turns: impl IntoIterator<Item = impl Into<Content>>) -> Self {
        let turns = turns.into_iter().map(|turn| Arc::new(turn.into())).collect();
        Self { turns, may_stop: Vec::new(), ..self }
    }

    /// Gives its runs a label. An empty value takes a recording's away.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(name.into(), value.into());
        self
    }

    /// Gives its runs a context.
    pub fn context(self, context: Context) -> Self {
        Self { context, ..self }
    }

    /// Has a tool or a step give this text or data, whatever a recording has. Several for one tool
    /// are given in order, and the last one from then on.
    pub fn tool(self, tool: impl Into<String>, result: impl Into<Value>) -> Self {
        self.result(ScriptedResult {
            tool: tool.into(),
            result: result.into(),
            ..Default::default()
        })
    }

    /// As [`tool`](Self::tool), for certain arguments or for a failure.
    pub fn result(mut self, result: ScriptedResult) -> Self {
        self.results.push(result);
        self
    }

    /// Decides the pauses of a tool; those of an agent, if they are about no tool; or with `*` all
    /// that nothing else decides. Several for one name are given in order, and the last from then on.
    pub fn decision(mut self, subject: impl Into<String>, decision: Decision) -> Self {
        self.decisions.entry(subject.into()).or_default().push(decision);
        self
    }

    /// Sends this signal once, when the run waits for it.
    pub fn signal(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.signals.entry(name.into()).or_default().push(value.into());
        self
    }

    /// Whether it expects something of a judge.
    pub fn needs_judge(&self) -> bool {
        !self.expect.judge.is_empty()
    }

    /// Sets what should come of it. By default it only has to complete.
    pub fn expect(self, expect: Expect) -> Self {
        Self { expect, ..self }
    }
}
