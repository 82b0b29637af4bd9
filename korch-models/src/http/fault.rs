//! Tells from what a provider said whether to wait, compact, fall back or give up.

use std::error::Error;
use std::time::{Duration, SystemTime};

use korch_core::{HumanDuration, ModelError, ModelErrorKind};
use reqwest::StatusCode;
use reqwest::header::{HeaderMap, LOCATION};
use serde_json::Value;

const CONTEXT_CODES: [&str; 5] = [
    "context_length_exceeded",
    "model_max_prompt_tokens_exceeded",
    "exceed_context_size_error",
    "request_too_large",
    "string_above_max_length",
];
/// Most providers give no code of its own to a prompt that is too long.
const CONTEXT_PHRASES: [&str; 16] = [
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
/// Anthropic's words, in a 400 with no code of its own.
const QUOTA_PHRASES: [&str; 2] = ["credit balance is too low", "api usage limits"];
const RATE_CODES: [&str; 4] =
    ["rate_limit_error", "rate_limit_exceeded", "RESOURCE_EXHAUSTED", "429"];
/// The model wrote something that the provider could not parse.
const MALFORMED_CODES: [&str; 3] =
    ["tool_use_failed", "json_validate_failed", "output_parse_failed"];

/// A [`ModelError`], and the HTTP status that came with it.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub error: ModelError,
    status: Option<u16>,
}

/// A part of a request that only some models take.
#[derive(Clone, Copy)]
pub(super) enum Refusal {
    /// The provider's own form of structured output.
    Format,
    Image,
    /// The reasoning of earlier replies.
    Reasoning,
}

impl Fault {
    fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        Self { error: ModelError::new(kind, message.into()), status: None }
    }

    pub fn passing(message: impl Into<String>) -> Self {
        Self::new(ModelErrorKind::Passing, message)
    }

    pub fn lasting(message: impl Into<String>) -> Self {
        Self::new(ModelErrorKind::Lasting, message)
    }

    /// A reply that stopped for a reason that says it is not whole.
    pub fn ended(reason: &str) -> Self {
        Self::passing(format!("the reply ended with `{reason}`"))
    }

    /// A stream that began well and then said what a 400 says.
    pub fn bad_request(message: impl Into<String>) -> Self {
        Self { status: Some(400), ..Self::lasting(message) }
    }

    pub fn window_full() -> Self {
        Self::new(ModelErrorKind::ContextFull, "the context window filled up during the reply")
    }

    pub(super) fn of_transport(error: reqwest::Error) -> Self {
        let (lasting, error) = (error.is_builder(), error.without_url());
        let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
        let message = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
        // The I/O errors around a TLS error hide its type, so only its words are left to go by.
        let untrusted = message.contains("invalid peer certificate");
        if lasting || untrusted { Self::lasting(message) } else { Self::passing(message) }
    }

    /// An error inside a stream that began well.
    pub fn in_stream(error: &Value) -> Self {
        let said = Said::in_body(error);
        let mut fault =
            Self::new(said.kind(None, false), format!("the reply failed: {}", said.words));
        (fault.error.retry_after, fault.status) = (said.wait, Some(200));
        fault
    }

    pub(super) fn of_response(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Self {
        let text = || Value::from(String::from_utf8_lossy(body).trim());
        let mut said = Said::in_body(&serde_json::from_slice(body).unwrap_or_else(|_| text()));
        if let Some(to) = headers.get(LOCATION).filter(|_| status.is_redirection()) {
            let to = String::from_utf8_lossy(to.as_bytes());
            said.words = format!("redirects are not followed; if you trust {to}, set `base_url`");
        }
        let wait = retry_after(headers).or(said.wait);
        let kind = said.kind(Some(status.as_u16()), wait.is_some());
        let mut error = ModelError::new(kind, format!("HTTP {}: {}", status.as_u16(), said.words));
        error.retry_after = wait;
        Self { error, status: Some(status.as_u16()) }
    }

    /// Whether the request might pass without this part. Providers word their refusals of formats
    /// and images freely, so for those any bad request counts.
    pub(super) fn may_be(&self, refusal: Refusal) -> bool {
        let (stems, unnamed): (&[&str], _) = match refusal {
            Refusal::Format => (&["schema", "grammar"], true),
            Refusal::Image => (&["image", "multimodal", "vision"], true),
            Refusal::Reasoning => (&["signature", "encrypted", "reasoning", "thinking"], false),
        };
        let message = self.error.message.to_ascii_lowercase();
        let mut words = message.split(|c: char| !c.is_alphabetic());
        let named = words.any(|word| stems.iter().any(|stem| word.starts_with(stem)));
        match (self.error.kind, self.status) {
            (ModelErrorKind::Lasting, Some(400 | 415 | 422)) => named || unnamed,
            // Local servers answer 500 to what their model cannot do, OpenRouter 404, and
            // some say it inside the stream.
            (ModelErrorKind::Lasting | ModelErrorKind::Passing, Some(200 | 404 | 500 | 501)) => {
                named && unnamed
            }
            _ => false,
        }
    }
}

/// What an error's body says, in any provider's shape.
struct Said {
    words: String,
    codes: Vec<String>,
    wait: Option<Duration>,
}

impl Said {
    fn in_body(body: &Value) -> Self {
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let mut words = text(error.get("message").or(body.get("message")).unwrap_or(error));
        // OpenRouter keeps there what the provider behind it said.
        if let Some(cause) = error["metadata"].get("raw") {
            words = format!("{words}: {}", text(cause));
        }
        let places = ["/code", "/type", "/status", "/details/error_code"];
        let codes = places.iter().filter_map(|place| error.pointer(place)).map(text);
        let mut details = error["details"].as_array().into_iter().flatten();
        let wait = details.find_map(|detail| detail["retryDelay"].as_str()).and_then(duration);
        Self { words, codes: codes.collect(), wait }
    }

    fn kind(&self, status: Option<u16>, names_a_wait: bool) -> ModelErrorKind {
        let coded = |codes: &[&str]| self.codes.iter().any(|code| codes.contains(&code.as_str()));
        let words = self.words.to_ascii_lowercase().replace('_', " ");
        let worded = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        // One request that is over a whole minute's tokens never passes, however long the wait.
        let over_rate = words.starts_with("request too large") && !names_a_wait;
        let too_long = over_rate || coded(&CONTEXT_CODES) || worded(&CONTEXT_PHRASES);
        match status {
            _ if coded(&QUOTA_CODES) && !names_a_wait => ModelErrorKind::QuotaSpent,
            Some(402) => ModelErrorKind::QuotaSpent,
            Some(400) if worded(&QUOTA_PHRASES) => ModelErrorKind::QuotaSpent,
            Some(429) if !over_rate => ModelErrorKind::RateLimited,
            Some(413) => ModelErrorKind::ContextFull,
            Some(401) => ModelErrorKind::Lasting,
            _ if too_long => ModelErrorKind::ContextFull,
            None if coded(&RATE_CODES) => ModelErrorKind::RateLimited,
            None | Some(408 | 500..) => ModelErrorKind::Passing,
            _ if coded(&MALFORMED_CODES) => ModelErrorKind::Passing,
            _ => ModelErrorKind::Lasting,
        }
    }
}

fn duration(text: &str) -> Option<Duration> {
    text.parse::<HumanDuration>().ok().map(Duration::from)
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let until = |date| {
        let date = httpdate::parse_http_date(date).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    };
    let precise = header("retry-after-ms").and_then(duration).map(|seconds| seconds / 1000);
    precise
        .or_else(|| header("retry-after").and_then(|text| duration(text).or_else(|| until(text))))
}
