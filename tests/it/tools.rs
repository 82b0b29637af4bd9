//! The path of a call.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use korch::prelude::*;
use korch::{Finish, MASK, Registry, Reply, ToolCall, Toolset};
use tokio::time::Instant;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_tool_that_panics_or_goes_far_past_a_limit_costs_one_result() {
    let panics = Connector::new("panics", |args: Value| async move {
        assert!(args.is_null(), "out of ink");
        Ok(())
    });
    let hangs = Connector::new("hangs", |_: Value| std::future::pending::<Result<(), ToolError>>());
    let floods = Connector::new("floods", |_: Value| async { Ok("語".repeat(34_000_000)) });
    let reply = calls([("panics", json!({})), ("hangs", json!({})), ("floods", json!({}))]);
    let run =
        run(lone(&ScriptedGateway::new().reply(reply).say("ok"), [panics, hangs, floods])).await;
    let [panicked, hung, flooded] = &results(&run, "a")[..] else { panic!("{run:?}") };
    assert_eq!(panicked, "TOOL_EXECUTION_FAILED: the tool panicked: out of ink");
    assert!(hung.starts_with("TOOL_TIMEOUT") && hung.contains("may have taken effect"));
    assert_eq!(flooded.matches('語').count(), 33_333);
    assert!(flooded.starts_with('語') && flooded.contains("[cut short") && flooded.ends_with('語'));
    assert_eq!(run.answer(), Some(&json!("ok")));
}

#[tokio::test]
async fn a_blocking_tool_times_out_without_holding_the_run() {
    let (release, released) = std::sync::mpsc::channel::<()>();
    let released = Mutex::new(released);
    let stuck =
        Connector::blocking("stuck", move |_: Value| Ok(released.lock().unwrap().recv()?));
    let gateway = ScriptedGateway::new().call("stuck", json!({})).say("ok");
    let run = run(lone(&gateway, [stuck.timeout(Duration::from_millis(10))])).await;
    drop(release);
    assert_eq!(codes(&run, "a"), ["TOOL_TIMEOUT"]);
}

