//! The two clocks, both in milliseconds since 1970.

use std::time::{Duration, Instant, SystemTime};

/// The time, in milliseconds since 1970.
pub fn now() -> u64 {
    millis(since_1970())
}

/// The time that timers and deadlines go by. It is [`now`], but in a test that has paused tokio's
/// clock it follows that, so a wait of days takes no time.
pub fn timer_now() -> u64 {
    let tokios = tokio::time::Instant::now().into_std();
    let (real, time) = (Instant::now(), since_1970());
    // Rounded once, or a paused clock would waver.
    let time = time.saturating_add(tokios.saturating_duration_since(real));
    millis(time.saturating_sub(real.saturating_duration_since(tokios)))
}

fn since_1970() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn millis(span: Duration) -> u64 {
    span.as_secs().saturating_mul(1000).saturating_add(span.subsec_millis().into())
}
