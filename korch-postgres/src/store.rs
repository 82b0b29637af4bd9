use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use korch_core::{Error, ErrorCode, RunId, async_trait};
use korch_journal::store::{
    Delivered, IndexChange, IndexKey, Lease, NoteStore, Refusal, RunQuery, RunSummary, SharedStore,
    Store, Watch,
};
use korch_journal::{Pause, Record, RunEntry, Status};
use tokio_postgres::Row;

use crate::address::Address;
use crate::batch::Batch;
use crate::claims::Claims;
use crate::column::{self, bigint, count, escape, json, unescape};
use crate::connection::Params;
use crate::database::{Database, Retry};
use crate::fault::Fault;
use crate::group::Group;
use crate::latest::Latest;
use crate::lease::PostgresLease;
use crate::listener::{self, Listener};
use crate::notes::Notes;
use crate::plain::Plain;
use crate::run::LockedRun;
use crate::shared::Shared;
use crate::{delete, files, pooler, schema, vacuum};

/// A store in a PostgreSQL database, for processes on any number of machines. Clones share one
/// pool of connections.
///
/// ```no_run
/// # async fn connect() -> Result<(), korch_core::Error> {
/// # use korch_postgres::PostgresStore;
/// let store = PostgresStore::connect("postgres://korch@db.example/runs?sslmode=verify-full").await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct PostgresStore {
    database: Database,
    claims: Arc<Claims>,
    latest: Arc<Group<Latest>>,
    listener: Arc<Listener>,
    notes: Notes,
    shared: Shared,
}

