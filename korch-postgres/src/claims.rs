//! This process's claims on whole runs.

use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio_postgres::Row;

use crate::column::escape;
use crate::database::{Database, Retry};
use crate::fault::Fault;
use crate::group::{Group, Request};
use crate::plain::{Append, Creation};
use crate::presence::Presence;

const RETRY_DELAY: Duration = Duration::from_secs(1);

/// The runs of claims that were released, by their epochs, until the server knows.
type Released = Arc<Mutex<HashMap<i64, String>>>;

pub(crate) struct Claims {
    pub database: Database,
    pub presence: Presence,
    pub creations: Group<Creation>,
    pub appends: Group<Append>,
    released: Released,
    flushes: Group<Flush>,
}

impl Claims {
    pub fn new(database: Database) -> Self {
        Self {
            presence: Presence::new(),
            creations: Group::new(&database),
            appends: Group::new(&database),
            released: Released::default(),
            flushes: Group::new(&database),
            database,
        }
    }

    /// Ends a claim. The task ends once the server knows, or has failed to hear of it; it is then
    /// told again for as long as the store lives.
    pub fn release(self: &Arc<Self>, run: &str, epoch: i64) -> Option<JoinHandle<()>> {
        self.released.lock().insert(epoch, escape(run));
        let claims = self.clone();
        Some(tokio::runtime::Handle::try_current().ok()?.spawn(async move {
            if claims.flush().await.is_err() {
                tokio::spawn(keep_flushing(Arc::downgrade(&claims)));
            }
        }))
    }

    /// Tells the server of the releases so far. What fails is told the next time.
    pub async fn flush(&self) -> Result<(), Fault> {
        if self.released.lock().is_empty() {
            return Ok(());
        }
        self.flushes.ask(Flush(self.released.clone())).await.map(drop)
    }
}

struct Flush(Released);

impl Request for Flush {
    async fn send(database: &Database, requests: &[Self]) -> Result<Vec<Row>, Fault> {
        let Some(Self(released)) = requests.first() else { return Ok(Vec::new()) };
        let (epochs, runs): (Vec<_>, Vec<_>) = released.lock().clone().into_iter().unzip();
        if !epochs.is_empty() {
            database
                .query(Retry::Briefly, "select korch_release_runs($1, $2)", &[&runs, &epochs])
                .await?;
        }
        let mut released = released.lock();
        for epoch in epochs {
            released.remove(&epoch);
        }
        Ok(Vec::new())
    }
}

async fn keep_flushing(claims: Weak<Claims>) {
    loop {
        tokio::time::sleep(RETRY_DELAY).await;
        let Some(claims) = claims.upgrade() else { return };
        if !claims.flush().await.is_err_and(|fault| fault.is_transient()) {
            return;
        }
    }
}
