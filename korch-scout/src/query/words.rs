//! A query as stages of words, by the quoting rules of the POSIX shell.
//!
//! A library's splitter forgets what was quoted, and that decides what is a pipe or a glob.

use super::braces;
use crate::fault::{Result, refuse};
use crate::ssh::quote;
use crate::target::check_path;

/// Harmless, and typed out of habit.
const REDIRECTIONS: [&str; 3] = ["2>/dev/null", "2> /dev/null", "2>&1"];
/// As typed, and as written. The longer ones come first.
const OPERATORS: [(&str, &str); 6] =
    [("&&", "&&"), ("||", "||"), ("|", "|"), (";", ";"), ("\r\n", ";"), ("\n", ";")];

#[derive(Debug, Default)]
pub(super) struct Stage {
    /// What joins it to the stage before.
    pub(super) operator: &'static str,
    pub(super) words: Vec<Word>,
    pub(super) redirection: &'static str,
}

#[derive(Clone, Debug)]
pub(super) struct Word {
    pub(super) text: String,
    /// Each character, and whether it stood outside quotes.
    chars: Vec<(char, bool)>,
}

impl Word {
    fn new(chars: Vec<(char, bool)>) -> Self {
        Self { text: chars.iter().map(|(c, _)| c).collect(), chars }
    }

    pub(super) fn literal(text: &str) -> Self {
        Self::new(text.chars().map(|c| (c, false)).collect())
    }

    pub(super) fn is_glob(&self) -> bool {
        self.chars.iter().any(|(c, bare)| *bare && matches!(c, '*' | '?' | '['))
    }

    fn starts_at_home(&self) -> bool {
        matches!(self.chars[..], [('~', true)] | [('~', true), ('/', _), ..])
    }

    /// The word as a path for the shell, in which only a leading `~` and wildcards are live.
    pub(super) fn path(&self) -> Result<String> {
        check_path(&self.text)?;
        let at_home = self.starts_at_home();
        if !at_home && !self.is_glob() {
            return Ok(quote(&self.text));
        }
        let mut path = String::from(if at_home { "\"$HOME\"" } else { "''" });
        for &(c, bare) in self.chars.iter().skip(at_home.into()) {
            if c.is_ascii_alphanumeric() || bare && "*?[]!-./_".contains(c) {
                path.push(c);
            } else {
                path.push_str(&quote(c.encode_utf8(&mut [0; 4])));
            }
        }
        Ok(path)
    }

    /// A path that no program takes for an option, or for awk's `name=value`.
    pub(super) fn anchored_path(&self) -> Result<String> {
        let is_anchored = self.starts_at_home() || self.text.starts_with(['/', '.']);
        Ok(format!("{}{}", if is_anchored { "" } else { "./" }, self.path()?))
    }
}

pub(super) fn split(query: &str) -> Result<Vec<Stage>> {
    let (mut stages, mut stage) = (Vec::new(), Stage::default());
    let mut rest = query.trim();
    loop {
        rest = rest.trim_start_matches([' ', '\t']);
        let redirection = REDIRECTIONS.iter().find_map(|known| {
            rest.strip_prefix(known).filter(|after| ends_word(after)).map(|after| (*known, after))
        });
        if let Some(found) = redirection {
            (stage.redirection, rest) = found;
        } else if let Some(after) = rest.strip_prefix("\\\n") {
            rest = after;
        } else if !ends_word(rest) {
            stage.words.extend(braces::expand(word(&mut rest)?)?.into_iter().map(Word::new));
        } else if stage.words.is_empty() {
            let is_last_semicolon = rest.is_empty() && stage.operator == ";";
            let missing = "each side of `|`, `;`, `&&` and `||` needs a program";
            return if is_last_semicolon { Ok(stages) } else { refuse(missing) };
        } else {
            stages.push(std::mem::take(&mut stage));
            let Some((operator, after)) = operator(rest) else { return Ok(stages) };
            (stage.operator, rest) = (operator, after.trim_start());
        }
    }
}

fn operator(text: &str) -> Option<(&'static str, &str)> {
    OPERATORS.iter().find_map(|(typed, written)| Some((*written, text.strip_prefix(typed)?)))
}

fn ends_word(text: &str) -> bool {
    text.is_empty() || text.starts_with([' ', '\t']) || operator(text).is_some()
}

fn word(rest: &mut &str) -> Result<Vec<(char, bool)>> {
    let (mut word, mut open) = (Vec::new(), None);
    let mut chars = rest.chars();
    loop {
        *rest = chars.as_str();
        if open.is_none() && ends_word(rest) {
            return Ok(word);
        }
        let Some(c) = chars.next() else { return refuse("the query has an unclosed quote") };
        let next = chars.clone().next();
        match (open, c) {
            (_, '\0') => return refuse("a query cannot hold a NUL"),
            (Some(mark), c) if c == mark => open = None,
            (Some('\''), c) => word.push((c, false)),
            (None, '\'' | '"') => open = Some(c),
            (_, '\\') if next.is_some_and(|c| escapes(c, open)) => {
                word.extend(chars.next().map(|c| (c, false)));
            }
            (_, '$') if next.is_some_and(|c| c.is_alphanumeric() || "({_'".contains(c)) => {
                return not_a_shell(c);
            }
            (_, '`') | (None, '&' | '<' | '>' | '\r') => return not_a_shell(c),
            (_, c) => word.push((c, open.is_none())),
        }
    }
}

fn escapes(c: char, open: Option<char>) -> bool {
    !matches!(c, '\0' | '\n') && (open.is_none() || "$`\"\\".contains(c))
}

fn not_a_shell<T>(c: char) -> Result<T> {
    let instead = match c {
        '$' | '`' => {
            "a query has no variables or substitutions. Get the value with one query, such as \
             `pgrep nginx`, and write it into the next"
        }
        '<' => "name the file as an operand, or start with `cat FILE |`",
        '>' => "the output comes back as the result. Only 2>/dev/null and 2>&1 redirect",
        _ => "nothing runs in the background. Join commands with `|`, `;`, `&&` or `||`",
    };
    refuse(format!(
        "{c:?} is not allowed: {instead}. To pass the character itself, put it in single quotes"
    ))
}
