//! What the server keeps for a client that may never come back.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

/// Values that are each dropped when their time is up, also on a server that gets no more requests.
pub(super) struct Expiring<T>(Arc<Mutex<HashMap<String, Entry<T>>>>);

struct Entry<T> {
    value: T,
    expiry: AbortOnDropHandle<()>,
}

impl<T: Send + 'static> Expiring<T> {
    pub(super) fn insert(&self, key: &str, value: T, time: Duration) {
        let mut all = self.0.lock();
        all.insert(key.into(), Entry { value, expiry: self.expire(key, time) });
    }

    pub(super) fn remove(&self, key: &str) -> Option<T> {
        self.0.lock().remove(key).map(|entry| entry.value)
    }

    /// Gives a copy of the value, and keeps it for this long from now.
    pub(super) fn renew(&self, key: &str, time: Duration) -> Option<T>
    where
        T: Clone,
    {
        let mut all = self.0.lock();
        let entry = all.get_mut(key)?;
        entry.expiry = self.expire(key, time);
        Some(entry.value.clone())
    }

    fn expire(&self, key: &str, time: Duration) -> AbortOnDropHandle<()> {
        let (all, key) = (Arc::downgrade(&self.0), key.to_owned());
        AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep(time).await;
            drop(all.upgrade().and_then(|all| all.lock().remove(&key)));
        }))
    }
}

impl<T> Clone for Expiring<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Default for Expiring<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}
