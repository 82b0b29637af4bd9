//! Waits and pauses in a run that stays live: each is attended to while other things go on.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use korch::prelude::*;
use tokio::time::{sleep, timeout};

use crate::support::{Calls, calls, codes, own, run};
use crate::waits::{doing, stored};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

fn waiter(spec: AgentSpec) -> impl Agent {
    own(spec, |cx| Box::pin(async move { Ok(cx.wait_for("go", None).await?.into()) }))
}

fn busy() -> impl Agent {
    FnAgent::new("busy", async |_| {
        sleep(HOUR).await;
        Ok(())
    })
}

#[tokio::test(start_paused = true)]
async fn a_signal_wakes_a_parked_agent_while_another_works() {
    let swarm = Swarm::builder().add(waiter(AgentSpec::new("a"))).add(busy());
    let (swarm, runs) = stored(swarm);
    let live = swarm.run("Go.").id("r").start().await.unwrap();
    sleep(10 * SECOND).await;
    runs.signal("r", "go", 7).await.unwrap();
    sleep(10 * SECOND).await;
    assert_eq!(live.report().outputs.get("a"), Some(&json!(7)));
}

#[tokio::test(start_paused = true)]
async fn waits_that_begin_together_take_one_early_signal_each() {
    let list = FnAgent::new("list", async |_| {
        sleep(10 * SECOND).await;
        Ok([0, 0])
    });
    let each = waiter(AgentSpec::new("each").for_each("list"));
    let swarm = Swarm::builder().add(list).add(each).edge("list", "each");
    let (swarm, runs) = stored(swarm);
    let live = swarm.run("Go.").id("r").start().await.unwrap();
    runs.signal("r", "go", 1).await.unwrap();
    runs.signal("r", "go", 2).await.unwrap();
    assert_eq!(live.await.answer(), Some(&json!([1, 2])));
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_begins_after_a_signal_came_for_another_takes_the_next() {
    let late = own(AgentSpec::new("late"), |cx| {
        Box::pin(async move {
            cx.ask("Ready?").await?;
            Ok(cx.wait_for("go", None).await?.into())
        })
    });
    let (swarm, runs) = stored(Swarm::builder().add(late).add(waiter(AgentSpec::new("open"))));
    let paused = swarm.run("Go.").id("r").await.unwrap();
    runs.signal("r", "go", 1).await.unwrap();
    runs.signal("r", "go", 2).await.unwrap();
    runs.decide("r", &paused.pauses()[0], Decision::Answer("yes".into())).await.unwrap();
    assert_eq!(paused.resume().await.unwrap().answer(), Some(&json!({"late": 2, "open": 1})));
}

#[tokio::test(start_paused = true)]
async fn a_short_sleep_does_not_run_its_agent_again() {
    let starts = Arc::new(AtomicUsize::new(0));
    let counted = starts.clone();
    let poller = own(AgentSpec::new("a"), move |cx| {
        counted.fetch_add(1, Relaxed);
        Box::pin(async move {
            for seconds in [1, 30, 60].repeat(10) {
                cx.sleep(seconds * SECOND).await?;
            }
            Ok(Value::Null)
        })
    });
    let run = stored(Swarm::builder().add(poller)).0.run("Go.").await.unwrap();
    assert_eq!((run.status(), starts.load(Relaxed)), (Status::Completed, 1));
}

#[tokio::test(start_paused = true)]
async fn runs_that_poll_neither_starve_a_supervisor_nor_keep_a_single_pass_going() {
    let polled = Calls::default();
    let noted = polled.clone();
    let poller = own(AgentSpec::new("a"), move |cx| {
        let noted = noted.clone();
        Box::pin(async move {
            cx.sleep(HOUR).await?;
            noted.note(cx.run_id(), Value::Null);
            for _ in 0..200 {
                cx.sleep(30 * SECOND).await?;
            }
            Ok(Value::Null)
        })
    });
    let (swarm, runs) = stored(Swarm::builder().add(poller));
    for id in ["one", "other"] {
        drop(swarm.run("Go.").id(id).await.unwrap());
    }
    sleep(2 * HOUR).await;
    let supervisor = swarm.supervise().at_once(1).every(SECOND);
    supervisor.until(sleep(20 * SECOND), SECOND).await.unwrap();
    assert!(["one", "other"].iter().all(|id| polled.names().contains(&id.to_string())));

    sleep(60 * SECOND).await;
    timeout(90 * SECOND, swarm.supervise().once()).await.unwrap().unwrap();
    for id in ["one", "other"] {
        let run = runs.summary(id).await.unwrap();
        assert_eq!((run.status, run.due_at.is_some()), (Status::Paused, true));
    }
}

/// Notes each notice, of which the first `failures` fail.
fn paging(swarm: SwarmBuilder, tries: &Calls, failures: usize) -> SwarmBuilder {
    let tries = tries.clone();
    swarm.notify(move |_, _| {
        tries.note("notice", Value::Null);
        let is_down = tries.names().len() <= failures;
        async move { if is_down { Err(ToolError::new("the pager is down")) } else { Ok(()) } }
    })
}

#[tokio::test(start_paused = true)]
async fn a_failed_notice_is_repeated_while_the_run_is_live() {
    let tries = Calls::default();
    let pay = Calls::default().tool("pay").destructive();
    let swarm = doing(&[("pay", json!({}))], [pay]).add(busy());
    let _live = stored(paging(swarm, &tries, 2)).0.run("Go.").start().await.unwrap();
    for expected in [1, 2, 3, 3] {
        sleep(29 * SECOND).await;
        assert_eq!(tries.names().len(), expected);
    }
}

#[tokio::test]
async fn a_replay_tells_nobody() {
    let swarm = || doing(&[("pay", json!({}))], [Calls::default().tool("pay").destructive()]);
    let (paused, tries) = (run(swarm()).await, Calls::default());
    let replayed = paging(swarm(), &tries, 0).replay(paused.recording()).unwrap().await.unwrap();
    assert_eq!((replayed.status(), tries.names().len()), (Status::Paused, 0));
}

#[tokio::test(start_paused = true)]
async fn a_pause_behind_a_sleep_or_a_long_call_reaches_the_handler_and_people_in_time() {
    for first in [("sleep", json!({"duration": "50s"})), ("build", json!({"seconds": 50}))] {
        let swarm = || {
            let model = ScriptedGateway::new().reply(calls([first.clone(), ("pay", json!({}))]));
            let tools = ["build", "pay"].map(|name| Calls::default().tool(name));
            Swarm::builder()
                .gateway(model.say("done"))
                .connectors(tools)
                .add(WorkerAgent::new("a").tools(["*", "sleep"]))
                .ask([Rule::from("pay").expires(20 * SECOND)])
        };
        let tries = Calls::default();
        let handled = paging(swarm(), &tries, 0).on_pause(async |_, _| Decision::Approve);
        assert_eq!((&*codes(&run(handled).await, "a")[1], tries.names().len()), ("pay done", 0));

        let _live = stored(paging(swarm(), &tries, 0)).0.run("Go.").start().await.unwrap();
        sleep(5 * SECOND).await;
        assert_eq!(tries.names().len(), 1);
    }
}
