//! The migration from format 1. Nothing else knows that format.
//!
//! A store reads each of a run's rows as a [`Record`], gives them all to [`upgrade`], and rebuilds
//! its indexes from what comes back. Pause ids, step numbers, idempotency keys and the order of the
//! inbox stay as they were.

mod layout;
mod marks;
mod record;
mod upgrade;

pub use record::Record;
pub use upgrade::{Upgraded, upgrade};
