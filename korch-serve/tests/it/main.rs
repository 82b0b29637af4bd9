//! A served swarm, as its clients see it.
#![expect(clippy::unwrap_used, reason = "the helpers of tests may panic as tests do")]

mod ag_ui;
mod ai_sdk;
mod client_tools;
mod host;
mod requests;
mod site;
mod streams;
mod waits;
