use std::fmt;
use std::time::Duration;

use korch_core::{FieldFilter, HumanDuration};
use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::pattern::Pattern;

/// Who may call what. `deny` wins over `ask`, and `ask` over `allow`. With no rule, a
/// destructive tool asks; so does a call that can send something out, once its conversation has read
/// outside text; and any other runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Permissions {
    /// Calls that never run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deny: Vec<Rule>,
    /// Calls that wait for a person's approval.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ask: Vec<Rule>,
    /// Calls that run unasked even if their tool is destructive, or outside text has been read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<Rule>,
    /// Calls whose result a person sees before the model does.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub review: Vec<Rule>,
    /// Calls whose result may show private keys and tokens. The swarm's own secrets stay masked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reveal: Vec<Rule>,
    /// Calls whose result does not count as outside text, although their tool is open-world.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub trust: Vec<Rule>,
}

impl Permissions {
    pub(crate) fn extend(&mut self, more: Self) {
        self.deny.extend(more.deny);
        self.ask.extend(more.ask);
        self.allow.extend(more.allow);
        self.review.extend(more.review);
        self.reveal.extend(more.reveal);
        self.trust.extend(more.trust);
    }

    /// Every rule, of all kinds.
    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        [&self.deny, &self.ask, &self.allow, &self.review, &self.reveal, &self.trust]
            .into_iter()
            .flatten()
    }
}

/// The calls that a permission speaks of: a tool's name or a glob, and maybe some arguments.
///
/// ```
/// # use korch_swarm::Rule;
/// let in_production = Rule::from("deploy*").when("environment", "production");
/// assert!(in_production.covers("deploy_site"));
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Written", into = "Written")]
pub struct Rule {
    tool: String,
    pub(super) when: FieldFilter,
    pub(super) expires: Option<Duration>,
    pub(super) trusted: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "Rule")]
enum Written {
    Name(String),
    Full(Full),
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct Full {
    tool: String,
    #[serde(default)]
    when: FieldFilter,
    /// For `ask`: how long people have to decide. After that the call is rejected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    expires: Option<HumanDuration>,
    /// For `allow`: the arguments whose values have to stand in trusted text, as whole words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    trusted: Vec<String>,
}

// By hand, since an untagged enum would not name a misspelt key.
impl<'de> Deserialize<'de> for Written {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(NameOrFull)
    }
}

struct NameOrFull;

impl<'de> Visitor<'de> for NameOrFull {
    type Value = Written;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a tool's name, a glob, or {tool: glob, when: {argument: value}}")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Written, E> {
        Ok(Written::Name(name.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, keys: A) -> Result<Written, A::Error> {
        Full::deserialize(MapAccessDeserializer::new(keys)).map(Written::Full)
    }
}

impl From<Written> for Rule {
    fn from(written: Written) -> Self {
        match written {
            Written::Name(tool) => tool.into(),
            Written::Full(Full { tool, when, expires, trusted }) => {
                Self { tool, when, expires: expires.map(Into::into), trusted }
            }
        }
    }
}

impl From<Rule> for Written {
    fn from(rule: Rule) -> Self {
        if rule == Rule::from(rule.tool()) {
            return Self::Name(rule.tool);
        }
        let Rule { tool, when, expires, trusted } = rule;
        Self::Full(Full { tool, when, expires: expires.map(Into::into), trusted })
    }
}

impl From<String> for Rule {
    fn from(tool: String) -> Self {
        Self { tool, when: FieldFilter::default(), expires: None, trusted: Vec::new() }
    }
}

impl From<&str> for Rule {
    fn from(tool: &str) -> Self {
        tool.to_owned().into()
    }
}

impl Rule {
    /// Narrows the rule to calls whose argument of this name equals this value. One that is left
    /// out counts as its default. With no default, an `ask` or a `deny` rule asks.
    #[must_use]
    pub fn when(mut self, argument: impl Into<String>, value: impl Into<Value>) -> Self {
        self.when.0.insert(argument.into(), value.into());
        self
    }

    /// For an `ask` rule: gives people so long to decide. After that a decision is refused, and the
    /// call is `TOOL_REJECTED`.
    #[must_use]
    pub fn expires(self, after: Duration) -> Self {
        Self { expires: Some(after), ..self }
    }

    /// Narrows an `allow` rule to calls in which each value of these arguments stands, as whole words,
    /// in trusted text: the objective, the instructions, a person's message or answer, or a trusted
    /// result. An argument that is left out passes.
    #[must_use]
    pub fn trusted(mut self, arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.trusted.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// The name or glob.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// Whether the name or glob matches this tool.
    pub fn covers(&self, tool: &str) -> bool {
        self.matcher()(tool)
    }

    /// [`covers`](Self::covers) for many tools: the glob is compiled once.
    pub fn matcher(&self) -> impl Fn(&str) -> bool + use<> {
        let pattern = Pattern::new(&self.tool);
        move |tool| pattern.as_ref().is_ok_and(|pattern| pattern.matches(tool))
    }
}
