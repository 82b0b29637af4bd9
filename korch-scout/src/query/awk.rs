//! The part of `awk` that only computes and prints, parsed and written afresh.
//!
//! `awk` reaches outside by `system`, `getline`, `|`, `>`, `@` and `ARGV`. What is written here has
//! none of these: `a > b` becomes `b < a`, a regular expression becomes a string, punctuation in a
//! string is escaped, and each variable that is not listed gets a prefix.

use crate::fault::{Result, refuse};
use crate::target::one_line;

const VARIABLES: &str = "FILENAME FNR FS NF NR OFS ORS RLENGTH RS RSTART";
const FUNCTIONS: &str = "exp gsub index int length log match split sprintf sqrt strftime sub \
    substr systime tolower toupper";
/// Not variables, though they look like ones.
const RESERVED: &str = "ARGC ARGV BEGIN BEGINFILE END ENDFILE ENVIRON IGNORECASE PROCINFO SUBSEP \
    break continue delete do else exit for func function getline if in next nextfile print printf \
    return while";
const MAX_DEPTH: usize = 64;

pub(super) fn rewrite(program: &str) -> Result<String> {
    let mut parser = Parser { rest: program, depth: 0, is_printing: false };
    match parser.program() {
        Some(program) => Ok(program),
        None => refuse(format!(
            "this `awk` is not allowed, at \"{}\". It may have patterns, print, printf, if, for, \
             variables, arrays and the functions for text, but no redirection, getline or system: \
             `awk '$9 >= 500 {{n[$7]++}} END {{for (k in n) print n[k], k}}' FILE`",
            one_line(&String::from_iter(parser.rest.trim().chars().take(20)))
        )),
    }
}

/// The value of a `-v`, with the name that the variable has in the new program.
pub(super) fn assignment(text: &str) -> Result<String> {
    let is_name =
        |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    match text.split_once('=') {
        Some((name, value)) if is_name(name) && !among(RESERVED, name) => {
            Ok(format!("{}={value}", variable(name)))
        }
        _ => refuse("`awk -v` needs a name of your own and a value: `awk -v n=5 'NR > n' FILE`"),
    }
}

fn variable(name: &str) -> String {
    if among(VARIABLES, name) { name.to_owned() } else { format!("v_{name}") }
}

fn among(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
    /// Whether a `>` here would redirect.
    is_printing: bool,
}

/// Each rule gives its part of the new program, or `None` with `rest` at the fault.
impl<'a> Parser<'a> {
    fn program(&mut self) -> Option<String> {
        let mut rules = Vec::new();
        while !self.skip(&[';', '\n']).is_empty() {
            let mut rule = match self.keyword(&["BEGIN", "END"]) {
                Some(keyword) => keyword.to_owned(),
                None if self.rest.starts_with('{') => String::new(),
                None => self.list()?,
            };
            if self.skip(&[]).starts_with('{') {
                rule += &self.statement()?;
            } else if !self.at_end_of_statement() {
                return None;
            }
            rules.push(rule);
        }
        // The space keeps a leading minus from being an option.
        Some(format!(" {}", rules.join("\n")))
    }

    fn statement(&mut self) -> Option<String> {
        self.nested(false, |this| {
            this.skip(&['\n']);
            if this.symbol(&["{"]).is_some() {
                let mut block = String::from("{");
                while !this.skip(&[';', '\n']).starts_with('}') {
                    block += &this.statement()?;
                }
                return Some(block + this.symbol(&["}"])?);
            }
            match this.keyword(&["if", "for", "while"]) {
                Some(keyword) => this.compound_statement(keyword),
                None => {
                    let simple = this.simple_statement()?;
                    this.at_end_of_statement().then(|| format!("{simple};"))
                }
            }
        })
    }

