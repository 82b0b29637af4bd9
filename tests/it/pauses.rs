//! Approvals, reviews, questions and doubts.

use std::time::Duration;

use korch::prelude::*;
use korch::{Question, Response};

use crate::support::*;

fn deleting(seen: &Calls) -> SwarmBuilder {
    let gateway = brain(|request| match last(request) {
        "the objective" => Ok(calls([("delete", json!({"path": "/all"}))])),
        _ => Ok(korch::Reply::say("done")),
    });
    lone(&gateway, [seen.tool("delete").destructive()])
}

#[tokio::test]
async fn each_decision_on_an_approval_does_what_it_says() {
    let cases = [
        (Decision::Approve, "delete done", vec![json!({"path": "/all"})]),
        (
            Decision::ApproveWith(json!({"path": "/one"})),
            "delete done",
            vec![json!({"path": "/one"})],
        ),
        (
            Decision::Reject("too broad".into()),
            "TOOL_REJECTED: a person said no: too broad",
            vec![],
        ),
        (Decision::Answer("I did it by hand".into()), "I did it by hand", vec![]),
    ];
    for (decision, result, made) in cases {
        let seen = Calls::default();
        let run = run(deleting(&seen)).await;
        assert_eq!((run.pauses()[0].kind, seen.names().len()), (PauseKind::Approval, 0));
        let is_edit = matches!(decision, Decision::ApproveWith(_));
        let run = decide_all(run, decision).await;
        assert_eq!((results(&run, "a"), seen.args()), (vec![result.into()], made));
        assert_eq!(
            run.transcript("a").iter().any(|message| message.text().contains("/one")),
            is_edit
        );
    }
}

#[tokio::test]
async fn a_pause_takes_one_decision_and_a_slip_does_not_use_it_up() {
    let run = run(deleting(&Calls::default())).await;
    let refusal = async |pause: &str, decision| run.decide(pause, decision).await.unwrap_err().code;
    let pause = &run.pauses()[0].id;
    assert_eq!(refusal("other", Decision::Approve).await, ErrorCode::PauseNotFound);
    assert_eq!(
        refusal(pause, Decision::ApproveWith(json!([1]))).await,
        ErrorCode::ToolInvalidArguments
    );
    run.decide(pause, Decision::Reject(String::new())).await.unwrap();
    assert_eq!(refusal(pause, Decision::Approve).await, ErrorCode::AlreadyDecided);
}

#[tokio::test]
async fn changed_rules_never_loosen_a_pause() {
    let (seen, store) = (Calls::default(), MemoryStore::new());
    let swarm = || deleting(&seen).store(store.clone());
    let first = run(swarm()).await;
    let allowed = swarm().allow(["delete"]).build().unwrap().resume(first.id()).await.unwrap();
    assert_eq!(allowed.pauses(), first.pauses());
    first.decide(&first.pauses()[0], Decision::ApproveWith(json!({"path": "/etc"}))).await.unwrap();
    let denied = swarm()
        .deny([Rule::from("delete").when("path", "/etc")])
        .build()
        .unwrap()
        .resume(first.id())
        .await
        .unwrap();
    assert_eq!((codes(&denied, "a"), seen.names().len()), (vec!["TOOL_ACCESS_DENIED".into()], 0));
}

#[tokio::test]
async fn an_approved_call_whose_tool_is_missing_waits_for_it() {
    let (seen, store) = (Calls::default(), MemoryStore::new());
    let paused = run(deleting(&seen).store(store.clone())).await;
    paused.decide(&paused.pauses()[0], Decision::Approve).await.unwrap();
    let without = lone(&ScriptedGateway::new(), []).store(store).build().unwrap();
    assert_eq!(failure(&without.resume(paused.id()).await.unwrap()).0, ErrorCode::ToolNotFound);
    assert_eq!(results(&paused.resume().await.unwrap(), "a"), ["delete done"]);
}

