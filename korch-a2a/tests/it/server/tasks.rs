use korch_core::ScriptedGateway;
use korch_swarm::{Swarm, WorkerAgent};
use serde_json::{Value, json};

use super::desk::*;

#[tokio::test]
async fn a_context_remembers_and_each_message_is_a_task() {
    let ann = Desk::new().user("ann");
    let first = ann.send(with(text("hello"), "messageId", "m1")).await;
    assert_eq!((state(&first), answer(&first)), (COMPLETED, &json!("hello")));
    let said = json!({
        "messageId": "m1", "contextId": first["contextId"], "taskId": first["id"],
        "role": "ROLE_USER", "parts": [{"text": "hello"}],
    });
    assert_eq!(first["history"], json!([said]));
    assert_eq!(ann.get(&first).await, first);

    let second = ann.send(after(&first, text("count"))).await;
    assert_eq!(
        (answer(&second), &second["contextId"]),
        (&json!("3 messages"), &first["contextId"])
    );
    assert_ne!(second["id"], first["id"]);
    assert_eq!(answer(&ann.send(text("count")).await), "1 messages");
}

#[tokio::test]
async fn a_message_that_is_sent_again_in_its_context_is_taken_once() {
    let ann = Desk::new().user("ann");
    let sent = with(with(text("count"), "contextId", "mine"), "messageId", "m1");
    let task = ann.send(sent.clone()).await;
    assert_eq!(task["contextId"], "mine");
    assert_eq!(ann.send(sent.clone()).await, task);
    let other = with(sent, "parts", json!([{"text": "something else"}]));
    assert_eq!(ann.error("SendMessage", other).await["code"], INVALID);
    assert_eq!(ann.call("ListTasks", json!({})).await["totalSize"], 1);
}

#[tokio::test]
async fn a_task_that_is_not_waited_for_can_be_polled_and_others_queue_behind_it() {
    let desk = Desk::new();
    let ann = desk.user("ann");
    let slow = ann.post_message(text("slowly")).await;
    ann.poll_until(&slow, WORKING).await;
    let queued = ann.post_message(after(&slow, text("next"))).await;
    assert_eq!(state(&queued), SUBMITTED);
    for busy in [&slow, &queued] {
        assert_eq!(ann.error("SendMessage", to(busy, text("more"))).await["code"], UNSUPPORTED);
    }
    desk.pace.add_permits(2);
    assert_eq!(answer(&ann.poll_until(&queued, COMPLETED).await), "next");
    assert_eq!(answer(&ann.get(&slow).await), "slowly");
}

#[tokio::test]
async fn a_task_that_a_restart_cut_off_goes_on_when_it_is_polled_or_followed() {
    let desk = Desk::new();
    let polled = desk.user("ann").post_message(text("slowly 1")).await;
    let followed = desk.user("ann").post_message(text("slowly 2")).await;
    let desk = desk.restarted().await;
    let ann = desk.user("ann");
    desk.pace.add_permits(4);
    assert_eq!(answer(&ann.poll_until(&polled, COMPLETED).await), "slowly 1");
    let updates = ann.stream("SubscribeToTask", id_of(&followed)).await.rest().await;
    assert_eq!(state(&updates.last().unwrap()["statusUpdate"]), COMPLETED);
}

#[tokio::test]
async fn cancelling_ends_one_task_and_the_next_goes_on() {
    let desk = Desk::new();
    let ann = desk.user("ann");
    for first in ["slowly", "pay"] {
        let task = ann.post_message(text(first)).await;
        let next = ann.post_message(after(&task, text("next"))).await;
        assert_eq!(state(&ann.call("CancelTask", id_of(&task)).await), CANCELED);
        assert_eq!(answer(&ann.poll_until(&next, COMPLETED).await), "next");
    }
    assert_eq!(desk.payments(), 0);
}

#[tokio::test]
async fn a_task_that_has_ended_takes_nothing_more() {
    let ann = Desk::new().user("ann");
    let canceled = ann.call("CancelTask", id_of(&ann.send(text("ask")).await)).await;
    for task in [ann.send(text("hello")).await, ann.send(text("fail")).await, canceled] {
        assert_eq!(ann.error("CancelTask", id_of(&task)).await["code"], -32002);
        assert_eq!(ann.error("SubscribeToTask", id_of(&task)).await["code"], UNSUPPORTED);
        assert_eq!(ann.error("SendMessage", to(&task, text("more"))).await["code"], UNSUPPORTED);
        assert_eq!(state(&ann.get(&task).await), state(&task));
    }
}

#[tokio::test]
async fn a_failure_gives_its_code_and_keeps_its_cause() {
    let task = Desk::new().user("ann").send(text("fail")).await;
    assert_eq!(state(&task), "TASK_STATE_FAILED");
    assert!(
        words(&task).starts_with("MODEL_FAILED") && !task.to_string().contains("acme"),
        "{task}"
    );
}

