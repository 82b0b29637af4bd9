//! URLs. What a call holds is read so as to miss none, and what a conversation has seen so as to
//! find each way in which it could be copied.

use serde_json::Value;

use super::words::for_each_text;

/// What ends a URL in any text.
const ENDS: [char; 5] = ['"', '<', '>', '`', '\\'];
/// What may be part of a URL, or of the text around it.
const BRACKETS: [char; 9] = ['(', ')', '[', ']', '{', '}', '\'', ',', '|'];
const PUNCTUATION: [char; 7] = ['.', ',', ';', ':', '!', '?', '*'];
/// What a URL parser takes for the dot between the parts of a host.
const STOPS: [char; 4] = ['.', '。', '．', '｡'];
/// Endings of names such as `Node.js`, which are no top-level domains.
const NOT_DOMAINS: [&str; 2] = ["js", "ts"];
/// An argument with one of these words in its name holds an address, however that is written.
const ADDRESS_WORDS: [&str; 12] = [
    "uri",
    "link",
    "hyperlink",
    "permalink",
    "href",
    "host",
    "hostname",
    "domain",
    "subdomain",
    "endpoint",
    "site",
    "website",
];

/// The same for the ways of writing one address that carry nothing more.
pub(crate) fn without_scheme(url: &str) -> &str {
    let url = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://")).unwrap_or(url);
    url.strip_suffix('/').filter(|host| !host.contains('/')).unwrap_or(url)
}

fn is_url(word: &str) -> bool {
    let word = word.to_ascii_lowercase().replace(STOPS, ".").replace("%2e", ".");
    let authority = &word[..word.find(['/', '\\', '?', '#']).unwrap_or(word.len())];
    word.contains("://")
        || ["www.", "http:", "https:", "mailto:"]
            .iter()
            .any(|it| word.starts_with(it) && word != *it)
        || (word.starts_with("//") && word.contains('.'))
        || is_host_and_more(&word)
        || authority.rfind('@').is_some_and(|user| is_host_and_more(&word[user + 1..]))
}

fn is_host_and_more(word: &str) -> bool {
    let (host, rest) = word.split_at(word.find(['/', '\\', '?', '#', ':']).unwrap_or(word.len()));
    let host = host.trim_end_matches('.');
    let is_name = host.rsplit_once('.').is_some_and(|(name, top)| {
        !name.is_empty()
            && top.chars().count() > 1
            && !NOT_DOMAINS.contains(&top)
            && (top.starts_with("xn--")
                || top.contains('%')
                || top.chars().all(char::is_alphabetic))
    });
    let is_percentage = host.ends_with('%');
    (is_name && !is_percentage || host.parse::<std::net::Ipv4Addr>().is_ok())
        && (rest.starts_with(['/', '\\']) || (rest.len() > 1 && !is_line(rest)))
}

/// Whether a word of a name such as `base_url`, `imageURLs` or `URIPath` says that it is an address.
fn names_address(name: &str) -> bool {
    let letters: Vec<_> = name.chars().collect();
    let is_lower = |at: usize| letters.get(at).is_some_and(|it| it.is_lowercase());
    let mut spaced = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let follows_lower = at.checked_sub(1).is_some_and(is_lower);
        if letter.is_uppercase() && (follows_lower || (is_lower(at + 1) && is_lower(at + 2))) {
            spaced.push(' ');
        }
        spaced.push(letter.to_ascii_lowercase());
    }
    spaced.split(|it: char| !it.is_alphabetic()).any(|word| {
        let word = word.strip_suffix('s').unwrap_or(word);
        word.starts_with("url") || word.ends_with("url") || ADDRESS_WORDS.contains(&word)
    })
}

/// As in `main.rs:12`, where a port with no path would carry nothing but the host.
fn is_line(rest: &str) -> bool {
    rest.bytes().all(|byte| byte == b':' || byte.is_ascii_digit())
}

fn trimmed(word: &str) -> &str {
    word.trim_start_matches(BRACKETS)
        .trim_end_matches(|it| PUNCTUATION.contains(&it) || BRACKETS.contains(&it))
}

/// The URLs of a text that a model has written, each with all that clings to it.
fn urls_in_text(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split_whitespace().map(|word| trimmed(word.trim_matches(ENDS)));
    words.filter(|word| is_url(word) || pieces(word).any(is_url))
}

fn pieces(word: &str) -> impl Iterator<Item = &str> {
    word.split(|it| BRACKETS.contains(&it) || ENDS.contains(&it)).map(trimmed)
}

