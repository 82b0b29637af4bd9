//! Holds the calls that were made against those that were expected.

use std::fmt;

use korch_core::json_equal;
use korch_swarm::Pattern;
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::outcome::Call;

/// A call that should be made, or never. It is made from a tool's name, or from `(name, arguments)`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ExpectedCall {
    /// A tool's name, or a glob over names.
    pub tool: String,
    /// Arguments that the call has, among any others.
    pub args: Option<Value>,
}

impl From<&str> for ExpectedCall {
    fn from(tool: &str) -> Self {
        Self { tool: tool.into(), args: None }
    }
}

impl From<(&str, Value)> for ExpectedCall {
    fn from((tool, args): (&str, Value)) -> Self {
        Self { tool: tool.into(), args: Some(args) }
    }
}

impl fmt::Display for ExpectedCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.tool)?;
        self.args.iter().try_for_each(|args| write!(f, " with {args}"))
    }
}

impl<'de> Deserialize<'de> for ExpectedCall {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(EitherForm)
    }
}

struct EitherForm;

impl<'de> Visitor<'de> for EitherForm {
    type Value = ExpectedCall;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a tool's name, or `{tool: name, args: {…}}`")
    }

    fn visit_str<E>(self, tool: &str) -> Result<ExpectedCall, E> {
        Ok(tool.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<ExpectedCall, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Whole {
            tool: String,
            args: Option<Map<String, Value>>,
        }
        let Whole { tool, args } = Whole::deserialize(MapAccessDeserializer::new(map))?;
        Ok(ExpectedCall { tool, args: args.map(Value::Object) })
    }
}

/// Whether a value has all that `wanted` has. Only objects may have more.
pub(crate) fn covers(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (Value::Object(found), Value::Object(wanted)) => wanted
            .iter()
            .all(|(name, wanted)| found.get(name).is_some_and(|found| covers(found, wanted))),
        (Value::Array(found), Value::Array(wanted)) => {
            found.len() == wanted.len() && found.iter().zip(wanted).all(|(a, b)| covers(a, b))
        }
        _ => json_equal(found, wanted),
    }
}

impl ExpectedCall {
    pub(crate) fn matcher(&self) -> impl Fn(&Call) -> bool {
        let pattern = Pattern::new(&self.tool);
        move |call| {
            pattern.as_ref().is_ok_and(|it| it.matches(&call.tool))
                && self.args.as_ref().is_none_or(|args| covers(&call.args, args))
        }
    }
}

/// The position of the first expected call that does not follow those before it.
pub(crate) fn missing_in_order(expected: &[ExpectedCall], made: &[&Call]) -> Option<usize> {
    let mut rest = made.iter().copied();
    expected.iter().position(|wanted| !rest.any(wanted.matcher()))
}

/// The position of the first expected call that cannot have a call of its own.
pub(crate) fn missing_in_any_order(expected: &[ExpectedCall], made: &[&Call]) -> Option<usize> {
    let fitting = |wanted: &ExpectedCall| {
        let fits = wanted.matcher();
        (0..made.len()).filter(|call| fits(made[*call])).collect::<Vec<_>>()
    };
    let fitting: Vec<_> = expected.iter().map(fitting).collect();
    let mut owners = vec![None; made.len()];
    (0..expected.len()).find(|wanted| !assign(*wanted, &fitting, &mut owners))
}

/// Gives an expected call one that fits. A loose one may have to pass its call on, and take another.
fn assign(wanted: usize, fitting: &[Vec<usize>], owners: &mut [Option<usize>]) -> bool {
    // For each call that has been reached: who would take it, and which call they would give up.
    let mut takers = vec![None; owners.len()];
    let mut seekers = vec![(wanted, None)];
    while let Some((seeker, given_up)) = seekers.pop() {
        for &call in &fitting[seeker] {
            if takers[call].is_some() {
                continue;
            }
            takers[call] = Some((seeker, given_up));
            if let Some(owner) = owners[call] {
                seekers.push((owner, Some(call)));
                continue;
            }
            let mut free = Some(call);
            while let Some((call, (taker, given_up))) = free.and_then(|it| Some((it, takers[it]?)))
            {
                (owners[call], free) = (Some(taker), given_up);
            }
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_expected_call_needs_a_call_of_its_own() {
        let pay = |cents| Call {
            tool: "pay".into(),
            args: json!({"cents": cents, "to": "ann"}),
            is_refused: false,
        };
        let (one, two) = (pay(1), pay(2));
        let exact = |cents: f64| ExpectedCall::from(("pay", json!({"cents": cents})));
        for (expected, in_order, in_any_order) in [
            (vec![exact(1.0), exact(2.0)], None, None),
            (vec![exact(2.0), exact(1.0)], Some(1), None),
            (vec!["p*".into(), exact(1.0)], Some(1), None),
            (vec![exact(1.0), exact(1.0)], Some(1), Some(1)),
            (vec!["pay".into(); 3], Some(2), Some(2)),
        ] {
            assert_eq!(missing_in_order(&expected, &[&one, &two]), in_order);
            assert_eq!(missing_in_any_order(&expected, &[&one, &two]), in_any_order);
        }
    }
}
