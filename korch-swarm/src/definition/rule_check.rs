//! Finds the rules that can never hold, since such a rule guards nothing.

use std::sync::Arc;

use korch_core::ToolSpec;

use super::gate::{can_meet, declares, lists_arguments};
use super::pattern::Pattern;
use super::permissions::Rule;

/// Checks that at least one of the tools that a rule covers can meet its `when`.
pub(crate) fn check_conditions(
    pattern: &Pattern,
    rule: &Rule,
    covered: &[&Arc<ToolSpec>],
) -> Result<(), String> {
    let mut first_fault = None;
    // A tool that lists no arguments can meet anything, and would hide a slip of the pen.
    for tool in covered.iter().filter(|tool| lists_arguments(tool)) {
        match can_meet(&rule.when, &tool.schema) {
            Ok(()) => return Ok(()),
            Err(why) => first_fault.get_or_insert((&tool.name, why)),
        };
    }
    match first_fault {
        Some((tool, why)) => Err(format!(
            "the `when` of the permission rule `{}` can never hold for `{tool}`: {why}",
            pattern.text
        )),
        None => Ok(()),
    }
}

/// A name under `trusted` that no tool has is always left out, and so always passes. That is a mistake
/// if all are such, and else this gives a warning.
pub(crate) fn check_trusted(
    rule: &Rule,
    covered: &[&Arc<ToolSpec>],
) -> Result<Option<String>, String> {
    let has = |name: &str| {
        covered.iter().any(|it| !lists_arguments(it) || declares(it.schema.as_value(), name))
    };
    let unknown: Vec<_> =
        rule.trusted.iter().map(String::as_str).filter(|name| !has(name)).collect();
    let why = format!(
        "the permission rule `{}` names `{}` as `trusted`, and its tool has no such argument",
        rule.tool(),
        unknown.join("`, `")
    );
    match unknown.len() {
        0 => Ok(None),
        count if count == rule.trusted.len() => Err(why),
        _ => Ok(Some(why)),
    }
}

/// The tool that a rule which matches none was most likely meant for.
pub(crate) fn near_miss<'a>(pattern: &Pattern, names: &[&'a str]) -> Option<&'a str> {
    // Of a glob, the text before its first wildcard.
    let written = pattern.text.split(['*', '?', '[', '{']).next().unwrap_or_default();
    let rule = letters(written);
    // Short names differ by a letter or two without being mistyped.
    let allowed = if pattern.is_glob() { rule.len() / 6 } else { rule.len() / 4 }.min(2);
    let distance = |name: &&str| {
        let whole = letters(name);
        let unprefixed = name.split_once("__").map(|(_, tool)| letters(tool));
        let to = |name: &Vec<char>| edit_distance(&rule, name, pattern.is_glob());
        let without_prefix = unprefixed.iter().map(to).filter(|distance| *distance == 0);
        without_prefix.chain([to(&whole)]).min().filter(|distance| *distance <= allowed)
    };
    let near = names.iter().filter_map(|name| Some((distance(name)?, *name)));
    near.min().map(|(_, name)| name).filter(|_| rule.len() > 1)
}

/// Case and separators are the most usual slips, so they do not count.
fn letters(name: &str) -> Vec<char> {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).take(200).collect()
}

/// How many letters have to be added, dropped, changed or swapped with the next to turn `written`
/// into `name`, or into a beginning of it.
fn edit_distance(written: &[char], name: &[char], to_prefix: bool) -> usize {
    let mut rows = vec![(0..=name.len()).collect::<Vec<_>>()];
    for (i, letter) in written.iter().enumerate() {
        let mut row = vec![i + 1];
        for (j, other) in name.iter().enumerate() {
            let changed = rows[i][j] + usize::from(letter != other);
            let mut best = changed.min(rows[i][j + 1] + 1).min(row[j] + 1);
            if i > 0 && j > 0 && *letter == name[j - 1] && written[i - 1] == *other {
                best = best.min(rows[i - 1][j - 1] + 1);
            }
            row.push(best);
        }
        rows.push(row);
    }
    let last = &rows[written.len()];
    if to_prefix { last.iter().copied().min().unwrap_or(0) } else { last[name.len()] }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_is_told_from_the_name_of_a_tool_that_is_not_there() {
        let names = ["fs__delete_file", "fs__read_file", "deploy", "pay", "send"];
        for (rule, expected) in [
            ("fs__delete_files", Some("fs__delete_file")),
            ("fs_delete_file", Some("fs__delete_file")),
            ("fs.deleteFile", Some("fs__delete_file")),
            ("delete_file", Some("fs__delete_file")),
            ("delete_*", Some("fs__delete_file")),
            ("fs__delte*", Some("fs__delete_file")),
            ("Deploy", Some("deploy")),
            ("depoly", Some("deploy")),
            ("sned", Some("send")),
            ("PAY", Some("pay")),
            ("say", None),
            ("fs__write_file", None),
            ("git__*", None),
            ("*_secret", None),
        ] {
            assert_eq!(near_miss(&Pattern::new(rule).unwrap(), &names), expected, "{rule}");
        }
    }
}
