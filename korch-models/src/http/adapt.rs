//! Changes a request that a model has refused into one that it may take.

use korch_core::ModelErrorKind;

use crate::fault::{Blame, Fault};
use crate::wire::{Turn, Wire};

/// Settings that a request can do without, each with the words that a refusal names it by.
const DISPENSABLE: [(&str, &[&str]); 6] = [
    ("temperature", &["temperature"]),
    ("stream_options", &["stream_options", "include_usage"]),
    ("include", &["encrypted content is not supported", "reasoning.encrypted_content"]),
    ("cache_control", &["cache_control"]),
    ("cachePoint", &["prompt caching", "cachepoint"]),
    ("prompt_cache_key", &["prompt_cache_key"]),
];
const OUTPUT_LIMIT: [&str; 5] =
    ["max_tokens", "max_completion_tokens", "maxtokens", "maximum tokens", "max_new_tokens"];
/// Below this, a provider's own limit is no worse.
const MIN_OUTPUT_LIMIT: u64 = 2000;
const ORDER_OF_ROLES: [&str; 6] = [
    "alternate",
    "after role",
    "expected last role",
    "unexpected role",
    "in the same turn",
    "order of messages",
];
const SYSTEM_ROLE: [&str; 5] = [
    "system role not supported",
    "support system message",
    "system messages are not",
    "developer instruction is not enabled",
    "does not support 'system'",
];
const REASONING: [&str; 4] = ["signature", "encrypted", "reasoning", "thinking"];
const FORMAT: [&str; 5] = ["schema", "grammar", "response_format", "output_config", "outputconfig"];
const IMAGES: [&str; 4] = ["image", "multimodal", "multi-modal", " vision"];
const DOCUMENTS: [&str; 4] = ["audio", "pdf", "document", "file"];
const TOO_MANY: [&str; 10] = [
    "too many",
    "at most",
    "number of image",
    "up to",
    "images per",
    "multiple image",
    "one image",
    "single image",
    "image count",
    "more than",
];
/// Words about one image, which say nothing of the next.
const ONE_BAD_IMAGE: [&str; 13] = [
    "size",
    "too large",
    "too small",
    "bytes",
    " mb",
    "pixel",
    "dimension",
    " format",
    "media type",
    "mime",
    "decod",
    "corrupt",
    "unsupported image",
];
const TEXT_ONLY: [&str; 13] = [
    "not support",
    "n't support",
    "unsupported",
    "only supported",
    "that support",
    "not a multi",
    "not multi",
    "not enabled",
    "not allowed",
    "not accept",
    "text-only",
    "unknown variant",
    "missing data required",
];

/// The words of a refusal, in lower case.
struct Refusal(String);

impl Refusal {
    fn says(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.0.contains(phrase))
    }

    /// Leaves out those in a path, such as `messages.3.content` or `messages[3]`.
    fn numbers(&self) -> impl Iterator<Item = u64> {
        let words = self.0.split_whitespace().skip(2);
        words.filter_map(|word| {
            word.trim_matches(['`', '\'', '"', '(', ')', '.', ',', ':']).parse().ok()
        })
    }
}

/// Takes out of the turn what the fault speaks of, or else what may be its cause. Returns whether
/// there was anything.
pub(super) fn adapt<W: Wire>(turn: &mut Turn<'_>, fault: &Fault) -> bool {
    let refusal = Refusal(fault.error.message.to_ascii_lowercase());
    let is_bad_request = fault.blame == Blame::Request;
    let may_be_named = is_bad_request || fault.blame == Blame::RequestIfNamed;
    // Groq counts the limit on the reply toward a minute's tokens.
    let is_over_rate =
        fault.error.kind == ModelErrorKind::ContextFull && refusal.says(&["tokens per minute"]);
    let may_be_limit = is_over_rate || (is_bad_request && refusal.says(&OUTPUT_LIMIT));
    if may_be_limit && lower_output_limit(turn, &refusal) {
        return true;
    }
    if !may_be_named {
        return false;
    }
    if omit_setting(turn, &refusal, is_bad_request) || reshape_roles(turn, &refusal) {
        return true;
    }
    if is_bad_request && refusal.says(&REASONING) && turn.sends_reasoning() {
        if W::SIGNS_REASONING || refusal.says(&["signature", "encrypted"]) {
            turn.drop_reasoning();
        } else {
            turn.quirks.refuses_reasoning = true;
        }
        return true;
    }
    // Providers word their refusals of formats and files freely, so any bad request may be one.
    let names_files = (refusal.says(&IMAGES) && turn.images_sent() > 0)
        || (refusal.says(&DOCUMENTS) && turn.optional_files_sent() > turn.images_sent());
    if turn.format().is_some() && (refusal.says(&FORMAT) || (is_bad_request && !names_files)) {
        turn.drop_format();
        return true;
    }
    (names_files || is_bad_request) && send_fewer_files(turn, &refusal)
}

