//! Who decided, for how long a decision holds, who is told, and doubts that settle themselves.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use korch::prelude::*;
use korch::{BuildError, Message, Reply};
use tokio::time::sleep;

use crate::support::{Calls, brain, calls, codes, lone, results, run};
use crate::threads::{answer, desk, two_desks};
use crate::waits::{doing, results_of, stored, supervise};

const HOUR: Duration = Duration::from_secs(3600);

fn payments(count: usize) -> Reply {
    Reply::calling((0..count).map(|n| korch::ToolCall::new("pay", json!({"n": n}))))
}

#[tokio::test]
async fn the_report_and_the_events_say_who_decided() {
    let swarm = || doing(&[("pay", json!({}))], [Calls::default().tool("pay").destructive()]);
    let paused = run(swarm()).await;
    let pause = paused.pauses()[0].clone();
    assert!(paused.decide(&pause, Decision::Approve.by("")).await.is_err());
    paused.decide(&pause, Decision::Approve.by("carol")).await.unwrap();
    let by_hand = paused.resume().await.unwrap();
    let handled = run(swarm().on_pause(async |_, _| Decision::Approve.by("carol"))).await;
    for run in [by_hand, handled] {
        let [decided] = &run.report().decisions[..] else { panic!("{run:?}") };
        assert_eq!((decided.by.as_deref(), decided.tool.as_deref()), (Some("carol"), Some("pay")));
        assert!(decided.at.abs_diff(korch::journal::now()) < 60_000);
        let is_it = |event: &Event| matches!(&event.kind, EventKind::PauseEnded { by, .. } if *by == decided.by);
        assert!(run.recording().events().iter().any(is_it));
    }
}

#[tokio::test]
async fn always_covers_the_calls_that_wait_and_later_ones_but_no_other_tool_run_or_fork() {
    for store in [None, Some(MemoryStore::new())] {
        let made = Calls::default();
        let model = ScriptedGateway::new().reply(payments(3)).call("pay", json!({"n": 9}));
        let model =
            model.call("wipe", json!({})).call("pay", json!({"n": 10})).say("done").repeating();
        let swarm = lone(&model, [made.tool("pay"), made.tool("wipe").destructive()]).ask(["pay"]);
        let swarm = store.into_iter().fold(swarm, SwarmBuilder::store).build().unwrap();
        let paused = swarm.run("Pay.").await.unwrap();
        paused.decide(&paused.pauses()[1], Decision::ApproveAlways).await.unwrap();
        let paused = paused.resume().await.unwrap();
        assert_eq!((paused.pauses()[0].tool.as_deref(), made.names().len()), (Some("wipe"), 4));

        assert_eq!(swarm.run("Pay.").await.unwrap().pauses().len(), 3);
        let fork = paused.fork(paused.recording().steps().len()).await.unwrap();
        let fork = crate::support::decide_all(fork, Decision::Reject(String::new())).await;
        assert_eq!(fork.pauses()[0].args, Some(json!({"n": 10})));
    }
}

