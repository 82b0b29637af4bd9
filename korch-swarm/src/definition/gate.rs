//! Permissions, ready to be asked. Where a rule cannot tell whether it holds, the safer answer wins.

use std::time::Duration;

use korch_core::{Error, FieldFilter, Match, Schema, ToolSpec};
use korch_journal::{Decision, Pause};
use serde_json::Value;

use super::error::Place;
use super::pattern::Pattern;
use super::permissions::{Permissions, Rule};
use super::tool::MAX_WAIT;

/// What the rules and a tool's hints say to a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Permission {
    Run,
    /// An `ask` rule matches.
    Ask,
    /// An `ask` or a `deny` rule may match.
    Unclear,
    /// The tool is destructive, and no rule allows the call.
    Destructive,
    Deny,
}

#[derive(Debug)]
pub(crate) struct Gate {
    deny: Rules,
    ask: Rules,
    allow: Rules,
    review: Rules,
    reveal: Rules,
}

#[derive(Debug)]
struct Rules(Vec<(Pattern, Rule)>);

impl Rules {
    fn new(list: &str, rules: &[Rule]) -> Result<Self, String> {
        let compile = |rule: &Rule| {
            let mistake = match rule.expires {
                Some(_) if list != "ask" => "only an `ask` rule can have `expires`",
                Some(time) if time < Duration::from_millis(1) || time > MAX_WAIT => {
                    "`expires` has to be more than 0, and at most the limit of 10 years"
                }
                _ => return Ok((Pattern::new(rule.tool())?, rule.clone())),
            };
            Err(format!("the `{list}` rule for `{}`: {mistake}", rule.tool()))
        };
        rules.iter().map(compile).collect::<Result<_, _>>().map(Self)
    }

    /// How each rule that covers the tool matches.
    fn each<'a>(
        &'a self,
        tool: &'a str,
        schema: &'a Schema,
        args: &'a Value,
    ) -> impl Iterator<Item = (&'a Rule, Match)> {
        let covering = self.0.iter().filter(move |(pattern, _)| pattern.matches(tool));
        covering.map(move |(pattern, rule)| match rule.when.matches(args, schema) {
            // A glob also covers tools that have no such argument, and does not speak of those.
            Match::Unknown if pattern.is_glob() && can_meet(&rule.when, schema).is_err() => {
                (rule, Match::No)
            }
            found => (rule, found),
        })
    }

    /// The best match of any rule.
    fn matches(&self, tool: &str, schema: &Schema, args: &Value) -> Match {
        self.each(tool, schema, args).map(|(_, found)| found).max().unwrap_or(Match::No)
    }
}

/// Checks that some arguments which fit the schema meet the filter.
pub(super) fn can_meet(when: &FieldFilter, schema: &Schema) -> Result<(), String> {
    when.0.iter().try_for_each(|(name, value)| schema.can_hold(&[name], value))
}

impl Gate {
    pub fn new(rules: &Permissions) -> Result<Self, String> {
        Ok(Self {
            deny: Rules::new("deny", &rules.deny)?,
            ask: Rules::new("ask", &rules.ask)?,
            allow: Rules::new("allow", &rules.allow)?,
            review: Rules::new("review", &rules.review)?,
            reveal: Rules::new("reveal", &rules.reveal)?,
        })
    }

    /// Every rule, with its place.
    pub fn rules(&self) -> impl Iterator<Item = (Place, &Pattern, &FieldFilter)> {
        let Self { deny, ask, allow, review, reveal } = self;
        let lists = [
            ("deny", deny),
            ("ask", ask),
            ("allow", allow),
            ("review", review),
            ("reveal", reveal),
        ];
        lists.into_iter().flat_map(|(list, rules)| {
            rules
                .0
                .iter()
                .enumerate()
                .map(move |(at, (tool, rule))| (Place::Rule(list, at), tool, &rule.when))
        })
    }

    /// The arguments with which the tool is denied.
    pub fn denied(&self, tool: &str) -> impl Iterator<Item = &FieldFilter> {
        self.deny.0.iter().filter(|(pattern, _)| pattern.matches(tool)).map(|(_, rule)| &rule.when)
    }

    /// Whether the tool is denied whatever its arguments.
    pub fn hides(&self, tool: &str) -> bool {
        self.denied(tool).any(|when| when.0.is_empty())
    }

    pub fn permission(&self, tool: &ToolSpec, args: &Value) -> Permission {
        let matches = |rules: &Rules| rules.matches(&tool.name, &tool.schema, args);
        match (matches(&self.deny), matches(&self.ask)) {
            (Match::Yes, _) => Permission::Deny,
            (_, Match::Yes) => Permission::Ask,
            (Match::Unknown, _) | (_, Match::Unknown) => Permission::Unclear,
            _ if tool.hints.is_destructive() && matches(&self.allow) != Match::Yes => {
                Permission::Destructive
            }
            _ => Permission::Run,
        }
    }

    /// How long people have to decide on a call: the shortest time that an `ask` rule gives.
    pub fn expiry(&self, tool: &ToolSpec, args: &Value) -> Option<Duration> {
        let asking =
            self.ask.each(&tool.name, &tool.schema, args).filter(|(_, found)| *found != Match::No);
        asking.filter_map(|(rule, _)| rule.expires).min()
    }

    pub fn reviews(&self, tool: &ToolSpec, args: &Value) -> bool {
        self.review.matches(&tool.name, &tool.schema, args) != Match::No
    }

    pub fn reveals(&self, tool: &ToolSpec, args: &Value) -> bool {
        self.reveal.matches(&tool.name, &tool.schema, args) == Match::Yes
    }

    /// As [`Permissions::admit`].
    pub fn admit(&self, pause: &Pause, decision: &Decision) -> Result<(), Error> {
        let (Some(tool), Some(shown), true) = (&pause.tool, &pause.args, pause.takes_arguments())
        else {
            return Ok(());
        };
        let args = match pause.check(decision.clone())? {
            Decision::Approve | Decision::ApproveAlways => shown.clone(),
            Decision::ApproveWith(args) => args,
            _ => return Ok(()),
        };
        let schema = pause.schema.clone().unwrap_or_else(|| Value::Bool(true).into());
        match self.deny.matches(tool, &schema, &args) {
            Match::Yes => Err(pause.denial()),
            _ => Ok(()),
        }
    }
}

impl Permissions {
    /// Checks that a decision does not approve a call that these rules deny. It is for
    /// [`Runs::checking`](korch_journal::store::Runs::checking), in a process that has the rules and no swarm.
    ///
    /// # Errors
    /// `TOOL_ACCESS_DENIED`; `INVALID` for a rule that is no name or glob; those of [`Pause::check`].
    pub fn admit(&self, pause: &Pause, decision: &Decision) -> Result<(), Error> {
        Gate::new(self).map_err(Error::invalid)?.admit(pause, decision)
    }
}