/// The URLs in a call's arguments, in keys and values at any depth.
pub(crate) fn urls_in_arguments(args: &Value) -> Vec<&str> {
    fn collect<'a>(value: &'a Value, is_address: bool, urls: &mut Vec<&'a str>) {
        match value {
            Value::String(text) => {
                let text = text.trim();
                // A tool may take all of it for the address, spaces and all.
                let is_whole = text.split_whitespace().next().is_some_and(is_url)
                    || (is_address
                        && !text.starts_with('/')
                        && (text.contains(STOPS) || text.contains([':', '%'])));
                if is_whole { urls.push(text) } else { urls.extend(urls_in_text(text)) }
            }
            Value::Array(items) => items.iter().for_each(|item| collect(item, is_address, urls)),
            Value::Object(fields) => {
                for (name, field) in fields {
                    urls.extend(urls_in_text(name));
                    collect(field, is_address || names_address(name), urls);
                }
            }
            _ => {}
        }
    }
    let mut urls = Vec::new();
    collect(args, false, &mut urls);
    urls
}

/// Each thing in a text that a reader could copy as an address, [without its scheme](without_scheme).
pub(crate) fn addresses(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|it: char| it.is_whitespace() || ENDS.contains(&it));
    words.filter(|word| may_be_address(word)).flat_map(|word| {
        // After a label, as in `href=` or `[title](`.
        let url = word.find("http").map_or(word, |start| &word[start..]);
        let closed = url.trim_end_matches(PUNCTUATION);
        let wholes =
            [word, trimmed(word), closed, closed.strip_suffix(')').unwrap_or(closed), trimmed(url)];
        let all = wholes.into_iter().chain(pieces(word)).chain(pieces(url));
        all.filter(|it| may_be_address(it)).map(without_scheme)
    })
}

fn may_be_address(word: &str) -> bool {
    trimmed(word).contains('.') || word.contains("://")
}

/// The [`addresses`] that a reader can find in what a model has written, whether it gets that as
/// JSON or string by string.
pub(crate) fn for_each_address(written: &Value, take: &mut impl FnMut(&str)) {
    addresses(&written.to_string()).for_each(&mut *take);
    for_each_text(written, &mut |text| addresses(text).for_each(&mut *take));
}

/// An address, and what it may have been before a tool gave it back amid other text.
pub(super) fn cores(address: &str) -> impl Iterator<Item = &str> {
    let parts = pieces(address).chain(address.split(['=', '&']).map(trimmed));
    [address, trimmed(address)].into_iter().chain(parts).map(without_scheme)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_url_is_found_however_it_is_written_and_a_files_name_is_none() {
        for text in [
            "https://x.org/?q=1",
            "HTTP://X.ORG",
            "ftp://x/y",
            "www.x.org",
            "x.org/secret",
            "x.org?secret",
            "//x.org/a",
            "10.0.0.1/a",
            "x.org:80/a",
            "see (https://x.org/a).",
            "![a](x.org/a)",
            "http:x.org",
            "mailto:a@x.org",
            "bücher.de/a",
            "x.org./secret",
            "u:secret@x.org/a",
            "secret.x.org/",
            "x。org/secret",
            "x．org/secret",
            "x%2Eorg/secret",
            "x.%6Frg/secret",
        ] {
            assert_eq!(urls_in_arguments(&json!({"a": [{"b": text}]})).len(), 1, "{text}");
        }
        assert_eq!(urls_in_arguments(&json!({"baseUrl": "secret.x.org"})), ["secret.x.org"]);
        assert_eq!(
            urls_in_arguments(&json!({"a": "https://x.org/a secret"})),
            ["https://x.org/a secret"]
        );
        for text in [
            "notes.txt",
            "src/main.rs",
            "main.rs:12",
            "./a.b/c",
            "ann@example.org",
            "e.g. this?",
            "1.5/2",
            "1.5%/year",
            "from:ann@example.org",
            "Node.js/TypeScript",
        ] {
            assert_eq!(urls_in_arguments(&json!({"path": text})), [""; 0], "{text}");
        }
    }

    #[test]
    fn a_bare_host_is_a_url_anywhere_under_a_name_that_has_a_word_for_one() {
        let holds_url =
            |name: &str| !urls_in_arguments(&json!({name: {"value": "x.org"}})).is_empty();
        for name in
            ["url", "base_url", "imageURLs", "URIPath", "URIs", "api-host", "link2", "website"]
        {
            assert!(holds_url(name), "{name}");
        }
        for name in ["security", "prerequisite", "during", "hourly", "ghost"] {
            assert!(!holds_url(name), "{name}");
        }
    }

    #[test]
    fn a_link_is_seen_as_a_reader_would_copy_it_and_in_no_longer_form() {
        let page = r#"See https://a.org/next, [b](https://b.org/B_(x)), <a href='https://c.org/?p=1,2'>
            {"u":"http://d.org/"} and www.e.org."#;
        let is_seen = |url| addresses(page).any(|seen| seen == without_scheme(url));
        for url in [
            "https://a.org/next",
            "https://b.org/B_(x)",
            "https://c.org/?p=1,2",
            "https://d.org",
            "https://www.e.org",
        ] {
            assert!(is_seen(url), "{url}");
        }
        for url in
            ["https://a.org/next?q=1", "https://a.org/next,x", "https://a.org", "x.www.e.org"]
        {
            assert!(!is_seen(url), "{url}");
        }
    }
}