    fn compound_statement(&mut self, keyword: &str) -> Option<String> {
        self.symbol(&["("])?;
        let mut head = self.expression()?;
        while self.symbol(&[";"]).is_some() {
            head = format!("{head}; {}", self.expression()?);
        }
        self.symbol(&[")"])?;
        let mut whole = format!("{keyword} ({head}) {{{}}}", self.statement()?);
        self.skip(&[';', '\n']);
        if keyword == "if" && self.keyword(&["else"]).is_some() {
            whole += &format!(" else {{{}}}", self.statement()?);
        }
        Some(whole + ";")
    }

    fn simple_statement(&mut self) -> Option<String> {
        let keywords = ["print", "printf", "next", "exit", "break", "continue", "delete"];
        match self.keyword(&keywords) {
            Some(keyword) if self.at_end_of_statement() => Some(keyword.to_owned()),
            Some(keyword) => Some(format!("{keyword} {}", self.nested(true, Self::list)?)),
            None => self.expression(),
        }
    }

    fn list(&mut self) -> Option<String> {
        let mut list = self.expression()?;
        while self.symbol(&[","]).is_some() {
            self.skip(&['\n']);
            list = format!("{list}, {}", self.expression()?);
        }
        Some(list)
    }

    /// The operators that bind less than a comparison keep their places, and so their precedence.
    fn expression(&mut self) -> Option<String> {
        let loose = ["&&", "||", "!~", "~", "?", ":", "=", "+=", "-=", "*=", "/=", "%="];
        let mut text = self.comparison()?;
        while let Some(operator) = self.symbol(&loose).or_else(|| self.keyword(&["in"])) {
            let is_match = operator.ends_with('~') && self.skip(&[]).starts_with('/');
            self.skip(&['\n']);
            let right = if is_match { self.literal('/')? } else { self.comparison()? };
            text = format!("{text} {operator} {right}");
        }
        Some(text)
    }

    fn comparison(&mut self) -> Option<String> {
        let left = self.arithmetic()?;
        if self.is_printing && self.skip(&[]).starts_with('>') {
            return None;
        }
        Some(match self.symbol(&["<=", ">=", "==", "!=", "<", ">"]) {
            None => left,
            Some(">") => format!("({} < {left})", self.arithmetic()?),
            Some(">=") => format!("({} <= {left})", self.arithmetic()?),
            Some(operator) => format!("({left} {operator} {})", self.arithmetic()?),
        })
    }

    fn arithmetic(&mut self) -> Option<String> {
        let mut text = self.operand()?;
        loop {
            let is_assignment = self.skip(&[]).get(1..2) == Some("=");
            let sign =
                if is_assignment { None } else { self.symbol(&["+", "-", "*", "/", "%", "^"]) };
            let starts_operand = |c: char| c.is_ascii_alphanumeric() || "_$\"(".contains(c);
            let is_joined = self.rest.starts_with(starts_operand) && !among(RESERVED, self.word());
            match sign {
                Some(sign) => text = format!("{text} {sign} {}", self.operand()?),
                None if is_joined => text = format!("{text} {}", self.operand()?),
                None => return Some(text),
            }
        }
    }

    fn operand(&mut self) -> Option<String> {
        let mut text = String::new();
        while let Some(prefix) = self.symbol(&["++", "--", "!", "-", "+", "$"]) {
            text += prefix;
        }
        text += &match self.rest.chars().next()? {
            '"' => self.literal('"')?,
            '/' => format!("($0 ~ {})", self.literal('/')?),
            '(' => self.enclosed("(", ")", Self::list)?,
            '0'..='9' | '.' => self.number().to_owned(),
            _ => self.name()?,
        };
        Some(text + self.symbol(&["++", "--"]).unwrap_or_default())
    }

