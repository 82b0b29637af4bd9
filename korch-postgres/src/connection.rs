//! One session with the server. Nothing here waits without a deadline.

use std::pin::pin;
use std::time::Duration;

use foldhash::HashMap;
use futures::{FutureExt, TryStreamExt};
use tokio_postgres::config::LoadBalanceHosts;
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Config, Row, SimpleQueryMessage, Statement};
use tokio_util::task::AbortOnDropHandle;

use crate::address::Address;
use crate::fault::Fault;

/// How long the server may be silent. It is longer than a frozen client can hold a run's row.
pub(crate) const DEADLINE: Duration = Duration::from_secs(15);

pub(crate) type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(crate) struct Connection {
    client: Client,
    statements: HashMap<&'static str, Statement>,
    /// Reads and writes the socket.
    task: AbortOnDropHandle<()>,
    /// How long the server may take to answer, and to send each further row.
    pub deadline: Duration,
    has_failed: bool,
}

impl Connection {
    pub async fn open(address: &Address) -> Result<Self, Fault> {
        Self::open_notified(address, |_| {}).await
    }

    /// Connects to the first server that will do. `notify` gets the payload of each notification.
    pub async fn open_notified(
        address: &Address,
        notify: impl Fn(&str) + Clone + Send + 'static,
    ) -> Result<Self, Fault> {
        let mut servers: Vec<_> = address.servers.iter().collect();
        if servers.iter().any(|it| it.get_load_balance_hosts() == LoadBalanceHosts::Random) {
            servers.sort_by_cached_key(|_| uuid::Uuid::new_v4());
        }
        let mut fault = Fault::permanent("no server is named");
        for server in servers {
            // Boxed, since the driver's future is large and every request may have to connect.
            match Box::pin(Self::open_one(address, server, notify.clone())).await {
                Ok(connection) => return Ok(connection),
                Err(latest) => fault = latest,
            }
        }
        Err(fault)
    }

    async fn open_one(
        address: &Address,
        server: &Config,
        notify: impl Fn(&str) + Send + 'static,
    ) -> Result<Self, Fault> {
        // The driver's timeout is for each of a name's addresses, and leaves out the login.
        let deadline =
            server.get_connect_timeout().map_or(DEADLINE, |it| it.saturating_add(*it / 2));
        let (client, mut socket) = within(deadline, server.connect(address.tls.clone())).await?;
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(Ok(message)) = std::future::poll_fn(|cx| socket.poll_message(cx)).await {
                if let AsyncMessage::Notification(notification) = message {
                    notify(notification.payload());
                }
            }
        }));
        let statements = HashMap::default();
        Ok(Self { client, statements, task, deadline: DEADLINE, has_failed: false })
    }

    /// Sends a statement, which is prepared once.
    pub async fn query(
        &mut self,
        sql: &'static str,
        params: Params<'_>,
    ) -> Result<Vec<Row>, Fault> {
        self.upload(sql, params, 0).await
    }

    /// Sends a statement with parameters of so many bytes. Each 256 KiB has a second more.
    pub async fn upload(
        &mut self,
        sql: &'static str,
        params: Params<'_>,
        bytes: usize,
    ) -> Result<Vec<Row>, Fault> {
        let deadline = self.deadline.saturating_add(Duration::from_secs(bytes as u64 >> 18));
        let rows = self.rows(sql, params, deadline).await;
        self.note(rows)
    }

    async fn rows(
        &mut self,
        sql: &'static str,
        params: Params<'_>,
        deadline: Duration,
    ) -> Result<Vec<Row>, Fault> {
        if !self.statements.contains_key(sql) {
            self.statements.insert(sql, within(self.deadline, self.client.prepare(sql)).await?);
        }
        let sent = self.client.query_raw(&self.statements[sql], params.iter().copied());
        let mut stream = pin!(within(deadline, sent).await?);
        let mut rows = Vec::new();
        while let Some(row) = within(deadline, stream.try_next()).await? {
            rows.push(row);
        }
        Ok(rows)
    }

    /// Sends statements that have no parameters, and prepares nothing. Returns the first value of
    /// the first row, if there is one.
    pub async fn execute(&mut self, sql: &str) -> Result<Option<String>, Fault> {
        let messages = within(self.deadline, self.client.simple_query(sql)).await;
        Ok(self.note(messages)?.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.try_get(0).ok()?.map(String::from),
            _ => None,
        }))
    }

    /// Queues a rollback before whatever is sent next. The driver does so at the first poll.
    pub fn roll_back(&self) {
        self.client.batch_execute("rollback").now_or_never();
    }

    /// Ends the session after a transient fault: its server may be silent, or a standby by now.
    fn note<T>(&mut self, result: Result<T, Fault>) -> Result<T, Fault> {
        if result.as_ref().is_err_and(Fault::is_transient) {
            self.has_failed = true;
            self.task.abort();
        }
        result
    }

    pub fn is_usable(&self) -> bool {
        !self.has_failed && !self.client.is_closed()
    }

    /// Returns when the session has ended.
    pub async fn closed(&mut self) {
        if !self.task.is_finished() {
            (&mut self.task).await.ok();
        }
    }
}

async fn within<T>(
    deadline: Duration,
    answer: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T, Fault> {
    Ok(tokio::time::timeout(deadline, answer).await.map_err(|_| Fault::no_answer(deadline))??)
}
