use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use serde_json::Value;

use crate::Schema;

/// What stands in the place of a secret.
pub const MASK: &str = "[korch:masked]";

/// Anything shorter would be masked in ordinary text.
const SHORTEST: usize = 8;

/// A value that must not reach a model, a log or the store. Its `Debug` form is [`MASK`].
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Secret(Arc<str>);

impl Secret {
    /// The value itself, for the one place that has to send it.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// The secrets in a header or an environment variable: the value if the name says so, the
    /// credential after `Bearer` or `Basic`, and a password in a URL. A plain word is not one.
    #[doc(hidden)]
    pub fn in_setting(name: &str, value: &str) -> Vec<Self> {
        const TELLING: [&str; 6] =
            ["authorization", "key", "token", "secret", "password", "cookie"];
        let name = name.to_ascii_lowercase();
        let named = TELLING.iter().any(|word| name.contains(word))
            && !(name.ends_with("_path") || name.ends_with("_file"));
        let credential = value.trim().split_once(' ').and_then(|(scheme, rest)| {
            let known = ["bearer", "basic"].iter().any(|known| scheme.eq_ignore_ascii_case(known));
            known.then_some(rest)
        });
        [credential.or(named.then_some(value)), url_password(value)]
            .into_iter()
            .flatten()
            .map(str::trim)
            .filter(|found| found.chars().count() >= SHORTEST && !is_plain_word(found))
            .map(Self::from)
            .collect()
    }
}

fn url_password(text: &str) -> Option<&str> {
    let authority = text.split_once("://")?.1.split(['/', '?', '#']).next()?;
    Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
}

fn is_plain_word(text: &str) -> bool {
    text.len() <= 12 && text.bytes().all(|byte| byte.is_ascii_lowercase())
}

impl From<&str> for Secret {
    fn from(value: &str) -> Self {
        Self(value.into())
    }
}

impl From<String> for Secret {
    fn from(value: String) -> Self {
        Self(value.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}

/// Masks a set of secrets in one pass over a text. Secrets under 8 characters are left alone.
#[derive(Clone, Default)]
pub struct Secrets {
    finder: Option<AhoCorasick>,
    /// What the finder finds, sorted.
    forms: Arc<[String]>,
    /// The bytes of the shortest form. Names and ids are shorter, and need no search.
    shortest: usize,
}

impl Secrets {
    /// Replaces each secret, as it is or as JSON would escape it, with [`MASK`].
    #[inline]
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.are_in_text(text) { self.masked(text).into() } else { text.into() }
    }

    #[inline]
    fn are_in_text(&self, text: &str) -> bool {
        text.len() >= self.shortest
            && self.finder.as_ref().is_some_and(|finder| finder.is_match(text))
    }

    fn masked(&self, text: &str) -> String {
        let (mut masked, mut from) = (String::with_capacity(text.len()), 0);
        for (start, end) in self.spans(text) {
            masked.extend([&text[from..start], MASK]);
            from = end;
        }
        masked + &text[from..]
    }

    /// Where the secrets stand. Those that overlap are one span, so that no part of either is left.
    fn spans(&self, text: &str) -> Vec<(usize, usize)> {
        let mut spans: Vec<(usize, usize)> = Vec::new();
        // Matches come ordered by end.
        for found in self.finder.iter().flat_map(|finder| finder.find_overlapping_iter(text)) {
            let mut start = found.start();
            while let Some((earlier, _)) = spans.pop_if(|(_, end)| *end > start) {
                start = start.min(earlier);
            }
            spans.push((start, found.end()));
        }
        spans
    }

    /// Masks the next piece of a text that comes in pieces. An end that may be part of a secret
    /// waits in `held` for the piece after it. After the last piece, [`mask`](Self::mask) `held`.
    #[doc(hidden)]
    pub fn mask_piece(&self, held: &mut String, piece: &str) -> String {
        let mut text = std::mem::take(held) + piece;
        let begins_a_secret = |start: &usize| {
            let next = self.forms.partition_point(|form| form.as_str() <= &text[*start..]);
            self.forms.get(next).is_some_and(|form| form.starts_with(&text[*start..]))
        };
        if let Some(start) = text.char_indices().map(|(start, _)| start).find(begins_a_secret) {
            // It may begin inside a whole one, which then has to wait as well.
            let around = self.spans(&text).into_iter().find(|(_, end)| *end > start);
            *held = text.split_off(around.map_or(start, |(from, _)| from.min(start)));
        }
        self.mask_string(&mut text);
        text
    }

    /// Masks a string in place.
    #[inline]
    pub fn mask_string(&self, text: &mut String) {
        if self.are_in_text(text) {
            *text = self.masked(text);
        }
    }

    /// Masks every string and key of a JSON value in place.
    pub fn mask_value(&self, value: &mut Value) {
        match value {
            _ if self.finder.is_none() => {}
            Value::String(text) => self.mask_string(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_value(item)),
            Value::Object(fields) if !fields.keys().any(|key| self.are_in_text(key)) => {
                fields.values_mut().for_each(|field| self.mask_value(field));
            }
            Value::Object(fields) => {
                for (mut key, mut field) in std::mem::take(fields) {
                    self.mask_string(&mut key);
                    self.mask_value(&mut field);
                    fields.insert(key, field);
                }
            }
            _ => {}
        }
    }

    /// The schema with its secrets masked. One that holds none is shared, not copied.
    pub fn mask_schema(&self, schema: &Schema) -> Schema {
        if !self.are_in(schema.as_value()) {
            return schema.clone();
        }
        let mut json = schema.as_value().clone();
        self.mask_value(&mut json);
        json.into()
    }

    fn are_in(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.are_in_text(text),
            Value::Array(items) => items.iter().any(|item| self.are_in(item)),
            Value::Object(fields) => {
                fields.iter().any(|(key, field)| self.are_in_text(key) || self.are_in(field))
            }
            _ => false,
        }
    }
}