#[tokio::test]
async fn all_gated_calls_ask_at_once_and_a_side_effect_beside_a_question_runs_once() {
    let seen = Calls::default();
    let reply = calls([
        ("send", json!({})),
        ("ask_human", json!({"question": "Which?"})),
        ("pay", json!({"n": 1})),
        ("pay", json!({"n": 2})),
    ]);
    let swarm =
        lone(&ScriptedGateway::new().reply(reply).say("ok"), [seen.tool("send"), seen.tool("pay")]);
    let run = run(swarm.ask(["pay"])).await;
    let [question, first, second] = run.pauses() else { panic!("{run:?}") };
    assert_eq!(question.question.as_deref(), Some("Which?"));
    assert_eq!(run.decide(question, Decision::Approve).await.unwrap_err().code, ErrorCode::Invalid);
    run.decide(second, Decision::Approve).await.unwrap();
    run.decide(question, Decision::Answer("that one".into())).await.unwrap();
    let (first, run) = (first.clone(), run.resume().await.unwrap());
    assert_eq!((run.pauses(), seen.names()), (&[first][..], vec!["send".into()]));
    let run = decide_all(run, Decision::Reject(String::new())).await;
    assert_eq!(codes(&run, "a"), ["send done", "that one", "TOOL_REJECTED", "pay done"]);
}

#[tokio::test]
async fn a_review_keeps_a_result_from_the_model_until_it_is_decided() {
    let cases = [
        (Decision::Approve, "fetch done"),
        (Decision::Answer("clean".into()), "clean"),
        (Decision::Reject(String::new()), "TOOL_REJECTED"),
    ];
    for (decision, told) in cases {
        let (seen, gateway) =
            (Calls::default(), ScriptedGateway::new().call("fetch", json!({})).say("ok"));
        let run = run(lone(&gateway, [seen.tool("fetch")]).review(["fetch"])).await;
        assert_eq!(
            (run.pauses()[0].result.as_deref(), gateway.requests().len()),
            (Some("fetch done"), 1)
        );
        assert_eq!(codes(&decide_all(run, decision).await, "a"), [told]);
        assert_eq!(seen.names(), ["fetch"]);
    }
}

#[tokio::test]
async fn a_handler_decides_in_place_or_leaves_the_pause() {
    let seen = Calls::default();
    let approving = deleting(&seen).on_pause(|_, _| async { Decision::Approve });
    assert_eq!(run(approving).await.status(), Status::Completed);
    assert_eq!(run(deleting(&seen).on_pause(|_, _| async { None })).await.status(), Status::Paused);
    let panicking = deleting(&seen).on_pause(|_, pause| async move {
        assert!(pause.id.is_empty(), "the handler is broken");
        Decision::Approve
    });
    assert_eq!(run(panicking).await.status(), Status::Paused);
    assert_eq!(seen.names(), ["delete"]);
}

#[tokio::test(start_paused = true)]
async fn a_decision_from_elsewhere_reaches_a_live_run_within_a_second() {
    let (seen, store) = (Calls::default(), MemoryStore::new());
    let slow = FnAgent::new("slow", |_| async {
        tokio::time::sleep(Duration::from_secs(60)).await;
        Ok(())
    });
    let swarm = deleting(&seen).add(slow).store(store.clone()).build().unwrap();
    let live = swarm.run("the objective").id("r1").start().await.unwrap();
    tokio::time::sleep(Duration::from_secs(5)).await;
    let runs = Runs::new(store);
    let report = runs.report("r1").await.unwrap();
    assert_eq!(report.status, Status::Running);
    runs.decide("r1", &report.pauses[0], Decision::Approve).await.unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(seen.names(), ["delete"]);
    assert_eq!(live.await.status(), Status::Completed);
}

#[tokio::test(start_paused = true)]
async fn a_cut_off_call_is_in_doubt_unless_it_is_safe_and_keeps_its_key() {
    for idempotent in [false, true] {
        let keys = Calls::default();
        let charge = Connector::with_context("charge", {
            let keys = keys.clone();
            move |call, _: Value| {
                keys.note(&call.idempotency_key().unwrap(), Value::Null);
                async {
                    tokio::time::sleep(Duration::from_secs(10)).await;
                    Ok("charged")
                }
            }
        });
        let gateway =
            ScriptedGateway::new().call("charge", json!({})).call("charge", json!({})).say("ok");
        let swarm = lone(&gateway, [if idempotent { charge.idempotent() } else { charge }]);
        let swarm = swarm.store(MemoryStore::new()).build().unwrap();
        assert!(
            tokio::time::timeout(Duration::from_secs(1), swarm.run("go").id("r1")).await.is_err()
        );

        let mut run = swarm.resume("r1").await.unwrap();
        if !idempotent {
            assert_eq!((run.pauses()[0].kind, keys.names().len()), (PauseKind::InDoubt, 1));
            run = decide_all(run, Decision::Approve).await;
        }
        let [first, again, next] = &keys.names()[..] else { panic!("{run:?}") };
        assert!(first == again && again != next && run.status() == Status::Completed);
    }
}

