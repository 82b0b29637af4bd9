use std::process::Command;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use serde_json::json;

use crate::fleet::{Fleet, assert_fails, assert_has, eventually, processes_with};

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_path_the_targets_and_the_depth_of_a_call_are_bounded() {
    let fleet = Fleet::new();
    let path = |bytes: usize| json!({"target": format!("stranger:/{}", "x".repeat(bytes - 1))});
    assert_fails(fleet.look(path(4096)).await, "Unknown host");
    assert_fails(fleet.look(path(4097)).await, "4096 bytes at most");
    let targets = |count| json!({"targets": vec!["stranger:/"; count]});
    assert_fails(fleet.look(targets(1000)).await, "0/1000 hosts");
    assert_fails(fleet.look(targets(1001)).await, "more than 1000 items");
    fleet.write(&("d/".repeat(64) + "file"), "");
    let find = |depth| json!({"target": fleet.at("d"), "find": "file", "depth": depth});
    assert_has(fleet.look(find(64)).await.unwrap(), "d/file");
    assert_fails(fleet.look(find(65)).await, "maximum of 64");
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_result_has_90_000_bytes_however_many_targets_share_it() {
    let fleet = Fleet::new();
    fleet.write("full", "x".repeat(90_000));
    fleet.write("over", "x".repeat(90_001));
    let read = async |name| fleet.look(json!({"target": fleet.at(name)})).await.unwrap();
    assert!(read("full").await == "x".repeat(90_000));
    let over = read("over").await;
    assert!(over.len() <= 90_000 && over.starts_with("[The file has 90001 bytes"));
    fleet.write("short", "x".repeat(1000));
    for (name, count) in [("over", 2), ("over", 30), ("short", 1000)] {
        let mut targets = vec![fleet.at(name); count - 1];
        targets.push("stranger:/".into());
        let text = fleet.look(json!({"targets": targets})).await.unwrap();
        assert!((75_000..=90_000).contains(&text.len()), "{}", text.len());
        assert_eq!(text.lines().nth(1), Some("Failed: stranger:/"));
        assert_eq!(text.contains("Not shown, for lack of room"), count == 1000);
        assert_has(text, "Unknown host 'stranger'");
    }
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_listing_has_10_000_entries() {
    let fleet = Fleet::with("", |settings| settings.max_result_size = 1 << 20);
    let file = fleet.write("d/0", "");
    let add = |n: u32| std::fs::hard_link(&file, fleet.path(&format!("d/{n}"))).unwrap();
    let list = async || fleet.look(json!({"target": fleet.at("d")})).await.unwrap();
    (1..10_000).for_each(add);
    assert!(!list().await.contains("truncated"));
    add(10_000);
    let listing = list().await;
    assert_eq!(listing.lines().filter(|line| line.starts_with('-')).count(), 10_000);
    assert!(listing.contains("[truncated at 10000 entries"));
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_timeout_ends_every_remote_stage() {
    let fleet = Fleet::with("", |settings| settings.command_timeout = Duration::from_secs(5));
    let log = fleet.write("quiet.log", "last words\n");
    let query = format!("tail -f {log} | grep --line-buffered -v {log}");
    let running = eventually("both stages start", || processes_with(&log).len() == 2);
    let (result, ()) = tokio::join!(fleet.query("", &query), running);
    assert_fails(result, "TOOL_TIMEOUT: the command timed out after 5s and was ended\nlast words");
    eventually("both stages end", || processes_with(&log).is_empty()).await;
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn endless_output_is_cut_and_its_source_ended() {
    let fleet = Fleet::with("", |settings| settings.max_file_size = 1000);
    let marker = fleet.write("marker", "");
    let text = fleet.query("", &format!("cat /dev/zero {marker}")).await.unwrap();
    assert!(text.starts_with("[The output was stopped after") && text.ends_with("[…]\n"), "{text}");
    eventually("cat ends", || processes_with(&marker).is_empty()).await;
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_seventh_command_waits_for_its_turn() {
    let fleet = Fleet::new();
    let pipes: Vec<_> = (0..7).map(|n| fleet.path(&format!("pipe{n}"))).collect();
    assert!(Command::new("mkfifo").args(&pipes).status().unwrap().success());
    let queries: Vec<_> = pipes.iter().map(|pipe| format!("cat {pipe}")).collect();
    let running = || processes_with(&fleet.path("pipe")).len();
    let watch = async {
        eventually("six start", || running() >= 6).await;
        // A whole command on another host gives the seventh time to start.
        fleet.look(json!({"target": "web2:/", "query": "pwd"})).await.unwrap();
        assert_eq!(running(), 6);
        for pipe in pipes {
            std::thread::spawn(|| std::fs::write(pipe, "fed"));
        }
    };
    let answers = try_join_all(queries.iter().map(|query| fleet.query("", query)));
    assert_eq!(tokio::join!(answers, watch).0.unwrap(), ["fed"; 7]);
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn the_wait_for_a_turn_counts_as_time() {
    let fleet = Fleet::with("", |settings| settings.command_timeout = Duration::from_secs(5));
    let query = format!("tail -f {}", fleet.write("quiet.log", "ran\n"));
    let results = join_all((0..24).map(|_| fleet.query("", &query))).await;
    let failures = Vec::from_iter(results.into_iter().map(|result| result.unwrap_err().message));
    assert!(failures.iter().any(|why| why.contains("busy with other commands")), "{failures:?}");
}