/// Only a limit that korch chose. The user's own is reported.
fn lower_output_limit(turn: &mut Turn<'_>, refusal: &Refusal) -> bool {
    let chosen = turn.quirks.output_limit.filter(|_| turn.config.max_output_tokens.is_none());
    let Some(limit) = chosen.filter(|limit| *limit > MIN_OUTPUT_LIMIT) else { return false };
    let named = refusal.numbers().filter(|it| (MIN_OUTPUT_LIMIT..limit).contains(it)).max();
    let named = named.filter(|_| refusal.says(&OUTPUT_LIMIT));
    turn.quirks.output_limit = Some(named.unwrap_or(limit / 4).max(MIN_OUTPUT_LIMIT));
    true
}

fn omit_setting(turn: &mut Turn<'_>, refusal: &Refusal, is_bad_request: bool) -> bool {
    let omitted = &mut turn.quirks.omitted;
    let named = DISPENSABLE.iter().find(|(it, words)| refusal.says(words) && !omitted.contains(it));
    let Some((setting, _)) = named.filter(|_| is_bad_request) else { return false };
    let is_the_users = turn.config.extra.contains_key(*setting);
    let is_unset = *setting == "temperature" && turn.config.temperature.is_none();
    if is_the_users || is_unset {
        return false;
    }
    omitted.push(setting);
    true
}

fn reshape_roles(turn: &mut Turn<'_>, refusal: &Refusal) -> bool {
    let quirks = &mut turn.quirks;
    let names_the_order = refusal.says(&ORDER_OF_ROLES);
    if names_the_order && !quirks.strict_roles {
        quirks.strict_roles = true;
        return true;
    }
    // A template with no system role finds that the roles do not alternate.
    let may_be_system = names_the_order || refusal.says(&SYSTEM_ROLE);
    if may_be_system && !quirks.refuses_instructions && !turn.request.instructions.is_empty() {
        quirks.refuses_instructions = true;
        return true;
    }
    false
}

fn send_fewer_files(turn: &mut Turn<'_>, refusal: &Refusal) -> bool {
    if turn.optional_files_sent() == 0 {
        return false;
    }
    let sent = turn.images_sent();
    // A refusal of a PDF may list what the model does take.
    let is_about_documents = turn.optional_files_sent() > sent && refusal.says(&DOCUMENTS);
    if sent == 0 || is_about_documents {
        turn.drop_files();
        return true;
    }
    let is_about_all = refusal.says(&IMAGES) && !refusal.says(&ONE_BAD_IMAGE);
    let names_a_limit =
        refusal.says(&["max", "limit", "most", "only"]) && refusal.numbers().count() > 0;
    let is_a_count = refusal.says(&TOO_MANY) || names_a_limit;
    if is_about_all && is_a_count {
        let numbers = refusal.numbers().filter_map(|number| usize::try_from(number).ok());
        turn.quirks.max_images = Some(numbers.filter(|it| *it < sent).max().unwrap_or(sent / 2));
    } else if (is_about_all && refusal.says(&TEXT_ONLY)) || refusal.says(&["must be a string"]) {
        turn.quirks.max_images = Some(0);
    } else {
        turn.drop_files();
    }
    true
}
