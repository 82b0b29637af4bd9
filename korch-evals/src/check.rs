//! Finds the mistakes in cases before any model is called.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;
use std::sync::Arc;

use korch_core::{Error, ToolSpec};
use korch_journal::Status;
use korch_swarm::Pattern;
use regex::Regex;
use serde_json::{Value, json};

use crate::case::Case;
use crate::variant::Variant;

/// A mistake in the cases of an eval.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mistake {
    /// Where a cases file has it: keys and positions, such as `cases`, `3`, `expect`, `calls`.
    pub keys: Vec<String>,
    /// What is wrong.
    pub message: String,
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Mistake {}

impl From<Mistake> for Error {
    fn from(mistake: Mistake) -> Self {
        Self::invalid(&mistake).with_source(mistake)
    }
}

/// Keys within a case, and what is wrong there.
type Slip = (Vec<String>, String);

fn slip<T>(keys: &[&str], why: impl fmt::Display) -> Result<T, Slip> {
    Err((keys.iter().map(ToString::to_string).collect(), why.to_string()))
}

pub(crate) struct Checker<'a> {
    variants: &'a [Variant],
    has_judge: bool,
    /// Two swarms or agents may each have their own tool of a name.
    tools: BTreeMap<String, Vec<Arc<ToolSpec>>>,
    /// The names in cases that no tool has. One may have been removed on purpose.
    pub unknown_tools: BTreeSet<String>,
    names: HashSet<String>,
}

impl<'a> Checker<'a> {
    pub fn new(variants: &'a [Variant], has_judge: bool) -> Self {
        let mut tools = BTreeMap::<_, Vec<_>>::new();
        for spec in variants.iter().flat_map(|it| it.swarm.team().tool_specs()) {
            tools.entry(spec.name.clone()).or_default().push(spec);
        }
        Self { variants, has_judge, tools, unknown_tools: BTreeSet::new(), names: HashSet::new() }
    }

    pub fn check(&mut self, position: usize, case: &Case) -> Result<(), Mistake> {
        let checked = self.check_input(case).and_then(|()| self.check_expectations(case));
        checked.map_err(|(keys, why)| Mistake {
            keys: ["cases".into(), position.to_string()].into_iter().chain(keys).collect(),
            message: format!("case `{}`: {why}", case.name),
        })
    }

    fn check_input(&mut self, case: &Case) -> Result<(), Slip> {
        if case.name.trim().is_empty() {
            return slip(&["name"], "its name is empty");
        }
        if !self.names.insert(case.name.clone()) {
            return slip(&["name"], "an earlier case has this name");
        }
        if case.turns.is_empty() {
            return slip(&[], "it needs an `objective`, `turns` or a `recording`");
        }
        if case.turns.iter().any(|turn| turn.text.trim().is_empty() && turn.files.is_empty()) {
            return slip(&[], "it has an empty message");
        }
        for variant in self.variants {
            let team = variant.swarm.team();
            let turns = case.turns.iter().try_for_each(|turn| team.check_objective(turn));
            let labels = team.check_labels(&variant.labels_for(case));
            let context = team.check_context(&case.context);
            for (key, checked) in [("objective", turns), ("labels", labels), ("context", context)] {
                checked.or_else(|error| slip(&[key], error.message))?;
            }
        }
        for result in &case.results {
            if result.error.is_some() && !result.result.is_null() {
                let why = format!("`{}` has both a `result` and an `error`", result.tool);
                return slip(&["results"], why);
            }
            let is_plain = result.when.0.is_empty() && result.error.is_none();
            let keys: &[&str] = if is_plain { &["tools", &result.tool] } else { &["results"] };
            self.check_call(keys, &result.tool, Some(&json!(result.when)))?;
        }
        case.decisions.keys().try_for_each(|name| self.check_spelling(&["decisions", name], name))
    }

    fn check_expectations(&mut self, Case { expect, .. }: &Case) -> Result<(), Slip> {
        let ends = [Status::Completed, Status::Paused, Status::Failed];
        if expect.status.is_some_and(|status| !ends.contains(&status)) {
            return slip(&["expect", "status"], "a case ends completed, paused or failed");
        }
        if expect.max_cost_usd.is_some_and(|limit| limit.is_nan() || limit < 0.0) {
            return slip(&["expect", "max_cost_usd"], "a cost is a number from 0 up");
        }
        if !expect.judge.is_empty() && !self.has_judge {
            return slip(
                &["expect", "judge"],
                "it needs a judge, and the eval names no model as one",
            );
        }
        for (key, texts) in [
            ("contains", &expect.contains),
            ("never_contains", &expect.never_contains),
            ("matches", &expect.matches),
            ("judge", &expect.judge),
        ] {
            if texts.iter().any(String::is_empty) {
                return slip(&["expect", key], format_args!("`{key}` has an empty text"));
            }
        }
        for pattern in &expect.matches {
            Regex::new(pattern).or_else(|why| slip(&["expect", "matches"], why))?;
        }
        for (key, calls) in [
            ("calls", &expect.calls),
            ("calls_in_any_order", &expect.calls_in_any_order),
            ("never_calls", &expect.never_calls),
        ] {
            for (position, call) in calls.iter().enumerate() {
                let keys = ["expect", key, &position.to_string()];
                let pattern = Pattern::new(&call.tool).or_else(|why| slip(&keys, why))?;
                if !pattern.is_glob() {
                    self.check_call(&keys, &call.tool, call.args.as_ref())?;
                } else if !self.tools.keys().any(|tool| pattern.matches(tool)) {
                    self.unknown_tools.insert(call.tool.clone());
                }
            }
        }
        Ok(())
    }

    /// Refuses arguments that no call of the tool can have.
    fn check_call(&mut self, keys: &[&str], tool: &str, args: Option<&Value>) -> Result<(), Slip> {
        let Some(specs) = self.tools.get(tool) else {
            self.check_spelling(keys, tool)?;
            if !self.is_agent(tool) {
                self.unknown_tools.insert(tool.into());
            }
            return Ok(());
        };
        let Some(args) = args.filter(|args| **args != json!({})) else { return Ok(()) };
        let faults = specs.iter().map(|spec| spec.schema.can_hold(&[], args).err());
        match faults.collect::<Option<Vec<_>>>().and_then(|mut faults| faults.pop()) {
            Some(why) => slip(keys, format_args!("no call of `{tool}` can have {args}: {why}")),
            None => Ok(()),
        }
    }

    fn is_agent(&self, name: &str) -> bool {
        self.variants.iter().any(|it| it.swarm.shape().agents.iter().any(|it| &*it.id == name))
    }

    /// Refuses a near miss of a tool's name, with which `never_calls` would always hold.
    fn check_spelling(&self, keys: &[&str], name: &str) -> Result<(), Slip> {
        if self.tools.contains_key(name) || self.unknown_tools.contains(name) || self.is_agent(name)
        {
            return Ok(());
        }
        let (slips, unprefixed) = (usize::from(name.len() > 4), format!("__{name}"));
        let is_near = |tool: &&String| {
            tool.ends_with(&unprefixed)
                || *tool == name.trim()
                || (tool.len().abs_diff(name.len()) <= slips
                    && strsim::osa_distance(&tool.to_lowercase(), &name.to_lowercase()) <= slips)
        };
        match self.tools.keys().find(is_near) {
            Some(tool) => {
                slip(keys, format_args!("there is no tool `{name}`; did you mean `{tool}`?"))
            }
            None => Ok(()),
        }
    }
}
