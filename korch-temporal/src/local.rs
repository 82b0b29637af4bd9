//! Runs a future that is not `Send` beside the caller's runtime.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// Gives the future a thread, with the timers and sockets of the caller's runtime. Like a task, it
/// is dropped when that runtime shuts down, and the output is then `None`.
pub fn spawn<F: Future<Output: Send + 'static>>(
    make: impl FnOnce() -> F + Send + 'static,
) -> JoinHandle<Option<F::Output>> {
    let (runtime, gate) = (Handle::current(), Arc::new(Gate::default()));
    // A runtime drops its tasks before it ends its timers, which then panic if they are polled.
    let closer = Closer(gate.clone());
    let sentinel = AbortOnDropHandle::new(tokio::spawn(async move {
        let _closer = closer;
        pending::<()>().await;
    }));
    tokio::task::spawn_blocking(move || {
        let _sentinel = sentinel;
        let (mut closed, mut work) = (pin!(gate.closed.cancelled()), pin!(async { make().await }));
        runtime.block_on(poll_fn(|context| {
            let _polling = gate.polling.lock();
            match closed.as_mut().poll(context) {
                Poll::Ready(()) => Poll::Ready(None),
                Poll::Pending => work.as_mut().poll(context).map(Some),
            }
        }))
    })
}

#[derive(Default)]
struct Gate {
    closed: CancellationToken,
    polling: Mutex<()>,
}

/// Closes the gate when it is dropped, and waits for a poll that has begun.
struct Closer(Arc<Gate>);

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.closed.cancel();
        drop(self.0.polling.lock());
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;
    use std::time::Duration;

    use tokio::runtime::Builder;
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn a_future_that_is_not_send_gives_its_output() {
        let thread = spawn(|| async {
            let kept = Rc::new(7);
            tokio::time::sleep(Duration::from_millis(1)).await;
            *kept
        });
        assert_eq!(thread.await.unwrap(), Some(7));
    }

    #[test]
    fn a_runtime_that_shuts_down_drops_the_future_with_no_panic() {
        for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
            let runtime = builder.enable_time().build().unwrap();
            let (begun, has_begun) = oneshot::channel();
            let thread = {
                let _entered = runtime.enter();
                spawn(|| async {
                    begun.send(()).unwrap();
                    tokio::time::sleep(Duration::from_secs(3600)).await;
                })
            };
            runtime.block_on(has_begun).unwrap();
            drop(runtime);
            let ended = Builder::new_current_thread().build().unwrap().block_on(thread);
            assert_eq!(ended.unwrap(), None);
        }
    }
}
