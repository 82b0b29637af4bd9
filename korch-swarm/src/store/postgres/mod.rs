//! The store in PostgreSQL.

mod address;
mod db;
mod lease;
mod sharing;
mod tls;
mod write;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use korch_core::{ErrorCode, async_trait};
use serde::de::DeserializeOwned;
use tokio_postgres::Row;

use self::address::Address;
use self::db::{Db, Fault, Params, begin, query};
use self::lease::{Claim, Hub};
use self::write::Locked;
use super::{Lease, Refusal, RunQuery, RunSummary, SharedStore, Store};
use crate::journal::{Entry, Record};
use crate::{Error, Pause, Status};

/// A store in a PostgreSQL database, for processes on any number of machines. Clones share one
/// pool of connections.
///
/// ```no_run
/// # async fn connect() -> Result<(), korch_swarm::Error> {
/// use korch_swarm::store::PostgresStore;
///
/// let store = PostgresStore::connect("postgres://korch@db.example/runs?sslmode=verify-full").await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct PostgresStore(Arc<Hub>);

/// Text as a column can hold it. Records are JSON, which has an escape for NUL.
fn key(text: &str) -> String {
    text.replace('\0', "\u{1}0")
}

fn number(count: usize) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

fn json<T: DeserializeOwned>(row: &Row) -> Result<Option<T>, Fault> {
    Ok(row.try_get::<_, Option<&str>>(0)?.map(serde_json::from_str).transpose()?)
}

impl PostgresStore {
    /// Connects, and makes the tables if they are missing.
    ///
    /// The URL is as libpq takes it, with `sslmode`, `sslrootcert`, `sslcert` and `sslkey`. What it
    /// leaves out comes from `PGUSER`, `PGPASSWORD` and the `PGSSL` variables of those names.
    ///
    /// # Errors
    /// `INVALID` for a mistake in the URL, and `STORE_FAILED`. Neither shows the password.
    pub async fn connect(url: &str) -> Result<Self, Error> {
        let address =
            Address::read(url, |name| std::env::var(name).ok().filter(|set| !set.is_empty()))
                .map_err(|why| {
                    Error::invalid(format!("the PostgreSQL URL cannot be used: {why}"))
                })?;
        Ok(Self(Hub::new(Db::open(address).await?).into()))
    }

    fn db(&self) -> &Db {
        &self.0.db
    }

    /// What a query finds that joins its run on the left, so that a missing run has no row.
    async fn of_run<T: DeserializeOwned>(
        &self,
        run: &str,
        sql: &str,
        more: Params<'_>,
    ) -> Result<Vec<T>, Error> {
        let rows = self.db().read(sql, &[&[&key(run) as _], more].concat()).await?;
        if rows.is_empty() {
            return Err(Refusal::NotFound.of(run));
        }
        let found = rows.into_iter().filter_map(|row| json(&row).transpose());
        found.collect::<Result<_, _>>().map_err(|fault| self.db().error(fault))
    }

    async fn summaries(&self, sql: &str, params: Params<'_>) -> Result<Vec<RunSummary>, Error> {
        self.0.settle().await;
        let read = |row: &Row| {
            let summary: RunSummary = serde_json::from_str(row.try_get(0)?)?;
            Ok::<_, Fault>(summary.driven(row.try_get(1)?))
        };
        let rows = self.db().read(sql, params).await?;
        rows.iter().map(read).collect::<Result<_, _>>().map_err(|fault| self.db().error(fault))
    }

    async fn make(&self, run: &str, records: &[Record]) -> Result<Arc<dyn Lease>, Fault> {
        let mut client = self.db().client().await?;
        let (transaction, mut follows) = (begin(&mut client).await?, None::<i64>);
        if let Some(Entry::Created(origin)) = records.first().map(|record| &record.entry)
            && let Some(earlier) = &origin.after
        {
            let sql = "select id from korch_runs where name = $1 for share";
            let rows = query(&transaction, sql, &[&key(earlier)]).await?;
            follows = rows.first().ok_or_else(|| Refusal::NotFound.of(earlier))?.try_get(0)?;
        }
        let sql = "insert into korch_runs (name, follows, status, summary) values ($1, $2, $3, $4)
            on conflict do nothing returning id";
        let summary = RunSummary::new(run);
        let (status, summary) = (summary.status.as_str(), serde_json::to_string(&summary)?);
        if query(&transaction, sql, &[&key(run), &follows, &status, &summary]).await?.is_empty() {
            return Err(Refusal::Exists.of(run).into());
        }
        let mut run = Locked::new(transaction, run).await?;
        run.append(None, records).await?;
        Claim::of_run(&self.0, run).await
    }

    async fn take(&self, run: &str) -> Result<Arc<dyn Lease>, Fault> {
        self.0.settle().await;
        let mut client = self.db().client().await?;
        let run = Locked::new(begin(&mut client).await?, run).await?;
        run.check_free()?;
        run.vacate().await?;
        Claim::of_run(&self.0, run).await
    }

