//! A thread whose senders are on two machines, and whose turns run on workers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures::{StreamExt, TryStreamExt};
use korch_core::{
    CallContext, Connector, ErrorCode, Message, ModelError, ModelGateway, ModelRequest, Reply,
    ToolCall, async_trait,
};
use korch_journal::{Decision, Event, EventKind, Status};
use korch_swarm::{Busy, Run, Swarm, SwarmBuilder, Thread, TurnHandle, WorkerAgent};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::support::{Served, connect, gated, unique, until};

/// Calls the tool that a new message names, as in `call pay`. Otherwise it answers with its agent
/// and all that it has been told. It holds back its reply to `slow` until the gate opens.
struct Clerk {
    waiting: Arc<AtomicUsize>,
    gate: Arc<Semaphore>,
}

#[async_trait]
impl ModelGateway for Clerk {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        let last = request.messages.last().unwrap().text();
        if let Some(tool) = last.strip_prefix("call ") {
            return Ok(Reply::calling([ToolCall::new(tool, json!({}))]));
        }
        if last == "slow" {
            self.waiting.fetch_add(1, SeqCst);
            self.gate.acquire().await.unwrap().forget();
        }
        let told = request.messages.iter().filter(|it| match it {
            Message::Tool(result) => !result.tool.starts_with("transfer"),
            other => matches!(other, Message::User(_)),
        });
        let told: Vec<_> = told.map(Message::text).collect();
        Ok(Reply::say(format!("{}: {}", request.agent, told.join(", "))))
    }
}

struct Desk {
    served: Served,
    builder: SwarmBuilder,
    /// The same thread, through two swarms with connections of their own, neither a worker's.
    here: Thread,
    there: Thread,
    /// How many replies and calls of `work` have come to the gate.
    waiting: Arc<AtomicUsize>,
    gate: Arc<Semaphore>,
    paid: Arc<AtomicUsize>,
}

impl Desk {
    async fn new() -> Self {
        let (work, waiting, gate) = gated("work", 0);
        let (pay, paid, _) = gated("pay", 1000);
        let whose = Connector::with_context("whose", |call: CallContext, _: Value| async move {
            Ok(call.context::<String>()?)
        });
        let builder = Swarm::builder()
            .gateway(Clerk { waiting: waiting.clone(), gate: gate.clone() })
            .connectors([work, pay.destructive(), whose.read_only()])
            .add(WorkerAgent::new("triage").tools(["*"]).handoffs(["billing"]))
            .add(WorkerAgent::new("billing").tools(["*"]));
        let served = Served::new(builder.clone()).await;
        let id = unique();
        let sender = async || {
            let swarm = builder.clone().store(connect().await.1).build().unwrap();
            swarm.thread(&id).on(served.temporal.clone())
        };
        let (here, there) = (sender().await, sender().await);
        Self { served, builder, here, there, waiting, gate, paid }
    }

    /// Sends a message whose turn has come to the gate when this returns.
    async fn keep_busy(&self, message: &str) -> TurnHandle {
        let before = self.waiting.load(SeqCst);
        let turn = self.here.send(message).start().await.unwrap();
        until(async || self.waiting.load(SeqCst) > before).await;
        assert!(self.served.runs.is_on_engine(turn.id()).await.unwrap());
        turn
    }

    async fn statuses(&self) -> Vec<Status> {
        let turns = self.there.turns(None, 100).await.unwrap();
        turns.iter().map(|turn| turn.report.status).collect()
    }
}

fn answer(turn: Result<Run, korch_core::Error>) -> String {
    turn.unwrap().answer_as().unwrap()
}

