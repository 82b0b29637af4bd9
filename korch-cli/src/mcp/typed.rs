//! A server's settings as a person types or pastes them.

use std::path::Path;

use korch::mcp::{McpError, McpServerConfig};

/// Without the one pair of quotes that a shell or a JSON file had around it.
pub fn unquoted(text: &str) -> &str {
    let inside = |(open, close): (char, char)| {
        text.strip_prefix(open)?.strip_suffix(close).filter(|inner| !inner.contains(close))
    };
    [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')].into_iter().find_map(inside).unwrap_or(text)
}

/// A variable or a header, such as `NAME="value"` or `'Name: value'`.
pub fn pair(text: &str, sign: char) -> Option<(&str, &str)> {
    let (name, value) = unquoted(text.trim()).split_once(sign)?;
    let name = unquoted(name.trim());
    let is_name = !name.is_empty() && !name.contains(char::is_whitespace);
    is_name.then(|| (name, unquoted(value.trim())))
}

/// A whole command line, which may be in quotes as a whole.
pub fn command(name: &str, line: &str) -> Result<McpServerConfig, McpError> {
    let inner = unquoted(line.trim());
    let program = inner.split_whitespace().next().unwrap_or_default();
    // A path with spaces needs its quotes.
    let is_path = program.contains(['/', '\\']) || Path::new(inner).exists();
    let line = if is_path { line } else { inner };
    McpServerConfig::from_command_line(name, &line.replace(['“', '”'], "\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_quotes_around_the_whole_are_dropped() {
        assert_eq!(pair(r#"KEY="a b""#, '='), Some(("KEY", "a b")));
        assert_eq!(pair("'X-Team: a'", ':'), Some(("X-Team", "a")));
        assert_eq!(pair(r#""X-Team": "a""#, ':'), Some(("X-Team", "a")));
        assert_eq!(pair(r#"LIST="a","b""#, '='), Some(("LIST", r#""a","b""#)));
        let target = |line| command("s", line).unwrap().listing().target;
        assert_eq!(target(r#""npx -y pkg #ops""#), "npx -y pkg #ops");
        assert_eq!(target("npx “my files”"), r#"npx "my files""#);
        assert_eq!(target(r#""/opt/my tools/server""#), r#""/opt/my tools/server""#);
    }
}
