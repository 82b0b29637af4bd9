//! Tells from a setting's name and value whether it is a secret.

use super::spans::MASK;

/// What a name says of its value, from the strongest to the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// A person may have chosen it, so it can look like anything.
    Password,
    /// A key or a token.
    Key,
    /// It is a secret if it looks like one, as under `AUTH_PROD` or `SORT_KEY`.
    Possible,
    /// It says something about a secret, as `TOKEN_URL` does, unless it is plainly one.
    Unlikely,
}

/// Last words that make a name say something about a secret, as in `TOKEN_URL`.
const ABOUT: &str = "account address age alg algorithm arn attempts audience authority backend \
    bits budget bucket callback claim cmd command count days dir directory disabled domain email \
    enabled encoding endpoint env expiration expires expiry field file filename flow folder \
    format helper host hostname interval issuer label len length level lifetime limit location \
    login method methods minutes mode model ms name names namespace owner path policy port prefix \
    profile project prompt provider realm ref region required role scheme scope scopes seconds \
    server service size sock socket source store strategy tenant threshold timeout ttl type types \
    uri url usage user username var version";

/// Words before `key` or `token` that make it an identifier more often than a secret.
const IDENTIFYING: &str = "cache continuation foreign idempotency issue next object page \
    partition primary project routing row sort space";

/// Values that switch something, or stand for no value.
const SWITCHES: &str = "true false yes no on off none null nil undefined enabled disabled \
    required optional auto default basic bearer digest include omit same-origin";

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word))
}

impl Kind {
    pub(super) fn of(name: &str) -> Option<Self> {
        let words = words(name);
        let kinds = words.iter().enumerate();
        let (kind, at) = kinds
            .filter_map(|(at, word)| Some((Self::of_word(word)?, at)))
            .min_by_key(|(kind, at)| (*at + 1 < words.len(), *kind))?;
        let last = words.last()?.as_str();
        let before = at.checked_sub(1).map_or("", |before| &words[before]);
        if is_among("max min num public publishable", before) {
            return None;
        }
        if is_among(ABOUT, last) {
            return Some(Self::Unlikely);
        }
        let is_qualified = at + 1 < words.len();
        let is_vague = match words[at].as_str() {
            "tokens" => true,
            "key" | "keys" | "token" if is_among(IDENTIFYING, before) => true,
            "auth" if last == "id" => return None,
            word => is_qualified && is_among("auth cookie key keys pass pat", word),
        };
        Some(if is_vague || is_among("header id", last) { Self::Possible } else { kind })
    }

    fn of_word(word: &str) -> Option<Self> {
        let word = word.strip_suffix('s').filter(|rest| !rest.ends_with('s')).unwrap_or(word);
        let ends_in = |ends: &str| ends.split(' ').any(|end| word.ends_with(end));
        if is_among("bypass compass surpass askpass oldpwd monkey hotkey turkey pubkey", word) {
            None
        } else if ends_in("password passwd passphrase passcode pass pwd secret") || word == "pw" {
            Some(Self::Password)
        } else if ends_in("key token cookie credential authorization")
            || is_among("auth basicauth masterauth cred pat", word)
        {
            Some(Self::Key)
        } else {
            None
        }
    }

    /// Whether this value, under a name of this kind, is a secret.
    pub(super) fn admits(self, value: &str) -> bool {
        let is_address = value.starts_with("http://") || value.starts_with("https://");
        if is_placeholder(value) || is_among(SWITCHES, value) || is_path(value) {
            return false;
        }
        let has_long_run = || {
            let mut runs = value.split(|c: char| !c.is_ascii_alphanumeric());
            runs.any(|run| run.len() >= 20 && looks_random(run))
        };
        match self {
            Self::Unlikely => !value.contains(['/', ':']) && has_long_run(),
            _ if is_address => has_long_run(),
            Self::Password => true,
            Self::Key => value.len() > 2 && (!value.starts_with("oauth") || value.len() > 24),
            Self::Possible => looks_random(value),
        }
    }
}

/// The words of `DB_PASS`, `githubPat` or `X-APIKey2`, in lower case and without digits.
fn words(name: &str) -> Vec<String> {
    let mut words = Vec::new();
    for part in name.split(|c: char| !c.is_ascii_alphabetic()).filter(|part| !part.is_empty()) {
        let is_upper = |at: usize| part.as_bytes().get(at).map(u8::is_ascii_uppercase);
        let mut start = 0;
        for at in 1..=part.len() {
            // The `O` of `OAuth` is no word.
            let ends_acronym = is_upper(at + 1) == Some(false) && at - start > 1;
            let starts_word = is_upper(at - 1) == Some(false) || ends_acronym;
            if is_upper(at).is_none_or(|is_upper| is_upper && starts_word) {
                words.push(part[start..at].to_ascii_lowercase());
                start = at;
            }
        }
    }
    words
}

/// The credential in the value of an `Authorization` header.
pub(super) fn after_scheme(value: &str) -> Option<&str> {
    let (scheme, rest) = value.split_once(' ')?;
    let rest = rest.trim();
    (is_among("bearer basic token", scheme) && !rest.contains(' ')).then_some(rest)
}

/// Whether a value only stands for a secret: `${PASS}`, `$PASS`, `{{ pass }}`, `<pass>`, `***`.
pub(super) fn is_placeholder(value: &str) -> bool {
    let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    let is_wrapped = |open, close| {
        let inner = value.strip_prefix(open).and_then(|rest| rest.strip_suffix(close));
        inner.is_some_and(|inner| inner.chars().all(|c| c.is_alphabetic() || "_-. ".contains(c)))
    };
    ["${", "$(", "{{", MASK].iter().any(|start| value.starts_with(start))
        || value.strip_prefix('$').is_some_and(is_name)
        || is_wrapped('<', '>')
        || is_wrapped('{', '}')
        || value == "%s"
        || value.chars().all(|c| "*.…~".contains(c))
}

fn is_path(value: &str) -> bool {
    // A key in Base64 can start with a slash too, but hardly with a folder's name.
    let is_folder = |name: &str| name.bytes().skip(1).all(|byte| byte.is_ascii_lowercase());
    let first = value.strip_prefix('/').and_then(|rest| rest.split('/').next());
    first.is_some_and(|first| is_folder(first) && (first.len() > 2 || value.len() < 16))
        || ["./", "../", "~/"].iter().any(|start| value.starts_with(start))
        || value.get(1..3) == Some(":\\")
}

/// Whether a value changes between letters, digits and cases more often than words and names do.
pub(super) fn looks_random(value: &str) -> bool {
    let changes = value.as_bytes().windows(2).filter(|pair| {
        let is_alphanumeric = pair.iter().all(u8::is_ascii_alphanumeric);
        (is_alphanumeric && pair[0].is_ascii_digit() != pair[1].is_ascii_digit())
            || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
    });
    let changes = changes.count();
    let mut runs = value.split(|c: char| !c.is_ascii_alphanumeric());
    let has_digit = |text: &str| text.contains(|c: char| c.is_ascii_digit());
    let has_long_run = runs.any(|run| run.len() >= 10 && has_digit(run));
    let is_mixed = changes >= if has_digit(value) { 2 } else { 5 } && changes * 9 >= value.len();
    value.len() >= 8 && value.contains(char::is_alphabetic) && (has_long_run || is_mixed)
}
