//! Hands work to another thread and back. Waking a thread costs about as much as a commit, so each
//! side stays awake for a moment (`durable_200_normal`, `chat_100`).

use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use korch_core::{Error, ErrorCode};
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// How long the thread stays awake for the next errand.
const ERRAND_PATIENCE: Duration = Duration::from_micros(50);
/// How long a caller stays awake for its reply.
const REPLY_PATIENCE: Duration = Duration::from_micros(100);
/// The same if it is the only one: enough for a quick disk to sync.
const LONE_PATIENCE: Duration = Duration::from_micros(500);
/// How long a lone caller may meanwhile keep its executor's thread from other tasks.
const SLICE: Duration = Duration::from_micros(50);

/// On a single core, whoever stays awake only holds the other side up.
static HAS_SPARE_CORE: LazyLock<bool> =
    LazyLock::new(|| std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1));

/// It does its work when it is dropped, so even a runtime that shuts down before running it leaves
/// nothing waiting.
pub type Errand = Box<dyn Send>;

/// The one thread of a store that stays awake after an errand, for the next of any of its queues.
#[derive(Clone, Default)]
pub struct Standby(Arc<Shared>);

#[derive(Default)]
struct Shared {
    post: Mutex<Post>,
    /// Each who waits for a reply holds a clone.
    callers: Arc<()>,
}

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
        let mut post = self.0.post.lock();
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
        match &mut *self.0.post.lock() {
            post @ Post::Vacant if *HAS_SPARE_CORE => *post = Post::Waiting,
            _ => return None,
        }
        _ = spin(ERRAND_PATIENCE, || match *self.0.post.lock() {
            Post::Given(_) => Poll::Ready(()),
            _ => Poll::Pending,
        });
        match std::mem::take(&mut *self.0.post.lock()) {
            Post::Given(errand) => Some(errand),
            _ => None,
        }
    }

    /// Waits for what came of a job.
    pub fn reply<T>(
        &self,
        mut receiver: oneshot::Receiver<Result<T, Error>>,
    ) -> impl Future<Output = Result<T, Error>> + use<T> {
        let callers = self.0.callers.clone();
        async move {
            let began = Instant::now();
            // The store holds one count, and this caller another.
            let is_alone = || Arc::strong_count(&callers) <= 2;
            let patience = || if is_alone() { LONE_PATIENCE } else { REPLY_PATIENCE };
            let stays_awake = || *HAS_SPARE_CORE && began.elapsed() < patience();
            let replied = loop {
                // The reply has to wake it too: a yield never ends while a caller blocks tokio's thread.
                tokio::select! {
                    biased;
                    replied = &mut receiver => break replied,
                    () = tokio::task::yield_now(), if stays_awake() => {}
                }
                // With the task's own waker, the reply would rouse another of tokio's threads.
                let mut context = Context::from_waker(Waker::noop());
                let check = || Pin::new(&mut receiver).poll(&mut context);
                if is_alone()
                    && let Poll::Ready(replied) = spin(SLICE, check)
                {
                    break replied;
                }
            };
            replied.unwrap_or_else(|closed| {
                Err(Error::new(ErrorCode::StoreFailed, "the store was closed").with_source(closed))
            })
        }
    }
}

/// Checks again and again, until that finds something or the time is up.
fn spin<T>(patience: Duration, mut check: impl FnMut() -> Poll<T>) -> Poll<T> {
    let deadline = Instant::now() + patience;
    loop {
        let found = check();
        if found.is_ready() || Instant::now() >= deadline {
            return found;
        }
        // Long enough for the other side to get a lock without sleeping for it. A yield could cost
        // a whole time slice on a busy machine.
        for _ in 0..32 {
            std::hint::spin_loop();
        }
    }
}
