//! Says what a schema holds about one nested property, with no value at hand.

use std::cell::Cell;

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use super::document::Schema;

/// After so many parts no more references are followed. They can multiply, and go in a circle.
const MAX_PARTS: usize = 400;

/// The keywords that judge a value without looking at another part of the schema.
const ASSERTIONS: &str = "type enum const minimum maximum exclusiveMinimum exclusiveMaximum \
    multipleOf minLength maxLength pattern minItems maxItems uniqueItems";

impl Schema {
    /// The default of a nested property: its own, or its part of a parent's default. `None` also
    /// where those two, or the branches of the schema, disagree.
    pub fn default_of(&self, path: &[&str]) -> Option<&Value> {
        match Walk::new(self).default(self.as_value(), path) {
            Fallback::One(value) => Some(value),
            _ => None,
        }
    }

    /// Refuses a value that nothing which fits the schema has at this path. The fields of an
    /// object are judged one by one, so it may give only some. What cannot be ruled out passes.
    ///
    /// ```
    /// # use serde_json::json;
    /// let schema = korch_core::Schema::from(json!({"properties": {"target": {"type": "string"}}}));
    /// assert_eq!(schema.can_hold(&["target"], &json!("production")), Ok(()));
    /// assert!(schema.can_hold(&["tagret"], &json!("production")).unwrap_err().contains("`target`"));
    /// ```
    ///
    /// # Errors
    /// Says why: the value's type or range, or that the schema lists other properties than this
    /// one and does not say that it takes more.
    pub fn can_hold(&self, path: &[&str], value: &Value) -> Result<(), String> {
        if self.compiled().is_err() {
            return Ok(());
        }
        if let Some(fields) = value.as_object().filter(|fields| !fields.is_empty()) {
            let mut fields = fields.iter();
            return fields
                .try_for_each(|(name, field)| self.can_hold(&[path, &[name]].concat(), field));
        }
        match Walk::new(self).judge(self.as_value(), path, 0, value) {
            Verdict::Never(why) => Err(why),
            Verdict::Unlisted { depth, names } => Err(no_such_property(path, depth, &names)),
            Verdict::Silent | Verdict::Possible => Ok(()),
        }
    }

    /// Whether the schema names strings. One that only fails to forbid them does not.
    pub(super) fn asks_for_string(&self) -> bool {
        Walk::new(self).names_strings(self.as_value())
    }
}

/// What a part of a schema says of a property's default.
#[derive(Clone, Copy, PartialEq)]
enum Fallback<'a> {
    /// It does not have the property.
    Silent,
    Missing,
    One(&'a Value),
    Unsure,
}

impl Fallback<'_> {
    /// Of two parts that both hold.
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Missing, known @ Self::One(_)) | (known @ Self::One(_), Self::Missing) => known,
            _ => self.or(other),
        }
    }

    /// Of two branches.
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Silent, known) | (known, Self::Silent) => known,
            _ if self == other => self,
            _ => Self::Unsure,
        }
    }
}

/// What a part of a schema says of a value at a path, from the worst to the best.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Verdict<'a> {
    Never(String),
    /// The name at this depth is not among these. Another part may still list it.
    Unlisted {
        depth: usize,
        names: Vec<&'a str>,
    },
    Silent,
    Possible,
}

impl Verdict<'_> {
    /// Of two parts that both hold.
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (never @ Self::Never(_), _) | (_, never @ Self::Never(_)) => never,
            (Self::Silent, said) | (said, Self::Silent) => said,
            (first, second) => first.or(second),
        }
    }

    /// Of two branches.
    fn or(self, other: Self) -> Self {
        match (self, other) {
            // The first says most, as the last branch is usually `null`.
            (first @ Self::Never(_), Self::Never(_)) => first,
            (Self::Unlisted { depth, mut names }, Self::Unlisted { depth: other, names: more })
                if depth == other =>
            {
                names.extend(more);
                Self::Unlisted { depth, names }
            }
            (first, second) => first.max(second),
        }
    }
}

struct Walk<'a> {
    root: &'a Value,
    visited: Cell<usize>,
}

fn listed<'a>(part: &'a Value, keyword: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    part[keyword].as_array().into_iter().flatten()
}

impl<'a> Walk<'a> {
    fn new(schema: &'a Schema) -> Self {
        Self { root: schema.as_value(), visited: Cell::new(0) }
    }

    /// The parts that hold wherever this one does. `None` stands for one that cannot be found.
    fn also(&self, part: &'a Value) -> impl Iterator<Item = Option<&'a Value>> + use<'a> {
        self.visited.update(|parts| parts + 1);
        let target = part["$ref"].as_str().map(|reference| {
            let pointer = percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?;
            self.root.pointer(&pointer).filter(|_| self.visited.get() <= MAX_PARTS)
        });
        let dynamic = part.get("$dynamicRef").or(part.get("$recursiveRef")).map(|_| None);
        target.into_iter().chain(dynamic).chain(listed(part, "allOf").map(Some))
    }

    fn names_strings(&self, part: &'a Value) -> bool {
        let mut types = listed(part, "type").chain([&part["type"]]);
        let branches = listed(part, "anyOf").chain(listed(part, "oneOf"));
        types.any(|name| name == "string")
            || listed(part, "enum").chain([&part["const"]]).any(Value::is_string)
            || self.also(part).flatten().chain(branches).any(|inner| self.names_strings(inner))
    }

