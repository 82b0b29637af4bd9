use std::collections::VecDeque;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

const MINUTE: Duration = Duration::from_secs(60);

/// A rate limit: no 60 seconds ever hold more than so many turns. Waiters go in order of arrival.
///
/// It runs on tokio's clock, so a test that pauses time need not wait.
#[derive(Debug)]
pub struct Pacer {
    per_minute: usize,
    recent: Mutex<VecDeque<Instant>>,
}

impl Pacer {
    /// A limit of so many turns a minute; 0 counts as 1.
    pub fn per_minute(turns: u32) -> Self {
        Self { per_minute: turns.max(1) as usize, recent: Mutex::default() }
    }

    /// Waits for a turn. Dropping the future gives up the place, and uses no turn.
    pub async fn wait(&self) {
        let mut recent = self.recent.lock().await;
        if let Some(oldest) = recent.front().filter(|_| recent.len() >= self.per_minute) {
            sleep_until(*oldest + MINUTE).await;
        }
        let now = Instant::now();
        while recent.pop_front_if(|turn| *turn + MINUTE <= now).is_some() {}
        recent.push_back(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_passes_and_the_rest_wait_a_minute() {
        let (pacer, began) = (Pacer::per_minute(2), Instant::now());
        let mut seconds = Vec::new();
        for _ in 0..5 {
            pacer.wait().await;
            seconds.push(began.elapsed().as_secs());
        }
        assert_eq!(seconds, [0, 0, 60, 60, 120]);
    }
}
