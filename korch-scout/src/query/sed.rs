//! The part of `sed` that only prints: `p`, `d`, `q`, `=` and `s`, each with its addresses.
//!
//! Each command is written afresh. Its three parts get delimiters that stand nowhere else, so a
//! `sed` that reads a bracket otherwise finds no end, and never takes text for a `w` or an `e`.

use crate::fault::{Fault, Kind, Result};

const DELIMITERS: [char; 3] = ['\u{1}', '\u{2}', '\u{3}'];

pub(super) fn commands(scripts: &[String]) -> Result<Vec<String>> {
    let mut commands = Vec::new();
    for script in scripts {
        if script.contains(|c: char| c.is_control() && c != '\t') {
            return Err(refusal());
        }
        let mut script = Script(script);
        while !script.skip(&[' ', ';']).is_empty() {
            commands.push(script.command().ok_or_else(refusal)?);
        }
    }
    // With no script, `sed` would take the first file's name for one.
    if commands.is_empty() { Err(refusal()) } else { Ok(commands) }
}

fn refusal() -> Fault {
    Kind::Refused.because(
        "`sed` may have only the commands p, d, q, = and s, with no braces, as in \
         `sed -n '10,20p' FILE`, `sed -n '/start/,/end/p' FILE` and `sed 's/old/new/g' FILE`",
    )
}

struct Script<'a>(&'a str);

impl<'a> Script<'a> {
    fn skip(&mut self, these: &[char]) -> &'a str {
        self.0 = self.0.trim_start_matches(these);
        self.0
    }

    fn next(&mut self) -> Option<char> {
        let mut chars = self.0.chars();
        let next = chars.next();
        self.0 = chars.as_str();
        next
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.0.strip_prefix(wanted).map(|rest| self.0 = rest).is_some()
    }

    fn run_of(&mut self, these: &str) -> &'a str {
        let rest = self.0.trim_start_matches(|c| these.contains(c));
        let run = &self.0[..self.0.len() - rest.len()];
        self.0 = rest;
        run
    }

    fn command(&mut self) -> Option<String> {
        let [from, to, own] = DELIMITERS;
        let mut command = self.address(from)?;
        if self.eat(',') {
            command = format!("{command},{}", self.address(to)?);
        }
        command += self.run_of("!");
        self.skip(&[' ']);
        match self.next()? {
            letter @ ('p' | 'd' | 'q' | '=') => command.push(letter),
            's' => {
                let typed = self.next().filter(|c| *c != '\\')?;
                let pattern = self.until(typed, true)?;
                let replacement = self.until(typed, false)?;
                let flags = self.run_of("gpiI0123456789");
                command += &format!("s{own}{pattern}{own}{replacement}{own}{flags}");
            }
            _ => return None,
        }
        (self.skip(&[' ']).is_empty() || self.eat(';')).then_some(command)
    }

    fn address(&mut self, delimiter: char) -> Option<String> {
        self.skip(&[' ']);
        let address = if self.eat('/') {
            format!("\\{delimiter}{}{delimiter}{}", self.until('/', true)?, self.run_of("I"))
        } else {
            self.run_of("0123456789$+~").to_owned()
        };
        self.skip(&[' ']);
        Some(address)
    }

    /// The text up to the delimiter, which in a pattern's `[...]` is an ordinary character.
    fn until(&mut self, delimiter: char, is_pattern: bool) -> Option<String> {
        let (mut text, mut in_bracket) = (String::new(), false);
        loop {
            match self.next()? {
                c if c == delimiter && !in_bracket => return Some(text),
                '\\' => match self.next()? {
                    c if c == delimiter && c != '&' => text.push(c),
                    // GNU's `\cX` would take the next character, even a delimiter.
                    'c' => return None,
                    c => text.extend(['\\', c]),
                },
                c => {
                    in_bracket = is_pattern && (c == '[' || in_bracket && c != ']');
                    text.push(c);
                }
            }
        }
    }
}
