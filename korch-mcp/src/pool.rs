//! A server's connections by credential. Nothing passes from one to another.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use korch_core::Context;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};
use tokio_util::task::TaskTracker;

use crate::McpError;
use crate::config::Credential;
use crate::link::{Link, Server, closed};

/// A connection that has had no call for this long is closed at the next sweep.
const MAX_IDLE: Duration = Duration::from_secs(300);
const SWEEP_EVERY: Duration = Duration::from_secs(30);

pub(crate) struct Pool {
    server: Arc<Server>,
    /// `None` once it is closed.
    entries: Mutex<Option<Entries>>,
    closing: TaskTracker,
}

type Entries = HashMap<Credential, Entry>;

struct Entry {
    link: Arc<Link>,
    calls: usize,
    idle_since: Instant,
}

/// A call's hold on its connection, which is not closed for room or idleness meanwhile.
pub(crate) struct Lease<'a> {
    pub(crate) link: Arc<Link>,
    pool: &'a Pool,
    credential: Credential,
}

impl Pool {
    pub(crate) fn new(server: Arc<Server>) -> Arc<Self> {
        let entries = Mutex::new(Some(Entries::new()));
        let pool = Arc::new(Self { server, entries, closing: TaskTracker::new() });
        tokio::spawn(sweep(Arc::downgrade(&pool)));
        pool
    }

    /// The connection for this context's credential. Nobody waits for room, so that one tenant's
    /// slow calls hold up no other's.
    pub(crate) async fn lease(&self, context: &Context) -> Result<Lease<'_>, McpError> {
        let Server { config, client, .. } = &*self.server;
        let credential = config.credential(context).await?;
        let mut entries = self.entries.lock();
        let entries = entries.as_mut().ok_or_else(closed)?;
        let entry = entries.entry(credential.clone()).or_insert_with(|| {
            let link = Link::new(client, config.with_credential(&credential), false).into();
            Entry { link, calls: 0, idle_since: Instant::now() }
        });
        entry.calls += 1;
        let link = entry.link.clone();
        self.trim(entries);
        Ok(Lease { link, pool: self, credential })
    }

    pub(crate) async fn close(&self) {
        {
            // Under the lock, so that a second caller finds them all among those that are closing.
            let mut entries = self.entries.lock();
            entries.take().into_iter().flatten().for_each(|(_, entry)| self.retire(entry));
        }
        self.closing.close();
        self.closing.wait().await;
    }

    /// Closes the connections that have been idle longest, until the rest are within the limit.
    fn trim(&self, entries: &mut Entries) {
        while entries.len() > self.server.config.connection_limit() {
            let idle = entries.iter().filter(|(_, entry)| entry.calls == 0);
            let Some((oldest, _)) = idle.min_by_key(|(_, entry)| entry.idle_since) else { return };
            entries.remove(&oldest.clone()).into_iter().for_each(|entry| self.retire(entry));
        }
    }

    fn retire(&self, Entry { link, .. }: Entry) {
        if let Ok(runtime) = Handle::try_current() {
            self.closing.spawn_on(async move { link.close().await }, &runtime);
        }
    }
}

async fn sweep(pool: Weak<Pool>) {
    loop {
        sleep(SWEEP_EVERY).await;
        let Some(pool) = pool.upgrade() else { return };
        let Some(entries) = &mut *pool.entries.lock() else { return };
        let stale =
            entries.extract_if(|_, it| it.calls == 0 && it.idle_since.elapsed() >= MAX_IDLE);
        stale.for_each(|(_, entry)| pool.retire(entry));
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let Some(entries) = &mut *self.pool.entries.lock() else { return };
        if let Some(entry) = entries.get_mut(&self.credential) {
            entry.calls -= 1;
            entry.idle_since = Instant::now();
        }
        self.pool.trim(entries);
    }
}