#[tokio::test]
async fn always_lasts_for_its_thread_while_the_tool_stays_as_it_was_shown() {
    let made = Calls::default();
    let [swarm, other] = two_desks(&made);
    let paused = swarm.thread("t").send("!wipe").await.unwrap();
    paused.decide(&paused.pauses()[0], Decision::ApproveAlways).await.unwrap();
    answer(paused.resume().await);
    answer(other.thread("t").send("again !wipe").await);
    assert_eq!(other.thread("u").send("!wipe").await.unwrap().status(), Status::Paused);

    let changed =
        lone(&crate::threads::parrot(), [made.tool("wipe").destructive().description("More.")]);
    let changed = changed.store(swarm.runs().unwrap()).build().unwrap();
    assert_eq!(changed.thread("t").send("!wipe").await.unwrap().status(), Status::Paused);
    assert_eq!(made.names().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn neither_always_nor_all_settles_a_doubt_or_passes_a_hook() {
    let made = Calls::default();
    let slow = ("pay", json!({"seconds": 999}));
    let (swarm, runs) = stored(doing(&[slow.clone(), slow], [made.tool("pay").destructive()]));
    let paused = swarm.run("Pay.").id("r").await.unwrap();
    paused.decide(&paused.pauses()[0], Decision::ApproveAlways).await.unwrap();
    let in_doubt = paused.resume().await.unwrap().pauses()[0].clone();
    assert_eq!(in_doubt.kind, PauseKind::InDoubt);
    assert!(runs.decide("r", &in_doubt, Decision::ApproveAlways).await.is_err());
    assert_eq!(runs.decide_all("r", Decision::Approve).await.unwrap(), []);
    assert_eq!(runs.decide_all("r", Decision::Reject("no".into())).await.unwrap(), [in_doubt]);

    let hooked = desk(&made).before_call(async |_| Ok(Verdict::Pause("look".into())));
    let paused = hooked.build().unwrap().run("!wipe").await.unwrap();
    assert!(paused.decide(&paused.pauses()[0], Decision::ApproveAlways).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn past_its_deadline_a_decision_is_refused_and_the_call_rejected() {
    let made = Calls::default();
    let swarm =
        || doing(&[("pay", json!({}))], [made.tool("pay")]).ask([Rule::from("pay").expires(HOUR)]);
    let (kept, runs) = stored(swarm());
    let [timely, late] =
        [kept.run("Pay.").await.unwrap(), kept.run("Pay.").id("late").await.unwrap()];
    timely.decide(&timely.pauses()[0], Decision::Approve).await.unwrap();
    sleep(2 * HOUR).await;
    let refusal = late.decide(&late.pauses()[0], Decision::Approve).await.unwrap_err();
    assert_eq!(refusal.code, ErrorCode::PauseExpired);
    kept.supervise().once().await.unwrap();
    assert_eq!(made.names().len(), 1);
    assert!(results_of(&runs, "late").await[0].starts_with("TOOL_REJECTED: nobody decided"));

    let unanswered = run(swarm().on_pause(|_, _| std::future::pending::<Decision>())).await;
    assert_eq!(codes(&unanswered, "a"), ["TOOL_REJECTED"]);
    let refused =
        |swarm: SwarmBuilder| swarm.build().map(drop).map_err(|it: BuildError| it.to_string());
    assert!(
        refused(swarm().allow([Rule::from("pay").expires(HOUR)])).unwrap_err().contains("`ask`")
    );
    assert!(refused(swarm().ask([Rule::from("pay").expires(Duration::ZERO)])).is_err());
}

#[tokio::test(start_paused = true)]
async fn people_are_told_of_each_pause_until_that_works_but_not_of_one_settled_at_once() {
    let (told, is_down) = (Calls::default(), Arc::new(AtomicBool::new(true)));
    let model = ScriptedGateway::new().reply(payments(3)).say("done").repeating();
    let notify = {
        let (told, is_down) = (told.clone(), is_down.clone());
        move |_, pause: Pause| {
            let is_down = is_down.load(Relaxed);
            pause.args.into_iter().filter(|_| !is_down).for_each(|args| told.note("told", args));
            async move { if is_down { Err(ToolError::new("the pager is down")) } else { Ok(()) } }
        }
    };
    let (swarm, runs) =
        stored(lone(&model, [Calls::default().tool("pay").destructive()]).notify(notify));
    let paused = swarm.run("Pay.").await.unwrap();
    assert!(paused.report().warnings[0].contains("the pager is down"));
    is_down.store(false, Relaxed);
    supervise(&swarm);
    sleep(HOUR).await;
    assert_eq!(json!(told.args()), json!([{"n": 0}, {"n": 1}, {"n": 2}]));
    assert_eq!(runs.summary(paused.id()).await.unwrap().due_at, None);

    answer(swarm.run("Pay.").on_pause(async |_, _| Decision::Approve).await);
    assert_eq!(told.args().len(), 3);
    let slow = async |_, _| {
        sleep(HOUR).await;
        Decision::Approve
    };
    answer(swarm.run("Pay.").on_pause(slow).await);
    assert_eq!(told.args().len(), 6);
}

/// A bank that takes `seconds` to answer, books a payment at once if it is `booked`, and can say so.
fn bank(ledger: &Calls, can_tell: &Arc<AtomicBool>) -> Connector {
    let (writer, reader, can_tell) = (ledger.clone(), ledger.clone(), can_tell.clone());
    let pay = Connector::with_context("pay", move |call, args: Value| {
        let is_first = writer.names().is_empty();
        let is_booked = args["booked"] == true || !is_first;
        writer.note(&if is_booked { call.idempotency_key().unwrap() } else { "lost".into() }, args);
        async move {
            sleep(if is_first { HOUR } else { Duration::ZERO }).await;
            Ok("paid")
        }
    });
    pay.reconcile(move |call, _: Value| {
        let is_booked = reader.names().contains(&call.idempotency_key().unwrap());
        std::future::ready(match (can_tell.load(Relaxed), is_booked) {
            (false, _) => Err(ToolError::new("the bank is down")),
            (true, true) => Ok(Reconciled::done("paid earlier")),
            (true, false) => Ok(Reconciled::NotDone),
        })
    })
}

/// Pays once for each message, with that as its arguments.
fn payer(ledger: &Calls, can_tell: &Arc<AtomicBool>) -> Swarm {
    let model = brain(|request| match request.messages.last() {
        Some(Message::User(said)) => Ok(calls([("pay", said.text.parse().unwrap())])),
        _ => Ok(Reply::say("done")),
    });
    stored(lone(&model, [bank(ledger, can_tell)])).0
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_can_look_a_call_up_settles_a_timeout_and_a_crash() {
    for (booked, crashes, can_tell, result, tries) in [
        (true, false, true, "paid earlier", 1),
        (false, false, true, "TOOL_EXECUTION_FAILED", 1),
        (true, true, true, "paid earlier", 1),
        (false, true, true, "paid", 2),
        (true, true, false, "", 1),
    ] {
        let ledger = Calls::default();
        let swarm = payer(&ledger, &Arc::new(can_tell.into()));
        let live = swarm.run(json!({"booked": booked}).to_string()).start().await.unwrap();
        sleep(Duration::from_secs(1)).await;
        let run = if crashes {
            live.shutdown(Duration::ZERO).await.resume().await.unwrap()
        } else {
            live.await
        };
        assert_eq!((codes(&run, "a").concat().as_str(), ledger.names().len()), (result, tries));
        let unsettled = usize::from(!can_tell);
        let report = run.report();
        assert_eq!(
            [report.in_doubt.len(), report.pauses.len(), report.warnings.len()],
            [unsettled; 3]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_doubt_from_an_earlier_turn_is_looked_up_by_that_calls_key() {
    for (booked, again, result, tries) in [
        (true, json!({"booked": true}), "paid earlier", 1),
        (
            true,
            json!({"reworded": true}),
            "your earlier one with {\"booked\":true} did take effect",
            1,
        ),
        (false, json!({"booked": false}), "paid", 2),
    ] {
        let (ledger, can_tell) = (Calls::default(), Arc::new(AtomicBool::new(false)));
        let thread = payer(&ledger, &can_tell).thread("t");
        let first = thread.send(json!({"booked": booked}).to_string()).await.unwrap();
        assert_eq!(first.report().in_doubt.len(), 1);
        can_tell.store(true, Relaxed);
        let fork = first.fork(3).await.unwrap().follow_up(again.to_string()).await.unwrap();
        assert_eq!(fork.pauses()[0].kind, PauseKind::InDoubt, "a fork has other keys");

        let second = thread.send(again.to_string()).await.unwrap();
        assert!(results(&second, "a")[1].contains(result), "{:?}", results(&second, "a"));
        assert_eq!(ledger.names().len(), tries);
        answer(thread.send("{}").await);
    }
}
