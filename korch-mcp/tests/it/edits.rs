//! Changing config files.

use std::fs;

use korch_mcp::{McpConfigFile, McpError, McpServerConfig};

fn edited(
    name: &str,
    text: &str,
    edit: impl Fn(&McpConfigFile) -> Result<(), McpError>,
) -> Result<String, McpError> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, text).unwrap();
    let done = edit(&McpConfigFile::new(&path));
    let after = fs::read_to_string(&path).unwrap();
    assert!(done.is_ok() || after == text);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    done.map(|()| after)
}

fn add(file: &McpConfigFile) -> Result<(), McpError> {
    file.add(&McpServerConfig::stdio("new", "x"))
}

const SWARM: &str = "\
# héron
mcp_servers:
    a:  # first
        command: ${A}
        args:
        - |
          text

    # second
    b: {url: 'x'} # inline

agents: []  # none
";

#[test]
fn yaml_edits_touch_nothing_else() {
    let saved: [fn(&str) -> String; 2] =
        [str::to_owned, |text| format!("\u{feff}{}", text.replace('\n', "\r\n"))];
    for saved in saved {
        let check = |edit: fn(&McpConfigFile) -> Result<(), McpError>, old: &str, new: &str| {
            assert_eq!(
                edited("s.yaml", &saved(SWARM), edit).unwrap(),
                saved(&SWARM.replace(old, new))
            );
        };
        check(add, "inline\n", "inline\n    new:\n      command: x\n");
        check(|file| file.remove("b"), "    b: {url: 'x'} # inline\n", "");
        check(
            |file| file.remove("a"),
            &SWARM[SWARM.find("    a:").unwrap()..SWARM.find("\n    # s").unwrap()],
            "",
        );
        check(|file| file.set_enabled("a", false), "text\n", "text\n        enabled: false\n");
        check(|file| file.set_enabled("b", false), "'x'}", "'x', \"enabled\":false}");
        check(|file| file.set_enabled("b", true), "", "");
        let twice =
            |file: &McpConfigFile| file.set_enabled("a", false).and(file.set_enabled("a", true));
        check(twice, "text\n", "text\n        enabled: true\n");
    }
}

#[test]
fn a_server_is_added_to_any_layout_and_removed_again() {
    let block = "\n  new:\n    command: x\n";
    for (before, after) in [
        ("", format!("mcp_servers:{block}")),
        ("# only this", format!("# only this\nmcp_servers:{block}")),
        ("a: 1", format!("a: 1\nmcp_servers:{block}")),
        ("mcp_servers:", format!("mcp_servers:{block}")),
        ("mcp_servers: # none\na: 1\n", format!("mcp_servers: # none{block}a: 1\n")),
        ("mcp_servers: {} # none\na:\n", format!("mcp_servers: # none{block}a:\n")),
        ("---\nmcp_servers: ~\n...\n", format!("---\nmcp_servers:{block}...\n")),
        ("a:\nb:\n", format!("a:\nb:\nmcp_servers:{block}")),
        ("{mcp_servers: {}}", r#"{mcp_servers: {"new":{"command":"x"}}}"#.into()),
        (
            "mcp_servers: {a: {url: x},}",
            r#"mcp_servers: {a: {url: x}, "new":{"command":"x"},}"#.into(),
        ),
    ] {
        assert_eq!(edited("s.yaml", before, add).unwrap(), after);
        assert!(!edited("s.yaml", &after, |file| file.remove("new")).unwrap().contains("new"));
    }
}

#[test]
fn odd_values_come_back_as_they_went_in() {
    let args = [
        "",
        "no",
        "1.10",
        "null",
        "a: b # c",
        "two\nlines\n",
        "${VAR}",
        "'\"",
        "- é",
        &"long ".repeat(50),
    ];
    let server = McpServerConfig::stdio("007", "x").args(args).env("ON", "true").prefix("p");
    for name in ["s.yaml", "mcp.json"] {
        let round_trip = |file: &McpConfigFile| {
            file.add(&server)?;
            assert_eq!(serde_json::json!(file.entries()?), serde_json::json!([server]));
            file.remove("007")
        };
        edited(name, "", round_trip).unwrap();
    }
}

#[test]
fn json_edits_keep_comments_and_the_files_own_dialect() {
    let text =
        "{\n  // mine\n  \"servers\": {\n    \"a\": {\n      \"url\": \"${A}\"\n    }\n  }\n}\n";
    let new =
        "    },\n    \"new\": {\n      \"type\": \"stdio\",\n      \"command\": \"x\"\n    }\n";
    let added = edited("mcp.json", text, add).unwrap();
    assert_eq!(added, text.replace("    }\n", new));
    assert_eq!(edited("mcp.json", &added, |file| file.remove("new")).unwrap(), text);
    let disabled = edited("mcp.json", text, |file| file.set_enabled("a", false)).unwrap();
    assert_eq!(disabled, text.replace("${A}\"", "${A}\",\n      \"disabled\": true"));
}

#[test]
fn an_edit_that_cannot_be_made_changes_nothing() {
    let why =
        |text, edit: fn(&McpConfigFile) -> _| edited("s.yaml", text, edit).unwrap_err().to_string();
    assert!(why("mcp_servers: {new: {url: x}}", add).contains("already has"));
    assert!(why(SWARM, |file| file.remove("c")).contains("no server `c`"));
    assert!(why("mcp_servers: [", add).contains("s.yaml"));
    assert!(why("mcp_servers: [a, b]", add).contains("by hand"));
    let shared = "mcp_servers:\n  a: &same\n    url: x\n  b: *same\n";
    assert!(why(shared, |file| file.set_enabled("a", false)).contains("by hand"));
    assert!(why(shared, |file| file.remove("a")).contains("by hand"));
}

#[cfg(unix)]
#[test]
fn links_and_permissions_stay_and_edits_at_once_all_land() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let (real, link) = (folder.path().join("real.yaml"), folder.path().join("link.yaml"));
    fs::write(&real, "").unwrap();
    fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
    symlink(&real, &link).unwrap();
    let file = &McpConfigFile::new(&link);
    std::thread::scope(|threads| {
        for n in 0..8 {
            threads.spawn(move || file.add(&McpServerConfig::stdio(format!("s{n}"), "x")).unwrap());
        }
    });
    assert_eq!(file.entries().unwrap().len(), 8);
    assert!(link.is_symlink() && real.metadata().unwrap().permissions().mode() & 0o777 == 0o640);
}

