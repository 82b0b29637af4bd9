//! The shared state, among workers.

use korch_core::{CallContext, Connector};
use korch_journal::Status;
use serde_json::Value;

use crate::support::{Model, Served, fan_out};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_loses_no_update_among_its_workers() {
    let note = Connector::with_context("note", async |call: CallContext, args: Value| {
        let item: u32 = args["task"].as_str().unwrap().parse()?;
        Ok(call.update_state("items", |items: &mut Vec<u32>| items.push(item)).await?)
    });
    let served = Served::new(fan_out(Model::default(), &["note"]).connector(note)).await;
    let run = served.run("24").await.unwrap();
    assert_eq!(run.status(), Status::Completed, "{run:?}");
    let mut items: Vec<u32> = run.state("items").unwrap();
    items.sort_unstable();
    assert_eq!(items, Vec::from_iter(0..24));
}
