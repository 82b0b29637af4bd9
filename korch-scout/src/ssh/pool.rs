//! The open connections: one for each host, closed when idle or crowded out.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use super::{Config, Connection};
use crate::Settings;
use crate::fault::{Fault, Kind, Result};

/// How long a host's silence stands, so that the further targets of a call need not wait it out.
const SILENCE_STANDS: Duration = Duration::from_secs(1);

type Slots = Mutex<HashMap<String, Arc<Slot>>>;

#[derive(Clone)]
pub(crate) struct Pool {
    settings: Arc<Settings>,
    slots: Arc<Slots>,
}

struct Slot {
    /// Locked while connecting, so that calls which come together share one login.
    state: tokio::sync::Mutex<State>,
    last_used: Mutex<Instant>,
}

#[derive(Default)]
enum State {
    #[default]
    Closed,
    Open(Arc<Connection>),
    /// Calls that come before `until` share the failure.
    Failed {
        fault: Fault,
        until: Instant,
    },
}

impl State {
    fn usable(&self) -> Option<Arc<Connection>> {
        match self {
            Self::Open(connection) if connection.is_usable() => Some(connection.clone()),
            _ => None,
        }
    }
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
            && let Some(connection) = slot.state.try_lock().ok().and_then(|state| state.usable())
        {
            return Ok(Lease { connection, slot });
        }
        let config = Config::load(&self.settings).await?;
        self.lease_listed(config.find(host)?, &config).await
    }

    /// For a name that was just read from the config file.
    pub(crate) async fn lease_listed(&self, host: &str, config: &Config) -> Result<Lease> {
        let (slot, asked, limit) = (self.slot(host), Instant::now(), self.settings.command_timeout);
        // Whoever holds the lock came earlier, and so gives up earlier.
        let mut state = slot.state.lock().await;
        let opened = match (state.usable(), &*state) {
            (Some(connection), _) => Ok(connection),
            (_, State::Failed { fault, until }) if asked < *until => return Err(fault.clone()),
            _ => match timeout_at(asked + limit, Connection::open(host, config, &self.settings))
                .await
            {
                Ok(opened) => opened.map(Arc::new).map_err(|fault| (fault, Duration::ZERO)),
                Err(_) => {
                    let silent = format!("cannot connect to {host}: no answer within {limit:?}");
                    Err((Kind::Offline.because(silent), SILENCE_STANDS))
                }
            },
        };
        *state = match &opened {
            Ok(connection) => State::Open(connection.clone()),
            Err((fault, stands)) => {
                State::Failed { fault: fault.clone(), until: Instant::now() + *stands }
            }
        };
        drop(state);
        Ok(Lease { connection: opened.map_err(|(fault, _)| fault)?, slot })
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
        let slot = Slot { state: Default::default(), last_used: Mutex::new(Instant::now()) };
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
