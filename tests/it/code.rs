//! Tools called from scripts.

use std::time::Duration;

use korch::prelude::*;
use korch::{JavaScript, ToolSpec};

use crate::support::{Calls, decide_all, results, run};

fn scripted(code: &str) -> ScriptedGateway {
    ScriptedGateway::new().agent("a").call("run_code", json!({"code": code})).say("done")
}

fn coder() -> WorkerAgent {
    WorkerAgent::new("a").tools(["*"]).code(JavaScript::new())
}

fn swarm(code: &str, tools: impl IntoIterator<Item = Connector>) -> SwarmBuilder {
    Swarm::builder().gateway(scripted(code)).connectors(tools).add(coder())
}

async fn result_of(code: &str, tools: impl IntoIterator<Item = Connector>) -> String {
    results(&run(swarm(code, tools)).await, "a").remove(0)
}

fn giving(name: &str, output: impl Into<ToolOutput>) -> Connector {
    let output = output.into();
    Connector::new(name, move |_: Value| std::future::ready(Ok(output.clone()))).read_only()
}

#[tokio::test]
async fn a_call_gives_its_data_or_its_whole_text_byte_for_byte() {
    let encoded = "SGVsbG8x".repeat(40_000);
    let tools = [
        giving("data", ToolOutput::from("2 rows").structured(json!({"rows": [1, 2]}))),
        giving("json-text", "[1]"),
        giving("empty", ""),
        giving("long", encoded),
    ];
    let code = r#"console.log("got", await tools.data(), new Map([["a", new Set([1n])]]));
        return [await tools["json-text"](), await tools.empty(), await tools.long() === "SGVsbG8x".repeat(40000)];"#;
    let expected = "got {\"rows\":[1,2]} {\"a\":[1]}\n[\"[1]\",\"\",true]";
    assert_eq!(result_of(code, tools).await, expected);
}

#[tokio::test]
async fn the_model_sees_declarations_and_with_a_search_only_those_found() {
    let schema =
        json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]});
    let weather =
        Connector::from_spec(ToolSpec::new("weather", "The forecast.", schema), |_, _| async {
            Ok("")
        });
    let model =
        ScriptedGateway::new().call("search_tools", json!({"query": "forecast"})).say("done");
    let builder =
        Swarm::builder().gateway(model.clone()).connectors([weather, giving("orders", "")]);
    assert_eq!(run(builder.add(coder().tool_search(true))).await.status(), Status::Completed);
    let [before, after] = &model.requests()[..] else { panic!() };
    assert!(!before.instructions.contains("weather") && !after.instructions.contains("orders"));
    assert!(after.instructions.contains("weather(args: {city: string}): Promise<any>;"));
    assert_eq!(Vec::from_iter(after.tools.names()), ["search_tools", "run_code", "ask_human"]);
}

#[tokio::test(start_paused = true)]
async fn a_resume_keeps_the_order_of_results_the_clock_and_the_dice() {
    let calls = Calls::default();
    let code = "const order = [];
        await Promise.all([3, 1, 2].map(async seconds => { await tools.send({seconds}); order.push(seconds); }));
        const args = {order, random: Math.random(), now: Date.now(), date: new Date()};
        await Promise.all([tools.pay(args), tools.pay({})]);
        return args;";
    let builder = swarm(code, [calls.tool("send"), calls.tool("pay").destructive()]);
    let paused = run(builder.clone()).await;
    assert_eq!(paused.pauses().len(), 2);
    std::thread::sleep(Duration::from_millis(5));
    let ended = decide_all(paused, Decision::Approve).await;
    assert_eq!(calls.names(), ["send", "send", "send", "pay", "pay"]);
    assert_eq!(results(&ended, "a"), [calls.args()[3].to_string()]);
    assert_eq!(calls.args()[3]["order"], json!([1, 2, 3]));
    let replayed = builder.replay(ended.recording()).unwrap().await.unwrap();
    assert_eq!(replayed.report(), ended.report());
}