fn journaled(events: Vec<Event>) -> Vec<Event> {
    events.into_iter().filter(|event| event.seq.is_some()).collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_thread_takes_queued_messages_once_and_in_order() {
    let desk = Desk::new().await;
    let (first, id) = (desk.keep_busy("call work").await, unique());
    let second = desk.there.send("two").id(&id).start().await.unwrap();
    let third = desk.here.send("three").start().await.unwrap();
    let again = desk.here.send("two").id(&id).start().await.unwrap();
    let refused = desk.there.send("no").if_busy(Busy::Reject).await.unwrap_err();
    assert_eq!(refused.code, ErrorCode::RunBusy);
    desk.gate.add_permits(1);

    assert_eq!(answer(third.await), "triage: call work, done, two, three");
    assert_eq!(answer(second.await), "triage: call work, done, two");
    assert_eq!(answer(again.await), "triage: call work, done, two");
    assert_eq!(answer(first.await), "triage: call work, done");
    assert_eq!(desk.statuses().await, [Status::Completed; 3]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_thread_is_steered_during_a_call_and_during_the_last_reply() {
    for (busy_with, expected) in
        [("call work", "triage: call work, done, also"), ("slow", "triage: slow, also")]
    {
        let desk = Desk::new().await;
        let turn = desk.keep_busy(busy_with).await;
        let steer = desk.there.send("also").if_busy(Busy::Steer).start().await.unwrap();
        assert_eq!(steer.id(), turn.id());
        desk.gate.add_permits(1);

        let (turn, steered) = (turn.await.unwrap(), steer.await.unwrap());
        assert_eq!(turn.answer(), Some(&json!(expected)));
        assert_eq!(steered.report(), turn.report());
        let recording = desk.served.runs.recording(turn.id()).await.unwrap();
        let replayed = desk.builder.clone().replay(recording).unwrap().await.unwrap();
        assert_eq!(replayed.report(), turn.report());
        assert_eq!(answer(desk.there.send("next").await), format!("{expected}, next"));
        assert_eq!(desk.statuses().await, [Status::Completed; 2]);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_thread_remembers_the_side_effect_of_an_interrupted_turn() {
    let desk = Desk::new().await;
    let first = desk.keep_busy("call work").await;
    let stop = desk.there.send("stop").if_busy(Busy::Interrupt).start().await.unwrap();
    desk.gate.add_permits(1);
    assert_eq!(answer(stop.await), "triage: call work, done, stop");
    assert_eq!(first.await.unwrap().status(), Status::Cancelled);

    // One that outlasts its grace is in doubt, so the same call waits for a person.
    let stuck = desk.keep_busy("call work").await;
    let again = desk.there.send("call work").if_busy(Busy::Interrupt).await.unwrap();
    assert_eq!(again.pauses()[0].earlier[0].run.as_deref(), Some(stuck.id()));
    assert_eq!(desk.waiting.load(SeqCst), 2);
    assert_eq!(desk.statuses().await[2..], [Status::Cancelled, Status::Paused]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_thread_keeps_its_specialist_and_its_context() {
    let desk = Desk::new().await;
    let first = desk.here.clone().context("acme").send("call transfer_to_billing").await;
    assert_eq!(answer(first), "billing: call transfer_to_billing");
    let second = desk.there.send("call whose").await;
    assert_eq!(answer(second), "billing: call transfer_to_billing, call whose, acme");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_thread_takes_a_message_behind_a_pause_once_that_is_decided() {
    let desk = Desk::new().await;
    let paused = desk.here.send("call pay").await.unwrap();
    let behind = desk.there.send("thanks").await.unwrap();
    assert_eq!((behind.id(), behind.status()), (paused.id(), Status::Paused));
    let steered = desk.there.send("quickly").if_busy(Busy::Steer).await.unwrap();
    assert_eq!((steered.id(), steered.status()), (paused.id(), Status::Paused));

    drop(desk.there.decide(&paused.pauses()[0], Decision::Approve).await.unwrap());
    until(async || desk.here.unfinished().await.unwrap().is_empty()).await;
    let history = desk.here.history().await.unwrap();
    assert_eq!(history.last().unwrap().text(), "triage: call pay, done, quickly, thanks");
    assert_eq!(desk.paid.load(SeqCst), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_thread_leaves_its_queue_to_a_sender_after_a_bare_decision() {
    let desk = Desk::new().await;
    let paused = desk.here.send("call pay").await.unwrap();
    drop(desk.there.send("thanks").await.unwrap());
    desk.served.runs.decide(paused.id(), &paused.pauses()[0], Decision::Approve).await.unwrap();
    desk.served.until(paused.id(), Status::Completed).await;
    assert_eq!(desk.statuses().await, [Status::Completed, Status::Queued]);
    assert_eq!(answer(desk.there.resume().await), "triage: call pay, done, thanks");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_thread_gives_each_subscriber_the_same_events() {
    let desk = Desk::new().await;
    let mut turn = desk.keep_busy("call work").await;
    let id = turn.id().to_owned();
    let mut live = desk.there.subscribe(&id, None).await.unwrap();
    let first = live.next_event().await.unwrap().unwrap();
    desk.gate.add_permits(1);
    let rest: Vec<_> = live.try_collect().await.unwrap();
    let heard = journaled(turn.by_ref().collect().await);

    let stopped = EventKind::RunStopped { status: Status::Completed };
    assert_eq!(rest.last().unwrap().kind, stopped);
    assert_eq!((&heard[0], &heard[1..]), (&first, &rest[..]));
    let late = desk.here.subscribe(&id, first.seq).await.unwrap();
    assert_eq!(late.try_collect::<Vec<_>>().await.unwrap(), rest);
}
