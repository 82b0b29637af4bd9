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
    /// Outside text has been read, the tool acts on the open world, and no rule allows the call.
    Outward,
    /// The same for a tool that only reads, and is given a URL that the conversation has not seen.
    NewUrl,
    /// The same for a tool that is guarded.
    Guarded,
    Deny,
}

#[derive(Debug)]
pub(crate) struct Gate {
    deny: Rules,
    ask: Rules,
    allow: Rules,
    review: Rules,
    reveal: Rules,
    trust: Rules,
}

#[derive(Debug)]
struct Rules(Vec<(Pattern, Rule)>);

impl Rules {
    fn new(list: &str, rules: &[Rule]) -> Result<Self, String> {
        let compile = |rule: &Rule| {
            let mistake = match rule.expires {
                _ if list != "allow" && !rule.trusted.is_empty() => {
                    "only an `allow` rule can have `trusted`"
                }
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

/// Whether a schema has a property of this name, at any depth.
pub(super) fn declares(schema: &Value, name: &str) -> bool {
    match schema {
        Value::Array(branches) => branches.iter().any(|branch| declares(branch, name)),
        Value::Object(fields) => {
            schema["properties"].get(name).is_some() || fields.values().any(|it| declares(it, name))
        }
        _ => false,
    }
}

pub(super) fn lists_arguments(tool: &ToolSpec) -> bool {
    let listings = ["properties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf"];
    let mut listings = listings.iter().filter_map(|keyword| tool.schema.as_value().get(keyword));
    tool.schema.as_value()["additionalProperties"] == false
        || listings.any(|listing| listing.as_object().is_none_or(|it| !it.is_empty()))
}

/// The values under this key, at any depth.
fn values_under<'a>(args: &'a Value, name: &str) -> Vec<&'a Value> {
    match args {
        Value::Array(items) => items.iter().flat_map(|item| values_under(item, name)).collect(),
        Value::Object(fields) => {
            let deeper = fields.values().flat_map(|field| values_under(field, name));
            fields.get(name).into_iter().chain(deeper).collect()
        }
        _ => Vec::new(),
    }
}

/// A key that the schema does not give is a value too.
fn is_all_trusted(value: &Value, schema: &Value, is_trusted: &dyn Fn(&str) -> bool) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty() || is_trusted(text),
        Value::Array(items) => items.iter().all(|item| is_all_trusted(item, schema, is_trusted)),
        Value::Object(fields) => fields.iter().all(|(key, field)| {
            (declares(schema, key) || is_trusted(key)) && is_all_trusted(field, schema, is_trusted)
        }),
        other => is_trusted(&other.to_string()),
    }
}

impl Gate {
    pub fn new(rules: &Permissions) -> Result<Self, String> {
        Ok(Self {
            deny: Rules::new("deny", &rules.deny)?,
            ask: Rules::new("ask", &rules.ask)?,
            allow: Rules::new("allow", &rules.allow)?,
            review: Rules::new("review", &rules.review)?,
            reveal: Rules::new("reveal", &rules.reveal)?,
            trust: Rules::new("trust", &rules.trust)?,
        })
    }

    /// Every rule, with its place.
    pub fn rules(&self) -> impl Iterator<Item = (Place, &Pattern, &Rule)> {
        let Self { deny, ask, allow, review, reveal, trust } = self;
        let lists = [
            ("deny", deny),
            ("ask", ask),
            ("allow", allow),
            ("review", review),
            ("reveal", reveal),
            ("trust", trust),
        ];
        lists.into_iter().flat_map(|(list, rules)| {
            rules
                .0
                .iter()
                .enumerate()
                .map(move |(at, (tool, rule))| (Place::Rule(list, at), tool, rule))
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

    /// What the `deny` and `ask` rules say to a call.
    pub fn objection(&self, tool: &ToolSpec, args: &Value) -> Option<Permission> {
        let matches = |rules: &Rules| rules.matches(&tool.name, &tool.schema, args);
        match (matches(&self.deny), matches(&self.ask)) {
            (Match::Yes, _) => Some(Permission::Deny),
            (_, Match::Yes) => Some(Permission::Ask),
            (Match::Unknown, _) | (_, Match::Unknown) => Some(Permission::Unclear),
            _ => None,
        }
    }

    /// Whether an `allow` rule matches. `is_trusted` says whether a value stands in trusted text.
    pub fn allows(&self, tool: &ToolSpec, args: &Value, is_trusted: &dyn Fn(&str) -> bool) -> bool {
        let schema = tool.schema.as_value();
        self.allow.each(&tool.name, &tool.schema, args).any(|(rule, found)| {
            let mut values =
                rule.trusted.iter().flat_map(|name| values_under(args, name)).peekable();
            // A rule about destinations does not speak of a tool that has none of them.
            let is_about = rule.trusted.iter().any(|name| declares(schema, name))
                || (!lists_arguments(tool) && values.peek().is_some());
            found == Match::Yes
                && (rule.trusted.is_empty() || is_about)
                && values.all(|value| is_all_trusted(value, schema, is_trusted))
        })
    }

    pub fn trusts(&self, tool: &ToolSpec, args: &Value) -> bool {
        self.trust.matches(&tool.name, &tool.schema, args) == Match::Yes
    }

    /// Whether a source that is no tool of the swarm's is trusted.
    pub fn trusts_name(&self, source: &str) -> bool {
        self.trust.0.iter().any(|(pattern, rule)| pattern.matches(source) && rule.when.0.is_empty())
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
