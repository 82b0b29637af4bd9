//! A changed swarm, held against the runs of a store.

use korch::Treatment::{Ask, Deny, Review, Run as Unasked};
use korch::evals::{Case, Eval};
use korch::prelude::*;
use korch::store::RunQuery;

use crate::support::Calls;

fn desk() -> SwarmBuilder {
    Swarm::builder().add(WorkerAgent::new("a").tools(["*"]))
}

/// Twelve runs that read a trusted page and mail Ann, and then wait to pay.
async fn store(calls: &Calls) -> Runs {
    let runs = Runs::new(MemoryStore::new());
    let model = ScriptedGateway::new().call("page", json!({})).call("mail", json!({"to": "ann"}));
    let model = model.call("pay", json!({"cents": 9})).repeating();
    let tools = [
        calls.tool("page").read_only().open_world(),
        calls.tool("mail").open_world(),
        calls.tool("pay").destructive(),
    ];
    let swarm = desk()
        .trust(["page"])
        .gateway(model)
        .connectors(tools)
        .store(runs.clone())
        .build()
        .unwrap();
    for _ in 0..12 {
        assert_eq!(swarm.run("Write to ann").await.unwrap().status(), Status::Paused);
    }
    runs
}

#[tokio::test]
async fn it_names_the_calls_that_other_rules_would_treat_otherwise() {
    let calls = Calls::default();
    let runs = store(&calls).await;
    let same = || desk().trust(["page"]);
    let unmounted = Swarm::builder().add(WorkerAgent::new("a").tools(["p*"])).trust(["page"]);
    for (swarm, expected) in [
        (same(), vec![]),
        (same().allow(["pay"]), vec![("pay", Ask, Unasked)]),
        (
            same().deny([Rule::from("pay").when("cents", 9)]).review(["page"]),
            vec![("page", Unasked, Review), ("pay", Ask, Deny)],
        ),
        (same().deny([Rule::from("pay").when("cents", 8)]), vec![]),
        (desk(), vec![("mail", Unasked, Ask)]),
        (desk().allow([Rule::from("mail").trusted(["to"])]), vec![]),
        (unmounted, vec![("mail", Unasked, Deny)]),
    ] {
        let found = swarm.preflight(&runs, &RunQuery::default().limit(1)).await.unwrap();
        assert_eq!(
            Vec::from_iter(found.changes.iter().map(|it| (&*it.tool, it.was, it.now))),
            expected
        );
        assert!(found.changes.iter().all(|it| (it.count, it.examples.len()) == (12, 10)));
        assert_eq!((found.runs, found.calls, found.stranded_count), (12, 36, 0));
    }
    assert_eq!(calls.names().len(), 24);
}

#[tokio::test]
async fn it_names_the_waiting_runs_that_could_not_be_resumed() {
    let runs = store(&Calls::default()).await;
    let cancelled = runs.list(&RunQuery::default()).await.unwrap().remove(0).run_id;
    runs.cancel(&cancelled).await.unwrap();
    let renamed = Swarm::builder().add(WorkerAgent::new("b"));
    let found = renamed.preflight(&runs, &RunQuery::default()).await.unwrap();
    assert_eq!((found.calls, found.unjudged, found.stranded_count), (0, 36, 11));
    assert!(
        found
            .stranded
            .iter()
            .all(|it| it.run != cancelled && it.why.contains("agent `a` has started"))
    );
}

#[tokio::test]
async fn the_runs_of_an_eval_do_not_count() {
    let runs = Runs::new(MemoryStore::new());
    let model = ScriptedGateway::new().call("mail", json!({})).say("Sent.");
    let swarm = desk().gateway(model).connectors([Calls::default().tool("mail")]);
    let swarm = swarm.store(runs.clone()).build().unwrap();
    let case = Case::new("mail").objective("Write").tool("mail", "sent");
    assert!(Eval::new(&swarm, [case]).await.unwrap().passed());
    let found = desk().deny(["mail"]).preflight(&runs, &RunQuery::default()).await.unwrap();
    assert_eq!((found.runs, found.calls, found.changes), (0, 0, vec![]));
}
