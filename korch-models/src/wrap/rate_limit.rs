use std::time::Duration;

use korch_core::{
    Delta, ModelError, ModelErrorKind, ModelGateway, ModelInfo, ModelRequest, Pacer, Reply,
    async_trait,
};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::MAX_WAIT;

/// How long a 429 that names no wait holds requests back. It doubles while nothing gets through.
const FIRST_HOLD: Duration = Duration::from_secs(1);
const MAX_DOUBLINGS: u64 = 4;
/// The least that a named wait counts for, so that `Retry-After: 0` makes no busy loop.
const MIN_HOLD: Duration = Duration::from_millis(100);
const STALL_FORGOTTEN_AFTER: Duration = Duration::from_secs(60);
/// A request that is refused this often while others pass is itself the trouble.
const MAX_OVERTAKES: u32 = 30;

/// Slows all requests to a model down to what its provider allows.
///
/// A 429 holds every request back for the wait that it names, and halves the number that may be in
/// flight; replies raise that number again. The refused request queues anew for as long as others
/// get through. Put this inside a [`Retry`](crate::Retry), so that each try counts.
#[derive(Debug)]
#[must_use]
pub struct RateLimit<G> {
    inner: G,
    pacer: Option<Pacer>,
    max_stall: Duration,
    state: Mutex<State>,
    /// Held by the request that goes next, so that all go in order of arrival.
    queue: tokio::sync::Mutex<()>,
    /// Lets one new request at a time into the queue, so that a refused one need not wait for all.
    entrance: tokio::sync::Mutex<()>,
    slot_freed: Notify,
}

#[derive(Debug, Default)]
struct State {
    in_flight: usize,
    /// How many may be in flight; no limit until the first 429.
    window: Option<f64>,
    held_until: Option<Instant>,
    /// Counts the cuts of the window. Requests that were sent together cause only one.
    cuts: u64,
    replies: u64,
    stall: Option<Stall>,
}

/// A time in which nothing but 429s has come.
#[derive(Debug)]
struct Stall {
    since: Instant,
    cuts_before: u64,
    /// The last error that was given up on, and the cuts by then. The requests that were queued
    /// share it, or else each would wait out a hold of its own.
    given_up: Option<(ModelError, u64)>,
}

impl State {
    fn hold(&self) -> Option<Instant> {
        self.held_until.filter(|until| *until > Instant::now())
    }

    fn is_full(&self) -> bool {
        self.window.is_some_and(|window| self.in_flight >= window as usize)
    }

    fn speed_up(&mut self) {
        self.replies += 1;
        self.stall = None;
        self.window = self.window.map(|window| window + 1.0 / window);
    }

    /// Takes in a 429, and returns whether the stall is still short enough to wait out.
    fn slow_down(&mut self, error: &ModelError, cuts_when_sent: u64, max_stall: Duration) -> bool {
        let now = Instant::now();
        // A stall that nobody was waiting out is over.
        if self.held_until.is_some_and(|until| until + STALL_FORGOTTEN_AFTER < now) {
            self.stall = None;
        }
        if cuts_when_sent == self.cuts {
            self.cuts += 1;
            self.window = Some((self.in_flight as f64 / 2.0).max(1.0));
        }
        let begun = Stall { since: now, cuts_before: cuts_when_sent, given_up: None };
        let stall = self.stall.get_or_insert(begun);
        let holds_so_far = cuts_when_sent.saturating_sub(stall.cuts_before);
        let is_bearable = now - stall.since < max_stall;
        if !is_bearable && holds_so_far > 0 {
            stall.given_up = Some((error.clone(), self.cuts));
        }
        let growth = if is_bearable { 1 << holds_so_far.min(MAX_DOUBLINGS) } else { 1 };
        let hold = error.retry_after.map_or(FIRST_HOLD * growth, |it| it.max(MIN_HOLD * growth));
        self.held_until = self.held_until.max(Some(now + hold));
        is_bearable
    }

    fn given_up_since(&self, cuts_when_queued: u64) -> Option<ModelError> {
        let (error, cuts) = self.stall.as_ref()?.given_up.as_ref()?;
        (*cuts > cuts_when_queued).then(|| error.clone())
    }
}

/// A request's place among those in flight.
struct Slot<'a, G> {
    limit: &'a RateLimit<G>,
    cuts: u64,
}

impl<G> Drop for Slot<'_, G> {
    fn drop(&mut self) {
        self.limit.state.lock().in_flight -= 1;
        self.limit.slot_freed.notify_one();
    }
}

impl<G> RateLimit<G> {
    /// With no limit but the provider's own.
    pub fn new(inner: G) -> Self {
        Self {
            inner,
            pacer: None,
            max_stall: Duration::ZERO,
            state: Mutex::default(),
            queue: tokio::sync::Mutex::default(),
            entrance: tokio::sync::Mutex::default(),
            slot_freed: Notify::new(),
        }
    }

    /// Lets no 60 seconds hold more than so many requests.
    pub fn per_minute(self, requests: u32) -> Self {
        Self { pacer: Some(Pacer::per_minute(requests)), ..self }
    }

    /// Queues a refused request anew even when nothing gets through, for up to this long.
    pub fn max_stall(self, max_stall: Duration) -> Self {
        Self { max_stall, ..self }
    }

    async fn slot(&self, is_new: bool) -> Result<Slot<'_, G>, ModelError> {
        let cuts_when_queued = self.state.lock().cuts;
        let _admitted = if is_new { Some(self.entrance.lock().await) } else { None };
        let _first_in_line = self.queue.lock().await;
        loop {
            if let Some(error) = self.state.lock().given_up_since(cuts_when_queued) {
                return Err(error);
            }
            let hold = self.state.lock().hold();
            if let Some(until) = hold {
                sleep_until(until).await;
            } else if self.state.lock().is_full() {
                self.slot_freed.notified().await;
            } else {
                if let Some(pacer) = &self.pacer {
                    pacer.wait().await;
                }
                // A turn kept through a new hold would be spent late, on top of that minute's own.
                let mut state = self.state.lock();
                if state.hold().is_none() {
                    state.in_flight += 1;
                    return Ok(Slot { limit: self, cuts: state.cuts });
                }
            }
        }
    }
}

#[async_trait]
impl<G: ModelGateway> ModelGateway for RateLimit<G> {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        let mut replies_seen = self.state.lock().replies;
        let (mut is_new, mut overtakes) = (true, 0);
        loop {
            let slot = self.slot(std::mem::take(&mut is_new)).await?;
            let error = match self.inner.complete(request).await {
                Ok(reply) => {
                    self.state.lock().speed_up();
                    return Ok(reply);
                }
                Err(error) => error,
            };
            let is_too_long = error.retry_after.is_some_and(|asked| asked > MAX_WAIT);
            if error.kind != ModelErrorKind::RateLimited || is_too_long {
                return Err(error);
            }
            let (is_bearable, replies, is_first) = {
                let mut state = self.state.lock();
                let is_first = state.cuts == 0;
                (state.slow_down(&error, slot.cuts, self.max_stall), state.replies, is_first)
            };
            let was_overtaken = replies > replies_seen;
            replies_seen = replies;
            overtakes += u32::from(was_overtaken);
            if overtakes > MAX_OVERTAKES || !(was_overtaken || is_bearable) {
                return Err(error);
            }
            if is_first {
                tracing::warn!(agent = request.agent, "{error}; slowing down");
            }
            request.emit(Delta::Restart);
        }
    }

    fn info(&self) -> ModelInfo {
        self.inner.info()
    }
}
