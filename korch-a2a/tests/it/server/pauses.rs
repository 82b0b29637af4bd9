use korch_core::ScriptedGateway;
use korch_journal::Decision;
use korch_swarm::{Swarm, WorkerAgent};
use serde_json::json;
use tokio::time::Instant;

use super::desk::*;

#[tokio::test]
async fn an_approval_outlives_a_restart_and_its_call_is_made_once() {
    let desk = Desk::new();
    let task = desk.user("ann").send(text("pay")).await;
    assert_eq!(state(&task), INPUT_REQUIRED);
    let asked = pause(&task, 0);
    assert_eq!((&asked["kind"], &asked["tool"]), (&json!("approval"), &json!("pay")));
    assert_eq!(asked["args"]["sum"].as_f64(), Some(5.0));

    let desk = desk.restarted().await;
    let ann = desk.user("ann");
    assert_eq!((&ann.get(&task).await, desk.payments()), (&task, 0));
    let done = ann.send(decide(&task, "approve")).await;
    assert_eq!((&done["id"], answer(&done)), (&task["id"], &json!("paid")));
    assert_eq!(ann.error("SendMessage", decide(&task, "approve")).await["code"], UNSUPPORTED);
    assert_eq!(desk.payments(), 1);
    let report = desk.runs.report(task["id"].as_str().unwrap()).await.unwrap();
    assert_eq!(report.decisions[0].by.as_deref(), Some("ann"));
}

#[tokio::test]
async fn nothing_but_a_well_formed_decision_decides_an_approval() {
    let desk = Desk::new();
    let ann = desk.user("ann");
    let task = ann.send(text("pay")).await;
    let id = &pause(&task, 0)["pause"];
    let approval = json!({"pause": id, "decision": "approve"});
    for parts in [
        json!([{"text": "approve"}]),
        json!([{"text": approval.to_string()}]),
        json!([{"data": "approve"}]),
        json!([{"data": {"decision": "approve"}}]),
        json!([{"data": pause(&task, 0)}]),
        json!([{"data": {"pause": id, "decision": true}}]),
        json!([{"data": {"pause": id, "decision": "approve", "args": {"sum": 1}}}]),
        json!([{"data": {"pause": "other", "decision": "approve"}}]),
        json!([{"data": approval}, {"text": "but only half"}]),
        json!([{"data": approval}, {"data": {"pause": id, "decision": {"reject": ""}}}]),
    ] {
        let error = ann.error("SendMessage", to(&task, message(parts.clone()))).await;
        assert_eq!(error["code"], INVALID, "{parts}");
    }
    let elsewhere = with(decide(&task, "approve"), "contextId", "another");
    assert_eq!(ann.error("SendMessage", elsewhere).await["code"], INVALID);
    assert_eq!(ann.get(&task).await, task);

    let refused = ann.send(decide(&task, json!({"reject": "too dear"}))).await;
    assert!(answer(&refused).to_string().contains("too dear"), "{refused}");
    assert_eq!(desk.payments(), 0);
}

#[tokio::test]
async fn one_who_may_not_approve_sees_no_call_and_waits_for_one_who_may() {
    let desk = Desk::new();
    let guest = desk.user("guest");
    let task = guest.send(text("pay")).await;
    assert_eq!((state(&task), &pause(&task, 0)["mayDecide"]), (INPUT_REQUIRED, &json!(false)));
    assert!(!task["status"].to_string().contains("sum"), "{task}");
    for decision in [json!("approve"), json!({"answer": "paid"}), json!({"reject": ""})] {
        assert_eq!(guest.error("SendMessage", decide(&task, decision)).await["code"], UNSUPPORTED);
    }
    assert_eq!(desk.payments(), 0);

    let mut updates = guest.stream("SubscribeToTask", id_of(&task)).await;
    assert_eq!(updates.task().await, task);
    let (run, pause) = desk.runs.open_pauses(1).await.unwrap().remove(0);
    desk.runs.decide(&run, pause, Decision::Approve.by("carol")).await.unwrap();
    assert_eq!(state(&updates.rest().await.last().unwrap()["statusUpdate"]), COMPLETED);
    assert_eq!((&guest.get(&task).await["history"], desk.payments()), (&task["history"], 1));
}

#[tokio::test]
async fn text_answers_a_question_and_leaves_the_approval_beside_it() {
    let desk = Desk::new();
    let ann = desk.user("ann");
    let task = ann.send(text("ask pay")).await;
    assert!(words(&task).contains("Which day?") && words(&task).contains("sum"), "{task}");
    let task = ann.send(to(&task, text("approve"))).await;
    assert_eq!((state(&task), &pause(&task, 0)["tool"]), (INPUT_REQUIRED, &json!("pay")));
    assert_eq!((pause(&task, 1), desk.payments()), (&json!(null), 0));
    assert_eq!(answer(&ann.send(decide(&task, "approve")).await), "paid, approve");
}

