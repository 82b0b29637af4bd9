//! A program's operands, checked by their kind and written after its options.

use super::options::{Arguments, Given};
use super::programs::{Operands, Program};
use super::words::Word;
use super::{awk, sed};
use crate::fault::{Result, refuse};
use crate::ssh::quote;
use crate::target::one_line;

/// One stage of a query, as words for the shell.
pub(super) struct Call {
    pub(super) words: Vec<String>,
    /// The files whose contents it reads.
    pub(super) reads: Vec<String>,
}

impl Program {
    /// `start` is the command up to its options. It gets `file` if it takes files and names none.
    pub(super) fn call(&self, start: String, words: &[Word], file: Option<&Word>) -> Result<Call> {
        let Arguments { mut options, mut operands, separator } = self.arguments(words)?;
        let scripts = self.take_scripts(&mut options, &mut operands)?;
        if operands.is_empty() && self.operands.are_paths() {
            operands.extend(file);
        }
        self.check(&operands)?;
        for option in
            options.iter_mut().filter(|it| self.operands == Operands::Awk && it.name == "-v")
        {
            option.value = option.value.as_deref().map(awk::assignment).transpose()?;
        }

        let mut line = options.iter().map(Given::written).collect::<Result<Vec<_>>>()?;
        let each = |write: fn(&Word) -> Result<String>| -> Result<Vec<String>> {
            operands.iter().map(|word| write(word)).collect()
        };
        let mut reads = match self.operands {
            Operands::Paths => Vec::new(),
            kind if kind.are_paths() => each(Word::anchored_path)?,
            _ => Vec::new(),
        };
        let texts = || operands.iter().map(|word| quote(&word.text));
        match self.operands {
            Operands::Revisions => {
                line.extend(texts().take(separator.unwrap_or(usize::MAX)));
                line.extend(separator.map(|_| "--".to_owned()));
                line.extend(texts().skip(separator.unwrap_or(usize::MAX)));
            }
            Operands::Sed => {
                line.extend(sed::commands(&scripts)?.iter().map(|it| format!("-e {}", quote(it))));
                line.extend(each(Word::anchored_path)?);
            }
            Operands::Awk => {
                line.push(quote(&awk::rewrite(&scripts.concat())?));
                line.extend(each(Word::anchored_path)?);
            }
            Operands::Jq => {
                // The space keeps a leading minus from being an option.
                line.push(quote(&format!(" {}", scripts.first().map_or(".", String::as_str))));
                line.extend(each(Word::anchored_path)?);
            }
            Operands::Zgrep => {
                line.extend(scripts.iter().map(|pattern| format!("-e {}", quote(pattern))));
                line = [vec![quote(&line.join(" "))], each(Word::path)?].concat();
            }
            kind => {
                // A glob can find a file whose name looks like an option.
                let is_exposed = |word: &&Word| {
                    word.text.starts_with(['-', '+']) && kind != Operands::Format
                        || kind.are_paths() && word.is_glob()
                };
                if operands.iter().any(is_exposed) || scripts.iter().any(|it| it.starts_with('-')) {
                    line.push("--".into());
                }
                line.extend(scripts.iter().map(|pattern| quote(pattern)));
                line.extend(if kind.are_paths() { each(Word::path)? } else { texts().collect() });
            }
        }
        if let Some(file) = file.filter(|_| self.name == "tr") {
            reads.push(file.anchored_path()?);
            line.push(format!("<{}", file.anchored_path()?));
        }
        let fixed = self.fixed.split_whitespace().map(String::from);
        Ok(Call { words: [start].into_iter().chain(fixed).chain(line).collect(), reads })
    }

    /// Takes out the pattern or the scripts, unless they can stay as options.
    fn take_scripts(
        &self,
        options: &mut Vec<Given>,
        operands: &mut Vec<&Word>,
    ) -> Result<Vec<String>> {
        let gives_script = |option: &Given| {
            matches!(option.name.as_str(), "--regexp" | "--files" | "--type-list")
                || option.name == "-e" && option.value.is_some()
        };
        let is_given = options.iter().any(gives_script);
        Ok(match self.operands {
            Operands::Sed if is_given => {
                options.extract_if(.., |it| gives_script(it)).filter_map(|it| it.value).collect()
            }
            Operands::PatternAndFiles | Operands::Zgrep if is_given => Vec::new(),
            Operands::Sed | Operands::Awk | Operands::Zgrep if operands.is_empty() => {
                return refuse(format!("`{}` needs a pattern or a script", self.name));
            }
            Operands::PatternAndFiles
            | Operands::Sed
            | Operands::Awk
            | Operands::Jq
            | Operands::Zgrep => {
                operands.drain(..operands.len().min(1)).map(|word| word.text.clone()).collect()
            }
            _ => Vec::new(),
        })
    }

    fn check(&self, operands: &[&Word]) -> Result<()> {
        let name = self.name;
        let any = |is_wrong: fn(&str) -> bool| operands.iter().any(|word| is_wrong(&word.text));
        match (self.operands, operands) {
            (Operands::None, [_, ..]) => refuse(format!("`{name}` may have options only")),
            (Operands::Numbers, _) if any(|text| text.parse::<u32>().is_err()) => {
                refuse(format!("`{name}` may have options, an interval and a count: `{name} 1 5`"))
            }
            (Operands::Format, _) if any(|text| !text.starts_with('+')) => {
                refuse(format!("`{name}` may have options and a +FORMAT only"))
            }
            (Operands::OneFile, [first, rest @ ..]) if !rest.is_empty() || first.is_glob() => {
                refuse(format!(
                    "`{name}` may have one file and no glob, as it would write to a second. \
                     Write `cat FILES | {name}`"
                ))
            }
            (Operands::Verb(verbs), [verb, ..]) if !verbs.split(' ').any(|it| it == verb.text) => {
                let verb = one_line(&verb.text);
                refuse(format!("`{name} {verb}` is not allowed. It may have: {verbs}"))
            }
            (Operands::Awk, _) if any(|text| text.starts_with("/inet")) => {
                refuse("to gawk, `/inet…` is a network connection. Write `cat FILE | awk …`")
            }
            _ => Ok(()),
        }
    }
}
