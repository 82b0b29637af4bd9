//! Whole words. `ann@example.org` is one, so it stands in "Mail ann@example.org." and neither
//! `nn@example.org` nor `example.org` does.

use serde_json::Value;

/// These end a word wherever they stand.
const SEPARATORS: &str = "\"`,;()[]{}<>|“”„«»，。；（）「」";
/// These are no part of a word that they begin, or that they end.
const OPENERS: [char; 4] = ['\'', '‘', '*', ':'];
const CLOSERS: [char; 7] = ['\'', '’', '*', ':', '.', '!', '?'];

/// Whether the character at this place ends a word. The comma of `1,000` does not.
fn separates(text: &str, at: usize, character: char) -> bool {
    let is_digit = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_digit);
    let bytes = text.as_bytes();
    let is_in_number =
        character == ',' && is_digit(bytes[..at].last()) && is_digit(bytes.get(at + 1));
    (character.is_whitespace() || SEPARATORS.contains(character)) && !is_in_number
}

fn without_closers(word: &str) -> &str {
    let word = word.trim_end_matches(CLOSERS);
    word.strip_suffix("'s").or_else(|| word.strip_suffix("’s")).unwrap_or(word)
}

/// Each word of a text, with where it begins.
pub(super) fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let ends = text.char_indices().filter(|(at, it)| separates(text, *at, *it));
    let mut start = 0;
    ends.chain([(text.len(), ' ')]).filter_map(move |(end, separator)| {
        let word = text[start..end].trim_start_matches(OPENERS);
        start = end + separator.len_utf8();
        Some((end - word.len(), without_closers(word))).filter(|(_, word)| !word.is_empty())
    })
}

/// Whether the value stands at this place of the text, and cuts no word in two.
pub(super) fn stands_at(text: &str, start: usize, value: &str) -> bool {
    let end = start.saturating_add(value.len());
    if text.get(start..end) != Some(value) {
        return false;
    }
    let mut before = text[..start].char_indices().rev().skip_while(|(_, it)| OPENERS.contains(it));
    let rest = &text[end..];
    let rest = rest.strip_prefix("'s").or_else(|| rest.strip_prefix("’s")).unwrap_or(rest);
    let rest = rest.trim_start_matches(CLOSERS);
    before.next().is_none_or(|(at, it)| separates(text, at, it))
        && rest.chars().next().is_none_or(|it| separates(text, text.len() - rest.len(), it))
}

/// Whether the value is one or more whole words of the text.
pub(crate) fn stands_in(text: &str, value: &str) -> bool {
    words(value).next().is_some()
        && text.match_indices(value).any(|(at, _)| stands_at(text, at, value))
}

/// Goes over the keys and the values at any depth.
pub(super) fn for_each_text(value: &Value, take: &mut impl FnMut(&str)) {
    match value {
        Value::String(text) => take(text),
        Value::Array(items) => items.iter().for_each(|item| for_each_text(item, take)),
        Value::Object(fields) => {
            for (name, field) in fields {
                take(name);
                for_each_text(field, take);
            }
        }
        other => take(&other.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_stands_in_a_text_only_as_whole_words() {
        for (text, value, stands) in [
            ("Mail ann@example.org.", "ann@example.org", true),
            ("to <ann@example.org>, bo@x.io", "ann@example.org", true),
            (r#"{"to":"ann@example.org","id":42}"#, "42", true),
            ("Post in 'random channel'!", "random channel", true),
            ("Find Zoë’s file", "Zoë", true),
            ("say Hello!", "Hello!", true),
            ("Mail ann@example.org.", "nn@example.org", false),
            ("Mail ann@example.org.", "example.org", false),
            ("Mail ann@example.org.uk", "ann@example.org", false),
            ("Mail mary.ann@example.org", "ann@example.org", false),
            ("Mail o'ann@example.org", "ann@example.org", false),
            ("Mail x+ann@example.org", "ann@example.org", false),
            ("Mail ann@example.org", "Ann@example.org", false),
            ("Pay 1,000", "1", false),
            ("Pay 10.5", "10", false),
            ("Pay -10", "10", false),
            ("read ../etc", "/etc", false),
            ("a . b", ".", false),
        ] {
            assert_eq!(stands_in(text, value), stands, "{value} in {text}");
            let mut own = words(value).map(|(_, word)| word);
            assert!(!stands || own.all(|own| words(text).any(|(_, word)| word == own)), "{value}");
        }
    }
}
