//! Events, cancelling, dropping and stopping a run.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use korch::prelude::*;
use korch::{Delta, Reply};
use tokio::time::sleep;

use crate::support::*;

/// Makes two calls of ten seconds each.
fn two_calls(seen: &Calls) -> Swarm {
    let gateway = brain(|request| {
        Ok(if request.messages.len() < 5 {
            calls([("work", json!({"seconds": 10}))])
        } else {
            Reply::say("done")
        })
    });
    lone(&gateway, [seen.tool("work")]).store(MemoryStore::new()).build().unwrap()
}

async fn after_a_second(swarm: &Swarm) -> korch::RunHandle {
    let live = swarm.run("go").id("r1").start().await.unwrap();
    sleep(Duration::from_secs(1)).await;
    live
}

async fn status_later(swarm: &Swarm) -> Status {
    sleep(Duration::from_secs(100)).await;
    swarm.runs().unwrap().report("r1").await.unwrap().status
}

#[tokio::test]
async fn events_tell_the_run_in_order() {
    let work = Connector::with_context("work", |call, _: Value| async move {
        call.progress("halfway");
        Ok(())
    });
    let swarm =
        lone(&ScriptedGateway::new().call("work", json!({})).say("done"), [work]).build().unwrap();
    let events: Vec<_> =
        swarm.run("go").id("r").start().await.unwrap().map(|event| json!(event)).collect().await;
    let kinds: Vec<_> = events.iter().map(|event| event["type"].as_str().unwrap()).collect();
    assert_eq!(
        kinds,
        [
            "agent_started",
            "replied",
            "tool_called",
            "tool_notice",
            "tool_returned",
            "text_delta",
            "replied",
            "agent_ended",
            "run_stopped"
        ]
    );
    assert_eq!(
        events[5],
        json!({"run": "r", "agent": "a", "path": "a", "type": "text_delta", "text": "done"})
    );
}

#[tokio::test]
async fn a_secret_that_comes_in_pieces_reaches_no_listener() {
    let gateway = brain(|request| {
        ["key: sk-li", "ve-012", "3456789, not sk", "y or sk-"]
            .into_iter()
            .for_each(|piece| request.emit(Delta::Text(piece)));
        Ok(Reply::say("done"))
    });
    let live = lone(&gateway, [])
        .secret("sk-live-0123456789")
        .build()
        .unwrap()
        .run("go")
        .start()
        .await
        .unwrap();
    let texts = live.map(|event| json!(event)["text"].as_str().unwrap_or_default().to_owned());
    assert_eq!(texts.collect::<String>().await, "key: [korch:masked], not sky or sk-");
}