    fn number(&mut self) -> &'a str {
        let digits =
            |text: &'a str| text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let mut rest = digits(self.rest);
        if let Some(power) = rest.strip_prefix(['e', 'E']).filter(|power| digits(power) != *power) {
            rest = digits(power);
        }
        self.take(self.rest.len() - rest.len())
    }

    fn name(&mut self) -> Option<String> {
        let name = self.word();
        let is_call = self.rest[name.len()..].starts_with('(');
        if name.is_empty() || among(RESERVED, name) || is_call && !among(FUNCTIONS, name) {
            return None;
        }
        self.take(name.len());
        if among(FUNCTIONS, name) {
            return match self.skip(&[]).starts_with('(') {
                true => Some(name.to_owned() + &self.enclosed("(", ")", Self::arguments)?),
                false => (name == "length").then(|| "length($0)".to_owned()),
            };
        }
        let name = variable(name);
        match self.rest.starts_with('[') {
            true => Some(name + &self.enclosed("[", "]", Self::list)?),
            false => Some(name),
        }
    }

    /// Here a regular expression stands for itself, not for a match against the line.
    fn arguments(&mut self) -> Option<String> {
        let mut arguments = Vec::new();
        while !self.skip(&[',']).starts_with(')') {
            let is_pattern = self.rest.starts_with('/');
            arguments.push(if is_pattern { self.literal('/')? } else { self.expression()? });
        }
        Some(arguments.join(", "))
    }

    /// A string or a regular expression, as a string that has no punctuation of its own.
    fn literal(&mut self, delimiter: char) -> Option<String> {
        let (mut chars, mut value) = (self.rest.chars(), String::new());
        let (is_pattern, mut in_bracket) = (delimiter == '/', false);
        chars.next();
        loop {
            match chars.next()? {
                c if c == delimiter && !in_bracket => break,
                '\\' => match chars.next()? {
                    'n' => value.push('\n'),
                    'r' => value.push('\r'),
                    't' => value.push('\t'),
                    c @ ('/' | '"') => value.push(c),
                    '\\' if !is_pattern => value.push('\\'),
                    '0'..='9' if !is_pattern => return None,
                    c => value.extend(['\\', c]),
                },
                c => {
                    in_bracket = is_pattern && (c == '[' || in_bracket && c != ']');
                    value.push(c);
                }
            }
        }
        self.rest = chars.as_str();
        // In some locales a byte past ASCII would swallow the quote after it.
        let escaped = value.bytes().map(|byte| match byte {
            b' ' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
            _ => format!("\\{byte:03o}"),
        });
        Some(format!("\"{}\"", escaped.collect::<String>()))
    }

    fn enclosed(
        &mut self,
        open: &'static str,
        close: &'static str,
        inside: fn(&mut Self) -> Option<String>,
    ) -> Option<String> {
        self.symbol(&[open])?;
        let inside = self.nested(false, inside)?;
        Some(format!("{open}{inside}{}", self.symbol(&[close])?))
    }

    fn nested(
        &mut self,
        is_printing: bool,
        rule: impl FnOnce(&mut Self) -> Option<String>,
    ) -> Option<String> {
        if self.depth == MAX_DEPTH {
            return None;
        }
        let was_printing = std::mem::replace(&mut self.is_printing, is_printing);
        self.depth += 1;
        let text = rule(self);
        self.depth -= 1;
        self.is_printing = was_printing;
        text
    }

    fn at_end_of_statement(&mut self) -> bool {
        self.skip(&[]).is_empty() || self.rest.starts_with([';', '\n', '}'])
    }

    /// Passes over blanks and these characters.
    fn skip(&mut self, these: &[char]) -> &'a str {
        self.rest = self.rest.trim_start_matches(|c| " \t\r".contains(c) || these.contains(&c));
        self.rest
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn word(&mut self) -> &'a str {
        self.skip(&[]).split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or("")
    }

    fn keyword(&mut self, any: &[&str]) -> Option<&'a str> {
        let word = self.word();
        any.contains(&word).then(|| self.take(word.len()))
    }

    fn symbol(&mut self, any: &[&str]) -> Option<&'a str> {
        let rest = self.skip(&[]);
        any.iter().find(|symbol| rest.starts_with(**symbol)).map(|symbol| self.take(symbol.len()))
    }
}
