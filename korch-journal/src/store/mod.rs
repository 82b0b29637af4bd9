//! Where journals are kept. A [`Store`] holds records and a few indexes, and decides nothing;
//! [`Runs`] is what a program uses to list, read, decide and delete.

mod index_key;
mod interface;
mod lease;
mod memory;
mod query;
mod refusal;
mod runs;
mod shared;
#[cfg(feature = "store-suite")]
pub mod suite;
mod watch;

pub use index_key::{IndexKey, highest_in_all};
pub use interface::{Delivered, Store};
pub use lease::{Appended, Lease};
pub use memory::MemoryStore;
pub use query::RunQuery;
pub use refusal::Refusal;
pub use runs::Runs;
pub use shared::{Handover, SharedStore, Topic};
pub use watch::{Watch, Watchers};

pub use crate::state::{Durability, IndexChange, RunSummary};
