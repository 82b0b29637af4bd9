//! Connections, on the system's OpenSSH client.

mod config;
mod connection;
mod exec;
mod names;
mod pool;
mod sftp;

pub(crate) use config::Config;
pub(crate) use connection::{Connection, address};
pub(crate) use exec::{Exit, MAX_READ_THROUGH, Output, Script, quote};
pub(crate) use pool::{Lease, Pool};
pub(crate) use sftp::{CHUNK, Chunks, IN_FLIGHT, at_offset};
