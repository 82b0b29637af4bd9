use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use korch_core::ErrorCode;
use parking_lot::{Mutex, MutexGuard};

use super::{Log, Record};
use crate::Error;
use crate::store::Lease;

/// The journal of a run that is being driven: its log, and the one writer to its store.
pub(crate) struct Journal {
    log: Mutex<Log>,
    sink: Option<Box<Sink>>,
}

struct Sink {
    outbox: Mutex<Outbox>,
    writer: tokio::sync::Mutex<Writer>,
}

struct Outbox {
    lease: Option<Arc<dyn Lease>>,
    unsent: Vec<Record>,
    queued: usize,
}

#[derive(Default)]
struct Writer {
    /// It is kept here, so that a committer that is dropped leaves it for the next to finish.
    append: Option<BoxFuture<'static, Result<usize, Error>>>,
    stored: usize,
    failure: Option<Error>,
}

impl Journal {
    /// Goes on from a log that is in the store already, if there is a store.
    pub fn new(log: Log, lease: Option<Arc<dyn Lease>>) -> Self {
        let sink = lease.map(|lease| {
            let outbox = Outbox { lease: Some(lease), unsent: Vec::new(), queued: 0 };
            Box::new(Sink { outbox: outbox.into(), writer: Writer::default().into() })
        });
        Self { log: log.into(), sink }
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock()
    }

    pub fn is_stored(&self) -> bool {
        self.sink.is_some()
    }

    /// Adds a record, which the next commit stores.
    pub fn push(&self, record: Record) {
        let mut log = self.log();
        if let Some(sink) = &self.sink {
            let mut outbox = sink.outbox.lock();
            outbox.unsent.push(record.clone());
            outbox.queued += 1;
        }
        log.push(record);
    }

    /// Returns once every record so far is in the store. Whoever comes first writes for all who
    /// wait. After one failure nothing more is written, so the store never has a gap.
    pub async fn commit(&self) -> Result<(), Error> {
        match &self.sink {
            Some(sink) => Box::pin(sink.commit()).await,
            None => Ok(()),
        }
    }

    /// Takes the lease away: nothing is stored after this.
    pub fn close(&self) -> Option<Arc<dyn Lease>> {
        let sink = self.sink.as_ref()?;
        if let Ok(mut writer) = sink.writer.try_lock()
            && writer.append.take().is_some()
        {
            writer.failure = Some(closed());
        }
        sink.outbox.lock().lease.take()
    }
}

fn closed() -> Error {
    Error::new(ErrorCode::StoreFailed, "this process no longer drives the run")
}

impl Sink {
    async fn commit(&self) -> Result<(), Error> {
        let wanted = self.outbox.lock().queued;
        let mut writer = self.writer.lock().await;
        loop {
            if let Some(append) = &mut writer.append {
                match append.await {
                    Ok(stored) => writer.stored = stored,
                    Err(error) => writer.failure = Some(error),
                }
                writer.append = None;
            }
            if let Some(error) = &writer.failure {
                return Err(error.clone());
            }
            if writer.stored >= wanted {
                return Ok(());
            }
            let mut outbox = self.outbox.lock();
            let lease = outbox.lease.clone().ok_or_else(closed)?;
            let (records, queued) = (std::mem::take(&mut outbox.unsent), outbox.queued);
            writer.append =
                Some(async move { lease.append(records).await.map(|()| queued) }.boxed());
        }
    }
}