#[tokio::test]
async fn to_another_user_a_task_does_not_exist() {
    let desk = Desk::new();
    let (ann, bob) = (desk.user("ann"), desk.user("bob"));
    let task = ann.send(text("pay")).await;
    let unknown = bob.error("GetTask", json!({"id": "unknown"})).await;
    for (method, params) in [
        ("GetTask", id_of(&task)),
        ("CancelTask", id_of(&task)),
        ("SubscribeToTask", id_of(&task)),
        ("SendMessage", decide(&task, "approve")),
        ("SendStreamingMessage", after(&task, decide(&task, "approve"))),
    ] {
        let error = bob.error(method, params).await;
        assert_eq!((&error["code"], &error["message"]), (&json!(NOT_FOUND), &unknown["message"]));
    }
    for filter in [json!({}), json!({"contextId": task["contextId"]})] {
        assert_eq!(bob.call("ListTasks", filter).await["tasks"], json!([]));
    }
    // The same context is another thread, and a task of his own does not reach her pause.
    assert_eq!(answer(&bob.send(after(&task, text("count"))).await), "1 messages");
    let own = bob.send(after(&task, text("pay"))).await;
    assert_eq!(bob.error("SendMessage", to(&own, decide(&task, "approve"))).await["code"], INVALID);
    assert_eq!((ann.get(&task).await, desk.payments()), (task, 0));
}

#[tokio::test]
async fn tasks_are_listed_by_their_latest_change_in_pages() {
    let desk = Desk::new();
    let ann = desk.user("ann");
    let a_moment = async || {
        let began = korch_journal::now();
        while korch_journal::now() == began {
            tokio::task::yield_now().await;
        }
    };
    let mut tasks = Vec::new();
    for said in ["ask", "one", "ask", "two"] {
        tasks.push(ann.send(text(said)).await);
        a_moment().await;
    }
    ann.send(to(&tasks[0], text("Monday"))).await;
    drop(desk.host.swarm().thread("elsewhere").label("user", "ann").send("hello").await.unwrap());
    let numbers = |page: &Value| -> Vec<usize> {
        let number = |task: &Value| tasks.iter().position(|it| it["id"] == task["id"]).unwrap();
        page["tasks"].as_array().unwrap().iter().map(number).collect()
    };

    let first = ann.call("ListTasks", json!({"pageSize": 3})).await;
    assert_eq!((numbers(&first), &first["totalSize"]), (vec![0, 3, 2], &json!(4)));
    assert!(first["tasks"][0].get("artifacts").is_none());
    let last =
        json!({"pageToken": first["nextPageToken"], "pageSize": 1, "includeArtifacts": true});
    let last = ann.call("ListTasks", last).await;
    assert_eq!((&last["tasks"], &last["nextPageToken"]), (&json!([tasks[1]]), &json!("")));
    for (filter, wanted) in [
        (json!({"status": INPUT_REQUIRED}), vec![2]),
        (json!({"status": COMPLETED}), vec![0, 3, 1]),
        (json!({"contextId": tasks[1]["contextId"]}), vec![1]),
        (json!({"statusTimestampAfter": tasks[3]["status"]["timestamp"]}), vec![0, 3]),
    ] {
        assert_eq!(numbers(&ann.call("ListTasks", filter.clone()).await), wanted, "{filter}");
    }
    for bad in [json!({"pageToken": "x"}), json!({"pageSize": 101})] {
        assert_eq!(ann.error("ListTasks", bad).await["code"], INVALID);
    }
}

#[tokio::test]
async fn an_answer_is_data_unless_the_protocol_would_change_it() {
    let deep = (0..40).fold(json!(1), |inner, _| json!({"in": inner}));
    let deepest = (0..24).fold(json!(1), |inner, _| json!({"in": inner}));
    for (output, is_data) in [
        (json!({"name": "Ada"}), true),
        (deepest, true),
        (deep, false),
        (json!({"id": 9_007_199_254_740_993_u64}), false),
    ] {
        let agent = WorkerAgent::new("clerk").output_schema(json!({"type": "object"}));
        let swarm = Swarm::builder().gateway(ScriptedGateway::new().say(&output)).add(agent);
        let task = Desk::of(swarm.build().unwrap()).user("ann").send(text("Go")).await;
        let part = &task["artifacts"][0]["parts"][0];
        assert_eq!(
            (&part["mediaType"], part.get("data").is_some()),
            (&json!("application/json"), is_data)
        );
        match part["text"].as_str() {
            Some(text) => assert_eq!(text, output.to_string()),
            None => assert_eq!(part["data"].to_string().replace("1.0", "1"), output.to_string()),
        }
    }
}
