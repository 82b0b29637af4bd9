//! Answers one try of a case: its calls, its pauses and its waits.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use korch_core::{CallContext, ToolError, ToolOutput};
use korch_journal::{Decision, Digest, Pause};
use korch_swarm::StandIn;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::case::{Case, ScriptedResult};
use crate::recorded::{Recorded, RecordedCall, Subject};

pub(crate) struct Script {
    case: Arc<Case>,
    pure_steps: Arc<[String]>,
    left: Mutex<Left>,
}

#[derive(Default)]
struct Left {
    scripted: Pool,
    calls: Pool,
    steps: Pool,
    decisions: Pool,
    /// How often each of the case's own lists of decisions has been asked.
    asked: HashMap<String, usize>,
    signals: HashMap<String, VecDeque<Value>>,
}

/// The positions of answers, each under one key or several.
#[derive(Default)]
struct Pool {
    lists: HashMap<Digest, (VecDeque<usize>, usize)>,
    taken: HashSet<usize>,
}

impl Pool {
    fn add(&mut self, position: usize, keys: impl IntoIterator<Item = Digest>) {
        for key in keys {
            let (waiting, last) = self.lists.entry(key).or_default();
            waiting.push_back(position);
            *last = position;
        }
    }

    /// The first under this key that has not been taken, under whichever key.
    fn next(&mut self, key: Digest) -> Option<usize> {
        let (waiting, _) = self.lists.get_mut(&key)?;
        std::iter::from_fn(|| waiting.pop_front()).find(|position| self.taken.insert(*position))
    }

    fn next_or_last(&mut self, key: Digest) -> Option<usize> {
        self.next(key).or_else(|| Some(self.lists.get(&key)?.1))
    }
}

/// A value in the one form that all its equals have: fields in order, and `1.0` as `1`.
fn canonical(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(canonical).collect(),
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|(name, _)| *name);
            fields.into_iter().map(|(name, value)| (name.clone(), canonical(value))).collect()
        }
        Value::Number(number) if number.is_f64() => match number.as_f64() {
            Some(float) if (float as i64) as f64 == float => (float as i64).into(),
            _ => value.clone(),
        },
        _ => value.clone(),
    }
}

/// The keys of a call or a pause: first with its details, and then without.
fn keys(name: impl serde::Serialize, details: &Value) -> [Digest; 2] {
    [Digest::of(&(&name, canonical(details))), Digest::of(&(&name,))]
}

fn pause_keys(subject: &Subject) -> [Digest; 2] {
    keys((subject.kind, &subject.name), &subject.details)
}

fn scripted_key(result: &ScriptedResult) -> Digest {
    keys(&result.tool, &json!(result.when))[0]
}

impl Script {
    pub fn new(case: Arc<Case>, pure_steps: Arc<[String]>) -> Self {
        let mut left = Left::default();
        for (position, result) in case.results.iter().enumerate() {
            left.scripted.add(position, [scripted_key(result)]);
        }
        for (position, call) in case.recorded.calls.iter().enumerate() {
            left.calls.add(position, keys(&call.tool, &call.args));
        }
        for (position, (name, _)) in case.recorded.steps.iter().enumerate() {
            left.steps.add(position, [Digest::of(name)]);
        }
        for (position, (subject, _)) in case.recorded.decisions.iter().enumerate() {
            left.decisions.add(position, pause_keys(subject));
        }
        for (name, value) in &case.recorded.signals {
            left.signals.entry(name.clone()).or_default().push_back(value.clone());
        }
        left.signals
            .extend(case.signals.iter().map(|(name, it)| (name.clone(), it.clone().into())));
        Self { case, pure_steps, left: left.into() }
    }

    /// Uses up the answers that an earlier process has given.
    pub fn skip(&self, given: &Recorded) {
        for call in &given.calls {
            if self.scripted(&call.tool, &call.args).is_none() {
                self.recorded(&call.tool, &call.args);
            }
        }
        for (name, _) in &given.steps {
            self.step(name);
        }
        for (subject, _) in &given.decisions {
            self.decision(subject);
        }
        for (name, _) in &given.signals {
            self.signal(name);
        }
    }

    fn scripted(&self, tool: &str, args: &Value) -> Option<Result<Value, ToolError>> {
        let results = &self.case.results;
        let fitting = results.iter().filter(|it| it.tool == tool && it.when.holds_for(args));
        let closest = fitting.min_by_key(|it| std::cmp::Reverse(it.when.0.len()))?;
        let position = self.left.lock().scripted.next_or_last(scripted_key(closest))?;
        let ScriptedResult { result, error, .. } = results.get(position)?;
        Some(error.as_ref().map_or_else(|| Ok(result.clone()), |why| Err(ToolError::new(why))))
    }

    fn recorded(&self, tool: &str, args: &Value) -> Option<&RecordedCall> {
        let calls = &mut self.left.lock().calls;
        let position = keys(tool, args).into_iter().find_map(|key| calls.next_or_last(key))?;
        self.case.recorded.calls.get(position)
    }

    pub fn decide(&self, pause: &Pause) -> Option<Decision> {
        // A tool that is running cannot rest until somebody answers.
        let nobody = || pause.live.then(|| Decision::Reject("there is nobody to ask".into()));
        self.decision(&Subject::of(pause)).or_else(nobody)
    }

    /// A recorded decision is given once: to approve one refund is not to approve a second.
    fn decision(&self, subject: &Subject) -> Option<Decision> {
        let Left { asked, decisions, .. } = &mut *self.left.lock();
        let mut scripted = |name: &str| {
            let list = self.case.decisions.get(name)?;
            let asked = asked.entry(name.into()).or_default();
            *asked += 1;
            list.get(*asked - 1).or(list.last()).cloned()
        };
        let recorded = || {
            let position = pause_keys(subject).into_iter().find_map(|key| decisions.next(key))?;
            Some(self.case.recorded.decisions.get(position)?.1.clone())
        };
        scripted(&subject.name).or_else(recorded).or_else(|| scripted("*"))
    }

    pub fn signal(&self, name: &str) -> Option<Value> {
        self.left.lock().signals.get_mut(name)?.pop_front()
    }
}

impl StandIn for Script {
    fn call(
        &self,
        call: &CallContext,
        tool: &str,
        args: &Value,
    ) -> Option<Result<ToolOutput, ToolError>> {
        if let Some(result) = self.scripted(tool, args) {
            return Some(result.map(Into::into));
        }
        let recorded = self.recorded(tool, args)?;
        if recorded.passes_outside_text {
            call.read_outside(tool);
        }
        Some(recorded.output())
    }

    fn step(&self, name: &str) -> Option<Result<Value, ToolError>> {
        self.scripted(name, &Value::Null).or_else(|| {
            let position = self.left.lock().steps.next_or_last(Digest::of(&name))?;
            let (_, result) = self.case.recorded.steps.get(position)?;
            Some(result.as_deref().cloned().map_err(ToolError::new))
        })
    }

    fn is_pure(&self, step: &str) -> bool {
        self.pure_steps.iter().any(|name| name == step)
    }

    fn will_signal(&self, name: &str) -> bool {
        self.left.lock().signals.get(name).is_some_and(|waiting| !waiting.is_empty())
    }
}
