//! The `.env` file that an entry names. As in editors, and unlike in a shell, a `$` and a space are
//! plain text.

use std::collections::BTreeMap;
use std::path::Path;

use crate::McpError;
use crate::config::file::read_text;

pub(super) fn read(path: &Path) -> Result<BTreeMap<String, String>, McpError> {
    // The line itself may hold a secret.
    parse(&read_text(path)?).map_err(|line| {
        McpError::config(format_args!("line {line} of {} is not NAME=value", path.display()))
    })
}

/// The variables, or the number of a line that is none.
fn parse(text: &str) -> Result<BTreeMap<String, String>, usize> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let (mut variables, mut rest) = (BTreeMap::new(), text.trim_start());
    while !rest.is_empty() {
        let line = first_line(rest);
        let mut length = line.len();
        if !line.starts_with('#') {
            let number = || text[..text.len() - rest.len()].matches('\n').count() + 1;
            let (name, start) = name_of(line).ok_or_else(number)?;
            let (value, value_length) = value_of(&rest[start..]).ok_or_else(number)?;
            variables.insert(name.to_owned(), value);
            length = start + value_length;
        }
        rest = rest[length..].trim_start();
    }
    Ok(variables)
}

fn first_line(text: &str) -> &str {
    text.split_once('\n').map_or(text, |(line, _)| line)
}

/// The name, and where its value starts.
fn name_of(line: &str) -> Option<(&str, usize)> {
    let sign = line.find(['=', ':'])?;
    let name = line[..sign].trim();
    let name = name.strip_prefix("export ").map_or(name, str::trim_start);
    let is_name = !name.is_empty() && !name.contains(char::is_whitespace);
    is_name.then_some((name, sign + 1))
}

/// The value, and the bytes up to the end of its last line. `None` if its quote is never closed.
fn value_of(text: &str) -> Option<(String, usize)> {
    let line = first_line(text);
    let start = line.len() - line.trim_start().len();
    if let Some(quote) = line[start..].chars().next().filter(|c| "\"'`".contains(*c)) {
        let inside = &text[start + 1..];
        let end = closing(inside, quote)?;
        let tail = first_line(&inside[end + 1..]);
        if without_comment(tail).is_empty() {
            let value = match quote {
                '"' => {
                    inside[..end].replace("\\n", "\n").replace("\\r", "\r").replace("\\\"", "\"")
                }
                _ => inside[..end].to_owned(),
            };
            return Some((value, start + end + 2 + tail.len()));
        } else if start + end + 2 > line.len() {
            return None;
        }
    }
    Some((without_comment(line).to_owned(), line.len()))
}

/// A quote after a backslash closes nothing, unless it ends its line as in `"C:\data\"`.
fn closing(inside: &str, quote: char) -> Option<usize> {
    inside.match_indices(quote).map(|(at, _)| at).find(|at| {
        let ends_line = inside[at + 1..].chars().next().is_none_or(|next| next == '\n');
        quote != '"' || ends_line || !inside[..*at].ends_with('\\')
    })
}

/// A `#` inside a word, as in a password, begins no comment.
fn without_comment(line: &str) -> &str {
    let mut marks = line.match_indices('#').map(|(at, _)| at);
    let comment = marks.find(|at| line[..*at].ends_with(char::is_whitespace));
    line[..comment.unwrap_or(line.len())].trim()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn values_arrive_as_written() {
        for (line, value) in [
            ("A=k9$wordy7Q", "k9$wordy7Q"),
            ("A=${B} and $C", "${B} and $C"),
            ("A = two words  # why", "two words"),
            ("A=p#ss", "p#ss"),
            ("A=#fff", "#fff"),
            ("A=it's", "it's"),
            (r"A=C:\new\dir", r"C:\new\dir"),
            (r#"A={"a": "b=c"}"#, r#"{"a": "b=c"}"#),
            (r#"A="x" y"#, r#""x" y"#),
            ("A=", ""),
            ("A= # nothing", ""),
            ("A: héron", "héron"),
            ("A=old\nexport A=new", "new"),
            (r#"A="a # $b\n\"c\"" # why"#, "a # $b\n\"c\""),
            (r#"A="C:\data\""#, r"C:\data\"),
            (r"A='a\n $b'", r"a\n $b"),
            ("A=\"one\r\ntwo\"", "one\ntwo"),
        ] {
            let read = parse(&format!("\u{feff}# keys\r\n\r\n{line}\r\nZ=\"end\"")).unwrap();
            assert_eq!(Vec::from_iter(read.values()), [value, "end"], "{line}");
        }
    }

    #[test]
    fn a_line_that_is_no_variable_is_named() {
        assert_eq!(parse("A=1\n\njust words\n"), Err(3));
        assert_eq!(parse("A=1\nB=\"open\nC=2\n"), Err(2));
        assert_eq!(parse("A=\"open\nB=\"shut\"\n"), Err(1));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn nothing_panics(text in r#"(A=|export |é|\u{a0}|"|'|\\| |#|\n|\r|:){0,16}"#) {
            _ = parse(&text);
        }
    }
}
