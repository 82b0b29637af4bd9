//! The side effects that a later call must not repeat unasked.

use std::collections::{BTreeMap, BTreeSet};

use korch_core::{RunId, json_equal};
use serde_json::Value;

use crate::path::{Path, StepKey};
use crate::pause::EarlierCall;

#[derive(Clone, Debug, Default)]
pub(super) struct Doubts {
    /// The calls with no known end, by their root lineage.
    open: BTreeMap<String, Vec<EarlierCall>>,
    /// What a fork's original did later, by a text that the same call has too.
    forked: BTreeMap<String, Vec<EarlierCall>>,
    /// The calls of other runs that a person has been shown, and has settled.
    settled: BTreeSet<(RunId, Path, u32)>,
}

/// A tool call is the same anywhere in the run; a step of an agent's own code only in its place.
fn fork_key(tool: &str, args: Option<&Value>, path: &Path) -> String {
    match args {
        Some(args) => format!("{tool} {}", canonical(args)),
        None => format!("{tool} @{path}"),
    }
}

/// The same for equal values, and now and then for two long numbers that differ.
fn canonical(value: &Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().into(),
        Value::Array(items) => items.iter().map(canonical).collect(),
        Value::Object(fields) => {
            let sorted: BTreeMap<_, _> = fields.iter().collect();
            sorted.into_iter().map(|(name, field)| (name.clone(), canonical(field))).collect()
        }
        other => other.clone(),
    }
}

impl Doubts {
    pub fn open(&self) -> impl Iterator<Item = &EarlierCall> {
        self.open.values().flatten()
    }

    pub fn raise(&mut self, call: EarlierCall) {
        let lineage = self.open.entry(call.path.root_lineage().into()).or_default();
        lineage.retain(|known| !known.is(&call));
        lineage.push(call);
    }

    /// Forgets the doubt about a step of this run.
    pub fn settle_step(&mut self, StepKey(path, step): &StepKey) {
        if let Some(lineage) = self.open.get_mut(path.root_lineage()) {
            lineage
                .retain(|call| !(call.run.is_none() && call.path == *path && call.step == *step));
        }
    }

    /// Forgets a call that a person has been shown.
    pub fn settle(&mut self, call: &EarlierCall) {
        if let Some(lineage) = self.open.get_mut(call.path.root_lineage()) {
            lineage.retain(|known| !known.is(call));
        }
        self.settled.extend(call.run.clone().map(|run| (run, call.path.clone(), call.step)));
    }

    pub fn is_settled(&self, call: &EarlierCall) -> bool {
        call.run
            .clone()
            .is_some_and(|run| self.settled.contains(&(run, call.path.clone(), call.step)))
    }

    pub fn in_lineage(&self, path: &Path) -> impl Iterator<Item = &EarlierCall> {
        let root = self.open.get(path.root_lineage()).into_iter().flatten();
        root.filter(|call| call.path.shares_lineage(path))
    }

    pub fn forked(&self) -> impl Iterator<Item = &EarlierCall> {
        self.forked.values().flatten()
    }

    pub fn set_forked(&mut self, calls: &[EarlierCall]) {
        self.forked.clear();
        for call in calls {
            let key = fork_key(&call.tool, call.args.as_ref(), &call.path);
            self.forked.entry(key).or_default().push(call.clone());
        }
    }

    /// The original's call that this one repeats: that of the same step, or else the first.
    pub fn made_by_original(
        &self,
        StepKey(path, step): &StepKey,
        tool: &str,
        args: Option<&Value>,
    ) -> Option<&EarlierCall> {
        if self.forked.is_empty() {
            return None;
        }
        let alike = self.forked.get(&fork_key(tool, args, path))?;
        let alike = alike.iter().filter(|call| !self.is_settled(call));
        let same = alike.filter(|call| call.args.iter().zip(args).all(|(a, b)| json_equal(a, b)));
        same.min_by_key(|call| (&call.path, call.step) != (path, *step))
    }
}
