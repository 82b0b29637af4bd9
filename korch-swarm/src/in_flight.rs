//! Futures that are polled together, of which there is mostly one.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::stream::FuturesUnordered;
use futures::{FutureExt, Stream, StreamExt};

/// A [`FuturesUnordered`] that polls a lone future itself. That set wakes its task again whenever
/// it has polled all that it holds, so with one future each wait would cost a second turn on the
/// executor, and often another thread's wake-up (`react_http`).
#[derive(Default)]
pub(crate) enum InFlight<F> {
    #[default]
    None,
    One(F),
    Many(Box<FuturesUnordered<F>>),
}

impl<F: Future> InFlight<F> {
    pub fn is_empty(&self) -> bool {
        match self {
            Self::None => true,
            Self::One(_) => false,
            Self::Many(set) => set.is_empty(),
        }
    }

    pub fn push(&mut self, future: F) {
        *self = match std::mem::take(self) {
            Self::One(first) => Self::Many(Box::new([first, future].into_iter().collect())),
            Self::Many(set) if !set.is_empty() => {
                set.push(future);
                Self::Many(set)
            }
            Self::None | Self::Many(_) => Self::One(future),
        };
    }
}

impl<F: Future + Unpin> Stream for InFlight<F> {
    type Item = F::Output;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<F::Output>> {
        match &mut *self {
            Self::None => Poll::Ready(None),
            Self::One(future) => {
                let output = ready!(future.poll_unpin(context));
                *self = Self::None;
                Poll::Ready(Some(output))
            }
            Self::Many(set) => set.poll_next_unpin(context),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    use std::task::{Wake, Waker};

    use futures::channel::oneshot;

    use super::*;

    #[derive(Default)]
    struct Wakes(AtomicUsize);

    impl Wake for Wakes {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Relaxed);
        }
    }

    #[test]
    fn a_lone_future_wakes_its_task_only_when_it_can_go_on() {
        let wakes = Arc::<Wakes>::default();
        let waker = Waker::from(wakes.clone());
        let context = &mut Context::from_waker(&waker);
        let (mut running, (sender, receiver)) = (InFlight::default(), oneshot::channel());
        running.push(receiver);
        assert_eq!(running.poll_next_unpin(context), Poll::Pending);
        assert_eq!(wakes.0.load(Relaxed), 0);
        sender.send(7).unwrap();
        assert_eq!(wakes.0.load(Relaxed), 1);
        assert_eq!(running.poll_next_unpin(context), Poll::Ready(Some(Ok(7))));
        assert!(running.is_empty());
    }

    #[test]
    fn a_future_that_gains_neighbours_is_not_lost() {
        let context = &mut Context::from_waker(Waker::noop());
        let mut running = InFlight::default();
        let mut senders = Vec::new();
        for _ in 0..3 {
            let (sender, receiver) = oneshot::channel();
            senders.push(sender);
            running.push(receiver);
            assert_eq!(running.poll_next_unpin(context), Poll::Pending);
        }
        for (number, sender) in senders.into_iter().enumerate() {
            sender.send(number).unwrap();
            assert_eq!(running.poll_next_unpin(context), Poll::Ready(Some(Ok(number))));
        }
        assert_eq!(running.poll_next_unpin(context), Poll::Ready(None));
    }
}
