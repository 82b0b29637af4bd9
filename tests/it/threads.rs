//! A thread keeps every turn however it ended, and takes each message once, in order.

use std::time::Duration;

use korch::prelude::*;
use korch::store::RunQuery;
use korch::{Message, ModelError, ModelErrorKind, Reply, TurnHandle};
use tokio::time::sleep;

use crate::support::{Brain, Calls, brain, calls, costing, last, lone};

const CANCELLED: &str =
    "(That was cancelled before it was answered. Do not act on it unless you are asked again.)";

pub fn told(messages: &[Message]) -> Vec<&str> {
    messages.iter().filter(|it| matches!(it, Message::User(_))).map(Message::text).collect()
}

/// Answers with all that it was told. It calls the tool that a message names after `!`, takes ten
/// seconds over one with `slow`, and fails on `fail`.
pub fn parrot() -> Brain {
    brain(|request| match (request.messages.last(), last(request).split_once('!')) {
        (Some(Message::User(_)), Some((_, tool))) => {
            let seconds = if tool == "work" { 10 } else { 0 };
            Ok(calls([(tool, json!({"seconds": seconds}))]))
        }
        _ if last(request) == "fail" => Err(ModelError::new(ModelErrorKind::Lasting, "no")),
        _ => Ok(costing(Reply::say(told(request.messages).join(" ")), 100)),
    })
    .slow(|request| if last(request).contains("slow") { 10 } else { 0 })
}

pub fn desk(made: &Calls) -> SwarmBuilder {
    lone(&parrot(), [made.tool("work"), made.tool("refund"), made.tool("wipe").destructive()])
}

/// Two swarms on one store, as two processes have them.
pub fn two_desks(made: &Calls) -> [Swarm; 2] {
    let store = MemoryStore::new();
    [(); 2].map(|()| desk(made).store(store.clone()).build().unwrap())
}

#[track_caller]
pub fn answer(run: Result<Run, korch::Error>) -> String {
    run.unwrap().answer_as().unwrap()
}

pub async fn under_way(thread: &Thread, text: &str) -> TurnHandle {
    let turn = thread.send(text).start().await.unwrap();
    sleep(Duration::from_secs(1)).await;
    turn
}

#[tokio::test(start_paused = true)]
async fn a_thread_keeps_each_turn_however_it_ended_with_or_without_a_store() {
    for store in [None, Some(MemoryStore::new())] {
        let made = Calls::default();
        let swarm = store.into_iter().fold(desk(&made), SwarmBuilder::store).build().unwrap();
        let thread = swarm.thread("t");
        assert_eq!(answer(thread.send("one").await), "one");
        let failed = thread.send("fail").await.unwrap();
        assert_eq!(failed.status(), Status::Failed);
        let stopped = under_way(&thread, "slow").await;
        assert_eq!(thread.cancel().await.unwrap(), [stopped.id()]);
        assert_eq!(stopped.await.unwrap().status(), Status::Cancelled);

        let turn = swarm.thread("t").send("two").await.unwrap();
        assert_eq!(turn.report().thread.as_deref(), Some("t"));
        assert_eq!(
            answer(turn.follow_up("three").await),
            format!("one fail slow {CANCELLED} two three")
        );
        assert_eq!(told(&thread.history().await.unwrap()), ["one", "fail", "slow", "two", "three"]);
        assert_eq!(answer(swarm.thread("other").send("hello").await), "hello");

        let refusal = swarm.resume(failed.id()).await.unwrap_err();
        assert!(refusal.message.contains("fork it instead"), "{refusal}");
        assert_eq!(turn.follow_up("aside").await.unwrap_err().code, ErrorCode::RunBusy);
    }
}

#[tokio::test(start_paused = true)]
async fn a_side_effect_that_ends_after_a_stop_is_in_the_next_turn() {
    let made = Calls::default();
    let [one, other] = two_desks(&made);
    let _running = under_way(&one.thread("t"), "!work").await;
    sleep(Duration::from_secs(6)).await;
    let next = other.thread("t").send("and?").if_busy(Busy::Interrupt).await.unwrap();
    assert_eq!(crate::support::results(&next, "a"), ["work done"]);
    assert_eq!(made.names(), ["work"]);
}

