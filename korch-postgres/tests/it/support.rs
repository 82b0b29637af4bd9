use std::time::Duration;

use korch_core::{Content, Error, ErrorCode};
use korch_journal::store::Watch;
use korch_journal::{
    Decision, InThread, MessagePart, Origin, Pause, Purpose, Record, RunEntry, Status, StepEntry,
    StepKey, Stop,
};
use korch_postgres::PostgresStore;
use serde_json::json;
use tokio_postgres::{Client, NoTls};

pub const ALL: usize = usize::MAX;

pub fn variable(name: &str) -> String {
    std::env::var(name).expect("run this by .ci/suites/temporal")
}

pub fn server_port() -> u16 {
    let url = variable("KORCH_TEST_POSTGRES");
    url.rsplit([':', '/']).nth(1).unwrap().parse().unwrap()
}

pub async fn client(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

/// An empty database of a test's own.
pub struct Database {
    pub name: String,
    pub url: String,
    pub admin: Client,
}

impl Database {
    pub async fn new() -> Self {
        let name = format!("d{}", uuid::Uuid::new_v4().simple());
        let server = client(&variable("KORCH_TEST_POSTGRES")).await;
        server.batch_execute(&format!("create database {name}")).await.unwrap();
        let url = format!("postgres://korch@127.0.0.1:{}/{name}", server_port());
        Self { admin: client(&url).await, name, url }
    }

    pub async fn store(&self) -> PostgresStore {
        PostgresStore::connect(&self.url).await.unwrap()
    }

    pub async fn execute(&self, sql: &str) {
        self.admin.batch_execute(sql).await.unwrap();
    }

    pub async fn number(&self, sql: &str) -> i64 {
        self.admin.query_one(sql, &[]).await.unwrap().get(0)
    }

    /// Ends the stores' sessions that meet a condition on `pg_stat_activity`, and counts them.
    pub async fn end_sessions(&self, condition: &str) -> i64 {
        self.number(&format!(
            "select count(pg_terminate_backend(pid, 10000)) from pg_stat_activity
            where datname = current_database() and application_name = 'korch' and {condition}"
        ))
        .await
    }

    pub async fn advisory_locks(&self) -> i64 {
        let sql = "select count(*) from pg_locks join pg_database d on d.oid = database
            where locktype = 'advisory' and datname = current_database()";
        self.number(sql).await
    }
}

pub async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(90), waiting).await.expect("it never came to hold");
}

/// Takes the wake-ups that a watch gets while its store begins to listen.
pub async fn drain(watch: &Watch) {
    watch.changed().await;
    while tokio::time::timeout(Duration::from_millis(700), watch.changed()).await.is_ok() {}
}

#[track_caller]
pub fn fails_saying<T>(result: Result<T, Error>, words: &str) {
    let error = result.err().expect("it did not fail");
    assert!(error.code == ErrorCode::StoreFailed && error.message.contains(words), "{error}");
}

pub fn beginning() -> Vec<Record> {
    [RunEntry::Created(Default::default()), RunEntry::Opened(None)].map(Record::of_run).into()
}

/// The first record of a message to a thread.
pub fn turn(thread: &str, after: Option<&str>) -> Vec<Record> {
    let thread = Some(InThread { id: thread.into(), purpose: Purpose::Message }.into());
    let origin = Origin { thread, after: after.map(Into::into), ..Origin::default() };
    vec![Record::of_run(RunEntry::Created(origin.into()))]
}

pub fn message(path: &str, text: &str) -> Record {
    let parts = [MessagePart::Inline(Content::from(text).into())];
    Record::of_step(StepKey(path.into(), 1), StepEntry::UserMessage(parts.into()))
}

pub fn step() -> Vec<Record> {
    vec![message("a", "hello")]
}

pub fn stopped(status: Status) -> Record {
    Record::of_run(RunEntry::Stopped(Stop::new(status).into()))
}

pub fn cancelled() -> Record {
    Record::of_run(RunEntry::Cancelled)
}

pub fn paused(id: &str) -> Record {
    let pause = json!({"id": id, "kind": "approval", "agent": "a", "path": "a", "step": 2});
    let pause: Pause = serde_json::from_value(pause).unwrap();
    Record::of_step(pause.key(), StepEntry::Paused(pause.into()))
}

pub fn decided(id: &str) -> Record {
    let entry = StepEntry::Decided(korch_journal::Decided::new(id, Decision::Approve).into());
    Record::of_step(StepKey("a".into(), 2), entry)
}
