//! Runs korch swarms on [Temporal](https://temporal.io), unchanged.
//!
//! A workflow holds a run's schedule, each activation is one activity, and all that is said stays
//! in the swarm's PostgreSQL store.
//!
//! ```no_run
//! # async fn both(swarm: korch_swarm::Swarm) -> Result<(), korch_swarm::Error> {
//! let temporal = korch_temporal::Temporal::connect("localhost:7233").await?;
//! // On each machine that is to work:
//! tokio::spawn(temporal.worker(&swarm)?.serve(std::future::pending()));
//! // Anywhere:
//! let run = swarm.run("Plan an afternoon in Austin").on(temporal).await?;
//! # Ok(()) }
//! ```

mod activities;
mod client;
mod worker;
mod workflow;

pub use client::Temporal;
use korch_core::ErrorCode;
use korch_swarm::Error;
pub use worker::Worker;

/// An error with its causes, of which the SDK's outermost is seldom the telling one.
fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = String::new();
    for cause in std::iter::successors(Some(error), |error| error.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text.extend([if text.is_empty() { "" } else { ": " }, &cause]);
        }
    }
    text
}

fn failed(what: &str, error: &(dyn std::error::Error + 'static)) -> Error {
    Error::new(ErrorCode::EngineFailed, format!("{what}: {}", explain(error)))
}
