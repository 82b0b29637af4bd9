use serde_json::json;

use crate::fleet::{Fleet, assert_has, eventually, processes_with, signal};
use crate::process::{Server, command};
use crate::scout_beam::endless_file;

pub async fn serve(fleet: &Fleet, ui: &str) -> Server {
    let (config, temp) = (fleet.path("ssh_config"), fleet.path(""));
    let variables = [("SCOUT_SSH_CONFIG", &*config), ("SCOUT_ENABLE_UI", ui), ("TMPDIR", &temp)];
    Server::start(&mut command(&variables)).await
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn the_one_tool_reads_and_beams_with_every_default_filled_in() {
    let fleet = Fleet::new();
    let mut server = serve(&fleet, "false").await;
    let mut args = json!({
        "target": fleet.at("copy"), "query": null, "tree": false, "find": null, "depth": 5,
        "diff": null, "diff_content": null, "targets": null,
        "beam": fleet.write("note", "hello"), "beam_source": null, "beam_target": null,
    });
    assert_has(server.call(args.clone()).await.to_string(), "Uploaded");
    args["beam"].take();
    assert_eq!(server.call(args).await["content"], json!([{"type": "text", "text": "hello"}]));
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn resources_are_listed_and_read() {
    let fleet = Fleet::with("Host no_scheme", |_| ());
    let mut server = serve(&fleet, "false").await;
    let listed = server.request("resources/list", json!({})).await.to_string();
    assert!(listed.contains("web2://zfs") && !listed.contains("no_scheme"));
    let templates = server.request("resources/templates/list", json!({})).await.to_string();
    assert_has(templates, "web3://compose/{project}/logs");

    let file = fleet.write("a b.txt", "plain").replace(' ', "%20");
    for (uri, part) in [
        ("hosts://list", "web1 (online)"),
        (&format!("web1:/{file}"), "plain"),
        (&format!("scout://no_scheme{file}"), "plain"),
        ("scout://web1", "# Directory: web1:/"),
        ("web1://~", "# Directory: web1:~"),
        ("web1://docker", "plex  Up 3 days"),
        ("web1://docker/plex/logs", "INFO started\n2026-01-05T10:00:01Z ERROR no space left"),
        ("web1://compose", "media  running(1)"),
        ("web1://compose/media", "extra: {}"),
        ("web1://compose/media/logs", "WARN slow scan"),
        ("web1://zfs", "42%  ONLINE"),
        ("web1://zfs/tank", "state: ONLINE"),
        ("web1://zfs/tank/datasets", "/tank/photos"),
        ("web1://zfs/snapshots", "photos@daily"),
        ("web1://syslog", "Started cron"),
    ] {
        let read = server.request("resources/read", json!({"uri": uri})).await;
        assert_has(read["contents"][0]["text"].as_str().unwrap_or(&read.to_string()), part);
    }
    for (uri, code) in [
        ("stranger://syslog", -32002),
        ("web1://docker/absent/logs", -32002),
        ("web1://compose/absent/logs", -32002),
        ("web1://zfs/absent", -32002),
        ("web1://zfs/-c", -32602),
        ("web1://docker/a%3Bb/logs", -32602),
        ("scout://web1/etc/%2E%2E/etc", -32602),
    ] {
        assert_eq!(
            server.request("resources/read", json!({"uri": uri})).await["code"],
            code,
            "{uri}"
        );
    }
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn nothing_outlives_the_server_however_it_ends() {
    for how in ["TERM", "KILL"] {
        let fleet = Fleet::new();
        let mut server = serve(&fleet, "false").await;
        let log = fleet.write("to/quiet.log", "");
        let follow = json!({"target": "web1:/", "query": format!("tail -f {log}")});
        let upload =
            json!({"target": fleet.at("to/copy"), "beam": fleet.path(endless_file(&fleet))});
        for (id, args) in [follow, upload].into_iter().enumerate() {
            let params = json!({"name": "scout", "arguments": args});
            server.send(json!({"id": id, "method": "tools/call", "params": params})).await;
        }
        let busy = || !processes_with(&log).is_empty() && fleet.names_in("to").len() == 2;
        eventually("both start", busy).await;
        signal(how, &server.process.id().unwrap().to_string());
        server.process.wait().await.unwrap();
        eventually("both end", || {
            processes_with(&log).is_empty() && fleet.connections().is_empty()
        })
        .await;
        assert!(!fleet.names_in("to").contains(&"copy".into()));
        let mut left = [fleet.names_in(""), fleet.names_in("to")].concat();
        left.retain(|name| name.starts_with(".scout-"));
        assert!(how == "KILL" || left.is_empty(), "{left:?}");
    }
}
