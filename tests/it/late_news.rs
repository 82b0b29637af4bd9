//! What is learnt of a call after it was given up: a result that comes late, or a look-up's answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use korch::prelude::*;
use korch::{Message, Reply};
use tokio::time::sleep;

use crate::support::{Calls, brain, calls, codes, decide_all, lone, own, results, run};
use crate::waits::{doing, render, results_of, stored};

const HOUR: Duration = Duration::from_secs(3600);

/// A payment that times out, and whose look-up says from its second time on that it was made.
fn slow_to_confirm(made: &Calls) -> Connector {
    let looks = Arc::new(AtomicUsize::new(0));
    made.tool("pay").timeout(Duration::from_secs(10)).reconcile(move |_, _: Value| {
        let is_first = looks.fetch_add(1, Relaxed) == 0;
        async move { Ok(if is_first { Reconciled::Unknown } else { Reconciled::done("paid") }) }
    })
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_found_done_holds_up_the_rest_of_the_reply() {
    let (made, first) = (Calls::default(), json!({"seconds": 60}));
    let again = [("pay", json!({"n": 2})), ("pay", json!({"n": 3})), ("pay", first.clone())];
    let model = ScriptedGateway::new().call("pay", first).reply(calls(again));
    let model = model.call("pay", json!({"n": 2})).say("done");
    let run = run(lone(&model, [slow_to_confirm(&made)])).await;
    assert_eq!(
        codes(&run, "a"),
        ["TOOL_TIMEOUT", "TOOL_REJECTED", "TOOL_REJECTED", "paid", "pay done"]
    );
    assert_eq!((made.names().len(), run.report().in_doubt.len()), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_a_branch_has_found_done_is_not_repeated_unasked() {
    let made = Calls::default();
    let agent = own(AgentSpec::new("a").tools(["pay"]), |cx| {
        Box::pin(async move {
            cx.call_tool("pay", json!({"seconds": 60})).await?;
            cx.branch("other")?.call_tool("pay", json!({"n": 2})).await?;
            Ok(json!(cx.call_tool("pay", json!({"seconds": 60})).await?.content.text))
        })
    });
    let asked = run(Swarm::builder().connector(slow_to_confirm(&made)).add(agent)).await;
    assert_eq!(asked.pauses()[0].earlier_result(), Some("paid"));
    assert_eq!(decide_all(asked, Decision::Reuse).await.answer(), Some(&json!("paid")));
    assert_eq!(made.names().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_result_ends_the_doubt_about_a_call_that_was_cut_off_even_after_an_approval() {
    for is_approved in [false, true] {
        let keys = Calls::default();
        let (swarm, runs) = stored(doing(&[("render", json!({}))], [render(&keys, HOUR)]));
        let live = swarm.run("Go.").id("r").start().await.unwrap();
        sleep(Duration::from_secs(5)).await;
        let asked = live.shutdown(Duration::ZERO).await.resume().await.unwrap();
        assert_eq!(asked.pauses()[0].kind, PauseKind::InDoubt);
        if is_approved {
            runs.decide("r", &asked.pauses()[0], Decision::Approve).await.unwrap();
        }
        runs.give_result(&keys.names()[0], Ok("the video")).await.unwrap();
        swarm.supervise().once().await.unwrap();
        assert_eq!(results_of(&runs, "r").await, ["the video"]);
        assert_eq!((keys.names().len(), runs.report("r").await.unwrap().in_doubt.len()), (1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_that_was_given_before_the_calls_timeout_counts() {
    let keys = Calls::default();
    let tool = render(&keys, HOUR).timeout(Duration::from_secs(8));
    let (swarm, runs) = stored(doing(&[("render", json!({}))], [tool]));
    let live = swarm.run("Go.").start().await.unwrap();
    sleep(Duration::from_secs(5)).await;
    runs.give_result(&keys.names()[0], Ok("the video")).await.unwrap();
    assert_eq!(results(&live.await, "a"), ["the video"]);
}

#[tokio::test(start_paused = true)]
async fn a_result_that_was_given_up_answers_the_next_call_whether_or_not_that_has_asked() {
    for has_asked in [false, true] {
        let keys = Calls::default();
        let twice = [("render", json!({})), ("render", json!({}))];
        let (swarm, runs) = stored(doing(&twice, [render(&keys, HOUR)]));
        let mut run = swarm.run("Go.").await.unwrap();
        sleep(2 * HOUR).await;
        if has_asked {
            run = run.resume().await.unwrap();
            run.decide(&run.pauses()[0], Decision::Approve).await.unwrap();
        }
        runs.give_result(&keys.names()[0], Ok("the video")).await.unwrap();
        let run = run.resume().await.unwrap();
        assert_eq!(codes(&run, "a"), ["TOOL_TIMEOUT", "the video"]);
        assert_eq!((keys.names().len(), run.report().in_doubt.len()), (1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_that_an_earlier_turn_got_too_late_answers_the_next_turns_call() {
    let keys = Calls::default();
    let model = brain(|request| match request.messages.last() {
        Some(Message::User(_)) => Ok(calls([("render", json!({}))])),
        _ => Ok(Reply::say("done")),
    });
    let (swarm, runs) = stored(lone(&model, [render(&keys, HOUR)]));
    let first = swarm.thread("t").send("One.").await.unwrap();
    sleep(2 * HOUR).await;
    runs.give_result(&keys.names()[0], Ok("the video")).await.unwrap();
    assert_eq!(first.resume().await.unwrap().status(), Status::Completed);
    let second = swarm.thread("t").send("Two.").await.unwrap();
    assert_eq!(codes(&second, "a"), ["TOOL_TIMEOUT", "the video"]);
}

#[tokio::test(start_paused = true)]
async fn credentials_in_a_late_result_reach_the_store_only_under_reveal() {
    let address = "postgres://ann:sesame@db/shop";
    for is_revealed in [false, true] {
        for result in [Ok(address), Err(ToolError::new(address))] {
            let keys = Calls::default();
            let swarm = doing(&[("render", json!({}))], [render(&keys, HOUR)]);
            let (swarm, runs) = stored(if is_revealed { swarm.reveal(["render"]) } else { swarm });
            let pending = swarm.run("Go.").id("r").await.unwrap();
            runs.give_result(&keys.names()[0], result).await.unwrap();
            assert_eq!(pending.resume().await.unwrap().status(), Status::Completed);
            let records = json!(runs.read("r", 0, usize::MAX).await.unwrap()).to_string();
            assert_eq!(records.contains("sesame"), is_revealed);
            assert_eq!(results_of(&runs, "r").await[0].contains("sesame"), is_revealed);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_pending_call_that_its_agent_drops_is_in_doubt_and_its_waits_are_withdrawn() {
    let keys = Calls::default();
    let builder = || {
        let impatient = own(AgentSpec::new("a").tools(["render"]), |cx| {
            Box::pin(async move {
                let (mut job, mut wait) = (cx.branch("job")?, cx.branch("wait")?);
                let mut timer = cx.branch("timer")?;
                tokio::select! {
                    biased;
                    result = job.call_tool("render", json!({})) => result.map(|_| json!("result")),
                    signal = wait.wait_for("ok", None) => signal.map(|_| json!("signal")),
                    slept = timer.sleep(Duration::from_secs(30)) => slept.map(|()| json!("timer")),
                }
            })
        });
        Swarm::builder().connector(render(&keys, HOUR)).add(impatient)
    };
    let next = own(AgentSpec::new("next"), |cx| {
        Box::pin(async move { Ok(cx.wait_for("ok", None).await?.into()) })
    });
    let waiting = run(builder().add(next).edge("a", "next")).await;
    let agents: Vec<_> = waiting.pauses().iter().map(|pause| &*pause.agent).collect();
    assert_eq!(agents, ["next"]);

    let ended = run(builder()).await;
    assert_eq!((ended.answer(), ended.report().in_doubt.len()), (Some(&json!("timer")), 1));
    let replayed = builder().replay(ended.recording()).unwrap().await.unwrap();
    assert_eq!(replayed.report(), ended.report());
    drop(ended.follow_up("Again.").await.unwrap());
    assert_eq!(keys.names().len(), 2, "one for each run, and none for the follow-up");
}
