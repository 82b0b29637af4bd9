//! A process, which shares nothing with the others but the store, and can be killed.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::{Arc, Weak};

use korch_core::Error;
use korch_journal::store::{Lease, Store, Watch, Watchers};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::check::Checked;
use crate::dice::roll;
use crate::explore::name_of;
use crate::sights::Tally;
use crate::store::{Access, Setting, Stores, at_once, disk_full};
use crate::world::{Climate, Mishap, Moment, World};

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

/// Lets one seed's processes go to their end uncut, and then with about so many of all possible cuts.
/// `play` returns what they came across.
pub async fn at_cuts(
    seed: u64,
    setting: Setting,
    cuts: u64,
    play: impl AsyncFn(World) -> Checked<BTreeSet<&'static str>>,
) -> Checked<Tally> {
    use Mishap::{JobRestarts, Killed, WorkerDies, WorkerIsCutOff, WorkerStops, WriteFails};
    let mut mishaps: Vec<_> =
        [false, true].iter().flat_map(|&lands| [Killed { lands }, WriteFails { lands }]).collect();
    if setting == Setting::Engine {
        mishaps.extend([WorkerDies, WorkerIsCutOff, WorkerStops, JobRestarts]);
    }
    let mut stores = Stores::default();
    let mut tally = Tally::new();
    let mut play_with = async |cut: Option<(usize, Mishap)>| {
        let world = World::new(seed, Climate::Calm);
        {
            let mut state = world.state();
            (state.store, state.mishap, state.timing) = (stores.empty(setting), cut, seed);
        }
        let sights = play(world.clone()).await.map_err(|why| format!("cut {cut:?}: {why}"))?;
        let state = world.state();
        let mishap = cut.filter(|_| state.mishap.is_none()).map(|(_, mishap)| name_of(mishap));
        for what in sights.into_iter().chain(mishap) {
            *tally.entry(what).or_default() += 1;
        }
        Checked::Ok(state.moments.len())
    };
    let writes = play_with(None).await?;
    let one_in = ((writes * mishaps.len()) as u64).div_ceil(cuts);
    for cut in (0..writes).flat_map(|write| mishaps.iter().map(move |mishap| (write, *mishap))) {
        if roll((seed, cut)).is_multiple_of(one_in) {
            play_with(Some(cut)).await?;
        }
    }
    Ok(tally)
}
