use std::time::Duration;

use serde_json::{Value, json};

use super::desk::*;

/// An update's text, whether it is appended, and whether it is the last.
fn chunk(update: &Value) -> (&str, bool, bool) {
    let text = update["artifact"]["parts"][0]["text"].as_str().unwrap();
    (text, update["append"] == true, update["lastChunk"] == true)
}

#[tokio::test]
async fn the_sender_gets_text_as_it_is_written_and_then_the_whole_answer() {
    let desk = Desk::new();
    let ann = desk.user("ann");
    let mut updates = ann.stream("SendStreamingMessage", text("slowly")).await;
    let task = updates.task().await;
    assert_eq!(chunk(&updates.next_artifact().await), ("Let me ", false, false));
    desk.pace.add_permits(1);
    assert_eq!(chunk(&updates.next_artifact().await), ("see.", true, false));
    desk.pace.add_permits(1);
    let last = updates.next_artifact().await;
    assert_eq!(chunk(&last), ("slowly", false, true));

    let task = ann.get(&task).await;
    assert_eq!((state(&task), &task["artifacts"]), (COMPLETED, &json!([last["artifact"]])));
    let end =
        json!({"taskId": task["id"], "contextId": task["contextId"], "status": task["status"]});
    assert_eq!(updates.rest().await, [json!({"statusUpdate": end})]);
}

#[tokio::test]
async fn a_stream_ends_when_input_is_needed_and_takes_back_what_was_no_answer() {
    let desk = Desk::new();
    let mut updates = desk.user("ann").stream("SendStreamingMessage", text("slowly pay")).await;
    assert_eq!(chunk(&updates.next_artifact().await).0, "Let me ");
    desk.pace.add_permits(2);
    let rest = updates.rest().await;
    let [.., emptied, end] = &rest[..] else { panic!("{rest:?}") };
    assert_eq!(chunk(&emptied["artifactUpdate"]), ("", false, false));
    assert_eq!(state(&end["statusUpdate"]), INPUT_REQUIRED);
}

#[tokio::test]
async fn subscribers_get_the_same_events_however_late_they_read() {
    let ann = Desk::new().user("ann");
    let task = ann.send(text("pay")).await;
    let subscribe = async || ann.stream("SubscribeToTask", id_of(&task)).await;
    let (prompt, late, gone) = (subscribe().await, subscribe().await, subscribe().await);
    drop(gone);
    let (prompt, done) = tokio::join!(prompt.rest(), ann.send(decide(&task, "approve")));
    assert_eq!(prompt, late.rest().await);
    let [first, working, artifact, end] = &prompt[..] else { panic!("{prompt:?}") };
    assert_eq!((&first["task"], state(&working["statusUpdate"])), (&task, WORKING));
    assert_eq!(chunk(&artifact["artifactUpdate"]), ("paid", false, true));
    assert_eq!(end["statusUpdate"]["status"], done["status"]);
}

#[tokio::test]
async fn hanging_up_stops_nothing_and_a_cancellation_ends_the_stream() {
    let ann = Desk::new().user("ann");
    let task = ann.stream("SendStreamingMessage", text("slowly")).await.task().await;
    ann.poll_until(&task, WORKING).await;
    let mut updates = ann.stream("SubscribeToTask", id_of(&task)).await;
    assert_eq!(state(&updates.task().await), WORKING);
    let (rest, _) = tokio::join!(updates.rest(), ann.call("CancelTask", id_of(&task)));
    let states: Vec<_> = rest.iter().map(|update| state(&update["statusUpdate"])).collect();
    assert_eq!(states, [CANCELED]);
}

#[tokio::test]
async fn a_reader_that_stalls_holds_up_nobody_and_loses_nothing() {
    let desk = Desk::new();
    let ann = desk.user("ann");
    let slow = ann.post_message(text("slowly")).await;
    let mut stalled = ann.stream("SendStreamingMessage", after(&slow, text("flood"))).await;
    let task = stalled.task().await;
    desk.pace.add_permits(2);
    assert_eq!(answer(&ann.send(after(&task, text("next"))).await), "next");
    let rest = stalled.rest().await;
    let [.., whole, _] = &rest[..] else { panic!("{rest:?}") };
    assert_eq!(chunk(&whole["artifactUpdate"]), (&*"words ".repeat(20_000), false, true));
}

#[tokio::test]
async fn a_drained_server_ends_its_streams_and_still_shows_its_tasks() {
    let desk = Desk::new();
    let ann = desk.user("ann");
    let (slow, paused) = (ann.post_message(text("slowly")).await, ann.send(text("pay")).await);
    let of_slow = ann.stream("SubscribeToTask", id_of(&slow)).await;
    let of_paused = ann.stream("SubscribeToTask", id_of(&paused)).await;
    let (a, b, ()) =
        tokio::join!(of_slow.rest(), of_paused.rest(), desk.host.drain(Duration::ZERO));
    let refused = ann.error("SendMessage", text("hello")).await;
    for error in [&a.last().unwrap()["error"], &b.last().unwrap()["error"], &refused] {
        assert_eq!(error["message"], "the server is shutting down");
    }
    assert_eq!(ann.get(&paused).await, paused);
    assert!([SUBMITTED, WORKING].contains(&state(&ann.get(&slow).await)));
}
