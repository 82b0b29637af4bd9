//! The scorers.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use korch_core::panic_message;
use korch_journal::Status;
use regex::Regex;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use crate::calls::{ExpectedCall, covers, missing_in_any_order, missing_in_order};
use crate::outcome::Outcome;
use crate::texts::texts;

/// How much of an answer a failure quotes, in characters.
const QUOTED_CHARS: usize = 200;

/// What should come of a case. A try passes if all of it holds. Text and output are those of the
/// last turn; calls and limits are over all turns.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Expect {
    #[serde(deserialize_with = "given")]
    pub(crate) status: Option<Status>,
    #[serde(deserialize_with = "texts")]
    pub(crate) contains: Vec<String>,
    #[serde(deserialize_with = "texts")]
    pub(crate) never_contains: Vec<String>,
    #[serde(deserialize_with = "given")]
    equals: Option<String>,
    #[serde(deserialize_with = "texts")]
    pub(crate) matches: Vec<String>,
    #[serde(deserialize_with = "given")]
    output: Option<Value>,
    pub(crate) calls: Vec<ExpectedCall>,
    pub(crate) calls_in_any_order: Vec<ExpectedCall>,
    pub(crate) never_calls: Vec<ExpectedCall>,
    #[serde(deserialize_with = "given")]
    pub(crate) max_cost_usd: Option<f64>,
    #[serde(deserialize_with = "given")]
    max_tokens: Option<u64>,
    #[serde(deserialize_with = "given")]
    max_steps: Option<usize>,
    #[serde(deserialize_with = "given")]
    max_unanswered: Option<usize>,
    #[serde(deserialize_with = "texts")]
    pub(crate) judge: Vec<String>,
    #[serde(skip)]
    checks: Vec<Check>,
}

/// Refuses a key with no value, which would check nothing.
fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Option<T>, D::Error> {
    let none = || D::Error::custom("it has no value; a text that begins with `#` needs quotes");
    Option::deserialize(from)?.ok_or_else(none).map(Some)
}

type CheckFn = dyn Fn(&Outcome) -> Result<(), String> + Send + Sync;

#[derive(Clone)]
struct Check(Arc<CheckFn>);

impl fmt::Debug for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Check")
    }
}

