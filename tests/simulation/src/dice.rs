//! The simulation's only source of chance.

use std::hash::{BuildHasher, Hash};

/// A number that follows from this alone.
pub fn roll(of: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(of)
}
