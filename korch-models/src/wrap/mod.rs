//! What to do about faults, as wrappers around any gateway.

mod circuit_breaker;
mod fallback;
mod masked;
mod per_key;
mod rate_limit;
mod retry;

use std::time::Duration;

pub use circuit_breaker::CircuitBreaker;
pub use fallback::Fallback;
pub(crate) use per_key::PerKey;
pub use rate_limit::RateLimit;
pub use retry::Retry;

/// A provider that asks for a longer wait than this is not waited for: the run would look hung.
const MAX_WAIT: Duration = Duration::from_secs(600);
