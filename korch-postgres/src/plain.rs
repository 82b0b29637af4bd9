//! The writes that need no more than a run's row and its records, so that a [group](crate::group) can
//! take them. They are nearly all writes.

use std::sync::Arc;

use korch_journal::store::{IndexKey, Lease, RunSummary};
use tokio_postgres::Row;

use crate::batch::Batch;
use crate::column::{self, bigint, escape};
use crate::connection::Params;
use crate::database::Database;
use crate::fault::Fault;
use crate::group::{Request, each};

/// A larger write would hold up the others of its group.
const MAX_BYTES: usize = 64 << 10;

/// Records, and the run's row after them.
pub(crate) struct Plain {
    name: String,
    epoch: i64,
    topics: Vec<String>,
    bodies: Vec<String>,
    status: &'static str,
    is_final: bool,
    due_at: Option<i64>,
    /// `None` if only its usage changes.
    summary: Option<String>,
    usage: String,
}

impl Plain {
    pub fn takes(batch: &Batch<'_>) -> bool {
        batch.has_only_records() && batch.bytes() <= MAX_BYTES
    }

    pub fn new(batch: Batch<'_>, after: &RunSummary, epoch: i64) -> Result<Self, Fault> {
        Ok(Self {
            name: escape(&after.run_id),
            epoch,
            status: after.status.as_str(),
            is_final: after.status.is_final(),
            due_at: after.due_at.map(bigint),
            summary: batch.changes_summary.then(|| serde_json::to_string(after)).transpose()?,
            usage: format!("{{{}}}", column::usage(&after.usage).join(",")),
            topics: batch.topics,
            bodies: batch.bodies,
        })
    }
}

/// Calls a function whose last arguments are those that both kinds of write have.
async fn send(
    database: &Database,
    sql: &'static str,
    own: Params<'_>,
    writes: &[&Plain],
) -> Result<Vec<Row>, Fault> {
    let places = (1i32..)
        .zip(writes)
        .flat_map(|(run, it)| (0..it.bodies.len()).map(move |at| (run, bigint(at))));
    let (runs, places): (Vec<_>, Vec<_>) = places.unzip();
    let topics: Vec<_> = writes.iter().flat_map(|it| &it.topics).collect();
    let bodies: Vec<_> = writes.iter().flat_map(|it| &it.bodies).collect();
    let common: Params<'_> = &[
        &each(writes, |it| &it.name),
        &each(writes, |it| it.epoch),
        &each(writes, |it| bigint(it.bodies.len())),
        &each(writes, |it| it.status),
        &each(writes, |it| it.is_final),
        &each(writes, |it| it.due_at),
        &each(writes, |it| &it.summary),
        &each(writes, |it| &it.usage),
        &runs,
        &places,
        &topics,
        &bodies,
    ];
    let bytes = bodies.iter().map(|body| body.len()).sum();
    database.connection().await?.upload(sql, &[own, common].concat(), bytes).await
}

pub(crate) struct Creation {
    write: Plain,
    holder: i64,
    earlier: Option<String>,
    thread: Option<IndexKey>,
    keys: Vec<u8>,
    search: [String; 2],
    /// Keeps its release from coming before the run is made.
    _lease: Arc<dyn Lease>,
}

impl Creation {
    pub fn new(write: Plain, run: &RunSummary, holder: i64, lease: Arc<dyn Lease>) -> Self {
        Self {
            write,
            holder,
            earlier: run.after.as_deref().map(escape),
            thread: run.thread.as_deref().map(IndexKey::thread),
            keys: IndexKey::pack(&IndexKey::of_run(run)),
            search: column::search(run),
            _lease: lease,
        }
    }
}

impl Request for Creation {
    async fn send(database: &Database, requests: &[Self]) -> Result<Vec<Row>, Fault> {
        let sql = "select * from korch_create_runs(
            $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18)";
        let own: Params<'_> = &[
            &requests.first().map(|it| it.holder),
            &each(requests, |it| &it.earlier),
            &each(requests, |it| it.thread.as_ref().map(|key| key.0.as_slice())),
            &each(requests, |it| &it.keys),
            &each(requests, |it| &it.search[0]),
            &each(requests, |it| &it.search[1]),
        ];
        send(database, sql, own, &each(requests, |it| &it.write)).await
    }
}

/// The next write of a lease on a whole run.
pub(crate) struct Append {
    pub write: Plain,
    pub number: i64,
    /// Whether it gives the run up.
    pub is_last: bool,
    /// How much of the inbox its summary has.
    pub inbox_len: usize,
}

impl Request for Append {
    async fn send(database: &Database, requests: &[Self]) -> Result<Vec<Row>, Fault> {
        let sql = "select * from korch_write_runs(
            $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)";
        let own: Params<'_> = &[
            &each(requests, |it| it.number),
            &each(requests, |it| it.is_last),
            &each(requests, |it| bigint(it.inbox_len)),
        ];
        send(database, sql, own, &each(requests, |it| &it.write)).await
    }
}
