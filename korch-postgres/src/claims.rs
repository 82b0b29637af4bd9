//! This process's claims on whole runs.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinHandle;

use crate::column::escape;
use crate::database::{Database, Retry};
use crate::fault::Fault;
use crate::presence::Presence;

const RETRY_DELAY: Duration = Duration::from_secs(1);

pub(crate) struct Claims {
    pub database: Database,
    pub presence: Presence,
    /// The runs and epochs of claims that were released, until the server knows.
    released: Mutex<Vec<(String, i64)>>,
}

impl Claims {
    pub fn new(database: Database) -> Self {
        Self { database, presence: Presence::new(), released: Mutex::default() }
    }

    /// Ends a claim. The task ends once the server knows, or has failed to hear of it; it is then
    /// told again for as long as the store lives.
    pub fn release(self: &Arc<Self>, run: &str, epoch: i64) -> Option<JoinHandle<()>> {
        self.released.lock().push((escape(run), epoch));
        let claims = self.clone();
        Some(tokio::runtime::Handle::try_current().ok()?.spawn(async move {
            if claims.flush().await.is_err() {
                tokio::spawn(keep_flushing(Arc::downgrade(&claims)));
            }
        }))
    }

    /// Tells the server of the releases so far. What fails is told the next time.
    pub async fn flush(&self) -> Result<(), Fault> {
        let sql = "with held as (select id from korch_runs where name = $1 for no key update),
            ended as (delete from korch_leases using held where run = held.id and part = '' and epoch = $2 returning run)
            update korch_runs set holder = null from ended where id = ended.run";
        let released = self.released.lock().clone();
        for claim in released {
            self.database.query(Retry::Briefly, sql, &[&claim.0, &claim.1]).await?;
            self.released.lock().retain(|other| *other != claim);
        }
        Ok(())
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
