//! Sends all requests of one kind that wait in a single statement. So they share its round trip, its
//! planning and its commit (`chats_postgres`), and one that is alone waits for nobody.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_postgres::Row;

use crate::connection::DEADLINE;
use crate::database::Database;
use crate::fault::Fault;

const MAX_REQUESTS: usize = 256;

pub(crate) trait Request: Send + Sync + Sized + 'static {
    /// Each row has `nth`, the place of the request that it answers, from 1.
    fn send(
        database: &Database,
        requests: &[Self],
    ) -> impl Future<Output = Result<Vec<Row>, Fault>> + Send;
}

type Caller = oneshot::Sender<Result<Vec<Row>, Fault>>;

pub(crate) struct Group<R>(Arc<Shared<R>>);

struct Shared<R> {
    database: Database,
    /// `None` while no task is at work.
    waiting: Mutex<Option<VecDeque<(R, Caller)>>>,
}

impl<R: Request> Group<R> {
    pub fn new(database: &Database) -> Self {
        Self(Arc::new(Shared { database: database.clone(), waiting: Mutex::default() }))
    }

    /// The rows that answer the request, from a statement that is sent after this was called. The
    /// request is kept until that has ended, even if this future is dropped.
    pub async fn ask(&self, request: R) -> Result<Vec<Row>, Fault> {
        let (caller, answer) = oneshot::channel();
        let is_first = {
            let mut waiting = self.0.waiting.lock();
            let is_first = waiting.is_none();
            waiting.get_or_insert_default().push_back((request, caller));
            is_first
        };
        if is_first {
            tokio::spawn(Sender(Some(self.0.clone())).work());
        }
        answer.await.unwrap_or_else(|_| Err(Fault::transient("the runtime has shut down")))
    }
}

/// Has the right to send, and gives it up even if its runtime drops it.
struct Sender<R>(Option<Arc<Shared<R>>>);

impl<R: Request> Sender<R> {
    async fn work(mut self) {
        while let Some(shared) = self.0.clone() {
            let (requests, callers) = self.take(&shared, MAX_REQUESTS);
            if requests.is_empty() {
                continue;
            }
            let began = tokio::time::Instant::now();
            let answers = R::send(&shared.database, &requests).await;
            match answers.and_then(|rows| by_request(rows, requests.len())) {
                Ok(answers) => {
                    for (caller, rows) in callers.into_iter().zip(answers) {
                        _ = caller.send(Ok(rows));
                    }
                }
                Err(fault) => {
                    // If the server is away, each further statement might take a whole deadline.
                    let is_outage = began.elapsed() >= DEADLINE;
                    let (_, behind) =
                        if is_outage { self.take(&shared, usize::MAX) } else { Default::default() };
                    for caller in callers.into_iter().chain(behind) {
                        _ = caller.send(Err(fault.clone()));
                    }
                }
            }
        }
    }

    /// Up to so many requests whose callers still wait. If the queue is empty, it gives the right up.
    fn take(&mut self, shared: &Shared<R>, most: usize) -> (Vec<R>, Vec<Caller>) {
        let mut waiting = shared.waiting.lock();
        let Some(queue) = waiting.as_mut().filter(|queue| !queue.is_empty()) else {
            (*waiting, self.0) = (None, None);
            return Default::default();
        };
        let taken: Vec<_> = queue.drain(..most.min(queue.len())).collect();
        drop(waiting);
        taken.into_iter().filter(|(_, caller)| !caller.is_closed()).unzip()
    }
}

impl<R> Drop for Sender<R> {
    fn drop(&mut self) {
        let abandoned = self.0.take().and_then(|shared| shared.waiting.lock().take());
        drop(abandoned);
    }
}

fn by_request(rows: Vec<Row>, requests: usize) -> Result<Vec<Vec<Row>>, Fault> {
    let mut answers = vec![Vec::new(); requests];
    for row in rows {
        let place = usize::try_from(row.try_get::<_, i32>("nth")?.saturating_sub(1)).ok();
        let answer = place.and_then(|place| answers.get_mut(place));
        answer.ok_or_else(|| Fault::permanent("a function of korch's gave a stray row"))?.push(row);
    }
    Ok(answers)
}

/// One field of each request, as an array for the server.
pub(crate) fn each<'a, R, T>(requests: &'a [R], field: impl FnMut(&'a R) -> T) -> Vec<T> {
    requests.iter().map(field).collect()
}
