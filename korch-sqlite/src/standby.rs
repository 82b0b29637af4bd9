//! Hands work to another thread and back. Waking a thread costs about as much as a commit, so each
//! side stays awake for a moment (`durable_200_normal`, `chat_100`).

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use korch_core::{Error, ErrorCode};
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// How long a thread stays awake for the other, if each can have a core of its own.
static LINGER: LazyLock<Duration> = LazyLock::new(|| {
    let has_spare_core = std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);
    Duration::from_micros(if has_spare_core { 50 } else { 0 })
});

/// It does its work when it is dropped, so even a runtime that shuts down before running it leaves
/// nothing waiting.
pub type Errand = Box<dyn Send>;

/// The one thread of a store that stays awake after an errand, for the next of any of its queues.
#[derive(Clone, Default)]
pub struct Standby(Arc<Mutex<Post>>);

#[derive(Default)]
enum Post {
    #[default]
    Vacant,
    Waiting,
    Given(Errand),
}

impl Standby {
    /// Has the errand done by the thread that stands by, or else by one of tokio's blocking threads.
    pub fn dispatch(&self, errand: Errand) {
        let mut post = self.0.lock();
        if matches!(*post, Post::Waiting) {
            *post = Post::Given(errand);
            return;
        }
        drop(post);
        // Unlike a thread of the store's own, this keeps a test's paused clock from leaping.
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return drop(errand) };
        let standby = self.clone();
        runtime.spawn_blocking(move || {
            drop(errand);
            while let Some(errand) = standby.next() {
                drop(errand);
            }
        });
    }

    /// An errand that comes soon, unless another thread stands by already.
    fn next(&self) -> Option<Errand> {
        match &mut *self.0.lock() {
            post @ Post::Vacant => *post = Post::Waiting,
            _ => return None,
        }
        let deadline = Instant::now() + *LINGER;
        while matches!(*self.0.lock(), Post::Waiting) && Instant::now() < deadline {
            // Long enough for a caller to get the lock without sleeping for it. A yield could
            // cost a whole time slice on a busy machine, with an errand waiting.
            for _ in 0..32 {
                std::hint::spin_loop();
            }
        }
        match std::mem::take(&mut *self.0.lock()) {
            Post::Given(errand) => Some(errand),
            _ => None,
        }
    }
}

/// Waits for what came of a job.
pub async fn reply<T>(mut receiver: oneshot::Receiver<Result<T, Error>>) -> Result<T, Error> {
    // Other tasks run meanwhile.
    let deadline = Instant::now() + 2 * *LINGER;
    let replied = loop {
        // The reply has to wake it too: a yield never ends while a caller blocks tokio's thread.
        tokio::select! {
            biased;
            replied = &mut receiver => break replied,
            () = tokio::task::yield_now(), if Instant::now() < deadline => {}
        }
    };
    replied.unwrap_or_else(|closed| {
        Err(Error::new(ErrorCode::StoreFailed, "the store was closed").with_source(closed))
    })
}
