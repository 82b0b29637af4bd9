//! Hooks pass, change, reject and pause.

use std::collections::BTreeMap;
use std::time::Duration;

use korch::Message;
use korch::prelude::*;

use crate::support::*;
use crate::waits::doing;

fn sending(seen: &Calls) -> (ScriptedGateway, SwarmBuilder) {
    let gateway = ScriptedGateway::new().call("send", json!({"to": "all"})).say("sent");
    (gateway.clone(), lone(&gateway, [seen.tool("send")]))
}

#[tokio::test]
async fn a_rewrite_comes_before_permissions_and_is_what_a_person_approves() {
    let seen = Calls::default();
    let swarm = sending(&seen).1.ask([Rule::from("send").when("to", "team")]).before_call({
        let seen = seen.clone();
        move |call| {
            seen.note("hook", call.args);
            async { Ok(Verdict::Change(json!({"to": "team"}))) }
        }
    });
    let run = run(swarm).await;
    assert_eq!(run.pauses()[0].args, Some(json!({"to": "team"})));
    assert_eq!(decide_all(run, Decision::Approve).await.status(), Status::Completed);
    assert_eq!(seen.args(), [json!({"to": "all"}), json!({"to": "team"})]);
}

#[tokio::test]
async fn a_hook_that_rejects_fails_or_panics_lets_nothing_through() {
    let seen = Calls::default();
    let swarms = [
        sending(&seen).1.before_call(|_| async { Ok(Verdict::Reject("not today".into())) }),
        sending(&seen).1.before_call(|_| async { Err(ToolError::new("not today")) }),
        sending(&seen).1.before_call(|_| async { panic!("not today") }),
    ];
    for swarm in swarms {
        let told = results(&run(swarm).await, "a").remove(0);
        assert!(told.starts_with("TOOL_REJECTED") && told.ends_with("not today"), "{told}");
    }
    assert!(seen.names().is_empty());
}

#[tokio::test]
async fn arguments_that_a_person_gives_do_not_get_round_a_hook() {
    let seen = Calls::default();
    let swarm = sending(&seen).1.before_call(|call| async move {
        Ok(if call.args["to"] == "press" {
            Verdict::Reject("embargo".into())
        } else {
            Verdict::Pause("it is mail".into())
        })
    });
    let run = run(swarm).await;
    assert_eq!(run.pauses()[0].reason.as_deref(), Some("it is mail"));
    let run = decide_all(run, Decision::ApproveWith(json!({"to": "press"}))).await;
    assert_eq!(
        (results(&run, "a"), seen.names().len()),
        (vec!["TOOL_REJECTED: embargo".into()], 0)
    );
}

#[tokio::test]
async fn a_result_is_changed_in_turn_or_withheld() {
    let append = |word: &'static str| {
        move |result: korch::ResultView| async move {
            Ok(Verdict::Change((result.content.text + word).into()))
        }
    };
    let changed =
        sending(&Calls::default()).1.after_call(append(" once")).after_call(append(" only"));
    assert_eq!(results(&run(changed).await, "a"), ["send done once only"]);

    let (gateway, swarm) = sending(&Calls::default());
    assert_eq!(
        codes(&run(swarm.after_call(|_| async { panic!("no") })).await, "a"),
        ["TOOL_REJECTED"]
    );
    assert!(!gateway.requests()[1].text().contains("send done"));
}

#[tokio::test]
async fn a_request_is_changed_for_good_and_can_replay_without_its_hook() {
    let (gateway, swarm) = sending(&Calls::default());
    let run = run(swarm.clone().before_model(|mut request| async move {
        request.prompt.instructions.push_str("Be brief.");
        request.prompt.messages_mut()[0] = Message::user("a better objective");
        Ok(Verdict::Change(request.prompt))
    }))
    .await;
    assert_eq!(gateway.requests()[1].text(), "Be brief.\na better objective\n\nsend done");
    let replayed = swarm.replay_hooks(false).replay(run.recording()).unwrap().await.unwrap();
    assert_eq!((replayed.report(), replayed.transcript("a")), (run.report(), run.transcript("a")));
}

#[tokio::test]
async fn a_request_that_a_hook_breaks_or_rejects_is_never_sent() {
    let (gateway, swarm) = sending(&Calls::default());
    let breaks = swarm.before_model(|mut request| async move {
        request.prompt.messages_mut().retain(|message| !matches!(message, Message::Tool(_)));
        Ok(Verdict::Change(request.prompt))
    });
    assert_eq!(failure(&run(breaks).await).0, ErrorCode::Rejected);
    assert_eq!(gateway.requests().len(), 1);
}

