//! A process, which shares nothing with the others but the store, and can be killed.

use std::future::pending;
use std::sync::{Arc, Weak};

use korch_core::Error;
use korch_journal::store::{Lease, Store, Watch, Watchers};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::store::{Access, at_once, disk_full};
use crate::world::{Mishap, Moment, World};

/// Those of all processes, which a delivery wakes.
pub type AllWatchers = Arc<Mutex<Vec<Watchers>>>;

/// The library's own tasks cannot be reached, so a dead process is one whose every request hangs.
#[derive(Clone)]
pub struct Process {
    pub world: World,
    pub death: CancellationToken,
    is_mortal: bool,
    store: Arc<dyn Store>,
    watchers: Watchers,
    all_watchers: AllWatchers,
    leases: Arc<Mutex<Vec<Weak<dyn Lease>>>>,
}

impl Process {
    pub fn new(world: &World, all_watchers: &AllWatchers, is_mortal: bool) -> Self {
        let watchers = Watchers::default();
        all_watchers.lock().push(watchers.clone());
        Self {
            world: world.clone(),
            death: CancellationToken::new(),
            is_mortal,
            store: world.kept(),
            watchers,
            all_watchers: all_watchers.clone(),
            leases: Arc::default(),
        }
    }

    pub fn kill(&self) {
        self.death.cancel();
        for lease in self.leases.lock().drain(..).filter_map(|lease| lease.upgrade()) {
            at_once(lease.release());
        }
    }

    /// Lets others get ahead, and never returns in a process that is dead by then.
    pub async fn live_on(&self) {
        self.world.dawdle().await;
        if self.death.is_cancelled() {
            pending::<()>().await;
        }
    }
}

impl Access for Process {
    fn kept(&self) -> Arc<dyn Store> {
        self.store.clone()
    }

    async fn write<T: Send>(
        &self,
        write: impl Future<Output = Result<T, Error>> + Send,
    ) -> Result<T, Error> {
        use Mishap::{Killed, WriteFails};
        self.live_on().await;
        self.world.before_write();
        let mishap = self.world.take_mishap(|mishap| match mishap {
            Killed { .. } => self.is_mortal,
            _ => matches!(mishap, WriteFails { .. }),
        });
        self.world.state().moments.push(Moment::default());
        let written = match mishap {
            Some(Killed { lands: false } | WriteFails { lands: false }) => Err(disk_full()),
            _ => at_once(write),
        };
        if matches!(mishap, Some(Killed { .. })) {
            self.kill();
        }
        self.live_on().await;
        mishap.map_or(written, |_| Err(disk_full()))
    }

    async fn read_slowly<T: Send>(&self, read: impl Future<Output = T> + Send) -> T {
        self.live_on().await;
        let found = at_once(read);
        self.live_on().await;
        found
    }

    async fn ask<T: Send>(&self, ask: impl Future<Output = T> + Send) -> T {
        self.read_slowly(ask).await
    }

    fn watch(&self, run: &str) -> Watch {
        self.watchers.watch(run)
    }

    fn note_lease(&self, lease: &Arc<dyn Lease>) {
        self.leases.lock().push(Arc::downgrade(lease));
    }

    fn note_delivery(&self, run: &str) {
        self.all_watchers.lock().iter().for_each(|watchers| watchers.wake(run));
    }
}
