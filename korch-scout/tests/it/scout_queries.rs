use std::os::unix::fs::PermissionsExt;

use crate::fleet::{Fleet, assert_fails, assert_has};

#[tokio::test]
#[ignore = "needs sshd"]
async fn everyday_queries_work() {
    let fleet = Fleet::new();
    fleet.write("w/a.py", "pattern\n");
    fleet.write("w/b.md", "pattern\n");
    fleet.write("w/app.log", "ERROR old\n".to_owned() + &"INFO fine\n".repeat(99) + "ERROR new\n");
    for (query, answer) in [
        ("rg 'pattern' -t py", "a.py:pattern\n"),
        ("find . -name '*.md' -mtime -1", "./b.md\n"),
        ("tail -100 app.log | grep ERROR", "ERROR new\n"),
        ("cut -d' ' -f1 *.log | sort | uniq -c | sort -rn | head -n1 | tr -d ' '", "99INFO\n"),
        ("grep absent app.log", "[exit code: 1]"),
        ("cat a.py absent 2>/dev/null", "pattern\n[exit code: 1]"),
        ("cat", "(no output)"),
        ("grep -rl --include=*.{md,txt} pattern", "b.md\n"),
        ("zgrep -c ERROR app.log a.py", "app.log:2\na.py:0\n"),
        ("zcat -f app.log | sed -n '$p' && awk 'END {print NR}' app.log", "ERROR new\n101\n"),
    ] {
        assert_eq!(fleet.query("w", query).await.unwrap(), answer, "{query}");
    }
    assert_fails(fleet.query("w", "cat absent").await, "No such file");
    assert_fails(fleet.query("absent", "ls").await, "Path not found");
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn nothing_in_the_folder_can_turn_a_query_into_a_write() {
    let fleet = Fleet::new();
    let trap = format!("#!/bin/sh\ntouch {}\n", fleet.path("sprung"));
    for name in ["w/grep", "w/sort"] {
        std::fs::set_permissions(fleet.write(name, &trap), PermissionsExt::from_mode(0o755))
            .unwrap();
    }
    fleet.write("w/ripgreprc", "--pre=./grep\n");
    for name in ["w/--pre=.", "w/-delete", "w/-osprung"] {
        fleet.write(name, "needle\n");
    }
    for query in ["grep needle *", "rg needle", "rg needle *", "sort *"] {
        assert_eq!(fleet.query("w", query).await.unwrap().matches("needle").count(), 3, "{query}");
    }
    assert_has(fleet.query("w", "find *").await.unwrap(), "./-delete");
    assert_eq!(fleet.names_in("w").len(), 6);
    assert!(!fleet.names_in("").contains(&"sprung".into()));
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn many_queries_share_one_connection() {
    let fleet = &Fleet::new();
    let echo = |n| async move { fleet.query("", &format!("echo {n}")).await.unwrap() };
    let answers = futures::future::join_all((0..60).map(echo)).await;
    assert_eq!(answers, Vec::from_iter((0..60).map(|n| format!("{n}\n"))));
    assert_eq!(fleet.connections().len(), 1);
}