#[tokio::test]
async fn what_is_unmounted_denied_or_malformed_never_runs() {
    let seen = Calls::default();
    let deep = format!("{}1{}", r#"{"a":"#.repeat(100), "}".repeat(100));
    let mut cut_off = calls([("open", json!({}))]);
    cut_off.finish = Finish::Length;
    let gateway = ScriptedGateway::new()
        .reply(calls([
            ("unmounted", json!({})),
            ("banned", json!({})),
            ("open", json!({"level": 9.0})),
            ("ask_human", json!({})),
        ]))
        .reply(Reply::calling(["[1]", "{\"a\": ", &deep].map(|args| ToolCall::new("open", args))))
        .reply(cut_off)
        .call("free", "")
        .say("ok");
    let swarm = Swarm::builder()
        .gateway(gateway.clone())
        .connectors(["open", "free", "banned", "unmounted"].map(|name| seen.tool(name)))
        .add(WorkerAgent::new("a").tools(["open", "free", "banned"]))
        .deny([Rule::from("bann*"), Rule::from("open").when("level", 9)])
        .allow(["*"]);
    let run = run(swarm).await;
    assert_eq!(codes(&run, "a")[..4], ["TOOL_ACCESS_DENIED"; 4]);
    assert_eq!(codes(&run, "a")[4..8], ["TOOL_INVALID_ARGUMENTS"; 4]);
    assert_eq!(seen.args(), [json!({})]);
    assert_eq!(gateway.requests()[0].tools.names().collect::<Vec<_>>(), ["open", "free"]);
}

#[tokio::test(start_paused = true)]
async fn only_neighbouring_reads_overlap_unless_all_may() {
    let seconds = async |parallel| {
        let seen = Calls::default();
        let wait = |name, seconds| (name, json!({"seconds": seconds}));
        let reply = calls([
            wait("read", 10),
            wait("read", 1),
            wait("write", 100),
            wait("write", 200),
            wait("read", 10),
        ]);
        let swarm = Swarm::builder()
            .gateway(ScriptedGateway::new().reply(reply).say("ok"))
            .connectors([seen.tool("read").read_only(), seen.tool("write")])
            .add(WorkerAgent::new("a").tools(["*"]).parallel_tools(parallel));
        let began = Instant::now();
        assert_eq!(
            results(&run(swarm).await, "a"),
            ["read done", "read done", "write done", "write done", "read done"]
        );
        began.elapsed().as_secs()
    };
    assert_eq!(seconds(false).await, 10 + 100 + 200 + 10);
    assert_eq!(seconds(true).await, 200);
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_spans_runs_and_is_not_part_of_the_timeout() {
    let tool = Calls::default().tool("poll").rate_limit(1).timeout(Duration::from_secs(1));
    let gateway =
        ScriptedGateway::new().call("poll", json!({})).say("1").call("poll", json!({})).say("2");
    let (swarm, began) = (lone(&gateway, [tool]).build().unwrap(), Instant::now());
    for _ in 0..2 {
        assert_eq!(results(&swarm.run("go").await.unwrap(), "a"), ["poll done"]);
    }
    assert_eq!(began.elapsed().as_secs(), 60);
}

#[tokio::test]
async fn a_secret_reaches_neither_model_nor_journal_and_is_never_overwritten() {
    const KEY: &str = "sk-live-0123456789";
    let seen = Calls::default();
    let read = Connector::new("read", |_: Value| async { Ok(format!("{}{KEY}", "x".repeat(190))) })
        .secret(KEY);
    let fails = Connector::new("fails", |_: Value| async {
        Err::<(), _>(ToolError::new(format!("bad key {KEY}")))
    });
    let reply = calls([
        ("read", json!({})),
        ("fails", json!({})),
        ("write", json!({"env": format!("KEY={MASK}")})),
    ]);
    let gateway = ScriptedGateway::new().reply(reply).say(format!("it is {KEY}"));
    let swarm = lone(&gateway, [read, fails, seen.tool("write")])
        .limits(Limits::default().max_result_bytes(200));
    let run = swarm.build().unwrap().run(format!("use {KEY}")).await.unwrap();
    let mut export = Vec::new();
    run.recording().export(&mut export).unwrap();
    assert!(!String::from_utf8(export).unwrap().contains("sk-live"));
    assert!(!gateway.requests()[1].text().contains("sk-live"));
    assert_eq!(codes(&run, "a")[2], "TOOL_INVALID_ARGUMENTS");
    assert!(seen.names().is_empty());
}

#[tokio::test]
async fn a_handler_knows_its_run_its_agent_and_its_values() {
    struct Tenant(&'static str);
    let who = Connector::with_context("who", |call, _: Value| async move {
        Ok(format!("{} {} {}", call.run_id(), call.agent(), call.get::<Tenant>().unwrap().0))
    });
    let gateway = ScriptedGateway::new().call("who", json!({})).say("ok");
    let run = lone(&gateway, [who])
        .build()
        .unwrap()
        .run("go")
        .id("r1")
        .with(Tenant("acme"))
        .await
        .unwrap();
    assert_eq!(results(&run, "a"), ["r1 a acme"]);
}

#[tokio::test]
async fn missing_and_repeated_call_ids_are_replaced() {
    let call = |id: &str| ToolCall::new("t", json!({})).with_id(id);
    let gateway = ScriptedGateway::new()
        .reply(Reply::calling([call("x"), call("x"), call("")]))
        .reply(Reply::calling([call("x")]));
    let run = run(lone(&gateway.say("ok"), [Calls::default().tool("t").read_only()])).await;
    let ids = run.transcript("a").into_iter().filter_map(|message| match message {
        korch::Message::Tool(result) => Some(result.call_id.clone()),
        _ => None,
    });
    assert_eq!(ids.collect::<std::collections::BTreeSet<_>>().len(), 4);
}

#[tokio::test]
async fn a_tool_that_appears_is_offered_from_the_next_request() {
    struct Growing(Arc<AtomicU64>);
    impl Toolset for Growing {
        fn name(&self) -> &str {
            "growing"
        }

        fn connectors(&self) -> Vec<Connector> {
            let unlock =
                Connector::with_state("unlock", self.0.clone(), |count, _: Value| async move {
                    count.fetch_add(1, Ordering::Relaxed);
                    Ok(())
                });
            [unlock, Calls::default().tool("fresh")]
                .into_iter()
                .take(1 + self.changes() as usize)
                .collect()
        }

        fn changes(&self) -> u64 {
            self.0.load(Ordering::Relaxed)
        }
    }
    let registry = Registry::new();
    registry.add_toolset(Growing(Arc::default())).unwrap();
    let gateway = ScriptedGateway::new()
        .call("fresh", json!({}))
        .call("unlock", json!({}))
        .call("fresh", json!({}))
        .say("ok");
    let run = run(lone(&gateway, []).registry(registry)).await;
    assert_eq!(codes(&run, "a"), ["TOOL_NOT_FOUND", "(the result is empty)", "fresh done"]);
}

#[tokio::test]
async fn tool_search_shrinks_the_first_request_and_keeps_mounts_and_permissions() {
    let seen = Calls::default();
    let many = (0..498).map(|n| {
        seen.tool("other")
            .rename(format!("crm_report_{n}"))
            .description(format!("Get sales report number {n}."))
    });
    let special = ["crm_send_invoice", "crm_void_invoice", "admin_invoice"]
        .map(|name| seen.tool(name).description("Handle a bill."));
    let tools: Vec<_> = many.chain(special).collect();
    let requests = async |search| {
        let gateway = ScriptedGateway::new()
            .call("search_tools", json!({"query": "invoices"}))
            .reply(calls([
                ("crm_send_invoice", json!({})),
                ("crm_void_invoice", json!({})),
                ("admin_invoice", json!({})),
            ]))
            .say("ok");
        let agent = WorkerAgent::new("a").tools(["crm_*"]).tool_search(search);
        let run = run(Swarm::builder()
            .gateway(gateway.clone())
            .connectors(tools.clone())
            .add(agent)
            .deny(["*void*"]))
        .await;
        assert_eq!(
            codes(&run, "a")[1..],
            ["crm_send_invoice done", "TOOL_ACCESS_DENIED", "TOOL_ACCESS_DENIED"]
        );
        gateway.requests()
    };
    let (plain, searched) = (requests(false).await, requests(true).await);
    let size = |request: &korch::SeenRequest| {
        json!(request.tools).to_string().len() + request.text().len()
    };
    assert!(size(&plain[0]) > 20 * size(&searched[0]));
    assert_eq!(searched[1].tools.names().collect::<Vec<_>>(), ["search_tools", "crm_send_invoice"]);
}

#[tokio::test]
async fn a_secret_in_a_tools_spec_a_form_or_a_steps_name_is_masked_too() {
    const KEY: &str = "sk-live-0123456789";
    let schema = || json!({"type": "object", "properties": {"key": {"default": KEY}}});
    let spec = korch::ToolSpec::new("query", format!("Queries with {KEY}"), schema());
    let query = Connector::from_spec(spec, |_, _| async { Ok("rows") }).destructive().secret(KEY);
    let asker = own(AgentSpec::new("asker"), move |cx| {
        Box::pin(async move {
            cx.step(&format!("fetch {KEY}"), |_| async { Ok(()) }).await?;
            let mut question = korch::Question::from("Which?");
            question.schema = Some(schema().into());
            cx.ask(question).await.map(|_| Value::Null)
        })
    });
    let gateway = ScriptedGateway::new().call("query", json!({}));
    let run = run(lone(&gateway, [query]).add(asker)).await;
    assert_eq!(run.pauses().len(), 2);
    let mut export = Vec::new();
    run.recording().export(&mut export).unwrap();
    let export = String::from_utf8(export).unwrap();
    assert!(!export.contains(KEY) && export.contains(&format!("Queries with {MASK}")));
}

#[tokio::test(start_paused = true)]
async fn the_lowest_limit_on_results_leaves_a_failure_readable() {
    let gateway = ScriptedGateway::new().call("t", json!({"seconds": 999})).say("ok");
    let limits = Limits::default().max_result_bytes(1);
    let run = run(lone(&gateway, [Calls::default().tool("t")]).limits(limits)).await;
    assert!(results(&run, "a")[0].ends_with("may have taken effect"));
}

#[tokio::test]
async fn a_token_in_a_files_name_is_masked() {
    let token = format!("ghp_{}", "a1B2c3".repeat(6));
    let file = korch::File::from_bytes(b"%PDF-1.7\n").unwrap().named(&token);
    let download = Connector::new("download", move |_: Value| std::future::ready(Ok(file.clone())));
    let gateway = ScriptedGateway::new().call("download", json!({})).say("ok");
    let mut export = Vec::new();
    run(lone(&gateway, [download])).await.recording().export(&mut export).unwrap();
    let export = String::from_utf8(export).unwrap();
    assert!(export.contains("application/pdf") && !export.contains(&token));
}
