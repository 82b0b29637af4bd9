//! Joins, branches, loops, handoffs, delegation, fan-out, nesting and limits.

use korch::prelude::*;
use korch::{ModelError, ModelErrorKind, Price, Reply};
use tokio::time::Instant;

use crate::support::*;

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Judgement {
    approved: bool,
}

fn workers<const N: usize>(gateway: impl korch::ModelGateway, ids: [&str; N]) -> SwarmBuilder {
    ids.into_iter()
        .fold(Swarm::builder().gateway(gateway), |swarm, id| swarm.add(WorkerAgent::new(id)))
}

fn constant(id: &str, value: Value) -> FnAgent {
    FnAgent::new(id, move |_| std::future::ready(Ok(value.clone()))).idempotent()
}

#[tokio::test(start_paused = true)]
async fn there_is_no_barrier_and_a_join_reads_in_declared_order() {
    let gateway = brain(|request| {
        Ok(Reply::say(if request.agent == "lead" { last(request) } else { request.agent }))
    });
    let gateway = gateway.slow(|request| if request.agent == "slow" { 10 } else { 4 });
    let swarm = workers(gateway, ["slow", "fast", "next", "lead"])
        .edge("next", "lead")
        .edge("slow", "lead")
        .edge("fast", "next");
    let (began, run) = (Instant::now(), run(swarm).await);
    assert_eq!(began.elapsed().as_secs(), 14);
    assert_eq!(
        run.answer_as::<String>().unwrap(),
        "the objective\n\n## Output of slow\n\nslow\n\n## Output of next\n\nnext"
    );
}

