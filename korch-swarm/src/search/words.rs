//! Turns text in any script into the terms that are indexed.

use std::borrow::Cow;

use rust_stemmers::{Algorithm, Stemmer};
use unicode_general_category::{GeneralCategory, get_general_category};

/// A longer word is data, such as Base64, and is known by its beginning.
const MAX_WORD_BYTES: usize = 64;

/// Calls `each` with every word, in lower case. `getUserId` gives itself and its three parts.
pub(super) fn for_each_word(text: &str, mut each: impl FnMut(&str)) {
    let text = if text.is_ascii() { Cow::Borrowed(text) } else { normalize(text).into() };
    let mut lowered = String::new();
    let mut emit = |word: &str| {
        lower(&word[..word.floor_char_boundary(MAX_WORD_BYTES)], &mut lowered);
        each(&lowered);
    };
    for mut run in runs(&text) {
        while let Some(is_gapless) = run.chars().next().map(has_no_spaces) {
            let end = run.find(|c| has_no_spaces(c) != is_gapless).unwrap_or(run.len());
            let word;
            (word, run) = run.split_at(end);
            if is_gapless {
                characters_and_pairs(word, &mut emit);
            } else {
                emit(word);
                parts(word).filter(|part| part.len() < word.len()).for_each(&mut emit);
            }
        }
    }
}

/// A name such as `crm__getUser` as `crm get User`.
pub(super) fn spaced(name: &str) -> String {
    runs(name).flat_map(parts).collect::<Vec<_>>().join(" ")
}

/// The form that a word shares with its inflections. Its script picks the stemmer.
pub(super) fn stem(word: &str) -> Cow<'_, str> {
    let language = match word.chars().next() {
        _ if word.is_ascii() => Algorithm::English,
        Some('а'..='я') => Algorithm::Russian,
        Some('\u{621}'..='\u{64a}') => Algorithm::Arabic,
        _ => return word.into(),
    };
    Stemmer::create(language).stem(word)
}

/// Whether it is English grammar, which questions are full of and descriptions are not.
pub(super) fn is_stop_word(word: &str) -> bool {
    const STOP_WORDS: &str = "a am an and are as at be been by can could did do does for from how i \
        in is it its me my of on or our please should that the these this those to was we were \
        what which will with would you your";
    STOP_WORDS.split(' ').any(|it| it == word)
}

fn runs(text: &str) -> impl Iterator<Item = &str> {
    let is_mark = |c: char| {
        use GeneralCategory::{NonspacingMark, SpacingMark};
        !c.is_ascii() && matches!(get_general_category(c), NonspacingMark | SpacingMark)
    };
    text.split(move |c: char| !c.is_alphanumeric() && !is_mark(c)).filter(|run| !run.is_empty())
}

/// Splits `parseHTTPHeader` before `HTTP` and `Header`, and leaves `URLs` whole.
fn parts(mut word: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut before = word.chars().next()?;
        let boundary = word.char_indices().skip(1).find(|(at, c)| {
            let follows_lower = std::mem::replace(&mut before, *c).is_lowercase();
            let lower_after = || word[*at..].chars().skip(1).take(2).filter(|c| c.is_lowercase());
            c.is_uppercase() && (follows_lower || lower_after().count() == 2)
        });
        let part;
        (part, word) = word.split_at(boundary.map_or(word.len(), |(at, _)| at));
        Some(part)
    })
}

/// Thai, Lao, Burmese, Khmer, Japanese and Chinese; and Korean, which joins particles to words.
fn has_no_spaces(c: char) -> bool {
    !c.is_ascii()
        && matches!(c,
            '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}'
            | '\u{3005}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{20000}'..='\u{3ffff}')
}

fn characters_and_pairs(run: &str, emit: &mut impl FnMut(&str)) {
    let mut previous = None;
    for (at, c) in run.char_indices() {
        let end = at + c.len_utf8();
        emit(&run[at..end]);
        if let Some(start) = previous.replace(at) {
            emit(&run[start..end]);
        }
    }
}

fn lower(word: &str, lowered: &mut String) {
    lowered.clear();
    if word.is_ascii() {
        lowered.push_str(word);
        return lowered.make_ascii_lowercase();
    }
    // These have no upper case of their own.
    for c in word.chars().flat_map(char::to_lowercase) {
        match c {
            'ß' => lowered.push_str("ss"),
            'ς' => lowered.push('σ'),
            'ı' => lowered.push('i'),
            _ => lowered.push(c),
        }
    }
}

/// One spelling for the ways to type a word: no accents, ligatures or wide letters.
fn normalize(mut text: &str) -> String {
    let mut normal = String::with_capacity(text.len());
    // Looking a character up is slow, and no mark that is kept combines with ASCII (`full_notebook`).
    while let Some(start) = text.bytes().position(|byte| !byte.is_ascii()) {
        let (ascii, rest) = text.split_at(start);
        let other;
        (other, text) = rest.split_at(rest.find(|c: char| c.is_ascii()).unwrap_or(rest.len()));
        normal.push_str(ascii);
        normal.extend(normal_characters(other));
    }
    normal + text
}

fn normal_characters(text: &str) -> impl Iterator<Item = char> {
    #[cfg(feature = "unicode")]
    use unicode_normalization::UnicodeNormalization;

    #[cfg(feature = "unicode")]
    return without_accents(text.nfkd()).nfc();
    #[cfg(not(feature = "unicode"))]
    without_accents(text.chars())
}

/// Also without Hebrew and Arabic vowel points, soft hyphens and joiners, which writers may omit.
fn without_accents(text: impl Iterator<Item = char>) -> impl Iterator<Item = char> {
    let mut before = ' ';
    text.filter(move |c| match (std::mem::replace(&mut before, *c), c) {
        // The Russian stemmer needs its `й`.
        ('и' | 'И', '\u{306}') => true,
        (_, '\u{300}'..='\u{36f}' | '\u{591}'..='\u{5bd}' | '\u{5c1}' | '\u{5c2}') => false,
        (_, '\u{640}' | '\u{64b}'..='\u{652}' | '\u{670}') => false,
        (_, '\u{ad}' | '\u{200c}' | '\u{200d}' | '\u{2060}' | '\u{fe00}'..='\u{fe0f}') => false,
        _ => true,
    })
}
