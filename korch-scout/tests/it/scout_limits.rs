use std::process::Command;
use std::time::Duration;

use futures::future::try_join_all;
use serde_json::json;

use crate::fleet::{Fleet, assert_fails, assert_has, eventually, processes_with};

const MIB: usize = 1 << 20;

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
async fn a_file_has_1_mib_and_all_targets_of_a_call_8() {
    let fleet = Fleet::new();
    fleet.write("full", "x".repeat(MIB));
    fleet.write("over", "x".repeat(MIB + 1));
    let over = fleet.look(json!({"target": fleet.at("over")})).await.unwrap();
    assert!(over == "x".repeat(MIB) + "\n\n[truncated at 1048576 bytes]");
    for (count, cut) in [(8, 0), (9, 9)] {
        let text = fleet.look(json!({"targets": vec![fleet.at("full"); count]})).await.unwrap();
        assert_eq!(text.matches("[truncated").count(), cut);
        assert!((8 * MIB..8 * MIB + 4096).contains(&text.len()));
    }
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_listing_has_10_000_entries() {
    let fleet = Fleet::new();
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
    assert_eq!(text, "\0".repeat(1000) + "\n[truncated at 1000 bytes]");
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
