//! Connections, their faults, and the tables.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use deadpool_postgres::{Client, Manager, Pool, PoolError, Runtime, Transaction};
use korch_core::ErrorCode;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::address::Address;
use super::causes;
use crate::Error;
use crate::journal::FORMAT;

const CONNECTIONS: usize = 8;

/// How long a write waits for a server that is away. It carries a finished step, worth waiting for.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

/// Why a request came to nothing.
pub(super) enum Fault {
    Refused(Error),
    /// The server is away or too busy.
    Passing(String),
    Lasting(String),
}

impl From<Error> for Fault {
    fn from(refusal: Error) -> Self {
        Self::Refused(refusal)
    }
}

impl From<serde_json::Error> for Fault {
    fn from(why: serde_json::Error) -> Self {
        Self::Lasting(format!("a record is damaged, or of a newer korch: {why}"))
    }
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        // Connections, idle or read-only transactions, deadlocks, resources, and a shutdown.
        let passes =
            |code: &str| ["08", "25", "40", "53", "57"].iter().any(|class| code.starts_with(class));
        let is_io = std::error::Error::source(&error).is_some_and(|why| why.is::<std::io::Error>());
        let why = error.as_db_error().map_or_else(|| causes(&error), |why| why.message().into());
        match error.code().map_or(error.is_closed() || is_io, |code| passes(code.code())) {
            true => Self::Passing(why),
            false => Self::Lasting(why),
        }
    }
}

impl From<PoolError> for Fault {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            other => Self::Passing(other.to_string()),
        }
    }
}

pub(super) struct Db {
    pub address: Address,
    pool: Pool,
}

impl Db {
    pub async fn open(address: Address) -> Result<Self, Error> {
        let pool = Pool::builder(Manager::new(address.config.clone(), address.tls.clone()))
            .max_size(CONNECTIONS)
            .runtime(Runtime::Tokio1)
            .create_timeout(Some(Duration::from_secs(30)))
            .build()
            .map_err(|why| Error::new(ErrorCode::StoreFailed, why))?;
        let db = Self { address, pool };
        db.once(db.set_up()).await.map(|()| db)
    }

    async fn set_up(&self) -> Result<(), Fault> {
        let mut client = self.client().await?;
        let exists = "select from pg_tables where schemaname = any (current_schemas(false)) and tablename = 'korch_format'";
        if client.query_opt(exists, &[]).await?.is_none() {
            let making = client.transaction().await?;
            making.batch_execute("select pg_advisory_xact_lock(hashtext('korch'), 0)").await?;
            if making.query_opt(exists, &[]).await?.is_none() {
                making.batch_execute(include_str!("schema.sql")).await?;
                making
                    .execute("insert into korch_format values ($1)", &[&FORMAT.cast_signed()])
                    .await?;
            }
            making.commit().await?;
        }
        let found: i32 =
            client.query_one("select version from korch_format", &[]).await?.try_get(0)?;
        if found > FORMAT.cast_signed() {
            return Err(Fault::Lasting(format!(
                "it has format {found}, and this korch reads up to {FORMAT}: upgrade korch"
            )));
        }
        Ok(())
    }

    pub async fn client(&self) -> Result<Client, Fault> {
        Ok(self.pool.get().await?)
    }

    pub async fn query(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, Fault> {
        let client = self.client().await?;
        Ok(client.query(&client.prepare_cached(sql).await?, params).await?)
    }

    /// Sends a statement that does no harm twice, until the server takes it.
    pub async fn insist(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, Error> {
        self.patiently(|| self.query(sql, params)).await
    }

    /// Reads what a person may be waiting for: only a connection that went stale is tried again.
    pub async fn read(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, Error> {
        self.retry(Duration::from_millis(500), || self.query(sql, params)).await
    }

    pub async fn once<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Error> {
        work.await.map_err(|fault| self.error(fault))
    }

    pub async fn patiently<T, F>(&self, work: impl FnMut() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        self.retry(PATIENCE, work).await
    }

    async fn retry<T, F>(&self, within: Duration, work: impl FnMut() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let began = tokio::time::Instant::now();
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(20))
            .with_max_delay(Duration::from_secs(1))
            .without_max_times();
        let is_worth_it =
            |fault: &Fault| matches!(fault, Fault::Passing(_)) && began.elapsed() < within;
        self.once(work.retry(backoff).when(is_worth_it)).await
    }

    pub fn error(&self, fault: impl Into<Fault>) -> Error {
        match fault.into() {
            Fault::Refused(error) => error,
            Fault::Passing(why) | Fault::Lasting(why) => Error::new(
                ErrorCode::StoreFailed,
                format!("PostgreSQL at {}: {why}", self.address.name),
            ),
        }
    }
}

/// A transaction that the server ends if this process freezes, so that its locks hold nobody up.
pub(super) async fn begin(client: &mut Client) -> Result<Transaction<'_>, Fault> {
    let transaction = client.transaction().await?;
    transaction.batch_execute("set local idle_in_transaction_session_timeout = '10s'").await?;
    Ok(transaction)
}

pub(super) async fn query(
    transaction: &Transaction<'_>,
    sql: &str,
    params: Params<'_>,
) -> Result<Vec<Row>, Fault> {
    Ok(transaction.query(&transaction.prepare_cached(sql).await?, params).await?)
}
