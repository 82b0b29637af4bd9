//! Keeps a read that has started early from leaving any trace in its run, until the reply stands
//! and its call takes it up.

use std::collections::VecDeque;
use std::sync::OnceLock;

use korch_core::Notice;
use korch_journal::Digest;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// Past so many, the oldest notices are lost.
const MAX_NOTICES: usize = 1024;

pub(super) struct Hold {
    /// `None` once the read is released.
    deferred: Mutex<Option<Deferred>>,
    released: CancellationToken,
    stopped: CancellationToken,
    key: OnceLock<String>,
}

/// What a read has had to say while it was held.
#[derive(Default)]
pub(super) struct Deferred {
    pub notices: VecDeque<Notice>,
    /// The source of the first outside text that it read.
    pub outside: Option<String>,
}

impl Hold {
    pub fn new() -> Self {
        Self {
            deferred: Mutex::new(Some(Deferred::default())),
            released: CancellationToken::new(),
            stopped: CancellationToken::new(),
            key: OnceLock::new(),
        }
    }

    /// A key that no other try of any call has.
    pub fn key(&self) -> String {
        self.key.get_or_init(|| format!("{}-{}", Digest::random(), Digest::random())).clone()
    }

    /// Keeps a notice for later. Once the read is released, gives it back.
    pub fn defer_notice(&self, notice: Notice) -> Option<Notice> {
        let mut deferred = self.deferred.lock();
        let Some(Deferred { notices, .. }) = &mut *deferred else { return Some(notice) };
        if notices.len() == MAX_NOTICES {
            notices.pop_front();
        }
        notices.push_back(notice);
        None
    }

    /// Keeps the source of outside text for later. False once the read is released.
    pub fn defer_outside(&self, source: &str) -> bool {
        let mut deferred = self.deferred.lock();
        deferred.as_mut().map(|it| it.outside.get_or_insert_with(|| source.into())).is_some()
    }

    /// Makes it an ordinary call from here on. `None` if it has been stopped.
    pub fn release(&self) -> Option<Deferred> {
        let deferred = self.deferred.lock().take_if(|_| !self.is_stopped())?;
        self.released.cancel();
        Some(deferred)
    }

    /// Stops the read unless it has been released, and says whether it did.
    pub fn stop_if_held(&self) -> bool {
        self.deferred.lock().as_ref().inspect(|_| self.stop()).is_some()
    }

    pub fn stop(&self) {
        self.stopped.cancel();
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.is_cancelled()
    }

    pub async fn stopped(&self) {
        self.stopped.cancelled().await;
    }

    /// Waits for the read's release. False if it is stopped first.
    pub async fn released(&self) -> bool {
        tokio::select! {
            biased;
            () = self.released.cancelled() => true,
            () = self.stopped() => false,
        }
    }
}
