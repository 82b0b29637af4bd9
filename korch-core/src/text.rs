use std::any::Any;
use std::borrow::Cow;

/// Text that is safe to show a person: characters that could move a terminal's cursor, reorder a
/// line or hide from view are written as escapes such as `\u{1b}`. Line feeds and tabs stay.
///
/// ```
/// assert_eq!(korch_core::visible("ok\r\x1b[2K"), r"ok\u{d}\u{1b}[2K");
/// ```
pub fn visible(text: &str) -> Cow<'_, str> {
    if !text.contains(is_hidden) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 16);
    for c in text.chars() {
        if is_hidden(c) { shown.extend(c.escape_unicode()) } else { shown.push(c) }
    }
    Cow::Owned(shown)
}

// The joiners U+200C and U+200D are left alone: Persian, Indic scripts and emoji need them.
fn is_hidden(c: char) -> bool {
    let invisible = matches!(c,
        '\u{ad}' | '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
        | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}');
    invisible || (c.is_control() && c != '\n' && c != '\t')
}

/// The message of a caught panic.
pub fn panic_message(payload: &(dyn Any + Send)) -> &str {
    let formatted = || payload.downcast_ref::<String>().map(String::as_str);
    payload.downcast_ref::<&str>().copied().or_else(formatted).unwrap_or("no message")
}

#[cfg(test)]
mod tests {
    use super::visible;

    #[test]
    fn hidden_characters_become_escapes_and_the_rest_stays() {
        assert_eq!(visible("a\u{202e}b\u{9b}\u{e0041}"), r"a\u{202e}b\u{9b}\u{e0041}");
        assert_eq!(visible("héron\n\t天气 👩‍💻"), "héron\n\t天气 👩‍💻");
    }
}
