//! Replies that cannot be used, and conversations that do not fit.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use korch::prelude::*;
use korch::{Finish, Message, ModelError, ModelErrorKind, ModelRequest, Reply};

use crate::support::*;

fn bytes(request: &ModelRequest<'_>) -> usize {
    request.messages.iter().map(|message| message.text().len()).sum()
}

/// Reads so many pages, saying so many bytes at each, and refuses a request of over 20,000 bytes.
fn reader(pages: usize, chatter: usize, log: &Calls) -> Brain {
    let (read, log) = (AtomicUsize::new(0), log.clone());
    brain(move |request| {
        if bytes(request) > 20_000 {
            log.note("refused", Value::Null);
            return Err(ModelError::new(ModelErrorKind::ContextFull, "too long"));
        }
        if request.tools.is_empty() {
            log.note("summary", Value::Null);
            return Ok(costing(Reply::say("pages were read"), 1));
        }
        assert_eq!(request.messages[0].text(), "the objective");
        let count = |is: fn(&Message) -> bool| {
            request.messages.iter().filter(|message| is(message)).count()
        };
        assert_eq!(
            count(|said| matches!(said, Message::Assistant(_))),
            count(|said| matches!(said, Message::Tool(_)))
        );
        let mut reply = if read.fetch_add(1, Relaxed) < pages {
            calls([("page", json!({}))])
        } else {
            Reply::default()
        };
        reply.text = "y".repeat(chatter + 1);
        Ok(reply)
    })
}

fn page(bytes: usize) -> Connector {
    Connector::new("page", move |_: Value| async move { Ok("x".repeat(bytes)) }).read_only()
}

#[tokio::test]
async fn old_results_give_way_first_and_a_replay_agrees() {
    let log = Calls::default();
    let swarm = lone(&reader(25, 0, &log), [page(3000)]);
    let run = run(swarm.clone()).await;
    assert!(log.names().iter().all(|entry| entry == "refused") && log.names().len() < 8);
    let told = results(&run, "a");
    assert!(told[0].contains("removed to make room") && told[24].len() == 3000);
    let replayed = swarm.replay(run.recording()).unwrap().await.unwrap();
    assert_eq!(
        (replayed.status(), replayed.transcript("a")),
        (Status::Completed, run.transcript("a"))
    );
}

#[tokio::test]
async fn a_model_summarises_only_when_that_is_not_enough() {
    let log = Calls::default();
    let run = run(lone(&reader(20, 3000, &log), [page(10)])).await;
    let summaries = log.names().iter().filter(|entry| *entry == "summary").count();
    assert_eq!((run.status(), run.usage().input_tokens), (Status::Completed, summaries as u64));
    assert!(run.transcript("a")[1].text().ends_with("pages were read"));
}

#[tokio::test]
async fn a_known_window_is_never_overfilled() {
    let log = Calls::default();
    let mut gateway = reader(25, 0, &log);
    gateway.info.context_window = Some(5000);
    assert_eq!(run(lone(&gateway, [page(3000)])).await.status(), Status::Completed);
    assert!(log.names().is_empty());
}

#[tokio::test]
async fn one_result_that_cannot_fit_is_cut_but_an_objective_never_is() {
    let swarm = lone(&reader(1, 0, &Calls::default()), [page(90_000)]);
    assert!(results(&run(swarm.clone()).await, "a")[0].contains("cut short"));
    let run = swarm.build().unwrap().run("o".repeat(30_000)).await.unwrap();
    assert!(failure(&run).1.contains("cannot be made shorter"));
}

fn ending(finish: Finish) -> Reply {
    let mut reply = costing(Reply::say("The first of ten reasons is"), 100);
    reply.finish = finish;
    reply
}

