//! Where journals are kept. A [`Store`] holds records and a few indexes, and decides nothing;
//! [`Runs`] is what a program uses to list, read, decide and delete.

mod attention;
mod chain;
mod changes;
mod deletion;
mod deliveries;
mod due;
mod history_cache;
mod index_key;
mod interface;
mod lease;
mod memory;
mod memory_notes;
mod note;
mod notebooks;
mod packed;
mod period;
mod query;
mod refusal;
mod runs;
mod search;
mod shared;
#[cfg(feature = "store-suite")]
pub mod suite;
mod waiter;
mod watch;

pub(crate) use chain::end_of_cancellation;
pub use changes::Changes;
pub(crate) use deliveries::{decision_record, signal_record};
pub use due::{DUE_BLOCK_BITS, DueCursor, DueIndex};
pub use index_key::{IndexKey, highest_in_all};
pub use interface::{Delivered, Store};
pub use lease::{Appended, Lease};
pub use memory::MemoryStore;
pub use note::{MAX_NOTES, Note, NoteQuery, NoteStore, check_room};
pub use packed::{PackedFiles, digests_in, pack, unpack};
pub use query::RunQuery;
pub use refusal::Refusal;
pub(crate) use runs::PAGE;
pub use runs::Runs;
pub use shared::{Handover, SharedStore, Topic};
pub use waiter::Waiter;
pub use watch::{Watch, Watchers};

pub use crate::id::check_id;
pub use crate::state::{Durability, IndexChange, RunSummary};
