//! The service with no model, MCP server or file.

use anyhow::{Context, Result};
use korch::Report;

use super::*;

/// Starts the service on this store, and returns the address of its runs.
async fn service(store: &MemoryStore) -> Result<String> {
    let orders = FakeSession::new().tool("lookup", "charged twice").client();
    let orders = orders.try_discover(&McpServerConfig::stdio("orders", "unused")).await?;
    let swarm = support(orders).gateway(script()).store(store.clone()).build()?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let runs = format!("http://{}/runs", listener.local_addr()?);
    tokio::spawn(serve(swarm, listener));
    Ok(runs)
}

async fn post(url: &str, body: &str) -> Result<(u16, String)> {
    let response =
        reqwest::Client::builder().no_proxy().build()?.post(url).json(body).send().await?;
    Ok((response.status().as_u16(), response.text().await?))
}

fn report_in(stream: &str) -> Result<Report> {
    let (_, report) = stream.split_once("event: report\ndata: ").context("no report")?;
    Ok(serde_json::from_str(report)?)
}

#[tokio::test]
async fn a_refund_waits_for_its_approval_across_a_restart() -> Result<()> {
    let store = MemoryStore::default();
    let run = format!("{}/a", service(&store).await?);
    let (_, stream) = post(&run, "I was charged twice.").await?;
    assert!(stream.contains("charged twice") && !stream.contains("refunded order"), "{stream}");
    let pause = report_in(&stream)?.pauses.remove(0);
    assert_eq!(post(&run, "I was charged twice.").await?.0, 409);

    let runs = service(&store).await?;
    assert_eq!(post(&format!("{runs}/a/pauses/other"), "approve").await?.0, 404);
    let approval = format!("{runs}/a/pauses/{}", pause.id);
    let (_, stream) = post(&approval, "approve").await?;
    assert_eq!(stream.matches("refunded order 1042").count(), 1, "{stream}");
    assert_eq!(report_in(&stream)?.status, Status::Completed);
    assert_eq!(post(&approval, "approve").await?.0, 409);
    Ok(())
}

#[tokio::test]
async fn a_restart_takes_up_a_run_that_was_decided_just_before_the_crash() -> Result<()> {
    let store = MemoryStore::default();
    let (_, stream) = post(&format!("{}/a", service(&store).await?), "Refund me.").await?;
    let runs = Runs::new(store.clone());
    runs.decide("a", &report_in(&stream)?.pauses[0], Decision::Approve).await?;

    // Once it answers, it has taken up what was left.
    post(&format!("{}/b", service(&store).await?), "And me.").await?;
    while runs.summary("a").await?.status == Status::Running {
        tokio::task::yield_now().await;
    }
    assert_eq!(runs.summary("a").await?.status, Status::Completed);
    Ok(())
}