#[tokio::test]
async fn an_answer_that_is_cut_off_or_refused_fails_costs_and_is_asked_for_again() {
    for finish in [Finish::Length, Finish::Refused("policy".into())] {
        let run = run(lone(&ScriptedGateway::new().reply(ending(finish)).say("whole"), [])).await;
        assert_eq!((failure(&run).0, run.usage().input_tokens), (ErrorCode::ModelFailed, 100));
        assert_eq!(run.resume().await.unwrap().transcript("a").len(), 2);
    }
}

#[tokio::test]
async fn an_answer_that_a_full_window_cut_off_gets_room_and_another_try() {
    let gateway = ScriptedGateway::new()
        .call("page", json!({}))
        .call("page", json!({}))
        .reply(ending(Finish::Length))
        .say("whole");
    assert_eq!(run(lone(&gateway, [page(3000)])).await.answer(), Some(&json!("whole")));
}

#[tokio::test]
async fn a_blank_reply_is_asked_for_again_once_and_never_sent_back() {
    let gateway = ScriptedGateway::new().say("").say("there");
    assert_eq!(run(lone(&gateway, [])).await.answer(), Some(&json!("there")));
    assert_eq!(gateway.requests()[1].messages.len(), 1);
    let run = run(lone(&ScriptedGateway::new().say("").say(""), [])).await;
    assert_eq!(run.report().warnings, ["agent `a`: its model gave an empty reply twice"]);
}

#[tokio::test]
async fn a_window_that_the_latest_result_filled_gets_room_too() {
    let gateway =
        ScriptedGateway::new().call("page", json!({})).reply(ending(Finish::Length)).say("whole");
    let run = run(lone(&gateway, [page(50_000)])).await;
    assert_eq!(run.status(), Status::Completed);
    assert!(results(&run, "a")[0].contains("cut short"));
}

#[tokio::test]
async fn a_count_that_is_far_too_low_does_not_hide_a_full_window() {
    let read = AtomicUsize::new(0);
    let mut gateway = brain(move |request| {
        assert!(bytes(request) <= 20_000);
        let more = read.fetch_add(1, Relaxed) < 25;
        Ok(costing(if more { calls([("page", json!({}))]) } else { Reply::say("done") }, 100))
    });
    gateway.info.context_window = Some(5000);
    assert_eq!(run(lone(&gateway, [page(3000)])).await.status(), Status::Completed);
}

#[tokio::test]
async fn room_that_did_not_help_a_cut_off_answer_is_given_back() {
    let gateway = ScriptedGateway::new()
        .call("page", json!({}))
        .call("page", json!({}))
        .reply(ending(Finish::Length))
        .reply(ending(Finish::Length))
        .say("whole");
    let failed = run(lone(&gateway, [page(3000)])).await;
    assert_eq!(failure(&failed).0, ErrorCode::ModelFailed);
    assert_eq!(failed.resume().await.unwrap().status(), Status::Completed);
    let requests = gateway.requests();
    assert_ne!(requests[3].messages, requests[2].messages);
    assert_eq!(requests[4].messages, requests[2].messages);
}

#[tokio::test]
async fn a_follow_ups_objective_outlasts_the_summaries_of_its_later_rounds() {
    let gateway = brain(|request| match request.instructions.starts_with("You summarise") {
        true => Ok(Reply::say("drafts were written")),
        false if bytes(request) > 20_000 => Err(ModelError::new(ModelErrorKind::ContextFull, "")),
        false => Ok(Reply::say("y".repeat(6000))),
    });
    let rounds = AtomicUsize::new(0);
    let swarm = lone(&gateway, [])
        .add(FnAgent::new("judge", |_: Input| async { Ok("again") }))
        .edge("a", "judge")
        .edge_if("judge", "a", move |_| (1..8).contains(&rounds.fetch_add(1, Relaxed)))
        .answer("a");
    let run = run(swarm).await.follow_up("and tomorrow?").await.unwrap();
    let said = run.transcript("a");
    let has = |text| said.iter().any(|message| message.text().ends_with(text));
    assert!(
        run.status() == Status::Completed && has("drafts were written") && has("and tomorrow?")
    );
}
