//! What every protocol stands on.

use futures::StreamExt;
use korch_core::{Error, ErrorCode};
use korch_journal::Decision;
use korch_serve::{Conversation, Refusal, Started};
use korch_swarm::Busy;
use serde_json::json;

use crate::site::{Site, visitor};

async fn send(conversation: &Conversation, text: &str) {
    rest(conversation.send("m", text.into(), Busy::Queue).await).await;
}

async fn rest(started: Result<Started, Refusal>) {
    started.unwrap().events.count().await;
}

#[tokio::test(start_paused = true)]
async fn no_user_and_id_run_together_into_anothers_thread() {
    let site = Site::new();
    let thread =
        |user, id| site.host.conversation(&visitor(user), id).unwrap().thread().id().to_owned();
    let ids = [thread("a", "b/c"), thread("a/b", "c"), thread("a%2Fb", "c")];
    assert_eq!(ids, ["shop/a/b/c", "shop/a%2Fb/c", "shop/a%252Fb/c"]);
}

#[tokio::test(start_paused = true)]
async fn a_turn_has_its_visitors_labels_and_context_and_is_found_only_by_them() {
    let site = Site::new();
    let ann = visitor("ann").label("plan", "pro").context(json!({"tenant": 7}));
    let conversation = site.host.conversation(&ann, "t").unwrap();
    send(&conversation, "hi").await;
    send(&conversation, "hi").await;
    assert_eq!(site.asked().len(), 1);

    let turn = conversation.turn_of("m");
    let summary = site.runs.summary(&turn).await.unwrap();
    assert_eq!(
        json!([summary.labels, summary.context]),
        json!([{"plan": "pro", "user": "ann"}, {"tenant": 7}])
    );
    assert_eq!(site.host.conversation_of(&ann, &turn).await.unwrap().id(), "t");
    assert_eq!(site.host.conversation_of(&visitor("an"), &turn).await.unwrap_err().status, 404);
}

#[tokio::test(start_paused = true)]
async fn decisions_are_all_checked_before_one_is_taken() {
    let site = Site::new();
    let [ann, bob] = ["ann", "bob"].map(|user| site.conversation(user));
    assert_eq!(ann.decide(Vec::new()).await.unwrap_err().status, 404);
    let mut approvals = Vec::new();
    for conversation in [&ann, &bob] {
        send(conversation, "call pay").await;
        approvals
            .push((conversation.thread().pauses().await.unwrap()[0].id.clone(), Decision::Approve));
    }
    assert_eq!(ann.decide(approvals.clone()).await.unwrap_err().status, 404);
    let unfit = (approvals[0].0.clone(), Decision::Reuse);
    assert_eq!(ann.decide(vec![unfit]).await.unwrap_err().status, 400);
    assert!(site.payments().is_empty());
    rest(ann.decide(approvals[..1].to_vec()).await).await;
    assert_eq!(site.payments().len(), 1);
}

#[test]
fn a_failure_of_the_server_is_not_told() {
    let refusal = Refusal::from(Error::new(ErrorCode::StoreFailed, "at db.internal"));
    assert!(refusal.status.is_server_error() && !refusal.message.contains("db.internal"));
}