fn booking() -> SwarmBuilder {
    let book = Connector::with_context("book", |call, _: Value| async move {
        let form = json!({"type": "object", "properties": {"seats": {"type": "integer"}}, "required": ["seats"]});
        let (Response::Answered(text) | Response::Declined(text) | Response::Unanswered(text)) =
            call.ask(Question::from("How many?").schema(form)).await;
        Ok(text)
    });
    lone(
        &ScriptedGateway::new().call("book", json!({})).say("ok"),
        [book.timeout(Duration::from_secs(1))],
    )
}

async fn next_pause(live: &mut korch::RunHandle) -> Pause {
    loop {
        if let EventKind::Paused { pause } = live.next_event().await.unwrap().kind {
            return Pause::clone(&pause);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_running_call_can_ask_and_its_run_stays_live() {
    let mut live = booking().build().unwrap().run("go").start().await.unwrap();
    let pause = next_pause(&mut live).await;
    tokio::time::sleep(Duration::from_secs(3600)).await;
    assert!(live.decide(&pause, Decision::Answer("two".into())).await.is_err());
    live.decide(&pause, Decision::Answer("2".into())).await.unwrap();
    assert_eq!(results(&live.await, "a"), [r#"{"seats":2}"#]);
    assert_eq!(results(&run(booking()).await, "a"), ["there is nobody to ask"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_asking_when_its_process_ended_is_in_doubt() {
    let swarm = booking().store(MemoryStore::new()).build().unwrap();
    let mut live = swarm.run("go").id("r1").start().await.unwrap();
    next_pause(&mut live).await;
    drop(live);
    tokio::task::yield_now().await;
    let run = swarm.resume("r1").await.unwrap();
    assert_eq!(
        run.pauses().iter().map(|pause| pause.kind).collect::<Vec<_>>(),
        [PauseKind::InDoubt]
    );
    assert_eq!(swarm.runs().unwrap().open_pauses(10).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_secret_in_a_label_or_from_a_decider_that_does_not_know_it_is_masked() {
    const KEY: &str = "sk-live-0123456789";
    let (store, heard) = (MemoryStore::new(), Calls::default());
    let ask = Connector::with_context("ask", {
        let heard = heard.clone();
        move |cx, _: Value| {
            let heard = heard.clone();
            async move {
                heard.note(&format!("{:?}", cx.ask("Which key?").await), Value::Null);
                Ok(())
            }
        }
    });
    let script = ScriptedGateway::new().call("pay", json!({})).call("ask", json!({})).say("Done.");
    let swarm = lone(&script, [heard.tool("pay").destructive(), ask]).secret(KEY);
    let (swarm, stranger) = (swarm.store(store.clone()).build().unwrap(), Runs::new(store));
    let run = swarm.run("Pay").id("r").label(KEY, format!("by {KEY}")).await.unwrap();
    assert!(!format!("{:?}", stranger.summary("r").await.unwrap()).contains(KEY));

    stranger.decide("r", &run.pauses()[0], Decision::Reject(KEY.into())).await.unwrap();
    let (mut run, mut seen) = (run.resume().start().await.unwrap(), String::new());
    while let Some(event) = run.next_event().await {
        seen += &format!("{event:?}");
        if let EventKind::Paused { pause } = event.kind {
            stranger.decide("r", &pause.id, Decision::Answer(KEY.into())).await.unwrap();
        }
    }
    let run = run.await;
    assert_eq!(run.status(), Status::Completed);
    let fork = swarm.fork("r", run.recording().steps().len()).await.unwrap();
    for (place, text) in [
        ("events", seen),
        ("model", format!("{:?}", script.requests())),
        ("tool", heard.names().concat()),
        ("run", format!("{:?}", run.recording())),
        ("export", format!("{:?}", swarm.runs().unwrap().recording("r").await.unwrap())),
        ("fork", format!("{:?}", stranger.recording(fork.id()).await.unwrap())),
    ] {
        assert!(!text.contains(KEY) && text.contains("[korch:masked]"), "{place}: {text}");
    }
}