impl PostgresStore {
    /// Connects, makes the tables if they are missing, and upgrades those of an earlier korch.
    ///
    /// The URL is as libpq takes it. What it leaves out comes from libpq's variables, such as
    /// `PGHOST` and `PGPASSWORD`, and from its password file.
    ///
    /// # Errors
    /// `INVALID` for a mistake in the URL, and `STORE_FAILED`. Neither shows the password.
    pub async fn connect(url: &str) -> Result<Self, Error> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let address = Address::read(url, variable)
            .map_err(|why| Error::invalid(format!("the PostgreSQL URL cannot be used: {why}")))?;
        Box::pin(Self::open(address.clone())).await.map_err(|fault| {
            let mut error = fault.at(&address.name);
            error.message.extend(address.warning.map(|warning| format!(" ({warning})")));
            error
        })
    }

    async fn open(address: Address) -> Result<Self, Fault> {
        let database = Database::new(address)?;
        pooler::check(&database).await?;
        database.retry(Retry::Briefly, || schema::set_up(&database)).await?;
        let claims = Arc::new(Claims::new(database.clone()));
        let notes = Notes(database.clone());
        Ok(Self {
            latest: Group::new(&database).into(),
            database,
            notes,
            shared: Shared(claims.clone()),
            claims,
            listener: Arc::default(),
        })
    }

    async fn summaries(
        &self,
        sql: &'static str,
        params: Params<'_>,
    ) -> Result<Vec<RunSummary>, Fault> {
        self.claims.flush().await?;
        self.database.query(Retry::Briefly, sql, params).await?.iter().map(as_driven).collect()
    }

    async fn id_of(&self, run: &str) -> Result<i64, Fault> {
        let sql = "select id from korch_runs where name = $1";
        let rows = self.database.query(Retry::Briefly, sql, &[&escape(run)]).await?;
        Ok(rows.first().ok_or_else(|| Refusal::NotFound.of(run))?.try_get("id")?)
    }

    async fn try_create(&self, run: &str, records: &[Record]) -> Result<Arc<dyn Lease>, Fault> {
        let mut summary = RunSummary::new(run);
        records.iter().for_each(|record| summary.apply(record));
        let mut batch = Batch::default().with(records)?;
        self.claims.presence.establish(self.database.address()).await?;
        if Plain::takes(&batch) && batch.changes_summary {
            if let Some(lease) = PostgresLease::create(&self.claims, &summary, batch).await? {
                return Ok(lease);
            }
            batch = Batch::default().with(records)?;
        }
        let mut transaction = self.database.begin().await?;
        let mut run = LockedRun::insert(&mut transaction, &summary).await?;
        run.write(&batch).await?;
        let lease = PostgresLease::claim(&self.claims, &mut run).await?;
        transaction.commit().await?;
        Ok(lease)
    }

    async fn try_claim(&self, run: &str) -> Result<Arc<dyn Lease>, Fault> {
        self.claims.presence.establish(self.database.address()).await?;
        self.claims.flush().await?;
        let mut transaction = self.database.begin().await?;
        let mut run = LockedRun::lock(&mut transaction, run).await?;
        run.check_free()?;
        run.vacate().await?;
        let lease = PostgresLease::claim(&self.claims, &mut run).await?;
        transaction.commit().await?;
        Ok(lease)
    }

    async fn try_deliver(&self, name: &str, record: &Record) -> Result<(), Fault> {
        let mut transaction = self.database.begin().await?;
        let mut run = LockedRun::lock(&mut transaction, name).await?;
        let closes = IndexChange::of(record).closes;
        let is_open = match closes {
            Some(pause) => run.is_open(pause).await?,
            None => None,
        };
        run.summary.admit(record, is_open)?;

        let mut batch = Batch::default();
        batch.push(record, true)?;
        if IndexChange::of(record).is_news
            && run.ticket.is_some()
            && run.summary.status == Status::Paused
        {
            batch.push(&Record::of_run(RunEntry::Opened(None)), false)?;
        }
        run.write(&batch).await?;
        if run.summary.status.is_final() {
            run.void_ticket().await?;
        }
        listener::notify(&mut transaction, name).await?;
        transaction.commit().await
    }

    async fn try_list(&self, query: &RunQuery) -> Result<Vec<RunSummary>, Fault> {
        if let Some(latest) = Latest::of(query) {
            self.claims.flush().await?;
            return self.latest.ask(latest).await?.iter().map(as_driven).collect();
        }
        let before = match &query.before {
            Some(run) => self.id_of(run).await?,
            None => i64::MAX,
        };
        // A run whose process has died is stored as running, and listed as interrupted.
        let stored = match query.status {
            None => Status::ALL.into(),
            Some(Status::Interrupted) => vec![Status::Interrupted, Status::Running],
            Some(status) => vec![status],
        };
        let stored: Vec<_> = stored.into_iter().map(Status::as_str).collect();
        let is_held = query.status.map(|status| status == Status::Running);
        let search = query.search.as_deref().map(|text| escape(text).to_ascii_lowercase());
        const _: () = assert!(RunSummary::OBJECTIVE_CHARS == 300, "the listing has this number");
        macro_rules! listing {
            ($id:literal, $rest:literal) => {
                concat!(
                    "select id, summary, usage::text[], ticket is not null or korch_is_alive(holder) as is_held
                    from korch_runs where ", $id, " and status = any ($2)
                        and ($3::boolean is null or status <> 'running' or $3 = (ticket is not null or korch_is_alive(holder)))
                        and ($4::text is null or strpos(search[1], $4) > 0 or strpos(search[2], $4) > 0
                            or length(search[2]) >= 300)
                        and ", $rest
                )
            };
        }
        let due_by = query.due_by.map(bigint);
        let params: Params<'_> =
            &[&before, &stored, &is_held, &search, &due_by, &bigint(query.limit)];
        let keys = IndexKey::of_query(query);
        // The server makes the rows of a recursive query in order, and only as they are needed.
        if due_by.is_some() {
            let sql = concat!(
                "with recursive due (runs) as (
                    select korch_due($5, $1)
                    union all select korch_due($5, runs[cardinality(runs)]) from due where runs is not null
                ) select * from (select found.* from (select unnest(runs) from due) as candidates (run), lateral (",
                listing!("id = run", "keys @> $7"),
                " offset 0) as found limit $6) as page order by id desc"
            );
            let more: Params<'_> = &[&column::keys(&keys)];
            return self.summaries(sql, &[params, more].concat()).await;
        }
        // Left to itself, the planner may look for a rare status among all runs.
        let is_rare =
            matches!(query.status, Some(Status::Interrupted | Status::Queued | Status::Running));
        if is_rare || !keys.is_empty() {
            let sql = concat!(
                "with recursive candidates (run) as (
                    select korch_newest($7, $8, $1)
                    union all select korch_newest($7, $8, run) from candidates where run is not null
                ) select * from (select found.* from candidates, lateral (",
                listing!("id = run", "$5::bigint is null"),
                " offset 0) as found limit $6) as page order by id desc"
            );
            let more: Params<'_> = &[&column::keys(&keys), &query.status.map(|_| &stored)];
            return self.summaries(sql, &[params, more].concat()).await;
        }
        let sql = listing!("id < $1", "$5::bigint is null order by id desc limit $6");
        self.summaries(sql, params).await
    }

    async fn try_open_pauses(&self, run: Option<&str>, limit: usize) -> Result<Vec<Row>, Fault> {
        let limit = bigint(limit);
        let Some(run) = run else {
            let sql = "select name, body from korch_pauses join korch_runs r on r.id = run
                where open and needs_person order by raised limit $1";
            return self.database.query(Retry::Briefly, sql, &[&limit]).await;
        };
        let sql = "select name, body from korch_runs r left join lateral (
                select body, raised from korch_pauses where run = r.id and open order by raised limit $2
            ) as pauses on true where name = $1 order by raised";
        self.database.bodies(Retry::Briefly, run, sql, &[&limit]).await
    }

    async fn try_delete(&self, runs: &[RunId]) -> Result<(), Fault> {
        self.claims.flush().await?;
        let mut transaction = self.database.begin().await?;
        delete::runs(&mut transaction, runs).await?;
        transaction.commit().await
    }
}

