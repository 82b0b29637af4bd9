//! The newest runs of a thread, which each turn asks for.

use korch_journal::store::{IndexKey, RunQuery};
use tokio_postgres::Row;

use crate::column::{self, bigint};
use crate::database::{Database, Retry};
use crate::fault::Fault;
use crate::group::{Request, each};

/// A longer listing would hold up the others of its group.
const MAX_RUNS: usize = 8;

pub(crate) struct Latest {
    thread: IndexKey,
    limit: usize,
}

impl Latest {
    /// The same question, if the query asks no more than this.
    pub fn of(query: &RunQuery) -> Option<Self> {
        let (thread, limit) = (query.thread.as_deref()?, query.limit);
        let is_plain =
            limit <= MAX_RUNS && *query == RunQuery::default().thread(thread).limit(limit);
        is_plain.then(|| Self { thread: IndexKey::thread(thread), limit })
    }
}

impl Request for Latest {
    async fn send(database: &Database, requests: &[Self]) -> Result<Vec<Row>, Fault> {
        let threads = column::keys(requests.iter().map(|it| &it.thread));
        let limits = each(requests, |it| bigint(it.limit));
        let sql = "select * from korch_latest_runs($1, $2)";
        database.query(Retry::Briefly, sql, &[&threads, &limits]).await
    }
}
