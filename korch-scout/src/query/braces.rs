//! `{a,b}` and `{1..3}`, expanded as bash does. The POSIX shell has no such thing.

use crate::fault::{Result, refuse};

const MAX_EXPANSIONS: usize = 256;

/// Each character, and whether it stood outside quotes.
type Chars = Vec<(char, bool)>;

pub(super) fn expand(word: Chars) -> Result<Vec<Chars>> {
    let (mut done, mut pending, mut made) = (Vec::new(), vec![word], 0);
    while let Some(word) = pending.pop() {
        let Some(Group { open, close, items }) = first_group(&word) else {
            done.push(word);
            continue;
        };
        made += items.len();
        if made > MAX_EXPANSIONS {
            return refuse(format!(
                "braces may make {MAX_EXPANSIONS} words at most; use a glob such as `*.log`"
            ));
        }
        let whole = |item: Chars| [&word[..open], &item, &word[close + 1..]].concat();
        pending.extend(items.into_iter().rev().map(whole));
    }
    Ok(done)
}

/// For a glob that a program matches itself, so that quotes make no difference.
pub(super) fn expand_glob(glob: &str) -> Result<Vec<String>> {
    let mut is_escaped = false;
    let marked = glob.chars().map(|c| {
        let is_bare = !is_escaped;
        is_escaped = is_bare && c == '\\';
        (c, is_bare)
    });
    let text = |chars: Chars| chars.into_iter().map(|(c, _)| c).collect();
    Ok(expand(marked.collect())?.into_iter().map(text).collect())
}

struct Group {
    open: usize,
    close: usize,
    items: Vec<Chars>,
}

fn first_group(word: &[(char, bool)]) -> Option<Group> {
    // For each open brace, where it and its commas stand.
    let mut nested: Vec<Vec<usize>> = Vec::new();
    let mut first: Option<Vec<usize>> = None;
    for (at, mark) in word.iter().enumerate() {
        match (mark, nested.last_mut()) {
            (('{', true), _) => nested.push(vec![at]),
            ((',', true), Some(marks)) => marks.push(at),
            (('}', true), Some(_)) => {
                let mut marks = nested.pop()?;
                let expands = marks.len() > 1 || numbers(&word[marks[0] + 1..at]).is_some();
                if expands && first.as_ref().is_none_or(|first| marks[0] < first[0]) {
                    marks.push(at);
                    first = Some(marks);
                }
            }
            _ => {}
        }
    }
    let marks = first?;
    let (open, close) = (*marks.first()?, *marks.last()?);
    let items = match marks.len() {
        2 => numbers(&word[open + 1..close])?.take(MAX_EXPANSIONS + 1).collect(),
        _ => marks.windows(2).map(|pair| word[pair[0] + 1..pair[1]].to_vec()).collect(),
    };
    Some(Group { open, close, items })
}

fn numbers(range: &[(char, bool)]) -> Option<impl Iterator<Item = Chars> + use<>> {
    let digit = |&(c, bare): &(char, bool)| (bare && (c.is_ascii_digit() || c == '.')).then_some(c);
    let text: String = range.iter().map(digit).collect::<Option<_>>()?;
    let (from, to) = text.split_once("..")?;
    let is_padded = [from, to].iter().any(|end| end.len() > 1 && end.starts_with('0'));
    let width = if is_padded { from.len().max(to.len()) } else { 0 };
    let (from, to): (u32, u32) = (from.parse().ok()?, to.parse().ok()?);
    let nth = move |step| if from <= to { from + step } else { from - step };
    let written = move |n: u32| format!("{n:0width$}").chars().map(|c| (c, true)).collect();
    Some((0..=from.abs_diff(to)).map(nth).map(written))
}
