//! A run's events can be read from any point, by anybody, at any time.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use korch::prelude::*;
use korch::{Delta, ModelError, ModelGateway, ModelRequest, Reply};
use tokio::time::sleep;

use crate::support::{Calls, lone};
use crate::threads::{two_desks, under_way};

async fn events(runs: &Runs, run: &str, after: Option<usize>) -> Vec<Event> {
    runs.subscribe(run, after).await.unwrap().try_collect().await.unwrap()
}

fn text(events: &[Event]) -> String {
    let deltas = events.iter().filter_map(|event| match &event.kind {
        EventKind::TextDelta { text } => Some(text.as_str()),
        _ => None,
    });
    deltas.collect()
}

fn stored(events: &[Event]) -> Vec<Event> {
    events.iter().filter(|event| event.seq.is_some()).cloned().collect()
}

fn stop(events: &[Event]) -> Status {
    match events.last().map(|event| &event.kind) {
        Some(EventKind::RunStopped { status }) => *status,
        other => panic!("{other:?}"),
    }
}

/// Says so many words, with a second's pause after the first.
#[derive(Clone)]
struct Talker(usize);

#[async_trait]
impl ModelGateway for Talker {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        request.emit(Delta::Text("word "));
        sleep(Duration::from_secs(2)).await;
        (1..self.0).for_each(|_| request.emit(Delta::Text("word ")));
        Ok(Reply::say("word ".repeat(self.0)))
    }
}

#[tokio::test(start_paused = true)]
async fn every_reader_gets_the_same_events_from_any_point_and_they_read_back_from_json() {
    let [swarm, other] = two_desks(&Calls::default());
    let runs = other.runs().unwrap();
    let thread = swarm.thread("t");
    let turn = under_way(&thread, "!work").await;
    let id = turn.id().to_owned();
    let steering = other.thread("t").send("!wipe").if_busy(Busy::Steer).start().await.unwrap();
    assert_eq!(steering.id(), id);
    drop(runs.subscribe(&id, None).await.unwrap());
    let (own, steered, live) = tokio::join!(
        turn.collect::<Vec<_>>(),
        steering.collect::<Vec<_>>(),
        events(&runs, &id, None)
    );

    assert_eq!(stop(&live), Status::Paused);
    assert!(live.iter().any(|event| matches!(event.kind, EventKind::Steered { .. })));
    assert!(live.iter().all(|event| event.run == *id));
    assert!(live.is_sorted_by(|one, next| one.seq < next.seq));
    assert_eq!([stored(&own), stored(&steered)], [live.clone(), live.clone()]);
    assert_eq!(runs.recording(&id).await.unwrap().events(), live);
    assert_eq!(events(&runs, &id, live[2].seq).await, live[3..]);
    assert_eq!(events(&runs, &id, Some(usize::MAX)).await, []);

    thread.cancel().await.unwrap();
    let later = events(&runs, &id, None).await;
    assert_eq!((&later[..live.len()], stop(&later)), (&live[..], Status::Cancelled));
    let json = serde_json::to_string(&later).unwrap();
    assert_eq!(serde_json::from_str::<Vec<Event>>(&json).unwrap(), later);
    let foreign = swarm.thread("u").subscribe(&id, None).await.unwrap_err();
    assert_eq!(foreign.code, ErrorCode::RunNotFound);
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_is_late_or_past_the_limit_of_its_backlog_loses_no_text() {
    let thread = lone(&Talker(20_000), []).build().unwrap().thread("t");
    let own = under_way(&thread, "Talk.").await;
    let late = thread.subscribe(own.id(), None).await.unwrap();
    sleep(Duration::from_secs(5)).await;
    for events in [own.collect::<Vec<_>>().await, late.try_collect().await.unwrap()] {
        assert_eq!((text(&events), stop(&events)), ("word ".repeat(20_000), Status::Completed));
        assert!(events.len() < 4200, "{}", events.len());
        assert!(matches!(events[events.len() - 3].kind, EventKind::Replied { .. }));
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscription_waits_for_a_queued_turn_and_ends_when_a_driver_dies() {
    let swarm = lone(&Talker(3), []).store(MemoryStore::new()).build().unwrap();
    let (thread, runs) = (swarm.thread("t"), swarm.runs().unwrap());
    drop(under_way(&thread, "One.").await);
    let queued = thread.send("Two.").start().await.unwrap().id().to_owned();
    let whole = events(&runs, &queued, None).await;
    assert_eq!((text(&whole).as_str(), stop(&whole)), ("word word word ", Status::Completed));

    let doomed = swarm.run("Three.").id("r").start().await.unwrap();
    let die = async {
        sleep(Duration::from_secs(1)).await;
        drop(doomed);
    };
    let (cut, ()) = tokio::join!(events(&runs, "r", None), die);
    assert_eq!((text(&cut).as_str(), stop(&cut)), ("word ", Status::Interrupted));
    assert_eq!(runs.subscribe("none", None).await.unwrap_err().code, ErrorCode::RunNotFound);
}
