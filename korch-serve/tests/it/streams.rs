//! Readers that leave, come back and stall, and servers that stop.

use std::time::Duration;

use korch_journal::Status;
use korch_swarm::WorkerAgent;
use serde_json::json;

use crate::site::{FLOOD, Response, Site, user_message};

/// A stream that has had the first half of its reply.
async fn halfway(site: &Site) -> Response {
    let stream = site.chat("ann", json!([user_message("m", "hold")])).await;
    stream.until("text-delta").await
}

async fn status(site: &Site) -> Status {
    site.conversation("ann").thread().latest().await.unwrap().unwrap().status
}

#[tokio::test(start_paused = true)]
async fn hanging_up_stops_nothing_and_either_protocol_rejoins() {
    let site = Site::new();
    drop(halfway(&site).await);
    let chat = site.get("ann", "/chat/t/stream").await.until("text-delta").await;
    let run = site.run("ann", json!({"messages": []})).await.until("TEXT_MESSAGE_CONTENT").await;
    assert_eq!(run.of("MESSAGES_SNAPSHOT")[0]["messages"][0]["content"], "hold");
    site.model.gate.add_permits(1);
    assert_eq!([chat.all().await.words(), run.all().await.words()], ["Hello", "Hello"]);
    assert_eq!(site.asked().len(), 1);
    assert_eq!(site.get("ann", "/chat/t/stream").await.status, 204);
}

#[tokio::test(start_paused = true)]
async fn a_stop_cancels_the_turn_and_keeps_the_reply_so_far() {
    let site = Site::new();
    let stream = halfway(&site).await;
    assert_eq!(site.post("ann", "/chat/t/stop", "").await.json().await, json!({"stopped": true}));
    assert_eq!(stream.all().await.of("abort").len(), 1);
    assert_eq!(status(&site).await, Status::Cancelled);
    assert_eq!(site.get("ann", "/ag-ui/t/messages").await.json().await[1]["content"], "Hel");
    assert_eq!(site.say("ann", "n", "more").await.all().await.words(), "heard more");
}

#[tokio::test(start_paused = true)]
async fn another_user_can_neither_read_nor_stop_nor_continue_a_thread() {
    let site = Site::new();
    let _open = halfway(&site).await;
    let turn = site.conversation("ann").turn_of("m");
    for path in ["/chat/t", "/ag-ui/t", "/chat/..%2Fann%2Ft", "/chat/shop%2Fann%2Ft"] {
        assert_eq!(site.get("bob", &format!("{path}/messages")).await.json().await, json!([]));
        let stop = site.post("bob", &format!("{path}/stop"), "").await;
        assert_eq!(stop.json().await, json!({"stopped": false}));
    }
    assert_eq!(site.get("bob", "/chat/t/stream").await.status, 204);
    assert_eq!(site.get("bob", &format!("/chat/t/messages?before={turn}")).await.status, 404);
    // A turn's id as a message's would rewind that turn, if it were the sender's.
    site.say("bob", &turn, "mine").await.all().await;
    assert_eq!((site.heard(), status(&site).await), (vec!["mine".into()], Status::Running));
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_stalls_holds_up_nobody_and_loses_nothing() {
    let site = Site::new();
    let stalled = site.say("ann", "m", "flood").await.until("TEXT_MESSAGE_CONTENT").await;
    assert_eq!(site.say("ann", "n", "next").await.all().await.words(), "heard next");
    assert_eq!(stalled.all().await.words(), "word ".repeat(FLOOD));
}

#[tokio::test(start_paused = true)]
async fn a_drain_ends_each_stream_and_the_next_server_goes_on() {
    let mut site = Site::new();
    let stream = halfway(&site).await;
    site.host.drain(Duration::from_secs(1)).await;
    assert_eq!(stream.all().await.of("error")[0]["errorText"], "the server is shutting down");
    assert_eq!(site.say("bob", "m", "hi").await.status, 503);
    assert_eq!(status(&site).await, Status::Interrupted);

    site.restart();
    site.model.gate.add_permits(1);
    assert_eq!(site.get("ann", "/chat/t/stream").await.all().await.words(), "Hello");
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_ends_within_the_grace_is_sent_whole() {
    let site = Site::new();
    let stream = halfway(&site).await;
    let reply = async {
        tokio::time::sleep(Duration::from_secs(2)).await;
        site.model.gate.add_permits(1);
    };
    tokio::join!(site.host.drain(Duration::from_secs(5)), reply);
    assert_eq!(stream.all().await.words(), "Hello");
}

#[tokio::test(start_paused = true)]
async fn of_several_agents_only_the_one_that_answers_is_shown() {
    let site = Site::with(|swarm| swarm.add(WorkerAgent::new("editor")).edge("clerk", "editor"));
    let run = site.say("ann", "m", "hi").await.all().await;
    assert_eq!(
        Vec::from_iter(run.of("TEXT_MESSAGE_START").iter().map(|it| &it["name"])),
        ["editor"]
    );
}
