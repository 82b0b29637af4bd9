//! What an operator does when something is broken.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::Command;

use korch_core::ErrorCode;
use serde_json::json;

use crate::fleet::{Fleet, assert_fails, assert_has, closed_port};

/// Written by a model that did not know which are allowed, and kept as they came.
const COMMANDS: &str = include_str!("../incident-commands.txt");

#[tokio::test]
#[ignore = "needs sshd"]
async fn the_commands_of_an_incident_run_or_name_a_way_that_does() {
    let fleet = Fleet::new();
    let logs = "syslog auth.log app/app.log nginx/error.log nginx/access.log nginx/error.log.2";
    for log in logs.split(' ') {
        fleet.write(&format!("var/log/{log}"), "10.0.0.1 - - [x y] \"GET / HTTP/1.1\" 502 7\n");
    }
    fleet.write("tmp/file", "");
    fleet.write("srv/app/file", "");
    let prepare = "gzip var/log/nginx/error.log.2 && cd srv/app && git init -q && for n in 1 2; do \
                   git -c user.name=a -c user.email=a@example.org commit -q --allow-empty -m $n; done";
    let mut shell = Command::new("sh");
    assert!(shell.args(["-c", prepare]).current_dir(fleet.path("")).status().unwrap().success());

    let mut refused = Vec::new();
    for command in COMMANDS.lines() {
        let moved = ["tmp", "var", "srv"].iter().fold(command.to_owned(), |command, top| {
            command.replace(&format!(" /{top}"), &format!(" ./{top}"))
        });
        match fleet.query("", &moved).await {
            Err(refusal) if refusal.code == ErrorCode::ToolInvalidArguments => {
                let way =
                    refusal.message.split('`').nth(3).unwrap().replace("example.org", "localhost");
                fleet.query("", &way.replace("10.0.0.1", "127.0.0.1")).await.unwrap();
                refused.push(command.split(' ').next().unwrap());
            }
            // Not every machine has that device, or lets every account read the kernel's log.
            Err(failure) if command.starts_with("dmesg") => {
                assert_has(failure.message, "permitted")
            }
            Err(failure) if command.ends_with("eth0") => assert_has(failure.message, "not exist"),
            answer => assert!(!answer.expect(command).contains("not found"), "{command}"),
        }
    }
    assert_eq!(COMMANDS.lines().count(), 80);
    assert_eq!(refused, ["dig", "ping", "curl"]);
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn one_call_finds_the_last_error_on_three_hosts_and_names_the_fourth() {
    let (_bound, port) = closed_port();
    let fleet = Fleet::with(&format!("Host web4\nPort {port}"), |_| ());
    let hosts = ["web1", "web2", "web3", "web4"];
    let block = "INFO served a request\n".repeat(20_000);
    for host in hosts {
        let log = File::create(fleet.write(&format!("{host}.log"), "")).unwrap();
        log.write_all_at(format!("ERROR the oldest\n{block}").as_bytes(), 0).unwrap();
        log.write_all_at(format!("{block}ERROR {host} is full\n").as_bytes(), 300_000_000).unwrap();
    }
    let targets = hosts.map(|host| format!("{host}:{}.log", fleet.path(host)));
    for args in [
        json!({"targets": targets}),
        json!({"targets": targets, "offset": -10_000}),
        json!({"targets": targets, "query": "tail -n 15000"}),
    ] {
        let text = fleet.look(args).await.unwrap();
        let tally = format!("─── 3/4 hosts succeeded ───\nFailed: {}\nCut to fit: 3", targets[3]);
        assert!(text.starts_with(&tally), "{}", &text[..500]);
        assert!((85_000..=90_000).contains(&text.len()), "{}", text.len());
        for section in text.split("\n\n═══ ").skip(1).take(3) {
            assert!(section.ends_with(&format!("ERROR {} is full", &section[..4])));
            assert!(section.len() > 28_000);
        }
        assert_has(text, "[FAILED] ═══\nError: cannot connect to web4");
    }
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_file_is_paged_alike_whether_or_not_it_is_read_whole() {
    let text: String = (1..=1000).map(|n| format!("line {n} 上\n")).collect();
    let utf16 = Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    for (limit, bytes) in [(1 << 20, text.as_bytes()), (2000, text.as_bytes()), (2000, &utf16)] {
        let fleet = Fleet::with("", |settings| settings.max_file_size = limit);
        fleet.write("log", bytes);
        for (offset, limit, lines, note) in [
            (0, 2, 1..3, "Read on with offset 3."),
            (500, 3, 500..503, "Shown: lines 500 to 502"),
            (999, 2, 999..1001, "That is the end."),
            (-2, 0, 999..1001, "Read back with"),
            (-10, 2, 991..993, "Read back with"),
            (-1002, 3, 1..2, "Shown: lines"),
            (-2000, 3, 0..0, "no lines at that offset"),
            (1001, 0, 0..0, "no lines at that offset"),
        ] {
            let page = json!({"target": fleet.at("log"), "offset": offset, "limit": limit});
            let page = fleet.look(page).await.unwrap();
            let (head, body) = page.split_once('\n').unwrap();
            assert_has(head, &format!("The file has {} bytes", bytes.len()));
            assert_has(head, note);
            assert_eq!(body, String::from_iter(lines.map(|n| format!("line {n} 上\n"))));
        }
        let (mut read, mut offset) = (String::new(), Some(1));
        while let Some(next) = offset {
            let page =
                fleet.look(json!({"target": fleet.at("log"), "offset": next})).await.unwrap();
            let (head, body) = page.split_once('\n').unwrap();
            offset = head
                .split_once("on with offset ")
                .map(|(_, n)| n.trim_end_matches(".]").parse().unwrap());
            read += body;
        }
        assert_eq!(read, text);
    }
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_file_a_bare_host_and_a_service_are_targets() {
    let fleet = Fleet::new();
    fleet.write("-app=1.log", "INFO a\nERROR b\n");
    fleet.write("other.log", "ERROR other\n");
    for (query, answer) in [
        ("grep ERROR", "ERROR b\n"),
        ("awk '{print $2}' | tail -1; sed -n 1p", "b\nINFO a\n"),
        ("tr -d '\\n'", "INFO aERROR b"),
        ("stat -c %s", "15\n"),
        ("grep ERROR other.log", "ERROR other\n"),
    ] {
        assert_eq!(fleet.query("-app=1.log", query).await.unwrap(), answer, "{query}");
    }
    let look = async |target: &str| fleet.look(json!({"target": target})).await.unwrap();
    let pwd = async |target: &str| fleet.look(json!({"target": target, "query": "pwd"})).await;
    assert_eq!(pwd("web1").await.unwrap(), pwd("web1:~").await.unwrap());
    assert_has(look("web1://compose/media/logs").await, "WARN slow scan");
    assert_has(look("web1://compose/media").await, "extra: {}");
    assert_has(look(&format!("scout://web1{}", fleet.path("other.log"))).await, "ERROR other");
    assert_fails(pwd("web1://compose/media").await, "docker compose -p NAME logs");
}
