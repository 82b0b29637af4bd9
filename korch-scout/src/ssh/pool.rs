//! The open connections: one for each host, closed when idle or crowded out.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Config, Connection};
use crate::Settings;
use crate::fault::{Kind, Result};

type Slots = Mutex<HashMap<String, Arc<Slot>>>;

#[derive(Clone)]
pub(crate) struct Pool {
    settings: Arc<Settings>,
    slots: Arc<Slots>,
}

struct Slot {
    /// Locked while connecting, so that calls which come together share one login.
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
    last_used: Mutex<Instant>,
}

/// The use of a connection. It stays open meanwhile, even if the pool lets go of it.
#[derive(Clone)]
pub(crate) struct Lease {
    connection: Arc<Connection>,
    slot: Arc<Slot>,
}

impl Pool {
    pub(crate) fn new(settings: Arc<Settings>) -> Self {
        Self { settings, slots: Arc::default() }
    }

    /// Does work that may be repeated, once more on a new connection if the old one had died.
    pub(crate) async fn reading<T, F: Future<Output = Result<T>>>(
        &self,
        host: &str,
        work: impl Fn(Lease) -> F,
    ) -> Result<T> {
        match work(self.lease(host).await?).await {
            Err(fault) if fault.kind == Kind::Lost => work(self.lease(host).await?).await,
            result => result,
        }
    }

    pub(crate) async fn lease(&self, host: &str) -> Result<Lease> {
        let warm = self.slots.lock().get(host).cloned();
        if let Some(slot) = warm
            && let Some(connection) = slot.connection.try_lock().ok().and_then(|held| held.clone())
            && connection.is_usable()
        {
            return Ok(Lease { connection, slot });
        }
        self.lease_listed(Config::load(&self.settings).await?.find(host)?).await
    }

    /// For a name that was just read from the config file.
    pub(crate) async fn lease_listed(&self, host: &str) -> Result<Lease> {
        let slot = self.slot(host);
        let mut held = slot.connection.lock().await;
        let connection = match held.take().filter(|connection| connection.is_usable()) {
            Some(connection) => connection,
            None => Arc::new(Connection::open(host, &self.settings).await?),
        };
        *held = Some(connection.clone());
        drop(held);
        Ok(Lease { connection, slot })
    }

    pub(crate) fn clear(&self) {
        self.slots.lock().clear();
    }

    fn slot(&self, host: &str) -> Arc<Slot> {
        let mut slots = self.slots.lock();
        if let Some(slot) = slots.get(host) {
            return slot.clone();
        }
        if slots.len() >= self.settings.max_pool_size {
            let oldest =
                slots.iter().min_by_key(|(_, slot)| (is_busy(slot), *slot.last_used.lock()));
            oldest.map(|(host, _)| host.clone()).and_then(|host| slots.remove(&host));
        }
        let slot = Slot { connection: Default::default(), last_used: Mutex::new(Instant::now()) };
        let slot = slots.entry(host.to_owned()).or_insert(Arc::new(slot));
        let (pool, idle) = (Arc::downgrade(&self.slots), self.settings.idle_timeout);
        tokio::spawn(close_when_idle(pool, host.to_owned(), Arc::downgrade(slot), idle));
        slot.clone()
    }
}

fn is_busy(slot: &Arc<Slot>) -> bool {
    Arc::strong_count(slot) > 1
}

async fn close_when_idle(pool: Weak<Slots>, host: String, own: Weak<Slot>, idle: Duration) {
    let mut left = idle;
    loop {
        tokio::time::sleep(left).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut slots = pool.lock();
        let slot = slots.get(&host).filter(|slot| Arc::as_ptr(slot) == own.as_ptr());
        let Some(slot) = slot else { return };
        let unused = if is_busy(slot) { Duration::ZERO } else { slot.last_used.lock().elapsed() };
        if unused >= idle {
            tracing::debug!(host, "closing an idle connection");
            slots.remove(&host);
            return;
        }
        left = idle - unused;
    }
}

impl Deref for Lease {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        *self.slot.last_used.lock() = Instant::now();
    }
}
