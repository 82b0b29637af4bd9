//! Keeps korch runs in PostgreSQL, for processes on any number of machines.
//!
//! Programs depend on the `korch` crate with its feature `postgres`, which has the store as
//! `korch::store::PostgresStore`.

mod address;
mod batch;
mod claims;
mod column;
mod connection;
mod database;
mod delete;
mod fault;
mod files;
mod format1;
mod group;
mod latest;
mod lease;
mod listener;
mod notes;
mod plain;
mod pooler;
mod presence;
mod run;
mod schema;
mod shared;
mod store;
mod vacuum;

pub use store::PostgresStore;
