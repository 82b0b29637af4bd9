//! A query, checked against the allowlist and written afresh as a command of the POSIX shell.
//!
//! Nothing of the caller's text is passed on as it was typed. Each option is written in full and by
//! itself, before the operands, so the program cannot read the line otherwise than the check did.

mod alternatives;
mod awk;
mod braces;
mod find;
mod ip;
mod operands;
mod options;
mod programs;
#[cfg(test)]
mod real_programs;
mod sed;
#[cfg(test)]
mod tests;
mod words;

pub(crate) use alternatives::programs;
pub(crate) use find::any_of;
use operands::Call;
use programs::{COMPOSE, PROGRAMS, Program};
use words::{Stage, Word};

use crate::fault::{Result, refuse};
use crate::ssh::{Script, quote};

const MAX_QUERY_BYTES: usize = 16 << 10;
const MAX_STAGES: usize = 16;
const FUNCTIONS: &str = include_str!("functions.sh");

pub(crate) struct Query {
    /// Pipelines of programs, and of the functions in [`FUNCTIONS`].
    pub(crate) command: String,
    /// Prints the small files that the command reads.
    sources: String,
}

impl Query {
    /// A pipeline that names no file of its own reads `file`, a name in the working folder.
    pub(crate) fn compile(query: &str, file: Option<&str>) -> Result<Self> {
        if query.len() > MAX_QUERY_BYTES {
            return refuse(format!("a query may have {MAX_QUERY_BYTES} bytes at most"));
        }
        let stages = words::split(query)?;
        if stages.len() > MAX_STAGES {
            return refuse(format!("a query may have {MAX_STAGES} stages at most"));
        }
        let file = file.map(Word::literal);
        let (mut command, mut sources) = (Vec::new(), String::new());
        for Stage { operator, words, redirection } in &stages {
            let call = call(words, file.as_ref().filter(|_| *operator != "|"))?;
            let line = call.words.join(" ");
            if words.first().is_some_and(|word| word.text == "cd") {
                sources += &format!("{line} 2>/dev/null\n");
            } else if !call.reads.is_empty() {
                sources += &format!("scout_small_files {}\n", call.reads.join(" "));
            }
            command.extend([operator.to_string(), line, redirection.to_string()]);
        }
        command.retain(|part| !part.is_empty());
        Ok(Self { command: command.join(" "), sources })
    }

    pub(crate) fn script(self) -> Script {
        Script { setup: FUNCTIONS.into(), context: self.sources, ..Script::new(self.command) }
    }
}

fn call(words: &[Word], file: Option<&Word>) -> Result<Call> {
    let texts = Vec::from_iter(words.iter().map(|word| word.text.as_str()));
    match texts[..] {
        ["find", ..] => find::call(&words[1..], file),
        ["ip", ..] => ip::call(&texts[1..]),
        ["echo", "-n", ..] => Ok(echo("%b", &texts[2..])),
        ["echo", "-e", ..] => Ok(echo(r"%b\n", &texts[2..])),
        ["echo", ..] => Ok(echo(r"%b\n", &texts[1..])),
        // To `getopt` this would be the user `x`, and `ps` forgives it only as one word.
        ["ps", "-aux" | "-auxf" | "-auxw" | "-auxww", ..] => {
            let words =
                [vec![Word::literal("ps"), Word::literal(&texts[1][1..])], words[2..].to_vec()];
            call(&words.concat(), file)
        }
        ["git", ..] => git(&words[1..]),
        ["docker", "compose", ..] => compose("docker compose", &words[2..]),
        ["docker-compose", ..] => compose("docker-compose", &words[1..]),
        _ => {
            let (program, rest) = look_up("", words)?;
            program.call(program.command(), rest, file)
        }
    }
}

/// Each shell's `echo` has options of its own, and would print the `--` before "--- disk ---".
fn echo(format: &str, words: &[&str]) -> Call {
    let words = vec!["command printf".into(), quote(format), quote(&words.join(" "))];
    Call { words, reads: Vec::new() }
}

/// The program whose name is `family` and the first words, and the words after those.
fn look_up<'a>(family: &str, words: &'a [Word]) -> Result<(&'static Program, &'a [Word])> {
    let rest_for = |program: &Program| {
        program.name.strip_prefix(family)?.split(' ').try_fold(words, |rest, part| {
            rest.split_first().filter(|(word, _)| word.text == part).map(|(_, rest)| rest)
        })
    };
    let found = PROGRAMS.iter().find_map(|program| Some((program, rest_for(program)?)));
    found.ok_or_else(|| alternatives::refusal(family, words))
}

fn git(mut words: &[Word]) -> Result<Call> {
    let mut folder = None;
    loop {
        words = match words {
            [option, rest @ ..] if ["--no-pager", "-P"].contains(&option.text.as_str()) => rest,
            // A glob could become two words, the second of them an option for git.
            [option, path, rest @ ..] if option.text == "-C" && folder.is_none() => {
                if path.is_glob() {
                    return refuse("`git -C` takes no glob; write the folder in full");
                }
                folder = Some(path.anchored_path()?);
                rest
            }
            _ => break,
        };
    }
    let (program, rest) = look_up("git ", words)?;
    let folder = folder.unwrap_or(".".into());
    let subcommand = program.name.trim_start_matches("git ");
    program.call(format!("scout_git {folder} {subcommand}"), rest, None)
}

/// Compose has options of its own before its subcommand.
fn compose(spelling: &str, words: &[Word]) -> Result<Call> {
    let (options, words) = COMPOSE.leading_options(words)?;
    let (program, rest) = look_up("docker compose ", words)?;
    let subcommand = program.name.trim_start_matches("docker compose ").to_owned();
    let start = [vec![format!("command {spelling}")], options, vec![subcommand]].concat();
    program.call(start.join(" "), rest, None)
}
