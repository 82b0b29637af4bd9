//! Sleeps, signals and results that come later: a waiting run holds no task, and wakes once.

use std::time::Duration;

use korch::prelude::*;
use korch::{Message, Reply};
use tokio::time::{Instant, sleep};

use crate::support::{Calls, calls, codes, lone, own, results, run};

const HOUR: Duration = Duration::from_secs(3600);

/// One worker that makes these calls, a reply each, and then answers.
pub fn doing(steps: &[(&str, Value)], tools: impl IntoIterator<Item = Connector>) -> SwarmBuilder {
    let script =
        steps.iter().fold(ScriptedGateway::new(), |it, (tool, args)| it.call(*tool, args.clone()));
    let agent = WorkerAgent::new("a").tools(["*", "sleep", "wait_for"]);
    Swarm::builder().gateway(script.say("done").repeating()).connectors(tools).add(agent)
}

pub fn stored(swarm: SwarmBuilder) -> (Swarm, Runs) {
    let swarm = swarm.store(MemoryStore::new()).build().unwrap();
    (swarm.clone(), swarm.runs().unwrap())
}

pub fn supervise(swarm: &Swarm) {
    tokio::spawn(swarm.supervise().every(Duration::from_secs(10)).into_future());
}

pub async fn results_of(runs: &Runs, run: &str) -> Vec<String> {
    let transcript = runs.recording(run).await.unwrap().transcript("a");
    transcript
        .iter()
        .filter(|it| matches!(it, Message::Tool(_)))
        .map(|it| it.text().into())
        .collect()
}

#[tokio::test(start_paused = true)]
async fn a_short_sleep_keeps_its_run_live_comes_before_the_next_call_and_replays_at_once() {
    let made = Calls::default();
    let reply = calls([("sleep", json!({"duration": "40s"})), ("look", json!({}))]);
    let swarm = || {
        let model = ScriptedGateway::new().reply(reply.clone()).say("done");
        let agent = WorkerAgent::new("a").tools(["look", "sleep"]);
        Swarm::builder().gateway(model).connector(made.tool("look").read_only()).add(agent)
    };
    let began = Instant::now();
    let live = swarm().build().unwrap().run("Go.").start().await.unwrap();
    sleep(Duration::from_secs(39)).await;
    assert_eq!((live.report().pauses[0].kind, made.names().len()), (PauseKind::Timer, 0));
    let run = live.await;
    assert_eq!((run.status(), made.names().len()), (Status::Completed, 1));
    let replayed = swarm().replay(run.recording()).unwrap().await.unwrap();
    assert_eq!(replayed.report(), run.report());
    assert!((39..=41).contains(&began.elapsed().as_secs()));
}

