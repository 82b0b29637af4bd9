//! A query as stages of words, by the quoting rules of the POSIX shell.
//!
//! A library's splitter forgets what was quoted, and that decides what is a pipe or a glob.

use crate::fault::{Result, refuse};
use crate::ssh::quote;

/// Harmless, and typed out of habit.
const REDIRECTIONS: [&str; 3] = ["2>/dev/null", "2> /dev/null", "2>&1"];

#[derive(Debug, Default)]
pub(super) struct Stage {
    pub(super) words: Vec<Word>,
    pub(super) redirection: &'static str,
}

#[derive(Debug, Default)]
pub(super) struct Word {
    pub(super) text: String,
    /// For each character, whether it stood outside quotes.
    bare: Vec<bool>,
}

impl Word {
    fn push(&mut self, c: char, bare: bool) {
        self.text.push(c);
        self.bare.push(bare);
    }

    fn chars(&self) -> impl Iterator<Item = (char, bool)> {
        self.text.chars().zip(self.bare.iter().copied())
    }

    pub(super) fn is_glob(&self) -> bool {
        self.chars().any(|(c, bare)| bare && matches!(c, '*' | '?' | '['))
    }

    pub(super) fn starts_at_home(&self) -> bool {
        self.bare.first() == Some(&true) && (self.text == "~" || self.text.starts_with("~/"))
    }

    /// The word as a path for the shell, in which only a leading `~` and wildcards are live.
    pub(super) fn as_path(&self) -> String {
        let at_home = self.starts_at_home();
        let mut path = String::from(if at_home { "\"$HOME\"" } else { "''" });
        for (c, bare) in self.chars().skip(at_home.into()) {
            if c.is_ascii_alphanumeric() || bare && "*?[]!-./_".contains(c) {
                path.push(c);
            } else {
                path.push_str(&quote(c.encode_utf8(&mut [0; 4])));
            }
        }
        path
    }
}

pub(super) fn split(query: &str) -> Result<Vec<Stage>> {
    let (mut stages, mut stage) = (Vec::new(), Stage::default());
    let mut rest = query.trim();
    loop {
        rest = rest.trim_start_matches([' ', '\t']);
        let ends_a_word = |after: &&str| after.is_empty() || after.starts_with([' ', '\t', '|']);
        let redirection = REDIRECTIONS.iter().find_map(|known| {
            rest.strip_prefix(known).filter(ends_a_word).map(|after| (*known, after))
        });
        if let Some(found) = redirection {
            (stage.redirection, rest) = found;
        } else if rest.is_empty() || rest.starts_with('|') {
            if stage.words.is_empty() {
                return refuse("each side of a `|` needs a program, and `||` is not allowed");
            }
            stages.push(std::mem::take(&mut stage));
            let Some(after) = rest.strip_prefix('|') else { return Ok(stages) };
            rest = after.trim_start();
        } else {
            stage.words.push(word(&mut rest)?);
        }
    }
}

fn word(rest: &mut &str) -> Result<Word> {
    let (mut word, mut open) = (Word::default(), None);
    let mut chars = rest.chars();
    loop {
        *rest = chars.as_str();
        let (c, next) = (chars.next(), chars.clone().next());
        match (open, c) {
            (None, None | Some(' ' | '\t' | '|')) => return Ok(word),
            (Some(mark), None) => return refuse(format!("the query has an unclosed {mark}")),
            (_, Some('\0')) => return refuse("a query cannot hold a NUL"),
            (Some(mark), Some(c)) if c == mark => open = None,
            (Some('\''), Some(c)) => word.push(c, false),
            (None, Some(mark @ ('\'' | '"'))) => open = Some(mark),
            (_, Some('\\')) if next.is_some_and(|c| escapes(c, open)) => {
                chars.next().into_iter().for_each(|c| word.push(c, false));
            }
            (_, Some('$')) if next.is_some_and(|c| c.is_alphanumeric() || "({_'".contains(c)) => {
                return not_a_shell('$');
            }
            (_, Some(c @ '`')) | (None, Some(c @ (';' | '&' | '<' | '>' | '\n' | '\r'))) => {
                return not_a_shell(c);
            }
            (_, Some(c)) => word.push(c, open.is_none()),
        }
    }
}

fn escapes(c: char, open: Option<char>) -> bool {
    !matches!(c, '\0' | '\n') && (open.is_none() || "$`\"\\".contains(c))
}

fn not_a_shell<T>(c: char) -> Result<T> {
    refuse(format!(
        "{c:?} is not allowed: a query is one pipeline, with no redirection, variables or further \
         commands. To search for that character, put it in single quotes"
    ))
}
