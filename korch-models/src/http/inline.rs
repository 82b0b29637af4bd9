//! Runs a connection's work on the task of the request that it serves.
//!
//! hyper gives each connection a task, which hands over a body one piece at a time. With a task on
//! either side, a reply of ten events costs twenty task switches and wakes other threads for them:
//! nearly half of a turn's CPU (`react_http`). So a connection that a request wakes is polled there
//! and then, and its own task only attends to what the network brings.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use futures::future::BoxFuture;
use futures::task::AtomicWaker;
use parking_lot::Mutex;

/// How many jobs one poll of a request may help, so that a fast stream lets other tasks run.
const MAX_HELPED: usize = 256;

thread_local! {
    /// `Some` while this thread polls a request.
    static DUE: RefCell<Option<Due>> = const { RefCell::new(None) };
}

/// The jobs that a request has made or woken.
#[derive(Default)]
struct Due {
    woken: VecDeque<Arc<Job>>,
    /// Most end before the request waits, and never need a task.
    homeless: Vec<Arc<Job>>,
}

/// Runs hyper's futures: on a request's task where that [drives](drive) them, and else on tokio's.
#[derive(Clone, Copy)]
pub(super) struct Executor;

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Executor {
    fn execute(&self, future: F) {
        let future = Mutex::new(Some(Box::pin(future) as BoxFuture<'static, ()>));
        let job = Arc::new(Job { future, home: AtomicWaker::new() });
        let noted = with_due(|due| {
            due.woken.push_back(job.clone());
            due.homeless.push(job.clone());
        });
        if noted.is_none() {
            job.spawn();
        }
    }
}

/// Awaits a request, and does the work of its connection on the way.
pub(super) async fn drive<F: Future>(mut request: Pin<&mut F>) -> F::Output {
    poll_fn(|context| {
        let mut scope = Scope::enter();
        // The task is awake, and to be woken now would only cost it another turn.
        let awake = &mut Context::from_waker(Waker::noop());
        loop {
            let polled = request.as_mut().poll(awake);
            let has_helped = scope.help();
            if polled.is_ready() {
                return polled;
            }
            if !has_helped {
                break;
            }
        }
        drop(scope);
        request.as_mut().poll(context)
    })
    .await
}

/// `None` outside a request, or as the thread ends.
fn with_due<T>(work: impl FnOnce(&mut Due) -> T) -> Option<T> {
    DUE.try_with(|due| due.borrow_mut().as_mut().map(work)).ok().flatten()
}

/// One poll of a request. What it leaves undone goes to the jobs' own tasks, even after a panic.
struct Scope {
    outer: Option<Due>,
    helped: usize,
}

impl Scope {
    fn enter() -> Self {
        Self { outer: DUE.replace(Some(Due::default())), helped: 0 }
    }

    /// Polls the jobs that are due, and says whether there were any.
    fn help(&mut self) -> bool {
        let before = self.helped;
        while self.helped < MAX_HELPED
            && let Some(job) = with_due(|due| due.woken.pop_front()).flatten()
        {
            self.helped += 1;
            if job.poll().is_ready() {
                job.home.wake();
            }
        }
        self.helped > before
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        let Due { woken, homeless } = DUE.replace(self.outer.take()).unwrap_or_default();
        woken.iter().for_each(|job| job.home.wake());
        homeless.into_iter().filter(|job| job.future.lock().is_some()).for_each(Job::spawn);
    }
}

struct Job {
    /// `None` once it has ended.
    future: Mutex<Option<BoxFuture<'static, ()>>>,
    /// Wakes its own task.
    home: AtomicWaker,
}

impl Job {
    fn poll(self: &Arc<Self>) -> Poll<()> {
        let mut slot = self.future.lock();
        let waker = Waker::from(self.clone());
        // Taken out, so that one which panics is not polled again.
        if let Some(mut future) = slot.take()
            && future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending()
        {
            *slot = Some(future);
            return Poll::Pending;
        }
        Poll::Ready(())
    }

    fn spawn(self: Arc<Self>) {
        let home = Home(self);
        tokio::spawn(poll_fn(move |context| {
            home.0.home.register(context.waker());
            home.0.poll()
        }));
    }
}

impl Wake for Job {
    fn wake(self: Arc<Self>) {
        if with_due(|due| due.woken.push_back(self.clone())).is_none() {
            self.home.wake();
        }
    }
}

/// Ends a job with its task, as when a runtime shuts down. Its wakers would keep it for ever.
struct Home(Arc<Job>);

impl Drop for Home {
    fn drop(&mut self) {
        self.0.future.lock().take();
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::time::Duration;

    use futures::channel::{mpsc, oneshot};
    use futures::{FutureExt, SinkExt, StreamExt};
    use hyper::rt::Executor as _;
    use tokio::runtime::{Builder, Handle};

    use super::*;

    /// Adds up numbers that a job hands over one at a time, with this pause before each.
    async fn sum_up_to(count: usize, pause: Duration) -> usize {
        let (mut sender, receiver) = mpsc::channel(0);
        Executor.execute(async move {
            for number in 1..=count {
                if !pause.is_zero() {
                    tokio::time::sleep(pause).await;
                }
                sender.send(number).await.unwrap();
            }
        });
        receiver.fold(0, async |sum, number| sum + number).await
    }

    #[tokio::test]
    async fn what_is_ready_takes_one_poll_and_no_task() {
        assert_eq!(drive(pin!(sum_up_to(10, Duration::ZERO))).now_or_never(), Some(55));
        assert_eq!(Handle::current().metrics().num_alive_tasks(), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_job_that_waits_is_woken_and_leaves_no_task() {
        assert_eq!(drive(pin!(sum_up_to(10, Duration::from_secs(1)))).await, 55);
        tokio::task::yield_now().await;
        assert_eq!(Handle::current().metrics().num_alive_tasks(), 0);
    }

    #[tokio::test]
    async fn a_long_stream_gives_way_and_is_whole() {
        let mut request = pin!(sum_up_to(10_000, Duration::ZERO));
        assert_eq!(drive(request.as_mut()).now_or_never(), None);
        assert_eq!(drive(request).await, 50_005_000);
    }

    #[test]
    fn a_job_ends_with_its_runtime() {
        let (held, mut watcher) = oneshot::channel::<()>();
        let (_kept, never) = oneshot::channel::<()>();
        let request = pin!(async { Executor.execute(never.map(|_| drop(held))) });
        let runtime = Builder::new_current_thread().build().unwrap();
        runtime.block_on(drive(request));
        assert_eq!(watcher.try_recv(), Ok(None));
        drop(runtime);
        assert_eq!(watcher.try_recv(), Err(oneshot::Canceled));
    }
}
