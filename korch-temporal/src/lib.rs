//! Runs korch swarms on [Temporal](https://temporal.io), unchanged.
//!
//! A workflow holds a run's schedule, each activation is one activity, and all that is said stays
//! in the swarm's PostgreSQL store.
//!
//! ```no_run
//! # async fn both(swarm: korch_swarm::Swarm) -> Result<(), korch_core::Error> {
//! let temporal = korch_temporal::Temporal::connect("localhost:7233").await?;
//! // On each machine that is to work:
//! tokio::spawn(temporal.worker(&swarm)?.serve(std::future::pending()));
//! // Anywhere:
//! let run = swarm.run("Plan an afternoon in Austin").on(temporal).await?;
//! # Ok(()) }
//! ```

mod activities;
mod client;
pub mod dispatch;
mod error;
mod local;
mod worker;
mod workflow;

pub use client::Temporal;
pub use worker::Worker;