#[tokio::test]
async fn arguments_are_what_the_script_meant_or_no_call_is_made() {
    let calls = Calls::default();
    let id = 1_234_567_890_123_456_789_u64;
    let tools =
        [giving("data", json!({"id": id})), giving("text", format!("[{id}]")), calls.tool("act")];
    let code = "const loop = {}; loop.loop = loop; console.log(loop);
        await tools.act({ids: new Set([(await tools.data()).id, JSON.parse(await tools.text())[0]]), cut: 'a😀'.slice(0, 2)})";
    assert!(result_of(code, tools.clone()).await.starts_with("(no JSON: circular"));
    for slip in ["NaN", "tools.data()", "() => 1", "1234567890123456789"] {
        let result =
            result_of(&format!("await tools.act({{n: [1, {{cents: {slip}}}]}})"), tools.clone())
                .await;
        assert!(result.contains("TypeError: the argument \"cents\" is"), "{result}");
    }
    assert_eq!(calls.args(), [json!({"ids": [id], "cut": "a\u{fffd}"})]);
    let silent = result_of("(async () => tools.act())()", tools).await;
    assert!(silent.ends_with("- act({}) was made"), "{silent}");
}

#[tokio::test(start_paused = true)]
async fn a_script_that_has_failed_begins_no_call_and_asks_nobody() {
    let calls = Calls::default();
    let code = "await Promise.all([tools.pay(), tools.ask_human({question: 'Well?'}), tools.nope(),
        ...Array.from({length: 60}, (_, n) => tools.send({n, seconds: 1}))])";
    let builder = swarm(code, [calls.tool("pay").destructive(), calls.tool("send")]);
    let ended = run(builder.clone()).await;
    assert_eq!((ended.status(), calls.names()), (Status::Completed, vec!["send".to_owned(); 16]));
    assert_eq!(results(&ended, "a")[0].matches("was made").count(), 16);
    assert_eq!(builder.replay(ended.recording()).unwrap().await.unwrap().report(), ended.report());
}

#[tokio::test]
async fn dates_are_in_utc() {
    let code = r#"return [new Date(2020, 1, 3, 4), new Date(["2020-02-03T04:00"]), new Date("Feb 3, 2020 04:00"),
        new Date("2020-02-03 04:00:00"), new Date("2020-02-03T06:00:00+02:00"), new Date("2020-02-03T04:00:00.000Z")]
        .map(date => date.getTime() + date.getHours()).concat(+new Date("2020-02-03"), +new Date("Feb 3, 2020"))"#;
    let (four, midnight) = (1_580_702_400_004_u64, 1_580_688_000_000_u64);
    let expected = json!([four, four, four, four, four, four, midnight, midnight]);
    assert_eq!(result_of(code, []).await, expected.to_string());
}

#[tokio::test]
async fn a_bad_script_costs_one_result_that_says_why() {
    let limits = JavaScript::new().max_memory(8 << 20).max_calls(50);
    let hasty = limits.max_time(Duration::from_millis(100));
    for (engine, code, why) in [
        (hasty, "for (;;) {}", "after computing for 100ms"),
        (hasty, "for (;;) await 0", "after computing"),
        (hasty, "for (;;) await (async () => { for (;;); })().catch(() => {})", "after computing"),
        (hasty, "/(a+)+b/.test('a'.repeat(99))", "after computing"),
        (limits, "const a = []; for (;;) a.push('x'.repeat(1e5) + a.length)", "out of memory"),
        (limits, "globalThis.a = []; for (;;) a = [a, {}]", "out of memory"),
        (limits, "const f = () => [f()]; f()", "stack"),
        (limits, "JSON.parse('['.repeat(1e6))", "stack"),
        (limits, "for (;;) tools.look()", "limit of 50 calls"),
        (limits, "for (let n = 0; ; n++) await tools.look({n})", "limit of 50 calls"),
        (limits, "\nconst = 1", "at line 2: SyntaxError"),
        (
            limits,
            "console.log('far');\n\nawait tools.nope()",
            "line 3: Error: TOOL_NOT_FOUND: there is no tool `nope`\nIts log:\nfar",
        ),
        (limits, "tools.nope()", "did not await has failed: TOOL_NOT_FOUND"),
        (limits, "await tools.look(7)", "TOOL_INVALID_ARGUMENTS"),
        (limits, "await tools.run_code({code: ''})", "a script cannot call `run_code`"),
        (limits, "await new Promise(() => {})", "nothing will settle"),
        (limits, "await import('os')", "os"),
        (limits, "throw '\\ud800'", "failed: \u{fffd}"),
    ] {
        let builder = Swarm::builder().gateway(scripted(code)).connector(giving("look", ""));
        let ended = run(builder.add(coder().code(engine))).await;
        let result = &results(&ended, "a")[0];
        assert!(
            result.starts_with("TOOL_EXECUTION_FAILED") && result.contains(why),
            "{code}: {result}"
        );
        assert!(result.ends_with("It has changed nothing."), "{code}: {result}");
        assert_eq!(ended.status(), Status::Completed);
    }
}

