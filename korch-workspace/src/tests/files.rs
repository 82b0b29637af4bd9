use korch_core::ErrorCode;

use super::*;

#[tokio::test]
async fn a_file_is_read_in_numbered_pages() {
    let site = Site::new();
    site.put("f", b"\xef\xbb\xbfone\r\ntwo\ncaf\xe9");
    let read = async |args| site.call("read_file", args).await.unwrap();
    assert_eq!(read(json!({"path": "f"})).await, "1\tone\n2\ttwo\n3\tcafé\n");
    let page = read(json!({"path": site.at("f").canonicalize().unwrap(), "offset": 2, "limit": 1}));
    assert_eq!(page.await, "2\ttwo\n(there is more: go on with offset 3)");
    assert!(read(json!({"path": "f", "offset": 9})).await.contains("past the end, which is at 3"));
    site.put("long", "é".repeat(1 << 20) + "\nlast");
    let long = read(json!({"path": "long"})).await;
    assert!(long.len() < 9000 && long.ends_with("é[…]\n2\tlast\n"));
}

#[tokio::test]
async fn an_image_or_a_pdf_is_a_file_and_other_binaries_are_refused() {
    let site = Site::new();
    for bytes in [&b"\x89PNG\r\n\x1a\n\0\0"[..], b"%PDF-1.7\n"] {
        site.put("f", bytes);
        let read = tool(&site.workspace, "read_file").call(json!({"path": "f"})).await.unwrap();
        assert_eq!(read.into_content().files[0].name(), Some("f"));
    }
    site.put("f", b"\x7fELF\0");
    assert!(
        site.call("read_file", json!({"path": "f"})).await.unwrap_err().message.contains("binary")
    );
}

#[tokio::test]
async fn an_edit_keeps_line_ends_and_encoding() {
    let site = Site::new();
    let cases: [(&[u8], &str, &str, &[u8]); 6] = [
        (b"a\r\nb\r\nc\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\n"),
        (b"a\r\nb\r\nc", "\nb\n", "\n", b"a\r\nc"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"\xef\xbb\xbfa", "a", "é", b"\xef\xbb\xbf\xc3\xa9"),
        (b"\xff\xfea\0\n\0", "a", "bc", b"\xff\xfeb\0c\0\n\0"),
        (b"\x81caf\xe9 a!", "é a", "è", b"\x81caf\xe8!"),
    ];
    for (before, old, new, after) in cases {
        site.put("f", before);
        site.edit("f", old, new).await.unwrap();
        assert_eq!(fs::read(site.at("f")).unwrap(), after);
    }
    assert!(site.edit("f", "!", "天").await.unwrap_err().message.contains("encoding"));
    site.put("f", "a\r\n");
    site.call("write_file", json!({"path": "f", "content": "b\nc\n"})).await.unwrap();
    assert_eq!(fs::read(site.at("f")).unwrap(), b"b\r\nc\r\n");
}

#[tokio::test]
async fn an_ambiguous_or_stale_edit_changes_nothing() {
    let site = Site::new();
    site.put("f", "x\naaa\nx\n");
    for (old, why) in
        [("x", "lines 1 and 3"), ("aa", "more than once"), ("y", "not in"), ("", "empty")]
    {
        assert!(site.edit("f", old, "z").await.unwrap_err().message.contains(why), "{old}");
    }
    assert_eq!(fs::read(site.at("f")).unwrap(), b"x\naaa\nx\n");
}

#[tokio::test]
async fn a_preview_is_a_diff_and_changes_nothing() {
    let site = Site::new();
    let args = json!({"path": "a/f", "content": "one\n"});
    let preview = tool(&site.workspace, "write_file").preview_of(&args).await.unwrap();
    assert_eq!(preview, "--- /dev/null\n+++ a/f\n@@ -0,0 +1 @@\n+one\n");
    assert!(!site.at("a").exists());
}

#[tokio::test]
async fn listings_and_searches_honour_gitignore_with_no_repository() {
    let site = Site::new();
    site.put(".gitignore", "*.log\n/target/\n");
    site.put("src/.gitignore", "!kept.log\n");
    for name in ["a.log", "target/x.rs", "src/a.rs", "src/kept.log", "src/deep/b.log", "src/.git/x"]
    {
        site.put(name, "hay\nNeedle\n");
    }
    site.put("blob", "Needle\0");
    let list = async |args| site.call("list_files", args).await.unwrap();
    assert_eq!(list(json!({})).await, ".gitignore\nblob\nsrc/.gitignore\nsrc/a.rs\nsrc/kept.log\n");
    assert_eq!(list(json!({"path": "src/deep"})).await, "(there is no such file)");
    assert_eq!(list(json!({"glob": "*.rs"})).await, "src/a.rs\n");
    assert_eq!(list(json!({"path": "target"})).await, "target/x.rs\n");
    let found = site.call("grep", json!({"pattern": "(?i)^needle"})).await.unwrap();
    assert_eq!(found, "src/a.rs:2:Needle\nsrc/kept.log:2:Needle\n");
    let error = site.call("grep", json!({"pattern": "("})).await.unwrap_err();
    assert_eq!(error.code, ErrorCode::ToolInvalidArguments);
}

#[cfg(unix)]
#[tokio::test]
async fn no_path_or_link_leads_out_or_into_git() {
    use std::os::unix::fs::symlink;
    let site = Site::new();
    let diary = site.folder.path().join("diary");
    site.put(".git/config", "KEEP");
    let links =
        [(&*diary.to_string_lossy(), "link"), ("..", "up"), ("../new", "dangling"), (".git", "g")];
    for (target, link) in links {
        symlink(target, site.at(link)).unwrap();
    }
    let outside =
        ["../diary", "link", "up/diary", "dangling", "no/../../diary", diary.to_str().unwrap()];
    for path in outside {
        assert!(site.call("read_file", json!({"path": path})).await.is_err(), "{path}");
    }
    for path in
        outside.into_iter().chain([".git/config", "g/hooks/pre-commit", "sub/.GIT", "", "."])
    {
        assert!(
            site.call("write_file", json!({"path": path, "content": ""})).await.is_err(),
            "{path}"
        );
        assert!(site.edit(path, "KEEP", "").await.is_err(), "{path}");
    }
    assert!(site.call("list_files", json!({"path": "up"})).await.is_err());
    assert_eq!(site.call("grep", json!({"pattern": "KEEP"})).await.unwrap(), "(nothing matches)");
    assert_eq!(fs::read_to_string(diary).unwrap(), "KEEP-OUT");
    assert_eq!(fs::read_dir(site.folder.path()).unwrap().count(), 2);
}

#[cfg(unix)]
#[tokio::test]
async fn an_edit_keeps_a_mode_and_a_link_and_a_fifo_never_blocks() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let site = Site::new();
    site.put("run.sh", "one");
    fs::set_permissions(site.at("run.sh"), PermissionsExt::from_mode(0o750)).unwrap();
    symlink("run.sh", site.at("link")).unwrap();
    assert_eq!(site.edit("link", "one", "two").await.unwrap(), "Changed run.sh.");
    assert_eq!(fs::metadata(site.at("run.sh")).unwrap().permissions().mode() & 0o777, 0o750);
    assert!(site.at("link").is_symlink());
    assert!(
        std::process::Command::new("mkfifo").arg(site.at(".gitignore")).status().unwrap().success()
    );
    assert!(site.call("read_file", json!({"path": ".gitignore"})).await.is_err());
    assert!(site.edit(".gitignore", "a", "b").await.is_err());
    assert!(site.call("grep", json!({"pattern": "two"})).await.unwrap().contains("run.sh:1:two"));
}
