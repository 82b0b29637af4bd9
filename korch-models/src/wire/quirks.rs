//! What a model does not take. Some of it is known by its name, and the rest is learned.

use crate::{ModelConfig, Provider};

/// A limit for providers that need one, or whose own cuts replies at a few thousand tokens.
const GENEROUS_OUTPUT_LIMIT: u64 = 32_000;
/// Every later Claude refuses a temperature.
const CLAUDES_WITH_A_TEMPERATURE: [&str; 7] =
    ["claude-3", "-4-0", "-4-1", "-4-5", "-4-6", "-4-20", "-4@"];

/// How requests to one model have to differ from the usual.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Quirks {
    /// The settings that it refuses, by their names on the wire.
    pub omitted: Vec<&'static str>,
    /// The most tokens to ask for in one reply.
    pub output_limit: Option<u64>,
    /// The most images in one request.
    pub max_images: Option<usize>,
    /// It takes no reasoning back.
    pub refuses_reasoning: bool,
    /// It has no system role.
    pub refuses_instructions: bool,
    /// Only the assistant may speak after a tool.
    pub strict_roles: bool,
    /// The fingerprints of the output formats that it refuses.
    pub refused_formats: Vec<u64>,
}

impl Quirks {
    pub fn known(config: &ModelConfig) -> Self {
        let mut quirks = Self { output_limit: config.max_output_tokens, ..Self::default() };
        let cuts_short = [Provider::Anthropic, Provider::Groq, Provider::Together];
        let on_cloud = matches!(config.provider, Provider::Bedrock | Provider::Vertex);
        if cuts_short.iter().any(|it| config.is_at(*it)) || (on_cloud && config.is_claude()) {
            quirks.output_limit.get_or_insert(GENEROUS_OUTPUT_LIMIT);
        }
        let name = config.name.replace('.', "-");
        if config.is_claude() && !CLAUDES_WITH_A_TEMPERATURE.iter().any(|old| name.contains(old)) {
            quirks.omitted.push("temperature");
        }
        if config.is_at(Provider::Mistral) {
            // It sends usage unasked, and refuses members that it does not know.
            quirks.omitted.push("stream_options");
            quirks.strict_roles = true;
        }
        quirks
    }

    pub fn temperature(&self, config: &ModelConfig) -> Option<f64> {
        config.temperature.filter(|_| !self.omitted.contains(&"temperature"))
    }

    /// Adds what another request has learned.
    pub fn merge(&mut self, learned: &Self) {
        extend(&mut self.omitted, &learned.omitted);
        extend(&mut self.refused_formats, &learned.refused_formats);
        self.output_limit = self.output_limit.into_iter().chain(learned.output_limit).min();
        self.max_images = self.max_images.into_iter().chain(learned.max_images).min();
        self.refuses_reasoning |= learned.refuses_reasoning;
        self.refuses_instructions |= learned.refuses_instructions;
        self.strict_roles |= learned.strict_roles;
    }
}

/// Keeps the newest, since a program may make schemas without end.
fn extend<T: Copy + PartialEq>(known: &mut Vec<T>, more: &[T]) {
    const MAX_REMEMBERED: usize = 64;
    for item in more {
        if !known.contains(item) {
            known.push(*item);
        }
    }
    known.drain(..known.len().saturating_sub(MAX_REMEMBERED));
}
