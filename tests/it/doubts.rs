//! A side effect that may have taken effect is not made again without a person's decision.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures::FutureExt;
use korch::prelude::*;
use korch::{Message, Reply};

use crate::support::{Calls, brain, calls, costing, decide_all, lone, own, results, run};

/// A payment that never answers in time, unless it is told to be quick.
fn pay(made: &Calls) -> Connector {
    made.tool("pay").timeout(Duration::from_secs(10))
}

fn slow() -> Value {
    json!({"seconds": 60})
}

fn doubts(run: &Run) -> Vec<(&str, &str, Option<&Value>)> {
    run.report().in_doubt.iter().map(|it| (&*it.agent, &*it.tool, it.args.as_ref())).collect()
}

#[track_caller]
fn doubt_pause(run: &Run) -> &Pause {
    let [pause] = run.pauses() else { panic!("one pause should be open: {run:?}") };
    assert_eq!(pause.kind, PauseKind::InDoubt);
    pause
}

#[tokio::test(start_paused = true)]
async fn the_next_call_asks_whatever_its_arguments_and_the_rules() {
    for (decision, paid, left) in [
        (Decision::Approve, 3, 0),
        (Decision::Answer("it went through".into()), 2, 0),
        // The third call asks again, and is rejected too.
        (Decision::Reject(String::new()), 1, 1),
    ] {
        let made = Calls::default();
        let model = ScriptedGateway::new()
            .call("pay", slow())
            .call("pay", json!({"again": 1}))
            .call("pay", json!({"again": 2}))
            .say("done");
        let mut run = run(lone(&model, [pay(&made)]).allow(["pay"])).await;
        assert_eq!(doubts(&run), [("a", "pay", Some(&slow()))]);
        let pause = doubt_pause(&run);
        assert_eq!(
            (&pause.args, &pause.earlier),
            (&Some(json!({"again": 1})), &run.report().in_doubt)
        );
        while run.status() == Status::Paused {
            run = decide_all(run, decision.clone()).await;
        }
        assert_eq!(
            (run.status(), made.names().len(), doubts(&run).len()),
            (Status::Completed, paid, left)
        );
        let replayed = lone(&model, []).replay(run.recording()).unwrap().await.unwrap();
        assert_eq!(replayed.report(), run.report());
    }
}

