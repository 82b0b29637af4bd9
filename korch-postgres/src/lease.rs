//! The right to write to a run, or to one activation of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use korch_core::{Error, RunId, async_trait};
use korch_journal::Record;
use korch_journal::store::{Appended, IndexKey, Lease, Refusal, RunSummary};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

use crate::batch::{Batch, Fence, WHOLE_RUN, appended};
use crate::claims::Claims;
use crate::database::Retry;
use crate::fault::Fault;
use crate::plain::{Append, Creation, Plain};
use crate::presence::random;
use crate::run::LockedRun;

/// How long a release waits for the server. A process that is ending needs no answer.
const RELEASE_DEADLINE: Duration = Duration::from_secs(3);

pub(crate) struct PostgresLease {
    claims: Arc<Claims>,
    run: RunId,
    part: String,
    epoch: i64,
    /// `None` once it is unknown whether a write was made.
    progress: Mutex<Option<Progress>>,
    is_released: AtomicBool,
}

struct Progress {
    writes: i64,
    /// Only a lease on a whole run can know that.
    known: Option<Known>,
}

/// The run's summary, but for what has come through the inbox past this length.
#[derive(Clone)]
struct Known {
    summary: RunSummary,
    inbox_len: usize,
}

impl Known {
    fn of(run: &LockedRun<'_>) -> Self {
        Self { summary: run.summary.clone(), inbox_len: run.inbox_len }
    }

    fn after(&self, records: &[Record]) -> Self {
        let mut known = self.clone();
        records.iter().for_each(|record| known.summary.apply(record));
        known
    }
}

impl PostgresLease {
    pub fn on_part(claims: &Arc<Claims>, run: &str, part: &str, epoch: i64) -> Arc<Self> {
        Self::new(claims, run, part, epoch, None)
    }

    fn on_run(claims: &Arc<Claims>, known: Known) -> Arc<Self> {
        let run = known.summary.run_id.clone();
        Self::new(claims, &run, WHOLE_RUN, random(), Some(known))
    }

    fn new(
        claims: &Arc<Claims>,
        run: &str,
        part: &str,
        epoch: i64,
        known: Option<Known>,
    ) -> Arc<Self> {
        Arc::new(Self {
            claims: claims.clone(),
            run: run.into(),
            part: part.into(),
            epoch,
            progress: Mutex::new(Some(Progress { writes: 0, known })),
            is_released: AtomicBool::new(false),
        })
    }

    /// Makes a run and claims it, together with others. `None` if that has not worked, and a
    /// transaction of its own has to find out why.
    pub async fn create(
        claims: &Arc<Claims>,
        summary: &RunSummary,
        batch: Batch<'_>,
    ) -> Result<Option<Arc<Self>>, Fault> {
        let lease = Self::on_run(claims, Known { summary: summary.clone(), inbox_len: 0 });
        let write = Plain::new(batch, summary, lease.epoch)?;
        let creation = Creation::new(write, summary, claims.presence.key, lease.clone());
        match claims.creations.ask(creation).await {
            Ok(rows) if !rows.is_empty() => Ok(Some(lease)),
            // It may have been made, and is then released.
            Err(fault) if fault.is_transient() => Err(fault),
            Ok(_) | Err(_) => {
                lease.is_released.store(true, Ordering::Relaxed);
                Ok(None)
            }
        }
    }

    /// Claims a whole run for this process. The lease exists before the commit, so that it is
    /// released if the answer to that is never heard.
    pub async fn claim(claims: &Arc<Claims>, run: &mut LockedRun<'_>) -> Result<Arc<Self>, Fault> {
        let lease = Self::on_run(claims, Known::of(run));
        let sql = "update korch_runs set epoch = $2, writes = 0, holder = $3 where id = $1";
        run.query(sql, &[&lease.epoch, &claims.presence.key]).await?;
        Ok(lease)
    }

    async fn write_next(&self, records: &[Record], is_last: bool) -> Result<Appended, Fault> {
        let mut progress = self.progress.lock().await;
        if self.is_released.load(Ordering::Relaxed) {
            return Err(Refusal::Busy.of(&self.run).into());
        }
        let cut_off = || Fault::permanent("an earlier write to the run was cut off");
        let before = progress.take().ok_or_else(cut_off)?;
        let fence = Fence { part: &self.part, epoch: self.epoch, number: before.writes + 1 };
        match self.write(records, fence, before.known.as_ref(), is_last).await {
            Ok((appended, known)) => {
                *progress = Some(Progress { writes: fence.number, known });
                Ok(appended)
            }
            Err(fault) => {
                *progress = Some(before).filter(|_| matches!(fault, Fault::Refused(_)));
                Err(fault)
            }
        }
    }

    /// Writes in a group if it can. Its number makes it safe to try again alone, whatever came of that.
    async fn write(
        &self,
        records: &[Record],
        fence: Fence<'_>,
        before: Option<&Known>,
        is_last: bool,
    ) -> Result<(Appended, Option<Known>), Fault> {
        let after = before.map(|known| known.after(records));
        let mut batch = Batch::fenced(fence).with(records)?;
        if let Some((before, known)) = before.zip(after.as_ref())
            && Plain::takes(&batch)
            && !IndexKey::may_differ(&before.summary, &known.summary)
        {
            let write = Plain::new(batch, &known.summary, self.epoch)?;
            let append =
                Append { write, number: fence.number, is_last, inbox_len: known.inbox_len };
            if let Some(row) = self.claims.appends.ask(append).await.unwrap_or_default().first() {
                self.is_released.fetch_or(is_last, Ordering::Relaxed);
                return Ok((appended(row)?, after));
            }
            batch = Batch::fenced(fence).with(records)?;
        }
        // Boxed, since its future is several times as large as the rest.
        let alone =
            Box::pin(self.claims.database.retry(Retry::ThroughOutage, || self.write_alone(&batch)));
        let (appended, found) = alone.await?;
        Ok((appended, after.map(|after| found.unwrap_or(after))))
    }

    async fn write_alone(&self, batch: &Batch<'_>) -> Result<(Appended, Option<Known>), Fault> {
        let database = &self.claims.database;
        if !batch.changes_summary {
            let mut connection = database.connection().await?;
            return Ok((batch.write(&mut connection, &self.run).await?.appended, None));
        }
        let mut transaction = database.begin().await?;
        let mut run = LockedRun::lock(&mut transaction, &self.run).await?;
        let written = (run.write(batch).await?, Some(Known::of(&run)));
        transaction.commit().await?;
        Ok(written)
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
        self.claims.database.run(self.write_next(&records, false)).await
    }

    async fn append_last(&self, records: Vec<Record>) -> Result<Appended, Error> {
        self.claims.database.run(self.write_next(&records, true)).await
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