#[tokio::test]
async fn a_person_can_answer_for_the_model_and_replace_an_output() {
    let gateway = ScriptedGateway::new();
    let swarm = lone(&gateway, [])
        .before_model(|_| async { Ok(Verdict::Pause("costly".into())) })
        .after_agent(|_| async { Ok(Verdict::Pause("public".into())) });
    let run = decide_all(run(swarm).await, Decision::Answer("draft".into())).await;
    assert_eq!(
        (run.pauses()[0].kind, run.pauses()[0].result.as_deref()),
        (PauseKind::Review, Some("draft"))
    );
    assert_eq!(
        decide_all(run, Decision::Answer("final".into())).await.answer(),
        Some(&json!("final"))
    );
    assert!(gateway.requests().is_empty());
}

#[tokio::test]
async fn an_output_is_changed_or_rejected_before_its_successor_sees_it() {
    let swarm = |verdict: Verdict<Value>| {
        let echo =
            FnAgent::new("echo", |input: Input| async move { Ok(input.output_of("a").cloned()) });
        lone(&ScriptedGateway::new().say("rude"), []).add(echo).edge("a", "echo").after_agent(
            move |view| {
                std::future::ready(Ok(if view.context.agent() == "a" {
                    verdict.clone()
                } else {
                    Verdict::Pass
                }))
            },
        )
    };
    assert_eq!(run(swarm(Verdict::Change(json!("polite")))).await.answer(), Some(&json!("polite")));
    let rejected = run(swarm(Verdict::Reject("rude".into()))).await;
    assert_eq!((failure(&rejected).0, rejected.report().outputs.len()), (ErrorCode::Rejected, 0));
}

/// A tool that needs `cents` and `to`, behind a guard that takes the schema's word for their types.
fn paying(paid: &Calls, args: Value) -> SwarmBuilder {
    #[derive(Deserialize, serde::Serialize, JsonSchema)]
    struct Payment {
        cents: u64,
        to: String,
    }
    let paid = paid.clone();
    let pay = Connector::new("pay", move |payment: Payment| {
        paid.note("pay", json!(payment));
        async { Ok("paid") }
    });
    doing(&[("pay", args)], [pay]).before_call(async |call| {
        let is_large = call.args["cents"].as_u64().is_some_and(|cents| cents > 500);
        Ok(if is_large { Verdict::Reject("too much".into()) } else { Verdict::Pass })
    })
}

#[tokio::test]
async fn no_spelling_of_a_number_will_get_round_a_hook() {
    let paid = Calls::default();
    let quoted = |cents: &str| json!({"cents": cents, "to": "ann"});

    let stopped = run(paying(&paid, quoted("900"))).await;
    assert_eq!(results(&stopped, "a"), ["TOOL_REJECTED: too much"]);
    let fraction = run(paying(&paid, json!({"cents": 900.0, "to": "ann"}))).await;
    assert_eq!(results(&fraction, "a"), ["TOOL_REJECTED: too much"]);
    let replay = paying(&paid, quoted("900")).replay(stopped.recording()).unwrap();
    assert_eq!(replay.await.unwrap().status(), Status::Completed);

    let asked = run(paying(&paid, quoted("9")).ask(["pay"])).await;
    let edited = decide_all(asked, Decision::ApproveWith(quoted("900"))).await;
    assert_eq!(results(&edited, "a"), ["TOOL_REJECTED: too much"]);

    let completed = paying(&paid, json!({"cents": "900"})).before_call(async |mut call| {
        call.args["to"] = "ann".into();
        Ok(Verdict::Change(call.args))
    });
    let told = results(&run(completed).await, "a").remove(0);
    assert!(told.starts_with("TOOL_INVALID_ARGUMENTS") && told.contains("cents"), "{told}");

    assert_eq!(results(&run(paying(&paid, quoted("9"))).await, "a"), ["paid"]);
    assert_eq!(paid.args(), [json!({"cents": 9, "to": "ann"})]);
}

#[tokio::test]
async fn a_hooks_pause_holds_although_its_run_was_interrupted_during_the_preview() {
    let (seen, store) = (Calls::default(), MemoryStore::new());
    let (begun, mut previews) = tokio::sync::mpsc::unbounded_channel();
    let swarm = |send: Connector| {
        let swarm = doing(&[("send", json!({"n": 2.0}))], [send]).store(store.clone());
        swarm.before_call(async |_| Ok(Verdict::Pause("it is mail".into()))).build().unwrap()
    };
    let stalling = seen.tool("send").preview(move |_: Value| {
        begun.send(()).unwrap();
        std::future::pending()
    });
    let handle = swarm(stalling).run("Send.").id("r").start().await.unwrap();
    previews.recv().await.unwrap();
    assert_eq!(handle.shutdown(Duration::ZERO).await.status(), Status::Interrupted);

    let describe = async |args: BTreeMap<String, u32>| Ok(format!("{} mails", args["n"]));
    let resumed = swarm(seen.tool("send").preview(describe)).resume("r").await.unwrap();
    assert!(seen.names().is_empty());
    let [pause] = resumed.pauses() else { panic!("{resumed:?}") };
    assert_eq!(
        (pause.reason.as_deref(), pause.preview.as_deref()),
        (Some("it is mail"), Some("2 mails"))
    );
}