#[tokio::test(start_paused = true)]
async fn a_long_sleep_rests_is_not_cut_short_and_is_woken_by_one_of_several_supervisors() {
    let made = Calls::default();
    let steps = [("sleep", json!({"duration": "3h"})), ("pay", json!({}))];
    let (swarm, runs) = stored(doing(&steps, [made.tool("pay")]));
    let asleep = swarm.run("Go.").id("r").await.unwrap();
    let pause = asleep.pauses()[0].clone();
    assert_eq!(runs.summary("r").await.unwrap().due_at, pause.until);
    assert_eq!(
        asleep.decide(&pause, Decision::Approve).await.unwrap_err().code,
        ErrorCode::Invalid
    );
    assert_eq!(asleep.resume().await.unwrap().pauses(), [pause]);

    let foreign = Swarm::builder().add(FnAgent::new("other", async |_| Ok(1))).store(runs.clone());
    for swarm in [&foreign.build().unwrap(), &swarm, &swarm, &swarm] {
        supervise(swarm);
    }
    sleep(3 * HOUR - Duration::from_secs(60)).await;
    let records = runs.read("r", 0, usize::MAX).await.unwrap().len();
    assert_eq!(runs.summary("r").await.unwrap().status, Status::Paused);
    sleep(Duration::from_secs(120)).await;
    assert_eq!(
        (runs.summary("r").await.unwrap().status, made.names().len()),
        (Status::Completed, 1)
    );
    let later = json!(runs.read("r", records, usize::MAX).await.unwrap()).to_string();
    assert_eq!(later.matches("opened").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn each_signal_ends_one_wait_however_early_and_a_late_one_is_kept_for_the_next() {
    let wait = ("wait_for", json!({"signal": "ci", "timeout": "1h"}));
    let (swarm, runs) = stored(doing(&[wait.clone(), wait.clone(), wait.clone(), wait], []));
    let waiting = swarm.run("Go.").id("r").await.unwrap();
    assert_eq!(waiting.pauses()[0].signal.as_deref(), Some("ci"));
    for (name, value) in [("ci", "first"), ("other", "never"), ("ci", "early")] {
        runs.signal("r", name, value).await.unwrap();
    }
    swarm.supervise().once().await.unwrap();
    assert_eq!(runs.stranded().await.unwrap(), []);
    sleep(2 * HOUR).await;
    runs.signal("r", "ci", "late").await.unwrap();
    swarm.supervise().once().await.unwrap();
    let timeout = "The timeout passed, and no signal came.";
    assert_eq!(results_of(&runs, "r").await, ["first", "early", timeout, "late"]);
    assert_eq!(runs.signal("r", "ci", ()).await.unwrap_err().code, ErrorCode::Invalid);
}

#[tokio::test(start_paused = true)]
async fn an_agents_own_code_waits_in_branches_and_items_with_no_store() {
    let waiter = own(AgentSpec::new("each").for_each("list"), |cx| {
        Box::pin(async move {
            let seconds = cx.input().item().and_then(Value::as_u64).unwrap_or_default();
            let (mut one, mut other) = (cx.branch("sleep")?, cx.branch("signal")?);
            let nap = one.sleep(Duration::from_secs(seconds));
            let (slept, signal) = tokio::join!(nap, other.wait_for("go", None));
            slept.and(signal).map(Option::unwrap_or_default)
        })
    });
    let list = FnAgent::new("list", async |_| Ok([5, 50, 7200]));
    let waiting = run(Swarm::builder().add(list).add(waiter).edge("list", "each")).await;
    let kinds: Vec<_> = waiting.pauses().iter().map(|pause| pause.kind).collect();
    assert_eq!(kinds, [PauseKind::Signal, PauseKind::Signal, PauseKind::Timer, PauseKind::Signal]);
    waiting.signal("go", 7).await.unwrap();
    sleep(2 * HOUR).await;
    assert_eq!(waiting.resume().await.unwrap().answer(), Some(&json!([7, 7, 7])));
}

#[tokio::test(start_paused = true)]
async fn a_sleeping_run_stops_at_once_and_a_supervisor_takes_it_and_its_threads_queue() {
    let (swarm, runs) = stored(doing(&[("sleep", json!({"duration": "50s"}))], []));
    let thread = swarm.thread("t");
    let first = crate::threads::under_way(&thread, "One.").await;
    let second = crate::threads::under_way(&thread, "Two.").await;
    assert_eq!(second.shutdown(HOUR).await.unwrap().status(), Status::Queued);
    let began = Instant::now();
    assert_eq!(first.shutdown(HOUR).await.unwrap().status(), Status::Interrupted);
    assert!(began.elapsed() < Duration::from_secs(1));
    swarm.supervise().label("user", "nobody").once().await.unwrap();
    assert_eq!(runs.stranded().await.unwrap().len(), 1);
    swarm.supervise().once().await.unwrap();
    assert_eq!(thread.unfinished().await.unwrap(), []);
}

/// A tool that notes its result's key, and ends as pending.
pub fn render(keys: &Calls, timeout: Duration) -> Connector {
    let keys = keys.clone();
    Connector::with_context("render", move |call, _: Value| {
        keys.note(&call.result_key().unwrap(), Value::Null);
        async move {
            sleep(Duration::from_secs(10)).await;
            Ok(ToolOutput::pending_for(timeout))
        }
    })
}

#[tokio::test(start_paused = true)]
async fn a_pending_call_gets_its_result_by_its_key_late_early_or_after_a_crash() {
    for (seconds, crashes) in [(100, false), (5, false), (5, true)] {
        let keys = Calls::default();
        let (swarm, runs) = stored(doing(&[("render", json!({}))], [render(&keys, HOUR)]));
        let live = swarm.run("Go.").id("r@1").start().await.unwrap();
        sleep(Duration::from_secs(seconds)).await;
        let key = keys.names().remove(0);
        for wrong in ["", "r@1", &key[1..]] {
            assert_eq!(
                runs.give_result(wrong, Ok("x")).await.unwrap_err().code,
                ErrorCode::RunNotFound
            );
        }
        runs.give_result(&key, Ok("the video")).await.unwrap();
        runs.give_result(&key, Ok("once more")).await.unwrap();
        drop(if crashes { live.shutdown(Duration::ZERO).await } else { live.await });
        swarm.supervise().once().await.unwrap();
        assert_eq!(
            (results_of(&runs, "r@1").await, keys.names().len()),
            (vec!["the video".into()], 1)
        );
        assert_eq!(runs.report("r@1").await.unwrap().in_doubt, []);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pending_call_is_in_doubt_once_its_result_is_given_up_but_not_after_an_error() {
    let keys = Calls::default();
    let twice = [("render", json!({})), ("render", json!({}))];
    let (swarm, runs) = stored(doing(&twice, [render(&keys, HOUR)]));
    let pending = swarm.run("Go.").await.unwrap();
    assert_eq!(
        (pending.pauses()[0].kind, pending.report().in_doubt.len()),
        (PauseKind::Pending, 0)
    );
    runs.give_result(&keys.names()[0], Err::<(), _>(ToolError::new("no disk"))).await.unwrap();
    let second = pending.resume().await.unwrap();
    assert_eq!(second.pauses()[0].kind, PauseKind::Pending);
    runs.cancel(second.id()).await.unwrap();
    assert_eq!(runs.report(second.id()).await.unwrap().in_doubt.len(), 1);

    let pending = swarm.run("Go.").await.unwrap();
    sleep(2 * HOUR).await;
    let late = pending.resume().await.unwrap();
    assert_eq!(
        (codes(&late, "a"), late.pauses()[0].kind),
        (vec!["TOOL_TIMEOUT".into()], PauseKind::InDoubt)
    );
}

#[tokio::test(start_paused = true)]
async fn waits_and_signals_past_their_limits_or_without_sense_are_refused() {
    let bad =
        ["soon", "-1", "11years", ""].map(|duration| ("sleep", json!({"duration": duration})));
    let steps =
        [&bad[..], &[("wait_for", json!({"signal": ""})), ("wait_for", json!({"signal": "x"}))]]
            .concat();
    let (swarm, runs) = stored(doing(&steps, []));
    let run = swarm.run("Go.").id("r").await.unwrap();
    assert_eq!(codes(&run, "a"), ["TOOL_INVALID_ARGUMENTS"; 5]);

    assert_eq!(runs.signal("none", "x", ()).await.unwrap_err().code, ErrorCode::RunNotFound);
    assert!(
        runs.signal("r", "x", "y".repeat(1 << 20)).await.unwrap_err().message.contains("1 MiB")
    );
    assert_eq!(runs.signal("r", "a\nb", ()).await.unwrap_err().code, ErrorCode::Invalid);
    let key = format!("{}-0@r", run.recording().origin().nonce);
    assert!(
        runs.give_result(&key, Ok("y".repeat(16 << 20)))
            .await
            .unwrap_err()
            .message
            .contains("16 MiB")
    );
    for _ in 0..10_000 {
        runs.signal("r", "y", ()).await.unwrap();
    }
    assert_eq!(runs.signal("r", "y", ()).await.unwrap_err().code, ErrorCode::LimitReached);
}

#[tokio::test]
async fn a_glob_mounts_no_wait_and_a_registered_tool_keeps_its_name() {
    let model = ScriptedGateway::new().reply(Reply::say("done"));
    drop(run(lone(&model, [])).await);
    assert!(model.requests()[0].tools.iter().all(|tool| tool.name == "ask_human"));

    let steps = [("sleep", json!({}))];
    let own = run(doing(&steps, [Calls::default().tool("sleep")])).await;
    assert_eq!(results(&own, "a"), ["sleep done"]);
    let replayed = doing(&steps, []).replay(own.recording()).unwrap().await.unwrap();
    assert_eq!(replayed.status(), Status::Completed, "{replayed:?}");
}
