use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The bounds of one run. They cover its delegates and nested swarms, and hold across resumes.
///
/// ```
/// let limits = korch_swarm::Limits::default().concurrency(8).max_tokens(200_000);
/// assert_eq!(limits.max_visits, 10);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
#[must_use]
pub struct Limits {
    /// How many rounds each agent may have.
    pub max_visits: u32,
    /// How many model calls may be in flight, and how many unpaused items a `for_each` may have.
    pub concurrency: usize,
    /// The text of a tool's result is cut at this many bytes.
    pub max_result_bytes: usize,
    /// No model call starts once so many tokens, input and output together, are spent.
    pub max_tokens: Option<u64>,
    /// No model call starts once so many dollars are spent. Every model in use needs a price.
    pub max_cost_usd: Option<f64>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_visits: 10,
            concurrency: 32,
            max_result_bytes: 100_000,
            max_tokens: None,
            max_cost_usd: None,
        }
    }
}

impl Limits {
    /// Sets how many rounds each agent may have.
    pub fn max_visits(self, max_visits: u32) -> Self {
        Self { max_visits, ..self }
    }

    /// Sets how many model calls, and items of a `for_each`, may be going at once.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency, ..self }
    }

    /// Sets where the text of a tool's result is cut.
    pub fn max_result_bytes(self, max_result_bytes: usize) -> Self {
        Self { max_result_bytes, ..self }
    }

    /// Sets the run's budget in tokens.
    pub fn max_tokens(self, tokens: u64) -> Self {
        Self { max_tokens: Some(tokens), ..self }
    }

    /// Sets the run's budget in dollars.
    pub fn max_cost_usd(self, dollars: f64) -> Self {
        Self { max_cost_usd: Some(dollars), ..self }
    }

    pub(crate) fn has_budget(&self) -> bool {
        self.max_tokens.is_some() || self.max_cost_usd.is_some()
    }

    /// Says which budget this usage has spent, if any.
    pub(crate) fn spent_by(&self, usage: &korch_core::Usage) -> Option<String> {
        if let Some(max) = self.max_tokens.filter(|max| usage.total_tokens() >= *max) {
            return Some(format!(
                "{} tokens are spent, and max_tokens is {max}",
                usage.total_tokens()
            ));
        }
        let max = self.max_cost_usd.filter(|max| usage.cost_usd >= *max)?;
        Some(format!("${} is spent, and max_cost_usd is {max}", usage.cost_usd))
    }
}