#[tokio::test(start_paused = true)]
async fn dropping_a_run_stops_it_unless_it_was_detached() {
    for (detached, status, made) in [(false, Status::Interrupted, 1), (true, Status::Completed, 2)]
    {
        let seen = Calls::default();
        let swarm = two_calls(&seen);
        let live = after_a_second(&swarm).await;
        if detached {
            live.detach();
        } else {
            drop(live)
        }
        assert_eq!((status_later(&swarm).await, seen.names().len()), (status, made));
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_run_is_over_for_good_whoever_cancels() {
    for from_elsewhere in [false, true] {
        let seen = Calls::default();
        let swarm = two_calls(&seen);
        let live = after_a_second(&swarm).await;
        let run = if from_elsewhere {
            swarm.runs().unwrap().cancel("r1").await.unwrap();
            live.await
        } else {
            live.cancel().await
        };
        assert_eq!(
            (run.status(), status_later(&swarm).await, seen.names().len()),
            (Status::Cancelled, Status::Cancelled, 1)
        );
        assert_eq!(run.resume().await.unwrap_err().code, ErrorCode::RunCancelled);
    }
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_lets_the_call_in_flight_end_if_it_can() {
    for (grace, next) in [(60, Status::Completed), (2, Status::Paused)] {
        let seen = Calls::default();
        let run =
            after_a_second(&two_calls(&seen)).await.shutdown(Duration::from_secs(grace)).await;
        assert_eq!((run.status(), seen.names().len()), (Status::Interrupted, 1));
        assert_eq!(run.resume().await.unwrap().status(), next);
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_has_one_driver_one_id_and_one_end() {
    let seen = Calls::default();
    let swarm = two_calls(&seen);
    let live = after_a_second(&swarm).await;
    assert_eq!(swarm.resume("r1").await.unwrap_err().code, ErrorCode::RunBusy);
    assert_eq!(swarm.run("again").id("r1").await.unwrap_err().code, ErrorCode::RunExists);
    assert_eq!(swarm.resume("r2").await.unwrap_err().code, ErrorCode::RunNotFound);
    assert_eq!(swarm.run("next").after("r1").await.unwrap_err().code, ErrorCode::Invalid);
    let report = live.await.report().clone();
    assert_eq!((swarm.resume("r1").await.unwrap().report(), seen.names().len()), (&report, 2));
}

#[tokio::test]
async fn a_resume_refuses_other_edges_only_for_an_agent_that_has_started() {
    let gateway = ScriptedGateway::new().call("ask_human", json!({"question": "?"}));
    let swarm =
        lone(&gateway, []).add(WorkerAgent::new("b")).edge("a", "b").store(MemoryStore::new());
    let id = run(swarm.clone()).await.id().to_owned();
    let with_c = |from, to| {
        swarm.clone().add(WorkerAgent::new("c")).edge(from, to).build().unwrap().resume(&id)
    };
    assert!(with_c("c", "a").await.unwrap_err().message.contains("agent `a` has started"));
    assert_eq!(with_c("b", "c").await.unwrap().status(), Status::Paused);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_swarm_serves_many_runs_and_keeps_nothing_of_them() {
    let gateway = brain(|request| {
        Ok(if request.messages.len() == 1 {
            calls([("t", json!({}))])
        } else {
            Reply::say(request.messages[0].text())
        })
    });
    let (swarm, token) =
        (lone(&gateway, [Calls::default().tool("t")]).build().unwrap(), Arc::new(()));
    let tasks: Vec<_> = (0..500)
        .map(|n| tokio::spawn(swarm.run(n.to_string()).with(token.clone()).into_future()))
        .collect();
    for (n, task) in tasks.into_iter().enumerate() {
        assert_eq!(task.await.unwrap().unwrap().answer_as(), Ok(n.to_string()));
    }
    assert_eq!(Arc::strong_count(&token), 1);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_after_a_decision_ends_while_one_agent_waits_and_another_works() {
    let seen = Calls::default();
    let gateway = ScriptedGateway::new()
        .agent("a")
        .call("ask_human", json!({"question": "?"}))
        .say("asked")
        .agent("quick")
        .call("t", json!({"seconds": 2}))
        .agent("slow")
        .call("t", json!({"seconds": 9}));
    let swarm =
        ["quick", "slow"].into_iter().fold(lone(&gateway, [seen.tool("t")]), |swarm, id| {
            swarm.add(WorkerAgent::new(id).tools(["t"])).edge("a", id)
        });
    let paused = run(swarm).await;
    paused.decide(&paused.pauses()[0], Decision::Answer("yes".into())).await.unwrap();
    let live = paused.resume().start().await.unwrap();
    sleep(Duration::from_secs(1)).await;
    let stopped = live.shutdown(Duration::from_secs(60)).await;
    assert_eq!(stopped.status(), Status::Interrupted);
    assert_eq!(results(&stopped, "slow"), ["t done"]);
}

#[tokio::test]
async fn a_resume_does_not_go_on_without_an_agent_that_is_at_work() {
    let helper = || WorkerAgent::new("helper").tools(["ask_human"]);
    let boss = || WorkerAgent::new("boss");
    for (calling, tool) in [
        (boss().handoffs(["helper"]), "transfer_to_helper"),
        (boss().delegates(["helper"]), "delegate_to_helper"),
    ] {
        let gateway = ScriptedGateway::new()
            .call(tool, json!({"task": "ask"}))
            .call("ask_human", json!({"question": "?"}))
            .say("done")
            .say("done");
        let empty = Swarm::builder().gateway(gateway).store(MemoryStore::new());
        let whole = empty.clone().add(calling).add(helper());
        let paused = run(whole.clone()).await;
        paused.decide(&paused.pauses()[0], Decision::Answer("yes".into())).await.unwrap();
        let without = empty.add(boss()).build().unwrap().resume(paused.id()).await.unwrap();
        assert!(failure(&without).1.contains("bring it back"));
        let restored = whole.build().unwrap().resume(paused.id()).await.unwrap();
        assert_eq!(restored.status(), Status::Completed);
    }

    let gateway =
        ScriptedGateway::new().agent("helper").call("ask_human", json!({"question": "?"}));
    let empty =
        Swarm::builder().gateway(gateway.agent("boss").say("done")).store(MemoryStore::new());
    let paused = run(empty.clone().add(boss()).add(helper())).await;
    let on_call = empty.add(boss().delegates(["helper"])).add(helper()).build().unwrap();
    assert!(
        on_call.resume(paused.id()).await.unwrap_err().message.contains("`helper` has started")
    );
}

#[tokio::test]
async fn a_resume_refuses_other_edges_inside_a_nested_swarm_that_has_started() {
    let gateway = ScriptedGateway::new()
        .call("delegate_to_team", json!({"task": "ask"}))
        .call("ask_human", json!({"question": "?"}));
    let team = lone(&gateway, []).add(WorkerAgent::new("b"));
    let boss = WorkerAgent::new("boss").delegates(["team"]);
    let outer = Swarm::builder().gateway(gateway).store(MemoryStore::new()).add(boss);
    let with = |from, to| outer.clone().add(SwarmAgent::new("team", team.clone().edge(from, to)));
    let paused = run(with("a", "b")).await;
    let resume = |from, to| with(from, to).build().unwrap().resume(paused.id());
    assert!(resume("b", "a").await.unwrap_err().message.contains("`team` has started"));
    assert_eq!(resume("a", "b").await.unwrap().pauses(), paused.pauses());
}
