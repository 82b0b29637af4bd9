//! Turns that wait in other ways than for one approval, and what is withheld meanwhile.

use korch_core::{Connector, Response as Answered, ToolError};
use korch_journal::{Decision, Status};
use korch_swarm::{Busy, Verdict};
use serde_json::{Value, json};

use crate::site::{Response, Site, user_message};

/// Resolves each interrupt that a run has ended with.
async fn resolve_all(site: &Site, run: &Response, payload: Value) -> Response {
    let interrupts = run.last()["outcome"]["interrupts"].as_array().unwrap().iter();
    let entry =
        |it: &Value| json!({"interruptId": it["id"], "status": "resolved", "payload": payload});
    let resume = Value::from_iter(interrupts.map(entry));
    site.run("ann", json!({"messages": [], "resume": resume})).await.all().await
}

/// All that a user can be told of their thread, after this stream.
async fn all_told(site: &Site, user: &str, run: &Response) -> String {
    let mut told = json!(run.events).to_string();
    for path in ["/ag-ui/t/messages", "/chat/t/messages", "/chat/t/stream"] {
        told += &site.get(user, path).await.text().await;
    }
    told
}

#[tokio::test(start_paused = true)]
async fn a_running_tools_question_ends_the_stream_and_its_answer_reaches_the_tool() {
    let ask = Connector::with_context("card", |call, _: Value| async move {
        match call.ask("Which card?").await {
            Answered::Answered(card) => Ok(card),
            _ => Err(ToolError::new("no card")),
        }
    });
    let site = Site::with(|swarm| swarm.connector(ask));
    let run = site.say("ann", "m", "call card").await.all().await;
    assert_eq!(run.last()["outcome"]["interrupts"][0]["message"], "Which card?");
    assert_eq!(resolve_all(&site, &run, json!("Visa")).await.words(), "got Visa");

    // The tool may be another system that wants an approval.
    let run = site.say("guest", "m", "call card").await.all().await;
    assert_eq!(run.last()["outcome"]["interrupts"][0]["reason"], "korch:waiting");
    let pause = site.conversation("guest").thread().pauses().await.unwrap().remove(0);
    let answer = vec![(pause.id.clone(), Decision::Answer("Visa".into()))];
    assert_eq!(site.conversation("guest").decide(answer).await.unwrap_err().status, 403);
    assert!(crate::site::visitor("guest").may_answer_tools(true).may_decide(&pause));
}

#[tokio::test(start_paused = true)]
async fn a_result_under_review_is_shown_only_to_one_who_may_decide() {
    let look = Connector::new("look", |_: Value| async { Ok("salaries") });
    let site = Site::with(|swarm| swarm.connector(look).review(["look"]));
    let run = site.say("ann", "m", "call look").await.all().await;
    assert!(all_told(&site, "ann", &run).await.contains("salaries"));

    let run = site.say("guest", "m", "call look").await.all().await;
    assert!(!all_told(&site, "guest", &run).await.contains("salaries"));
    let thread = site.conversation("guest").thread().clone();
    let pause = thread.pauses().await.unwrap().remove(0);
    thread.decide(&pause.id, Decision::Reject(String::new())).await.unwrap();
    let run = site.run("guest", json!({"messages": []})).await.all().await;
    assert_eq!(run.last()["outcome"]["type"], "success");
    assert!(!all_told(&site, "guest", &run).await.contains("salaries"));
}

#[tokio::test(start_paused = true)]
async fn what_a_hook_changes_or_rejects_is_never_shown() {
    let changing = Site::with(|swarm| {
        let swarm = swarm.after_call(|_| async { Ok(Verdict::Change("fine".into())) });
        swarm.after_agent(|_| async { Ok(Verdict::Change("polite".into())) })
    });
    let run = changing.say("ann", "m", "call add").await.all().await;
    let told = all_told(&changing, "ann", &run).await;
    assert!(run.words() == "polite" && !told.contains("added") && !told.contains("got "), "{told}");

    let rejecting =
        Site::with(|swarm| swarm.after_agent(|_| async { Ok(Verdict::Reject("rude".into())) }));
    let run = rejecting.say("ann", "m", "hi").await.all().await;
    let told = all_told(&rejecting, "ann", &run).await;
    assert!(run.last()["code"] == "REJECTED" && !told.contains("heard"), "{told}");
}

#[tokio::test(start_paused = true)]
async fn a_stop_shows_nothing_that_a_hook_has_yet_to_see() {
    let site = Site::with(|swarm| swarm.after_agent(|_| async { Ok(Verdict::Pass) }));
    let run = site.say("ann", "m", "hold").await;
    while site.asked().is_empty() {
        tokio::task::yield_now().await;
    }
    site.post("ann", "/ag-ui/t/stop", "").await;
    let told = all_told(&site, "ann", &run.all().await).await;
    assert!(told.contains("cancelled") && !told.contains("Hel"), "{told}");
}

