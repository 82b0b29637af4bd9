//! A query, checked against the allowlist and written afresh as a command of the POSIX shell.
//!
//! Nothing of the caller's text is passed on as it was typed. Each option is written in full and by
//! itself, before the operands, so the program cannot read the line otherwise than the check did.

mod programs;
#[cfg(test)]
mod tests;
mod words;

use std::slice::Iter;

use programs::{FIND_TESTS, FIND_WORDS, Operands, PROGRAMS, Program};
use words::{Stage, Word};

use crate::fault::{Result, refuse};
use crate::ssh::quote;
use crate::target::{check_path, one_line};

const LONGEST_QUERY: usize = 16 << 10;
const MOST_STAGES: usize = 16;

/// The names of the programs, for the tool's description.
pub(crate) fn programs() -> String {
    let mut names = Vec::from_iter(PROGRAMS.iter().map(|program| program.name).chain(["find"]));
    names.sort_unstable();
    names.join(", ")
}

pub(crate) fn compile(query: &str) -> Result<String> {
    if query.len() > LONGEST_QUERY {
        return refuse(format!("a query may have {LONGEST_QUERY} bytes at most"));
    }
    let stages = words::split(query)?;
    if stages.len() > MOST_STAGES {
        return refuse(format!("a query may have {MOST_STAGES} stages at most"));
    }
    Ok(stages.iter().map(stage).collect::<Result<Vec<_>>>()?.join(" | "))
}

fn stage(Stage { words, redirection }: &Stage) -> Result<String> {
    let after = |name: &str| {
        let mut rest = words.iter();
        name.split(' ')
            .all(|part| rest.next().is_some_and(|word| word.text == part))
            .then_some(rest)
    };
    let listed = || PROGRAMS.iter().find_map(|program| Some((program, after(program.name)?)));
    let (name, arguments) = if let Some(rest) = after("find") {
        ("find", find(rest)?)
    } else if let Some((program, rest)) = listed() {
        (program.name, program.arguments(rest)?)
    } else {
        let typed = Vec::from_iter(words.iter().take(2).map(|word| one_line(&word.text))).join(" ");
        return refuse(format!("`{typed}` is not allowed. A query may use: {}", programs()));
    };
    // `command` passes over any alias or function of that name.
    Ok(format!("command {name} {} {redirection}", arguments.join(" ")).trim_end().to_owned())
}

#[derive(PartialEq)]
enum Takes {
    Nothing,
    MaybeAttached,
    Value { dashed: bool },
}

impl Program {
    fn arguments(&self, mut words: Iter<'_, Word>) -> Result<Vec<String>> {
        let (mut line, mut operands) = (Vec::new(), Vec::new());
        let mut needs_pattern = self.operands == Operands::PatternAndFiles;
        while let Some(word) = words.next() {
            let options = match word.text.as_str() {
                "--" => break,
                long if long.starts_with("--") => vec![self.long(long, &mut words)?],
                short if short.starts_with('-') && short != "-" => self.short(short, &mut words)?,
                _ => {
                    operands.push(word);
                    continue;
                }
            };
            for (option, value) in options {
                let gives_pattern = matches!(option.as_str(), "--regexp" | "--files")
                    || option == "-e" && value.is_some();
                needs_pattern &= !gives_pattern;
                line.extend(match value {
                    None => vec![option],
                    Some(value) if option.starts_with("--") => {
                        vec![format!("{option}={}", quote(&value))]
                    }
                    Some(value) if value.starts_with('-') => vec![option + &quote(&value)],
                    Some(value) => vec![option, quote(&value)],
                });
            }
        }
        operands.extend(words);
        self.check_operands(&operands)?;

        let names_files = matches!(self.operands, Operands::Files | Operands::PatternAndFiles);
        // A glob can find a file whose name looks like an option.
        if operands.iter().any(|word| word.text.starts_with('-') || names_files && word.is_glob()) {
            line.push("--".into());
        }
        for (position, word) in operands.into_iter().enumerate() {
            let is_text = matches!(self.operands, Operands::Words | Operands::Format)
                || position == 0 && needs_pattern;
            line.push(if is_text { quote(&word.text) } else { path(word)? });
        }
        Ok(line)
    }

    fn check_operands(&self, operands: &[&Word]) -> Result<()> {
        let name = self.name;
        match (self.operands, operands) {
            (Operands::None, [_, ..]) => refuse(format!("`{name}` may have options only")),
            (Operands::Format, _) if operands.iter().any(|word| !word.text.starts_with('+')) => {
                refuse(format!("`{name}` may have options and a +FORMAT only"))
            }
            (Operands::OneFile, [first, rest @ ..]) if !rest.is_empty() || first.is_glob() => {
                refuse(format!(
                    "`{name}` may have one file and no glob: it would write to a second"
                ))
            }
            _ => Ok(()),
        }
    }

