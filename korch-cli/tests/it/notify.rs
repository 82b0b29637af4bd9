use std::sync::mpsc;

use axum::http::{HeaderMap, StatusCode, Uri};
use axum::{Json, Router};
use serde_json::Value;

use crate::pauses::booking;

#[tokio::test(flavor = "multi_thread")]
async fn a_webhook_gets_the_pause_and_anything_but_2xx_is_a_failure() {
    let (heard, requests) = mpsc::channel();
    let hook = move |uri: Uri, headers: HeaderMap, Json(body): Json<Value>| async move {
        heard.send((headers["x-key"].clone(), body)).unwrap();
        let status: StatusCode = uri.path().rsplit('/').next().unwrap().parse().unwrap();
        (status, [("location", "/200")])
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, Router::new().fallback(hook)).into_future());

    for status in ["204", "307", "500"] {
        let url = format!("http://{address}/unguessable/{status}");
        let notify = "notify: {url: '${HOOK}', headers: {X-Key: '${SIGN}'}}";
        let line = format!("run swarm.yaml '{url} a-long-signature' --run-id r --json");
        let mut bench = booking("a table", notify);
        bench.korch("check swarm.yaml --offline").exits(0);
        bench.korch("run swarm.yaml").exits(2).says("HOOK is not set");
        bench.env = vec![("HOOK", url), ("SIGN", "a-long-signature".into())];
        let run = bench.korch(&line).exits(3);
        let [(key, body)] = &requests.try_iter().collect::<Vec<_>>()[..] else {
            panic!("{run:#?}")
        };
        assert_eq!(key, "a-long-signature");
        assert_eq!((&body["run_id"], &body["id"]), (&"r".into(), &run.json()["pauses"][0]["id"]));
        assert_eq!(run.stderr.contains(&format!("answered {status}")), status != "204", "{run:#?}");
        for text in [run.stderr, bench.korch("export r").stdout] {
            assert!(!text.contains("unguessable") && !text.contains("a-long-signature"), "{text}");
        }
    }
}

#[cfg(unix)]
#[test]
fn a_command_gets_the_pause_on_its_input_and_no_shell_reads_its_arguments() {
    let bench = booking("a table", "notify: {command: tee, args: ['told $HOME; x']}");
    assert_eq!(bench.korch("run swarm.yaml --run-id r").exits(3).stdout, "");
    let told: Value = bench.read("told $HOME; x").parse().unwrap();
    assert_eq!((&told["run_id"], &told["args"]["what"]), (&"r".into(), &"a table".into()));

    let bench = booking("a table", "notify: {command: 'false'}");
    bench.korch("run swarm.yaml").exits(3).says("nobody has been told").says("`false` ended with");
}

#[cfg(unix)]
#[test]
fn a_command_is_ended_at_its_time_limit() {
    use rustix::process::{Pid, test_kill_process};

    let script = "notify: {command: sh, args: [-c, 'sleep 300 & echo $$ $! > pids; wait']}";
    let bench = booking("a table", script);
    bench.korch("run swarm.yaml").exits(3).says("took over 10s");
    let pids = bench.read("pids");
    let (program, child) = pids.trim().split_once(' ').unwrap();
    for id in [program, child] {
        let pid = Pid::from_raw(id.parse().unwrap()).unwrap();
        let state = || std::fs::read_to_string(format!("/proc/{id}/stat"));
        crate::bench::wait_for(|| {
            test_kill_process(pid).is_err() || state().is_ok_and(|it| it.contains(") Z"))
        });
    }
}

#[test]
fn a_mistake_in_notify_is_named_and_the_schema_has_the_keys_of_waits() {
    for (notify, why) in [
        ("{}", "needs a `url` or a `command`"),
        ("{url: 'http://localhost', command: x}", "not both"),
        ("{url: 'file:///x'}", "not an http"),
        ("{command: x, headers: {a: b}}", "are for a `url`"),
        ("{ulr: x}", "ulr"),
    ] {
        let bench = booking("a table", &format!("notify: {notify}"));
        bench.korch("check swarm.yaml --offline").exits(2).says("swarm.yaml:7").says(why);
    }
    booking("", "").korch("schema").prints("\"notify\"").prints("\"expires\"").prints("wait_for");
}