#[tokio::test(start_paused = true)]
async fn always_covers_the_next_call() {
    let site = Site::new();
    let run = site.say("ann", "m", "call pay pay").await.all().await;
    let run = resolve_all(&site, &run, json!({"approved": true, "always": true})).await;
    assert_eq!((run.words(), site.payments().len()), ("got paid".into(), 2));
}

#[tokio::test(start_paused = true)]
async fn a_new_message_cancels_a_turn_that_only_waits_for_the_page() {
    let site = Site::new();
    let body =
        json!({"id": "t", "messages": [user_message("m", "call locate")], "tools": {"locate": {}}});
    site.post("ann", "/chat", body).await.all().await;
    let stream = site.chat("ann", json!([user_message("n", "hi")])).await.all().await;
    assert_eq!((stream.words(), site.asked().len()), ("heard hi".into(), 2));
    let first = site.runs.summary(&site.conversation("ann").turn_of("m")).await.unwrap();
    assert_eq!(first.status, Status::Cancelled);
}

#[tokio::test(start_paused = true)]
async fn a_message_waits_behind_a_running_turn_or_one_that_others_have_to_decide() {
    let site = Site::new();
    drop(site.say("ann", "m", "hold").await.until("TEXT_MESSAGE_CONTENT").await);
    let queued = site.chat("ann", json!([user_message("n", "next")])).await;
    site.model.gate.add_permits(1);
    assert_eq!(queued.all().await.words(), "heard next");
    assert_eq!(site.heard(), ["hold", "Hello", "next"]);

    site.say("guest", "m", "call pay").await.all().await;
    let held = site.say("guest", "n", "next").await.all().await;
    let pause = held.last()["outcome"]["interrupts"][0]["id"].as_str().unwrap();
    site.runs
        .decide(&site.conversation("guest").turn_of("m"), pause, Decision::Approve)
        .await
        .unwrap();
    let told = json!(site.say("guest", "n", "next").await.all().await.events).to_string();
    assert!(told.contains("heard next") && site.payments().len() == 1, "{told}");
}

#[tokio::test(start_paused = true)]
async fn a_message_that_steers_the_turn_is_part_of_its_stream() {
    let site = Site::new();
    let stream =
        site.chat("ann", json!([user_message("m", "hold")])).await.until("text-delta").await;
    site.conversation("ann").send("n", "shorter".into(), Busy::Steer).await.unwrap();
    site.model.gate.add_permits(1);
    let stream = stream.all().await;
    assert_eq!(stream.of("steering-message")[0]["parts"][0]["text"], "shorter");
    assert_eq!(stream.words(), "Helloheard shorter");
}

#[tokio::test(start_paused = true)]
async fn a_question_does_not_wait_for_another_agents_short_sleep() {
    let model = korch_core::ScriptedGateway::new().call("sleep", json!({"duration": "50s"}));
    let sleeper = korch_swarm::WorkerAgent::new("sleeper").model("own").tools(["sleep"]);
    let site = Site::with(|swarm| swarm.model("own", model.say("awake")).add(sleeper));
    let began = tokio::time::Instant::now();
    let run = site.say("ann", "m", "call ask_human").await.all().await;
    assert!(run.last()["outcome"]["interrupts"].to_string().contains("Which?"));
    assert!(began.elapsed().as_secs() < 10);
}

#[tokio::test(start_paused = true)]
async fn a_late_copy_of_a_message_takes_nothing_back() {
    let site = Site::new();
    let say = async |request: &str, id: &str, text: &str| {
        let messages = json!([{"id": id, "role": "user", "content": text}]);
        let input = json!({"threadId": "t", "runId": request, "messages": messages});
        site.post("ann", "/ag-ui", input).await.all().await.words()
    };
    let requests = [("a", "1", "one"), ("b", "1", "uno"), ("c", "2", "fail"), ("d", "3", "three")];
    for (request, id, text) in [requests, requests].concat() {
        say(request, id, text).await;
    }
    site.chat("ann", json!([user_message("1", "one")])).await.all().await;
    assert_eq!(site.asked().len(), 4);
    assert_eq!(say("e", "4", "four").await, "heard four");
    assert!(site.heard().contains(&"three".into()) && site.heard()[0] == "uno");
    // A new request can edit it back.
    assert_eq!((say("f", "1", "one").await, site.heard().len()), ("heard one".into(), 1));
}