impl FromIterator<Secret> for Secrets {
    fn from_iter<I: IntoIterator<Item = Secret>>(secrets: I) -> Self {
        let distinct: BTreeSet<Secret> = secrets.into_iter().collect();
        let mut forms = BTreeSet::new();
        for secret in distinct.iter().filter(|secret| secret.0.chars().count() >= SHORTEST) {
            let quoted = Value::from(secret.expose()).to_string();
            let escaped = &quoted[1..quoted.len() - 1];
            forms.extend([escaped.replace('/', "\\/"), escaped.into(), secret.expose().into()]);
        }
        // Building fails only past two billion states, which is gigabytes of secrets.
        let finder = (!forms.is_empty()).then(|| AhoCorasick::new(&forms).ok()).flatten();
        let shortest = forms.iter().map(String::len).min().unwrap_or(usize::MAX);
        Self { finder, shortest, forms: forms.into_iter().collect() }
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(name: &str, value: &str) -> Vec<String> {
        Secret::in_setting(name, value).iter().map(|secret| secret.expose().into()).collect()
    }

    #[test]
    fn settings_give_up_their_secrets_and_nothing_else() {
        assert_eq!(found("GITHUB_TOKEN", "ghp_0123456789"), ["ghp_0123456789"]);
        assert_eq!(found("X-Auth", "Bearer sesame-sesame"), ["sesame-sesame"]);
        assert_eq!(found("DB", "postgres://me:p@ss-w0rd@host/db"), ["p@ss-w0rd"]);
        assert!(found("KEY_PATH", "/home/me/key.pem").is_empty());
        assert!(found("PGPASSWORD", "postgres").is_empty());
        assert!(found("TOKEN", "a1-b2").is_empty());
        assert!(found("LOG_LEVEL", "verbose-please").is_empty());
    }

    #[test]
    fn overlapping_and_escaped_secrets_leave_nothing() {
        let secrets: Secrets = ["aaaa-bbbb", "bbbb-cccc", "say \"héron\"", "short", "a1/b2/c3"]
            .into_iter()
            .map(Secret::from)
            .collect();
        assert_eq!(secrets.mask("1 aaaa-bbbb-cccc 2 aaaa-bbbb"), format!("1 {MASK} 2 {MASK}"));
        assert_eq!(secrets.mask(r#"{"k":"say \"héron\""}"#), format!(r#"{{"k":"{MASK}"}}"#));
        assert_eq!(secrets.mask(r"a1\/b2\/c3"), MASK);
        assert_eq!(secrets.mask("short"), "short");
    }

    #[test]
    fn pieces_are_masked_like_the_whole_wherever_they_are_cut() {
        let secrets: Secrets =
            ["aaaa-bbbb", "bbbb-cccc", "aaaa-bbbb.dddd"].into_iter().map(Secret::from).collect();
        let text = "1 aaaa-bbbb-cccc 2 aaaa-bbbb.dddd 3 aaaa 4 aaaa-bbbb";
        for cut in 0..text.len() {
            let (mut held, (first, second)) = (String::new(), text.split_at(cut));
            let shown = [first, second].map(|piece| secrets.mask_piece(&mut held, piece)).concat();
            assert_eq!(shown + &secrets.mask(&held), secrets.mask(text), "cut at {cut}");
        }
    }
}
