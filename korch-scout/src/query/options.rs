//! A program's options, read as `getopt` would and checked against its list.

use std::slice::Iter;

use super::braces;
use super::programs::Program;
use super::words::Word;
use crate::fault::{Result, refuse};
use crate::ssh::quote;
use crate::target::one_line;

/// Their globs know no braces, and would match nothing in silence.
const GLOB_OPTIONS: [&str; 3] = ["--include", "--exclude", "--exclude-dir"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Takes {
    Nothing,
    /// With `detached`, a following word that looks like a value is one too.
    OptionalValue {
        detached: bool,
    },
    /// With `dashed`, it may start with a dash.
    Value {
        dashed: bool,
    },
}

pub(super) struct Given {
    pub(super) name: String,
    pub(super) value: Option<String>,
    takes: Takes,
}

#[derive(Default)]
pub(super) struct Arguments<'a> {
    pub(super) options: Vec<Given>,
    pub(super) operands: Vec<&'a Word>,
    /// How many operands stood before a `--`.
    pub(super) separator: Option<usize>,
}

impl Given {
    /// As words for the shell.
    pub(super) fn written(&self) -> Result<String> {
        let name = &self.name;
        Ok(match &self.value {
            None => name.clone(),
            Some(value) if GLOB_OPTIONS.contains(&name.as_str()) => {
                let each = |glob: String| format!("{name}={}", quote(&glob));
                let globs = braces::expand_glob(value)?.into_iter().filter(|glob| !glob.is_empty());
                Vec::from_iter(globs.map(each)).join(" ")
            }
            Some(value) if name.starts_with("--") => format!("{name}={}", quote(value)),
            Some(value)
                if value.starts_with('-') || matches!(self.takes, Takes::OptionalValue { .. }) =>
            {
                format!("{name}{}", quote(value))
            }
            Some(value) => format!("{name} {}", quote(value)),
        })
    }
}

impl Program {
    pub(super) fn arguments<'a>(&self, words: &'a [Word]) -> Result<Arguments<'a>> {
        let (mut words, mut found) = (words.iter(), Arguments::default());
        while let Some(word) = words.next() {
            if word.text == "--" {
                found.separator = Some(found.operands.len());
                break;
            }
            match self.options_in(&word.text, &mut words)? {
                Some(options) => found.options.extend(options),
                None => found.operands.push(word),
            }
        }
        found.operands.extend(words);
        Ok(found)
    }

    /// The options before the first operand, written out, and the words from that one on.
    pub(super) fn leading_options<'a>(
        &self,
        mut words: &'a [Word],
    ) -> Result<(Vec<String>, &'a [Word])> {
        let mut written = Vec::new();
        while let Some((word, rest)) = words.split_first() {
            let mut rest = rest.iter();
            let Some(options) = self.options_in(&word.text, &mut rest)? else { break };
            for option in options {
                written.push(option.written()?);
            }
            words = rest.as_slice();
        }
        Ok((written, words))
    }

    /// `None` for an operand.
    fn options_in(&self, word: &str, rest: &mut Iter<'_, Word>) -> Result<Option<Vec<Given>>> {
        let has_plus_options = || self.listed().any(|(name, _)| name.starts_with('+'));
        Ok(Some(match word {
            _ if word.starts_with("--") => {
                let (name, attached) =
                    word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
                vec![self.option(name, attached, rest)?]
            }
            _ if word.starts_with('+') && has_plus_options() => {
                vec![self.option(word, None, rest)?]
            }
            _ => match word.strip_prefix('-').filter(|letters| !letters.is_empty()) {
                Some(letters) => self.cluster(letters, rest)?,
                None => return Ok(None),
            },
        }))
    }

    fn cluster(&self, letters: &str, rest: &mut Iter<'_, Word>) -> Result<Vec<Given>> {
        if self.flags.contains('#') && letters.bytes().all(|byte| byte.is_ascii_digit()) {
            return Ok(vec![self.option("-n", Some(letters), rest)?]);
        }
        let (mut letters, mut options) = (letters.chars(), Vec::new());
        while let Some(letter) = letters.next() {
            let name = format!("-{letter}");
            if self.takes(&name)? == Takes::Nothing {
                options.push(self.option(&name, None, rest)?);
            } else {
                let attached = Some(letters.as_str()).filter(|value| !value.is_empty());
                options.push(self.option(&name, attached, rest)?);
                break;
            }
        }
        Ok(options)
    }

    fn option(
        &self,
        name: &str,
        attached: Option<&str>,
        rest: &mut Iter<'_, Word>,
    ) -> Result<Given> {
        let takes = self.takes(name)?;
        let is_number = |text: &str| text.parse::<i64>().is_ok();
        let is_signed = |text: &str| text.starts_with(['-', '+']) && !is_number(text);
        let looks_like_value =
            |word: &Word| !is_signed(&word.text) && !word.text.contains(['=', '/']);
        let value = match (takes, attached) {
            (Takes::Nothing, Some(_)) => return refuse(format!("`{name}` takes no value")),
            (Takes::Value { .. }, None) => Some(next_value(name, rest)?),
            (Takes::OptionalValue { detached: true }, None)
                if rest.as_slice().first().is_some_and(looks_like_value) =>
            {
                Some(next_value(name, rest)?)
            }
            (_, attached) => attached,
        };
        let is_long = name.starts_with("--");
        match (takes, value) {
            // Some parsers take the next word in place of an empty value.
            (_, Some("")) if is_long => refuse(format!("`{name}` needs a value")),
            (Takes::Value { dashed: false }, Some(value)) if !is_long && value.starts_with('-') => {
                refuse(format!("the value of `{name}` may not start with a dash"))
            }
            // `lsof` would read on for further options.
            (Takes::OptionalValue { .. }, Some(value)) if !is_long && is_signed(value) => {
                refuse(format!("the value of `{name}` may not start with a sign"))
            }
            _ => Ok(Given { name: name.to_owned(), value: value.map(String::from), takes }),
        }
    }

    /// Every option that is allowed.
    pub(super) fn listed(&self) -> impl Iterator<Item = (String, Takes)> {
        let flags = self.flags.chars().filter(|flag| *flag != '#');
        let others = self.options.split_whitespace().map(|entry| {
            let (name, mark) = entry.split_at(entry.find(['=', '?']).unwrap_or(entry.len()));
            let takes = match mark {
                "" => Takes::Nothing,
                "?" | "??" => Takes::OptionalValue { detached: mark == "??" },
                _ => Takes::Value { dashed: mark == "=-" },
            };
            (name.to_owned(), takes)
        });
        flags.map(|flag| (format!("-{flag}"), Takes::Nothing)).chain(others)
    }

    fn takes(&self, option: &str) -> Result<Takes> {
        if let Some((_, takes)) = self.listed().find(|(name, _)| name == option) {
            return Ok(takes);
        }
        let (name, option) = (self.name, one_line(option));
        let allowed = Vec::from_iter(self.listed().map(|(name, _)| name)).join(" ");
        refuse(match allowed.as_str() {
            "" => format!("`{name} {option}` is not allowed. Write `{name}` with no options"),
            _ => format!("`{name} {option}` is not allowed. Its allowed options are: {allowed}"),
        })
    }
}

pub(super) fn next_value<'a>(option: &str, rest: &mut Iter<'a, Word>) -> Result<&'a str> {
    match rest.next() {
        Some(word) => Ok(&word.text),
        None => refuse(format!("`{option}` needs a value")),
    }
}
