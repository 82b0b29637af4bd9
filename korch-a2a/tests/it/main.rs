//! A2A from outside, both ways.
#![expect(clippy::unwrap_used, reason = "the helpers of tests may panic as tests do")]

mod remote;
mod server;
