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
    /// The root lineages in which an item's call was in doubt, by a text that the same call has too.
    item_lineages: BTreeMap<String, BTreeSet<String>>,
    /// What a fork's original did later, and the calls in doubt that were found to have taken
    /// effect, by their run and step.
    forked: BTreeMap<CallId, EarlierCall>,
    /// Those calls, by a text that the same call has too.
    forked_by_text: BTreeMap<String, BTreeSet<CallId>>,
    /// The latter, by the step that found out.
    found: BTreeMap<(Path, u32), CallId>,
    /// The calls of other runs that a person has been shown, and has settled.
    settled: BTreeSet<CallId>,
}

type CallId = (Option<RunId>, Path, u32);

fn id_of(call: &EarlierCall) -> CallId {
    (call.run.clone(), call.path.clone(), call.step)
}

/// A tool call is the same anywhere in the run; a step of an agent's own code only in its place.
fn call_text(tool: &str, args: Option<&Value>, path: &Path) -> String {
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

    /// Has these calls of other runs in place of all that it had.
    pub fn inherit(&mut self, calls: &[EarlierCall]) {
        *self = Self::default();
        for call in calls {
            // One with a result is in no doubt: a fork's original or a rewound turn made it.
            match call.result {
                Some(_) => self.add_forked(call),
                None => self.raise(call.clone()),
            }
        }
    }

    /// For a fork: the calls that it has copied were made under its original's keys, not its own.
    pub fn forget_own_keys(&mut self) {
        for call in self.open.values_mut().flatten().filter(|call| call.run.is_none()) {
            call.key = None;
        }
    }

    pub fn raise(&mut self, call: EarlierCall) {
        if call.path.is_in_item() {
            let text = call_text(&call.tool, call.args.as_ref(), &call.path);
            self.item_lineages.entry(text).or_default().insert(call.path.root_lineage().into());
        }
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
        self.settled.extend(call.run.is_some().then(|| id_of(call)));
    }

    /// Takes back the settling of a call, since a person is asked about it again.
    pub fn reopen(&mut self, call: &EarlierCall) {
        let id = id_of(call);
        self.settled.remove(&id);
        if !self.is_open(call) && !self.forked.contains_key(&id) {
            self.raise(call.clone());
        }
    }

    pub fn is_open(&self, call: &EarlierCall) -> bool {
        self.in_root_lineage(call.path.root_lineage()).any(|known| known.is(call))
    }

    pub fn is_settled(&self, call: &EarlierCall) -> bool {
        self.settled.contains(&id_of(call))
    }

    fn in_root_lineage(&self, lineage: &str) -> impl Iterator<Item = &EarlierCall> + use<'_> {
        self.open.get(lineage).into_iter().flatten()
    }

    /// The doubts that hold up any call of their tool in this conversation.
    pub fn in_lineage(&self, path: &Path) -> impl Iterator<Item = &EarlierCall> {
        self.in_root_lineage(path.root_lineage()).filter(|call| holds_up(call, path))
    }

    /// Items start afresh, so the doubt of one in an earlier round or run holds up only the same call.
    pub fn of_earlier_items(&self, tool: &str, args: &Value, path: &Path) -> Vec<EarlierCall> {
        if self.item_lineages.is_empty() {
            return Vec::new();
        }
        let lineages = self.item_lineages.get(&call_text(tool, Some(args), path));
        let calls = lineages.into_iter().flatten().flat_map(|it| self.in_root_lineage(it));
        calls
            .filter(|call| call.tool == tool && call.args.iter().any(|it| json_equal(it, args)))
            .filter(|call| call.path.has_agents_of(path) && !holds_up(call, path))
            .filter(|call| call.run.is_some() || !call.path.is_item_beside(path))
            .cloned()
            .collect()
    }

    pub fn forked(&self) -> impl Iterator<Item = &EarlierCall> {
        self.forked.values()
    }

    pub fn knows_forked(&self, call: &EarlierCall) -> bool {
        self.forked.get(&id_of(call)) == Some(call)
    }

    pub fn add_forked(&mut self, call: &EarlierCall) {
        for args in [call.args.as_ref()].into_iter().chain(call.asked.iter().map(Some)) {
            let text = call_text(&call.tool, args, &call.path);
            self.forked_by_text.entry(text).or_default().insert(id_of(call));
        }
        self.forked.insert(id_of(call), call.clone());
    }

    pub fn add_found(&mut self, StepKey(path, step): &StepKey, call: &EarlierCall) {
        self.settled.remove(&id_of(call));
        self.found.insert((path.clone(), *step), id_of(call));
        self.add_forked(call);
    }

    pub fn found_since(&self, StepKey(path, step): &StepKey) -> impl Iterator<Item = &EarlierCall> {
        let found = self.found.range((path.clone(), *step)..=(path.clone(), u32::MAX));
        let unsettled = found.filter(|(_, id)| !self.settled.contains(*id));
        unsettled.filter_map(|(_, id)| self.forked.get(id))
    }

    /// The original's call that this one repeats: one that was made with these arguments before one
    /// that was only asked for with them, and that of the same step before any other.
    pub fn made_by_original(
        &self,
        StepKey(path, step): &StepKey,
        tool: &str,
        args: Option<&Value>,
    ) -> Option<&EarlierCall> {
        let alike = self.forked_by_text.get(&call_text(tool, args, path))?;
        let alike = alike.iter().filter(|id| !self.settled.contains(*id));
        let has = |known: &Option<Value>| known.iter().zip(args).all(|(a, b)| json_equal(a, b));
        let same = alike.filter_map(|id| self.forked.get(id));
        let same =
            same.filter(|call| has(&call.args) || (call.asked.is_some() && has(&call.asked)));
        same.min_by_key(|call| (!has(&call.args), (&call.path, call.step) != (path, *step)))
    }
}

fn holds_up(call: &EarlierCall, path: &Path) -> bool {
    call.path.shares_lineage(path) && (call.run.is_none() || call.path.root_item().is_none())
}
