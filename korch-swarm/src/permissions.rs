use std::fmt;

use globset::{Glob, GlobMatcher};
use korch_core::Hints;
use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

/// Who may call what. `deny` wins over `ask`, and `ask` over `allow`. With no rule, a tool that
/// declares itself destructive asks, and any other runs.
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
    /// Calls that run unasked even if their tool is destructive.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<Rule>,
    /// Calls whose result a person sees before the model does.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub review: Vec<Rule>,
}

impl Permissions {
    pub(crate) fn extend(&mut self, more: Self) {
        self.deny.extend(more.deny);
        self.ask.extend(more.ask);
        self.allow.extend(more.allow);
        self.review.extend(more.review);
    }

    /// Every rule, of all four kinds.
    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        [&self.deny, &self.ask, &self.allow, &self.review].into_iter().flatten()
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
    when: Map<String, Value>,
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
    when: Map<String, Value>,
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
            Written::Full(Full { tool, when }) => Self { tool, when },
        }
    }
}

impl From<Rule> for Written {
    fn from(Rule { tool, when }: Rule) -> Self {
        if when.is_empty() { Self::Name(tool) } else { Self::Full(Full { tool, when }) }
    }
}

impl From<String> for Rule {
    fn from(tool: String) -> Self {
        Self { tool, when: Map::new() }
    }
}

impl From<&str> for Rule {
    fn from(tool: &str) -> Self {
        tool.to_owned().into()
    }
}

impl Rule {
    /// Narrows the rule to calls whose argument of this name equals this value.
    #[must_use]
    pub fn when(mut self, argument: impl Into<String>, value: impl Into<Value>) -> Self {
        self.when.insert(argument.into(), value.into());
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

/// A tool's name, or a glob over names.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    pub text: String,
    glob: Option<GlobMatcher>,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, String> {
        let glob = text.contains(['*', '?', '[', '{']).then(|| Glob::new(text)).transpose();
        let glob =
            glob.map_err(|error| format!("`{text}` is not a name or a glob: {}", error.kind()))?;
        Ok(Self { text: text.into(), glob: glob.map(|glob| glob.compile_matcher()) })
    }

    pub fn is_glob(&self) -> bool {
        self.glob.is_some()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.text == name || self.glob.as_ref().is_some_and(|glob| glob.is_match(name))
    }
}

/// Whether every named field of the value is equal. `1` equals `1.0`, as it does to a tool.
pub(crate) fn has_fields(value: &Value, fields: &Map<String, Value>) -> bool {
    fields.iter().all(|(name, wanted)| value.get(name).is_some_and(|found| equal(found, wanted)))
}

fn equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal(a, b))
        }
        (Value::Object(a), Value::Object(b)) => a.len() == b.len() && has_fields(left, b),
        _ => left == right,
    }
}

/// [`Permissions`], ready to be asked.
#[derive(Debug)]
pub(crate) struct Gate {
    deny: Rules,
    ask: Rules,
    allow: Rules,
    review: Rules,
}

#[derive(Debug)]
struct Rules(Vec<(Pattern, Map<String, Value>)>);

impl Rules {
    fn new(rules: &[Rule]) -> Result<Self, String> {
        let compile = |rule: &Rule| Ok((Pattern::new(&rule.tool)?, rule.when.clone()));
        rules.iter().map(compile).collect::<Result<_, _>>().map(Self)
    }

    fn cover(&self, tool: &str, args: &Value) -> bool {
        self.0.iter().any(|(pattern, when)| pattern.matches(tool) && has_fields(args, when))
    }
}

impl Gate {
    pub fn new(rules: &Permissions) -> Result<Self, String> {
        Ok(Self {
            deny: Rules::new(&rules.deny)?,
            ask: Rules::new(&rules.ask)?,
            allow: Rules::new(&rules.allow)?,
            review: Rules::new(&rules.review)?,
        })
    }

    pub fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        let all = [&self.deny, &self.ask, &self.allow, &self.review];
        all.into_iter().flat_map(|rules| &rules.0).map(|(pattern, _)| pattern)
    }

    /// Whether the tool is denied whatever its arguments.
    pub fn hides(&self, tool: &str) -> bool {
        self.deny.cover(tool, &Value::Null)
    }

    pub fn denies(&self, tool: &str, args: &Value) -> bool {
        self.deny.cover(tool, args)
    }

    pub fn asks(&self, tool: &str, hints: Hints, args: &Value) -> bool {
        self.ask.cover(tool, args) || (hints.is_destructive() && !self.allow.cover(tool, args))
    }

    pub fn reviews(&self, tool: &str, args: &Value) -> bool {
        self.review.cover(tool, args)
    }
}
