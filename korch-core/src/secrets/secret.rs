use std::fmt;
use std::sync::Arc;

use super::credentials;
use super::names::{self, Kind};
use super::settings;
use super::spans::MASK;

/// A value that must not reach a model, a log or the store. Its `Debug` form is [`MASK`].
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Secret {
    pub(super) value: Arc<str>,
    /// Ordinary text may hold the same characters, so it is masked only after a label.
    pub(super) is_weak: bool,
}

impl Secret {
    /// The value itself, for the one place that has to send it.
    pub fn expose(&self) -> &str {
        &self.value
    }

    /// The secrets in a header, a variable or another named setting: the value if the name says
    /// so, and under any name a credential after `Bearer` or `Basic`, a password in a URL, a token
    /// of a well-known shape, and the secret parts of a query, a connection string or JSON.
    ///
    /// ```
    /// use korch_core::Secret;
    ///
    /// assert_eq!(Secret::in_setting("DB_PASS", "Tr0ub4dor&3"), [Secret::from("Tr0ub4dor&3")]);
    /// assert!(Secret::in_setting("AUTH_MODE", "oauth2-device").is_empty());
    /// ```
    pub fn in_setting(name: &str, value: &str) -> Vec<Self> {
        let value = value.trim();
        let kind = Kind::of(name);
        // Under another name, "basic arithmetic" is only words.
        let is_credential = |rest: &&str| kind.is_some() || !rest.chars().all(char::is_lowercase);
        let whole = match names::after_scheme(value).filter(is_credential) {
            Some(credential) => Some((credential, Kind::Key)),
            None => kind.map(|kind| (value, kind)),
        };
        let whole = whole.filter(|(value, kind)| kind.admits(value));
        let named = settings::secret_values(value).into_iter();
        let shaped = credentials::find(value).into_iter().map(|span| (span, Kind::Password));
        let parts = named.chain(shaped).map(|(span, kind)| (&value[span], kind));
        let found = whole.into_iter().chain(parts).map(|(text, kind)| Self::found(text, kind));
        let mut found: Vec<Self> = found.collect();
        found.sort();
        found.dedup_by(|a, b| a.value == b.value);
        found
    }

    /// One that nobody has called a secret, and that may be as common a word as `postgres`.
    fn found(value: &str, kind: Kind) -> Self {
        let is_word = value.len() <= 12 && value.bytes().all(|byte| byte.is_ascii_lowercase());
        let is_short_key = kind != Kind::Password && value.chars().count() < 8;
        let secret = Self::from(value);
        Self { is_weak: secret.is_weak || is_word || is_short_key, ..secret }
    }
}

impl From<&str> for Secret {
    fn from(value: &str) -> Self {
        let is_weak = match value.chars().count() {
            0..6 => true,
            6..8 => value.chars().all(char::is_alphabetic) || !value.contains(char::is_alphabetic),
            _ => false,
        };
        Self { value: value.into(), is_weak }
    }
}

impl From<String> for Secret {
    fn from(value: String) -> Self {
        value.as_str().into()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}