fn as_driven(row: &Row) -> Result<RunSummary, Fault> {
    Ok(column::summary(row)?.driven(row.try_get("is_held")?))
}

#[async_trait]
impl Store for PostgresStore {
    async fn create(&self, run: &str, records: Vec<Record>) -> Result<Arc<dyn Lease>, Error> {
        self.database.run(self.try_create(run, &records)).await
    }

    async fn claim(&self, run: &str) -> Result<Arc<dyn Lease>, Error> {
        // The server takes a moment to notice that a process has died.
        let moment = ConstantBuilder::new().with_delay(Duration::from_millis(50)).with_max_times(4);
        let claim = || self.database.run(self.try_claim(run));
        claim.retry(moment).when(|error| error.code == ErrorCode::RunBusy).await
    }

    async fn read(&self, run: &str, skip: usize, limit: usize) -> Result<Vec<Record>, Error> {
        let sql = "select body from korch_runs left join lateral (
                select position, body from korch_records where run = id and position >= $2
                order by position limit $3
            ) as page on true where name = $1 order by position";
        let read = async {
            let params: Params<'_> = &[&bigint(skip), &bigint(limit)];
            let rows = self.database.bodies(Retry::Briefly, run, sql, params).await?;
            files::records(&self.database, Retry::Briefly, &rows).await
        };
        self.database.run(read).await
    }

    async fn deliver(&self, run: &str, record: Record) -> Result<(), Error> {
        self.database.run(self.try_deliver(run, &record)).await
    }

    async fn inbox(&self, run: &str, skip: usize) -> Result<Vec<Delivered>, Error> {
        let sql = "select position, body from korch_runs left join lateral (
                select inbox, position, body from korch_records where run = id and inbox >= $2
                order by inbox offset 0
            ) as delivered on true where name = $1 order by inbox";
        let read = async {
            let rows =
                self.database.bodies(Retry::ThroughOutage, run, sql, &[&bigint(skip)]).await?;
            let records = files::records(&self.database, Retry::ThroughOutage, &rows).await?;
            let delivered = rows.iter().zip(records);
            delivered
                .map(|(row, record)| Ok(Delivered { position: count(row, "position")?, record }))
                .collect()
        };
        self.database.run(read).await
    }

    fn watch(&self, run: &str) -> Watch {
        self.listener.watch(self.database.address(), run)
    }

    async fn revision(&self) -> Option<u64> {
        // Each transaction that has written changes the snapshot as it ends.
        let sql = "select hashtextextended(pg_current_snapshot()::text, 0)";
        let rows = self.database.run(self.database.query(Retry::Briefly, sql, &[])).await.ok()?;
        rows.first()?.try_get(0).ok().map(i64::cast_unsigned)
    }

    async fn summary(&self, run: &str) -> Result<RunSummary, Error> {
        let sql =
            "select summary, usage::text[], ticket is not null or korch_is_alive(holder) as is_held
            from korch_runs where name = $1";
        let mut found = self.database.run(self.summaries(sql, &[&escape(run)])).await?;
        found.pop().ok_or_else(|| Refusal::NotFound.of(run))
    }

    async fn list(&self, query: &RunQuery) -> Result<Vec<RunSummary>, Error> {
        self.database.run(self.try_list(query)).await
    }

    async fn pause(&self, run: &str, pause: &str) -> Result<Pause, Error> {
        let sql =
            "select body from korch_runs r left join korch_pauses p on run = r.id and p.id = $2
            where name = $1";
        let read = async {
            let rows = self.database.bodies(Retry::Briefly, run, sql, &[&escape(pause)]).await?;
            json(rows.first().ok_or_else(|| Refusal::NoSuchPause(pause).of(run))?, "body")
        };
        self.database.run(read).await
    }

    async fn open_pauses(
        &self,
        run: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(RunId, Pause)>, Error> {
        let pause = |row: &Row| Ok((unescape(row.try_get("name")?).into(), json(row, "body")?));
        let read = async { self.try_open_pauses(run, limit).await?.iter().map(pause).collect() };
        self.database.run(read).await
    }

    async fn delete(&self, runs: &[RunId]) -> Result<(), Error> {
        self.database.run(self.try_delete(runs)).await
    }

    async fn reclaim(&self) -> Result<(), Error> {
        self.database.run(vacuum::reclaim(&self.database)).await
    }

    fn notes(&self) -> Option<&dyn NoteStore> {
        Some(&self.notes)
    }

    fn shared(&self) -> Option<&dyn SharedStore> {
        Some(&self.shared)
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PostgresStore").field(&self.database.address().name).finish()
    }
}
