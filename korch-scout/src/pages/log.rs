//! A log, with its levels counted, and a search.

use maud::html;

use super::{Heading, Line, MAX_LINES, counted, document, numbered, readable};
use crate::text::Excerpt;

const LEVELS: [(&str, &str, &[&str]); 4] = [
    ("error", "Error", &["error", "err", "fatal", "crit", "critical", "panic", "emerg", "severe"]),
    ("warn", "Warning", &["warn", "warning"]),
    ("info", "Info", &["info", "notice"]),
    ("debug", "Debug", &["debug", "trace"]),
];
const OTHER: &str = "other";

pub(crate) fn log(heading: &Heading, text: Excerpt) -> String {
    let text = text.fit_lines(MAX_LINES);
    let parts = [lines(&text.start), lines(text.end.as_deref().unwrap_or_default())];
    let all = || parts.iter().flatten();
    let count = |level| all().filter(|line| line.level == Some(level)).count();
    let levels =
        LEVELS.map(|(level, label, _)| (level, label)).into_iter().chain([(OTHER, "Other")]);
    let tools = html! {
        input #search type="search" placeholder="Search" aria-label="Search";
        @for (level, label) in levels {
            button type="button" data-level=(level) aria-pressed="true" { (label) " " b { (count(level)) } }
        }
        button #newest type="button" { "↓ Newest" }
        span #count .count role="status" { (counted(all().count(), "line", "lines")) }
    };
    let note = text.summary().map(|part| part + " The counts and the search cover only these.");
    let body = html! { (numbered(&text, &parts)) p #none .nothing hidden { "No line matches." } };
    document(heading, note, tools, body)
}

fn lines(text: &str) -> Vec<Line> {
    let mut above = OTHER;
    let line = |line: &str| {
        // An indented line, as in a stack trace, goes with the one above.
        let continued = line.starts_with([' ', '\t']).then_some(above);
        above = level_of(line).or(continued).unwrap_or(OTHER);
        Line { level: Some(above), markup: html! { (line) } }
    };
    readable(&without_colours(text)).lines().map(line).collect()
}

/// The first word that names a level decides: "INFO retrying after an error" is no error.
fn level_of(line: &str) -> Option<&'static str> {
    line.split(|c: char| !c.is_alphanumeric() && !"_/.".contains(c)).find_map(|word| {
        let named = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(word));
        LEVELS.iter().find(|(.., names)| named(names)).map(|(level, ..)| *level)
    })
}

fn without_colours(text: &str) -> String {
    let mut pieces = text.split("\x1b[");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |plain, piece| {
        let after = piece.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
        match after.strip_prefix('m') {
            Some(rest) => plain + rest,
            None => plain + "\x1b[" + piece,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_level_in_a_line_counts() {
        for (line, level) in [
            ("12:00 INFO retrying after an error", Some("info")),
            (r#"{"level":"warn","msg":"x"}"#, Some("warn")),
            ("2026/01/01 [error] 7#7: open() failed", Some("error")),
            ("GET /error.html 200 no_error terrors", None),
            (&without_colours("\x1b[1;31mFATAL\x1b[0m x"), Some("error")),
        ] {
            assert_eq!(level_of(line), level, "{line}");
        }
    }
}
