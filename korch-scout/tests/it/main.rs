//! Scout from outside. What needs a server or a browser is run by `.ci/suites/scout`.
#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod browser;
mod command;
mod fleet;
mod process;
mod scout_beam;
mod scout_connections;
mod scout_incident;
mod scout_limits;
mod scout_pages;
mod scout_queries;
mod scout_reads;
mod scout_secrets;
mod scout_server;
mod scout_swarm;
