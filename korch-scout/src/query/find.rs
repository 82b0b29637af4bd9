//! `find`, which has a grammar of its own.

use super::braces;
use super::operands::Call;
use super::options::next_value;
use super::words::Word;
use crate::fault::{Result, refuse};
use crate::ssh::quote;
use crate::target::one_line;

/// These stand alone ...
const WORDS: &str = "( ) ! -a -and -o -or -not -daystart -depth -empty -executable -false -ls \
    -mount -nogroup -nouser -print -print0 -prune -quit -readable -true -writable -xdev";

/// ... these take the next word ...
const TESTS: &str = "-amin -atime -cmin -ctime -gid -group -inum -iregex -links -maxdepth \
    -mindepth -mmin -mtime -newer -newermt -perm -printf -regex -regextype -size -type -uid -user";

/// ... and these take a glob.
const GLOB_TESTS: &str = "-iname -ipath -lname -name -path -wholename";

const INSTEAD: &str = "For sizes and dates use `find . -type f -ls` or \
    `find . -printf '%s %TF %p\\n'`, and to search in files `grep -r --include='*.log' TEXT .`";

pub(super) fn call(words: &[Word], file: Option<&Word>) -> Result<Call> {
    let mut line = vec!["command find".to_owned()];
    let links = words.first().filter(|word| matches!(word.text.as_str(), "-H" | "-L" | "-P"));
    line.extend(links.map(|word| word.text.clone()));
    let words = &words[usize::from(links.is_some())..];
    let is_folder = |word: &&Word| !word.text.starts_with(['-', '(', '!']);
    let (folders, tests) = words.split_at(words.iter().take_while(is_folder).count());
    if folders.is_empty() {
        line.push(file.map_or(Ok(".".into()), Word::anchored_path)?);
    }
    for folder in folders {
        // `find` has no `--`, and a glob could find a file named `-delete`.
        line.push(if folder.is_glob() { folder.anchored_path()? } else { folder.path()? });
    }
    let mut tests = tests.iter();
    while let Some(Word { text, .. }) = tests.next() {
        let among = |list: &str| list.split(' ').any(|known| known == text);
        line.push(if among(WORDS) {
            quote(text)
        } else if among(TESTS) {
            format!("{} {}", quote(text), quote(next_value(text, &mut tests)?))
        } else if among(GLOB_TESTS) {
            any_of(next_value(text, &mut tests)?, |glob| (text, glob.to_owned()))?
        } else {
            return refuse(format!(
                "`find {}` is not allowed. {INSTEAD}. It may have: {GLOB_TESTS} {TESTS} {WORDS}",
                one_line(text)
            ));
        });
    }
    Ok(Call { words: line, reads: Vec::new() })
}

/// An expression that holds if the test of any of the glob's `{a,b}` alternatives does.
pub(crate) fn any_of<'a>(glob: &str, test: impl Fn(&str) -> (&'a str, String)) -> Result<String> {
    let written = |glob: String| {
        let (name, value) = test(&glob);
        format!("{} {}", quote(name), quote(&value))
    };
    let tests = Vec::from_iter(braces::expand_glob(glob)?.into_iter().map(written));
    Ok(match &tests[..] {
        [only] => only.clone(),
        _ => format!("'(' {} ')'", tests.join(" '-o' ")),
    })
}
