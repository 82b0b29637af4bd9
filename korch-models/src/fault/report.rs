//! Reads an error's body, in any provider's shape.

use std::time::Duration;

use korch_core::ModelErrorKind;
use serde_json::Value;

use super::wait;

const CONTEXT_CODES: [&str; 5] = [
    "context_length_exceeded",
    "model_max_prompt_tokens_exceeded",
    "exceed_context_size_error",
    "request_too_large",
    "string_above_max_length",
];
/// Most providers give no code of its own to a prompt that is too long.
const CONTEXT_PHRASES: [&str; 17] = [
    "too many input tokens",
    "context length",
    "context window",
    "context size",
    "context limit",
    "prompt is too long",
    "input is too long",
    "maximum prompt length",
    "maximum model length",
    "reduce the length of the messages",
    "exceeds the maximum number of tokens",
    "exceeded model token limit",
    "prompt too long",
    "max model len",
    "input tokens exceed",
    "range of input length",
    "`inputs` tokens + `max new tokens`",
];
const QUOTA_CODES: [&str; 8] = [
    "insufficient_quota",
    "billing_error",
    "credit_balance_exhausted",
    "api_key_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "enforced_spend_limit_reached",
];
/// The words of Anthropic and xAI, which have no code for it.
const QUOTA_PHRASES: [&str; 3] =
    ["credit balance is too low", "api usage limits", "used all available credits"];
/// The model wrote something that the provider could not parse.
const MALFORMED_CODES: [&str; 3] =
    ["tool_use_failed", "json_validate_failed", "output_parse_failed"];
/// Gemini and xAI answer 400 to a wrong key.
const KEY_PHRASES: [&str; 3] = ["api key not valid", "api key expired", "incorrect api key"];
/// Parts of the codes with which a provider's safeguards stop a request.
const SAFETY_CODES: [&str; 8] = [
    "policy",
    "safety",
    "content_filter",
    "moderation",
    "guardrail",
    "invalid_prompt",
    "data_inspection",
    "data_residency",
];
const SAFETY_PHRASES: [&str; 4] =
    ["was flagged", "content polic", "content management polic", "content filter"];
/// The status that each start of a code stands for, in a stream that began with 200.
const STATUS_OF_CODE: [(&str, u16); 14] = [
    ("rate_limit", 429),
    ("too_many_requests", 429),
    ("resource_exhausted", 429),
    ("throttling", 429),
    ("authentication", 401),
    ("invalid_api_key", 401),
    ("permission", 403),
    ("not_found", 404),
    ("invalid_", 400),
    ("validation", 400),
    ("badrequest", 400),
    ("image_", 400),
    ("unsupported_", 400),
    ("empty_image", 400),
];

/// What a provider said of a request that failed.
pub(super) struct Report {
    pub message: String,
    pub wait: Option<Duration>,
    /// The message in lower case, with spaces for underscores.
    words: String,
    /// In lower case, the most exact first.
    codes: Vec<String>,
}

impl Report {
    pub fn new(body: &Value) -> Self {
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let said = error.get("message").or(body.get("message")).or(body.get("Message"));
        let mut message = text(said.unwrap_or(error));
        // OpenRouter keeps there what the provider behind it said.
        if let Some(cause) = error["metadata"].get("raw") {
            message = format!("{message}: {}", text(cause));
        }
        let places = ["/code", "/type", "/status", "/details/error_code", "/innererror/code"];
        let codes = places.iter().filter_map(|place| error.pointer(place));
        let codes = codes.map(|code| text(code).to_ascii_lowercase()).collect();
        let words = message.to_ascii_lowercase().replace('_', " ");
        let mut details = error["details"].as_array().into_iter().flatten();
        let delay = details.find_map(|detail| detail["retryDelay"].as_str());
        let wait = delay.and_then(wait::duration).or_else(|| wait::in_words(&words));
        Self { message, wait, words, codes }
    }

    fn has_code(&self, codes: &[&str]) -> bool {
        self.codes.iter().any(|code| codes.contains(&code.as_str()))
    }

    fn says(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.words.contains(phrase))
    }

    /// The status that an error inside a stream would have had, if its codes tell.
    pub fn implied_status(&self) -> Option<u16> {
        self.codes.iter().find_map(|code| {
            let named = STATUS_OF_CODE.iter().find(|(start, _)| code.starts_with(start));
            let numbered = code.parse().ok().filter(|status| (400..600).contains(status));
            numbered.or(named.map(|(_, status)| *status))
        })
    }

    /// Whether the provider's safeguards stopped the request. That is never worked around.
    pub fn is_safety_stop(&self) -> bool {
        let coded = |code: &String| SAFETY_CODES.iter().any(|part| code.contains(part));
        self.codes.iter().any(coded) || self.says(&SAFETY_PHRASES)
    }

    pub fn blames_the_key(&self) -> bool {
        self.says(&KEY_PHRASES)
    }

    pub fn blames_the_model(&self) -> bool {
        self.has_code(&MALFORMED_CODES)
    }

    pub fn kind(&self, status: Option<u16>) -> ModelErrorKind {
        // One request that is over a whole minute's tokens never passes, however long the wait.
        let over_rate = self.words.starts_with("request too large") && self.wait.is_none();
        let too_long = over_rate || self.has_code(&CONTEXT_CODES) || self.says(&CONTEXT_PHRASES);
        match status {
            _ if self.is_safety_stop() => ModelErrorKind::Lasting,
            _ if self.has_code(&QUOTA_CODES) && self.wait.is_none() => ModelErrorKind::QuotaSpent,
            Some(402) => ModelErrorKind::QuotaSpent,
            _ if self.says(&QUOTA_PHRASES) => ModelErrorKind::QuotaSpent,
            Some(429) if !over_rate => ModelErrorKind::RateLimited,
            Some(413) => ModelErrorKind::ContextFull,
            Some(401) => ModelErrorKind::Lasting,
            _ if too_long => ModelErrorKind::ContextFull,
            // 409 is a lock that timed out, and 424 a model behind Bedrock that failed.
            None | Some(408 | 409 | 424 | 500..) => ModelErrorKind::Passing,
            _ if self.blames_the_model() => ModelErrorKind::Passing,
            _ => ModelErrorKind::Lasting,
        }
    }
}
