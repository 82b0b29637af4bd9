//! The two clocks, both in milliseconds since 1970.

use std::time::{Instant, SystemTime};

/// The time, in milliseconds since 1970.
pub fn now() -> u64 {
    let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    since_1970.as_secs() * 1000 + u64::from(since_1970.subsec_millis())
}

/// The time that timers and deadlines go by. It is [`now`], but in a test that has paused tokio's
/// clock it follows that, so a wait of days takes no time.
pub fn timer_now() -> u64 {
    let (real, tokios) = (Instant::now(), tokio::time::Instant::now().into_std());
    let millis = |span: std::time::Duration| u64::try_from(span.as_millis()).unwrap_or(u64::MAX);
    let ahead = millis(tokios.saturating_duration_since(real));
    now().saturating_add(ahead).saturating_sub(millis(real.saturating_duration_since(tokios)))
}