    async fn add_signal(&self, run: &str, record: Record) -> Result<(), Fault> {
        let mut client = self.db().client().await?;
        let mut run = Locked::new(begin(&mut client).await?, run).await?;
        if let Entry::Decided { pause, .. } = &record.entry {
            let sql = "select decided from korch_pauses where run = $1 and id = $2";
            match run
                .query(sql, &[&key(pause)])
                .await?
                .first()
                .map(|row| row.try_get(0))
                .transpose()?
            {
                None => return Err(run.refuse(Refusal::NoSuchPause(pause))),
                Some(true) => return Err(run.refuse(Refusal::AlreadyDecided(pause))),
                Some(false) => {}
            }
        }
        run.summary.admit_signal()?;
        let mut records = vec![record];
        if run.ticket.is_some() && records[0].entry == Entry::Cancelled {
            run.vacate().await?;
        } else if run.ticket.is_some() && run.summary.status == Status::Paused {
            records.push(Record::of_run(Entry::Opened { shape: None, labels: Default::default() }));
        }
        run.append(None, &records).await?;
        run.commit().await
    }

    async fn remove(&self, run: &str) -> Result<(), Fault> {
        self.0.settle().await;
        let mut client = self.db().client().await?;
        let run = Locked::new(begin(&mut client).await?, run).await?;
        run.check_free()?;
        let sql = "select name from korch_runs where follows = $1 order by name limit 1";
        if let Some(follower) = run.query(sql, &[]).await?.first() {
            return Err(run.refuse(Refusal::FollowedBy(follower.try_get(0)?)));
        }
        run.query("delete from korch_runs where id = $1", &[]).await?;
        run.commit().await
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn create(&self, run: &str, records: Vec<Record>) -> Result<Arc<dyn Lease>, Error> {
        self.0.be_present().await?;
        self.db().once(self.make(run, &records)).await
    }

    async fn claim(&self, run: &str) -> Result<Arc<dyn Lease>, Error> {
        self.0.be_present().await?;
        // The server takes a moment to notice that a process has died.
        let moment = ConstantBuilder::new().with_delay(Duration::from_millis(50)).with_max_times(4);
        let take = || self.db().once(self.take(run));
        take.retry(moment).when(|error| error.code == ErrorCode::RunBusy).await
    }

    async fn read(&self, run: &str, skip: usize) -> Result<Vec<Record>, Error> {
        let sql =
            "select body from korch_runs left join korch_records on run = id and position >= $2
            where name = $1 order by position";
        self.of_run(run, sql, &[&number(skip)]).await
    }

    async fn signal(&self, run: &str, record: Record) -> Result<(), Error> {
        self.db().once(self.add_signal(run, record)).await
    }

    async fn signals(&self, run: &str, skip: usize) -> Result<Vec<Record>, Error> {
        let sql = "select body from korch_runs left join korch_records on run = id and signal >= $2
            where name = $1 order by signal";
        self.of_run(run, sql, &[&number(skip)]).await
    }

    async fn summary(&self, run: &str) -> Result<RunSummary, Error> {
        let sql = "select summary, ticket is not null or korch_is_alive(holder) from korch_runs where name = $1";
        self.summaries(sql, &[&key(run)]).await?.pop().ok_or_else(|| Refusal::NotFound.of(run))
    }

    async fn list(&self, query: &RunQuery) -> Result<Vec<RunSummary>, Error> {
        let before = match &query.before {
            Some(run) => self
                .of_run(run, "select id::text from korch_runs where name = $1", &[])
                .await?
                .pop(),
            None => None,
        };
        // A run whose process has died is stored as running, and listed as interrupted.
        let stored = match query.status {
            None => Status::ALL.into(),
            Some(Status::Interrupted) => vec![Status::Interrupted, Status::Running],
            Some(status) => vec![status],
        };
        let stored: Vec<_> = stored.into_iter().map(Status::as_str).collect();
        let driven = query.status.map(|status| status == Status::Running);
        let search = query.search.as_deref().map(|text| key(text).to_ascii_lowercase());
        let sql = "select summary, ticket is not null or korch_is_alive(holder) from korch_runs
            where id < $1 and status = any ($2)
                and ($3::boolean is null or status <> 'running' or $3 = (ticket is not null or korch_is_alive(holder)))
                and ($4::text is null or strpos(search[1], $4) > 0 or strpos(search[2], $4) > 0)
            order by id desc limit $5";
        let before: i64 = before.unwrap_or(i64::MAX);
        self.summaries(sql, &[&before, &stored, &driven, &search, &number(query.limit)]).await
    }

    async fn pause(&self, run: &str, pause: &str) -> Result<Pause, Error> {
        let sql = "select body from korch_runs r left join korch_pauses p on run = r.id and p.id = $2 where name = $1";
        self.of_run(run, sql, &[&key(pause)])
            .await?
            .pop()
            .ok_or_else(|| Refusal::NoSuchPause(pause).of(run))
    }

    async fn open_pauses(&self, limit: usize) -> Result<Vec<(String, Pause)>, Error> {
        let sql = "select name, body from korch_pauses join korch_runs r on r.id = run where open order by raised limit $1";
        let read =
            |row: &Row| Ok::<_, Fault>((row.try_get(0)?, serde_json::from_str(row.try_get(1)?)?));
        let rows = self.db().read(sql, &[&number(limit)]).await?;
        rows.iter().map(read).collect::<Result<_, _>>().map_err(|fault| self.db().error(fault))
    }

    async fn delete(&self, run: &str) -> Result<(), Error> {
        self.db().once(self.remove(run)).await
    }

    fn shared(&self) -> Option<&dyn SharedStore> {
        Some(self)
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PostgresStore").field(&self.db().address.name).finish()
    }
}
