//! Masks secrets in what a host gives, also where a page or a query has cut them from their names.

use std::collections::HashSet;

use korch_core::{MASK, Secret, Secrets, mask_settings};

use super::password_files::password_in;
use crate::Settings;

/// The widths of a line in a PEM file and in an OpenSSH key.
const KEY_LINE_WIDTHS: [usize; 2] = [64, 70];

/// A masked text has the lines of the original, so their numbers hold.
pub(crate) struct Masker {
    is_on: bool,
    known: Secrets,
    /// The same values, for those so common that they count only as a whole line.
    known_lines: HashSet<String>,
}

impl Masker {
    /// It also knows the secrets in `context`: the files or lines that the text was taken from.
    pub(crate) fn new(settings: &Settings, context: &str) -> Self {
        let (mut known, mut known_lines) = (Vec::new(), HashSet::new());
        for secret in Secret::in_setting("", context) {
            // A key in JSON has its line breaks escaped.
            let value = secret.expose().replace("\\n", "\n");
            let lines = value.lines().map(str::trim).filter(|line| !line.is_empty());
            let lines = Vec::from_iter(lines.map(String::from));
            if lines.len() > 1 {
                known.extend(lines.iter().map(|line| Secret::from(line.as_str())));
            } else {
                known.push(secret);
            }
            known_lines.extend(lines);
        }
        Self { is_on: settings.mask_secrets, known: known.into_iter().collect(), known_lines }
    }

    pub(crate) fn mask(&self, text: &str) -> String {
        if !self.is_on {
            return text.to_owned();
        }
        let masked = with_lines_of(text, &mask_settings(text));
        self.mask_lone_lines(&with_lines_of(&masked, &self.known.mask(&masked)))
    }

    /// Masks a known value that stands alone, the lines of password files, and those of a key whose
    /// markers are missing, as after `grep`. Those of a certificate stay, if its marker is there.
    fn mask_lone_lines(&self, text: &str) -> String {
        let mut masked = String::with_capacity(text.len());
        let (mut is_public, mut key_column) = (false, None::<usize>);
        for line in text.split_inclusive('\n') {
            if line.contains("-----") {
                is_public = line.contains("BEGIN ") && !line.contains("PRIVATE");
            }
            let content = line.trim_end().trim_end_matches(['"', '\'']);
            let value = content.trim_start().trim_start_matches(['"', '\'']);
            let base64 = trailing_base64(content);
            let column = content.len() - base64.len();
            let is_last_of_key = key_column.take().is_some_and(|above| above.abs_diff(column) <= 1)
                && (base64.ends_with('=') || base64.len() >= 4 && is_mixed(base64));
            let secret = if !is_public && is_key_line(base64) {
                key_column = Some(column);
                Some(column..content.len())
            } else if is_last_of_key {
                Some(column..content.len())
            } else if self.known_lines.contains(value) {
                Some(content.len() - value.len()..content.len())
            } else {
                password_in(content)
            };
            match secret {
                Some(secret) => masked.extend([&line[..secret.start], MASK, &line[secret.end..]]),
                None => masked.push_str(line),
            }
        }
        masked
    }
}

fn trailing_base64(line: &str) -> &str {
    let before = line.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "+/=".contains(c));
    &line[before.len()..]
}

fn is_key_line(base64: &str) -> bool {
    // A diff puts a `+` before a new line.
    let widths = [base64.len(), base64.strip_prefix('+').map_or(0, str::len)];
    widths.iter().any(|width| KEY_LINE_WIDTHS.contains(width)) && is_mixed(base64)
}

/// Unlike a hash or a path, Base64 has small letters and many capitals.
fn is_mixed(text: &str) -> bool {
    let capitals = text.bytes().filter(u8::is_ascii_uppercase).count();
    capitals * 6 >= text.len() && text.bytes().any(|byte| byte.is_ascii_lowercase())
}

/// `masked`, with a mask of its own for each line that one of its masks stands for.
fn with_lines_of(mut original: &str, masked: &str) -> String {
    let mut pieces = masked.split(MASK).peekable();
    let mut text = pieces.next().unwrap_or_default().to_owned();
    original = original.get(text.len()..).unwrap_or_default();
    while let Some(piece) = pieces.next() {
        let found =
            if pieces.peek().is_some() { original.find(piece) } else { original.rfind(piece) };
        let (hidden, rest) = original.split_at(found.unwrap_or(0));
        text.extend(hidden.matches('\n').flat_map(|line_break| [MASK, line_break]));
        text.extend([MASK, piece]);
        original = rest.get(piece.len()..).unwrap_or_default();
    }
    text
}
