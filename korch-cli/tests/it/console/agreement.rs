//! Every view of a run says the same.

use std::sync::Arc;

use korch::prelude::*;
use korch::{Reply, ToolCall, Usage};
use tokio::sync::Notify;

use super::site::{BOOKING, Site};

fn calling(tool: &str, args: Value, usage: Usage) -> Reply {
    let mut reply = Reply::calling([ToolCall::new(tool, args)]);
    reply.usage = usage;
    reply
}

#[tokio::test]
async fn all_views_agree_on_a_cancelled_run_with_a_hook_and_a_call_in_doubt() {
    let site = Site::new(BOOKING).await;
    let script = ScriptedGateway::new()
        .reply(calling("look", json!({}), Usage::new(100, 10)))
        .reply(calling("pay", json!({"cents": 900}), Usage::new(230, 21)));
    let paying = Arc::new(Notify::new());
    let pay =
        Connector::with_state("pay", paying.clone(), |paying: Arc<Notify>, _: Value| async move {
            paying.notify_one();
            std::future::pending::<Result<String, ToolError>>().await
        });
    let swarm = Swarm::builder()
        .gateway(script)
        .store(site.runs.clone())
        .connectors([Connector::new("look", async |_: Value| Ok("SEEN")).read_only(), pay])
        .before_call(|_| async { Ok(Verdict::Change(json!({"cents": 417}))) })
        .after_call(|_| async { Ok(Verdict::Pass) })
        .add(WorkerAgent::new("clerk").tools(["*"]));
    let run = swarm.build().unwrap().run("Pay").id("r").start().await.unwrap();
    paying.notified().await;
    // The console reads the first half now, and the rest later.
    assert!(!site.get("/run?id=r").await.contains("in doubt"));

    let korch = async |args: &[&str]| {
        let output = site.korch(args).stderr(std::process::Stdio::piped()).output().await.unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let cancel = korch(&["cancel", "r"]).await;
    let live = json!(run.await.report());
    assert_eq!(live["status"], "cancelled");
    assert_eq!([&live["usage"]["input_tokens"], &live["usage"]["output_tokens"]], [330, 31]);
    let [doubt] = &live["in_doubt"].as_array().unwrap()[..] else { panic!("{live}") };
    assert_eq!((&doubt["tool"], &doubt["args"]), (&json!("pay"), &json!({"cents": 417})));

    assert_eq!(korch(&["show", "r", "--json"]).await.parse::<Value>().unwrap(), live);
    let listed: Value = korch(&["runs", "--json"]).await.parse().unwrap();
    assert_eq!((&listed[0]["status"], &listed[0]["usage"]), (&live["status"], &live["usage"]));

    let shown = korch(&["show", "r"]).await;
    assert!(cancel.starts_with("run r: cancelled (330 tokens in, 31 out)\n"), "{cancel}");
    assert!(cancel.contains("In doubt: the call of `pay`") && cancel.contains("417"), "{cancel}");
    assert!(shown.ends_with(&cancel) && shown.contains("SEEN"), "{shown}");

    let page = site.get("/run?id=r").await;
    for part in [
        "badge cancelled",
        "Tokens in</dt><dd>330<",
        "Tokens out</dt><dd>31<",
        "1 call in doubt",
        "<code>pay</code> by clerk",
        ">417</dd>",
        "SEEN",
    ] {
        assert!(page.contains(part), "no {part} in {page}");
    }
    let steps = shown.lines().filter(|line| line.starts_with('#')).count();
    assert_eq!((steps, page.matches("id=\"step-").count()), (4, 4));
}
