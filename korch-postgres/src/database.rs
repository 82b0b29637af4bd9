//! The pool of connections, transactions, and further tries.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use deadpool::Runtime;
use deadpool::managed::{self, Metrics, Object, Pool, PoolError, RecycleError, RecycleResult};
use korch_core::Error;
use korch_journal::store::Refusal;
use tokio_postgres::Row;

use crate::address::Address;
use crate::column::escape;
use crate::connection::{Connection, DEADLINE, Params};
use crate::fault::Fault;

const POOL_SIZE: usize = 8;

/// For how long a request is tried again after transient faults. It must do no harm twice.
#[derive(Clone, Copy)]
pub(crate) enum Retry {
    /// A person may be waiting, so only a connection that went stale is worth another try.
    Briefly,
    /// A run would fail, and maybe lose a finished step.
    ThroughOutage,
}

impl Retry {
    fn period(self) -> Duration {
        match self {
            Self::Briefly => Duration::from_millis(500),
            Self::ThroughOutage => Duration::from_secs(60),
        }
    }
}

impl managed::Manager for Address {
    type Type = Connection;
    type Error = Fault;

    async fn create(&self) -> Result<Connection, Fault> {
        Connection::open(self).await
    }

    async fn recycle(&self, connection: &mut Connection, _: &Metrics) -> RecycleResult<Fault> {
        connection.deadline = DEADLINE;
        if connection.is_usable() { Ok(()) } else { Err(RecycleError::message("it has failed")) }
    }
}

/// Clones share the pool.
#[derive(Clone)]
pub(crate) struct Database(Pool<Address>);

impl Database {
    pub fn new(address: Address) -> Result<Self, Fault> {
        let pool = Pool::builder(address).max_size(POOL_SIZE);
        let pool = pool.runtime(Runtime::Tokio1).wait_timeout(Some(DEADLINE)).build();
        pool.map(Self).map_err(Fault::permanent)
    }

    pub fn address(&self) -> &Address {
        self.0.manager()
    }

    pub async fn connection(&self) -> Result<Object<Address>, Fault> {
        self.0.get().await.map_err(|error| match error {
            PoolError::Backend(fault) => fault,
            _ => Fault::no_answer(DEADLINE),
        })
    }

    /// Begins a transaction that the server ends if this process freezes, so that its locks hold
    /// nobody up.
    pub async fn begin(&self) -> Result<Transaction, Fault> {
        let mut transaction = Transaction { connection: self.connection().await?, is_open: true };
        let sql = "begin isolation level read committed;
            set local idle_in_transaction_session_timeout = '10s'";
        transaction.execute(sql).await?;
        Ok(transaction)
    }

    /// Sends one statement that does no harm twice.
    pub async fn query(
        &self,
        retry: Retry,
        sql: &'static str,
        params: Params<'_>,
    ) -> Result<Vec<Row>, Fault> {
        self.retry(retry, || async { self.connection().await?.query(sql, params).await }).await
    }

    /// Sends a query whose first parameter is a run's name, and which joins that run on the left, so
    /// that only a missing run gives no row. Returns the rows that have a `body`.
    pub async fn bodies(
        &self,
        retry: Retry,
        run: &str,
        sql: &'static str,
        more: Params<'_>,
    ) -> Result<Vec<Row>, Fault> {
        let rows = self.query(retry, sql, &[&[&escape(run) as _], more].concat()).await?;
        let first = rows.first().ok_or_else(|| Refusal::NotFound.of(run))?;
        let has_bodies = first.try_get::<_, Option<&str>>("body")?.is_some();
        Ok(if has_bodies { rows } else { Vec::new() })
    }

    pub async fn retry<T, F>(&self, retry: Retry, work: impl FnMut() -> F) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let began = tokio::time::Instant::now();
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(20))
            .with_max_delay(Duration::from_secs(1))
            .without_max_times();
        let is_worth_it = |fault: &Fault| {
            if fault.is_transient() {
                // The idle connections have likely gone the same way, and each would cost a try.
                self.0.retain(|_, _| false);
            }
            fault.is_transient() && began.elapsed() < retry.period()
        };
        work.retry(backoff).when(is_worth_it).await
    }

    /// Does some work for a caller of the store.
    pub async fn run<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Error> {
        work.await.map_err(|fault| fault.at(&self.address().name))
    }
}

/// A transaction, which is rolled back unless it is committed. Either way its connection then goes
/// back to the pool.
pub(crate) struct Transaction {
    connection: Object<Address>,
    is_open: bool,
}

impl Transaction {
    pub async fn commit(mut self) -> Result<(), Fault> {
        self.execute("commit").await?;
        self.is_open = false;
        Ok(())
    }
}

impl Deref for Transaction {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.connection
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if self.is_open {
            self.connection.roll_back();
        }
    }
}