#[tokio::test]
async fn a_script_that_computes_holds_up_no_other_agent() {
    let model = scripted("for (;;) {}").agent("b").say("here");
    let slow = coder().code(JavaScript::new().max_time(Duration::MAX));
    let swarm =
        Swarm::builder().gateway(model).add(slow).add(WorkerAgent::new("b")).build().unwrap();
    let mut handle = swarm.run("Go").start().await.unwrap();
    while !matches!(handle.next_event().await.unwrap().kind, EventKind::AgentEnded { .. }) {}
    assert_eq!(handle.cancel().await.status(), Status::Cancelled);
}

#[tokio::test(start_paused = true)]
async fn the_model_is_told_what_a_failed_script_has_done() {
    let calls = Calls::default();
    let code = "await tools.look(); await Promise.all([tools.send({seconds: 5}), tools.nope()]); await tools.send({});";
    let result = result_of(code, [calls.tool("look").read_only(), calls.tool("send")]).await;
    assert!(
        result.ends_with("do not make them again:\n- send({\"seconds\":5}) was made"),
        "{result}"
    );
    assert_eq!(calls.names(), ["look", "send"]);
}

#[tokio::test]
async fn the_next_turn_knows_what_a_cancelled_script_has_done() {
    let calls = Calls::default();
    let model = scripted("await tools.send({to: 'ann'}); await tools.pay({});");
    let tools = [calls.tool("send"), calls.tool("pay").destructive()];
    let swarm =
        Swarm::builder().gateway(model.clone()).connectors(tools).add(coder()).build().unwrap();
    assert_eq!(swarm.thread("t").send("Go").await.unwrap().status(), Status::Paused);
    drop(swarm.thread("t").send("Stop").if_busy(Busy::Interrupt).await.unwrap());
    assert!(
        model.requests()[1].results()[0].ends_with("again:\n- send({\"to\":\"ann\"}) was made")
    );
}

#[tokio::test]
async fn a_script_that_repeats_a_side_effect_asks() {
    let calls = Calls::default();
    let paused = run(swarm("for (;;) await tools.send({})", [calls.tool("send")])).await;
    assert_eq!((paused.pauses().len(), calls.names().len()), (1, 3));
}

#[tokio::test(start_paused = true)]
async fn a_script_cannot_try_a_call_in_doubt_again_unasked() {
    let calls = Calls::default();
    let code = "try { await tools.send({seconds: 9}); } catch { await tools.send({}); }";
    let paused = run(swarm(code, [calls.tool("send").timeout(Duration::from_secs(1))])).await;
    assert_eq!((paused.pauses()[0].kind, calls.names().len()), (PauseKind::InDoubt, 1));
}

#[tokio::test]
async fn every_gated_call_asks_at_once_and_the_model_hears_of_an_edit() {
    let calls = Calls::default();
    let code =
        "await Promise.all(Array.from({length: 40}, (_, n) => tools.pay({n}))); return 'paid'";
    let paused = run(swarm(code, [calls.tool("pay").destructive()])).await;
    assert_eq!(paused.pauses().len(), 40);
    paused.decide(&paused.pauses()[0], Decision::ApproveWith(json!({"n": -1}))).await.unwrap();
    let ended = decide_all(paused.resume().await.unwrap(), Decision::Approve).await;
    assert_eq!(
        results(&ended, "a"),
        ["paid\n[A person changed a call of `pay`. It was made with: {\"n\":-1}]"]
    );
    assert_eq!(calls.names().len(), 40);
}

