//! URLs. What a call holds is read so as to miss none, and what a conversation has seen so as to
//! find each way in which it could be copied.

use serde_json::Value;

/// What ends a URL in any text.
const ENDS: [char; 5] = ['"', '<', '>', '`', '\\'];
/// What may be part of a URL, or of the text around it.
const BRACKETS: [char; 9] = ['(', ')', '[', ']', '{', '}', '\'', ',', '|'];
const PUNCTUATION: [char; 7] = ['.', ',', ';', ':', '!', '?', '*'];
/// An argument with one of these words in its name holds an address, however that is written.
const ADDRESS_NAMES: [&str; 8] =
    ["url", "uri", "link", "href", "host", "domain", "endpoint", "site"];

/// The same for the ways of writing one address that carry nothing more.
pub(super) fn without_scheme(url: &str) -> &str {
    let url = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://")).unwrap_or(url);
    url.strip_suffix('/').filter(|host| !host.contains('/')).unwrap_or(url)
}

fn is_url(word: &str) -> bool {
    let (host, rest) = word.split_at(word.find(['/', '\\', '?', '#', ':']).unwrap_or(word.len()));
    let is_name = host.rsplit_once('.').is_some_and(|(name, top)| {
        !name.is_empty()
            && top.chars().count() > 1
            && (top.starts_with("xn--") || top.chars().all(char::is_alphabetic))
    });
    let lower = word.to_ascii_lowercase();
    lower.contains("://")
        || ["www.", "http:", "https:", "mailto:"]
            .iter()
            .any(|it| lower.starts_with(it) && lower != *it)
        || (word.starts_with("//") && word.contains('.'))
        || ((is_name || host.parse::<std::net::Ipv4Addr>().is_ok())
            && rest.len() > 1
            && !is_line(rest))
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
pub(crate) fn urls_in_text(text: &str) -> impl Iterator<Item = &str> {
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
                    || (is_address && !text.starts_with('/') && text.contains(['.', ':', '。']));
                if is_whole { urls.push(text) } else { urls.extend(urls_in_text(text)) }
            }
            Value::Array(items) => items.iter().for_each(|item| collect(item, is_address, urls)),
            Value::Object(fields) => {
                for (name, field) in fields {
                    urls.extend(urls_in_text(name));
                    let name = name.to_ascii_lowercase();
                    collect(field, ADDRESS_NAMES.iter().any(|word| name.contains(word)), urls);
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
pub(super) fn addresses(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|it: char| it.is_whitespace() || ENDS.contains(&it));
    words.filter(|word| word.contains('.') || word.contains("://")).flat_map(|word| {
        // After a label, as in `href=` or `[title](`.
        let url = word.find("http").map_or(word, |start| &word[start..]);
        let closed = url.trim_end_matches(PUNCTUATION);
        let wholes =
            [word, trimmed(word), closed, closed.strip_suffix(')').unwrap_or(closed), trimmed(url)];
        wholes.into_iter().chain(pieces(word)).chain(pieces(url)).map(without_scheme)
    })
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
        ] {
            assert_eq!(urls_in_arguments(&json!({"path": text})), [""; 0], "{text}");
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