    fn long(&self, word: &str, rest: &mut Iter<'_, Word>) -> Result<(String, Option<String>)> {
        let (option, attached) = word.split_once('=').map_or((word, None), |(o, v)| (o, Some(v)));
        let value = match (self.takes(option)?, attached) {
            (Takes::Nothing, Some(_)) => return refuse(format!("`{option}` takes no value")),
            (Takes::Value { .. }, None) => Some(next_value(option, rest)?),
            (_, attached) => attached,
        };
        // Some parsers take the next word in place of an empty value.
        if value == Some("") {
            return refuse(format!("`{option}` needs a value"));
        }
        Ok((option.to_owned(), value.map(String::from)))
    }

    fn short(
        &self,
        word: &str,
        rest: &mut Iter<'_, Word>,
    ) -> Result<Vec<(String, Option<String>)>> {
        let mut letters = word.chars();
        letters.next();
        if self.flags.contains('#') && letters.clone().all(|c| c.is_ascii_digit()) {
            return Ok(vec![("-n".into(), Some(letters.collect()))]);
        }
        let mut options = Vec::new();
        while let Some(letter) = letters.next() {
            let option = format!("-{letter}");
            let Takes::Value { dashed } = self.takes(&option)? else {
                options.push((option, None));
                continue;
            };
            let value = match letters.as_str() {
                "" => next_value(&option, rest)?,
                attached => attached,
            };
            if value.starts_with('-') && !dashed {
                return refuse(format!("the value of `{option}` may not start with a dash"));
            }
            options.push((option, Some(value.to_owned())));
            break;
        }
        Ok(options)
    }

    fn takes(&self, option: &str) -> Result<Takes> {
        let mut flags = self.flags.chars().filter(char::is_ascii_alphanumeric);
        if flags
            .any(|flag| option.strip_prefix('-').is_some_and(|letter| letter.chars().eq([flag])))
        {
            return Ok(Takes::Nothing);
        }
        let listed = self.options.split(' ').find_map(|entry| {
            let (name, mark) = entry.split_at(entry.find(['=', '?']).unwrap_or(entry.len()));
            (name == option).then_some(match mark {
                "" => Takes::Nothing,
                "?" => Takes::MaybeAttached,
                mark => Takes::Value { dashed: mark == "=-" },
            })
        });
        listed.map_or_else(|| self.not_allowed(option), Ok)
    }

    fn not_allowed<T>(&self, option: &str) -> Result<T> {
        let flags = self.flags.chars().filter(|flag| *flag != '#').map(|flag| format!("-{flag} "));
        let allowed =
            flags.collect::<String>() + &self.options.replace("=-", "").replace(['=', '?'], "");
        let allowed = if allowed.is_empty() { "none" } else { allowed.trim_end() };
        let (name, option) = (self.name, one_line(option));
        refuse(format!("`{name} {option}` is not allowed. Its allowed options are: {allowed}"))
    }
}

fn next_value<'a>(option: &str, rest: &mut Iter<'a, Word>) -> Result<&'a str> {
    rest.next()
        .map_or_else(|| refuse(format!("`{option}` needs a value")), |word| Ok(word.text.as_str()))
}

fn path(word: &Word) -> Result<String> {
    check_path(&word.text)?;
    Ok(if word.is_glob() || word.starts_at_home() { word.as_path() } else { quote(&word.text) })
}

fn find(mut words: Iter<'_, Word>) -> Result<Vec<String>> {
    let mut next_if = |wanted: fn(&str) -> bool| {
        words.clone().next().filter(|word| wanted(&word.text)).and_then(|_| words.next())
    };
    let links = next_if(|text| matches!(text, "-H" | "-L" | "-P"));
    let mut folders = Vec::new();
    while let Some(word) = next_if(|text| !text.starts_with(['-', '(', '!'])) {
        // `find` has no `--`, and a glob could find a file named `-delete`.
        let exposed =
            word.is_glob() && !word.starts_at_home() && !word.text.starts_with(['/', '.']);
        folders.push(format!("{}{}", if exposed { "./" } else { "" }, path(word)?));
    }
    if folders.is_empty() {
        folders.push(".".into());
    }
    let mut line = Vec::from_iter(links.map(|word| word.text.clone()).into_iter().chain(folders));
    while let Some(Word { text, .. }) = words.next() {
        let among = |list: &str| list.split(' ').any(|known| known == text);
        line.push(quote(text));
        if among(FIND_TESTS) {
            line.push(quote(next_value(text, &mut words)?));
        } else if !among(FIND_WORDS) {
            let (text, allowed) = (one_line(text), format!("{FIND_TESTS} {FIND_WORDS}"));
            return refuse(format!("`find {text}` is not allowed. It may have: {allowed}"));
        }
    }
    Ok(line)
}
