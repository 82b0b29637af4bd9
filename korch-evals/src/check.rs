//! Finds the mistakes in cases before any model is called.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use korch_core::Error;
use korch_journal::Status;
use regex::Regex;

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
    tools: BTreeSet<String>,
    /// The names in expectations that no tool has. One may have been removed on purpose.
    pub unknown_tools: BTreeSet<String>,
    names: HashSet<String>,
}

impl<'a> Checker<'a> {
    pub fn new(variants: &'a [Variant], has_judge: bool) -> Self {
        let tools = variants.iter().flat_map(|it| it.swarm.team().tool_names()).collect();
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
            self.check_spelling(&["tools", &result.tool], &result.tool)?;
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
                match call.glob() {
                    Some(glob) => drop(glob.or_else(|why| slip(&keys, why))?),
                    None if self.tools.contains(&call.tool) => {}
                    None => {
                        self.check_spelling(&keys, &call.tool)?;
                        self.unknown_tools.insert(call.tool.clone());
                    }
                }
            }
        }
        Ok(())
    }

    /// Refuses a near miss of a tool's name, with which `never_calls` would always hold.
    fn check_spelling(&self, keys: &[&str], name: &str) -> Result<(), Slip> {
        let is_agent = |it: &Variant| it.swarm.shape().agents.iter().any(|it| &*it.id == name);
        if self.tools.contains(name)
            || self.unknown_tools.contains(name)
            || self.variants.iter().any(is_agent)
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
        match self.tools.iter().find(is_near) {
            Some(tool) => {
                slip(keys, format_args!("there is no tool `{name}`; did you mean `{tool}`?"))
            }
            None => Ok(()),
        }
    }
}
