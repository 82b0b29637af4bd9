//! Keeps korch runs in one SQLite file, which any number of processes on a machine can share.
//!
//! Programs depend on the `korch` crate, which has this as `korch::store::SqliteStore`.

mod change;
mod claims;
mod connection;
mod database;
mod error;
mod file;
mod format1;
mod index;
mod lock_wait;
mod notes;
mod open;
mod query;
mod queue;
mod record_files;
mod reserve;
mod row;
mod session;
mod space;
mod standby;
mod store;
mod watcher;
mod writer;

pub use store::SqliteStore;