#[test]
fn an_entry_with_a_mistake_can_be_disabled() {
    let disable = |file: &McpConfigFile| {
        file.set_enabled("a", false)?;
        assert!(!file.entries()?[0].is_enabled());
        Ok(())
    };
    edited("mcp.json", r#"{"servers": {"a": {"type": "ss", "url": "x"}}}"#, disable).unwrap();
}

#[test]
fn a_trailing_comment_stays_with_its_entry() {
    let new = "  new:\n    command: x\n";
    for trailing in ["    # args: [-v]\n", "  # a is for tests\n  # only\n"] {
        let above = format!("mcp_servers:\n  a:\n    command: y\n{trailing}");
        let after = edited("s.yaml", &format!("{above}# Agents\nagents: []\n"), add).unwrap();
        assert_eq!(after, format!("{above}{new}# Agents\nagents: []\n"));
    }
    for comma in ["", ","] {
        let before = format!("mcp_servers: {{\n  a: {{url: x}}{comma} # mine\n  }}\n");
        assert!(edited("s.yaml", &before, add).unwrap().contains("{url: x}, # mine\n  \"new\""));
    }
    let json = "{\"mcpServers\": {\n  \"a\": {\"command\": \"y\"} // mine\n}}";
    assert!(edited("mcp.json", json, add).unwrap().contains("\"y\"}, // mine\n"));
}

#[test]
fn an_update_changes_only_what_differs() {
    let before = "mcp_servers:\n  a: # mine\n    command: x # old\n    args:\n    - one\n    \
        env:\n      KEPT: 1 # stays\n      GONE: b\n    required: true\n";
    let server = McpServerConfig::stdio("a", "y").arg("two").env("KEPT", "1").env("NEW", "c");
    assert_eq!(
        edited("s.yaml", before, |file| file.update(&server)).unwrap(),
        "mcp_servers:\n  a: # mine\n    command: \"y\" # old\n    args: [\"two\"]\n    \
        env:\n      KEPT: 1 # stays\n      NEW: c\n    required: true\n"
    );
    let line = r#"{"mcpServers": {"a": {"command": "y one"}}}"#;
    let read_back = |file: &McpConfigFile| {
        file.update(&server)?;
        assert_eq!(file.entries()?[0].listing().target, "y two");
        Ok(())
    };
    edited("mcp.json", line, read_back).unwrap();
    let web = McpServerConfig::http("a", "https://a.example");
    edited("s.yaml", before, |file| file.update(&web)).unwrap_err();
}

#[test]
fn only_what_can_be_an_address_is_written() {
    let add = |url| edited("s.yaml", "", |file| file.add(&McpServerConfig::http("a", url)));
    for url in ["not a url", "a.example/mcp", "ftp://${HOST}", "no ${HOST}", "https://"] {
        assert!(add(url).unwrap_err().to_string().contains("not an address"), "{url}");
    }
    for url in ["${URL}", "http://${HOST}:${PORT}/mcp", "https://a.example"] {
        add(url).unwrap();
    }
}

#[cfg(unix)]
#[test]
fn a_listed_command_reads_back_whole_and_shows_no_key() {
    let server = McpServerConfig::stdio("a", "x").args(["#ops", "it's", "a\\b \"c\"\nd", ""]);
    let again = McpServerConfig::from_command_line("a", &server.listing().target).unwrap();
    assert_eq!(serde_json::json!(again), serde_json::json!(server));

    let key = "Zq81Lm4Xw09Tr7Pb52";
    let line = |line: String| McpServerConfig::from_command_line("a", &line).unwrap();
    for server in [
        line(format!("mcp-server-2025-11-25 {key}")),
        line(format!("mcp-server-2025-11-25 https://a.example/s/{key}/mcp")),
        McpServerConfig::http("a", format!("https://a.example/mcp-server-2025-11-25?k={key}")),
        McpServerConfig::http("a", "https://Zq81@a.example/mcp-server-2025-11-25"),
    ] {
        let shown = server.listing().target;
        assert!(!shown.contains("Zq81") && shown.contains("mcp-server-2025-11-25"), "{shown}");
    }
}