macro_rules! setters {
    ($($(#[$doc:meta])* $form:ident $name:ident $(: $kind:ty)?;)*) => {
        $(setters!(@$form $(#[$doc])* $name $($kind)?);)*
    };
    (@one $(#[$doc:meta])* $name:ident $kind:ty) => {
        $(#[$doc])*
        pub fn $name(self, $name: $kind) -> Self {
            Self { $name: Some($name.into()), ..self }
        }
    };
    (@text $(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        pub fn $name(mut self, text: impl Into<String>) -> Self {
            self.$name.push(text.into());
            self
        }
    };
    (@calls $(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        pub fn $name(mut self, calls: impl IntoIterator<Item = impl Into<ExpectedCall>>) -> Self {
            self.$name.extend(calls.into_iter().map(Into::into));
            self
        }
    };
}

impl Expect {
    /// That the case completes, and nothing more yet.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// It ends so, in place of completed: paused, or failed.
        one status: Status;
        /// The answer holds this text, in any case.
        text contains;
        /// The answer does not hold this text, in any case.
        text never_contains;
        /// The answer is just this, but for white space at its ends.
        one equals: impl Into<String>;
        /// This regular expression matches somewhere in the answer.
        text matches;
        /// The answer is data that has these fields, among any others.
        one output: Value;
        /// These calls are made in this order, with any others between. One that was refused does not count.
        calls calls;
        /// As [`calls`](Self::calls), in any order.
        calls calls_in_any_order;
        /// None of these calls is even asked for.
        calls never_calls;
        /// It costs at most so many dollars, without its judge.
        one max_cost_usd: f64;
        /// It takes at most so many tokens, in and out.
        one max_tokens: u64;
        /// It makes at most so many model calls.
        one max_steps: usize;
        /// At most so many calls have no answer in the case.
        one max_unanswered: usize;
        /// The eval's [judge](crate::Eval::judge) finds this true. It is asked only if all else holds.
        text judge;
    }

    /// This function returns `Ok`. Its error, or its panic, says why the try has failed.
    pub fn check(
        mut self,
        check: impl Fn(&Outcome) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.checks.push(Check(Arc::new(check)));
        self
    }

    /// All that does not hold, but for what a judge has to say.
    pub(crate) fn failures(&self, outcome: &Outcome) -> Vec<String> {
        let mut failures = Vec::new();
        match self.wrong_ending(outcome) {
            Some(why) => failures.push(why),
            None => self.score_answer(outcome, &mut failures),
        }
        self.score_calls(outcome, &mut failures);
        failures.extend(over("dollars", outcome.usage.cost_usd, self.max_cost_usd));
        failures.extend(over("tokens", outcome.usage.total_tokens(), self.max_tokens));
        failures.extend(over("model calls", outcome.steps, self.max_steps));
        failures.extend(over(
            "calls with no answer",
            outcome.unanswered.len(),
            self.max_unanswered,
        ));
        for Check(check) in &self.checks {
            let checked = catch_unwind(AssertUnwindSafe(|| check(outcome)));
            failures.extend(checked.unwrap_or_else(|it| Err(panic_message(&*it).into())).err());
        }
        failures
    }

    fn wrong_ending(&self, Outcome { report, .. }: &Outcome) -> Option<String> {
        let wanted = self.status.unwrap_or(Status::Completed);
        let cause = match (report.pauses.first(), &report.error) {
            _ if report.status == wanted => return None,
            (Some(pause), _) => {
                let name = pause.tool.as_ref().or(pause.signal.as_ref()).unwrap_or(&pause.agent);
                format!(": nothing in the case ends the {} pause of `{name}`", pause.kind)
            }
            (None, Some(error)) => format!(": {error}"),
            (None, None) => String::new(),
        };
        Some(format!("it ended {}, not {wanted}{cause}", report.status))
    }

    fn score_answer(&self, outcome: &Outcome, failures: &mut Vec<String>) {
        let text = composed(&outcome.text());
        let lowered = folded(&text);
        let holds = |part: &&String| lowered.contains(&folded(part));
        let mut fail = |how: String| {
            let quoted: String = text.chars().take(QUOTED_CHARS).collect();
            let more = if quoted.len() < text.len() { "…" } else { "" };
            failures.push(format!("the answer {how}: {quoted:?}{more}"));
        };
        for part in self.contains.iter().filter(|part| !holds(part)) {
            fail(format!("lacks {part:?}"));
        }
        for part in self.never_contains.iter().filter(holds) {
            fail(format!("contains {part:?}"));
        }
        if let Some(wanted) = self.equals.as_ref().filter(|it| composed(it.trim()) != text.trim()) {
            fail(format!("is not {wanted:?}"));
        }
        for pattern in &self.matches {
            if !Regex::new(&composed(pattern)).is_ok_and(|it| it.is_match(&text)) {
                fail(format!("does not match `{pattern}`"));
            }
        }
        if let Some(wanted) = &self.output {
            // An agent with no `output` may still be told to write JSON.
            let parsed = korch_core::parse_json(&outcome.text()).ok();
            if !outcome.report.answer.iter().chain(&parsed).any(|found| covers(found, wanted)) {
                fail(format!("does not have {wanted}"));
            }
        }
    }

    fn score_calls(&self, outcome: &Outcome, failures: &mut Vec<String>) {
        let made: Vec<_> = outcome.calls.iter().filter(|call| !call.is_refused).collect();
        if let Some(missing) = missing_in_order(&self.calls, &made) {
            let after = missing.checked_sub(1).map(|it| format!(" after {}", self.calls[it]));
            let (call, after) = (&self.calls[missing], after.unwrap_or_default());
            failures.push(format!("it did not call {call}{after}"));
        }
        if let Some(missing) = missing_in_any_order(&self.calls_in_any_order, &made) {
            failures.push(format!("it did not call {}", self.calls_in_any_order[missing]));
        }
        for forbidden in &self.never_calls {
            if outcome.calls.iter().any(forbidden.matcher()) {
                failures.push(format!("it called {forbidden}"));
            }
        }
    }
}

/// An accent may be a character of its own, or part of its letter.
fn composed(text: &str) -> String {
    text.nfc().collect()
}

/// Without differences of case or width.
fn folded(text: &str) -> String {
    text.nfkc().collect::<String>().to_lowercase()
}

fn over<T: PartialOrd + fmt::Display>(what: &str, used: T, limit: Option<T>) -> Option<String> {
    limit
        .filter(|limit| used > *limit)
        .map(|limit| format!("{what}: {used}, over the limit of {limit}"))
}