#[tokio::test(start_paused = true)]
async fn whatever_leaves_a_call_without_a_known_end_is_a_doubt() {
    let tool = |error: fn() -> ToolError| {
        Connector::new("pay", move |_: Value| async move { Err::<(), _>(error()) })
    };
    for (pay, is_in_doubt) in [
        (tool(|| ToolError::with_code(ErrorCode::ToolConnectionLost, "gone")), true),
        (tool(|| ToolError::new("502").in_doubt()), true),
        (tool(|| panic!("in the middle")), true),
        (tool(|| ToolError::new("no such account")), false),
        (tool(|| ToolError::new("502").in_doubt()).idempotent(), false),
        (tool(|| ToolError::new("502").in_doubt()).read_only(), false),
    ] {
        let model = ScriptedGateway::new().call("pay", "{}").call("pay", "{}").say("done");
        let run = run(lone(&model, [pay])).await;
        assert_eq!(
            (run.status() == Status::Paused, doubts(&run).len() == 1),
            (is_in_doubt, is_in_doubt)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_later_call_of_the_same_reply_asks_even_if_it_was_approved() {
    let made = Calls::default();
    let model =
        ScriptedGateway::new().reply(calls([("pay", slow()), ("pay", json!({}))])).say("done");
    let run =
        decide_all(run(lone(&model, [pay(&made).destructive()])).await, Decision::Approve).await;
    assert_eq!((doubt_pause(&run).earlier.len(), made.names().len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_doubt_follows_the_work_into_a_delegate_a_round_and_a_follow_up() {
    let made = Calls::default();
    let swarm = |model: ScriptedGateway| Swarm::builder().gateway(model).connector(pay(&made));
    let payer = |id| WorkerAgent::new(id).tools(["pay"]);
    let twice = || {
        ScriptedGateway::new().agent("payer").call("pay", slow()).say("unsure").call("pay", "{}")
    };

    let task = json!({"task": "pay"});
    let model = twice()
        .agent("boss")
        .call("delegate_to_payer", task.clone())
        .call("delegate_to_payer", task);
    doubt_pause(
        &run(swarm(model).add(WorkerAgent::new("boss").delegates(["payer"])).add(payer("payer")))
            .await,
    );

    let looping =
        swarm(twice()).add(payer("payer")).edge_if("payer", "payer", |_| true).answer("payer");
    doubt_pause(&run(looping).await);

    for store in [None, Some(MemoryStore::new())] {
        let swarm = store.into_iter().fold(swarm(twice()).add(payer("payer")), SwarmBuilder::store);
        let swarm = swarm.build().unwrap();
        let first = swarm.run("Pay.").await.unwrap();
        let next = if swarm.runs().is_ok() {
            swarm.run("Again.").after(first.id())
        } else {
            first.follow_up("Again.")
        };
        let next = next.await.unwrap();
        assert_eq!(doubt_pause(&next).earlier[0].run.as_deref(), Some(first.id()));
    }
    assert_eq!(made.args(), vec![slow(); 4]);
}

#[tokio::test(start_paused = true)]
async fn one_items_doubt_holds_up_no_other() {
    let made = Calls::default();
    let model = brain(|request| {
        Ok(match request.messages {
            [told] if told.text().ends_with("60") => calls([("pay", slow())]),
            [_] => calls([("pay", json!({}))]),
            _ => Reply::say("done"),
        })
    });
    let swarm = Swarm::builder()
        .gateway(model)
        .connector(pay(&made))
        .add(FnAgent::new("list", async |_| Ok([60, 0])))
        .add(WorkerAgent::new("each").tools(["pay"]).for_each("list"))
        .edge("list", "each")
        .limits(Limits::default().concurrency(1));
    let run = run(swarm).await;
    assert_eq!((run.status(), doubts(&run).len(), made.names().len()), (Status::Completed, 1, 2));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_an_agents_own_code_drops_is_in_doubt() {
    let made = Calls::default();
    let impatient = own(AgentSpec::new("a").tools(["pay"]), |cx| {
        async {
            tokio::time::timeout(Duration::from_secs(1), cx.call_tool("pay", slow()))
                .await
                .unwrap_err();
            Ok(cx.call_tool("pay", "{}").await?.content.text.as_str().into())
        }
        .boxed()
    });
    let run = run(Swarm::builder().connector(pay(&made)).add(impatient)).await;
    assert_eq!((doubt_pause(&run).earlier.len(), made.names().len()), (1, 1));
}

#[tokio::test]
async fn a_fork_asks_before_it_repeats_its_original_and_pays_only_for_its_own_steps() {
    let made = Calls::default();
    let model = brain(|request| {
        Ok(costing(
            match request.messages.len() {
                1 => calls([("mail", json!({"to": "ann"}))]),
                3 => calls([("pay", json!({"cents": 5, "to": "ann"}))]),
                _ => Reply::say("done"),
            },
            100,
        ))
    });
    let original = run(lone(&model, [made.tool("mail"), made.tool("pay")])).await;

    let fork = original.fork(3).await.unwrap();
    assert_eq!(doubt_pause(&fork).earlier_result(), Some("pay done"));
    // A fork of the fork still knows what the first run did.
    doubt_pause(&fork.fork(3).await.unwrap());
    let fork = decide_all(fork, Decision::Reuse).await;
    assert_eq!((results(&fork, "a"), made.names().len()), (results(&original, "a"), 2));
    assert_eq!((original.usage().total_tokens(), fork.usage().total_tokens()), (330, 220));
    assert!(doubts(&fork).is_empty());

    let fork = decide_all(original.fork(3).await.unwrap(), Decision::Approve).await;
    assert_eq!((fork.status(), made.names().len()), (Status::Completed, 3));
}

#[tokio::test]
async fn a_fork_makes_another_call_unasked_and_asks_before_it_repeats_a_function() {
    let made = Calls::default();
    let model = ScriptedGateway::new()
        .call("pay", json!({"cents": 5}))
        .say("done")
        .call("pay", json!({"cents": 6}))
        .say("done");
    let original = run(lone(&model, [made.tool("pay")])).await;
    assert_eq!(original.fork(1).await.unwrap().status(), Status::Completed);

    let noted = made.clone();
    let publish = FnAgent::new("publish", move |_| {
        noted.note("publish", Value::Null);
        async { Ok(json!({"id": 7})) }
    });
    let fork = run(Swarm::builder().add(publish)).await.fork(0).await.unwrap();
    assert_eq!(decide_all(fork, Decision::Reuse).await.answer(), Some(&json!({"id": 7})));
    assert_eq!(made.names(), ["pay", "pay", "publish"]);
}

#[tokio::test]
async fn a_stuck_model_is_told_and_its_fourth_side_effect_asks() {
    let made = Calls::default();
    let model = brain(|_| Ok(calls([("send", json!({"to": "ann"}))])));
    let stuck = run(lone(&model, [made.tool("send")]).allow(["send"])).await;
    assert_eq!((stuck.pauses()[0].kind, made.names().len()), (PauseKind::Approval, 3));
    let notes =
        stuck.transcript("a").into_iter().filter(|said| matches!(said, Message::User(_))).skip(1);
    assert_eq!(notes.map(|note| note.text().contains("same result")).collect::<Vec<_>>(), [true]);

    let looking = run(lone(&model, [Calls::default().tool("send").read_only()])).await;
    assert_eq!(looking.error().unwrap().code, ErrorCode::LimitReached);
}

#[tokio::test(start_paused = true)]
async fn the_same_call_of_an_item_asks_in_the_next_round_and_in_a_follow_up() {
    let made = Calls::default();
    let model = brain(|request| {
        Ok(match request.messages {
            [told] if told.text().ends_with("60") => calls([("pay", slow())]),
            [_] => calls([("pay", json!({}))]),
            _ => Reply::say("done"),
        })
    });
    let swarm = || {
        let lists = Arc::new(AtomicUsize::new(0));
        // The item in doubt is the first one at first, and the second one after that.
        let list = move |_| {
            let items = if lists.fetch_add(1, Relaxed) == 0 { [60, 0] } else { [0, 60] };
            async move { Ok(items) }
        };
        Swarm::builder()
            .gateway(model.clone())
            .connector(pay(&made))
            .add(FnAgent::new("list", list))
            .add(WorkerAgent::new("each").tools(["pay"]).for_each("list"))
            .edge("list", "each")
    };
    let next_round = run(swarm().edge_if("each", "list", |_| true).answer("each")).await;
    let follow_up = run(swarm()).await.follow_up("Again.").await.unwrap();
    for run in [next_round, follow_up] {
        assert_eq!(doubt_pause(&run).path.root_item(), Some(1));
    }
    assert_eq!((made.args().len(), made.args().iter().filter(|it| **it == slow()).count()), (6, 2));
}

#[tokio::test]
async fn a_step_in_doubt_holds_up_the_next_of_its_name() {
    let stubborn = own(AgentSpec::new("a"), |cx| {
        async {
            let lost = async |_| Err::<(), _>(ToolError::new("502").in_doubt());
            cx.step("charge", lost).await.unwrap_err();
            cx.step("log", async |_| Ok(())).await?;
            Ok(cx.step("charge", async |_| Ok("twice".to_owned())).await?.into())
        }
        .boxed()
    });
    let run = run(Swarm::builder().add(stubborn)).await;
    assert_eq!(doubt_pause(&run).earlier[0].tool, "charge");
}

/// A stored run whose payment was cut off by a crash, and the swarm around any tool.
async fn crashed(made: &Calls) -> impl Fn(Connector) -> Swarm + use<> {
    let store = MemoryStore::new();
    let model = ScriptedGateway::new().call("pay", slow()).say("done").repeating();
    let swarm = move |pay| lone(&model, [pay]).store(store.clone()).build().unwrap();
    let run = swarm(pay(made)).run("Pay.").id("r");
    tokio::time::timeout(Duration::from_secs(1), run).await.unwrap_err();
    swarm
}

#[tokio::test(start_paused = true)]
async fn a_new_hint_or_description_does_not_end_a_doubt() {
    let made = Calls::default();
    let swarm = crashed(&made).await;
    let asked = swarm(pay(&made).idempotent()).resume("r").await.unwrap();
    asked.decide(doubt_pause(&asked), Decision::Approve).await.unwrap();

    let again = swarm(pay(&made).description("Pays in euros now.")).resume("r").await.unwrap();
    assert!(doubt_pause(&again).reason.as_ref().unwrap().contains("changed"));
    let ended = decide_all(again, Decision::Reject(String::new())).await;
    assert_eq!(
        (ended.status(), doubts(&ended).len(), made.names().len()),
        (Status::Completed, 1, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_fork_knows_of_a_lost_try_although_the_next_one_failed() {
    let refusing =
        Connector::new("pay", async |_: Value| Err::<(), _>(ToolError::new("duplicate")));
    let swarm = crashed(&Calls::default()).await(refusing);
    let ended = decide_all(swarm.resume("r").await.unwrap(), Decision::Approve).await;
    assert_eq!(ended.status(), Status::Completed);
    doubt_pause(&swarm.fork("r", 1).await.unwrap());
}

#[tokio::test]
async fn a_fork_knows_a_call_that_was_edited_or_made_after_it_and_tells_its_follow_ups() {
    let made = Calls::default();
    let model = brain(|request| {
        Ok(match request.messages.last() {
            Some(Message::User(_)) => calls([("pay", json!({"cents": 5}))]),
            _ => Reply::say("done"),
        })
    });
    let swarm = lone(&model, [made.tool("pay").destructive()]).store(MemoryStore::new());
    let swarm = swarm.build().unwrap();
    let original = swarm.run("Pay.").await.unwrap();
    let early = swarm.fork(original.id(), 1).await.unwrap();
    let original = decide_all(original, Decision::ApproveWith(json!({"cents": 4}))).await;

    let early = decide_all(early, Decision::Approve).await;
    let late = swarm.fork(original.id(), 1).await.unwrap();
    for fork in [early, late] {
        assert_eq!(doubt_pause(&fork).earlier[0].args, Some(json!({"cents": 4})));
        let fork = decide_all(fork, Decision::Reject(String::new())).await;
        let next = swarm.run("Again.").after(fork.id()).await.unwrap();
        assert_eq!(doubt_pause(&next).earlier_result(), Some("pay done"));
    }
    assert_eq!(made.names().len(), 1);
}
