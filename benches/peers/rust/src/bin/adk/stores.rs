//! adk-rust's stored sessions, tuned for the workloads.

use std::time::Duration;

use adk_session::SqliteSessionService;
use anyhow::Result;
use korch_peers::JOB;
use sqlx::pool::PoolOptions;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};

/// Hundreds of chats wait for one pool, which must not give up on them.
const PATIENCE: Duration = Duration::from_secs(600);

/// By default a pool makes a round trip to test a connection before each use.
fn pool<Db: sqlx::Database>(connections: u32) -> PoolOptions<Db> {
    let options = PoolOptions::new().max_connections(connections);
    options.acquire_timeout(PATIENCE).test_before_acquire(false)
}

pub async fn sqlite(synchronous: &str) -> Result<SqliteSessionService> {
    let options = SqliteConnectOptions::new()
        .filename(&JOB.db)
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .busy_timeout(PATIENCE)
        .synchronous(synchronous.parse()?);
    // One connection keeps its page cache. With many chats, a few let reads go on beside a commit.
    let pool = pool(if JOB.agents > 1 { 4 } else { 1 }).connect_with(options).await?;
    let sessions = SqliteSessionService::from_pool(pool);
    sessions.migrate().await?;
    // Its PostgreSQL schema has this index. Without it, each turn reads the events of every chat.
    if JOB.agents > 1 {
        let index = "CREATE INDEX idx_events_session_ts ON events(session_id, timestamp)";
        sqlx::query(index).execute(sessions.pool()).await?;
    }
    Ok(sessions)
}

#[cfg(feature = "adk-wire")]
pub async fn postgres(url: &str) -> Result<adk_session::PostgresSessionService> {
    let sessions = adk_session::PostgresSessionService::from_pool(pool(16).connect(url).await?);
    sessions.migrate().await?;
    Ok(sessions)
}
