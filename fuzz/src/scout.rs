//! Scout's targets, queries and SSH config files.

use std::fs;

use korch_scout::fuzzing;

use crate::{block_on, owned};

pub fn queries() -> Vec<String> {
    owned(&[
        "web:~/code/a:b..c",
        "tail -100 app.log|grep ERROR",
        "grep -rniA2 \"a|b$\" ~/x 'a b'* --max-count 1 2>/dev/null",
        r"find * \( -type d \) -name '*.md'",
        "docker logs --tail=5 web 2>&1 | sort -- -o",
        "cd /a && git -C b log -3 --stat -- c; ip -br a || zgrep -c x {a,b}.{1..3}",
        r#"awk -F: '$1 > 2 && /a\/b/ {n[$2]++} END {for (k in n) printf "%s\n", k}' x"#,
        "sed -n -e '1,/a[/]/p' -e 's|a|b|g' x | docker compose -p x ps",
    ])
}

/// A path is never an option and never climbs. Outside its quotes, a command is only pipelines.
pub fn target_and_query(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    if let Some((_, path)) = fuzzing::target(text) {
        assert!(path.starts_with(['/', '.']) && !path.contains('\0'));
        assert!(path.split('/').all(|part| part != ".."));
    }
    let command = fuzzing::query(text)?;
    let (mut bare, mut quoted, mut chars) = (String::new(), false, command.chars());
    while let Some(c) = chars.next() {
        match c {
            '\'' => quoted = !quoted,
            _ if quoted => {}
            '\\' => assert_eq!(chars.next(), Some('\'')),
            _ => bare.push(c),
        }
    }
    assert!(!quoted && !command.contains('\0'));
    let bare =
        [" && ", " || ", " ; "].iter().fold(bare, |bare, joiner| bare.replace(joiner, " | "));
    for stage in bare.replace("\"$HOME\"", "").split(" | ") {
        assert!(["command ", "scout_git ", "scout_zgrep "].iter().any(|it| stage.starts_with(it)));
        let stage = stage.split_once(" 2>").map_or(stage, |(words, to)| {
            assert!(["/dev/null", " /dev/null", "&1"].contains(&to), "{command}");
            words
        });
        let is_harmless = |c: char| c.is_ascii_alphanumeric() || " *?[]!-./_=+".contains(c);
        assert!(stage.chars().all(is_harmless), "{command}");
    }
    // The script of an `awk` that stands alone is its one quoted word that starts with a space.
    if let Some(rest) = command.strip_prefix("command awk ' ") {
        let script = rest.split('\'').next()?.replace("||", "");
        assert!(!script.contains(['>', '|', '@']) && !script.contains(" system("), "{command}");
    }
    Some(())
}

/// A file, a form feed, and the file that it includes.
pub fn configs() -> Vec<String> {
    owned(&["\u{feff}HOST a b # c\r\nHost=\"d\" w* !w2\nInclude x\nMatch all\n\u{c}Host w1 w2 -o"])
}

/// A host is never an option or a pattern.
pub fn config(input: &[u8]) -> Option<()> {
    let folder = tempfile::tempdir().unwrap();
    let (main, more) = (folder.path().join("main"), folder.path().join("more"));
    // Whatever an `Include` names, it reads no file but the second.
    let include = format!("Include \"{}\"", more.display());
    for (path, text) in [&main, &more].iter().zip(String::from_utf8_lossy(input).split('\u{c}')) {
        let is_include = |line: &str| line.to_ascii_lowercase().contains("include");
        let lines = text.split('\n').map(|line| if is_include(line) { &include } else { line });
        fs::write(path, Vec::from_iter(lines).join("\n")).unwrap();
    }
    for host in block_on(fuzzing::hosts(main))? {
        assert!(!host.is_empty() && !host.starts_with(['-', '!']) && !host.contains(['*', '?']));
    }
    Some(())
}