#[tokio::test(start_paused = true)]
async fn a_side_effect_that_a_stop_cuts_off_holds_up_the_next_turns_even_after_a_rename() {
    let made = Calls::default();
    let store = MemoryStore::new();
    let named = |id| {
        let swarm = Swarm::builder().gateway(parrot()).connector(made.tool("work"));
        swarm.add(WorkerAgent::new(id).tools(["*"])).store(store.clone()).build().unwrap()
    };
    let _running = under_way(&named("support").thread("t"), "!work").await;
    let thread = named("assistant").thread("t");
    let next = thread.send("hello").if_busy(Busy::Interrupt).await.unwrap();
    assert!(next.report().warnings[0].contains("no longer has agent `support`"), "{next:?}");
    assert_eq!(next.answer(), Some(&json!("!work hello")));
    assert!(crate::support::results(&next, "assistant")[0].contains("may have taken effect"));
    let again = thread.send("!work").await.unwrap();
    assert_eq!((again.pauses()[0].kind, made.names().len()), (PauseKind::InDoubt, 1));
    assert_eq!(again.report().warnings, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn queued_messages_are_taken_in_order_and_outlive_their_senders() {
    let [one, other] = two_desks(&Calls::default());
    let first = under_way(&one.thread("t"), "slow").await;
    let second = under_way(&other.thread("t"), "b").await;
    let third = under_way(&one.thread("t"), "c").await;
    assert_eq!(third.shutdown(Duration::ZERO).await.unwrap().status(), Status::Queued);
    assert_eq!(second.shutdown(Duration::ZERO).await.unwrap().status(), Status::Queued);
    assert_eq!(first.shutdown(Duration::ZERO).await.unwrap().status(), Status::Interrupted);

    let rest = ["d", "e", "f"].map(|text| other.thread("t").send(text).into_future());
    let answers = futures::future::join_all(rest).await.into_iter().map(answer);
    assert!(answers.eq(["slow b c d", "slow b c d e", "slow b c d e f"]));
}

#[tokio::test(start_paused = true)]
async fn a_message_with_an_id_is_taken_once_however_often_it_is_sent() {
    let made = Calls::default();
    let [one, other] = two_desks(&made);
    let send = |swarm: &Swarm| swarm.thread("t").send("!work").id("m1").if_busy(Busy::Reject);
    let (first, second) = tokio::join!(send(&one), send(&other));
    assert_eq!(first.unwrap().report(), second.unwrap().report());
    assert_eq!((answer(send(&one).await), made.names().len()), ("!work".into(), 1));
    for misuse in [one.thread("t").send("other words"), one.thread("u").send("!work")] {
        assert_eq!(misuse.id("m1").await.unwrap_err().code, ErrorCode::RunExists);
    }
}

#[tokio::test(start_paused = true)]
async fn steering_joins_the_turn_at_its_next_model_call_or_makes_it_go_on() {
    for opening in ["!work", "slow"] {
        let made = Calls::default();
        let [one, other] = two_desks(&made);
        let first = under_way(&one.thread("t"), opening).await;
        let steer = |text| other.thread("t").send(text).id(text).if_busy(Busy::Steer);
        let (blue, big) = tokio::join!(steer("blue"), steer("big"));
        let first = first.await.unwrap();
        assert_eq!([blue.unwrap().report(), big.unwrap().report()], [first.report(); 2]);
        assert_eq!(first.answer(), Some(&json!(format!("{opening} blue big"))));
        assert_eq!(steer("blue").await.unwrap().report(), first.report());

        let replayed = desk(&made).replay(first.recording()).unwrap().await.unwrap();
        assert_eq!(replayed.report(), first.report());
        let of_steer = one.runs().unwrap().recording("blue").await.unwrap();
        let refused = desk(&made).replay(of_steer).unwrap().await.unwrap_err();
        assert!(refused.message.contains("replay a turn of its thread"), "{refused}");
        let thread = one.thread("t");
        assert_eq!(answer(first.follow_up("next").await), format!("{opening} blue big next"));
        assert_eq!(thread.turns(None, 9).await.unwrap().len(), 2);
        assert!(thread.rewind("blue").await.unwrap_err().message.contains(first.id()));
        assert_eq!(told(&thread.history().await.unwrap()), [opening, "blue", "big", "next"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_steering_message_that_no_agent_hears_gets_its_own_turn() {
    let slow = FnAgent::new("a", async |input: Input| {
        sleep(Duration::from_secs(5)).await;
        Ok(input.objective().text.clone())
    });
    let thread = Swarm::builder().add(slow).build().unwrap().thread("t");
    let _first = under_way(&thread, "one").await;
    assert_eq!(answer(thread.send("two").if_busy(Busy::Steer).await), "two");
}

#[tokio::test(start_paused = true)]
async fn each_agent_of_a_pipeline_or_a_nested_swarm_hears_a_steer_and_keeps_its_conversation() {
    let inner = Swarm::builder().add(WorkerAgent::new("inner"));
    let swarm = Swarm::builder().gateway(parrot()).add(WorkerAgent::new("a"));
    let swarm = swarm.add(SwarmAgent::new("team", inner)).edge("a", "team").build().unwrap();
    let thread = swarm.thread("t");
    let _first = under_way(&thread, "slow").await;
    let steered = answer(thread.send("BLUE").if_busy(Busy::Steer).await);
    assert!(steered.ends_with("slow BLUE BLUE"), "{steered}");
    assert!(answer(thread.send("next").await).starts_with(&steered));
    let history = thread.history().await.unwrap();
    assert_eq!((told(&history), history.len()), (vec!["slow", "BLUE", "next"], 5));
}

#[tokio::test(start_paused = true)]
async fn messages_behind_a_pause_are_kept_and_taken_after_the_decision() {
    for in_background in [false, true] {
        let made = Calls::default();
        let [one, other] = two_desks(&made);
        let thread = one.thread("t");
        let paused = thread.send("!wipe").await.unwrap();
        for (text, if_busy) in [("queued", Busy::Queue), ("steering", Busy::Steer)] {
            assert_eq!(thread.send(text).if_busy(if_busy).await.unwrap().report(), paused.report());
        }
        let refused = thread.send("refused").if_busy(Busy::Reject).await.unwrap_err();
        assert_eq!(refused.code, ErrorCode::RunBusy);
        let pause = thread.pauses().await.unwrap().remove(0);
        let foreign = other.thread("u").decide(&pause, Decision::Approve).await.unwrap_err();
        assert_eq!(foreign.code, ErrorCode::PauseNotFound);

        if in_background {
            other.thread("t").decide(&pause, Decision::Approve).await.unwrap();
            sleep(Duration::from_secs(1)).await;
        } else {
            paused.decide(&pause, Decision::Approve).await.unwrap();
            assert_eq!(answer(paused.resume().await), "!wipe steering");
        }
        assert_eq!(thread.unfinished().await.unwrap(), []);
        let turns = thread.turns(None, 9).await.unwrap();
        assert_eq!((turns.len(), made.names().len()), (2, 1));
        assert_eq!(turns[1].report.answer, Some(json!("!wipe steering queued")));
    }
}

#[tokio::test(start_paused = true)]
async fn an_interruption_withdraws_the_pauses_and_a_stop_marks_the_unanswered_words() {
    let made = Calls::default();
    let thread = desk(&made).build().unwrap().thread("t");
    let paused = thread.send("!wipe").await.unwrap();
    assert_eq!(answer(thread.send("no").if_busy(Busy::Interrupt).await), "!wipe no");
    let late = paused.decide(&paused.pauses()[0], Decision::Approve).await.unwrap_err();
    assert_eq!(late.code, ErrorCode::RunCancelled);

    let _running = under_way(&thread, "slow").await;
    let queued = under_way(&thread, "!refund").await;
    assert_eq!(thread.cancel().await.unwrap().len(), 2);
    assert_eq!(queued.await.unwrap().status(), Status::Cancelled);
    assert_eq!(
        answer(thread.send("so?").await),
        format!("!wipe no slow {CANCELLED} !refund {CANCELLED} so?")
    );
    assert_eq!(made.names(), [""; 0]);
}

#[tokio::test]
async fn the_specialist_keeps_the_conversation_for_as_long_as_the_swarm_has_it() {
    let store = MemoryStore::new();
    let model = brain(|request| match last(request) {
        "refund" => Ok(calls([("transfer_to_billing", json!({}))])),
        _ => Ok(Reply::say(format!("{} {}", request.agent, told(request.messages).join(" ")))),
    });
    let swarm = || Swarm::builder().gateway(model.clone());
    let both = || {
        swarm().add(WorkerAgent::new("desk").handoffs(["billing"])).add(WorkerAgent::new("billing"))
    };
    let thread = both().store(store.clone()).build().unwrap().thread("t");
    assert_eq!(answer(thread.send("refund").await), "billing refund");
    let second = thread.send("7").await.unwrap();
    assert_eq!(second.answer(), Some(&json!("billing refund 7")));
    assert_eq!(&*second.recording().events()[0].agent, "billing");
    assert_eq!(both().replay(second.recording()).unwrap().await.unwrap().report(), second.report());

    let alone = swarm().add(WorkerAgent::new("desk")).store(store).build().unwrap();
    let third = alone.thread("t").send("8").await.unwrap();
    assert_eq!(third.answer(), Some(&json!("desk refund 7 8")));
    assert!(third.report().warnings[0].contains("`billing`"));
}

#[tokio::test]
async fn labels_and_the_context_pass_on_and_find_count_and_delete_a_users_runs() {
    let [swarm, other] = two_desks(&Calls::default());
    let runs = swarm.runs().unwrap();
    answer(swarm.thread("x").send("unlabelled").await);
    let ann = swarm.thread("x").label("user", "ann").label("plan", "free");
    answer(ann.context(json!({"tenant": 7})).send("hello").await);
    let later = other.thread("x").label("plan", "").send("again").await.unwrap();
    let summary = runs.summary(later.id()).await.unwrap();
    assert_eq!(json!([summary.labels, summary.context]), json!([{"user": "ann"}, {"tenant": 7}]));
    answer(swarm.fork(later.id(), 0).await);
    answer(swarm.thread("y").label("user", "bert").send("hi").await);

    let anns = RunQuery::default().label("user", "ann").limit(1);
    assert_eq!(runs.usage(&anns).await.unwrap().input_tokens, 300);
    assert_eq!(runs.delete_all(&anns).await.unwrap().len(), 4);
    assert_eq!(runs.list(&RunQuery::default()).await.unwrap().len(), 1);
    assert_eq!(answer(other.thread("x").send("new").id(later.id()).await), "new");
    assert_eq!(answer(swarm.thread("x").send("newer").await), "new newer");
}

#[tokio::test(start_paused = true)]
async fn the_limits_of_a_queue_a_message_and_an_id_are_refused_clearly() {
    let thread = desk(&Calls::default()).build().unwrap().thread("t");
    for _ in 0..=100 {
        assert_eq!(thread.send("!wipe").await.unwrap().status(), Status::Paused);
    }
    let full = thread.send("one more").await.unwrap_err();
    assert!(full.code == ErrorCode::LimitReached && full.message.contains("100"), "{full}");
    let stop = thread.send("stop").if_busy(Busy::Interrupt).await.unwrap();
    assert_eq!(stop.status(), Status::Paused);
    assert_eq!(thread.cancel().await.unwrap().len(), 101);

    let huge = thread.send("x".repeat(17 << 20)).await.unwrap_err();
    assert!(huge.code == ErrorCode::Invalid && huge.message.contains("limit"), "{huge}");
    let huge = thread.import([Message::user("x".repeat(129 << 20))]).await.unwrap_err();
    assert_eq!(huge.code, ErrorCode::Invalid);
    let swarm = desk(&Calls::default()).build().unwrap();
    for id in [String::new(), "x".repeat(201), "a\nb".into()] {
        assert!(swarm.thread(id).send("hi").await.unwrap_err().message.contains("thread's id"));
    }
}
