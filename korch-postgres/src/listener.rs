//! The one session that hears of deliveries to any run, by `LISTEN` and `NOTIFY`.

use std::convert::Infallible;
use std::time::Duration;

use korch_journal::Digest;
use korch_journal::store::{Watch, Watchers};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::address::Address;
use crate::connection::Connection;
use crate::fault::Fault;

/// How often the session has to prove that it still hears the server.
const PING_INTERVAL: Duration = Duration::from_secs(5);
const RECONNECT_DELAY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct Listener {
    /// By [`payload`].
    watchers: Watchers,
    task: Mutex<Option<AbortOnDropHandle<()>>>,
}

/// Stands for a run in a notification, which is short and which any user of the database can hear.
fn payload(run: &str) -> String {
    Digest::of_bytes(run.as_bytes()).to_string()
}

/// Has every process woken for this run, once the transaction commits.
pub(crate) async fn notify(transaction: &mut Connection, run: &str) -> Result<(), Fault> {
    transaction.query("select pg_notify('korch', $1)", &[&payload(run)]).await.map(drop)
}

impl Listener {
    /// Watches a run. The first watch opens the session.
    pub fn watch(&self, address: &Address, run: &str) -> Watch {
        let watch = self.watchers.watch(&payload(run));
        let mut task = self.task.lock();
        if task.as_ref().is_none_or(AbortOnDropHandle::is_finished)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let listening = keep_listening(address.clone(), self.watchers.clone());
            *task = Some(AbortOnDropHandle::new(runtime.spawn(listening)));
        }
        watch
    }
}

async fn keep_listening(address: Address, watchers: Watchers) {
    loop {
        let Err(fault) = listen(&address, &watchers).await;
        tracing::debug!("deliveries are not heard of for now: {}", fault.at(&address.name));
        tokio::time::sleep(RECONNECT_DELAY).await;
        // The pool may work while no further session is to be had, so the watches poll meanwhile.
        watchers.wake_all();
    }
}

async fn listen(address: &Address, watchers: &Watchers) -> Result<Infallible, Fault> {
    let woken = watchers.clone();
    let mut session =
        Connection::open_notified(address, move |payload| woken.wake(payload)).await?;
    session.execute("listen korch").await?;
    // Whatever was delivered before now has gone unheard.
    watchers.wake_all();
    loop {
        tokio::time::timeout(PING_INTERVAL, session.closed()).await.ok();
        session.execute("select").await?;
    }
}
