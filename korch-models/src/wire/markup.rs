//! Finds the markup for calls and thinking that a model's server failed to parse.
//!
//! No call is ever run from such text, since it may be something that the model only quotes.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use korch_core::{Finish, Message, ModelRequest, Reply};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Turn;
use super::think_tag::{CLOSE, OPEN, TAGS};

/// What the chat templates of open models put around or into a call.
const CALL_MARKERS: [&str; 26] = [
    "<tool_call>",
    "</tool_call>",
    "<tool_calls>",
    "<tool_use>",
    "<TOOLCALL>",
    "<function=",
    "<function_call>",
    "<function_calls>",
    "<start_function_call>",
    "<invoke name=",
    "<arg_key>",
    "<minimax:tool_call>",
    "<seed:tool_call>",
    "[TOOL_CALLS]",
    "[TOOL_REQUEST]",
    "<|python_tag|>",
    "<|python_start|>",
    "<|tool_call",
    "<|START_ACTION|>",
    "<|channel|>",
    "<｜tool▁call",
    "<｜tool▁sep",
    "｜DSML｜",
    "|DSML|",
    "to=functions.",
    "functools[",
];
/// Ends the thinking of gpt-oss when its special tokens were dropped.
const BARE_FINAL: &str = "assistantfinal";
const END_TOKENS: [&str; 6] = [
    "<|im_end|>",
    "<|eot_id|>",
    "<|return|>",
    "<|endoftext|>",
    "<end_of_turn>",
    "<｜end▁of▁sentence｜>",
];

static MARKERS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let tags = TAGS.into_iter().flat_map(|(opening, closing)| [opening, closing]);
    tags.chain([BARE_FINAL]).chain(CALL_MARKERS).collect()
});
static FINDER: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
    let mut builder = AhoCorasick::builder();
    // The quickest to build, which counts for more here than the quickest to search.
    builder.kind(Some(aho_corasick::AhoCorasickKind::NoncontiguousNFA));
    builder.match_kind(aho_corasick::MatchKind::LeftmostLongest).build(MARKERS.iter()).ok()
});

/// Why a reply is no answer, although it has no calls and claims to be done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unparsed {
    /// Its text holds markup.
    Markup,
    /// All of it came as reasoning.
    OnlyReasoning,
}

impl Unparsed {
    pub fn find(reply: &Reply, turn: &Turn<'_>) -> Option<Self> {
        if !reply.calls.is_empty() || reply.finish != Finish::Done {
            return None;
        }
        let text = reply.text.trim();
        if text.is_empty() {
            return (!reply.reasoning_text().trim().is_empty()).then_some(Self::OnlyReasoning);
        }
        let fenced = sole_code_block(text).filter(|code| names_a_tool(code, turn));
        let text = fenced.unwrap_or(text);
        (first_marker(text, &turn.request).is_some() || is_bare_call(text, turn))
            .then_some(Self::Markup)
    }

    /// What the model is told when it is asked again.
    pub fn correction(self) -> &'static str {
        match self {
            Self::Markup => {
                "Your last reply could not be read, and no tool was called: it had a tool call or \
                 thinking written into its text. Call a tool in the proper way, or give your answer."
            }
            Self::OnlyReasoning => {
                "Your last reply had only thinking. End your thinking, and then give your answer \
                 or call a tool."
            }
        }
    }

    /// What the user is told when that has not helped.
    pub fn complaint(self) -> &'static str {
        match self {
            Self::Markup => {
                "its replies keep holding markup for a call or for thinking that the server did \
                 not parse; check the server's chat template and its parsers"
            }
            Self::OnlyReasoning => {
                "its replies keep having reasoning and no answer; check the server's parser for \
                 reasoning"
            }
        }
    }
}

pub(super) fn without_end_token(text: &str) -> &str {
    END_TOKENS.iter().find_map(|token| text.trim_end().strip_suffix(token)).unwrap_or(text)
}

/// The closing tag and its place, in a text whose thinking was opened by the template.
pub(super) fn end_of_unopened_thinking(
    text: &str,
    request: &ModelRequest<'_>,
) -> Option<(&'static str, usize)> {
    let is_closing = |marker| marker == BARE_FINAL || TAGS.iter().any(|tags| tags.1 == marker);
    first_marker(text, request).filter(|(marker, _)| is_closing(*marker))
}

/// The first marker that the text uses. One that it only speaks of does not count.
fn first_marker(text: &str, request: &ModelRequest<'_>) -> Option<(&'static str, usize)> {
    // Nearly every answer is settled here, and the finder is never built.
    let is_plain = !(text.contains(['<', '[', '|', '｜', '◁', '=']) || text.contains(BARE_FINAL));
    let finder = if is_plain { None } else { FINDER.as_ref() }?;
    if !finder.is_match(text) || serde_json::from_str::<&RawValue>(text).is_ok() {
        return None;
    }
    let mut is_asked_for = vec![None; MARKERS.len()];
    prose(text).into_iter().find_map(|(start, prose)| {
        let found = finder.find_iter(prose).find(|found| {
            let is_mention = is_mention(&prose[..found.start()], &prose[found.end()..]);
            let asked = || asks_for(request, MARKERS[found.pattern()]);
            !is_mention && !*is_asked_for[found.pattern()].get_or_insert_with(asked)
        })?;
        Some((MARKERS[found.pattern()], start + found.start()))
    })
}

