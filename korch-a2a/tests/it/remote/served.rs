//! Both halves together: a served swarm as a remote agent.

use korch_a2a::RemoteAgent;
use korch_core::{CallContext, CallHost, FakeCall, Question, Response, async_trait};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::server::desk::Desk;

/// Approves the pause that a question shows.
struct Approver;

#[async_trait]
impl CallHost for Approver {
    async fn ask(&self, question: Question) -> Response {
        let shown: Value = question.text.lines().last().unwrap().parse().unwrap();
        Response::Answered(json!({"pause": shown["pause"], "decision": "approve"}).to_string())
    }
}

#[tokio::test]
async fn a_person_answers_and_approves_for_a_served_swarm() {
    let (desk, listener) = (Desk::new(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let url = format!("http://{}/a2a", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, desk.router.clone()).into_future());
    let tool = RemoteAgent::new("desk", url).header("X-User", "ann").connect().await.unwrap();
    let says = |message| json!({"message": message});

    let answered = tool.call_with(FakeCall::new().answer("Monday"), says("ask")).await.unwrap();
    assert_eq!(answered.content.text, "Monday");

    let doubter = FakeCall::new().idempotency_key("second").answer("yes").decline("");
    let declined = tool.call_with(&doubter, says("pay")).await.unwrap_err();
    assert!(declined.message.ends_with("the task was cancelled"), "{declined}");
    assert_eq!((doubter.questions().len(), desk.payments()), (2, 0));

    let paid = tool.call_with(CallContext::new(Approver), says("pay")).await.unwrap();
    assert_eq!((&*paid.content.text, desk.payments()), ("paid", 1));
}
