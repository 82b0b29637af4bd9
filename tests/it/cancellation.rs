//! A cancellation says what was done, what may have been, and what was spent.

use std::time::Duration;

use korch::prelude::*;
use korch::{Delta, ModelError, ModelGateway, ModelRequest, Reply};
use tokio::time::{Instant, sleep};

use crate::support::{Calls, calls, costing, lone, results};

#[tokio::test(start_paused = true)]
async fn a_side_effect_has_five_seconds_to_end_and_a_read_has_none() {
    for (seconds, is_read_only, waited, is_in_doubt) in
        [(3, false, 2, false), (60, false, 5, true), (60, true, 0, false)]
    {
        for store in [None, Some(MemoryStore::new())] {
            let made = Calls::default();
            let tool = if is_read_only { made.tool("pay").read_only() } else { made.tool("pay") };
            let reply = calls([("pay", json!({"seconds": seconds})), ("mail", json!({}))]);
            let model = ScriptedGateway::new().reply(costing(reply, 100));
            let swarm = store
                .into_iter()
                .fold(lone(&model, [tool, made.tool("mail")]), SwarmBuilder::store);
            let swarm = swarm.build().unwrap();
            let live = swarm.run("Pay.").id("r").start().await.unwrap();
            sleep(Duration::from_secs(1)).await;

            let began = Instant::now();
            let run = live.cancel().await;
            assert_eq!((run.status(), began.elapsed().as_secs()), (Status::Cancelled, waited));
            assert_eq!(
                (run.report().in_doubt.len() == 1, made.names()),
                (is_in_doubt, vec!["pay".into()])
            );
            assert_eq!(results(&run, "a").len(), usize::from(seconds == 3));
            if let Ok(runs) = swarm.runs() {
                assert_eq!(&runs.report("r").await.unwrap(), run.report());
                assert_eq!(runs.summary("r").await.unwrap().usage.input_tokens, 100);
            }
        }
    }
}

#[derive(Clone)]
struct Slow;

#[async_trait]
impl ModelGateway for Slow {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        request.emit(Delta::Text("So far, with sesame-ses"));
        sleep(Duration::from_secs(600)).await;
        Ok(Reply::say("never"))
    }
}

#[tokio::test(start_paused = true)]
async fn a_model_call_is_dropped_at_once_and_keeps_its_text() {
    let swarm = lone(&Slow, []).secret("sesame-sesame").store(MemoryStore::new()).build().unwrap();
    let run = tokio::spawn(swarm.run("Talk.").id("r").into_future());
    sleep(Duration::from_secs(1)).await;
    let began = Instant::now();
    swarm.runs().unwrap().cancel("r").await.unwrap();
    assert_eq!(
        (run.await.unwrap().unwrap().status(), began.elapsed()),
        (Status::Cancelled, Duration::ZERO)
    );
    let stored = swarm.runs().unwrap().recording("r").await.unwrap();
    assert_eq!(stored.transcript("a")[1].text(), "So far, with ");
}

#[tokio::test]
async fn a_shutdown_ends_although_another_process_keeps_the_store_locked() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    let store = korch::SqliteStore::open(&path).unwrap();
    let (locks, mut locked) = tokio::sync::mpsc::unbounded_channel();
    let pay = Connector::new("pay", move |_: Value| {
        let other = rusqlite::Connection::open(&path).unwrap();
        other.execute_batch("BEGIN IMMEDIATE").unwrap();
        locks.send(other).unwrap();
        async { Ok("paid") }
    });
    let model = ScriptedGateway::new().call("pay", "{}").say("done");
    let swarm = lone(&model, [pay]).store(store).build().unwrap();
    let handle = swarm.run("Pay.").start().await.unwrap();
    let _lock = locked.recv().await.unwrap();
    let run = tokio::time::timeout(Duration::from_secs(60), handle.shutdown(Duration::ZERO)).await;
    assert_eq!(run.unwrap().error().unwrap().code, ErrorCode::StoreFailed);
}