#[tokio::test]
async fn several_final_agents_answer_under_their_ids_in_declared_order() {
    let run = run(workers(brain(|request| Ok(Reply::say(request.agent))), ["z", "a"])).await;
    assert_eq!(run.answer().unwrap().to_string(), r#"{"z":"z","a":"a"}"#);
}

#[tokio::test]
async fn typed_output_is_asked_for_again_with_the_reason() {
    let gateway = ScriptedGateway::new()
        .say("yes")
        .say(json!({"approved": "yes"}))
        .say("Here:\n```json\n{\"approved\": true}\n```");
    let run = run(Swarm::builder()
        .gateway(gateway.clone())
        .add(WorkerAgent::new("a").output::<Judgement>()))
    .await;
    assert_eq!(run.answer_as(), Ok(Judgement { approved: true }));
    assert!(gateway.requests()[2].text().contains("`approved` is not of type \"boolean\""));
}

#[tokio::test]
async fn a_skipped_branch_does_not_hold_the_join_and_a_skipped_answer_fails() {
    let swarm = workers(
        brain(|request| Ok(Reply::say(request.agent))),
        ["small", "large", "after", "reply"],
    )
    .add(constant("size", json!(3)))
    .edge_if("size", "small", |size| size.as_u64() < Some(10))
    .edge_if("size", "large", |size| size.as_u64() >= Some(10))
    .edge("large", "after")
    .edge("after", "reply")
    .edge("small", "reply");
    assert_eq!(
        run(swarm.clone()).await.report().outputs.keys().collect::<Vec<_>>(),
        ["small", "reply", "size"]
    );
    assert!(failure(&run(swarm.answer("after")).await).1.contains("`after`"));
}

fn revising(gateway: &ScriptedGateway) -> SwarmBuilder {
    workers(gateway.clone(), ["writer"])
        .add(WorkerAgent::new("critic").output::<Judgement>())
        .add(WorkerAgent::new("publisher"))
        .edge("writer", "critic")
        .edge_when("critic", "writer", json!({"approved": false}))
        .edge("writer", "publisher")
}

#[tokio::test]
async fn a_loop_goes_on_with_each_conversation_also_after_its_limit_is_raised() {
    let gateway = ScriptedGateway::new()
        .say("one")
        .say(json!({"approved": false}))
        .say("two")
        .say(json!({"approved": true}))
        .say("out");
    let swarm = revising(&gateway).store(MemoryStore::new());
    let stopped = run(swarm.clone().limits(Limits::default().max_visits(1))).await;
    assert_eq!(failure(&stopped).0, ErrorCode::LimitReached);
    let run = swarm.build().unwrap().resume(stopped.id()).await.unwrap();
    assert_eq!(run.answer(), Some(&json!("out")));
    assert_eq!(
        gateway.requests_of("writer")[1].text(),
        "\nthe objective\none\n## Output of critic\n\n{\"approved\":false}"
    );
    assert_eq!(
        gateway.requests_of("publisher")[0].text(),
        "\nthe objective\n\n## Output of writer\n\ntwo"
    );
}

#[tokio::test]
async fn a_handoff_keeps_the_conversation_the_step_limit_and_the_first_agents_output() {
    let seen = Calls::default();
    let gateway = ScriptedGateway::new()
        .reply(calls([
            ("transfer_to_billing", json!({})),
            ("transfer_to_sales", json!({})),
            ("account", json!({})),
        ]))
        .say(json!({"approved": true}));
    let swarm = |steps| {
        Swarm::builder()
            .gateway(gateway.clone())
            .connectors([seen.tool("account"), seen.tool("refund")])
            .add(
                WorkerAgent::new("desk")
                    .tools(["account"])
                    .handoffs(["billing", "sales"])
                    .output::<Judgement>()
                    .max_steps(steps),
            )
            .add(WorkerAgent::new("billing").instructions("BILL").tools(["refund"]))
            .add(WorkerAgent::new("sales"))
    };
    let store = MemoryStore::new();
    let stopped = run(swarm(1).store(store.clone())).await;
    assert_eq!(failure(&stopped).0, ErrorCode::LimitReached);
    let run = swarm(2).store(store).build().unwrap().resume(stopped.id()).await.unwrap();
    assert_eq!(json!(run.report().outputs), json!({"desk": {"approved": true}}));
    assert_eq!(
        codes(&run, "desk"),
        ["billing has the conversation now.", "TOOL_REJECTED", "account done"]
    );
    let billing = &gateway.requests_of("billing")[0];
    assert!(billing.instructions.starts_with("BILL") && billing.instructions.contains("approved"));
    assert_eq!(billing.tools.names().collect::<Vec<_>>(), ["refund"]);
}

#[tokio::test]
async fn a_failed_delegate_fails_its_caller_and_a_resume_goes_on_inside_it() {
    let seen = Calls::default();
    let gateway = ScriptedGateway::new()
        .call("delegate_to_aide", json!({"task": "tidy"}))
        .call("wipe", json!({}))
        .fail(ModelError::new(ModelErrorKind::Lasting, "bad key"))
        .say("tidied")
        .say("done");
    let swarm = Swarm::builder().gateway(gateway.clone()).connector(seen.tool("wipe"));
    let failed = run(swarm
        .add(WorkerAgent::new("boss").delegates(["aide"]))
        .add(WorkerAgent::new("aide").tools(["wipe"])))
    .await;
    assert_eq!(failure(&failed), (ErrorCode::ModelFailed, "agent `aide`: bad key"));
    assert_eq!(results(&failed.resume().await.unwrap(), "boss"), ["tidied"]);
    assert_eq!((seen.names().len(), gateway.requests_of("aide")[0].text()), (1, "\ntidy".into()));
}

#[tokio::test]
async fn agents_that_delegate_to_each_other_reach_a_limit() {
    let gateway = brain(|request| {
        Ok(calls([(request.tools.names().next().unwrap(), json!({"task": "you do it"}))]))
    });
    let [a, b] = [("a", "b"), ("b", "a")]
        .map(|(id, other)| WorkerAgent::new(id).delegates([other]).on_error(OnError::Continue));
    let swarm = Swarm::builder().gateway(gateway).add(a).add(b);
    let run = run(swarm.clone()).await;
    assert_eq!(failure(&run).0, ErrorCode::LimitReached);
    assert_eq!(swarm.replay(run.recording()).unwrap().await.unwrap().report(), run.report());
}

#[tokio::test]
async fn an_edge_that_never_fires_is_warned_of_and_a_run_of_no_agent_has_failed() {
    let swarm = Swarm::builder()
        .gateway(ScriptedGateway::new())
        .add(WorkerAgent::new("boss").delegates(["aide"]))
        .add(WorkerAgent::new("aide"))
        .edge("aide", "boss");
    let run = run(swarm).await;
    assert!(failure(&run).1.contains("no agent ran"));
    assert!(run.report().warnings[0].contains("from `aide` to `boss` never fires"));
}

#[tokio::test]
async fn a_token_budget_holds_for_a_model_that_reports_no_usage() {
    let seen = Calls::default();
    let gateway = brain(|_| Ok(calls([("t", json!({"text": "x".repeat(4000)}))])));
    let run =
        run(lone(&gateway, [seen.tool("t")]).limits(Limits::default().max_tokens(5000))).await;
    assert_eq!((failure(&run).0, seen.names().len()), (ErrorCode::BudgetExceeded, 3));
    assert!(run.report().warnings[0].contains("estimated"));
}

fn fanning(list: Value, each: impl Agent) -> SwarmBuilder {
    Swarm::builder().add(constant("plan", json!({"files": list}))).add(each).edge("plan", "each")
}

#[tokio::test(start_paused = true)]
async fn items_are_bounded_gathered_in_order_and_may_fail_alone() {
    let gateway = brain(|request| match last(request).rsplit('\n').next().unwrap() {
        "3" => Err(ModelError::new(ModelErrorKind::Lasting, "no")),
        item => Ok(Reply::say(item)),
    });
    let each = WorkerAgent::new("each").for_each("plan.files").on_error(OnError::Continue);
    let swarm = fanning(json!([1, 2, 3, 4, 5]), each)
        .gateway(gateway.slow(|_| 10))
        .limits(Limits::default().concurrency(2));
    let (began, run) = (Instant::now(), run(swarm).await);
    assert_eq!(began.elapsed().as_secs(), 30);
    let failed = json!({"error": {"code": "MODEL_FAILED", "message": "agent `each`: no"}});
    assert_eq!(run.answer(), Some(&json!(["1", "2", failed, "4", "5"])));
    assert!(run.report().warnings[0].contains("each[2]"));
}

#[tokio::test]
async fn paused_items_make_room_for_the_rest_and_are_listed_in_order() {
    let gateway = brain(|request| match last(request).split_once("plan\n\n") {
        Some((_, item)) => Ok(calls([("ask_human", json!({"question": item}))])),
        None => Ok(Reply::say(last(request))),
    });
    let each = WorkerAgent::new("each").for_each("plan.files").tools(["ask_human"]);
    let run = run(fanning((0..12).collect(), each)
        .gateway(gateway)
        .limits(Limits::default().concurrency(2)))
    .await;
    let asked: Vec<_> = run.pauses().iter().map(|pause| pause.question.clone().unwrap()).collect();
    assert_eq!(asked, (0..12).map(|item| item.to_string()).collect::<Vec<_>>());
    assert_eq!(
        decide_all(run, Decision::Answer("y".into())).await.answer(),
        Some(&json!(vec!["y"; 12]))
    );
}

#[tokio::test]
async fn for_each_goes_on_over_nothing_and_fails_on_what_is_no_list() {
    let each = || constant("each", json!(1)).for_each("plan.files");
    assert_eq!(run(fanning(json!([]), each())).await.answer(), Some(&json!([])));
    assert!(failure(&run(fanning(json!("a.rs"), each())).await).1.contains("no list"));
}

#[tokio::test]
async fn a_long_chain_and_a_wide_fan_complete() {
    let count = |id: String| {
        FnAgent::new(id, |input: Input| async move {
            Ok(input.outputs().next().map_or(1, |(_, n)| n.as_u64().unwrap() + 1))
        })
    };
    let chain = (1..10_000).fold(Swarm::builder().add(count("0".into())), |swarm, n| {
        swarm.add(count(n.to_string())).edge((n - 1).to_string(), n.to_string())
    });
    assert_eq!(run(chain).await.answer(), Some(&json!(10_000)));
    let same = FnAgent::new("each", |input: Input| async move { Ok(input.item().cloned()) })
        .for_each("plan.files");
    assert_eq!(
        run(fanning((0..100_000).collect(), same)).await.answer(),
        Some(&(0..100_000).collect())
    );
}

#[tokio::test]
async fn what_does_not_depend_on_a_failure_is_kept() {
    let gateway = ScriptedGateway::new().agent("good").say("kept").agent("lead").say("done");
    let run = run(workers(gateway.clone(), ["bad", "good", "lead"])
        .edge("bad", "lead")
        .edge("good", "lead"))
    .await;
    assert_eq!(
        failure(&run),
        (
            ErrorCode::ModelFailed,
            "agent `bad`: the script has no reply left for agent `bad`; add one"
        )
    );
    assert_eq!(json!(run.report().outputs), json!({"good": "kept"}));
    drop(gateway.agent("bad").say("recovered"));
    assert_eq!(run.resume().await.unwrap().answer(), Some(&json!("done")));
}

#[tokio::test]
async fn a_run_with_only_a_failure_to_show_has_failed() {
    let swarm = Swarm::builder()
        .gateway(ScriptedGateway::new())
        .add(WorkerAgent::new("a").on_error(OnError::Continue));
    assert_eq!(failure(&run(swarm).await).0, ErrorCode::ModelFailed);
}

#[tokio::test]
async fn a_limit_on_tokens_or_dollars_holds_across_resumes_and_cannot_be_continued_past() {
    let price = Price::new(1000.0, 0.0);
    for limits in [Limits::default().max_tokens(220), Limits::default().max_cost_usd(0.2)] {
        let gateway = (0..5).fold(ScriptedGateway::new().price(price), |script, _| {
            script.reply(costing(calls([("t", json!({}))]), 100))
        });
        let swarm = Swarm::builder().gateway(gateway.clone()).limits(limits);
        let run = run(swarm
            .add(WorkerAgent::new("a").on_error(OnError::Continue))
            .add(constant("b", json!(1)))
            .edge("a", "b"))
        .await;
        let run = run.resume().await.unwrap();
        assert_eq!(
            (failure(&run).0, gateway.requests().len(), run.usage().cost_usd),
            (ErrorCode::BudgetExceeded, 2, 0.2)
        );
    }
}

#[tokio::test]
async fn a_budget_counts_the_tries_that_failed() {
    let gateway = brain(|request| {
        request.count_failed_try(korch::Usage::new(100, 0));
        Err(ModelError::new(ModelErrorKind::Passing, "the stream broke off"))
    });
    let swarm = lone(&gateway, []).limits(Limits::default().max_tokens(100));
    let run = run(swarm.clone()).await;
    assert_eq!((failure(&run).0, run.usage().input_tokens), (ErrorCode::ModelFailed, 100));
    let run = run.resume().await.unwrap();
    assert_eq!(failure(&run).0, ErrorCode::BudgetExceeded);
    assert_eq!(swarm.replay(run.recording()).unwrap().await.unwrap().error(), run.error());
}

#[tokio::test]
async fn a_nested_swarm_pauses_under_the_outer_rules_as_a_node_and_as_a_tool() {
    for as_tool in [false, true] {
        let seen = Calls::default();
        let gateway = ScriptedGateway::new()
            .agent("boss")
            .call("delegate_to_team", json!({"task": "go"}))
            .say("led")
            .agent("doer")
            .reply(costing(calls([("wipe", json!({})), ("burn", json!({}))]), 5))
            .say("did")
            .agent("teller")
            .say("told");
        let team = Swarm::builder()
            .connectors([seen.tool("wipe"), seen.tool("burn")])
            .allow(["*"])
            .add(WorkerAgent::new("doer").tools(["*"]))
            .add(WorkerAgent::new("teller"))
            .edge("doer", "teller");
        let mut swarm = Swarm::builder().gateway(gateway).ask(["wipe"]).deny(["burn"]);
        if as_tool {
            swarm = swarm.add(WorkerAgent::new("boss").delegates(["team"]));
        }
        let swarm = swarm.add(SwarmAgent::new("team", team));
        let run = decide_all(run(swarm.clone()).await, Decision::Approve).await;
        assert_eq!(run.answer_as::<String>().unwrap(), if as_tool { "led" } else { "told" });
        assert_eq!(
            (seen.names(), run.usage().input_tokens, run.report().warnings.len()),
            (vec!["wipe".into()], 5, 0)
        );
        assert_eq!(swarm.replay(run.recording()).unwrap().await.unwrap().report(), run.report());
    }
}

#[tokio::test]
async fn a_follow_up_goes_on_with_the_conversation_and_stores_only_what_is_new() {
    let gateway = brain(|request| Ok(Reply::say(request.messages.len().to_string())));
    let held = run(lone(&gateway, [])).await.follow_up("and then?").await.unwrap();
    assert_eq!(held.follow_up("and then?").await.unwrap().answer(), Some(&json!("5")));

    let swarm = lone(&gateway, []).store(MemoryStore::new()).build().unwrap();
    let runs = swarm.runs().unwrap();
    let first = swarm.run("FIRST").id("r1").await.unwrap();
    let second = first.follow_up("second").await.unwrap();
    let third = swarm.run("third").id("r3").after(second.id()).await.unwrap();
    assert_eq!(third.answer(), Some(&json!("5")));
    assert!(
        !json!(runs.store().read("r3", 0, usize::MAX).await.unwrap()).to_string().contains("FIRST")
    );
    let replayed =
        lone(&gateway, []).replay(runs.recording("r3").await.unwrap()).unwrap().await.unwrap();
    assert_eq!(replayed.transcript("a"), third.transcript("a"));
    assert_eq!(runs.delete("r1").await.unwrap_err().code, ErrorCode::Invalid);
    assert_eq!(runs.prune(std::time::Duration::ZERO).await.unwrap().len(), 3);
}

#[tokio::test]
async fn an_objective_carries_its_images_to_every_agent() {
    let gateway = brain(|request| match &request.messages[0] {
        korch::Message::User(content) => Ok(Reply::say(content.files[0].media_type())),
        other => panic!("{other:?}"),
    });
    let objective =
        korch::Content::from("What is this?").image(korch::Image::from_bytes(b"GIF89a").unwrap());
    let run =
        workers(gateway, ["a", "b"]).edge("a", "b").build().unwrap().run(objective).await.unwrap();
    assert_eq!(run.answer(), Some(&json!("image/gif")));
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_failed_amid_its_calls_goes_on_with_the_results_that_it_had() {
    let seen = Calls::default();
    let gateway = ScriptedGateway::new()
        .reply(calls([
            ("pay", json!({})),
            ("delegate_to_aide", json!({"task": "check"})),
            ("read", json!({})),
        ]))
        .call("read", json!({"seconds": 1}))
        .fail(ModelError::new(ModelErrorKind::Lasting, "no"))
        .say(json!({"approved": false}))
        .say("done")
        .say(json!({"approved": true}));
    let writer = WorkerAgent::new("writer").tools(["*"]).delegates(["aide"]);
    let swarm = Swarm::builder()
        .gateway(gateway.clone())
        .connectors([seen.tool("pay"), seen.tool("read").read_only()])
        .add(writer.on_error(OnError::Continue))
        .add(WorkerAgent::new("aide").tools(["read"]))
        .add(WorkerAgent::new("critic").output::<Judgement>())
        .edge("writer", "critic")
        .edge_when("critic", "writer", json!({"approved": false}))
        .answer("writer");
    let run = run(swarm.clone()).await;
    assert_eq!(codes(&run, "writer"), ["pay done", "TOOL_REJECTED", "read done"]);
    assert_eq!(gateway.requests()[4].results(), results(&run, "writer"));
    assert_eq!(swarm.replay(run.recording()).unwrap().await.unwrap().report(), run.report());
}
