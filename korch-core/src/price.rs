use serde::{Deserialize, Serialize};

use crate::message::Usage;

/// A model's price in dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Price {
    /// For tokens sent.
    pub input: f64,
    /// For tokens received.
    pub output: f64,
    /// For tokens read from the provider's cache; as `input` when not given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cached_input: Option<f64>,
    /// For tokens written to the provider's cache; 1.25 times `input` when not given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<f64>,
    /// Higher rates for a request with a long prompt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub long_prompt: Option<LongPromptPrice>,
}

/// The rates for the whole of a request whose prompt is long. Those of the cache rise as `input`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct LongPromptPrice {
    /// A prompt is long if it has more tokens than this.
    pub above: u64,
    /// For tokens sent.
    pub input: f64,
    /// For tokens received.
    pub output: f64,
}

/// What Anthropic and OpenAI charge for a write to their usual cache, as a multiple of `input`.
const CACHE_WRITE_FACTOR: f64 = 1.25;

impl Price {
    /// So many dollars for a million tokens sent, and for a million received.
    pub const fn new(input: f64, output: f64) -> Self {
        Self { input, output, cached_input: None, cache_write: None, long_prompt: None }
    }

    /// Sets the rate for tokens read from the cache.
    #[must_use]
    pub const fn cached_input(self, rate: f64) -> Self {
        Self { cached_input: Some(rate), ..self }
    }

    /// Sets the rate for tokens written to the cache.
    #[must_use]
    pub const fn cache_write(self, rate: f64) -> Self {
        Self { cache_write: Some(rate), ..self }
    }

    /// Sets the rates for a request whose prompt has more than so many tokens.
    #[must_use]
    pub const fn long_prompt(self, above: u64, input: f64, output: f64) -> Self {
        Self { long_prompt: Some(LongPromptPrice { above, input, output }), ..self }
    }

    /// What one request with this usage costs, in dollars.
    pub fn cost(&self, usage: &Usage) -> f64 {
        let (read, written) = (usage.cached_input_tokens, usage.cache_write_tokens);
        let long = self.long_prompt.filter(|long| usage.input_tokens > long.above);
        let (input, output) = long.map_or((self.input, self.output), |it| (it.input, it.output));
        let rise = if self.input > 0.0 { input / self.input } else { 1.0 };
        let parts = [
            (usage.input_tokens.saturating_sub(read).saturating_sub(written), input),
            (read, self.cached_input.map_or(input, |rate| rate * rise)),
            (written, self.cache_write.map_or(input * CACHE_WRITE_FACTOR, |rate| rate * rise)),
            (usage.output_tokens, output),
        ];
        parts.into_iter().map(|(tokens, rate)| tokens as f64 * rate).sum::<f64>() / 1e6
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_a_long_prompt_the_whole_request_costs_more() {
        let price = Price::new(1e6, 4e6).cached_input(1e5).long_prompt(100, 2e6, 6e6);
        assert_eq!(price.cost(&Usage::new(100, 1)), 104.0);
        assert_eq!(price.cost(&Usage { cached_input_tokens: 10, ..Usage::new(101, 1) }), 190.0);
    }
}
