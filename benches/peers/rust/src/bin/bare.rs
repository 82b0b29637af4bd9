//! The floor: the same script in a plain tokio loop, with plain rusqlite for the durable runs.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, ensure};
use korch_peers::{self as bench, ANSWER, JOB, TOOLS};
use rusqlite::Connection;

struct Journal(Mutex<Connection>);

impl Journal {
    fn open(synchronous: &str) -> Result<Self> {
        let db = Connection::open(&JOB.db)?;
        db.pragma_update(None, "journal_mode", "WAL")?;
        db.pragma_update(None, "synchronous", synchronous)?;
        db.execute("CREATE TABLE steps (id INTEGER PRIMARY KEY, body BLOB NOT NULL)", ())?;
        Ok(Self(Mutex::new(db)))
    }

    /// Commits one 1 KiB row.
    fn commit(&self) -> Result<()> {
        let db = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        db.prepare_cached("INSERT INTO steps (body) VALUES (?1)")?.execute([[b'x'; 1024]])?;
        Ok(())
    }

    fn rows(&self) -> Result<usize> {
        let db = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(db.query_row("SELECT count(*) FROM steps", (), |row| row.get(0))?)
    }
}

async fn run(journal: Option<Arc<Journal>>, prompt: String) -> Result<String> {
    let commit = || journal.as_deref().map_or(Ok(()), Journal::commit);
    let mut history = vec![prompt];
    loop {
        commit()?;
        let reply = bench::model(&history[history.len() - 1], history.len(), TOOLS).await?;
        commit()?;
        let Some(call) = reply else {
            return Ok(ANSWER.into());
        };
        history.extend([call.id, bench::tool(call.args)]);
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let journal = JOB.synchronous.as_deref().map(Journal::open).transpose()?.map(Arc::new);
    bench::measure_agents(|prompt| run(journal.clone(), prompt)).await?;
    if let Some(journal) = journal {
        ensure!(journal.rows()? > 2 * JOB.calls, "steps were not saved");
    }
    Ok(())
}
