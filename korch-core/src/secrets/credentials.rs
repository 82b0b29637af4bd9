//! Finds credentials that nobody has named, by their shapes.

use std::borrow::Cow;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, Input, Match, MatchKind, packed};

use super::key_blocks;
use super::names::{is_placeholder, looks_random};
use super::spans::{Span, ahead, masked, run_length};

/// How much of a candidate is looked at to judge it.
const MAX_JUDGED: usize = 256;

#[derive(Clone, Copy)]
enum Shape {
    /// A token: one of these after the anchor, then at least so many characters of its body.
    Token(&'static [&'static str], usize, Body),
    /// A name that ends in the anchor, then a value of at least so many characters.
    Value(usize),
    AwsKeyId,
    Jwt,
    UrlPassword,
    /// The path after the anchor is all that a sender needs.
    Webhook,
    KeyMarker,
    EncodedKey,
}

#[derive(Clone, Copy, PartialEq)]
enum Body {
    /// Letters and digits first, which tells `npm_…` from `npm_config_registry`.
    Solid,
    /// Also `-` and `_`.
    Dashed,
    /// Also dots.
    Dotted,
    /// Dashed, after a prefix so short that names have it too.
    Random,
}

use Body::{Dashed, Dotted, Random, Solid};
use Shape::Token;

/// Each shape by its anchor. With over 64 the search would no longer be vectorised.
const SHAPES: &[(&str, Shape)] = &[
    ("PRIVATE KEY", Shape::KeyMarker),
    ("Private-", Shape::KeyMarker),
    ("Static key V1", Shape::KeyMarker),
    ("LS0tLS1CRUdJTi", Shape::EncodedKey),
    ("://", Shape::UrlPassword),
    (r":\/\/", Shape::UrlPassword),
    ("eyJ", Shape::Jwt),
    ("AKIA", Shape::AwsKeyId),
    ("ASIA", Shape::AwsKeyId),
    ("_access_key", Shape::Value(40)),
    ("_ACCESS_KEY", Shape::Value(40)),
    ("AccessKey", Shape::Value(40)),
    ("AccountKey", Shape::Value(40)),
    ("SessionToken", Shape::Value(100)),
    ("Bearer", Shape::Value(20)),
    ("ghp_", Token(&[""], 30, Solid)),
    ("gho_", Token(&[""], 30, Solid)),
    ("ghu_", Token(&[""], 30, Solid)),
    ("ghs_", Token(&[""], 30, Dotted)),
    ("ghr_", Token(&[""], 30, Solid)),
    ("github_pat_", Token(&[""], 40, Dashed)),
    ("glpat-", Token(&[""], 20, Dotted)),
    ("glptt-", Token(&[""], 20, Dotted)),
    ("glrt-", Token(&[""], 20, Dotted)),
    ("gldt-", Token(&[""], 20, Dotted)),
    ("glsa_", Token(&[""], 32, Dashed)),
    ("xox", Token(&["a-", "b-", "c-", "e-", "e.", "p-", "r-", "s-"], 20, Dotted)),
    ("xapp-", Token(&["1-"], 20, Dashed)),
    ("hooks.slack.com/", Shape::Webhook),
    (".com/api/webhooks/", Shape::Webhook),
    ("AIza", Token(&[""], 35, Dashed)),
    ("GOCSPX-", Token(&[""], 24, Dashed)),
    ("ya29.", Token(&[""], 30, Dotted)),
    ("sk_", Token(&["live_", "test_"], 16, Solid)),
    ("rk_", Token(&["live_", "test_"], 16, Solid)),
    ("whsec_", Token(&[""], 24, Solid)),
    ("sk-ant-", Token(&[""], 32, Dashed)),
    ("sk-proj-", Token(&[""], 32, Dashed)),
    ("sk-", Token(&[""], 32, Random)),
    ("gsk_", Token(&[""], 40, Solid)),
    ("xai-", Token(&[""], 60, Solid)),
    ("hf_", Token(&[""], 30, Solid)),
    ("npm_", Token(&[""], 30, Solid)),
    ("pypi-", Token(&["AgE"], 40, Dashed)),
    ("SG.", Token(&[""], 60, Dotted)),
    ("shpat_", Token(&[""], 32, Solid)),
    ("dop_v1_", Token(&[""], 60, Solid)),
    ("dckr_pat_", Token(&[""], 24, Dashed)),
    ("hvs.", Token(&[""], 24, Random)),
    ("ntn_", Token(&[""], 40, Solid)),
    ("lin_api_", Token(&[""], 32, Solid)),
    ("ATATT3", Token(&[""], 60, Dashed)),
    ("AGE-SECRET-KEY-1", Token(&[""], 50, Solid)),
];

