//! The right to write to a run, or to one activation of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use korch_core::{Error, RunId, async_trait};
use korch_journal::Record;
use korch_journal::store::{Appended, Lease, Refusal};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

use crate::batch::{Batch, Fence, WHOLE_RUN};
use crate::claims::Claims;
use crate::database::Retry;
use crate::fault::Fault;
use crate::presence::random;
use crate::run::LockedRun;

/// How long a release waits for the server. A process that is ending needs no answer.
const RELEASE_DEADLINE: Duration = Duration::from_secs(3);

pub(crate) struct PostgresLease {
    claims: Arc<Claims>,
    run: RunId,
    part: String,
    epoch: i64,
    /// How many writes it has made; `None` once it is unknown whether one was.
    writes: Mutex<Option<i64>>,
    is_released: AtomicBool,
}

impl PostgresLease {
    pub fn new(claims: &Arc<Claims>, run: &str, part: &str, epoch: i64) -> Arc<Self> {
        Arc::new(Self {
            claims: claims.clone(),
            run: run.into(),
            part: part.into(),
            epoch,
            writes: Mutex::new(Some(0)),
            is_released: AtomicBool::new(false),
        })
    }

    /// Claims a whole run for this process. The lease exists before the commit, so that it is
    /// released if the answer to that is never heard.
    pub async fn claim(claims: &Arc<Claims>, run: &mut LockedRun<'_>) -> Result<Arc<Self>, Fault> {
        let epoch = random();
        let sql = "with lease as (insert into korch_leases values ($1, '', $2))
            update korch_runs set holder = $3 where id = $1";
        run.query(sql, &[&epoch, &claims.presence.key]).await?;
        Ok(Self::new(claims, &run.summary.run_id, WHOLE_RUN, epoch))
    }

    async fn write_next(&self, records: &[Record]) -> Result<Appended, Fault> {
        let mut writes = self.writes.lock().await;
        if self.is_released.load(Ordering::Relaxed) {
            return Err(Refusal::Busy.of(&self.run).into());
        }
        let cut_off = || Fault::permanent("an earlier write to the run was cut off");
        let before = writes.take().ok_or_else(cut_off)?;
        let mut batch =
            Batch::fenced(Fence { part: &self.part, epoch: self.epoch, number: before + 1 });
        for record in records {
            batch.push(record, false)?;
        }
        let written = self.claims.database.retry(Retry::ThroughOutage, || self.write(&batch)).await;
        *writes = match &written {
            Ok(_) => Some(before + 1),
            Err(Fault::Refused(_)) => Some(before),
            Err(_) => None,
        };
        written
    }

    async fn write(&self, batch: &Batch<'_>) -> Result<Appended, Fault> {
        let database = &self.claims.database;
        if !batch.changes_summary {
            let mut connection = database.connection().await?;
            return Ok(batch.write(&mut connection, &self.run).await?.appended);
        }
        let mut transaction = database.begin().await?;
        let appended = LockedRun::lock(&mut transaction, &self.run).await?.write(batch).await?;
        transaction.commit().await?;
        Ok(appended)
    }

    /// The server is not told of an activation's lease, whose epoch has to fence earlier ones.
    fn start_release(&self) -> Option<JoinHandle<()>> {
        if self.is_released.swap(true, Ordering::Relaxed) || self.part != WHOLE_RUN {
            return None;
        }
        self.claims.release(&self.run, self.epoch)
    }
}

#[async_trait]
impl Lease for PostgresLease {
    async fn append(&self, records: Vec<Record>) -> Result<Appended, Error> {
        self.claims.database.run(self.write_next(&records)).await
    }

    async fn release(&self) {
        if let Some(release) = self.start_release() {
            tokio::time::timeout(RELEASE_DEADLINE, release).await.ok();
        }
    }
}

impl Drop for PostgresLease {
    fn drop(&mut self) {
        self.start_release();
    }
}
