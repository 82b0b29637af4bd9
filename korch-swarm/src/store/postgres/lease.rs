//! Claims on runs, and the one session that shows that their process is alive.

use std::sync::Arc;
use std::time::Duration;

use korch_core::{ErrorCode, async_trait};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio_util::task::AbortOnDropHandle;

use super::address::Address;
use super::db::{Db, Fault, begin};
use super::key;
use super::write::{APPEND, Batch, Locked, outcome};
use crate::Error;
use crate::journal::Record;
use crate::store::{Lease, RunSummary};

/// Has the server end the session about 25 seconds after this machine falls silent, and not before.
const KEEP_ALIVE: &str = "select set_config(name, value, false) from (values
    ('tcp_keepalives_idle', '10'), ('tcp_keepalives_interval', '5'), ('tcp_keepalives_count', '3'),
    ('idle_session_timeout', '0'), ('statement_timeout', '0'), ('lock_timeout', '0')
) as wanted (name, value) where name in (select name from pg_settings)";

pub(super) fn random() -> i64 {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    (high ^ low).cast_signed()
}

/// What a store's clones and its leases share.
pub(super) struct Hub {
    pub db: Db,
    /// The key of the advisory lock that this process holds while it lives.
    pub holder: i64,
    presence: OnceCell<AbortOnDropHandle<()>>,
    /// The runs and epochs of claims that were given up, until the server knows.
    given_up: Mutex<Vec<(String, i64)>>,
}

impl Hub {
    pub fn new(db: Db) -> Self {
        Self { db, holder: random(), presence: OnceCell::new(), given_up: Mutex::default() }
    }

    /// Takes this process's lock, and takes it again whenever its session is lost.
    pub async fn be_present(&self) -> Result<(), Error> {
        let (address, holder) = (&self.db.address, self.holder);
        let begin = async || {
            let (mut session, address) = (hold(address, holder).await?, address.clone());
            Ok(AbortOnDropHandle::new(tokio::spawn(async move {
                loop {
                    session.await;
                    session = loop {
                        match hold(&address, holder).await {
                            Ok(session) => break session,
                            Err(_) => tokio::time::sleep(Duration::from_millis(200)).await,
                        }
                    };
                }
            })))
        };
        self.db.once(self.presence.get_or_try_init(begin)).await.map(drop)
    }

    /// Tells the server of the claims that were given up. What fails is told the next time.
    pub async fn settle(&self) {
        let claims = self.given_up.lock().clone();
        let sql = "with held as (select id from korch_runs where name = $1 for no key update),
            ended as (delete from korch_leases using held where run = held.id and part = '' and epoch = $2 returning run)
            update korch_runs set holder = null from ended where id = ended.run";
        for claim in claims {
            if self.db.read(sql, &[&key(&claim.0), &claim.1]).await.is_err() {
                return;
            }
            self.given_up.lock().retain(|other| *other != claim);
        }
    }
}

/// Opens a session that holds the lock. The future ends when the session does.
async fn hold(address: &Address, holder: i64) -> Result<impl Future<Output = ()> + use<>, Fault> {
    let (client, connection) = address.config.connect(address.tls.clone()).await?;
    let connection = AbortOnDropHandle::new(tokio::spawn(connection));
    client.batch_execute(KEEP_ALIVE).await?;
    client.execute("select pg_advisory_lock($1)", &[&holder]).await?;
    Ok(async move {
        connection.await.ok();
        drop(client);
    })
}

pub(super) struct Claim {
    hub: Arc<Hub>,
    run: String,
    /// An activation, or empty for the whole run.
    part: String,
    epoch: i64,
    /// How many writes it has made; `None` once one has an unknown outcome.
    writes: tokio::sync::Mutex<Option<i64>>,
    released: std::sync::Once,
}

impl Claim {
    pub fn new(hub: &Arc<Hub>, run: &str, part: &str, epoch: i64) -> Arc<Self> {
        let (writes, released) = (Some(0).into(), std::sync::Once::new());
        Arc::new(Self {
            hub: hub.clone(),
            run: run.into(),
            part: part.into(),
            epoch,
            writes,
            released,
        })
    }

    /// Claims a whole run for this process, and ends the transaction.
    pub async fn of_run(hub: &Arc<Hub>, run: Locked<'_>) -> Result<Arc<dyn Lease>, Fault> {
        // Made first, so that it is given up if the answer to the commit is never heard.
        let claim = Self::new(hub, &run.summary.run_id, "", random());
        let sql = "with lease as (insert into korch_leases values ($1, '', $2))
            update korch_runs set holder = $3 where id = $1";
        run.query(sql, &[&claim.epoch, &hub.holder]).await?;
        run.commit().await?;
        Ok(claim)
    }

    async fn write(&self, number: i64, records: &[Record]) -> Result<(), Fault> {
        let (db, lease) = (&self.hub.db, Some((self.part.as_str(), self.epoch, number)));
        if !records.iter().any(RunSummary::is_changed_by) {
            let batch = Batch::new(&self.run, lease, records)?;
            return outcome(&self.run, &db.query(APPEND, &batch.params()).await?).map(drop);
        }
        let mut client = db.client().await?;
        let mut run = Locked::new(begin(&mut client).await?, &self.run).await?;
        run.append(lease, records).await?;
        run.commit().await
    }

    /// True the first time, if the server has to be told. An activation's lease ends with its ticket.
    fn give_up(&self) -> bool {
        let mut is_news = false;
        self.released.call_once(|| is_news = self.part.is_empty());
        if is_news {
            self.hub.given_up.lock().push((self.run.clone(), self.epoch));
        }
        is_news
    }
}

#[async_trait]
impl Lease for Claim {
    async fn append(&self, records: Vec<Record>) -> Result<(), Error> {
        let mut writes = self.writes.lock().await;
        let lost = || Error::new(ErrorCode::StoreFailed, "an earlier write to the run was cut off");
        let before = writes.take().ok_or_else(lost)?;
        let written = self.hub.db.patiently(|| self.write(before + 1, &records)).await;
        *writes = match &written {
            Ok(()) => Some(before + 1),
            Err(error) => Some(before).filter(|_| error.code != ErrorCode::StoreFailed),
        };
        written
    }

    async fn release(&self) {
        self.give_up();
        self.hub.settle().await;
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.give_up()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let hub = self.hub.clone();
            runtime.spawn(async move { hub.settle().await });
        }
    }
}