/// Whether a request has this marker itself, so that it may be wanted in the answer. Instructions
/// that describe `<think>`, or calls where there are tools, only repeat the model's template.
fn asks_for(request: &ModelRequest<'_>, marker: &str) -> bool {
    let is_the_templates = [OPEN, CLOSE].contains(&marker)
        || (CALL_MARKERS.contains(&marker) && !request.tools.is_empty());
    let told = request.messages.iter().filter(|message| matches!(message, Message::User(_)));
    let instructions = (!is_the_templates).then_some(request.instructions);
    // A closing tag is asked for with its opening one.
    let opening =
        TAGS.iter().find(|tags| tags.1 == marker && !is_the_templates).map_or(marker, |it| it.0);
    told.map(Message::text)
        .chain(instructions)
        .any(|it| it.contains(marker) || it.contains(opening))
}

/// The stretches of a text that are not Markdown code, each with its place.
fn prose(text: &str) -> Vec<(usize, &str)> {
    let (mut stretches, mut at) = (Vec::new(), 0);
    let mut fences_left = text.lines().filter(|line| is_fence(line)).count();
    let mut is_fenced = false;
    for line in text.split_inclusive('\n') {
        if is_fence(line) {
            fences_left -= 1;
            // A fence that nothing closes hides nothing.
            is_fenced = !is_fenced && fences_left > 0;
        }
        let spans = line.split('`').count();
        for (number, span) in line.split('`').enumerate() {
            if !is_fenced && (number % 2 == 0 || number + 1 == spans) {
                stretches.push((at, span));
            }
            at += span.len() + usize::from(number + 1 < spans);
        }
    }
    stretches
}

fn is_fence(line: &str) -> bool {
    line.trim_start().starts_with("```")
}

/// Whether a marker between these stands in quotes, or as a word in a sentence.
fn is_mention(before: &str, after: &str) -> bool {
    let is_quoted =
        ['"', '\'', '*'].iter().any(|&it| before.ends_with(it) && after.starts_with(it));
    let follows_a_word = before.ends_with("..")
        || before.ends_with(['>', '…', '('])
        || before.strip_suffix(' ').is_some_and(|it| it.ends_with(|c: char| !".!?".contains(c)));
    let sentence_goes_on = after.starts_with(['.', ',', ';', ')', '…'])
        || after.starts_with("</")
        || after.strip_prefix(' ').is_some_and(|it| it.starts_with(char::is_lowercase));
    is_quoted || (follows_a_word && sentence_goes_on)
}

/// The code of a text that is one fenced block and nothing else.
fn sole_code_block(text: &str) -> Option<&str> {
    let (_language, code) = text.strip_prefix("```")?.strip_suffix("```")?.split_once('\n')?;
    (!code.contains("```")).then(|| code.trim())
}

fn names_a_tool(text: &str, turn: &Turn<'_>) -> bool {
    turn.request.tools.names().any(|name| text.contains(&*turn.names.on_wire(name)))
}

/// Whether the text is, or ends with, a call of an offered tool in JSON or in Python. Some models
/// write no marker, and some servers drop it.
fn is_bare_call(text: &str, turn: &Turn<'_>) -> bool {
    if !text.ends_with(['}', ']', ')']) {
        return false;
    }
    let is_offered = |name: &str| {
        let name = name.rsplit('.').next().unwrap_or(name);
        turn.request.tools.names().any(|tool| turn.names.on_wire(tool) == name)
    };
    let code = text.trim_start_matches('[').trim_start_matches("print(");
    if code
        .split_once(['(', '{', '['])
        .is_some_and(|(name, _)| !name.contains(' ') && is_offered(name))
    {
        return true;
    }
    let json = text.find('{').map_or("", |at| &text[at..]);
    let Some(Ok(mut value)) = serde_json::Deserializer::from_str(json).into_iter::<Value>().next()
    else {
        return false;
    };
    let is_the_output = |schema: &korch_core::Schema| schema.check(&mut value.clone()).is_ok();
    if turn.request.output.is_some_and(is_the_output) {
        return false;
    }
    for wrapper in ["/tool_calls/0", "/tool_call", "/function_call", "/function"] {
        if let Some(inner) = value.pointer_mut(wrapper).filter(|inner| inner.is_object()) {
            value = inner.take();
        }
    }
    let mut names =
        ["name", "tool", "tool_name", "function"].iter().flat_map(|key| value[key].as_str());
    let keys = ["arguments", "parameters", "args", "input"];
    names.any(is_offered) && keys.iter().any(|key| value.get(key).is_some())
}
