//! A workspace's files, and the edits that a model asks for.

use std::fs;

use korch::{Toolset, Workspace};
use serde_json::json;

use crate::{block_on, owned, parts};

/// The old text, the new one and the file.
pub fn edits() -> Vec<String> {
    owned(&["b\nc\u{c}é\n\u{c}a\r\nb\r\nc\n", "aa\u{c}\u{c}\u{feff}aaa", "(x|y)\u{c}z\u{c}(x|y)\r"])
}

/// An edit replaces one place and nothing else, and one that is refused changes nothing.
pub fn edit(input: &[u8]) -> Option<()> {
    let start = input.iter().rposition(|byte| *byte == 0xc)? + 1;
    let (before, [old, new, _]) = (&input[start..], parts(&input[..start])?);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    fs::write(&path, before).unwrap();
    let tools = Workspace::builder(folder.path()).open().unwrap().connectors();
    let call = |name: &str, args| {
        let tool = tools.iter().find(|tool| tool.name().ends_with(name)).unwrap();
        block_on(tool.call(args)).is_ok()
    };
    call("read_file", json!({"path": "file"}));
    call("grep", json!({"pattern": old}));
    let is_edited = call("edit_file", json!({"path": "file", "old": old, "new": new}));
    let after = fs::read(&path).unwrap();
    if !is_edited {
        assert_eq!(after, before);
        return None;
    }
    let before = str::from_utf8(before).ok()?;
    let body = before.strip_prefix('\u{feff}').unwrap_or(before);
    let [body, old, new] = [body, old, new].map(|text| text.replace("\r\n", "\n"));
    let mark = if before.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    let wanted = mark.to_owned() + &body.replacen(&old, &new, 1);
    assert_eq!(body.matches(&old).count(), 1);
    assert_eq!(String::from_utf8(after).unwrap().replace('\r', ""), wanted.replace('\r', ""));
    Some(())
}
