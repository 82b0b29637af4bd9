//! A thread as a store has it: runs, each of which follows the last.

mod changes;
mod purposes;
mod stored;
mod turn;

pub use stored::StoredThread;
pub use turn::Turn;
