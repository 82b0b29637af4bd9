//! The store on a real server, which `.ci/suites/temporal` starts.
#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod connecting;
mod format_1;
mod groups;
mod outages;
mod proxy;
mod sharing;
mod store;
mod support;
