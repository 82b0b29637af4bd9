//! Tests of the runtime and its stores, through the public API.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod format_1;
#[cfg(feature = "postgres")]
mod postgres;
mod simulation;
mod sqlite;
mod stores;
