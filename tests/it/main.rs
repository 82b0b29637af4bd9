//! korch through its public API.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod agents;
mod api;
mod building;
mod context;
mod examples;
mod hooks;
mod lifecycle;
mod limits;
mod manual;
mod parity;
mod pauses;
mod plan;
mod replay;
mod services;
mod shapes;
mod support;
mod tools;
