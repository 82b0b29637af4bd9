use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Tokens and dollars spent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// All tokens sent, the cached ones included.
    pub input_tokens: u64,
    /// All tokens received, reasoning included.
    pub output_tokens: u64,
    /// The input tokens that were read from the provider's cache.
    #[serde(skip_serializing_if = "is_default")]
    pub cached_input_tokens: u64,
    /// The input tokens that were written to the provider's cache.
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write_tokens: u64,
    /// The cost at the model's [`Price`](crate::Price); 0 when it has none.
    #[serde(skip_serializing_if = "is_default")]
    pub cost_usd: f64,
}

impl Usage {
    /// So many tokens in and out, none of them cached.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, ..Self::default() }
    }

    /// Input and output tokens together.
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.cached_input_tokens =
            self.cached_input_tokens.saturating_add(more.cached_input_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(more.cache_write_tokens);
        if more.cost_usd != 0.0 {
            // Whole nanodollars, so that the sum does not depend on the order of the replies.
            self.cost_usd = ((self.cost_usd * 1e9).round() + (more.cost_usd * 1e9).round()) / 1e9;
        }
    }
}
