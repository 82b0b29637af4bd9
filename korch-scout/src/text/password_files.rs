//! The files of a Unix host that tell a password by its place in the line, not by a name.

use std::ops::Range;

/// Where the password stands in a line of `shadow`, `htpasswd`, `.pgpass` or `.netrc`.
pub(super) fn password_in(line: &str) -> Option<Range<usize>> {
    let (rest, length) = hash(line).or_else(|| pgpass(line)).or_else(|| netrc(line))?;
    let start = line.len() - rest.len();
    Some(start..start + length)
}

/// The line from the password on, and the password's length.
type Found<'a> = Option<(&'a str, usize)>;

fn hash(line: &str) -> Found<'_> {
    let rest = &line[line.find(":$")? + 1..];
    let hash = rest.split([':', ' ']).next()?;
    let is_hash = hash.matches('$').count() >= 3 && hash.rsplit('$').next()?.len() >= 22;
    is_hash.then_some((rest, hash.len()))
}

fn pgpass(line: &str) -> Found<'_> {
    let [password, user, database, port, _] = Vec::from_iter(line.rsplit(':').take(5))[..] else {
        return None;
    };
    let is_name = |field: &str| field == "*" || field.starts_with(char::is_alphabetic);
    // Few other numbers than a port, such as grep's line numbers, are as high.
    let is_port = port == "*" || port.parse::<u16>().is_ok_and(|port| port >= 5000);
    let is_entry = is_port && is_name(database) && is_name(user) && !line.contains(' ');
    (is_entry && !password.is_empty()).then_some((password, password.len()))
}

fn netrc(line: &str) -> Found<'_> {
    let (before, rest) = line.split_once("password ")?;
    let password = rest.split(' ').next()?;
    let stands_alone = before.trim().is_empty() && password == rest;
    let follows_login = before.split_whitespace().rev().nth(1).is_some_and(|it| it == "login");
    let is_entry = stands_alone || follows_login && before.contains("machine ");
    (is_entry && !password.is_empty()).then_some((rest, password.len()))
}
