//! korch through its public API.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod agents;
mod answers;
mod api;
mod building;
mod cancellation;
mod context;
mod credentials;
mod decisions;
mod doubts;
mod examples;
mod format_1;
mod history;
mod hooks;
mod journal;
mod layers;
mod lifecycle;
mod limits;
mod manual;
mod outside;
mod outside_paths;
mod parity;
mod pauses;
mod plan;
mod replay;
mod rules;
mod services;
mod shapes;
mod subscriptions;
mod support;
mod tenants;
mod threads;
mod tools;
mod unit_testing;
mod waits;