/// The first anchor from a position on: its place in `SHAPES`, and in the text.
fn next_anchor(text: &str, from: usize) -> Option<Match> {
    // Quicker to build, but not there for every processor.
    static VECTORISED: LazyLock<Option<packed::Searcher>> =
        LazyLock::new(|| packed::Searcher::new(SHAPES.iter().map(|(anchor, _)| anchor)));
    static PORTABLE: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
        let anchors = SHAPES.iter().map(|(anchor, _)| anchor);
        AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(anchors).ok()
    });
    match &*VECTORISED {
        Some(searcher) => searcher.find_in(text, (from..text.len()).into()),
        None => PORTABLE.as_ref()?.find(Input::new(text).range(from..)),
    }
}

/// Masks private keys, tokens of well-known shapes, JWTs and the passwords in URLs.
///
/// Certificates, public keys, hashes and ids stay. The time grows with the text alone.
///
/// ```
/// let shown = korch_core::mask_credentials("postgres://ann:sesame@db/shop");
/// assert_eq!(shown, "postgres://ann:[korch:masked]@db/shop");
/// ```
pub fn mask_credentials(text: &str) -> Cow<'_, str> {
    masked(text, find(text))
}

pub(super) fn find(text: &str) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    let mut from = 0;
    // No key's body is looked for twice, or before a marker that has been dealt with.
    let mut after_marker = 0;
    while let Some(found) = next_anchor(text, from) {
        let anchor = found.range();
        let span = match SHAPES[found.pattern().as_usize()].1 {
            Token(kinds, length, body) => token(text, &anchor, kinds, length, body),
            Shape::Value(length) => value(text, anchor.end, length),
            Shape::AwsKeyId => aws_key_id(text, anchor.start),
            Shape::Jwt => jwt(text, anchor.start),
            Shape::UrlPassword => url_password(text, anchor.end),
            Shape::Webhook => webhook(text, anchor.end),
            Shape::EncodedKey => key_blocks::encoded(text, anchor.start),
            Shape::KeyMarker => {
                let body = key_blocks::body(text, &anchor, after_marker);
                after_marker = anchor.end.max(body.as_ref().map_or(0, |body| body.end));
                body
            }
        };
        from = anchor.end.max(span.as_ref().map_or(0, |span| span.end));
        spans.extend(span);
    }
    spans
}

fn is_dashed(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_'
}

/// Whether a word starts here, which it also does after `\n`, `\u0022` or `%3D`.
fn starts_word(text: &str, start: usize, is_in_word: impl Fn(u8) -> bool) -> bool {
    match &text.as_bytes()[..start] {
        [.., b'\\', _] | [.., b'%', _, _] | [.., b'\\', b'u', _, _, _, _] | [] => true,
        [.., last] => !is_in_word(*last),
    }
}