    fn default(&self, part: &'a Value, path: &[&str]) -> Fallback<'a> {
        let given = path.iter().fold(part.get("default"), |value, name| value?.get(name));
        let mut found = match (path.split_first(), given) {
            // One beside a reference is meant to replace that of its target.
            (None, Some(value)) => return Fallback::One(value),
            (None, None) => Fallback::Silent,
            (Some((name, rest)), _) => {
                let own = match part["properties"].get(name).map(|inner| self.default(inner, rest))
                {
                    Some(Fallback::Silent) if rest.is_empty() => Fallback::Missing,
                    own => own.unwrap_or(Fallback::Silent),
                };
                own.and(given.map_or(Fallback::Silent, Fallback::One))
            }
        };
        for inner in self.also(part) {
            found = found.and(inner.map_or(Fallback::Unsure, |inner| self.default(inner, path)));
        }
        let branches = listed(part, "anyOf").chain(listed(part, "oneOf"));
        let branches = branches.chain(part.get("then")).chain(part.get("else"));
        found.and(
            branches.map(|inner| self.default(inner, path)).fold(Fallback::Silent, Fallback::or),
        )
    }

    /// `part` describes what stands at the first `depth` names of the path.
    fn judge(&self, part: &'a Value, path: &[&str], depth: usize, value: &Value) -> Verdict<'a> {
        let judge = |inner| self.judge(inner, path, depth, value);
        // Under an `$id` of its own, a reference means another place.
        if part.get("$id").is_some() && !std::ptr::eq(part, self.root) {
            return Verdict::Possible;
        }
        // Before draft 2019-09, what stands beside a reference does not count.
        let is_old = self.root["$schema"].as_str().is_some_and(|draft| draft.contains("draft-0"));
        let mut verdict = if is_old && part.get("$ref").is_some() {
            Verdict::Silent
        } else if *part == false {
            Verdict::Never(format!("{} is not allowed", named(&path[..depth])))
        } else if depth < path.len() {
            self.judge_property(part, path, depth, value)
        } else {
            self.judge_value(part, path, value)
        };
        for inner in self.also(part) {
            verdict = verdict.and(inner.map_or(Verdict::Possible, judge));
        }
        for keyword in ["anyOf", "oneOf"] {
            let best = listed(part, keyword).map(judge).reduce(Verdict::or);
            verdict = verdict.and(best.unwrap_or(Verdict::Silent));
        }
        let dependent =
            ["dependentSchemas", "dependencies"].map(|keyword| part[keyword].as_object());
        let dependent = dependent.into_iter().flatten().flat_map(Map::values);
        let mut conditional =
            ["if", "then", "else"].iter().filter_map(|keyword| part.get(keyword)).chain(dependent);
        if conditional.any(|inner| judge(inner) == Verdict::Possible) {
            verdict = verdict.and(Verdict::Possible);
        }
        verdict
    }

    fn judge_value(&self, part: &'a Value, path: &[&str], value: &Value) -> Verdict<'a> {
        let own = ASSERTIONS
            .split_whitespace()
            .filter_map(|keyword| Some((keyword, part.get(keyword)?.clone())));
        let own = jsonschema::options().offline().build(&own.collect());
        if let Some(fault) = own.as_ref().ok().and_then(|own| own.validate(value).err()) {
            return Verdict::Never(format!("{} cannot be {value}: {fault}", named(path)));
        }
        let each =
            part.get("items").filter(|each| each.is_object() && part.get("prefixItems").is_none());
        let items = value.as_array().into_iter().flatten().filter(|item| !item.is_object());
        let verdicts = items.filter_map(|item| Some(self.judge(each?, path, path.len(), item)));
        verdicts.fold(Verdict::Possible, Verdict::and)
    }

    fn judge_property(
        &self,
        part: &'a Value,
        path: &[&str],
        depth: usize,
        value: &Value,
    ) -> Verdict<'a> {
        let name = path[depth];
        let is = |kind| listed(part, "type").chain([&part["type"]]).any(|named| named == kind);
        if part.get("type").is_some() && !is("object") {
            return if is("array") && name.parse::<usize>().is_ok() {
                Verdict::Possible
            } else {
                Verdict::Never(format!(
                    "{} is no object, so it has no `{name}`",
                    named(&path[..depth])
                ))
            };
        }
        let more = part.get("additionalProperties");
        let inner = match part["properties"].get(name) {
            Some(inner) => Some(inner),
            None if part.get("patternProperties").is_some() => return Verdict::Possible,
            None => more.filter(|more| **more != false),
        };
        if let Some(inner) = inner {
            return match self.judge(inner, path, depth + 1, value) {
                Verdict::Silent => Verdict::Possible,
                verdict => verdict,
            };
        }
        let takes_more = part.get("unevaluatedProperties").is_some_and(|more| *more != false);
        let names = part["properties"].as_object().into_iter().flat_map(Map::keys);
        let names: Vec<_> = names.map(String::as_str).collect();
        if more.is_some() {
            Verdict::Never(no_such_property(path, depth, &names))
        } else if takes_more || listed(part, "required").any(|required| required == name) {
            Verdict::Possible
        } else if names.is_empty() {
            Verdict::Silent
        } else {
            Verdict::Unlisted { depth, names }
        }
    }
}

fn named(path: &[&str]) -> String {
    if path.is_empty() { "the value".into() } else { format!("`{}`", path.join(".")) }
}

fn no_such_property(path: &[&str], depth: usize, names: &[&str]) -> String {
    let advice = match similar::get_close_matches(path[depth], names, 1, 0.6).first() {
        Some(near) => format!("; did you mean `{near}`?"),
        None if names.is_empty() => String::new(),
        None => format!("; it has `{}`", names[..names.len().min(20)].join("`, `")),
    };
    format!("the schema has no property {}{advice}", named(&path[..=depth]))
}