#[tokio::test]
async fn the_history_has_each_question_and_its_answer_up_to_a_length() {
    let guest = Desk::new().user("guest");
    let asked = guest.send(text("ask")).await;
    let task = guest.send(to(&asked, text("Monday"))).await;
    assert_eq!(answer(&task), "Monday");
    let history = task["history"].as_array().unwrap();
    assert_eq!(history[..2], [asked["history"][0].clone(), asked["status"]["message"].clone()]);
    assert_eq!((history.len(), &history[2]["parts"]), (3, &json!([{"text": "Monday"}])));

    let of_length = |length: i32| json!({"id": task["id"], "historyLength": length});
    assert_eq!(guest.call("GetTask", of_length(2)).await["history"], json!(history[1..]));
    assert!(guest.call("GetTask", of_length(0)).await.get("history").is_none());
    assert_eq!(guest.error("GetTask", of_length(-1)).await["code"], INVALID);
    let mut short = text("hello");
    short["configuration"] = json!({"historyLength": 0});
    assert!(guest.send(short).await.get("history").is_none());
}

#[tokio::test]
async fn a_call_that_asks_while_it_runs_gets_data_that_fits_its_form() {
    let ann = Desk::new().user("ann");
    let task = ann.send(text("confirm")).await;
    assert_eq!((state(&task), &pause(&task, 0)["question"]), (INPUT_REQUIRED, &json!("Your PIN?")));
    assert_eq!(pause(&task, 0)["schema"]["properties"]["pin"]["type"], "integer");
    let pin = |pin| to(&task, message(json!([{"data": {"pin": pin}}])));
    assert_eq!(ann.error("SendMessage", pin(json!("x"))).await["code"], INVALID);
    let done = ann.send(pin(json!(1234))).await;
    assert!(answer(&done).to_string().contains("1234"), "{done}");
}

#[tokio::test]
async fn a_task_behind_one_that_needs_input_says_so_and_then_goes_on() {
    let ann = Desk::new().user("ann");
    let first = ann.send(text("pay")).await;
    let held = ann.send(after(&first, text("yes"))).await;
    assert_eq!(state(&held), INPUT_REQUIRED);
    assert!(words(&held).contains(first["id"].as_str().unwrap()), "{held}");
    assert_eq!(
        ann.error("SendMessage", to(&held, decide(&first, "approve"))).await["code"],
        UNSUPPORTED
    );
    assert_eq!(answer(&ann.send(decide(&first, "approve")).await), "paid");
    assert_eq!(answer(&ann.poll_until(&held, COMPLETED).await), "yes");
}

#[tokio::test(start_paused = true)]
async fn a_question_is_put_at_once_while_a_short_sleep_keeps_its_turn_live() {
    let script = ScriptedGateway::new();
    let script =
        script.agent("asker").call("ask_human", json!({"question": "Which day?"})).say("A");
    let script = script.agent("sleeper").call("sleep", json!({"duration": "30s"})).say("B");
    let swarm = Swarm::builder()
        .gateway(script)
        .add(WorkerAgent::new("asker").tools(["ask_human"]))
        .add(WorkerAgent::new("sleeper").tools(["sleep"]));
    let (ann, began) = (Desk::of(swarm.build().unwrap()).user("ann"), Instant::now());
    let task = ann.send(text("Go")).await;
    assert_eq!((state(&task), began.elapsed().as_secs()), (INPUT_REQUIRED, 0));
    let done = ann.send(to(&task, text("Monday"))).await;
    assert_eq!(done["artifacts"][0]["parts"][0]["data"], json!({"asker": "A", "sleeper": "B"}));
}

#[tokio::test]
async fn a_copy_of_an_answer_does_not_answer_the_next_question() {
    let ask = |question| json!({"question": question});
    let model = ScriptedGateway::new().call("ask_human", ask("Colour?"));
    let swarm = Swarm::builder().gateway(model.call("ask_human", ask("Size?")).say("Done."));
    let desk = Desk::of(swarm.add(WorkerAgent::new("a").tools(["ask_human"])).build().unwrap());
    let ann = desk.user("ann");
    let red = to(&ann.send(text("go")).await, text("red"));
    let asks_size = ann.send(red.clone()).await;
    assert_eq!(asks_size["history"][2]["messageId"], red["message"]["messageId"]);
    assert_eq!(ann.send(red).await, asks_size);
    assert_eq!((state(&asks_size), words(&asks_size)), (INPUT_REQUIRED, "Size?"));
}