fn token(text: &str, anchor: &Span, kinds: &[&str], length: usize, body: Body) -> Option<Span> {
    // Long Base64 holds any three characters somewhere, and so after a dash too.
    let is_short = anchor.len() == 3;
    if !starts_word(text, anchor.start, |byte| {
        byte.is_ascii_alphanumeric() || (is_short && is_dashed(byte))
    }) {
        return None;
    }
    let start =
        anchor.end + kinds.iter().find(|kind| text[anchor.end..].starts_with(**kind))?.len();
    let is_in_body = |byte| is_dashed(byte) || (body == Dotted && byte == b'.');
    let judged = ahead(text, start, MAX_JUDGED);
    let judged = &judged[..run_length(judged.as_bytes(), is_in_body)];
    let mut runs = judged.split(['-', '_', '.']);
    let is_token = match body {
        Solid => runs.next()?.len() >= length,
        Random => runs.any(|run| run.len() >= 16 && looks_random(run)),
        Dashed | Dotted => looks_random(judged) || runs.any(|run| run.len() >= 20),
    };
    if !is_token || judged.len() < length {
        return None;
    }
    let end = start + run_length(&text.as_bytes()[start..], is_in_body);
    Some(anchor.start..text[..end].trim_end_matches('.').len())
}

fn value(text: &str, name_end: usize, length: usize) -> Option<Span> {
    let gap =
        run_length(ahead(text, name_end, 16).as_bytes(), |byte| b" \t\"'\\=:".contains(&byte));
    let start = name_end + gap;
    let is_in_value = |byte| is_dashed(byte) || b"+/=.~".contains(&byte);
    let judged = ahead(text, start, MAX_JUDGED);
    let judged = &judged[..run_length(judged.as_bytes(), is_in_value)];
    (gap > 0 && judged.len() >= length && looks_random(judged))
        .then(|| start..start + run_length(&text.as_bytes()[start..], is_in_value))
}

fn aws_key_id(text: &str, start: usize) -> Option<Span> {
    let judged = ahead(text, start, 21).as_bytes();
    let id = &judged[..run_length(judged, |byte| byte.is_ascii_alphanumeric())];
    let is_id = id.len() == 20 && !id.iter().any(u8::is_ascii_lowercase);
    (is_id && starts_word(text, start, |byte| byte.is_ascii_alphanumeric()))
        .then_some(start..start + 20)
}

/// Three parts, or five when it is encrypted. Base64 of JSON with fewer is a cursor, not a token.
fn jwt(text: &str, start: usize) -> Option<Span> {
    if !starts_word(text, start, is_dashed) || text[..start].ends_with('.') {
        return None;
    }
    let length = run_length(&text.as_bytes()[start..], |byte| is_dashed(byte) || byte == b'.');
    let token = text[start..start + length].trim_end_matches('.');
    let mut parts = token.split('.');
    (parts.next()?.len() >= 16 && parts.nth(1).is_some() && token.len() >= 40)
        .then_some(start..start + token.len())
}

fn url_password(text: &str, authority: usize) -> Option<Span> {
    let ends_url = |byte: u8| byte <= b' ' || b"\"<>`".contains(&byte);
    let rest = ahead(text, authority, 2 * MAX_JUDGED);
    let user = run_length(rest.as_bytes(), |byte| !ends_url(byte) && !b":/?#[\\".contains(&byte));
    let rest = rest[user..].strip_prefix(':')?;
    let rest = &rest[..run_length(rest.as_bytes(), |byte| !ends_url(byte))];
    // People leave `/`, `?`, `#` and `@` in a password as they are. After digits they end a port.
    let after_digits = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_port =
        after_digits.len() < rest.len() && after_digits.starts_with(|c| "/?#,;|')]\\".contains(c));
    let first = rest.find('@').filter(|_| !is_port && !rest.starts_with(['/', '\\']))?;
    let with_host = rest[first..].split(['/', '?', ',', '\\']).next()?;
    let (password, host) = rest.split_at(first + with_host.rfind('@')?);
    let is_other = is_placeholder(password)
        || password.contains("://")
        || password.ends_with('/')
        || host.starts_with("@sha256:");
    let start = authority + user + 1;
    (!is_other).then_some(start..start + password.len())
}

fn webhook(text: &str, start: usize) -> Option<Span> {
    let path = ahead(text, start, MAX_JUDGED);
    let path = &path[..run_length(path.as_bytes(), |byte| is_dashed(byte) || byte == b'/')];
    let (_, secret) = path.rsplit_once('/')?;
    (secret.len() >= 20).then_some(start + path.len() - secret.len()..start + path.len())
}
