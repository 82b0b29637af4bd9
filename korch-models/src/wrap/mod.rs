//! What to do about faults, as wrappers around any gateway.

mod fallback;
mod rate_limit;
mod retry;

use std::time::Duration;

pub use fallback::Fallback;
pub use rate_limit::RateLimit;
pub use retry::Retry;

/// A provider that asks for a longer wait than this is not waited for: the run would look hung.
const LONGEST_WAIT: Duration = Duration::from_secs(600);
