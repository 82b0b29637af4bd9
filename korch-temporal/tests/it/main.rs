//! Runs on real servers, which `.ci/suites/temporal` and `.ci/long/temporal` start.
#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod at_scale;
mod faults;
mod fleet;
mod journals;
mod limits;
mod runs;
mod side_effects;
mod state;
mod support;
mod threads;
mod waits;