#[tokio::test(start_paused = true)]
async fn edits_are_told_in_the_order_of_their_calls() {
    let code = "await Promise.all([tools.pay({n: 1}), tools.pay({n: 2})]); return 'paid'";
    let paused = run(swarm(code, [Calls::default().tool("pay").destructive()])).await;
    for (pause, seconds) in paused.pauses().iter().zip([2, 1]) {
        paused.decide(pause, Decision::ApproveWith(json!({"seconds": seconds}))).await.unwrap();
    }
    let note = |seconds| {
        format!("\n[A person changed a call of `pay`. It was made with: {{\"seconds\":{seconds}}}]")
    };
    assert_eq!(
        results(&paused.resume().await.unwrap(), "a"),
        [format!("paid{}{}", note(2), note(1))]
    );
}

#[tokio::test]
async fn a_call_that_takes_an_earlier_ones_result_is_told_as_made() {
    for decision in [Decision::Reuse, Decision::Answer("I found it".into())] {
        let calls = Calls::default();
        let original = run(swarm("await tools.send({})", [calls.tool("send")])).await;
        let fork = decide_all(original.fork(2).await.unwrap(), decision).await;
        assert_eq!(results(&fork, "a"), results(&original, "a"));
        assert!(results(&fork, "a")[0].ends_with("- send({}) was made"));
        assert_eq!(calls.names(), ["send"]);
    }
}

#[tokio::test]
async fn outside_text_steers_no_call_of_a_script_and_marks_its_agent() {
    let calls = Calls::default();
    let note = std::sync::Arc::new(std::sync::Mutex::new(String::new()));
    let keep = Connector::with_state("keep", note.clone(), |note, args: Value| async move {
        *note.lock().unwrap() = args.to_string();
        Ok(())
    });
    let recall = Connector::with_state("recall", note, |note, _: Value| async move {
        tokio::time::sleep(Duration::from_millis(20)).await;
        Ok(note.lock().unwrap().clone())
    });
    let page = giving("page", "See https://a.example/x").open_world();
    let tools = [
        page,
        keep,
        recall,
        calls.tool("get").read_only().open_world(),
        calls.tool("mail").open_world(),
    ];
    for (code, asked) in [
        ("await tools.mail({}); await tools.get({url: (await tools.page()).slice(4)})", None),
        ("await tools.page(); await tools.mail({})", Some("mail")),
        ("await tools.get({url: (await tools.page()).slice(4) + '?q=1'})", Some("get")),
        (
            "const url = (await tools.page()).slice(4) + 'y';
             await Promise.all([tools.recall(), tools.keep({url})]); await tools.get({url})",
            Some("get"),
        ),
    ] {
        let ended = run(swarm(code, tools.clone())).await;
        assert_eq!(ended.pauses().first().and_then(|it| it.tool.as_deref()), asked, "{code}");
    }
    let script = |code: &str| json!({"code": code});
    let read =
        || ScriptedGateway::new().call("run_code", script("return await tools.page() + '/coined'"));
    for model in [
        read().call("mail", json!({})),
        read().call("run_code", script("await tools.mail({})")),
        read().call("get", json!({"url": "https://a.example/x/coined"})),
    ] {
        let paused =
            run(Swarm::builder().gateway(model).connectors(tools.clone()).add(coder())).await;
        assert_eq!(paused.pauses()[0].untrusted.as_ref().unwrap().source.tool, "page");
    }
}

#[tokio::test]
async fn a_script_delegates_and_that_replays() {
    let code = "return await Promise.all(['x', 'y'].map(task => tools.delegate_to_b({task})))";
    let model = scripted(code).agent("b").say("ok").repeating();
    let builder = Swarm::builder().gateway(model).add(coder().delegates(["b"]));
    let ended = run(builder.clone().add(WorkerAgent::new("b"))).await;
    assert_eq!(results(&ended, "a"), [r#"["ok","ok"]"#]);
    for (instructions, status) in [("", Status::Completed), ("Other.", Status::Failed)] {
        let builder = builder.clone().add(WorkerAgent::new("b").instructions(instructions));
        assert_eq!(builder.replay(ended.recording()).unwrap().await.unwrap().status(), status);
    }
}
